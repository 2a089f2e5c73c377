"""Find the field, test it, then sharpen it."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...annotations import check_seed, checks_arguments
from ...drift import MAY_BE_DRIFT
from ...spectrum import SpectrumFit, fit_spectrum
from ..belief import Belief
from ..blank import blank_estimate
from ..calibration import Calibration
from ..estimator import estimate_field
from ..field_range import FieldRange
from ..hamiltonian import resonances_mhz
from ..motion import held_still
from ..result import FieldEstimate
from ..sweeps import RasterResult, raster_result
from ..symmetry import checked_fields_mt
from .grid import Grid
from .guide import Guide, beside_outliers, shows_little
from .hypotheses import Hypotheses
from .lines import reach_mhz, signed_noise
from .relearning import close_up, contradicts, is_resolved, rough_calibration
from .verdict import (
    MOST_FREE_LINES,
    OK_DOUBT,
    follows_time,
    is_outside,
    may_be_one_axis,
    objection,
    untested_mhz,
    untested_wings,
    with_temperature,
)

# Above this probability of a false field every point goes to the search. Below it, every other
# point still tests the leader against its rivals, until the answer can be ok.
SEARCH_DOUBT = 0.005
# The calibration is first reviewed, or learnt, after this many points; then ever less often.
SURVEY_POINTS, REVIEW_GROWTH = 24, 1.15
# Later, one point in so many looks where no line is expected.
LOOK_AROUND_EVERY = 8
CONTENDERS = 4
UNTESTED_BONUS = 1.0  # to the gain of a point that also tests one of the leader's lines
# So many points on lines, given first, put most cells to sleep before the others are given.
TELLING_POINTS = 4
# The estimator needs three, and one may be a glitch.
FEWEST_FREQUENCIES = 4
# A survey with no field is read as free lines once it has so many points, or gaps so fine.
FREE_LINES_POINTS, FREE_LINES_GAP_MHZ = 80, 2.0
# Points that were placed for one width say little of lines whose log width differs by this much,
# so those have to foretell so many further points.
OTHER_WIDTH, POINTS_AFTER_RELEARNING = 0.25, 12
UNTESTED = "the field is not tested yet"
UNEXPLORED = "other lines are not ruled out yet"


class AdaptiveOdmr:
    """Chooses each frequency from the points before it. Loop over ``suggest`` and ``ingest``.

    Everything follows from the seed and the points ingested, so asking changes nothing, and the
    same points given to a new search bring it to the same state. It finds a vector field or else
    one or two lines, as dips, peaks or lock-in derivatives.

    Parameters
    ----------
    freq_mhz
        The frequencies to choose from.
    calibration
        The rig's lines, in the unit of the signals. Without one, or if the signals contradict it,
        the window is surveyed until the lines can be learnt.
    field_range
        Where the field is expected. A field outside it is still found, a few points later.
    repeat
        Whether a frequency may be asked for again once it has been ingested.
    seed
        Makes the suggestions repeatable.
    bias_mt
        A known field near the answer. Of the 48 equivalent fields, the nearest is reported.
    derivative
        The lines are known to be a lock-in's derivatives. A sparse survey could take one lobe of
        each for a dip.
    """

    @checks_arguments
    def __init__(
        self,
        freq_mhz: ArrayLike,
        calibration: Calibration | None = None,
        field_range: FieldRange | None = None,
        repeat: bool = True,
        seed: int | None = None,
        *,
        bias_mt: ArrayLike | None = None,
        derivative: bool = False,
    ) -> None:
        if bias_mt is not None:
            bias_mt = checked_fields_mt(bias_mt, "bias_mt", single=True)[0]
        self._grid, self._derivative = Grid(freq_mhz, repeat), derivative
        self._given, self._range, self._bias_mt = calibration, field_range, bias_mt
        check_seed(seed)
        self._seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
        self._freq_mhz: list[float] = []
        self._signal: list[float] = []
        #: How often each kind of computing has been done, for a simulated clock to count.
        self.work: Counter[str] = Counter()
        self._latest: dict[bool, RasterResult] = {}
        self._review_at, self._trusted_from = SURVEY_POINTS, 0
        self._close_up: np.ndarray | None = None
        self._guide: Guide | None = None
        self._hypotheses: Hypotheses | None = None
        if calibration and not calibration.derivative:
            self._hypotheses = self._weigh(calibration)

    @property
    def calibration(self) -> Calibration | None:
        """The calibration in use, given or learnt; None while the window is being surveyed."""
        return self._hypotheses.calibration if self._hypotheses else None

    def has_leader(self) -> bool:
        """Whether one answer has come to the fore; much quicker to ask than ``estimate``."""
        if self._guide:
            return not self._guide.unexplored(*self._points).any()
        hypotheses = self._hypotheses
        return hypotheses is not None and hypotheses.doubt(hypotheses.leader()[0]) <= SEARCH_DOUBT

    def suggest(self) -> float:
        """The frequency to measure next."""
        return float(self.suggest_several(1)[0])

    def suggest_several(self, most: int) -> np.ndarray:
        """The frequencies to measure next.

        Parameters
        ----------
        most
            The most to give.

        Returns
        -------
        numpy.ndarray
            Only one, if the next choice depends on its signal.
        """
        self._check_wanted(most)
        return self._choose(min(most, self._review_at - len(self._signal)), [])

    def suggest_batch(self, count: int, pending_mhz: ArrayLike = ()) -> np.ndarray:
        """Frequencies to play as one list.

        Batches need more points than single choices do, and take less time where each exchange with
        the source does.

        Parameters
        ----------
        count
            How many to give.
        pending_mhz
            Those that are being measured, and have not been ingested yet.

        Returns
        -------
        numpy.ndarray
            Exactly `count` frequencies, if there are so many left.
        """
        self._check_wanted(count)
        planned: list[float] = np.ravel(pending_mhz).tolist()
        first, marked = len(planned), 0
        with self._grid.planning():
            while len(planned) < first + count:
                for freq_mhz in planned[marked:]:
                    self._grid.mark(freq_mhz)
                if self._grid.exhausted():
                    break
                marked = len(planned)
                planned += self._choose(first + count - marked, planned, True).tolist()
        return np.array(planned[first:])

    def _check_wanted(self, most: int) -> None:
        if most < 1:
            raise ValueError(f"most must be at least 1, not {most}")
        if self._grid.exhausted():
            raise ValueError("every frequency has been measured, and repeat is False")

    def _choose(self, most: int, planned: list[float], in_batch: bool = False) -> np.ndarray:
        """Up to ``most`` frequencies, to follow some that are planned but have no signal yet."""
        self.work["choices"] += 1
        count, hypotheses = len(self._signal) + len(planned), self._hypotheses
        rng = np.random.default_rng([self._seed, self._grid.counts.sum()])
        if hypotheses is None:
            return self._without_hypotheses(count, most, rng)
        if count >= SURVEY_POINTS and count % LOOK_AROUND_EVERY == 0:
            return self._grid.least_known(1, rng)
        most = min(most, LOOK_AROUND_EVERY - count % LOOK_AROUND_EVERY)
        calibration, (field_mt, d_mhz) = hypotheses.calibration, hypotheses.leader()
        doubt = hypotheses.doubt(field_mt)
        if doubt > (OK_DOUBT if count % 2 else SEARCH_DOUBT):
            offered = self._grid.offered(calibration.hwhm_mhz / 4)
            count = most if in_batch and doubt > SEARCH_DOUBT else 1
            gains = hypotheses.information(offered, rng)
            if doubt < 0.5:  # The leader's lines have to be tested in any case.
                lines_mhz = resonances_mhz(field_mt, d_mhz).ravel()
                untested = untested_mhz(self._grid, lines_mhz, calibration, slack=0.8)
                near = np.abs(offered - untested[:, None]) < reach_mhz(calibration, 0.9)
                gains = gains * (1 + UNTESTED_BONUS * near.any(axis=0))
            return _spread_out(offered, gains, count, planned, reach_mhz(calibration, 1.5))
        return self._sharpen(Belief.around(field_mt, d_mhz, calibration), calibration, most)

    def ingest(self, freq_mhz: ArrayLike, signal: ArrayLike) -> None:
        """Take in one point, or several in the order measured.

        Parameters
        ----------
        freq_mhz, signal
            The points. A NaN signal is a failed point.
        """
        freqs, signals = self._grid.checked(freq_mhz, signal)
        self._latest.clear()
        self.work["points"] += len(freqs)
        for freq, value in zip(freqs.tolist(), signals.tolist(), strict=True):
            self._grid.mark(freq)
            if not math.isfinite(value):
                continue
            self._freq_mhz.append(freq)
            self._signal.append(value)
            if self._hypotheses:
                self._hypotheses.add(freq, value)
            if len(self._signal) >= self._review_at:
                self._review()

    def estimate(self, may_move: bool = False) -> RasterResult:
        """The fit to all the points so far.

        Parameters
        ----------
        may_move
            Accept lines that moved meanwhile, at about their mean places.

        Returns
        -------
        RasterResult
            It is ok once a vector field has withstood the tests. If there is none, its ``lines``
            and ``axis`` have the free lines and what they determine, each with its own ``ok``.
        """
        if may_move not in self._latest:
            field, lines = self._tested_field(), SpectrumFit(False, "no free lines were fitted")
            if not field.ok and (self._guide or self._may_be_free_lines()):
                lines = self._free_lines()
            if lines.ok and self._hides_more(lines):
                lines = replace(lines, ok=False, reason=UNEXPLORED)
            if not may_move:
                field, lines = held_still(field, self._points), held_still(lines, self._points)
            known = self._freq_mhz, self._given, self._bias_mt
            self._latest[may_move] = raster_result(field, lines, *known)
        return self._latest[may_move]

    def _tested_field(self) -> FieldEstimate:
        hypotheses, guide = self._hypotheses, self._guide
        if len(set(self._freq_mhz)) < FEWEST_FREQUENCIES:
            return blank_estimate(*hypotheses.leader()) if hypotheses else blank_estimate(0.0)
        if guide and isinstance(guide.fit, SpectrumFit):
            reason = f"too few resonances ({len(guide.fit.centres_mhz)}) are seen to fix a vector"
            return replace(blank_estimate(), reason=f"{reason} field")
        fit = self._fit(hypotheses)
        if hypotheses:
            if hypotheses.calibration is not self._given:
                fit = with_temperature(fit, self._given)
            reason = fit.reason or objection(fit, hypotheses, self._grid)
            reason = reason or MAY_BE_DRIFT * follows_time(np.array(self._signal))
            reason = reason or UNTESTED * (len(self._signal) < self._trusted_from)
        elif guide:
            reason = fit.reason or UNEXPLORED * self._hides_more(fit)
        else:
            reason = fit.reason or ("" if self._grid.exhausted() else UNTESTED)
        return replace(fit, ok=not reason, reason=reason)

    def _hides_more(self, fit: FieldEstimate | SpectrumFit) -> bool:
        return bool(Guide(fit, self._grid).unexplored(*self._points).any())

    def _fit(self, hypotheses: Hypotheses | None) -> FieldEstimate:
        """A fit from the leading hypotheses, or without any, from the estimator's own search."""
        signal, calibration, start_mt = np.array(self._signal), self._given, None
        if hypotheses:
            calibration, start_mt = hypotheses.calibration, hypotheses.contenders_mt(CONTENDERS)
            signal[hypotheses.glitches(signal)] = np.nan
        self.work["fits" if hypotheses else "blind_fits"] += 1
        points = self._freq_mhz, signal, calibration
        fit = estimate_field(*points, self._range, bias_mt=self._bias_mt, start_mt=start_mt)
        if is_outside(fit.field_mt, self._range):
            fit = estimate_field(*points, bias_mt=self._bias_mt, start_mt=start_mt)
        if fit.ok and not hypotheses and may_be_one_axis(fit, self._grid, self._bias_mt):
            return replace(fit, ok=False, reason="two resonances could be those of a single axis")
        return fit

    def _review(self) -> None:
        """Learn the lines if they are unknown, or afresh if they have stopped making sense."""
        count, hypotheses = len(self._signal), self._hypotheses
        self._review_at = LOOK_AROUND_EVERY * math.ceil(REVIEW_GROWTH * count / LOOK_AROUND_EVERY)
        if len(set(self._freq_mhz)) < FEWEST_FREQUENCIES:
            return
        sound = False
        if hypotheses and not hypotheses.is_strained():
            fit = self._fit(hypotheses)
            sound = not ((fit.ok or self.has_leader()) and contradicts(fit, hypotheses.calibration))
            if sound and fit.ok:
                return
        lines, self._guide = self._may_be_free_lines() and self._free_lines(), None
        if lines and lines.ok and len(lines.centres_mhz) <= MOST_FREE_LINES:
            self._hypotheses, self._guide = None, Guide(lines, self._grid)
        elif not sound and (hypotheses or not shows_little(*self._points)):
            self._relearn()

    def _free_lines(self) -> SpectrumFit:
        self.work["free_fits"] += 1
        return fit_spectrum(self._freq_mhz, self._signal)

    def _may_be_free_lines(self) -> bool:
        return len(self._signal) >= FREE_LINES_POINTS or (
            len(self._signal) >= SURVEY_POINTS and self._grid.gaps_mhz.max() < FREE_LINES_GAP_MHZ
        )

    def _relearn(self) -> None:
        hypotheses, fresh = self._hypotheses, self._fit(None)
        self._close_up = close_up(fresh, self._grid) if fresh.ok else None
        learnt = fresh.ok and self._close_up is None and fresh.derivative >= self._derivative
        if learnt and fresh.derivative:
            self._hypotheses, self._guide = None, Guide(fresh, self._grid)
        elif learnt and (hypotheses is None or is_resolved(fresh)):
            # The same points will be fitted again, and must show the widths and strain anew.
            even = {"width_ratios": (1.0,) * 8, "strain_mhz": (0.0,) * 4}
            self._hypotheses = self._weigh(replace(rough_calibration(fresh), **even))
            if self._given and abs(math.log(fresh.hwhm_mhz / self._given.hwhm_mhz)) > OTHER_WIDTH:
                self._trusted_from = len(self._signal) + POINTS_AFTER_RELEARNING
        elif hypotheses or self._close_up is not None:
            self._hypotheses, self._review_at = None, len(self._signal) + SURVEY_POINTS

    @property
    def _points(self) -> np.ndarray:
        return np.array([self._freq_mhz, self._signal])

    def _without_hypotheses(self, count: int, most: int, rng: np.random.Generator) -> np.ndarray:
        """Survey the window, look closer at what stands out, and at last sharpen the lines."""
        grid, guide = self._grid, self._guide
        turn, taken = divmod(count, LOOK_AROUND_EVERY)
        among = self._close_up
        if guide:
            among = guide.unexplored(*self._points)
            if taken and not among.any():
                return guide.steepest(count, min(most, LOOK_AROUND_EVERY - taken))
            most = min(most, LOOK_AROUND_EVERY if among.any() else 1)
        elif among is None and self._may_be_free_lines():
            most = min(most, LOOK_AROUND_EVERY - taken)
            among = beside_outliers(grid, *self._points) & bool(turn % 2)
        return grid.least_known(most, rng, True if among is None else among)

    def _weigh(self, calibration: Calibration) -> Hypotheses:
        hypotheses = Hypotheses(self._grid.freq_mhz, calibration, self._range, self.work)
        ranks = np.argsort(np.argsort(-self._points[1] / signed_noise(calibration)))
        order = np.argsort(ranks >= TELLING_POINTS, kind="stable")
        for point in self._points.T[order].tolist():
            hypotheses.add(*point)
        return hypotheses

    def _sharpen(self, belief: Belief, calibration: Calibration, most: int) -> np.ndarray:
        """The points that shrink the error fastest; lines that are still untested come first."""
        grid, lines_mhz = self._grid, belief.lines_mhz[0]
        untested = untested_mhz(grid, lines_mhz, calibration, slack=0.8)
        wanted, half_widths, most = (untested, 1.0, 1) if len(untested) else (lines_mhz, 3.0, most)
        offered = grid.offered(calibration.hwhm_mhz / 6)
        distances = np.abs(offered - wanted[:, None]).min(axis=0)
        offered = offered[distances <= max(reach_mhz(calibration, half_widths), distances.min())]
        if not len(untested) and (wings := untested_wings(grid, lines_mhz, calibration, 0.2)).any():
            offered, most = grid.freq_mhz[wings], 1
        measured = np.flatnonzero(grid.counts)
        slopes = belief.linearise(np.append(offered, grid.freq_mhz[measured]))[1]
        slopes, earlier = np.split(slopes / calibration.noise, [len(offered)])
        belief = belief.knowing(earlier * np.sqrt(grid.counts[measured, None]))
        return offered[belief.best_points(slopes, min(most, len(offered)), grid.repeat)]


def _spread_out(
    offered_mhz: np.ndarray, gains: np.ndarray, count: int, planned: list[float], reach_mhz: float
) -> np.ndarray:
    """The frequencies that gain most, where a point beside one that is planned gains little."""
    chosen = list(planned)
    for index in range(len(planned) + min(count, len(offered_mhz))):
        if index == len(chosen):
            chosen.append(offered_mhz[np.argmax(gains)])
        gains = (gains.clip(0) + 1e-12) * -np.expm1(
            -(((offered_mhz - chosen[index]) / reach_mhz) ** 2)
        )
    return np.array(chosen[len(planned) :])
