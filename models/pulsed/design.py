"""What the adaptive measurements share: their record, and the worth of one more reading."""

import numpy as np
from numpy.typing import ArrayLike

from ..annotations import check_seed
from ..fitting import finite_columns


def checked_range(range_us: ArrayLike) -> tuple[float, float]:
    """The shortest and the longest time constant."""
    ends = np.asarray(range_us, dtype=float)
    if ends.shape != (2,) or not 0 < ends[0] < ends[1] < np.inf:
        raise ValueError(f"range_us must be (shortest, longest), both positive, not {range_us!r}")
    return float(ends[0]), float(ends[1])


def variance_removed(slopes: np.ndarray, information: np.ndarray, weight: float) -> np.ndarray:
    """The share of the first parameter's variance that a reading at each delay would remove.

    `slopes` are the signal's, as (..., parameter, delay), and `weight` is one over its variance.
    """
    covariance = np.linalg.inv(information)
    moved = covariance @ slopes
    spread = 1 / weight + (moved * slopes).sum(axis=-2)
    return moved[..., 0, :] ** 2 / (spread * covariance[..., :1, 0])


class AdaptiveDelays:
    """Chooses among `delays_us`. A subclass says which is best, and what the readings mean."""

    def __init__(self, delays_us: np.ndarray, overhead_us: float, seed: int | None) -> None:
        if not 0 <= overhead_us < np.inf:
            raise ValueError(f"overhead_us must be zero or more, not {overhead_us!r}")
        self._delays_us, self._costs_us = delays_us, delays_us + overhead_us
        self._borders_us = (delays_us[1:] + delays_us[:-1]) / 2
        check_seed(seed)
        self._rng = np.random.default_rng(seed)
        self._rows: list[list[float]] = [[], [], []]
        #: Of the readings nearest each delay: one over the variance, which counts their shots.
        self._weights = np.zeros(delays_us.size)
        self._weight = 1.0  # of the latest reading, and so probably of the next

    def suggest(self) -> float:
        """The delay to measure next, in µs."""
        return float(self._delays_us[self._choose(self._weights)])

    def suggest_batch(self, count: int) -> np.ndarray:
        """Delays to measure together, each chosen as if those before it had been measured.

        Parameters
        ----------
        count
            How many. Each should get the same number of shots.

        Returns
        -------
        numpy.ndarray
            The delays in µs. Some may repeat.
        """
        weights, chosen = self._weights.copy(), []
        for _ in range(count):
            chosen.append(self._choose(weights))
            weights[chosen[-1]] += self._weight
        return self._delays_us[chosen]

    def ingest(self, delay_us: ArrayLike, signal: ArrayLike, noise: ArrayLike) -> None:
        """Take in one reading, or arrays of them. Those that are not finite are left out.

        Parameters
        ----------
        delay_us
            The delay that was really played, which need not be one that was suggested.
        signal
            What was measured.
        noise
            Its standard deviation.
        """
        delay_us, signal, noise = np.broadcast_arrays(delay_us, signal, noise)
        delay_us, signal, noise = columns = finite_columns(x=delay_us, y=signal, noise=noise)
        if np.any(noise <= 0) or np.any(delay_us < 0):
            raise ValueError("noise must be positive, and delay_us must not be negative")
        if not delay_us.size:
            return
        for kept, column in zip(self._rows, columns, strict=True):
            kept.extend(column.tolist())
        np.add.at(self._weights, np.searchsorted(self._borders_us, delay_us), noise**-2.0)
        self._weight = float(noise[-1] ** -2.0)
        self._update(delay_us, signal, noise**-2.0)

    def _choose(self, weights: np.ndarray) -> int:
        raise NotImplementedError

    def _update(self, delay_us: np.ndarray, signal: np.ndarray, weight: np.ndarray) -> None:
        raise NotImplementedError
