"""Why a reconstructed sheet is not to be trusted."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from . import quality
from .field_map import FieldMap, in_words
from .inversion import Sheet, invert, uniform_current_ut
from .sheet_fit import magnitude

# The section "verdicts" of benchmarks/sources.py sets all of these.
LEAST_EXPLAINED, MOST_HIDDEN = 0.85, 0.25
# The strongest source beyond the view, and the current along one side, over the strongest within.
MOST_BEYOND, MOST_ALONG_BORDER = 4.0, 0.4
# Shares of a source that cancel within a stand-off. That is ringing if a sheet at `NEARER` of the
# depth has `RINGING` times less; or `FAINT_RINGING` times, for a share under `STRONG`.
SUSPECT_CURRENT, SUSPECT_MAGNET, STRONG, MOST_CANCELLED = 0.04, 0.08, 0.14, 0.45
NEARER, RINGING, FAINT_RINGING = 0.6, 3.0, 10.0
# Another axis or direction is preferred if it makes the source this much more compact; against true
# ones it has reached 1.02. A current's field is a rougher guide, so that is fitted again both ways.
MORE_COMPACT, WORTH_FITTING = 1.05, 1.01
_RIVAL_PIXELS, _LEAST_GAIN = 128**2, 0.17


def objection(
    field: FieldMap, sheet: Sheet, direction: np.ndarray | None, noise_ut: float, explained: float
) -> str:
    """The first reason not to trust a sheet, or nothing. A `direction` of None means a current."""
    standoff_um = field.standoff_um or 0.0
    if reason := quality.objection_to_map(field, noise_ut, standoff_um / 2):
        return reason
    if len(field.axes) == 1 and quality.is_like_noise(field, standoff_um / 2):
        return "the map is random all over, and cannot be told from filtered noise"
    sizes = magnitude(sheet.source_ut)
    hidden = field.gap_um > standoff_um + max(field.pixel_um)
    if np.sum(sizes[hidden] ** 2) > MOST_HIDDEN * np.sum(sizes**2):
        return "much of the source lies far from any measured pixel"
    if reason := _objection_to_directions(field, sheet, direction):
        return reason
    if explained < LEAST_EXPLAINED:
        return f"a sheet {standoff_um:g} µm down explains only {explained:.0%} of the map"
    if sheet.peak_beyond_ut > MOST_BEYOND * sizes.max():
        return "the source lies outside the view, or fills it"
    if direction is None and _runs_along_border(field, sheet.source_ut):
        return "the current runs along the view's border, where it is like a film over the rest"
    return _objection_to_standoff(field, sheet.source_ut, direction, standoff_um)


def _runs_along_border(field: FieldMap, current_ut: np.ndarray) -> bool:
    """A uniform current has no field but offsets of Bx and By, so it takes those to rule it out."""
    peak_ut = np.percentile(magnitude(current_ut), 99)
    if len(field.axes) == 3 and np.linalg.norm(uniform_current_ut(field, current_ut)) < peak_ut / 4:
        return False
    sides = (*current_ut[0, [0, -1]], *current_ut[1].T[[0, -1]])
    return max(abs(np.median(each)) for each in sides) > MOST_ALONG_BORDER * peak_ut


def _objection_to_standoff(
    field: FieldMap, source_ut: np.ndarray, direction: np.ndarray | None, standoff_um: float
) -> str:
    """A sheet that lies too deep rings. A nearer one does not, but keeps true reversals."""
    widths = [standoff_um / 2 / side for side in field.pixel_um[::-1]]

    def cancelled(source: np.ndarray) -> tuple[float, np.ndarray]:
        sizes = ndimage.gaussian_filter(magnitude(source), widths)
        lost = sizes * (sizes - magnitude(ndimage.gaussian_filter(source, [0, *widths])))
        return float(lost.sum() / np.sum(sizes**2)), lost

    share, lost = cancelled(source_ut)
    if share > MOST_CANCELLED:
        return "the source reverses within a stand-off, as it does if that is too large"
    if share < (SUSPECT_CURRENT if direction is None else SUSPECT_MAGNET):
        return ""
    worst_um = np.multiply(np.unravel_index(lost.argmax(), lost.shape)[::-1], field.pixel_um)
    window = field.window(worst_um, 16 * max(standoff_um, *field.pixel_um))
    part = replace(field, values_ut=field.filled_ut[:, *window])
    nearer_ut = invert(part, NEARER * standoff_um, direction).source_ut
    factor = RINGING if share > STRONG else FAINT_RINGING
    if cancelled(source_ut[:, *window])[0] > factor * cancelled(nearer_ut)[0]:
        return f"the source rings, as it does if a stand-off of {standoff_um:g} µm is too large"
    return ""


def _objection_to_directions(field: FieldMap, sheet: Sheet, direction: np.ndarray | None) -> str:
    """Any axis or direction explains a map, but a wrong one puts a false source by each edge."""
    moment, axis = np.eye(3)[2] if direction is None else direction, field.axes[-1]
    rivals = [(axis, each) for each in _directions(45, 90) if direction is not None]
    rivals += [(each, moment) for each in _directions(30, 55) if len(field.axes) == 1]
    if not rivals:
        return ""
    side = int(np.ceil(np.sqrt(field.measured.size / _RIVAL_PIXELS)))
    field, fitted = field.binned(side), replace(field, values_ut=sheet.fitted_ut).binned(side)
    waves, depth_um = field.waves(0.5), field.standoff_um or 0.0
    # Along z, Bx and By just above the sheet are a current itself, or the edges of a magnet.
    bz = waves.of(waves.extended(fitted.filled_ut[-1:]))
    bz *= np.exp(waves.k * depth_um - (waves.k * depth_um) ** 2 / 8)
    flat = bz * waves.along(np.eye(3)[:2])
    rim = 1 + int(min(2 * depth_um / min(field.pixel_um), min(field.shape) / 8))

    def spread_with(*pair: np.ndarray) -> float:
        gain = waves.along(pair).prod(axis=0)
        edges = waves.maps(flat * gain.conj() / (np.abs(gain) ** 2 + _LEAST_GAIN**2))[waves.view]
        return _spread(edges[:, rim:-rim, rim:-rim])

    def current_spread(axis: np.ndarray) -> float:
        current_ut = invert(replace(field, axes=axis[None]), depth_um, None).source_ut
        return _spread(field.smoothed(current_ut, depth_um / 4)[0])

    rival = min(rivals, key=lambda pair: spread_with(*pair))
    lead = spread_with(axis, moment) / (spread_with(*rival) or 1)
    if direction is None and lead > WORTH_FITTING:
        lead = current_spread(axis) / (current_spread(rival[0]) or 1)
    name, better = ("direction", rival[1]) if rival[0] is axis else ("axis", rival[0])
    words = f"the source is far simpler with `{name}` near {in_words(better, 1)}"
    return f"{words}: check the directions, and that rows are +y" if lead > MORE_COMPACT else ""


def _directions(*tilts_deg: float) -> list[np.ndarray]:
    """z, and twelve directions at each of these angles from it."""
    tilts, turns = np.meshgrid(np.radians(tilts_deg), np.arange(12) * np.pi / 6)
    flat = np.sin(tilts) * [np.cos(turns), np.sin(turns)]
    return [np.eye(3)[2], *np.reshape([*flat, np.cos(tilts)], (3, -1)).T]


def _spread(vectors: np.ndarray) -> float:
    """The root of the share of the view that they fill."""
    sizes = magnitude(vectors)
    return float(sizes.mean() / (np.sqrt(np.mean(sizes**2)) or 1))
