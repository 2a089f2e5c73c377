"""What the NV rig asks of a microwave source's driver."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..settings import Settings

Floats = NDArray[np.float64]


class Fm(Settings):
    """Frequency modulation for a lock-in, which is on whenever the output is."""

    #: The peak excursion to either side.
    deviation_mhz: float = Field(ge=1e-6, le=100)
    #: That of the source's own sine. Without it, the source follows its modulation input.
    rate_hz: float | None = Field(default=None, ge=0.1, le=1e7)


@dataclass(frozen=True)
class Lists:
    """The lists of frequencies that a source can step through on trigger pulses."""

    longest: int
    shortest_period_s: float
    #: Whether they may be in any order and spacing.
    uneven: bool
    #: Whether a point may be NaN, which is played with the microwaves off.
    blanks: bool
    #: Below this power, such a point would not be enough weaker than the others.
    weakest_blanked_dbm: float = -math.inf
    #: An even list may be as long as this, where the source needs only its ends and its step.
    longest_even: int = 0
    #: Whether it takes long to learn a new list, so that few and long ones are quickest.
    learns: bool = False

    def allow(self, freq_mhz: Floats, period_s: float, power_dbm: float = 0.0) -> bool:
        """Whether this is such a list."""
        if len(freq_mhz) < 2 or period_s < self.shortest_period_s:
            return False
        if is_even(freq_mhz):
            return len(freq_mhz) <= max(self.longest, self.longest_even)
        blank, blanks = np.isnan(freq_mhz), self.blanks and power_dbm >= self.weakest_blanked_dbm
        playable = (blanks and not blank.all()) if blank.any() else self.uneven
        return playable and len(freq_mhz) <= self.longest


def is_even(freq_mhz: Floats) -> bool:
    """Whether these frequencies rise or fall in equal steps."""
    even_mhz = np.linspace(freq_mhz[0], freq_mhz[-1], len(freq_mhz))
    return bool(freq_mhz[0] != freq_mhz[-1] and np.abs(freq_mhz - even_mhz).max() < 1e-6)


def through_blanks(freq_mhz: Floats) -> Floats:
    """A list whose blank points stay on the frequency before, so that only the level switches."""
    blank = np.isnan(freq_mhz)
    return freq_mhz[np.maximum.accumulate(np.where(blank, np.argmin(blank), np.arange(len(blank))))]


class SourceDriver:
    """Each call returns once the instrument has done it, or raises `InstrumentError`."""

    frequency_range_mhz: tuple[float, float]
    power_range_dbm: tuple[float, float]
    lists: Lists | None = None
    #: How long a step of a list takes, since nothing there waits for the source to settle.
    switching_s = 0.0
    #: Whether this model is sold with one, which then moves when the output is cut.
    mechanical_attenuator = False

    def identify(self) -> str:
        raise NotImplementedError

    def frequency_mhz(self) -> float:
        raise NotImplementedError

    def set_frequency_mhz(self, freq_mhz: float) -> float:
        """Tune, and return the frequency that it chose."""
        raise NotImplementedError

    def power_dbm(self) -> float:
        raise NotImplementedError

    def set_power_dbm(self, power_dbm: float) -> None:
        raise NotImplementedError

    def is_on(self) -> bool:
        raise NotImplementedError

    def set_on(self, on: bool) -> None:
        """Turning on also ends any sweep or modulation that another program left running."""
        raise NotImplementedError

    def set_blanked(self, blanked: bool) -> None:
        """Cut the output for a moment, in the quickest way that there is."""
        self.set_on(not blanked)

    def is_locked(self) -> bool:
        return self.is_on()

    def wait_for_lock(self) -> None:
        """For a source that answers before it has locked."""

    def check_levelled(self) -> None:
        """For a source that accepts a power which it cannot reach."""

    def triggered_list(self, freq_mhz: Floats, period_s: float) -> AbstractContextManager[Floats]:
        """Arm one of its `lists`, give the frequencies as played, and check them afterwards."""
        raise NotImplementedError
