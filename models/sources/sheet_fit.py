"""A sheet of current or magnetisation, fitted to a map under penalties on its size and detail.

The sheet is periodic and larger than the view, so that sources may leave it. A current is the curl
of a stream function, whose field is that of Mz; so one solver, ADMM, serves both. Lengths are in
pixel widths, and sources are in µT: they are multiplied by µ₀/2.
"""

import numpy as np

from .background import Background
from .field_map import FieldMap
from .fourier import Waves

# benchmarks/sources.py sets all of these. The margin is a share of the view, or some stand-offs.
MARGIN_SHARE, MARGIN_STANDOFFS, MARGIN_PENALTY = 0.25, 12, 0.05
# Each penalty, in units of the pull that noise has on what it penalises.
SIZE_PENALTY, DETAIL_PENALTY = 0.3, 0.5
# A pixel that is further out than this many times the noise pulls no harder.
WILD = 5.0
# These only set how fast the iterations converge.
_FIELD_COUPLING, _SIZE_COUPLING, _DETAIL_COUPLING, _RELAXATION = 1.0, 3.0, 2.0, 1.7


class SheetFit:
    """The state of one fit. Change its weights, `noise_ut` or `background`, and `iterate` on.

    `source` is the magnetisation `(1, y, x)`, or the stream function's gradient `(2, y, x)`, and
    `detail` is the gradient of that. A `direction` of None stands for a current. `level_ut` is
    the first guess at the background.
    """

    def __init__(
        self,
        field: FieldMap,
        standoff_um: float,
        direction: np.ndarray | None,
        level_ut: np.ndarray,
    ) -> None:
        self._is_current = direction is None
        self._aspect = field.pixel_um[1] / field.pixel_um[0]
        self.height = height = standoff_um / field.pixel_um[0]
        rows, columns = field.shape
        reach = MARGIN_STANDOFFS * height
        margins = max(MARGIN_SHARE * rows, reach / self._aspect), max(MARGIN_SHARE * columns, reach)
        self._waves = waves = Waves(field.shape, (1, self._aspect), margins)
        self.view, half_x, half_y = waves.view, waves.kx / 2, waves.ky * self._aspect / 2
        square = np.sinc(half_x / np.pi) * np.sinc(half_y / np.pi)
        # A stream function is linear between the pixels' corners; a magnet is even over each pixel.
        if direction is None:
            element = square**2 * np.exp(1j * (half_x + half_y))
        else:
            element = square * waves.along(direction)
        bz = waves.k * np.exp(-waves.k * height) * element
        self._kernel = (bz * waves.along(field.axes)).astype(np.complex64)
        self._power = np.sum(np.abs(self._kernel) ** 2, axis=0)
        laplacian = 4 * np.sin(half_x) ** 2 + 4 * (np.sin(half_y) / self._aspect) ** 2
        laplacian[0, 0] = 1
        self._size_power = laplacian ** int(self._is_current)
        self._detail_power = self._size_power * laplacian

        self.background = Background(field.measured, 1, striped=field.striped)
        self._measured_ut = (field.filled_ut - level_ut).astype(np.float32)
        plain_ut = self.background.removed(field.despiked_ut - level_ut)
        self.peak_ut = max(float(np.abs(plain_ut).max()), field.noise_ut)
        self.noise_ut = field.noise_ut

        damping = 0.01 * self._detail_power * height**2 * np.max(self._power / self._size_power)
        start = waves.of(waves.extended(field.despiked_ut - level_ut))
        start = np.sum(self._kernel.conj() * start, axis=0) / (self._power + damping)
        self._follow(start.astype(np.complex64), np.zeros((1, 1, 1), np.float32))
        self._states = [each.copy() for each in (self._field, self.source, self.detail)]
        self._peak = float(np.ptp(self.source[self.view], axis=(1, 2)).max()) or self.peak_ut
        self._margin = np.full(waves.shape, MARGIN_PENALTY, np.float32)
        self._margin[self.view] = 1
        #: The share of each penalty that applies at each pixel; the last is on detail squared.
        self.size_weight: np.ndarray | float = 0.0
        self.detail_weight: np.ndarray | float = 1.0
        self.square_weight: np.ndarray | float = 0.0

    @property
    def fitted_ut(self) -> np.ndarray:
        """The sheet's field in the view."""
        return self._field[self.view]

    @property
    def residual_ut(self) -> np.ndarray:
        """What neither the sheet nor the background explains."""
        return self.background.removed(self._measured_ut - self.fitted_ut)

    def shift(self, level: np.ndarray) -> None:
        """Take away a uniform source, which has no field that the background does not absorb."""
        self.source -= level
        self._states[1] -= level

    def iterate(self, steps: int) -> None:
        """Lower the sum of the misfit and the penalties."""
        size_step = self._peak / _SIZE_COUPLING
        detail_step = self._peak / max(self.height, 1) / _DETAIL_COUPLING
        size_cut = np.float32(size_step * self.size_weight) * self._margin
        detail_cut = np.float32(detail_step * self.detail_weight) * self._margin
        kept = 1 / (1 + np.float32(detail_step * self.square_weight) * self._margin)
        field_pull = _FIELD_COUPLING * self.noise_ut / self.peak_ut
        # A wide magnet has so little field that any penalty on its size would hollow it out.
        size_pull = self._is_current * SIZE_PENALTY * self._noise_pull(self._size_power) / size_step
        detail_pull = DETAIL_PENALTY * self._noise_pull(self._detail_power) / detail_step
        total = field_pull * self._power + size_pull * self._size_power
        inverse = (1 / (total + detail_pull * self._detail_power)).astype(np.float32)
        inverse[0, 0] = 0
        from_field = field_pull * inverse * self._kernel.conj()
        limit = WILD * self.noise_ut / field_pull
        field, source, detail = self._states
        for _ in range(steps):
            moved = self.background.removed(self._measured_ut - field[self.view])
            moved = np.clip(moved / (1 + field_pull), -limit, limit)
            shrunk = source * _shrinking(source, size_cut)
            sparse = detail * (_shrinking(detail, detail_cut) * kept)
            aimed = field.copy()
            aimed[self.view] += 2 * moved
            wanted = 2 * shrunk - source
            pulled = size_pull * wanted + detail_pull * self._detail_adjoint(2 * sparse - detail)
            if self._is_current:
                pulled = _back(pulled[0], 1) + _back(pulled[1], 0) / self._aspect
            spectrum = inverse * self._waves.of(np.squeeze(pulled))
            spectrum += np.sum(from_field * self._waves.of(aimed), axis=0)
            self._follow(spectrum, wanted.mean(axis=(1, 2), keepdims=True))
            field += _RELAXATION * (self._field - field)
            field[self.view] -= _RELAXATION * moved
            source += _RELAXATION * (self.source - shrunk)
            detail += _RELAXATION * (self.detail - sparse)

    def _noise_pull(self, power: np.ndarray) -> float:
        return self.noise_ut * float(np.sqrt(np.mean(self._power / power)))

    def _follow(self, spectrum: np.ndarray, level: np.ndarray) -> None:
        """Bring the field, the source and its detail up to date."""
        self._field = self._waves.maps(self._kernel * spectrum)
        source = self._waves.maps(spectrum)[None]
        if self._is_current:
            source = np.concatenate([_ahead(source, 2), _ahead(source, 1) / self._aspect])
        self.detail = np.concatenate([_back(source, 2), _back(source, 1) / self._aspect])
        self.source = source + level

    def _detail_adjoint(self, detail: np.ndarray) -> np.ndarray:
        across, down = np.split(detail, 2)
        return _ahead(across, 2) + _ahead(down, 1) / self._aspect


def magnitude(vectors: np.ndarray) -> np.ndarray:
    """The length `(y, x)` of vectors `(component, y, x)`."""
    return np.sqrt(np.einsum("cyx,cyx->yx", vectors, vectors))


def _shrinking(vectors: np.ndarray, cut: np.ndarray) -> np.ndarray:
    return np.maximum(1 - cut / (magnitude(vectors) + 1e-30), 0)


def _ahead(values: np.ndarray, axis: int) -> np.ndarray:
    return np.roll(values, -1, axis) - values


def _back(values: np.ndarray, axis: int) -> np.ndarray:
    """The adjoint of `_ahead`."""
    return np.roll(values, 1, axis) - values
