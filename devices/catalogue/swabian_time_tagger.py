"""Swabian Instruments' Time Tagger, through the maker's package, as the gated counter."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ..bench import Bench
from ..clock import Clock
from ..errors import InstrumentError, errors_naming
from ..pulsed.counter import GatedCounter, GatedCounterSettings
from ..sim.bench import SimulatedBench
from ..sim.nv.optics import Optics

_SYNC_TIMEOUT_MS = 5000
# The tagger's clock and the computer's may disagree about when the last gate closes.
_LATE_S, _POLL_S = 1.0, 0.005


class TimeTagger(GatedCounterSettings):
    model: str = "swabian-time-tagger"
    advice: ClassVar = {
        "Swabian": 'install it with `pip install "spinsky[time-tagger]"`',
        "cannot open": "check the cable and `serial`, and close other programs that use it",
    }
    #: Empty for the first that is found.
    serial: str = ""
    photon_channel: int = Field(ge=1, le=100)
    gate_channel: int = Field(ge=1, le=100)
    trigger_v: float = Field(default=0.5, ge=-2.5, le=2.5)

    @model_validator(mode="after")
    def _channels_differ(self) -> Self:
        if self.photon_channel == self.gate_channel:
            raise ValueError("`photon_channel` and `gate_channel` must be two different inputs")
        return self

    def connect(self, bench: Bench, name: str) -> "TaggerCounter":
        def package() -> Any:
            from Swabian import TimeTagger  # pyright: ignore[reportMissingImports]

            return TimeTagger

        library = bench.vendor(self._address, package)
        with errors_naming(f"{self._address}: cannot open it", RuntimeError):
            tagger = library.createTimeTagger(self.serial)
        bench.at_close(lambda: library.freeTimeTagger(tagger))
        return TaggerCounter(library, tagger, self, name=name, clock=bench.clock)

    def emulate(self, bench: SimulatedBench, world: Optics) -> None:
        from ..sim.pulsed.time_tagger import TimeTaggerEmulator

        wired = self.photon_channel, self.gate_channel
        bench.emulators[self._address] = TimeTaggerEmulator(world.confocal, *wired)

    @property
    def _address(self) -> str:
        return f"Time Tagger {self.serial}".strip()


class TaggerCounter(GatedCounter):
    """Counts between the rising edge of the gate and its falling one."""

    shortest_period_ns = 100.0

    def __init__(
        self, library: Any, tagger: Any, settings: TimeTagger, *, name: str, clock: Clock
    ) -> None:
        super().__init__(name=name, clock=clock)
        self._library, self._tagger, self._settings = library, tagger, settings

    def identify(self) -> str:
        with errors_naming(self.name, (RuntimeError, ValueError)):
            return f"Swabian {self._tagger.getModel()}, {self._tagger.getSerial()}"

    @contextmanager
    def armed(self, gates: int) -> Iterator[Callable[[], NDArray[Any]]]:
        photons, gate = self._settings.photon_channel, self._settings.gate_channel
        with errors_naming(self.name, (RuntimeError, ValueError)):
            for channel in photons, gate:
                self._tagger.setTriggerLevel(channel, self._settings.trigger_v)
            # One place to spare, so that a gate too many shows.
            counter = self._library.GatedCounter(self._tagger, [photons], gate, -gate, gates + 1)
            try:
                self._sync()
                self._tagger.getOverflowsAndClear()
                yield lambda: self._fetch(counter, gates)
            finally:
                counter.stop()

    def _fetch(self, counter: Any, gates: int) -> NDArray[Any]:
        deadline_s = self.clock.now_s() + _LATE_S
        self._sync()
        while (seen := int(np.count_nonzero(counter.getBinWidths()))) < gates:
            if self.clock.now_s() > deadline_s:
                break
            self.clock.sleep(_POLL_S)
            self._sync()
        if self._tagger.getOverflowsAndClear():
            raise InstrumentError(f"{self.name} overflowed, and lost photons: dim the light")
        if seen != gates:
            raise self.miscounted(seen, gates)
        return np.asarray(counter.getData())[0, :gates]

    def _sync(self) -> None:
        """Wait until the settings have taken effect, and all tags so far have been counted."""
        if not self._tagger.sync(_SYNC_TIMEOUT_MS):
            raise InstrumentError(f"{self.name}: no answer in {_SYNC_TIMEOUT_MS / 1000:g} s")
