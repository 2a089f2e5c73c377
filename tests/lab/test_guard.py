"""A lab on real ports is really killed. The instruments are emulators on loopback."""

import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import psutil
import pytest
from bluesky.plan_stubs import mv

from spinsky.devices.catalogue.rohde_schwarz import SmbEmulator
from spinsky.devices.clock import WallClock
from spinsky.devices.sim.current_driver import CurrentDriverEmulator
from spinsky.devices.sim.lockins import Sr860Emulator
from spinsky.devices.sim.nv import SIMULATED_NV
from spinsky.devices.sim.nv.sprout import SproutEmulator
from spinsky.devices.sim.opm import SIMULATED_OPM
from spinsky.lab.guard import Guard
from support.servers import wait_until
from support.sockets import on_a_socket

RIG = """
[nv]
source = {{ model = "rs-smb", address = "{source}", power_dbm = -10, max_power_dbm = 0 }}
laser = {{ port = "{laser}", max_power_w = 1 }}
[nv.detector]
model = "srs-sr860"
address = "{lockin}"
sensitivity_v = 1
time_constant_s = 1e-4
reference = 1000
sine_v = 0.5
[nv.coils]
port = "{coils}"
full_scale_ma = 192
mt_per_ma = [0.02, 0.02, 0.02]
limit_mt = 3
"""
OWN_RIG = """
[opm.sensor]
model = "srs-sr860"
address = "{opm_lockin}"
sensitivity_v = 1
light_filter_s = 0
coil_bandwidth_hz = 159
nt_per_v = 100
max_modulation_v = 2
[opm.coils]
nt_per_ma = [200, 200, 200]
limit_nt = 1000
own = {{ device = "oven:Oven", axes = ["x", "y", "z"], current_unit = "mA" }}
[opm.heater]
limits_c = [25, 145]
cutoff_c = 155
start_c = 120
own = {{ device = "oven:Oven", setpoint = "celsius", measured = "celsius", enabled = "on" }}
"""
OVEN = """
import pathlib, ophyd
class Stored(ophyd.Signal):
    file = property(lambda self: pathlib.Path(__file__).with_name(self.name))
    def get(self, **_):
        return float(self.file.read_text() or 0) if self.file.exists() else 0.0
    def put(self, value, **_):
        self.file.write_text(str(float(value)))
class Oven(ophyd.Device):
    x, y, z, celsius, on = (ophyd.Component(Stored) for _ in range(5))
"""
# A forked worker lives on, as those of a process pool do.
SCRIPT = """
import os, sys, spinsky
from spinsky.devices.opm.readout import Modulation
lab = spinsky.open_lab("rig.toml", plots=False)
nv, opm = lab.nv, lab.opm
nv.source.turn_on_at(2870)
nv.laser.emission.put(True)
nv.coils.x.put(2.0)
nv.detector.trigger().wait()
opm.coils.y.put(200)
opm.sensor._acquire(Modulation(50, 100))
if not hasattr(os, "fork") or os.fork():
    print(os.getpid(), flush=True)
sys.stdin.read()
os._exit(0)
"""


@pytest.fixture(autouse=True)
def _away_from_other_guards(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def guards(folder):
    return [
        each
        for each in psutil.process_iter(["cmdline"])
        if {"spinsky.lab.guard", str(folder / "spinsky" / "instruments")}
        <= {*(each.info["cmdline"] or ())}
    ]


def test_a_killed_labs_outputs_go_off_before_the_next_lab_opens(tmp_path, lab_from, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    clock = WallClock()
    source, laser, coils = (
        SmbEmulator(0),
        SproutEmulator(clock, False, 0.02),
        CurrentDriverEmulator(192),
    )
    lockin, opm_lockin = Sr860Emulator(clock), Sr860Emulator(clock)
    coils.codes[0] = 33000

    def outputs():
        own = [file.exists() and float(file.read_text()) for file in own_files]
        return [source.emitting, laser.mode == "ON", coils.codes[0] != 33000, *own,
                lockin.peak_v, opm_lockin.peak_v]  # fmt: skip

    own_files = tmp_path / "heater_on", tmp_path / "opm_coils_y"
    with ExitStack() as stack:
        wired = {
            "source": source,
            "laser": laser,
            "coils": coils,
            "lockin": lockin,
            "opm_lockin": opm_lockin,
        }
        addresses = {name: stack.enter_context(on_a_socket(each)) for name, each in wired.items()}
        for name in "laser", "coils":
            addresses[name] = "socket://{1}:{2}".format(*addresses[name].split("::"))
        (tmp_path / "rig.toml").write_text((RIG + OWN_RIG).format(**addresses))
        (tmp_path / "oven.py").write_text(OVEN)
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        child = stack.enter_context(
            subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=tmp_path, **pipes)
        )
        victim = psutil.Process(int(child.stdout.readline()))
        wait_until(lambda: own_files[0].exists() and own_files[0].read_text())
        assert all(outputs())
        assert not {*guards(tmp_path)} & {*victim.children(recursive=True)}
        victim.kill()
        child.wait()

        lab = lab_from(RIG.format(**addresses))
        assert not any(outputs())
        lab.RE(mv(lab.nv.laser.emission, True))
        lab.close()
        laser.mode = "ON"  # By hand, which a closed lab's guard must leave alone.
        wait_until(lambda: not guards(tmp_path), 20)
        assert laser.mode == "ON"


def test_the_next_lab_hears_what_a_guard_could_not_do(tmp_path, caplog):
    guard = Guard("test")
    guard.if_killed(partial(os.stat, "absent-instrument"))
    guard._opened.close()  # The pipe closes without a word, as it does at a kill.
    wait_until(guard._report.exists, 20)
    Guard("test")
    assert "may have left outputs on" in caplog.text
    assert not guard._report.exists()


def test_held_lines_the_modulation_and_the_diode_are_turned_off_afresh(lab):
    """What a guard does with instruments that have no port to serve on loopback."""
    nv, opm, head = lab.nv, lab.opm, lab.truth["opm"]
    nv.pulses.hold("laser", "microwaves")
    opm.bench.emulators["Dev2"].held_volts["ao0"] = 1.0
    held = []
    lab.truth["nv"].confocal.hold = held.append
    SIMULATED_NV.pulses.turn_off(nv.bench, "pulses", None)
    SIMULATED_OPM.sensor.turn_off(opm.bench, "sensor", None)
    SIMULATED_OPM.laser.turn_off(opm.bench, "opm_laser", None)
    assert held[-1] & 0b11111 == 0
    assert (opm.bench.emulators["Dev2"].held_volts["ao0"], head.laser.values["lason"]) == (0, 0)
