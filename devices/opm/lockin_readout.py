"""A lock-in amplifier that modulates the cell and reads its photodiode, in place of a DAQ."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ...models.opm.field_filter import USUAL_TOP_HZ
from ...models.opm.lockin import TOP_SHARE
from ...models.opm.ripple import folded_hz, without_ripple
from ..bench import Bench
from ..coils import Coils
from ..drivers.lockin import LockIn, settling_s
from ..errors import InstrumentError
from ..settings import Positive, Settling
from .feedback import Feedback
from .readout import Block, Columns, Modulation, Readout
from .settings import SensorSettings

_POLL_S = 0.05  # The light and the overload bits are not in its buffer, and are asked for.
_LIGHT_PHASES = 5  # Ripple up to the fourth harmonic cancels.
_STEPS, _STEP_S, _STEP_RATE_HZ = 6, 0.15, 500.0
# Times the time constant: a frequency that four poles pass at 3 %, and one that they pass at 0.2 %.
_PASSED, _STOPPED = 0.35, 0.75
_CLEAR = 1.1  # Times the top frequency: how far up the folded ripple must lie.
_SPARE_S = 2.0  # The filter that makes fields needs rows beyond both ends of a record.


class LockInSettings(SensorSettings):
    """The keys of `[opm.sensor]` that every lock-in has."""

    #: Of the RC filter between the photodiode and the first auxiliary input.
    light_filter_s: Settling
    #: The -3 dB frequency of the y coil with its supply, whose steps show the sensor's own.
    coil_bandwidth_hz: Positive

    def readout(self, bench: Bench, name: str, coils: Coils) -> "LockInReadout":
        return LockInReadout(self.driver(bench, name), coils, self)

    def turn_off(self, bench: Bench, name: str, found: None) -> None:
        self.driver(bench, name).silence()


@dataclass
class _Capture:
    """What the buffer holds. The polls are those after which the lock-in was still untroubled."""

    began_s: float
    points: int
    polls: list[tuple[float, float]] = field(default_factory=list)
    steps: list[tuple[float, float]] = field(default_factory=list)


class LockInReadout(Readout):
    """A record is captured whole, and only then fetched, and handed over a second at a time.

    The second harmonic, which bears witness to the gain, is measured after each capture.
    """

    def __init__(self, lockin: LockIn, coils: Coils, settings: LockInSettings) -> None:
        self._lockin, self._coil, self._settings = lockin, coils.y, settings
        self._clock, self._settle_s = coils.clock, coils.settle_s
        self._nt_per_v = abs(settings.nt_per_v)
        self.range_nt = tuple(self._nt_per_v * volts for volts in lockin.sine_range_v)
        self._capture: _Capture | None = None
        self._blocks: deque[Block] = deque()
        self._asked: Modulation | None = None
        self._is_prepared = False
        lockin.identify()

    @property
    def holds_rows(self) -> bool:
        return bool(self._capture or self._blocks)

    def check_record(self, duration_s: float, top_hz: float | None) -> None:
        top_hz = max(top_hz or 0, USUAL_TOP_HZ)
        rate_hz = self._rate_for(top_hz / TOP_SHARE)
        longest_s = math.floor(self._lockin.buffer_points / rate_hz - _SPARE_S)
        if duration_s > longest_s or top_hz > max(TOP_SHARE * rate_hz, USUAL_TOP_HZ):
            raise ValueError(
                f"{self._lockin.label}: its buffer holds an unbroken record of at most "
                f"{longest_s} s, up to {TOP_SHARE * rate_hz:.0f} Hz. Record in parts, or use a DAQ"
            )

    def for_record(self, modulation: Modulation, duration_s: float) -> Modulation:
        """The buffer folds the mixer's ripple. Another rate or frequency keeps it out."""
        least_hz = self._filters(modulation)["record_rate_hz"]
        most_hz = min(4 * least_hz, self._lockin.buffer_points / (duration_s + _SPARE_S))
        slowest_hz = min(modulation.freq_hz, modulation.top_hz / TOP_SHARE)
        for shift_hz in sorted(np.arange(-least_hz // 1, least_hz), key=abs):
            for rate_hz in (each for each in self._lockin.rates_hz if each <= most_hz):
                moved = replace(modulation, freq_hz=modulation.freq_hz + shift_hz, rate_hz=rate_hz)
                if moved.freq_hz >= slowest_hz and self._is_clear(moved):
                    return moved
        return modulation

    def start(self, modulation: Modulation) -> None:
        if modulation != self._asked:
            self._drop_rows()
        if not self._is_prepared:
            self._lockin.prepare()
            self._is_prepared = True
        self._asked = self.played = modulation
        if modulation.peak_nt:
            peak_v = abs(modulation.peak_nt) / self._nt_per_v
            peak_v, freq_hz = self._lockin.set_sine(peak_v, modulation.freq_hz)
            self.played = replace(modulation, peak_nt=peak_v * self._nt_per_v, freq_hz=freq_hz)
            self._time_constant_s = math.nan

    def stop(self) -> None:
        self._lockin.silence()
        if self._capture:
            self._lockin.stop_capture()

    def forget(self) -> None:
        self._drop_rows()
        self._is_prepared = False  # Its panel may be used before the next plan.

    def point(self) -> Columns:
        lockin, light_s = self._lockin, settling_s(self._settings.light_filter_s)
        if not self.played.peak_nt:
            self._clock.sleep(light_s)
            return {"photodiode_volts": lockin.light_v()}
        wait_s = max(self._filter_for_readings(), light_s)
        volts, light_v = lockin.settled(wait_s, lambda: (lockin.signal_v(), self._light_v()))
        return _columns(np.array([volts]), light_v, self._harmonic_v())

    def next_block(self, feedback: Feedback | None) -> Block:
        assert feedback is None, "plans ask for `is_live` first"
        if not self.holds_rows:
            self._take_capture()
        if self._capture:
            self._fetch(self._capture)
            self._capture = None
        return self._blocks.popleft()

    def _drop_rows(self) -> None:
        self._capture = None
        self._blocks.clear()

    def _rate_for(self, least_hz: float) -> float:
        if not (rates_hz := self._lockin.rates_hz):
            raise ValueError(f"{self._lockin.label} has no `buffer`, which a record of noise needs")
        return next((each for each in rates_hz if each >= least_hz), rates_hz[-1])

    def _time_constant_within(self, longest_s: float) -> float:
        choices_s = self._lockin.time_constants_s
        return max((each for each in choices_s if each <= longest_s), default=choices_s[0])

    def _filter_for_readings(self) -> float:
        """Single readings must not catch the mixer's ripple, nor mains if they dwell."""
        longest_s = 3.3 * max(_STOPPED / self.played.freq_hz, self.played.dwell_s / 20)
        return self._filter(self._time_constant_within(longest_s))

    def _is_clear(self, modulation: Modulation) -> bool:
        filters = self._filters(modulation)
        return folded_hz(modulation.freq_hz, filters["rate_hz"]) > _CLEAR * filters["top_hz"]

    def _filters(self, played: Modulation) -> dict[str, float]:
        """How this capture is filtered, and how a record under the same modulation is."""
        top_hz = max(played.top_hz, min(USUAL_TOP_HZ, TOP_SHARE * played.freq_hz))
        least_hz = max(top_hz / TOP_SHARE, played.rate_hz)
        record = self._time_constant_within(_PASSED / top_hz), self._rate_for(least_hz)
        # Under a longer time constant, a step would not show the atoms' own. Under a shorter one,
        # the ripple that it sets off would hide it.
        quick_s = max(record[0] / 2, 2 * played.lag_s)
        quick = self._time_constant_within(quick_s), self._rate_for(_STEP_RATE_HZ)
        time_constant_s, rate_hz = quick if played.step_nt else record
        return {
            "time_constant_s": time_constant_s,
            "rate_hz": rate_hz,
            "record_time_constant_s": record[0],
            "record_rate_hz": record[1],
            "poles": self._lockin.poles,
            "top_hz": min(top_hz, TOP_SHARE * record[1], 1.01 * _PASSED / record[0]),
            "modulation_hz": played.freq_hz,
            "coil_lag_s": 1 / (2 * np.pi * self._settings.coil_bandwidth_hz),
        }

    def _filter(self, time_constant_s: float) -> float:
        """Choose a time constant, and give the time that it needs to settle."""
        if time_constant_s != self._time_constant_s:
            self._lockin.set_time_constant_s(time_constant_s)
            self._time_constant_s = time_constant_s
        return settling_s(time_constant_s, self._lockin.poles)

    def _light_v(self) -> float:
        return self._without_ripple(self._lockin.light_v).real

    def _without_ripple(self, read: Callable[[], complex]) -> complex:
        """The mean over even phases of the modulation, some of which passes any filter."""
        clock, cycle_s = self._clock, 1 / self.played.freq_hz
        began_s, volts = clock.now_s(), [read()]
        for phase_s in cycle_s * np.arange(1, _LIGHT_PHASES) / _LIGHT_PHASES:
            clock.sleep((began_s + phase_s - clock.now_s()) % cycle_s)
            volts.append(read())
        return complex(np.mean(volts))

    def _harmonic_v(self, settlings: float = 1) -> float:
        wait_s = settlings * self._filter_for_readings()
        self._lockin.set_harmonic(2)
        read = self._lockin.signal_v
        if self._lockin.poles < 4:  # So few leave the first harmonic's ripple in the second.
            read = partial(self._without_ripple, read)
        volts = self._lockin.settled(wait_s, read)
        self._lockin.set_harmonic(1)
        return abs(volts)

    def _take_capture(self) -> None:
        """Fill the buffer, stepping the y coil if asked to. Trouble ends the capture early."""
        lockin, clock, step_nt = self._lockin, self._clock, self.played.step_nt
        filters, null_nt = self._filters(self.played), self._coil.get()
        wait_s, rate_hz = self._filter(filters["time_constant_s"]), filters["rate_hz"]
        hold_s = _STEP_S + wait_s + 10 * filters["coil_lag_s"]
        levels_nt = deque(
            np.clip(null_nt + step_nt * (-1) ** np.arange(_STEPS + 1), *self._coil.limits)
        )
        if step_nt:
            self._coil.put(levels_nt.popleft())
        lockin.settled(max(wait_s, settling_s(self._settings.light_filter_s)), lockin.light_v)
        seconds = (_STEPS + 1) * (2 * hold_s + self._settle_s) if step_nt else self.played.record_s
        points = min(math.ceil(seconds) * math.ceil(rate_hz), lockin.buffer_points)
        lockin.start_capture(rate_hz, points)
        capture = _Capture(clock.now_s(), points)
        capture.steps.append((capture.began_s, self._coil.get()))
        end_s, due_s, trouble = capture.began_s + points / rate_hz, capture.began_s + hold_s, ""
        while not capture.polls or capture.polls[-1][0] < end_s:
            clock.sleep(_POLL_S)
            poll = clock.now_s(), self._light_v()
            if trouble := lockin.trouble():
                break
            capture.polls.append(poll)
            if not step_nt:  # So that a pause loses nothing.
                self._capture = capture
            elif (now_s := clock.now_s()) > due_s:
                if not levels_nt:
                    break
                self._coil.put(levels_nt.popleft())
                capture.steps.append((now_s, self._coil.get()))
                due_s = clock.now_s() + hold_s
        lockin.stop_capture()
        if step_nt:
            self._coil.put(null_nt)
        if trouble and (step_nt or not capture.polls):
            raise InstrumentError(f"{lockin.label}: {trouble}")
        self._capture = capture

    def _fetch(self, capture: _Capture) -> None:
        filters, played = self._filters(self.played), self.played
        rate_hz, (polled_s, light_v) = filters["rate_hz"], np.transpose(capture.polls)
        harmonic_v = self._harmonic_v(2)  # The ripple left in the filter may be far larger.
        untroubled = int((polled_s[-1] - capture.began_s) * rate_hz)
        volts = self._lockin.captured_v(min(untroubled, capture.points))
        if not len(volts):
            raise InstrumentError(f"{self._lockin.label}: its buffer is empty")
        time_s = capture.began_s + np.arange(len(volts)) / rate_hz
        if not played.step_nt:
            turns = 2 * np.pi * played.freq_hz * filters["time_constant_s"]
            leak_v = harmonic_v / np.hypot(1, turns) ** self._lockin.poles
            volts = without_ripple(volts, rate_hz, played.freq_hz, leak_v)
        columns = _columns(volts, np.interp(time_s, polled_s, light_v), harmonic_v)
        if played.step_nt:
            stepped_s, levels_nt = np.transpose(capture.steps)
            columns["step_nt"] = levels_nt[np.searchsorted(stepped_s, time_s, "right") - 1]
        size = len(volts) if played.step_nt else math.ceil(rate_hz)
        for first in range(0, len(volts), size):
            rows = slice(first, first + size)
            part = {key: column[rows] for key, column in columns.items()}
            self._blocks.append(Block(part, time_s[rows], rate_hz, played, not first, filters))


def _columns(volts: np.ndarray, light_v: np.ndarray | float, harmonic_v: float) -> Columns:
    steady = {"light_volts": light_v, "harmonic_volts": harmonic_v}
    columns = {key: np.broadcast_to(each, len(volts)) for key, each in steady.items()}
    return {"x_volts": np.real(volts), "y_volts": np.imag(volts), **columns}
