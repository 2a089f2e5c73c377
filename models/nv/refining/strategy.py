"""Search ever more widely, refining what turns up, until a fit explains the spectrum."""

import math
from dataclasses import replace

import numpy as np

from ..calibration import Calibration
from ..fitting.points import SpectrumPoints
from ..fitting.strategy import Search, readings
from .alternatives import is_promising
from .fit import Fit
from .minima import dark_rivals, refined, relations
from .model import HEIGHTS, D, per_line
from .posterior import Posterior
from .verdict import IMPERFECT, LARGEST_RIVAL_CHANCE, is_faint, unexplained

MOST_RELATED = 4
# With fewer points, a false field can fit a stale calibration's lines, and nothing look amiss.
POINTS_TO_SHOW_STALENESS = 100
STALE = {"hwhm_spread": 0.45, "contrast_spread": 0.25, "d_spread_mhz": 2.5}


def find_posterior(
    points: SpectrumPoints,
    calibration: Calibration | None,
    search: Search,
    bias_mt: np.ndarray | None = None,
) -> Posterior:
    """The field and lines that best explain the points, with errors that cover their rivals."""
    fits: list[Fit] = []
    related: list[Fit] = []
    if calibration and len(points.signal) < POINTS_TO_SHOW_STALENESS:
        problem = next(readings(points, _loosened(calibration)))
        fits += refined(*next(search.solutions(problem)), points, [], stale=True)
    for problem in readings(points, calibration):
        own: list[Fit] = []
        for solution in search.solutions(problem):
            new = refined(*solution, points, own, stale=problem.calibration is not calibration)
            own, fits = own + new, fits + new
            best = min(fits, key=lambda fit: fit.cost)
            while best not in related and len(related) < MOST_RELATED and is_promising(best):
                related.append(best)
                fits += relations(best)
                if calibration is None and search.everywhere:
                    fits += dark_rivals(best, problem.work)
                # A fit that is better by less than one is the same minimum, found again.
                best = min(fits, key=lambda fit: fit.cost + (fit is not related[-1]))
            is_excused = is_faint(best).any() or best.lines_outside or best.inflation > IMPERFECT
            if _explains_spectrum(best) and not is_excused:
                posterior = Posterior.of(fits, search, bias_mt)
                if posterior.rival_chance < LARGEST_RIVAL_CHANCE:
                    return posterior
        if _explains_spectrum(min(fits, key=lambda fit: fit.cost)):
            break
    return Posterior.of(fits, search, bias_mt)


def _loosened(calibration: Calibration) -> Calibration:
    """What is still known of a rig once its power or temperature has changed."""
    spreads = {name: max(getattr(calibration, name), least) for name, least in STALE.items()}
    # Lines that have broadened are the ones that a narrow template mistakes.
    return replace(calibration, hwhm_mhz=1.25 * calibration.hwhm_mhz, **spreads)


def _explains_spectrum(fit: Fit) -> bool:
    """Whether the fit has the usual lines and D, and leaves next to nothing unexplained."""
    largest, noise = np.abs(fit.residual * fit.weight).max(), math.sqrt(fit.noise_variance)
    # The largest of so many Gaussian values seldom passes this many σ.
    extreme = math.sqrt(2 * math.log(len(fit.kept))) + 0.6
    featureless = fit.inflation < 1.2 and largest < noise * extreme
    # One lobe of each of a lock-in's lines can pass for a line, and the other for noise.
    lines = fit.jacobian[HEIGHTS]
    lobes = np.count_nonzero(lines + fit.residual < -max(0.3 * lines.max(), 2.5 * noise))
    return bool(
        (fit.model.derivative or lobes < 2 + len(lines) / 80)
        and (featureless or largest < 0.2 * per_line(fit.values, HEIGHTS).mean())
        and np.count_nonzero(is_faint(fit)) <= 2
        and abs(fit.values[D] - fit.prior.mean[D]) < 4
        and not unexplained(fit)
    )
