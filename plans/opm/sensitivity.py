"""Measuring the OPM's slope (C1) and noise floor (C2) at a null."""

import math
from dataclasses import replace

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.opm import OpmRig
from ...devices.opm.feedback import Feedback
from ...devices.opm.readout import Modulation
from ...devices.opm.settings import MODULATION_LIMITS_HZ
from ...models import opm as models
from ...models.opm import analysis
from ...models.opm.lockin import TOP_SHARE
from ...models.opm.noise import BAND_HZ
from ..argument_types import Interval
from ..declaring.run import Run
from .sweeps import line_fields, listen, may_play, sensing, set_field, sweep, within_limits

#: The top of what the quickest modulation carries.
HIGHEST_HZ = TOP_SHARE * MODULATION_LIMITS_HZ[1]
MAX_RECORD_S = 4 * 3600.0
# In widths: close together where the slope is taken, and out far enough to show the whole line.
_LINE_OFFSETS = 0.2 * np.sinh(np.linspace(-3, 3, 25))
WHOLE_MAINS_CYCLES_S = 0.1  # At 50 Hz and at 60 Hz.
_POOR_SLOPE = 0.02
_STEP_WIDTHS = 0.04
_CAPTURE_S, _CAPTURE_CYCLES = 10.0, 20


def check_band(band_hz: Interval) -> None:
    """Refuse a band that no modulation could carry."""
    if not 0 < band_hz[0] < band_hz[1] <= HIGHEST_HZ:
        wanted = f"two rising frequencies up to {HIGHEST_HZ:g}"
        raise ValueError(f"band_hz must be {wanted}, not {band_hz}")


def check_record(duration_s: float, band_hz: Interval) -> None:
    """Refuse a noise record that could give no floor."""
    check_band(band_hz)
    shortest_s = max(1.0, 3 / min(band_hz[0], band_hz[1] - band_hz[0]))
    if not shortest_s <= duration_s <= MAX_RECORD_S:
        raise ValueError(f"duration_s must be {shortest_s:g} to {MAX_RECORD_S:g}, not {duration_s}")


def check_live(opm: OpmRig, what: str) -> None:
    """Refuse what a lock-in amplifier cannot do."""
    if not opm.sensor.readout.is_live:
        raise ValueError(f"{what} needs the sensor on a DAQ, and not on a lock-in amplifier")


def analyse_noise(
    streams: analysis.Streams, min_peak_v: float, *, band_hz: Interval = BAND_HZ
) -> models.Sensitivity:
    """The result of nulling, `measure_slope` and `measure_noise`, as far as they came."""
    return analysis.with_noise(streams, analysis.slope_of(streams, min_peak_v), band_hz)


def measure_slope(
    opm: OpmRig, run: Run, null: models.FieldNull, of_record: Modulation | None = None
) -> MsgGenerator[models.Sensitivity]:
    """Sweep By through the null under modulation. The result has no noise floor yet.

    A sweep that is noisy is made again, with each point averaged over whole cycles of the mains.
    A record of field gives its own modulation, and its signal may move y meanwhile.
    """
    modulation = replace(of_record or opm.sensor.modulation_for(null.hwhm_nt), top_hz=0.0)
    if not (null.ok and (yield from may_play(opm, run, modulation.probed(null.hwhm_nt)))):
        return analysis.with_slope(run.streams, null)
    line_nt = within_limits(opm, line_fields(null.field_nt, "y", null.hwhm_nt * _LINE_OFFSETS))
    cross = analysis.points_of(analysis.latest_sweep(run.streams, "hanle_3d"), "xyz")
    repeated_nt = cross[:3, analysis.REPEATED_POINTS].T
    for dwell_s in (0.0, WHOLE_MAINS_CYCLES_S):
        dwelling = replace(modulation, dwell_s=dwell_s)
        yield from sweep(opm, run, "demodulated", line_nt, null.hwhm_nt, dwelling)
        yield from sweep(opm, run, "repeated", repeated_nt, null.hwhm_nt)
        yield from set_field(opm, null.field_nt)
        line = (sloped := analysis.with_slope(run.streams, null, bool(of_record))).line
        if line.ok and line.slope_error_mv_per_nt < _POOR_SLOPE * line.slope_mv_per_nt:
            return sloped
    yield from listen(opm, run, null.hwhm_nt)
    return analysis.with_slope(run.streams, null, bool(of_record))


def measure_noise(
    opm: OpmRig,
    run: Run,
    sloped: models.Sensitivity,
    duration_s: float,
    band_hz: Interval = BAND_HZ,
    *,
    give_up_ft_per_rthz: float = math.inf,
    raw: bool = False,
) -> MsgGenerator[None]:
    """Record the response to tones, and then the noise. The modulation is left running.

    The record ends early once the floor is three standard errors above `give_up_ft_per_rthz`.
    With `raw`, the photodiode's own samples are kept too, in the stream `photodiode`.
    """
    if not sloped.ok:
        return
    null = sloped.null
    modulation = replace(opm.sensor.modulation_for(null.hwhm_nt), top_hz=band_hz[1])
    # Without the response, a sensor that is merely slow would pass for a quiet one.
    if not (yield from probe(opm, run, null, modulation)):
        return
    # A lock-in amplifier's captures are kept short, so that the record can end early.
    enough_s = max(_CAPTURE_S, _CAPTURE_CYCLES / min(band_hz[0], band_hz[1] - band_hz[0]))
    captures = math.ceil(duration_s / enough_s)
    request = null.field_nt, replace(modulation, record_s=duration_s / captures), null.hwhm_nt
    stretch = -1
    for count in range(1, math.ceil(duration_s) + 1):
        block = yield from sensing(opm, opm.sensor.record, request)
        stretch += block.follows_break
        yield from run.record_rows("noise", block.time_s, **block.columns, stretch=stretch)
        if raw:
            samples = block.samples.ravel().astype(np.float32)
            yield from run.part().record("photodiode", photodiode_volts=samples)
        # Looking after 2, 4, 8... blocks keeps both the work and the false alarms few.
        if math.isfinite(give_up_ft_per_rthz) and count > 1 and count.bit_count() == 1:
            floor = analysis.with_noise(run.streams, sloped, band_hz).noise
            if floor.ft_per_rthz - 3 * floor.error_ft_per_rthz > give_up_ft_per_rthz:
                break


def probe(
    opm: OpmRig,
    run: Run,
    null: models.FieldNull,
    modulation: Modulation,
    feedback: Feedback | None = None,
) -> MsgGenerator[bool]:
    """Record the response to tones across all that the lock-in passes, or else why not.

    A lock-in amplifier plays no tones, so with one the y coil takes steps.
    """
    toned = modulation.probed(null.hwhm_nt)
    if not (yield from may_play(opm, run, toned)):
        return False
    if not opm.sensor.readout.is_live:
        lag_s = opm.sensor.alkali.settling_s(null.hwhm_nt) / 6
        toned = replace(modulation, step_nt=_STEP_WIDTHS * null.hwhm_nt, lag_s=lag_s)
    request = null.field_nt, toned, null.hwhm_nt, feedback
    block = yield from sensing(opm, opm.sensor.record, request)
    if tones_hz := block.modulation.tones_hz:
        tones = {"tone_hz": tones_hz, "tone_nt": toned.tone_nt, "rate_hz": block.rate_hz}
        yield from run.record_rows("tones", block.time_s[: len(tones_hz)], **tones)
    else:
        yield from run.record("filters", **block.filters)
    yield from run.record_rows("response", block.time_s, **block.columns, stretch=0)
    return True
