"""Three coil axes, set in units of field."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from ophyd import Component as Cpt

from .bench import Bench
from .clock import Clock
from .drivers.current_driver import CurrentSource
from .instrument import Instrument, Setting, attempt_all
from .roles import Entry
from .settings import Settling


class CoilSupply(Entry):
    """What the coils' roles of both rigs share."""

    #: For the current and the sample to follow a step.
    settle_s: Settling = 0.01
    #: "mt" or "nt", with which its keys `limit_mt` and `mt_per_ma` are named.
    unit: ClassVar[str]

    @property
    def limit(self) -> float:
        return getattr(self, f"limit_{self.unit}")

    @property
    def field_per_ma(self) -> Sequence[float]:
        return getattr(self, f"{self.unit}_per_ma")

    def connect(self, bench: Bench, name: str) -> "Coils":
        """The coils: as they are, or at zero if the supply cannot be read."""
        return Coils(self.driver(bench, name), self, name=name, clock=bench.clock)


class Coils(Instrument):
    """Axes `x`, `y` and `z`, in mT or nT as its settings say.

    A plan that stages the coils leaves them where it found them, unless it calls `keep`.
    """

    x = Cpt(Setting, kind="hinted")
    y = Cpt(Setting, kind="hinted")
    z = Cpt(Setting, kind="hinted")

    def __init__(
        self, source: CurrentSource, settings: CoilSupply, *, name: str, clock: Clock
    ) -> None:
        super().__init__(name=name, clock=clock)
        self._source, self.settle_s = source, settings.settle_s
        self._field_per_ma = settings.field_per_ma
        self.axes: tuple[Setting, Setting, Setting] = (self.x, self.y, self.z)
        for index, axis in enumerate(self.axes):
            axis.name = f"{axis.name}_{settings.unit}"
            reach = min(settings.limit, source.max_ma * abs(self._field_per_ma[index]))
            axis.control(partial(self._field, index), partial(self._move, index), (-reach, reach))
        self.resting = self.found = self._currents_ma()

    @property
    def position(self) -> tuple[float, ...]:
        """The three axes' positions."""
        return tuple(axis.position for axis in self.axes)

    def field(self) -> NDArray[np.float64]:
        """The field that the three axes are applying."""
        return np.array([axis.get() for axis in self.axes])

    def apply(self, field: Sequence[float] | NDArray[np.float64]) -> None:
        """Move all three axes, and wait once for them to settle."""
        for axis, value in zip(self.axes, field, strict=True):
            axis.check_value(value)
        for index, value in enumerate(field):
            self._drive(index, value)
        self.clock.sleep(self.settle_s)

    def keep(self) -> None:
        """Make the present field the one to come back to."""
        self.resting = self._currents_ma()

    def make_safe(self) -> None:
        self._restore(self.found if self.closing else self.resting)

    def shut_down(self) -> None:
        self._restore(self.found)

    def _restore(self, currents_ma: list[float]) -> None:
        if self.has_been_on:  # Or a reading's error would be written back at every closing.
            attempt_all(partial(self._source.set_current_ma, *to) for to in enumerate(currents_ma))

    def _currents_ma(self) -> list[float]:
        return [self._source.current_ma(index) for index in range(3)]

    def _field(self, index: int) -> float:
        return self._source.current_ma(index) * self._field_per_ma[index]

    def _move(self, index: int, field: float) -> None:
        self._drive(index, field)
        self.clock.sleep(self.settle_s)

    def _drive(self, index: int, field: float) -> None:
        with self.turning_on(self.shut_down):
            self._source.set_current_ma(index, field / self._field_per_ma[index])
