"""A lab's own laser, on either rig."""

from typing import Any, Literal

from ..bench import Bench
from ..nv import laser as nv
from ..opm import OpmRig
from ..opm import settings as opm
from ..opm.laser import Laser
from ..own import Caller, Knob, OwnEntry
from ..settings import OwnDevice
from ..sim.nv.optics import LASER_W, Optics
from ..sim.opm.head import SensorHead

_ROUNDING = 0.02  # Of the greatest power, or of the range of detuning.


class OwnLaser(OwnDevice):
    """`power` and `emission` name the device's Movable attributes."""

    power: str
    power_unit: Literal["W", "mW"]
    emission: str

    @property
    def per_w(self) -> float:
        return {"W": 1.0, "mW": 1e3}[self.power_unit]


class OwnTunableLaser(OwnLaser):
    #: A Movable in GHz from the line.
    detuning: str


class _Pump:
    least_w = 0.0

    def __init__(self, caller: Caller, own: OwnLaser, most_w: float) -> None:
        power = Knob(caller, own.power, own.per_w, _ROUNDING * most_w)
        self._emission = Knob(caller, own.emission)
        self.power_w = self.setpoint_w = power.setting
        self.set_power_w = power.set
        self._emission.setting()

    def mode(self) -> str:
        return "on" if self._emission.setting() > 0 else "off"

    def set_mode(self, mode: str) -> None:
        self._emission.set(mode == "on")


class OwnPump(OwnEntry, nv.LaserSettings):
    own: OwnLaser

    def driver(self, bench: Bench, name: str) -> _Pump:
        return _Pump(Caller(self.own, bench.clock, name), self.own, self.max_power_w)

    def couple(self, rig: Any, world: Optics) -> None:
        laser, at_diamond = rig.laser, max(LASER_W / self.max_power_w, 1)  # A weak one is focused.
        world.laser_w = lambda: at_diamond * laser.power_w.get() * laser.emission.get()


class OwnOpmLaser(OwnEntry, opm.LaserSettings):
    own: OwnTunableLaser

    def connect(self, bench: Bench, name: str) -> Laser:
        return _TunableLaser(Caller(self.own, bench.clock, name), self, name=name)

    def couple(self, rig: OpmRig, world: SensorHead) -> None:
        world.light = lambda: (rig.power_mw.get(), rig.detuning_ghz.get())


class _TunableLaser(Laser):
    def __init__(self, caller: Caller, settings: OwnOpmLaser, *, name: str) -> None:
        super().__init__(name=name, clock=caller.clock)
        own, (low_ghz, high_ghz) = settings.own, settings.detuning_limits_ghz
        self._emission = Knob(caller, own.emission)
        self._knobs = power, detuning = (
            Knob(caller, own.power, own.per_w / 1e3, _ROUNDING * settings.power_limits_mw[1]),
            Knob(caller, own.detuning, rounding=_ROUNDING * (high_ghz - low_ghz)),
        )
        self.power_mw.control(power.setting, power.set, settings.power_limits_mw)
        self.detuning_ghz.control(detuning.setting, detuning.set, settings.detuning_limits_ghz)
        self.read()  # So that the values are known when the RunEngine asks.

    def _is_on(self) -> bool:
        return self._emission.setting() > 0

    def _drive(self) -> tuple[float, float]:
        return self._knobs[0].setting(), self._knobs[1].setting()

    def _set_drive(self, drive: tuple[float, ...]) -> None:
        self._knobs[0].set(min(drive[0], self.power_mw.limits[1]))
        self._knobs[1].set(drive[1])

    def _emit(self, on: bool) -> None:
        if on:
            self.power_mw.check_value(self.power_mw.get())
        self._emission.set(on)
