"""A single-beam SERF cell as one uniform zone, in its steady state."""

from dataclasses import dataclass
from math import nan, pi, sqrt

import numpy as np
import scipy
from numpy.typing import ArrayLike

from .alkali import ALKALIS, N2_MASS_U, Alkali, Species, density_per_cm3
from .alkali import GAMMA_E_RAD_PER_S_NT as GAMMA_E
from .modulation import modulation_for
from .null import half_width_ratio

MIN_PEAK_V = 0.01  # a smaller Hanle peak counts as no resonance
PHOTODIODE_A_PER_MW = 0.6e-3
_PI_RE_C_CM2_GHZ = 0.02654e-9


def transmitted(clear_v: ArrayLike, optical_depth: ArrayLike, pz: ArrayLike) -> np.ndarray:
    """Beer's law for atoms that absorb nothing once they are fully polarised along the beam."""
    return np.multiply(clear_v, np.exp(np.multiply(optical_depth, np.subtract(pz, 1))))


@dataclass(frozen=True)
class Vapour:
    """The atoms at one temperature and one setting of the laser. Rates are in 1/s."""

    pumping: float
    relaxation: float  # in the dark
    exchange: float
    optical_depth: float  # as if unpolarised
    clear_v: float  # the photodiode with nothing absorbed
    alkali: Alkali

    @property
    def polarisation(self) -> float:
        """At zero field."""
        return self.pumping / (self.pumping + self.relaxation)

    @property
    def slowing_down(self) -> float:
        """The nuclear slowing-down factor q, at zero field."""
        return self.alkali.slowing_down(self.polarisation)

    @property
    def hwhm_nt(self) -> float:
        """Γ, the half width at half height of the transmission peak."""
        depth = self.optical_depth * self.polarisation
        return (self.pumping + self.relaxation) / GAMMA_E * half_width_ratio(depth)

    @property
    def peak_v(self) -> float:
        """The height of the transmission peak."""
        return float(self.volts(self.polarisation) - self.volts(0.0))

    def volts(self, pz: ArrayLike) -> np.ndarray:
        """The photodiode's voltage for a polarisation along the beam."""
        return transmitted(self.clear_v, self.optical_depth, pz)

    def total_rate(self, modulation_nt: float) -> float:
        """Pumping and relaxation, with the spin exchange that a modulation's peak field revives."""
        q, least_q = self.slowing_down, self.alkali.slowing_down(1)
        slow = (GAMMA_E * modulation_nt / q) ** 2 * (q**2 - least_q**2) / (4 * self.exchange)
        in_high_field = self.alkali.exchange_share * self.exchange
        return self.pumping + self.relaxation + q * slow / (1 + slow / in_high_field)

    def modulated_volts(self, by_nt: float, peak_nt: float, freq_hz: float) -> np.ndarray:
        """One cycle of the photodiode's voltage in the field By + peak × sin, as 64 samples."""
        q_omega = self.slowing_down * 2 * pi * freq_hz
        beta = GAMMA_E * peak_nt / q_omega
        order = np.arange(-int(beta) - 10, int(beta) + 11)
        # The series is written for a cosine, which is a quarter of a cycle ahead.
        phase = np.linspace(0, 2 * pi, 64, endpoint=False) - pi / 2
        rates = self.total_rate(peak_nt) - 1j * (GAMMA_E * by_nt + order * q_omega)
        series = np.exp(-1j * np.outer(phase, order)) @ (scipy.special.jv(order, beta) / rates)
        return self.volts(self.pumping * (np.exp(1j * beta * np.sin(phase)) * series).real)


@dataclass(frozen=True)
class SteadyState:
    """What a perfect measurement at the null would give. Not ok means no usable resonance."""

    hwhm_nt: float
    slope_mv_per_nt: float = nan
    ft_per_rthz: float = nan
    ok: bool = False


@dataclass(frozen=True)
class Cell:
    """A cell with its optics and noise. The defaults are effective values fitted to the paper."""

    length_cm: float = 0.3064
    beam_area_cm2: float = 0.1323
    nitrogen_torr: float = 211.0  # when filled, at 294 K
    wall_rate_per_s: float = 8379.0  # at 120 °C
    optical_fwhm_ghz: float = 6.887
    line_detuning_ghz: float = -6.016  # where the laser's scale meets the lowest D1 line
    gain_v_per_mw: float = 0.4916
    intensity_noise_per_rthz: float = 7.502e-8
    intensity_knee_hz: float = 1321.0
    electronic_noise_v_per_rthz: float = 164e-9
    field_noise_ft_per_rthz: float = 90.0
    species: Species = "caesium"

    def __post_init__(self) -> None:
        if self.species not in ALKALIS:
            raise ValueError(f"species must be one of {', '.join(ALKALIS)}, not {self.species!r}")
        for name, value in vars(self).items():
            if name not in ("line_detuning_ghz", "species") and not value >= 0:
                raise ValueError(f"{name} may not be negative, but is {value}")
        if not min(self.beam_area_cm2, self.optical_fwhm_ghz) > 0:
            raise ValueError("beam_area_cm2 and optical_fwhm_ghz must be positive")

    def vapour(self, temperature_c: float, power_mw: float, detuning_ghz: float) -> Vapour:
        """Solve for the pumping rate, which the polarisation it makes feeds back on."""
        atom, kelvin = ALKALIS[self.species], temperature_c + scipy.constants.zero_Celsius
        density = atom.vapour_density_per_cm3(kelvin)
        collisions = density * atom.collision_speed_cm_per_s(atom.mass_u, kelvin)
        speed = atom.collision_speed_cm_per_s(N2_MASS_U, kelvin)
        buffer = atom.nitrogen_destruction_cm2 * density_per_cm3(self.nitrogen_torr, 294.0) * speed
        wall = self.wall_rate_per_s * (kelvin / 393.15) ** 1.5
        relaxation = wall + buffer + atom.self_destruction_cm2 * collisions
        offsets_ghz = detuning_ghz - self.line_detuning_ghz - atom.d1_lines_ghz
        half_ghz = self.optical_fwhm_ghz / 2
        area_cm2_ghz = _PI_RE_C_CM2_GHZ * atom.oscillator_strength
        lines_cm2 = area_cm2_ghz * half_ghz / pi / (offsets_ghz**2 + half_ghz**2)
        flux = 1e-3 * power_mw / (scipy.constants.h * atom.d1_thz * 1e12) / self.beam_area_cm2

        def assuming(polarisation: float) -> Vapour:
            cross_section = float(atom.line_weights(polarisation) @ lines_cm2)
            depth = density * cross_section * self.length_cm
            mean_flux = flux * float(scipy.special.exprel(-depth * (1 - polarisation)))
            exchange = atom.exchange_cm2 * collisions
            clear_v = self.gain_v_per_mw * power_mw
            return Vapour(cross_section * mean_flux, relaxation, exchange, depth, clear_v, atom)

        root = scipy.optimize.root_scalar(
            lambda p: assuming(p).polarisation - p, bracket=(0, 1 - 1e-9), xtol=1e-9
        )
        return assuming(root.root)

    def voltage_noise(self, mean_v: float, freq_hz: np.ndarray | float) -> np.ndarray:
        """Shot, laser intensity and electronic noise at the photodiode, in V/√Hz."""
        shot = 2 * scipy.constants.e * mean_v * self.gain_v_per_mw / PHOTODIODE_A_PER_MW
        pink = 1 + self.intensity_knee_hz / freq_hz
        intensity = (self.intensity_noise_per_rthz * mean_v) ** 2 * pink
        return np.sqrt(shot + intensity + self.electronic_noise_v_per_rthz**2)

    def steady_state(
        self,
        temperature_c: float,
        power_mw: float,
        detuning_ghz: float,
        a_mod: float = 0.5,
        f_mod: float = 1.0,
        *,
        modulation_nt: float | None = None,
        modulation_hz: float | None = None,
    ) -> SteadyState:
        """Γ, the slope (C1) and the noise floor (C2), free of measurement noise.

        The floor is that of signals well within the bandwidth; nearer to it, a real one is higher.
        `modulation_nt` (peak) and `modulation_hz` take the place of `a_mod` and `f_mod`.
        """
        vapour = self.vapour(temperature_c, power_mw, detuning_ghz)
        if vapour.peak_v < MIN_PEAK_V:
            return SteadyState(vapour.hwhm_nt)
        peak_nt, freq_hz = modulation_for(vapour.hwhm_nt, a_mod, f_mod, species=self.species)
        peak_nt, freq_hz = modulation_nt or peak_nt, modulation_hz or freq_hz
        step_nt = 1e-4 * vapour.hwhm_nt  # the first harmonic is odd in By, so one step is enough
        harmonics = np.fft.rfft(vapour.modulated_volts(step_nt, peak_nt, freq_hz), norm="forward")
        slope_v_per_nt = 2 * abs(harmonics[1]) / step_nt
        # Demodulation folds both sidebands of the noise together.
        noise_nt = sqrt(2) * self.voltage_noise(harmonics[0].real, freq_hz) / slope_v_per_nt
        floor = np.hypot(1e6 * noise_nt, self.field_noise_ft_per_rthz)
        return SteadyState(vapour.hwhm_nt, float(1e3 * slope_v_per_nt), float(floor), ok=True)
