"""How the diamond lies in the laboratory."""

import numpy as np
from numpy.typing import ArrayLike

from ..formatting import with_errors
from ..results import Quantity

LAB_FIELD = Quantity(("laboratory Bx", "laboratory By", "laboratory Bz"))
#: The laboratory's x, y and z as directions of the crystal; z is the plate's normal.
PLATES = {
    "100": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "110": ((0, 0, 1), (1, -1, 0), (1, 1, 0)),
    "111": ((1, -1, 0), (1, 1, -2), (1, 1, 1)),
}
# Rows that were typed with two decimals are this far from square.
_LARGEST_COSINE = 0.02


def rotation_to_lab(orientation: str | ArrayLike) -> np.ndarray:
    """The matrix that takes a vector from the crystal's frame to the laboratory's.

    Parameters
    ----------
    orientation
        A plate, "100", "110" or "111", or three rows: the laboratory's x, y and z as directions
        of the crystal, of any length. The matrix itself is such rows.

    Returns
    -------
    numpy.ndarray
        Orthonormal, `(3, 3)`: `lab = rotation @ crystal`.
    """
    refusal = ValueError(
        f"orientation must be a plate ({', '.join(map(repr, PLATES))}) or three perpendicular "
        f"directions of the crystal, for the laboratory's x, y and z, not {orientation!r}"
    )
    given = PLATES.get(orientation.strip("()")) if isinstance(orientation, str) else orientation
    try:
        rows = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise refusal from None
    if rows.shape != (3, 3) or not (np.isfinite(rows).all() and rows.any(axis=1).all()):
        raise refusal
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    if np.abs(rows @ rows.T - np.eye(3)).max() > _LARGEST_COSINE:
        raise refusal
    return nearest_orthonormal(rows)


def nearest_orthonormal(matrices: np.ndarray) -> np.ndarray:
    """The orthonormal matrices `(..., 3, 3)` that differ least from these."""
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def lab_summary(lab_mt: np.ndarray, errors_mt: np.ndarray) -> str:
    """What a summary puts before the crystal's components: nothing, if these are not known."""
    if np.isnan(lab_mt).any():
        return ""
    return f"B = ({with_errors(lab_mt, errors_mt)}) mT in the laboratory; in the crystal "
