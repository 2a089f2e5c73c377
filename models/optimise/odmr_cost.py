"""The NV rig's figure of merit: the field sensitivity on the steepest flank of one line."""

import math
from dataclasses import dataclass

import numpy as np

from ..nv.hamiltonian import GAMMA_MHZ_PER_MT
from ..spectrum import SpectrumFit, fit_spectrum

# Wide enough for the power broadening to come, and for a hyperfine triplet.
WINDOW_FWHM = 2.0
WINDOW_MARGIN_MHZ = 3.0


@dataclass(frozen=True)
class LineSensitivity:
    """The noise in the field along one NV axis, were the microwaves parked on the line's flank."""

    ut_per_rthz: float = math.nan
    error_ut_per_rthz: float = math.nan
    fwhm_mhz: float = math.nan
    window_mhz: tuple[float, float] | None = None  # where to sweep this line next
    reason: str = ""


def steepest_line_window_mhz(fit: SpectrumFit) -> tuple[float, float]:
    """The frequencies around the line that is steepest, being deep for its width."""
    line = np.abs(fit.amplitudes / fit.fwhm_mhz).argmax()
    reach_mhz = WINDOW_FWHM * fit.fwhm_mhz[line] + WINDOW_MARGIN_MHZ
    return fit.centres_mhz[line] - reach_mhz, fit.centres_mhz[line] + reach_mhz


def line_sensitivity(freq_mhz: np.ndarray, signal: np.ndarray, point_s: float) -> LineSensitivity:
    """From repeated sweeps of the same frequencies, one in each row: σ√t / (γ × steepest slope)."""
    fit = fit_spectrum(freq_mhz.ravel(), signal.ravel())
    if not fit.ok:
        return LineSensitivity(reason=fit.reason)
    fine_mhz = np.linspace(freq_mhz.min(), freq_mhz.max(), 2000)
    slopes = np.abs(np.gradient(fit.curve(fine_mhz), fine_mhz))
    line = int(np.abs(fit.centres_mhz - fine_mhz[slopes.argmax()]).argmin())
    # The scatter between sweeps, so that a line shape the fit misses does not count as noise.
    scatter = signal - signal.mean(axis=0) - signal.mean(axis=1, keepdims=True) + signal.mean()
    freedom = (signal.shape[0] - 1) * (signal.shape[1] - 1)
    noise = math.sqrt((scatter**2).sum() / freedom)
    ut_per_rthz = 1e3 * noise * math.sqrt(point_s) / (GAMMA_MHZ_PER_MT * slopes.max())
    # The slope is depth over width, and is known about as well as the width.
    share = math.hypot(fit.fwhm_errors_mhz[line] / fit.fwhm_mhz[line], 1 / math.sqrt(2 * freedom))
    window_mhz = steepest_line_window_mhz(fit)
    return LineSensitivity(ut_per_rthz, share * ut_per_rthz, fit.fwhm_mhz[line], window_mhz)
