"""A checked map of field, and what every analysis asks of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..pixels import checked_length, nearest_true
from .background import Background
from .fourier import Waves
from .stripes import row_offsets, spread

if TYPE_CHECKING:
    from ..nv.cube import CubeMaps
    from ..nv.frames import WidefieldResult

FieldLike: TypeAlias = "ArrayLike | CubeMaps | WidefieldResult"
LEAST_SIDE, MOST_PIXELS = 8, 4096**2
# No model here is exact to less than this share of a map's span.
_LEAST_NOISE = 1e-6


@dataclass(frozen=True, eq=False)
class FieldMap:
    """Fields `(channel, y, x)` along the unit vectors `axes`; NaN where nothing was measured.

    Columns are +x and rows +y, with the first pixel's centre at zero. `pixel_um` is (x, y).
    """

    values_ut: np.ndarray
    axes: np.ndarray
    pixel_um: tuple[float, float]
    standoff_um: float | None = None
    #: The typical offset of a row or column that was removed, and of one that could not be.
    stripes_ut: float = 0.0
    stripes_left_ut: float = 0.0
    #: The axes of `values_ut` along which the removed offsets run.
    striped: frozenset[int] = frozenset()

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.values_ut.shape[1], self.values_ut.shape[2]

    @property
    def side_um(self) -> float:
        """The view's shorter side."""
        return min(self.shape[1] * self.pixel_um[0], self.shape[0] * self.pixel_um[1])

    @cached_property
    def measured(self) -> np.ndarray:
        """True at the pixels that hold every channel."""
        return np.isfinite(self.values_ut.sum(axis=0))

    @cached_property
    def gap_um(self) -> np.ndarray:
        """How far each pixel lies from a measured one."""
        return np.asarray(ndimage.distance_transform_edt(~self.measured, self.pixel_um[::-1]))

    @cached_property
    def filled_ut(self) -> np.ndarray:
        """The values, with gaps bridged smoothly."""
        if self.measured.all():
            return self.values_ut
        filled = self.values_ut[:, *nearest_true(self.measured)[1]]
        for reach in np.geomspace(max(self.gap_um.max() / min(self.pixel_um), 1), 1, 8):
            mean = ndimage.uniform_filter(filled, 2 * round(reach) + 1, axes=(1, 2))
            filled = np.where(self.measured, filled, mean)
        return filled

    @cached_property
    def despiked_ut(self) -> np.ndarray:
        """The filled values without lone wild pixels, for starting values."""
        return ndimage.median_filter(self.filled_ut, (1, 3, 3), mode="mirror")

    @cached_property
    def noise_ut(self) -> float:
        """The noise of one pixel, from the finest differences, which sources hardly reach."""
        finest = np.diff(np.diff(self.values_ut, 2, axis=1), 2, axis=2) / 6
        if np.isfinite(finest).sum() < LEAST_SIDE**2:  # Too few measured pixels touch.
            finest = (self.values_ut - self.despiked_ut)[:, self.measured]
            finest = finest[finest != 0] if finest.any() else finest
        return max(spread(finest[np.isfinite(finest)]), self.least_ut)

    @cached_property
    def least_ut(self) -> float:
        """The smallest difference that means anything, even in a map without noise."""
        return _LEAST_NOISE * (float(np.ptp(self.filled_ut, axis=(1, 2)).max()) or 1)

    @cached_property
    def level_ut(self) -> np.ndarray:
        """The planes that most of each channel lies near."""
        near, planes = self.measured, np.zeros_like(self.values_ut)
        for _ in range(4):
            planes += Background(near, 1).of(self.despiked_ut - planes)
            misses = np.abs(self.despiked_ut - planes).sum(axis=0)
            near = self.measured & (misses <= np.percentile(misses[self.measured], 60))
        return planes

    @cached_property
    def rim(self) -> np.ndarray:
        """True in the outer tenth of the view, where there are fewest sources."""
        rows, columns = (max(size // 10, 1) for size in self.shape)
        outer = np.ones(self.shape, bool)
        outer[rows:-rows, columns:-columns] = False
        return outer

    def waves(self, margin_share: float) -> Waves:
        """Those of this view, made larger by a share."""
        return Waves(self.shape, self.pixel_um, np.multiply(margin_share, self.shape))

    def flattened(self, values: np.ndarray, degree: int = 1) -> np.ndarray:
        """Maps less the polynomials that fit them best, and zero where nothing was measured."""
        return Background(self.measured, degree).removed(values)

    def holds(self, places_um: np.ndarray) -> bool:
        """Whether places (x, y) lie in the view."""
        size = np.array(self.shape[::-1])
        return bool(np.all(np.abs(places_um / self.pixel_um - (size - 1) / 2) <= size / 1.999))

    def window(self, place_um: np.ndarray, reach_um: float) -> tuple[slice, slice]:
        """The rows and columns within reach of a place (x, y), or else the nearest few."""
        size = np.array(self.shape[::-1])
        low, high = ((place_um + each) / self.pixel_um + 0.5 for each in (-reach_um, reach_um))
        low = np.clip(low, 0, size - LEAST_SIDE).astype(int)
        high = np.clip(high + 1, low + LEAST_SIDE, size).astype(int)
        return slice(low[1], high[1]), slice(low[0], high[0])

    def without_spikes(self) -> Self:
        """Hot pixels stand far further from their neighbours than those do from each other."""
        span_ut = ndimage.morphological_gradient(self.despiked_ut, (1, 5, 5))
        is_wild = np.abs(self.values_ut - self.despiked_ut) > 6 * self.noise_ut + 3 * span_ut
        values_ut = np.where(is_wild, np.nan, self.values_ut)
        return replace(self, values_ut=values_ut) if is_wild.any() else self

    def without_stripes(self) -> Self:
        """Without any offsets that differ from row to row, or from column to column."""
        found = replace(self, values_ut=self.values_ut.copy())
        for axis, planes in ((2, found.values_ut), (1, found.values_ut.mT)):
            offsets, left_ut = zip(
                *(row_offsets(each, self.noise_ut) for each in planes), strict=True
            )
            planes -= np.array(offsets)[..., None]
            found = replace(found, stripes_left_ut=max(found.stripes_left_ut, *left_ut))
            if size_ut := float(np.std(offsets, axis=1).max()):
                size_ut = max(found.stripes_ut, size_ut)
                found = replace(found, stripes_ut=size_ut, striped=found.striped | {axis})
        return found if found.striped or found.stripes_left_ut else self

    def smoothed(self, values: np.ndarray, width_um: float) -> tuple[np.ndarray, float]:
        """Maps `(channel, y, x)` under a Gaussian, and the share of white noise that it leaves."""
        widths = [width_um / side for side in self.pixel_um[::-1]]
        smooth = ndimage.gaussian_filter(
            np.where(self.measured, values, 0), [0, *widths], mode="constant"
        )
        kernels = (ndimage.gaussian_filter1d(np.eye(1, 4001, 2000)[0], each) for each in widths)
        gain = np.prod([np.linalg.norm(each) for each in kernels]) * np.sqrt(self.measured.mean())
        return smooth, float(gain)

    def binned(self, side: int) -> Self:
        """The means of squares of pixels. One that is not half measured is not measured."""
        if side == 1:
            return self
        rows, columns = (-(-size // side) for size in self.shape)
        extra = [(0, 0), *((0, -size % side) for size in self.shape)]
        values, measured = (
            np.pad(each, extra, constant_values=np.nan).reshape(-1, rows, side, columns, side)
            for each in (self.filled_ut, 1.0 * self.measured[None])
        )
        enough = measured.mean(axis=(2, 4)) >= min(0.5, self.measured.mean())
        values = np.where(enough, values.mean(axis=(2, 4)), np.nan)
        pixel_um = side * self.pixel_um[0], side * self.pixel_um[1]
        return replace(self, values_ut=values, pixel_um=pixel_um)


def checked_direction(vector: ArrayLike, name: str) -> np.ndarray:
    """A direction of any length, as a unit vector."""
    values = np.asarray(vector, float)
    if values.shape != (3,) or not (np.isfinite(values).all() and values.any()):
        raise ValueError(f"{name} must be three finite components, not all zero: {vector}")
    return values / np.linalg.norm(values)


def in_words(direction: np.ndarray, decimals: int = 2) -> str:
    """Such as "(0, 0.82, 0.58)"."""
    return "({:g}, {:g}, {:g})".format(*direction.round(decimals) + 0)


def field_map(
    field_ut: FieldLike,
    pixel_um: ArrayLike | None,
    axis: ArrayLike | None = None,
    standoff_um: float | None = None,
    keep_stripes: bool = False,
) -> FieldMap:
    """A map from an array, a cube's maps or a wide-field result. What is given overrides theirs."""
    maps = cast("CubeMaps", getattr(field_ut, "maps", field_ut))
    if hasattr(maps, "lab_axis"):
        field_ut, axis = maps.sample_field_ut, maps.lab_axis() if axis is None else axis
        pixel_um = maps.geometry.pixel_um if pixel_um is None else pixel_um
        standoff_um = maps.geometry.standoff_um if standoff_um is None else standoff_um
    given = np.ma.asarray(field_ut)
    if not (shape := given.shape):
        raise ValueError(f"give a map, such as `lab.maps(run)`, not {field_ut!r}")
    if len(shape) < 2 or shape[:-2] not in ((), (3,)) or given.dtype.kind == "c":
        raise ValueError(f"field_ut must be real, and (3, y, x) or (y, x), not {shape}")
    if min(shape[-2:]) < LEAST_SIDE or shape[-2] * shape[-1] > MOST_PIXELS:
        raise ValueError(
            f"a map needs {LEAST_SIDE} pixels a side and at most {MOST_PIXELS} in all, "
            f"not {shape[-2:]}"
        )
    if len(shape) == 3 and axis is not None:
        raise ValueError("axis is for a single projection (y, x), and this field is a vector")
    along = checked_direction((0, 0, 1) if axis is None else axis, "axis")
    values = np.ma.masked_invalid(given.astype(float)).filled(np.nan)
    sides = np.asarray(pixel_um)
    x_um, y_um = sides if sides.shape == (2,) else (pixel_um, pixel_um)
    found = FieldMap(
        values.reshape(-1, *shape[-2:]),
        np.eye(3) if len(shape) == 3 else along[None],
        (checked_length(x_um, "pixel_um"), checked_length(y_um, "pixel_um")),
        None if standoff_um is None else checked_length(standoff_um, "standoff_um"),
    )
    if (count := found.measured.sum()) < LEAST_SIDE**2 / 2:
        raise ValueError(f"only {count} pixels of the map are measured and trusted")
    return (found if keep_stripes else found.without_stripes()).without_spikes()
