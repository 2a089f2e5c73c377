"""What measures the light while the generator's `gate` line is high."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import NDArray

from ..bench import Bench
from ..errors import InstrumentError
from ..instrument import Instrument
from ..roles import Entry

#: The most gates of one program, which sizes the buffers.
MOST_GATES = 1_000_000


class GatedCounter(Instrument):
    """Gives one reading for each gate."""

    in_baseline = has_output = False
    #: "counts" for the photons in the gate, or "V" for a level at its end.
    units = "counts"
    #: The least time from one gate's end to the next's.
    shortest_period_ns: float

    @property
    def counts_photons(self) -> bool:
        return self.units == "counts"

    def identify(self) -> str:
        """Ask the hardware what it is."""
        raise NotImplementedError

    def armed(self, gates: int) -> AbstractContextManager[Callable[[], NDArray[Any]]]:
        """Play inside this. Gives the call that fetches the readings, once the gates are over."""
        raise NotImplementedError

    def miscounted(self, seen: int, gates: int) -> InstrumentError:
        """One gate too many or too few would put every later reading on the wrong point."""
        advice = "ringing or a missing 50 Ω load" if seen > gates else "its cable and its input"
        return InstrumentError(
            f"{self.name} saw {seen:,} gates where {gates:,} were played: "
            f"check the generator's `gate` line for {advice}"
        )


class GatedCounterSettings(Entry):
    """The role of `[nv.counter]`."""

    def connect(self, bench: Bench, name: str) -> GatedCounter:
        """The counter, not yet armed."""
        raise NotImplementedError

    def identify(self, bench: Bench, name: str) -> str:
        return self.connect(bench, name).identify()
