"""Which of a field's 48 images is the true one, from how it moves when the coils are stepped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from .. import nv
from .hamiltonian import GAMMA_MHZ_PER_MT, HYPERFINE_OFFSETS_MHZ
from .orientation import rotation_to_lab
from .result import FieldEstimate
from .sweeps import average_points
from .symmetry import (
    CLEAR_LEAD,
    OPERATIONS,
    RESOLVED,
    axis_order,
    images_mt,
    lead_of_best,
    lead_of_nearest,
    sorted_image_mt,
)

Estimate = TypeVar("Estimate", bound=FieldEstimate)
Rows = Mapping[str, Any]

#: The stream that holds the points of the steps.
STREAM = "coil_steps"
#: The columns that say where the coils stood.
COIL_COLUMNS = ("coil_x_mt", "coil_y_mt", "coil_z_mt")
#: The coils are read where they stood, at two steps, and where they stood again.
VISITS = 4
# An expected field that leads by less than this is checked, where there are coils. Typed values
# are rough. After a calibration, or a moment ago in a track, any surprise is a real change.
SURE_LEAD_IF_TYPED, SURE_LEAD_IF_MEASURED = 5.0, 20.0
# Coils that were never calibrated may miss by this share of a step, in strength or direction.
COIL_SLACK = 0.2
# No symmetry leaves a step of these proportions as it is.
_PROPORTIONS = np.array([1.0, 2.0, 3.0]) / 3
_STEP_HALF_WIDTHS, _FLANK_HALF_WIDTHS, _SPACING_HALF_WIDTHS = 3.0, 2.0, 1.0
_LEAST_USEFUL_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class LabFrame:
    """What a run knows of the field to expect, the diamond's orientation, and the coils.

    `coil_matrix` takes the coils' settings to the crystal's frame, and is None if there are none
    to step. `error_deg` is that of a calibrated `rotation`, and None if it was only named.
    """

    bias_mt: Any
    rotation: np.ndarray | None
    error_deg: float | None
    coil_matrix: np.ndarray | None

    @classmethod
    def from_settings(cls, settings: Rows) -> Self:
        """From those of a run, whose `coil_matrix` is in the laboratory's frame."""
        orientation, matrix = settings.get("orientation"), settings.get("coil_matrix")
        rotation = None if orientation is None else rotation_to_lab(orientation)
        if matrix is not None:
            matrix = np.array(matrix) if rotation is None else rotation.T @ matrix
        return cls(settings.get("bias_mt"), rotation, settings.get("orientation_error_deg"), matrix)

    @property
    def can_step(self) -> bool:
        """Whether there are coils, and a wish for signed components to step them for."""
        wanted = self.bias_mt is not None or self.rotation is not None
        return wanted and self.coil_matrix is not None

    def needs_steps(self, estimate: FieldEstimate) -> bool:
        """Whether the order and signs of a field are in a doubt that the coils could settle."""
        if not (self.can_step and estimate.ok) or estimate.symmetry == "range":
            return False
        return not self._expects(estimate.field_mt, estimate.field_errors_mt.max())

    def bias_after(self, rows: Rows | None) -> Any:
        """The field that any steps found, unless the bias said as much; or else the bias."""
        field_mt = self.stepped_field(rows)
        return self.bias_mt if field_mt is None or self._expects(field_mt, 0.0) else field_mt

    def stepped_field(self, rows: Rows | None) -> np.ndarray | None:
        """The true image of the field, from the rows of one round of steps, if they prove it."""
        if not rows or self.coil_matrix is None or rows["visit"][-1] < VISITS - 1:
            return None
        estimates, coils_mt, time_s = fields_by_visit(rows)
        if not all(each.ok for each in estimates):
            return None
        first_mt, *stepped_mt, last_mt = (sorted_image_mt(each.field_mt) for each in estimates)
        error_mt = float(np.hypot.reduce([each.field_errors_mt.max() for each in estimates]))
        # The field may drift meanwhile, as it does in a track.
        elapsed = (time_s[1:-1, None] - time_s[0]) / (time_s[-1] - time_s[0])
        steps_mt = (coils_mt[1:-1] - coils_mt[0]) @ self.coil_matrix.T
        expected_mt = images_mt(first_mt + elapsed * (last_mt - first_mt)) + steps_mt[:, None]
        misses = sorted_image_mt(expected_mt) - np.array(stepped_mt)[:, None]
        misses_mt, images = np.linalg.norm(misses, axis=(0, 2)), images_mt(last_mt)
        fits = misses_mt.min() < COIL_SLACK * np.linalg.norm(steps_mt)
        leads = lead_of_best(images, misses_mt, error_mt) > CLEAR_LEAD
        return images[np.argmin(misses_mt)] if fits and leads else None

    def oriented(self, estimate: Estimate, rows: Rows | None = None) -> Estimate:
        """The estimate in the image that any steps prove, and with its laboratory components."""
        if rows and self.needs_steps(estimate):
            estimate = _in_image_nearest(estimate, self.stepped_field(rows))
        if not (estimate.ok and estimate.symmetry in RESOLVED):
            return estimate
        return replace(estimate, **self.in_lab(estimate.field_mt, estimate.field_covariance_mt2))

    def in_lab(self, field_mt: np.ndarray, covariance_mt2: np.ndarray) -> dict[str, Any]:
        """A result's laboratory components with errors that include the orientation's, if any."""
        if self.rotation is None:
            return {}
        lab_mt = self.rotation @ field_mt
        turned_mt2 = np.radians(self.error_deg or 0) ** 2 * (lab_mt @ lab_mt - lab_mt**2)
        variances_mt2 = np.diag(self.rotation @ covariance_mt2 @ self.rotation.T) + turned_mt2
        return {"lab_field_mt": lab_mt, "lab_field_errors_mt": np.sqrt(variances_mt2)}

    def _expects(self, field_mt: np.ndarray, error_mt: float) -> bool:
        sure = SURE_LEAD_IF_TYPED if self.error_deg is None else SURE_LEAD_IF_MEASURED
        return self.bias_mt is not None and lead_of_nearest(field_mt, self.bias_mt, error_mt) > sure


def oriented(estimate: Estimate, streams: Mapping[str, Rows], settings: Rows) -> Estimate:
    """`LabFrame.oriented`, given the streams and settings of a run."""
    return LabFrame.from_settings(settings).oriented(estimate, streams.get(STREAM))


def fields_by_visit(rows: Rows, **known: Any) -> tuple[list[FieldEstimate], np.ndarray, np.ndarray]:
    """At each setting of the coils in turn: the field, the setting, and the mean time."""
    visits = np.split(np.arange(len(rows["visit"])), np.flatnonzero(np.diff(rows["visit"])) + 1)
    points = (average_points(rows["freq_mhz"][at], rows["signal"][at]) for at in visits)
    return (
        [nv.estimate_field(*each, **known) for each in points],
        np.array([[rows[key][at[0]] for key in COIL_COLUMNS] for at in visits]),
        np.array([rows["lab_time_s"][at].mean() for at in visits]),
    )


def choose_steps(
    estimate: FieldEstimate, coil_matrix: np.ndarray, largest_mt: float, room_mt: np.ndarray
) -> np.ndarray:
    """The two steps of the coils that best tell images apart, or none if there is no room.

    `room_mt` is how far each coil can go `(3, 2)`, down and up.
    """
    size_mt = min(largest_mt, _STEP_HALF_WIDTHS * estimate.hwhm_mhz / GAMMA_MHZ_PER_MT)
    directions = images_mt(_PROPORTIONS)
    steps_mt = np.linalg.solve(coil_matrix, directions.T).T
    steps_mt *= size_mt / np.abs(steps_mt).max(axis=1, keepdims=True)
    fit = np.all((room_mt[:, 0] <= steps_mt) & (steps_mt <= room_mt[:, 1]), axis=1)
    if fit.sum() < 2:
        return np.empty((0, 3))
    moved = np.sum((images_mt(directions[fit]) - directions[fit, None])[:, 1:] ** 2, axis=-1)
    return steps_mt[fit][[0, np.argmax((moved[0] + moved).min(axis=1))]]


def frequencies_around(estimate: FieldEstimate, reach_mt: float, is_swept: bool) -> np.ndarray:
    """Frequencies that cover the lines, wherever such a step takes them.

    A source that `is_swept` by hardware plays the gaps too in less time than it loads a list.
    """
    reach_mhz = GAMMA_MHZ_PER_MT * reach_mt + max(HYPERFINE_OFFSETS_MHZ[estimate.hyperfine])
    reach_mhz += _FLANK_HALF_WIDTHS * estimate.hwhm_mhz
    low_mhz, high_mhz = estimate.centres_mhz[[0, -1]] + (-reach_mhz, reach_mhz)
    freq_mhz = np.arange(low_mhz, high_mhz, _SPACING_HALF_WIDTHS * estimate.hwhm_mhz)
    is_near = np.abs(freq_mhz[:, None] - estimate.centres_mhz).min(axis=1) < reach_mhz
    return freq_mhz if is_swept and is_near.mean() > _LEAST_USEFUL_SHARE else freq_mhz[is_near]


def _in_image_nearest(estimate: Estimate, stepped_mt: np.ndarray | None) -> Estimate:
    """Steps that fail leave the image as it was, with whatever claim the bias gave it."""
    field_mt, error_mt = estimate.field_mt, estimate.field_errors_mt.max()
    if stepped_mt is None or lead_of_nearest(field_mt, stepped_mt, error_mt) < CLEAR_LEAD:
        return estimate
    operation = OPERATIONS[np.argmax(images_mt(field_mt) @ stepped_mt)]
    return replace(
        estimate,
        field_mt=operation @ field_mt,
        field_covariance_mt2=operation @ estimate.field_covariance_mt2 @ operation.T,
        strain_mhz=axis_order(operation) @ estimate.strain_mhz,
        strain_errors_mhz=axis_order(operation) @ estimate.strain_errors_mhz,
        symmetry="coils",
    )
