"""Refine many starting points, to find the best fit and its rivals."""

import math

import numpy as np

from ...jit import bare_kernel, copy_into, inlined_kernel, inner_kernel
from ..hamiltonian import GAMMA_MHZ_PER_MT
from .layout import CANDIDATE_HEIGHT, FIELD, HEIGHTS, LOG_HWHM, SPLITTING, Model, Sweep, Workspace
from .search import sort_components, take_best
from .solver import refine
from .verdict import AMBIGUOUS, BLUR_MHZ, OK, fill_centre_errors

ROUGH_TOLERANCE = 0.3
# A rival within this cost of the best has more than about 0.5 % of the probability.
CLOSE_COST = 10.5


@bare_kernel
def refine_candidates(
    sweep: Sweep,
    model: Model,
    guess: np.ndarray,
    candidates: np.ndarray,
    fits: np.ndarray,
    work: Workspace,
) -> int:
    """Fit from the best distinct candidates, taking the shape from ``guess``; return how many.

    Each row of ``fits`` receives the parameters and then the cost, -2 log evidence.
    """
    hwhm = math.exp(guess[LOG_HWHM])
    for count in range(len(fits)):
        best = take_best(candidates, hwhm)
        if best < 0:
            return count
        row, values = candidates[best], fits[count]
        copy_into(values, guess[:HEIGHTS])
        for index in range(HEIGHTS, FIELD):
            values[index] = guess[index] * row[CANDIDATE_HEIGHT]
        values[FIELD], values[FIELD + 1], values[FIELD + 2] = row[0], row[1], row[2]
        values[SPLITTING] = row[3]
        leave_mirror_planes(values, hwhm)
        values[-1] = refine_for_evidence(sweep, model, values, work, ROUGH_TOLERANCE)
    return len(fits)


@inner_kernel
def leave_mirror_planes(values: np.ndarray, hwhm_mhz: float) -> None:
    """Sort the field's components, and part any lines that coincide.

    No gradient pulls coinciding lines apart, so a fit that starts with them would keep them.
    """
    x, y, z = sort_components(values[FIELD], values[FIELD + 1], values[FIELD + 2])
    margin = 0.3 * hwhm_mhz / GAMMA_MHZ_PER_MT
    values[FIELD] = max(x, margin / 2)
    values[FIELD + 1] = max(y, values[FIELD] + margin)
    values[FIELD + 2] = max(z, values[FIELD + 1] + margin)


@bare_kernel
def refine_for_evidence(
    sweep: Sweep, model: Model, values: np.ndarray, work: Workspace, tolerance: float
) -> float:
    """Refine, and add to the cost how narrow the minimum is (Laplace's approximation)."""
    cost, volume = refine(sweep, model, values, work, tolerance), 1.0
    for index in range(HEIGHTS + model.lines, len(model.mean)):
        volume *= work.factor[index, index]
    cost -= math.log(volume)
    return cost if cost < np.inf else np.inf


@bare_kernel
def weigh_rivals(
    verdict: int,
    values: np.ndarray,
    fits: np.ndarray,
    inflation: float,
    work: Workspace,
    positions: int,
) -> int:
    """Widen the errors of an assessed fit to cover its near rivals among the rough ``fits``.

    Returns the verdict, which is ambiguous if a far rival is nearly as likely.
    """
    least, largest_error = np.inf, fill_centre_errors(8, positions, work)
    for rival in fits:
        least = min(least, rival[-1])
    far_mhz = max(0.75 * max(math.exp(values[LOG_HWHM]), BLUR_MHZ), 3 * largest_error)
    change, worst, worst_chance, most = work.step, -1, 0.0, 0.0
    for index in range(len(fits)):
        excess = (fits[index, -1] - least) / inflation
        if not excess < CLOSE_COST:
            continue
        distance = _farthest_move_mhz(values, fits[index], change, work.gradients)
        chance = 1 / (1 + math.exp(excess / 2))
        if distance > far_mhz and verdict == OK:
            verdict = AMBIGUOUS
        if distance > largest_error and chance * distance**2 > most:
            worst, worst_chance, most = index, chance, chance * distance**2
    if worst >= 0:
        _farthest_move_mhz(values, fits[worst], change, work.gradients)
        for row in range(4):
            for column in range(4):
                work.covariance[row, column] += worst_chance * change[row] * change[column]
        fill_centre_errors(8, positions, work)
    return verdict


@inner_kernel
def rank_of(values: np.ndarray, index: int) -> int:
    """Where one of the values comes among their sorted sizes."""
    size, rank = abs(values[index]), 0
    for other in range(len(values)):
        rank += abs(values[other]) < size or (abs(values[other]) == size and other < index)
    return rank


@inner_kernel
def _farthest_move_mhz(
    values: np.ndarray, rival: np.ndarray, change: np.ndarray, gradients: np.ndarray
) -> float:
    """Write the change in field and D to the rival's nearest image; return how far a line moves."""
    components = sort_components(rival[FIELD], rival[FIELD + 1], rival[FIELD + 2])
    for axis in range(3):
        own = values[FIELD + axis]
        change[axis] = math.copysign(components[rank_of(values[FIELD:SPLITTING], axis)], own) - own
    change[3] = rival[SPLITTING] - values[SPLITTING]
    farthest = 0.0
    for gradient in gradients:
        move = 0.0
        for position in range(4):
            move += gradient[position] * change[position]
        farthest = max(farthest, abs(move))
    return farthest


@inlined_kernel
def fit_free_lines(
    sweep: Sweep, model: Model, guess: np.ndarray, fits: np.ndarray, work: Workspace
) -> int:
    """Fit free lines from the workspace's peaks; return how many rows of ``fits`` that filled.

    The first start has a line on each peak, and the second takes the strongest for a pair.
    """
    lines, hwhm = model.lines, math.exp(guess[LOG_HWHM])
    for pairs in range(min(lines, 2)):
        values = fits[pairs]
        copy_into(values, guess[:HEIGHTS])
        for line in range(lines):
            centre, height = work.peaks[max(line - pairs, 0)]
            if pairs and line < 2:
                centre, height = centre + (line - 0.5) * hwhm, height / 2
            values[HEIGHTS + line] = max(height, 0.1 * work.peaks[0, 1], 0.01)
            values[HEIGHTS + lines + line] = centre
        values[-1] = refine_for_evidence(sweep, model, values, work, ROUGH_TOLERANCE)
    return min(lines, 2)
