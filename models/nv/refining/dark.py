"""Rivals in which a polarised drive hides some lines, so that those seen belong to other axes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..fitting.layout import Workspace
from ..fitting.search import propose_fields
from ..hamiltonian import GAMMA_MHZ_PER_MT, resonances_mhz
from .fit import Fit
from .model import HEIGHTS, STRAIN, WIDTHS, D, from_per_line, per_line

DARK_COST = 11.0  # for each axis; less refuses the uneven diamonds of benchmarks/estimator.py
DARK_HEIGHT, SURE_SIGMAS, SAME_LINE_MHZ, MOST_RIVALS = 0.1, 5.0, 2.0, 3
D_CHANGES_MHZ = np.arange(-15, 10, 2.0)


def dark_cost(lines: np.ndarray) -> float:
    """What it costs to suppose that the marked lines cannot be seen."""
    return DARK_COST * int(np.count_nonzero(lines | lines[::-1])) / 2


def dark_rivals(fit: Fit, work: Workspace) -> Iterator[Fit]:
    """Fits of other fields that have a line wherever this one surely does, and the rest dark."""
    heights, reach_mhz = per_line(fit.values, HEIGHTS), max(fit.hwhm_mhz, SAME_LINE_MHZ)
    sure = fit.is_swept & (heights**2 > SURE_SIGMAS**2 * fit.noise_variance)
    seen_mhz, heights = fit.centres_mhz[sure], heights[sure]
    peaks_mhz = np.sort(seen_mhz)[np.diff(np.sort(seen_mhz), prepend=0) > reach_mhz]
    if not 4 <= len(peaks_mhz) < 8:
        return
    work.peaks[: len(peaks_mhz), 0], work.peaks[:, 1] = peaks_mhz, 1
    counts = (propose_fields(d, len(peaks_mhz), work) for d in fit.prior.mean[D] + D_CHANGES_MHZ)
    rows = np.vstack([work.candidates[:count, :STRAIN].copy() for count in counts])
    lower, upper = resonances_mhz(rows[:, :D], rows[:, D]).T
    apart = np.abs(np.vstack([lower, upper[::-1]]) - seen_mhz[:, None, None]) / reach_mhz
    misses, near = np.mean(apart.min(axis=1) ** 2, axis=0), apart < 1.5
    left, tried_mt = (misses < 0.5) & ~near.any(axis=0).all(axis=0), np.sort(abs(fit.values[:D]))
    for _ in range(MOST_RIVALS):
        left &= GAMMA_MHZ_PER_MT * np.linalg.norm(rows[:, :D] - tried_mt, axis=1) > 2 * reach_mhz
        if not left.any():
            return
        index = np.argmin(np.where(left, misses, np.inf))
        shares = (heights / near[..., index].sum(axis=1).clip(1)) @ near[..., index]
        dark, tried_mt, values, rival = shares == 0, rows[index, :D], fit.values.copy(), fit
        values[:HEIGHTS] = *rows[index], *fit.prior.mean[STRAIN:HEIGHTS]
        values[HEIGHTS:WIDTHS] = from_per_line(shares + dark * DARK_HEIGHT * heights.mean())
        cost = fit.prior.cost - fit.prior.dark_cost + dark_cost(dark)
        prior = fit.prior._replace(cost=cost, dark_cost=dark_cost(dark))
        for _ in range(2):  # The first fit learns how dark the lines are.
            mean, now = fit.prior.mean.copy(), per_line(values, HEIGHTS)
            darkness = np.minimum(now / now[~dark].mean(), DARK_HEIGHT)
            mean[HEIGHTS:WIDTHS] = from_per_line(np.where(dark, darkness, 1))
            rival = replace(rival, prior=prior._replace(mean=mean)).again(values)
            values = rival.values
        yield rival
