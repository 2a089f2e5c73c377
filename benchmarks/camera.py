"""How much of a wide-field scan the camera spends exposing or reading out, in simulated time.

The peer is the same rig without `[nv.camera.trigger]`, stepped in software as most scripts do.
"""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinsky import open_lab
from spinsky.plans.nv.frequencies import blocks_of_sweeps
from spinsky.plans.stubs.frames import FrameTaker
from spinsky.plans.stubs.runs import in_run

SOURCES = {
    "SynthHD": 'port = "source"\ntrigger = { counter = "ctr0", first_pulse = "stays" }',
    "SMB": 'model = "rs-smb"\naddress = "source"\ntrigger = { counter = "ctr0" }',
}
RIG = """
[simulation]
[nv.source]
power_dbm = 0
max_power_dbm = 0
{source}
[nv.photodiode]
daq = "Dev1"
[nv.camera]
region = [1152, 952, 256, 256]
{trigger}
"""
POINTS, SWEEPS, BINNING = 180, 4, 4


@dataclass
class Taken:
    ok: bool = True
    reason: str = ""


def duty(source: str, trigger: str, exposure_s: float, order: str) -> tuple[float, float]:
    """The camera's busy share, and the CPU time of a frame, simulating it included."""
    with tempfile.TemporaryDirectory() as folder:
        rig = Path(folder, "rig.toml")
        rig.write_text(RIG.format(source=SOURCES[source], trigger=trigger), encoding="utf-8")
        with open_lab(rig, Path(folder, "archive"), plots=False, seed=1) as lab:
            nv, spans = lab.nv, []
            frames = FrameTaker(nv, None, BINNING, exposure_s, False)

            def body(run):
                began = nv.clock.now_s(), time.process_time()
                windows = [np.linspace(2530, 3250, POINTS)]
                blocks = blocks_of_sweeps(windows, SWEEPS, order, POINTS)
                yield from frames.take(run, [(each[2], {}) for each in blocks])
                spans.extend([nv.clock.now_s() - began[0], time.process_time() - began[1]])
                return Taken()

            lab.RE(in_run(nv, body, plan_name="frames", plan_args={}, stage=[nv.camera, nv.source]))
            return nv.bench.emulators[0].busy_s / spans[0], spans[1] / (POINTS * SWEEPS)


print("| Source | Exposure | Order | Triggered | Stepped | CPU |\n|---|---|---|---|---|---|")
for source, exposure_s, order in [
    ("SynthHD", 0.01, "alternate"),
    ("SynthHD", 0.01, "shuffled"),
    ("SynthHD", 0.002, "alternate"),
    ("SMB", 0.01, "alternate"),
]:
    triggered, cpu_s = duty(source, 'trigger = { daq = "Dev1" }', exposure_s, order)
    stepped, _ = duty(source, "", exposure_s, order)
    print(
        f"| {source} | {1e3 * exposure_s:g} ms | {order} | {triggered:.1%} | {stepped:.1%} "
        f"| {1e3 * cpu_s:.1f} ms |"
    )
