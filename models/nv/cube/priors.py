"""What every pixel of a cube is expected to look like."""

import math
from typing import NamedTuple

import numpy as np

from ...spectrum import SpectrumFit
from ..fitting.layout import (
    BASELINE,
    CURVATURE,
    HEIGHTS,
    LOG_HWHM,
    MAX_LINES,
    SHARE,
    SPLITTING,
    STRAIN,
    Model,
)
from ..fitting.priors import generic_model, height_precision, offsets_mhz
from ..fitting.verdict import BLUR_MHZ
from ..result import FieldEstimate
from ..seen_lines import line_heights
from ..symmetry import sorted_image_mt
from .patches import PATCH

# How far pixels may differ from one sample: the microwaves, strain and heating are uneven.
LOG_HWHM_SPREAD, SHARE_SPREAD, D_SPREAD_MHZ = 0.3, 0.15, 1.5
LINE_WIDTH_SPREAD, STRAIN_SPREAD_MHZ, BROAD_HEIGHT_SPREAD = 0.2, 1.0, 0.25
# With enough samples their own scatter says that, together with what so few may not show. The
# `hard` and `uneven` parts of benchmarks/cube.py set these.
UNSEEN = {LOG_HWHM: 0.06, SHARE: 0.08, SPLITTING: 0.4}
UNSEEN_HEIGHT, UNSEEN_LINE_WIDTH, UNSEEN_STRAIN_MHZ = 0.05, 0.015, 0.03
FITTED_WHEN_KNOWN = 11.0  # the parameters that a pixel's own data then decide
OUTREACH = 1.8  # the image's edges stray further than the samples do
# Beside a line or two, a slight curve of the baseline cannot be told from their wings.
SLIGHT_CURVATURE, FIXED = 0.1, 1e14


class Survey(NamedTuple):
    """How to fit the pixels, each scaled to a mean of zero and a standard deviation of ``size``."""

    model: Model
    guess: np.ndarray
    size: float  # negative for dips
    faintest: float  # a line below this part of the mean height is one that the fit has lost
    relative: bool  # whether the baseline is the light level, of which contrast is a fraction
    weights: np.ndarray  # in rising frequency, in proportion to 1/σ


def from_one_sample(
    freq_mhz: np.ndarray, signal: np.ndarray, weights: np.ndarray, fit: FieldEstimate | SpectrumFit
) -> Survey:
    """Broad priors about the fit to one patch, whose frequencies rise."""
    if isinstance(fit, FieldEstimate):
        model, baseline = generic_model(fit.hwhm_mhz), fit.baseline_at(freq_mhz)
        heights, hwhms_mhz = fit.contrasts, fit.hwhms_mhz
        positions = [*sorted_image_mt(fit.field_mt), fit.d_mhz]
        model.mean[SPLITTING], model.precision[SPLITTING] = fit.d_mhz, D_SPREAD_MHZ**-2
        derivative = fit.derivative
    else:
        heights, hwhms_mhz, positions = line_heights(fit), fit.fwhm_mhz / 2, fit.centres_mhz
        model, baseline = generic_model(1.0, len(heights)), fit.baseline(freq_mhz)
        derivative = fit.kind == "derivative"
    model = model._replace(offsets_mhz=offsets_mhz(fit.hyperfine), derivative=derivative)
    model.mean[[LOG_HWHM, SHARE]] = np.log(hwhms_mhz).mean(), fit.lorentz_share
    model.precision[[LOG_HWHM, SHARE]] = LOG_HWHM_SPREAD**-2, SHARE_SPREAD**-2
    model = _with_widths_and_strain(model, np.log(hwhms_mhz) - model.mean[LOG_HWHM])

    guess, height, first = model.mean.copy(), heights.mean(), HEIGHTS + model.lines
    ramp = np.interp(freq_mhz, freq_mhz[[0, -1]], (-1, 1))
    guess[BASELINE:HEIGHTS] = np.polyfit(ramp, (baseline - np.nanmean(signal)) / height, 2)[::-1]
    guess[HEIGHTS:first], guess[first : first + len(positions)] = heights / height, positions
    if not model.from_field and abs(guess[CURVATURE]) < SLIGHT_CURVATURE:
        model.precision[CURVATURE] = FIXED
    size = np.nanstd(signal) / height
    relative = not derivative and bool(abs(baseline.mean()) > abs(height))
    return _completed(
        Survey(model, guess, float(size), 0.0, relative, weights), BROAD_HEIGHT_SPREAD
    )


def recentred(survey: Survey, fitted: np.ndarray, errors: np.ndarray) -> Survey:
    """Priors as broad as before, about the parameters ``(sample, parameter)`` of some patches."""
    model, guess, mean = survey.model, survey.guess.copy(), survey.model.mean.copy()
    shared, uneven = [LOG_HWHM, SHARE, *[SPLITTING] * model.from_field], _uneven(model)
    mean[shared] = np.median(fitted[:, shared], axis=0)
    for group in uneven:
        mean[group] = _mean_and_variance(fitted[:, group], errors[:, group])[0]
    changed = np.r_[shared, *uneven]
    guess[changed], guess[HEIGHTS : HEIGHTS + model.lines] = (
        mean[changed],
        _shares(model, fitted).mean(0),
    )
    model = model._replace(mean=mean)
    return _completed(survey._replace(model=model, guess=guess), BROAD_HEIGHT_SPREAD)


def with_known_unevenness(survey: Survey, fitted: np.ndarray, errors: np.ndarray) -> Survey:
    """Let widths and strain vary only as far as they do between patches all over the image."""
    survey = recentred(survey, fitted, errors)
    model, precision = survey.model, survey.model.precision.copy()
    for group, unseen in zip(_uneven(model), (UNSEEN_LINE_WIDTH, UNSEEN_STRAIN_MHZ), strict=False):
        variance = _mean_and_variance(fitted[:, group], errors[:, group])[1]
        precision[group] = 1 / (unseen**2 + variance)
    return survey._replace(model=model._replace(precision=precision))


def with_known_shape(survey: Survey, fitted: np.ndarray) -> Survey:
    """The same for the common width and shape, D, and the proportions of a field's lines."""
    model, guess = survey.model, survey.guess.copy()
    mean, precision, shares = model.mean.copy(), model.precision.copy(), _shares(model, fitted)
    for index, unseen in UNSEEN.items():
        guess[index] = mean[index] = np.median(fitted[:, index])
        precision[index] = 1 / (unseen**2 + OUTREACH**2 * fitted[:, index].var())
    guess[HEIGHTS : HEIGHTS + model.lines] = shares.mean(axis=0)
    spread = math.hypot(OUTREACH * shares.std(axis=0).mean(), UNSEEN_HEIGHT)
    model = model._replace(mean=mean, precision=precision, fitted=FITTED_WHEN_KNOWN)
    return _completed(survey._replace(model=model, guess=guess), spread)


def with_widths_held(survey: Survey, errors: np.ndarray) -> Survey:
    """Fix the lines' own widths, unless they vary over the image by more than a pixel shows.

    That halves the cost of a pixel.
    """
    model, own = survey.model, slice(-survey.model.lines, None)
    least = UNSEEN_LINE_WIDTH**2 + (PATCH * np.median(errors[:, own])) ** 2
    if not model.uneven or least * model.precision[-1] < 1:
        return survey
    rest, ratios = slice(-model.lines), np.resize(np.exp(model.mean[own]), MAX_LINES)
    model = model._replace(
        mean=model.mean[rest], precision=model.precision[rest], width_ratios=ratios, uneven=False
    )
    return survey._replace(model=model, guess=survey.guess[rest])


def _shares(model: Model, fitted: np.ndarray) -> np.ndarray:
    heights = fitted[:, HEIGHTS : HEIGHTS + model.lines]
    return heights / heights.mean(axis=1, keepdims=True)


def _uneven(model: Model) -> list[np.ndarray]:
    """Which parameters are the lines' own widths, and which the strain, as far as there are any."""
    widths = np.arange(len(model.mean))[-model.lines :]
    return [widths, STRAIN + np.arange(3)][: model.uneven + model.from_field]


def _with_widths_and_strain(model: Model, log_ratios: np.ndarray) -> Model:
    if model.lines == 1:
        return model
    strain = np.zeros(3 * model.from_field)
    spreads = np.r_[strain + STRAIN_SPREAD_MHZ, np.full(model.lines, LINE_WIDTH_SPREAD)]
    return model._replace(
        mean=np.r_[model.mean, strain, log_ratios],
        precision=np.r_[model.precision, spreads**-2.0],
        uneven=True,
    )


def _mean_and_variance(fitted: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, float]:
    """The means of parameters of one kind, and how far a pixel's may lie from them."""
    scatter = (fitted - np.average(fitted, axis=0, weights=errors**-2)) ** 2
    variance = max(np.average(scatter - errors**2, weights=errors**-2), 0.0)
    weights = 1 / (errors**2 + variance)
    of_the_means = np.mean(1 / weights.sum(axis=0))
    return np.average(fitted, axis=0, weights=weights), float(variance + of_the_means)


def _completed(survey: Survey, height_spread: float) -> Survey:
    """Expect the proportions of the guess, and search at a width that covers any hyperfine."""
    model, guess = survey.model, survey.guess
    shares = guess[HEIGHTS : HEIGHTS + model.lines]
    if model.from_field:
        proportions = height_precision(tuple(shares), 0.6 * height_spread, 0.8 * height_spread)
        model = model._replace(height_precision=proportions)
    if len(model.offsets_mhz) > 1:
        guess[LOG_HWHM] = max(model.mean[LOG_HWHM], math.log(BLUR_MHZ))
    return survey._replace(model=model, faintest=min(shares.min() - 0.4, 0.25))
