"""Finding single NV centres, and keeping one in focus."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.nv import NvRig
from ...devices.pulsed.player import Path
from ...devices.pulsed.scanner import Scanner
from ...models import pulsed
from ...models.formatting import with_errors
from ...models.pulsed.trace import Finding
from ...models.results import Quantity
from ..argument_types import Place
from ..declaring.arguments import check_count, check_positive
from ..declaring.measurement import begin, measurement
from ..declaring.run import BLOCK_S, Columns, Run
from ..stubs.moving import perform
from .experiment import Floats, player_of, pulsed_devices

_MOST_PIXELS = 2000
_DWELL_LIMITS_S = 1e-5, 1.0
# A refocus reaches this many spot widths to either side, and gathers this many photons at the peak.
_REACH, _PLANE_PIXELS, _LINE_PIXELS = 1.7, 11, 21
_PEAK_COUNTS, _FOCUS_DWELLS_S = 250, (0.001, 0.01)


@dataclass(frozen=True, kw_only=True)
class Focus(Finding):
    """Where an NV is brightest. If only its depth was not found, x and y still are its own.

    Attributes
    ----------
    position_um
        Its x, y and z.
    """

    position_um: Annotated[np.ndarray, Quantity(("x", "y", "z"))]
    position_errors_um: np.ndarray
    _sought = "focus"

    def _answer(self) -> str:
        return f"In focus at ({with_errors(self.position_um, self.position_errors_um)}) µm"


def analyse_focus(
    x_um: Floats, y_um: Floats, z_um: Floats, signal: Floats, along_z: np.ndarray
) -> Focus:
    """The peak of the scan across the beam, and of the one along it if there was one."""
    line, place, reason = np.asarray(along_z, bool), np.array([np.nan, np.nan, z_um[0]]), ""
    points_um, errors = np.c_[x_um, y_um, z_um], place * 0
    for rows, axes, what in ((~line, [0, 1], "spot across"), (line, [2], "peak along")):
        if (peak := pulsed.fit_peak(points_um[rows][:, axes], signal[rows])).ok:
            place[axes], errors[axes] = peak.centre_um, peak.centre_errors_um
        elif rows.any():
            reason = reason or f"there is no {what} the beam: {peak.reason}"
    return Focus(ok=not reason, reason=reason, position_um=place, position_errors_um=errors)


def _analyse_image(x_um: Floats, y_um: Floats, signal: Floats) -> pulsed.Spots:
    return pulsed.find_spots(*pulsed.as_image(x_um, y_um, signal))


@measurement(_analyse_image, "ConfocalPlot")
def confocal_image(
    nv: NvRig,
    size_um: float = 10.0,
    pixels: int = 100,
    *,
    centre_um: Place | None = None,
    dwell_s: float = 0.001,
    md: dict | None = None,
) -> MsgGenerator[pulsed.Spots]:
    """Scan a square across the beam, and find its spots. The scanner then goes back.

    Parameters
    ----------
    nv
        The NV rig.
    size_um, pixels
        The length of a side, and the pixels along it.
    centre_um
        (x, y) or (x, y, z); by default as near to where the scanner is as its range allows.
    dwell_s
        How long each pixel is counted for.
    md
        Metadata for the run.

    Returns
    -------
    Spots
        Their positions, brightest first.
    """
    scanner = scanner_of(nv)
    check_positive("size_um", size_um)
    check_count("pixels", pixels, _MOST_PIXELS, least=5)
    _check_dwell(dwell_s)
    offsets_um = np.linspace(-size_um / 2, size_um / 2, pixels)
    x_um, y_um, z_um = checked_place(scanner, centre_um)
    if centre_um is None:
        lows_um, highs_um = scanner.limits_um[:2].T
        reach_um = size_um / 2 + 1e-9
        x_um, y_um = np.clip((x_um, y_um), lows_um + reach_um, highs_um - reach_um)
    points_um = _grid(x_um + offsets_um, y_um + offsets_um, z_um)
    scanner.check(points_um)
    settings = {"num_points": pixels**2, "shape": (pixels, pixels), "centre_um": (x_um, y_um, z_um)}
    settings["extent_um"] = (*(x_um + offsets_um[[0, -1]]), *(y_um + offsets_um[[0, -1]]))
    run = yield from begin(
        nv, x=("y_um", "x_um"), y="signal", settings=settings, stage=pulsed_devices(nv)
    )
    yield from _scan(nv, run, "primary", points_um, dwell_s)
    return (yield from run.finish())


@measurement(analyse_focus, "FocusPlot")
def refocus(
    nv: NvRig,
    position_um: Place | None = None,
    *,
    dwell_s: float | None = None,
    md: dict | None = None,
) -> MsgGenerator[Focus]:
    """Scan a small plane and then the depth, and leave the scanner on the peak if there is one.

    Parameters
    ----------
    nv
        The NV rig.
    position_um
        (x, y) or (x, y, z) within about a spot's width of the NV; by default where the scanner is.
    dwell_s
        How long each pixel is counted for; by default 1 to 10 ms, by the spin's brightness.
    md
        Metadata for the run.

    Returns
    -------
    Focus
        The position and its errors.
    """
    near_um = checked_place(scanner_of(nv), position_um)
    if dwell_s is not None:
        _check_dwell(dwell_s)
    run = yield from begin(nv, x=("y_um", "x_um"), y="signal", stage=pulsed_devices(nv))
    yield from find_focus(nv, run, "primary", near_um, dwell_s)
    return (yield from run.finish())


def scanner_of(nv: NvRig) -> Scanner:
    """The rig's scanner."""
    if nv.scanner is None:
        raise ValueError("the rig file has no [nv.scanner] table")
    return nv.scanner


def checked_place(scanner: Scanner, given: Place | None) -> Floats:
    """(x, y, z) within the scanner's range. What is not given is as the scanner is now."""
    place_um = np.clip(scanner.position_um, *scanner.limits_um.T)
    if given is not None:
        place_um[: len(given)] = given
    scanner.check(place_um)
    return place_um


def find_focus(
    nv: NvRig, run: Run, stream: str, near_um: Floats | None = None, dwell_s: float | None = None
) -> MsgGenerator[Focus]:
    """The steps of a refocus. The scanner ends on the peak, or else where it began."""
    scanner = scanner_of(nv)
    began_um = checked_place(scanner, None)
    near_um = began_um if near_um is None else near_um
    dwell_s = dwell_s or float(
        np.clip(_PEAK_COUNTS / (nv.spin.counts_per_s or 1), *_FOCUS_DWELLS_S)
    )

    def around(axis: int, pixels: int) -> Floats:
        reach_um = _REACH * scanner.spot_um[axis // 2]
        ends_um = np.clip(near_um[axis] + np.array([-reach_um, reach_um]), *scanner.limits_um[axis])
        return np.linspace(ends_um[0], ends_um[1], pixels)

    plane_um = _grid(around(0, _PLANE_PIXELS), around(1, _PLANE_PIXELS), near_um[2])
    rows = yield from _scan(nv, run, stream, plane_um, dwell_s, along_z=False)
    focus = analyse_focus(**rows)
    if (has_spot := focus.ok) and scanner.has_z:
        line_um = _grid(focus.position_um[0], focus.position_um[1], around(2, _LINE_PIXELS))
        line = yield from _scan(nv, run, stream, line_um, dwell_s, along_z=True)
        focus = analyse_focus(**{key: np.r_[rows[key], line[key]] for key in rows})
    yield from perform(player_of(nv).go_to, focus.position_um if has_spot else began_um)
    if has_spot:
        run.keep(scanner)
    return focus


def _check_dwell(dwell_s: float) -> None:
    low_s, high_s = _DWELL_LIMITS_S
    if not low_s <= dwell_s <= high_s:
        raise ValueError(f"dwell_s must be from {low_s:g} to {high_s:g}, not {dwell_s!r}")


def _grid(x_um: Floats | float, y_um: Floats | float, z_um: Floats | float) -> Floats:
    """Points `(n, 3)`, along which x changes fastest."""
    return np.stack(np.meshgrid(z_um, y_um, x_um, indexing="ij")[::-1], axis=-1).reshape(-1, 3)


def _scan(
    nv: NvRig, run: Run, stream: str, points_um: Floats, dwell_s: float, **tags: bool
) -> MsgGenerator[Columns]:
    player, light = player_of(nv), []
    size = max(int(BLOCK_S / (dwell_s + scanner_of(nv).settle_s)), 1)
    columns = dict(zip(("x_um", "y_um", "z_um"), points_um.T, strict=True))
    columns |= {key: np.full(len(points_um), value) for key, value in tags.items()}
    for start in range(0, len(points_um), size):
        block, began_s = slice(start, start + size), nv.clock.now_s()
        light.append((yield from perform(player.scan, Path(points_um[block], dwell_s))))
        clock_s = np.linspace(began_s, nv.clock.now_s(), len(light[-1]) + 1)[1:]
        rows = {key: column[block] for key, column in columns.items()}
        run.units["signal"] = player.counter.units
        yield from run.record_rows(stream, clock_s, **rows, signal=light[-1])
    return columns | {"signal": np.concatenate(light)}
