"""Point dipoles: their field, where to look for them, and their least-squares fit.

A dipole is a row (x, y, z, mx, my, mz), with z = 0 at the sensors and µ₀m/4π in µT·µm³.
"""

import numpy as np
from scipy import ndimage

from .field_map import FieldMap
from .fourier import Waves

# A dipole is fitted to the pixels within this many depths of it, along x and y.
# Where other sources spoil that fit, it is fitted to fewer, with a curved background.
REACH, SHORT_REACH = 8.0, 2.5
# In a window this many depths wide, a curved background is no longer like a dipole.
CURVED_FROM = 9.0
_MOST_STEPS, _MOST_SLOPES = 30, 2e7


def dipole_field_ut(field: FieldMap, dipoles: np.ndarray) -> np.ndarray:
    """The channels `(channel, y, x)` that dipoles make."""
    total = np.zeros(field.values_ut.shape, np.float32)
    y_um, x_um = map(np.multiply, np.indices(field.shape, sparse=True), field.pixel_um[::-1])
    for x, y, z, *moment in dipoles:
        offsets = [np.float32(each) for each in (x_um - x, y_um - y, -z)]
        inverse = 1 / (offsets[0] ** 2 + (offsets[1] ** 2 + offsets[2] ** 2))
        cube = inverse * np.sqrt(inverse)
        radial = 3 * inverse * sum(float(a) * b for a, b in zip(moment, offsets, strict=True))
        for channel, axis in zip(total, field.axes, strict=True):
            seen = sum(float(a) * b for a, b in zip(axis, offsets, strict=True) if a)
            channel += (radial * seen - float(axis @ moment)) * cube
    return total


def likely_places(field: FieldMap, residual_ut: np.ndarray) -> np.ndarray:
    """Rows (x, y, z, fall in the sum of squares) where a dipole would explain most, best first."""
    found = []
    values, pixel = residual_ut.astype(np.float32), np.array(field.pixel_um)
    for depth_um in np.exp(np.arange(np.log(1.2 * min(pixel)), np.log(field.side_um / 2), 0.5)):
        if depth_um > 3 * max(pixel):  # Deep dipoles need no fine pixels.
            rows, columns = (size // 2 for size in values.shape[1:])
            values = values[:, : 2 * rows, : 2 * columns].reshape(-1, rows, 2, columns, 2)
            values, pixel = values.sum(axis=(2, 4)) / 2, 2 * pixel
        waves = Waves(values.shape[1:], pixel, 6 * depth_um / pixel[::-1])
        gains = waves.along(field.axes)
        kernels = waves.along(np.eye(3)) * np.float32(waves.k * np.exp(-waves.k * depth_um))
        matches = waves.maps(kernels.conj() * np.sum(gains.conj() * waves.of(values), axis=0))
        powers = np.mean(np.sum(np.abs(gains) ** 2, axis=0) * np.abs(kernels) ** 2, axis=(1, 2))
        fall = np.tensordot(1 / powers, matches[waves.view] ** 2, 1)
        is_peak = (fall == ndimage.maximum_filter(fall, 5)) & (fall > fall.max() / 100)
        places = (np.argwhere(is_peak)[:, ::-1] + 0.5) * pixel - np.divide(field.pixel_um, 2)
        found.append(np.c_[places, np.full(len(places), -depth_um), fall[is_peak]])
    places = np.concatenate([np.empty((0, 4)), *found])
    return places[np.argsort(-places[:, 3])]


class Window:
    """The measured pixels about a dipole, with a smooth background of their own."""

    def __init__(
        self, field: FieldMap, dipole: np.ndarray, count: int = 1, reach: float = REACH
    ) -> None:
        self._field, depth_um = field, max(-dipole[2], 1.5 * max(field.pixel_um))
        rows, columns = field.window(dipole[:2], reach * depth_um)
        low, high = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
        step = 1 + int(np.sqrt(np.prod(high - low) * len(field.axes) * 6 * count / _MOST_SLOPES))
        self._part = np.s_[low[1] : high[1] : step, low[0] : high[0] : step]
        self._used = field.measured[self._part]
        places = np.argwhere(self._used)[:, ::-1] * step + low
        self._points = np.insert(places * np.array(field.pixel_um), 2, 0, axis=1).T
        x, y = (2 * (places - low) / (high - low) - 1).T
        is_wide = reach < REACH or min((high - low) * field.pixel_um) > CURVED_FROM * depth_um
        terms = [x**0, x, y, x * x, x * y, y * y]
        self._background = np.linalg.qr(np.transpose(terms[: 6 if is_wide else 3]))[0]
        self.size = len(places)

    def fit(
        self, residual_ut: np.ndarray, held: np.ndarray, places: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit new dipoles at `places`, and again those `held` that the residual already lacks.

        Gives them all, and the errors of the first.
        """
        dipoles = np.vstack([np.c_[places, np.zeros_like(places)], held])
        if self.size < 16 + 6 * len(dipoles):
            return dipoles, np.full(6, np.inf)
        model, slopes = self._model(dipoles)
        target = self._row(residual_ut) + model
        new = slopes[: 6 * len(places)].reshape(len(places), 6, len(target))[:, 3:]
        for dipole, basis in zip(dipoles, new, strict=False):
            dipole[3:] = np.linalg.lstsq(basis @ basis.T, basis @ (target - model))[0]
        model, slopes = self._model(dipoles) if len(places) else (model, slopes)
        squares, damping = np.sum((target - model) ** 2), 1e-3
        for _ in range(_MOST_STEPS):  # Levenberg-Marquardt, on the normal equations for memory.
            step = (_inverse(slopes, damping) @ (slopes @ (target - model))).reshape(-1, 6)
            trial = dipoles + step / max(2 * np.max(np.abs(step[:, :3] / dipoles[:, 2:3])), 1)
            tried = self._model(trial)
            fall = squares - np.sum((target - tried[0]) ** 2)
            if fall > 0:
                dipoles, (model, slopes), squares = trial, tried, squares - fall
            if abs(fall) < 0.02 * squares / len(target) + 1e-6 * squares * (len(dipoles) > 1):
                break
            damping *= 0.1 if fall > 0 else 20
        return dipoles, self._errors(_inverse(slopes, 0)[:6] @ slopes, target - model)

    def shift_if_wide(self, residual_ut: np.ndarray, dipole: np.ndarray) -> np.ndarray:
        """How far a fitted dipole would move if it might spread sideways; zero if it need not.

        A wide or blurred source looks much like a deeper, stronger point, and leaves little misfit.
        """
        model, slopes = self._model(dipole[None])
        step = 0.05 * dipole * [0, 0, 1, 0, 0, 0]
        spreading = 2 * model - sum(self._model(dipole[None] + each)[0] for each in (step, -step))
        slopes, residual = np.vstack([slopes, spreading]), self._row(residual_ut)
        weights = _inverse(slopes, 0) @ slopes
        shifts = weights @ residual
        return shifts[:6] * (shifts[6] > 3 * self._errors(weights[6:], residual - shifts @ slopes))

    def _row(self, values_ut: np.ndarray) -> np.ndarray:
        return self._plain(values_ut[:, *self._part][:, self._used]).ravel()

    def _errors(self, weights: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """What the residual would do to the fit wherever it lay, so noise need not be white."""
        rows = np.vstack([weights, residual]).reshape(len(weights) + 1, -1, self.size)
        maps = np.zeros((*rows.shape[:2], *self._used.shape))
        maps[..., self._used] = rows
        spectra = np.fft.rfft2(maps)
        moved = np.fft.irfft2(np.sum(spectra[:-1] * spectra[-1].conj(), axis=1), self._used.shape)
        white = np.sum(weights**2, axis=1) * max(np.mean(residual**2), self._field.least_ut**2)
        return np.sqrt(np.maximum(np.sum(moved**2, axis=(1, 2)) / self.size, white))

    def _model(self, dipoles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their field as one row, and its slope with each of their parameters."""
        axes = self._field.axes
        slopes = np.empty((len(dipoles), 6, len(axes), self.size))
        for dipole, out in zip(dipoles, slopes, strict=True):
            r, moment = self._points - dipole[:3, None], dipole[3:]
            inverse = 1 / np.sum(r**2, axis=0)
            cube, radial = inverse * np.sqrt(inverse), moment @ r
            for channel, axis in enumerate(axes):
                seen, fifth = axis @ r, 3 * cube * inverse
                out[3:, channel] = fifth * seen * r - np.outer(axis, cube)
                outward = (5 * inverse * radial * seen - axis @ moment) * r
                out[:3, channel] = fifth * (outward - np.c_[moment, axis] @ [seen, radial])
        slopes = self._plain(slopes).reshape(6 * len(dipoles), -1)
        return (dipoles * [0, 0, 0, 1, 1, 1]).ravel() @ slopes, slopes

    def _plain(self, values: np.ndarray) -> np.ndarray:
        rows = values.reshape(np.prod(values.shape[:-1]), self.size)
        return rows - (rows @ self._background) @ self._background.T


def _inverse(slopes: np.ndarray, damping: float) -> np.ndarray:
    normal = slopes @ slopes.T
    sizes = np.sqrt(np.diag(normal)) + 1e-100
    scale = np.outer(sizes, sizes)
    return np.linalg.inv(normal / scale + max(damping, 1e-12) * np.eye(len(normal))) / scale
