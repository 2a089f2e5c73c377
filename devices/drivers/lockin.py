"""What both rigs ask of a lock-in amplifier. Volts are peak values, whatever its panel shows."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import scipy
from numpy.typing import NDArray

from ..clock import Clock
from ..errors import InstrumentError

Measured = TypeVar("Measured")

_UNSETTLED_SHARE = 1e-3  # of a step, when the output is read
# For a reference to lock, or the input's coupling capacitor to recover from a step in the light.
_RECOVERY_S = 3.0


def settling_s(time_constant_s: float, poles: int = 1) -> float:
    """How long that many equal RC filters take to come within 0.1 % of a step."""
    return time_constant_s * float(scipy.special.gammainccinv(poles, _UNSETTLED_SHARE))


class LockIn:
    """Each call returns once the instrument has done it, or raises `InstrumentError`."""

    #: Its filter's time constants, rising, and how many equal RC stages the filter has.
    time_constants_s: Sequence[float]
    poles: int
    #: The smallest and largest amplitude of its sine output.
    sine_range_v: tuple[float, float]
    #: The rates at which its buffer can be filled, rising, and how many points it holds.
    rates_hz: Sequence[float]
    buffer_points: int

    def __init__(self, label: str, clock: Clock) -> None:
        self.label, self._clock = label, clock

    def identify(self) -> str:
        return self.label

    def prepare(self) -> None:
        """Set up the input, and undo any offset or extra filter that was left on."""

    def set_time_constant_s(self, time_constant_s: float) -> None:
        """Choose one of `time_constants_s`."""

    def set_sine(self, peak_v: float, freq_hz: float) -> tuple[float, float]:
        """Put out a sine, and detect at its frequency. Gives both as it rounded them."""
        raise NotImplementedError

    def silence(self) -> None:
        """Make the sine output harmless."""
        raise NotImplementedError

    def set_harmonic(self, harmonic: int) -> None:
        raise NotImplementedError

    def signal_v(self) -> complex:
        """X + iY, at one instant."""
        raise NotImplementedError

    def light_v(self) -> float:
        """The steady voltage on its first auxiliary input."""
        raise NotImplementedError

    def trouble(self) -> str:
        """Any overload or loss of the reference since it was last asked, in words."""
        return ""

    def start_capture(self, rate_hz: float, points: int) -> None:
        """Begin to store X and Y, at one of `rates_hz`."""
        raise NotImplementedError

    def stop_capture(self) -> None:
        raise NotImplementedError

    def captured_v(self, points: int) -> NDArray[np.complex128]:
        """The first points of the capture that was stopped, or as many as it has."""
        raise NotImplementedError

    def settled(self, wait_s: float, measure: Callable[[], Measured]) -> Measured:
        """Wait, and measure. If the lock-in was in trouble meanwhile, try again for a while."""
        deadline_s = self._clock.now_s() + 2 * wait_s + _RECOVERY_S
        while True:
            self._clock.sleep(wait_s)
            measured = measure()
            if not (trouble := self.trouble()):
                return measured
            if self._clock.now_s() > deadline_s:
                raise InstrumentError(f"{self.label}: {trouble}")
