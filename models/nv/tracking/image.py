"""Keep a track's components in their true order and signs, or know that they may not be."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..belief import FIELD, SPLITTING, Belief
from ..coil_steps import SURE_LEAD_IF_MEASURED, SURE_LEAD_IF_TYPED, LabFrame, Rows
from ..hamiltonian import AXES, centres_mhz
from ..result import FieldEstimate
from ..symmetry import CLEAR_LEAD, RESOLVED, Symmetry, lead_of_nearest, nearest_image_mt
from .updates import Update

# A field that comes within so many σ of a mirror image of itself may have become it. The coils
# are asked once the two are this far apart again, so that the lines have parted.
TOUCHING_SIGMAS, PARTED_MT = 5.0, 0.7


class TrackedImage:
    """Which image of the field a track reports. While `doubted` is set, step the coils."""

    def __init__(self, frame: LabFrame) -> None:
        self.frame, self._can_step = frame, frame.can_step
        self.symmetry: Symmetry = "sorted"
        self._last_mt: np.ndarray | None = None
        #: The lines to step the coils at, if that is needed now.
        self.doubted: FieldEstimate | None = None
        #: Why later components may not go with earlier ones; empty if they do.
        self.objection = ""
        self._found: FieldEstimate | None = None
        self._proven_mt: np.ndarray | None = None
        self._has_touched = False

    def find(self, found: FieldEstimate, time_s: float) -> None:
        """Take in what a search found, at first or after a jump."""
        lead = partial(lead_of_nearest, found.field_mt, error_mt=found.field_errors_mt.max())
        self._found, self.doubted = found, None
        if self._last_mt is None:
            self._last_mt, self.symmetry = found.field_mt, found.symmetry
            self.doubted = found if self.frame.needs_steps(found) else None
        elif self._proven_mt is None:
            if lead(self._last_mt) < CLEAR_LEAD and self.symmetry != "unresolved":
                self._lose(f"the jump before {time_s:.4g} s")
            if lead(self._last_mt) < SURE_LEAD_IF_MEASURED and self._can_step:
                self.doubted = found
        # A moving field slips the lock during the steps, which must not lead to steps for ever.
        elif lead(self._proven_mt) < SURE_LEAD_IF_TYPED:
            self._lose(f"the jump before {time_s:.4g} s")
            self.doubted = found

    def resolve(self, rows: Rows | None) -> None:
        """Take in the rows of the steps. If those fail, no later ones could mend the track."""
        self._proven_mt, self.doubted = self.frame.stepped_field(rows), None
        self._can_step = self._proven_mt is not None

    def read(self, time_s: float, belief: Belief) -> Update:
        """The update that a lock believes in, with any laboratory components."""
        if self._proven_mt is not None:
            self._last_mt, self.symmetry, self.objection = self._proven_mt, "coils", ""
            self._proven_mt, self._has_touched = None, False
        assert self._last_mt is not None
        assert self._found is not None
        update = _field_update(time_s, belief, last_mt := self._last_mt)
        self._last_mt = field_mt = update.field_mt
        if self.symmetry not in RESOLVED and not self._has_touched:
            return update
        x, y, z = sorted(map(abs, field_mt.tolist()))
        mirror_mt = min(2 * x, math.sqrt(2) * min(y - x, z - y))
        blur_mt = TOUCHING_SIGMAS * update.field_errors_mt.max() + math.dist(field_mt, last_mt)
        if mirror_mt < blur_mt and not self._has_touched:
            self._has_touched = True
            self._lose(f"lines met at {time_s:.4g} s")
        elif self._has_touched and self._can_step and mirror_mt > max(PARTED_MT, 2 * blur_mt):
            self.doubted = replace(self._found, centres_mhz=centres_mhz(field_mt, update.d_mhz))
        if self.symmetry not in RESOLVED:
            return update
        return update._replace(**self.frame.in_lab(field_mt, np.diag(update.field_errors_mt**2)))

    def _lose(self, event: str) -> None:
        self.symmetry = "unresolved"
        self.objection = self.objection or (
            f"the order and signs of the components are unresolved since {event}, "
            "and may differ from those before"
        )


def _field_update(time_s: float, belief: Belief, last_mt: np.ndarray) -> Update:
    """The vector field, ordered and signed like the last one.

    Lines that meet and part again do not show whether they crossed, so they cannot follow a
    component through zero or through another's size.
    """
    field_mt, covariance = belief.values[FIELD], belief.covariance
    lines_mhz, line_errors_mhz = belief.lines_mhz[0], belief.line_errors_mhz()
    image_mt = nearest_image_mt(field_mt, last_mt)
    errors_mt = np.sqrt(covariance.diagonal()[FIELD])[np.argsort(np.abs(field_mt))]
    axis = int(np.argmax(np.abs(AXES @ field_mt)))
    return Update(
        time_s,
        field_mt=image_mt,
        field_errors_mt=errors_mt[np.argsort(np.argsort(np.abs(image_mt)))],
        d_mhz=float(belief.values[SPLITTING]),
        d_error_mhz=float(np.sqrt(covariance[SPLITTING, SPLITTING])),
        projection_mt=float(abs(AXES[axis] @ field_mt)),
        projection_error_mt=float(np.sqrt(AXES[axis] @ covariance[FIELD, FIELD] @ AXES[axis])),
        centres_mhz=lines_mhz[2 * axis : 2 * axis + 2],
        centre_errors_mhz=line_errors_mhz[2 * axis : 2 * axis + 2],
    )
