"""Eight lines, each with its own width and height, on strained axes and a drifting baseline."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...jit import inner_kernel, kernel
from ..fitting.curve import place_axis, subtract_line
from ..fitting.points import SpectrumPoints
from ..hamiltonian import AXES, GAMMA_MHZ_PER_MT, HYPERFINE_OFFSETS_MHZ, Hyperfine

# The parameters in order, and how many of each. Heights and widths are logarithms: one for all
# lines, how the axes differ, how the upper lines differ from the lower (the antenna's response),
# and what is left for single lines.
GROUPS = {
    "field": 3,
    "d": 1,
    "strain": 3,
    "transverse_strain": 4,
    "height": 1,
    "axis_heights": 3,
    "height_tilt": 1,
    "line_heights": 3,
    "width": 1,
    "axis_widths": 3,
    "width_tilt": 1,
    "line_widths": 3,
    "share": 1,
    "level": 1,
    "slope": 1,
    "curvature": 1,
    "drift": 12,
}
_FIRST = dict(zip(GROUPS, np.cumsum([0, *GROUPS.values()]).tolist(), strict=False))
FIELD, D, STRAIN = _FIRST["field"], _FIRST["d"], _FIRST["strain"]
TRANSVERSE_STRAIN, HEIGHTS, WIDTHS = _FIRST["transverse_strain"], _FIRST["height"], _FIRST["width"]
SHARE, BASELINE, DRIFT = _FIRST["share"], _FIRST["level"], _FIRST["drift"]
POINTS_PER_DRIFT_TERM = 8
# Line k is the lower resonance of axis k, and line 7 - k its upper one. The columns of AXES sum
# to zero, so they span the ways in which four axes can differ.
_BY_AXIS = np.column_stack([np.ones(4), AXES])
PATTERNS = np.block([[_BY_AXIS, -_BY_AXIS], [_BY_AXIS[::-1], _BY_AXIS[::-1]]])
# The Lorentzian share is a tanh, which keeps it within this of a half. Any further, and a
# difference of two shapes would pass for structure within the lines.
SHARE_REACH = 0.7

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, bool]


@dataclass(frozen=True, eq=False)
class Model:
    """One way to read the points: as ``offset + scale * curve``, with peaks of about one."""

    points: SpectrumPoints
    offset: float
    scale: float
    hyperfine: Hyperfine
    derivative: bool

    @cached_property
    def signal(self) -> np.ndarray:
        return (self.points.signal - self.offset) / self.scale

    @cached_property
    def baseline_terms(self) -> np.ndarray:
        """A quadratic, then cosines that fall off as those of a slow drift do."""
        freq_mhz = self.points.freq_mhz
        swept = (freq_mhz - freq_mhz[0]) / (freq_mhz[-1] - freq_mhz[0])
        orders = np.arange(1, 1 + min(GROUPS["drift"], len(swept) // POINTS_PER_DRIFT_TERM))
        cosines = np.cos(np.pi * np.outer(orders, swept)) * drift_scales(len(orders))[:, None]
        return np.vstack([(2 * swept - 1) ** np.arange(3)[:, None], cosines])

    @cached_property
    def arrays(self) -> Arrays:
        """What ``evaluate`` takes."""
        offsets_mhz = np.array(HYPERFINE_OFFSETS_MHZ[self.hyperfine])
        return self.points.freq_mhz, self.signal, self.baseline_terms, offsets_mhz, self.derivative

    @property
    def size(self) -> int:
        """The number of parameters."""
        return BASELINE + len(self.baseline_terms)


def drift_scales(count: int) -> np.ndarray:
    """How large the first ``count`` cosines of a drift are, relative to each other."""
    return 1 / np.maximum(np.arange(1, count + 1) / 3, 1) ** 2


def per_line(values: np.ndarray, first: int) -> np.ndarray:
    """The eight ``HEIGHTS`` or ``WIDTHS``."""
    return np.exp(PATTERNS @ values[first : first + 8])


def from_per_line(sizes: np.ndarray) -> np.ndarray:
    """The reverse of ``per_line``."""
    return np.log(sizes) @ PATTERNS / np.sum(PATTERNS**2, axis=0)


def from_lorentz_share(share: float) -> float:
    """The reverse of ``lorentz_share``, for a share from 0 to 1."""
    return math.atanh((min(max(share, 0), 1) - 0.5) / SHARE_REACH)


@inner_kernel
def lorentz_share(values: np.ndarray) -> float:
    """The share that all the lines have."""
    return 0.5 + SHARE_REACH * math.tanh(values[SHARE])


@inner_kernel
def _place_lines(values: np.ndarray, centres_mhz: np.ndarray, gradients: np.ndarray) -> None:
    x, y, z = float(values[FIELD]), float(values[FIELD + 1]), float(values[FIELD + 2])
    for axis in range(4):
        d_mhz, upper = float(values[D]), 7 - axis
        for mode in range(3):
            d_mhz += AXES[axis, mode] * values[STRAIN + mode]
        place_axis(axis, x, y, z, d_mhz, centres_mhz, gradients)
        # Strain across an axis adds to what the field across it does, b⊥²/2D, and the sum parts
        # the lines in quadrature with the field along it. The 1 MHz stands for E itself.
        along = AXES[axis, 0] * x + AXES[axis, 1] * y + AXES[axis, 2] * z
        across_mhz = GAMMA_MHZ_PER_MT**2 * (x * x + y * y + z * z - along**2) / (2 * d_mhz) + 1
        lever = across_mhz / math.hypot(across_mhz, GAMMA_MHZ_PER_MT * along)
        for line, sign in ((axis, -1), (upper, 1)):
            centres_mhz[line] += sign * lever * values[TRANSVERSE_STRAIN + axis]
            gradients[line, TRANSVERSE_STRAIN + axis] = sign * lever
            for mode in range(3):
                gradients[line, STRAIN + mode] = gradients[line, D] * AXES[axis, mode]


@inner_kernel
def add_row(total: np.ndarray, factor: float, row: np.ndarray) -> None:
    """Add ``factor * row`` to ``total``."""
    if factor:
        for point in range(len(row)):
            total[point] += factor * row[point]


@kernel
def evaluate(
    arrays: Arrays, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The residual and the Jacobian ``(parameter, point)``; the centres and their gradients."""
    freq_mhz, signal, baseline_terms, offsets_mhz, derivative = arrays
    centres_mhz, gradients = np.empty(8), np.zeros((8, HEIGHTS))
    _place_lines(values, centres_mhz, gradients)
    residual, jacobian = signal.copy(), np.zeros((len(values), len(signal)))
    for term in range(len(baseline_terms)):
        add_row(jacobian[BASELINE + term], 1.0, baseline_terms[term])
        add_row(residual, -float(values[BASELINE + term]), baseline_terms[term])
    share, rows = lorentz_share(values), np.zeros((4, len(signal)))
    by, points = (rows[0], rows[1], rows[2], rows[3]), (freq_mhz, np.ones(len(signal)))
    for line in range(8):
        log_height = log_width = rows[2] = 0.0
        for pattern in range(8):
            log_height += PATTERNS[line, pattern] * values[HEIGHTS + pattern]
            log_width += PATTERNS[line, pattern] * values[WIDTHS + pattern]
        height = math.exp(log_height)
        shape = centres_mhz[line], math.exp(log_width), height, share
        subtract_line(points, shape, offsets_mhz, derivative, by, residual)
        for position in range(HEIGHTS):
            add_row(jacobian[position], gradients[line, position], by[0])
        for pattern in range(8):
            add_row(jacobian[HEIGHTS + pattern], height * PATTERNS[line, pattern], by[1])
            add_row(jacobian[WIDTHS + pattern], PATTERNS[line, pattern], by[2])
    add_row(jacobian[SHARE], SHARE_REACH - (share - 0.5) ** 2 / SHARE_REACH, by[3])
    return residual, jacobian, centres_mhz, gradients
