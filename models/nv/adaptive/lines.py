"""A rig's lines as the search sees them: tabulated, and in units of the noise."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..calibration import Calibration
from ..hamiltonian import HYPERFINE_OFFSETS_MHZ
from ..spectra import sum_of_lines

BLURS = 32
LEVELS = 48
# However low the noise, the model is not trusted to better than this share of a line's height.
LEAST_MISFIT = 0.005


class Lines(NamedTuple):
    """``table[blur, detuning]`` describes a line whose centre is uncertain by that blur.

    It holds the expected height, its slope, and the variance that the slope does not explain.
    """

    table: np.ndarray
    step_mhz: float
    blur_step_mhz: float
    near_mhz: float  # further out, a line is only a smooth tail
    heights: np.ndarray
    spread: float  # of a line's height, as a fraction
    steady_variance: float  # of a point far from any line


def reach_mhz(calibration: Calibration, half_widths: float) -> float:
    """The detuning that lies so many half widths beyond a line's outer hyperfine component."""
    return half_widths * calibration.hwhm_mhz + HYPERFINE_OFFSETS_MHZ[calibration.hyperfine][-1]


def tabulate(calibration: Calibration, widest_blur_mhz: float) -> Lines:
    """The calibration's lines, turned peaks-up."""
    near_mhz = reach_mhz(calibration, 3) + 2 * widest_blur_mhz
    step_mhz = max(calibration.hwhm_mhz / 12, near_mhz / 300)
    half = int((near_mhz + 25 * calibration.hwhm_mhz) / step_mhz)
    shape = calibration.hwhm_mhz, calibration.lorentz_share, calibration.hyperfine
    line = sum_of_lines(step_mhz * np.arange(-half, half + 1), [0.0], 1.0, *shape)
    table = np.empty((BLURS, len(line), 3), np.float32)
    for rows, blur_mhz in zip(table, np.linspace(1e-6, widest_blur_mhz, BLURS), strict=True):
        mean, square = gaussian_filter1d([line, line**2], blur_mhz / step_mhz)
        slope = np.gradient(mean, step_mhz)
        rows.T[:] = mean, slope, np.maximum(square - mean**2 - (slope * blur_mhz) ** 2, 0)
    heights = np.array(calibration.contrasts) / signed_noise(calibration)
    steady = calibration.baseline_spread / calibration.noise, LEAST_MISFIT * heights.mean()
    return Lines(
        table=table,
        step_mhz=float(step_mhz),
        blur_step_mhz=widest_blur_mhz / (BLURS - 1),
        near_mhz=float(near_mhz),
        heights=heights,
        spread=float(np.hypot(calibration.contrast_spread, calibration.hwhm_spread)),
        steady_variance=float(1 + np.square(steady).sum()),
    )


def signed_noise(calibration: Calibration) -> float:
    """The search's unit of signal, which is negative for dips."""
    return float(np.copysign(calibration.noise, sum(calibration.contrasts)))


def readout(lines: Lines) -> tuple[float, np.ndarray, np.ndarray]:
    """Cut the signal into levels, up to the height of two merged lines.

    It gives the levels in one σ, the chances ``(level, reading)`` under noise, and their entropies.
    """
    scale = LEVELS / (2 * lines.heights.max() * lines.table[0, :, 0].max() + 3)
    level = np.arange(LEVELS)[:, None]
    variance = lines.steady_variance * scale**2 + (lines.spread * level) ** 2 + 0.5
    chances = np.exp(-0.5 * (np.arange(-16, LEVELS + 16, 2) - level) ** 2 / variance) + 1e-9
    chances = (chances / chances.sum(axis=1, keepdims=True)).astype(np.float32)
    return float(scale), chances, -np.sum(chances * np.log(chances), axis=1)
