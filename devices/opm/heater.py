"""The cell's heater: a loop that runs by itself once it has a set-point."""

import logging
import math
import threading
from collections.abc import Callable

from ophyd import Component as Cpt

from ..clock import Clock
from ..errors import InstrumentError
from ..instrument import Instrument, Reading, Setting, Switch
from .bridge import Bridge
from .power_limit import PERIOD_S, ROOM_C, PowerLimit
from .settings import BridgeSettings, HeaterSettings

log = logging.getLogger(__name__)

DUTY = 0.95  # A burst ends just before the next is due.
_STEADY_TICKS = 5
_COLDEST_C = 0.0  # A cell in a laboratory is never below this; an open thermocouple may read so.
_MISSED_TICKS = 3
_APPROACH_K = 0.2  # While the cell moves faster than this in a period, the integral holds still.


def implausible(measured_c: float, settings: HeaterSettings) -> str:
    """Why this reading forbids heating, or an empty string."""
    if not measured_c >= _COLDEST_C:
        return f"the thermocouple is open (it reads {measured_c:.0f} °C)"
    if measured_c > settings.cutoff_c:
        return (
            f"{measured_c:.1f} °C is above the cut-off of {settings.cutoff_c:g} °C "
            "(the cell is too hot, or the thermocouple is open)"
        )
    return ""


class Heater(Instrument):
    """Setting `temperature_c` starts regulation, and finishes once the cell has settled.

    A fault cuts the heater until the next set-point. A plan that stages it restores the set-point.
    """

    temperature_c = Cpt(Setting, kind="hinted")
    measured_c = Cpt(Reading, kind="normal")
    regulating = Cpt(Switch, kind="normal")

    def __init__(
        self,
        thermometer: Callable[[], float],
        settings: HeaterSettings,
        *,
        name: str,
        clock: Clock,
    ) -> None:
        super().__init__(name=name, clock=clock)
        self._thermometer, self._settings = thermometer, settings
        self._ticking = threading.RLock()
        self._setpoint_c = self._measured_c = math.nan
        self._on, self._fault = False, ""
        self._steady = self._missed = 0
        self.temperature_c.control(lambda: self._setpoint_c, self._go_to, settings.limits_c)
        self.measured_c.bind(lambda: self._measured_c)
        self.regulating.control(lambda: self._on, self._switch)
        self._measured_c = thermometer()
        # It runs while the heater is off too, so that `measured_c` is never stale.
        self._cancel_loop = clock.every(PERIOD_S, self._tick)

    def regulate(self, temperature_c: float) -> None:
        """Start towards a temperature, without waiting for it."""
        self.temperature_c.check_value(temperature_c)
        with self._ticking, self.turning_on(self.shut_down):
            if not self._on:
                self._missed = 0
                self._restart()
            if not (
                self._on and abs(temperature_c - self._measured_c) <= self._settings.tolerance_k
            ):
                self._steady = 0
            self._setpoint_c, self._on, self._fault = float(temperature_c), True, ""

    def settling_s(self, from_c: float, to_c: float) -> float:
        """Roughly how long a change of temperature takes."""
        tolerances = abs(to_c - from_c) / self._settings.tolerance_k
        if tolerances <= 1:
            return 0.0
        return _STEADY_TICKS * PERIOD_S + self._settings.settling_constant_s * math.log(tolerances)

    def check_regulating(self) -> None:
        """Raise if the heater is off, saying why."""
        if self._fault:
            raise InstrumentError(f"{self.name} is cut: {self._fault}")
        if not self._on:
            raise InstrumentError(f"{self.name} is off. Start it with RE(mv(opm.temperature_c, T))")

    def wait_until_ready(self) -> None:
        """Return once the cell has stayed within tolerance of the set-point for a few seconds."""
        deadline_s = self.clock.now_s() + self._settings.timeout_s
        self.check_regulating()
        while self._steady < _STEADY_TICKS:
            if self.clock.now_s() > deadline_s:
                raise InstrumentError(
                    f"{self.name} did not settle at {self._setpoint_c:g} °C in "
                    f"{self._settings.timeout_s:g} s; the cell is at {self._measured_c:.1f} °C"
                )
            self.clock.sleep(PERIOD_S)
            self.check_regulating()

    def keep(self) -> None:
        """Make the present set-point the one to come back to."""
        self.resting = self._on, self._setpoint_c

    def make_safe(self) -> None:
        resting, self.resting = self.resting, None
        if resting and self._on:
            was_on, setpoint_c = resting
            if was_on and not self.closing:
                self.regulate(setpoint_c)
            else:
                self._on = False

    def shut_down(self) -> None:
        self._on = False
        if self.closing:
            self._cancel_loop()
        self._let_go()

    def _go_to(self, temperature_c: float) -> None:
        self.regulate(temperature_c)
        self.wait_until_ready()

    def _switch(self, on: bool) -> None:
        if on:
            self._go_to(self._setpoint_c)
        else:
            self._on = False

    def _tick(self) -> None:
        """A missed reading or two leave the heating as it is; more cut the heater."""
        try:
            try:
                # Without the lock: a lab's own thermometer may need the thread that wants it.
                self._measured_c = self._thermometer()
                self._watch()
            finally:
                self._heat()
            self._missed = 0
        except Exception as error:
            self._measured_c, self._missed = math.nan, self._missed + 1
            if self._on and self._missed >= _MISSED_TICKS:
                self._cut(str(error))

    def _watch(self) -> None:
        with self._ticking:
            if not self._on:
                return
            measured_c, setpoint_c = self._measured_c, self._setpoint_c
            if fault := implausible(measured_c, self._settings):
                self._cut(fault)
                return
            within = abs(measured_c - setpoint_c) <= self._settings.tolerance_k
            self._steady = self._steady + 1 if within else 0
            self._control(setpoint_c, measured_c)

    def _restart(self) -> None:
        """Regulation begins."""

    def _control(self, setpoint_c: float, measured_c: float) -> None:
        """Act on a plausible reading."""

    def _heat(self) -> None:
        """Tell the hardware what to do in the coming period."""
        raise NotImplementedError

    def _let_go(self) -> None:
        raise NotImplementedError

    def _cut(self, fault: str) -> None:
        self._on, self._fault = False, fault
        log.error("%s is cut: %s", self.name, fault)


class BridgeHeater(Heater):
    """A PID loop sets the power of a bridge's bursts, as a share of full power.

    The derivative acts on the reading, and the integral never winds up.
    """

    def __init__(
        self,
        bridge: Bridge,
        thermometer: Callable[[], float],
        settings: BridgeSettings,
        *,
        name: str,
        clock: Clock,
    ) -> None:
        self._bridge, self._gains, self._power = bridge, settings, 0.0
        super().__init__(thermometer, settings, name=name, clock=clock)
        self._limit = PowerLimit(settings, self._measured_c)

    def _restart(self) -> None:
        self._integral, self._last_c = 0.0, math.nan
        self._limit.restart()

    def _control(self, setpoint_c: float, measured_c: float) -> None:
        most = self._limit.allowed(measured_c, self._power, setpoint_c)
        gains, error_k = self._gains, setpoint_c - measured_c
        rise_k = 0.0 if math.isnan(self._last_c) else measured_c - self._last_c
        holding = (measured_c - ROOM_C) / gains.full_power_rise_k
        push_k = error_k - gains.derivative_s * rise_k / PERIOD_S
        power = holding + gains.gain_per_k * push_k + self._integral
        if 0 < power < most and abs(rise_k) < _APPROACH_K:
            # Near a new set-point, integrate only the error that the approach will not remove.
            lasting_k = error_k - gains.settling_constant_s * rise_k / PERIOD_S
            self._integral += gains.gain_per_k * lasting_k * PERIOD_S / gains.integral_s
        self._power, self._last_c = max(min(power, most), 0.0), measured_c
        if self._limit.stalled:
            self._cut(
                f"its power no longer warms the thermocouple, which reads {measured_c:.1f} °C "
                f"where that power implies {self._limit.implied_c:.0f} °C. The thermocouple is "
                "stuck or loose, or `full_power_rise_k` is too high for this oven"
            )

    def _heat(self) -> None:
        with self._ticking:
            self._power = self._power if self._on else 0.0
            self._bridge.heat(self._power, DUTY * PERIOD_S)

    def _let_go(self) -> None:
        with self._ticking:
            self._bridge.finish()
