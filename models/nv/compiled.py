"""The Hamiltonian and the line shape, in the forms that other kernels call."""

import numpy as np

from ..jit import kernel
from .hamiltonian import AXES, axis_resonances_mhz

axis_resonances = kernel(axis_resonances_mhz)

ONE = np.float32(1)
LN2 = np.float32(np.log(2))


@kernel
def fill_resonances(
    bx_mt: float, by_mt: float, bz_mt: float, d_mhz: float, out: np.ndarray
) -> None:
    """Write the eight resonances to ``out``: lower and upper of the first axis, and so on."""
    total = bx_mt * bx_mt + by_mt * by_mt + bz_mt * bz_mt
    for axis in range(4):
        along = AXES[axis, 0] * bx_mt + AXES[axis, 1] * by_mt + AXES[axis, 2] * bz_mt
        out[2 * axis], out[2 * axis + 1] = axis_resonances(total, along * along, d_mhz)


@kernel
def gaussian(squared: np.float32) -> np.float32:
    """2 ** -squared to within 1e-5, in plain arithmetic: a call to exp stops a loop vectorising."""
    x = min(squared, np.float32(23)) * np.float32(-LN2 / 16)
    root = ONE + x * (
        ONE + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24)))
    )
    root *= root
    root *= root
    root *= root
    return root * root


@kernel
def profile(half_widths: np.float32, lorentz_share: np.float32) -> np.float32:
    """``pseudo_voigt`` in single precision, at a detuning given in half widths."""
    squared = half_widths * half_widths
    return lorentz_share / (ONE + squared) + (ONE - lorentz_share) * gaussian(squared)
