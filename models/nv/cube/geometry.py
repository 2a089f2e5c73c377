"""Where a cube's pixels and its crystal lie in the laboratory."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from ...pixels import checked_length
from ..hamiltonian import AXES, resonances_mhz
from ..one_axis import BIAS_REACH_MHZ, D_LATITUDE_MHZ
from ..orientation import rotation_to_lab


@dataclass(frozen=True, eq=False)
class Geometry:
    """Columns are the laboratory's +x, rows +y, and the sensors lie above the sample.

    Whatever is unknown is None. `orientation` takes the crystal's frame to the laboratory's.
    `bias_mt` is in the crystal's frame, and so is `axis`, along which `projection_mt` lies.
    """

    pixel_um: float | None = None
    standoff_um: float | None = None
    orientation: Any = None
    bias_mt: Any = None
    axis: Any = None

    def __post_init__(self) -> None:
        for name in ("pixel_um", "standoff_um"):
            if getattr(self, name) is not None:
                checked_length(getattr(self, name), name)
        if self.orientation is not None:
            object.__setattr__(self, "orientation", rotation_to_lab(self.orientation))

    @classmethod
    def from_attributes(cls, stored: Mapping[str, Any]) -> Self:
        """From a file's attributes, which may hold none of it."""
        known = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
        for name, value in known.items():
            known[name] = value.reshape(3, 3) if name == "orientation" else np.squeeze(value)[()]
        return cls(**known)

    def attributes(self) -> dict[str, Any]:
        """What is known, in the form that netCDF holds."""
        known = {name: value for name, value in vars(self).items() if value is not None}
        return {name: np.ravel(value) if np.ndim(value) else value for name, value in known.items()}


def axis_of_lines(
    centres_mhz: np.ndarray, bias_mt: np.ndarray | None, d_mhz: float
) -> np.ndarray | None:
    """The one axis that the bias gives these lines to, pointing along the bias."""
    if bias_mt is None:
        return None
    misses_mhz = np.abs(resonances_mhz(bias_mt, d_mhz) - centres_mhz[:, None, None])
    misses_mhz = misses_mhz.min(axis=2).max(axis=0)
    best, second = np.argsort(misses_mhz)[:2]
    if misses_mhz[best] > min(BIAS_REACH_MHZ, misses_mhz[second] - D_LATITUDE_MHZ):
        return None
    return AXES[best] * np.sign(AXES[best] @ bias_mt)
