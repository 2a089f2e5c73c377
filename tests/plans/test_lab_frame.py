import numpy as np
import pytest
from bluesky.plan_stubs import mv

from spinsky.models import CoilCalibration, FieldRecord
from spinsky.plans import adaptive_odmr, calibrate_coils, raster_odmr, track_field, widefield_odmr
from support.turned_rigs import COILS, degrees_between, rig_text, turned_rig

FIELD_MT = np.array([2.2, 4.1, 8.3])
BIAS = f"bias_mt = {FIELD_MT.tolist()}"
QUICK = {"points": 120, "sweeps": 1}


def has_stepped(lab):
    return "coil_steps" in lab.db[-1].stream_names


def disturb(lab, field_mt, after_s=0.0):
    at_s = lab.nv.clock.now_s() + after_s
    lab.truth["nv"].extra_field_mt = lambda time_s: np.outer(time_s >= at_s, field_mt)


def test_the_rigs_bias_follows_its_coils(lab_from):
    lab = lab_from(rig_text(BIAS))
    for x_mt in (3, -3):
        lab.RE(mv(lab.nv.coils.x, x_mt))
        result = lab.RE(raster_odmr(lab.nv, **QUICK)).plan_result
        assert result.field_mt == pytest.approx((2.2 + x_mt, 4.1, 8.3), abs=0.05)
        assert (result.symmetry, has_stepped(lab)) == ("bias", False)


@pytest.mark.parametrize(("plan", "quick"), [(raster_odmr, QUICK), (adaptive_odmr, {"seed": 0})])
def test_a_surprise_is_resolved_by_coils_that_stand_at_their_limits(lab_from, plan, quick):
    lab = lab_from(rig_text(BIAS))
    coils = lab.nv.coils
    lab.RE(mv(coils.x, 3.5, coils.y, -3.5))
    disturb(lab, (-7.2, 2.4, 0))
    before = coils.position
    result = lab.RE(plan(lab.nv, **quick)).plan_result
    assert (result.ok, result.symmetry) == (True, "coils")
    assert result.field_mt == pytest.approx((-1.5, 3.0, 8.3), abs=0.05)
    assert coils.position == before
    assert lab.reanalyse(-1).field_mt == pytest.approx(result.field_mt, abs=1e-6)


@pytest.mark.parametrize(
    ("coils", "simulation"),
    [("", ""), (COILS.replace("step_mt = 0.3", ""), ""), (COILS, "orientation = '111'")],
    ids=["none", "not asked for", "not as the rig file says"],
)
def test_without_coils_to_trust_a_surprise_is_unresolved(lab_from, coils, simulation):
    lab = lab_from(rig_text(f"{BIAS}\norientation = '100'", simulation, coils))
    disturb(lab, (3, 0, 0))
    result = lab.RE(raster_odmr(lab.nv, **QUICK)).plan_result
    assert result.symmetry == "unresolved"
    assert "unresolved" in result.summary()
    assert np.isnan(result.lab_field_mt).all()
    assert has_stepped(lab) == bool(simulation)


@pytest.mark.parametrize("bias_mt", [(0, 0, 9), (3.1, 3.2, 8.3), (22, 41, 83)])
def test_a_bias_that_picks_no_image_is_not_taken_silently(lab_from, bias_mt):
    lab = lab_from(rig_text(coils=""))
    result = lab.RE(raster_odmr(lab.nv, bias_mt=bias_mt, **QUICK)).plan_result
    assert "unresolved" in result.summary()


def test_coils_are_put_back_when_a_step_is_aborted(lab):
    lab.nv.orientation, coils, seen = "100", lab.nv.coils, []

    def pause_once_moved(message):
        if message.command == "checkpoint" and coils.field().any() and not seen:
            seen.append(coils.field())
            raise KeyError("the step fails")

    lab.RE.msg_hook = pause_once_moved
    with pytest.raises(KeyError):
        lab.RE(raster_odmr(lab.nv, **QUICK))
    assert 0 < np.abs(seen).max() <= 0.3
    assert not coils.field().any()


@pytest.mark.parametrize(
    ("plate", "along_z_mt"), [("(111)", FIELD_MT.sum() / 3**0.5), ("110", 6.3 / 2**0.5)]
)
def test_a_named_plate_gives_laboratory_components(lab_from, plate, along_z_mt):
    lab = lab_from(rig_text(f"orientation = '{plate}'"))
    before = lab.RE(raster_odmr(lab.nv, **QUICK)).plan_result
    assert before.lab_field_mt[2] == pytest.approx(along_z_mt, abs=0.05)
    lab.RE(mv(lab.nv.coils.y, -1))
    after = lab.RE(raster_odmr(lab.nv, **QUICK)).plan_result
    assert after.lab_field_mt - before.lab_field_mt == pytest.approx((0, -1, 0), abs=0.07)


def test_a_track_keeps_its_axes_across_a_jump(lab_from):
    jump_mt = -3.5  # The new field's nearest image lies only 0.9 mT from the old.
    lab = lab_from(rig_text(f"{BIAS}\norientation = '100'"))
    disturb(lab, (jump_mt, 0, 0), after_s=0.8)
    result = lab.RE(track_field(lab.nv, 2.2, seed=0)).plan_result
    assert (result.ok, result.symmetry) == (True, "coils")
    record = FieldRecord.from_columns(lab.archive.columns(-1))
    true_mt = FIELD_MT + np.outer(record.time_s > 0.8, (jump_mt, 0, 0))
    assert np.abs(record.lab_field_mt - true_mt)[record.locked].max() < 0.1
    assert lab.reanalyse(-1).summary() == result.summary()


def test_a_track_follows_a_component_through_zero(lab_from):
    lab = lab_from(rig_text("bias_mt = [0.5, 4.1, 8.3]", "field_mt = [0.5, 4.1, 8.3]"))
    began_s, diamond = lab.nv.clock.now_s(), lab.truth["nv"]
    diamond.extra_field_mt = lambda time_s: np.outer(time_s - began_s, (-0.3, 0, 0))
    result = lab.RE(track_field(lab.nv, 6, seed=0)).plan_result
    assert result.ok, result.reason
    assert result.field_mt == pytest.approx(diamond.field_mt(lab.nv.clock.now_s()), abs=0.1)


def test_a_track_without_coils_is_not_ok_after_such_a_jump(lab_from):
    lab = lab_from(rig_text(BIAS, coils=""))
    disturb(lab, (3.5, 0, 0), after_s=0.8)
    result = lab.RE(track_field(lab.nv, 1.5, seed=0)).plan_result
    assert (result.ok, result.symmetry) == (False, "unresolved")
    assert "unresolved since the jump" in result.reason


def test_maps_are_resolved_too(lab_from):
    lab = lab_from(rig_text("orientation = '111'", "field_mt = [4.1, -8.3, 2.2]"))
    lab.truth["nv"].sample_field_mt = lambda x_um, y_um: np.array([0, 0, 0.1])
    maps = lab.RE(widefield_odmr(lab.nv, 120, 2, region=(1280, 1040, 32, 32))).plan_result.maps
    true_mt = (12.4 / 2**0.5, -8.6 / 6**0.5, -2 / 3**0.5 + 0.1)
    assert np.nanmedian(maps.lab_field_mt, axis=(1, 2)) == pytest.approx(true_mt, abs=0.02)


def test_a_calibration_learns_the_frame_and_a_rig_file_uses_it(lab_from, tmp_path):
    simulation, rotation, matrix, ambient_mt = turned_rig(1)
    lab = lab_from(rig_text(simulation=simulation))
    found = lab.RE(calibrate_coils(lab.nv, visits=16, save=tmp_path / "coils.json")).plan_result
    assert found.ok, found.reason
    assert np.all(np.abs(found.matrix - matrix) < np.minimum(4 * found.matrix_errors, 0.004))
    assert np.all(np.abs(found.ambient_mt - ambient_mt) < 4 * found.ambient_errors_mt)
    assert degrees_between(found.orientation, rotation) < 0.2
    assert not lab.nv.coils.field().any()
    assert CoilCalibration.load(tmp_path / "coils.json").summary() == found.summary()
    lab.close()

    lab = lab_from(rig_text("coil_calibration = 'coils.json'", simulation))
    lab.RE(mv(lab.nv.coils.x, -3, lab.nv.coils.z, 2))
    result = lab.RE(raster_odmr(lab.nv)).plan_result
    assert result.lab_field_mt == pytest.approx(ambient_mt + matrix @ (-3, 0, 2), abs=0.04)
    assert not has_stepped(lab)


def test_coils_that_make_the_whole_field_are_calibrated_too(lab_from):
    simulation, _, matrix, _ = turned_rig(100, ambient_mt=0.05)
    lab = lab_from(rig_text(simulation=simulation))
    found = lab.RE(calibrate_coils(lab.nv, windows_mhz=(2780, 2960), sweeps=1)).plan_result
    assert found.ok, found.reason
    assert found.matrix == pytest.approx(matrix, abs=0.003)


@pytest.mark.parametrize(
    ("simulation", "drift_mt_per_s", "reason"),
    [("coil_matrix = [[1, 0, 0], [0, 0, 0], [0, 0, 1]]", 0, "y coil"), ("", 0.1, "linear law")],
)
def test_a_bad_calibration_is_neither_used_nor_saved(
    lab_from, tmp_path, simulation, drift_mt_per_s, reason
):
    lab = lab_from(rig_text(simulation=simulation))
    lab.truth["nv"].extra_field_mt = lambda time_s: np.outer(time_s, (0, 0, drift_mt_per_s))
    plan = calibrate_coils(lab.nv, 1, 12, save=tmp_path / "coils.json", **QUICK)
    assert reason in lab.RE(plan).plan_result.reason
    assert lab.nv.orientation is None
    assert not (tmp_path / "coils.json").exists()


@pytest.mark.parametrize(
    ("nv", "message"),
    [
        ("orientation = '113'", "must be a plate"),
        ("orientation = [[1, 0, 0], [1, 1, 0], [0, 0, 1]]", "perpendicular"),
        ("lab_bias_mt = [1, 2, 3]", "needs an `orientation`"),
        (f"{BIAS}\ncoil_calibration = 'rig.toml'", "remove `orientation`"),
        ("coil_calibration = 'rig.toml'", "no coil calibration"),
    ],
)
def test_a_frame_that_makes_no_sense_is_refused(lab_from, nv, message):
    with pytest.raises(Exception, match=message):
        lab_from(rig_text(nv))
