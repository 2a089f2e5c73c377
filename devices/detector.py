"""What every detector of light or temperature offers."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ophyd import Component as Cpt

from .clock import Clock
from .instrument import Instrument, JobStatus, Measurement, Setting


class Detector(Instrument):
    """Gives one number for each exposure, so it works in `count` and `scan` too."""

    in_baseline = has_output = False
    #: The unit of `signal`, such as "V" or "counts". It is empty if the detector names none.
    units: str
    #: Whether it offers `triggered_record`.
    paces_source = False
    #: Whether there is a signal with the microwaves off, to take a ratio to.
    has_level = True
    #: The shortest and the longest exposure.
    limits_s = 1e-5, 10.0
    signal = Cpt(Measurement, kind="hinted")
    exposure_s = Cpt(Setting, kind="config")

    def __init__(self, units: str, exposure_s: float, *, name: str, clock: Clock) -> None:
        super().__init__(name=name, clock=clock)
        self._latest, self._exposure_s = math.nan, exposure_s
        ending = units.lower().replace("/", "_per_") or "signal"
        self.units, self.signal.name = units, f"{name}_{ending}"
        self.signal.bind(lambda: self._latest)
        self.exposure_s.control(lambda: self._exposure_s, self._set_exposure, self.limits_s)

    def checked_exposure_s(self, exposure_s: float | None) -> float:
        """A plan's exposure once it is known to be allowed, or for None the detector's own."""
        if exposure_s is None:
            return self._exposure_s
        self.exposure_s.check_value(exposure_s)
        return float(exposure_s)

    def expose(self, exposure_s: float) -> float:
        """Measure now."""
        raise NotImplementedError

    def triggered_record(
        self, points: int, settle_s: float, exposure_s: float, trigger: Any
    ) -> AbstractContextManager[Callable[[], Any]]:
        """Gives a call that measures `points`, sending pulses that step the source between them.

        Arm the source inside this.
        """
        raise NotImplementedError

    def trigger(self) -> JobStatus:  # pyright: ignore[reportIncompatibleMethodOverride]
        def work() -> None:
            self._latest = self.expose(self._exposure_s)
            self.signal.announce()

        return self.start(work)

    def _set_exposure(self, exposure_s: float) -> None:
        self._exposure_s = float(exposure_s)
