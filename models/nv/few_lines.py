"""What one or two lines say when they fix no vector: the field along their axis, or D and E."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..formatting import Result, with_error
from ..results import Quantity
from ..spectrum import SpectrumFit
from .hamiltonian import GAMMA_MHZ_PER_MT, HYPERFINE_OFFSETS_MHZ
from .one_axis import D_ERROR_MHZ, D_LATITUDE_MHZ, STRAIN_REACH_MHZ, one_axis

# A bias that moves lines by less than this counts as zero field.
ZERO_FIELD_MHZ = 0.3
# The nitrogen's nucleus alone gives a doublet with such a half splitting: E is then within 3σ of 0.
HYPERFINE_MHZ = 1.4, 2.3


@dataclass(frozen=True)
class AxisEstimate(Result):
    """The size of the field along one NV axis, or else D and E; what is not determined is NaN.

    Attributes
    ----------
    projection_mt
        The size of the field along the axis.
    d_mhz
        The zero-field splitting, if the field is zero.
    e_mhz
        Half the splitting of a doublet about D. A weak stray field splits it just as strain does.
    """

    ok: bool
    reason: str
    projection_mt: Annotated[float, Quantity("B along the axis")] = np.nan
    projection_error_mt: float = np.nan
    d_mhz: Annotated[float, Quantity("D of the axis")] = np.nan
    d_error_mhz: float = np.nan
    e_mhz: Annotated[float, Quantity("E, if the field is zero")] = np.nan
    e_error_mhz: float = np.nan

    def summary(self) -> str:
        """One line, with units."""
        if not self.ok:
            return self.reason
        if np.isfinite(self.projection_mt):
            value = with_error(self.projection_mt, self.projection_error_mt)
            return f"B along the axis = {value} mT"
        d = f"D = {with_error(self.d_mhz, self.d_error_mhz)} MHz"
        if np.isnan(self.e_mhz):
            return d
        return f"{d}, E = {with_error(self.e_mhz, self.e_error_mhz)} MHz if the field is zero"


def estimate_axis(
    lines: SpectrumFit, swept_mhz: ArrayLike, d_mhz: float, bias_mt: ArrayLike | None
) -> AxisEstimate:
    """Interpret free lines, given the frequencies swept and what is known of D and of the field."""
    if not lines.ok:
        return AxisEstimate(False, lines.reason)
    centres_mhz, errors_mhz = lines.centres_mhz, lines.centre_errors_mhz
    if len(centres_mhz) > 2:
        return AxisEstimate(False, f"{len(centres_mhz)} lines are more than those of one axis")
    bias_mhz = np.nan if bias_mt is None else GAMMA_MHZ_PER_MT * np.linalg.norm(bias_mt)
    middle_mhz, half_split_mhz = float(centres_mhz.mean()), float(np.ptp(centres_mhz) / 2)
    error_mhz = float(np.linalg.norm(errors_mhz) / len(errors_mhz))
    if abs(middle_mhz - d_mhz) < 2 * D_LATITUDE_MHZ and half_split_mhz < STRAIN_REACH_MHZ:
        if half_split_mhz and not bias_mhz > ZERO_FIELD_MHZ:
            may_be_hyperfine = HYPERFINE_MHZ[0] < half_split_mhz < HYPERFINE_MHZ[1]
            e_error_mhz = max(error_mhz, may_be_hyperfine * half_split_mhz / 3)
            doublet = {"e_mhz": half_split_mhz, "e_error_mhz": e_error_mhz}
            return AxisEstimate(True, "", d_mhz=middle_mhz, d_error_mhz=error_mhz, **doublet)
        # A lone line near D could as well belong to an axis that lies across a strong field.
        if bias_mhz <= ZERO_FIELD_MHZ:
            return AxisEstimate(True, "", d_mhz=middle_mhz, d_error_mhz=error_mhz)
    width_mhz = lines.fwhm_mhz.max() + np.ptp(HYPERFINE_OFFSETS_MHZ[lines.hyperfine])
    if axis := one_axis(centres_mhz, swept_mhz, width_mhz, d_mhz, bias_mt):
        along = axis.projection_mt(centres_mhz, errors_mhz, D_ERROR_MHZ)
        return AxisEstimate(True, "", *map(float, along))
    what = "the two lines may be of different axes" if half_split_mhz else "one line fixes no field"
    return AxisEstimate(False, f"{what}: sweep both lines of an axis, or give a bias that fits")
