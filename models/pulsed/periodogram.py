"""Where to start the fit of an oscillation."""

from typing import NamedTuple

import numpy as np

from .trace import Parameters, Trace, require

MIN_POINTS_PER_PERIOD = 2.4  # Nearer to two, a frequency and its alias are hardly apart.
_LATTICE_PER_PERIOD = 16
_PADDING = 4
_LONGEST_LATTICE = 2**19


class Tone(NamedTuple):
    """`level + amplitude * envelope * cos(2π frequency x + phase)`, and the squares it explains."""

    explained: float
    envelope: int  # the row
    frequency: float
    amplitude: float
    phase: float
    level: float

    def start(self, rates: np.ndarray) -> Parameters:
        """Where a fit begins, given the rate of each envelope."""
        return dict(zip(self._fields[2:], self[2:], strict=True), rate=rates[self.envelope])


def strongest_tones(trace: Trace, envelopes: np.ndarray, highest: float, count: int) -> list[Tone]:
    """The best `count` frequencies up to `highest`, each with the best of the rows of envelopes.

    This is exact least squares, but for putting the points on a lattice so as to use FFTs.
    """
    spacing = max(1 / (_LATTICE_PER_PERIOD * highest), trace.span / _LONGEST_LATTICE)
    sites = np.round((trace.x - trace.x[0]) / spacing).astype(int)
    length = 2 ** int(np.ceil(np.log2(_PADDING * (sites[-1] + 1))))
    bins = np.arange(1, max(length // _LATTICE_PER_PERIOD, 3) + 1)

    def transform(rows: np.ndarray, at: np.ndarray) -> np.ndarray:
        return np.array([np.fft.rfft(np.bincount(sites, row), length)[at] for row in rows])

    weighted, total = trace.weights * envelopes, trace.weights.sum()
    overlap, mean = transform(weighted * trace.y, bins), transform(weighted, bins) / total
    norm = (weighted * envelopes).sum(axis=1)[:, None] - total * np.abs(mean) ** 2
    skew = transform(weighted * envelopes, 2 * bins) - total * mean**2
    determinant = norm**2 * (1 + 1e-4) - np.abs(skew) ** 2 + 1e-12
    amplitude = 2 * (norm * overlap - skew * overlap.conj()) / determinant
    explained = (amplitude * overlap.conj()).real
    best = np.pad(explained.max(axis=0), 1, constant_values=-np.inf)
    peaks = np.flatnonzero((best[1:-1] >= best[:-2]) & (best[1:-1] >= best[2:]))
    tones = []
    for peak in peaks[np.argsort(-best[peaks + 1])][:count]:
        at = int(explained[:, peak].argmax()), peak
        frequency = bins[peak] / (length * spacing)
        phase = np.angle(amplitude[at] * np.exp(-2j * np.pi * frequency * trace.x[0]))
        level = -(amplitude[at] * mean[at].conj()).real
        tones.append(Tone(explained[at], at[0], frequency, abs(amplitude[at]), phase, level))
    return tones


def decay_rates(trace: Trace, highest: float) -> np.ndarray:
    """Rates to try, from none to a decay within a few of the shortest periods."""
    return np.append(0, 2.5 ** np.arange(np.log(max(highest / 2, 2)) / np.log(2.5)))


def require_sampled(trace: Trace, frequency: float) -> None:
    """Refuse an oscillation that is too quick for the points."""
    require(
        frequency * trace.step * MIN_POINTS_PER_PERIOD <= 1,
        "there are too few points in a period to tell it from its alias: take finer steps",
    )
