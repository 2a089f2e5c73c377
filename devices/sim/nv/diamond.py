"""The fluorescence of NV centres under light, microwaves and a magnetic field."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ....models.nv.hamiltonian import AXES, D_MHZ, D_MHZ_PER_K, Hyperfine, resonances_mhz
from ....models.nv.orientation import rotation_to_lab
from ....models.nv.spectra import sum_of_lines
from ...settings import Orientation, Settings
from ..pulsed.spin import SpinSimulation
from .scene import Sample, grain_and_wire_mt

if TYPE_CHECKING:
    from ..pulsed.confocal import Confocal

Floats = NDArray[np.float64]
Vector = tuple[float, float, float]

# The pumping rate, as a share of its saturated value, that equals the spin's own relaxation.
_RELAXATION = 0.05
_DRIFT_PERIOD_S = 1800.0
_DEEPEST_DIP = 0.96
_D_DECIMALS = 3  # Within a kHz, the lines follow D to a few Hz.


class NvSimulation(Settings):
    """The `[simulation.nv]` table of a rig file: the diamond and its surroundings."""

    #: With the coils at zero, in the crystal's frame.
    field_mt: tuple[float, float, float] = (2.2, 4.1, 8.3)
    #: How the diamond truly lies; by default as `[nv]` says, or else as a (100) plate.
    orientation: Orientation | None = None
    #: Each column is a coil's field in the laboratory, for each mT that it is set to.
    coil_matrix: tuple[Vector, Vector, Vector] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
    d_mhz: PositiveFloat = D_MHZ
    #: What strain adds to the D of each axis: [1 1 1], [1 -1 -1], [-1 1 -1] and [-1 -1 1].
    strain_mhz: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)
    #: Strain across the axes; in zero field the resonances lie at D ± E.
    e_mhz: NonNegativeFloat = 0.0
    #: The axes that hold NV centres. For a single NV, name one and raise `contrast`.
    axes: tuple[Literal[0, 1, 2, 3], ...] = Field(default=(0, 1, 2, 3), min_length=1)
    hyperfine: Hyperfine = "none"
    #: With no light and no microwaves; saturating light adds `optical_hwhm_mhz`.
    hwhm_mhz: PositiveFloat = 1.5
    optical_hwhm_mhz: NonNegativeFloat = 4.0
    lorentz_share: float = Field(default=0.8, ge=0, le=1)
    #: The depth of one line when the microwaves saturate it.
    contrast: float = Field(default=0.04, ge=0)
    #: How strongly the antenna drives each of the four axes, or each of the eight lines (the
    #: lower and upper of the first axis, and so on). A line deepens and broadens with its drive.
    couplings: tuple[NonNegativeFloat, ...] = (1.0, 0.65, 1.3, 0.85)
    #: The direction of a linearly polarised drive. Only its part across an axis drives that axis.
    drive_direction: tuple[float, float, float] | None = None
    #: If not zero, the frequency hops this far either way and the lines are a lock-in's
    #: derivatives: half the difference between the two sides, on top of the steady light.
    lockin_deviation_mhz: NonNegativeFloat = 0.0
    saturation_dbm: float = 2.0
    saturation_w: PositiveFloat = 1.5
    #: Photons that reach the photodiode under saturating light.
    photons_per_s: PositiveFloat = 2e9
    #: Amplitudes of slow swings in the light (a fraction) and in D.
    light_drift: NonNegativeFloat = 0.002
    d_drift_mhz: NonNegativeFloat = 0.02
    spins: SpinSimulation = SpinSimulation()

    @model_validator(mode="after")
    def _is_a_diamond(self) -> Self:
        if len(self.couplings) not in (4, 8):
            raise ValueError("couplings needs four values, one an axis, or eight, one a line")
        if self.drive_direction is not None and not any(self.drive_direction):
            raise ValueError("drive_direction cannot be zero")
        if self.contrast > (most := _DEEPEST_DIP / (2 * len(set(self.axes)))):
            raise ValueError(f"contrast can be at most {most:g}, or merged lines would go dark")
        return self


class Diamond:
    """The truth behind the simulated NV rig, for tests, benchmarks and the demo."""

    #: The spins that pulsed plans see.
    confocal: "Confocal"

    def __init__(self, simulation: NvSimulation, coil_field_mt: Callable[[], Floats]) -> None:
        self.simulation = simulation
        self._coil_field_mt = coil_field_mt
        #: Takes vectors from the crystal's frame, which is that of all fields here, to the lab's.
        self.rotation = rotation_to_lab(simulation.orientation or "100")
        self._coil_matrix = self.rotation.T @ simulation.coil_matrix
        #: Replace this to make the field vary: it maps times `(n,)` to fields `(n, 3)`.
        self.extra_field_mt: Callable[[Floats], Floats | float] = lambda time_s: 0.0
        #: Replace this to warm the diamond: it maps times to changes of temperature.
        self.extra_temperature_k: Callable[[Floats], Floats | float] = lambda time_s: 0.0
        #: Replace this to change what the camera sees: it maps x and y in µm to fields `(..., 3)`.
        self.sample_field_mt: Sample = grain_and_wire_mt

    def field_mt(self, time_s: ArrayLike = 0.0) -> Floats:
        """The field `(..., 3)` at laboratory times `(...)`."""
        times_s = np.atleast_1d(np.asarray(time_s, dtype=float))
        field_mt = np.empty((len(times_s), 3))
        field_mt[:] = self._coil_matrix @ self._coil_field_mt() + self.simulation.field_mt
        return (field_mt + self.extra_field_mt(times_s)).reshape(*np.shape(time_s), 3)

    def d_mhz(self, time_s: ArrayLike = 0.0) -> Floats:
        """The zero-field splitting, which follows the room's temperature."""
        warming_mhz = D_MHZ_PER_K * self.extra_temperature_k(np.asarray(time_s, dtype=float))
        return self.simulation.d_mhz + self.simulation.d_drift_mhz * _swing(time_s) + warming_mhz

    def lines_mhz(self, time_s: ArrayLike, local_field_mt: np.ndarray | float = 0.0) -> Floats:
        """The eight resonances `(..., 8)`, axis by axis, even of axes that hold no NV."""
        strain = self.simulation.strain_mhz, self.simulation.e_mhz
        field_mt, d_mhz = self.field_mt(time_s) + local_field_mt, self.d_mhz(time_s)
        if field_mt.shape == (1, 3):  # A stepped point, whose field is mostly that of the last.
            near_mhz = round(d_mhz.item(), _D_DECIMALS)
            return _remembered_mhz(tuple(field_mt[0]), near_mhz, *strain) + (d_mhz - near_mhz)
        lines = resonances_mhz(field_mt, d_mhz, *strain)
        return lines.reshape(*lines.shape[:-2], 8)

    def pumping(self, laser_w: float) -> float:
        """The optical cycling rate, as a share of its saturated value."""
        return laser_w / (laser_w + self.simulation.saturation_w)

    def glow(self, time_s: ArrayLike, laser_w: float) -> Floats:
        """Fluorescence without microwaves, as a share of that under saturating light."""
        return self.pumping(laser_w) * (1 + self.simulation.light_drift * _swing(time_s))

    def dip(self, detuning_mhz: Floats, microwaves_mw: float, laser_w: float) -> Floats:
        """The share of light lost, with the lines `(..., 8)` this far from the microwaves."""
        diamond, pumping = self.simulation, self.pumping(laser_w)
        drive = microwaves_mw / 10 ** (diamond.saturation_dbm / 10) / (pumping + _RELAXATION)
        saturation = drive * _line_couplings(
            diamond.axes, diamond.drive_direction, diamond.couplings
        )
        polarisation = pumping / (pumping + _RELAXATION)
        depths = diamond.contrast * polarisation * saturation / (1 + saturation)
        hwhm_mhz = (diamond.hwhm_mhz + diamond.optical_hwhm_mhz * pumping) * np.sqrt(1 + saturation)
        shape = hwhm_mhz, diamond.lorentz_share, diamond.hyperfine
        hop_mhz = diamond.lockin_deviation_mhz
        sides_mhz = np.array([hop_mhz, -hop_mhz] if hop_mhz else [0], detuning_mhz.dtype)
        dips = sum_of_lines(sides_mhz, detuning_mhz, depths, *shape)
        return (dips[..., 0] - dips[..., 1]) / 2 if hop_mhz else dips[..., 0]


@lru_cache(maxsize=1)
def _remembered_mhz(field_mt: Vector, d_mhz: float, strain_mhz: tuple, e_mhz: float) -> Floats:
    return resonances_mhz(field_mt, d_mhz, strain_mhz, e_mhz).reshape(1, 8)


@cache
def _line_couplings(
    axes: tuple[int, ...], direction: tuple[float, ...] | None, couplings: tuple[float, ...]
) -> Floats:
    by_axis = np.bincount(axes, minlength=4).clip(max=1)
    if direction:
        # Scaled so that the mean over the axes is one.
        by_axis = by_axis * 1.5 * (1 - (AXES @ direction) ** 2 / np.dot(direction, direction))
    return np.repeat(by_axis, 2) * np.repeat(couplings, 8 // len(couplings))


def _swing(time_s: ArrayLike) -> Floats:
    return np.sin(2 * np.pi / _DRIFT_PERIOD_S * np.asarray(time_s))
