"""The fits worth comparing: those that the search found, and their close relations."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from ..fitting import layout
from ..fitting.points import SpectrumPoints, step_mhz
from ..fitting.problem import BLURRED_TRIPLET_MHZ, HYPERFINE_GAIN, Problem
from ..fitting.search import propose_fields, sort_components
from ..hamiltonian import AXES, GAMMA_MHZ_PER_MT, resonances_mhz
from .alternatives import is_promising
from .fit import Fit, minimise
from .model import (
    BASELINE,
    HEIGHTS,
    SHARE,
    STRAIN,
    TRANSVERSE_STRAIN,
    WIDTHS,
    D,
    Model,
    from_lorentz_share,
    from_per_line,
    per_line,
)
from .priors import GROUP_OF, SATURATED_VARIANCES, STARTING_VARIANCES, prior_for
from .spikes import doubtful_points, without_spikes

# Of the search's fits, so many within this cost of its best are refined.
SEARCHED, SEARCHED_COST = 6, 16.0
FARTHEST_D_MHZ = 12.0
WEAK = 0.4  # of the mean height
STRAINED_CHI2 = 5.0
HYPERFINE_SPAN_MHZ = 5.0
# Saturation matters once heights differ by so many σ. The `hard` part of benchmarks/estimator.py
# sets these.
SATURATED_SIGMAS, SATURATED_COST, WIDTH_BY_DEPTH = 6.0, 2.0, 0.4
OVERLAP, PARTED, LOBES_APART = 1.5, 2.5, 1.3  # half widths
DARK_COST = 11.0  # for each axis; less refuses the uneven diamonds of benchmarks/estimator.py
DARK_HEIGHT, SURE_SIGMAS, SAME_LINE_MHZ, MOST_RIVALS = 0.1, 5.0, 2.0, 3
D_CHANGES_MHZ = np.arange(-15, 10, 2.0)
# Columns that give the gaps between two axes' lower lines, and then between their upper ones.
_LOWER_PAIRS = np.array([np.eye(8)[a] - np.eye(8)[b] for a, b in combinations(range(4), 2)]).T
PAIRS = np.hstack([_LOWER_PAIRS, _LOWER_PAIRS[::-1]])


def refined(
    problem: Problem, rough: np.ndarray, points: SpectrumPoints, known: list[Fit], stale: bool
) -> list[Fit]:
    """Fits to ``points`` from the search's best minima, leaving out those already ``known``."""
    hwhm_mhz = math.exp(rough[0, layout.LOG_HWHM])
    derivative = problem.points is not points
    offset, scale = problem.offset, problem.scale
    if derivative:
        offset, scale = float(np.median(points.signal)), scale / hwhm_mhz
    model = Model(points, offset, scale, problem.hyperfine, derivative)
    prior = prior_for(model, problem.calibration, problem.in_calibrated_units, stale)
    variances = np.maximum(prior.variances, STARTING_VARIANCES)
    kept = problem.sweep.weight[: len(points.signal)] > 0
    fits, tried = [], [fit.values[:D] for fit in known if fit.model.hyperfine == model.hyperfine]
    for row in rough[rough[:, -1] <= rough[0, -1] + SEARCHED_COST]:
        field_mt = row[layout.FIELD : layout.SPLITTING]
        if not _is_among(field_mt, tried, 0.3 * hwhm_mhz):
            start = _from_search(row, prior.mean, derivative)
            fits.append(without_spikes(minimise(model, prior, kept, start, variances)))
            tried += [field_mt, fits[-1].values[:D]]
            if len(fits) == SEARCHED or (len(fits) == 2 and not any(map(is_promising, fits))):
                break
    return fits


def relations(fit: Fit) -> list[Fit]:
    """Fits from other readings of the same lines, which a search with even lines cannot weigh."""
    variances = np.maximum(fit.variances, STARTING_VARIANCES)
    fits = [
        without_spikes(minimise(fit.model, fit.prior, fit.kept, start, variances))
        for start in (*_other_fourth_axes(fit), *_other_overlaps(fit))
    ]
    index = np.arange(len(fit.kept))
    fits += [fit.again(kept=fit.kept ^ (index == point)) for point in doubtful_points(fit)]
    if _transverse_chi2(fit) > STRAINED_CHI2:
        variances[GROUP_OF[TRANSVERSE_STRAIN]] = 1.0
        fits.append(minimise(fit.model, fit.prior, fit.kept, fit.values, variances))
    if fit.model.derivative:
        # A sparse sweep may catch one lobe of each line, which could be either.
        turned = replace(fit, model=replace(fit.model, scale=-fit.model.scale))
        for lobes in (-LOBES_APART, LOBES_APART):
            values = np.append(fit.values[:BASELINE], -fit.values[BASELINE:])
            values[D] += lobes * fit.hwhm_mhz
            fits.append(turned.again(values))
    return [*fits, *_other_isotopes(fit)]


def dark_cost(lines: np.ndarray) -> float:
    """What it costs to suppose that the marked lines cannot be seen."""
    return DARK_COST * int(np.count_nonzero(lines | lines[::-1])) / 2


def dark_rivals(fit: Fit, work: layout.Workspace) -> Iterator[Fit]:
    """Fits of other fields that have a line wherever this one surely does, and the rest dark."""
    heights, reach_mhz = per_line(fit.values, HEIGHTS), max(fit.hwhm_mhz, SAME_LINE_MHZ)
    sure = fit.is_swept & (heights**2 > SURE_SIGMAS**2 * fit.noise_variance)
    seen_mhz, heights = fit.centres_mhz[sure], heights[sure]
    peaks_mhz = np.sort(seen_mhz)[np.diff(np.sort(seen_mhz), prepend=0) > reach_mhz]
    if not 4 <= len(peaks_mhz) < 8:
        return
    work.peaks[: len(peaks_mhz), 0], work.peaks[:, 1] = peaks_mhz, 1
    counts = (propose_fields(d, len(peaks_mhz), work) for d in fit.prior.mean[D] + D_CHANGES_MHZ)
    rows = np.vstack([work.candidates[:count, :STRAIN].copy() for count in counts])
    lower, upper = resonances_mhz(rows[:, :D], rows[:, D]).T
    apart = np.abs(np.vstack([lower, upper[::-1]]) - seen_mhz[:, None, None]) / reach_mhz
    misses, near = np.mean(apart.min(axis=1) ** 2, axis=0), apart < 1.5
    left, tried_mt = (misses < 0.5) & ~near.any(axis=0).all(axis=0), np.sort(abs(fit.values[:D]))
    for _ in range(MOST_RIVALS):
        left &= GAMMA_MHZ_PER_MT * np.linalg.norm(rows[:, :D] - tried_mt, axis=1) > 2 * reach_mhz
        if not left.any():
            return
        index = np.argmin(np.where(left, misses, np.inf))
        shares = (heights / near[..., index].sum(axis=1).clip(1)) @ near[..., index]
        dark, tried_mt, values, rival = shares == 0, rows[index, :D], fit.values.copy(), fit
        values[:HEIGHTS] = *rows[index], *fit.prior.mean[STRAIN:HEIGHTS]
        values[HEIGHTS:WIDTHS] = from_per_line(shares + dark * DARK_HEIGHT * heights.mean())
        cost = fit.prior.cost - fit.prior.dark_cost + dark_cost(dark)
        prior = fit.prior._replace(cost=cost, dark_cost=dark_cost(dark))
        for _ in range(2):  # The first fit learns how dark the lines are.
            mean, now = fit.prior.mean.copy(), per_line(values, HEIGHTS)
            darkness = np.minimum(now / now[~dark].mean(), DARK_HEIGHT)
            mean[HEIGHTS:WIDTHS] = from_per_line(np.where(dark, darkness, 1))
            rival = replace(rival, prior=prior._replace(mean=mean)).again(values)
            values = rival.values
        yield rival


def mirror_gaps(field_mt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normals of the three mirrors at which two axes' lines meet, and those lines' gaps in MHz.

    They meet where a component of the field is zero, or as large as another.
    """
    sorting = np.eye(3)[np.argsort(np.abs(field_mt))] * np.copysign(1, field_mt)
    normals = np.diff(sorting, axis=0, prepend=0) * 2 * GAMMA_MHZ_PER_MT / math.sqrt(3)
    return normals, normals @ field_mt


def _other_isotopes(fit: Fit) -> Iterator[Fit]:
    """Hyperfine structure and a small splitting between axes may each pass for the other."""
    normals, gaps_mhz = mirror_gaps(fit.values[:D])
    close, values, prior = gaps_mhz < HYPERFINE_SPAN_MHZ, fit.values.copy(), fit.prior
    if fit.model.hyperfine != "none":
        others = {"none", "14N", "15N"} - {fit.model.hyperfine} if fit.hwhm_mhz > 1 else ()
    else:
        is_shown = step_mhz(fit.model.points.freq_mhz) < HYPERFINE_SPAN_MHZ
        is_shown &= fit.hwhm_mhz < BLURRED_TRIPLET_MHZ
        others = ("14N", "15N") if is_shown and close.any() else ()
        values[:D] -= 0.75 * np.linalg.pinv(normals[close]) @ gaps_mhz[close]
        values[WIDTHS + 1 : SHARE + 1] = prior.mean[WIDTHS + 1 : SHARE + 1]
        prior = prior._replace(cost=prior.cost + HYPERFINE_GAIN * fit.inflation)
    for hyperfine in sorted(others):
        other = replace(fit, model=replace(fit.model, hyperfine=hyperfine), prior=prior)
        yield without_spikes(other.again(values))


def saturated(fit: Fit) -> list[Fit]:
    """The fit to a polarised drive, whose deeper lines are wider, if coarse steps hide that.

    The spreads that were learnt are then too small, since the points show too little of them.
    """
    mean, own = fit.prior.mean.copy(), slice(WIDTHS + 1, SHARE)
    heights = per_line(fit.values - mean, HEIGHTS)
    overlap = np.diff(np.sort(fit.centres_mhz)).min() < PARTED * fit.hwhm_mhz
    sigmas = max(heights.std(), overlap * heights.mean() / 4) / math.sqrt(fit.noise_variance)
    is_known = fit.prior.is_calibrated or step_mhz(fit.model.points.freq_mhz) < fit.hwhm_mhz
    if is_known or sigmas < SATURATED_SIGMAS:
        return []
    values, usual = fit.values.copy(), np.maximum(fit.prior.variances, SATURATED_VARIANCES)
    values[own] = mean[own] = mean[own] + WIDTH_BY_DEPTH * (values - mean)[HEIGHTS + 1 : WIDTHS]
    prior = fit.prior._replace(mean=mean, variances=usual, cost=fit.prior.cost + SATURATED_COST)
    return [minimise(fit.model, prior, fit.kept, values, np.maximum(usual, fit.variances))]


def _transverse_chi2(fit: Fit) -> float:
    """How hard the four splittings pull against the three components of the field."""
    part, variance = slice(TRANSVERSE_STRAIN, HEIGHTS), fit.variances[GROUP_OF[TRANSVERSE_STRAIN]]
    explained = np.sum(variance - fit.covariance.diagonal()[part])
    return float(fit.values[part] @ fit.values[part] / max(explained, 1e-12))


def _from_search(row: np.ndarray, mean: np.ndarray, derivative: bool) -> np.ndarray:
    values, heights = mean.copy(), row[layout.HEIGHTS : layout.FIELD]
    values[:STRAIN] = row[layout.FIELD : layout.SPLITTING + 1]
    values[HEIGHTS:WIDTHS] = from_per_line(np.maximum(heights, 0.1 * abs(heights.mean()) + 1e-9))
    values[WIDTHS], values[SHARE] = row[layout.LOG_HWHM], from_lorentz_share(row[layout.SHARE])
    if not derivative:
        values[BASELINE : BASELINE + 3] = row[layout.BASELINE : layout.HEIGHTS]
    return values


def _is_among(field_mt: np.ndarray, others_mt: list[np.ndarray], within_mhz: float) -> bool:
    image = sort_components(*field_mt.tolist())
    apart_mt = (math.dist(image, sort_components(*other.tolist())) for other in others_mt)
    return GAMMA_MHZ_PER_MT * min(apart_mt, default=math.inf) < within_mhz


def _other_fourth_axes(fit: Fit) -> Iterator[np.ndarray]:
    """Three axes allow the fourth four places. If it is faint or hidden, any may be right."""
    heights, centres_mhz = per_line(fit.values, HEIGHTS), fit.centres_mhz
    apart_mhz = np.abs(centres_mhz[:, None] - centres_mhz) + np.diag([np.inf] * 8)
    merged = apart_mhz.min(axis=1) < max(2 * fit.hwhm_mhz, HYPERFINE_SPAN_MHZ)
    unseen = (heights < WEAK * heights.mean()) | merged | ~fit.is_swept
    along_mt, tried = AXES @ fit.values[:D], [fit.values[:D]]
    for axis, signs in product(np.flatnonzero(unseen[:4] & unseen[:3:-1]), np.eye(3) * -2 + 1):
        others = np.arange(4) != axis
        field_mt = np.linalg.solve(AXES[others], signs * along_mt[others])
        lines_mhz = resonances_mhz(field_mt, fit.values[D])[others]
        shift_mhz = centres_mhz[np.r_[others, others[::-1]]].mean() - lines_mhz.mean()
        likely = abs(fit.values[D] + shift_mhz - fit.prior.mean[D])
        if likely < max(FARTHEST_D_MHZ, abs(fit.values[D] - fit.prior.mean[D])) and not _is_among(
            field_mt, tried, fit.hwhm_mhz
        ):
            tried.append(field_mt)
            values, moved = fit.values.copy(), heights.copy()
            values[:STRAIN] = *field_mt, fit.values[D] + shift_mhz
            values[STRAIN:HEIGHTS] = fit.prior.mean[STRAIN:HEIGHTS]
            for line in (axis, 7 - axis):
                if merged[line]:
                    moved[apart_mhz[line].argmin()] += heights[line]
                moved[line] = 0.1 * heights.mean()
            values[HEIGHTS:WIDTHS] = from_per_line(moved)
            yield values


def _other_overlaps(fit: Fit) -> Iterator[np.ndarray]:
    """Where two axes overlap, field or strain may part them, and either may be the outer one."""
    centres_mhz, hwhm_mhz = fit.centres_mhz, fit.hwhm_mhz
    gaps_mhz = np.abs(centres_mhz @ PAIRS).reshape(2, -1)
    close = np.flatnonzero(gaps_mhz.max(axis=0) < OVERLAP * hwhm_mhz)
    if not len(close):
        return
    inverse = np.linalg.pinv(fit.gradients[:, :TRANSVERSE_STRAIN], rcond=1e-3)
    # PAIRS is ordered so that k and 5 - k share no axis.
    for group in {tuple(sorted({k, 5 - k} & set(close))) for k in close}:
        columns = PAIRS[:, [k + side for k in group for side in (0, 6)]]
        now_mhz = centres_mhz @ columns
        for signs in product((1, -1), repeat=len(now_mhz) - 1):
            wanted_mhz = (1, *signs) * np.maximum(np.abs(now_mhz), 0.4 * hwhm_mhz)
            moves_mhz = columns @ (wanted_mhz - now_mhz) / 2
            values = fit.values.copy()
            values[:TRANSVERSE_STRAIN] += inverse @ moves_mhz
            missed_mhz = fit.gradients @ (values - fit.values)[:HEIGHTS] - moves_mhz
            if np.abs(missed_mhz).max() < 0.1 * hwhm_mhz:
                values[WIDTHS + 1 : SHARE + 1] = fit.prior.mean[WIDTHS + 1 : SHARE + 1]
                heights = per_line(values, HEIGHTS)
                values[HEIGHTS:WIDTHS] = from_per_line(heights - columns @ (heights @ columns) / 2)
                yield values
