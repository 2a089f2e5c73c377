"""What all maps have in common."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

# From an atom to a metre. Anything else is in another unit.
SHORTEST_UM, LONGEST_UM = 1e-4, 1e6


def checked_length(length_um: ArrayLike | None, name: str) -> float:
    """A length that must be given, in µm."""
    if length_um is None:
        raise ValueError(f"{name} is not known: give it, or for runs put it in [nv.camera]")
    length = np.asarray(length_um, float)
    if length.size != 1 or not SHORTEST_UM <= length.item() <= LONGEST_UM:
        raise ValueError(f"{name} must be from 0.1 nm to 1 m, not {length_um}: is it in µm?")
    return length.item()


def nearest_true(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many pixels away the nearest true one is, and its indices `(2, y, x)`."""
    return cast(tuple, ndimage.distance_transform_cdt(~mask, return_indices=True))
