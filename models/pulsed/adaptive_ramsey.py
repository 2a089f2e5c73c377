"""The Ramsey detuning, with each delay chosen for information per second."""

import numpy as np
from numpy.typing import ArrayLike

from ..annotations import checks_arguments
from . import ramsey
from .design import AdaptiveDelays, checked_range, variance_removed
from .trace import Curve, Refusal, Trace, finding

_DELAYS_PER_FRINGE = 6  # of the fastest line
_MOST_DELAYS = 200_000
_SEARCHED_FRINGES = 30  # of the largest detuning, until any is found
_REFIT_GROWTH = 1.3  # in the time spent
_MAX_PHASE_ERROR = 0.4  # in radians, at the longest delay that may be chosen
_MOST_CHOICES = 2000
# The share of the time that goes to delays drawn at random. They measure T2*, check the form of
# the fringes and rule out aliases, none of which the few best delays could do.
_CHECK_SHARE = 0.12


class AdaptiveRamsey(AdaptiveDelays):
    """Measures the detuning of Ramsey fringes of any height, phase and baseline in the least time.

    Call `suggest`, measure, and `ingest`, until `estimate` is ok and precise enough. Delays are
    drawn at random until fringes are found, and then grow for as long as their phase is known.

    Parameters
    ----------
    max_detuning_mhz
        The largest that the detuning may be.
    range_us
        The shortest and the longest that T2* may be.
    overhead_us
        What a shot costs beside its delay.
    nitrogen
        14 or 15 if the isotope is known, or 0 for a single line. By default the data decide.
    seed
        Makes the suggestions repeatable. The estimate depends only on what was ingested.
    """

    @checks_arguments
    def __init__(
        self,
        max_detuning_mhz: float,
        range_us: ArrayLike = (0.1, 100.0),
        overhead_us: float = 5.0,
        nitrogen: int | None = None,
        seed: int | None = None,
    ) -> None:
        low, high = checked_range(range_us)
        if not 0 < max_detuning_mhz < np.inf:
            raise ValueError(f"max_detuning_mhz must be positive, not {max_detuning_mhz!r}")
        self._isotopes, self._max_mhz = ramsey.isotopes_to_try(nitrogen), max_detuning_mhz
        top_mhz = max_detuning_mhz + max(ramsey.OUTERMOST_MHZ[each] for each in self._isotopes)
        step_us = min(1 / (_DELAYS_PER_FRINGE * top_mhz), high / 30)
        if 2 * high > _MOST_DELAYS * step_us:
            raise ValueError("max_detuning_mhz times the longest T2* is over 10,000: narrow either")
        super().__init__(np.arange(step_us, 2 * high, step_us), overhead_us, seed)
        # The same time for each octave, since T2* may lie in any.
        searched = self._delays_us <= max(_SEARCHED_FRINGES / max_detuning_mhz, 30 * step_us)
        self._search = np.cumsum((1 / ((self._delays_us + 3 * low) * self._costs_us))[searched])
        self._fitted_at, self._checking = 0.0, 0.0
        self._choices, self._slopes = np.empty(0, int), np.empty((0, 0))
        self._checked = 0  # how many of the delays the checks are drawn from

    @finding
    def estimate(self) -> ramsey.RamseyFit:
        """The fringes so far.

        Returns
        -------
        RamseyFit
            As from `fit_ramsey`. It is ok only once no other detuning fits about as well.
        """
        return self._fit(self._isotopes)[0]

    def _fit(self, neighbours: list[int]) -> tuple[ramsey.RamseyFit, Curve]:
        delay_us, signal, noise = self._rows
        trace = Trace(np.multiply(delay_us, 1e3), signal, noise, ramsey.FEWEST_POINTS)
        # Beyond the range too, so that a larger detuning is found rather than an alias of it.
        highest = 1.5 * self._max_mhz * trace.reach / 1e3
        candidates = ramsey.fringe_candidates(trace, highest, self._isotopes, count=5)
        return ramsey.judged(candidates, neighbours, swept=False), candidates[0]

    def _update(self, delay_us: np.ndarray, signal: np.ndarray, weight: np.ndarray) -> None:
        spent = self._weights @ self._costs_us
        if spent < _REFIT_GROWTH * self._fitted_at or len(self._rows[0]) < ramsey.FEWEST_POINTS:
            return
        self._fitted_at = spent
        try:
            self._plan(*self._fit([]))  # Faint neighbours will show as it goes on.
        except Refusal:
            self._choices = np.empty(0, int)

    def _plan(self, fit: ramsey.RamseyFit, curve: Curve) -> None:
        """Tabulate the slopes of the fringes at the delays that are safe to choose."""
        trace, values = curve.trace, curve.values
        in_phase_us = _MAX_PHASE_ERROR / (2 * np.pi * fit.detuning_error_mhz)
        # T2* may be as short as the data allow.
        values["rate"] = max(values["rate"], 0) + curve.error("rate")
        lifetime_us = trace.reach / 1e3 / np.sqrt(values["rate"])
        count = np.searchsorted(self._delays_us, min(in_phase_us, 1.5 * lifetime_us)) + 1
        self._checked = min(int(count), self._delays_us.size)
        drawn = self._rng.permutation(self._checked)[:_MOST_CHOICES]
        self._choices = np.union1d(drawn, np.flatnonzero(self._weights))
        x = self._delays_us[self._choices] * 1e3 / trace.reach
        names = ["frequency", *(name for name in curve.free if name != "frequency")]
        moved = np.array([curve.model(x, **values | {k: values[k] + 1e-6}) for k in names])
        self._slopes = (moved - curve.model(x, **values)) * trace.spread / 1e-6

    def _choose(self, weights: np.ndarray) -> int:
        if not self._choices.size:
            drawn = self._rng.random() * self._search[-1]
            return int(np.searchsorted(self._search, drawn))
        if self._checking > 0:
            chosen = int(self._rng.integers(self._checked))
            self._checking -= (1 - _CHECK_SHARE) * self._costs_us[chosen]
            return chosen
        slopes, costs_us = self._slopes, self._costs_us[self._choices]
        information = (slopes * weights[self._choices]) @ slopes.T
        information += np.diag(1e-9 * np.diag(information) + 1e-12)
        worth = variance_removed(slopes, information, self._weight) / costs_us
        best = int(np.argmax(worth * (self._choices < self._checked)))
        self._checking += _CHECK_SHARE * costs_us[best]
        return int(self._choices[best])
