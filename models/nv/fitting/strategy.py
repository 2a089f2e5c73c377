"""Where to look for the field: a quick search that nearly always settles it, then wider ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..calibration import Calibration
from ..field_range import RANGE_SLACK_MT, FieldRange
from ..hamiltonian import GAMMA_MHZ_PER_MT, MAX_FIELD_MT
from ..symmetry import images_mt, sorted_image_mt
from .layout import FIELD, SPLITTING
from .peaks import remove_baseline
from .points import SpectrumPoints, step_mhz
from .problem import Problem, calibrated_problem, scaled_problem

QUICK_STARTS, THOROUGH_STARTS = 12, 48
# Other values of D to search at, for a diamond in the cold or on a hotplate.
D_CHANGES_MHZ = (4.0, 8.0, -4.0, -8.0, -14.0, -20.0, -27.0, -35.0, -45.0, -55.0, -65.0)
SAMPLE_SPACING_MT = 0.2
MAX_SAMPLES = 20_000
# Fewer points than this cannot show that a calibration is wrong.
POINTS_TO_OVERRULE = 30
RELEVANT_COST = 80.0


@dataclass(frozen=True)
class Search:
    """Fields ``(k, 3)`` to start from, and whether to look ``everywhere`` else too."""

    field_range: FieldRange | None
    given_mt: np.ndarray
    everywhere: bool

    def solutions(self, problem: Problem) -> Iterator[tuple[Problem, np.ndarray]]:
        """After each of some ever wider searches, the problem as it proves to be, and its fits."""
        problem, rough = problem.without(_plain_spikes(problem)), []
        for searches in self._widening_searches(problem):
            found = [*rough, *(problem.explore(*each) for each in searches)]
            # Without the isotope, once it is known, split axes would mimic its structure.
            problem, best = problem.with_likeliest_hyperfine(self._ranked(problem, found))
            rough = [self._ranked(problem, [best])]
            cautious, best = problem.with_caution(rough[0])
            yield cautious, self._ranked(problem, [best])

    def _widening_searches(self, problem: Problem) -> Iterator[list[tuple[np.ndarray, int]]]:
        """Sets of candidates, each with how many of them to fit."""
        given = [(problem.candidates(self.given_mt), len(self.given_mt))]
        if not self.everywhere:
            yield given
            return
        d_mhz = problem.guess[SPLITTING]
        proposed, sparse = problem.propose(d_mhz), _is_sparse(problem)
        if len(proposed) and not sparse:
            yield [*given, (proposed, QUICK_STARTS)]
        samples = problem.candidates(_samples_mt(self.field_range or _shown_range(problem)))
        wider = [*given, (proposed, THOROUGH_STARTS), (samples, THOROUGH_STARTS)]
        if sparse:
            yield wider
        shifted = np.vstack([problem.propose(d_mhz + change) for change in D_CHANGES_MHZ])
        yield [*([] if sparse else wider), (shifted, THOROUGH_STARTS)]

    def _ranked(self, problem: Problem, found: list[np.ndarray]) -> np.ndarray:
        """The rough fits (parameters, then cost) that are worth keeping, the likeliest first."""
        rough = np.vstack(found)
        # On a long sweep, what is left out fits at least half as badly again.
        relevant = max(RELEVANT_COST, problem.sweep.points / 2)
        rough = rough[rough[:, -1] <= rough[:, -1].min() + relevant]
        return rough[np.argsort(rough[:, -1] + self.outside_cost(rough[:, FIELD:SPLITTING]))]

    def outside_cost(self, fields_mt: np.ndarray) -> np.ndarray:
        """What it costs fields ``(k, 3)`` to lie outside the range."""
        if self.field_range is None:
            return np.zeros(len(fields_mt))
        outside_mt = self.field_range.distance_mt(images_mt(fields_mt)).min(axis=1)
        # Capped, so that a field plainly outside the range is still found, and reported.
        return np.minimum((outside_mt / RANGE_SLACK_MT) ** 2, RELEVANT_COST / 2)


def readings(points: SpectrumPoints, calibration: Calibration | None) -> Iterator[Problem]:
    """Ways to read the signal, each trusting the calibration less than the last."""
    if calibration is not None and calibration.derivative:
        yield scaled_problem(integrated(points), calibration)
    elif calibration is not None:
        if _in_units_of(calibration, points):
            yield calibrated_problem(points, calibration)
            if len(points.signal) < POINTS_TO_OVERRULE:
                return
        yield scaled_problem(points, calibration)
    yield scaled_problem(points)
    yield scaled_problem(integrated(points))
    yield scaled_problem(points, turned_over=True)
    yield scaled_problem(points, curved=True)


def integrated(points: SpectrumPoints) -> SpectrumPoints:
    """The lines of which these points may be a lock-in's derivative, good enough to search."""
    slopes = points.signal.copy()
    for spike in _roughest_point(slopes) if len(slopes) > 10 else ():
        slopes[spike] = (slopes[spike - 1] + slopes[spike + 1]) / 2
    steps_mhz = np.minimum(np.gradient(points.freq_mhz), 3 * step_mhz(points.freq_mhz))
    areas = steps_mhz * (slopes - np.average(slopes, weights=steps_mhz))
    return replace(points, signal=np.cumsum(areas) - areas / 2, noise=None)


def _plain_spikes(problem: Problem) -> np.ndarray:
    """Indices of the odd tall point among wider lines; left in, it would attract a line."""
    remove_baseline(problem.sweep, problem.guess, problem.work)
    signal, freq_mhz = problem.work.unexplained[: problem.sweep.points], problem.points.freq_mhz
    is_lone = np.maximum(np.maximum(signal[:-2], signal[2:]) / 0.3, 0.3) < signal[1:-1]
    spikes = 1 + np.flatnonzero(is_lone & (freq_mhz[2:] - freq_mhz[:-2] < 2.2 * problem.blur_mhz))
    # If they are many, it is the lines that are narrow.
    few = len(spikes) <= 1 + len(signal) // 100 and 8 * len(spikes) < np.count_nonzero(signal > 0.2)
    spikes = spikes if few else spikes[:0]
    dense = len(signal) >= 40 and step_mhz(freq_mhz) < 1.2 * problem.blur_mhz
    return np.append(spikes, _roughest_point(signal)) if dense else spikes


def _roughest_point(signal: np.ndarray) -> np.ndarray:
    """The index of the one point, if any, that its neighbours predict far worse than any other."""
    roughness = np.abs(np.diff(signal, 4))
    worst = int(np.argmax(roughness))
    others = np.append(roughness[: max(worst - 2, 0)], roughness[worst + 3 :])
    return np.array([worst + 2] if roughness[worst] > 1.5 * others.max(initial=0) else [], int)


def _in_units_of(calibration: Calibration, points: SpectrumPoints) -> bool:
    scale = sum(calibration.contrasts) / 8
    heights = np.sort((points.signal - calibration.baseline) / scale)
    slack = 0.3 + 4 * (points.noise or calibration.noise) / abs(scale)
    lowest, highest = heights[len(heights) // 20], heights[-1]
    return -slack < lowest < slack and (0.3 if len(heights) > 40 else 0) < highest < 6 + slack


def _is_sparse(problem: Problem) -> bool:
    """Whether whole lines may fall between the points, so that peaks are a poor guide."""
    gaps = np.diff(problem.points.freq_mhz)
    gaps = gaps[gaps > 0]
    return len(gaps) < 45 or bool(np.mean(gaps > 4.5 * problem.blur_mhz) > 0.5)


def _shown_range(problem: Problem) -> FieldRange:
    reach_mhz = np.abs(problem.points.freq_mhz[[0, -1]] - problem.guess[SPLITTING]).max()
    return FieldRange((0, min(np.ceil(reach_mhz / GAMMA_MHZ_PER_MT), MAX_FIELD_MT)))


@lru_cache(maxsize=16)
def _samples_mt(field_range: FieldRange) -> np.ndarray:
    """Sorted images of fields spread over the range, about one to each small cube."""
    fields = sorted_image_mt(field_range.sample(5 * MAX_SAMPLES, 0))
    cubes = (fields // SAMPLE_SPACING_MT) @ (1, 1e3, 1e6)
    return fields[np.sort(np.unique(cubes, return_index=True)[1])[:MAX_SAMPLES]]
