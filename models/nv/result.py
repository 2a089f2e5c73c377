"""The answer to "what field gave this spectrum?"."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..formatting import Result, with_error, with_errors
from ..results import HIDDEN, HIDDEN_SIGNAL, Quantity
from .hamiltonian import D_MHZ, D_MHZ_PER_K, Hyperfine
from .orientation import LAB_FIELD, lab_summary
from .spectra import sum_of_lines
from .symmetry import STATEMENTS, Symmetry


def _unknown_vector() -> np.ndarray:
    return np.full(3, np.nan)


@dataclass(frozen=True, eq=False)
class FieldEstimate(Result):
    """A vector field and the eight lines it gives; only a best guess unless ``ok``.

    Attributes
    ----------
    field_mt
        The field in the crystal's frame.
    field_covariance_mt2
        The covariance of its components.
    symmetry
        The rule that chose `field_mt` among the 48 fields with this spectrum.
    d_mhz
        The zero-field splitting, as the mean over the four axes.
    centres_mhz
        The eight lines, in rising order.
    contrasts
        Their heights, in the signal's unit. Dips are negative.
    hwhm_mhz
        The geometric mean of their half widths.
    lorentz_share
        1 for a Lorentzian line, and 0 for a Gaussian one.
    hyperfine
        "none", "14N" or "15N".
    baseline
        The signal without its lines, at 2870 MHz.
    slope_per_mhz
        The baseline's slope there.
    noise
        The standard deviation of one point, in the signal's unit.
    curvature_per_mhz2
        The baseline's quadratic term.
    width_ratios
        Each line's half width over `hwhm_mhz`.
    strain_mhz
        What each of `hamiltonian.AXES` adds to D, given `field_mt`.
    derivative
        Whether the lines are a lock-in's: the slopes, per half width, of lines of those contrasts.
    temperature_change_k
        The change since the calibration; NaN without one.
    drift
        The sizes of the cosines that `baseline_at` adds to its quadratic.
    swept_mhz
        The ends of the sweep, which those cosines span.
    lab_field_mt
        The field in the laboratory's frame. It is NaN unless a plan's rig knows the diamond's
        orientation, and the order and signs are resolved.
    fwhm_error_mhz
        The error of `fwhm_mhz`.
    """

    ok: bool
    reason: str
    field_mt: Annotated[np.ndarray, Quantity(("Bx", "By", "Bz"))]
    field_covariance_mt2: Annotated[np.ndarray, HIDDEN]
    symmetry: Annotated[Symmetry, HIDDEN]
    d_mhz: Annotated[float, Quantity("D")]
    d_error_mhz: float
    centres_mhz: Annotated[np.ndarray, Quantity("line centres")]
    centre_errors_mhz: np.ndarray
    contrasts: Annotated[np.ndarray, HIDDEN_SIGNAL]
    hwhm_mhz: Annotated[float, HIDDEN]
    lorentz_share: Annotated[float, HIDDEN]
    hyperfine: Annotated[Hyperfine, HIDDEN]
    baseline: Annotated[float, HIDDEN_SIGNAL]
    slope_per_mhz: Annotated[float, Quantity(unit="{signal}/MHz", show=False)]
    noise: Annotated[float, HIDDEN_SIGNAL]
    curvature_per_mhz2: Annotated[float, Quantity(unit="{signal}/MHz²", show=False)] = 0.0
    width_ratios: Annotated[np.ndarray, HIDDEN] = field(default_factory=lambda: np.ones(8))
    strain_mhz: Annotated[np.ndarray, HIDDEN] = field(default_factory=lambda: np.zeros(4))
    strain_errors_mhz: np.ndarray = field(default_factory=lambda: np.full(4, np.nan))
    derivative: Annotated[bool, HIDDEN] = False
    temperature_change_k: Annotated[float, Quantity("ΔT", "K")] = np.nan
    temperature_change_error_k: float = np.nan
    drift: Annotated[np.ndarray, HIDDEN_SIGNAL] = field(default_factory=lambda: np.zeros(1))
    swept_mhz: Annotated[np.ndarray, HIDDEN] = field(default_factory=lambda: np.array([0.0, 1.0]))
    lab_field_mt: Annotated[np.ndarray, LAB_FIELD] = field(default_factory=_unknown_vector)
    lab_field_errors_mt: np.ndarray = field(default_factory=_unknown_vector)
    fwhm_error_mhz: float = np.nan

    @property
    def fwhm_mhz(self) -> Annotated[float, Quantity("FWHM", after="hwhm_mhz")]:
        """The lines' typical full width, which is twice `hwhm_mhz`."""
        return 2 * self.hwhm_mhz

    @property
    def hwhms_mhz(self) -> Annotated[np.ndarray, HIDDEN]:
        """The half width of each line at `centres_mhz`."""
        return self.hwhm_mhz * self.width_ratios

    @property
    def field_errors_mt(self) -> Annotated[np.ndarray, HIDDEN]:
        """The error of each component."""
        return np.sqrt(np.diag(self.field_covariance_mt2))

    @property
    def magnitude_mt(self) -> Annotated[float, Quantity("|B|")]:
        """`|B|`, which no symmetry changes."""
        return float(np.linalg.norm(self.field_mt))

    @property
    def magnitude_error_mt(self) -> Annotated[float, HIDDEN]:
        """The error of `|B|`."""
        direction = self.field_mt / max(self.magnitude_mt, 1e-12)
        return float(np.sqrt(direction @ self.field_covariance_mt2 @ direction))

    @property
    def components(self) -> Annotated[str, Quantity()]:
        """Which of the equivalent fields `field_mt` is, in words."""
        return STATEMENTS[self.symmetry]

    def temperature_change_since(self, reference: "FieldEstimate") -> tuple[float, float]:
        """How much warmer the diamond is than it was, by the fall in D.

        Parameters
        ----------
        reference
            An estimate at the same spot of the same diamond: strain moves D as much as warmth.

        Returns
        -------
        tuple of float
            The change and its error, in K; NaN unless both estimates are ok.
        """
        if not (self.ok and reference.ok):
            return np.nan, np.nan
        error_mhz = np.hypot(self.d_error_mhz, reference.d_error_mhz)
        return (self.d_mhz - reference.d_mhz) / D_MHZ_PER_K, float(error_mhz / -D_MHZ_PER_K)

    def spectrum(self, freq_mhz: ArrayLike) -> np.ndarray:
        """The fitted curve.

        Parameters
        ----------
        freq_mhz
            Any frequencies.

        Returns
        -------
        numpy.ndarray
            In the signal's unit.
        """
        shape = self.hwhms_mhz, self.lorentz_share, self.hyperfine, self.derivative
        lines = sum_of_lines(freq_mhz, self.centres_mhz, self.contrasts, *shape)
        return lines + self.baseline_at(freq_mhz)

    def baseline_at(self, freq_mhz: ArrayLike) -> np.ndarray:
        """The fitted curve without its lines.

        Parameters
        ----------
        freq_mhz
            Any frequencies.

        Returns
        -------
        numpy.ndarray
            In the signal's unit.
        """
        detuning = np.asarray(freq_mhz) - D_MHZ
        bend = detuning * (self.slope_per_mhz + detuning * self.curvature_per_mhz2)
        phase = np.interp(np.asarray(freq_mhz, dtype=float), self.swept_mhz, (0, np.pi))
        cosines = np.cos(np.multiply.outer(phase, np.arange(1, len(self.drift) + 1)))
        return self.baseline + bend + cosines @ self.drift

    def summary(self) -> str:
        """One line, with units."""
        if not self.ok:
            return f"no trustworthy field: {self.reason}"
        components = with_errors(self.field_mt, self.field_errors_mt)
        change_k, error_k = self.temperature_change_k, self.temperature_change_error_k
        warming = f", ΔT = {with_error(change_k, error_k)} K" if np.isfinite(change_k) else ""
        return (
            f"|B| = {with_error(self.magnitude_mt, self.magnitude_error_mt)} mT, "
            f"{lab_summary(self.lab_field_mt, self.lab_field_errors_mt)}"
            f"B = ({components}) mT ({self.components}), "
            f"D = {with_error(self.d_mhz, self.d_error_mhz)} MHz{warming}"
        )
