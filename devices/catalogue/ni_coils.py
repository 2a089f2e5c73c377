"""Voltage-programmed coil supplies on three analog outputs of an NI-DAQmx device."""

from collections.abc import Callable
from typing import Self

import numpy as np
from pydantic import model_validator

from ..bench import Bench
from ..coils import CoilSupply
from ..drivers import daq
from ..drivers.current_driver import AnalogCurrentSource
from ..nv import settings as nv
from ..opm import settings as opm
from ..settings import Address, Gain
from ..sim.bench import SimulatedBench
from ..sim.nv.optics import Optics
from ..sim.opm.head import SensorHead


class _AnalogCoils(CoilSupply):
    advice = daq.ADVICE
    daq: Address
    channels: tuple[Address, Address, Address] = ("ao0", "ao1", "ao2")
    #: The amplifiers' current for each volt.
    ma_per_v: Gain

    @model_validator(mode="after")
    def _outputs_differ(self) -> Self:
        if len(set(self.channels)) < 3:
            raise ValueError("`channels` must be three different outputs")
        return self

    @property
    def daq_channels(self) -> set[tuple[str, str]]:
        return {(self.daq, channel) for channel in self.channels}

    def driver(self, bench: Bench, name: str) -> AnalogCurrentSource:
        return AnalogCurrentSource(name, bench.daq(self.daq), self.channels, self.ma_per_v)

    def identify(self, bench: Bench, name: str) -> str:
        # Not through the driver, which may set the outputs to zero.
        return "; ".join(bench.daq(self.daq).identify(name, channel) for channel in self.channels)

    def _plug_in(self, bench: SimulatedBench) -> Callable[[], np.ndarray]:
        """Gives the currents."""
        held_volts = bench.daq_emulator(self.daq, outputs=4).held_volts
        return lambda: self.ma_per_v * np.array([held_volts[each] for each in self.channels])


class NvAnalogCoils(_AnalogCoils, nv.CoilSettings):
    model: str = "ni-outputs"

    def emulate(self, bench: SimulatedBench, world: Optics) -> None:
        currents_ma = self._plug_in(bench)
        world.coil_field_mt = lambda: currents_ma() * self.mt_per_ma


class OpmAnalogCoils(_AnalogCoils, opm.CoilSettings):
    model: str = "ni-outputs"

    def emulate(self, bench: SimulatedBench, world: SensorHead) -> None:
        currents_ma = self._plug_in(bench)
        world.coil_nt = lambda: currents_ma() * self.nt_per_ma
        bench.daq_emulator(self.daq).before_write = world.note_coils
