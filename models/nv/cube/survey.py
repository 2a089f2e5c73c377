"""Learn from a few patches which lines a cube holds, and what they look like."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...spectrum import SpectrumFit, fit_spectrum
from ..fitting.layout import HEIGHTS, LOG_HWHM, MAX_LINES, make_sweep, make_workspace
from ..fitting.points import as_floats
from ..fitting.verdict import OK
from ..result import FieldEstimate
from ..seen_lines import resonances_seen
from . import transfer
from .patches import patch_spectra
from .pixels import DENSE_POINTS, fit_pixels, make_memory
from .priors import (
    Survey,
    from_one_sample,
    recentred,
    with_known_shape,
    with_known_unevenness,
    with_widths_held,
)

# Patches are tried, the brightest first, until so many agree on a kind of spectrum.
MOST_TRIED, ENOUGH_ALIKE = 6, 2
# A patch is five times less noisy than a pixel, so below this no pixel could be trusted.
LEAST_CLARITY = 3.0
# Of the patches that show something, this share must show the lines that were identified.
LEAST_AGREEING = 0.2
ENOUGH_SAMPLES = 8  # to show how far the lines vary over the image

Estimator = Callable[[np.ndarray, np.ndarray], FieldEstimate]


class _Samples(NamedTuple):
    """The patches that are ok: parameters and errors ``(patch, parameter)``, and sorted lines."""

    fitted: np.ndarray
    errors: np.ndarray
    centres_mhz: np.ndarray


def survey(
    freq_mhz: np.ndarray,
    weights: np.ndarray,
    cube: Any,
    bad: np.ndarray,
    lines: int | None,
    estimator: Estimator,
) -> tuple[Survey | None, np.ndarray]:
    """How to fit the pixels, or None if no lines show; and the centres ``(line, patch)`` seen."""
    order = np.argsort(freq_mhz, kind="stable")
    freq_mhz, spectra = freq_mhz[order], [each[order] for each in patch_spectra(cube, weights, bad)]
    spectra = [each for each in spectra if _clarity(freq_mhz, each) > LEAST_CLARITY]
    found = _identified(freq_mhz, weights[order], spectra, lines, estimator)
    if found is None or _is_turned(cube, spectra[0]):
        return None, np.empty((0, 0))
    fitted, errors, centres_mhz = _fitted_as_pixels(freq_mhz, spectra, found)
    resolved = (np.diff(centres_mhz) > 2 * np.exp(fitted[:, LOG_HWHM, None])).all(axis=1)
    if resolved.any() and not resolved.all():
        # Merged lines take the heights and widths that they are expected to have.
        found = recentred(found, fitted[resolved], errors[resolved])
        fitted, errors, centres_mhz = _fitted_as_pixels(freq_mhz, spectra, found)
    if len(fitted) < LEAST_AGREEING * len(spectra):
        return None, np.empty((0, 0))
    if len(fitted) < ENOUGH_SAMPLES:
        return recentred(found, fitted, errors), centres_mhz.T
    found = with_known_unevenness(found, fitted, errors)
    if found.model.from_field and len(freq_mhz) < DENSE_POINTS:
        fitted = _fitted_as_pixels(freq_mhz, spectra, found).fitted
        found = with_known_shape(found, fitted) if len(fitted) >= ENOUGH_SAMPLES else found
    return with_widths_held(found, errors), centres_mhz.T


def _clarity(freq_mhz: np.ndarray, spectrum: np.ndarray) -> float:
    sweep = make_sweep(freq_mhz, 0.0, 0.0)
    clarities = []
    for sign in (1.0, -1.0):
        transfer.load(_single(spectrum), np.ones(len(spectrum)), sign, sweep)
        clarities.append(transfer.clarity(sweep))
    return max(clarities)


def _single(spectrum: np.ndarray) -> np.ndarray:
    return spectrum.astype(np.float32)


def _is_turned(cube: Any, spectrum: np.ndarray) -> bool:
    """Whether frequency runs along an axis of the image, and the "line" is the spot of light.

    Then the spectra vary more than fluorescence can, and an image has dips in its profile.
    """
    if not 0 < np.nanmin(spectrum) < np.nanmax(spectrum) / 2:
        return False
    image = as_floats(cube[:1, : cube.shape[1]])[0]
    fits = (fit_spectrum(np.arange(len(each)), each) for each in (image.mean(0), image.mean(1)))
    return bool(np.all(image > 0)) and any(fit.kind == "dips" for fit in fits)


def _identified(
    freq_mhz: np.ndarray,
    weights: np.ndarray,
    spectra: list[np.ndarray],
    lines: int | None,
    estimator: Estimator,
) -> Survey | None:
    """Lines merge in places, so take the fullest kind of spectrum seen more than once."""
    found: dict[tuple[bool, int, int], list[Survey]] = {}
    for spectrum in spectra[:: -(-len(spectra) // (2 * MOST_TRIED)) or 1][:MOST_TRIED]:
        if (fit := _trusted_fit(freq_mhz, spectrum, lines, estimator)) is None:
            continue
        sample = from_one_sample(freq_mhz, spectrum, weights, fit)
        model = sample.model
        alike = found.setdefault((model.from_field, model.lines, len(model.offsets_mhz)), [])
        alike.append(sample)
        # Three lines or more may be a field that other patches resolve.
        if len(alike) == ENOUGH_ALIKE and (model.from_field or model.lines < 3 or lines):
            break
    fullest = max(found, key=lambda kind: (kind[0], len(found[kind]) > 1, kind), default=None)
    return None if fullest is None else found[fullest][0]


def _trusted_fit(
    freq_mhz: np.ndarray, spectrum: np.ndarray, lines: int | None, estimator: Estimator
) -> FieldEstimate | SpectrumFit | None:
    if lines in (None, MAX_LINES):
        estimate = estimator(freq_mhz, spectrum)
        if estimate.ok and (lines or resonances_seen(estimate, freq_mhz) > 2):
            return estimate
    fit = fit_spectrum(freq_mhz, spectrum, lines)
    # Pixels can be neither a lock-in's R, nor derivatives of both signs.
    usable = fit.ok and fit.kind != "magnitude" and not np.ptp(np.sign(fit.amplitudes))
    return fit if usable else None


def _fitted_as_pixels(freq_mhz: np.ndarray, spectra: list[np.ndarray], broad: Survey) -> _Samples:
    model, rows = broad.model, []
    size, first = len(model.mean), HEIGHTS + model.lines
    sweep, work = make_sweep(freq_mhz, 0.0, 0.0), make_workspace(len(freq_mhz))
    out = transfer.make_output(model.lines, 1)
    for spectrum in spectra:
        memory = make_memory(model, sweep, 1)
        fit_pixels(_single(spectrum)[None], np.zeros(1, bool), broad, sweep, work, memory, out)
        if out[transfer.VERDICT, 0] == OK:
            values, variances = memory.fits[0, :size], np.zeros(size)
            variances[first:] = work.covariance.diagonal()[: size - first]
            if model.uneven:
                # Only the priors share a common widening between the lines' own widths and theirs.
                own = slice(size - first - model.lines, size - first)
                variances[-model.lines :] -= work.covariance[own, own].mean()
                common = values[-model.lines :].mean()
                values[-model.lines :] -= common
                values[LOG_HWHM] += common
            errors = np.sqrt(np.abs(variances))
            rows.append(np.r_[values, errors, np.sort(work.centres_mhz[: model.lines])])
    table = np.reshape(rows, (-1, 2 * size + model.lines))
    return _Samples(*np.split(table, [size, 2 * size], axis=1))
