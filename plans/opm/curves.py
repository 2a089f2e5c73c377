"""The OPM's response against frequency, and against the size of the field."""

from dataclasses import replace

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.opm import OpmRig
from ...models import opm as models
from ...models.opm import analysis, lockin
from ...models.opm.health import Witness
from ...models.opm.transfer import phasors
from ..argument_types import Numbers
from ..declaring.arguments import check_count, check_positive
from ..declaring.measurement import measurement
from .nulling import find_null, present_null
from .sensitivity import WHOLE_MAINS_CYCLES_S, check_live, measure_slope
from .sweeps import begin_settled, line_fields, may_play, scattered, sensing, sweep, within_limits

MAX_POINTS = 1000
LOWEST_TONE_HZ = 0.5
_TONE_WIDTHS = 0.03
# Tones' frequencies by default, and the highest allowed, over the modulation's.
_USUAL_SHARES, _HIGHEST_SHARE = (0.01, 3.7), 8.0
# Under a slow modulation they go on to twice any likely bandwidth, as far as every rig can sample.
_TOP_HZ_PER_NT, _ALWAYS_ALLOWED_HZ = 15.0, 2000.0
# At a multiple of the modulation a tone cannot be told from it, so tones keep this far away.
_CLEARANCE_HZ = 4.0
_REACH_WIDTHS = 2.0


def _analyse_response(streams: analysis.Streams, min_peak_v: float) -> models.FrequencyResponse:
    sloped = analysis.slope_of(streams, min_peak_v)
    if not (rows := streams.get("primary")):
        reason = analysis.refusal(streams, sloped.reason or "no tone was played")
        return models.FrequencyResponse(reason=reason)
    quiet, swept = streams["quiet"], analysis.latest_sweep(streams, "demodulated")
    at_null = Witness.at_null_of(swept, sloped.line.centre_nt, Witness.of(quiet).noise_v)
    if reason := at_null.objection(quiet) or Witness.of(quiet).objection(rows):
        return models.FrequencyResponse(reason=reason)
    keys = "freq_hz", "gain_mv_per_nt", "gain_error_mv_per_nt", "phase_deg"
    return models.fit_frequency_response(*(rows[key] for key in keys))


@measurement(_analyse_response, "ResponsePlot")
def frequency_response(
    opm: OpmRig, freq_hz: Numbers | None = None, points: int = 24, *, md: dict | None = None
) -> MsgGenerator[models.FrequencyResponse]:
    """Re-null, then play one small tone after another, and measure the gain and phase of each.

    The photodiode is read at its full rate, so the tones may go far beyond the lock-in's filter.
    The coils go back to where they were.

    Parameters
    ----------
    opm
        The OPM rig, with its laser on and its heater regulating.
    freq_hz
        The frequencies, from 0.5 Hz to 2 kHz or eight times the modulation's. Each is rounded a
        little, so that it repeats with the modulation, and takes about a second, or four cycles.
    points
        Without `freq_hz`, how many to spread from far below the bandwidth to beyond it.
    md
        Metadata for the run.

    Returns
    -------
    FrequencyResponse
    """
    check_live(opm, "frequency_response")
    check_count("points", points, MAX_POINTS, least=4)
    tones_hz = None if freq_hz is None else np.unique(np.asarray(freq_hz, float))
    count = points if tones_hz is None else len(tones_hz)
    if tones_hz is not None and not (4 <= count <= MAX_POINTS and tones_hz[0] >= LOWEST_TONE_HZ):
        raise ValueError(f"freq_hz must be 4 to {MAX_POINTS} values from {LOWEST_TONE_HZ} Hz up")
    measured = "gain_mv_per_nt", "phase_deg"
    run = yield from begin_settled(opm, "primary", "freq_hz", measured, num_points=count)
    null = yield from find_null(opm, run, present_null(opm))
    if not (sloped := (yield from measure_slope(opm, run, null))).ok:
        return (yield from run.finish())
    modulation = opm.sensor.modulation_for(null.hwhm_nt)
    if tones_hz is None:
        low_hz, high_hz = modulation.freq_hz * np.array(_USUAL_SHARES)
        high_hz = max(high_hz, min(_TOP_HZ_PER_NT * null.hwhm_nt, _ALWAYS_ALLOWED_HZ))
        tones_hz = np.geomspace(max(low_hz, LOWEST_TONE_HZ), high_hz, points)
    if tones_hz[-1] > (highest_hz := max(_HIGHEST_SHARE * modulation.freq_hz, _ALWAYS_ALLOWED_HZ)):
        reason = f"this modulation allows tones to {highest_hz:.0f} Hz"
        yield from run.record("refusal", reason=reason)
        return (yield from run.finish())
    toned = replace(modulation, tone_nt=_TONE_WIDTHS * null.hwhm_nt, tones_hz=(tones_hz[0],))
    if not (yield from may_play(opm, run, toned)):
        return (yield from run.finish())
    quiet = yield from sensing(opm, opm.sensor.record, (null.field_nt, modulation, null.hwhm_nt))
    yield from run.record_rows("quiet", quiet.time_s, **quiet.columns)
    background = lockin.unfiltered(quiet.samples, sloped.line.phase_deg)
    for tone_hz in _clear_of(tones_hz, modulation.freq_hz):
        request = null.field_nt, replace(toned, tones_hz=(tone_hz,)), null.hwhm_nt
        block = yield from sensing(opm, opm.sensor.record, request)
        (played_hz,) = block.modulation.tones_hz
        signal = lockin.unfiltered(block.samples, sloped.line.phase_deg)
        rate_hz = block.modulation.freq_hz * block.samples.shape[1]
        volts, error_v = (phasors(each, rate_hz, played_hz)[0] for each in (signal, background))
        gain = 1e3 * volts / block.first_tone_nt
        yield from run.record(
            "primary",
            freq_hz=played_hz,
            gain_mv_per_nt=abs(gain),
            gain_error_mv_per_nt=1e3 * abs(error_v) / toned.tone_nt,
            phase_deg=np.angle(gain, deg=True),
            **{key: block.columns[key].mean() for key in lockin.OUTPUTS},
        )
    return (yield from run.finish())


def _clear_of(freq_hz: np.ndarray, modulation_hz: float) -> list[float]:
    nearest_hz = modulation_hz * np.maximum(np.round(freq_hz / modulation_hz), 1)
    clearance_hz = min(2 * _CLEARANCE_HZ, modulation_hz / 4)
    is_near = abs(freq_hz - nearest_hz) < clearance_hz
    return np.where(is_near, nearest_hz + clearance_hz, freq_hz).tolist()


def _analyse_linearity(
    streams: analysis.Streams, min_peak_v: float, *, tolerance: float = 0.01
) -> models.Linearity:
    sloped = analysis.slope_of(streams, min_peak_v)
    if not (sloped.ok and (rows := streams.get("primary"))):
        return models.Linearity(reason=sloped.reason or "no step was measured")
    volts = models.in_phase(rows["x_volts"], rows["y_volts"], sloped.line.phase_deg)
    found = models.fit_linearity(rows["by_nt"], volts, tolerance)
    return replace(found, phase_deg=sloped.line.phase_deg)


@measurement(_analyse_linearity, "LinearityPlot")
def linearity(
    opm: OpmRig,
    reach_nt: float | None = None,
    points: int = 41,
    *,
    tolerance: float = 0.01,
    md: dict | None = None,
) -> MsgGenerator[models.Linearity]:
    """Re-null, then step By about the null, and find the range of the sensor without feedback.

    Parameters
    ----------
    opm, md
        As for `frequency_response`.
    reach_nt
        How far to step either side; by default two widths.
    points
        How many steps, of 0.1 s each. They lie closest about the null.
    tolerance
        The share by which the reading may fall short of the field within the linear range.

    Returns
    -------
    Linearity
    """
    check_count("points", points, MAX_POINTS, least=15)
    if reach_nt is not None:
        check_positive("reach_nt", reach_nt)
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance must lie between 0 and 1, not {tolerance}")
    run = yield from begin_settled(
        opm, "primary", "by_nt", ("x_volts", "y_volts"), num_points=points
    )
    null = yield from find_null(opm, run, present_null(opm))
    if (yield from measure_slope(opm, run, null)).ok:
        steps = np.sinh(np.linspace(-2.5, 2.5, points)) / np.sinh(2.5)
        offsets_nt = scattered((reach_nt or _REACH_WIDTHS * null.hwhm_nt) * steps)
        fields_nt = within_limits(opm, line_fields(null.field_nt, "y", offsets_nt))
        modulation = replace(opm.sensor.modulation_for(null.hwhm_nt), dwell_s=WHOLE_MAINS_CYCLES_S)
        yield from sweep(opm, run, "primary", fields_nt, null.hwhm_nt, modulation)
    return (yield from run.finish())
