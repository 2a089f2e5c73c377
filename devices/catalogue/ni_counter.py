"""A single-photon detector on a counter of an NI X Series device, as the NV rig's detector."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ..bench import Bench
from ..clock import Clock
from ..detector import Detector
from ..drivers import daq
from ..drivers.daq import LONGEST_READ_S, READ_MARGIN_S, TIMEBASE_HZ, Daq, KeptTask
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

_SHORTEST_PULSE_S = 1e-6
_MOST_BLIND = 0.5  # Of the time. Beyond that, the correction depends on the kind of detector.
_LONGEST_SILENCE_S = 10.0  # Any detector has a dark count in this time.


class NiCounter(DetectorSettings):
    model: str = "ni-counter"
    advice = daq.ADVICE
    daq: Address
    #: The pin that the detector's pulses come to.
    terminal: Address = "PFI8"
    counter: Address = "ctr1"
    #: Times the exposures. Its output comes out on its pin, which must be left free.
    gate_counter: Address = "ctr2"
    exposure_s: Exposure = 0.01
    #: How long the detector is blind after each pulse, from its data sheet. Rates are corrected.
    dead_time_ns: float = Field(default=0, ge=0, le=1e5)

    @model_validator(mode="after")
    def _counters_differ(self) -> Self:
        if self.counter == self.gate_counter:
            raise ValueError("`counter` and `gate_counter` must be two different counters")
        return self

    @property
    def triggering_daq(self) -> str:
        return self.daq

    @property
    def daq_channels(self) -> set[tuple[str, str]]:
        return {(self.daq, self.counter), (self.daq, self.gate_counter)}

    def connect(self, bench: Bench, name: str) -> "PhotonCounter":
        self.identify(bench, name)
        return PhotonCounter(bench.daq(self.daq), self, name=name, clock=bench.clock)

    def identify(self, bench: Bench, name: str) -> str:
        return f"{bench.daq(self.daq).identify(name, self.counter)}, counting {self.terminal}"

    def emulate(self, bench: SimulatedBench, world: Optics) -> None:
        bench.daq_emulator(self.daq).edges[self.terminal] = world.photons_counted


class PhotonCounter(Detector):
    """The count rate, which does not depend on the exposure.

    The gate is high while the source settles, which pauses the count, and each of its rising
    edges stores the total so far.
    """

    paces_source = True

    def __init__(self, device: Daq, settings: NiCounter, *, name: str, clock: Clock) -> None:
        super().__init__("counts/s", settings.exposure_s, name=name, clock=clock)
        self._daq, self._settings, self._silent_s = device, settings, 0.0
        self._gate_output = f"{settings.gate_counter.capitalize()}InternalOutput"
        self._counter = KeptTask(device, name, self._configure_counter)
        self._gate = KeptTask(device, name, self._configure_gate)
        self._pulses = step_pulses(device, name, self._gate_output)

    def expose(self, exposure_s: float) -> float:
        return float(self._rates(1, _ticks(0), _ticks(exposure_s))[0])

    @contextmanager
    def triggered_record(
        self, points: int, settle_s: float, exposure_s: float, trigger: TriggerSettings
    ) -> Iterator[Callable[[], NDArray[np.float64]]]:
        ticks = _ticks(settle_s), _ticks(exposure_s)
        with self._pulses.running(points, sum(ticks), trigger):
            yield lambda: self._rates(points, *ticks)

    def make_safe(self) -> None:
        self._silent_s = 0.0
        attempt_all(each.close for each in (self._gate, self._counter, self._pulses))

    def _rates(self, points: int, paused_ticks: int, open_ticks: int) -> NDArray[np.float64]:
        from nidaqmx.stream_readers import CounterReader

        totals = np.empty(points + 1, np.uint32)
        period_s, exposure_s = (paused_ticks + open_ticks) / TIMEBASE_HZ, open_ticks / TIMEBASE_HZ
        parts = min(math.ceil(points * period_s / LONGEST_READ_S), len(totals))
        self._gate.commit(paused_ticks, open_ticks)  # Before the counter is listening to it.
        with (
            self._counter.running(points, period_s) as counter,
            self._gate.running(paused_ticks, open_ticks),
        ):
            for part in np.array_split(totals, parts):
                self.clock.sleep(0)
                CounterReader(counter.in_stream).read_many_sample_uint32(
                    part, part.size, part.size * period_s + READ_MARGIN_S
                )
        counts = np.diff(totals)  # Unsigned, so it is right when the total wraps round too.
        self._silent_s = 0.0 if counts.any() else self._silent_s + points * exposure_s
        if self._silent_s >= _LONGEST_SILENCE_S:
            raise InstrumentError(
                f"{self.name}: not one pulse has come to {self._settings.terminal} in "
                f"{self._silent_s:.0f} s. Check `terminal`, and that the detector is on"
            )
        blind_s = counts * 1e-9 * self._settings.dead_time_ns
        if blind_s.max() > _MOST_BLIND * exposure_s:
            raise InstrumentError(f"{self.name} is saturated: dim the light")
        return counts / (exposure_s - blind_s)

    def _configure_counter(self, task: "nidaqmx.Task", points: int, period_s: float) -> None:
        from nidaqmx.constants import Level, TriggerType

        device, gate = self._daq, self._daq.terminal(self._gate_output)
        channel = task.ci_channels.add_ci_count_edges_chan(device.channel(self._settings.counter))
        channel.ci_count_edges_term = device.terminal(self._settings.terminal)
        task.timing.cfg_samp_clk_timing(1 / period_s, gate, samps_per_chan=points + 1)
        pause = task.triggers.pause_trigger
        pause.trig_type = TriggerType.DIGITAL_LEVEL
        pause.dig_lvl_src, pause.dig_lvl_when = gate, Level.HIGH

    def _configure_gate(self, task: "nidaqmx.Task", paused_ticks: int, open_ticks: int) -> None:
        from nidaqmx.constants import AcquisitionType

        task.co_channels.add_co_pulse_chan_ticks(
            self._daq.channel(self._settings.gate_counter),
            self._daq.terminal("100MHzTimebase"),
            initial_delay=daq.FEWEST_TICKS,
            low_ticks=open_ticks,
            high_ticks=paused_ticks,
        )
        # A finite train would warn of being stopped during its last pulse.
        task.timing.cfg_implicit_timing(AcquisitionType.CONTINUOUS)


def _ticks(seconds: float) -> int:
    return round(max(seconds, _SHORTEST_PULSE_S) * TIMEBASE_HZ)
