"""Whether to believe a fit."""

import math
from functools import lru_cache

import numpy as np

from ...drift import MAY_BE_DRIFT
from ...lineshape import sidebands
from ..fitting.points import step_mhz
from ..fitting.verdict import (
    AMBIGUOUS,
    FAINT,
    HIGHEST_D_MHZ,
    LOWEST_D_MHZ,
    MISFIT,
    MISSING_LINES,
    NO_RESONANCE,
    REASONS,
    TOLERATED_RESIDUAL,
    UNCERTAIN,
    WIDEST_HWHM_MHZ,
    leaves_a_feature,
)
from ..hamiltonian import AXES
from .alternatives import margin_over_drift, margin_over_ripple, margin_over_steps
from .fit import Fit
from .minima import HYPERFINE_SPAN_MHZ
from .model import HEIGHTS, STRAIN, WIDTHS, D, per_line
from .posterior import Posterior

# Strain moves the zero-field resonances up to about this far from D.
STRAIN_REACH_MHZ = 18.0
UNUSUAL_D_MHZ = 10.0
# Enough strain would explain any eight lines. This much along an axis, and twice it across, is
# allowed beyond a calibration's; other labs' spectra show up to 3 MHz.
LARGEST_STRAIN_MHZ = 4.5
SIDEBAND_DEPTH = 0.3  # of one axis's line, though several axes may add to one sideband
COARSEST_STEPS = 5.0  # half widths, with nothing known
IMPERFECT = 1.5  # the inflation of a fit that plainly misses something
SEEN_SIGMAS = 2.5
# Searching noise for the best field gains up to about this much in χ².
LEAST_GAIN = 52.0
# Set by benchmarks/estimator.py: the margins by its line-free traces, and the chances by its even
# diamonds at 60 points.
LEAST_DRIFT_MARGIN, LEAST_STEP_MARGIN = 12.0, 3.0
# Drift is free to choose the level and the size that a calibration foretold of the lines. The
# few points of an adaptive scan need that counted; see `drifting` in benchmarks/adaptive.py.
CALIBRATED_CREDIT, FEW_POINTS = 12.0, 16
LARGEST_MISS_CHANCE, LARGEST_RIVAL_CHANCE = 0.04, 0.01


def objection(posterior: Posterior, informed: bool) -> str:
    """Why not to trust the field, or ""; ``informed`` says that it was roughly known."""
    fit = posterior.best
    if reason := unexplained(fit) or _too_few_lines(fit, informed):
        return reason
    if posterior.rival_chance > LARGEST_RIVAL_CHANCE:
        return REASONS[AMBIGUOUS]
    return "" if posterior.miss_chance < LARGEST_MISS_CHANCE else REASONS[UNCERTAIN]


@lru_cache(maxsize=1)
def unexplained(fit: Fit) -> str:
    """Why eight lines are no account of the spectrum, or ""."""
    weight, lines = fit.weight, fit.weight * fit.jacobian[HEIGHTS]
    energy = lines @ lines - (lines @ weight) ** 2 / (weight @ weight)
    gain = fit.freedom / fit.inflation * math.log1p(energy / (fit.freedom * fit.noise_variance))
    if not gain > LEAST_GAIN or fit.hwhm_mhz > WIDEST_HWHM_MHZ:
        return REASONS[NO_RESONANCE if fit.inflation < 3 else MISFIT]
    depth = min(per_line(fit.values, HEIGHTS).mean(), np.abs(fit.jacobian[HEIGHTS]).max())
    points = np.array([fit.model.points.freq_mhz, weight, weight * fit.residual], np.float32)
    line, noise = (depth, fit.hwhm_mhz), (fit.noise_variance, fit.freedom, fit.inflation)
    is_usual = LOWEST_D_MHZ < fit.values[D] < HIGHEST_D_MHZ
    if not is_usual or leaves_a_feature(points[0], points[1], points[2], *line, *noise):
        return REASONS[MISFIT]
    credit = CALIBRATED_CREDIT * (fit.prior.is_calibrated and len(fit.kept) <= FEW_POINTS)
    if not margin_over_drift(fit) + credit > LEAST_DRIFT_MARGIN:
        return MAY_BE_DRIFT
    if not margin_over_ripple(fit) > 0:
        return "what stands out may be a ripple: sweep further, to get off resonance"
    if not margin_over_steps(fit) > LEAST_STEP_MARGIN:
        return "what stands out may be steps or spikes"
    strain_mhz = (fit.values - fit.prior.mean)[STRAIN:HEIGHTS]
    if max(abs(AXES @ strain_mhz[:3]).max(), abs(strain_mhz[3:]).max() / 2) > LARGEST_STRAIN_MHZ:
        return "the lines are unexplained: they lie too far from where any field puts them"
    return ""


def is_faint(fit: Fit) -> np.ndarray:
    """Which lines are too low to be sure of, or may be the sidebands of others."""
    heights = per_line(fit.values, HEIGHTS)
    lines = fit.centres_mhz, heights, per_line(fit.values, WIDTHS)
    return (heights < FAINT * heights.mean()) | sidebands(*lines, SIDEBAND_DEPTH)


def _too_few_lines(fit: Fit, informed: bool) -> str:
    """Four parameters can fit almost any four peaks, so a field needs more to confirm it."""
    hwhm_mhz, faint, swept = fit.hwhm_mhz, is_faint(fit), fit.is_swept
    # A fit finds low lines in any noise, and they confirm nothing.
    points = max(1.5 * hwhm_mhz / step_mhz(fit.model.points.freq_mhz), 1)
    sigmas = per_line(fit.values, HEIGHTS) * math.sqrt(points / fit.noise_variance)
    seen = np.sort(fit.centres_mhz[swept & ~faint & (sigmas > SEEN_SIGMAS)])
    gaps_mhz = np.diff(seen, prepend=-np.inf)
    # Lines any closer may be the hyperfine components of one.
    least_mhz = HYPERFINE_SPAN_MHZ if fit.model.hyperfine == "none" else 3.3
    resonances = np.count_nonzero(gaps_mhz > max(1.5 * hwhm_mhz, least_mhz))
    # A false field may put lines outside the sweep, and D to one side of those that are seen.
    near_zero = (
        np.ptp([*(fit.centres_mhz if informed else seen), fit.values[D]]) < 2 * STRAIN_REACH_MHZ
    )
    if near_zero and np.count_nonzero(gaps_mhz > max(2 * hwhm_mhz, least_mhz)) < 6:
        return "the field is too weak to tell from strain: the lines are not resolved"
    # Two resonances could as well be those of a single axis; a hidden line, or an unusual D,
    # excuses too much.
    excused = (swept & faint).any() or abs(fit.values[D] - fit.prior.mean[D]) > UNUSUAL_D_MHZ
    needed = 6 if excused else 1 if informed else 5 if fit.lines_outside else 3
    if len(seen) < (3 if informed else 5) or resonances < needed:
        return f"too few resonances ({resonances}) are seen to fix a vector field"
    if np.count_nonzero(faint & swept) > 2:
        return REASONS[MISSING_LINES]
    if not informed and (faint & faint[::-1] & swept).any():
        return "one axis is invisible, or else merged with another: give a range or a bias"
    missing = bool(np.any(faint & swept))
    interleaved = (
        4 * hwhm_mhz < HYPERFINE_SPAN_MHZ and gaps_mhz.min(initial=np.inf) < HYPERFINE_SPAN_MHZ + 1
    )
    hidden = missing or interleaved or fit.lines_outside > 1
    if hidden and fit.inflation > IMPERFECT and not informed:
        return "the fit is poor, and some of its lines are hidden: sweep further, or give a bias"
    return "" if informed else _too_coarse(fit, missing)


def _too_coarse(fit: Fit, missing: bool) -> str:
    """With a point or so on each line, a false field fits if it is excused a line or a spike."""
    height = per_line(fit.values, HEIGHTS).mean()
    extra = np.any(~fit.kept & (fit.residual > TOLERATED_RESIDUAL * height))
    steps = step_mhz(fit.model.points.freq_mhz) / fit.hwhm_mhz
    narrowest_mhz = per_line(fit.values, WIDTHS)[~is_faint(fit)].min()
    if steps * fit.hwhm_mhz / narrowest_mhz > COARSEST_STEPS:
        return "the steps are too coarse to show the lines' width: take more points, or calibrate"
    if not (fit.model.derivative or missing or extra):
        return ""
    if fit.model.derivative and steps > 1.2:
        return "the steps are too coarse for a lock-in's lines: keep them below a half width"
    if steps < 1.5:
        return ""
    if missing:
        return "a line is missing, and the steps are too coarse to be sure of the others"
    return "a lone point is unexplained, and the steps are too coarse to tell a spike from a line"
