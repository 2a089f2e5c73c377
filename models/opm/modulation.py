"""The modulation that follows from the paper's dimensionless factors and a measured width."""

from .alkali import ALKALIS, Species

PEAK_PER_AMPLITUDE = 0.5  # A_mod × Γ is read as peak to peak, which the paper's results favour
#: Each of the paper's factors, and the setting in nT or Hz that can take its place.
IN_PLACE_OF = {"a_mod": "modulation_nt", "f_mod": "modulation_hz"}
_ELECTRON_HZ_PER_NT = 28.0  # Rounded as in the paper, whose 3.5 Hz/nT is an eighth of it.


def modulation_for(
    hwhm_nt: float,
    a_mod: float,
    f_mod: float,
    peak_per_amplitude: float = PEAK_PER_AMPLITUDE,
    species: Species = "caesium",
) -> tuple[float, float]:
    """The modulation's peak field in nT and its frequency in Hz."""
    larmor_hz_per_nt = _ELECTRON_HZ_PER_NT / ALKALIS[species].slowing_down(1)  # Fully polarised.
    return peak_per_amplitude * a_mod * hwhm_nt, larmor_hz_per_nt * f_mod * hwhm_nt


def modulation_index(a_mod: float, f_mod: float) -> float:
    """The index as the paper tabulates it."""
    return 1.1 * a_mod / f_mod
