"""From photon arrival times: the laser's delay, and the best window for readout."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..fitting import finite_columns
from ..formatting import with_error
from ..results import Quantity
from . import evidence
from .trace import Finding, Trace, finding, require

_MIN_EDGE_SIGMAS = 7.0
_MOST_BINS = 300  # in a fit of the contrast
_MOST_ENDS = 1000  # of windows to try
_LEAST_LIGHT_RATIO = 2.0  # of the light to the dark before it


@dataclass(frozen=True, kw_only=True)
class LaserDelay(Finding):
    """When the laser's light arrives.

    Attributes
    ----------
    delay_ns
        The time at which the light has risen half-way.
    """

    delay_ns: Annotated[float, Quantity("laser delay")] = np.nan
    delay_error_ns: float = np.nan
    _sought = "laser delay"

    def _answer(self) -> str:
        return f"The light arrives at {with_error(self.delay_ns, self.delay_error_ns)} ns"


@dataclass(frozen=True, kw_only=True)
class ReadoutWindow(Finding):
    """The window that tells the spin's states apart best.

    Attributes
    ----------
    laser_delay_ns
        When the light arrives; NaN if the record starts with it on.
    start_ns
        When the window opens.
    duration_ns
        How long it stays open.
    contrast
        The share of the light in it that the dark state lacks.
    snr
        The signal-to-noise ratio of all the counts given.
    """

    laser_delay_ns: float = np.nan
    start_ns: Annotated[float, Quantity("window start")] = np.nan
    duration_ns: Annotated[float, Quantity("window length")] = np.nan
    contrast: float = np.nan
    contrast_error: float = np.nan
    snr: Annotated[float, Quantity("signal-to-noise")] = np.nan
    _sought = "readout window"

    def _answer(self) -> str:
        return (
            f"Best window {self.start_ns:.0f}-{self.start_ns + self.duration_ns:.0f} ns, "
            f"contrast {with_error(100 * self.contrast, 100 * self.contrast_error)} %, "
            f"signal-to-noise {self.snr:.3g}"
        )


def _histograms(time_ns: ArrayLike, **counts: ArrayLike) -> list[np.ndarray]:
    """The bins' borders, and then each histogram, with repeats of a bin added up."""
    time_ns, *columns = finite_columns(time_ns=time_ns, **counts)
    starts, index = np.unique(time_ns, return_inverse=True)
    require(starts.size >= 6, f"{starts.size} bins are too few: it takes 6")
    borders = np.append(starts, 2 * starts[-1] - starts[-2])
    return [borders, *(np.bincount(index, each) for each in columns)]


def _noise_per_count(counts: np.ndarray) -> float:
    """The variance over the mean: 1 for photons, and anything for a rate or a voltage."""
    if np.all(counts == np.round(counts)):
        return 1.0
    lit = counts[counts > counts.mean() / 2]
    return float(np.median(np.diff(lit) ** 2) / 0.91 / lit.mean()) + 1e-12 if lit.size > 2 else 1.0


def lit_bins(counts: np.ndarray) -> tuple[int, int]:
    """The first bin with light, and the first without it again. The rise may lie at bin 0."""
    peak = ndimage.uniform_filter1d(counts, counts.size // 10 + 1).max()
    dark = ndimage.uniform_filter1d(counts, counts.size // 100 + 1).min()
    # The stretch whose counts most exceed a level between the two.
    excess = np.append(0, np.cumsum(counts - min((peak + dark) / 2, max(0.4 * peak, 1.5 * dark))))
    last = int(np.argmax(excess - np.minimum.accumulate(excess)))
    return int(np.argmin(excess[: last + 1])), last


@finding
def find_laser_delay(time_ns: ArrayLike, counts: ArrayLike) -> LaserDelay:
    """Find when the light arrives.

    Parameters
    ----------
    time_ns
        The starts of the bins, which begin before the light does.
    counts
        The photons in each.

    Returns
    -------
    LaserDelay
        The time of half rise, on the axis given.
    """
    borders, counts = _histograms(time_ns, counts=counts)
    first, last = lit_bins(counts)
    require(last - first >= 2, "there is no light")
    require(first >= 2, "the light is on from the start: begin counting earlier")
    noise = _noise_per_count(counts)
    before = counts[: first // 2 + 1]
    top = ndimage.uniform_filter1d(counts[first:last], (last - first) // 20 + 1)
    dark, light = before.mean(), top[: top.size // 4 + 1].max()
    bins = min(first, last - first)
    step = counts[first : first + bins].sum() - counts[first - bins : first].sum()
    require(
        step > _MIN_EDGE_SIGMAS * np.sqrt(noise * abs(counts[first - bins : first + bins].sum()))
        and light > _LEAST_LIGHT_RATIO * dark,
        "no rise of the light stands out from the noise",
    )
    # A sharp edge at this time would have given as many counts as the real one.
    edge = int(np.argmin(np.append(0, np.cumsum(counts[:last] - (dark + light) / 2))))
    peak = first + int(np.argmax(top[: top.size // 4 + 1]))  # Strong light then falls again.
    risen = np.argmax(np.cumsum(dark + 0.85 * (light - dark) - counts[edge : max(peak, edge) + 1]))
    reach = int(min(max(risen + 1, 2), edge, last - edge))
    near = slice(edge - reach, edge + reach)
    widths = np.diff(borders)[near]
    delay_ns = borders[edge + reach] - widths @ (counts[near] - dark) / (light - dark)
    error_ns = widths.mean() * np.sqrt(2 * noise * (counts[near].sum() + noise)) / (light - dark)
    return LaserDelay(ok=True, delay_ns=float(delay_ns), delay_error_ns=float(error_ns))


@finding
def find_readout_window(time_ns: ArrayLike, bright: ArrayLike, dark: ArrayLike) -> ReadoutWindow:
    """Find the window with the best signal-to-noise.

    The contrast's decay is fitted first, so that the window does not follow the noise.

    Parameters
    ----------
    time_ns
        The starts of the bins.
    bright, dark
        The photons in each from as many shots in m=0, and after a π pulse.

    Returns
    -------
    ReadoutWindow
        It starts and ends at borders of the bins.
    """
    borders, bright, dark = _histograms(time_ns, bright=bright, dark=dark)
    total = bright + dark
    first, last = lit_bins(total)
    require(last - first >= 6, "there is light in too few bins")
    noise = _noise_per_count(total)
    since_ns = np.maximum((borders[1:] + borders[:-1]) / 2 - borders[first], 0)
    cuts = np.unique(np.linspace(0, 1, _MOST_BINS) ** 1.5 * (last - first) // 1).astype(int)[:-1]
    sums, gaps, times = (
        np.add.reduceat(each[first:last], cuts) for each in (total, bright - dark, total * since_ns)
    )
    sums = np.where(sums > 0, sums, np.nan)
    trace = Trace(times / sums, gaps / sums, np.sqrt(noise / sums), 6)
    zero = -trace.level / trace.spread
    fits = (
        trace.fit(_contrast, {"first": 1, "log_time": start}, later=0, level=zero)
        for start in (-3.5, -1.5)
    )
    plain = min(fits, key=lambda each: each.squares)
    richer = plain.freed(later=0.5 * plain.values["first"], log_time=plain.values["log_time"] - 0.5)
    curve = richer if richer.gain_over(plain) > 2 else plain
    fitted = np.append(0, np.cumsum(total * curve(since_ns)))
    summed = np.append(0, np.cumsum(total))

    ends = np.unique(np.linspace(first, last, _MOST_ENDS).astype(int))
    earliest = max(first - (last - first) // 10, 0)
    starts = np.unique(np.linspace(earliest, ends[ends.size // 8], 200).astype(int))
    counted = np.maximum(summed[ends] - summed[starts, None], 1e-300)
    snr = (fitted[ends] - fitted[starts, None]) / np.sqrt(counted) * (ends > starts[:, None])
    # Of starts that are as good, the latest.
    row = np.flatnonzero(snr.max(axis=1) >= snr.max() - 2e-3 * abs(snr.max()))[-1]
    window = slice(starts[row], ends[snr[row].argmax()])
    high, low = bright[window].sum(), dark[window].sum()
    measured = (high - low) / np.sqrt(noise * max(high + low, 1e-300))
    require(measured > np.sqrt(evidence.MIN_SIGNAL), "the dark state is not clearly the darker")
    require(window.stop < total.size, "the contrast outlasts the record: count for longer")
    require(window.stop < last, "the contrast lasts as long as the light, as a spin's does not")
    return ReadoutWindow(
        ok=True,
        laser_delay_ns=find_laser_delay(borders[:-1], total).delay_ns,
        start_ns=float(borders[window.start]),
        duration_ns=float(borders[window.stop] - borders[window.start]),
        contrast=float(1 - low / high),
        contrast_error=float(np.sqrt(noise * low * (1 + low / high)) / high),
        snr=float(measured),
    )


def _contrast(
    x: np.ndarray, *, first: float, later: float, log_time: float, level: float
) -> np.ndarray:
    """It may build up, as the singlet fills, before the light pumps it away."""
    pumped = x * np.exp(-log_time)
    return level + (first + later * pumped) * np.exp(-pumped)
