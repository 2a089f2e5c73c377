"""What the kernels work on. They allocate nothing, so every array is made here."""

from typing import NamedTuple

import numpy as np

from ..hamiltonian import D_MHZ

# A parameter vector holds these, then each line's height, then the positions: the field (mT) and
# D (MHz), or else a free centre for each line. Positions come last so that their covariance can
# be read from the corner of the Cholesky factor. A field's may go on with the strain, whose
# projection on each axis adds to its D. An uneven model ends with what each line adds to LOG_HWHM.
LOG_HWHM, SHARE, BASELINE, SLOPE, CURVATURE, HEIGHTS = range(6)
MAX_LINES = 8
FIELD = HEIGHTS + MAX_LINES
SPLITTING = FIELD + 3
STRAIN = SPLITTING + 1
MAX_POSITIONS = 2 * MAX_LINES
MAX_PARAMETERS = HEIGHTS + MAX_LINES + MAX_POSITIONS

# Rows are padded to this many points and start on a cache line, so loops run as whole vectors.
PADDING = 64
# The normal equations are summed in square blocks of this many rows.
BLOCK = 3
ROWS = MAX_PARAMETERS + BLOCK

MAX_PEAKS = 10
MAX_CELLS = 4096
MAX_CANDIDATES = 2048
STRENGTHS = 24
CANDIDATE_HEIGHT, CANDIDATE_GAIN = 4, 5


class Sweep(NamedTuple):
    """One spectrum in rising frequency; the padding, and any point to ignore, weighs nothing."""

    detuning_mhz: np.ndarray  # from D_MHZ, which keeps single precision exact enough
    ramp: np.ndarray  # -1 to 1 across the sweep, for the baseline
    signal: np.ndarray
    weight: np.ndarray  # in proportion to 1/σ
    points: int


class Model(NamedTuple):
    """The lines to fit, and what is believed of them beforehand."""

    lines: int
    from_field: bool  # whether the Hamiltonian places the lines
    offsets_mhz: np.ndarray  # of the hyperfine components
    mean: np.ndarray
    precision: np.ndarray
    height_precision: np.ndarray  # a matrix on the heights over their mean
    fitted: float  # about how many parameters the data, not the priors, decide
    noise_variance: float  # expected of a point of weight one
    noise_points: float  # how many points that expectation is worth
    caution: float = 1.0  # how many points count as one, where the model is not quite right
    # Held fixed: each line's width over the fitted one, and what strain adds to each axis's D.
    width_ratios: np.ndarray = np.ones(MAX_LINES)
    strain_mhz: np.ndarray = np.zeros(4)
    uneven: bool = False  # whether each line's own width is fitted too
    derivative: bool = False  # whether the lines are a lock-in's: slopes per half width


class Workspace(NamedTuple):
    """Scratch arrays of one thread, which describe the latest fit when it ends."""

    rows: np.ndarray  # the weighted Jacobian, a row per parameter, then the residual
    shifts: np.ndarray  # derivative of the curve by each line's centre
    centres_mhz: np.ndarray
    gradients: np.ndarray  # of each centre by each position parameter
    products: np.ndarray  # of the rows with each other
    normal: np.ndarray  # the normal matrix, with the right-hand side as its last row
    factor: np.ndarray
    step: np.ndarray
    trial: np.ndarray
    covariance: np.ndarray  # of the positions
    errors_mhz: np.ndarray
    unexplained: np.ndarray  # the signal less its baseline, and less the peaks found so far
    cells: np.ndarray  # gain and height of a peak tried at each step across the sweep
    peaks: np.ndarray  # centre (MHz) and height of each, strongest first
    projections_mt: np.ndarray  # that each peak implies, at a series of field strengths
    candidates: np.ndarray  # field (mT), D (MHz), line height and gain


def make_sweep(
    freq_mhz: np.ndarray, signal: np.ndarray | float, weight: np.ndarray | float
) -> Sweep:
    """Pack points that are already sorted and scaled."""
    points = len(freq_mhz)
    rows = aligned_rows(4, points)
    rows[0, :points] = freq_mhz - D_MHZ
    rows[0, points:] = rows[0, points - 1]
    rows[1, :points] = 2 * (freq_mhz - freq_mhz[0]) / (freq_mhz[-1] - freq_mhz[0]) - 1
    rows[2, :points] = signal
    rows[3, :points] = weight
    return Sweep(rows[0], rows[1], rows[2], rows[3], points)


def make_workspace(points: int) -> Workspace:
    """Room to fit any model to a sweep of this many points."""
    rows = aligned_rows(ROWS + MAX_LINES + 1, points)
    return Workspace(
        rows=rows[:ROWS],
        shifts=rows[ROWS:-1],
        centres_mhz=np.zeros(MAX_LINES),
        gradients=np.zeros((MAX_LINES, MAX_POSITIONS)),
        products=np.zeros((ROWS, ROWS), np.float32),
        normal=np.zeros((ROWS, ROWS)),
        factor=np.zeros((ROWS, ROWS)),
        step=np.zeros(ROWS),
        trial=np.zeros(MAX_PARAMETERS),
        covariance=np.zeros((MAX_POSITIONS, MAX_POSITIONS)),
        errors_mhz=np.zeros(MAX_LINES),
        unexplained=rows[-1],
        cells=np.empty((2, MAX_CELLS), np.float32),
        peaks=np.zeros((MAX_PEAKS, 2)),
        projections_mt=np.empty((MAX_PEAKS, STRENGTHS)),
        candidates=np.empty((MAX_CANDIDATES, 6)),
    )


def aligned_rows(count: int, points: int) -> np.ndarray:
    """Single-precision zeros ``(count, padded points)`` that start on a 64-byte boundary."""
    length = -(-points // PADDING) * PADDING
    block = np.zeros(count * length + 16, np.float32)
    start = -block.ctypes.data % 64 // 4
    return block[start : start + count * length].reshape(count, length)
