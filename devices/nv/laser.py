"""The green pump laser."""

import contextlib
from typing import Protocol

from ophyd import Component as Cpt
from pydantic import Field

from ..bench import Bench
from ..clock import Clock
from ..errors import InstrumentError
from ..instrument import Reading, Setting
from ..laser import SwitchedLaser
from ..roles import Entry
from ..settings import Positive

_POLL_S = 0.1


class LaserDriver(Protocol):
    """Its modes are "on", "off", "warmup" and "interlock", and any others that give no light."""

    least_w: float

    def mode(self) -> str: ...
    def set_mode(self, mode: str, /) -> None: ...
    def power_w(self) -> float: ...
    def setpoint_w(self) -> float: ...
    def set_power_w(self, power_w: float, /) -> object: ...


class LaserSettings(Entry):
    """The role of `[nv.laser]`."""

    max_power_w: float = Field(ge=1e-6, le=100)
    timeout_s: Positive = 600.0
    usual_model = "lighthouse-sprout"

    def connect(self, bench: Bench, name: str) -> "PumpLaser":
        """The laser, left as it is."""
        return PumpLaser(self.driver(bench, name), self, name=name, clock=bench.clock)


class PumpLaser(SwitchedLaser):
    """Its settings finish once the light has reached its power."""

    power_w = Cpt(Setting, kind="hinted")
    measured_w = Cpt(Reading, kind="normal")

    def __init__(
        self, driver: LaserDriver, settings: LaserSettings, *, name: str, clock: Clock
    ) -> None:
        super().__init__(name=name, clock=clock)
        self._driver, self._timeout_s = driver, settings.timeout_s
        self.power_w.control(
            driver.setpoint_w, self._set_power, (driver.least_w, settings.max_power_w)
        )
        self.measured_w.bind(driver.power_w)
        self._drive()  # So that one that is absent stops the lab from opening.

    def check_emitting(self) -> None:
        """Raise unless there is light. After an interlock, it stays off until asked again."""
        if (mode := self._driver.mode()) == "on":
            return
        if mode == "interlock":
            with contextlib.suppress(InstrumentError):  # It may refuse commands in this state.
                self._driver.set_mode("off")
        raise InstrumentError(
            f"{self.name} is not emitting (its state is {mode!r}). "
            "Turn it on with RE(mv(nv.laser.emission, True))"
        )

    def _is_on(self) -> bool:
        return self._driver.mode() == "on"

    def _emit(self, on: bool) -> None:
        self._driver.set_mode("on" if on else "off")
        if not on and self._driver.mode() in ("on", "warmup"):
            raise InstrumentError(f"{self.name} did not turn off")

    def _drive(self) -> tuple[float]:
        return (self._driver.setpoint_w(),)

    def _set_drive(self, drive: tuple[float, ...]) -> None:
        self._driver.set_power_w(min(*drive, self.power_w.limits[1]))

    def _turn_on(self) -> None:
        self.power_w.check_value(self._driver.setpoint_w())
        super()._turn_on()
        self._wait_for_power()

    def _set_power(self, power_w: float) -> None:
        self._driver.set_power_w(power_w)
        if self._is_on():
            self._wait_for_power()

    def _wait_for_power(self) -> None:
        target_w = self._driver.setpoint_w()
        deadline_s = self.clock.now_s() + self._timeout_s
        while True:
            if self._driver.mode() != "warmup":
                self.check_emitting()
                if abs(self._driver.power_w() - target_w) <= max(0.011, 0.01 * target_w):
                    return
            if self.clock.now_s() > deadline_s:
                raise InstrumentError(
                    f"{self.name} did not reach {target_w:g} W in {self._timeout_s:g} s"
                )
            self.clock.sleep(_POLL_S)
