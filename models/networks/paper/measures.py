"""The paper's baseline, a fit of eight free Lorentzians, and its measures of error."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import leastsq
from scipy.signal import find_peaks, savgol_filter

from ...nv.hamiltonian import GAMMA_MHZ_PER_MT
from ..inputs import standardise

# As the authors' code has them: the span of the smoothing, the share of a line's height that a
# peak must reach, and the half width that a fit starts from.
SMOOTHED_SHARE, LOWEST_PEAK, FIRST_HWHM_MHZ = 0.025, 0.4, 3.5


@dataclass(frozen=True)
class Score:
    """A method's error on a set of spectra; NaN if it never succeeded."""

    mae_mhz: float
    success_rate: float

    @property
    def normalised_error_mhz(self) -> float:
        """The error over √(success rate): a failed sweep has to be measured again."""
        return self.mae_mhz / self.success_rate**0.5 if self.success_rate else np.nan

    def sensitivity_mt_per_rthz(self, sweep_s: float) -> float:
        """η = δν √(T / P) / γ, for sweeps that take T = ``sweep_s``."""
        return self.normalised_error_mhz * sweep_s**0.5 / GAMMA_MHZ_PER_MT


def score(
    centres_mhz: np.ndarray, truth_mhz: np.ndarray, errors_mhz: np.ndarray | float = 0.0
) -> Score:
    """The mean absolute error of centres ``(n, 8)`` (Eq. 5); a row with NaN is a failure.

    With a fit's own ``errors_mhz``, each is added to its miss in quadrature (Eq. 6).
    """
    misses = np.hypot(centres_mhz - truth_mhz, errors_mhz)
    succeeded = np.isfinite(misses).all(axis=1)
    mae_mhz = float(misses[succeeded].mean()) if succeeded.any() else np.nan
    return Score(mae_mhz, float(succeeded.mean()))


def fit_lorentzians(freq_mhz: np.ndarray, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centres and their errors, each ``(n, 8)``; NaN unless eight peaks are found and placed."""
    found, order = np.full((2, len(spectra), 8), np.nan), np.argsort(freq_mhz)
    freq_mhz, rows = freq_mhz[order], standardise(spectra, freq_mhz)[:, order].astype(float)
    rows -= np.median(rows, axis=1, keepdims=True)
    window = max(round(SMOOTHED_SHARE * len(freq_mhz)) | 1, 3)
    for row, smooth in enumerate(np.asarray(savgol_filter(rows, window, 2))):
        peaks = find_peaks(smooth, height=0)[0]
        if len(peaks) < 8 or len(freq_mhz) <= 25:
            continue
        peaks = peaks[smooth[peaks] > LOWEST_PEAK * np.median(np.sort(smooth[peaks])[-8:])]
        if len(peaks) == 8:
            start = np.r_[freq_mhz[peaks], [FIRST_HWHM_MHZ] * 8, smooth[peaks], 0]
            found[:, row] = _fit(freq_mhz, rows[row], start)
    return found[0], found[1]


def _fit(freq_mhz: np.ndarray, signal: np.ndarray, start: np.ndarray) -> np.ndarray | float:
    """The parameters are the centres, the half widths, the heights and an offset."""

    def slopes(values: np.ndarray) -> np.ndarray:
        centres, hwhms, heights = values[:-1].reshape(3, 8, 1)
        distances = (freq_mhz - centres) / hwhms
        lines = 1 / (1 + distances**2)
        by_centre = 2 * heights * distances * lines**2 / hwhms
        return np.vstack([by_centre, by_centre * distances, lines, np.ones(len(signal))])

    def misses(values: np.ndarray) -> np.ndarray:
        return values[16:] @ slopes(values)[16:] - signal

    values, covariance, *_ = leastsq(misses, start, (), slopes, True, True, 1e-5, maxfev=40)
    if covariance is None:
        return np.nan
    variances = covariance.diagonal()[:8] * sum(misses(values) ** 2) / (len(signal) - 25)
    # A few fits that place some line nowhere would otherwise swamp the mean of thousands.
    is_placed = np.all((variances >= 0) & (variances < (2 * FIRST_HWHM_MHZ) ** 2))
    return np.array([values[:8], np.sqrt(variances)]) if is_placed else np.nan
