"""Nulling a field that moves too much along y to be swept: lock y first, then find x and z."""

from dataclasses import replace

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.opm import OpmRig
from ...devices.opm.feedback import Feedback
from ...devices.opm.readout import Modulation
from ...models import opm as models
from ...models.opm.analysis import points_of
from ...models.opm.locking import passing_gain, peak_offset
from ..declaring.run import Run
from ..stubs.moving import move
from .nulling import present_null
from .sweeps import AXES, line_fields, may_play, sensing, set_field, sweep, within_limits

_PILOT_WIDTHS, _PILOT_ROWS = 0.03, 10
_PILOT_BLOCKS = 3  # A quicker swing passes the null in this time; a slower one stays near it.
_LINE_WIDTHS = np.linspace(-6, 6, 41)
_STEP_WIDTHS, _ROUNDS = 0.4, 6
_SETTLED_WIDTHS = 0.03
# Under lock, the light depends on x alone. Once that is nulled, the gain depends on z alone.
_SHOWN_BY = {"x": "light_volts", "z": "harmonic_volts"}


def lock_on(
    opm: OpmRig, run: Run, null: models.FieldNull
) -> MsgGenerator[tuple[models.FieldNull, Feedback | None]]:
    """Where the coils are left, and the line that feedback can hold there, if there is one.

    The width is the one last measured, or else the one that the rig file expects.
    """
    hwhm_nt = (null if null.ok else present_null(opm)).hwhm_nt
    modulation = opm.sensor.modulation_for(hwhm_nt)
    modulation = replace(modulation, top_hz=modulation.freq_hz / 4)
    pilot_hz = modulation.freq_hz / modulation.cycles_per_row / _PILOT_ROWS
    pilot = replace(modulation, tone_nt=_PILOT_WIDTHS * hwhm_nt, tones_hz=(pilot_hz,))
    if not (yield from may_play(opm, run, pilot)):
        return null, None
    for _ in range(_ROUNDS):
        line_nt = line_fields(opm.coils.field(), "y", hwhm_nt * _LINE_WIDTHS)
        line = yield from sweep(opm, run, "finding", within_limits(opm, line_nt), hwhm_nt)
        points = points_of(line, AXES)
        brightest_nt = points[:3, abs(points[3]).argmax()]
        passes = run.part()
        for _ in range(_PILOT_BLOCKS):
            block = yield from sensing(opm, opm.sensor.record, (brightest_nt, pilot, hwhm_nt))
            yield from passes.record_rows("pilot", block.time_s, **block.columns)
        gain = passing_gain(passes.streams["pilot"])
        if abs(gain) * hwhm_nt < opm.sensor.min_peak_v / 20:
            break
        feedback = Feedback(abs(gain), float(np.angle(gain, deg=True)), 0.0, hwhm_nt)
        moved = []
        for axis in _SHOWN_BY:
            moved.append((yield from _centre(opm, run, axis, modulation, feedback)))
        if abs(opm.coils.y.get()) > 0.99 * opm.coils.y.limits[1]:  # The lock was lost.
            yield from set_field(opm, brightest_nt)
        elif max(moved) < _SETTLED_WIDTHS:
            return replace(present_null(opm), hwhm_nt=hwhm_nt), feedback
    return null, None


def _centre(
    opm: OpmRig, run: Run, axis: str, modulation: Modulation, feedback: Feedback
) -> MsgGenerator[float]:
    """Move one coil towards its null, with y locked. Gives the move in widths."""
    index, step_nt = AXES.index(axis), _STEP_WIDTHS * feedback.hwhm_nt
    offsets_nt = step_nt * np.array([-1, 0, 1])
    fields_nt = within_limits(opm, line_fields(opm.coils.field(), axis, offsets_nt))
    levels, request = [], (None, modulation, feedback.hwhm_nt, feedback)
    for field_nt in fields_nt:
        yield from _move(opm, index, field_nt[index])
        block = yield from sensing(opm, opm.sensor.record, request)
        levels.append(abs(np.median(block.columns[_SHOWN_BY[axis]])))
        where = {"bx_nt": field_nt[0], "bz_nt": field_nt[2]}
        yield from run.record_rows("locked", block.time_s, **block.columns, **where)
    offset_nt = step_nt * peak_offset(*levels)
    low_nt, high_nt = opm.coils.axes[index].limits
    yield from _move(opm, index, float(np.clip(fields_nt[1, index] + offset_nt, low_nt, high_nt)))
    return abs(offset_nt) / feedback.hwhm_nt


def _move(opm: OpmRig, index: int, field_nt: float) -> MsgGenerator[None]:
    yield from move((opm.sensor.rest, None))
    yield from move((opm.coils.axes[index], field_nt))
