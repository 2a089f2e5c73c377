"""The OPM as a magnetometer: field against time, with or without feedback."""

import math
from dataclasses import replace
from typing import Any

from bluesky.utils import MsgGenerator, RequestStop

from ...devices.opm import OpmRig
from ...devices.opm.feedback import Feedback
from ...devices.opm.readout import Modulation
from ...models import opm as models
from ...models.opm import analysis
from ...models.opm.field_filter import SECOND, USUAL_TOP_HZ, FieldFilter
from ...models.opm.field_trace import FieldTally
from ...models.opm.lockin import TOP_SHARE
from ..argument_types import Interval
from ..declaring.arguments import check_positive
from ..declaring.measurement import measurement
from ..declaring.run import Run
from .locking import lock_on
from .nulling import find_null, present_null
from .sensitivity import BAND_HZ, HIGHEST_HZ, check_band, check_live, measure_slope, probe
from .sweeps import begin_settled, sensing

_LOWEST_TOP_HZ = 10.0
_BEFORE_RECORD_S = 3.0  # Roughly, for the progress bar.


def _summary(
    streams: analysis.Streams, tally: FieldTally, min_peak_v: float, top_hz: Any, band_hz: Interval
) -> models.FieldSummary:
    sloped = analysis.with_slope(streams, analysis.null_of(streams, min_peak_v), y_may_move=True)
    if not streams.get("response"):
        reason = analysis.refusal(streams, sloped.reason or "no field was recorded")
        return models.FieldSummary(reason=reason)
    fields = FieldFilter(streams, sloped, top_hz)
    if not tally.rows:
        reason = analysis.with_mains(fields.reason or "no field was recorded", streams, sloped)
        return models.FieldSummary(reason=reason)
    summary = tally.summary(fields.rate_hz, fields.top_hz, band_hz)
    if rows := streams.get("common_mode"):
        rejection = fields.common_mode_rejection(rows, tally.recent)
        return replace(summary, common_mode_rejection=rejection)
    return summary


def _analyse(
    streams: analysis.Streams, min_peak_v: float, top_hz: Any, *, band_hz: Interval = BAND_HZ
) -> models.FieldSummary:
    tally = FieldTally()
    if rows := streams.get("primary"):
        tally.ingest(rows)
    return _summary(streams, tally, min_peak_v, top_hz, band_hz)


@measurement(_analyse, "FieldPlot")
def record_field(
    opm: OpmRig,
    duration_s: float | None = 10.0,
    feedback: bool = False,
    *,
    top_hz: float | None = None,
    band_hz: Interval = BAND_HZ,
    md: dict | None = None,
) -> MsgGenerator[models.FieldSummary]:
    """Re-null and calibrate the sensor, then record the change of the field along y.

    `primary` has `time_s` and `field_nt`, which is corrected in gain and phase for the sensor and
    the lock-in, and is NaN wherever the sensor was out of range or its gain did not hold.
    `FieldTrace` gives its spectrum and Allan deviation. The coils go back to where they were.

    Parameters
    ----------
    opm
        The OPM rig, with its laser on and its heater regulating.
    duration_s
        The length of the record. With None it goes on until Ctrl-C and `RE.stop()`. On a lock-in
        amplifier it must fit the instrument's buffer.
    feedback
        Hold the null with the y coil, and count its field in. The range is then the coil's.
    top_hz
        The highest frequency to keep, from 10 Hz to 0.4 of the modulation's. By default 100 Hz,
        or as much of that as the modulation allows.
    band_hz
        The band of the noise floor in the result, which is that of the record's last minute or so.
    md
        Metadata for the run.

    Returns
    -------
    FieldSummary
    """
    if duration_s not in (None, math.inf):
        check_positive("duration_s", duration_s)
    if top_hz is not None and not _LOWEST_TOP_HZ <= top_hz <= HIGHEST_HZ:
        raise ValueError(
            f"top_hz must be at least {_LOWEST_TOP_HZ:g} and at most {HIGHEST_HZ:g}, not {top_hz}"
        )
    check_band(band_hz)
    duration_s, tally = duration_s or math.inf, FieldTally()
    if feedback:
        check_live(opm, "feedback")
    opm.sensor.readout.check_record(duration_s, top_hz)
    goal = {"expected_lab_time_s": duration_s + _BEFORE_RECORD_S} if duration_s < math.inf else {}

    def result() -> models.FieldSummary:
        return _summary(setup.streams, tally, opm.sensor.min_peak_v, top_hz, band_hz)

    run = yield from begin_settled(opm, "primary", "time_s", "field_nt", result, **goal)
    setup = run.part()
    if not (calibrated := (yield from _calibrate(opm, setup, duration_s, feedback, top_hz))):
        return (yield from run.finish())
    (null_nt, modulation, *rest), fields = calibrated
    modulation = replace(modulation, record_s=duration_s + 2 * fields.reach / fields.rate_hz)
    request, stretch = (null_nt, modulation, *rest), -1

    def take_block() -> MsgGenerator[None]:
        nonlocal stretch
        wanted = duration_s * fields.rate_hz - tally.rows
        block = yield from sensing(opm, opm.sensor.record, request)
        stretch += block.follows_break
        measured = block.columns | {"clock_s": block.time_s}
        if wanted > 0 and (rows := fields.feed(measured, block.follows_break, null_nt[1])):
            rows = {key: each[: math.ceil(min(wanted, len(each)))] for key, each in rows.items()}
            clock_s = rows.pop("clock_s")
            rows = {"time_s": run.lab_time_at(clock_s), **rows, "stretch": 0 * clock_s + stretch}
            tally.ingest(rows)
            yield from run.record_rows("primary", clock_s, **rows)

    try:
        while tally.rows < duration_s * fields.rate_hz:
            yield from take_block()
    except RequestStop:
        while opm.sensor.readout.holds_rows:  # What a lock-in amplifier has captured so far.
            yield from take_block()
        raise
    return (yield from run.finish())


def _modulation(
    opm: OpmRig, null: models.FieldNull, duration_s: float, top_hz: float | None
) -> Modulation:
    modulation = opm.sensor.modulation_for(null.hwhm_nt)
    top_hz = top_hz or min(USUAL_TOP_HZ, TOP_SHARE * modulation.freq_hz)
    return opm.sensor.readout.for_record(replace(modulation, top_hz=top_hz), duration_s)


def _calibrate(
    opm: OpmRig, run: Run, duration_s: float, with_feedback: bool, top_hz: float | None
) -> MsgGenerator[tuple[tuple[Any, ...], FieldFilter] | None]:
    """What to ask the sensor to record, and the filter for its rows; or None, and a reason."""
    # A search is of use to feedback only for the width, which it takes too long to find again.
    search = not (with_feedback and opm.last_hwhm_nt)
    null = yield from find_null(opm, run, present_null(opm), search=search)
    modulation = _modulation(opm, null, duration_s, top_hz)
    sloped = yield from measure_slope(opm, run, null, modulation)
    feedback, line = None, sloped.line
    if with_feedback and sloped.ok:
        feedback = Feedback(1e-3 * line.slope_mv_per_nt, line.phase_deg, line.level_v, null.hwhm_nt)
    elif with_feedback:
        null, feedback = yield from lock_on(opm, run, null)
        modulation = _modulation(opm, null, duration_s, top_hz)
    if not (sloped.ok or feedback):
        return None
    if not (yield from probe(opm, run, null, modulation, feedback)):
        return None
    if (fields := FieldFilter(run.streams, sloped, top_hz)).reason:
        return None
    if f"{SECOND}x_volts" in run.streams["response"]:
        request = null.field_nt, modulation.probed(null.hwhm_nt), null.hwhm_nt, feedback
        for _ in range(1 + fields.reach // 50):  # The filter's ends need rows too.
            block = yield from sensing(opm, opm.sensor.record, request)
            yield from run.record_rows("common_mode", block.time_s, **block.columns)
    return (null.field_nt, modulation, null.hwhm_nt, feedback), fields
