"""Atomic data for the alkali metals, in nitrogen. Lengths are in cm and rates in 1/s.

docs/explanation/opm-physics.md gives the source of each number.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log10
from typing import Literal

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import constants

Species = Literal["caesium", "rubidium-87", "potassium"]

GAMMA_E_RAD_PER_S_NT = 176.086
N2_MASS_U = 28.013
# By nuclear spin, the slowing-down factor's numerator and denominator as polynomials in P².
_SLOWING_DOWN = {1.5: ((6, 2), (1, 1)), 3.5: ((22, 70, 34, 2), (1, 7, 7, 1))}


def density_per_cm3(pressure_torr: float, temperature_k: float) -> float:
    """Number density of an ideal gas."""
    return 1e-6 * pressure_torr * constants.torr / (constants.k * temperature_k)


@dataclass(frozen=True)
class Alkali:
    """One isotope, its D1 line and its collisions."""

    nuclear_spin: float
    mass_u: float
    d1_thz: float
    oscillator_strength: float
    ground_splitting_ghz: float
    excited_splitting_ghz: float
    #: a, b and c of log₁₀(p/Torr) = a - b/T - c log₁₀T, over the liquid.
    vapour_pressure: tuple[float, float, float]
    exchange_cm2: float
    self_destruction_cm2: float
    nitrogen_destruction_cm2: float
    #: The temperatures that give about the vapour densities over which the paper tunes caesium.
    working_range_c: tuple[float, float]

    @property
    def d1_lines_ghz(self) -> np.ndarray:
        """F → F' in rising order: upper to lower, upper to upper, lower to lower and to upper."""
        return np.add.outer([0, self.ground_splitting_ghz], [0, self.excited_splitting_ghz]).ravel()

    @property
    def exchange_share(self) -> float:
        """The share of the spin-exchange rate that relaxes the spin in a high field."""
        twice = 2 * self.nuclear_spin
        return twice * (twice - 1) / (3 * (twice + 1) ** 2)

    def vapour_density_per_cm3(self, temperature_k: float) -> float:
        """Number density of the saturated vapour."""
        a, b, c = self.vapour_pressure
        torr = 10 ** (a - b / temperature_k - c * log10(temperature_k))
        return density_per_cm3(torr, temperature_k)

    def collision_speed_cm_per_s(self, partner_mass_u: float, temperature_k: float) -> float:
        """Mean speed of an atom relative to a collision partner."""
        reduced_kg = constants.atomic_mass / (1 / self.mass_u + 1 / partner_mass_u)
        return 100 * (8 * constants.k * temperature_k / (np.pi * reduced_kg)) ** 0.5

    def line_weights(self, polarisation: float) -> np.ndarray:
        """Each D1 line's share of the absorption. Polarised atoms absorb from the lower F most."""
        m, strengths = self._absorption_by_sublevel
        weights = strengths @ ((1 + polarisation) / (1 - polarisation)) ** m
        return weights / weights.sum()

    def slowing_down(self, polarisation: float) -> float:
        """How much the nucleus slows the electron's spin: 2I + 1 when fully polarised."""
        above, below = _SLOWING_DOWN[self.nuclear_spin]
        return float(polyval(polarisation**2, above) / polyval(polarisation**2, below))

    def settling_s(self, hwhm_nt: float) -> float:
        """Six time constants, at most, of atoms whose resonance has this half width."""
        return 6 * self.slowing_down(0) / (GAMMA_E_RAD_PER_S_NT * hwhm_nt)

    @cached_property
    def _absorption_by_sublevel(self) -> tuple[np.ndarray, np.ndarray]:
        """The ground sublevels m, and for each line their strengths of absorbing a σ+ photon."""
        f = round(self.nuclear_spin + 0.5)
        m = np.arange(-f, f + 1)
        grounds, excited = (f - m, (f + m) * (abs(m) < f)), (np.maximum(f - 1 - m, 0), f + 1 + m)
        return m, np.array([start * end for start in grounds for end in excited], float)


ALKALIS: dict[Species, Alkali] = {
    "caesium": Alkali(
        nuclear_spin=3.5,
        mass_u=132.905,
        d1_thz=335.116,
        oscillator_strength=0.344,
        ground_splitting_ghz=9.193,
        excited_splitting_ghz=1.168,
        vapour_pressure=(7.046, 3830, 0),
        exchange_cm2=2.1e-14,
        self_destruction_cm2=2e-16,
        nitrogen_destruction_cm2=5.5e-22,
        working_range_c=(115.0, 140.0),
    ),
    "rubidium-87": Alkali(
        nuclear_spin=1.5,
        mass_u=86.909,
        d1_thz=377.107,
        oscillator_strength=0.342,
        ground_splitting_ghz=6.835,
        excited_splitting_ghz=0.812,
        vapour_pressure=(11.197, 4275, 1.3102),
        exchange_cm2=1.9e-14,
        self_destruction_cm2=9e-18,
        nitrogen_destruction_cm2=1e-22,
        working_range_c=(130.0, 160.0),
    ),
    "potassium": Alkali(  # All taken to be potassium-39.
        nuclear_spin=1.5,
        mass_u=38.964,
        d1_thz=389.286,
        oscillator_strength=0.333,
        ground_splitting_ghz=0.462,
        excited_splitting_ghz=0.056,
        vapour_pressure=(11.114, 4693, 1.2403),
        exchange_cm2=1.8e-14,
        self_destruction_cm2=1e-18,
        nitrogen_destruction_cm2=1e-22,
        working_range_c=(170.0, 200.0),
    ),
}
