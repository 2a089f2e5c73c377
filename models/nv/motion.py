"""Whether the lines stayed put while they were measured.

A fit knows nothing of time, so it puts lines that moved somewhere between their first and last
places, with small errors. Here it has to beat a steady drift, and a step at any moment, of the
field and D, or of each free line.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import scipy

from ..spectrum import SpectrumFit
from .belief import BASELINE, ROUGH_SPREADS, STRAIN_SPREAD_MHZ, Belief, outline
from .hamiltonian import D_MHZ_PER_K
from .result import FieldEstimate

Fit = TypeVar("Fit", FieldEstimate, SpectrumFit)

MOVED = "the lines moved during the measurement: `track_field` can follow them"
# The points fall into stretches of time. The courses are a ramp, and a step before each stretch.
STRETCHES = 16
COURSES = np.c_[np.linspace(0, 1, STRETCHES), np.tri(STRETCHES)[:, 1:]]
# The chance below which a course counts; the `moving` parts of benchmarks/adaptive.py set it. A
# scan's test allows for flaws that are mostly absent, and further points can mend a false alarm.
LEAST_CHANCE, LEAST_CHANCE_IF_SWEPT = 1e-3, 5e-5
# A move of more half widths than this is refused. A smaller one only widens the errors.
LARGEST_MOVE = 0.1
# A glitch counts for no more than so many σ. The noise that a scan's fit gives is worth so many
# points, since it may rest on a calibration.
GLITCH_SIGMAS, NOISE_POINTS = 3.5, 6
FEWEST_LATE = 4  # points, to show that the lines have gone
# How far a real line may miss the fitted shape, as a share of its height.
SHAPE_MISFIT = 0.02


def held_still(fit: Fit, points: np.ndarray) -> Fit:
    """The fit, with errors that cover any move of its lines, or else not ok.

    The rows of `points` are frequencies, signals and, for sweeps, directions, in the order
    measured. Sweeps are only compared with each other, and a lag that parts rising ones from
    falling ones is no move.
    """
    if not fit.ok:
        return fit
    belief = Belief.of(fit, ROUGH_SPREADS["hwhm_spread"], STRAIN_SPREAD_MHZ)
    points, is_swept = points[:, np.isfinite(points).all(axis=0)], len(points) > 2
    misses, steady, moving, freedom = _columns(fit, belief, *points)
    not_ok = {"ok": False, "reason": MOVED}
    if not is_swept and _end_scatters(misses[:, 0], moving[1]):
        return replace(fit, **not_ok)
    if (change := _change(misses, steady, moving, freedom, is_swept)) is None:
        return fit
    lines_mhz, gradients = belief.lines_mhz
    moves_mhz = np.abs(gradients[:, -len(change) :] @ change)[np.argsort(lines_mhz)]
    wider: dict = {"centre_errors_mhz": np.hypot(fit.centre_errors_mhz, moves_mhz)}
    if isinstance(fit, FieldEstimate):
        error_k = np.hypot(fit.temperature_change_error_k, change[3] / D_MHZ_PER_K)
        wider |= {
            "field_covariance_mt2": fit.field_covariance_mt2 + np.outer(change, change)[:3, :3],
            "d_error_mhz": float(np.hypot(fit.d_error_mhz, change[3])),
            "temperature_change_error_k": float(error_k),
        }
    is_large = moves_mhz.max() > LARGEST_MOVE * belief.hwhm_mhz
    return replace(fit, **wider | (not_ok if is_large else {}))


def _columns(
    fit: Fit,
    belief: Belief,
    freq_mhz: np.ndarray,
    signal: np.ndarray,
    direction: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The fit's misses, and what could explain them, in σ and in order of time; and their freedom.

    The misses come with glitches capped, and as they are. What could explain them is the changes
    that are no move, ``(row, change)``, and the moves ``(course, row, parameter)``.
    """
    distinct_mhz, each = np.unique(freq_mhz.round(6), return_inverse=True)
    # Points of nearly one frequency in one stretch are averaged, which bounds the work.
    place = np.unique(distinct_mhz // (belief.hwhm_mhz / 8), return_inverse=True)[1][each]
    stretch = STRETCHES * np.arange(len(signal)) // len(signal)
    _, first, cell, counts = np.unique(stretch * len(signal) + place, True, True, True)
    lag = 0 * signal if direction is None else direction
    columns = signal - outline(fit)[0](distinct_mhz)[each], freq_mhz, lag
    misses, freq_mhz, lag = (np.bincount(cell, column) / counts for column in columns)
    place, courses = place[first], COURSES[stretch[first]]
    totals = np.bincount(place, counts)
    lines, slopes = belief.linearise(np.bincount(place, counts * freq_mhz) / totals)
    lines -= belief.values[BASELINE]
    # What the points of one frequency share may be a flaw in the fitted shape, so it is taken out.
    flaws = (SHAPE_MISFIT * lines / fit.noise) ** 2 if direction is None else np.inf
    shared = 1 - (1 + totals * flaws) ** -0.5
    shares = (shared / totals)[place] * counts
    means = scipy.sparse.csr_array((shares, (place, np.arange(len(place)))))

    moving, height = slopes[place][:, belief.positions], np.abs(lines).max()
    # The fit's own parameters may change a little, and the light and the contrast may drift.
    variances, axes = np.linalg.eigh(belief.covariance)
    steady = np.c_[
        (slopes @ axes * np.sqrt(variances.clip(0)))[place],
        moving,
        courses[:, :1] * np.c_[np.full(len(place), height), lines[place]],
        lag * (moving[:, -1] if belief.has_field else moving.sum(axis=1)),
    ]
    table = np.c_[misses, steady, (courses[:, :, None] * moving[:, None]).reshape(len(place), -1)]
    table = np.sqrt(counts)[:, None] * (table - (means @ table)[place])
    noise = max(fit.noise, np.median(np.abs(table[:, 0])) / 0.6745)
    misses, steady, moving = np.split(table / noise, [1, 1 + steady.shape[1]], axis=1)
    misses = np.c_[misses.clip(-GLITCH_SIGMAS, GLITCH_SIGMAS), misses]
    moving = moving.reshape(len(place), STRETCHES, -1).swapaxes(0, 1)
    return misses, steady, moving, float(len(place) - shared @ (2 - shared))


def _end_scatters(misses: np.ndarray, moving: np.ndarray) -> bool:
    """Whether the last points on the lines miss by more than the others, as after a long step."""
    steepness = np.linalg.norm(moving, axis=1)
    squares = misses[steepness > 0.1 * steepness.max()] ** 2
    late = np.arange(FEWEST_LATE, len(squares) - FEWEST_LATE)
    sums = np.cumsum(squares[::-1])[late - 1]
    earlier = len(squares) - late + NOISE_POINTS
    ratios = sums / late / ((squares.sum() - sums + NOISE_POINTS) / earlier)
    return bool(np.any(scipy.special.fdtrc(late, earlier, ratios) < LEAST_CHANCE / 10))


def _change(
    misses: np.ndarray, steady: np.ndarray, moving: np.ndarray, freedom: float, is_swept: bool
) -> np.ndarray | None:
    """How far each parameter moved on the best course; None if that may be noise."""
    explain = np.linalg.solve(steady.T @ steady + np.eye(steady.shape[1]), steady.T)
    left, unexplained = (each - steady @ (explain @ each) for each in (misses, moving))
    count = moving.shape[2]
    pulls = moving.mT @ left
    changes = np.linalg.solve(moving.mT @ unexplained + np.eye(count), pulls)
    gains = np.sum(pulls * changes, axis=1)[:, 0]
    best, known = np.argmax(gains), 0 if is_swept else NOISE_POINTS
    freedom += known - np.sum(explain * steady.T) - count
    if freedom < 1:
        return None
    variance = (known + misses[:, 0] @ left[:, 0] - gains[best]) / freedom
    if is_swept:  # Neighbours in a sweep may share their noise, and then count for less.
        rest = left[:, 0] - unexplained[best] @ changes[best, :, 0]
        alike = np.clip(rest[1:] @ rest[:-1] / (rest @ rest + 1e-30), 0, 0.8)
        variance *= (1 + alike) / (1 - alike)
    chance = scipy.special.fdtrc(count, freedom, gains[best] / count / max(variance, 1e-12))
    least = LEAST_CHANCE_IF_SWEPT if is_swept else LEAST_CHANCE
    return changes[best, :, 1] if chance < least else None
