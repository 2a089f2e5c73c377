"""Find the model with the best score, by adding, splitting and removing its parts."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np
from scipy.ndimage import binary_opening

from .evidence import Candidate, about, fitted, refined, scored
from .model import Form, Model
from .moves import (
    ALL_MOVES,
    ARTEFACT_MOVES,
    PROMISING_CHI2,
    Move,
    Start,
    blurred,
    fewer_lines,
    mirrored,
    new_lines,
    rectified,
    regrouped,
    split_lines,
)
from .noise import Noise
from .seeds import seeds
from .trace import Trace

# Above this step the components of a hyperfine group cannot be told apart.
HYPERFINE_STEP_MHZ = 2.1
# Clear lines with a greater half width are not tried with hyperfine structure.
WIDEST_BLUR_MHZ = 4.7
# How far in score a rough seed may trail the best, and a fit before and for each of its lines.
SEED_SLACK, FIT_SLACK, LINE_SLACK = 50, 25, 5


def best_of(candidates: list[Candidate]) -> Candidate:
    return min(candidates, key=lambda each: each.score)


class Search:
    """Scores models of one trace, and keeps them all in `tried`, as rivals of the best."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.tried: list[Candidate] = []

    def _fit(self, model: Model, noise: Noise, hopeless: float = math.inf) -> Candidate:
        self.tried.append(fitted(model, noise, hopeless=hopeless))
        return self.tried[-1]

    def run(self, forms: list[Form], hyperfine: bool) -> None:
        """Try no lines, then lines of these forms, then those lines with hyperfine structure."""
        plain, empty = Noise.white(self.trace, self.trace.spikes), Model.empty(forms[0])
        bare = self._improve(self._fit(empty, plain), ARTEFACT_MOVES)
        # Longer runs of spikes may be the very lines.
        glitches = np.where(binary_opening(bare.noise.spikes, np.ones(4)), 0, bare.noise.spikes)
        plain = replace(plain, spikes=np.maximum(plain.spikes, glitches))
        self._from_seeds(seeds(empty, plain, forms))
        noise = best_of(self.tried).noise
        if bare.model.artefacts and (noise.drifts or noise.long_spikes.any()):
            self._from_seeds(seeds(bare.model, bare.noise, forms))
        moves = [mirrored, *[rectified] * any(form.kind == "magnitude" for form in forms)]
        leaders = self._leaders(len)
        self._from_seeds(
            iter(()), [new for each in leaders for move in moves for new in move(each)]
        )
        with_lines = [each for each in self.tried if len(each.model)]
        if not (hyperfine and with_lines and self.trace.finest_mhz < HYPERFINE_STEP_MHZ):
            return
        best = best_of(with_lines)
        if best.noise.hwhm_mhz > WIDEST_BLUR_MHZ and best.score < bare.score - 30:
            return
        split = [replace(form, hyperfine=isotope) for form in forms for isotope in ("14N", "15N")]
        merged = [new for form in split for new in (*blurred(best, form), *regrouped(best, form))]
        self._from_seeds(seeds(empty, plain, split), merged)

    def _from_seeds(self, starts: Iterator[Start], also: list[Start] | None = None) -> None:
        """Refine the seeds that score best as they are, and improve those that then do."""
        rough = [(scored(model, noise, finest=1.0), noise) for model, noise in starts]
        rough.sort(key=lambda each: each[0].score)
        least = rough[0][0].score if rough else math.inf
        forms, found = set(), [self._fit(*start) for start in also or []]
        for rank, (seed, noise) in enumerate(rough):
            if (rank < 3 or seed.model.form not in forms) and seed.score < least + SEED_SLACK:
                forms.add(seed.model.form)
                found.append(self._fit(seed.model, noise))
        improved: list[Candidate] = []
        for candidate in sorted(found, key=lambda each: each.score)[:3]:
            slack = FIT_SLACK + LINE_SLACK * len(candidate.model)
            if candidate.score < best_of(self.tried).score + slack and not any(
                _alike(candidate, other) for other in improved
            ):
                improved += [candidate, self._improve(self._without_drift(candidate), ALL_MOVES)]

    def _without_drift(self, start: Candidate) -> Candidate:
        """The best of the models met while explaining everything by more lines.

        Drift can stand in for several missing lines so well that no single one is worth its price.
        """
        best = latest = start
        while len(latest.model) and best.noise.drifts and len(latest.model) < len(best.model) + 4:
            stiff_mhz = max(self.trace.covered_mhz / 5, 5 * latest.noise.hwhm_mhz)
            stiff = about(latest.model, Noise.white(self.trace, latest.noise.spikes, stiff_mhz))
            stiff = replace(stiff, sigma=max(stiff.sigma, latest.noise.sigma))
            model, chi2 = refined(latest.model, stiff)
            residual = self.trace.signal - model.evaluate(self.trace.freq_mhz)[:, -1]
            here = replace(latest, model=model, noise=stiff, residual=residual)
            options = [refined(*each, 2) for each in (*new_lines(here), *split_lines(here))]
            if not options:
                break
            model, least = min(options, key=lambda option: option[1])
            if chi2 - least < PROMISING_CHI2 * max(least / len(self.trace), 1):
                break
            latest = self._fit(model, stiff)
            best = best_of([best, latest])
        return best

    def _improve(self, candidate: Candidate, moves: tuple[Move, ...]) -> Candidate:
        """Take each kind of move for as long as it helps, until none does."""
        idle = 0
        for move in cycle(moves):
            idle += 1
            while better := self._better(candidate, move(candidate)):
                candidate, idle = better, 1
            if idle == len(moves):
                break
        return candidate

    def _better(self, candidate: Candidate, starts: Iterator[Start]) -> Candidate | None:
        fits = (self._fit(*start, candidate.score + 10) for start in starts)
        return next((each for each in fits if each.score < candidate.score - 0.5), None)

    def force(self, count: int) -> None:
        """Try the best model of each promising form with exactly `count` lines too."""
        for leader in self._leaders(lambda model: model.form) or [best_of(self.tried)]:
            self._with_count(leader, count)

    def _leaders(self, sort: Callable[[Model], Hashable]) -> list[Candidate]:
        """The best model with lines of each of the three best sorts."""
        ranked = sorted((each for each in self.tried if len(each.model)), key=lambda e: -e.score)
        leaders = {sort(each.model): each for each in ranked}
        return sorted(leaders.values(), key=lambda each: each.score)[:3]

    def _with_count(self, candidate: Candidate, count: int) -> Candidate:
        """Drop the weakest lines or add the best new ones, needed or not, to reach `count`."""
        while len(candidate.model) != count:
            if len(candidate.model) > count:
                starts = list(fewer_lines(candidate))
            else:
                starts = [*new_lines(candidate, 0), *split_lines(candidate, -math.inf)]
            if not starts:
                break
            candidate = best_of([self._fit(*start) for start in starts])
        return self._improve(candidate, ARTEFACT_MOVES)


def _alike(one: Candidate, other: Candidate) -> bool:
    """Whether two searches have met."""
    same = one.model.form == other.model.form and len(one.model) == len(other.model)
    apart_mhz = same and np.abs(np.sort(one.model.centres_mhz) - np.sort(other.model.centres_mhz))
    return same and bool(np.all(apart_mhz < 0.5 * one.noise.hwhm_mhz))
