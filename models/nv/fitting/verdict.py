"""The errors of a finished fit, and whether to believe it."""

import math

import numpy as np

from ...jit import bare_kernel, inner_kernel
from ..compiled import profile
from ..hamiltonian import D_MHZ
from .curve import moving_positions, place_lines, sum_of_squares
from .layout import BASELINE, HEIGHTS, LOG_HWHM, SHARE, SPLITTING, Model, Sweep, Workspace
from .solver import degrees_of_freedom, mean_height

OK, NO_DATA, NO_RESONANCE, MISFIT, MISSING_LINES, UNCERTAIN, AMBIGUOUS = range(7)
REASONS = (
    "",
    "there is no usable signal",
    "no resonance stands clear of the noise",
    "the model leaves part of the spectrum unexplained",
    "lines that the fit needs are missing from the spectrum",
    "the data are too sparse or noisy to place the lines",
    "two different fields fit the data",
)

# The search and the fit treat a line as at least this wide, which covers its hyperfine structure.
BLUR_MHZ = 3.0
WIDEST_HWHM_MHZ = 50.0
# D is 2878 MHz in the cold, and about 2800 MHz at 700 K.
LOWEST_D_MHZ, HIGHEST_D_MHZ = 2790.0, 2885.0
LARGEST_ERROR = 0.4  # of the half width
FAINT = 0.12  # of the mean height
# Real lines never have quite the model's shape, so only a residual this large counts against it.
TOLERATED_RESIDUAL = 0.3


@bare_kernel
def inflation(residual: np.ndarray, squares: float, freedom: float) -> float:
    """By how much correlated residuals, the mark of an imperfect model, enlarge variances."""
    lagged = np.float32(0)
    for point in range(len(residual) - 1):
        lagged += residual[point] * residual[point + 1]
    correlation = min(max(float(lagged / squares) - 1.5 / math.sqrt(freedom), 0.0), 0.9)
    return (1 + correlation) / (1 - correlation)


@inner_kernel
def assess(
    sweep: Sweep, model: Model, values: np.ndarray, work: Workspace
) -> tuple[int, float, float]:
    """Fill in the workspace's errors for the latest fit; give its verdict, noise and inflation."""
    residual, freedom = work.rows[len(model.mean)], degrees_of_freedom(sweep, model)
    squares = sum_of_squares(residual) + model.noise_points * model.noise_variance
    variance, inflated = squares / freedom, inflation(residual, squares, freedom)

    place_lines(model, values, work)
    largest_error = _fill_errors(model, inflated, work)
    hwhm, positions = math.exp(values[LOG_HWHM]), 4 if model.from_field else model.lines
    evidence = freedom / inflated * math.log1p(_line_energy(model, values, work) / squares)
    points = sweep.detuning_mhz[: sweep.points], sweep.weight, residual
    # Searching noise for the best place for each line gains up to about this much.
    if not evidence > 20 + 8 * positions or hwhm > WIDEST_HWHM_MHZ:
        verdict = NO_RESONANCE if inflated < 3 else MISFIT
    elif leaves_a_feature(*points, _line_depth(model, values), hwhm, variance, freedom, inflated):
        verdict = MISFIT
    elif _lacks_lines(sweep, model, values, work):
        verdict = MISSING_LINES
    elif not largest_error < LARGEST_ERROR * max(hwhm, BLUR_MHZ):
        verdict = UNCERTAIN
    elif model.from_field and not LOWEST_D_MHZ < values[SPLITTING] < HIGHEST_D_MHZ:
        verdict = MISFIT
    else:
        verdict = OK
    return verdict, variance, inflated


@inner_kernel
def _fill_errors(model: Model, inflation: float, work: Workspace) -> float:
    """Invert the corner of L D Lᵀ that holds the positions; return the largest centre error."""
    first, factor, covariance = HEIGHTS + model.lines, work.factor, work.covariance
    positions = len(model.mean) - first
    for row in range(positions - 1, -1, -1):
        for column in range(positions - 1, row - 1, -1):
            total = inflation * factor[first + row, first + row] if row == column else 0.0
            for inner in range(row + 1, positions):
                total -= factor[first + inner, first + row] * covariance[inner, column]
            covariance[row, column] = covariance[column, row] = total
    return fill_centre_errors(model.lines, moving_positions(model), work)


@inner_kernel
def fill_centre_errors(lines: int, positions: int, work: Workspace) -> float:
    """Carry the workspace's covariance over to the centres; return the largest error."""
    largest = 0.0
    for line in range(lines):
        gradient, total = work.gradients[line], 0.0
        for row in range(positions):
            for column in range(positions):
                total += gradient[row] * work.covariance[row, column] * gradient[column]
        work.errors_mhz[line] = math.sqrt(total)
        largest = max(largest, work.errors_mhz[line])
    return largest


@inner_kernel
def _line_energy(model: Model, values: np.ndarray, work: Workspace) -> float:
    """The sum of squares of the fitted lines about their own mean."""
    squares, total = 0.0, 0.0
    for line in range(HEIGHTS, HEIGHTS + model.lines):
        total += values[line] * work.products[line, BASELINE]
        squares += values[line] ** 2 * work.products[line, line]
        for other in range(HEIGHTS, line):
            squares += 2 * values[line] * values[other] * work.products[line, other]
    return squares - total**2 / work.products[BASELINE, BASELINE]


@inner_kernel
def _line_depth(model: Model, values: np.ndarray) -> float:
    """How far a typical line's hyperfine components together reach."""
    hwhm, offsets, total = math.exp(values[LOG_HWHM]), model.offsets_mhz, 0.0
    for offset in offsets:
        total += profile(np.float32((offset - offsets[0]) / hwhm), np.float32(values[SHARE]))
    return mean_height(model, values) * float(total) / len(offsets)


@bare_kernel
def leaves_a_feature(
    freq_mhz: np.ndarray,
    weight: np.ndarray,
    residual: np.ndarray,
    depth: float,
    hwhm_mhz: float,
    variance: float,
    freedom: float,
    inflated: float,
) -> bool:
    """Whether the weighted residual, averaged over a line, is anywhere large and significant."""
    large, limit = 0, np.float32(TOLERATED_RESIDUAL * depth)
    for point in range(len(residual)):
        large += abs(residual[point]) > limit * weight[point]
    if not large:
        return False
    # Neither the feature itself nor other smooth misfits may pass for noise.
    quiet = variance
    for _ in range(3):
        ceiling, excess = np.float32(7 * quiet), np.float32(0)
        for point in range(len(residual)):
            excess += max(residual[point] * residual[point] - ceiling, np.float32(0))
        quiet = variance - excess / freedom
    start, total, weights, significant = 0, 0.0, 0.0, 25 * quiet * 2 / (1 + inflated)
    for point in range(len(freq_mhz)):
        total += weight[point] * residual[point]
        weights += weight[point] ** 2
        while freq_mhz[point] - freq_mhz[start] > 1.5 * hwhm_mhz:
            total -= weight[start] * residual[start]
            weights -= weight[start] ** 2
            start += 1
        if weights > 1e-3 and abs(total) > limit * weights and total**2 > significant * weights:
            return True
    return False


@inner_kernel
def _lacks_lines(sweep: Sweep, model: Model, values: np.ndarray, work: Workspace) -> bool:
    """Polarisation can hide one axis of an ensemble; a free line must be there, in the window."""
    height, faint, hwhm = mean_height(model, values), 0, math.exp(values[LOG_HWHM])
    low, high = sweep.detuning_mhz[0] + hwhm / 2, sweep.detuning_mhz[sweep.points - 1] - hwhm / 2
    for line in range(model.lines):
        outside = not low <= work.centres_mhz[line] - D_MHZ <= high
        if values[HEIGHTS + line] < -2 * FAINT * height or (outside and not model.from_field):
            return True
        faint += values[HEIGHTS + line] < FAINT * height
    return faint > (2 if model.from_field else 0)
