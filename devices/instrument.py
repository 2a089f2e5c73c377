"""What all our ophyd devices share: signals backed by a driver, and a safe state."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar, cast

import numpy as np
from ophyd import Device, Signal
from ophyd.device import Staged
from ophyd.status import Status
from ophyd.utils import LimitError, ReadOnlyError

from ..models.units import units_of
from .clock import Clock
from .errors import InstrumentError
from .monitoring import Polled

Request = TypeVar("Request")
Outcome = TypeVar("Outcome")

_TURNING_OFF_S = 1.0  # Ample for an instrument that answers.


class JobStatus(Status):
    """The status of work running on a clock. It reads as its error, which names the device."""

    def __init__(self, clock: Clock, owner: str, work: Callable[[], object]) -> None:
        super().__init__(obj=owner)
        clock.start(owner, work).add_done_callback(self._finish)

    def _finish(self, future: Future[None]) -> None:
        if error := future.exception():
            self.set_exception(error)
        else:
            self.set_finished()

    def __str__(self) -> str:
        return str(self.exception(0)) if self.done and not self.success else super().__str__()

    __repr__ = __str__


class Reading(Polled, Signal):
    """A value that is asked of the hardware at every read. Its units come from its name."""

    _ask: Callable[[], Any]

    def bind(self, ask: Callable[[], Any]) -> None:
        """Say which driver call gives the value."""
        self._ask = ask

    def get(self, **kwargs: Any) -> Any:
        self._readback = self._ask()
        self._metadata["timestamp"] = time.time()
        return self._readback

    def put(self, value: Any, **kwargs: Any) -> None:
        raise ReadOnlyError(f"{self.name} is read-only")

    def describe(self) -> dict[str, Any]:
        value = self.get()
        dtype = {bool: "boolean", str: "string"}.get(type(value), "number")
        key = {"source": f"spinsky:{self.name}", "dtype": dtype, "shape": []}
        if dtype == "number":
            key |= {"dtype_numpy": "<f8", "precision": 4, "units": units_of(self.name)}
        return {self.name: key}


class Measurement(Reading):
    """What its instrument measured at the latest trigger. Triggering it triggers that."""

    def trigger(self) -> Any:
        return self.root.trigger()


def check_within(name: str, value: Any, limits: tuple[float, float]) -> None:
    """Raise LimitError unless this is a number within the limits."""
    if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf":
        raise LimitError(f"{name} takes a number, not {value!r}")
    low, high = limits
    if not low <= value <= high:  # Also true of NaN.
        within = f"{low:g} to {high:g} {units_of(name)}".strip()
        raise LimitError(f"{name}: {value} is outside the rig's limits, {within}")


class Setting(Reading):
    """A value that plans can move. Nothing outside its limits reaches the driver."""

    _apply: Callable[[Any], object]
    _bounds: tuple[float, float]

    def control(
        self, ask: Callable[[], Any], apply: Callable[[Any], object], limits: tuple[float, float]
    ) -> None:
        """Say which calls read and change the value. `apply` returns once it has settled."""
        self.bind(ask)
        self._apply, self._bounds = apply, limits

    @property
    def limits(self) -> tuple[float, float]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._bounds

    @property
    def position(self) -> Any:
        """Its value now, as Bluesky asks it of a motor."""
        return self.get()

    def describe(self) -> dict[str, Any]:
        (key,) = super().describe().values()
        if key["dtype"] == "number":
            key["limits"] = {
                "control": {"low": float(self.limits[0]), "high": float(self.limits[1])}
            }
        return {self.name: key}

    def check_value(self, value: Any, **kwargs: Any) -> None:
        check_within(self.name, value, self._bounds)

    def put(self, value: Any, **kwargs: Any) -> None:
        self.check_value(value)
        self._apply(value)
        self.announce()

    def set(self, value: Any, **kwargs: Any) -> JobStatus:  # pyright: ignore[reportIncompatibleMethodOverride]
        self.check_value(value)
        return self._instrument.start(lambda: self.put(value))

    def stop(self, *, success: bool = False) -> None:
        self._instrument.clock.interrupt(self._instrument.name)

    @property
    def _instrument(self) -> "Instrument":
        return cast(Instrument, self.parent)


class Switch(Setting):
    """A setting that is on or off, and nothing between."""

    def control(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, ask: Callable[[], Any], apply: Callable[[bool], object]
    ) -> None:
        super().control(ask, lambda on: apply(bool(on)), (False, True))

    def check_value(self, value: Any, **kwargs: Any) -> None:
        if np.ndim(value) or value not in (False, True):
            raise LimitError(f"{self.name} takes True or False, not {value!r}")


class Instrument(Polled, Device):
    """An ophyd device over a driver. Unstaging it, as every plan does at its end, makes it safe."""

    #: Whether its readings describe the conditions of a run.
    in_baseline = True
    #: What `keep` noted, and `make_safe` goes back to.
    resting: Any = None
    #: Whether it has an output, which a lab that is closing turns off before anything else.
    has_output = True
    #: Once the lab is closing, nothing may turn the output on again.
    closing = False
    #: What it was set to when the lab opened, if `shut_down` goes back to that.
    found: Any = None
    has_been_on = False

    def __init__(self, *, name: str, clock: Clock) -> None:
        super().__init__(name=name)
        self.clock = clock
        self.before_first_on: Callable[[], object] = lambda: None

    def start(self, work: Callable[[], object]) -> JobStatus:
        """Run slow work off the RunEngine's thread, so that a pause is never held up."""
        return JobStatus(self.clock, self.name, work)

    def keep(self) -> None:
        """Make the present settings the ones that `make_safe` comes back to."""

    def make_safe(self) -> None:
        """Go to the state in which a plan must leave this instrument, however it ended."""

    def shut_down(self) -> None:
        """Turn off whatever this process turned on."""
        self.make_safe()

    def inherit(self, found: Any) -> None:
        """Take over from a process that turned it on and died, ready for `shut_down`."""
        self.found, self.has_been_on, self.closing = found, True, True

    @contextmanager
    def turning_on(self, turn_off: Callable[[], object]) -> Iterator[None]:
        """Goes around a command that enables the output, which may race with the lab's closing."""
        if self.closing:
            raise InstrumentError(f"{self.name} stays off, since the lab has been closed")
        if not self.has_been_on:
            self.before_first_on()
            self.has_been_on = True
        try:
            yield
        finally:
            if self.closing:
                turn_off()

    def stop(self, *, success: bool = False) -> None:
        self.clock.interrupt(self.name)

    def pause(self) -> None:
        self.clock.interrupt()

    @property
    def is_staged(self) -> bool:
        """Whether some plan has undertaken to make it safe."""
        return self._staged is Staged.yes

    def stage(self) -> list[object]:
        self.keep()
        return [self] if self.is_staged else super().stage()  # A step may have staged it by itself.

    def unstage(self) -> list[object]:
        unstaged = super().unstage()
        attempt_all([self.stop, self.make_safe])
        return unstaged


class Procedure(Generic[Request, Outcome]):
    """A measurement that plans start with `set(request)`, and whose `outcome` they then take.

    A pause cancels it, and resuming does it again from the start.
    """

    parent = None

    def __init__(self, name: str, clock: Clock, work: Callable[[Request], Outcome]) -> None:
        self.name, self._clock, self._work = name, clock, work
        self._outcomes: list[Outcome] = []

    @property
    def has_outcome(self) -> bool:
        """Whether the latest request was carried out to its end."""
        return bool(self._outcomes)

    @property
    def outcome(self) -> Outcome:
        """What the latest request gave; never what an earlier one did."""
        if not self._outcomes:
            raise InstrumentError(f"{self.name}: the measurement was interrupted")
        return self._outcomes[0]

    def check_value(self, value: Request) -> None:
        """For `check_limits`. The plan that makes a request has already checked it."""

    def put(self, value: Request) -> None:
        """Do the work on this thread, from within a job."""
        outcomes = self._outcomes = []
        outcomes.append(self._work(value))

    def set(self, value: Request) -> JobStatus:
        outcomes = self._outcomes = []
        return JobStatus(self._clock, self.name, lambda: outcomes.append(self._work(value)))

    def stop(self, success: bool = False) -> None:
        self._clock.interrupt(self.name)


def turn_off_together(instruments: Iterable[Instrument]) -> None:
    """Shut outputs down side by side, so that a silent instrument holds up no other.

    Failures are left to the `shut_down` that follows, once all work has stopped.
    """
    waiting = [each for each in instruments if each.has_output]

    def turn_off(instrument: Instrument) -> None:
        with suppress(Exception):
            instrument.shut_down()
            waiting.remove(instrument)

    threads = [threading.Thread(target=turn_off, args=[each], daemon=True) for each in waiting]
    for instrument in waiting:
        instrument.closing = True
    deadline_s = time.monotonic() + _TURNING_OFF_S
    with suppress(RuntimeError):  # Python 3.12 starts no thread at exit.
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(deadline_s - time.monotonic(), 0))
    # A signal may have caught this very thread holding a port, which no other can then use.
    for instrument in waiting.copy():
        turn_off(instrument)


def attempt_all(steps: Iterable[Callable[[], object]]) -> None:
    """Take every step even if some fail, and then report all the failures together."""
    errors: list[Exception] = []
    for step in steps:
        try:
            step()
        except Exception as error:
            errors.append(error)
    if errors:
        raise InstrumentError("; ".join(dict.fromkeys(map(str, errors)))) from errors[0]
