"""What all maps have in common."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage


def checked_length(length_um: ArrayLike | None, name: str) -> float:
    """A length that must be given, and positive."""
    if length_um is None:
        raise ValueError(f"{name} is not known: give it here, or in the rig file's [nv.camera]")
    length = np.asarray(length_um, float)
    if length.size != 1 or not 0 < length.item() < np.inf:
        raise ValueError(f"{name} must be a positive length, not {length_um}")
    return length.item()


def nearest_true(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many pixels away the nearest true one is, and its indices `(2, y, x)`."""
    return cast(tuple, ndimage.distance_transform_cdt(~mask, return_indices=True))
