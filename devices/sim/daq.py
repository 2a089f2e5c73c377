"""An emulated NI X Series device: its pins, and what is wired to them."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..clock import Clock
from ..drivers.daq import TIMEBASE_HZ
from ..errors import InstrumentError

if TYPE_CHECKING:
    import nidaqmx

Samples = NDArray[np.float64]

_choosing_interpreter = threading.Lock()


@dataclass(frozen=True)
class Waveform:
    """What a clocked analog output is playing."""

    volts: Samples
    start_s: float
    rate_hz: float
    repeats: bool

    def at(self, times_s: Samples) -> Samples:
        index = np.floor((times_s - self.start_s) * self.rate_hz + 1e-3).astype(np.int64)
        return self.volts.take(index, mode="wrap" if self.repeats else "clip")

    @cached_property
    def rms_v(self) -> float:
        return float(self.volts.std())


@dataclass(frozen=True)
class PulseTrain:
    """What a counter is putting out. `count` is infinite when it runs continuously."""

    start_s: float
    delay_ticks: int
    period_ticks: int
    count: float
    high_ticks: int = 0

    @property
    def first_edge_s(self) -> float:
        return self.start_s + self.delay_ticks / TIMEBASE_HZ

    @property
    def period_s(self) -> float:
        return self.period_ticks / TIMEBASE_HZ

    @property
    def end_s(self) -> float:
        return self.first_edge_s + self.count * self.period_s

    def pulses_by(self, times_s: Samples) -> Samples:
        """How many pulses have begun by each of these times."""
        return np.clip(np.floor((times_s - self.first_edge_s) / self.period_s) + 1, 0, self.count)


class DaqEmulator:
    """A USB-6366, or with four outputs a USB-6363. Real `nidaqmx.Task` objects run on it."""

    def __init__(self, name: str, clock: Clock) -> None:
        self.name, self.clock = name, clock
        #: By channel (`ai0`): the voltage on it at given times. Unwired inputs read zero.
        self.inputs: dict[str, Callable[[Samples], Samples]] = {}
        #: By pin (`PFI8`): how many pulses come to it between each beginning and end.
        self.edges: dict[str, Callable[[Samples, Samples], NDArray[np.int64]]] = {}
        #: By pin (`PFI0`): how many of a pulse generator's gates have closed since a time.
        self.gates: dict[str, Callable[[float], int]] = {}
        #: By pin or input: its pulses, or its voltage, in the first so many gates since a time.
        self.gated: dict[str, Callable[[float, int], NDArray[Any]]] = {}
        #: By channel (`ao0`): what it will hold during each coming gate.
        self.stepped: dict[str, Samples] = {}
        #: By channel (`ao0`): the voltage that it holds while it plays no waveform.
        self.held_volts = {"ao0": 0.0, "ao1": 0.0}
        self.waveforms: dict[str, Waveform] = {}
        #: By counter (`ctr0`), while its task runs.
        self.pulses: dict[str, PulseTrain] = {}
        #: Called just before any counter starts or stops.
        self.before_pulses_change: list[Callable[[], object]] = []
        #: Called just before an output is given a new steady voltage.
        self.before_write: Callable[[], object] = lambda: None
        #: NI error codes to raise from the coming reads, one each; None lets a read through.
        self.read_faults: deque[int | None] = deque()
        self.unplugged = False
        self.input_bits = 16
        #: What a counter holds at its first sample, since it counts from when it is armed.
        self.first_count = 7
        self._interpreter = None

    @property
    def product(self) -> str:
        return "USB-6366" if len(self.held_volts) <= 2 else "USB-6363"

    def output_volts(self, channel: str, times_s: Samples) -> Samples:
        """The voltage on an analog output."""
        if channel in self.waveforms:
            return self.waveforms[channel].at(times_s)
        return np.full(len(times_s), self.held_volts[channel])

    def stepped_volts(self, channel: str) -> Samples:
        """The voltage on an analog output during each coming gate, or its one steady voltage."""
        return self.stepped.get(channel, np.array([self.held_volts[channel]]))

    def open(self) -> Callable[[], "nidaqmx.Task"]:
        """What stands in for the class `nidaqmx.Task`."""
        return self.new_task

    def new_task(self) -> "nidaqmx.Task":
        """A real task that talks to this emulator, where it would talk to NI's driver."""
        import nidaqmx

        from .daq_interpreter import Interpreter

        self._interpreter = interpreter = self._interpreter or Interpreter(self)
        # nidaqmx has no public way to choose; NI's own unit tests replace the same function.
        with _choosing_interpreter:
            if not (original := getattr(nidaqmx.utils, "_select_interpreter", None)):  # pyright: ignore[reportAttributeAccessIssue]
                raise InstrumentError(
                    f"the simulated {self.name} cannot run on nidaqmx {nidaqmx.__version__}, "
                    "though real devices can: install the version in constraints.txt"
                )
            nidaqmx.utils._select_interpreter = lambda *_: interpreter  # pyright: ignore[reportAttributeAccessIssue]
            try:
                return nidaqmx.Task()
            finally:
                nidaqmx.utils._select_interpreter = original  # pyright: ignore[reportAttributeAccessIssue]
