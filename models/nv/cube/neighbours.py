"""Among many pixels that are barely good enough, some look better than they are by chance."""

import numpy as np
from scipy.ndimage import correlate

from ..fitting.verdict import AMBIGUOUS, BLUR_MHZ, LARGEST_ERROR, NO_DATA, OK, UNCERTAIN

AROUND = np.array([[0, 1, 1, 1, 0], [1, 1, 0, 1, 1], [0, 1, 1, 1, 0]], np.float32)
# The `hard` and `dim` parts of benchmarks/cube.py set these. Among so many pixels, errors of
# several σ do occur. One whose lines would miss only at so many σ needs no neighbours.
SURE_SIGMAS, PRECISE_SIGMAS = 6.25, 2.5
# The neighbours' mean may be out by the first; a departure of the second from it is real.
NEIGHBOURS_SIGMAS, PROOF_SIGMAS = 2.75, 8.0
LEAST_PRECISE_SHARE = 0.25
# The `random` and `hard` parts of benchmarks/imaging.py set these.
FEWEST_LOST, JUMP_HALF_WIDTHS = 2, 2.0


def with_neighbours(
    verdict: np.ndarray, centres_mhz: np.ndarray, errors_mhz: np.ndarray, hwhm_mhz: np.ndarray
) -> np.ndarray:
    """The verdicts ``(y, x)``, once marginal pixels have been compared with those around them.

    Such a pixel is ok if its neighbours confirm its lines, or if its own data prove that they
    differ. No value is changed.
    """
    placed, miss_mhz = verdict == OK, np.maximum(LARGEST_ERROR * hwhm_mhz, BLUR_MHZ)
    sigmas = miss_mhz / errors_mhz.max(axis=0, initial=1e-9)
    marginal, precise = placed & (sigmas < SURE_SIGMAS), placed & (sigmas > PRECISE_SIGMAS)
    if not marginal.any():
        return verdict
    apart_mhz = _from_neighbours_mhz(centres_mhz, placed)
    doubts_mhz = NEIGHBOURS_SIGMAS * errors_mhz / np.sqrt(np.maximum(_around(placed), 1))
    confirmed = (apart_mhz + doubts_mhz < miss_mhz).all(axis=0)
    precise &= _around(precise) >= LEAST_PRECISE_SHARE * _around(verdict != NO_DATA)
    proven = precise & (apart_mhz > PROOF_SIGMAS * errors_mhz).any(axis=0)
    doubted = np.where(precise, AMBIGUOUS, UNCERTAIN).astype(verdict.dtype)
    return np.where(marginal & ~confirmed & ~proven, doubted, verdict)


def without_guesses(
    verdict: np.ndarray, centres_mhz: np.ndarray, hwhm_mhz: np.ndarray
) -> np.ndarray:
    """The verdicts, where the frequencies were chosen to suit the usual lines.

    Lines that lie elsewhere had few frames, which a false field may fit. So a pixel is not ok if
    some of its neighbours are lost, and its lines lie far from those of the others.
    """
    placed = verdict == OK
    is_beside_lost = placed & (_around(~placed & (verdict != NO_DATA)) >= FEWEST_LOST)
    if not is_beside_lost.any():
        return verdict
    far = _from_neighbours_mhz(centres_mhz, placed) > JUMP_HALF_WIDTHS * np.maximum(
        hwhm_mhz, BLUR_MHZ
    )
    return np.where(is_beside_lost & far.any(axis=0), AMBIGUOUS, verdict)


def _from_neighbours_mhz(centres_mhz: np.ndarray, placed: np.ndarray) -> np.ndarray:
    totals = np.array([_around(np.where(placed, line, 0)) for line in centres_mhz])
    return np.abs(centres_mhz - totals / np.maximum(_around(placed), 1))


def _around(values: np.ndarray) -> np.ndarray:
    return correlate(values.astype(np.float32), AROUND, mode="constant")
