"""What is known once the lines are found: one Gaussian, and the points that shrink it fastest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..spectrum import SpectrumFit
from .calibration import Calibration
from .hamiltonian import AXES, GAMMA_MHZ_PER_MT, Hyperfine, resonances_mhz
from .result import FieldEstimate
from .seen_lines import line_heights
from .spectra import sum_of_lines

# The parameters: these two, each line's height and log width, and then what places the lines. That
# is their centres, or for eight lines the strain, the field and D. Those are in the order of their
# axes, so they keep their identity as they cross.
BASELINE, SHARE = 0, 1
STRAIN, FIELD, SPLITTING = slice(-7, -4), slice(-4, -1), -1
# An antenna drives the four axes unequally, so their lines are broadened unequally.
UNEVEN_WIDTHS = 0.1
# The correlation between lines: the two of one axis are much alike.
ALIKE = [[1, 0.6], [0.6, 1]]
STRAIN_SPREAD_MHZ = 0.2
# A few dozen points fix the rig's lines only this well.
ROUGH_SPREADS = {"contrast_spread": 0.25, "hwhm_spread": 0.2, "d_spread_mhz": 1.0}
# What an error in each of the field's components, and in D, adds to a line's variance in MHz².
IMPORTANCE = np.array([*[GAMMA_MHZ_PER_MT**2 / 3] * 3, 1.0])
STEP = 1e-5

Curve = Callable[[np.ndarray], np.ndarray]


def lines_and_gradients(
    field_mt: np.ndarray, d_mhz: float, strain_mhz: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The lines ``(..., 8)`` of fields ``(..., 3)``, axis by axis, and their slopes in MHz/mT."""
    nudged = field_mt[..., None, :] + STEP * np.eye(4, 3, -1)
    lines = resonances_mhz(nudged, d_mhz, strain_mhz).reshape(*nudged.shape[:-1], 8)
    slopes = (lines[..., 1:, :] - lines[..., :1, :]) / STEP
    return lines[..., 0, :], np.swapaxes(slopes, -1, -2)


def outline(fit: FieldEstimate | SpectrumFit) -> tuple[Curve, Curve, np.ndarray]:
    """Of either kind of fit: its curve, that without its lines, and their half widths."""
    if isinstance(fit, FieldEstimate):
        return fit.spectrum, fit.baseline_at, fit.hwhms_mhz
    return fit.curve, fit.baseline, fit.fwhm_mhz / 2


def _by_axis(rising: np.ndarray, field_mt: np.ndarray, d_mhz: float) -> np.ndarray:
    """Rows for the eight lines from the lowest up, put in the order of their axes."""
    return rising[np.argsort(np.argsort(resonances_mhz(field_mt, d_mhz).ravel()))]


def _covariance(
    heights: np.ndarray, baseline: float, height: float, hwhm: float, places: np.ndarray
) -> np.ndarray:
    """From the spread of each kind of parameter; those of heights and widths are fractions."""
    count = len(heights)
    alike = np.kron(np.eye(count), ALIKE)[:count, :count]
    sizes = np.copysign(np.maximum(np.abs(heights), 0.3 * np.abs(heights).mean()), heights)
    whole = np.diag(np.r_[baseline, hwhm, np.zeros(2 * count), places] ** 2)
    whole[2:, 2:][:count, :count] = height**2 * np.outer(sizes, sizes) * (0.5 + alike)
    whole[2 + count :, 2 + count :][:count, :count] = hwhm**2 + UNEVEN_WIDTHS**2 * alike
    return whole


@dataclass(frozen=True, eq=False)
class Belief:
    """The baseline and the lines' heights, shapes and places, with their covariance."""

    values: np.ndarray
    covariance: np.ndarray
    lines: int
    hyperfine: Hyperfine
    derivative: bool = False

    @classmethod
    def around(cls, field_mt: np.ndarray, d_mhz: float, calibration: Calibration) -> Self:
        """A calibration's lines, at a field known to about a line width."""
        rising = np.c_[calibration.contrasts, calibration.width_ratios] * (1, calibration.hwhm_mhz)
        heights, hwhms_mhz = _by_axis(rising, field_mt, d_mhz).T
        width_mt = calibration.hwhm_mhz / GAMMA_MHZ_PER_MT
        places = np.repeat([STRAIN_SPREAD_MHZ, width_mt, calibration.d_spread_mhz], (3, 3, 1))
        level = float(np.hypot(calibration.baseline_spread, 0.1 * calibration.noise))
        spreads = level, calibration.contrast_spread, calibration.hwhm_spread
        covariance = _covariance(heights, *spreads, places)
        shape = calibration.baseline, calibration.lorentz_share, heights, np.log(hwhms_mhz)
        values = np.r_[*shape, np.zeros(3), field_mt, d_mhz]
        return cls(values, covariance, 8, calibration.hyperfine)

    @classmethod
    def of(cls, fit: FieldEstimate | SpectrumFit, hwhm_spread: float, strain_mhz: float) -> Self:
        """A field's eight lines, or free ones. Their places are left with no spread."""
        if isinstance(fit, FieldEstimate):
            rising = np.c_[fit.contrasts, fit.hwhms_mhz]
            heights, hwhms_mhz = _by_axis(rising, fit.field_mt, fit.d_mhz).T
            places = np.r_[0.75 * fit.strain_mhz @ AXES, fit.field_mt, fit.d_mhz]
            derivative, unsure = fit.derivative, np.repeat([strain_mhz, 0], (3, 4))
        else:
            heights, hwhms_mhz, places = line_heights(fit), fit.fwhm_mhz / 2, fit.centres_mhz
            derivative, unsure = fit.kind == "derivative", 0 * places
        level = outline(fit)[1](fit.centres_mhz).mean()
        values = np.r_[level, fit.lorentz_share, heights, np.log(hwhms_mhz), places]
        spreads = fit.noise / 2**0.5, ROUGH_SPREADS["contrast_spread"], hwhm_spread
        covariance = _covariance(heights, *spreads, unsure)
        return cls(values, covariance, len(heights), fit.hyperfine, derivative)

    @property
    def has_field(self) -> bool:
        """Whether a field places the lines, or each lies where it likes."""
        return len(self.values) != 2 + 3 * self.lines

    @property
    def heights(self) -> slice:
        return slice(2, 2 + self.lines)

    @property
    def log_hwhms(self) -> slice:
        return slice(2 + self.lines, 2 + 2 * self.lines)

    @property
    def hwhm_mhz(self) -> float:
        """The lines' mean half width."""
        return float(np.exp(self.values[self.log_hwhms]).mean())

    @property
    def positions(self) -> slice:
        """The field and D, or else the centres."""
        return slice(-4 if self.has_field else -self.lines, None)

    def line_errors_mhz(self) -> np.ndarray:
        """The 1σ errors of the centres."""
        gradients = self.lines_mhz[1]
        placing = self.covariance[-gradients.shape[1] :, -gradients.shape[1] :]
        return np.sqrt(np.sum(gradients @ placing * gradients, axis=1))

    @cached_property
    def lines_mhz(self) -> tuple[np.ndarray, np.ndarray]:
        """The centres, and their derivatives ``(line, parameter)`` by all that places them."""
        values = self.values
        if not self.has_field:
            return values[self.positions], np.eye(self.lines)
        lines, by_field = lines_and_gradients(
            values[FIELD], values[SPLITTING], AXES @ values[STRAIN]
        )
        return lines, np.column_stack([AXES.repeat(2, axis=0), by_field, np.ones(8)])

    def linearise(self, freq_mhz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expected signal, and its derivatives ``(frequency, parameter)``."""
        values, heights = self.values, self.values[self.heights]
        lines_mhz, gradients = self.lines_mhz
        nudges = STEP * np.eye(4)[..., None, None]
        line, *nudged = sum_of_lines(
            freq_mhz,
            lines_mhz[:, None] + nudges[1],
            1.0,
            np.exp(values[self.log_hwhms, None] + nudges[2]),
            values[SHARE] + nudges[3],
            self.hyperfine,
            self.derivative,
        )
        by_centre, by_width, by_share = heights[:, None] * (nudged - line) / STEP
        rows = np.ones(len(freq_mhz)), by_share.sum(axis=0), line, by_width, gradients.T @ by_centre
        return values[BASELINE] + heights @ line, np.vstack(rows).T

    def knowing(self, scaled_jacobian: np.ndarray) -> Self:
        """The same values, known as well as points with these derivatives (in σ) allow."""
        gained = np.eye(len(self.values)) + self.covariance @ (scaled_jacobian.T @ scaled_jacobian)
        covariance = np.linalg.solve(gained, self.covariance)
        return replace(self, covariance=(covariance + covariance.T) / 2)

    def best_points(self, scaled_jacobian: np.ndarray, count: int, repeat: bool) -> list[int]:
        """The rows to measure, each the one that then most reduces the error of the lines.

        Heights and widths are uncertain too, which is what spreads the points over both flanks.
        """
        shared = scaled_jacobian @ self.covariance
        chosen: list[int] = []
        for _ in range(count):
            variance = 1 + np.einsum("fp,fp->f", shared, scaled_jacobian)
            gain = shared[:, self.positions] ** 2 @ IMPORTANCE / variance
            if not repeat:
                gain[chosen] = -1
            chosen.append(best := int(np.argmax(gain)))
            shared -= np.outer(shared @ scaled_jacobian[best], shared[best] / variance[best])
        return chosen
