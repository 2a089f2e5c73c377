from functools import partial

import numpy as np
import pytest
from bluesky import plans as bp
from event_model import pack_event_page
from matplotlib.backend_bases import MouseEvent
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from ophyd import SoftPositioner
from ophyd.sim import SynAxis, SynSignal

from spinsky import callbacks, models, plans
from spinsky.callbacks.views import declared_view, view_of
from spinsky.models.optimise import landscapes
from support.shown_runs import PLANS, feed


@pytest.fixture(autouse=True)
def _no_guarded_failure(caplog):
    yield
    assert not [each for each in caplog.get_records("call") if each.exc_info]


CAMERA_AS_DETECTOR = """
[simulation]
[nv]
source = {port = "synth", power_dbm = 0, max_power_dbm = 0}
camera = {region = [0, 0, 8, 8]}
"""


def new_axes(count=1):
    return FigureCanvasAgg(Figure()).figure.subplots(count)


def curve_named(ax, name):
    (line,) = (each for each in ax.lines if each.get_label().startswith(name))
    return line.get_xydata().T


def heading(view):
    return " ".join(text.get_text() for text in view.figure.texts)


@pytest.mark.parametrize("plan", PLANS)
def test_every_plan_has_a_view_that_is_marked_and_labelled(shown, plan):
    view = view_of(shown[plan].documents)
    view.figure.draw_without_rendering()
    assert declared_view(view.start)
    assert f"{plan} · D7" in heading(view)
    assert "SIMULATED" in heading(view)
    plots = [ax for ax in view.axes.values() if ax.axison]
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in plots)
    assert any(ax.has_data() for ax in plots)


@pytest.mark.parametrize("plan", PLANS)
def test_a_run_that_breaks_off_anywhere_still_draws(shown, plan):
    view = view_of(shown[plan].cut_short(0))
    assert "unfinished" in heading(view)
    for name, doc in shown[plan].documents[len(shown[plan].cut_short(0)) :]:
        view.follow(name, doc)
        if any(doc is shown[plan].cut_short(share)[-1][1] for share in (0.3, 1)):
            view.refresh()
    assert any(ax.has_data() for ax in view.axes.values())


def test_one_run_of_every_plan_is_overlaid_or_named(shown):
    view, lone = callbacks.Overlay.unshown(), callbacks.Overlay(ax := new_axes())
    for plan in PLANS:
        feed(view.follow, shown[plan].documents)
    view.refresh()
    drawn = sum(len(each.lines) for each in view.axes.values())
    assert drawn == len(PLANS) - view.left_out().count("Scan") > len(PLANS) - 5
    assert min(each.bbox.height for each in view.axes.values()) > 1.3 * view.figure.dpi
    for plan in ("hanle_1d", "raster_odmr"):
        feed(lone, shown[plan].documents)
    assert len(ax.lines) == 1 and lone.left_out().startswith("no axes for Scan")


def test_the_spectrum_is_the_average_with_the_plans_own_fit(shown, shown_archive):
    run = shown["raster_odmr"]
    raw = {key: rows.reshape(4, 60) for key, rows in shown_archive.columns(run.uid).items()}
    order = np.argsort(raw["freq_mhz"], axis=1)
    freq_mhz, sweeps = (np.take_along_axis(raw[key], order, 1) for key in ("freq_mhz", "signal"))
    axes = view_of(run.documents).axes
    mean = sweeps.mean(axis=0)
    np.testing.assert_allclose(curve_named(axes["spectrum"], "average"), [freq_mhz[0], mean])
    smooth_mhz, fit = curve_named(axes["spectrum"], "fit")
    np.testing.assert_allclose(fit, run.result.spectrum(smooth_mhz))
    residuals = axes["residuals"].lines[-1].get_ydata()
    np.testing.assert_allclose(residuals, mean - run.result.spectrum(freq_mhz[0]), atol=1e-12)
    assert axes["waterfall"].images[0].get_array().min() == sweeps.min()


def test_the_live_fit_of_all_the_sweeps_is_the_plans_result(shown):
    run = shown["raster_odmr"]
    view = view_of(run.cut_short(1))
    assert not view.result
    np.testing.assert_allclose(view.estimate.field_mt, run.result.field_mt, atol=1e-5)


def test_the_data_are_drawn_even_if_their_fit_raises(shown, monkeypatch, caplog):
    monkeypatch.setattr(models, "estimate_field", lambda *_, **__: 1 / 0)
    view = view_of(shown["raster_odmr"].cut_short(1))
    view.refresh()
    assert len(curve_named(view.axes["spectrum"], "average")[0]) == 60
    assert [each.exc_info[0] for each in caplog.records] == [ZeroDivisionError]
    caplog.clear()


def test_no_curve_is_drawn_through_noise(lab):
    view = callbacks.OdmrPlot.unshown()
    lab.RE(plans.raster_odmr(lab.nv, 30, 1, windows_mhz=(2300, 2400)), view)
    assert [line.get_label() for line in view.axes["spectrum"].lines] == ["average"]
    assert "No trustworthy field" in view.axes["field"].texts[-1].get_text()


def test_a_view_draws_on_the_users_axes_and_leaves_the_rest_alone(shown):
    top, bottom = new_axes(2)
    own = top.axvline(2870)
    top.set_xlim(2800, 2900)
    view = callbacks.OdmrPlot(top, waterfall=bottom)
    for _ in range(2):
        feed(view, shown["raster_odmr"].documents)
        assert len(top.lines) == 3
        assert (len(bottom.images), len(bottom.child_axes)) == (1, 1)
    assert own in top.lines
    assert top.get_xlim() == (2800, 2900)
    assert [text.get_text() for text in top.texts] == ["simulated"]


def test_a_mistyped_panel_is_refused_at_once():
    with pytest.raises(ValueError, match=r"no panel 'residual'.*residuals"):
        callbacks.OdmrPlot(residual=new_axes())


def test_pages_of_lists_draw_as_events_of_arrays_do(shown):
    def paged(name, doc):
        if name != "event":
            return name, doc
        lists = {key: np.asarray(value).tolist() for key, value in doc["data"].items()}
        return "event_page", pack_event_page(doc | {"data": lists})

    documents = shown["raster_odmr"].documents
    first, second = (view_of(each) for each in (documents, [paged(*each) for each in documents]))
    np.testing.assert_array_equal(
        *(curve_named(v.axes["spectrum"], "fit") for v in (first, second))
    )


def test_the_maps_are_the_plans_and_a_click_shows_a_pixels_spectrum(lab):
    view = callbacks.WidefieldPlot.unshown()
    plan = plans.widefield_odmr(lab.nv, 180, 1, region=(120, 120, 32, 24), exposure_s=0.04)
    maps, raw = lab.RE(plan, view).plan_result.maps, lab.archive.columns(view.start["uid"])
    assert maps.ok.any()
    bz_ut = view.axes["map3"].images[0].get_array().filled(np.nan)
    np.testing.assert_array_equal(bz_ut, maps.sample_field_ut[2])
    assert view.axes["map3"].get_xlabel() == "x (µm)"
    canvas = view.figure.canvas
    x, y = view.axes["map1"].transData.transform((maps.geometry.pixel_um, 0))
    canvas.callbacks.process("button_press_event", MouseEvent("button_press_event", canvas, x, y))
    spectrum = view.axes["spectrum"].lines[0].get_ydata()
    np.testing.assert_allclose(spectrum, raw["frame"][np.argsort(raw["freq_mhz"]), 0, 1])


def test_the_adaptive_view_shows_every_choice_and_the_final_error(shown, shown_archive):
    run = shown["adaptive_odmr"]
    axes, freq_mhz = view_of(run.documents).axes, shown_archive.columns(run.uid)["freq_mhz"]
    chosen_mhz, order = axes["choices"].lines[0].get_xydata().T
    np.testing.assert_array_equal(chosen_mhz[np.argsort(order)], freq_mhz[np.isfinite(freq_mhz)])
    error_ut = axes["uncertainty"].lines[0].get_ydata()[-1]
    assert error_ut == pytest.approx(1e3 * run.result.field_errors_mt.max(), rel=0.2)


@pytest.mark.parametrize(
    ("reference", "label"), [(False, "Signal (counts)"), (True, "Signal (relative)")]
)
@pytest.mark.parametrize(
    "plan", [partial(plans.raster_odmr, points=9), partial(plans.adaptive_odmr, max_points=9)]
)
def test_a_signal_has_the_unit_of_its_detector(lab_from, plan, reference, label):
    lab = lab_from(CAMERA_AS_DETECTOR)
    lab.RE(plan(lab.nv, reference=reference))
    view = view_of(lab.archive.documents(-1))
    assert view.axes["spectrum"].get_ylabel() == label
    assert view.units("signal") == ("" if reference else "counts")
    assert view.units("slope_per_mhz", "result") == ("1/MHz" if reference else "counts/MHz")


def test_tracking_shows_each_component_from_its_stated_origin(shown, shown_archive):
    run = shown["track_field"]
    record = models.FieldRecord.from_columns(shown_archive.columns(run.uid))
    axes = view_of(run.documents).axes
    lines = [line for number in (1, 2, 3) for line in axes[f"change{number}"].lines]
    for line, field_mt in zip(lines, record.field_mt.T, strict=True):
        origin_mt = float(line.get_label().split()[2])
        np.testing.assert_allclose(origin_mt + line.get_ydata() / 1e3, field_mt)


def test_the_opm_panels_mark_the_plans_numbers(shown):
    result, axes = shown["characterise"].result, view_of(shown["characterise"].documents).axes
    np.testing.assert_allclose(curve_named(axes["map"], "null").ravel(), result.null.field_nt[::2])
    field_nt, tangent_mv = curve_named(axes["line"], "slope")
    assert np.ptp(tangent_mv) / np.ptp(field_nt) == pytest.approx(result.slope_mv_per_nt)
    floor = axes["noise"].lines[-1].get_xydata()
    np.testing.assert_allclose(floor, [[5, result.ft_per_rthz], [20, result.ft_per_rthz]])


def test_an_optimisation_shows_failures_the_best_so_far_and_the_landscape(lab):
    knob, view = SynAxis(name="knob"), callbacks.OptimisationPlot.unshown()

    def cost():
        return np.nan if knob.position < 0 else (knob.position - 0.5) ** 2

    tuning = {"parameters": [knob], "bounds": {"knob": (-1, 1)}, "tolerance": None}
    lab.RE(plans.optimise(None, "de", cost=cost, max_trials=20, seed=1, **tuning), view)
    trials = lab.archive.columns(view.start["uid"])
    failed = trials["trial"][trials["knob"] < 0]
    assert len(failed)
    np.testing.assert_array_equal(curve_named(view.axes["cost"], "failed")[0], failed)
    best = curve_named(view.axes["cost"], "best")[1]
    assert best[-1] == np.nanmin(trials["cost"][trials["kind"] != "final"])
    values, predicted = view.axes["knob"].lines[0].get_xydata().T
    assert values[predicted.argmin()] == pytest.approx(0.5, abs=0.2)
    assert set(curve_named(view.axes["knob"], "measured")[0]) <= set(trials["knob"])
    length_scale = landscapes(tuning["bounds"], view.trials)["knob"].length_scale
    assert f"length scale {length_scale:.3g}" in view.axes["knob"].get_title("left")


def test_failures_lie_at_the_worst_edge_and_an_optimum_on_a_bound_is_named(lab):
    knob, view = SynAxis(name="knob"), callbacks.OptimisationPlot.unshown()
    tuning = {"parameters": [knob], "bounds": {"knob": (-1, 1)}, "maximise": True, "seed": 1}
    tuning |= {"cost": lambda: knob.position or np.nan, "max_trials": 7}
    lab.RE(plans.optimise(**tuning), view)
    assert max(curve_named(view.axes["cost"], "failed")[1]) < 0.05  # of the panel's height
    assert "on the upper bound" in view.axes["knob"].get_title("left")


def test_a_snaking_relative_grid_scan_is_a_map(lab):
    slow, fast = SynAxis(name="slow", value=10), SynAxis(name="fast", value=-5)
    reading = SynSignal(lambda: 100 * slow.position + fast.position, name="reading")
    view = callbacks.ScanPlot(ax := new_axes())
    lab.RE(bp.rel_grid_scan([reading], slow, 0, 1, 2, fast, 1, -1, 3, snake_axes=True), view)
    (image,) = ax.images
    np.testing.assert_array_equal(image.get_array(), [[996, 995, 994], [1096, 1095, 1094]])
    assert image.get_extent() == [-3.5, -6.5, 9.5, 11.5]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("fast", "slow")


def test_a_stock_scan_is_drawn_with_units(lab):
    view = callbacks.ScanPlot(ax := new_axes())
    lab.RE(bp.scan([lab.nv.detector], lab.nv.source.freq_mhz, 2800, 2900, 3), view)
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), [2800, 2850, 2900])
    assert ax.get_xlabel().endswith("(MHz)")
    assert ax.get_ylabel().endswith("(V)")


def test_a_samples_name_is_never_read_as_a_formula(shown):
    (_, start), *rest = shown["hanle_1d"].documents
    view = view_of([("start", start | {"sample": r"$\nonsense{_$"}), *rest])
    view.figure.draw_without_rendering()
    assert "nonsense" in heading(view)


def test_separate_windows_fill_the_axis(lab):
    view = callbacks.OdmrPlot.unshown()
    lab.RE(plans.raster_odmr(lab.nv, 40, 1, windows_mhz=[(2620, 2660), (3095, 3135)]), view)
    ax = view.axes["spectrum"]
    across = (ax.transData - ax.transAxes).transform([(each, 1) for each in (2620, 2660, 3095)])
    assert np.diff(across[:, 0]) == pytest.approx([0.47, 0.03], abs=0.03)
    assert all(abs(each - 2640) <= 20 or abs(each - 3115) <= 20 for each in ax.get_xticks())


def test_a_grid_of_motors_without_hints_is_an_image_whose_labels_stay_in_the_figure(lab):
    x, y = (SoftPositioner(name=name, init_pos=0) for name in "xy")
    detector = SynSignal(lambda: -123456.5 - 1e-3 * x.position, name="detector")
    view = callbacks.ScanPlot.unshown()
    lab.RE(bp.grid_scan([detector], x, 0, 1, 3, y, 1.8e9, 1.8e9 + 100, 4), view)
    view.figure.canvas.draw()
    (ax,) = view.axes.values()
    assert ax.images[0].get_array().shape == (3, 4)
    assert 0 <= ax.get_tightbbox().x0 < ax.get_tightbbox().x1 <= view.figure.bbox.width
    assert max(len(label.get_text()) for label in ax.get_xticklabels()) < 6


def test_a_tracks_noise_covers_all_of_it(shown):
    """The first half is three times as noisy, and the latest block holds none of that."""
    view, rng = callbacks.TrackingPlot.unshown(), np.random.default_rng(0)
    view.follow(*shown["track_field"].documents[0])
    for second in range(40):
        noise_mt = rng.normal(1, 3e-3 if second < 20 else 1e-3, (3, 1000))
        rows = {"time_s": second + np.arange(1000) / 1000, "d_mhz": np.full(1000, 2870.0)}
        rows |= {f"b{axis}_mt": each for axis, each in zip("xyz", noise_mt, strict=True)}
        rows |= dict.fromkeys(
            ["d_error_mhz", "bx_error_mt", "by_error_mt", "bz_error_mt"], rows["d_mhz"]
        )
        view.add_rows("primary", rows)
    view.refresh()
    density = view.axes["noise"].lines[0].get_ydata()
    assert np.median(density) == pytest.approx(1e3 * np.sqrt(5) / np.sqrt(500), rel=0.05)
    assert view.axes["allan"].lines[0].get_xdata()[-1] > 6


def test_a_long_field_panel_stays_within_its_axes(lab):
    lab.RE(plans.raster_odmr(lab.nv, 160, 2, field_range={"magnitude_mt": (1, 2)}))
    view = view_of(lab.archive.documents(-1))
    view.figure.draw_without_rendering()
    table, remark = (ax := view.axes["field"]).texts
    assert table.get_text().count("±") == 8 and "outside" in remark.get_text()
    assert remark.get_window_extent().y0 > ax.get_window_extent().y0
