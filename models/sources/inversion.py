"""The sheet that explains a map, with every penalty chosen from the map itself."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .background import Background
from .field_map import FieldMap
from .quality import effective_noise_ut
from .sheet_fit import SheetFit, magnitude
from .stripes import spread

# benchmarks/sources.py sets all of these.
FIRST_STEPS, ROUND_STEPS = 40, 20
# Round by round, a place counts as empty beneath these shares of the strongest source.
EMPTY_BELOW = (0.2, 0.1, 0.05, 0.03)
# Detail above this share of the strongest is an edge, and is penalised less.
EDGE_FROM = 0.3
SMOOTH_ROUNDS, SMOOTH_PENALTY = 2, 0.4
# Far currents add a polynomial of this degree to Bz. In-plane fields tell it from a wide current
# in the view, and so does a view that is nearly empty. One that is mostly so can be levelled.
FAR_DEGREE, NEARLY_EMPTY, MOSTLY_EMPTY = 4, 0.7, 0.5
# Slopes that span less than this share of the map's range make no difference.
STEEP = 0.1
# Fits to a truly smooth sheet explain this much of the sharp fit's lead: it follows noise better.
SHARP_FROM = 0.45
# The sheet's pixels are not its true shape, which leaves this share of the peak field unexplained.
LEAST_NOISE = 1e-3


class Sheet(NamedTuple):
    """A source `(component, y, x)` times µ₀/2, its field, and what it and the background leave."""

    source_ut: np.ndarray
    fitted_ut: np.ndarray
    residual_ut: np.ndarray
    peak_beyond_ut: float


def invert(field: FieldMap, standoff_um: float, direction: np.ndarray | None) -> Sheet:
    """Find where the sources are, fit them with sharp edges and smoothly, and weigh the two."""
    is_vector, degrees = len(field.axes) == 3, (1, 1, FAR_DEGREE if direction is None else 1)
    far = Background(field.measured, *degrees[-len(field.axes) :], striped=field.striped)

    def first_fit(level_ut: np.ndarray) -> SheetFit:
        fit = SheetFit(field, standoff_um, direction, level_ut)
        fit.background = far if is_vector else fit.background
        fit.noise_ut = max(field.noise_ut, LEAST_NOISE * fit.peak_ut)
        fit.iterate(FIRST_STEPS)
        fit.shift(np.median(fit.source[fit.view][:, field.rim], axis=1)[:, None, None])
        return fit

    # A slope across the map may be the background's or a wide source's: take the plainer sheet.
    levels = [field.level_ut]
    if not is_vector and np.ptp(field.level_ut) > STEEP * np.ptp(field.despiked_ut):
        levels.append(np.median(field.despiked_ut, keepdims=True))
    fit = min(map(first_fit, levels), key=lambda fit: magnitude(fit.detail).sum())
    for index, share in enumerate(EMPTY_BELOW):
        if index < 2:
            noise_ut = effective_noise_ut(field, fit.residual_ut, standoff_um / 3)
            fit.noise_ut = max(noise_ut, LEAST_NOISE * fit.peak_ut)
        empty = _emptiness(fit, share)
        if index == 2 and np.mean(empty[fit.view] > 0.5) > NEARLY_EMPTY:
            fit.background = far
        detail = _blurred(magnitude(fit.detail), fit.height)
        fit.size_weight = empty
        fit.detail_weight = 1 / (1 + _relative(detail, fit) / EDGE_FROM)
        fit.iterate(ROUND_STEPS)
    sharp = _sheet(fit)
    for _ in range(SMOOTH_ROUNDS):
        detail = np.sqrt(np.abs(_blurred(magnitude(fit.detail) ** 2, fit.height)))
        fit.size_weight = fit.detail_weight = _emptiness(fit, EMPTY_BELOW[-1])
        fit.square_weight = SMOOTH_PENALTY / (detail + 1e-6 * detail.max() + 1e-20)
        fit.iterate(ROUND_STEPS)
    smooth = _sheet(fit)
    share = _sharp_share(field, sharp, smooth, standoff_um)
    sheet = Sheet._make(a + share * (b - a) for a, b in zip(smooth, sharp, strict=True))
    if direction is not None:
        return sheet
    current_ut, empty = sheet.source_ut, _emptiness(fit, EMPTY_BELOW[-1])[fit.view] > 0.5
    # The iterations are slowest to hand a faint, wide current over to the background.
    for _ in range(3 if empty.mean() > MOSTLY_EMPTY else 0):
        current_ut = sheet.source_ut - Background(empty, 2).of(sheet.source_ut)
        sizes = magnitude(current_ut)
        empty &= sizes <= 2 * spread(sizes[empty])
    return sheet._replace(source_ut=_as_film(field, current_ut) if is_vector else current_ut)


def uniform_current_ut(field: FieldMap, current_ut: np.ndarray) -> np.ndarray:
    """The uniform current `(2, 1, 1)` that would explain a vector map's offsets of Bx and By."""
    bx, by = np.mean(field.filled_ut[:2], axis=(1, 2))
    return np.reshape(np.subtract((-by, bx), current_ut.mean(axis=(1, 2))), (2, 1, 1))


def _as_film(field: FieldMap, current_ut: np.ndarray) -> np.ndarray:
    """Offsets of Bx and By are a uniform current, if that just empties what seemed the source.

    So a film with a hole in it is told from a counter-current in an offset field.
    """
    uniform_ut = uniform_current_ut(field, current_ut)
    size_ut = np.linalg.norm(uniform_ut)
    left_ut = magnitude(current_ut + uniform_ut)[magnitude(current_ut) > 0.6 * size_ut]
    is_film = left_ut.size and np.mean(left_ut < 0.15 * size_ut) > 0.3
    return current_ut + uniform_ut if is_film else current_ut


def _sheet(fit: SheetFit) -> Sheet:
    source = fit.source
    if len(source) == 2:  # From the stream function's slopes on the pixels' sides.
        across, down = source
        source = np.stack([down + np.roll(down, -1, 1), -across - np.roll(across, -1, 0)]) / 2
    beyond = _blurred(magnitude(source), fit.height)
    beyond[fit.view] = 0
    return Sheet(source[fit.view].copy(), fit.fitted_ut.copy(), fit.residual_ut, beyond.max())


def _emptiness(fit: SheetFit, share: float) -> np.ndarray:
    return 1 / (1 + (_relative(_blurred(magnitude(fit.source), fit.height), fit) / share) ** 2)


def _relative(sizes: np.ndarray, fit: SheetFit) -> np.ndarray:
    return sizes / (sizes[fit.view].max() or 1)


def _blurred(values: np.ndarray, height: float) -> np.ndarray:
    side = 2 * int(height / 2 + 0.5) + 1
    for _ in range(2):
        values = ndimage.uniform_filter(values, side, mode="wrap")
    return values


def _sharp_share(field: FieldMap, sharp: Sheet, smooth: Sheet, standoff_um: float) -> float:
    """By how far the map's fine structure lies from the smooth fit towards the sharp one."""
    left, gained = (
        each - field.smoothed(each, standoff_um)[0]
        for each in (smooth.residual_ut, smooth.residual_ut - sharp.residual_ut)
    )
    along = np.sum(left * gained) / (np.sum(gained**2) or 1)
    return float(np.clip(2 * (along - SHARP_FROM), 0, 1))
