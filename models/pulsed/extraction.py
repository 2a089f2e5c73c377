"""From a counter's raw histogram to one point for each laser pulse."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..annotations import checks_arguments
from .readout import find_laser_delay, find_readout_window, lit_bins

_COUNTS_IN_A_BLOCK = 37.5  # when lit, so that the noise of four crosses no threshold
_EDGE, _PEAK = 0.2, 0.6  # of the light's level: where a pulse begins, and what it must reach


class Points(NamedTuple):
    """Each pulse's early light over its late light, and the bins that were used."""

    signal: np.ndarray
    noise: np.ndarray
    light: float  # the bin at which it arrives; NaN if it is on from the start
    window: tuple[int, int]
    reference: tuple[int, int]


@checks_arguments
def find_pulses(counts: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Cut an ungated histogram into its laser pulses, whose number need not be known.

    Parameters
    ----------
    counts
        The photons in each bin of the whole sequence.

    Returns
    -------
    tuple of numpy.ndarray
        The bin at which each pulse rises, and the pulses as (pulse, bin) from those bins on.
    """
    counts = np.asarray(counts, dtype=float)
    if counts.ndim != 1 or not counts.sum() > 0:
        raise ValueError("the time trace must be one row of counts, with some light in it")
    merged, blocks = 1, counts
    # What a typical photon has beside it, so that long dark stretches do not count.
    while (level := blocks @ blocks / blocks.sum() - 1) < _COUNTS_IN_A_BLOCK and blocks.size > 64:
        merged, blocks = 2 * merged, blocks[: blocks.size // 2 * 2].reshape(-1, 2).sum(axis=1)
    smooth = ndimage.uniform_filter1d(blocks, 4)
    floor, top = np.quantile(smooth, [0.01, 0.999])
    bright = smooth[smooth > (floor + max(level, top / 2)) / 2]
    level = np.median(bright) - floor if np.ptp(smooth) else 0
    lit = np.diff(smooth > floor + _EDGE * level, prepend=False, append=False)
    ends = np.flatnonzero(lit).reshape(-1, 2)
    ends = ends[[smooth[first:last].max() > floor + _PEAK * level for first, last in ends]]
    lengths = np.diff(ends)[:, 0]
    if not lengths.size or floor > level:
        raise ValueError("no laser pulses stand out in the time trace")
    ends = merged * ends[lengths > 0.5 * np.median(lengths)]
    starts = []
    for first, _ in ends:  # A low threshold, since the spin changes the height.
        near = slice(max(first - 3 * merged, 0), first + 5 * merged)
        excess = np.cumsum(counts[near] - (floor + _EDGE * level) / merged)
        starts.append(near.start + np.argmin(np.append(0, excess)))
    length = int(min((ends[:, 1] - starts).min(), counts.size - starts[-1]))
    pulses = counts[np.add.outer(starts, np.arange(length))]
    return np.array(starts), pulses[:, : lit_bins(pulses.sum(axis=0))[1]]


def points_of(pulses: np.ndarray) -> Points:
    """The signal of each pulse, given as (pulse, bin), in the window that shows the most."""
    total, bins = pulses.sum(axis=0), np.arange(pulses.shape[1])
    first, last = lit_bins(total)
    if last - first < 8 or len(pulses) < 2:
        raise ValueError("the time trace has too few pulses, or light in too few bins")
    start, stop = first, first + (last - first) // 6
    late = pulses[:, (first + last) // 2 : last].sum(axis=1)
    order = np.argsort(pulses[:, start:stop].sum(axis=1) / np.maximum(late, 1))
    third = max(len(pulses) // 3, 1)
    dark, bright = pulses[order[:third]].sum(axis=0), pulses[order[-third:]].sum(axis=0)
    if (best := find_readout_window(bins, bright, dark)).ok:
        start, stop = int(best.start_ns), int(best.start_ns + best.duration_ns)
    # By three windows the spin has been pumped.
    settled = min(start + 3 * (stop - start), max((first + last) // 2, stop))
    signal, reference = (pulses[:, a:b].sum(axis=1) for a, b in ((start, stop), (settled, last)))
    reference = np.where(reference > 0, reference, np.nan)
    scale = (last - settled) / (stop - start) / reference
    # From the mean, since a point's own counts would give the low ones more weight.
    noise = scale * np.sqrt(signal.mean() * (1 + signal.mean() / reference))
    light = find_laser_delay(bins, total).delay_ns
    return Points(signal * scale, noise, light, (start, stop), (settled, last))
