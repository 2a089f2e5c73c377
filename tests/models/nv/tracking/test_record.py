import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinsky.models import FieldRecord

RATE_HZ, NOISE_MT = 50.0, np.array([0.001, 0.002, 0.004])


def record_of(field_mt, time_s=None):
    time_s = np.arange(len(field_mt)) / RATE_HZ if time_s is None else time_s
    d_mhz = 2870 + 0 * field_mt[:, 0]
    return FieldRecord(time_s, field_mt, 0 * field_mt + NOISE_MT, d_mhz, 0 * d_mhz + 0.1)


def white(count=8000):
    return np.random.default_rng(0).normal((2, 4, 8), NOISE_MT, (count, 3))


def assert_white(record):
    _, density = record.noise_spectrum()
    expected = 1e6 * NOISE_MT * np.sqrt(2 / RATE_HZ)
    assert np.sqrt(np.mean(density**2, axis=0)) == pytest.approx(expected, rel=0.04)
    tau_s, deviation = record.allan_deviation()
    assert tau_s[0] == pytest.approx(1 / RATE_HZ, rel=0.001)
    expected = 1e6 * NOISE_MT / np.sqrt(RATE_HZ * tau_s[:5, None])
    assert deviation[:5] == pytest.approx(expected, rel=0.1)


def test_white_noise():
    assert_white(record_of(white()))


def test_a_jump_across_a_gap_or_a_pause_is_not_noise():
    field_mt, time_s = white(), np.arange(8000) / RATE_HZ
    field_mt[3000:] += 1
    field_mt[3000:3010] = field_mt[100] = np.nan
    field_mt[6000:] += 1
    time_s[6000:] += 60
    record = record_of(field_mt, time_s)
    assert_white(record)
    assert record.gaps_s == pytest.approx(np.array([[100, 100], [3000, 3009]]) / RATE_HZ)


def test_a_tone_appears_at_its_frequency_with_its_power():
    field_mt = white()
    field_mt[:, 0] += 0.02 * np.sin(2 * np.pi * 7.3 * np.arange(8000) / RATE_HZ)
    freq_hz, density = record_of(field_mt).noise_spectrum()
    assert freq_hz[np.argmax(density[:, 0])] == pytest.approx(7.3, abs=0.05)
    assert np.trapezoid(density[:, 0] ** 2, freq_hz) == pytest.approx(20_000**2 / 2, rel=0.03)


@pytest.mark.parametrize("tone_hz", [0.9, 7.3, 19.0])
def test_the_waits_between_lists_give_a_tone_no_sidebands(tone_hz):
    time_s = (np.arange(4000) + 1.3 * (np.arange(4000) // 8)) / RATE_HZ
    field_mt = white(4000)
    field_mt[:, 0] += 0.1 * np.sin(2 * np.pi * tone_hz * time_s)
    freq_hz, density = record_of(field_mt, time_s).noise_spectrum()
    assert density[abs(freq_hz - tone_hz) > 1, 0].max() < 0.004 * density[:, 0].max()
    assert np.trapezoid(density[:, 0] ** 2, freq_hz) == pytest.approx(1e10 / 2, rel=0.03)
    assert np.trapezoid(density[:, 2] ** 2, freq_hz) == pytest.approx(4000**2, rel=0.1)


@given(st.lists(st.integers(0, 60), max_size=8), st.integers(0, 60))
def test_any_pattern_of_gaps_gives_finite_curves(missing, count):
    field_mt = white(count)
    field_mt[[index for index in missing if index < count]] = np.nan
    record = record_of(field_mt)
    for axis, values in (record.noise_spectrum(), record.allan_deviation()):
        assert values.shape == (len(axis), 3)
        assert np.isfinite(values).all()


def test_another_kind_of_run_is_refused():
    with pytest.raises(ValueError, match="not a tracking run"):
        FieldRecord.from_columns({"freq_mhz": [], "signal": []})
