"""An NI X Series device as the gated counter: of photons, or of a photodiode's level."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ..bench import Bench
from ..clock import Clock
from ..drivers import daq
from ..drivers.daq import READ_MARGIN_S, Daq, KeptTask, Terminals
from ..pulsed.counter import MOST_GATES, GatedCounter, GatedCounterSettings
from ..settings import Address
from ..sim.bench import SimulatedBench
from ..sim.nv.optics import Optics

if TYPE_CHECKING:
    import nidaqmx

_TIMED_OUT = -200284


class _OnDaq(GatedCounterSettings):
    advice = daq.ADVICE
    daq: Address
    #: The pin that the generator's `gate` line comes to.
    gate: Address


class NiGatedCounter(_OnDaq):
    model: str = "ni-gated-counter"
    #: The pin that the detector's pulses come to.
    terminal: Address = "PFI8"
    counter: Address = "ctr3"

    @model_validator(mode="after")
    def _pins_differ(self) -> Self:
        if self.gate.upper() == self.terminal.upper():
            raise ValueError("`gate` and `terminal` must be two different pins")
        return self

    def connect(self, bench: Bench, name: str) -> GatedCounter:
        return _Photons(bench.daq(self.daq), self, name=name, clock=bench.clock)

    def emulate(self, bench: SimulatedBench, world: Optics) -> None:
        emulator = bench.daq_emulator(self.daq)
        emulator.gates[self.gate] = world.confocal.gates_closed
        emulator.gated[self.terminal] = world.confocal.photons


class NiGatedPhotodiode(_OnDaq):
    model: str = "ni-gated-photodiode"
    channel: Address = "ai0"
    range_v: Literal[1, 2, 5, 10] = 5
    terminals: Terminals = None
    #: The fastest that the device samples one input.
    rate_hz: float = Field(default=1e6, ge=1e4, le=1e7)

    def connect(self, bench: Bench, name: str) -> GatedCounter:
        return _Level(bench.daq(self.daq), self, name=name, clock=bench.clock)

    def emulate(self, bench: SimulatedBench, world: Optics) -> None:
        emulator = bench.daq_emulator(self.daq)
        emulator.gates[self.gate] = world.confocal.gates_closed
        emulator.gated[self.channel] = world.confocal.volts


class _DaqCounter(GatedCounter):
    """Its task runs without end, so that one committed task serves any number of gates."""

    def __init__(self, device: Daq, settings: Any, *, name: str, clock: Clock) -> None:
        super().__init__(name=name, clock=clock)
        self._daq, self._settings = device, settings
        self._task = KeptTask(device, name, self._configure)

    @contextmanager
    def armed(self, gates: int) -> Iterator[Callable[[], NDArray[Any]]]:
        with self._task.running() as task:
            yield lambda: self._fetch(task, gates)

    def make_safe(self) -> None:
        self._task.close()

    def _fetch(self, task: "nidaqmx.Task", gates: int) -> NDArray[Any]:
        from nidaqmx.errors import DaqError

        try:
            readings = self._read(task, gates)
        except DaqError as error:
            if error.error_code != _TIMED_OUT:
                raise
            raise self.miscounted(task.in_stream.total_samp_per_chan_acquired, gates) from error
        if extra := task.in_stream.avail_samp_per_chan:
            raise self.miscounted(gates + extra, gates)
        return readings

    def _configure(self, task: "nidaqmx.Task") -> None:
        raise NotImplementedError

    def _read(self, task: "nidaqmx.Task", gates: int) -> NDArray[Any]:
        raise NotImplementedError


class _Photons(_DaqCounter):
    """Measures the gate's width, with the photons as its clock."""

    shortest_period_ns = 250.0

    def identify(self) -> str:
        settings = self._settings
        found = self._daq.identify(self.name, settings.counter)
        return f"{found}, counting {settings.terminal} while {settings.gate} is high"

    def _configure(self, task: "nidaqmx.Task") -> None:
        from nidaqmx.constants import AcquisitionType, TimeUnits

        device, settings = self._daq, self._settings
        channel = task.ci_channels.add_ci_pulse_width_chan(
            device.channel(settings.counter), min_val=2, max_val=1e8, units=TimeUnits.TICKS
        )
        channel.ci_pulse_width_term = device.terminal(settings.gate)
        channel.ci_ctr_timebase_src = device.terminal(settings.terminal)
        channel.ci_dup_count_prevention = True  # Or an empty gate would repeat the last count.
        task.timing.cfg_implicit_timing(AcquisitionType.CONTINUOUS, 2 * MOST_GATES)

    def _read(self, task: "nidaqmx.Task", gates: int) -> NDArray[Any]:
        from nidaqmx.stream_readers import CounterReader

        counts = np.empty(gates, np.uint32)
        CounterReader(task.in_stream).read_many_sample_uint32(counts, gates, READ_MARGIN_S)
        return counts


class _Level(_DaqCounter):
    """Samples as each gate closes. The photodiode's own bandwidth does the averaging."""

    units = "V"

    def __init__(self, device: Daq, settings: Any, *, name: str, clock: Clock) -> None:
        super().__init__(device, settings, name=name, clock=clock)
        self.shortest_period_ns = 1e9 / settings.rate_hz

    def identify(self) -> str:
        found = self._daq.identify(self.name, self._settings.channel, self._settings.terminals)
        return f"{found}, sampled as {self._settings.gate} falls"

    def _configure(self, task: "nidaqmx.Task") -> None:
        from nidaqmx.constants import AcquisitionType, Edge

        settings = self._settings
        self._daq.add_input(task, settings.channel, settings.range_v, settings.terminals)
        gate, endless = self._daq.terminal(settings.gate), AcquisitionType.CONTINUOUS
        task.timing.cfg_samp_clk_timing(
            settings.rate_hz, gate, Edge.FALLING, endless, 2 * MOST_GATES
        )

    def _read(self, task: "nidaqmx.Task", gates: int) -> NDArray[Any]:
        from nidaqmx.stream_readers import AnalogSingleChannelReader

        volts = np.empty(gates)
        AnalogSingleChannelReader(task.in_stream).read_many_sample(volts, gates, READ_MARGIN_S)
        daq.check_range(self.name, volts, self._settings.range_v)
        return volts
