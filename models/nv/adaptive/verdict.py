"""Whether to believe a search's fit, and how far."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..calibration import Calibration
from ..field_range import RANGE_SLACK_MT, FieldRange
from ..hamiltonian import D_MHZ_PER_K, GAMMA_MHZ_PER_MT
from ..refining.verdict import FEW_POINTS
from ..result import FieldEstimate
from ..seen_lines import resonances_seen
from ..sweeps import RasterResult
from ..symmetry import images_mt
from .grid import Grid
from .hypotheses import Hypotheses
from .lines import reach_mhz
from .relearning import contradicts

# The probability of a false field above which an answer is not ok.
OK_DOUBT = 1e-4
MOST_FREE_LINES = 2  # more may yet prove to be those of a vector field
NEAR_BIAS_MT = 0.5
# So many points must lie this many half widths from the nearest line. The `stale` part of
# benchmarks/adaptive.py sets these.
WING_POINTS, WING = 2, (1.4, 3.0)
# Among only a few points, a field fits a drift. Points that hop between lines differ from the one
# before by twice their variance, and those of the `drifting` part of that benchmark by this share.
SMOOTH = 0.7


def objection(fit: FieldEstimate, hypotheses: Hypotheses, grid: Grid) -> str:
    """Why a good fit is not to be trusted yet; "" if it is."""
    if hypotheses.is_strained() or contradicts(fit, hypotheses.calibration):
        return "the signal does not match the calibration"
    if hypotheses.doubt(fit.field_mt) > OK_DOUBT:
        return "other fields are not ruled out yet"
    if len(untested_mhz(grid, fit.centres_mhz, hypotheses.calibration)):
        return "not every line has been tested yet"
    if untested_wings(grid, fit.centres_mhz, hypotheses.calibration).any():
        return "the width of the lines has not been tested yet"
    return ""


def follows_time(signal: np.ndarray) -> bool:
    """Whether a few points, in the order measured, change as smoothly as light that drifts."""
    return len(signal) <= FEW_POINTS and bool(np.mean(np.diff(signal) ** 2) < SMOOTH * signal.var())


def untested_wings(
    grid: Grid, lines_mhz: np.ndarray, calibration: Calibration, margin: float = 0.0
) -> np.ndarray:
    """Which frequencies lie just beside the lines, unless enough of those have been measured.

    Points near their tops alone cannot tell the calibration's lines from wider ones elsewhere. A
    ``margin`` in half widths is stricter, for lines whose places are only roughly known.
    """
    distances_mhz = np.abs(grid.freq_mhz - lines_mhz[:, None]).min(axis=0)
    near, far = (reach_mhz(calibration, each) for each in (WING[0] + margin, WING[1] - margin))
    wings = (near < distances_mhz) & (distances_mhz < far)
    return wings & (grid.counts == 0) & (np.count_nonzero(grid.counts[wings]) < WING_POINTS)


def untested_mhz(
    grid: Grid, lines_mhz: np.ndarray, calibration: Calibration, slack: float = 1.0
) -> np.ndarray:
    """The lines that have no point on them yet, or else a gap that could hide another line.

    A ``slack`` below one is stricter, for lines whose places are only roughly known.
    """
    distances = np.abs(lines_mhz[:, None] - lines_mhz)
    near = grid.counts_near(lines_mhz, reach_mhz(calibration, 1.35 * slack))
    untested = lines_mhz[[len(counts) > 0 and not counts.any() for counts in near]]
    if len(untested) or np.sort(distances)[:, 1].max() > calibration.hwhm_mhz / slack:
        return untested
    # No line stands alone, so these could be half the lines of a rig with twice the contrast.
    gaps_mhz = grid.gaps_mhz * (np.abs(grid.freq_mhz - lines_mhz.mean()) < distances.max())
    if gaps_mhz.max() > reach_mhz(calibration, 3 * slack):
        return grid.freq_mhz[[np.argmax(gaps_mhz)]]
    return np.empty(0)


def with_temperature(fit: FieldEstimate, given: Calibration | None) -> FieldEstimate:
    """Count the change of temperature from the calibration given, not from one that was learnt."""
    change_k = error_k = math.nan
    if given:
        error_mhz = math.hypot(fit.d_error_mhz, given.d_error_mhz or given.d_spread_mhz)
        change_k, error_k = (fit.d_mhz - given.d_mhz) / D_MHZ_PER_K, error_mhz / abs(D_MHZ_PER_K)
    return replace(fit, temperature_change_k=change_k, temperature_change_error_k=error_k)


def may_be_one_axis(fit: FieldEstimate, grid: Grid, bias_mt: ArrayLike | None) -> bool:
    """Whether a field has just two resonances, as a single NV has, and is not the bias field."""
    expected = (
        bias_mt is not None and np.linalg.norm(np.subtract(fit.field_mt, bias_mt)) < NEAR_BIAS_MT
    )
    return bool(resonances_seen(fit, grid.freq_mhz) <= 2 and not expected)


def error_ut(result: RasterResult) -> float:
    """The largest error of the field, or that of one or two lines as a field; NaN if not ok."""
    if result.ok:
        return 1e3 * float(result.field_errors_mt.max())
    errors_mhz = result.lines.centre_errors_mhz
    if len(errors_mhz) == 2 and result.axis.ok and result.axis.projection_error_mt > 0:
        return 1e3 * result.axis.projection_error_mt
    if result.lines.ok and len(errors_mhz) <= MOST_FREE_LINES:
        return 1e3 * float(np.linalg.norm(errors_mhz)) / (len(errors_mhz) * GAMMA_MHZ_PER_MT)
    return math.nan


def is_outside(field_mt: np.ndarray, field_range: FieldRange | None) -> bool:
    """Whether a field, and all those with the same spectrum, lie clearly outside a range."""
    if field_range is None:
        return False
    return bool(field_range.distance_mt(images_mt(field_mt)).min() > RANGE_SLACK_MT)
