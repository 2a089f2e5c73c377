"""Modulation out and photodiodes in, on one sample clock."""

import math
from contextlib import ExitStack
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ...models.opm import lockin
from ...models.opm.noise import MAINS_HZ
from ..clock import Clock
from ..drivers.daq import READ_MARGIN_S, Daq, Terminals
from ..errors import InstrumentError
from ..settings import Address
from .readout import WAVEFORM_S, Modulation
from .settings import SensorSettings

BUFFER_S = 10.0
_MIN_SAMPLES_PER_CYCLE = 32
_IN_STEP_CYCLES, _MOST_SKIPPED_ROWS = 0.1, 2


class DaqSensorSettings(SensorSettings):
    """The keys of `[opm.sensor]` on a DAQ."""

    daq: Address
    photodiode: Address = "ai0"
    #: A gradiometer's second channel, in the same coils and modulation.
    second_photodiode: Address | None = None
    range_v: Literal[1, 2, 5, 10] = 5
    terminals: Terminals = None
    #: Fast, because the converter's own noise is spread over half of this.
    rate_hz: float = Field(500e3, ge=8e3, le=1.5e6)
    modulation: Address = "ao0"

    @model_validator(mode="after")
    def _photodiodes_differ(self) -> Self:
        if self.second_photodiode == self.photodiode:
            raise ValueError("`second_photodiode` must be another channel than `photodiode`")
        return self

    @property
    def photodiodes(self) -> tuple[str, ...]:
        """The channels to sample."""
        return tuple(filter(None, (self.photodiode, self.second_photodiode)))

    def identify_on(self, daq: Daq, name: str) -> str:
        """Check that the device has these channels, and describe them."""
        channels = (*self.photodiodes, self.modulation)
        return "; ".join(daq.identify(name, channel, self.terminals) for channel in channels)

    @property
    def daq_channels(self) -> set[tuple[str, str]]:
        return {(self.daq, "ai"), (self.daq, self.modulation)}


class Acquisition:
    """Runs from when it is made until `close`, which leaves the output at 0 V.

    Samples are read in rows, each the whole cycles that make one output of the lock-in.
    """

    def __init__(
        self, name: str, daq: Daq, clock: Clock, settings: DaqSensorSettings, asked: Modulation
    ) -> None:
        self.name, self._daq, self._clock, self._settings = name, daq, clock, settings
        self.asked = asked
        self.period = max(round(settings.rate_hz / asked.freq_hz), _MIN_SAMPLES_PER_CYCLE)
        self.row_length = self.period * asked.cycles_per_row
        self.rows_read = 0
        with ExitStack() as running:
            running.callback(daq.write_volts, name, settings.modulation, 0.0)
            self._output = running.enter_context(daq.task(name))
            self._input = running.enter_context(daq.task(name))
            self._start()
            self._running = running.pop_all()

    @property
    def row_rate_hz(self) -> float:
        """Rows per second, which is the lock-in's output rate."""
        return self.rate_hz / self.row_length

    def time_of(self, rows: np.ndarray) -> NDArray[np.float64]:
        """When the rows of these numbers began, by the clock."""
        return self._started_s + rows / self.row_rate_hz

    def rows_sampled(self) -> float:
        """How far the DAQ has come, by its own count: its clock drifts from the computer's."""
        with self._daq.errors_naming(self.name):
            return self.rows_read + self._input.in_stream.avail_samp_per_chan / self.row_length

    def read(self, rows: int) -> NDArray[np.float64]:
        """The next rows of volts, end to end, as (photodiode, sample)."""
        volts = np.empty((len(self._settings.photodiodes), rows * self.row_length))
        with self._daq.errors_naming(self.name):
            timeout_s = rows / self.row_rate_hz + READ_MARGIN_S
            self._reader.read_many_sample(volts, volts.shape[1], timeout_s)
        self.rows_read += rows
        if abs(volts).max() > 0.999 * self._settings.range_v:
            raise InstrumentError(
                f"{self.name}: the photodiode is beyond the ±{self._settings.range_v} V range"
            )
        return volts

    def read_fresh(self, rows: int) -> NDArray[np.float64]:
        """Rows that were all sampled after this call, however far behind reading has fallen."""
        sampled = math.ceil((self._clock.now_s() - self._started_s) * self.row_rate_hz - 1e-6)
        stale = max(sampled - self.rows_read, 0)
        # Points a whole number of mains cycles apart would take its field for a steady one.
        for _ in range(_MOST_SKIPPED_ROWS):
            cycles = np.multiply(MAINS_HZ, (stale + rows) / self.row_rate_hz)
            stale += bool(abs(cycles - cycles.round()).min() < _IN_STEP_CYCLES)
        return self.read(stale + rows)[:, stale * self.row_length :]

    def outputs(self, volts: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
        """What the lock-in makes of rows that were read. A second photodiode's begin `second_`."""
        cycles = self.period, self.asked.cycles_per_row
        return {
            prefix + key: column
            for prefix, samples in zip(("", "second_"), volts, strict=False)
            for key, column in lockin.outputs(samples, *cycles).items()
        }

    def tones_nt(self, time_s: NDArray[np.float64]) -> NDArray[np.complex128]:
        """The sum of the tones' phasors at these times, whose real part is their field."""
        turns = np.outer(time_s - self._started_s, self.played.tones_hz)
        return self.played.tone_nt * np.exp(2j * np.pi * turns + 1j * self._tone_phases).sum(axis=1)

    def close(self) -> None:
        """Stop, and write 0 V, since the output would hold its last sample."""
        self._running.close()

    def _start(self) -> None:
        from nidaqmx.constants import AcquisitionType, RegenerationMode
        from nidaqmx.stream_readers import AnalogMultiChannelReader
        from nidaqmx.stream_writers import AnalogSingleChannelWriter

        daq, settings, endless = self._daq, self._settings, AcquisitionType.CONTINUOUS
        self._output.ao_channels.add_ao_voltage_chan(daq.channel(settings.modulation))
        self._output.timing.cfg_samp_clk_timing(
            self.period * self.asked.freq_hz, sample_mode=endless
        )
        self._output.out_stream.regen_mode = RegenerationMode.ALLOW_REGENERATION
        self.rate_hz: float = self._output.timing.samp_clk_rate
        for channel in settings.photodiodes:
            daq.add_input(self._input, channel, settings.range_v, settings.terminals)
        self._input.timing.cfg_samp_clk_timing(
            self.rate_hz,
            source=daq.terminal("ao/SampleClock"),
            sample_mode=endless,
            samps_per_chan=round(BUFFER_S * self.rate_hz),
        )
        self._reader = AnalogMultiChannelReader(self._input.in_stream)
        writer = AnalogSingleChannelWriter(self._output.out_stream)
        writer.write_many_sample(self._waveform_nt() / settings.nt_per_v)
        self._input.start()
        self._output.start()
        # Starting takes a while. The clock is read first, so `read_fresh` errs towards discarding.
        self._started_s = self._clock.now_s() - self.rows_sampled() / self.row_rate_hz

    def _waveform_nt(self) -> NDArray[np.float64]:
        """Whole cycles of everything, so that it can repeat. Notes what is really played."""
        asked, rate_hz = self.asked, self.row_rate_hz
        lowest_hz = min(asked.tones_hz, default=1 / WAVEFORM_S)
        self.waveform_rows = max(round(math.ceil(WAVEFORM_S * lowest_hz) * rate_hz / lowest_hz), 1)
        samples, grid_hz = self.waveform_rows * self.row_length, rate_hz / self.waveform_rows
        cycles = np.maximum(np.round(np.divide(asked.tones_hz, grid_hz)), 1).astype(int)
        tones_hz = tuple((grid_hz * cycles).tolist())
        self.played = replace(asked, freq_hz=self.rate_hz / self.period, tones_hz=tones_hz)
        # Schroeder's phases keep the tones' peaks apart.
        self._tone_phases = np.pi * np.arange(len(cycles)) ** 2 / max(len(cycles), 1)
        carrier = asked.peak_nt * np.sin(2 * np.pi * np.arange(self.period) / self.period)
        waveform = np.tile(carrier, samples // self.period)
        if tones_hz:
            # The output holds each sample, which delays and weakens a tone unless allowed for.
            held = np.sinc(cycles / samples) * np.exp(-1j * np.pi * cycles / samples)
            spectrum = np.zeros(samples // 2 + 1, complex)
            np.add.at(spectrum, cycles, asked.tone_nt / 2 * np.exp(1j * self._tone_phases) / held)
            waveform += np.fft.irfft(spectrum, samples, norm="forward")
        return waveform
