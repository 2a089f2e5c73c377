"""A lab's own lock-in amplifier as the OPM's sensor."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..bench import Bench
from ..drivers.lockin import LockIn
from ..errors import InstrumentError
from ..opm.lockin_readout import LockInSettings
from ..own import Caller, Knob, OwnEntry
from ..settings import OwnDevice, Positive, Settings

_ROUNDING_V, _ROUNDING_HZ = 0.01, 1.0


class OwnBuffer(Settings):
    """Setting `storing` to True empties it and starts it. `x` and `y` then read as arrays."""

    storing: str
    x: str
    y: str
    rate_hz: float = Field(ge=500, le=1e5)
    points: int = Field(ge=2000, le=10**9)


class OwnLockIn(OwnDevice):
    """Names of the device's attributes, which are in volts, hertz and seconds."""

    x: str
    y: str
    #: The photodiode's steady voltage.
    light: str
    #: Of the sine that drives the modulation coil, and that it detects at a `harmonic` of.
    amplitude: str
    frequency: str
    harmonic: str
    time_constant: str
    #: True if it has been overloaded since this was last read.
    overloaded: str | None = None
    #: Of `x`, `y` and `amplitude`.
    volts: Literal["rms", "peak"]
    time_constants_s: tuple[Positive, ...] = Field(min_length=1)
    #: How many equal RC stages its filter has.
    poles: int = Field(ge=1, le=8)
    buffer: OwnBuffer | None = None


class OwnOpmLockIn(OwnEntry, LockInSettings):
    own: OwnLockIn

    def driver(self, bench: Bench, name: str) -> LockIn:
        return _Driver(Caller(self.own, bench.clock, name), self.own)


class _Driver(LockIn):
    sine_range_v = (0.0, math.inf)

    def __init__(self, caller: Caller, own: OwnLockIn) -> None:
        super().__init__(caller.name, caller.clock)
        self._caller, self._own = caller, own
        self._scale = scale = math.sqrt(0.5) if own.volts == "rms" else 1.0
        self._x, self._y = Knob(caller, own.x, scale), Knob(caller, own.y, scale)
        self._amplitude = Knob(caller, own.amplitude, scale, _ROUNDING_V)
        self._frequency = Knob(caller, own.frequency, rounding=_ROUNDING_HZ)
        self._light, self._harmonic = Knob(caller, own.light), Knob(caller, own.harmonic)
        self._overloaded = Knob(caller, own.overloaded) if own.overloaded else None
        self.time_constants_s, self.poles = sorted(own.time_constants_s), own.poles
        if buffer := own.buffer:
            self.rates_hz, self.buffer_points = [buffer.rate_hz], buffer.points
            self._storing = Knob(caller, buffer.storing)
            self._stored = caller.part(buffer.x), caller.part(buffer.y)
        else:
            self.rates_hz, self.buffer_points = [], 0
        caller.part(own.time_constant)

    def set_time_constant_s(self, time_constant_s: float) -> None:
        rounding_s = 0.02 * time_constant_s
        Knob(self._caller, self._own.time_constant, rounding=rounding_s).set(time_constant_s)

    def set_sine(self, peak_v: float, freq_hz: float) -> tuple[float, float]:
        self._harmonic.set(1)
        freq_hz = self._frequency.set(freq_hz)
        return self._amplitude.set(peak_v), freq_hz

    def silence(self) -> None:
        self._amplitude.set(0.0)

    def set_harmonic(self, harmonic: int) -> None:
        self._harmonic.set(harmonic)

    def signal_v(self) -> complex:
        return complex(self._x.read(), self._y.read())

    def light_v(self) -> float:
        return self._light.read()

    def trouble(self) -> str:
        return "it is overloaded" if self._overloaded and self._overloaded.read() else ""

    def start_capture(self, rate_hz: float, points: int) -> None:
        self._storing.set(True)

    def stop_capture(self) -> None:
        self._storing.set(False)

    def captured_v(self, points: int) -> NDArray[np.complex128]:
        x, y = (np.ravel(self._caller.value(each))[:points] for each in self._stored)
        if len(x) != len(y):
            raise InstrumentError(f"{self.label}: it stored {len(x)} of X but {len(y)} of Y")
        return (x + 1j * y) / self._scale
