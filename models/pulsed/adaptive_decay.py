"""T1 or T2, with each delay chosen for information per second."""

import numpy as np
from numpy.typing import ArrayLike

from ..annotations import checks_arguments
from . import decay
from .design import AdaptiveDelays, checked_range, variance_removed
from .trace import Curve, Trace, finding, require

_DELAYS_PER_DECADE = 14
_TIMES_PER_DECADE = 36
_EXPONENTS = np.geomspace(0.5, 3.5, 9)
_SAMPLES = 12
_FEWEST_DELAYS = 7
# What is known beforehand of the logarithms of the time constant, the height and the exponent.
_PRIOR_INFORMATION = np.array([0.5, 0.05, 3.0])
# The best two or three delays would fit any curve. So shares of the time go to an early and a late
# stretch of (t/T)^p. The pulsed benchmark's wrong forms set them.
_CHECKS = ((0.12, 0.35, 0.05), (1.8, 3.2, 0.13))
# The shares grow while another form lowers χ² by the first of these, or a floor could not yet be
# seen. Past the second, nothing is ok.
_DOUBT, _MAX_DOUBT = 2.0, 4.0
_SHARE_IN_DOUBT = 3.0
# A floor at this share of the height must be so much worse in χ², and so must half and twice an
# exponent that is held. By chance a wrong form gets that far once in exp(χ²/2) runs at most. Half
# will do with the exponent free, since the target error then takes longer and checks the form too.
_FLOOR, _RULED_OUT = 0.25, 8.0
_UNCHECKED = "the decay's form is not yet checked; measure for longer, or give its exponent"
_LOCATED = 0.4  # the spread in the time constant's logarithm below which checks begin
_MAX_EXPONENT_ERROR = 0.3  # of its logarithm, for the form to count as checked


class AdaptiveDecay(AdaptiveDelays):
    """Measures a signal that decays to zero from an unknown height, in the least time.

    Call `suggest`, measure, and `ingest`, until `estimate` is ok and precise enough.

    Parameters
    ----------
    range_us
        The shortest and the longest that the time constant may be.
    overhead_us
        What a shot costs beside its delay.
    exponent
        The exponent to hold, such as 1 for T1. By default it is measured too, which takes longer.
    seed
        Makes the suggestions repeatable. The estimate depends only on what was ingested.
    step_us
        If given, every delay is a multiple of it, such as the time between an echo's revivals.
    """

    @checks_arguments
    def __init__(
        self,
        range_us: ArrayLike,
        overhead_us: float = 5.0,
        exponent: float | None = None,
        seed: int | None = None,
        *,
        step_us: float | None = None,
    ) -> None:
        low, high = checked_range(range_us)
        decay.check_exponent(exponent)
        delays_us = _geometric(low / 30, 3 * high, _DELAYS_PER_DECADE)
        if step_us is not None:
            if not 0 < step_us * _FEWEST_DELAYS < 3 * high:
                raise ValueError(
                    f"step_us must be positive and well under {high} µs, not {step_us}"
                )
            multiples = np.union1d(np.round(delays_us / step_us), np.arange(_FEWEST_DELAYS))
            delays_us = step_us * multiples
        super().__init__(delays_us, overhead_us, seed)
        self._exponent, self._fitted = exponent, 3 if exponent is None else 2
        self._ruled_out = _RULED_OUT if exponent else _RULED_OUT / 2
        self._sums = np.zeros(delays_us.size)  # of the weighted readings nearest each delay
        times = np.log(_geometric(low / 1.5, 1.5 * high, _TIMES_PER_DECADE))
        powers = np.log(_EXPONENTS if exponent is None else [exponent])
        self._log_times, self._log_powers = map(np.ravel, np.meshgrid(times, powers, indexing="ij"))
        # For each cell of the grid, the sums from which its best height and its χ² follow.
        self._overlaps = np.zeros(self._log_times.size)
        self._norms = self._overlaps + 1e-300

    @finding
    def estimate(self) -> decay.DecayFit:
        """The decay so far.

        Returns
        -------
        DecayFit
            As from `fit_decay`. It is ok only once the readings bear out the decay's form.
        """
        trace = Trace(*self._rows, fewest=_FEWEST_DELAYS)
        curve = decay.judged(decay.fitted(trace, self._exponent, 0.0), swept=False)
        _require_form_checked(curve, self._ruled_out)
        return decay.DecayFit(**decay.figures(curve))

    def _update(self, delay_us: np.ndarray, signal: np.ndarray, weight: np.ndarray) -> None:
        np.add.at(self._sums, np.searchsorted(self._borders_us, delay_us), weight * signal)
        distinct, index = np.unique(delay_us, return_inverse=True)
        shapes = decay.remaining(distinct[:, None], self._log_times, self._log_powers)
        self._overlaps += np.bincount(index, weight * signal) @ shapes
        self._norms += np.bincount(index, weight) @ shapes**2

    def _choose(self, weights: np.ndarray) -> int:
        if not weights[0]:
            return 0
        explained = self._overlaps**2 / self._norms
        belief = np.cumsum(np.exp((explained - explained.max()) / 2))
        quantiles = (np.arange(_SAMPLES) + self._rng.random()) / _SAMPLES
        cells = np.searchsorted(belief, quantiles * belief[-1])
        log_times, powers = self._log_times[cells, None], np.exp(self._log_powers[cells, None])
        decayed = (self._delays_us * np.exp(-log_times)) ** powers
        norms = np.maximum(self._norms[cells, None], self._weight)
        signal = np.sqrt((explained[cells, None] + 1) / norms) * np.exp(-decayed)
        stretch = -signal * decayed * np.log(decayed + 1e-300)
        slopes = np.stack([signal * powers * decayed, signal, stretch], axis=1)
        is_located, middle = log_times.std() < _LOCATED, _SAMPLES // 2
        if is_located:
            spent = weights * self._costs_us
            total = spent.sum() * (_SHARE_IN_DOUBT if self._is_in_doubt(slopes[middle]) else 1)
            for first, last, share in _CHECKS:
                checks = np.flatnonzero((decayed[middle] > first) & (decayed[middle] < last))
                if checks.size and spent[checks].sum() < share * total:
                    return int(checks[np.argmin(spent[checks])])
        slopes = slopes[:, : self._fitted]
        prior = np.diag(_PRIOR_INFORMATION[: slopes.shape[1]])
        information = (slopes * weights) @ slopes.transpose(0, 2, 1) + prior
        worth = variance_removed(slopes, information, self._weight).mean(axis=0) / self._costs_us
        if np.count_nonzero(weights) < _FEWEST_DELAYS and is_located:
            worth[weights > 0] = -1
        return int(worth.argmax())

    def _is_in_doubt(self, slopes: np.ndarray) -> bool:
        """Whether the exponent or the baseline needs checking, to first order."""
        basis = np.vstack([slopes, np.ones(slopes.shape[1])])
        information, overlaps = (basis * self._weights) @ basis.T, basis @ self._sums
        information += np.diag(1e-9 * np.diag(information) + 1e-300)
        fitted = slice(self._fitted)
        shared = np.linalg.solve(information[fitted, fitted], information[fitted])
        left = np.diag(information) - (information[fitted] * shared).sum(axis=0)
        unexplained = overlaps - overlaps[fitted] @ shared
        gains = unexplained[self._fitted :] ** 2 / left[self._fitted :]
        floor_seen = left[-1] * (_FLOOR * slopes[1, 0]) ** 2
        return gains.max() > _DOUBT or floor_seen < 1.5 * self._ruled_out


def _require_form_checked(curve: Curve, ruled_out: float) -> None:
    free = curve.freed(log_power=curve.values["log_power"])
    require(free.error("log_power") < _MAX_EXPONENT_ERROR, _UNCHECKED)
    doubt = max(each.gain_over(curve) for each in (free, curve.freed(level=curve.values["level"])))
    require(doubt < _MAX_DOUBT, "the readings hint at another exponent, or at a baseline")
    rivals = [curve.held(level=curve.values["level"] + _FLOOR * curve.values["height"])]
    if (log_power := curve.fixed.get("log_power")) is not None:
        rivals += [curve.held(log_power=log_power + step) for step in np.log([0.5, 2])]
    require(min(map(curve.gain_over, rivals)) > ruled_out, _UNCHECKED)


def _geometric(first: float, last: float, per_decade: int) -> np.ndarray:
    return np.geomspace(first, last, int(per_decade * np.log10(last / first)) + 1)
