"""The noise spectrum and Allan deviation of a record of any length, in constant memory."""

from typing import Protocol

import numpy as np

from ..models import stability

Curve = tuple[np.ndarray, np.ndarray]
Pool = tuple[np.ndarray, np.ndarray, np.ndarray]  # An abscissa, sums of squares and their weights.


class Block(Protocol):
    """A stretch of a record. The values of its curves are `(x, ...)`."""

    def noise_spectrum(self) -> Curve: ...
    def allan_deviation(self) -> Curve: ...


class WholeRunNoise:
    """The root mean squares of the curves of a record's blocks, on the first one's abscissas."""

    def __init__(self) -> None:
        self._pools: list[Pool | None] = [None, None]

    def add(self, block: Block, weight: float) -> None:
        """Take in a finished block."""
        self._pools = [*self._with(block, weight)]

    def including(self, block: Block, weight: float) -> list[Curve]:
        """The whole record's spectrum and Allan deviation, given the block that still grows."""
        return [(x, np.sqrt(sums / weights)) for x, sums, weights in self._with(block, weight)]

    def _with(self, block: Block, weight: float) -> list[Pool]:
        curves = zip(self._pools, (block.noise_spectrum(), block.allan_deviation()), strict=True)
        return [_pooled(pool, *curve, weight) for pool, curve in curves]


def _pooled(pool: Pool | None, x: np.ndarray, y: np.ndarray, weight: float) -> Pool:
    if pool is None or not len(pool[0]):
        return x, weight * y**2, np.full(y.shape, float(weight))
    places, sums, weights = pool
    if not len(x) or y.shape[1:] != sums.shape[1:]:
        return pool
    squares = np.apply_along_axis(lambda v: np.interp(places, x, v**2, np.nan, np.nan), 0, y)
    added = weight * np.isfinite(squares)
    return places, sums + added * np.nan_to_num(squares), weights + added


def extended_allan(curve: Curve, time_s: np.ndarray, means: np.ndarray) -> Curve:
    """An Allan deviation, carried on to longer times by the means `(row, ...)` of a `History`.

    A row of NaN breaks the record.
    """
    rows = np.flatnonzero(np.isfinite(means).reshape(len(means), -1).all(axis=1))
    if not len(curve[0]) or len(rows) < stability.FEWEST_SAMPLES:
        return curve
    stretches = np.split(means[rows], np.flatnonzero(np.diff(rows) > 1) + 1)
    tau_s, deviation = stability.allan_deviation(stretches, 1 / np.median(np.diff(time_s[rows])))
    longer = tau_s > 1.4 * curve[0][-1]
    return np.r_[curve[0], tau_s[longer]], np.concatenate([curve[1], deviation[longer]])
