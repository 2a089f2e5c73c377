"""A photodiode on an analog input of an NI-DAQmx device, as the NV rig's detector."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..bench import Bench
from ..clock import Clock
from ..detector import Detector
from ..drivers import daq
from ..drivers.daq import LONGEST_READ_S, READ_MARGIN_S, TIMEBASE_HZ, Daq, KeptTask, Terminals
from ..errors import InstrumentError
from ..instrument import attempt_all
from ..nv.detectors import DetectorSettings
from ..nv.source import TriggerSettings
from ..nv.step_pulses import step_pulses
from ..settings import Address, Exposure
from ..sim.bench import SimulatedBench
from ..sim.nv.optics import Optics

if TYPE_CHECKING:
    import nidaqmx


class NiPhotodiode(DetectorSettings):
    model: str = "ni-photodiode"
    advice = daq.ADVICE
    daq: Address
    channel: Address = "ai0"
    range_v: Literal[1, 2, 5, 10] = 5
    terminals: Terminals = None
    rate_hz: float = Field(default=100e3, ge=1e3, le=2e6)
    exposure_s: Exposure = 0.002

    @property
    def triggering_daq(self) -> str:
        return self.daq

    def connect(self, bench: Bench, name: str) -> "Photodiode":
        self.identify(bench, name)
        return Photodiode(bench.daq(self.daq), self, name=name, clock=bench.clock)

    def identify(self, bench: Bench, name: str) -> str:
        return bench.daq(self.daq).identify(name, self.channel, self.terminals)

    def emulate(self, bench: SimulatedBench, world: Optics) -> None:
        bench.daq_emulator(self.daq).inputs[self.channel] = world.photodiode_volts


class Photodiode(Detector):
    """The mean voltage on an analog input."""

    paces_source = True

    def __init__(self, device: Daq, settings: NiPhotodiode, *, name: str, clock: Clock) -> None:
        super().__init__("V", settings.exposure_s, name=name, clock=clock)
        self._daq, self._settings = device, settings
        # An exact divisor of the timebase, so that a counter can keep step with the samples.
        self._sample_ticks = round(TIMEBASE_HZ / settings.rate_hz)
        self._input = KeptTask(device, name, self._configure)
        self._pulses = step_pulses(device, name, "ai/StartTrigger")

    def expose(self, exposure_s: float) -> float:
        return float(self._read(self._samples_in(exposure_s)).mean())

    @contextmanager
    def triggered_record(
        self, points: int, settle_s: float, exposure_s: float, trigger: TriggerSettings
    ) -> Iterator[Callable[[], NDArray[np.float64]]]:
        skipped = math.ceil(settle_s * TIMEBASE_HZ / self._sample_ticks)
        per_point = skipped + self._samples_in(exposure_s)

        def record() -> NDArray[np.float64]:
            volts = self._read(points * per_point)
            return volts.reshape(points, per_point)[:, skipped:].mean(axis=1)

        with self._pulses.running(points, per_point * self._sample_ticks, trigger):
            yield record

    def make_safe(self) -> None:
        attempt_all([self._input.close, self._pulses.close])

    def _samples_in(self, exposure_s: float) -> int:
        return max(round(exposure_s * TIMEBASE_HZ / self._sample_ticks), 2)

    def _read(self, samples: int) -> NDArray[np.float64]:
        from nidaqmx.stream_readers import AnalogSingleChannelReader

        volts = np.empty(samples)
        parts = math.ceil(samples * self._sample_ticks / TIMEBASE_HZ / LONGEST_READ_S)
        with self._input.running(samples) as task:
            reader = AnalogSingleChannelReader(task.in_stream)
            for part in np.array_split(volts, parts) if parts > 1 else [volts]:
                self.clock.sleep(0)
                reader.read_many_sample(part, part.size, LONGEST_READ_S + READ_MARGIN_S)
        daq.check_range(self.name, volts, self._settings.range_v)
        return volts

    def _configure(self, task: "nidaqmx.Task", samples: int) -> None:
        settings, rate_hz = self._settings, TIMEBASE_HZ / self._sample_ticks
        self._daq.add_input(task, settings.channel, settings.range_v, settings.terminals)
        task.timing.cfg_samp_clk_timing(rate_hz, samps_per_chan=samples)
        if not math.isclose(taken_hz := task.timing.samp_clk_rate, rate_hz):
            raise InstrumentError(f"{self.name}: samples at {taken_hz} Hz, not {rate_hz} Hz")
