import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinsky.models.opm import fit_slope, lockin
from support.opm import moku_sweep
from support.opm_fields import sine_phasors

FIELD_NT = np.linspace(-60, 70, 400)
DISPERSIVE_SHAPES = {
    "dispersion": lambda x: x / (1 + x**2),
    "lorentzian derivative": lambda x: x / (1 + x**2) ** 2,
    "gaussian derivative": lambda x: x * np.exp(-(x**2) / 2),
}


@given(period=st.integers(8, 90), cycles=st.integers(1, 5), phase=st.floats(-3, 3))
def test_only_the_first_harmonic_comes_through(period, cycles, phase):
    angle = 2 * np.pi * np.arange(10 * period * cycles) / period
    samples = 2.0 + 1e-3 * np.sin(angle + phase) + 0.5 * np.cos(2 * angle) + np.sin(3 * angle)
    x, y, light, harmonic = lockin.outputs(samples, period, cycles).values()
    assert x + 1j * y == pytest.approx([1e-3 * np.exp(1j * phase)] * 8)
    assert (light, harmonic) == (pytest.approx(2), pytest.approx(0.5))


def test_the_stated_filter_gain_is_the_real_one():
    time_s = np.arange(64_000) / 12_800
    samples = np.sin(2 * np.pi * 31 * time_s) * np.sin(2 * np.pi * 400 * time_s)
    volts = lockin.outputs(samples, 32, 4)["x_volts"]
    passed = abs(sine_phasors(np.arange(len(volts)) / 100, volts, [31]))
    assert passed == pytest.approx(lockin.filter_gain([31], 100), rel=1e-3)


@pytest.mark.parametrize("shape", DISPERSIVE_SHAPES)
@pytest.mark.parametrize("phase_deg", [-120, 0, 75])
def test_slope_and_phase_for_any_line_shape(shape, phase_deg):
    line_v = 0.02 * DISPERSIVE_SHAPES[shape]((FIELD_NT - 6) / 20) + 0.05
    noise_v = np.random.default_rng(0).normal(0, 1e-5, (400, 2)) @ [1, 1j]
    volts = line_v * np.exp(1j * np.radians(phase_deg)) + noise_v
    slope = fit_slope(FIELD_NT[::-1], volts.real[::-1], volts.imag[::-1])
    assert slope.slope_mv_per_nt == pytest.approx(1.0, rel=0.01)
    assert (slope.centre_nt, slope.phase_deg) == pytest.approx((6, phase_deg), abs=0.5)
    assert slope.tangent(6.0) == pytest.approx(0.05, abs=1e-4)


def test_no_line_has_no_slope():
    rng = np.random.default_rng(1)
    assert not any(fit_slope(FIELD_NT[:n], rng.normal(size=n)).ok for n in range(1, 100))
    assert not fit_slope(FIELD_NT, np.zeros(400)).ok


def test_the_slope_of_a_real_sweep_is_the_authors(real_data):
    field_nt, _, demodulated = moku_sweep(real_data)
    assert fit_slope(field_nt, demodulated).slope_mv_per_nt == pytest.approx(0.92, rel=0.1)
