"""An unbroken record of the lock-in's outputs, handed over a block at a time."""

import threading

import numpy as np

from ...models.opm import lockin
from ..clock import Clock
from ..drivers.daq import READ_MARGIN_S
from ..errors import InstrumentError
from .acquisition import BUFFER_S, Acquisition
from .feedback import Servo
from .readout import Block, Columns

_OVERLAP = lockin.FILTER_ORDER - 1
_TONE_REPEATS = 4
_LOCKING_STEPS = 40


class Recording:
    """Reads on from wherever the acquisition has come to, until `close`.

    A servo is run by the clock, and does the reading, so that it holds the null between blocks too.
    """

    def __init__(self, acquisition: Acquisition, clock: Clock, servo: Servo | None) -> None:
        self._acquisition, self._clock, self._servo = acquisition, clock, servo
        acquisition.read_fresh(1)
        self._overlap = acquisition.read(_OVERLAP)
        self._follows_break, self._closed = True, False
        self._pending: list[Columns] = []
        self._error: Exception | None = None
        self._lock = threading.RLock()
        self._stop_servo = lambda: None
        if servo:
            self._latest_coil_nt, self._steps = servo.applied_nt(np.zeros(1)), 0
            # A step in the middle of a row is read less truly than one between two rows.
            clock.sleep(-acquisition.rows_sampled() % 1 / acquisition.row_rate_hz)
            self._stop_servo = clock.every(servo.rows / acquisition.row_rate_hz, self._steer)

    def next_block(self) -> Block:
        """Wait for the rows that follow those of the last block."""
        acquisition, samples = self._acquisition, np.empty(0)
        count = int(acquisition.row_rate_hz)
        if acquisition.played.tones_hz:
            count = _TONE_REPEATS * acquisition.waveform_rows
        (first_nt,) = acquisition.tones_nt(acquisition.time_of(np.array([acquisition.rows_read])))
        if self._servo:
            columns = self._steered(count)
        else:
            columns, samples = self._read(count)
        time_s = columns.pop("time_s")
        if acquisition.played.tones_hz:
            columns["probe_nt"] = acquisition.tones_nt(time_s).real
        follows_break, self._follows_break = self._follows_break, False
        cycles = samples.reshape(-1, acquisition.period)
        rate_hz, played = acquisition.row_rate_hz, acquisition.played
        return Block(columns, time_s, rate_hz, played, follows_break, {}, cycles, first_nt)

    def close(self) -> None:
        """Once this returns, the servo moves the coil no more."""
        with self._lock:
            self._closed = True
            self._stop_servo()

    def _read(self, count: int) -> tuple[Columns, np.ndarray]:
        acquisition = self._acquisition
        samples = acquisition.read(count)
        joined = np.concatenate([self._overlap, samples], axis=1)
        self._overlap = joined[:, samples.shape[1] :]
        middles = acquisition.rows_read - np.arange(count)[::-1] - lockin.FILTER_ORDER / 2
        time_s = acquisition.time_of(middles) - 0.5 / acquisition.rate_hz
        return acquisition.outputs(joined) | {"time_s": time_s}, samples[0]

    def _steer(self) -> None:
        acquisition, servo = self._acquisition, self._servo
        assert servo
        with self._lock:
            if self._closed or self._error:
                return
            try:
                first = acquisition.rows_read
                columns, _ = self._read(max(int(acquisition.rows_sampled()) - first, servo.rows))
                applied_nt = servo.applied_nt(np.arange(first, acquisition.rows_read))
                # An output's middle lies in the row before its last.
                columns["coil_nt"] = np.concatenate([self._latest_coil_nt, applied_nt[:-1]])
                self._latest_coil_nt, self._steps = applied_nt[-1:], self._steps + 1
                servo.step(columns["x_volts"], columns["y_volts"], acquisition.rows_sampled())
                if self._steps > _LOCKING_STEPS:
                    self._pending.append(columns)
                if len(self._pending) * servo.rows > 6 * BUFFER_S * acquisition.row_rate_hz:
                    raise InstrumentError(f"{acquisition.name}: its rows are not being recorded")
            except Exception as error:
                self._error = error

    def _steered(self, count: int) -> Columns:
        rate_hz = self._acquisition.row_rate_hz
        assert self._servo
        longest_s = (count + _LOCKING_STEPS * self._servo.rows) / rate_hz + 2 * READ_MARGIN_S
        deadline_s = self._clock.now_s() + longest_s
        while (missing := count - sum(len(each["time_s"]) for each in self._pending.copy())) > 0:
            if self._error:
                raise self._error
            if self._clock.now_s() > deadline_s:
                raise InstrumentError(f"{self._acquisition.name}: the feedback loop has stalled")
            self._clock.sleep(max(missing, self._servo.rows) / rate_hz)
        with self._lock:
            parts, self._pending = self._pending, []
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
