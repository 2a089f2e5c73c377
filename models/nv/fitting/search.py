"""Fields worth refining.

Three lines from different axes fix a field, so every three peaks propose a few. Each proposal is
scored by how well its whole spectrum matches. The cost does not grow with the field or the window.
"""

import math

import numpy as np

from ...jit import bare_kernel, inner_kernel
from ..compiled import ONE, fill_resonances
from ..hamiltonian import AXES, D_MHZ, GAMMA_MHZ_PER_MT, MAX_FIELD_MT
from .layout import CANDIDATE_GAIN, CANDIDATE_HEIGHT, STRENGTHS, Sweep, Workspace

FAINTEST_PEAK = 0.1  # of the strongest


@bare_kernel
def propose_fields(d_mhz: float, most_peaks: int, work: Workspace) -> int:
    """Fill the workspace's candidates from its strongest peaks; return how many there are."""
    peaks, farthest_mhz = 0, 0.0
    while peaks < most_peaks and work.peaks[peaks, 1] > FAINTEST_PEAK * work.peaks[0, 1]:
        farthest_mhz = max(farthest_mhz, abs(work.peaks[peaks, 0] - d_mhz))
        peaks += 1
    step_mt = min(2 * farthest_mhz / GAMMA_MHZ_PER_MT + 0.5, MAX_FIELD_MT) / (STRENGTHS - 1)
    for peak in range(peaks):
        for index in range(STRENGTHS):
            projection = _projection_mt(work.peaks[peak, 0], index * step_mt, d_mhz)
            work.projections_mt[peak, index] = projection
    count = 0
    for third in range(peaks):
        for second in range(third + 1):
            for first in range(second + 1):
                count = _solve_triple(first, second, third, step_mt, d_mhz, work, count)
    return count


@bare_kernel
def score_fields(
    sweep: Sweep, hwhm_mhz: float, least_height: float, candidates: np.ndarray, work: Workspace
) -> None:
    """Fill in each candidate's best line height and the sum of squares that it explains."""
    lines, template, per_hwhm = work.centres_mhz, work.shifts[0], np.float32(1 / hwhm_mhz)
    for row in candidates:
        fill_resonances(row[0], row[1], row[2], row[3], lines)
        for point in range(len(template)):
            template[point] = 0
        for line in range(0, 8, 2):
            lower, upper = np.float32(lines[line] - D_MHZ), np.float32(lines[line + 1] - D_MHZ)
            for point in range(len(template)):
                a = _inverse_shape((sweep.detuning_mhz[point] - lower) * per_hwhm)
                b = _inverse_shape((sweep.detuning_mhz[point] - upper) * per_hwhm)
                template[point] += ONE / a + ONE / b
        overlap, norm = np.float32(0), np.float32(1e-6)
        for point in range(len(template)):
            weighted = sweep.weight[point] * template[point]
            overlap += weighted * sweep.weight[point] * work.unexplained[point]
            norm += weighted * weighted
        height = max(overlap / norm, least_height)
        gain, outside = height * (2 * overlap - height * norm), 0
        for line_mhz in lines:
            outside += not sweep.detuning_mhz[0] < line_mhz - D_MHZ < sweep.detuning_mhz[-1]
        # Else a field would win by fitting the tallest lines, and hiding its others outside.
        row[CANDIDATE_HEIGHT], row[CANDIDATE_GAIN] = height, gain - abs(gain) * outside / 16


@inner_kernel
def take_best(candidates: np.ndarray, hwhm_mhz: float) -> int:
    """The index of the best candidate left, or -1; it and its near copies are struck out."""
    best, gain = -1, -np.inf
    for index in range(len(candidates)):
        if candidates[index, CANDIDATE_GAIN] > gain:
            best, gain = index, candidates[index, CANDIDATE_GAIN]
    if best < 0:
        return best
    for row in candidates:
        distance = (row[3] - candidates[best, 3]) ** 2
        for axis in range(3):
            distance += (GAMMA_MHZ_PER_MT * (row[axis] - candidates[best, axis])) ** 2
        if distance < hwhm_mhz**2:
            row[CANDIDATE_GAIN] = -np.inf
    return best


@inner_kernel
def sort_components(x: float, y: float, z: float) -> tuple[float, float, float]:
    """The image with 0 ≤ x ≤ y ≤ z."""
    x, y, z = abs(x), abs(y), abs(z)
    return min(x, y, z), max(min(x, y), min(max(x, y), z)), max(x, y, z)


@inner_kernel
def _inverse_shape(half_widths: np.float32) -> np.float32:
    """One over a cheap line shape, with wings between a Lorentzian's and a Gaussian's."""
    squared = half_widths * half_widths
    return ONE + squared * (np.float32(0.85) + np.float32(0.15) * squared)


@inner_kernel
def _projection_mt(freq_mhz: float, field_mt: float, d_mhz: float) -> float:
    """The part along an axis of a field of this strength that puts a line at ``freq_mhz``."""
    total = (GAMMA_MHZ_PER_MT * field_mt) ** 2
    radius = math.sqrt(d_mhz**2 + 3 * total) / 3
    sine = math.sqrt(max(1 - freq_mhz**2 / (12 * radius**2), 0.0))
    along = (2 * d_mhz**2 + 9 * total - 54 * radius**3 * sine * (3 - 4 * sine**2) / d_mhz) / 27
    return math.sqrt(max(along, 0.0)) / GAMMA_MHZ_PER_MT


@inner_kernel
def _solve_triple(
    first: int, second: int, third: int, step_mt: float, d_mhz: float, work: Workspace, count: int
) -> int:
    """Add the fields at which three peaks' projections agree with the strength assumed."""
    table = work.projections_mt
    for signs in range(4):
        b_sign, c_sign = 1 - 2 * (signs % 2), 1 - 2 * (signs // 2)
        previous = 0.0
        for index in range(STRENGTHS):
            a, b, c = (
                table[first, index],
                b_sign * table[second, index],
                c_sign * table[third, index],
            )
            # The four projections sum to zero, and their squares to 4/3 of B².
            excess = 0.75 * (a * a + b * b + c * c + (a + b + c) ** 2) - (index * step_mt) ** 2
            if excess * previous < 0 and count < len(work.candidates):
                back = excess / (excess - previous)
                a += back * (table[first, index - 1] - a)
                b += back * (b_sign * table[second, index - 1] - b)
                c += back * (c_sign * table[third, index - 1] - c)
                _store_field(a, b, c, d_mhz, work.candidates[count])
                count += 1
            previous = excess
    return count


@inner_kernel
def _store_field(a: float, b: float, c: float, d_mhz: float, row: np.ndarray) -> None:
    for axis in range(3):
        last = (a + b + c) * AXES[3, axis]
        row[axis] = 0.75 * (a * AXES[0, axis] + b * AXES[1, axis] + c * AXES[2, axis] - last)
    row[0], row[1], row[2] = sort_components(row[0], row[1], row[2])
    row[3] = d_mhz
