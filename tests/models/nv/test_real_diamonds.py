import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from spinsky.models import Calibration, FieldRange, calibrate, estimate_field
from spinsky.models.nv.fitting.points import checked_points
from spinsky.models.nv.refining.model import Model, evaluate

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
made = SimpleNamespace(**runpy.run_path(str(BENCHMARKS / "diamonds.py")))
stressed_sweep = runpy.run_path(str(BENCHMARKS / "stressed_diamonds.py"))["stressed_sweep"]
FREQ_MHZ = made.sweep_mhz(240)
STRAIN_MHZ = np.array([0.9, -0.4, 0.1, -0.6])
UNEVEN = made.Diamond(
    field_mt=np.array([-8.2, 1.8, 3.9]),
    d_mhz=2870.5 + STRAIN_MHZ,
    e_mhz=np.zeros(4),
    depths=np.array([[0.024, 0.02], [0.012, 0.009], [0.03, 0.027], [0.018, 0.016]]),
    hwhms_mhz=np.array([[6.5, 6], [4, 3.7], [8, 7.2], [5, 4.8]]),
    sigma_mhz=0,
)


def measure(diamond=UNEVEN, ratio=200, seed=0, freq_mhz=FREQ_MHZ, **trouble):
    return made.measured(np.random.default_rng(seed), diamond, freq_mhz, ratio, **trouble)


def sigmas(estimate, diamond):
    return np.abs(estimate.field_mt - np.sort(np.abs(diamond.field_mt))) / estimate.field_errors_mt


def test_each_line_gets_its_width_and_depth_and_each_axis_its_strain():
    signal = measure(drift=True, spike=True)
    estimate = estimate_field(FREQ_MHZ, signal, bias_mt=UNEVEN.field_mt)
    order = np.argsort(UNEVEN.lines_mhz(), None)
    assert estimate.ok
    assert estimate.hwhms_mhz == pytest.approx(UNEVEN.hwhms_mhz.ravel()[order], rel=0.05)
    assert estimate.contrasts == pytest.approx(-UNEVEN.depths.ravel()[order], rel=0.03)
    assert np.all(np.abs(estimate.strain_mhz - STRAIN_MHZ) < 4 * estimate.strain_errors_mhz)
    assert estimate.strain_errors_mhz.max() < 0.05
    assert estimate.d_mhz == pytest.approx(2870.5, abs=0.04)
    assert np.sort(np.abs(signal - estimate.spectrum(FREQ_MHZ)))[-2] < 4 * 0.02 / 200


def test_uneven_diamonds_have_honest_errors_near_the_limit():
    misses, over_limit = [], []
    for seed in range(45):
        diamond, ratio = made.uneven_diamond(np.random.default_rng(seed)), (15, 50, 200)[seed % 3]
        estimate = estimate_field(FREQ_MHZ, measure(diamond, ratio, seed, drift=True, spike=True))
        if estimate.ok:
            misses.append(sigmas(estimate, diamond))
            over_limit.append(estimate.field_errors_mt / diamond.limit_mt(FREQ_MHZ, 0.02 / ratio))
    assert len(misses) >= 38
    assert np.max(misses) < 5
    assert 0.58 < np.mean(np.less(misses, 1)) < 0.8
    assert np.median(over_limit) < 1.2


def test_the_error_keeps_falling_with_the_noise():
    dim, bright = (estimate_field(FREQ_MHZ, measure(ratio=ratio)) for ratio in (30, 3000))
    assert bright.field_errors_mt == pytest.approx(dim.field_errors_mt / 100, rel=0.25)
    assert sigmas(bright, UNEVEN).max() < 4


@pytest.mark.parametrize("field_mt", [(0, 2.8, 5), (0.03, 2.8, 5), (3, 3, 7), (4, 4, 4)])
def test_strain_between_merged_lines_is_not_taken_for_a_field(field_mt):
    diamond = replace(UNEVEN, field_mt=np.array(field_mt), sigma_mhz=2)
    estimate = estimate_field(FREQ_MHZ, measure(diamond))
    assert estimate.ok
    assert sigmas(estimate, diamond).max() < 5


@pytest.mark.parametrize(
    "case",
    [("weak", 15), ("[111]", 18), ("weak", 94)],
    ids=["hyperfine is no splitting", "nor along [111]", "a warm diamond"],
)
def test_a_diamond_with_a_nucleus_and_stress_gives_its_field(case):
    sweep = stressed_sweep(*case)
    estimate = estimate_field(sweep.freq_mhz, sweep.signal)
    assert estimate.ok
    assert sigmas(estimate, sweep).max() < 5


def test_a_dark_axis_is_not_taken_for_one_outside_the_sweep():
    assert not estimate_field(*stressed_sweep("usual", 1975)[:2]).ok


@pytest.mark.parametrize("seed", [3, 15, 30035])
def test_hyperfine_structure_spikes_and_noise_are_no_other_axes(seed):
    assert not estimate_field(*stressed_sweep("one axis", seed)[:2]).ok


def test_a_calibration_keeps_widths_and_strain_and_is_the_reference_for_temperature():
    calibration = calibrate(FREQ_MHZ, [measure(seed=seed) for seed in range(2)])
    assert Calibration.from_dict(calibration.to_dict()) == calibration
    drawn = calibration.spectrum(FREQ_MHZ, UNEVEN.field_mt)
    assert drawn == pytest.approx(UNEVEN.spectrum(FREQ_MHZ), abs=3e-4)

    before = estimate_field(FREQ_MHZ, measure(seed=3))
    assert np.isnan(before.temperature_change_k)
    warmer = replace(UNEVEN, d_mhz=UNEVEN.d_mhz - 0.0742 * 5)
    after = estimate_field(FREQ_MHZ, measure(warmer, seed=4), calibration)
    since_calibration = after.temperature_change_k, after.temperature_change_error_k
    for change_k, error_k in (since_calibration, after.temperature_change_since(before)):
        assert abs(change_k - 5) < 4 * error_k < 1
    assert "ΔT" in after.summary()


def test_the_prior_on_d_does_not_shrink_a_change_of_temperature():
    even = replace(made.even_diamond(np.random.default_rng(0)), field_mt=UNEVEN.field_mt)
    rig = Calibration((-0.02,) * 8, 5, 0.002, 1, d_spread_mhz=0.08, d_error_mhz=0)
    warmer = replace(even, d_mhz=even.d_mhz - 0.0742 * 2)
    found = [estimate_field(FREQ_MHZ, measure(warmer, 10, seed), rig) for seed in range(40)]
    assert np.mean([each.temperature_change_k for each in found]) == pytest.approx(2, abs=0.6)


def test_a_stale_calibration_is_not_believed_in_a_sparse_sweep():
    freq_mhz, in_use = made.sweep_mhz(26), FieldRange((8, 12), (17, 33), (54, 80))
    rig = Calibration((-0.02,) * 8, 5, 0.02 / 30, 1, contrast_spread=0.1, baseline_spread=2e-4)
    even = made.even_diamond(np.random.default_rng(0), hwhm_mhz=9)
    believed = 0
    for seed, field_mt in enumerate(in_use.sample(15, 0)):
        diamond = replace(even, field_mt=field_mt, d_mhz=even.d_mhz - 4)
        estimate = estimate_field(freq_mhz, measure(diamond, 30, seed, freq_mhz), rig, in_use)
        believed += estimate.ok
        assert not estimate.ok or abs(estimate.d_mhz - 2866) < 4 * estimate.d_error_mhz
    assert believed >= 8


@pytest.mark.parametrize("trouble", made.TROUBLES)
def test_a_trace_without_lines_is_no_field(trouble):
    signal = made.line_free(np.random.default_rng(0), trouble, 60)
    assert not estimate_field(np.linspace(2720, 3020, 60), signal).ok


def test_a_ripple_is_not_eight_evenly_spaced_lines():
    freq_mhz = np.linspace(2720, 3020, 60)
    ripple = np.random.default_rng(0).normal(np.cos(2 * np.pi * (freq_mhz - 2729) / 43), 0.01)
    assert "ripple" in estimate_field(freq_mhz, ripple).reason


@pytest.mark.parametrize("known", [{"field_range": FieldRange((1, 12))}, {"bias_mt": (2, 2, 2)}])
def test_one_axis_is_no_vector_field_whatever_else_is_known(known):
    single = replace(UNEVEN, field_mt=np.full(3, 1.5), depths=UNEVEN.depths * np.eye(4, 1))
    assert not estimate_field(FREQ_MHZ, measure(single, 30), **known).ok


@pytest.mark.parametrize("derivative", [False, True])
def test_the_jacobian_is_the_curves_derivative(derivative):
    model = Model(checked_points(FREQ_MHZ, measure()), 1.0, -0.02, "15N", derivative)
    values = np.random.default_rng(0).normal(0, 0.1, model.size)
    values[:4], values[7:11] = (1.8, 3.9, 8.2, 2870), 0
    steps = 1e-6 * np.eye(model.size)
    falls = [
        evaluate(model.arrays, values - s)[0] - evaluate(model.arrays, values + s)[0] for s in steps
    ]
    assert np.divide(falls, 2e-6) == pytest.approx(evaluate(model.arrays, values)[1], abs=1e-4)
