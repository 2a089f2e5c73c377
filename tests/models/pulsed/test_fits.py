import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

from spinsky.models import fit_decay, fit_dips, fit_echo, fit_rabi, fit_ramsey

FITS = [fit_rabi, fit_ramsey, fit_decay, fit_echo, fit_dips]
X = np.linspace(0, 1, 80)
Z = np.diag([1, -1])


def noisy(values, noise=0.02, seed=0):
    return np.random.default_rng(seed).normal(values, noise)


def flipped(time_ns, period_ns, lost_ns=0.0, detuning_mhz=0.0):
    """The textbook two-level formula."""
    rate = np.hypot(1 / period_ns, detuning_mhz / 1e3)
    return (np.sin(np.pi * rate * np.maximum(time_ns - lost_ns, 0)) / (rate * period_ns)) ** 2


def fringes(tau_ns, lines_mhz, t2_star_us=2.0):
    waves = np.cos(2e-3 * np.pi * np.outer(tau_ns + 15, lines_mhz)).mean(axis=1)
    return waves * np.exp(-((tau_ns / t2_star_us / 1e3) ** 2))


@settings(max_examples=10)
@given(st.floats(30, 900), st.floats(1.5, 12), st.floats(0, 0.12), st.sampled_from([-3e5, 1e-6]))
def test_rabi_in_any_unit_and_order(period_ns, periods, lost, scale):
    time_ns = np.random.default_rng(1).permutation(np.tile(X * periods * period_ns, 2))
    fit = fit_rabi(time_ns, scale * noisy(4 - flipped(time_ns, period_ns, lost * period_ns)))
    assert abs(fit.period_ns - period_ns) < 4 * fit.period_error_ns < 0.03 * period_ns
    assert fit.pi_ns == pytest.approx((0.5 + lost) * period_ns, rel=0.03)
    assert fit.curve(fit.pi_ns) / scale == pytest.approx(3, abs=0.05)


def test_a_slow_rabi_beats_with_the_hyperfine_lines():
    signal = np.mean([flipped(3000 * X, 400, detuning_mhz=d) for d in (-2.16, 0, 2.16)], axis=0)
    fit = fit_rabi(3000 * X, noisy(1 - signal, 0.01))
    assert fit.period_ns == pytest.approx(400, rel=0.01)
    pulses_ns = np.arange(300)
    flips = sum(flipped(pulses_ns, 400, detuning_mhz=d) for d in (-2.16, 0, 2.16))
    assert fit.pi_ns == pytest.approx(flips.argmax(), abs=3)


@pytest.mark.parametrize(("nitrogen", "lines_mhz"), [(14, [-2.16, 0, 2.16]), (15, [-1.515, 1.515])])
def test_the_rabi_frequency_allows_for_hyperfine_lines(nitrogen, lines_mhz):
    def signal(detuning_mhz):
        each = [flipped(500 * X, 100, 3, detuning_mhz + line) for line in lines_mhz]
        return noisy(np.mean(each, axis=0), 0.01)

    unknown, told = (fit_rabi(500 * X, signal(0), nitrogen=each) for each in (None, nitrogen))
    assert unknown.period_ns < 99.2
    assert abs(unknown.rabi_mhz - 10) < 1.5 * unknown.rabi_error_mhz < 0.15
    assert abs(told.period_ns - 100) < 3 * told.period_error_ns < 0.3
    assert fit_rabi(500 * X, signal(7)).rabi_mhz == pytest.approx(np.hypot(10, 7), rel=0.01)


@pytest.mark.parametrize(("periods", "cause"), [(0.7, "less than one period"), (37, "alias")])
def test_a_rabi_that_is_not_sampled_is_refused(periods, cause):
    fit = fit_rabi(X * periods * 50, noisy(flipped(X * periods * 50, 50)))
    assert cause in fit.reason
    assert np.isnan(fit.period_ns)


@pytest.mark.parametrize(
    ("nitrogen", "offsets_mhz"), [(14, [-2.16, 0, 2.16]), (15, [-1.515, 1.515]), (0, [0])]
)
def test_ramsey_finds_the_isotope_and_the_centre(nitrogen, offsets_mhz):
    fit = fit_ramsey(3000 * X, noisy(fringes(3000 * X, -4.4 + np.array(offsets_mhz))))
    assert fit.nitrogen == nitrogen
    assert abs(fit.detuning_mhz - 4.4) < 4 * fit.detuning_error_mhz < 0.03
    assert fit.t2_star_us == pytest.approx(2, rel=0.08)


def test_ramsey_with_weak_pulses():
    def signal(detuning_mhz, rabi_mhz):
        lines_mhz = detuning_mhz + np.array([-2.16, 0, 2.16])
        pulse = expm(-0.25j * np.pi * (np.multiply.outer(lines_mhz / rabi_mhz, Z) + Z[::-1] ** 2))
        turns = np.exp(-3j * np.pi * np.multiply.outer(np.outer(X, lines_mhz), np.diag(Z)))
        flips = np.abs((pulse[:, 1] * turns * pulse[:, :, 0]).sum(axis=-1)) ** 2
        return noisy(flips.mean(axis=1), 0.01)

    assert fit_ramsey(3000 * X, signal(4, 3.2)).detuning_mhz == pytest.approx(4, abs=0.01)
    assert not fit_ramsey(3000 * X, signal(0, 3.2)).ok
    assert "outer hyperfine line" in fit_ramsey(3000 * X, signal(2.7, 0.8)).reason


def test_ramsey_refuses_what_it_cannot_tell():
    split_by_carbon = np.add.outer([3.0, 6.3], [-2.16, 0, 2.16]).ravel()
    assert not fit_ramsey(3000 * X, noisy(fringes(3000 * X, split_by_carbon))).ok
    # A doublet on resonance is one line at half its splitting.
    on_resonance = noisy(fringes(3000 * X, [-1.515, 1.515]))
    assert not fit_ramsey(3000 * X, on_resonance).ok
    assert (
        "too unequal"
        in fit_ramsey(3000 * X, noisy(fringes(3000 * X, [2] * 7 + [4.16]), 0.01)).reason
    )
    assert fit_ramsey(3000 * X, on_resonance, nitrogen=0).ok
    assert fit_ramsey(1000 * X, noisy(fringes(1000 * X, [5], 50))).t2_star_us == np.inf


@pytest.mark.parametrize("exponent", [0.6, 1, 3])
def test_a_stretched_decay(exponent):
    time_us = np.geomspace(1, 8000, 60)
    signal = noisy(2 - np.exp(-((time_us / 300) ** exponent)))
    fit = fit_decay(time_us, signal)
    assert abs(fit.time_constant_us - 300) < 4 * fit.time_constant_error_us < 60
    assert abs(fit.exponent - exponent) < 4 * fit.exponent_error
    assert fit_decay(time_us, signal, 1).ok == (exponent == 1)


def test_a_dropout_is_left_out():
    signal = noisy(flipped(300 * X, 70)) - 2 * (np.arange(X.size) == 30)
    assert fit_rabi(300 * X, signal).period_error_ns < 0.15


def test_a_decay_must_be_single_and_finished():
    time_us = np.geomspace(1, 8000, 60)
    two = noisy(np.exp(-time_us / 30) + np.exp(-time_us / 1000))
    assert "second time constant" in fit_decay(time_us, two).reason
    assert "drift" in fit_decay(X, noisy((X - 0.85) ** 2, 0.01)).reason
    assert "not finished" in fit_decay(X, noisy(np.exp(-X / 2), 0.002)).reason


def test_an_echo_with_revivals():
    time_us = np.linspace(0, 500, 200)
    comb = np.exp(-(((time_us + 20) % 40 - 20) ** 2) / 50)
    fit = fit_echo(time_us, noisy(comb * np.exp(-((time_us / 300) ** 3))))
    assert fit.time_constant_us == pytest.approx(300, rel=0.03)
    assert fit.field_mt == pytest.approx(2 / 40 / 0.010708, rel=0.005)
    short = fit_echo(time_us[:50], noisy(comb[:50]))
    assert not short.ok
    assert short.revival_us == pytest.approx(40, rel=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_dips_either_way_up(sign):
    spacing_ns = np.linspace(150, 450, 150)
    dips = sum(d / (1 + ((spacing_ns - c) / 6) ** 2) ** 2 for c, d in ((350, 0.5), (220, 0.25)))
    fit = fit_dips(spacing_ns, sign * noisy(np.exp(-spacing_ns / 900) - dips))
    assert fit.spacings_ns == pytest.approx([350, 220], abs=1)
    assert fit.frequency_mhz == pytest.approx(1e3 / 700, rel=0.003)
    assert "a step" in fit_dips(1000 * X, sign * noisy(-1.0 * (abs(X - 0.5) < 0.03), 0.1)).reason


@pytest.mark.parametrize("fit", FITS)
def test_nothing_is_found_without_a_spin(fit):
    walk = np.cumsum(noisy(0 * X, 0.1, seed=2))
    for shape in (0 * X, X, X > 0.4, (X > 0.2) & (X < 0.6), walk, np.arange(X.size) == 0):
        result = fit(1000 * X, noisy(shape))
        assert not result.ok
        assert result.reason in result.summary()
    assert not any(fit(*each).ok for each in (([], []), (X, 0 * X), (X, X * np.nan)))
    with pytest.raises(ValueError, match="equal shapes"):
        fit(X, X[1:])
