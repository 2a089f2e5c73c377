"""The smooth part of a map that its sources need not explain."""

from collections.abc import Iterable

import numpy as np
from numpy.polynomial.legendre import legvander


class Background:
    """Polynomials in x and y, of one degree or one for each channel, over the measured pixels.

    Along each `striped` axis of `(channel, y, x)`, every line of pixels has its own offset too.
    """

    def __init__(self, measured: np.ndarray, *degrees: int, striped: Iterable[int] = ()) -> None:
        top, self._measured, self._striped = max(degrees), measured, striped
        down, across = (legvander(np.linspace(-1, 1, size), top) for size in measured.shape)
        self._down, self._across = down.astype(np.float32), across.astype(np.float32)
        gram = np.einsum(
            "ya,yc,yx,xb,xd->abcd", down, down, 1.0 * measured, across, across, optimize=True
        ).reshape((top + 1) ** 2, -1)
        orders = np.add.outer(np.arange(top + 1), np.arange(top + 1)).ravel()
        used = [np.outer(orders <= degree, orders <= degree) for degree in degrees]
        self._inverses = np.linalg.pinv(gram * used, rcond=1e-8).astype(np.float32)

    def of(self, values: np.ndarray) -> np.ndarray:
        """The polynomials `(channel, y, x)` nearest these values."""
        moments = self._down.T @ np.where(self._measured, values, 0) @ self._across
        weights = self._inverses @ moments.reshape(len(values), -1, 1)
        return self._down @ weights.reshape(moments.shape) @ self._across.T

    def removed(self, values: np.ndarray) -> np.ndarray:
        """What the polynomials leave, and zero where nothing was measured."""
        left = np.where(self._measured, values - self.of(values), 0)
        for axis in self._striped:
            counts = np.maximum(self._measured.sum(axis - 1, np.float32, keepdims=True), 1)
            left -= self._measured * left.sum(axis, keepdims=True) / counts
        return left
