"""A lab's own microwave source."""

import math
from contextlib import suppress
from typing import Literal

from ..bench import Bench
from ..drivers.source import SourceDriver
from ..errors import InstrumentError
from ..nv.source import SourceSettings
from ..own import Caller, Knob, OwnEntry
from ..settings import OwnDevice

_PER_MHZ = {"Hz": 1e6, "kHz": 1e3, "MHz": 1.0, "GHz": 1e-3}
# The furthest that a source may round what it is asked for.
_ROUNDING_MHZ, _ROUNDING_DB = 1.0, 0.5


class OwnSource(OwnDevice):
    """`frequency`, `output` and `power` name the device's Movable attributes."""

    frequency: str
    frequency_unit: Literal["Hz", "kHz", "MHz", "GHz"]
    output: str
    power: str | None = None


class OwnNvSource(OwnEntry, SourceSettings):
    own: OwnSource

    def driver(self, bench: Bench, name: str) -> SourceDriver:
        return OwnSourceDriver(Caller(self.own, bench.clock, name), self.own)


class OwnSourceDriver(SourceDriver):
    """Any device with Movable frequency and output. Its `set` must finish only once settled."""

    frequency_range_mhz = (0.0, math.inf)
    power_range_dbm = (-math.inf, math.inf)

    def __init__(self, caller: Caller, own: OwnSource) -> None:
        self._caller, self._output = caller, caller.part(own.output)
        self._frequency = Knob(caller, own.frequency, _PER_MHZ[own.frequency_unit], _ROUNDING_MHZ)
        self._power = Knob(caller, own.power, rounding=_ROUNDING_DB) if own.power else None
        self._freq_mhz, self._power_dbm, self._on = math.nan, math.nan, False
        with suppress(InstrumentError):  # It may have no frequency yet.
            self._freq_mhz = self._frequency.read()

    def frequency_mhz(self) -> float:
        return self._freq_mhz

    def set_frequency_mhz(self, freq_mhz: float) -> float:
        self._freq_mhz = self._frequency.set(float(freq_mhz))
        return self._freq_mhz

    def power_dbm(self) -> float:
        return self._power.setting() if self._power else self._power_dbm

    def set_power_dbm(self, power_dbm: float) -> None:
        if self._power:
            self._power.set(power_dbm)
        elif not (math.isnan(self._power_dbm) or power_dbm == self._power_dbm):
            raise InstrumentError(f"{self._caller.name}: the rig file names no `power` to set")
        self._power_dbm = power_dbm

    def is_on(self) -> bool:
        return self._on

    def set_on(self, on: bool) -> None:
        self._caller.call(lambda: self._output.set(on))
        self._on = on
