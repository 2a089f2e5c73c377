"""Spots in a confocal image."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..fitting import finite_columns
from ..results import HIDDEN, HIDDEN_SIGNAL, Quantity
from .dips import FWHM_PER_SIGMA
from .trace import Finding, finding, no_values, require

_MIN_SPOT_SIGMAS = 6.0  # The pulsed benchmark's empty images set it.
_MIN_ROUNDNESS = 0.2  # the ratio of a spot's two curvatures; ridges and edges have less
_MIN_PROMINENCE = 0.6  # of a spot's height to its surroundings; less is the texture of a structure
_FEWEST_PIXELS = 5  # along a side
_PASSED = np.sqrt(2 / np.pi)  # of a pixel's noise, in the response, times σ


@dataclass(frozen=True, kw_only=True)
class Spots(Finding):
    """The spots in an image, brightest first.

    Attributes
    ----------
    count
        How many were found.
    fwhm_um
        Their typical full width.
    x_um, y_um
        The position of each.
    rows, columns
        The same in pixels, from 0.
    heights
        The height of each above its surroundings.
    """

    count: Annotated[int, Quantity("spots")] = 0
    fwhm_um: Annotated[float, Quantity("spot FWHM")] = np.nan
    x_um: Annotated[np.ndarray, HIDDEN] = field(default_factory=no_values)
    y_um: Annotated[np.ndarray, HIDDEN] = field(default_factory=no_values)
    rows: Annotated[np.ndarray, HIDDEN] = field(default_factory=no_values)
    columns: Annotated[np.ndarray, HIDDEN] = field(default_factory=no_values)
    heights: Annotated[np.ndarray, HIDDEN_SIGNAL] = field(default_factory=no_values)
    _sought = "spots"

    def _answer(self) -> str:
        which = "One spot" if self.count == 1 else f"{self.count} spots, the brightest"
        pixel = f"{which} at row {self.rows[0]:.1f}, column {self.columns[0]:.1f}"
        place = f"{which} at x {self.x_um[0]:.3f} µm, y {self.y_um[0]:.3f} µm"
        return place if np.isfinite(self.x_um[0]) else pixel


@finding
def find_spots(
    image: ArrayLike, x_um: ArrayLike | None = None, y_um: ArrayLike | None = None
) -> Spots:
    """Find the round spots of an image, whatever their size and the background.

    Parameters
    ----------
    image
        The counts, as (y, x). Pixels that were not measured are NaN.
    x_um, y_um
        The positions of the columns and of the rows. Without them the spots' are NaN.

    Returns
    -------
    Spots
        Their positions are finer than a pixel. Ridges, edges and single hot pixels are left out.
    """
    image = np.asarray(image, dtype=float)
    if image.ndim != 2:
        raise ValueError(f"the image must have rows and columns, not the shape {image.shape}")
    y_um, x_um = (
        np.full(size, np.nan) if axis is None else np.asarray(axis, dtype=float)
        for axis, size in zip((y_um, x_um), image.shape, strict=True)
    )
    if (y_um.size, x_um.size) != image.shape:
        raise ValueError(f"x_um and y_um must suit an image of shape {image.shape}")
    known = np.isfinite(image)
    across = min(known.any(axis=0).sum(), known.any(axis=1).sum())
    require(across >= _FEWEST_PIXELS, f"the image is under {_FEWEST_PIXELS} pixels across")
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    image = _without_hot_pixels(image[tuple(np.asarray(nearest))])
    sigma = _spot_size(image)
    rows, columns, heights = _peaks(image, sigma, known)
    require(heights.size > 0, "none stands out from the noise and the background")
    pixel_um = float(np.sqrt(abs(np.diff(x_um).mean() * np.diff(y_um).mean())))
    return Spots(
        ok=True,
        count=heights.size,
        fwhm_um=FWHM_PER_SIGMA * sigma * pixel_um,
        x_um=np.interp(columns, np.arange(x_um.size), x_um),
        y_um=np.interp(rows, np.arange(y_um.size), y_um),
        rows=rows,
        columns=columns,
        heights=heights,
    )


def as_image(x_um: ArrayLike, y_um: ArrayLike, signal: ArrayLike) -> tuple[np.ndarray, ...]:
    """A scan's rows, one a pixel, as the image and the positions of its columns and rows."""
    x_um, y_um, signal = finite_columns(x_um=x_um, y_um=y_um, signal=signal)
    (xs, columns), (ys, rows) = (np.unique(each, return_inverse=True) for each in (x_um, y_um))
    if xs.size * ys.size > 10 * signal.size + 10_000:
        raise ValueError("the positions do not lie on a grid")
    image = np.full((ys.size, xs.size), np.nan)
    image[rows, columns] = signal
    return image, xs, ys


def _noise_variance(image: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Of pixels around this `mean`: shot noise of any scale, and no less than the usual pixel's."""
    rough = np.diff(np.diff(image, 2, axis=0), 2, axis=1) ** 2 / 36
    usual = np.mean(rough[rough <= np.quantile(rough, 0.9)]) / 0.623  # as for Gaussian noise
    usual = max(usual, (1e-6 * np.ptp(image)) ** 2, 1e-300)
    level = max(np.median(mean), 0.3 * mean.mean())
    if image.min() < 0 or level <= 0:
        return np.full(image.shape, usual)
    # Where most pixels are empty, the smallest signal is one photon.
    photon = image[image > 0].min() if np.mean(image == 0) > 0.05 else 0.0
    return np.maximum(np.maximum(usual / level, photon) * np.maximum(mean, level), photon**2 / 4)


def _without_hot_pixels(image: np.ndarray) -> np.ndarray:
    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], dtype=bool)
    highest = ndimage.maximum_filter(image, footprint=ring, mode="mirror")
    usual = ndimage.median_filter(image, 5)
    noise = np.sqrt(_noise_variance(image, usual))
    return np.where(image - usual > np.maximum(6 * (highest - usual), 5 * noise), usual, image)


def _response(image: np.ndarray, sigma: float) -> np.ndarray:
    """The height of a spot of this size at each pixel, on a background that may slope."""
    return -2 * sigma**2 * ndimage.gaussian_laplace(image - np.median(image), sigma, truncate=5)


def _spot_size(image: np.ndarray) -> float:
    """The σ in pixels of the spot that stands highest above the noise that its size lets pass."""
    sigmas = np.geomspace(0.8, max(min(min(image.shape) / 5, 16), 1), 14)
    noise = np.sqrt(_noise_variance(image, ndimage.uniform_filter(image, 3)))
    tops = [np.max(_response(image, sigma) - 3 * _PASSED * noise / sigma) for sigma in sigmas]
    return float(sigmas[np.argmax(tops)])


def _peaks(image: np.ndarray, sigma: float, known: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rows, columns and heights, the brightest first."""
    response, smooth = _response(image, sigma), ndimage.gaussian_filter(image, sigma)
    noise = _PASSED / sigma * np.sqrt(_noise_variance(image, smooth))
    slopes = np.gradient(smooth)
    (across, twist), (_, along) = np.gradient(slopes[0]), np.gradient(slopes[1])
    mean, split = -(across + along) / 2, np.hypot((across - along) / 2, twist)
    is_spot = (
        (response == ndimage.maximum_filter(response, 2 * round(sigma) + 1))
        & (response > _MIN_SPOT_SIGMAS * noise)
        & (mean - split > _MIN_ROUNDNESS * (mean + split))
        & (response > _MIN_PROMINENCE * (smooth - response / 2 - image.min()))
        & ndimage.binary_erosion(known)
    )
    rows, columns = np.nonzero(is_spot)
    top = response[rows, columns]

    def shift(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return (after - before) / (2 * (2 * top - before - after) + 1e-300)

    order = np.argsort(-(smooth[rows, columns] + top / 2))
    return (
        (rows + shift(response[rows - 1, columns], response[rows + 1, columns]))[order],
        (columns + shift(response[rows, columns - 1], response[rows, columns + 1]))[order],
        top[order],
    )
