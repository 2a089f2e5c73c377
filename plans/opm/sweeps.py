"""Stepping the OPM's coils."""

from typing import Any

import numpy as np
from bluesky.utils import MsgGenerator
from scipy.constants import golden

from ...devices.instrument import Outcome, Procedure, Request
from ...devices.opm import OpmRig
from ...devices.opm.readout import NO_MODULATION, Modulation
from ...devices.opm.sensor import Floats
from ...models.opm.analysis import Columns, sweeps_in
from ...models.opm.lockin import TOP_SHARE
from ..declaring.measurement import begin
from ..declaring.run import Run
from ..stubs.moving import ensure_staged, move, perform

AXES = "xyz"
#: Points in one page, which keeps it to about a second.
BLOCK_POINTS = 60
_LISTENING_HZ = 245.0  # Quick enough for the mains, and no harmonic of it.


def settle(opm: OpmRig) -> MsgGenerator[None]:
    """Wait for the cell and the laser to reach their set-points. Raises if either is off."""
    yield from move((opm.settle, None))


def begin_settled(
    opm: OpmRig, primary: str, x: Any, y: Any, result: Any = None, **settings: Any
) -> MsgGenerator[Run]:
    """`begin`, as every measurement of the OPM does it."""
    settings |= {"detectors": [opm.sensor.name], "min_peak_v": opm.sensor.min_peak_v}
    prepare = settle(opm)
    return begin(opm, x=x, y=y, settings=settings, prepare=prepare, primary=primary, result=result)


def sensing(
    opm: OpmRig, procedure: Procedure[Request, Outcome], request: Request
) -> MsgGenerator[Outcome]:
    """Perform a procedure that moves the coils, which go back when the plan ends."""
    yield from ensure_staged(opm.staged_devices)
    return (yield from perform(procedure, request))


def set_field(opm: OpmRig, field_nt: Floats) -> MsgGenerator[None]:
    """Move all three coils."""
    yield from sensing(opm, opm.apply_field, field_nt)


def within_limits(opm: OpmRig, fields_nt: Floats) -> Floats:
    """The pattern of fields, slid and if need be squeezed until the coils can play it."""
    low, high = np.transpose([axis.limits for axis in opm.coils.axes])
    first, last = fields_nt.min(axis=0), fields_nt.max(axis=0)
    squeeze = (high - low) / np.maximum(last - first, high - low)
    reach = squeeze * (last - first) / 2
    middle = np.clip((first + last) / 2, low + reach, high - reach)
    return np.clip(middle + squeeze * (fields_nt - (first + last) / 2), low, high)


def line_fields(centre_nt: Floats, axis: str, offsets_nt: Floats) -> Floats:
    """Fields along one axis through a centre, one (x, y, z) to a row."""
    return centre_nt + np.outer(offsets_nt, np.eye(3)[AXES.index(axis)])


def scattered(values: Floats) -> Floats:
    """The values, in an order in which neighbours lie far apart.

    In rising order, a drift in transmission would pass for a tilt or a broad line: a hundredth of a
    kelvin in the cell would shift a map's null, and be all that a sweep along z shows.
    """
    return values[np.argsort(np.arange(len(values)) * golden % 1)]


def map_fields(centre_nt: Floats, reach_nt: float, points: int) -> Floats:
    """A square grid in x and z, row by row, with the rows scattered."""
    offsets_nt = np.linspace(-reach_nt, reach_nt, points)
    rows = line_fields(centre_nt, "z", scattered(offsets_nt))
    return np.concatenate([line_fields(row, "x", offsets_nt) for row in rows])


def sweep(
    opm: OpmRig,
    run: Run,
    stream: str,
    fields_nt: Floats,
    hwhm_nt: float,
    modulation: Modulation = NO_MODULATION,
) -> MsgGenerator[Columns]:
    """Measure at each field, slowly enough for a line of that width. Gives the rows recorded."""
    number = len(sweeps_in(run.streams))
    for first in range(0, len(fields_nt), BLOCK_POINTS):
        request = fields_nt[first : first + BLOCK_POINTS], modulation, hwhm_nt
        time_s, columns = yield from sensing(opm, opm.sensor.sweep, request)
        yield from run.record_rows(stream, time_s, **columns, sweep=number)
    return {key: column[-len(fields_nt) :] for key, column in run.streams[stream].items()}


def may_play(opm: OpmRig, run: Run, modulation: Modulation) -> MsgGenerator[bool]:
    """Whether the rig allows a modulation, and it is quick enough. If not, the run says why."""
    reason = opm.sensor.beyond_limits(modulation)
    if modulation.top_hz > TOP_SHARE * modulation.freq_hz:
        slow = f"modulation at {modulation.freq_hz:.0f} Hz is too slow for signals at"
        reason = f"{slow} {modulation.top_hz:g} Hz; raise f_mod or modulation_hz"
    if reason:
        yield from run.record("refusal", reason=reason)
    return not reason


def listen(opm: OpmRig, run: Run, hwhm_nt: float) -> MsgGenerator[None]:
    """After sweeps that failed, record a second at the present field, to see if mains is why."""
    modulation = Modulation(opm.sensor.modulation_for(hwhm_nt).peak_nt, _LISTENING_HZ)
    if not opm.sensor.beyond_limits(modulation):
        block = yield from sensing(opm, opm.sensor.record, (opm.coils.field(), modulation, hwhm_nt))
        yield from run.record_rows("ambient", block.time_s, **block.columns, rate_hz=block.rate_hz)
