"""What is not a line: white noise, drift, a smooth baseline, spikes and imperfect line shapes.

Their sizes are found for each set of lines anew, so every model may blame what it can on them.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d

from ..jit import copy_into, inner_kernel, kernel
from .kalman import BEND, FLUTTER, MEMORY, SHAPE, WANDER, Points, match, run_filter, solve, whiten
from .trace import Trace

# Prices are -2 log of prior odds, so they are in the unit of χ². benchmarks/files.py sets them.
WANDER_PRICE, BEND_PRICE, FLUTTER_PRICE = 6.0, 4.0, 5.0
STRENGTH_PRICE = 0.7  # for each factor e by which drift outweighs the white noise
SPIKE_PRICE, LONGER_SPIKE_PRICE = 5.0, 4.0
# Real lines miss any simple shape by about this share of their height.
SHAPE_ERROR = 0.04
LAG_FACTOR = 2.2  # since the fit takes part of a filter's noise for white; by benchmarks/files.py
OFF = -40.0
LEAPS = 14  # how many `_leap` knows
# The levels that move together in the search; the last row changes the white noise alone.
MOVES = np.vstack([np.eye(5), [[-2, 1, 0, 0, 0], [1, 0, 1, 1, 1]]])


@dataclass(frozen=True)
class Noise:
    """The noise about one set of lines: white of size `sigma`, and the filter's other `levels`.

    `envelope` is the height of the lines at each point, and `spikes` the size of any spike there.
    """

    trace: Trace
    sigma: float
    levels: np.ndarray
    spikes: np.ndarray
    envelope: np.ndarray
    hwhm_mhz: float

    @classmethod
    def white(cls, trace: Trace, spikes: np.ndarray, stiff_mhz: float = np.inf) -> "Noise":
        """The trace's own scatter, about a baseline that is straight over `stiff_mhz`."""
        bend = max(-4 * math.log(stiff_mhz / trace.step_mhz), OFF)
        levels = np.array([OFF, math.log(len(trace)), bend, OFF, OFF])
        return cls(trace, trace.noise, levels, spikes, np.zeros(len(trace)), trace.step_mhz)

    @property
    def _points(self) -> Points:
        white = self.trace.variances + (self.spikes / self.sigma) ** 2
        return self.trace.gaps, white, self.envelope, 0.6 * self.hwhm_mhz / self.trace.step_mhz

    @cached_property
    def gains(self) -> np.ndarray:
        gains = np.empty((len(self.trace), 11))
        run_filter(self._points, self.levels, self.trace.signal, gains)
        return gains

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """A residual, or columns, in which this noise would be white and of size one."""
        columns = np.ascontiguousarray(values).reshape(len(values), -1)
        return whiten(self.gains, columns).reshape(values.shape) / self.sigma

    def match(
        self, residual: np.ndarray, starts: np.ndarray, templates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best size in the residual of templates that begin at `starts`, and the χ² gained."""
        sizes, precisions = match(self.gains, self.whiten(residual), starts, templates)
        return self.sigma * sizes, sizes**2 * precisions

    def tuned(
        self, residual: np.ndarray, fitted: float, least_shape_error: float, finest: float = 0.3
    ) -> tuple["Noise", float]:
        """The likeliest noise of a residual with `fitted` parameters, and -2 log probability."""
        levels, freedom = self.levels.copy(), max(len(residual) - 2 - fitted, 1.0)
        least = least_shape_error, self.trace.least_noise
        cost, sigma = _tune(self._points, levels, residual, freedom, *least, finest)
        return replace(self, sigma=sigma, levels=levels), cost + self._spike_price()

    @property
    def drifts(self) -> bool:
        """Whether anything but white noise, a straight baseline and slight misfits is needed."""
        levels = self.levels[[WANDER, BEND, FLUTTER]]
        return levels.max() > OFF or self.shape_error > 1.5 * SHAPE_ERROR

    @property
    def shape_error(self) -> float:
        """By what share of their height the lines miss their profile."""
        return self.sigma * math.exp(self.levels[SHAPE] / 2)

    @property
    def wanders(self) -> bool:
        return self.levels[WANDER] > OFF

    @property
    def lag_mhz(self) -> float:
        """How far a lock-in's filter may have delayed the lines, by the noise's short memory."""
        wander, memory = np.exp(self.levels[[WANDER, MEMORY]])
        shared = math.exp(-1 / memory) / (1 + 2 / (wander * memory))  # by neighbouring points
        is_short = memory * self.trace.step_mhz < 0.6 * self.hwhm_mhz
        return LAG_FACTOR * self.trace.step_mhz * shared / (1 - shared) * is_short

    @property
    def long_spikes(self) -> np.ndarray:
        """The spikes with others just beside them, which may be a misread step or line."""
        spiked = self.spikes != 0
        return spiked & (np.convolve(spiked, [1, 1, 0, 1, 1], "same") > 0)

    def without_spikes(self, points: np.ndarray) -> "Noise":
        return replace(self, spikes=self.spikes * ~points) if self.spikes[points].any() else self

    def without_shape_error(self) -> "Noise":
        return self._without(SHAPE)

    def spikes_for_flutter(self, residual: np.ndarray) -> "Noise | None":
        """With spikes in place of any scatter that grows with the lines, which could hide them."""
        return None if self.levels[FLUTTER] == OFF else self._without(FLUTTER).respiked(residual)

    def _without(self, level: int) -> "Noise":
        return replace(self, levels=np.where(np.arange(5) == level, OFF, self.levels))

    def baseline(self, residual: np.ndarray) -> np.ndarray:
        """The part of a residual that is slow beside the lines."""
        levels, variances = self.levels.copy(), np.exp(self.levels)
        _, white, _, shape_steps = self._points
        # What is quick is counted as the white noise that would hide as much.
        white = white + self.envelope**2 * (variances[FLUTTER] + 4 * shape_steps * variances[SHAPE])
        levels[[SHAPE, FLUTTER]] = OFF
        if variances[MEMORY] < 3 * shape_steps:
            white, levels[WANDER] = white + variances[WANDER] * variances[MEMORY] ** 2, OFF
        slow = replace(self, trace=replace(self.trace, variances=white), levels=levels)
        slow = replace(slow, sigma=1.0, spikes=0 * white)
        return residual - white * solve(slow.gains, slow.whiten(residual))

    @property
    def fixed_cost(self) -> float:
        """The part of -2 log probability that depends on neither the residual nor `sigma`."""
        log_det = run_filter(self._points, self.levels, self.trace.signal, np.empty((0, 11)))[1]
        return log_det + self._spike_price()

    def _spike_price(self) -> float:
        """Each glitch might have fallen anywhere, and makes the next one likelier."""
        spiked = self.spikes != 0
        count = np.count_nonzero(spiked)
        glitches = count - np.count_nonzero(spiked[1:] & spiked[:-1])
        placing = 2 * (glitches * math.log(len(spiked)) - math.lgamma(glitches + 1))
        return placing + SPIKE_PRICE * glitches + LONGER_SPIKE_PRICE * (count - glitches)

    def respiked(self, residual: np.ndarray) -> "Noise":
        """The same noise, with spikes at just those points that are worth a spike's price."""
        noise, count = self, len(residual)
        lone = np.zeros((count, 10))
        lone[:, 0] = 1
        for _ in range(4):
            misses, precisions = match(noise.gains, noise.whiten(residual), np.arange(count), lone)
            spiked = noise.spikes != 0
            variances = np.maximum(1 / precisions - (noise.spikes / noise.sigma) ** 2, 1e-3)
            chi2 = np.maximum(misses**2 / variances, 1)
            price = SPIKE_PRICE + 2 * math.log(count / (1 + np.count_nonzero(spiked)))
            beside = np.convolve(spiked, [1, 0, 1], "same") > 0
            worth = chi2 - np.log(chi2) - 1 > np.where(beside, LONGER_SPIKE_PRICE, price)
            # A spike makes its neighbours look wrong too, until it is known to be one.
            wanted = worth & (chi2 >= maximum_filter1d(chi2 * ~spiked, 5)) | worth & spiked
            if np.array_equal(wanted, spiked):
                break
            noise = replace(noise, spikes=wanted * noise.sigma * np.abs(misses))
        return noise


@kernel
def _cost(
    points: Points,
    levels: np.ndarray,
    residual: np.ndarray,
    freedom: float,
    least_shape_error: float,
    least_noise: float,
) -> tuple[float, float]:
    """-2 log probability of the levels and the residual at the best white noise, and that noise."""
    no_gains = np.empty((0, 11))
    chi2, log_det = run_filter(points, levels, residual, no_gains)
    variance = max(chi2 / freedom, least_noise**2)
    cost = chi2 / variance + freedom * math.log(variance) + log_det
    # Each kind of trouble has its price as soon as it is strong enough to show.
    span, tallest = points[0].sum(), points[2].max()
    wander = math.exp(levels[WANDER]) * min(math.exp(levels[MEMORY]), span / 3) ** 2
    bend = math.exp(levels[BEND]) * (span / 4) ** 4
    flutter = math.exp(levels[FLUTTER]) * tallest**2
    for price, strength in ((WANDER_PRICE, wander), (BEND_PRICE, bend), (FLUTTER_PRICE, flutter)):
        cost += price * strength / (0.3 + strength)
    cost += STRENGTH_PRICE * math.log(1 + wander + bend)
    if tallest:
        error = (levels[SHAPE] + math.log(variance)) / 2
        cost += (max(math.exp(error) / SHAPE_ERROR - 1, 0) / 0.7) ** 2
        cost += variance * math.exp(levels[FLUTTER]) / (1.5 * SHAPE_ERROR) ** 2
        cost += (min(error - math.log(least_shape_error), 0) / 0.1) ** 2
    return cost, math.sqrt(variance)


@kernel
def _tune(
    points: Points,
    levels: np.ndarray,
    residual: np.ndarray,
    freedom: float,
    least_shape_error: float,
    least_noise: float,
    finest: float,
) -> tuple[float, float]:
    """Lower `_cost` by changing `levels`, in steps that shrink to `finest`."""
    span, tallest = math.log(points[0].sum()), points[2].max()
    wanted = residual, freedom, least_shape_error, least_noise
    best, sigma = _cost(points, levels, *wanted)
    trial = levels.copy()
    size, before = 1.0, math.inf
    for _ in range(8):
        for number in range(LEAPS if before - best > 20 else 0):
            _leap(number, levels, span, sigma, tallest, trial)
            if (trial != levels).any():
                cost, noise = _cost(points, trial, *wanted)
                if cost < best:
                    best, sigma = cost, noise
                    copy_into(levels, trial)
        before = best
        for move in MOVES:
            for first in (size, -size):
                stride = first
                while _stride(levels, stride, move, span, trial):
                    cost, noise = _cost(points, trial, *wanted)
                    if not cost < best - 0.02:
                        break
                    best, sigma, stride = cost, noise, 1.6 * stride
                    copy_into(levels, trial)
                if stride != first:
                    break
        size /= 1 if before - best > 3 else 3
        if size < finest:
            break
    return best, sigma


@inner_kernel
def _leap(
    number: int, levels: np.ndarray, span: float, sigma: float, tallest: float, trial: np.ndarray
) -> None:
    """Turn one kind of noise on or off, or swap two; a level that is off has no slope to follow."""
    wander, memory, bend, shape, flutter = levels
    usual_shape = 2 * math.log(SHAPE_ERROR / sigma) if tallest else OFF
    usual_flutter = -2 * math.log(tallest) if tallest else OFF
    leaps = (
        (wander, memory, bend, max(usual_shape - 0.5, OFF), flutter),
        (wander, memory, bend, usual_shape + 1.5 * (tallest > 0), OFF),
        (wander, memory, bend, shape, usual_flutter),
        (wander, memory, bend, shape, OFF),
        (wander, memory, 10 - 4 * span, shape, flutter),
        (wander, memory, max(17 - 4 * span, -12, wander - 6), shape, flutter),
        (-1.0, 0.7, bend, shape, flutter),
        (-4.0, 2.5, bend, shape, flutter),
        (4 - 2 * span, span, bend, shape, flutter),
        (max(wander, bend / 2 + 1) if bend > OFF else wander, span, OFF, shape, flutter),
        (OFF, span, max(bend, wander - 2), shape, flutter),
        (OFF, span, max(bend, wander - 4.5), shape, flutter),
        (OFF, span, bend, shape, flutter),
        (wander, memory, OFF, shape, flutter),
    )
    copy_into(trial, leaps[number])


@inner_kernel
def _stride(
    levels: np.ndarray, stride: float, move: np.ndarray, span: float, trial: np.ndarray
) -> bool:
    """Move the levels that are on, within what the filter can compute; say whether any moved."""
    changed = False
    for entry, highest in enumerate((9.0, span + 1, 9.0, 16.0, 16.0)):
        is_off = levels[WANDER if entry == MEMORY else entry] == OFF
        moved = levels[entry] + stride * move[entry] * (not is_off)
        trial[entry] = min(max(moved, -0.5 if entry == MEMORY else OFF), highest)
        changed |= trial[entry] != levels[entry]
    return changed
