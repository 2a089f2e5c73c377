"""The fitted curve and its derivatives."""

import math

import numpy as np

from ...jit import bare_kernel, inner_kernel
from ..compiled import LN2, ONE, axis_resonances, gaussian
from ..hamiltonian import AXES, D_MHZ, GAMMA_MHZ_PER_MT
from .layout import (
    BASELINE,
    CURVATURE,
    FIELD,
    HEIGHTS,
    LOG_HWHM,
    SHARE,
    SLOPE,
    SPLITTING,
    STRAIN,
    Model,
    Sweep,
    Workspace,
)

ROOT3 = math.sqrt(3)
GAMMA2 = GAMMA_MHZ_PER_MT**2
SWING = 0.02  # a derivative is the difference of two lines, this many half widths to either side


@bare_kernel
def evaluate(sweep: Sweep, model: Model, values: np.ndarray, work: Workspace) -> float:
    """Fill the workspace's rows for the parameters ``values``; return the sum of squares."""
    place_lines(model, values, work)
    rows, size = work.rows, len(model.mean)
    residual = rows[size]
    _start_from_baseline(sweep, values, rows, residual)
    points, share = (sweep.detuning_mhz, sweep.weight), np.float32(values[SHARE])
    for line in range(model.lines):
        centre = np.float32(work.centres_mhz[line] - D_MHZ)
        hwhm, height = np.float32(line_hwhm_mhz(model, values, line)), values[HEIGHTS + line]
        by_centre = work.shifts[line] if model.from_field else rows[HEIGHTS + model.lines + line]
        by_height, by_width = rows[HEIGHTS + line], rows[size - model.lines + line]
        for point in range(len(residual) * model.uneven):
            by_width[point] = 0
        by = by_centre, by_height, by_width if model.uneven else rows[LOG_HWHM], rows[SHARE]
        shape = centre, hwhm, np.float32(height), share
        subtract_line(points, shape, model.offsets_mhz, model.derivative, by, residual)
        for point in range(len(residual) * model.uneven):
            rows[LOG_HWHM, point] += by_width[point]
    if model.from_field:
        for position in range(moving_positions(model)):
            _chain(work.shifts, work.gradients, position, rows[FIELD + position])
    return sum_of_squares(residual)


@inner_kernel
def sum_of_squares(values: np.ndarray) -> float:
    """In single precision, if the values are."""
    squares = np.float32(0)
    for point in range(len(values)):
        squares += values[point] * values[point]
    return float(squares)


@inner_kernel
def moving_positions(model: Model) -> int:
    """How many of the position parameters move lines; the rest are widths."""
    return len(model.mean) - HEIGHTS - model.lines * (1 + model.uneven)


@inner_kernel
def line_hwhm_mhz(model: Model, values: np.ndarray, line: int) -> float:
    """The half width of one line."""
    own = values[len(model.mean) - model.lines + line] if model.uneven else 0.0
    return math.exp(values[LOG_HWHM] + own) * model.width_ratios[line]


@inner_kernel
def place_lines(model: Model, values: np.ndarray, work: Workspace) -> None:
    """Fill the workspace's centres and their gradients.

    Line k is the lower resonance of axis k, and line 7 - k its upper one. For a field with
    0 ≤ x ≤ y ≤ z that is rising order, up to about 25 mT.
    """
    if model.from_field:
        for axis in range(4):
            x, y, z = values[FIELD], values[FIELD + 1], values[FIELD + 2]
            d = values[SPLITTING] + model.strain_mhz[axis]
            for part in range(moving_positions(model) - 4):
                d += AXES[axis, part] * values[STRAIN + part]
            place_axis(axis, x, y, z, d, work.centres_mhz, work.gradients)
            for part in range(moving_positions(model) - 4):
                for line in (axis, 7 - axis):
                    work.gradients[line, 4 + part] = AXES[axis, part] * work.gradients[line, 3]
        return
    for line in range(model.lines):
        work.centres_mhz[line] = values[HEIGHTS + model.lines + line]
        for position in range(model.lines):
            work.gradients[line, position] = position == line


@inner_kernel
def place_axis(
    axis: int, x: float, y: float, z: float, d: float, centres: np.ndarray, gradients: np.ndarray
) -> None:
    """Fill in an axis's two lines, and their gradients by the field (x, y, z) and by D.

    The resonances 3r cos a ∓ √3 r sin a are differentiated through r and cos 3a.
    """
    along = AXES[axis, 0] * x + AXES[axis, 1] * y + AXES[axis, 2] * z
    total = x * x + y * y + z * z
    lower, upper = axis_resonances(total, along * along, d)
    centres[axis], centres[7 - axis] = lower, upper

    radius = math.sqrt(d * d + 3 * GAMMA2 * total) / 3
    cos, sin = (upper + lower) / (6 * radius), (upper - lower) / (2 * ROOT3 * radius)
    cos3, sin3 = cos * (4 * cos * cos - 3), max(sin * (3 - 4 * sin * sin), 1e-7)
    for position in range(4):
        if position < 3:
            component = x if position == 0 else y if position == 1 else z
            stretch = GAMMA2 * component / (3 * radius * radius)
            numerator = d * GAMMA2 * (18 * component - 54 * along * AXES[axis, position])
        else:
            stretch = d / (9 * radius * radius)
            numerator = 6 * d * d + GAMMA2 * (9 * total - 27 * along * along)
        turn = (3 * cos3 * stretch - numerator / (54 * radius**3)) / (3 * sin3)
        gradients[axis, position] = lower * stretch - radius * (3 * sin + ROOT3 * cos) * turn
        gradients[7 - axis, position] = upper * stretch - radius * (3 * sin - ROOT3 * cos) * turn


@inner_kernel
def _start_from_baseline(
    sweep: Sweep, values: np.ndarray, rows: np.ndarray, residual: np.ndarray
) -> None:
    level, slope = np.float32(values[BASELINE]), np.float32(values[SLOPE])
    curvature = np.float32(values[CURVATURE])
    for point in range(len(residual)):
        weight, ramp = sweep.weight[point], sweep.ramp[point]
        baseline = level + ramp * (slope + ramp * curvature)
        residual[point] = weight * (sweep.signal[point] - baseline)
        rows[LOG_HWHM, point] = 0
        rows[SHARE, point] = 0
        rows[BASELINE, point] = weight
        rows[SLOPE, point] = weight * ramp
        rows[CURVATURE, point] = weight * ramp * ramp


@inner_kernel
def subtract_line(
    points: tuple,
    shape: tuple,
    offsets_mhz: np.ndarray,
    derivative: bool,
    by: tuple,
    residual: np.ndarray,
) -> None:
    """Take one line from the weighted residual, in the precision of the arguments.

    Its derivatives by centre and height are written to ``by``, and those by log width and share
    are added.
    """
    (freq_mhz, weights), (centre_mhz, hwhm_mhz, height, share) = points, shape
    (by_centre, by_height, by_width, by_share), count = by, len(offsets_mhz)
    for point in range(len(residual)):
        by_height[point] = by_centre[point] = 0
    for index in range(count * (1 + derivative)):
        swing = np.float32(derivative * (SWING if index < count else -SWING))
        part = np.float32((1 / (2 * swing) if derivative else 1.0) / count)
        centre, per_hwhm = centre_mhz + np.float32(offsets_mhz[index % count]), ONE / hwhm_mhz
        for point in range(len(residual)):
            distance = (freq_mhz[point] - centre) * per_hwhm + swing
            # Squared, the Gaussian is exact enough to differentiate, and its floor is negligible.
            root = gaussian(np.float32(0.5) * distance * distance)
            lorentz, gauss = ONE / (ONE + distance * distance), root * root
            weight = part * weights[point]
            curve = weight * (share * lorentz + (ONE - share) * gauss)
            fall = share * lorentz * lorentz + (ONE - share) * LN2 * gauss
            fall *= (height + height) * weight * distance
            by_height[point] += curve
            by_centre[point] += fall * per_hwhm
            by_width[point] += fall * (distance - swing)
            by_share[point] += height * weight * (lorentz - gauss)
            residual[point] -= height * curve


@inner_kernel
def _chain(shifts: np.ndarray, gradients: np.ndarray, position: int, out: np.ndarray) -> None:
    # Held in registers, and summed in full, so that the loop over points is the one to vectorise.
    by = gradients[:, position]
    a, b, c, d = np.float32(by[0]), np.float32(by[1]), np.float32(by[2]), np.float32(by[3])
    e, f, g, h = np.float32(by[4]), np.float32(by[5]), np.float32(by[6]), np.float32(by[7])
    for i in range(len(out)):
        lower = a * shifts[0, i] + b * shifts[1, i] + c * shifts[2, i] + d * shifts[3, i]
        out[i] = lower + e * shifts[4, i] + f * shifts[5, i] + g * shifts[6, i] + h * shifts[7, i]
