"""Run every benchmark, or those named, one after another. Keep the machine idle meanwhile."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
BENCHMARKS = {
    "interfaces": [],
    "raster": [],
    "estimator": [],
    "adaptive": [],
    "tracking": [],
    "lab_time": [],
    "cube": [],
    "ray_nodes": [],
    "imaging": [],
    "lab_frame": [],
    "sources": [],
    "camera": [],
    "pulsed_fits": [],
    "lockins": [],
    "pulsed_plans": [],
    "networks": [],
    "files": [],
    "readers": [],
    "opm": [],
    "opm_faults": [],
    "opm_field": [],
    "heater": [],
    "optimisers": [],
    "tuning_peers": [],
    "tuning_verdicts": [],
    "plots": [],
    "archive": [],
    "archive_kills": [],
    "dawson2023": [],
    "haim2024_figures": ["--reduced"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    failed = []
    for name in names:
        print(f"\n==== {name}", flush=True)
        start_s = time.perf_counter()
        if subprocess.call([sys.executable, HERE / f"{name}.py", *BENCHMARKS[name]]):
            failed.append(name)
        print(f"({time.perf_counter() - start_s:.0f} s)", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
