"""Read the resonances off the best model, and say whether it is clear of its rivals."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..lineshape import sidebands
from ..nv.hamiltonian import D_MHZ
from .evidence import (
    APART_WIDTHS,
    LINE_PRICE,
    PAIR_HEIGHT_SPREAD,
    Candidate,
    fitted,
    refined,
    scored,
)
from .model import Model
from .moves import unblurred
from .noise import Noise
from .search import best_of
from .smooth import score_as_smooth
from .trace import MAX_RESONANCES

# By how much the best score must beat that of no lines, of other lines, and of another isotope.
# benchmarks/files.py sets them.
DETECTION_MARGIN, READING_MARGIN, ISOTOPE_MARGIN = 8.0, 2.0, 8.0
INTERLEAVED_MARGIN = 40.0  # for an isotope none of whose groups stands alone
DRIFT_MARGIN = 3.0  # more, for lines amid drift, which has more surprises than the model of it
# Dips that fill the sweep have no baseline to stand out from. But light seldom drifts by this share
# and back, so they may trail a random walk: by this much, less so much for the variance they leave.
DEEP_CONTRAST, DEEP_DIP_MARGIN, LEFT_OVER_MARGIN = 0.06, -9.0, 30.0
CLEAR_LEAD = 150.0  # too much for smooth drift to make up
# Lines asked for need this many standard errors of height, and those beside stronger ones one more.
SUPPORTED_SIGMAS = 4.0
# Hyperfine components show when their half width is under this share of their spacing, and
# begin to merge at that.
RESOLVED_HYPERFINE, MERGING_HYPERFINE = 0.7, 0.5
# Narrower lines, in steps of full width, could be spikes: any number of them, and fewer than four.
LEAST_STEPS, LEAST_STEPS_IF_FEW = 1.0, 1.6
# The errors of a final fit allow only for the misfit that it has.
NO_TOLERANCE = 1e-4
LEAST_PARTNER = math.exp(-2.5 * PAIR_HEIGHT_SPREAD)  # the depth of a line, beside its axis's other
BLEND_WIDTHS = 1.1  # A rival that parts a line no further than this only adds to its error.
DOUBTFUL_DEPTH = 0.1  # A line in doubt under this share of the deepest is left out, not refused.
# How much an antenna or strain may change a line's height over a half width, the odds that it does,
# and the error of line shape at which they are even. benchmarks/files.py sets them.
TILT_SPREAD, LOPSIDED_ODDS, TELLING_MISFIT = 0.06, 0.1, 0.002


@dataclass(frozen=True)
class Reading:
    """A `fit`, its lines as `reported`, which are `resonances`, and why not to trust them."""

    fit: Candidate
    reported: Candidate
    resonances: np.ndarray
    centre_errors_mhz: np.ndarray
    reason: str


def reading(tried: list[Candidate], count: int | None) -> Reading:
    """The best of the models tried, or the best with `count` lines."""
    allowed = [each for each in tried if count in (None, len(each.model))] or tried
    best = likeliest = _best_with_lines(allowed)
    if not _has_earned_its_form(best, allowed):
        # Doubt of the isotope is no reason to take merging components for lines of their own.
        most = len(best.model) if _is_blurred(best, MERGING_HYPERFINE) else math.inf
        allowed = [each for each in allowed if each.model.form.hyperfine == "none"]
        allowed = [each for each in allowed if len(resonances(each)) <= most]
        allowed.append(fitted(*unblurred(best)))
        best = _best_with_lines(allowed)
    best = _merged_if_in_doubt(best, allowed)
    # Blurred hyperfine structure gives a line a flat top, which shows no isotope.
    start = unblurred(best) if _is_blurred(best) else (best.model, best.noise)
    fit = fitted(*start, NO_TOLERANCE)
    kept = resonances(fit) if count is None else np.argsort(fit.model.centres_mhz)
    rivals = [(each.score - best.score, each) for each in allowed if each.score < best.score + 12]
    if count is not None:
        reason = _unsupported(fit, count)
    elif len(kept) and _beats_no_lines(likeliest, fit, tried):
        reason = _undetermined(fit, kept) or _ambiguous(best, rivals)
    else:
        return _nothing(best_of([each for each in tried if not len(each.model)]))
    plain = bool(count) and fit.model.form.lorentz_share is not None
    reported, spread_mhz = _as_reported(fit, plain), _spread_mhz(fit.model.keeping(kept), rivals)
    errors_mhz = reported.errors[:, 1]
    if not plain:
        errors_mhz = np.hypot(errors_mhz, np.hypot(_lopsidedness_mhz(reported), fit.noise.lag_mhz))
    return Reading(fit, reported, kept, np.hypot(errors_mhz[kept], spread_mhz), reason)


def _as_reported(fit: Candidate, plain: bool) -> Candidate:
    """Symmetric lines by least squares, as others report them; if `plain`, on a straight line."""
    noise = fit.noise.without_shape_error()
    if plain:
        noise = replace(Noise.white(fit.trace, noise.spikes), sigma=fit.scatter)
    model = replace(fit.model, form=replace(fit.model.form, skewed=False))
    return scored(refined(model, noise, 0.001)[0], fit.noise, NO_TOLERANCE)


def _lopsidedness_mhz(fit: Candidate) -> np.ndarray:
    """How far each centre would move were the lines lopsided, times the chance that they are."""
    model, freq_mhz, noise = fit.model, fit.trace.freq_mhz, fit.noise.without_shape_error()
    tilts = model.line_curves(freq_mhz) * (freq_mhz[:, None] - model.centres_mhz) / model.hwhm_mhz
    tilts, others = (
        noise.whiten(TILT_SPREAD * tilts),
        noise.whiten(model.evaluate(freq_mhz)[:, :-1]),
    )
    information = others.T @ others + model.prior(fit.trace.covered_mhz)[1]
    mimicked = np.linalg.solve(information, others.T @ tilts)
    covariance = np.linalg.inv(tilts.T @ (tilts - others @ mimicked) + np.eye(len(model)))
    overlaps, moves_mhz = noise.whiten(fit.residual) @ tilts, mimicked[1 : model.lines.size : 3]
    # Lines that miss their profile in other ways, or lie amid drift, are likelier to be lopsided.
    odds = LOPSIDED_ODDS + (fit.noise.shape_error / TELLING_MISFIT) ** 2 + fit.noise.wanders
    evidence = (overlaps @ covariance @ overlaps + np.linalg.slogdet(covariance)[1]) / 2
    # An error only as large as the move would cover it half the time.
    moved = 2 * (moves_mhz @ covariance @ overlaps) ** 2
    unseen = np.sum(moves_mhz @ covariance * moves_mhz, axis=1)
    return expit(evidence + math.log(odds)) * np.sqrt(moved + np.abs(unseen))


def resonances(fit: Candidate) -> np.ndarray:
    """The lines, in rising order, that are seen on both flanks and are not slight beside others."""
    model = fit.model
    if not len(model):
        return np.arange(0)
    centres_mhz, depths = model.centres_mhz, np.abs(model.heights) * _is_swept(fit)
    profiles = 1 / (1 + ((centres_mhz[:, None] - centres_mhz) / model.hwhm_mhz) ** 2)
    wings = profiles @ depths - depths
    slight = depths < np.clip(wings + 4 * fit.noise.sigma, 0.05 * depths.max(), 0.2 * depths.max())
    slight |= (fit.sigmas < SUPPORTED_SIGMAS + 1) & (depths < 0.5 * depths.max())
    # One axis of four may be weak and broad by chance, but sidebands flank both its lines.
    flanking = sidebands(centres_mhz, depths, model.hwhm_mhz) & ~slight
    if np.count_nonzero(~slight) != MAX_RESONANCES or np.count_nonzero(flanking) > 2:
        slight |= flanking
    # Of an axis's two lines, one is not slight if the other, much like it, is not.
    detunings_mhz = centres_mhz[:, None] - D_MHZ
    mirrored = np.abs(detunings_mhz + detunings_mhz.T) < 0.1 * np.abs(detunings_mhz)
    paired = (mirrored & (depths[:, None] > LEAST_PARTNER * depths)) @ ~slight
    slight &= ~paired | (fit.sigmas < SUPPORTED_SIGMAS)
    satellites = model.satellites()
    if np.count_nonzero(~slight & (satellites == 0)) <= 2:  # Any more show a field.
        slight |= (satellites > 0) & (satellites < 0.5)
    kept = np.flatnonzero((depths > 0) & ~slight)
    surplus = np.argsort(depths[kept])[: max(len(kept) - MAX_RESONANCES, 0)]
    if len(surplus) and depths[kept[surplus]].max() < 0.5 * np.median(depths[kept]):
        kept = np.delete(kept, surplus)
    return kept[np.argsort(centres_mhz[kept])]


def _is_swept(fit: Candidate) -> np.ndarray:
    """Which lines have points on both flanks."""
    model, trace = fit.model, fit.trace
    outer_mhz = 3 * model.hwhm_mhz + model.form.offsets_mhz[-1] + trace.step_mhz
    inner_mhz = model.hwhm_mhz
    edges_mhz = model.centres_mhz + np.array([-outer_mhz, -inner_mhz, inner_mhz, outer_mhz])
    below = np.searchsorted(trace.freq_mhz, edges_mhz)
    return (below[1] > below[0]) & (below[3] > below[2])


def _best_with_lines(tried: list[Candidate]) -> Candidate:
    ranked = sorted(tried, key=lambda each: each.score)
    return next((each for each in ranked if len(resonances(each))), ranked[0])


def _merged_if_in_doubt(best: Candidate, tried: list[Candidate]) -> Candidate:
    """The reading with fewest lines, of those as good as the best that only merge its blends."""
    close = [each for each in tried if abs(each.score - best.score) < READING_MARGIN]
    merged = [each for each in close if each.model.form == best.model.form and _splits(best, each)]
    return min(merged, key=lambda each: (len(resonances(each)), each.score), default=best)


def _splits(fit: Candidate, other: Candidate, widths: float = APART_WIDTHS) -> bool:
    """Whether a fit has as many lines as another, or more only by close blends and slight ones."""
    model = fit.model.keeping(resonances(fit))
    blends, depths = model.separations()[1] < widths, np.abs(model.heights)
    slight = depths < DOUBTFUL_DEPTH * depths.max(initial=0)
    return 0 <= len(model) - len(resonances(other)) <= blends.sum() + slight.sum()


def _is_blurred(fit: Candidate, share: float = RESOLVED_HYPERFINE) -> bool:
    spacing_mhz = np.diff(fit.model.form.offsets_mhz).min(initial=np.inf)
    return fit.noise.hwhm_mhz > share * spacing_mhz


def _has_earned_its_form(best: Candidate, tried: list[Candidate]) -> bool:
    """Whether the model's isotope, if it shows one, is clear of the other and of none."""
    form = best.model.form
    if form.hyperfine == "none" or not len(best.model) or _is_blurred(best):
        return True
    edges_mhz = np.r_[-np.inf, best.model.centres_mhz[resonances(best)], np.inf]
    is_clear = np.diff(edges_mhz) > np.ptp(form.offsets_mhz)
    others = [each.score for each in tried if each.model.form.hyperfine != form.hyperfine]
    margin = ISOTOPE_MARGIN if np.any(is_clear[1:] & is_clear[:-1]) else INTERLEAVED_MARGIN
    return min(others, default=np.inf) > best.score + margin


def _spread_mhz(model: Model, rivals: list[tuple[float, Candidate]]) -> np.ndarray:
    """The error that each centre has because a rival, this far behind, parts lines otherwise."""
    centres_mhz, spread_mhz = model.centres_mhz, np.zeros(len(model))
    for behind, rival in rivals:
        theirs_mhz = rival.model.centres_mhz[resonances(rival)]
        differs = len(theirs_mhz) != len(model) or rival.model.form != model.form
        if len(theirs_mhz) and differs:
            misses_mhz = np.abs(centres_mhz[:, None] - theirs_mhz).min(axis=1)
            misses_mhz *= misses_mhz < 2 * rival.noise.hwhm_mhz
            spread_mhz = np.maximum(spread_mhz, misses_mhz / np.sqrt(1 + np.exp(behind / 2)))
    return spread_mhz


def _beats_no_lines(best: Candidate, fit: Candidate, tried: list[Candidate]) -> bool:
    """Whether the best model, or its final fit, is clear of every model with no resonance."""
    score, margin = min(best.score, fit.score), DETECTION_MARGIN
    if fit.noise.drifts:
        margin += DRIFT_MARGIN
    else:
        # The price of each further line guards against one too many, not against them all.
        margin -= LINE_PRICE / 2 * (len(best.model) - 1)
    margin = min(margin, _margin_if_deep(fit))
    ranked = sorted(tried, key=lambda each: each.score)
    lead = next(each.score for each in ranked if not len(resonances(each))) - score - margin
    if lead < 0 or (lead > CLEAR_LEAD and not fit.noise.drifts):
        return lead > 0
    bare = [each for each in ranked if not len(each.model)]
    plain = next(each for each in bare if not each.model.artefacts)
    return all(score_as_smooth(each) > score + max(margin, 0) for each in {bare[0], plain})


def _margin_if_deep(fit: Candidate) -> float:
    """The margin for dips that are deeper than fluorescence drifts, and infinite for others."""
    model, trace = fit.model, fit.trace
    dips = model.line_curves(trace.freq_mhz).sum(axis=1)
    is_deep = DEEP_CONTRAST * trace.offset < np.ptp(dips) * trace.scale < trace.offset
    if not is_deep or model.form.kind != "dips" or model.artefacts or not _is_swept(fit).all():
        return np.inf
    both = np.array([dips, fit.residual]).T
    shown, left = np.polyfit(trace.freq_mhz - trace.freq_mhz[0], both, 1, full=True)[1]
    return DEEP_DIP_MARGIN + LEFT_OVER_MARGIN * left / shown


def _nothing(bare: Candidate) -> Reading:
    reason = f"no resonance stands out from the noise ({bare.trace.scale * bare.scatter:.2g} rms)"
    if np.std(bare.trace.signal - bare.residual + bare.drift) > bare.scatter:
        reason += " and drift: average several quick sweeps, or give the number of `lines`"
    return Reading(bare, bare, np.arange(0), np.empty(0), reason)


def _undetermined(fit: Candidate, kept: np.ndarray) -> str:
    """Why these lines, though they are there, are no result, or an empty string."""
    if len(kept) > MAX_RESONANCES:
        return f"{len(kept)} lines found, more than the {MAX_RESONANCES} of one NV crystal"
    steps_mhz = fit.trace.steps_at_mhz(fit.model.centres_mhz[kept])
    steps = np.median(2 * fit.model.hwhm_mhz[kept] / steps_mhz)
    is_few = len(kept) * len(fit.model.form.offsets_mhz) < 4
    if steps < (LEAST_STEPS_IF_FEW if is_few else LEAST_STEPS):
        return "what stands out is a point or two wide, and may be spikes: sweep in finer steps"
    if not np.all(fit.errors[kept, 1] < fit.model.hwhm_mhz[kept]):
        return "the data do not determine the centre of every line"
    return ""


def _ambiguous(best: Candidate, rivals: list[tuple[float, Candidate]]) -> str:
    """Which other reading of the spectrum is about as good, or an empty string."""
    count, kind = len(resonances(best)), best.model.form.kind
    for behind, rival in rivals:
        theirs = len(resonances(rival))
        if rival.model.form.kind != kind and theirs and behind < DETECTION_MARGIN:
            return f"{kind} and {rival.model.form.kind} fit about as well: sweep a wider range"
        # That a line may be a close blend is no other reading: its error says so.
        differs = not _splits(rival, best, BLEND_WIDTHS) and count != MAX_RESONANCES
        fewer, more = (rival, best) if theirs < count else (best, rival)
        blames_drift = fewer.noise.drifts and (fewer is best or not more.noise.drifts)
        if theirs and differs and behind < READING_MARGIN + DRIFT_MARGIN * blames_drift:
            return f"{count} and {theirs} lines fit about as well: give their number as `lines`"
    return ""


def _unsupported(fit: Candidate, count: int) -> str:
    """Why the lines that were asked for are not all there, or an empty string."""
    supported = int(np.sum(_is_swept(fit) & (fit.sigmas > SUPPORTED_SIGMAS)))
    return f"the data support only {supported} of the {count} lines asked for" * (supported < count)
