"""A field at another height, or its other components, from one map of it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..annotations import checks_arguments
from ..pixels import checked_length
from ..results import Quantity
from . import quality
from .field_map import FieldLike, FieldMap, field_map
from .result import MAP, MapResult, Variables

# The section "transforms" of benchmarks/sources.py sets this share of the field.
MOST_EDGE_ERROR = 0.25
LEAST_COVERED = 0.3
_SMALLEST_GAIN = 0.02


@dataclass(frozen=True, eq=False)
class TransformedField(MapResult):
    """A field that was computed from a measured map.

    Attributes
    ----------
    field_ut
        The field, `(3, y, x)` or `(y, x)`.
    height_um
        Its height above the sensors.
    edge_error_ut
        Its typical doubt from what lies beyond the view.
    """

    field_ut: Annotated[np.ndarray, MAP]
    height_um: Annotated[float, Quantity("height")]
    edge_error_ut: Annotated[float, Quantity("doubt from the edges")]

    def _finding(self) -> str:
        low, high = np.nanmin(self.field_ut), np.nanmax(self.field_ut)
        return f"{low:.3g} to {high:.3g} µT, ± {self.edge_error_ut:.2g} from beyond the view"

    def _variables(self) -> Variables:
        dimensions = ("component", "y", "x")[-self.field_ut.ndim :]
        return {"field_ut": (dimensions, self.field_ut, {"units": "µT"})}


@checks_arguments
def vector_field(
    field_ut: FieldLike, pixel_um: ArrayLike | None = None, axis: ArrayLike | None = None
) -> TransformedField:
    """Bx, By and Bz from one projection, given that every source lies beneath the sensors.

    A projection does not fix their offsets. Bx and By are taken as zero at most of the view's rim.

    Parameters
    ----------
    field_ut, pixel_um, axis
        As for `current_density`. A vector's three components are made to agree.

    Returns
    -------
    TransformedField
        NaN where the map is.
    """
    field = field_map(field_ut, pixel_um, axis)
    outer = field.rim & (field.measured | ~field.measured[field.rim].any())
    vector_ut, other_ut = both_ut = _transformed(field, 0)
    both_ut[:, :2] -= np.median(both_ut[:, :2, outer], axis=-1)[..., None, None]
    missing_ut = np.mean(field.filled_ut - np.tensordot(field.axes, vector_ut, 1), axis=(1, 2))
    upright = field.axes[:, 2]
    vector_ut[2] += upright @ missing_ut / max(upright @ upright, quality.LEAST_UPRIGHT**2)
    other_ut[2] += np.mean(vector_ut[2] - other_ut[2])
    both_ut[..., ~field.measured] = np.nan
    return _result(field, both_ut, 0.0, np.tensordot(field.axes, vector_ut, 1))


@checks_arguments
def continue_upward(
    field_ut: FieldLike,
    pixel_um: ArrayLike | None = None,
    height_um: float | None = None,
    axis: ArrayLike | None = None,
) -> TransformedField:
    """The same components of the field, further from the sample.

    Parameters
    ----------
    field_ut, pixel_um, axis
        As for `current_density`. The axis only labels the result.
    height_um
        How far to rise above the sensors.

    Returns
    -------
    TransformedField
    """
    field = field_map(field_ut, pixel_um, axis)
    if height_um is None:
        raise ValueError("give height_um: how far to rise above the sensors")
    height_um = checked_length(height_um, "height_um")
    both_ut = np.where(field.gap_um <= height_um, _transformed(field, height_um), np.nan)
    return _result(field, np.squeeze(both_ut), height_um, field.filled_ut)


def _transformed(field: FieldMap, height_um: float) -> np.ndarray:
    """The field higher up, or else its vector: if it runs on beyond the view, and if it dies."""
    waves = field.waves(1)
    level_ut = np.median(field.filled_ut[:, field.rim], axis=1)[:, None, None]
    running = waves.extended((field.filled_ut - level_ut).astype(np.float32))
    fades = []
    for size, whole in zip(field.shape, waves.shape, strict=True):
        beyond = np.minimum(np.arange(whole) - size + 1, whole - np.arange(whole)).clip(0)
        fades.append(np.exp(-beyond / (0.2 * size), dtype=np.float32))
    spectra = waves.of(np.array([running, running * np.outer(*fades)]))
    if height_um:
        return waves.maps(spectra * np.float32(np.exp(-waves.k * height_um)))[waves.view] + level_ut
    gains = waves.along(field.axes)
    power = np.maximum(np.sum(np.abs(gains) ** 2, axis=0), _SMALLEST_GAIN**2)
    bz = np.sum(gains.conj() * spectra, axis=1, keepdims=True) / power
    return waves.maps(bz * waves.along(np.eye(3)))[waves.view]


def _result(
    field: FieldMap, both_ut: np.ndarray, height_um: float, implied_ut: np.ndarray
) -> TransformedField:
    found_ut, other_ut = both_ut
    size_ut = np.sqrt(np.mean(np.nanvar(found_ut, axis=(-2, -1))))
    error_ut = float(np.sqrt(np.nanmean((found_ut - other_ut) ** 2)))
    residual_ut = field.flattened(field.filled_ut - implied_ut)
    width_um = max(field.pixel_um)
    finest_um = quality.scales_um(field, field.filled_ut, 1.5 * field.noise_ut)[0]
    reason = quality.objection_to_map(field, field.noise_ut, 2 * width_um, not height_um)
    if np.mean(field.gap_um < 2 * width_um) < LEAST_COVERED:
        reason = "too little of the view is measured"
    if not reason and error_ut > MOST_EDGE_ERROR * size_ut:
        reason = "too much depends on the field beyond the view"
    return TransformedField(
        ok=not reason,
        reason=reason,
        explained=quality.explained(field, residual_ut, width_um),
        resolution_um=max(finest_um, height_um),
        measured=field,
        residual_ut=np.where(field.measured, residual_ut, np.nan),
        field_ut=found_ut,
        height_um=height_um,
        edge_error_ut=error_ut,
    )
