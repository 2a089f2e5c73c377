"""A lab's own stage as the scanner."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from ..bench import Bench
from ..clock import Clock
from ..own import Caller, Knob, OwnEntry
from ..pulsed.scanner import Floats, Scanner, ScannerSettings
from ..settings import OwnDevice, Positive
from ..sim.nv.optics import Optics

_PER_UM = {"nm": 1e3, "um": 1.0, "mm": 1e-3, "m": 1e-6}


class OwnStage(OwnDevice):
    """`axes` name the device's Movable positions: x, y and, if there is one, z."""

    axes: tuple[str, ...]
    position_unit: Literal["nm", "um", "mm", "m"]
    #: How far from where it was sent an axis may read.
    tolerance_um: Positive = 0.1


class OwnScannerSettings(OwnEntry, ScannerSettings):
    own: OwnStage

    @model_validator(mode="after")
    def _has_each_axis(self) -> Self:
        if not len(set(self.own.axes)) == len(self.own.axes) == (count := 3 if self.z_um else 2):
            raise ValueError(f"give {count} different `axes`, one for each range")
        return self

    def connect(self, bench: Bench, name: str) -> "OwnScanner":
        return OwnScanner(self, name=name, clock=bench.clock)

    def couple(self, rig: Any, world: Optics) -> None:
        world.confocal.path_um = lambda: rig.scanner.position_um[None]


class OwnScanner(Scanner):
    """Its axes' `set` must finish only once they have arrived."""

    def __init__(self, settings: OwnScannerSettings, *, name: str, clock: Clock) -> None:
        super().__init__(settings, name=name, clock=clock)
        own = settings.own
        caller, scale = Caller(own, clock, name), _PER_UM[own.position_unit]
        self._axes = [Knob(caller, axis, scale, own.tolerance_um) for axis in own.axes]
        self.find_um()

    @property
    def position_um(self) -> Floats:
        """Asked every time, since the lab may move its stage by other means."""
        return self.find_um()

    def find_um(self) -> Floats:
        found = np.nan_to_num([axis.setting() for axis in self._axes])
        return np.pad(found, (0, 3 - len(found)))

    def drive(self, from_um: Floats, to_um: Floats) -> None:
        for axis, start_um, end_um in zip(self._axes, from_um, to_um, strict=False):
            if end_um != start_um:
                axis.set(float(end_um))

    def keep(self) -> None:
        self.resting = self.position_um
