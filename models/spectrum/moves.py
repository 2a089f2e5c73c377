"""The changes to a model that the search tries, each as a start for a new fit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from ..nv.hamiltonian import D_MHZ
from .artefacts import Jump, Ramp, Ripple, likely_artefacts
from .evidence import Candidate, refined, widest_mhz
from .model import Form, Model
from .noise import Noise
from .seeds import best_matches, matches
from .trace import Trace

MAX_LINES = 12
MAX_ARTEFACTS = 6
# A new part that explains less χ² than this is not worth scoring.
PROMISING_CHI2 = 9
# Lines may be hyperfine components up to this half width, and are then sought at so many places.
WIDEST_COMPONENT_MHZ, MOST_PLACES = 2.4, 300

Start = tuple[Model, Noise]
Move = Callable[[Candidate], Iterator[Start]]


def blurred(candidate: Candidate, form: Form) -> Iterator[Start]:
    """The same resonances, each made of narrower hyperfine components."""
    model, spread_mhz = candidate.model, form.offsets_mhz[-1]
    if form.kind == model.form.kind and 0.9 < candidate.noise.hwhm_mhz / spread_mhz < 2.2:
        lines = model.lines.copy()
        lines[:, 0] -= 0.6 * math.log(len(form.offsets_mhz))
        lines[:, 2] = np.log(np.clip(model.hwhm_mhz - spread_mhz, 0.5 * spread_mhz, 2))
        yield replace(model, form=form, lines=lines), candidate.noise


def regrouped(candidate: Candidate, form: Form) -> Iterator[Start]:
    """The hyperfine groups that add up to these narrow lines, however they interleave."""
    model, trace = candidate.model, candidate.trace
    hwhm_mhz = min(model.hwhm_mhz.min(), 0.6 * np.diff(form.offsets_mhz)[0])
    is_narrow = len(model) > 2 and candidate.noise.hwhm_mhz < WIDEST_COMPONENT_MHZ
    if not is_narrow or form.kind != model.form.kind or form.kind == "magnitude":
        return
    stride_mhz = max(hwhm_mhz / 2, 0.2)
    near_mhz = model.centres_mhz[:, None] + np.arange(-2.5, 2.5, stride_mhz)
    places_mhz = stride_mhz * np.unique(np.round(near_mhz / stride_mhz))[:MOST_PLACES]
    signs = model.signs[np.abs(places_mhz[:, None] - model.centres_mhz).argmin(axis=1)]
    comb = Model.empty(replace(form, skewed=False)).adding(signs, places_mhz, hwhm_mhz)
    lines = model.line_curves(trace.freq_mhz).sum(axis=1) + candidate.residual - candidate.drift
    on = model.envelope(trace.freq_mhz) > 0.02 * np.abs(model.heights).max()
    sizes = nnls(comb.line_curves(trace.freq_mhz[on]), lines[on], maxiter=30 * MOST_PLACES)[0]
    used = sizes > 0.03 * sizes.max()
    group = np.cumsum(np.diff(places_mhz[used], prepend=-np.inf) > 1.5) - 1
    totals, heights, moments = (
        np.bincount(group, (sizes * each)[used]) for each in (1, signs, places_mhz)
    )
    kept = np.abs(heights) > 0.15 * totals.max(initial=0)
    if 0 < kept.sum() <= min(len(model), _most_lines(trace)):
        bare = replace(model.keeping(np.arange(0)), form=form)
        yield bare.adding(heights[kept], (moments / totals)[kept], hwhm_mhz), candidate.noise


def unblurred(candidate: Candidate) -> Start:
    """The same resonances, each as one line in place of its hyperfine components."""
    model, offsets_mhz = candidate.model, candidate.model.form.offsets_mhz
    lines = model.lines.copy()
    lines[:, 0] += 0.6 * math.log(len(offsets_mhz))
    lines[:, 2] = np.log(model.hwhm_mhz + offsets_mhz[-1])
    return replace(model, form=replace(model.form, hyperfine="none"), lines=lines), candidate.noise


def rectified(candidate: Candidate) -> Iterator[Start]:
    """Each two neighbouring peaks as the magnitude of one line's derivative."""
    model = candidate.model
    if model.form.kind == "peaks" and len(model) > 1:
        model = model.keeping(np.argsort(model.heights)[len(model) % 2 :])
        pairs = model.lines[np.argsort(model.centres_mhz)].reshape(-1, 2, 3)
        lines = pairs.mean(axis=1)
        lines[:, 2] = np.log(0.75 * np.ptp(pairs[:, :, 1], axis=1))
        form = replace(model.form, kind="magnitude", hyperfine="none")
        yield Model(form, lines, np.ones(len(lines)), model.shared), candidate.noise


def fewer_lines(candidate: Candidate) -> Iterator[Start]:
    """Without the least certain line, with it as spikes, and with the closest two as one."""
    model, noise = candidate.model, candidate.noise
    if not len(model):
        return
    order, gaps = model.separations()
    for index in dict.fromkeys([np.argmax(candidate.errors[:, 0]), np.argmin(candidate.sigmas)]):
        if candidate.sigmas[index] < 20 or len(model) < 4:
            yield model.dropping(index), noise
    narrowest = int(np.argmin(model.hwhm_mhz))
    if model.hwhm_mhz[narrowest] < 1.6 * noise.trace.step_mhz:
        curve = np.abs(model.line_curves(noise.trace.freq_mhz)[:, narrowest])
        spikes = np.maximum(noise.spikes, curve * (curve > max(0.2 * curve.max(), 3 * noise.sigma)))
        yield model.dropping(narrowest), replace(noise, spikes=spikes)
    if len(gaps) and gaps.min() < 1.5:
        pair = list(order[np.argmin(gaps) :][:2])
        heights, centres_mhz = model.heights[pair], model.centres_mhz[pair]
        centre_mhz = np.average(centres_mhz, weights=np.abs(heights))
        hwhm_mhz = model.hwhm_mhz[pair].mean() + np.ptp(centres_mhz) / 2
        tallest = heights[[np.argmax(np.abs(heights))]]
        yield model.dropping(pair).adding(1.2 * tallest, centre_mhz, hwhm_mhz), noise


def new_lines(candidate: Candidate, least: float = PROMISING_CHI2) -> Iterator[Start]:
    """With one more line, where the residual looks most like one."""
    model, noise, trace = candidate.model, candidate.noise, candidate.trace
    if len(model) >= _most_lines(trace):
        return
    options = []
    # Lines about as narrow as a step may have been taken for single spikes.
    doubted = noise.long_spikes | (noise.hwhm_mhz < 2 * trace.step_mhz)
    unspiked = noise.without_spikes(doubted)
    for each in [noise] if unspiked is noise else [noise, unspiked]:
        for hwhm_mhz in np.minimum(noise.hwhm_mhz * np.array([1, 0.5]), widest_mhz(trace)):
            found = matches(each, candidate.residual, model.form, hwhm_mhz)
            centres_mhz, heights, gains = found
            for index in best_matches(found, model.form, hwhm_mhz, least)[:2]:
                grown = model.adding(heights[[index]], centres_mhz[index], hwhm_mhz)
                options.append((gains[index], centres_mhz[index], grown))
    places_mhz: list[float] = []
    for _, centre_mhz, grown in sorted(options, key=lambda option: -option[0]):
        if len(places_mhz) < 2 and all(abs(centre_mhz - at) > noise.hwhm_mhz for at in places_mhz):
            places_mhz.append(centre_mhz)
            yield grown, _without_spikes_near(noise, centre_mhz, noise.hwhm_mhz)


def split_lines(candidate: Candidate, least: float = PROMISING_CHI2 / 2) -> Iterator[Start]:
    """With two lines in place of the widest, or of the one that fits worst."""
    model, noise, trace = candidate.model, candidate.noise, candidate.trace
    if not 0 < len(model) < _most_lines(trace):
        return
    near = np.abs(trace.freq_mhz - model.centres_mhz[:, None]) < 1.5 * model.hwhm_mhz[:, None]
    unspiked = replace(noise, spikes=0 * noise.spikes)
    misfits = near @ (unspiked.whiten(candidate.residual) ** 2 - 1)
    chi2 = refined(model, noise, math.inf)[1]
    for index in dict.fromkeys([np.argmax(misfits), *np.argsort(-model.hwhm_mhz)[:2]]):
        centre_mhz, hwhm_mhz = model.centres_mhz[index], model.hwhm_mhz[index]
        centres_mhz = centre_mhz + 0.55 * hwhm_mhz * np.array([-1, 1])
        halves = np.full(2, 0.75 * model.heights[index]), centres_mhz, 0.6 * hwhm_mhz
        cleared = _without_spikes_near(noise, centre_mhz, 0.5 * hwhm_mhz)
        split, split_chi2 = refined(model.dropping(index).adding(*halves), cleared, 1)
        if chi2 - split_chi2 > least or cleared is not noise:
            yield split, cleared


def _most_lines(trace: Trace) -> int:
    return min(MAX_LINES, (len(trace) - 4) // 3)


def _without_spikes_near(noise: Noise, centre_mhz: float, reach_mhz: float) -> Noise:
    """What seemed to be spikes may be a line or a valley that was missing."""
    near = np.abs(noise.trace.freq_mhz - centre_mhz) < max(reach_mhz, noise.trace.step_mhz)
    return noise.without_spikes(near)


def _new_artefacts(candidate: Candidate) -> Iterator[Start]:
    """With a step, settling or one ripple, beside the lines or in place of those at the step."""
    model, noise = candidate.model, candidate.noise
    if len(model.artefacts) >= min(MAX_ARTEFACTS, len(noise.trace) // 10):
        return
    has_ripple = any(isinstance(each, Ripple) for each in model.artefacts)
    options = list(likely_artefacts(noise, candidate.residual))
    if noise.long_spikes.any():
        unspiked = noise.without_spikes(noise.long_spikes)
        options.append(next(likely_artefacts(unspiked, candidate.residual)))
    for gain, artefact in options:
        # Drift that stands in for an artefact hides some of its worth.
        least = artefact.price * (0.5 if noise.drifts and not len(model) else 1)
        if gain < least or (has_ripple and isinstance(artefact, Ripple)):
            continue
        grown = replace(model, artefacts=(*model.artefacts, artefact))
        if not isinstance(artefact, Jump):
            yield grown, noise
            continue
        cleared = _without_spikes_near(noise, artefact.start_mhz, 5 * noise.trace.step_mhz)
        yield grown, cleared
        apart = np.abs(model.centres_mhz - artefact.start_mhz) > 2 * model.hwhm_mhz
        if not apart.all():
            yield grown.keeping(apart), cleared


def _steps_for_lines(candidate: Candidate) -> Iterator[Start]:
    """With a fresh step in place of a weak line, if the baseline about it is troubled."""
    model, noise, freq_mhz = candidate.model, candidate.noise, candidate.trace.freq_mhz
    jumps = [each for each in model.artefacts if isinstance(each, Jump)]
    for index in map(int, np.argsort(model.lines[:, 0])[:2]):
        centre_mhz, reach_mhz = model.centres_mhz[index], 2.5 * model.hwhm_mhz[index]
        near = [each for each in jumps if abs(each.start_mhz - centre_mhz) < reach_mhz]
        cleared = noise.without_spikes(noise.long_spikes & (abs(freq_mhz - centre_mhz) < reach_mhz))
        others = tuple(each for each in model.artefacts if each not in near)
        rest = replace(model.dropping(index), artefacts=others)
        if near or cleared is not noise:
            residual = candidate.trace.signal - rest.evaluate(freq_mhz)[:, -1]
            jump = next(likely_artefacts(cleared, residual))[1]
            yield replace(rest, artefacts=(*others, jump)), cleared
            continue
        flanks = np.interp(centre_mhz + np.array([-2, 2]) * reach_mhz, freq_mhz, candidate.drift)
        if abs(rise := flanks[1] - flanks[0]) > 0.5 * abs(model.heights[index]):
            ramp = Ramp.at(centre_mhz, rise / 2, model.hwhm_mhz[index], np.ptp(freq_mhz))
            yield replace(rest, artefacts=(*others, ramp)), noise


def mirrored(candidate: Candidate) -> Iterator[Start]:
    """With the lines on the side of D that has one more, and their mirror images."""
    model = candidate.model
    middle_mhz = np.average(model.centres_mhz, weights=np.abs(model.heights) * model.hwhm_mhz)
    sides = np.sign(model.centres_mhz - D_MHZ)
    if abs(sides.sum()) == 1 and len(model) in (3, 5, 7) and abs(middle_mhz - D_MHZ) < 10:
        half = model.keeping(sides == sides.sum())
        images = half.heights, 2 * middle_mhz - half.centres_mhz, half.hwhm_mhz
        yield half.adding(*images), candidate.noise


def _other_spikes(candidate: Candidate) -> Iterator[Start]:
    if noise := candidate.noise.spikes_for_flutter(candidate.residual):
        yield candidate.model, noise
    # A line with few points moves to suit the others, so one that was left out stays out.
    unspiked = candidate.noise.without_spikes(candidate.noise.envelope > 3 * candidate.noise.sigma)
    if unspiked is not candidate.noise:
        yield candidate.model, unspiked


def _fewer_artefacts(candidate: Candidate) -> Iterator[Start]:
    model = candidate.model
    for index in range(len(model.artefacts)):
        others = model.artefacts[:index] + model.artefacts[index + 1 :]
        yield replace(model, artefacts=others), candidate.noise


ARTEFACT_MOVES = _new_artefacts, _fewer_artefacts
LINE_MOVES = new_lines, fewer_lines, split_lines
ALL_MOVES = *LINE_MOVES, _other_spikes, _steps_for_lines, *ARTEFACT_MOVES
