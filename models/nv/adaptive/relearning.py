"""Notice that a calibration no longer describes the rig, and make do with a single estimate."""

from dataclasses import replace

import numpy as np

from ..belief import ROUGH_SPREADS
from ..calibration import Calibration
from ..learning import calibration_from
from ..result import FieldEstimate
from .grid import Grid

TOLERATED_SPREADS = 3.2
TOLERATED_NOISE_RATIO = 1.6
# Of a line's height or width: however steady the rig was when calibrated, it may drift this much.
HARMLESS_CHANGE = 0.07
# A line with resolved hyperfine components looks at most this wide in a survey.
WIDEST_HYPERFINE_MHZ = 3.6
CLOSE_UP_MHZ, CLOSE_UP_POINTS = 4.5, 14
LOBES_APART_HWHMS = 7.0  # The most, under a deviation of over three times the lines' half width.


def rough_calibration(estimate: FieldEstimate) -> Calibration:
    """The rig as one sparse spectrum shows it, with spreads to match."""
    learnt = calibration_from([estimate])
    tilt = np.ptp(estimate.baseline_at(estimate.centres_mhz)) / 2
    return replace(
        learnt,
        contrasts=tuple((estimate.contrasts + estimate.contrasts.mean()) / 2),
        baseline_spread=float(np.hypot(learnt.baseline_spread, tilt)),
        **ROUGH_SPREADS,
    )


def contradicts(estimate: FieldEstimate, calibration: Calibration) -> bool:
    """Whether the fit had to leave the calibration, as a false field often must."""
    expected = np.array(calibration.contrasts)
    hwhm_mhz = calibration.hwhm_mhz
    changes_and_spreads = (
        ((estimate.contrasts - expected) / expected.mean(), calibration.contrast_spread),
        (np.log(estimate.hwhm_mhz / hwhm_mhz), calibration.hwhm_spread),
        ((estimate.d_mhz - calibration.d_mhz) / hwhm_mhz, calibration.d_spread_mhz / hwhm_mhz),
    )
    # No real line follows the model to better than a percent or two of its height.
    noise = np.hypot(calibration.noise, 0.02 * expected.mean())
    return estimate.noise > TOLERATED_NOISE_RATIO * noise or any(
        np.abs(change).max() > TOLERATED_SPREADS * np.hypot(spread, HARMLESS_CHANGE)
        for change, spread in changes_and_spreads
    )


def close_up(estimate: FieldEstimate, grid: Grid) -> np.ndarray | None:
    """Which frequencies to look at, if a sparse survey could have missed part of each line.

    That is its hyperfine structure or, on a baseline of nothing, a derivative's other lobe.
    """
    level = np.abs(estimate.baseline_at(estimate.centres_mhz)).mean()
    if level < np.abs(estimate.contrasts).mean() and not estimate.derivative:
        lobes = _beside_a_line(estimate, grid, LOBES_APART_HWHMS * estimate.hwhm_mhz)
        if lobes is not None:
            return lobes
    is_narrow = estimate.hwhm_mhz <= WIDEST_HYPERFINE_MHZ
    return _beside_a_line(estimate, grid, CLOSE_UP_MHZ) if is_narrow else None


def _beside_a_line(estimate: FieldEstimate, grid: Grid, reach_mhz: float) -> np.ndarray | None:
    """The frequencies so near the clearest line, unless those near some line are well measured."""
    if any(
        np.count_nonzero(counts) >= min(CLOSE_UP_POINTS, len(counts)) > 0
        for counts in grid.counts_near(estimate.centres_mhz, reach_mhz)
    ):
        return None
    gaps_mhz = np.diff(estimate.centres_mhz, prepend=-np.inf, append=np.inf)
    room_mhz = np.minimum(np.minimum(gaps_mhz[1:], gaps_mhz[:-1]), 4 * reach_mhz)
    shown = np.abs(grid.nearest(estimate.centres_mhz) - estimate.centres_mhz) < reach_mhz
    centre_mhz = estimate.centres_mhz[np.argmax(shown * room_mhz * np.abs(estimate.contrasts))]
    return np.abs(grid.freq_mhz - centre_mhz) < reach_mhz


def is_resolved(estimate: FieldEstimate) -> bool:
    """Whether all eight lines stand apart. If not, taller lines elsewhere could mimic them."""
    return bool(np.diff(estimate.centres_mhz).min() > estimate.hwhm_mhz)
