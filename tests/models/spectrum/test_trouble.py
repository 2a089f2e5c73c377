import numpy as np
import pytest

from spinsky.models import fit_spectrum
from support.awkward_lines import AWKWARD, awkward_case, is_right
from support.free_lines import resonance
from support.line_free import TROUBLES, line_free


def noisy(signal, seed=0):
    return 1000 + signal + np.random.default_rng(seed).normal(size=len(signal))


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_trace_without_lines_is_not_ok(trouble):
    assert not any(fit_spectrum(*line_free(trouble, seed)).ok for seed in range(2))


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_spectra_give_their_lines_and_no_others(kind):
    cases = [awkward_case(kind, seed) for seed in range(2)]
    fits = [(fit_spectrum(case.freq_mhz, case.signal), case) for case in cases]
    assert {is_right(fit, case) for fit, case in fits if fit.ok} == {True}


def test_the_baseline_follows_a_step_and_a_curve_and_the_contrast_is_its_share():
    freq_mhz = np.linspace(2750, 2990, 240)
    baseline = 60 * (freq_mhz > 2900) + 40 * np.cos((freq_mhz - 2750) / 90)
    fit = fit_spectrum(freq_mhz, noisy(baseline + 50 * resonance(freq_mhz, 2810, 8)))
    assert fit.baseline(freq_mhz) == pytest.approx(1000 + baseline, abs=2)
    assert fit.contrasts == pytest.approx([50 / 1031], abs=3 * fit.contrast_errors[0])
    assert fit.contrast_errors[0] < 0.002


def test_the_errors_allow_for_the_lag_of_a_lock_in():
    cases = [awkward_case("lagging", seed) for seed in range(3)]
    for case, fit in ((case, fit_spectrum(case.freq_mhz, case.signal)) for case in cases):
        assert np.all(np.abs(fit.centres_mhz - case.centres_mhz) < 3 * fit.centre_errors_mhz)


def test_a_signal_without_a_level_has_no_contrast():
    freq_mhz = np.linspace(2750, 2990, 240)
    fit = fit_spectrum(freq_mhz, noisy(50 * resonance(freq_mhz, 2810, 8)) - 1000)
    assert fit.ok
    assert np.isnan(fit.contrasts).all()


@pytest.mark.parametrize(
    ("centres_mhz", "form"),
    [
        ([2868.5, 2871.5], {"fwhm_mhz": 1.2}),  # strain, which splits just as ¹⁵N would
        ([2866], {"fwhm_mhz": 5, "hyperfine": "14N"}),
    ],
)
def test_no_isotope_is_named_that_the_data_do_not_show(centres_mhz, form):
    freq_mhz = np.linspace(2850, 2890, 200)
    signal = 40 * sum(resonance(freq_mhz, centre, **form) for centre in centres_mhz)
    fit = fit_spectrum(freq_mhz, noisy(signal))
    assert (fit.ok, fit.hyperfine) == (True, "none")
    assert fit.centres_mhz == pytest.approx(centres_mhz, abs=0.2)


def test_close_steps_and_repeats_about_the_lines_of_a_thin_survey_are_used():
    centres_mhz = [2760.4, 2984.2]
    close_mhz = np.add.outer(centres_mhz, np.arange(-5, 5, 0.36)).ravel()
    errors_mhz = []
    for repeats in (1, 9):
        freq_mhz = np.r_[np.arange(2530, 3250, 3.0), np.tile(close_mhz, repeats)]
        lines = sum(resonance(freq_mhz, centre, 1, hyperfine="14N") for centre in centres_mhz)
        fit = fit_spectrum(freq_mhz, noisy(15 * lines))
        assert (fit.ok, fit.hyperfine) == (True, "14N")
        assert np.all(np.abs(fit.centres_mhz - centres_mhz) < 3.5 * fit.centre_errors_mhz)
        errors_mhz.append(fit.centre_errors_mhz.mean())
    assert errors_mhz[0] / errors_mhz[1] == pytest.approx(3, rel=0.3)


def test_an_aborted_sweep_keeps_the_line_that_it_reached():
    freq_mhz = np.linspace(2750, 2990, 240)
    signal = noisy(20 * resonance(freq_mhz, 2810, 8))
    signal[120:] = signal[120]
    fit = fit_spectrum(freq_mhz, signal)
    assert fit.centres_mhz == pytest.approx([2810], abs=0.5)
    assert fit.noise == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("apart_mhz", [4.3, 5.0, 5.6])
@pytest.mark.parametrize("fwhm_mhz", [1.6, 2.6])
def test_interleaved_triplets_are_two_resonances(apart_mhz, fwhm_mhz):
    freq_mhz, centres_mhz = np.linspace(2850, 2890, 160), 2870 + apart_mhz * np.array([-0.5, 0.5])
    lines = sum(resonance(freq_mhz, at, fwhm_mhz, 0.5, hyperfine="14N") for at in centres_mhz)
    fit = fit_spectrum(freq_mhz, noisy(40 * lines))
    assert fit.ok
    assert fit.centres_mhz == pytest.approx(centres_mhz, abs=0.3)


def test_a_coarse_digitisers_steps_are_no_lines():
    freq_mhz, centres_mhz = np.linspace(2730, 3040, 200), [2827, 2923]
    lines = sum(resonance(freq_mhz, at, 16, 0.5) for at in centres_mhz)
    for seed in range(3):
        fit = fit_spectrum(freq_mhz, np.round(noisy(25 * lines + 2, seed) / 6))
        assert fit.ok
        assert fit.centres_mhz == pytest.approx(centres_mhz, abs=1)


def test_four_lines_and_four_sidebands_are_not_eight_lines():
    freq_mhz, centres_mhz = np.linspace(2560, 3180, 500), np.array([2605, 2812, 2990, 3134])
    lines = sum(resonance(freq_mhz, at, 11, 0.5) for at in (*centres_mhz, 2812, 2990))
    lines += 0.15 * sum(resonance(freq_mhz, at, 18) for at in (2760, 2864, 2938, 3042))
    fit = fit_spectrum(freq_mhz, noisy(100 * lines))
    assert fit.ok
    assert fit.centres_mhz == pytest.approx(centres_mhz, abs=0.3)


def test_a_shoulder_of_the_middle_lines_in_a_field_is_a_line():
    freq_mhz = np.linspace(2800, 2950, 200)
    centres_mhz = [2821, 2830, 2864, 2872.5, 2880.5, 2914, 2922]
    depths = [60, 60, 55, 100, 43, 65, 65]
    lines = np.dot(depths, [resonance(freq_mhz, at, 7, 0.5) for at in centres_mhz])
    fit = fit_spectrum(freq_mhz, noisy(3 * lines))
    assert fit.ok
    assert fit.centres_mhz == pytest.approx(centres_mhz, abs=0.5)
