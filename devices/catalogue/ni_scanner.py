"""Galvo mirrors or a piezo stage on the analog outputs of an NI X Series device."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import model_validator

from ..bench import Bench
from ..clock import Clock
from ..drivers import daq
from ..drivers.daq import OUTPUT_RANGE_V, Daq
from ..pulsed.scanner import Floats, Scanner, ScannerSettings
from ..settings import Address, Gain, Positive
from ..sim.bench import SimulatedBench
from ..sim.nv.optics import Optics

if TYPE_CHECKING:
    import nidaqmx

_RAMP_STEP_S = 0.002
_FASTEST_GATES_HZ = 1e5


class NiScanner(ScannerSettings):
    model: str = "ni-scanner"
    advice = daq.ADVICE
    daq: Address
    #: For x, y and, if there is one, z. Zero volts is zero micrometres.
    channels: tuple[Address, ...]
    um_per_v: tuple[Gain, ...]
    #: The pin that the generator's `gate` line comes to. Without it, pixels are stepped one by one.
    gate: Address | None = None
    speed_um_per_s: Positive = 400.0

    @model_validator(mode="after")
    def _has_an_output_for_each_axis(self) -> Self:
        ranges_um = [each for each in (self.x_um, self.y_um, self.z_um) if each]
        if (
            not len(ranges_um)
            == len(set(self.channels))
            == len(self.channels)
            == len(self.um_per_v)
        ):
            raise ValueError(
                f"give {len(ranges_um)} different `channels`, and a `um_per_v` for each"
            )
        if (np.abs(ranges_um).max(axis=1) > OUTPUT_RANGE_V * np.abs(self.um_per_v)).any():
            raise ValueError(f"its ranges need more than ±{OUTPUT_RANGE_V:g} V")
        return self

    @property
    def daq_channels(self) -> set[tuple[str, str]]:
        return {(self.daq, channel) for channel in self.channels}

    def connect(self, bench: Bench, name: str) -> "DaqScanner":
        return DaqScanner(bench.daq(self.daq), self, name=name, clock=bench.clock)

    def identify(self, bench: Bench, name: str) -> str:
        return "; ".join(bench.daq(self.daq).identify(name, channel) for channel in self.channels)

    def emulate(self, bench: SimulatedBench, world: Optics) -> None:
        emulator = bench.daq_emulator(self.daq, outputs=4)
        if self.gate:
            emulator.gates[self.gate] = world.confocal.gates_closed

        def path_um() -> Floats:
            volts = np.column_stack([emulator.stepped_volts(each) for each in self.channels])
            return np.pad(volts * self.um_per_v, ((0, 0), (0, 3 - len(self.channels))))

        world.confocal.path_um = path_um


class DaqScanner(Scanner):
    def __init__(self, device: Daq, settings: NiScanner, *, name: str, clock: Clock) -> None:
        super().__init__(settings, name=name, clock=clock)
        self._daq, self._wiring = device, settings
        self.gated_um_per_s = settings.speed_um_per_s if settings.gate else None

    def find_um(self) -> Floats:
        volts = [self._daq.held_volts(self.name, channel) for channel in self._wiring.channels]
        return np.pad(np.multiply(volts, self._wiring.um_per_v), (0, 3 - len(volts)))

    def drive(self, from_um: Floats, to_um: Floats) -> None:
        travel_s = float(np.linalg.norm(to_um - from_um)) / self._wiring.speed_um_per_s
        steps = max(math.ceil(travel_s / _RAMP_STEP_S), 1)
        with self._outputs() as task:
            task.start()
            for volts in self._volts(np.linspace(from_um, to_um, steps + 1)[1:]).T:
                task.write(volts.tolist())
                self.clock.sleep(travel_s / steps)

    @contextmanager
    def following_gates(self, path_um: Floats) -> Iterator[None]:
        from nidaqmx.constants import AcquisitionType, Edge

        self.check(path_um)
        self.move_to(path_um[0])
        self._at_um = None  # Unless it gets to the end, the outputs will have to be measured.
        # A task without end is stopped without a warning. Spare samples keep it from wrapping.
        coming_um = np.vstack([path_um[1:], *[path_um[-1:]] * 3])
        gate, endless = self._daq.terminal(str(self._wiring.gate)), AcquisitionType.CONTINUOUS
        with self._outputs() as task:
            task.timing.cfg_samp_clk_timing(
                _FASTEST_GATES_HZ, gate, Edge.FALLING, endless, len(coming_um)
            )
            task.write(self._volts(coming_um), auto_start=False)  # pyright: ignore[reportArgumentType]
            task.start()
            yield
        self._at_um = path_um[-1].copy()

    @contextmanager
    def _outputs(self) -> Iterator["nidaqmx.Task"]:
        with self._daq.task(self.name) as task:
            for channel in self._wiring.channels:
                task.ao_channels.add_ao_voltage_chan(self._daq.channel(channel))
            yield task

    def _volts(self, points_um: Floats) -> Floats:
        um_per_v = self._wiring.um_per_v
        return np.ascontiguousarray((points_um[:, : len(um_per_v)] / um_per_v).T)
