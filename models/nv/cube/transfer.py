"""One pixel into the fitting core, and its results out."""

import math

import numpy as np

from ...jit import bare_kernel, inner_kernel
from ..fitting.curve import line_hwhm_mhz
from ..fitting.layout import BASELINE, FIELD, HEIGHTS, SPLITTING, STRAIN, Sweep, Workspace
from ..fitting.starts import rank_of
from ..fitting.verdict import NO_RESONANCE
from ..hamiltonian import AXES
from .priors import Survey

# Rows of the output: these, then the centres, their errors, the contrasts and the widths of lines.
VERDICT, LEVEL, D, D_ERROR, COMPONENTS = range(5)
COMPONENT_ERRORS = COMPONENTS + 3
STRAINS = COMPONENT_ERRORS + 3
STRAIN_ERRORS = STRAINS + 4
LINES = STRAIN_ERRORS + 4


def make_output(lines: int, pixels: int) -> np.ndarray:
    """The output ``(row, pixel)`` of pixels that have not been fitted."""
    out = np.full((LINES + 4 * lines, pixels), np.nan, np.float32)
    out[VERDICT] = NO_RESONANCE
    return out


@bare_kernel
def load(
    spectrum: np.ndarray, weights: np.ndarray, size: float, sweep: Sweep
) -> tuple[float, float]:
    """Put a spectrum in the sweep with mean zero and standard deviation ``size``.

    Returns the offset and scale that undo that; the scale is zero or NaN if there is no signal.
    """
    signal, weight, zero = sweep.signal, sweep.weight, np.float32(0)
    first = zero
    for value in spectrum:
        if abs(value) < np.inf:
            first = value
            break
    count, total, squares = zero, zero, 0.0
    for point in range(len(spectrum)):
        finite = abs(spectrum[point]) < np.float32(np.inf)
        weight[point] = finite
        signal[point] = spectrum[point] - first if finite else zero
        count += weight[point]
        total += signal[point]
    mean = total / count
    for point in range(len(spectrum)):
        signal[point] = weight[point] * (signal[point] - mean)
        squares += np.float64(signal[point]) ** 2
    scale = np.float32(math.sqrt(squares / count) / size)
    for point in range(len(spectrum)):
        signal[point] /= scale
        weight[point] *= weights[point]
    return float(first + mean), float(scale)


@bare_kernel
def clarity(sweep: Sweep) -> float:
    """By how many σ the signal is more skewed, or smoother, than white noise."""
    signal, squares, cubes, lagged = sweep.signal, np.float32(0), np.float32(0), np.float32(0)
    for point in range(len(signal) - 1):
        squares += signal[point] * signal[point]
        cubes += signal[point] * signal[point] * signal[point]
        lagged += signal[point] * signal[point + 1]
    skew = sweep.points * float(cubes) / math.sqrt(6 * squares**3)
    return max(skew, math.sqrt(sweep.points) * float(lagged / squares))


@inner_kernel
def store(
    survey: Survey,
    values: np.ndarray,
    work: Workspace,
    offset: float,
    scale: float,
    out: np.ndarray,
) -> None:
    """Write an assessed fit to one pixel's column: lines in rising order, components sorted."""
    lines, centres = survey.model.lines, work.centres_mhz
    out[LEVEL] = offset + scale * values[BASELINE]
    per_height = scale / out[LEVEL] if survey.relative else scale
    for line in range(lines):
        row = LINES + rank_of(centres[:lines], line)
        out[row], out[row + lines] = centres[line], work.errors_mhz[line]
        out[row + 2 * lines] = per_height * values[HEIGHTS + line]
        out[row + 3 * lines] = line_hwhm_mhz(survey.model, values, line)
    if survey.model.from_field:
        out[D], out[D_ERROR] = values[SPLITTING], math.sqrt(work.covariance[3, 3])
        for axis in range(3):
            rank = rank_of(values[FIELD:SPLITTING], axis)
            out[COMPONENTS + rank] = abs(values[FIELD + axis])
            out[COMPONENT_ERRORS + rank] = math.sqrt(work.covariance[axis, axis])
        _store_strain(values, work, out)


@inner_kernel
def _store_strain(values: np.ndarray, work: Workspace, out: np.ndarray) -> None:
    """The axes of the sorted image are in falling order of their splittings."""
    centres, covariance, splittings = work.centres_mhz, work.covariance, work.step
    for axis in range(4):
        splittings[axis] = centres[7 - axis] - centres[axis]
    for axis in range(4):
        rank, strain, variance = 3 - rank_of(splittings[:4], axis), 0.0, 0.0
        for row in range(3):
            strain += AXES[axis, row] * values[STRAIN + row]
            for column in range(3):
                variance += AXES[axis, row] * covariance[4 + row, 4 + column] * AXES[axis, column]
        out[STRAINS + rank], out[STRAIN_ERRORS + rank] = strain, math.sqrt(variance)
