"""Errors that cover every fit that the data allow, each by its probability."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from ..fitting.strategy import Search
from ..fitting.verdict import BLUR_MHZ, LARGEST_ERROR
from ..hamiltonian import AXES, GAMMA_MHZ_PER_MT
from ..symmetry import axis_order, sorted_image_mt
from .alternatives import is_promising
from .fit import Fit
from .minima import HYPERFINE_SPAN_MHZ, dark_cost, mirror_gaps, saturated
from .model import STRAIN, TRANSVERSE_STRAIN, D

# Beyond this error, in half widths, the curve is too far from linear to trust its own covariance.
LINEAR_ERROR = 0.15
# Lines this close, in half widths, trade their splitting for width.
MERGED, UNRESOLVED_SIGMAS = 1.0, 3.0
SIZE = TRANSVERSE_STRAIN  # the field, D and the strain come before it
# A field is usually this near its bias, but the prior has long tails.
NEAR_BIAS_MT = 0.5
SLICES, MOST_PARTS, SLICED_COST, NEGLIGIBLE_COST = 10, 60, 12.0, 18.0


@dataclass(frozen=True, eq=False)
class Posterior:
    """The mean over the best minimum and its neighbours, and how far the truth may be from it."""

    best: Fit
    typical: Fit  # the fit nearest the mean
    values: np.ndarray  # of the field, D and the strain
    covariance: np.ndarray
    centres_mhz: np.ndarray  # in rising order
    errors_mhz: np.ndarray
    miss_chance: float  # that a centre is more than `miss_mhz` out
    rival_chance: float  # that a distant minimum is the right one

    @classmethod
    def of(cls, fits: list[Fit], search: Search, bias_mt: np.ndarray | None) -> Self:
        """Weigh minima against each other, and against what was known of the field."""
        best, parts, chances, far = _parts(fits, _costs(fits, search, bias_mt))
        near = chances * ~far / chances[~far].sum()
        values, turns = _onto(parts, best)
        own = turns @ np.array([fit.covariance[:SIZE, :SIZE] for fit in parts]) @ turns.mT
        moves = values - near @ values
        covariance = best.inflation * (own.T @ chances) + (chances * moves.T) @ moves
        unresolved = _unresolved(best, near @ values, covariance)
        gradients = best.gradients[np.argsort(best.centres_mhz), :SIZE]
        centres_mhz = np.sort([fit.centres_mhz for fit in parts])
        moves_mhz = centres_mhz - near @ centres_mhz
        errors_mhz = np.array([fit.errors_mhz[np.argsort(fit.centres_mhz)] for fit in parts])
        errors_mhz *= math.sqrt(best.inflation)
        beyond = ndtr((np.array([moves_mhz, -moves_mhz]) - miss_mhz(best)) / errors_mhz).sum(axis=0)
        return cls(
            best,
            parts[np.argmin(np.abs(moves_mhz).max(axis=1))],
            near @ values,
            covariance + np.outer(unresolved, unresolved),
            near @ centres_mhz,
            np.sqrt(chances @ (moves_mhz**2 + errors_mhz**2) + (gradients @ unresolved) ** 2),
            float(chances @ beyond.max(axis=1)),
            float(chances @ far),
        )


def _costs(fits: list[Fit], search: Search, bias_mt: np.ndarray | None) -> np.ndarray:
    fields_mt = np.array([fit.values[:D] for fit in fits])
    costs = [fit.cost for fit in fits] + search.outside_cost(fields_mt)
    if bias_mt is not None:
        apart_mt = sorted_image_mt(fields_mt) - sorted_image_mt(bias_mt)
        costs += 5 * np.log1p(np.sum(apart_mt**2, axis=1) / NEAR_BIAS_MT**2)
    # A line that the best fit puts outside the sweep is no better seen than a rival's dark one.
    outside = dark_cost(~fits[np.argmin(costs)].is_swept)
    return costs - np.minimum([fit.prior.dark_cost for fit in fits], outside)


def _parts(fits: list[Fit], costs: np.ndarray) -> tuple[Fit, list[Fit], np.ndarray, np.ndarray]:
    """The best fit; fits that share the probability, their chances, and which are far from it."""
    best = fits[np.argmin(costs)]
    if not is_promising(best):
        return best, [best], np.ones(1), np.zeros(1, bool)
    parts, weights = _valley(best)
    far, centres_mhz = [False] * len(parts), np.sort(best.centres_mhz)
    far_mhz = max(1.5 * miss_mhz(best), 3 * math.sqrt(best.inflation) * best.errors_mhz.max())
    others = [(fits[index], costs[index] - costs.min()) for index in np.argsort(costs)[1:]]
    for fit, cost in others + [(fit, fit.cost - best.cost) for fit in saturated(best)]:
        excess = max(cost / best.inflation, -NEGLIGIBLE_COST)
        if excess < NEGLIGIBLE_COST and (fit not in fits or not _is_among(fit, parts)):
            sliced = excess < SLICED_COST and len(parts) < MOST_PARTS
            slices, shares = _valley(fit) if sliced else ([fit], np.ones(1))
            parts, weights = parts + slices, np.append(weights, shares * math.exp(-excess / 2))
            far += [np.abs(np.sort(fit.centres_mhz) - centres_mhz).max() > far_mhz] * len(slices)
    return best, parts, weights / weights.sum(), np.array(far)


def miss_mhz(fit: Fit) -> float:
    """How far out a centre must be to count as missed."""
    return max(LARGEST_ERROR * fit.hwhm_mhz, BLUR_MHZ)


def _valley(best: Fit) -> tuple[list[Fit], np.ndarray]:
    """Fits with the field held at steps along its least certain direction, and their weights."""
    gaps_mhz, hwhm_mhz = np.diff(np.sort(best.centres_mhz)), best.hwhm_mhz
    error_mhz = best.errors_mhz.max() * np.sqrt(best.inflation)
    if error_mhz < LINEAR_ERROR * hwhm_mhz and gaps_mhz.min() > min(
        MERGED * hwhm_mhz, 25 * error_mhz
    ):
        return [best], np.ones(1)
    variances, directions = np.linalg.eigh(best.covariance[:D, :D])
    direction = directions[:, -1]
    step_mt = min(1.2 * np.sqrt(variances[-1] * best.inflation), 0.15 * hwhm_mhz / GAMMA_MHZ_PER_MT)
    middle = best.again(held=direction)
    slices = [middle]
    for sign in (1, -1):
        last = middle
        for _ in range(SLICES):
            values = last.values.copy()
            values[:D] += sign * step_mt * direction
            last = last.again(values, held=direction)
            slices.append(last)
            if not last.cost - middle.cost < SLICED_COST * best.inflation:
                break
    gains = (middle.cost - np.array([fit.cost for fit in slices])) / best.inflation
    share = step_mt / np.sqrt(2 * np.pi * variances[-1] * best.inflation)
    return slices, share * np.exp(np.minimum(gains, 500) / 2)


def _unresolved(best: Fit, values: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """A move to add in quadrature, lest an unresolved splitting be stated as sure.

    A slight error in the lines' shape, or hyperfine structure, looks just the same, however
    bright they are.
    """
    normals, gaps_mhz = mirror_gaps(values[:D])
    merged_mhz = max(MERGED * best.hwhm_mhz, HYPERFINE_SPAN_MHZ * (best.model.hyperfine == "none"))
    merged = gaps_mhz < 1.5 * merged_mhz
    doubtful_mhz = (gaps_mhz * np.exp(-((gaps_mhz / merged_mhz) ** 4) / 2))[merged]
    followers = normals[merged] @ covariance[:D]
    move = np.linalg.solve(followers[:, :D] @ normals[merged].T, doubtful_mhz) @ followers
    sigmas2 = np.max(move[:D] ** 2 / covariance.diagonal()[:D])
    return move * math.sqrt(max(UNRESOLVED_SIGMAS**-2 - 1 / (sigmas2 + 1e-30), 0))


def _onto(fits: list[Fit], best: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The fits' field, D and strain as their images nearest the best, and the matrices for that."""
    values, turns = np.array([fit.values[:SIZE] for fit in fits]), np.zeros((len(fits), SIZE, SIZE))
    fields_mt = np.vstack([best.values[:D], values[:, :D]])
    sorting = np.eye(D)[np.argsort(np.abs(fields_mt))] * np.copysign(1, fields_mt)[:, None]
    turns[:, :D, :D], turns[:, D, D] = sorting[0].T @ sorting[1:], 1
    turns[:, STRAIN:, STRAIN:] = 0.75 * AXES.T @ axis_order(turns[:, :D, :D]) @ AXES
    return np.einsum("kij,kj->ki", turns, values), turns


def _is_among(fit: Fit, others: list[Fit]) -> bool:
    """Whether one of the others shares the fit's field and strain, to within its errors."""
    moves = (_onto(others, fit)[0] - fit.values[:SIZE]).T
    return bool(np.sum(moves * np.linalg.solve(fit.covariance[:SIZE, :SIZE], moves), 0).min() < 1)
