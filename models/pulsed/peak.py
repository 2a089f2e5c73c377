"""The one peak that a refocus looks for."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..fitting import finite_columns, least_squares
from ..formatting import with_errors
from ..results import HIDDEN_SIGNAL, Quantity
from .dips import FWHM_PER_SIGMA
from .trace import Finding, finding, no_values, require

_MIN_PEAK_SIGMAS = 6.0


@dataclass(frozen=True, kw_only=True)
class PeakFit(Finding):
    """A Gaussian peak on a flat background.

    Attributes
    ----------
    centre_um
        The centre along each axis scanned.
    fwhm_um
        The full width along each.
    height
        The height above the background.
    background
        The level around it.
    """

    centre_um: np.ndarray = field(default_factory=no_values)
    centre_errors_um: np.ndarray = field(default_factory=no_values)
    fwhm_um: Annotated[np.ndarray, Quantity("peak FWHM")] = field(default_factory=no_values)
    height: Annotated[float, HIDDEN_SIGNAL] = np.nan
    background: Annotated[float, HIDDEN_SIGNAL] = np.nan
    _sought = "peak"

    def _answer(self) -> str:
        return f"Peak at {with_errors(self.centre_um, self.centre_errors_um)} µm"


@finding
def fit_peak(positions_um: ArrayLike, counts: ArrayLike) -> PeakFit:
    """Fit the peak of a small scan along a line, over a plane or through a volume.

    Parameters
    ----------
    positions_um
        Of shape (n,) or (n, axes).
    counts
        The signal at each position.

    Returns
    -------
    PeakFit
        It is ok only if a peak beats a slope, is wider than a step, and lies inside the scan.
    """
    axes = np.atleast_2d(np.asarray(positions_um, dtype=float).T)
    counts, *axes = finite_columns(counts=counts, **{f"axis {k}": v for k, v in enumerate(axes)})
    count, steps = len(axes), np.array([np.unique(axis).size - 1 for axis in axes])
    require(
        counts.size >= 2 * count + 5 and steps.min() >= 3 and np.ptp(counts) > 0,
        "there are too few points along an axis, or they are all alike",
    )
    low, span = np.min(axes, axis=1), np.ptp(axes, axis=1)
    places, signal = (np.transpose(axes) - low) / span, (counts - counts.min()) / np.ptp(counts)
    # Shot noise grows with the signal, which the fit's own curve tells without a bias.
    weights = np.ones(counts.size)

    def peak(height: float, background: float, **shape: float) -> np.ndarray:
        centre, width = np.reshape(list(shape.values()), (2, count))
        return background + height * np.exp(-0.5 * (((places - centre) / width) ** 2).sum(axis=1))

    brightest = places[np.argsort(signal)[-60:]]
    near = np.exp(-0.5 * (((places - brightest[:, None]) / 0.12) ** 2).sum(axis=2))
    centre = brightest[np.argmax(near @ (signal - signal.mean()) / np.linalg.norm(near, axis=1))]
    values = {"height": 0.8, "background": 0.1, **{f"centre{k}": v for k, v in enumerate(centre)}}
    values |= {f"width{k}": 0.15 for k in range(count)}
    fit = least_squares(peak, signal, values)
    if counts.min() >= 0:
        expected = counts.min() + np.ptp(counts) * peak(**fit.values)
        weights = np.sqrt(counts.max() / np.maximum(expected, 0.1 * counts.max()))
        fit = least_squares(lambda **each: peak(**each) * weights, signal * weights, fit.values)
    height, background, *shape = fit.values.values()
    centre, width = np.reshape(shape, (2, count))
    plane = np.column_stack([weights, places * weights[:, None]])
    sloping = fit.data - plane @ np.linalg.lstsq(plane, fit.data)[0]
    gain = (sloping @ sloping - fit.residual @ fit.residual) / fit.variance
    is_seen = height > 0 and float(gain) > _MIN_PEAK_SIGMAS**2
    require(is_seen, "none stands out from the noise and a sloping background")
    require(np.abs([2 * centre - 1, width]).max() <= 1, "it is outside the scan, or much wider")
    require(np.all(FWHM_PER_SIGMA * np.abs(width) * steps >= 1), "it is a single point")
    return PeakFit(
        ok=True,
        centre_um=low + span * centre,
        centre_errors_um=span * [fit.errors[f"centre{k}"] for k in range(count)],
        fwhm_um=FWHM_PER_SIGMA * span * np.abs(width),
        height=height * float(np.ptp(counts)),
        background=float(counts.min() + background * np.ptp(counts)),
    )
