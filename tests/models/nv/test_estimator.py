import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinsky.models import Calibration, FieldRange, estimate_field
from support.nv_spectra import DOUBLET, FIELD_MT, FREQ_MHZ, TRIPLET, dips, peaks, true_centres

DENSE_MHZ = np.linspace(2530, 3250, 600)


def assert_finds(estimate, field_mt=FIELD_MT, within_mt=0.03):
    assert estimate.ok, estimate.reason
    assert estimate.field_mt == pytest.approx(field_mt, abs=within_mt)


def test_errors_are_honest_in_any_direction():
    fields = FieldRange((4, 10)).sample(200, 0)
    estimates = [estimate_field(FREQ_MHZ, signal) for signal in dips(field_mt=fields, snr=15)]
    ok = np.array([estimate.ok for estimate in estimates])
    misses = np.abs([e.centres_mhz for e in estimates] - true_centres(fields))[ok]
    field_misses = np.abs([e.field_mt for e in estimates] - np.sort(np.abs(fields)))[ok]
    assert ok.mean() > 0.95
    assert np.all(misses < 3)
    assert misses.mean() < 0.3
    assert 0.63 < np.mean(misses < [e.centre_errors_mhz for e in estimates if e.ok]) < 0.73
    assert 0.63 < np.mean(field_misses < [e.field_errors_mt for e in estimates if e.ok]) < 0.73
    assert 0.55 < np.mean([abs(e.fwhm_mhz - 10) < e.fwhm_error_mhz for e in estimates]) < 0.8


@given(st.floats(-12, 12), st.sampled_from([-1, 1]), st.floats(-1e3, 1e3), st.randoms())
def test_unit_offset_and_order_change_nothing(exponent, sign, offset, random):
    order, gain = random.sample(range(150), 150), sign * 10**exponent
    plain, changed = estimate_field(FREQ_MHZ, dips()), gain * (dips() + offset)
    estimate = estimate_field(FREQ_MHZ[order], changed[order])
    assert_finds(estimate, plain.field_mt, 1e-3)
    assert estimate.contrasts == pytest.approx(gain * plain.contrasts, rel=0.01)


def test_the_fitted_curve_leaves_only_noise():
    signal = dips() + 0.01 * ((FREQ_MHZ - 2700) / 400) ** 2
    estimate = estimate_field(FREQ_MHZ, signal)
    assert np.sqrt(np.mean((signal - estimate.spectrum(FREQ_MHZ)) ** 2)) < 1.1 * 0.02 / 30
    assert estimate.noise == pytest.approx(0.02 / 30, rel=0.15)


@pytest.mark.parametrize(
    ("window", "field_mt", "options"),
    [
        ((2400, 3600, 600), (0.7, 3.1, 26.7), {}),
        ((1400, 4500, 1500), (9, 21, 38), {}),
        ((2800, 2940, 300), (0.3, 0.7, 1.6), {"hwhm_mhz": 1.5}),
        ((2530, 3250, 300), FIELD_MT, {"hwhm_mhz": 14, "snr": 100}),
        ((2530, 3250, 300), FIELD_MT, {"d_mhz": 2877.5}),
        ((2530, 3250, 300), FIELD_MT, {"d_mhz": 2835}),
        ((2690, 3080, 200), FIELD_MT, {}),
        ((2530, 3250, 60), FIELD_MT, {"snr": 60}),
        ((2530, 3250, 40_000), FIELD_MT, {"snr": 2}),
        ((2530, 3250, 150), FIELD_MT, {"snr": np.inf}),
    ],
    ids=[
        "27mT",
        "44mT",
        "narrow",
        "broad",
        "cold",
        "hot",
        "cut-off",
        "sparse",
        "long",
        "noiseless",
    ],
)
def test_other_fields_widths_temperatures_and_windows(window, field_mt, options):
    freq_mhz = np.linspace(*window)
    estimate = estimate_field(freq_mhz, dips(freq_mhz, field_mt, **options))
    assert_finds(estimate, field_mt)
    assert estimate.d_mhz == pytest.approx(options.get("d_mhz", 2870), abs=0.6)
    assert estimate.d_error_mhz > 0


@pytest.mark.parametrize(("offsets", "name"), [(TRIPLET, "14N"), (DOUBLET, "15N"), ((0,), "none")])
def test_hyperfine_structure_is_recognised(offsets, name):
    freq_mhz, field_mt = np.linspace(2740, 3000, 1200), (0.7, 1.7, 3.6)
    estimate = estimate_field(freq_mhz, dips(freq_mhz, field_mt, hwhm_mhz=0.5, offsets_mhz=offsets))
    assert_finds(estimate, field_mt, 0.005)
    assert estimate.hyperfine == name


def test_separate_windows_with_repeats_and_gaps():
    freq_mhz = np.tile((true_centres(FIELD_MT)[:, None] + np.linspace(-11, 13, 8)).ravel(), 2)
    signal = np.ma.array(dips(freq_mhz))
    signal[3::17], signal[5::23] = np.nan, np.ma.masked
    assert_finds(estimate_field(freq_mhz, signal))


@pytest.mark.parametrize("fault", ["slope", "bend", "spikes", "dropouts"])
def test_a_faulty_baseline_does_not_move_the_field(fault):
    ramp, index = np.linspace(-1, 1, 600), np.arange(600)
    faults = {
        "slope": 0.04 * ramp,
        "bend": 0.04 * ramp**2,
        "spikes": 0.03 * (index == 20) - 0.05 * (index == 290) - 0.02 * (index == 560),
        "dropouts": -1.0 * (index % 130 == 0),
    }
    assert_finds(estimate_field(DENSE_MHZ, dips(DENSE_MHZ) + faults[fault]), within_mt=0.015)


def test_known_noise_weights_the_points():
    noise = np.where(np.arange(600) % 2, 0.03, 0.0004)
    signal = np.random.default_rng(0).normal(dips(DENSE_MHZ, snr=np.inf), noise)
    assert_finds(estimate_field(DENSE_MHZ, signal, noise=noise), within_mt=0.01)


@pytest.mark.parametrize(
    ("known", "expected", "symmetry"),
    [
        ({}, FIELD_MT, "sorted"),
        ({"field_range": FieldRange((8, 12))}, FIELD_MT, "sorted"),
        ({"bias_mt": (-8, 1, 4)}, (-8.2, 1.8, 3.9), "bias"),
        ({"field_range": FieldRange((8, 12), (105, 125), (0, 30))}, (8.2, 1.8, -3.9), "range"),
        ({"field_range": FieldRange((8, 12), (90, 180))}, (3.9, 8.2, -1.8), "one of several"),
    ],
)
def test_the_symmetry_is_stated_or_resolved(known, expected, symmetry):
    estimate = estimate_field(FREQ_MHZ, dips(field_mt=(-8.2, 1.8, 3.9)), **known)
    assert_finds(estimate, expected)
    assert estimate.symmetry == symmetry
    assert "mT" in estimate.summary()


def test_a_warm_start_refines_only_what_it_is_given():
    assert_finds(estimate_field(FREQ_MHZ, dips(), start_mt=FIELD_MT + 0.1))
    assert not estimate_field(FREQ_MHZ, dips(), start_mt=(0.2, 0.5, 1)).ok
    assert_finds(estimate_field(FREQ_MHZ, dips(), hints_mt=(0.2, 0.5, 1)))


@pytest.mark.parametrize("points", [8, 30, 60, 300])
def test_noise_and_drift_are_never_a_field(points):
    freq_mhz, noise = (
        np.linspace(2530, 3250, points),
        np.random.default_rng(0).normal(size=(1, points)),
    )
    for signal in [*noise, *noise.cumsum(axis=1), np.zeros(points)]:
        estimate = estimate_field(freq_mhz, signal)
        assert not estimate.ok
        assert estimate.reason in estimate.summary()
        assert np.isfinite(estimate.centres_mhz).all()


@pytest.mark.parametrize(
    ("centres", "cause"),
    [
        ([2700], "too few"),
        ([2790, 2955], "too few"),
        ([2865, 2875], "strain"),
        ([2600, 2640, 2755, 2790, 2930, 3050, 3110, 3200], "unexplained"),
        ([*true_centres(FIELD_MT), 3200], "unexplained"),
    ],
)
def test_lines_that_fix_no_field_are_refused(centres, cause):
    estimate = estimate_field(
        FREQ_MHZ, np.random.default_rng(0).normal(peaks(FREQ_MHZ, centres), 0.03)
    )
    assert not estimate.ok
    assert cause in estimate.reason


def test_an_invisible_axis_needs_a_range_or_a_bias():
    signal = np.random.default_rng(0).normal(peaks(DENSE_MHZ, true_centres(FIELD_MT)[1:-1]), 0.02)
    assert "invisible" in estimate_field(DENSE_MHZ, signal).reason
    assert_finds(estimate_field(DENSE_MHZ, signal, bias_mt=(2, 4, 8)))


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (-300, 5)])
def test_a_lock_in_derivative_gives_the_field(gain, offset):
    slope = dips(DENSE_MHZ + 0.5, snr=np.inf) - dips(DENSE_MHZ - 0.5, snr=np.inf)
    signal = offset + gain * np.random.default_rng(0).normal(slope, 2e-4)
    estimate = estimate_field(DENSE_MHZ, signal)
    assert_finds(estimate, within_mt=0.01)
    assert estimate.derivative
    assert np.std(signal - estimate.spectrum(DENSE_MHZ)) < 1.1 * abs(gain) * 2e-4


def test_sweeps_too_sparse_to_tell_fields_apart_say_so():
    freq_mhz, fields = np.linspace(2530, 3250, 36), FieldRange((4, 10)).sample(25, 0)
    estimates = [estimate_field(freq_mhz, signal) for signal in dips(freq_mhz, fields, snr=40)]
    assert any("two different fields" in estimate.reason for estimate in estimates)
    for estimate, centres in zip(estimates, true_centres(fields), strict=True):
        assert not estimate.ok or np.abs(estimate.centres_mhz - centres).max() < 8


def test_a_field_outside_the_range_is_found_but_not_ok():
    estimate = estimate_field(FREQ_MHZ, dips(), field_range=FieldRange((2, 4)))
    assert "outside the given range" in estimate.reason
    assert estimate.field_mt == pytest.approx(FIELD_MT, abs=0.03)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"freq_mhz": FREQ_MHZ / 1e3}, "in MHz"),
        ({"freq_mhz": FREQ_MHZ * 1e6}, "in MHz"),
        ({"signal": np.ones(7)}, "equally long"),
        ({"signal": np.full(150, np.nan)}, "finite points"),
        ({"noise": 0}, "noise must be positive"),
        ({"bias_mt": (1, 2)}, "bias_mt"),
        ({"start_mt": (1, 2, np.nan)}, "start_mt"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        estimate_field(**{"freq_mhz": FREQ_MHZ, "signal": dips()} | change)


def misses_in_sigmas(freq_mhz, signals, centres):
    """The worst miss of each estimate that is ok."""
    estimates = [estimate_field(freq_mhz, signal) for signal in signals]
    pairs = zip(estimates, centres, strict=True)
    return np.array([max(abs(e.centres_mhz - c) / e.centre_errors_mhz) for e, c in pairs if e.ok])


def test_a_spike_on_a_sparsely_sampled_line_is_seldom_believed():
    freq_mhz, fields = np.linspace(2530, 3250, 60), FieldRange((6, 10)).sample(40, 0)
    signals, centres = dips(freq_mhz, fields, snr=15), true_centres(fields)
    signals[np.arange(40), np.searchsorted(freq_mhz, centres[:, 1])] -= 0.02
    assert np.sum(misses_in_sigmas(freq_mhz, signals, centres) > 5) <= 6


def test_errors_allow_for_merged_lines_of_unequal_width():
    rng, centres = np.random.default_rng(0), true_centres((0.15, 3.4, 6.3))
    widths = rng.uniform(4.25, 5.75, (40, 8, 1))
    signals = np.sum(1 / (1 + ((FREQ_MHZ - centres[:, None]) / widths) ** 2), axis=1)
    misses = misses_in_sigmas(FREQ_MHZ, rng.normal(signals, 0.01), [centres] * 40)
    assert len(misses) > 25
    assert np.sum(misses > 5) <= 3


def test_a_calibration_taken_before_the_lines_broadened_is_overruled():
    freq_mhz, old = np.linspace(2530, 3250, 30), Calibration((-0.013,) * 8, 4.3, 5e-4, baseline=1)
    fields = np.array([(1, 3.7, 7.7), (2.7, 4, 8.1), (2, 4, 9.3)])
    for signal in dips(freq_mhz, fields, hwhm_mhz=11.5, snr=60):
        assert estimate_field(freq_mhz, signal, old).hwhm_mhz == pytest.approx(11.5, rel=0.25)
