"""Fit one model, and give it the score by which all models are compared.

The score is -2 log of the model's posterior probability, by Laplace's approximation: its misfit
under the noise that suits it best, plus what its parameters had to learn from the data, plus a
price for each part. A difference of 6 is odds of 20 to 1.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dposv  # pyright: ignore[reportAttributeAccessIssue]
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from ..nv.hamiltonian import D_MHZ
from .model import HEIGHT_PRIOR, Model
from .noise import Noise
from .trace import Trace, robust_sigma

MAX_HWHM_MHZ = 50.0
NARROWEST_STEPS = 0.3
# Past this half width, hyperfine structure no longer shapes a line.
MAX_HYPERFINE_HWHM_MHZ = 2.2
# The scatter between laboratories of 2D, which is the sum of a pair of lines in a weak field.
D_SPREAD_MHZ = 3.0
_D_PLACES = np.linspace(-3, 3, 15)
_D_CHANCES = softmax(-(_D_PLACES**2) / 2)
PAIR_SPREAD_MHZ = 1.0  # of that sum, between the pairs of one spectrum
PAIR_HEIGHT_SPREAD = 0.25  # in the logarithm, through most antennas
# Prices, in the unit of χ²; benchmarks/files.py sets them.
LINE_PRICE = 3.0
# One, two, four and eight lines are the usual counts, and one crystal has no more than eight.
COUNT_PRICES = (0, 1, 0, 4, 2, 4, 2, 3, 0, 12, 22, 32, 42)
# Lines this many full widths apart pay nothing for their overlap, and no closer pair is resolved.
APART_WIDTHS, CLOSEST_WIDTHS, OVERLAP_PRICE = 0.9, 0.4, 24.0
SATELLITE_PRICE = 6.0  # for what may be the wing of a zero-field line, if half as deep or less
KIND_PRICES = {"dips": 0, "peaks": 2, "derivative": 4, "magnitude": 6}
ISOTOPE_PRICES = {"none": 0, "14N": 2, "15N": 5}
# A peak or a derivative that is small beside the signal's level, as dips are in fluorescence.
UNLIKE_FLUORESCENCE_PRICES = {"dips": 0, "peaks": 4, "derivative": 10}
# A misfit below this share of a line's height is never evidence for another line.
SHAPE_TOLERANCE = 0.03


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fitted model with its noise. `information` is the inverse covariance of its parameters."""

    model: Model
    noise: Noise
    residual: np.ndarray
    information: np.ndarray
    score: float
    parts_cost: float

    @property
    def trace(self) -> Trace:
        return self.noise.trace

    @cached_property
    def errors(self) -> np.ndarray:
        """The standard errors of the rows of `Model.lines`."""
        variances = np.diag(np.linalg.inv(self.information))
        return np.sqrt(np.abs(variances[: self.model.lines.size])).reshape(-1, 3)

    @cached_property
    def sigmas(self) -> np.ndarray:
        """Each line's height in standard errors, were all centres and widths known."""
        heights = slice(0, self.model.lines.size, 3)
        return np.abs(np.diag(np.linalg.inv(self.information[heights, heights]))) ** -0.5

    @cached_property
    def drift(self) -> np.ndarray:
        """The slow part of the residual."""
        return self.noise.baseline(self.residual)

    @cached_property
    def scatter(self) -> float:
        """The size of the rest of the residual, without its spikes."""
        quick = (self.residual - self.drift) / np.sqrt(self.trace.variances)
        return max(self.noise.sigma, robust_sigma(quick))


def scored(
    model: Model, noise: Noise, tolerance: float = SHAPE_TOLERANCE, finest: float = 0.3
) -> Candidate:
    """The model as it stands, with the noise tuned to what it leaves."""
    trace = noise.trace
    columns = model.evaluate(trace.freq_mhz)
    residual = trace.signal - columns[:, -1]
    fitted = 2.5 * len(model) + bool(len(model)) + 2 * len(model.artefacts)
    noise, cost = about(model, noise).tuned(residual, fitted, tolerance, finest)
    mean, precision, prior_log_det = model.prior(trace.covered_mhz)
    jacobian, offsets = noise.whiten(columns)[:, :-1], model.vector - mean
    information = jacobian.T @ jacobian + precision
    learnt = np.linalg.slogdet(information)[1] - prior_log_det + offsets @ precision @ offsets
    # The noise's own share of `learnt` stands in for the freedom that the parameters took.
    noise_cost = (len(trace) - 2 - max(len(trace) - 2 - fitted, 1)) * 2 * math.log(noise.sigma)
    parts_cost = learnt + _price(model, trace)
    score = float(np.nan_to_num(cost + noise_cost + parts_cost, nan=math.inf))
    return Candidate(model, noise, residual, information, score, parts_cost)


def about(model: Model, noise: Noise) -> Noise:
    """The same noise, with its errors of line shape where this model has its lines."""
    hwhm_mhz = math.exp(model.lines[:, 2].mean()) if len(model) else noise.hwhm_mhz
    envelope = model.envelope(noise.trace.freq_mhz)
    return Noise(noise.trace, noise.sigma, noise.levels, noise.spikes, envelope, hwhm_mhz)


def _price(model: Model, trace: Trace) -> float:
    """-2 log of the prior odds of these parts; any order of the lines is the same model."""
    price, count, form = sum(each.price for each in model.artefacts), len(model), model.form
    if not count:
        return price
    price += LINE_PRICE * count + COUNT_PRICES[count]
    price += KIND_PRICES[form.kind] + ISOTOPE_PRICES[form.hyperfine] - 2 * math.lgamma(count + 1)
    if trace.offset > 3 * trace.scale:
        price += UNLIKE_FLUORESCENCE_PRICES[form.kind]
    if count == 1:
        # At zero field, strain makes a doublet just as ¹⁵N does.
        is_doublet = form.hyperfine == "15N" and abs(model.centres_mhz[0] - D_MHZ) < 3
        return math.inf if is_doublet else price
    overlaps = (APART_WIDTHS - model.separations()[1]) / (APART_WIDTHS - CLOSEST_WIDTHS)
    price += sum(OVERLAP_PRICE * each**2 + 100 * (each > 1) for each in overlaps[overlaps > 0])
    price += SATELLITE_PRICE * sum(min(2 * (1 - share), 1) for share in model.satellites() if share)
    return price - _pairing(model, trace.covered_mhz)


def _pairing(model: Model, span_mhz: float) -> float:
    """2 log of how much likelier these lines are for being like pairs about D, as NV lines are."""
    detunings_mhz, log_heights = model.centres_mhz - D_MHZ, model.lines[:, 0]
    is_lower = detunings_mhz < 0
    if is_lower.all() or not is_lower.any():
        return 0.0
    # The field across an axis raises both its lines, by up to about this much.
    rise_mhz = 2 * np.abs(detunings_mhz).max() ** 2 / D_MHZ
    spread_mhz = math.hypot(PAIR_SPREAD_MHZ, rise_mhz)
    misses_mhz = detunings_mhz[~is_lower] + detunings_mhz[is_lower, None] - rise_mhz
    unlike = (log_heights[~is_lower] - log_heights[is_lower, None]) / PAIR_HEIGHT_SPREAD
    alike = 0.3 + 0.7 * np.exp(-(unlike**2) / 2) * 2**0.5 * HEIGHT_PRIOR[2] / PAIR_HEIGHT_SPREAD
    # Each line has one partner, and all pairs have one D, which may be any of these.
    near = np.exp(-(((misses_mhz[..., None] - D_SPREAD_MHZ * _D_PLACES) / spread_mhz) ** 2) / 2)
    choices = math.factorial(most := max(misses_mhz.shape)) ** (1 / most)
    odds = 0.4 + 0.6 * alike[..., None] * near * span_mhz / (2.507 * spread_mhz * choices)
    pairs = linear_sum_assignment(np.log(odds @ _D_CHANCES), maximize=True)
    return 2 * math.log(odds[pairs].prod(axis=0) @ _D_CHANCES)


def refined(model: Model, noise: Noise, precision_chi2: float = 0.3) -> tuple[Model, float]:
    """The likeliest parameters under this noise, by Levenberg-Marquardt, and their χ²."""
    trace, end = noise.trace, model.lines.size
    mean, precision, _ = model.prior(trace.covered_mhz)
    widest = widest_mhz(trace) if model.form.hyperfine == "none" else MAX_HYPERFINE_HWHM_MHZ
    widths = math.log(NARROWEST_STEPS * trace.finest_mhz), math.log(widest)

    def normal_equations(trial: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        columns = model.with_vector(trial).evaluate(trace.freq_mhz)
        columns[:, -1] -= trace.signal
        white, offsets = noise.whiten(columns), trial - mean
        gram, pull = white.T @ white, precision @ offsets
        return gram[-1, -1] + offsets @ pull, gram[-1, :-1] + pull, gram[:-1, :-1] + precision

    vector = model.vector
    chi2, gradient, curvature = normal_equations(vector)
    # How far each parameter may move before the linear approximation fails.
    reach, damping = np.full(len(mean), 0.7), 1.0
    reach[end], identity = 2, np.eye(len(mean))
    for _ in range(25):
        reach[1:end:3] = np.exp(vector[2:end:3])
        step = dposv(curvature + identity * (damping / reach**2), -gradient)[1]
        if not -step @ gradient > precision_chi2:
            break
        trial = vector + step / max(np.abs(step / reach).max(), 1)
        trial[2:end:3] = np.minimum(np.maximum(trial[2:end:3], widths[0]), widths[1])
        equations = normal_equations(trial)
        gain = chi2 - equations[0]
        if gain > 0:
            vector, (chi2, gradient, curvature), damping = trial, equations, damping / 3
            if gain < precision_chi2:
                break
        else:
            damping = 8 * damping + 0.3 * -(step @ gradient)
    return model.with_vector(vector), chi2


def widest_mhz(trace: Trace) -> float:
    """The half width past which a line is part of the baseline."""
    return min(trace.covered_mhz / 2, MAX_HWHM_MHZ)


def fitted(
    model: Model, noise: Noise, tolerance: float = SHAPE_TOLERANCE, hopeless: float = math.inf
) -> Candidate:
    """Refine the model, the noise and the spikes in turn, unless the score stays `hopeless`."""
    best = scored(refined(model, noise)[0], noise, tolerance)
    for _ in range(4):
        before, noise = noise, best.noise.respiked(best.residual)
        moved = abs(math.log(noise.sigma / before.sigma))
        moved += np.ptp(noise.levels - before.levels) / 10
        if noise is best.noise and (moved < 0.1 or best.score > hopeless):
            break
        found = scored(refined(best.model, noise)[0], noise, tolerance)
        gain, best = best.score - found.score, min(best, found, key=lambda each: each.score)
        if gain < 3:
            break
    return best
