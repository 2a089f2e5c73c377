"""Levenberg-Marquardt with soft priors and an unknown noise level.

The cost is -2 log posterior. Every prior is a Student t, so that data which contradict one
overrule it, and the noise level is integrated out, which leaves the log of the sum of squares.
"""

import math

import numpy as np

from ...jit import bare_kernel, copy_into, inner_kernel
from .curve import evaluate, moving_positions
from .layout import BLOCK, HEIGHTS, LOG_HWHM, Model, Sweep, Workspace

PRIOR_TAIL = 6.0  # degrees of freedom of each parameter's prior
HEIGHT_TAIL = 4.0
# Single-precision sums can make the normal matrix indefinite by about this much.
LEAST_DAMPING = 2e-6
# A fit with a loose tolerance starts near its end. If it takes long, it is chasing noise.
MAX_EVALUATIONS, NEARBY_EVALUATIONS = 40, 12


@bare_kernel
def refine(
    sweep: Sweep, model: Model, values: np.ndarray, work: Workspace, tolerance: float
) -> float:
    """Improve ``values`` in place until a step gains less than ``tolerance``; return the cost."""
    size, trial = len(model.mean), work.trial
    freedom = degrees_of_freedom(sweep, model) / model.caution
    cost, damping, gain = np.inf, LEAST_DAMPING, 0.0
    copy_into(trial, values[:size])
    for _ in range(MAX_EVALUATIONS if tolerance < 1 else NEARBY_EVALUATIONS):
        squares = evaluate(sweep, model, trial, work) + model.noise_points * model.noise_variance
        trial_cost = freedom * math.log(squares) + _prior_cost(model, trial)
        improved = trial_cost < cost
        if improved:
            cost, damping = trial_cost, max(damping / 10, LEAST_DAMPING)
            copy_into(values, trial[:size])
            _build_equations(model, values, work, freedom / squares)
        elif cost == np.inf or gain < tolerance / 100:
            break
        else:
            damping = max(damping * 10, 0.03)
        gain = solve(work, size, damping)
        fraction = _safe_fraction(model, values, work)
        for index in range(size):
            trial[index] = values[index] + fraction * work.step[index]
        if improved and gain < tolerance and damping == LEAST_DAMPING and fraction == 1:
            # So small a step needs no checking, and the workspace still describes its end.
            copy_into(values, trial[:size])
            return cost - gain
    evaluate(sweep, model, values, work)
    solve(work, size, LEAST_DAMPING)
    return cost


@inner_kernel
def solve(work: Workspace, size: int, damping: float) -> float:
    """Factor the normal matrix as L D Lᵀ and find the step; return the fall in cost it predicts.

    L lies below the diagonal of the workspace's factor, and 1/D on it.
    """
    normal, factor, step = work.normal, work.factor, work.step
    for row in range(size + 1):
        for column in range(row + 1):
            factor[row, column] = normal[row, column]
        factor[row, row] *= 1 + damping
    gain = 0.0
    for pivot in range(size):
        inverse = 1 / max(factor[pivot, pivot], damping * normal[pivot, pivot] + 1e-12)
        factor[pivot, pivot] = inverse
        gain += factor[size, pivot] ** 2 * inverse
        for row in range(pivot + 1, size + 1):
            step[row - 1] = factor[row, pivot]
            factor[row, pivot] *= inverse
            multiplier = factor[row, pivot]
            for column in range(np.uint64(pivot), np.uint64(row)):
                factor[row, column + np.uint64(1)] -= multiplier * step[column]
    for row in range(size):
        step[row] = factor[size, row]
    for row in range(size - 1, 0, -1):
        for column in range(row):
            step[column] -= factor[row, column] * step[row]
    return gain


@inner_kernel
def degrees_of_freedom(sweep: Sweep, model: Model) -> float:
    """What the sum of squares, the prior's included, is divided by to give the noise variance."""
    used = 0
    for point in range(len(sweep.weight)):
        used += sweep.weight[point] > 0
    return max(used - model.fitted, used / 4) + model.noise_points


@inner_kernel
def mean_height(model: Model, values: np.ndarray) -> float:
    """The height of a typical line."""
    total = 0.0
    for line in range(model.lines):
        total += values[HEIGHTS + line]
    return total / model.lines


@inner_kernel
def unevenness(model: Model, values: np.ndarray) -> float:
    """χ² of the heights' proportions against those expected."""
    total = 0.0
    for line in range(model.lines):
        for other in range(model.lines):
            pair = values[HEIGHTS + line] * values[HEIGHTS + other]
            total += model.height_precision[line, other] * pair
    return total / mean_height(model, values) ** 2


@inner_kernel
def _prior_cost(model: Model, values: np.ndarray) -> float:
    if not mean_height(model, values) > 0:
        return np.inf
    product = 1.0
    for index in range(len(model.mean)):
        product *= (
            1 + model.precision[index] * (values[index] - model.mean[index]) ** 2 / PRIOR_TAIL
        )
    heights = (HEIGHT_TAIL + model.lines - 1) * math.log1p(unevenness(model, values) / HEIGHT_TAIL)
    return (PRIOR_TAIL + 1) * math.log(product) + heights


@inner_kernel
def _build_equations(
    model: Model, values: np.ndarray, work: Workspace, per_variance: float
) -> None:
    size, normal = len(model.mean), work.normal
    for row in range(0, size + 1, BLOCK):
        for column in range(0, row + 1, BLOCK):
            _multiply_block(work.rows, np.uint64(row), np.uint64(column), work.products)
    for row in range(size + 1):
        for column in range(row + 1):
            normal[row, column] = per_variance * work.products[row, column]
    _bound_splittings(model, values, work)
    for index in range(size):
        offset, precision = values[index] - model.mean[index], model.precision[index]
        precision *= (PRIOR_TAIL + 1) / (PRIOR_TAIL + precision * offset * offset)
        normal[index, index] += precision
        normal[size, index] -= precision * offset
    _add_height_prior(model, values, normal)


@inner_kernel
def _multiply_block(rows: np.ndarray, top: np.uint64, left: np.uint64, out: np.ndarray) -> None:
    """Nine dot products from six loads a point."""
    one, two = np.uint64(1), np.uint64(2)
    aa = ab = ac = ba = bb = bc = ca = cb = cc = np.float32(0)
    for point in range(rows.shape[1]):
        a, b, c = rows[top, point], rows[top + one, point], rows[top + two, point]
        x, y, z = rows[left, point], rows[left + one, point], rows[left + two, point]
        aa, ab, ac = aa + a * x, ab + a * y, ac + a * z
        ba, bb, bc = ba + b * x, bb + b * y, bc + b * z
        ca, cb, cc = ca + c * x, cb + c * y, cc + c * z
    out[top, left], out[top, left + one], out[top, left + two] = aa, ab, ac
    out[top + one, left], out[top + one, left + one], out[top + one, left + two] = ba, bb, bc
    out[top + two, left], out[top + two, left + one], out[top + two, left + two] = ca, cb, cc


@inner_kernel
def _add_height_prior(model: Model, values: np.ndarray, normal: np.ndarray) -> None:
    height, uneven = mean_height(model, values), unevenness(model, values)
    strength = (HEIGHT_TAIL + model.lines - 1) / (HEIGHT_TAIL + uneven) / height**2
    for line in range(model.lines):
        pull = uneven * height / model.lines
        for other in range(model.lines):
            precision = model.height_precision[line, other]
            pull -= precision * values[HEIGHTS + other]
            normal[HEIGHTS + line, HEIGHTS + other] += strength * precision
        normal[len(model.mean), HEIGHTS + line] += strength * pull


@inner_kernel
def _bound_splittings(model: Model, values: np.ndarray, work: Workspace) -> None:
    """Add what the Jacobian misses: merged lines would broaden if they moved apart.

    That is of second order in their splitting, so without it steps and errors are unbounded.
    """
    hwhm, first = math.exp(values[LOG_HWHM]), HEIGHTS + model.lines
    centres, gradients, normal = work.centres_mhz, work.gradients, work.normal
    for line in range(model.lines):
        for other in range(line):
            if abs(centres[line] - centres[other]) > hwhm:
                continue
            heights = abs(values[HEIGHTS + line] * values[HEIGHTS + other])
            signal_to_noise = math.sqrt(heights * abs(normal[HEIGHTS + line, HEIGHTS + other]))
            precision = 0.3 * signal_to_noise / hwhm**2
            for row in range(moving_positions(model)):
                apart = precision * (gradients[line, row] - gradients[other, row])
                for column in range(row + 1):
                    change = gradients[line, column] - gradients[other, column]
                    normal[first + row, first + column] += apart * change


@inner_kernel
def _safe_fraction(model: Model, values: np.ndarray, work: Workspace) -> float:
    """How much of the step leaves each line within reach of where it was linearised."""
    first, reach = HEIGHTS + model.lines, 1.5 * math.exp(values[LOG_HWHM])
    excess = max(1.0, abs(work.step[LOG_HWHM]) / 0.5)
    for line in range(model.lines):
        if model.uneven:
            excess = max(excess, abs(work.step[len(model.mean) - model.lines + line]) / 0.5)
        move = 0.0
        for position in range(moving_positions(model)):
            move += work.gradients[line, position] * work.step[first + position]
        excess = max(excess, abs(move) / reach)
    return 1 / excess
