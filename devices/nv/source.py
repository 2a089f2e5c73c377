"""The microwave source."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, Self

import numpy as np
from ophyd import Component as Cpt
from pydantic import field_validator, model_validator

from ...models.nv.hamiltonian import D_MHZ
from ..bench import Bench
from ..clock import Clock
from ..drivers.source import Floats, Fm, SourceDriver
from ..errors import InstrumentError
from ..instrument import Instrument, Reading, Setting, Switch
from ..roles import Entry
from ..settings import Address, Dbm, Interval, Megahertz, Settings, Settling

log = logging.getLogger(__name__)

_POWER_ROUNDING_DB = 0.1


class TriggerSettings(Settings):
    """A counter of the detector's DAQ, wired to the source's trigger input."""

    counter: Address
    #: Whether the first pulse `stays` on the first frequency or `steps` to the second.
    first_pulse: Literal["stays", "steps"]


class SourceSettings(Entry):
    """The role of `[nv.source]`."""

    #: The power to start with.
    power_dbm: Dbm
    #: The most that it may be set to.
    max_power_dbm: Dbm
    #: The frequencies that it may be set to.
    limits_mhz: Interval[Megahertz] = (100.0, 6000.0)
    #: The wait after each step in frequency.
    settle_s: Settling = 0.0002
    #: How long a step of a triggered list takes, if not as long as is assumed of the model.
    switching_s: Settling | None = None
    #: Whether turning the output off moves an attenuator, if not as is assumed of the model.
    mechanical_attenuator: bool | None = None
    trigger: TriggerSettings | None = None
    #: Whether the model has a trigger input that steps its frequency.
    steps_on_pulses: ClassVar[bool] = False

    @classmethod
    def implied(cls, table: dict[str, Any]) -> dict[str, Any]:
        if ("port" in table) == ("own" in table):
            raise ValueError("give a `model`, or a SynthHD's `port`, or an `own` table")
        if "port" in table:
            return table | {"model": "windfreak-synthhd"}
        return {key: table[key] for key in table if key != "channel"} | {"model": "own"}

    def connect(self, bench: Bench, name: str) -> "MicrowaveSource":
        """The source, turned off and set to the rig file's power."""
        return MicrowaveSource(self.driver(bench, name), self, name=name, clock=bench.clock)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.trigger and not self.steps_on_pulses:
            raise ValueError(f"the model {self.model!r} is stepped in software: remove `trigger`")
        if self.power_dbm > self.max_power_dbm:
            raise ValueError("`power_dbm` is above `max_power_dbm`")
        return self


class GeneratorSettings(SourceSettings):
    """What the bench generators share, which are reached through VISA."""

    address: Address
    fm: Fm | None = None
    #: Its driver's class, and its emulator's with the switching time that is assumed.
    kinds: ClassVar[tuple[Callable[..., SourceDriver], Callable[[float], Any], float]]
    timeout_s: ClassVar[float] = 2.0
    steps_on_pulses = True

    def driver(self, bench: Bench, name: str) -> SourceDriver:
        return self.kinds[0](bench.visa(name, self.address, self.timeout_s), self.fm)

    def emulate(self, bench: Any, world: Any) -> None:
        emulator = self.kinds[1](self.switching_s or self.kinds[2])
        world.source = bench.emulators[self.address] = emulator

    @field_validator("trigger", mode="before")
    @classmethod
    def _waits_on_the_first_point(cls, table: Any) -> Any:
        return {"first_pulse": "steps"} | table if isinstance(table, dict) else table


class MicrowaveSource(Instrument):
    """Off after any plan that stages it and during a pause, and then back at its earlier power."""

    freq_mhz = Cpt(Setting, kind="hinted")
    power_dbm = Cpt(Setting, kind="normal")
    output = Cpt(Switch, kind="normal")
    locked = Cpt(Reading, kind="normal")

    def __init__(
        self, driver: SourceDriver, settings: SourceSettings, *, name: str, clock: Clock
    ) -> None:
        super().__init__(name=name, clock=clock)
        self.driver, self._pause_s = driver, settings.settle_s
        self.fm: Fm | None = getattr(settings, "fm", None)
        switching_s = driver.switching_s if settings.switching_s is None else settings.switching_s
        #: From the start of a step until light may be counted.
        self.settle_s = max(settings.settle_s, switching_s)
        told = settings.mechanical_attenuator
        self._wears = driver.mechanical_attenuator if told is None else told
        self.trigger_wiring = settings.trigger
        #: The lists that it can step through on pulses; None if it has none, or no trigger cable.
        self.lists = driver.lists if settings.trigger else None
        lows, highs = zip(driver.frequency_range_mhz, settings.limits_mhz, strict=True)
        self.freq_mhz.control(driver.frequency_mhz, self._move, (max(lows), min(highs)))
        weakest_dbm, strongest_dbm = driver.power_range_dbm
        limits_dbm = (weakest_dbm, min(strongest_dbm, settings.max_power_dbm))
        self.power_dbm.control(driver.power_dbm, self._set_power, limits_dbm)
        self.output.control(driver.is_on, self._switch)
        self.locked.bind(driver.is_locked)
        self._on = self._on_before_pause = False
        self._dark_steps = 0
        #: Closes a switch behind the source, whenever that is turned off.
        self.close_gate: Callable[[], object] = lambda: None
        driver.set_on(False)
        self.power_dbm.put(settings.power_dbm)
        self.keep()

    def tune(self, freq_mhz: float) -> float:
        """Go to a frequency and settle there. Returns the one really played."""
        self.freq_mhz.check_value(freq_mhz)
        played_mhz = self.driver.set_frequency_mhz(freq_mhz)
        if self._on:
            self.driver.wait_for_lock()
        self.clock.sleep(self._pause_s)  # The driver has waited for the switching itself.
        return played_mhz

    def turn_on_at(self, freq_mhz: float) -> None:
        """Turn on, if it is off, without first emitting at whatever frequency it was left at."""
        if not self._on:
            self.tune(freq_mhz)
            self._switch(True)

    def plays(self, freq_mhz: Floats, period_s: float) -> bool:
        """Whether `triggered_list` can step through these frequencies, one in each period."""
        return self.lists is not None and self.lists.allow(freq_mhz, period_s, self._power_dbm)

    @contextmanager
    def triggered_list(self, freq_mhz: Floats, period_s: float) -> Iterator[Floats]:
        """Step through a list on trigger pulses. Gives the frequencies that it will really play.

        NaN stands for a point with the microwaves off. Play it once, inside the `with`.
        """
        for end_mhz in np.nanmin(freq_mhz), np.nanmax(freq_mhz):
            self.freq_mhz.check_value(end_mhz)
        with self.driver.triggered_list(freq_mhz, period_s) as played_mhz:
            yield played_mhz

    def check_reference(self) -> None:
        """Raise if cutting the output at every point would wear the source out."""
        if self._wears:
            raise ValueError(
                f"{self.name}: a reference at each point would wear out its mechanical attenuator. "
                "Leave `reference` out, or if it has none, set `mechanical_attenuator = false`"
            )

    @contextmanager
    def blanked(self) -> Iterator[None]:
        """Cut the output for a reference. After an error it stays cut."""
        self.check_reference()
        self.driver.set_blanked(True)
        self.clock.sleep(self.settle_s)
        yield
        with self.turning_on(self.make_safe):
            self.driver.set_blanked(False)

    def stage(self) -> list[object]:
        self._dark_steps = 0
        return super().stage()

    def keep(self) -> None:
        """Make the present power the one to come back to."""
        self.resting = self._power_dbm

    def make_safe(self) -> None:
        self._on_before_pause = False
        self._switch(False)
        if self._power_dbm != self.resting:
            self._set_power(self.resting)

    def pause(self) -> None:
        super().pause()
        self._on_before_pause = self._on
        self._switch(False)

    def resume(self) -> None:
        if self._on_before_pause:
            self._switch(True)

    def _move(self, freq_mhz: float) -> None:
        self.tune(freq_mhz)
        self._dark_steps = self._dark_steps + 1 if self.is_staged and not self._on else 0
        if self._dark_steps == 2:  # One step may be a plan getting ready.
            log.warning(
                "the microwaves are off during this frequency scan. Before each scan, "
                "turn them on with RE(mv(nv.source.output, True))"
            )

    def _set_power(self, power_dbm: float) -> None:
        self._power_dbm = power_dbm
        self.driver.set_power_dbm(power_dbm)
        if self._on:
            self.driver.check_levelled()

    def _switch(self, on: bool) -> None:
        self._on = False
        if not on:
            try:
                self.close_gate()
            finally:
                self.driver.set_on(False)
            return
        low_mhz, high_mhz = self.freq_mhz.limits
        if not low_mhz <= self.driver.frequency_mhz() <= high_mhz:  # Also if it has none yet.
            self.tune(min(max(D_MHZ, low_mhz), high_mhz))
        if (found_dbm := self.driver.power_dbm()) > self.power_dbm.limits[1] + _POWER_ROUNDING_DB:
            raise InstrumentError(
                f"{self.name} stays off: it is set to {found_dbm:g} dBm, above the rig's limit"
            )
        with self.turning_on(self.make_safe):
            self.driver.set_on(True)
        self.driver.wait_for_lock()
        self.driver.check_levelled()
        self._on = True
