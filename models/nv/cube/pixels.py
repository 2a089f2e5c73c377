"""The loop over pixels.

A pixel starts from its neighbours' answers, which takes two or three steps. It gets a search of
its own when that fit is worse than its neighbours', so steep fields and edges cost only time.
"""

import math
from typing import NamedTuple

import numpy as np

from ...jit import bare_kernel, copy_into, inlined_kernel, inner_kernel
from ..fitting.curve import evaluate, moving_positions
from ..fitting.layout import (
    BASELINE,
    CURVATURE,
    FIELD,
    HEIGHTS,
    LOG_HWHM,
    MAX_PEAKS,
    SLOPE,
    SPLITTING,
    STRAIN,
    Model,
    Sweep,
    Workspace,
)
from ..fitting.peaks import find_peaks, remove_baseline
from ..fitting.search import propose_fields, score_fields, sort_components
from ..fitting.solver import degrees_of_freedom, mean_height, refine
from ..fitting.starts import (
    fit_free_lines,
    refine_candidates,
    refine_for_evidence,
    weigh_rivals,
)
from ..fitting.verdict import AMBIGUOUS, MISFIT, MISSING_LINES, NO_DATA, OK, assess
from ..hamiltonian import GAMMA_MHZ_PER_MT
from .priors import Survey
from .rationing import make_ration, may_search, settle_up
from .transfer import VERDICT, clarity, load, store

MAX_FITS = 22
# The step that gains less than this is still taken, and leaves far less than the noise to gain.
TOLERANCE = 2.0
# The efforts made for a pixel, in turn.
FROM_LEFT, FROM_ABOVE, QUICK_SEARCH, THOROUGH_SEARCH = range(4)
# With this many points, a fit that leaves only white noise needs no neighbour to vouch for it.
DENSE_POINTS, WHITE_INFLATION = 200, 1.2
SPIKE_SIGMAS = 4.5
# Drift or a step can pass for a line that is this many times wider or narrower than the samples',
# or that stands on a baseline which tilts by this many heights more than theirs.
LARGEST_WIDENING, LARGEST_TILT = 3.0, 0.25
# The least change of field that widens by one each gap: x, y - x, z - y and z - x - y.
WIDENING = np.array([(1, 0, 0), (-1 / 2, 1 / 2, 0), (0, -1 / 2, 1 / 2), (-1 / 3, -1 / 3, 1 / 3)])


class Memory(NamedTuple):
    """Rows of parameters, each followed by its cost, which is infinite while the row is empty."""

    above: np.ndarray  # the latest good fit in each column of the image
    left: np.ndarray  # the latest good fit of all
    diagonal: np.ndarray  # what ``above`` held for the previous column
    fits: np.ndarray  # tried for this pixel
    variances: np.ndarray  # of the noise in each column, smoothed over the latest rows
    ration: np.ndarray  # of searches
    integral: np.ndarray  # of a derivative's sweep


def make_memory(model: Model, sweep: Sweep, width: int) -> Memory:
    """An empty memory for an image this many pixels wide."""
    rows = np.full((width + 2 + MAX_FITS, len(model.mean) + 1), np.inf)
    above, (left, diagonal), fits = np.split(rows, [width, width + 2])
    return Memory(above, left, diagonal, fits, np.zeros(width), make_ration(), sweep.signal.copy())


@bare_kernel
def fit_pixels(
    spectra: np.ndarray,
    bad: np.ndarray,
    survey: Survey,
    sweep: Sweep,
    work: Workspace,
    memory: Memory,
    out: np.ndarray,
) -> None:
    """Fit ``spectra`` (pixel, frequency), whole rows of an image, into the columns of ``out``."""
    above = memory.above
    for pixel in range(len(spectra)):
        column = pixel % len(above)
        offset, scale = load(spectra[pixel], survey.weights, survey.size, sweep)
        out[VERDICT, pixel] = NO_DATA
        if bad[pixel] or not 0 < abs(scale) < np.inf:
            continue
        if column == 0 and above[0, -1] < np.inf:
            copy_into(memory.left, above[0])
            memory.diagonal[-1] = np.inf
        usual = _usual_variance(memory.variances, column)
        spike = _unforeseen_spike(survey.model, sweep, work, memory)
        verdict, variance = NO_DATA, 0.0
        for _ in range(2):
            watch = spike < 0
            if not watch:
                spectra[pixel, spike] = np.nan
                offset, scale = load(spectra[pixel], survey.weights, survey.size, sweep)
            verdict, variance, spike = _fit(survey, sweep, work, memory, column, usual, watch)
            if spike < 0:
                break
        if verdict != NO_DATA:
            store(survey, memory.fits[0], work, offset, scale, out[:, pixel])
        out[VERDICT, pixel] = verdict
        copy_into(memory.diagonal, above[column])
        if verdict == OK:
            _remember(survey.model, memory, column)
            memory.variances[column] = (
                (3 * usual + min(variance, 2 * usual)) / 4 if usual else variance
            )


@inner_kernel
def _usual_variance(variances: np.ndarray, column: int) -> float:
    """The noise of the good pixels nearby, or zero if there are none."""
    total, count = 0.0, 0
    for near in range(max(column - 2, 0), min(column + 3, len(variances))):
        total += variances[near]
        count += variances[near] > 0
    return total / max(count, 1)


@inner_kernel
def _remember(model: Model, memory: Memory, column: int) -> None:
    """Keep a good fit as a start. Its shape is averaged with the last, to be less noisy."""
    fit, left = memory.fits[0], memory.left
    first, is_first = HEIGHTS + model.lines, left[-1] == np.inf
    last = STRAIN if model.from_field else first + model.lines
    for index in range(len(fit)):
        as_it_is = is_first or first <= index < last
        left[index] = fit[index] if as_it_is else (2 * left[index] + fit[index]) / 3
    copy_into(memory.above[column], left)


@inlined_kernel
def _fit(
    survey: Survey,
    sweep: Sweep,
    work: Workspace,
    memory: Memory,
    column: int,
    usual: float,
    watch_for_a_spike: bool,
) -> tuple[int, float, int]:
    """Try ever harder until the fit is as good as the neighbours'; leave it first in ``fits``.

    Returns the verdict, the noise variance, and -1 or else a spike to fit again without.
    """
    model, fits, count = survey.model, memory.fits, 0
    freedom = degrees_of_freedom(sweep, model)
    allowed = usual * (1.1 + 3.5 * math.sqrt(2 / freedom))
    verdict, variance, spike, reached, clear = NO_DATA, 0.0, -1, FROM_LEFT, np.nan
    for effort in range(THOROUGH_SEARCH + model.from_field):
        if effort == FROM_ABOVE:
            clear = clarity(sweep)
        if effort > FROM_LEFT and count and not may_search(memory.ration, clear):
            break
        if effort < QUICK_SEARCH:
            added = _from_neighbour(survey, sweep, work, memory, column, effort, count)
        else:
            added = _search(survey, sweep, work, memory, fits[count:], effort == THOROUGH_SEARCH)
        if not added:
            continue
        count, reached = count + added, effort
        if _bring_best_forward(fits[:count]) != count - 1:
            refine_for_evidence(sweep, model, fits[0], work, TOLERANCE)
        verdict, variance, inflation = _judge(survey, sweep, fits[:count], work)
        if watch_for_a_spike:
            spike = _spike(work.rows[len(model.mean)], variance, freedom, allowed or np.inf)
            if spike >= 0 and usual:
                return verdict, variance, spike
        plain = effort == QUICK_SEARCH and sweep.points >= DENSE_POINTS and not usual
        if verdict in (OK, AMBIGUOUS) and (
            variance < allowed or (plain and inflation < WHITE_INFLATION)
        ):
            break
    settle_up(memory.ration, reached, clear, verdict == OK)
    return verdict, variance, spike


@inlined_kernel
def _judge(
    survey: Survey, sweep: Sweep, fits: np.ndarray, work: Workspace
) -> tuple[int, float, float]:
    """Assess the first of ``fits``, also against the samples and against the other fits."""
    model, values = survey.model, fits[0]
    verdict, variance, inflation = assess(sweep, model, values, work)
    if verdict == OK and _has_lost_a_line(survey, values):
        verdict = MISSING_LINES
    if verdict == OK and _is_unlike_the_samples(survey, values):
        verdict = MISFIT
    if model.from_field and len(fits) > 1:
        verdict = weigh_rivals(verdict, values, fits, inflation, work, moving_positions(model))
    return verdict, variance, inflation


@inner_kernel
def _is_unlike_the_samples(survey: Survey, values: np.ndarray) -> bool:
    height, tilt = mean_height(survey.model, values), 0.0
    for index in (SLOPE, CURVATURE):
        tilt += abs(values[index]) / height - 3 * abs(survey.guess[index])
    widening = abs(values[LOG_HWHM] - survey.model.mean[LOG_HWHM])
    return widening > math.log(LARGEST_WIDENING) or tilt > LARGEST_TILT


@inlined_kernel
def _unforeseen_spike(model: Model, sweep: Sweep, work: Workspace, memory: Memory) -> int:
    """A point that neither the neighbour's fit nor the other points predict, or else -1.

    A fit would absorb a spike on a line that has only a point or two.
    """
    if sweep.points >= DENSE_POINTS or memory.left[-1] == np.inf:
        return -1
    values, residual, points = memory.fits[0], work.rows[len(model.mean)], float(sweep.points)
    suspect = _spike(residual, evaluate(sweep, model, memory.left, work) / points, points, np.inf)
    if suspect < 0:
        return -1
    copy_into(values, memory.left)
    weight, sweep.weight[suspect] = sweep.weight[suspect], 0
    refine(sweep, model, values, work, TOLERANCE)
    sweep.weight[suspect] = weight
    others = evaluate(sweep, model, values, work) - residual[suspect] ** 2
    is_spike = residual[suspect] ** 2 * degrees_of_freedom(sweep, model) > SPIKE_SIGMAS**2 * others
    return suspect if is_spike else -1


@inner_kernel
def _spike(residual: np.ndarray, variance: float, freedom: float, allowed: float) -> int:
    """A lone point without which the fit's noise variance would be ``allowed``, or else -1."""
    # The point itself is part of the variance.
    limit, beyond = (
        np.float32(SPIKE_SIGMAS * math.sqrt(variance / (1 + SPIKE_SIGMAS**2 / freedom))),
        0,
    )
    for point in range(len(residual)):
        beyond += abs(residual[point]) > limit
    if not beyond:
        return -1
    worst = 0
    for point in range(len(residual)):
        if abs(residual[point]) > abs(residual[worst]):
            worst = point
    before = residual[worst - 1] if worst else 0.0
    after = residual[worst + 1] if worst + 1 < len(residual) else 0.0
    alone = max(before / residual[worst], after / residual[worst]) < 0.3
    return worst if alone and variance - residual[worst] ** 2 / freedom < allowed else -1


@inner_kernel
def _has_lost_a_line(survey: Survey, values: np.ndarray) -> bool:
    """A false field can explain merged lines by dropping an axis, which the samples show."""
    least = survey.faintest * mean_height(survey.model, values)
    lost = 0
    for line in range(HEIGHTS, HEIGHTS + survey.model.lines):
        lost += values[line] < least
    return lost > 1


@inlined_kernel
def _from_neighbour(
    survey: Survey,
    sweep: Sweep,
    work: Workspace,
    memory: Memory,
    column: int,
    effort: int,
    count: int,
) -> int:
    """Fit from the left, following the row above if the field is steep, or else from above.

    With no good neighbour at all, the start is the samples' typical spectrum.
    """
    model, above, values = survey.model, memory.above[column], memory.fits[count]
    start = above if effort == FROM_ABOVE else memory.left
    if start[-1] == np.inf and effort == FROM_ABOVE:
        return 0
    copy_into(values, start if start[-1] < np.inf else survey.guess)
    hwhm, first = math.exp(values[LOG_HWHM]), HEIGHTS + model.lines
    if effort == FROM_LEFT and above[-1] + memory.diagonal[-1] < np.inf:
        per_unit, move = GAMMA_MHZ_PER_MT if model.from_field else 1.0, 0.0
        last = SPLITTING if model.from_field else first + model.lines
        for index in range(first, last):
            move += (per_unit * (above[index] - memory.diagonal[index])) ** 2
        for index in range(first, last):
            values[index] += (above[index] - memory.diagonal[index]) * (move > 0.25 * hwhm**2)
    values[-1] = refine_for_evidence(sweep, model, values, work, TOLERANCE)
    return 1 + (_try_twins(model, sweep, work, memory.fits[count:]) if model.from_field else 0)


@inlined_kernel
def _try_twins(model: Model, sweep: Sweep, work: Workspace, fits: np.ndarray) -> int:
    """Fit from the minima that can lie next to the first of ``fits``; return how many."""
    values, count = fits[0], 0
    hwhm_mt = math.exp(values[LOG_HWHM]) / GAMMA_MHZ_PER_MT
    step_mhz = (sweep.detuning_mhz[-1] - sweep.detuning_mhz[0]) / sweep.points
    unresolved_mt = hwhm_mt + 0.6 * step_mhz / GAMMA_MHZ_PER_MT
    x, y, z = sort_components(values[FIELD], values[FIELD + 1], values[FIELD + 2])
    for plane, gap_mt in enumerate((x, y - x, z - y, z - x - y)):
        if abs(gap_mt) > (2.5 * hwhm_mt if plane == 3 else unresolved_mt):
            continue
        # A close pair of lines passes for a merged one, and the least projection has two signs.
        other_gap_mt = -gap_mt if plane == 3 else hwhm_mt * (2.0 if gap_mt < hwhm_mt else 0.3)
        count += 1
        twin = fits[count]
        copy_into(twin, values)
        twin[LOG_HWHM] = model.mean[LOG_HWHM]
        copy_into(twin[STRAIN:], model.mean[STRAIN:])
        for line in range(HEIGHTS, FIELD):
            twin[line] = mean_height(model, values)
        for axis, component in enumerate((x, y, z)):
            twin[FIELD + axis] = component + (other_gap_mt - gap_mt) * WIDENING[plane, axis]
        twin[-1] = refine_for_evidence(sweep, model, twin, work, TOLERANCE)
    return count


@inlined_kernel
def _search(
    survey: Survey, sweep: Sweep, work: Workspace, memory: Memory, fits: np.ndarray, thorough: bool
) -> int:
    """Fit from the pixel's own peaks; return how many rows of ``fits`` that filled."""
    model, guess, blur_mhz = survey.model, survey.guess, math.exp(survey.guess[LOG_HWHM])
    for values in fits:
        copy_into(values, guess)
    peaks = _integrated(sweep, blur_mhz, guess, memory.integral) if model.derivative else sweep
    if not thorough:
        find_peaks(peaks, guess, blur_mhz, work)
    if not model.from_field:
        return fit_free_lines(sweep, model, guess, fits, work)
    count = propose_fields(model.mean[SPLITTING], MAX_PEAKS if thorough else 4, work)
    remove_baseline(peaks, guess, work)
    score_fields(peaks, 1.2 * blur_mhz, 0.3, work.candidates[:count], work)
    room = len(fits) if thorough else 2
    return refine_candidates(sweep, model, guess, work.candidates[:count], fits[:room], work)


@inner_kernel
def _integrated(sweep: Sweep, hwhm_mhz: float, guess: np.ndarray, out: np.ndarray) -> Sweep:
    """The sweep with its lines as peaks on the baseline of ``guess``, good enough to search."""
    total, detuning = 0.0, sweep.detuning_mhz
    for point in range(1, sweep.points):
        step = min((detuning[point] - detuning[point - 1]) / hwhm_mhz, 1.0)
        total += step * (sweep.signal[point - 1] + sweep.signal[point]) / 2
        out[point] = guess[BASELINE] + total
    return Sweep(detuning, sweep.ramp, out, sweep.weight, sweep.points)


@inner_kernel
def _bring_best_forward(fits: np.ndarray) -> int:
    """Swap the fit of least cost with the first; return where it was."""
    best = 0
    for index in range(len(fits)):
        if fits[index, -1] < fits[best, -1]:
            best = index
    for index in range(fits.shape[1]):
        fits[0, index], fits[best, index] = fits[best, index], fits[0, index]
    return best
