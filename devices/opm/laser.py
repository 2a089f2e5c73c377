"""The D1 laser, set in power and detuning."""

import threading

import numpy as np
from ophyd import Component as Cpt

from ..clock import Clock
from ..drivers.ctl200 import LASER_ERRORS, Ctl200
from ..errors import InstrumentError
from ..instrument import Reading, Setting
from ..laser import SwitchedLaser
from .settings import DiodeSettings

_POLL_S = 0.2
_STEADY_POLLS = 3  # One alone could catch the temperature as it swings through its target.


class Laser(SwitchedLaser):
    """The OPM's laser."""

    power_mw = Cpt(Setting, kind="hinted")
    detuning_ghz = Cpt(Setting, kind="hinted")

    def check_emitting(self) -> None:
        """Raise unless there is light. After a fault, it stays off until asked again."""
        self._check_errors()
        if not self._is_on():
            raise InstrumentError(
                f"{self.name} is off. Turn it on with RE(mv(opm.laser.emission, True))"
            )

    def wait_until_ready(self) -> None:
        """Return once the laser is emitting at its set detuning."""
        self.check_emitting()

    def _check_errors(self) -> None:
        """Raise if it has been cut."""


class DiodeLaser(Laser):
    """A diode on a CTL200."""

    thermistor_ohm = Cpt(Reading, kind="normal")

    def __init__(self, driver: Ctl200, settings: DiodeSettings, *, name: str, clock: Clock) -> None:
        super().__init__(name=name, clock=clock)
        self._driver, self._settings = driver, settings
        # Both settings change the thermistor's set-point, and plans move them at the same time.
        self._tuning = threading.Lock()
        self._protected = False
        self.power_mw.control(
            lambda: self._light()[0], lambda mw: self._tune(0, mw), settings.power_limits_mw
        )
        self.detuning_ghz.control(
            lambda: self._light()[1], lambda ghz: self._tune(1, ghz), settings.detuning_limits_ghz
        )
        self.thermistor_ohm.bind(lambda: driver.read("rtact"))
        driver.identify()

    def wait_until_ready(self) -> None:
        self.check_emitting()
        self._protect()
        if not self._on_target():
            self._wait_for_temperature()

    def _is_on(self) -> bool:
        return bool(self._driver.read("lason"))

    def _drive(self) -> tuple[float, float]:
        return self._driver.read("ilaser"), self._driver.read("rtset")

    def _light(self) -> tuple[float, float]:
        return self._settings.calibration.light(*self._drive())

    def _set_drive(self, drive: tuple[float, ...]) -> None:
        current_ma, ohm = drive
        self._driver.write("rtset", float(np.clip(ohm, *self._settings.window_ohm)))
        self._driver.write("ilaser", min(current_ma, self._settings.max_current_ma))

    def _tune(self, index: int, value: float) -> None:
        with self._tuning:
            self._protect()
            # The setting that is not being changed may have been found outside its limits.
            low, high = zip(self.power_mw.limits, self.detuning_ghz.limits, strict=True)
            light = np.clip(self._light(), low, high)
            light[index] = value
            self._set_drive(self._settings.calibration.drive(*light))
        if self._is_on():
            self._wait_for_temperature()

    def _protect(self) -> None:
        """Hand the rig's limits to the controller, whose own defaults protect nothing."""
        if self._protected:
            return
        low_ohm, high_ohm = self._settings.window_ohm
        self._driver.write("ilmax", self._settings.max_current_ma)
        self._driver.write("rtmin", low_ohm)
        self._driver.write("rtmax", high_ohm)
        self._driver.write("tprot", 1)
        if self._settings.interlock:
            self._driver.write("lckon", 1)
        self._protected = True

    def _emit(self, on: bool) -> None:
        self._driver.write("lason", int(on))

    def _turn_on(self) -> None:
        with self._tuning:
            for setting in (self.power_mw, self.detuning_ghz):
                setting.check_value(round(setting.get(), 2))
            self._protected = False  # The controller may have been restarted since.
            self._protect()
            self._driver.write("tecon", 1)
        # A diode that starts outside its window reports errors until it has got there.
        self._wait_for_temperature(check=False)
        self._driver.clear_errors()
        self._check_errors()
        super()._turn_on()
        self.check_emitting()

    def _check_errors(self) -> None:
        if errors := self._driver.errors() & LASER_ERRORS:
            self._turn_off()
            raise InstrumentError(f"{self.name} is cut: {errors.in_words()}")

    def _on_target(self) -> bool:
        current_ma, _ = drive = self._drive()
        light = self._settings.calibration.light
        error_ghz = light(current_ma, self._driver.read("rtact"))[1] - light(*drive)[1]
        return abs(error_ghz) <= self._settings.tolerance_ghz

    def _wait_for_temperature(self, check: bool = True) -> None:
        deadline_s = self.clock.now_s() + self._settings.timeout_s
        steady = 0
        while (steady := steady + 1 if self._on_target() else 0) < _STEADY_POLLS:
            if check:
                self._check_errors()
            if self.clock.now_s() > deadline_s:
                raise InstrumentError(
                    f"{self.name}: its temperature did not settle in {self._settings.timeout_s:g} s"
                )
            self.clock.sleep(_POLL_S)
