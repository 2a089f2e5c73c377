"""Finding the OPM's zero field."""

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.opm import OpmRig
from ...devices.opm.sensor import Floats
from ...models import opm as models
from ...models.opm.analysis import CROSS_STEPS, UNSETTLED, Columns, null_of_cross, points_of
from ...models.opm.hanle import TOO_NARROW
from ..declaring.run import Run
from .sweeps import line_fields, listen, map_fields, set_field, sweep, within_limits

MAP_POINTS, LINE_POINTS = 15, 41
FIRST_REACH_WIDTHS = 4
_SEARCH_ROUNDS, _REFINING_ROUNDS = 6, 4
_WIDENING = 2.5


def find_null(
    opm: OpmRig, run: Run, near: models.FieldNull | None = None, *, search: bool = True
) -> MsgGenerator[models.FieldNull]:
    """Null the field of a rig that has settled, and put the coils there.

    With an earlier null in `near`, twenty points usually suffice, and the full search runs only if
    the resonance has gone from there. If there is no null, the coils go back to where they were,
    and `analysis.null_of` says why.
    """
    start_nt = opm.coils.field()
    null = models.FieldNull()
    if near is not None:
        null = yield from _refine(opm, run, near.field_nt, near.hwhm_nt)
    if search and not null.ok:
        null = yield from _search(opm, run, start_nt)
    null = null.at_least(opm.sensor.min_peak_v)
    if null.ok:
        opm.last_hwhm_nt = null.hwhm_nt
    yield from set_field(opm, null.field_nt if null.ok else start_nt)
    if not null.ok:
        yield from listen(opm, run, present_null(opm).hwhm_nt)
    return null


def present_null(opm: OpmRig) -> models.FieldNull:
    """Where the coils are now, with the width last seen, as a guess for `find_null`."""
    x_nt, y_nt, z_nt = opm.coils.field()
    hwhm_nt = opm.last_hwhm_nt or opm.hwhm_nt
    return models.FieldNull(bx0_nt=x_nt, by0_nt=y_nt, bz0_nt=z_nt, hwhm_nt=hwhm_nt)


def _search(opm: OpmRig, run: Run, centre_nt: Floats) -> MsgGenerator[models.FieldNull]:
    """A map in x and z, then a line in y, again and wider until both show the resonance."""
    centre_nt, reach_nt = centre_nt.copy(), FIRST_REACH_WIDTHS * opm.hwhm_nt
    widest_nt = max(axis.limits[1] for axis in opm.coils.axes)

    def swept(stream: str, fields_nt: Floats) -> MsgGenerator[Columns]:
        return sweep(opm, run, stream, within_limits(opm, fields_nt), reach_nt / FIRST_REACH_WIDTHS)

    for _ in range(_SEARCH_ROUNDS):
        plane_nt = map_fields(centre_nt, reach_nt, MAP_POINTS)
        plane = models.fit_hanle_2d(*points_of((yield from swept("hanle_2d", plane_nt)), "xz"))
        if plane.ok:
            centre_nt[[0, 2]] = plane.bx0_nt, plane.bz0_nt
        line_nt = line_fields(centre_nt, "y", np.linspace(-reach_nt, reach_nt, LINE_POINTS))
        line = models.fit_hanle_1d(*points_of((yield from swept("hanle_1d", line_nt)), "y"))
        y_has_moved = line.ok and abs(line.centre_nt - centre_nt[1]) > line.hwhm_nt / 2
        if line.ok or line.reason == TOO_NARROW:
            centre_nt[1] = line.centre_nt
        if plane.ok and line.ok:
            if (null := (yield from _refine(opm, run, centre_nt, line.hwhm_nt))).ok:
                return null
            reach_nt = FIRST_REACH_WIDTHS * line.hwhm_nt
        elif line.reason == TOO_NARROW:
            reach_nt /= _WIDENING**2
        elif not y_has_moved:  # If it has, the same map may do this time.
            if reach_nt >= widest_nt:
                break
            reach_nt = min(_WIDENING * reach_nt, widest_nt)
    return models.FieldNull(reason="no resonance")


def _refine(
    opm: OpmRig, run: Run, centre_nt: Floats, hwhm_nt: float
) -> MsgGenerator[models.FieldNull]:
    """Fit all three components at once, and repeat about the answer until it stays put."""
    null = models.FieldNull()
    for _ in range(_REFINING_ROUNDS):
        fields_nt = within_limits(opm, _cross(centre_nt, hwhm_nt))
        yield from sweep(opm, run, "hanle_3d", fields_nt, hwhm_nt)
        null = null_of_cross(run.streams)
        if null.reason != UNSETTLED:
            break
        centre_nt, hwhm_nt = null.field_nt, null.hwhm_nt
    return null


def _cross(centre_nt: Floats, hwhm_nt: float) -> Floats:
    """Three short lines. Bz shows only beside a transverse field, so its line runs off centre."""
    steps_nt = hwhm_nt * CROSS_STEPS
    beside_nt = centre_nt + np.array([hwhm_nt, 0, 0])
    lines = (
        line_fields(centre_nt, "y", steps_nt),
        line_fields(centre_nt, "x", steps_nt[steps_nt != 0]),
        line_fields(beside_nt, "z", 1.5 * steps_nt),
    )
    return np.concatenate(lines)
