"""The `[opm]` table of a rig file. What could harm a laser or a cell has no default."""

import math
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator
from scipy.constants import zero_Celsius

from ...models.opm.alkali import Species
from ...models.opm.modulation import IN_PLACE_OF, PEAK_PER_AMPLITUDE
from ..bench import Bench
from ..coils import Coils, CoilSupply
from ..drivers.daq import Terminals
from ..roles import Entry, RigSettings, Role
from ..settings import (
    Address,
    Celsius,
    Gain,
    Interval,
    Number,
    OwnDetector,
    Positive,
    Settings,
    Settling,
)
from .readout import Readout

if TYPE_CHECKING:
    from .heater import Heater
    from .laser import Laser

MODULATION_LIMITS_HZ = (10.0, 20e3)
_LEAST_MODULATION_NT = 1e-3
_KELVIN_AT_25_C = zero_Celsius + 25


class DiodeCalibration(Settings):
    """Power at the cell and detuning, as linear functions of diode current and temperature."""

    threshold_ma: float = Field(ge=0, le=1000)
    mw_per_ma: Positive
    #: A current and a temperature at which the detuning is zero.
    reference_ma: Positive
    reference_c: Celsius
    ghz_per_ma: Number
    ghz_per_k: Gain
    thermistor_ohm: Positive  # at 25 °C
    thermistor_beta_k: Positive

    def drive(self, power_mw: float, detuning_ghz: float) -> tuple[float, float]:
        """The current in mA and the thermistor resistance in Ω that give this light."""
        current_ma = self.threshold_ma + power_mw / self.mw_per_ma
        by_current_ghz = self.ghz_per_ma * (current_ma - self.reference_ma)
        kelvin = zero_Celsius + self.reference_c + (detuning_ghz - by_current_ghz) / self.ghz_per_k
        exponent = self.thermistor_beta_k * (1 / max(kelvin, 1.0) - 1 / _KELVIN_AT_25_C)
        return current_ma, self.thermistor_ohm * math.exp(min(exponent, 20))

    def light(self, current_ma: float, ohm: float) -> tuple[float, float]:
        """The power in mW and the detuning in GHz at this current and thermistor resistance."""
        log_ratio = math.log(max(ohm, 1.0) / self.thermistor_ohm)
        celsius = 1 / (1 / _KELVIN_AT_25_C + log_ratio / self.thermistor_beta_k) - zero_Celsius
        detuning_ghz = self.ghz_per_k * (celsius - self.reference_c)
        detuning_ghz += self.ghz_per_ma * (current_ma - self.reference_ma)
        return self.mw_per_ma * max(current_ma - self.threshold_ma, 0.0), detuning_ghz


class LaserSettings(Entry):
    """The role of `[opm.laser]`."""

    power_limits_mw: Interval[Positive] = (0.5, 6.0)
    detuning_limits_ghz: Interval[Number] = (-20.0, 20.0)
    usual_model = "koheron-ctl200"

    def connect(self, bench: Bench, name: str) -> "Laser":
        """The laser, on or off as it was found."""
        raise NotImplementedError


class DiodeSettings(LaserSettings):
    """A laser diode that is set by its current and its temperature."""

    port: Address
    calibration: DiodeCalibration
    max_current_ma: float = Field(gt=0, le=1000)
    #: Outside this range of thermistor resistance the controller cuts the current.
    window_ohm: Interval[Number]
    interlock: bool = True
    tolerance_ghz: Positive = 0.02
    timeout_s: Positive = 120.0

    @model_validator(mode="after")
    def _limits_are_reachable(self) -> Self:
        low_ohm, high_ohm = self.window_ohm
        if low_ohm < 500 or high_ohm > 200e3:
            raise ValueError("`window_ohm` must lie within the controller's 500 to 200000 Ω")
        for power_mw in self.power_limits_mw:
            for detuning_ghz in self.detuning_limits_ghz:
                current_ma, ohm = self.calibration.drive(power_mw, detuning_ghz)
                if current_ma > self.max_current_ma or not low_ohm < ohm < high_ohm:
                    raise ValueError(
                        f"{power_mw:g} mW at {detuning_ghz:g} GHz needs {current_ma:.1f} mA and "
                        f"{ohm:.0f} Ω, which is beyond `max_current_ma` or `window_ohm`"
                    )
        return self


class ThermocoupleSettings(Settings):
    """An amplified thermocouple, whose amplifier runs to a rail if the junction opens."""

    daq: Address
    channel: Address = "ai0"
    range_v: Literal[1, 2, 5, 10] = 5
    terminals: Terminals = None
    #: The temperature as a polynomial in the amplifier's volts, constant term first.
    polynomial_c: tuple[Number, ...] = Field(min_length=2)

    @model_validator(mode="after")
    def _depends_on_the_volts(self) -> Self:
        if not any(self.polynomial_c[1:]):
            raise ValueError("`polynomial_c` gives one temperature whatever the volts")
        return self


class HeaterSettings(Entry):
    """The role of `[opm.heater]`."""

    #: The temperatures that it may be set to.
    limits_c: Interval[Celsius]
    #: The heater is turned off above this.
    cutoff_c: Celsius
    #: If given, regulation starts as soon as the lab opens.
    start_c: Celsius | None = None
    #: How near the setpoint counts as settled.
    tolerance_k: float = Field(0.1, gt=0, le=50)
    #: The time constant with which the regulated cell nears a new set-point; for estimates only.
    settling_constant_s: Positive = 8.0
    timeout_s: Positive = 1800.0
    usual_model = "ni-bridge"

    def connect(self, bench: Bench, name: str) -> "Heater":
        """The heater, off."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.cutoff_c <= self.limits_c[1]:
            raise ValueError("`cutoff_c` must be above `limits_c`")
        if self.start_c is not None and not self.limits_c[0] <= self.start_c <= self.limits_c[1]:
            raise ValueError("`start_c` must lie within `limits_c`")
        return self


class BridgeSettings(HeaterSettings):
    """A heater that spinsky regulates itself."""

    daq: Address
    counters: tuple[Address, Address] = ("ctr0", "ctr1")
    carrier_hz: float = Field(274_699.0, ge=1e3, le=1e6)
    thermocouple: ThermocoupleSettings | None = None
    #: Any Readable that gives °C, in place of the thermocouple.
    own_thermometer: OwnDetector | None = None
    #: How far above the room full power would hold the cell. The power limit starts from it.
    full_power_rise_k: float = Field(ge=1, le=10_000)
    #: The controller's proportional gain, as a share of full power.
    gain_per_k: Positive = 0.08
    integral_s: Positive = 30.0
    derivative_s: Settling = 4.0

    @model_validator(mode="after")
    def _is_wired(self) -> Self:
        if (self.thermocouple is None) == (self.own_thermometer is None):
            raise ValueError("give either a `thermocouple` or an `own_thermometer` table")
        if self.counters[0] == self.counters[1]:
            raise ValueError("`counters` must be two different counters")
        return self


class CoilSettings(CoilSupply):
    """The role of `[opm.coils]`."""

    #: The beam runs along z and the modulation along y.
    nt_per_ma: tuple[Gain, Gain, Gain]
    limit_nt: Positive
    unit = "nt"

    @classmethod
    def implied(cls, table: dict[str, Any]) -> dict[str, Any]:
        return table | {"model": "ni-outputs" if "daq" in table else "vernier"}


class SensorSettings(Entry):
    """The role of `[opm.sensor]`: the photodiode and the modulation coil."""

    #: The modulation coil's field for each volt.
    nt_per_v: Gain
    #: The most that the modulation coil may be given.
    max_modulation_v: float = Field(gt=0, le=10)
    a_mod_limits: Interval[Number] = (0.05, 3.0)
    f_mod_limits: Interval[Number] = (0.1, 3.0)
    #: The modulation's peak field over A_mod × Γ.
    peak_per_amplitude: Positive = PEAK_PER_AMPLITUDE
    #: A Hanle peak below this counts as no resonance.
    min_peak_v: Positive = 0.01
    usual_model = "ni-daq"

    def readout(self, bench: Bench, name: str, coils: Coils) -> Readout:
        """Open the instrument that modulates and reads."""
        raise NotImplementedError

    @property
    def modulation_limits(self) -> dict[str, tuple[float, float]]:
        """The limits of each way to give the modulation, by the name of its setting."""
        return {
            "a_mod": self.a_mod_limits,
            "f_mod": self.f_mod_limits,
            "modulation_nt": (_LEAST_MODULATION_NT, self.max_modulation_v * abs(self.nt_per_v)),
            "modulation_hz": MODULATION_LIMITS_HZ,
        }


class OpmSettings(RigSettings):
    """The instruments of an OPM. Leave out a laser or heater that something else controls."""

    sensor: Role[SensorSettings]
    coils: Role[CoilSettings]
    laser: Role[LaserSettings] | None = None
    heater: Role[HeaterSettings] | None = None
    #: The width to expect. The first sweeps reach four times as far either way.
    hwhm_nt: Positive = 125.0
    species: Species = "caesium"
    #: The modulation's peak field and its frequency. Each that is left out follows the width.
    modulation_nt: Positive | None = None
    modulation_hz: Positive | None = None

    @property
    def fixed_modulation(self) -> dict[str, float]:
        """Those of `modulation_nt` and `modulation_hz` that are given."""
        return {key: value for key in IN_PLACE_OF.values() if (value := getattr(self, key))}

    @model_validator(mode="after")
    def _modulation_can_be_played(self) -> Self:
        for key, value in self.fixed_modulation.items():
            low, high = self.sensor.modulation_limits[key]
            if not low <= value <= high:
                raise ValueError(f"`{key}` must lie within the sensor's {low:g} to {high:g}")
        return self
