"""A lab's own coil supply, on either rig."""

import math
from typing import Any, Literal

from ..bench import Bench
from ..coils import CoilSupply
from ..nv import settings as nv
from ..opm import settings as opm
from ..own import Caller, Knob, OwnEntry
from ..settings import OwnDevice
from ..sim.nv.optics import Optics
from ..sim.opm.head import SensorHead

_ROUNDING = 0.01  # Of the limit. Further off, the supply is off or has run out of voltage.


class OwnSupply(OwnDevice):
    """`axes` name the device's three Movable currents."""

    axes: tuple[str, str, str]
    current_unit: Literal["A", "mA"]


class _OwnCoils(OwnEntry, CoilSupply):
    own: OwnSupply

    def driver(self, bench: Bench, name: str) -> "_Currents":
        return _Currents(Caller(self.own, bench.clock, name), self)


class _Currents:
    max_ma = math.inf

    def __init__(self, caller: Caller, settings: _OwnCoils) -> None:
        scale = {"A": 1e-3, "mA": 1.0}[settings.own.current_unit]
        self._axes = [
            Knob(caller, path, scale, _ROUNDING * settings.limit / abs(gain))
            for path, gain in zip(settings.own.axes, settings.field_per_ma, strict=True)
        ]
        for axis in self._axes:
            if math.isnan(axis.setting()):  # Only setting it makes it known.
                axis.set(0.0)

    def current_ma(self, axis: int) -> float:
        return self._axes[axis].setting()

    def set_current_ma(self, axis: int, current_ma: float) -> None:
        self._axes[axis].set(float(current_ma))


class OwnNvCoils(_OwnCoils, nv.CoilSettings):
    def couple(self, rig: Any, world: Optics) -> None:
        world.coil_field_mt = rig.coils.field


class OwnOpmCoils(_OwnCoils, opm.CoilSettings):
    def couple(self, rig: Any, world: SensorHead) -> None:
        world.coil_nt = rig.coils.field
