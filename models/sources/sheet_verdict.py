"""Why a reconstructed sheet is not to be trusted."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from . import quality
from .field_map import FieldMap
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
# Edges spread over more of the view than poles do, by these factors, if the moments lie flat.
SURELY_UPRIGHT, SURELY_FLAT = 0.9, 1.0
# Flat moments make no waves that run across them: none of more than this share of the mean power.
MOST_ACROSS = 0.12
_WEDGES = 18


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
    if direction is not None and (reason := _objection_to_direction(field, sheet, direction)):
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


def _objection_to_direction(field: FieldMap, sheet: Sheet, direction: np.ndarray) -> str:
    """Any direction can explain a map, but only the true one does so with compact domains."""
    flatness, tilt = _flatness(field, sheet, direction), abs(direction[2])
    azimuth = np.arctan2(direction[1], direction[0])
    across = _power_across(field, azimuth)
    best_deg = (np.degrees(azimuth) + 180 / _WEDGES * across.argmin()) % 180
    seems_flat = f"the map is that of moments in the plane, near {best_deg:.0f}° from x"
    if tilt > 0.9 and flatness > SURELY_FLAT and across.min() < MOST_ACROSS:
        return f"{seems_flat}: give `direction`"
    if tilt < 0.2 and (flatness < SURELY_UPRIGHT or across.min() > 3 * MOST_ACROSS):
        return "the map is not that of moments along one direction in the plane"
    if tilt < 0.2 and across[0] > max(MOST_ACROSS, 3 * across.min()):
        return f"{seems_flat}, and not along `direction`"
    return ""


def _flatness(field: FieldMap, sheet: Sheet, direction: np.ndarray) -> float:
    """How spread out the edges of upright moments would be, over the poles of flat ones."""
    waves = field.waves(0.5)
    upright = waves.of(waves.extended(sheet.source_ut))[0] * waves.along(direction)
    upright *= np.exp(-waves.k * max((field.standoff_um or 0) / 2, *field.pixel_um))
    parts = waves.maps([k * upright for k in (1j * waves.kx, 1j * waves.ky, waves.k)])[waves.view]
    edges, poles = magnitude(parts[:2]), np.abs(parts[2])
    return float(edges.sum() / np.linalg.norm(edges) / (poles.sum() / np.linalg.norm(poles)))


def _power_across(field: FieldMap, azimuth: float) -> np.ndarray:
    """Bz's relative power in the waves that run across each direction, from `azimuth` on."""
    waves = field.waves(1)
    power = waves.tapered_power(field.flattened(field.filled_ut))
    power -= len(field.axes) * field.noise_ut**2
    power /= np.sum(np.abs(waves.along(field.axes)) ** 2, axis=0)
    k, kx, ky = waves.k, waves.kx, waves.ky
    used = (k * (field.standoff_um or 0) < 1.5) & (k * field.side_um > 4 * np.pi)
    turns = (np.arctan2(ky, kx) - azimuth) / np.pi - 0.5
    wedges = np.rint(turns * _WEDGES).astype(int)[used] % _WEDGES
    counts = np.bincount(wedges, minlength=_WEDGES)
    if not counts.all():  # The view is too small to tell.
        return np.full(_WEDGES, MOST_ACROSS)
    means = np.bincount(wedges, power[used]) / counts
    return means / means.mean()
