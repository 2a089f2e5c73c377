"""A spectrum made ready for the kernels: scaled, turned peaks-up, and given priors."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..calibration import Calibration
from ..hamiltonian import Hyperfine, centres_mhz
from .curve import evaluate
from .layout import (
    FIELD,
    HEIGHTS,
    LOG_HWHM,
    MAX_PEAKS,
    SLOPE,
    SPLITTING,
    Model,
    Sweep,
    Workspace,
    make_sweep,
    make_workspace,
)
from .peaks import find_peaks, remove_baseline
from .points import SpectrumPoints
from .priors import (
    LEAST_NOISE,
    calibrated_model,
    generic_model,
    in_calibrated_units,
    offsets_mhz,
    with_noise,
)
from .search import propose_fields, score_fields
from .starts import ROUGH_TOLERANCE, refine_candidates, refine_for_evidence
from .verdict import BLUR_MHZ, WIDEST_HWHM_MHZ, inflation

KNOWN_NOISE_POINTS = 30.0
_RIDGE = 1e-9 * np.eye(3)
HYPERFINE_GAIN = 10.0  # in cost, for hyperfine structure to be believed
BLURRED_TRIPLET_MHZ = 4.0  # the half width of one line that is fitted to three, at most
# Hyperfine components can lock on to their neighbours, so fits start from all round the best.
NUDGES_MT = np.random.default_rng(0).normal(0, 0.06, (24, 3))


@dataclass(frozen=True)
class Problem:
    """The points as ``offset + scale * sweep.signal``, and the model to fit to them."""

    points: SpectrumPoints
    offset: float
    scale: float
    sweep: Sweep
    model: Model
    guess: np.ndarray  # starting values for everything but the positions
    hyperfine: Hyperfine
    least_height: float
    work: Workspace
    calibration: Calibration | None = None
    in_calibrated_units: bool = False

    @property
    def blur_mhz(self) -> float:
        """The half width at which to look for lines."""
        return math.exp(self.guess[LOG_HWHM])

    def candidates(self, fields_mt: np.ndarray) -> np.ndarray:
        """Candidates at these fields ``(k, 3)``."""
        candidates = np.empty((len(fields_mt), self.work.candidates.shape[1]))
        candidates[:, :3], candidates[:, 3] = fields_mt, self.guess[SPLITTING]
        return candidates

    def propose(self, d_mhz: float) -> np.ndarray:
        """Candidates (field, D and two spare columns) that explain some of the peaks."""
        find_peaks(self.sweep, self.guess, self.blur_mhz, self.work)
        return self.work.candidates[: propose_fields(d_mhz, MAX_PEAKS, self.work)].copy()

    def explore(self, candidates: np.ndarray, count: int) -> np.ndarray:
        """Rough fits from the ``count`` most promising candidates: parameters, then cost."""
        remove_baseline(self.sweep, self.guess, self.work)
        score_fields(self.sweep, 1.2 * self.blur_mhz, self.least_height, candidates, self.work)
        fits = np.empty((count, len(self.guess) + 1))
        made = refine_candidates(self.sweep, self.model, self.guess, candidates, fits, self.work)
        return fits[:made]

    def refit(self, rough: np.ndarray) -> np.ndarray:
        """Rough fits that start from these."""
        rough = rough.copy()
        for row in rough:
            row[-1] = refine_for_evidence(self.sweep, self.model, row, self.work, ROUGH_TOLERANCE)
        return rough

    def with_caution(self, rough: np.ndarray) -> tuple[Self, np.ndarray]:
        """The problem and its fits, with the data counting for less if the model is imperfect.

        At low noise, contorted heights would otherwise win by mimicking unequal widths.
        """
        squares = evaluate(self.sweep, self.model, rough[0], self.work) + LEAST_NOISE**2
        residual = self.work.rows[len(self.guess)]
        caution = inflation(residual, squares, float(self.sweep.points))
        if caution < 1.5:
            return self, rough
        cautious = replace(self, model=self.model._replace(caution=caution))
        return cautious, cautious.refit(rough)

    def without(self, spikes: np.ndarray) -> Self:
        """The same problem with the points at these indices ignored."""
        weight = self.sweep.weight.copy()
        weight[spikes] = 0
        return replace(self, sweep=self.sweep._replace(weight=weight))

    def with_likeliest_hyperfine(self, rough: np.ndarray) -> tuple[Self, np.ndarray]:
        """The problem with the hyperfine structure that the best of some fits shows; the fits."""
        close_points = np.count_nonzero(np.diff(self.points.freq_mhz) < 2.0)
        widest_mhz = 8.0 if close_points > self.sweep.points / 2 else BLURRED_TRIPLET_MHZ
        best, starts, cost = self, rough, rough[0, -1] - HYPERFINE_GAIN
        may_be_split = self.hyperfine == "none" and rough[0, LOG_HWHM] < math.log(widest_mhz)
        for hyperfine in ("14N", "15N") if may_be_split else ():
            model = self.model._replace(offsets_mhz=offsets_mhz(hyperfine))
            split, narrow = replace(self, model=model, hyperfine=hyperfine), rough.copy()
            # The components together make the lines that were fitted.
            squared = np.exp(2 * rough[:, LOG_HWHM]) - model.offsets_mhz[-1] ** 2
            narrow[:, LOG_HWHM] = np.log(np.maximum(squared, 1.0)) / 2
            narrow[:1] = split.refit(narrow[:1])
            if narrow[0, -1] < cost:
                best, starts, cost = split, narrow, narrow[0, -1]
        if best.hyperfine == "none":
            return self, rough
        if np.diff(centres_mhz(starts[0, FIELD:SPLITTING])).min() < 3 * BLUR_MHZ:
            nudged = np.tile(starts[0], (len(NUDGES_MT), 1))
            nudged[:, HEIGHTS:FIELD] = nudged[0, HEIGHTS:FIELD].mean()
            nudged[:, FIELD:SPLITTING] += NUDGES_MT
            starts = np.vstack([starts, nudged])
        return best, best.refit(starts)


def calibrated_problem(points: SpectrumPoints, calibration: Calibration) -> Problem:
    """The problem for a signal in the calibration's own unit."""
    scale, count = sum(calibration.contrasts) / 8, len(points.signal)
    model = in_calibrated_units(calibrated_model(calibration), calibration, count)
    if points.noise is not None:
        model = with_noise(model, points.noise / abs(scale), KNOWN_NOISE_POINTS)
    sweep = make_sweep(
        points.freq_mhz, (points.signal - calibration.baseline) / scale, points.weight
    )
    guess = model.mean.copy()
    guess[LOG_HWHM] = math.log(max(calibration.hwhm_mhz, BLUR_MHZ))
    lines = model, guess, calibration.hyperfine, 0.7
    work = make_workspace(count)
    return Problem(points, calibration.baseline, scale, sweep, *lines, work, calibration, True)


def scaled_problem(
    points: SpectrumPoints,
    calibration: Calibration | None = None,
    *,
    turned_over: bool = False,
    curved: bool = False,
    narrowest_mhz: float = BLUR_MHZ,
) -> Problem:
    """The problem for a signal in any unit. Dips are told from peaks by the signal's skew.

    The first guess at the baseline is straight unless ``curved``: a bend is easily mistaken for
    a crowd of lines.
    """
    count = len(points.signal)
    sweep, work = make_sweep(points.freq_mhz, 0.0, points.weight), make_workspace(count)
    baseline, scale = _baseline_and_height(sweep.ramp[:count], points.signal, turned_over, curved)
    sweep.signal[:count] = (points.signal - baseline[0]) / scale
    drift = np.array([0, 0, 0, baseline[1], baseline[2]]) / scale
    if calibration is None:
        hwhm_mhz = _likeliest_width_mhz(sweep, drift, narrowest_mhz, work)
        model, hyperfine = generic_model(hwhm_mhz), "none"
    else:
        hwhm_mhz = max(calibration.hwhm_mhz, narrowest_mhz)
        model, hyperfine = calibrated_model(calibration), calibration.hyperfine
    if points.noise is not None:
        model = with_noise(model, points.noise / abs(scale), KNOWN_NOISE_POINTS)
    guess = model.mean.copy()
    guess[LOG_HWHM], guess[SLOPE:HEIGHTS] = math.log(hwhm_mhz), drift[SLOPE:]
    lines = model, guess, hyperfine, 0.05
    return Problem(points, baseline[0], scale, sweep, *lines, work, calibration)


def _baseline_and_height(
    ramp: np.ndarray, signal: np.ndarray, turned_over: bool, curved: bool
) -> tuple[np.ndarray, float]:
    """A curve under the feet of the peaks (level, slope, curvature), and their signed height."""
    powers = np.stack([np.ones(len(ramp)), ramp, curved * ramp * ramp])
    baseline, weight, sign = np.array([signal[0], 0, 0]), 1.0, 0.0
    above = signal - signal[0]
    for _ in range(4):
        weighted = weight * powers
        change = np.linalg.solve(weighted @ powers.T + _RIDGE, weighted @ above)
        baseline, above = baseline + change, above - change @ powers
        sign = sign or (-1.0 if ((above * above) @ above < 0) != turned_over else 1.0)
        weight = np.where(sign * above > 0, 0.1, 1.0)
    upright = np.sort(sign * above)
    foot = upright[len(upright) // 4]
    height = upright[-1 - len(upright) // 100] - foot
    baseline[0] += sign * foot
    return baseline, sign * float(height or upright[-1] - upright[0] or 1.0)


def _likeliest_width_mhz(
    sweep: Sweep, baseline: np.ndarray, narrowest_mhz: float, work: Workspace
) -> float:
    """The half width at which a few peaks explain the most."""
    best, most, hwhm_mhz = narrowest_mhz, 0.0, narrowest_mhz
    while hwhm_mhz < min(WIDEST_HWHM_MHZ, 3 * best):
        explained = find_peaks(sweep, baseline, hwhm_mhz, work)
        if explained > most:
            best, most = hwhm_mhz, explained
        hwhm_mhz *= 1.45
    return best
