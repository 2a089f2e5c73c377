"""A digital lock-in for samples taken on the same clock as the modulation."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

FILTER_ORDER = 3
#: The highest frequency that outputs are good for, over their rate. Aliases add 4 % to noise there.
TOP_SHARE = 0.4
OUTPUTS = ("x_volts", "y_volts", "light_volts", "harmonic_volts")


def outputs(samples: np.ndarray, period: int, periods_per_output: int) -> dict[str, np.ndarray]:
    """X and Y, the peak amplitudes of sine and cosine; the mean light; and the second harmonic.

    `samples` start at phase zero, `period` of them to a cycle. The filter is three running means
    of `periods_per_output` cycles each, so every harmonic cancels exactly and outputs come at
    that spacing. It spans three outputs: the result is two shorter than the record.
    """
    length = period * periods_per_output
    rows = samples[: samples.size // length * length].reshape(-1, length)
    parts = (rows @ _weights(period, length)).view(complex).reshape(len(rows), FILTER_ORDER, 3)
    count = max(len(rows) - FILTER_ORDER + 1, 0)
    mean, first, second = np.transpose(
        sum(parts[lag : lag + count, lag] for lag in range(FILTER_ORDER))
    )
    return dict(zip(OUTPUTS, (first.real, first.imag, mean.imag / 2, abs(second)), strict=True))


def unfiltered(cycles: np.ndarray, phase_deg: float) -> np.ndarray:
    """The in-phase signal in samples `(cycle, sample)`, less what repeats in every cycle."""
    period = cycles.shape[1]
    reference = 2 * np.sin(2 * np.pi * np.arange(period) / period + np.radians(phase_deg))
    return ((cycles - np.average(cycles, 0, np.hanning(len(cycles)))) * reference).ravel()


def filter_gain(freq_hz: ArrayLike, output_rate_hz: float) -> np.ndarray:
    """How much of a signal at `freq_hz` survives the filter of `outputs`."""
    return abs(np.sinc(np.asarray(freq_hz) / output_rate_hz)) ** FILTER_ORDER


def in_phase(x: ArrayLike, y: ArrayLike, phase_deg: float) -> np.ndarray:
    """The part of a lock-in's X and Y that lies along the given phase."""
    phase = np.radians(phase_deg)
    return np.asarray(x) * np.cos(phase) + np.asarray(y) * np.sin(phase)


@lru_cache(maxsize=8)
def _weights(period: int, length: int) -> np.ndarray:
    """Reference times filter: a pair of columns (X, Y) for each output spanned and harmonic."""
    kernel = np.zeros(FILTER_ORDER * length)
    kernel[1] = 1.0
    for _ in range(FILTER_ORDER):
        total = np.cumsum(kernel)
        kernel = (total - np.pad(total[:-length], (length, 0))) / length
    phase = 2 * np.pi * np.outer(np.arange(length), np.arange(3)) / period
    reference = 2 * (np.sin(phase) + 1j * np.cos(phase))
    weights = kernel.reshape(FILTER_ORDER, length).T[:, :, None] * reference[:, None]
    return np.ascontiguousarray(weights.reshape(length, -1)).view(float)
