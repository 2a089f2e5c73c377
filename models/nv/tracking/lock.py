"""Hold on to the lines: a Kalman filter that measures the field and D afresh at every update.

Or else the centres of one or two lines. Only the baseline, the strain and the lines' heights and
widths are remembered. The field is not smoothed, so its record keeps the true noise spectrum.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...spectrum import SpectrumFit
from ..adaptive.grid import Grid
from ..belief import BASELINE, FIELD, ROUGH_SPREADS, SHARE, SPLITTING, Belief, outline
from ..calibration import Calibration
from ..hamiltonian import GAMMA_MHZ_PER_MT
from ..result import FieldEstimate
from .flanks import Flanks

FEWEST_POINTS = 6
# Flanks alone cannot tell wider lines from a lower baseline, and a filter left free to trade one
# for the other wanders off. So in the long run the width is held.
HELD_WIDTH_SPREAD = 0.01
# A few dozen points say little of the strain. The first updates measure it, and then it is held.
FIRST_STRAIN_MHZ, HELD_STRAIN_MHZ = 0.6, 0.03
# How far the field and D are expected to move a line between updates, in half widths.
FIELD_STEP, SPLITTING_STEP = 0.4, 0.2
BASELINE_STEP = 0.3  # of the noise
# A line that moves further than this may have taken its point over the top, to the other flank.
LARGEST_MOVE = 0.8
# The share of what was learnt of the lines' shapes that each update forgets. They drift, and a
# filter that kept everything would grow sure of shapes that overlapping lines do not really show.
FORGETTING, FORGETTING_IN_OVERLAP, OVERLAP_HALF_WIDTHS = 0.0003, 0.003, 2.0
# Flanks fix the baseline only to this share of a line's height.
BASELINE_DOUBT = 0.08
# Lines that have changed by more than this factor are no longer the ones that were found.
LARGEST_CHANGE = 2.0
# Eight good points exceed this χ² less than once in ten million updates.
LARGEST_COST = 48.0
MODEL_MISFIT = 0.01  # of a line's height
# A step that changes the χ² by less than this needs no new linearisation.
LINEAR_STEP, ITERATIONS = 30.0, 3
# Lines are linearised about places averaged over about this many updates, or fewer while they move.
# About the last update's own, its noise would look like a flaw in their shapes, and flatten them.
STEADYING = 10.0
# The noise is averaged over this many degrees of freedom, at first and at most.
NOISE_MEMORY = 10.0, 2000.0


class _Step(NamedTuple):
    belief: Belief
    squares: float  # of the residuals
    freedom: float
    was_linear: bool


class Lock:
    """The lines that a search found, followed from then on."""

    def __init__(self, fit: FieldEstimate | SpectrumFit, grid: Grid) -> None:
        self.belief = belief = Belief.of(fit, ROUGH_SPREADS["hwhm_spread"], FIRST_STRAIN_MHZ)
        self._found = found = Belief.of(fit, HELD_WIDTH_SPREAD, HELD_STRAIN_MHZ)
        self._baseline, self.flanks = outline(fit)[1], Flanks(found, grid)
        self._variance, self._freedom = fit.noise**2, NOISE_MEMORY[0]
        self.hwhm_mhz = found.hwhm_mhz
        self._height = float(np.abs(found.values[found.heights]).mean())
        steps = np.zeros(len(belief.values))
        steps[belief.positions] = FIELD_STEP * self.hwhm_mhz
        if belief.has_field:
            steps[FIELD] /= GAMMA_MHZ_PER_MT
            steps[SPLITTING] = SPLITTING_STEP * self.hwhm_mhz
        steps[BASELINE] = BASELINE_STEP * fit.noise
        self._drift = np.diag(steps**2)
        self._updates, self._steady = 0, belief.values[belief.positions]
        self._velocity = np.zeros_like(self._steady)
        self._prepare()

    def updated(self, calibration: Calibration) -> Calibration:
        """The rig in which a field was found as it was last seen, to search with again."""
        belief, values = self.belief, self.belief.values
        rising = np.argsort(belief.lines_mhz[0])
        hwhms_mhz = np.exp(values[belief.log_hwhms])[rising]
        return replace(
            calibration,
            d_mhz=float(values[SPLITTING]),
            noise=float(np.sqrt(self._variance)),
            baseline=float(values[BASELINE]),
            contrasts=tuple(values[belief.heights][rising]),
            hwhm_mhz=float(hwhms_mhz.mean()),
            width_ratios=tuple(hwhms_mhz / hwhms_mhz.mean()),
            baseline_spread=BASELINE_DOUBT * self._height,
        )

    def suggest(self) -> np.ndarray:
        """The frequencies of the next update."""
        return self.flanks.around_mhz(self.lines_mhz, self._updates)

    def update(self, freq_mhz: np.ndarray, signal: np.ndarray) -> bool:
        """Follow the lines to these points. If they do not fit, change nothing and return False."""
        usable = np.isfinite(signal)
        if usable.sum() < FEWEST_POINTS:
            return False
        tilt = self._baseline(freq_mhz) - self._found.values[BASELINE]
        prior, points = self._prior, (freq_mhz[usable], (signal - tilt)[usable])
        step = _step(prior, self.expected, *points, self._variance)
        for _ in range(ITERATIONS):
            if step.was_linear or not self._is_near(prior, step.belief):
                break
            step = _step(prior, step.belief, *points, self._variance)
        if not (self._is_near(prior, step.belief) and self._cost(prior, step) < LARGEST_COST):
            return False
        self.belief, self._freedom = step.belief, min(self._freedom + step.freedom, NOISE_MEMORY[1])
        self._variance += (step.squares - step.freedom * self._variance) / self._freedom
        self._updates += 1
        places = self.belief.positions
        moved = self.belief.values[places] - self._steady
        surprise = np.mean(moved**2 / self.belief.covariance.diagonal()[places])
        gain = surprise / (surprise + STEADYING)
        self._velocity = (1 - gain / 4) * self._velocity + gain**2 / 2 * moved
        self._steady = self._steady + gain * moved + self._velocity
        self._prepare()
        return True

    def _prepare(self) -> None:
        """Set the next update's prior."""
        belief, found = self.belief, self._found
        self.lines_mhz, self._gradients = belief.lines_mhz
        gaps_mhz = np.diff(np.sort(self.lines_mhz))
        overlap = np.any(gaps_mhz < OVERLAP_HALF_WIDTHS * self.hwhm_mhz)
        forgetting = FORGETTING_IN_OVERLAP if overlap else FORGETTING
        values, shapes = belief.values.copy(), slice(SHARE, belief.log_hwhms.stop)
        values[shapes] += forgetting / 2 * (found.values - values)[shapes]
        covariance = belief.covariance + forgetting * (found.covariance - belief.covariance)
        covariance[belief.positions] = covariance[:, belief.positions] = 0
        self._prior = replace(belief, values=values, covariance=covariance + self._drift)
        #: The same, but with the lines where their recent course leads.
        self.expected = replace(
            self._prior, values=np.r_[values[: -len(self._steady)], self._steady]
        )

    def _is_near(self, prior: Belief, belief: Belief) -> bool:
        found, values, gradients = self._found.values, belief.values, self._gradients
        moved_mhz = gradients @ (values - prior.values)[-gradients.shape[1] :]
        height = (
            values[belief.heights] @ np.sign(found[belief.heights]) / belief.lines / self._height
        )
        widened = np.abs(values - found)[belief.log_hwhms].max()
        return bool(
            np.abs(moved_mhz).max() < LARGEST_MOVE * self.hwhm_mhz
            and 1 / LARGEST_CHANGE < height < LARGEST_CHANGE
            and widened < np.log(LARGEST_CHANGE)
        )

    def _cost(self, prior: Belief, step: _Step) -> float:
        change = step.belief.values - prior.values
        tolerance = self._variance + (MODEL_MISFIT * self._height) ** 2
        return float(step.squares / tolerance + change @ np.linalg.solve(prior.covariance, change))


def _step(
    prior: Belief, guess: Belief, freq_mhz: np.ndarray, signal: np.ndarray, variance: float
) -> _Step:
    """The Kalman update of ``prior``, with the lines linearised about ``guess``."""
    expected, slopes = guess.linearise(freq_mhz)
    belief = prior.knowing(slopes / np.sqrt(variance))
    gain = belief.covariance @ slopes.T / variance
    values = prior.values + gain @ (signal - expected + slopes @ (guess.values - prior.values))
    explained = slopes @ (values - guess.values)
    return _Step(
        belief=replace(belief, values=values),
        squares=float(np.sum((signal - expected - explained) ** 2)),
        # Not the usual n - trace: that needs priors no wider than the truth, and these are.
        freedom=float(np.sum((np.eye(len(signal)) - slopes @ gain) ** 2)),
        was_linear=bool(explained @ explained < LINEAR_STEP * variance),
    )
