import re
import sys
import tomllib
from pathlib import Path

import pytest
from bluesky.plan_stubs import mv
from typer.testing import CliRunner

import spinsky
from spinsky import open_lab
from spinsky.devices.clock import VirtualClock
from spinsky.devices.sim.nv.windfreak import SynthHdEmulator
from spinsky.lab.cli import app
from spinsky.lab.rig_file import RigFile
from spinsky.models import Calibration
from support.terminals import on_a_terminal

EXAMPLES = Path(spinsky.__file__).parent / "lab" / "rigs"
SMALLEST = """
[simulation]
[nv.source]
port = "COM3"
power_dbm = -10
max_power_dbm = 0
[nv.photodiode]
daq = "Dev1"
"""


@pytest.mark.parametrize("kind", sorted(path.stem for path in EXAMPLES.glob("*.toml")))
def test_the_examples_open_and_pass_the_doctor_on_emulators(tmp_path, kind):
    rig = tmp_path / "rig.toml"
    assert CliRunner().invoke(app, ["example-rig", kind, str(rig)]).exit_code == 0
    rig.write_bytes(
        b"\xef\xbb\xbf" + (rig.read_bytes() + b"\n[simulation]\n").replace(b"\n", b"\r\n")
    )
    checked = CliRunner().invoke(app, ["doctor", "--rig", str(rig)])
    assert (checked.exit_code, "FAILED" in checked.output) == (0, False)
    with open_lab(rig, plots=False) as lab:
        assert list(lab.rigs) == [kind.partition("-")[0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("power_dbm = -10", "power_dmb = -10", "nv.source.power_dmb: not a known key"),
        ("power_dbm = -10", "power_dbm = 10", "above `max_power_dbm`"),
        ("max_power_dbm = 0", "max_power_dbm = nan", "nv.source.max_power_dbm: Input should be"),
        ('daq = "Dev1"', "", "nv.photodiode.daq: missing"),
        ("[simulation]", "[nv]\nwindow_mhz = [2.5, 3.2]", "within 100 to 6000 MHz"),
        ('"COM3"', "COM3", "line 4"),
        ("[simulation]", "format = 2", "format 2"),
        ("max_power_dbm = 0", "max_power_dbm = true", "max_power_dbm: must be a number, not true"),
        ('port = "COM3"', 'model = "sg384"', "nv.source: `model` must be one of keysight-mxg, own"),
        ('port = "COM3"', 'model = "srs-sg380"', "nv.source.address: missing"),
        ('port = "COM3"', "", "nv.source: give a `model`"),
        ("[simulation]", "[devices.x-y]\ndevice = 'a:b'", "must be a Python name"),
        ('"COM3"', '""', "nv.source.port: String should have at least 1"),
    ],
)
def test_a_mistake_is_named(lab_from, old, new, message):
    with pytest.raises(ValueError, match=f"rig.toml: .*{re.escape(message)}"):
        lab_from(SMALLEST.replace(old, new))


@pytest.mark.parametrize(
    "deep",
    ["a = " + "[" * 5000 + "]" * 5000, "a." * 100 + "a = 1", "a." * 400_000 + "a = 1"],
    ids=["lists", "keys", "endless"],
)
def test_deep_nesting_is_refused(lab_from, deep):
    own = "[nv.own_detector]\ndevice = 'ophyd.sim:det'\n[nv.own_detector.arguments]"
    with pytest.raises(ValueError, match=r"rig\.toml: .*nested more than 20 deep"):
        lab_from(f"{SMALLEST}{own}\n{deep}")


def numbers_in(tables):
    """Each number, as the table or list that holds it and its key there."""
    for key, value in tables.items() if isinstance(tables, dict) else enumerate(tables):
        if isinstance(value, dict | list):
            yield from numbers_in(value)
        elif type(value) in (int, float):
            yield tables, key


def test_no_number_may_be_true_and_no_instruments_number_absurd():
    given = {"simulation": {"seed": 1}}
    for kind in ("nv", "opm"):
        given |= tomllib.loads((EXAMPLES / f"{kind}.toml").read_text(encoding="utf-8"))
    given["nv"] |= {
        "camera": {"region": [0, 0, 8, 8]},
        "own_detector": {"device": "ophyd.sim:det"},
        "bias_mt": [1, 2, 3],
        "field_range": {"magnitude_mt": [8, 12]},
    }
    tables = RigFile.model_validate(given).model_dump(mode="json")  # With every default.
    instruments = [*numbers_in(tables["nv"]), *numbers_in(tables["opm"])]
    assert len(instruments) >= 80
    for wrong, numbers in [(True, numbers_in(tables)), (1e12, instruments), (-1e12, instruments)]:
        for table, key in numbers:
            right, table[key] = table[key], wrong
            with pytest.raises(ValueError, match="validation error"):
                RigFile.model_validate(tables)
            table[key] = right
    assert RigFile.model_validate(tables).opm.heater.cutoff_c == 155


def test_paths_start_from_the_rig_file(lab_from, tmp_path):
    calibration = Calibration([-0.02] * 8, hwhm_mhz=4, noise=1e-3, baseline=1)
    calibration.save(tmp_path / "diamond.json")
    lab = lab_from(f'serial_transcript = "wire.log"\n{SMALLEST}[nv]\ncalibration = "diamond.json"')
    lab.RE(mv(lab.nv.source.freq_mhz, 2870))
    assert lab.nv.calibration == calibration
    assert "mw on COM3 <- b'f2870.00000000f?'" in (tmp_path / "wire.log").read_text()


def test_a_module_beside_the_rig_file_is_found(lab_from, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "beside.py").write_text("import ophyd\nmeter = ophyd.Signal(name='meter')")
    lab = lab_from(f'{SMALLEST}[nv.own_detector]\ndevice = "beside:meter"\nsimulated = true')
    assert lab.nv.detector.device.name == "meter"


def test_the_doctor_reports_every_instrument_and_enables_nothing(tmp_path):
    synth, rig = SynthHdEmulator(VirtualClock()), tmp_path / "rig.toml"
    with on_a_terminal(synth) as port:
        text = SMALLEST.replace("[simulation]", "").replace("COM3", port)
        rig.write_text(f'{text}[nv.laser]\nport = "no-such-port"\nmax_power_w = 1')
        checked = CliRunner().invoke(app, ["--rig", str(rig), "doctor"])
    assert checked.exit_code == 1
    assert "ok      nv.source: WFT SynthHD 1694" in checked.output
    assert re.search(
        r"FAILED  nv.laser: .*no-such-port.*\n +To fix: check the cable", checked.output
    )
    assert b"".join(synth.received) == b"+v1v2C0C?i?+v1v0"


def test_the_doctor_imports_no_further_device_of_a_simulation(tmp_path):
    (rig := tmp_path / "rig.toml").write_text(f'{SMALLEST}[devices.stage]\ndevice = "absent:stage"')
    assert CliRunner().invoke(app, ["doctor", "--rig", str(rig)]).exit_code == 0


def test_a_calibration_alone_applies_to_the_default_simulated_rig(lab_from, tmp_path):
    calibration = Calibration([-0.02] * 8, hwhm_mhz=4, noise=1e-3, baseline=1)
    calibration.save(tmp_path / "diamond.json")
    lab = lab_from('[simulation]\n[nv]\ncalibration = "diamond.json"')
    assert (list(lab.rigs), lab.nv.calibration) == (["nv", "opm"], calibration)
