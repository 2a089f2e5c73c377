"""The current or magnetisation in a plane beneath the sensors."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..annotations import checks_arguments
from ..pixels import checked_length
from ..results import Quantity
from . import quality
from .field_map import FieldLike, FieldMap, checked_direction, field_map, in_words
from .inversion import invert
from .result import MAP, MapResult, Variables
from .sheet_fit import magnitude
from .sheet_verdict import objection

UT_PER_A_PER_M = 0.2 * np.pi  # µ₀/2
UA_PER_BOHR_PER_NM2 = 9.2740101
# Pixels finer than this share of the stand-off add nothing but time, and are binned.
_FINEST_PIXEL = 1 / 5
# The section "verdicts" of benchmarks/sources.py tests this share of the stand-off.
_BLURRED = 1.4


@dataclass(frozen=True, eq=False)
class SheetResult(MapResult):
    """A thin sheet of sources that explains a map.

    Attributes
    ----------
    standoff_um
        The sensors' height above the sheet.
    sharp_standoff_um
        The height at which sharp edges would be as blurred as the map is; NaN if it is too noisy.
    in_plane_ratio
        A vector map's Bx and By over those that its Bz implies, or else NaN.
    """

    standoff_um: Annotated[float, Quantity("assumed stand-off")]
    sharp_standoff_um: Annotated[float, Quantity("stand-off if edges are sharp")]
    in_plane_ratio: Annotated[float, Quantity("in-plane ratio", unit="")]

    def _assumed(self) -> list[str]:
        is_blurred = self.sharp_standoff_um > _BLURRED * self.standoff_um
        doubt = f" (if its edges are sharp, that is nearer {self.sharp_standoff_um:.2g} µm)"
        return [f"a stand-off of {self.standoff_um:g} µm" + doubt * is_blurred, *super()._assumed()]


@dataclass(frozen=True, eq=False)
class CurrentDensity(SheetResult):
    """The current in a thin sheet.

    Attributes
    ----------
    j_a_per_m
        Jx and Jy, `(2, y, x)`.
    """

    j_a_per_m: Annotated[np.ndarray, MAP]

    def current_ma(self, start_um: ArrayLike, end_um: ArrayLike) -> float:
        """The current across the line between two places (x, y), from its left to its right."""
        ends, pixel = np.array([start_um, end_um], float), np.array(self.measured.pixel_um)
        if ends.shape != (2, 2) or not self.measured.holds(ends):
            size = pixel * self.measured.shape[::-1]
            raise ValueError(f"a cut needs two places (x, y) in the view, of {size} µm")
        count = 4 * sum(self.measured.shape)
        places = np.linspace(ends[0] / pixel, ends[1] / pixel, 2 * count + 1)[1::2].T[::-1]
        jx, jy = (
            ndimage.map_coordinates(each, places, order=1, mode="nearest").mean()
            for each in self.j_a_per_m
        )
        dx, dy = ends[1] - ends[0]
        return float(1e-3 * (jx * dy - jy * dx))

    def _finding(self) -> str:
        # The stream function's range down a typical column, or along a typical row.
        jx, jy = self.j_a_per_m * np.reshape(self.measured.pixel_um[::-1], (2, 1, 1))
        ranges_ua = np.ptp(jx.cumsum(axis=0), axis=0), np.ptp(jy.cumsum(axis=1), axis=1)
        most_ma = 1e-3 * max(np.percentile(each, 90) for each in ranges_ua)
        return f"about {most_ma:.3g} mA, at up to {magnitude(self.j_a_per_m).max():.4g} A/m"

    def _variables(self) -> Variables:
        parts = zip(("jx_a_per_m", "jy_a_per_m"), self.j_a_per_m, strict=True)
        return {name: (("y", "x"), part, {"units": "A/m"}) for name, part in parts}


@dataclass(frozen=True, eq=False)
class Magnetisation(SheetResult):
    """The magnetisation of a thin sheet.

    Attributes
    ----------
    mub_per_nm2
        The moment for each area, `(y, x)`.
    direction
        The unit vector that it lies along.
    """

    mub_per_nm2: Annotated[np.ndarray, MAP]
    direction: Annotated[np.ndarray, Quantity(("direction x", "direction y", "direction z"), "")]

    def _finding(self) -> str:
        low, high = np.percentile(self.mub_per_nm2, (0.5, 99.5))
        return (
            f"{low:.3g} to {high:.3g} µB/nm² along {in_words(self.direction)}, from zero at the rim"
        )

    def _variables(self) -> Variables:
        moment = ("y", "x"), self.mub_per_nm2, {"units": "µB/nm²"}
        return {"mub_per_nm2": moment, "direction": ("component", self.direction)}


@checks_arguments
def current_density(
    field_ut: FieldLike,
    pixel_um: ArrayLike | None = None,
    standoff_um: float | None = None,
    axis: ArrayLike | None = None,
) -> CurrentDensity:
    """The current in a thin sheet beneath the sensors, from its field. It may leave the view.

    Parameters
    ----------
    field_ut
        A vector `(3, y, x)` or a projection `(y, x)`, NaN where unknown. Columns are +x and rows
        are +y. Or a wide-field run's result or maps, which bring the other arguments with them.
    pixel_um
        The side of a pixel, or its sides along x and y.
    standoff_um
        The sensors' height above the sheet.
    axis
        The direction of a projection; by default z.

    Returns
    -------
    CurrentDensity
    """
    field = field_map(field_ut, pixel_um, axis, standoff_um)
    source_ut, report = _reconstruct(field, None)
    return CurrentDensity(**report, j_a_per_m=source_ut / UT_PER_A_PER_M)


@checks_arguments
def magnetisation(
    field_ut: FieldLike,
    pixel_um: ArrayLike | None = None,
    standoff_um: float | None = None,
    axis: ArrayLike | None = None,
    direction: ArrayLike = (0, 0, 1),
) -> Magnetisation:
    """The magnetisation of a thin sheet, taken as zero at most of the view's rim.

    Parameters
    ----------
    field_ut, pixel_um, standoff_um, axis
        As for `current_density`.
    direction
        The direction of the moments, which is the same everywhere but for its sign.

    Returns
    -------
    Magnetisation
    """
    field = field_map(field_ut, pixel_um, axis, standoff_um)
    unit = checked_direction(direction, "direction")
    (source_ut_um,), report = _reconstruct(field, unit)
    moment = source_ut_um / UT_PER_A_PER_M / UA_PER_BOHR_PER_NM2
    return Magnetisation(**report, mub_per_nm2=moment, direction=unit)


def _reconstruct(field: FieldMap, direction: np.ndarray | None) -> tuple[np.ndarray, dict]:
    """The source times µ₀/2, and the fields of a `SheetResult`."""
    standoff_um = checked_length(field.standoff_um, "standoff_um")
    if standoff_um > field.side_um:
        raise ValueError(f"a stand-off of {standoff_um:g} µm is more than the view: is it in µm?")
    side = int(np.clip(_FINEST_PIXEL * standoff_um / max(field.pixel_um), 1, min(field.shape) / 8))
    coarse = field.binned(side)
    sheet = invert(coarse, standoff_um, direction)
    noise_ut = quality.effective_noise_ut(coarse, sheet.residual_ut, standoff_um / 3)
    explained = quality.explained(coarse, sheet.residual_ut, standoff_um / 3)
    reason = objection(coarse, sheet, direction, noise_ut, explained)
    resolution_um, depths_um = quality.scales_um(coarse, sheet.fitted_ut, noise_ut)
    source = sheet.source_ut * (1 if direction is None else coarse.pixel_um[0])
    model_ut = _unbinned(coarse.filled_ut - sheet.residual_ut, side, field.shape)
    return _unbinned(source, side, field.shape), {
        "ok": not reason,
        "reason": reason,
        "explained": explained,
        "resolution_um": resolution_um,
        "measured": field,
        "residual_ut": field.values_ut - model_ut,
        "standoff_um": standoff_um,
        "sharp_standoff_um": float(depths_um[int(direction is not None)]),
        "in_plane_ratio": quality.in_plane_ratio(coarse),
    }


def _unbinned(values: np.ndarray, side: int, shape: tuple[int, int]) -> np.ndarray:
    zoomed = ndimage.zoom(values, (1, side, side), order=1, mode="nearest", grid_mode=True)
    return np.asarray(zoomed)[:, : shape[0], : shape[1]]
