"""A measurement against a setting or against time, and going on after it was cut short."""

import numpy as np
import pandas as pd
import pytest
from bluesky.plan_stubs import mv, null, trigger_and_read
from ophyd import Signal

from spinsky import open_lab
from spinsky.callbacks.views import view_of
from spinsky.plans import hanle_1d, null_field, raster_odmr, series, widefield_odmr
from spinsky.plans.repeating.table import result_fields
from support.interrupting import fail_at, messages_in, pause_at
from support.quick_plans import quick_calls
from support.shown_runs import shown  # noqa: F401

QUICK = {"points": 120, "sweeps": 2}
ZOOM = {"windows_mhz": (2615, 2665), "points": 30, "sweeps": 2}


class Rounding(Signal):
    def put(self, value, **kwargs):
        super().put(round(value), **kwargs)

    def set(self, value, **kwargs):
        return super().set(round(value), **kwargs)


def coil_series(nv, **options):
    return series(nv, raster_odmr, {nv.coils.z: [-1, 0, 1]}, QUICK, **options)


def test_the_field_follows_a_coil_in_the_table_the_plot_and_the_reanalysis(lab):
    result = lab.RE(coil_series(lab.nv, show="field_mt")).plan_result
    assert result.ok and lab.nv.coils.z.get() == 0
    assert result.table["bz_mt"].tolist() == pytest.approx([7.3, 8.3, 9.3], abs=0.03)
    np.testing.assert_array_equal(lab.archive.columns(-1)["bz_mt"], result.table["bz_mt"])
    pd.testing.assert_frame_equal(lab.reanalyse(-1).table, result.table)
    turned = lab.reanalyse(-1, bias_mt=[4.1, 2.2, 8.3]).table
    np.testing.assert_allclose(turned["bx_mt"], result.table["by_mt"], atol=0.01)
    np.testing.assert_array_equal(
        lab.archive.analyses(-1)[-1].result["columns_bx_mt"], turned["bx_mt"]
    )
    with pytest.raises(ValueError, match="band_hz cannot be changed in a run of raster_odmr"):
        lab.reanalyse(-1, band_hz=(1, 2))

    axes = view_of(lab.archive.documents(-1)).axes
    np.testing.assert_array_equal(axes["field_mt"].lines[2].get_ydata(), result.table["bz_mt"])
    raw = lab.archive.columns(-1, "raster_odmr_primary")
    last = pd.DataFrame(raw).query("series_point == 3").groupby("freq_mhz")["signal"].mean()
    np.testing.assert_allclose(axes["curves"].collections[0].get_array()[2], last)


def test_a_failed_first_point_is_nan_and_costs_the_others_nothing(lab):
    result = lab.RE(
        series(lab.nv, "raster_odmr", {"source.power_dbm": [-40, -5, 5]}, ZOOM)
    ).plan_result
    widths = result.table["lines_fwhm_1_mhz"]
    assert np.isnan(widths[0]) and widths[1] < widths[2]
    assert not result.ok and "point 1 is not ok" in result.reason
    assert "magnitude_mt" not in result.table
    assert result.table["lines_kind"].tolist() == ["", "dips", "dips"]
    view = view_of(lab.archive.documents(-1))
    assert "lines_fwhm_1_mhz" in view.descriptors["primary"]["hints"]["primary"]["fields"]
    assert view.axes["lines_fwhm_1_mhz"].lines[-1].get_xdata() == [-40]  # The cross.
    # The measurement is told of the power, or else it might use one of its own.
    assert '"power_dbm": 5' in lab.archive.columns(-1, "raster_odmr_baseline")["measurement"][-1]


def test_nothing_that_a_function_gives_is_lost_whichever_point_fails(lab):
    knob = Signal(name="knob", value=0)
    given = [None, {"a.b": 1.0, "time": 5}, {"a.b": np.nan}, {"a.b": 3.0, "late": 7}]
    table = lab.RE(series(None, lambda _: given[knob.get()], {knob: range(4)})).plan_result.table
    np.testing.assert_array_equal(table["a_b"], [np.nan, 1, np.nan, 3])
    assert table["ok"].tolist() == [False, True, False, True] and table["result_time"][1] == 5
    further = lab.archive.columns(-1, "further")
    assert [further[key][0] for key in ("point", "name", "value")] == [4, "late", "7"]
    assert lab.RE(series(None, lambda _: None, repeats=2)).plan_result.points == 2


def test_a_pause_anywhere_changes_no_row(lab):
    knob, meter = Signal(name="knob", value=0), Signal(name="meter", value=2.5)

    def plan():
        return series(None, lambda _: trigger_and_read([meter]), {knob: [1, 2]})

    for step in range(3, messages_in(lab.RE, plan()) - 1, 3):
        pause_at(lab.RE, plan(), step)
        table = lab.RE.resume().plan_result.table
        assert table[["knob", "meter"]].to_numpy().tolist() == [[1, 2.5], [2, 2.5]]


def test_an_opm_series_resumes_and_cannot_vary_what_its_measurement_sets(lab):
    opm, line = lab.opm, {"points": 21}
    lab.RE(series(opm, hanle_1d, {opm.coils.x: [-110]}, line))
    again = lab.RE(series(opm, hanle_1d, {opm.coils.x: [-110]}, line, repeats=2, resume=-1))
    assert again.plan_result.points == 2
    with pytest.raises(ValueError, match="cannot vary opm_coils_x_nt, since its measurement sets"):
        lab.RE(series(opm, null_field, {opm.coils.x: [0, 50]}))


def test_every_column_of_every_plan_may_be_shown(lab, shown):  # noqa: F811
    for name, rig, options in quick_calls():
        if name != "series":
            columns = list(result_fields(shown[name].result))
            steps = series(lab.rigs[rig], name, None, options, show=columns)
            assert next(iter(steps)).command == "configure"  # It has passed its checks.
            steps.close()


def test_a_grid_of_own_devices_repeats_on_time_and_records_what_they_read_back(lab):
    stage, knob = Rounding(name="stage", value=0), Signal(name="knob", value=0)

    def product(nv):
        yield from null()
        return {"product": stage.get() * knob.get()}

    over = [(stage, [1.2, 2.2]), (knob, [1, 10, 100])]
    table = lab.RE(series(lab.nv, product, over, repeats=2, every_s=3600)).plan_result.table
    assert table["product"].tolist() == 2 * [1, 10, 100, 2, 20, 200]
    assert (table["stage_setpoint"] - table["stage"]).tolist() == pytest.approx([0.2] * 12)
    assert table["elapsed_s"][6] - table["elapsed_s"][0] == pytest.approx(3600, abs=0.1)
    mesh = view_of(lab.archive.documents(-1)).axes["product"].collections[0]
    assert mesh.get_array().tolist() == [[1, 10, 100], [2, 20, 200]]


def test_it_goes_on_until_stopped(lab):
    pause_at(lab.RE, series(lab.nv, raster_odmr, None, ZOOM, repeats=None), 200)
    result = lab.RE.stop().plan_result
    assert result.ok and result.points == len(lab.archive.columns(-1)["point"]) > 1


def test_a_series_that_died_is_finished_in_another_process(tmp_path):
    with open_lab(archive=tmp_path, plots=False, seed=1) as lab:
        lab.RE(mv(lab.nv.source.power_dbm, 2))
        steps = messages_in(lab.RE, coil_series(lab.nv))
        with pytest.raises(RuntimeError, match="injected"):
            lab.RE(fail_at(coil_series(lab.nv), steps * 4 // 5), sample="D7")
        before = lab.archive.columns(2)["bz_mt"]
    with open_lab(archive=tmp_path, plots=False, seed=2) as lab:
        with pytest.raises(ValueError, match="mw_power_dbm was 2 and is 0"):
            lab.RE(coil_series(lab.nv, resume=2))
        lab.RE(mv(lab.nv.source.power_dbm, 2))
        exposure_s = lab.nv.detector.exposure_s.get()
        lab.nv.detector.exposure_s.put(exposure_s + 0.001)
        with pytest.raises(ValueError, match="exposure_s was"):
            lab.RE(coil_series(lab.nv, resume=2))
        lab.nv.detector.exposure_s.put(exposure_s)
        with pytest.raises(ValueError, match="run 2 had values"):
            lab.RE(series(lab.nv, raster_odmr, {"coils.z": [0, 1]}, QUICK, resume=2))
        table = lab.RE(coil_series(lab.nv, resume=2)).plan_result.table
        assert len(before) == 2 and table["bz_mt"].tolist()[:2] == before.tolist()
        assert table["bz_mt"][2] == pytest.approx(9.3, abs=0.03)
        assert set(lab.archive.columns(-1, "raster_odmr_primary")["series_point"]) == {3}
        assert lab.archive.start(-1)["sample"] == "D7"
        assert (
            len(view_of(lab.archive.documents(-1)).axes["curves"].collections[0].get_array()) == 3
        )
        changed = lab.reanalyse(-1, bias_mt=[4.1, 2.2, 8.3])
        assert changed.table["ok"].tolist() == [False, False, True] and "raw rows" in changed.reason


def test_each_point_of_a_wide_field_series_has_its_own_maps(lab):
    view = {"points": 120, "sweeps": 4, "region": (1200, 1084, 16, 16)}
    lab.RE(series(lab.nv, widefield_odmr, {"coils.z": [0, 1]}, view))
    first, second = (lab.maps(-1, point).field_mt for point in (1, 2))
    assert np.nanmedian(second - first, axis=(1, 2)) == pytest.approx([0, 0, 1], abs=0.1)
    assert lab.reanalyse(-1).ok


@pytest.mark.parametrize(
    ("over", "options", "words"),
    [
        ({"coils.z": [0, 1e3]}, {}, "outside the rig's limits"),
        ({"points": [60, 0]}, {}, "points must be"),
        ({"colis.z": [0]}, {}, "cannot vary 'colis.z'"),
        ({"coils.z": 3}, {}, "values of coils_z_mt must be a list"),
        ({"coils.z": []}, {}, "no values"),
        ({"points": [60]}, {"arguments": {"points": 90}}, "in both"),
        ({"coils.x": range(2000), "coils.y": range(2000)}, {}, "at most 1,000,000"),
        (None, {"repeats": 0}, "repeats must be"),
        (None, {"show": "lines_fwhm"}, "no lines_fwhm to show, only .*lines_fwhm_mhz"),
        ({"source.power_dbm": [0]}, {"arguments": {"power_dbm": 1}}, "in both"),
    ],
)
def test_a_slip_is_refused_before_any_run(lab, over, options, words):
    with pytest.raises(ValueError, match=words):
        lab.RE(series(lab.nv, raster_odmr, over, **options))
    assert not len(lab.archive.select())
