"""From the columns that the OPM's plans record to their results, live or from the archive."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import scipy

from .field_scale import FieldScale, unbroken
from .hanle import fit_hanle_1d
from .health import LIGHT_TOLERANCE, Columns, strong_mains
from .lockin import filter_gain, in_phase
from .noise import NoiseFloor, noise_floor
from .null import FieldNull, fit_hanle_2d, fit_null
from .sensitivity import Sensitivity
from .slope import Slope, fit_slope

Streams = Mapping[str, Columns]

SWEEP_STREAMS = ("hanle_2d", "hanle_1d", "hanle_3d", "demodulated")
UNSETTLED = "the null does not stay in one place"
#: The steps of a cross's lines, in widths. In this order, a drift in transmission is not taken for
#: a shift of the line.
CROSS_STEPS = np.array([-2, 2, 1, -1, 0, -0.5, 0.5])
#: The points of a cross that are measured again after the slope: its centre, and two along z.
REPEATED_POINTS = [4, -2, -1]
# How far those two may move, over the resonance's height. A shift that costs 5 % of gain does so.
_SHAPE_TOLERANCE = 0.05
# A fit is trusted once its points lay this evenly about the null, in widths.
_SETTLED_SHIFT = 0.15
_SETTLED_WIDTH_RATIO = 1.6


def sweeps_in(streams: Streams, wanted: Iterable[str] = SWEEP_STREAMS) -> list[tuple[str, Columns]]:
    """The stream and the rows of each sweep, in the order in which they were made."""
    found = {
        number: (name, {key: each[rows["sweep"] == number] for key, each in rows.items()})
        for name in wanted
        if (rows := streams.get(name))
        for number in np.unique(rows["sweep"])
    }
    return [found[number] for number in sorted(found)]


def latest_sweep(streams: Streams, stream: str) -> Columns:
    """The rows of the last sweep that went to this stream."""
    return sweeps_in(streams, [stream])[-1][1]


def points_of(rows: Columns, axes: str) -> np.ndarray:
    """A sweep's fields along these axes and then its light, a row each, as the fits take them."""
    return np.array([*(rows[f"b{axis}_nt"] for axis in axes), rows["photodiode_volts"]], float)


def null_of_cross(streams: Streams) -> FieldNull:
    """The fit of the latest cross, which is `UNSETTLED` unless the cross lay evenly about it."""
    *earlier, (stream, rows) = sweeps_in(streams, SWEEP_STREAMS[:3])
    points = points_of(rows, "xyz")
    null, line_nt = fit_null(*points), points[:3, : len(CROSS_STEPS)].T
    centre_nt, hwhm_nt = np.median(line_nt, axis=0), np.ptp(line_nt[:, 1]) / np.ptp(CROSS_STEPS)
    if not null.ok or _agrees(null, centre_nt, hwhm_nt):
        return null
    # Near the coils' limits a cross is slid aside from the fit before it, at which it was aimed.
    if earlier and earlier[-1][0] == stream:
        aim = fit_null(*points_of(earlier[-1][1], "xyz"))
        if aim.ok and _agrees(null, aim.field_nt, aim.hwhm_nt):
            return null
    return replace(null, ok=False, reason=UNSETTLED)


def null_of(streams: Streams, min_peak_v: float) -> FieldNull:
    """The null that a search ended on, or why it found none."""
    sweeps = sweeps_in(streams, SWEEP_STREAMS[:3])
    latest, reason = dict(sweeps), "the search was cut short"
    if sweeps and sweeps[-1][0] == "hanle_3d":
        if (null := null_of_cross(streams)).ok:
            return null.at_least(min_peak_v)
        reason = null.reason
    elif sweeps and sweeps[-1][0] == "hanle_1d":
        plane, line = points_of(latest["hanle_2d"], "xz"), points_of(latest["hanle_1d"], "y")
        reason = fit_hanle_2d(*plane).reason or fit_hanle_1d(*line).reason or reason
    if "hanle_2d" in latest:
        reason = f"no resonance within {np.ptp(latest['hanle_2d']['bx_nt']) / 2:.0f} nT ({reason})"
    return FieldNull(reason=with_mains(reason, streams))


def slope_of(streams: Streams, min_peak_v: float) -> Sensitivity:
    """`with_slope`, from the null that the streams hold."""
    return with_slope(streams, null_of(streams, min_peak_v))


def with_slope(streams: Streams, null: FieldNull, y_may_move: bool = False) -> Sensitivity:
    """A null, carried as far as the slope of the latest demodulated line.

    For a record of field `y_may_move`: that is its signal, and the slope only checks its scale.
    """
    if not (null.ok and streams.get("demodulated")):
        reason = null.reason or refusal(streams, "no slope was measured")
        return Sensitivity(null=null, reason=reason)
    swept = latest_sweep(streams, "demodulated")
    line = fit_slope(swept["by_nt"], swept["x_volts"], swept["y_volts"])
    if reason := _light_objection(streams, null, swept, y_may_move) or line.reason:
        line = replace(line, ok=False, reason=with_mains(reason, streams))
    peak_nt, freq_hz = float(swept["modulation_nt"][-1]), float(swept["modulation_hz"][-1])
    return Sensitivity(NoiseFloor(), line, null, peak_nt, freq_hz, ok=line.ok, reason=line.reason)


def with_noise(streams: Streams, sloped: Sensitivity, band_hz: tuple[float, float]) -> Sensitivity:
    """A result of `with_slope`, carried as far as the bandwidth and the noise floor."""
    if not sloped.ok:
        return sloped
    if not (noise := streams.get("noise")):
        return replace(sloped, ok=False, reason=refusal(streams, "no noise was recorded"))
    if streams["response"].keys() & {"probe_nt", "step_nt"}:
        scale = scale_of(streams, sloped)
        floor, bandwidth_hz = scale.floor(noise, band_hz), scale.transfer.bandwidth_hz
        if not floor.ok:
            floor = replace(floor, reason=with_mains(floor.reason, streams, sloped))
    else:
        floor, bandwidth_hz = _floor_by_three_tones(streams, sloped.line, band_hz)
    return replace(sloped, noise=floor, bandwidth_hz=bandwidth_hz, ok=floor.ok, reason=floor.reason)


def scale_of(streams: Streams, sloped: Sensitivity) -> FieldScale:
    """The scale that the tones or steps gave, checked against the slope if there is one."""
    if filters := streams.get("filters"):
        scale = FieldScale.of_steps(filters, streams["response"], sloped.null.hwhm_nt)
    else:
        scale = FieldScale.of(streams["tones"], streams["response"])
    if not sloped.ok:
        return scale
    return scale.tied_to(sloped.line, latest_sweep(streams, "demodulated"), streams["response"])


def with_mains(reason: str, streams: Streams, sloped: Sensitivity | None = None) -> str:
    """A reason for failing, and with it the mains if the run shows that to be strong."""
    mains = ""
    if rows := streams.get("ambient"):
        mains = strong_mains(rows, float(rows["rate_hz"][0]))
    if (rows := streams.get("response")) and sloped and sloped.ok:
        rate_hz = float((streams.get("filters") or streams["tones"])["rate_hz"][0])
        mains = strong_mains(rows, rate_hz, 1e-3 * sloped.slope_mv_per_nt) or mains
    return f"{reason}; {mains}" if mains else reason


def refusal(streams: Streams, otherwise: str) -> str:
    """Why the plan did not take a step, if it said."""
    return str(streams["refusal"]["reason"][-1]) if streams.get("refusal") else otherwise


def _light_objection(streams: Streams, null: FieldNull, swept: Columns, y_may_move: bool) -> str:
    """Whether the light and the null held from the nulling to the end of a sweep through it."""
    if not (repeated := streams.get("repeated")):
        return ""
    before_v = latest_sweep(streams, "hanle_3d")["photodiode_volts"][REPEATED_POINTS]
    after_v, light_v = repeated["photodiode_volts"][-len(before_v) :], swept["light_volts"]
    if not abs(change := after_v[0] / before_v[0] - 1) <= LIGHT_TOLERANCE:
        return f"the light or the null changed after nulling (light {change:+.0%})"
    if abs(after_v / (1 + change) - before_v).max() > _SHAPE_TOLERANCE * abs(null.amplitude_v):
        return "the null moved after nulling"
    # Either side of the null the light is the same, unless the coils' limits moved the sweep aside.
    is_centred = abs(np.median(swept["by_nt"]) - null.by0_nt) < 0.01 * null.hwhm_nt
    is_lopsided = abs(light_v - light_v[::-1]).max() > 2 * LIGHT_TOLERANCE * abs(light_v).max()
    if is_centred and is_lopsided and not y_may_move:
        return "the light or the null changed during the sweep"
    return ""


def _floor_by_three_tones(
    streams: Streams, line: Slope, band_hz: tuple[float, float]
) -> tuple[NoiseFloor, float]:
    """The floor and the bandwidth of a run of format 1, which has only X and Y."""
    rate_hz, tones_hz = float(streams["tones"]["rate_hz"][0]), streams["tones"]["tone_hz"]
    toned, volts = (
        unbroken(in_phase(rows["x_volts"], rows["y_volts"], line.phase_deg), rows["stretch"])
        for rows in (streams["response"], streams["noise"])
    )
    # Fitted as they were then, beside a drift, so that these runs give their stored result again.
    known = np.flatnonzero(np.isfinite(toned))
    waves = np.exp(2j * np.pi * np.outer(known / rate_hz, tones_hz)).view(float)
    table = np.c_[waves, known**0, known, toned[known]] * np.hanning(len(known))[:, None] ** 0.5
    tones_v = np.linalg.lstsq(table[:, :-1], table[:, -1])[0][:-2].view(complex)
    losses = abs(filter_gain(tones_hz, rate_hz) / tones_v) ** 2
    # For a first-order sensor, the loss of power is a straight line against f².
    loss = scipy.interpolate.make_interp_spline(tones_hz**2, losses / losses.min(), k=1)

    def fall(freq_hz: np.ndarray) -> np.ndarray:
        return np.maximum(loss(freq_hz**2), 0.1) / max(loss(0), 0.1)  # Kept positive.

    def gain(freq_hz: np.ndarray) -> np.ndarray:
        return filter_gain(freq_hz, rate_hz) / fall(freq_hz) ** 0.5

    floor = noise_floor(volts, rate_hz, line.slope_mv_per_nt, band_hz, gain, hann_only=True)
    bandwidth_hz = tones_hz[-1] / fallen**0.5 if (fallen := fall(tones_hz[-1]) - 1) > 0 else np.inf
    by_slope = floor.ft_per_rthz * line.slope_error_mv_per_nt / line.slope_mv_per_nt
    error = float(np.hypot(floor.error_ft_per_rthz, by_slope))
    return replace(floor, error_ft_per_rthz=error), float(bandwidth_hz)


def _agrees(null: FieldNull, centre_nt: np.ndarray, hwhm_nt: float) -> bool:
    shift = abs(null.field_nt - centre_nt).max() / null.hwhm_nt
    width_ratio = max(null.hwhm_nt / hwhm_nt, hwhm_nt / null.hwhm_nt)
    return bool(shift < _SETTLED_SHIFT and width_ratio < _SETTLED_WIDTH_RATIO)
