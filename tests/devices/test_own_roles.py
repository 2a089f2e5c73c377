"""A lab's own ophyd or ophyd-async device as coils, laser, heater, camera and lock-in."""

import numpy as np
import pytest
from bluesky.plan_stubs import mv
from bluesky.plans import count, rel_scan, scan
from bluesky.utils import FailedStatus
from ophyd.utils import LimitError

from spinsky import plans
from spinsky.devices.errors import InstrumentError
from support import own_roles

RIG = """
[simulation]
[nv.source]
port = "synth"
power_dbm = 0
max_power_dbm = 0
[nv.coils]
mt_per_ma = [0.01, 0.01, -0.02]
limit_mt = 3
own = {{ {device}, simulated = {used}, axes = ["ix", "iy", "iz"], current_unit = "A" }}
[nv.laser]
max_power_w = 0.1
[nv.laser.own]
{device}
simulated = {used}
power = "milliwatts"
power_unit = "mW"
emission = "shutter"
[nv.camera]
region = [1, 2, 3, 2]
full_scale_counts = 4095
own = {{ {device}, simulated = {used}, image = "image", exposure = "exposure" }}

[opm.sensor]
daq = "Dev2"
rate_hz = 8e3
nt_per_v = 100
max_modulation_v = 5
[opm.coils]
nt_per_ma = [200, 200, 200]
limit_nt = 1000
own = {{ {device}, simulated = {used}, axes = ["ix", "iy", "iz"], current_unit = "mA" }}
[opm.laser.own]
{device}
simulated = {used}
power = "milliwatts"
power_unit = "mW"
detuning = "detuning"
emission = "shutter"
[opm.heater]
limits_c = [25, 145]
cutoff_c = 155
timeout_s = 20
[opm.heater.own]
{device}
simulated = {used}
setpoint = "setpoint"
measured = "measured"
enabled = "enabled"
"""


@pytest.fixture(params=["threaded", "asynchronous"])
def own(request, lab_from):
    """The lab, and the devices by the name of their instrument."""
    own_roles.made.clear()
    lab = lab_from(RIG.format(device=f'device = "support.own_roles:{request.param}"', used="true"))
    return lab, {each.name: each for each in own_roles.made}


def failing(*moves):
    yield from mv(*moves)
    raise KeyError


def test_coils_and_lasers_keep_their_limits_and_go_back_however_a_plan_ends(own):
    lab, devices = own
    nv, opm = lab.nv, lab.opm
    settings = [
        (nv.coils.z, 1.0, "coils", "iz", -0.05, 0.0),
        (nv.laser.power_w, 0.05, "laser", "milliwatts", 50, 2),
        (nv.laser.emission, True, "laser", "shutter", True, False),
        (opm.coils.x, 100, "opm_coils", "ix", 0.5, 0),
        (opm.detuning_ghz, -3, "opm_laser", "detuning", -3, 0),
        (opm.laser.emission, True, "opm_laser", "shutter", True, False),
    ]
    for setting, value, device, part, moved, found in settings:
        with pytest.raises(LimitError):
            setting.set(1e4)
        with pytest.raises(KeyError):
            lab.RE(failing(setting, value))
        setting.get()  # This waits for what an asynchronous device is still doing.
        assert devices[device].peek(part) == found, setting.name
        lab.RE(mv(setting, value))
        assert devices[device].peek(part) == pytest.approx(moved), setting.name
    lab.RE(scan([opm.sensor, opm.laser], opm.coils.x, -50, 50, 2))
    rows = lab.archive.columns(-1)
    assert list(rows["opm_coils_x_nt"]) == [-50, 50]
    assert list(rows["opm_laser_detuning_ghz"]) == [-3, -3]
    assert opm.coils.x.get() == 100
    lab.close()
    for _, _, device, part, _, found in settings:
        if part not in ("milliwatts", "detuning"):
            assert devices[device].peek(part) == found, part


def test_a_controller_is_taken_over_as_found_and_left_so(own):
    lab, devices = own
    heater = devices["heater"]
    assert (lab.opm.temperature_c.get(), lab.opm.heater.regulating.get()) == (110, True)
    with pytest.raises(FailedStatus, match="did not settle at 130 °C"):
        lab.RE(mv(lab.opm.temperature_c, 130))
    heater.poke("measured", 120.0)
    lab.RE(mv(lab.opm.temperature_c, 120))
    assert heater.peek("setpoint") == 120
    lab.close()
    assert (heater.peek("setpoint"), heater.peek("enabled")) == (110, True)


def test_the_simulated_cell_follows_them(own):
    lab, devices = own
    opm, head = lab.opm, lab.truth["opm"]
    devices["heater"].poke("measured", 125.0)
    lab.RE(mv(opm.temperature_c, 125, opm.power_mw, 3, opm.detuning_ghz, 9, opm.coils.y, 70))
    assert (head.temperature_c(), *head.light(), *head.coil_nt()) == (125, 3, 9, 0, 70, 0)


def test_a_controller_that_overheats_is_turned_off_for_good(own):
    lab, devices = own
    devices["heater"].poke("measured", 160.0)
    with pytest.raises(FailedStatus, match="above the cut-off"):
        lab.RE(mv(lab.opm.temperature_c, 120))
    lab.close()
    assert not devices["heater"].peek("enabled")


def test_a_camera_gives_its_region_and_a_frame_that_would_not_fit_is_refused(own):
    lab, devices = own
    image = np.arange(30).reshape(5, 6)
    devices["camera"].poke("image", image)
    lab.RE(count([lab.nv.camera]))
    assert lab.archive.columns(-1)["camera_counts"] == image[2:4, 1:4].sum()
    assert devices["camera"].peek("exposure") == 0.01
    for wrong, message in (
        (image / 30, "whole numbers"),
        (image[:3], "frame of"),
        (image + 5000, "sat"),
    ):
        devices["camera"].poke("image", wrong)
        with pytest.raises(InstrumentError, match=message):
            lab.nv.camera.expose(0.01)


def test_a_misspelt_part_is_named(lab_from):
    rig = RIG.format(device='device = "support.own_roles:threaded"', used="true")
    with pytest.raises(InstrumentError, match="coils has no attribute 'i_z'"):
        lab_from(rig.replace('"iz"', '"i_z"'))


def test_a_subclass_that_passes_its_keywords_on_is_given_its_name(lab_from):
    lab = lab_from('[devices.stage]\ndevice = "support.own_roles:PassesItsKeywordsOn"')
    assert lab.devices["stage"].name == "stage"


def test_a_simulation_neither_imports_nor_moves_them_and_its_stand_ins_measure(lab_from):
    absent = 'device = "absent:hardware"'
    rig = RIG.format(device=absent, used="false").replace('port = "synth"', "")
    lab = lab_from(
        f"""{rig}
        [nv.source.own]
        {absent}
        frequency = "f"
        frequency_unit = "Hz"
        output = "rf"
        [nv.own_detector]
        {absent}
        [devices.stage]
        {absent}
        limits = {{ x = [-1, 2] }}
        """
    )
    nv, opm, stage = lab.nv, lab.opm, lab.devices["stage"]
    lab.RE(mv(nv.coils.x, 1, opm.temperature_c, 125, stage.x, 1))
    result = lab.RE(plans.raster_odmr(nv, points=80, sweeps=1)).plan_result
    true_mt = np.add(lab.truth["nv"].simulation.field_mt, [1, 0, 0])
    assert result.magnitude_mt == pytest.approx(np.linalg.norm(true_mt), abs=0.02)
    lab.RE(rel_scan([nv.camera, opm.sensor, stage.y], stage.x, -1, 1, 2))
    rows = lab.archive.columns(-1)
    assert list(rows["stage_x"]) == [0, 2]
    assert rows["camera_counts"].all() and rows["sensor_photodiode_v"].all()
    assert lab.truth["opm"].temperature_c() == 125
    with pytest.raises(LimitError, match="stage_x: 3 is outside the rig's limits, -1 to 2"):
        lab.RE(mv(stage.x, 3))
