"""Builds the OPM rig that a rig file describes."""

from typing import TypeVar

from ophyd.status import StatusBase

from ..bench import Bench
from ..instrument import Procedure, Setting
from ..rig import Rig
from .sensor import Sensor
from .settings import OpmSettings

Device = TypeVar("Device")


class OpmRig(Rig):
    """`sensor` and `coils`, and `laser` and `heater` where they are fitted.

    The five parameters that the paper tunes are Movables on the rig itself: `temperature_c`,
    `power_mw`, `detuning_ghz`, `a_mod` and `f_mod`. So are `modulation_nt` and `modulation_hz`,
    which take the place of the last two once they are set.
    """

    component_names = (
        *("sensor", "coils", "laser", "heater"),
        *("temperature_c", "power_mw", "detuning_ghz", "a_mod", "f_mod"),
        *("modulation_nt", "modulation_hz"),
    )
    set_by_plans = ("opm_coils",)

    def __init__(self, settings: OpmSettings, bench: Bench, name: str = "opm") -> None:
        super().__init__(name, bench)
        #: The width to expect, and the one last measured, from which re-nulling starts.
        self.hwhm_nt, self.last_hwhm_nt = settings.hwhm_nt, 0.0
        self.coils = settings.coils.connect(bench, "opm_coils")
        self.laser = settings.laser.connect(bench, "opm_laser") if settings.laser else None
        self.heater = settings.heater.connect(bench, "heater") if settings.heater else None
        self.sensor = Sensor(settings, bench, self.coils, self.check_conditions)
        self.a_mod, self.modulation_nt = self.sensor.a_mod, self.sensor.modulation_nt
        self.f_mod, self.modulation_hz = self.sensor.f_mod, self.sensor.modulation_hz
        for key, value in settings.fixed_modulation.items():
            getattr(self, key).put(value)
        self.signal_units, self.rest = self.sensor.units, self.sensor.rest
        #: Moves all three coils, given (x, y, z) in nT.
        self.apply_field = Procedure(self.coils.name, self.clock, self.coils.apply)
        #: Finishes once the laser and the cell are at their set-points.
        self.settle = Procedure(name, self.clock, lambda _: self._wait_until_ready())
        if self.heater and settings.heater and settings.heater.start_c is not None:
            self.heater.regulate(settings.heater.start_c)

    @property
    def temperature_c(self) -> Setting:
        """The cell's temperature."""
        return _fitted(self.heater, "heater").temperature_c

    @property
    def power_mw(self) -> Setting:
        """The laser's power at the cell."""
        return _fitted(self.laser, "laser").power_mw

    @property
    def detuning_ghz(self) -> Setting:
        """The laser's detuning."""
        return _fitted(self.laser, "laser").detuning_ghz

    @property
    def hints(self) -> dict[str, list[str]]:
        """What Bluesky's plots show of `count([opm])`."""
        return {"fields": [self.sensor.photodiode_v.name]}

    def trigger(self) -> StatusBase:
        """Measure the photodiode, which is one of the rig's readings."""
        return self.sensor.trigger()

    def settling_s(self, from_c: float, to_c: float) -> float:
        """Roughly how long a change of the cell's temperature takes."""
        return _fitted(self.heater, "heater").settling_s(from_c, to_c)

    def check_conditions(self) -> None:
        """Raise if the laser or the heater is off or has been cut."""
        if self.laser:
            self.laser.check_emitting()
        if self.heater:
            self.heater.check_regulating()

    def _wait_until_ready(self) -> None:
        self.check_conditions()
        for device in (self.heater, self.laser):
            if device:
                device.wait_until_ready()


def _fitted(device: Device | None, name: str) -> Device:
    if device is None:
        raise AttributeError(f"the rig file has no [opm.{name}] table")
    return device
