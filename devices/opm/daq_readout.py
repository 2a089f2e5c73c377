"""A DAQ that modulates the cell and samples its photodiodes, for a lock-in in software."""

import threading

import numpy as np

from ...models.opm import lockin
from ..coils import Coils
from ..drivers.daq import READ_MARGIN_S, Daq
from ..errors import InstrumentError
from .acquisition import BUFFER_S, Acquisition, DaqSensorSettings
from .feedback import Feedback, Servo
from .readout import Block, Columns, Modulation, Readout

_OVERLAP = lockin.FILTER_ORDER - 1
# Feedback takes longer, so that ambient lines spoil few of the low tones that show its coil.
_TONE_REPEATS, _STEERED_REPEATS = 4, 12
_LOCKING_STEPS = 40
_NEARLY = 0.1  # Of a row: the servo waits no longer, so that one late step delays no other.


class DaqReadout(Readout):
    """A record is unbroken until `stop`, and is handed over a block at a time.

    A servo is run by the clock, and does the reading, so that it holds the null between blocks too.
    """

    is_live = True

    def __init__(self, name: str, daq: Daq, coils: Coils, settings: DaqSensorSettings) -> None:
        self._name, self._daq, self._coils, self._settings = name, daq, coils, settings
        self._clock, self._lock = coils.clock, threading.RLock()
        self._servo: Servo | None = None
        self._stop_servo, self._is_started = lambda: None, False
        settings.identify_on(daq, name)

    def start(self, modulation: Modulation) -> None:
        self._sampler = Acquisition(self._name, self._daq, self._clock, self._settings, modulation)
        self.played, self._is_started, self._is_recording = self._sampler.played, True, False

    def stop(self) -> None:
        with self._lock:  # After this, the servo moves the coil no more.
            was_started, self._is_started, self._servo = self._is_started, False, None
            self._stop_servo()
        if was_started:
            self._sampler.close()
        else:
            self._daq.write_volts(self._name, self._settings.modulation, 0.0)

    def point(self) -> Columns:
        sampler, asked = self._sampler, self._sampler.asked
        rows = max(round(asked.dwell_s * asked.freq_hz / asked.cycles_per_row), 1)
        if not self.played.peak_nt:
            return {"photodiode_volts": sampler.read_fresh(rows)[0].mean()}
        outputs = sampler.outputs(sampler.read_fresh(rows + _OVERLAP))
        return {key: column.mean() for key, column in outputs.items()}

    def next_block(self, feedback: Feedback | None) -> Block:
        sampler, played, rate_hz = self._sampler, self.played, self._sampler.row_rate_hz
        if follows_break := not self._is_recording:
            self._begin_record(feedback)
        repeats = _STEERED_REPEATS if feedback else _TONE_REPEATS
        count = repeats * sampler.waveform_rows if played.tones_hz else int(rate_hz)
        (first_nt,) = sampler.tones_nt(sampler.time_of(np.array([sampler.rows_read])))
        if servo := self._servo:
            columns, samples = self._steered(servo, count), np.empty(0)
        else:
            columns, samples = self._read(count)
        time_s, cycles = columns.pop("time_s"), samples.reshape(-1, sampler.period)
        if played.tones_hz:
            columns["probe_nt"] = sampler.tones_nt(time_s).real
        return Block(columns, time_s, rate_hz, played, follows_break, {}, cycles, first_nt)

    def _begin_record(self, feedback: Feedback | None) -> None:
        sampler, rate_hz = self._sampler, self._sampler.row_rate_hz
        sampler.read_fresh(1)
        self._overlap, self._is_recording = sampler.read(_OVERLAP), True
        if feedback:
            self._pending: list[Columns] = []
            self._error: Exception | None = None
            self._servo = servo = Servo(feedback, self._coils, rate_hz)
            # A step in the middle of a row is read less truly than one between two rows.
            self._clock.sleep(-sampler.rows_sampled() % 1 / rate_hz)
            self._stop_servo = self._clock.every(servo.rows / rate_hz, lambda: self._steer(servo))

    def _read(self, count: int) -> tuple[Columns, np.ndarray]:
        sampler, samples = self._sampler, self._sampler.read(count)
        joined = np.concatenate([self._overlap, samples], axis=1)
        self._overlap = joined[:, samples.shape[1] :]
        middles = sampler.rows_read - np.arange(count)[::-1] - lockin.FILTER_ORDER / 2
        time_s = sampler.time_of(middles) - 0.5 / sampler.rate_hz
        return sampler.outputs(joined) | {"time_s": time_s}, samples[0]

    def _steer(self, servo: Servo) -> None:
        with self._lock:
            if servo is not self._servo or self._error:
                return
            try:
                sampler, first = self._sampler, self._sampler.rows_read
                columns, _ = self._read(max(int(sampler.rows_sampled() + _NEARLY) - first, 1))
                # An output's middle lies in the row before its last.
                columns["coil_nt"] = servo.applied_nt(np.arange(first, sampler.rows_read) - 1)
                servo.step(columns["x_volts"], columns["y_volts"], sampler.rows_sampled())
                if servo.steps > _LOCKING_STEPS:
                    self._pending.append(columns)
                if len(self._pending) * servo.rows > 6 * BUFFER_S * sampler.row_rate_hz:
                    raise InstrumentError(f"{self._name}: its rows are not being recorded")
            except Exception as error:
                self._error = error

    def _steered(self, servo: Servo, count: int) -> Columns:
        rate_hz = self._sampler.row_rate_hz
        longest_s = (count + _LOCKING_STEPS * servo.rows) / rate_hz + 2 * READ_MARGIN_S
        deadline_s = self._clock.now_s() + longest_s
        while (missing := count - sum(len(each["time_s"]) for each in self._pending.copy())) > 0:
            if self._error:
                raise self._error
            if self._clock.now_s() > deadline_s:
                raise InstrumentError(f"{self._name}: the feedback loop has stalled")
            self._clock.sleep(max(missing, servo.rows) / rate_hz)
        with self._lock:
            parts, self._pending = self._pending, []
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
