"""Points that are likelier to be spikes than part of the spectrum."""

from functools import lru_cache

import numpy as np

from .fit import Fit, spike_cost
from .model import HEIGHTS

ROUNDS, SUSPECTS = 4, 4
DOUBTFUL_COST, SWAYING = 13.0, 0.2
# Neighbours that follow a point this far make it a feature: two, or one where a line has no more.
NEIGHBOURS_SHARE = 0.35
# Real lines miss the model's shape by about this share of their height, which is no spike.
SHAPE_TOLERANCE = 0.03


def without_spikes(fit: Fit) -> Fit:
    """The fit with spikes left out, and with any point put back that was taken for one wrongly."""
    for _ in range(ROUNDS):
        gains, _ = spike_gains(fit)
        worst = gains[fit.kept].max()
        # One spike distorts the fit around it, so only the worst go at once.
        kept = np.where(fit.kept, gains <= max(worst / 2, 0), gains < 0)
        if np.array_equal(kept, fit.kept) or np.count_nonzero(~kept) > 1 + len(kept) // 20:
            break
        fit = fit.again(kept=kept)
    return fit


def doubtful_points(fit: Fit) -> np.ndarray:
    """The few points that may or may not be spikes, and that sway the fit."""
    gains, leverage = spike_gains(fit)
    doubtful = np.flatnonzero((np.abs(gains) < DOUBTFUL_COST) & (leverage > SWAYING))
    return doubtful[np.argsort(np.abs(gains[doubtful]))[:SUSPECTS]]


@lru_cache(maxsize=1)
def spike_gains(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """By how much calling each point a spike lowers the cost, to first order; and its leverage."""
    kept, variance, weight = fit.kept, fit.noise_variance, fit.model.points.weight
    leverage = np.sum(fit.jacobian * (fit.covariance @ fit.jacobian), axis=0) * weight**2 / variance
    spread = np.where(kept, 1 / np.maximum(1 - leverage, 1e-6), 1 + leverage)
    residual = fit.residual * weight
    slack = (SHAPE_TOLERANCE * weight * fit.jacobian[HEIGHTS]) ** 2
    residual *= np.sqrt(variance / (variance + slack))
    share = residual**2 * np.where(kept, spread, 1 / spread) / (fit.freedom * variance)
    # The noise is learnt from these same points, so a spike that is kept has enlarged it.
    gains = fit.freedom * np.abs(np.log1p(np.where(kept, -np.minimum(share, 0.999), share)))
    others = int(np.count_nonzero(~kept))
    price = np.diff([spike_cost(max(others + k, 0), len(kept)) for k in (-1, 0, 1)])
    gains += np.log(2 * np.pi * variance * spread / weight**2) - price[kept.astype(int)]
    freq_mhz = fit.model.points.freq_mhz
    for point in np.flatnonzero(gains > 0):
        near = np.arange(max(point - 2, 0), min(point + 3, len(kept)))
        near = near[np.abs(freq_mhz[near] - freq_mhz[point]) < 2 * fit.hwhm_mhz]
        may_be_line = residual[point] > 0 and np.ptp(freq_mhz[near]) > 2 * fit.hwhm_mhz
        if np.count_nonzero(residual[near] / residual[point] > NEIGHBOURS_SHARE) > 2 - may_be_line:
            gains[point] = -np.inf
    return gains, leverage
