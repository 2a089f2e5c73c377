"""One minimum and its cost: -2 log evidence, in the signal's unit."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..fitting.verdict import inflation
from .descent import descend
from .model import HEIGHTS, WIDTHS, D, Model
from .priors import FIELD_DISCOUNT, GROUP_OF, IS_FIRST, Prior

USUALLY_DECIDED = 14  # parameters, until the fit has counted them
# The chance that a sweep has a spike, and the line heights over which its size is spread.
SPIKE_CHANCE, SPIKE_RANGE = 0.2, 4.0
UNKNOWN_NOISE_COST = 5.0


@dataclass(frozen=True, eq=False)
class Fit:
    """A minimum. ``kept`` is False at spikes; the residual and Jacobian are not weighted."""

    model: Model
    prior: Prior
    kept: np.ndarray
    values: np.ndarray
    covariance: np.ndarray
    variances: np.ndarray  # of the groups
    noise_variance: float
    freedom: float
    cost: float
    complexity: np.ndarray  # each parameter's part of the cost: how much choice the fit used
    residual: np.ndarray
    jacobian: np.ndarray
    centres_mhz: np.ndarray
    gradients: np.ndarray

    @property
    def hwhm_mhz(self) -> float:
        """The geometric mean of the lines' half widths."""
        return math.exp(self.values[WIDTHS])

    @cached_property
    def weight(self) -> np.ndarray:
        """Of each point, in proportion to 1/σ; zero at spikes."""
        return self.model.points.weight * self.kept

    @cached_property
    def is_swept(self) -> np.ndarray:
        """Which lines have a point on them."""
        distances_mhz = np.abs(self.centres_mhz[:, None] - self.model.points.freq_mhz)
        return distances_mhz.min(axis=1) < 3 * self.hwhm_mhz

    @property
    def lines_outside(self) -> int:
        """How many lines lie beyond the sweep's ends."""
        first, last = self.model.points.freq_mhz[[0, -1]]
        return int(np.count_nonzero((self.centres_mhz < first) | (self.centres_mhz > last)))

    @cached_property
    def errors_mhz(self) -> np.ndarray:
        """Of the centres."""
        spread = self.gradients @ self.covariance[:HEIGHTS, :HEIGHTS]
        return np.sqrt(np.sum(spread * self.gradients, axis=1))

    @cached_property
    def inflation(self) -> float:
        """By how much an imperfect model enlarges variances.

        Its marks are residuals that are correlated, or larger on the lines than elsewhere.
        """
        residual, on_lines = self.residual * self.weight, np.abs(self.jacobian[HEIGHTS] * self.kept)
        on_lines /= on_lines.sum() + 1e-300
        by_chance = 1 + 2 * math.sqrt(2 * on_lines @ on_lines)
        excess = on_lines @ residual**2 / self.noise_variance / by_chance
        squares = self.freedom * self.noise_variance
        return inflation(residual.astype(np.float32), squares, self.freedom) * max(excess, 1.0)

    def again(
        self,
        values: np.ndarray | None = None,
        kept: np.ndarray | None = None,
        held: np.ndarray | None = None,
    ) -> "Fit":
        """A fit that starts where this ended, but for what is given."""
        values = self.values if values is None else values
        kept = self.kept if kept is None else kept
        return minimise(self.model, self.prior, kept, values, self.variances, held)


def minimise(
    model: Model,
    prior: Prior,
    kept: np.ndarray,
    values: np.ndarray,
    variances: np.ndarray,
    held: np.ndarray | None = None,
) -> Fit:
    """The minimum nearest ``values``; the field does not move along the unit vector ``held``."""
    count, size = int(np.count_nonzero(kept)), len(values)
    freedom = max(count - USUALLY_DECIDED, count / 2) + prior.noise_points
    values, variances = values.copy(), variances.copy()
    weights, hold = model.points.weight**2 * kept, np.zeros(3) if held is None else held.copy()
    covariance, pivots, precisions, noise_variance, freedom, curve = descend(
        model.arrays, weights, prior, values, variances, hold, freedom, count + prior.noise_points
    )
    relative = variances / prior.variances
    complexity = (values - prior.mean) ** 2 * precisions + np.log(pivots / precisions)
    surprises = prior.worths * (np.log(relative) + 1 / relative - 1)
    complexity += surprises[GROUP_OF[:size]] * IS_FIRST[:size]
    complexity[:D] -= FIELD_DISCOUNT
    cost = count * math.log(2 * math.pi * noise_variance) + freedom + complexity.sum()
    cost += _noise_cost(prior, noise_variance) + spike_cost(len(kept) - count, len(kept))
    cost += prior.cost + 2 * len(kept) * math.log(abs(model.scale))
    costs = cost if math.isfinite(cost) else math.inf, complexity
    return Fit(
        model, prior, kept, values, covariance, variances, noise_variance, freedom, *costs, *curve
    )


def spike_cost(spikes: int, points: int) -> float:
    """What it costs to call so many points spikes. Each one makes the next more likely."""
    return -2 * sum(math.log((SPIKE_CHANCE + k) / points / SPIKE_RANGE) for k in range(spikes))


def _noise_cost(prior: Prior, noise_variance: float) -> float:
    if not prior.noise_points:
        return UNKNOWN_NOISE_COST
    return prior.noise_points * (math.log(noise_variance / prior.noise_variance) - 1)
