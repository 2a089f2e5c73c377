"""The noise spectrum and the Allan deviation of a record with gaps, for either magnetometer.

Both are computed within each unbroken stretch and then pooled, so that a jump between stretches
is not counted as noise. A stretch is `(sample, ...)`, and further axes are kept.
"""

from collections.abc import Sequence

import numpy as np

FEWEST_SAMPLES = 16
# Welch's segments are this fraction of the longest stretch.
SEGMENT_SHARE = 1 / 8
# The fewest fine steps in a sample, the σ at which a cosine is clear, and the most rounds of fits.
_FINE, _CLEAR_SIGMAS, _ROUNDS = 8, 4.5, 80


def evenly_sampled(time_s: np.ndarray, values: np.ndarray, rate_hz: float) -> np.ndarray:
    """A stretch `(sample, column)` that was measured in bursts, as if at this steady rate.

    Interpolating would smooth the noise, and leaving the waits empty would give a line sidebands.
    So the cosines that stand out are fitted at the true times, the largest first, and only what
    they leave is transformed as it is. White noise stays white, and a line keeps its size.
    """
    from scipy.fft import dct, idct
    from scipy.ndimage import gaussian_filter1d

    ticks = (time_s - time_s[0]) * rate_hz
    if len(ticks) < FEWEST_SAMPLES or np.allclose(np.diff(ticks), 1, atol=0.02):
        return values
    count, weights = round(ticks[-1]) + 1, gaussian_filter1d(np.gradient(ticks), 32)
    fine = 2 ** (_FINE * count).bit_length()
    places = (ticks + 0.5) * fine / count - 0.5
    slots, scale = np.rint(places).astype(int).clip(max=fine - 1), np.sqrt(fine / count)

    def cosines(rest: np.ndarray) -> np.ndarray:
        return (
            scale * np.asarray(dct(np.bincount(slots, weights * rest, fine), norm="ortho"))[:count]
        )

    def even(column: np.ndarray) -> np.ndarray:
        fitted, chosen, rest = np.zeros(count), np.zeros(count, bool), column - column.mean()
        for _ in range(_ROUNDS):
            sizes = np.abs(left := cosines(rest))
            clear = _CLEAR_SIGMAS * np.median(sizes) / 0.6745
            if sizes.max() <= clear:
                break
            chosen |= sizes > max(clear, 0.8 * sizes.max())
            step = left * chosen
            curve = np.asarray(idct(step, n=fine, norm="ortho"))
            curve = scale * np.interp(places, np.arange(fine), curve)
            share = (weights * curve) @ rest / (weights @ curve**2)
            fitted, rest = fitted + share * step, rest - share * curve
        return column.mean() + idct(fitted + cosines(rest), norm="ortho")

    return np.column_stack([even(column) for column in values.T])


def noise_spectrum(
    stretches: Sequence[np.ndarray], rate_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies in Hz, and the one-sided amplitude density at each, per √Hz."""
    from scipy.signal import welch

    length = max(int(SEGMENT_SHARE * max(map(len, stretches))), FEWEST_SAMPLES)
    if not (usable := [stretch for stretch in stretches if len(stretch) >= length]):
        return np.empty(0), stretches[0][:0]
    powers = [welch(each, rate_hz, nperseg=length, detrend="linear", axis=0)[1] for each in usable]
    power = np.average(powers, axis=0, weights=list(map(len, usable)))
    # Removing each segment's trend takes power from the first two bins; the last has half.
    return np.fft.rfftfreq(length, 1 / rate_hz)[2:-1], np.sqrt(power[2:-1])


def allan_deviation(
    stretches: Sequence[np.ndarray], rate_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """Averaging times in s, an octave apart, and the overlapping Allan deviation at each."""
    from allantools import oadev

    usable = [stretch for stretch in stretches if len(stretch) >= FEWEST_SAMPLES]
    octaves = int(np.log2(max(map(len, usable)) / 2)) if usable else 0
    tau_s = 2.0 ** np.arange(octaves) / rate_hz
    squares, terms = np.zeros((2, octaves, *stretches[0].shape[1:]))
    for stretch in usable:
        usable_s = tau_s[: int(np.log2(len(stretch) / 2))]
        for index in np.ndindex(stretch.shape[1:]):
            _, deviation, _, count = oadev(stretch[:, *index], rate_hz, "freq", usable_s)
            squares[: len(count), *index] += count * deviation**2
            terms[: len(count), *index] += count
    return tau_s, np.sqrt(squares / terms)


def smoothed(
    freq_hz: np.ndarray, density: np.ndarray, bands: int = 80
) -> tuple[np.ndarray, np.ndarray]:
    """A spectrum's root mean square in bands of equal ratio, so that several can be told apart."""
    if len(freq_hz) <= bands:
        return freq_hz, density
    firsts = np.unique(np.geomspace(1, len(freq_hz), bands, endpoint=False).astype(int)) - 1
    counts = np.diff(firsts, append=len(freq_hz))
    powers = np.add.reduceat(density**2, firsts).T / counts
    return np.add.reduceat(freq_hz, firsts) / counts, np.sqrt(powers.T)
