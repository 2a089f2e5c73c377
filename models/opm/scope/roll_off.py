"""The low-pass filter that a record's own spectrum shows, since its file names none."""

from dataclasses import replace
from itertools import product
from math import hypot, nan

import numpy as np
import scipy

from ..noise import NoiseFloor

_BANDS, _POLES = 30, (1, 2, 3, 4, 8)
# Set by benchmarks/opm.py: how much better than drift a filter must explain the spectrum,
_BETTER = 1.5
# and the least that it must take from the floor to be divided out, and the most.
_LEAST, _MOST = 1.02, 2.0


def without_roll_off(floor: NoiseFloor) -> tuple[NoiseFloor, float]:
    """The floor with that filter divided out, and its -3 dB frequency; NaN if none matters.

    It could be the field's own noise that falls, so half of the correction joins the error.
    """
    firsts = np.unique(np.geomspace(2, len(floor.freq_hz), _BANDS, endpoint=False).astype(int))
    freq_hz, power = (
        np.array([np.median(part) for part in np.split(each, firsts)[1:]])
        for each in (floor.freq_hz, floor.spectrum_ft_per_rthz**2)
    )
    weights = np.minimum(np.diff(firsts, append=len(floor.freq_hz)), 10) ** 0.5

    def passed(hz: np.ndarray, corner_hz: float, poles: float) -> np.ndarray:
        return (1 + (2 ** (1 / poles) - 1) * (hz / corner_hz) ** 2) ** -poles

    def shapes(hz: np.ndarray, *low_pass: float) -> np.ndarray:
        """The converter's own noise, and white noise and drift behind the filter."""
        return np.c_[hz**0, (hz[:, None] ** -np.arange(4)) * passed(hz, *low_pass)[:, None]]

    def fit(*low_pass: float) -> tuple[np.ndarray, float]:
        design = shapes(freq_hz, *low_pass) * (weights / power)[:, None]
        sizes = scipy.optimize.nnls(design / design.max(axis=0), weights)[0] / design.max(axis=0)
        return sizes, float(np.linalg.norm(weights * np.log(design @ sizes / weights)))

    corners_hz = np.geomspace(freq_hz[0], freq_hz[-1], 80)
    best = min(product(corners_hz, _POLES), key=lambda low_pass: fit(*low_pass)[1])
    (sizes, misfit), band_hz = fit(*best), np.linspace(*floor.band_hz)
    factor = float(np.exp(-np.log(passed(band_hz, *best)).mean() / 2))
    is_drift = shapes(band_hz, *best)[0] @ sizes < 4 * sizes[0]  # It has died out below the band.
    if factor < _LEAST or is_drift or _BETTER * misfit > fit(np.inf, 1)[1]:
        return floor, nan
    if factor > _MOST:
        reason = f"the record rolls off from {best[0]:.2g} Hz: give a lower --band-hz"
        return replace(floor, ft_per_rthz=nan, error_ft_per_rthz=nan, ok=False, reason=reason), nan
    error = hypot(factor * floor.error_ft_per_rthz, (factor - 1) / 2 * floor.ft_per_rthz)
    return replace(floor, ft_per_rthz=factor * floor.ft_per_rthz, error_ft_per_rthz=error), best[0]
