"""Fields above a plane of sources, wave by wave. In NumPy's transform, ∂x becomes i·kx."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft


class Waves:
    """The waves of maps `(..., y, x)` with pixels of sides (x, y), and further rows and columns."""

    def __init__(self, shape: tuple[int, ...], pixel: ArrayLike, margins: ArrayLike) -> None:
        sizes, (across, down) = np.add(shape, margins).astype(int), np.asarray(pixel)
        self.shape = tuple(np.array([fft.next_fast_len(size, real=True) for size in sizes]))
        self.view = np.s_[..., : shape[0], : shape[1]]
        self.kx = 2 * np.pi * fft.rfftfreq(self.shape[1], across)[None]
        self.ky = 2 * np.pi * fft.fftfreq(self.shape[0], down)[:, None]
        self.k = np.hypot(self.kx, self.ky)

    def along(self, directions: ArrayLike) -> np.ndarray:
        """A field's parts along directions `(..., 3)`, over Bz; or a magnet's field, over Mz's."""
        x, y, z = np.moveaxis(np.asarray(directions)[..., None, None], -3, 0)
        gains = z - 1j * (x * self.kx + y * self.ky) / np.where(self.k, self.k, 1)
        return gains.astype(np.complex64)

    def of(self, values: np.ndarray) -> np.ndarray:
        """The spectra of maps, which are zero wherever they fall short of the margins."""
        return np.asarray(fft.rfft2(values, self.shape))

    def maps(self, spectra: ArrayLike) -> np.ndarray:
        """The inverse of `of`, margins included."""
        return np.asarray(fft.irfft2(spectra, self.shape))

    def extended(self, values: np.ndarray) -> np.ndarray:
        """Maps `(channel, y, x)` made periodic: each edge runs on, and turns into its opposite."""
        for axis, size in enumerate(self.shape, 1):
            extra = size - values.shape[axis]
            step = np.clip((2 * np.arange(extra) + 1) / extra - 0.5, 0, 1)
            share = np.expand_dims(step**2 * (3 - 2 * step), (0, 3 - axis)).astype(values.dtype)
            last, first = values.take([-1], axis), values.take([0], axis)
            values = np.concatenate([values, last + share * (first - last)], axis)
        return values

    def tapered_power(self, values: np.ndarray) -> np.ndarray:
        """The power of maps `(channel, y, x)`, in which white noise has its variance."""
        from_edges = (0.5 - np.abs((np.arange(n) + 0.5) / n - 0.5) for n in values.shape[1:])
        window = np.outer(*(np.sin(np.pi / 2 * np.minimum(x / 0.15, 1)) ** 2 for x in from_edges))
        spectra = self.of((window * values).astype(np.float32))
        return np.sum(np.abs(spectra) ** 2, axis=0) / np.sum(window**2)
