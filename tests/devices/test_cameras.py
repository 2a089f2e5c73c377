"""What every model of camera has to do. A new one in the catalogue is tested here too."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest

from spinsky.devices.drivers.camera import Region, View
from spinsky.devices.errors import InstrumentError
from spinsky.devices.nv import NvSettings
from spinsky.devices.nv.camera import CameraSettings
from spinsky.devices.nv.sweeper import Shots
from spinsky.devices.sim.bench import SimulatedBench
from spinsky.devices.sim.nv import NvSimulation, simulate_nv

MODELS = {name: entry for name, entry in CameraSettings.models().items() if name != "own"}
ANY_OTHER = {
    "camera_class": "PCO.PCOSC2Camera",
    "full_scale_counts": 65535,
    "trigger_modes": ["int", "ext"],
}
REGION = Region(1280, 1080, 32, 24)
every_model = pytest.mark.parametrize("model", MODELS)
both_timings = pytest.mark.parametrize("triggered", [False, True], ids=["stepped", "triggered"])


def settings_for(model, triggered=False, **keys):
    source = {"model": "rs-smb", "address": "source", "power_dbm": 0, "max_power_dbm": 5}
    camera = {"model": model, "region": REGION} | (ANY_OTHER if model == "pylablib" else {})
    if triggered:
        source["trigger"], camera["trigger"] = {"counter": "ctr0"}, {"daq": "Dev1"}
        if not MODELS[model].tells_readout:
            camera["trigger"]["readout_s"] = 3e-4
    return NvSettings.model_validate({"source": source, "camera": camera | keys})


@pytest.fixture
def rig():
    with ExitStack() as stack:

        def made(*given, **keys):
            bench = stack.enter_context(closing(SimulatedBench()))
            nv, diamond = simulate_nv(bench, NvSimulation(), 1, settings_for(*given, **keys))
            diamond.sample_field_mt = lambda x_um, y_um: np.zeros(3)
            stack.callback(nv.camera.make_safe)
            wire, source = bench.emulators[0], bench.emulators["source"]
            return SimpleNamespace(nv=nv, wire=wire, source=source, diamond=diamond)

        yield made


def taken(nv, freq_mhz, exposure_s=0.1, reference=False, region=REGION):
    shots = Shots(np.array(freq_mhz, float), View(region, 1, exposure_s), reference)
    nv.sweeper.images.set(shots).wait()
    if error := nv.sweeper.images.outcome.error:
        raise error
    return nv.sweeper.images.outcome.taken


@every_model
@both_timings
def test_each_frame_sees_its_own_frequency_alone_whatever_goes_wrong(rig, model, triggered, caplog):
    made = rig(model, triggered)
    is_resonant = np.array([0, 1, 0, 0, 1, 1, 0, 1, 0, 0], bool)
    freq_mhz = np.where(is_resonant, made.diamond.lines_mhz(0.0).max(), 2400)
    for fault in None, "missed", "lost", "doubled":
        made.wire.faults.extend([None, fault])
        light = np.array([image.frame.mean() for image in taken(made.nv, freq_mhz)])
        assert bool(caplog.records) == (fault is not None)
        depth = 1 - light / light[~is_resonant].mean()
        assert depth[is_resonant].min() > 0.02, fault
        assert np.abs(depth[~is_resonant]).max() < 0.0015, fault  # Five times the noise.
    assert any(b"LIST:FREQ" in each for each in made.source.received) == triggered
    made.nv.make_safe()
    assert not made.wire.acquiring
    assert not made.nv.bench.daq_emulator("Dev1").pulses


@every_model
def test_saturation_a_pulled_cable_and_a_region_off_the_sensor_are_named(rig, model):
    made = rig(model)
    with pytest.raises(InstrumentError, match=r"camera.* is saturated"):
        taken(made.nv, [2800], exposure_s=1)
    with pytest.raises(ValueError, match="not on its 2560 × 2160 sensor"):
        made.nv.camera.driver.frame_shape(Region(2500, 0, 100, 40), 1)
    made.wire.unplugged = True
    with pytest.raises(InstrumentError, match="camera: the camera does not respond"):
        taken(made.nv, [2800])
    made.wire.unplugged = False


@both_timings
def test_a_reference_is_taken_with_the_microwaves_off(rig, triggered):
    made = rig("hamamatsu", triggered)
    images = taken(made.nv, [made.diamond.lines_mhz(0.0).max()] * 4, reference=True)
    assert all(0.02 < 1 - each.frame.mean() / each.reference.mean() < 0.04 for each in images)


def test_any_other_camera_is_refused_if_it_sets_its_own_gain(rig):
    made = rig("pylablib")
    made.wire._as_read = lambda frame: (frame * (9000 / frame.mean())).astype(np.uint16)
    with pytest.raises(InstrumentError, match="automatic exposure or gain"):
        taken(made.nv, [2800])


def test_a_region_that_the_camera_moves_is_refused_with_the_nearest(rig):
    with pytest.raises(InstrumentError, match=r"the nearest is Region\(left=1280, top=1080"):
        taken(rig("basler").nv, [2800], region=REGION._replace(left=1282))


@pytest.mark.parametrize("overlaps", [False, True])
def test_triggers_that_come_too_quickly_are_named(rig, overlaps, caplog):
    made = rig("basler", True, trigger={"daq": "Dev1", "readout_s": 3e-3})  # It takes 3.7 ms.
    made.wire.overlaps = overlaps
    assert len(taken(made.nv, 2800 + np.arange(8), 0.01, region=Region(0, 0, 4, 400))) == 8
    assert "check its cable, and `readout_s`" in caplog.text


def test_frames_wait_for_the_cooler_which_the_doctor_leaves_alone(rig):
    made = rig("andor-neo")
    assert "at 22.0 °C" in settings_for("andor-neo", cooler_c=-30).probes(made.nv.bench)["camera"]()
    assert taken(made.nv, [2800], 10e-3)[0].time_s < 1
    assert made.nv.camera.temperature_c.get() == 22
    cooled = rig("andor-neo", cooler_c=-30).nv
    taken(cooled, [2800])
    assert -30 < cooled.sweeper.images.outcome.temperature_c <= -29
    with pytest.raises(InstrumentError, match="one of -15, -30, -40"):
        rig("andor-neo", cooler_c=-33)
