"""A lab's own devices, driven through Bluesky's protocols alone."""

import asyncio
import inspect
import logging
import math
import pkgutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import wait
from operator import attrgetter
from typing import Any

from bluesky.protocols import Readable, Stageable, Status, Triggerable
from bluesky.run_engine import get_bluesky_event_loop
from bluesky.utils import maybe_await
from ophyd import EpicsSignal, Signal
from ophyd.status import StatusBase

from .bench import Bench
from .clock import Clock
from .detector import Detector
from .errors import InstrumentError, errors_naming
from .roles import Entry
from .settings import OwnDetector, OwnDevice

log = logging.getLogger(__name__)

IMPORT_ADVICE = {"cannot import": "install that module, or put it beside the rig file"}
# A read-back that is near, and stays as it was for this long, has been rounded to its old value.
_UNCHANGED_S, _POLL_S = 0.2, 0.002


async def _finished(outcome: Any) -> Any:
    if not isinstance(outcome, Status):
        return await maybe_await(outcome)
    done, loop = asyncio.Event(), asyncio.get_running_loop()

    def wake(_: Status) -> None:  # Called from any thread.
        loop.call_soon_threadsafe(done.set)

    outcome.add_callback(wake)
    await done.wait()
    if not outcome.success:
        raise outcome.exception() or RuntimeError("it reported a failure")
    return None


def import_device(settings: OwnDevice) -> Any:
    """The device, or the function that makes it."""
    if str(settings.folder) not in sys.path:
        sys.path.append(str(settings.folder))
    try:
        return pkgutil.resolve_name(settings.device)
    except (ImportError, AttributeError, ValueError) as error:
        raise InstrumentError(f"cannot import {settings.device}: {error}") from error


def importable(settings: OwnDevice) -> str:
    """What `spinsky doctor` says of it. Making the device could move something."""
    import_device(settings)
    return f"{settings.device} can be imported; it was not contacted"


class OwnEntry(Entry):
    """What every role's model for a lab's own device has. All but a detector add `own`."""

    model: str = "own"
    advice = IMPORT_ADVICE

    def identify(self, bench: Bench, name: str) -> str:
        return importable(getattr(self, "own", self))  # pyright: ignore[reportArgumentType]

    def emulate(self, bench: Bench, world: Any) -> None:
        bench.couplings.append(lambda rig: self.couple(rig, world))

    def couple(self, rig: Any, world: Any) -> None:
        """Have the simulated physics follow the device, once that is connected."""


class Caller:
    """Calls a device on the RunEngine's event loop, where ophyd-async needs it, and waits.

    Whatever makes the device is given `name`, if it takes a name and has no other.
    """

    def __init__(self, settings: OwnDevice, clock: Clock, name: str) -> None:
        loop = get_bluesky_event_loop()
        assert loop is not None, "a RunEngine is made before any rig"
        self._loop, self._behind = loop, set[asyncio.Task[None]]()
        self.timeout_s, self.clock = settings.timeout_s, clock
        made = import_device(settings)
        with errors_naming(settings.device):
            self.device: Any = _make(made, settings.arguments, name) if callable(made) else made
            if not getattr(self.device, "name", "") and hasattr(self.device, "set_name"):
                self.device.set_name(name)
            if hasattr(self.device, "wait_for_connection"):
                self.device.wait_for_connection(timeout=self.timeout_s)
        self.name = getattr(self.device, "name", "") or type(self.device).__name__
        self._is_staged = False
        if inspect.iscoroutinefunction(getattr(self.device, "connect", None)):
            self.call(self.device.connect)

    @property
    def is_on_loop(self) -> bool:
        """As it is when the RunEngine reads, pauses or unstages one of our instruments."""
        return asyncio._get_running_loop() is self._loop

    def part(self, path: str) -> Any:
        """The device's attribute of that name, which may be dotted."""
        try:
            return attrgetter(path)(self.device)
        except AttributeError as error:
            raise InstrumentError(f"{self.name} has no attribute {path!r}") from error

    def call(self, call: Callable[[], Any]) -> Any:
        """The loop cannot wait for itself: there, asynchronous work ends in the background."""
        here = self.is_on_loop or hasattr(type(self.device), "answers_at_once")  # A stand-in does.
        try:
            return self._call_on_loop(call) if here else self._call_and_wait(call)
        except Exception as error:
            raise InstrumentError(f"{self.name}: {error}") from error

    def value(self, readable: Any, key: str | None = None) -> Any:
        return self._chosen(readable, key, self.call(readable.read))["value"]

    def units(self, readable: Any, key: str | None = None) -> str:
        """Empty if it names none, or cannot describe itself until it is staged."""
        try:
            described = self._chosen(readable, key, self.call(lambda: readable.describe()))
        except InstrumentError:
            return ""
        return described.get("units") or ""

    def trigger(self) -> None:
        """Have the device measure, if it needs to be told. It stays staged until `unstage`."""
        if isinstance(self.device, Stageable) and not self._is_staged:
            self.call(self.device.stage)
            self._is_staged = True
        if isinstance(self.device, Triggerable):
            self.call(self.device.trigger)

    def unstage(self) -> None:
        if self._is_staged:
            self._is_staged = False
            self.call(self.device.unstage)

    def _call_on_loop(self, call: Callable[[], Any]) -> Any:
        async def finish(outcome: Any) -> None:
            try:
                await asyncio.wait_for(_finished(outcome), self.timeout_s)
            except Exception as error:
                log.error("%s could not be made safe: %r", self.name, error)

        if isinstance(outcome := call(), StatusBase):
            return outcome.wait(self.timeout_s)
        if not (isinstance(outcome, Status) or inspect.isawaitable(outcome)):
            return outcome
        self._behind.add(task := self._loop.create_task(finish(outcome)))
        task.add_done_callback(self._behind.discard)
        return None

    def _call_and_wait(self, call: Callable[[], Any]) -> Any:
        async def in_turn() -> Any:
            if self._behind:
                await asyncio.wait(self._behind)
            return await _finished(call())

        future = asyncio.run_coroutine_threadsafe(in_turn(), self._loop)
        deadline_s = time.monotonic() + self.timeout_s
        try:
            while wait([future], timeout=0.02).not_done:
                self.clock.sleep(0)  # Ends the wait if the plan is paused.
                if time.monotonic() > deadline_s:
                    raise TimeoutError(f"no answer in {self.timeout_s:g} s")
            return future.result()
        finally:
            future.cancel()

    def _chosen(self, readable: Any, key: str | None, fields: dict[str, Any]) -> Any:
        hinted = getattr(readable, "hints", {}).get("fields")
        keys = [key] if key else hinted or list(fields)
        if len(keys) != 1 or keys[0] not in fields:
            raise InstrumentError(f"{self.name}: set `key` to one of {', '.join(fields)}")
        return fields[keys[0]]


def _make(make: Callable[..., Any], arguments: dict[str, Any], name: str) -> Any:
    # A subclass often hands `**kwargs` on to the class that wants the name.
    bases = getattr(make, "__mro__", [make, object])[:-1]
    for taken in (inspect.signature(each).parameters for each in bases):
        if "name" in taken:
            return make(**{"name": name} | arguments)
        if not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
            break
    return make(**arguments)


class Knob:
    """A number of a lab's own device, in our unit, each of which is `scale` of the device's.

    It may read back as far as `rounding` from what it was set to.
    """

    def __init__(self, caller: Caller, path: str, scale: float = 1, rounding: float = 0) -> None:
        self._caller, self._part = caller, caller.part(path)
        self._scale, self._rounding, self._setting = scale, rounding, math.nan
        self._label = f"{caller.name}: `{path}`"

    def read(self) -> float:
        """What it reads now, or else the last that is known of it."""
        part = self._part
        if not isinstance(part, Readable) or (
            self._caller.is_on_loop and inspect.iscoroutinefunction(part.read)
        ):
            return self._setting
        try:
            value = self._caller.value(part)
            return math.nan if value is None else float(value) / self._scale
        except (TypeError, ValueError) as error:
            raise InstrumentError(f"{self._label} does not read as a number ({error})") from error

    def setting(self) -> float:
        """What it was set to, unless something else has moved it since.

        Going back to a noisy read-back after each plan would walk the setting away.
        """
        if not abs((value := self.read()) - self._setting) <= self._rounding:
            self._setting = value
        return self._setting

    def set(self, value: float) -> float:
        """Move it, wait, and give what it then reads."""
        given = value if isinstance(value, bool | int) and self._scale == 1 else value * self._scale
        if _waits_for_the_exact_value(self._part):
            self._put(given)
        else:
            self._caller.call(lambda: self._part.set(given))
        self._setting = value
        if not abs((taken := self.read()) - value) <= self._rounding:
            raise InstrumentError(self._mismatch(given, taken * self._scale))
        return taken

    def _put(self, given: float) -> None:
        signal, caller = self._part, self._caller
        before, start_s = signal.get(), time.monotonic()
        if caller.is_on_loop:
            caller.call(lambda: signal.put(given))
        else:
            caller.call(lambda: asyncio.to_thread(signal.put, given))
        while (taken := signal.get()) != given:
            waited_s = time.monotonic() - start_s
            near = taken is not None and abs(taken - given) <= self._rounding * self._scale
            if near and (taken != before or waited_s > _UNCHANGED_S):
                return
            if waited_s > caller.timeout_s:
                raise InstrumentError(self._mismatch(given, taken))
            caller.clock.sleep(0)  # Ends the wait if the plan is paused.
            time.sleep(_POLL_S)

    def _mismatch(self, given: float, taken: float | None) -> str:
        return f"{self._label} was set to {given:g}, but reads back {taken}"


def _waits_for_the_exact_value(movable: Any) -> bool:
    """As ophyd's own signals do in `set`, for ever if the instrument rounds."""
    return (
        getattr(type(movable), "set", None) in (Signal.set, EpicsSignal.set)
        and not getattr(movable, "put_complete", False)
        and not (movable.tolerance or movable.rtolerance)
    )


class OwnDetectorDevice(Detector):
    """Makes any Readable act as the detector. It keeps its own exposure time."""

    def __init__(self, settings: OwnDetector, *, name: str, clock: Clock) -> None:
        super().__init__("", settings.exposure_s, name=name, clock=clock)
        self._caller, self._key = Caller(settings, clock, name), settings.key
        self.device = self._caller.device
        self.units = self._caller.units(self.device, self._key)

    def checked_exposure_s(self, exposure_s: float | None) -> float:
        if exposure_s not in (None, self._exposure_s):
            raise ValueError(f"{self._caller.name} keeps its own exposure time: leave dwell_s out")
        return self._exposure_s

    def expose(self, exposure_s: float) -> float:
        self._caller.trigger()
        return float(self._caller.value(self.device, self._key))

    def make_safe(self) -> None:
        self._caller.unstage()
