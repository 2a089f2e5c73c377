"""Where an update's points go: one on a flank of each of eight lines, or several on fewer.

Both lines of an axis are measured on the same side, so its strain, contrast and width drop out of
their splitting. The axes take different sides, so a change of light does not look like one of D,
and the sides swap at every update. Eight points for four unknowns also show when the lines have
gone. A derivative is measured where it crosses zero, and two points check its extremes.
"""

import numpy as np

from ..adaptive.grid import Grid
from ..belief import SHARE, Belief
from ..spectra import sum_of_lines
from .updates import POINTS

# The side of each axis, for one pair of updates after another. Together they reveal any error in
# the lines' shapes.
SIDES = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1], [1, 1, 1, -1]])
CYCLE = 2 * len(SIDES)
# The points move in and out by these half widths, which shows how steep the flanks are.
DITHER = np.array([-0.1, 0.2, 0.0])
FAINT = 0.25  # a line below this share of the mean height is not worth a point


class Flanks:
    """Chooses the frequencies of one update after another."""

    def __init__(self, found: Belief, grid: Grid) -> None:
        self._grid = grid
        self._hwhms_mhz = np.exp(found.values[found.log_hwhms])
        self._flanks_mhz = _steepest_mhz(found, self._hwhms_mhz, derivative=False)
        self._crossings_mhz = _steepest_mhz(found, self._hwhms_mhz, derivative=True)
        heights = np.abs(found.values[found.heights])
        self._strong, self._derivative = heights > FAINT * heights.mean(), found.derivative

    def around_mhz(self, lines_mhz: np.ndarray, update: int) -> np.ndarray:
        """The frequencies of the update with this number, for lines at these places."""
        (turn, swapped), points = divmod(update, 2), np.arange(POINTS)
        on_offer = np.abs(self._grid.nearest(lines_mhz) - lines_mhz) < self._hwhms_mhz
        usable = self._strong & on_offer
        usable = np.flatnonzero(usable | ~usable.any())
        rounds, lines = points // len(usable), usable[points % len(usable)]
        sides = SIDES[turn % len(SIDES), lines // 2] * (-1) ** (rounds + swapped)
        dither_mhz = DITHER[turn % len(DITHER)] * self._hwhms_mhz[lines]
        detunings_mhz = self._flanks_mhz[lines] + dither_mhz
        if self._derivative:
            crossings_mhz = self._crossings_mhz[lines] + dither_mhz / 2
            is_check = points // 2 == turn % (POINTS // 2)
            detunings_mhz = np.where(is_check, self._flanks_mhz[lines], crossings_mhz)
            # Lines that have gone read as crossings too, so the check comes last.
            points = np.argsort(is_check, kind="stable")
        return self._grid.nearest(lines_mhz[lines] + sides * detunings_mhz)[points]


def _steepest_mhz(found: Belief, hwhms_mhz: np.ndarray, derivative: bool) -> np.ndarray:
    """How far from its centre each line, or its derivative, falls fastest."""
    detuning_mhz = np.linspace(0, 2 * hwhms_mhz.max() + 3, 500)
    shape = hwhms_mhz[:, None], found.values[SHARE], found.hyperfine, derivative
    return detuning_mhz[np.diff(sum_of_lines(detuning_mhz, [0.0], 1.0, *shape)).argmin(axis=1)]
