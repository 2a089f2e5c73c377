"""The zero-field magnetometer, from an unknown residual field to a sensitivity.

`null_field` and `characterise` leave the coils at the null that they find. The other plans, and
any plan that fails or finds no resonance, put the coils back where they were.
"""

from typing import Any, Literal

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.opm import OpmRig
from ...models import opm as models
from ...models.opm import analysis
from ...models.opm.noise import BAND_HZ
from ..argument_types import Interval
from ..declaring.arguments import check_count, check_positive
from ..declaring.measurement import measurement
from .nulling import FIRST_REACH_WIDTHS, find_null, present_null
from .sensitivity import analyse_noise, check_live, check_record, measure_noise, measure_slope
from .sweeps import AXES, begin_settled, line_fields, map_fields, scattered, sweep

MAX_POINTS = 100_000
_BEFORE_NOISE_S = 10.0  # Roughly what nulling and the slope take, for the progress bar.
_LOCK_IN = ("x_volts", "y_volts")


def _analyse_line(streams: analysis.Streams, photodiode_volts: Any, axis: str) -> models.HanleLine:
    return models.fit_hanle_1d(streams["primary"][f"b{axis}_nt"], photodiode_volts)


@measurement(_analyse_line, "OpmPlot")
def hanle_1d(
    opm: OpmRig,
    axis: Literal["x", "y", "z"] = "y",
    reach_nt: float | None = None,
    points: int = 61,
    *,
    md: dict | None = None,
) -> MsgGenerator[models.HanleLine]:
    """Sweep one coil about its present field, and fit the Hanle resonance.

    Parameters
    ----------
    opm
        The OPM rig, with its laser on and its heater regulating.
    axis
        "x", "y" or "z".
    reach_nt
        How far to sweep either side; by default four of the rig's expected widths.
    points
        How many fields to measure at.
    md
        Metadata for the run.

    Returns
    -------
    HanleLine
    """
    check_count("points", points, MAX_POINTS, least=7)
    reach_nt = _checked_reach(opm, axis, reach_nt)
    run = yield from begin_settled(
        opm, "hanle_1d", f"b{axis}_nt", "photodiode_volts", num_points=points
    )
    offsets_nt = scattered(np.linspace(-reach_nt, reach_nt, points))
    fields_nt = line_fields(opm.coils.field(), axis, offsets_nt)
    yield from sweep(opm, run, "hanle_1d", fields_nt, opm.hwhm_nt)
    return (yield from run.finish())


def _analyse_map(bx_nt: Any, bz_nt: Any, photodiode_volts: Any) -> models.HanleMap:
    return models.fit_hanle_2d(bx_nt, bz_nt, photodiode_volts)


@measurement(_analyse_map, "OpmPlot")
def hanle_2d(
    opm: OpmRig, reach_nt: float | None = None, points: int = 21, *, md: dict | None = None
) -> MsgGenerator[models.HanleMap]:
    """Map transmission over Bx and Bz about the present field, and fit their null.

    Parameters
    ----------
    opm, reach_nt, md
        As for `hanle_1d`.
    points
        How many fields along each side of the map.

    Returns
    -------
    HanleMap
    """
    check_count("points", points, int(MAX_POINTS**0.5), least=4)
    reach_nt = _checked_reach(opm, "xz", reach_nt)
    scanned = "bx_nt", "bz_nt"
    run = yield from begin_settled(
        opm, "hanle_2d", scanned, "photodiode_volts", num_points=points**2
    )
    fields_nt = map_fields(opm.coils.field(), reach_nt, points)
    yield from sweep(opm, run, "hanle_2d", fields_nt, opm.hwhm_nt)
    return (yield from run.finish())


@measurement(analysis.null_of, "OpmPlot")
def null_field(
    opm: OpmRig, *, renull: bool = False, md: dict | None = None
) -> MsgGenerator[models.FieldNull]:
    """Cancel the residual field on all three axes, and leave the coils there.

    Parameters
    ----------
    opm, renull, md
        As for `characterise`.

    Returns
    -------
    FieldNull
    """
    run = yield from begin_settled(opm, "hanle_3d", "lab_time_s", "photodiode_volts")
    yield from find_null(opm, run, present_null(opm) if renull else None)
    run.keep(opm.coils)
    return (yield from run.finish())


@measurement(analysis.slope_of, "OpmPlot")
def modulated_sweep(opm: OpmRig, *, md: dict | None = None) -> MsgGenerator[models.Sensitivity]:
    """Re-null, then sweep By under modulation and fit the slope of the demodulated line (C1).

    Parameters
    ----------
    opm, md
        As for `characterise`.

    Returns
    -------
    Sensitivity
        Without a noise floor.
    """
    run = yield from begin_settled(opm, "demodulated", "by_nt", _LOCK_IN)
    null = yield from find_null(opm, run, present_null(opm))
    yield from measure_slope(opm, run, null)
    return (yield from run.finish())


@measurement(analyse_noise, "OpmPlot")
def noise_record(
    opm: OpmRig,
    duration_s: float = 30.0,
    *,
    band_hz: Interval = BAND_HZ,
    raw: bool = False,
    md: dict | None = None,
) -> MsgGenerator[models.Sensitivity]:
    """Re-null and measure the slope, then record the noise and give its floor in a band (C2).

    Parameters
    ----------
    opm, duration_s, band_hz, md
        As for `characterise`.
    raw
        Archive every photodiode sample too, beside the lock-in's X and Y.

    Returns
    -------
    Sensitivity
    """
    if raw:
        check_live(opm, "raw=True")
    return (yield from _measure_floor(opm, duration_s, band_hz, renull=True, raw=raw))


@measurement(analyse_noise, "OpmPlot")
def characterise(
    opm: OpmRig,
    duration_s: float = 10.0,
    *,
    band_hz: Interval = BAND_HZ,
    renull: bool = False,
    md: dict | None = None,
) -> MsgGenerator[models.Sensitivity]:
    """Null the field, then measure the slope and the noise floor, and leave the coils nulled.

    Parameters
    ----------
    opm
        The OPM rig, with its laser on and its heater regulating.
    duration_s
        The length of the noise record. 10 s gives the floor to about 4 %, and 60 s to 2 %.
    band_hz
        The band over which the noise is averaged.
    renull
        Start from the present coil fields, and skip the map unless that fails.
    md
        Metadata for the run.

    Returns
    -------
    Sensitivity
    """
    return (yield from _measure_floor(opm, duration_s, band_hz, renull, opm.coils))


def _checked_reach(opm: OpmRig, axes: str, reach_nt: float | None) -> float:
    """Refuse a sweep that the coils may not play, before anything moves."""
    reach_nt = FIRST_REACH_WIDTHS * opm.hwhm_nt if reach_nt is None else reach_nt
    check_positive("reach_nt", reach_nt)
    for coil in (opm.coils.axes[AXES.index(axis)] for axis in axes):
        coil.check_value(coil.get() - reach_nt)
        coil.check_value(coil.get() + reach_nt)
    return reach_nt


def _measure_floor(
    opm: OpmRig, duration_s: float, band_hz: Interval, renull: bool, *kept: Any, raw: bool = False
) -> MsgGenerator[models.Sensitivity]:
    check_record(duration_s, band_hz)
    goal_s = duration_s + _BEFORE_NOISE_S
    run = yield from begin_settled(opm, "noise", "lab_time_s", _LOCK_IN, expected_lab_time_s=goal_s)
    null = yield from find_null(opm, run, present_null(opm) if renull else None)
    sloped = yield from measure_slope(opm, run, null)
    run.keep(*kept)
    yield from measure_noise(opm, run, sloped, duration_s, band_hz, raw=raw)
    return (yield from run.finish())
