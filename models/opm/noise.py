"""The noise floor of a demodulated record: the paper's second cost, C2."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import factorial, isfinite, nan
from typing import Annotated

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..annotations import checks_arguments
from ..formatting import Result, with_error
from ..results import HIDDEN, Quantity

BAND_HZ = (5.0, 20.0)
MAINS_HZ = (50.0, 60.0)
MIN_CYCLES = 2.5  # of the band's lowest frequency in a record, or drift leaks into the band
# A spectrum whose peak is this far above its median, in power, would leak through a Hann window.
# The window is then cubed, which costs a third of the record's weight.
_LEAKY_RANGE, _STEEP_POWER = 1e4, 3
SAMPLES_PER_SUB_BAND = 15  # independent ones: enough that a logarithm has little bias to correct
_empty = partial(np.empty, 0)


@dataclass(frozen=True)
class NoiseFloor(Result):
    """The geometric mean of the field noise density over a band, with its standard error.

    Attributes
    ----------
    ft_per_rthz
        The floor.
    band_hz
        The band.
    lines_hz
        Narrow lines, such as the mains, that were left out.
    freq_hz
        The frequencies of the whole spectrum.
    spectrum_ft_per_rthz
        The noise density at each.
    """

    ft_per_rthz: Annotated[float, Quantity("noise floor")] = nan
    error_ft_per_rthz: float = nan
    band_hz: Annotated[tuple[float, float], Quantity("noise band")] = (nan, nan)
    lines_hz: Annotated[tuple[float, ...], Quantity("lines left out")] = ()
    freq_hz: Annotated[np.ndarray, HIDDEN] = field(default_factory=_empty, repr=False)
    spectrum_ft_per_rthz: Annotated[np.ndarray, Quantity(show=False, against="freq_hz")] = field(
        default_factory=_empty, repr=False
    )
    ok: bool = False
    reason: str = ""

    def summary(self) -> str:
        """One line, with units."""
        if not self.ok:
            return f"no noise floor: {self.reason}"
        return (
            f"noise floor {with_error(self.ft_per_rthz, self.error_ft_per_rthz)} fT/√Hz "
            f"over {self.band_hz[0]:g}-{self.band_hz[1]:g} Hz"
        )


@checks_arguments
def noise_floor(
    volts: ArrayLike,
    rate_hz: float,
    slope_mv_per_nt: float,
    band_hz: tuple[float, float] = BAND_HZ,
    response: Callable[[np.ndarray], np.ndarray] | None = None,
    *,
    hann_only: bool = False,
) -> NoiseFloor:
    """The field noise in a record of demodulated volts, without mains or other narrow lines.

    Parameters
    ----------
    volts
        Evenly spaced samples. NaN marks a gap: the stretches either side of it are never joined.
    rate_hz
        The samples in each second.
    slope_mv_per_nt
        The sensor's static slope.
    band_hz
        The band over which the noise is averaged.
    response
        Gives the gain at each frequency relative to the static slope, which is divided out.
    hann_only
        Never use a steeper window than Hann's to keep strong lines and slow signals out of the
        band.

    Returns
    -------
    NoiseFloor
    """
    volts = np.asarray(volts, dtype=float).squeeze()
    low, high = band_hz = (float(band_hz[0]), float(band_hz[1]))
    if volts.ndim != 1:
        raise ValueError(f"volts must be one record, not an array of shape {volts.shape}")
    if not (isfinite(rate_hz) and rate_hz > 0):
        raise ValueError(f"rate_hz must be positive, not {rate_hz}")
    if not isfinite(slope_mv_per_nt) or slope_mv_per_nt == 0:
        raise ValueError(f"slope_mv_per_nt must be finite and not zero, not {slope_mv_per_nt}")
    if not 0 < low < high:
        raise ValueError(f"band_hz must be two rising, positive frequencies, not {band_hz}")
    stretches = stretches_of(volts)
    longest = max(map(len, stretches))
    needed_s = MIN_CYCLES / min(low, high - low)
    if high > rate_hz / 2:
        return NoiseFloor(band_hz=band_hz, reason=f"{rate_hz:g} samples/s cannot show {high:g} Hz")
    if longest < needed_s * rate_hz:
        return NoiseFloor(band_hz=band_hz, reason=f"the record is shorter than {needed_s:.2g} s")
    finite = np.concatenate(stretches)
    if abs(np.diff(finite, 2)).max() <= 1e-14 * abs(finite).max():
        return NoiseFloor(band_hz=band_hz, reason="the record is constant, or a noiseless ramp")

    segment = int(min(longest, max(4 * needed_s * rate_hz, longest / 8)))
    for steepness in (1, _STEEP_POWER):
        window = scipy.signal.get_window("hann", segment) ** steepness
        freq_hz, power, effective_s = _welch(stretches, rate_hz, window)
        if hann_only or power.max() < _LEAKY_RANGE * np.median(power):
            break
    width_bins = segment * (window @ window) / window.sum() ** 2
    averages = max(effective_s * freq_hz[0] * width_bins, 1.0)
    line_peaks, near_line = _lines(freq_hz, power, averages, steepness)
    power = power * (1e9 / slope_mv_per_nt) ** 2  # V² to fT²
    if response is not None:
        power = power / response(freq_hz) ** 2
    in_band = (freq_hz >= low) & (freq_hz <= high)
    clean = in_band & ~near_line
    if clean.sum() < 0.25 * in_band.sum():
        return NoiseFloor(band_hz=band_hz, reason="narrow lines fill the band; record for longer")
    floor, relative_error = _geometric_mean(freq_hz, power, in_band, clean, effective_s, width_bins)
    return NoiseFloor(
        ft_per_rthz=floor,
        error_ft_per_rthz=floor * relative_error,
        band_hz=band_hz,
        lines_hz=tuple(freq_hz[line_peaks[in_band[line_peaks]]].tolist()),
        freq_hz=freq_hz,
        spectrum_ft_per_rthz=np.sqrt(power),
        ok=True,
    )


def stretches_of(values: np.ndarray) -> list[np.ndarray]:
    """The parts of a record that lie between its NaNs."""
    known = np.flatnonzero(np.isfinite(values))
    return np.split(values[known], np.flatnonzero(np.diff(known) > 1) + 1)


def _welch(
    stretches: list[np.ndarray], rate_hz: float, window: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Mean power density of tapered segments that overlap by three quarters, without 0 Hz.

    Also gives the record's length as the tapers weigh it: its independent samples per hertz.
    """
    segment = len(window)
    ramp = np.linspace(-1, 1, segment)
    total, count, weight_squares = np.zeros(segment // 2 + 1), 0, 0.0
    for stretch in (stretch for stretch in stretches if stretch.size >= segment):
        spare = stretch.size - segment
        weight = np.zeros(stretch.size)
        for start in np.linspace(0, spare, 1 + -(-4 * spare // segment)).astype(int):
            part = stretch[start : start + segment]
            part = part - part.mean() - ramp * (part @ ramp) / (ramp @ ramp)
            total += abs(np.fft.rfft(part * window)) ** 2
            weight[start : start + segment] += window**2
            count += 1
        weight_squares += weight @ weight
    weight_sum = count * (window @ window)
    freq_hz = np.fft.rfftfreq(segment, 1 / rate_hz)
    power = 2 * total / (rate_hz * weight_sum)
    return freq_hz[1:], power[1:], float(weight_sum**2 / weight_squares / rate_hz)


def _lines(
    freq_hz: np.ndarray, power: np.ndarray, averages: float, steepness: int
) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the peaks that chance cannot explain, and a mask of the bins they leak into."""
    background = scipy.ndimage.median_filter(power, 41, mode="nearest") + 1e-30 * power.max()
    threshold = (
        1.3 * scipy.special.gammainccinv(averages, 1e-5) / scipy.special.gammainccinv(averages, 0.5)
    )
    peaks, _ = scipy.signal.find_peaks(power, height=threshold * background)
    if steepness > 1:  # What is slower than a segment leaks too, and any skirt lifts the median.
        peaks = np.union1d(peaks, [0] if power[0] > power[1] else []).astype(int)
        background = np.minimum(background, np.median(power))
    near_line = np.zeros(power.size, dtype=bool)
    for peak in peaks:
        # The nth power of a Hann window leaks n!² / (π k^(2n + 1)) in amplitude, k bins away.
        excess = 20 * power[peak] / background[peak] * (factorial(steepness) ** 2 / np.pi) ** 2
        reach = max(1 + steepness, int(excess ** (1 / (4 * steepness + 2)) + 0.5))
        near_line[max(peak - reach, 0) : peak + reach + 1] = True
    for mains_hz in MAINS_HZ:
        harmonic_hz = mains_hz * np.maximum(np.round(freq_hz / mains_hz), 1)
        near_line |= abs(freq_hz - harmonic_hz) < 2 * freq_hz[0]
    return peaks, near_line


def _geometric_mean(
    freq_hz: np.ndarray,
    power: np.ndarray,
    band: np.ndarray,
    clean: np.ndarray,
    effective_s: float,
    width_bins: float,
) -> tuple[float, float]:
    """The band's geometric mean amplitude and its relative standard error.

    Averaging power within sub-bands before taking logarithms wastes less of the record than a
    logarithm of each bin. Bins lost to a line count as the clean ones next to them.
    """
    per_bin = effective_s * freq_hz[0]
    kept_hz = freq_hz[clean]
    count = int(np.clip(per_bin * kept_hz.size / SAMPLES_PER_SUB_BAND, 5, 32))
    edges_hz = np.geomspace(kept_hz[0], kept_hz[-1], count + 1)[1:-1]
    _, group, sizes = np.unique(
        np.digitize(kept_hz, edges_hz), return_inverse=True, return_counts=True
    )
    logs = np.log(np.bincount(group, power[clean]) / sizes)
    # Bins are correlated with their neighbours, so a sub-band reaches a little past its edges.
    reached = sizes + 0.8 * width_bins / 1.5
    samples = per_bin * reached
    logs -= scipy.special.digamma(samples) - np.log(samples)
    mean_log = np.interp(freq_hz[band], kept_hz, logs[group]).mean()
    variance = np.sum(sizes * scipy.special.polygamma(1, samples) * reached) / sizes.sum() ** 2
    return float(np.exp(mean_log / 2)), float(np.sqrt(variance) / 2)
