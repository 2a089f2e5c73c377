"""A lab's own temperature controller as the OPM's heater."""

import math
import threading

from ..bench import Bench
from ..opm import OpmRig
from ..opm.heater import Heater
from ..opm.settings import HeaterSettings
from ..own import Caller, Knob, OwnEntry
from ..settings import OwnDevice
from ..sim.opm.head import SensorHead

_ROUNDING_K = 0.5


class OwnController(OwnDevice):
    """`setpoint` names a Movable and `measured` a Readable, both in °C."""

    setpoint: str
    measured: str
    #: A Movable switch. Without it, the lowest of `limits_c` stands for off.
    enabled: str | None = None


class OwnHeater(OwnEntry, HeaterSettings):
    own: OwnController

    def connect(self, bench: Bench, name: str) -> Heater:
        return _Controller(Caller(self.own, bench.clock, name), self, name=name)

    def couple(self, rig: OpmRig, world: SensorHead) -> None:
        if heater := rig.heater:
            world.temperature_c = heater.measured_c.get


class _Controller(Heater):
    """It regulates by itself, and is watched. It is taken over as found, and left so."""

    def __init__(self, caller: Caller, settings: OwnHeater, *, name: str) -> None:
        own, (self._lowest_c, highest_c) = settings.own, settings.limits_c
        self._setpoint = Knob(caller, own.setpoint, rounding=_ROUNDING_K)
        self._enabled = Knob(caller, own.enabled) if own.enabled else None
        self._sending = threading.RLock()
        found_c = self._setpoint.setting()
        is_on = self._enabled.setting() > 0 if self._enabled else found_c > self._lowest_c
        is_on &= self._lowest_c <= found_c <= highest_c
        #: The set-point that it has, or None if it is off.
        self._sent_c = self.found = found_c if is_on else None
        super().__init__(
            Knob(caller, own.measured).setting, settings, name=name, clock=caller.clock
        )
        if is_on:
            self.regulate(found_c)

    def _cut(self, fault: str) -> None:
        super()._cut(fault)
        self.found = None

    def _heat(self) -> None:
        with self._sending:
            if not self.closing:
                self._send(self._setpoint_c if self._on else None)

    def _let_go(self) -> None:
        self._cancel_loop()
        with self._sending:
            if self._sent_c is not None:
                self._send(self.found)

    def _send(self, setpoint_c: float | None) -> None:
        if setpoint_c == self._sent_c:
            return
        self._sent_c = math.nan  # Unknown, until it has answered.
        if setpoint_c is not None or not self._enabled:
            self._setpoint.set(self._lowest_c if setpoint_c is None else setpoint_c)
        if self._enabled:
            self._enabled.set(setpoint_c is not None)
        self._sent_c = setpoint_c
