from importlib.resources import files

import numpy as np
import pytest
from bluesky import plan_stubs as bps
from bluesky.utils import RunEngineInterrupted

from spinsky import plans
from spinsky.archive.exporting import export_run
from spinsky.models import FieldTrace
from support import opm_faults as faults
from support.opm import after_first
from support.opm_fields import along_y, sine_phasors, sines, true_bandwidth_hz

TONES_HZ = [1, 7, 31, 64, 90, 100]


@pytest.fixture
def nulled(lab):
    lab.RE(bps.mv(lab.opm.temperature_c, 120))
    lab.opm.coils.apply(lab.truth["opm"].null_nt())
    return lab.opm, lab.truth["opm"]


def recorded(lab, *arguments, callback=None, **options):
    """The result, the rows, and their times on the simulation's clock."""
    began_s = lab.opm.clock.now_s()
    run = lab.RE(plans.record_field(lab.opm, *arguments, **options), callback)
    rows = lab.archive.columns(-1)
    assert lab.reanalyse(-1).summary() == run.plan_result.summary()
    return run.plan_result, rows, began_s + rows.get("time_s", np.empty(0))


def pause_after(lab, count):
    pages = []

    def callback(name, document):
        pages.extend([name] * ("field_nt" in document.get("data", ())))
        if name == "event_page" and len(pages) == count:
            pages.append(name)
            lab.RE.loop.create_task(lab.RE._request_pause_coro(defer=False))

    return callback


@pytest.mark.parametrize("feedback", [False, True])
def test_tones_read_true_in_gain_and_phase(lab, nulled, feedback):
    opm, head = nulled
    head.coil_bandwidth_hz = 100  # Unknown to the plan, and 10 % at 7 Hz unless it is measured.
    before_nt, head.extra_field_nt = opm.coils.field(), sines(TONES_HZ, 0.5)
    result, rows, time_s = recorded(lab, 2, feedback)
    assert result.ok
    assert np.ptp(time_s) == pytest.approx(2, abs=0.01)
    assert abs(sine_phasors(time_s, rows["field_nt"], TONES_HZ) / 0.5 - 1).max() < 0.02
    assert list(opm.coils.field()) == list(before_nt)


def test_feedback_locks_on_to_a_field_that_swings_over_two_widths(lab, nulled):
    opm, head = nulled
    lab.RE(plans.null_field(opm, renull=True))
    head.residual_nt += [8, 0, -12]
    head.extra_field_nt = sines([0.7], 250)
    result, rows, time_s = recorded(lab, 2, feedback=True)
    assert result.ok
    assert np.ptp(rows["field_nt"] - 250 * np.sin(2 * np.pi * 0.7 * time_s)) < 2
    assert np.ptp(rows["coil_nt"]) == pytest.approx(500, rel=0.05)


def test_feedback_follows_a_drift_and_adds_little_noise(lab, nulled):
    opm, head = nulled
    from_s = opm.clock.now_s() + 5.5
    head.extra_field_nt = along_y(lambda t: 80 * np.maximum(t - from_s, 0))
    result, rows, time_s = recorded(lab, 5, feedback=True)
    assert result.ok
    assert np.ptp(rows["field_nt"] - 80 * np.maximum(time_s - from_s, 0)) < 0.5
    late = {key: each[time_s > from_s + 0.5] for key, each in rows.items()}
    assert FieldTrace.from_columns(late).noise_floor().ft_per_rthz < 1.3 * 157


@pytest.mark.parametrize(("freq_hz", "peak_nt"), [(0.6, 8), (2, 4)])
@pytest.mark.parametrize("turns", [0, 0.25])
def test_a_slow_signal_that_tilts_the_slope_is_read_true(lab, nulled, freq_hz, peak_nt, turns):
    zero_s = lab.opm.clock.now_s() - turns / freq_hz
    nulled[1].extra_field_nt = lambda time_s: sines([freq_hz], peak_nt)(time_s - zero_s)
    _, rows, time_s = recorded(lab, 2)
    found = sine_phasors(time_s - zero_s, rows["field_nt"], [freq_hz])
    assert found == pytest.approx([peak_nt], rel=0.03)


def test_overrange_and_a_dimmed_beam_have_no_value(lab, nulled):
    opm, head = nulled
    at_s = opm.clock.now_s() + 3.5
    pulse_nt = lambda t: 60 * np.exp(-(((t - at_s) / 0.2) ** 2))  # noqa: E731
    head.extra_field_nt = along_y(pulse_nt)
    faults.scale_photodiode(opm, head, lambda t: np.where(abs(t - at_s - 1.5) < 0.1, 0.9, 1))
    result, rows, time_s = recorded(lab, 4)
    assert "out of range" in result.reason and "gain or light" in result.reason
    assert rows["overrange"][pulse_nt(time_s) > 25].all()
    assert not rows["overrange"][time_s > at_s + 1].any()
    assert np.nanmax(abs(rows["field_nt"] - pulse_nt(time_s))) < 0.4
    gaps_s = FieldTrace.from_columns(rows).gaps_s + time_s[0] - rows["time_s"][0]
    assert gaps_s.mean(axis=1) == pytest.approx([at_s, at_s + 1.5], abs=0.01)


@pytest.mark.parametrize("feedback", [False, True])
def test_until_stopped_with_a_pause_and_into_mne(lab, nulled, tmp_path, feedback):
    import mne

    opm, head = nulled
    head.extra_field_nt, began_s = sines([7], 1), opm.clock.now_s()
    with pytest.raises(RunEngineInterrupted):
        lab.RE(plans.record_field(opm, None, feedback), [pause_after(lab, 1), pause_after(lab, 3)])
    paused_nt = opm.coils.field()
    opm.clock.sleep(2.3)
    assert list(opm.coils.field()) == list(paused_nt)
    with pytest.raises(RunEngineInterrupted):
        lab.RE.resume()
    result, rows = lab.RE.stop().plan_result, lab.archive.columns(-1)
    assert (result.ok, result.breaks) == (True, 1)
    assert np.ptp(FieldTrace.from_columns(rows).gaps_s) > 2.3

    path, *_ = export_run(lab.archive, -1, tmp_path / "heart_meg.bin")
    raw = mne.io.read_raw_fil(path, verbose="error")
    assert raw.get_channel_types() == ["mag", "stim"]
    tesla, measured = raw.get_data()
    assert measured.sum() == len(rows["time_s"])
    time_s = began_s + rows["time_s"][0] + raw.times
    error_nt = (1e9 * tesla - np.sin(2 * np.pi * 7 * time_s))[measured > 0]
    assert np.ptp(error_nt) < 0.2


def test_a_slow_modulation_lowers_the_top_frequency_or_is_refused(lab, nulled):
    lab.RE(bps.mv(lab.opm.f_mod, 0.3))
    assert recorded(lab, 0.5)[0].top_hz == pytest.approx(0.4 * 0.3 * 399, rel=0.01)
    assert "too slow" in recorded(lab, 0.5, top_hz=100)[0].reason


def test_a_gradiometer_keeps_the_gradient_and_rejects_the_rest(lab_from):
    rig = (files("spinsky.lab") / "rigs" / "opm.toml").read_text("utf-8")
    rig = rig.partition("[opm.laser]")[0].replace("# second_photodiode", "second_photodiode")
    lab = lab_from(rig.replace("500_000", "8000") + "[simulation.opm]\nresidual_nt = [0, 0, 0]")
    head = lab.truth["opm"]
    head.extra_field_nt, head.second_extra_field_nt = sines([23], 2), sines([9], -0.05)
    result, rows, time_s = recorded(lab, 2)
    common, gradient = sine_phasors(time_s, rows["difference_nt"], [23, 9])
    assert gradient == pytest.approx(0.05, abs=0.001)
    assert min(2 / abs(common), result.common_mode_rejection) > 200
    inputs = lab.opm.bench.emulators["Dev1"].inputs
    dim = lambda: inputs.update(ai1=lambda t: 0.98 * head.second_photodiode_volts(t))  # noqa: E731
    result, *_ = recorded(lab, 3, callback=after_first("primary", dim))
    assert result.common_mode_rejection == pytest.approx(50, rel=0.1)


def test_the_bandwidth_is_the_cells(lab, nulled):
    opm, head = nulled
    head.extra_field_nt = sines([4], 0.5)  # On the first tone.
    result = lab.RE(plans.frequency_response(opm, points=16)).plan_result
    modulation = opm.sensor.modulation_for(opm.last_hwhm_nt)
    true_hz = true_bandwidth_hz(head.cell.vapour(120, 5, 8), modulation.peak_nt, modulation.freq_hz)
    assert result.bandwidth_hz == pytest.approx(true_hz, rel=0.03)
    assert result.bandwidth_error_hz < 0.05 * true_hz
    assert (np.diff(lab.archive.columns(-1)["phase_deg"][1:]) < 0).all()
    head.extra_field_nt = None
    dim = after_first("primary", lambda: faults.light_lost(opm, head, 0, None, share=0.2))
    assert "light -" in lab.RE(plans.frequency_response(opm, points=4), dim).plan_result.reason
    low = lab.RE(plans.frequency_response(opm, [2, 5, 9, 20])).plan_result
    assert "has not fallen" in low.reason


def test_the_linear_range_is_the_cells(lab, nulled):
    opm, head = nulled
    result = lab.RE(plans.linearity(opm, points=21)).plan_result
    modulation, vapour = opm.sensor.modulation_for(opm.last_hwhm_nt), head.cell.vapour(120, 5, 8)

    def line(by_nt):
        volts = vapour.modulated_volts(by_nt, modulation.peak_nt, modulation.freq_hz)
        return abs(np.fft.rfft(volts)[1])

    for found in (result, lab.reanalyse(-1, tolerance=0.1)):
        shortfall = 1 - line(found.linear_range_nt) / found.linear_range_nt / (10 * line(0.1))
        assert 100 * shortfall == pytest.approx(found.tolerance_percent, rel=0.06)
    assert line(result.turning_nt) > max(line(each * result.turning_nt) for each in (0.93, 1.07))
    assert 1e-5 < result.turning_error_nt / result.turning_nt < 0.01


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("record_field", {"duration_s": -1}),
        ("record_field", {"top_hz": np.nan}),
        ("frequency_response", {"freq_hz": [1, 2, 3, np.nan]}),
        ("linearity", {"tolerance": 5}),
    ],
)
def test_bad_arguments_are_refused_before_anything_moves(lab, name, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        next(iter(getattr(plans, name)(lab.opm, **arguments)))
