"""A simulated cube on two Ray nodes, of which one is then killed. Only loopback is in reach."""

import os
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from features import cube

from spinsky.models import fit_cube
from spinsky.models.nv.cube import chunks
from support.isolated_ray import run_isolated

# As in models/cluster.py, which says why.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
NODE = {"num_cpus": 1, "resources": {"TPU": 0}, "node_ip_address": "127.0.0.1"}


def measure():
    os.environ.update(PRIVATE)
    import ray
    from ray.cluster_utils import Cluster

    given, log = cube(576), Path(os.environ["RAY_TMPDIR"], "bands.log")
    local, cluster = fit_cube(*given), Cluster()

    def noting_its_node(*arguments):
        from spinsky.models.nv.cube.chunks import fit_chunk

        with log.open("a") as file:
            print(ray.get_runtime_context().get_node_id(), file=file)
        time.sleep(0.3)  # So that a node can be killed in the middle of a band.
        return fit_chunk(*arguments)

    def kill(node):
        while log.read_text().count(node.node_id) < 4:
            time.sleep(0.05)
        cluster.remove_node(node, allow_graceful=False)

    def fit(label):
        with patch.object(chunks, "fit_chunk", noting_its_node):
            maps = fit_cube(*given, cluster=cluster.address)
        pairs = ((getattr(maps, name), getattr(local, name)) for name in local.given)
        same = all(np.array_equal(*pair, equal_nan=True) for pair in pairs)
        begun = sorted(Counter(log.read_text().split()).values())
        apart_ut = 1e3 * np.nanmax(np.abs(maps.field_mt - local.field_mt))
        print(f"{label}: bands begun on each node {begun}; maps equal the local ones: {same}")
        print(f"{label}: the fields differ by at most {apart_ut:.2g} µT")
        log.write_text("")

    try:
        with patch("ray._private.node.Node.start_api_server"):
            cluster.add_node(include_dashboard=False, **NODE)
            second = cluster.add_node(**NODE)
        fit("Two nodes")
        threading.Thread(target=kill, args=[second], daemon=True).start()
        fit("One killed")
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    here = str(Path(__file__).resolve().parent)
    code = f"import sys; sys.path[0] = {here!r}; import ray_nodes; ray_nodes.measure()"
    for line in run_isolated(code).splitlines():
        if line.startswith(("Two nodes", "One killed")):  # Ray reports the death at length.
            print(line)
