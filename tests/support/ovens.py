"""The real heater loop on ovens, and thermometers, unlike the simulator's."""

import math
from dataclasses import dataclass

import numpy as np

from spinsky.devices.clock import VirtualClock
from spinsky.devices.opm.heater import BridgeHeater
from spinsky.devices.sim.opm import SIMULATED_OPM

#: What a failed thermometer reads, given the cell's temperature and the seconds since it failed.
FAULTS = {
    "stuck at 119.9 °C": lambda cell_c, seconds: 119.9,
    "stuck at 117 °C": lambda cell_c, seconds: 117.0,
    "stuck at 119 °C, wandering": lambda cell_c, seconds: 119 + 0.5 * math.sin(seconds / 30),
    "stuck at 25 °C": lambda cell_c, seconds: 25.0,
    "detached": lambda cell_c, seconds: 22 + (cell_c - 22) * math.exp(-seconds / 100),
    "loose, reading half the rise": lambda cell_c, seconds: 22 + (cell_c - 22) / 2,
    "drifting by 0.02 K/s": lambda cell_c, seconds: cell_c - 0.02 * seconds,
    "drifting by 0.3 K/s": lambda cell_c, seconds: cell_c - 0.3 * seconds,
}


@dataclass
class Oven:
    """It stands in for the bridge. The rig file says that full power gives a rise of 200 K."""

    rise_k: float = 200.0
    slow_s: float = 60.0
    lag_s: float = 4.0
    room_c: float = 22.0
    #: By this share, the loss for each kelvin is greater at 145 °C than near the room.
    radiation: float = 0.0
    noise_k: float = 0.005
    cell_c: float = 22.0
    carrier_hz = 1.0

    def __post_init__(self):
        self.clock, self._rng = VirtualClock(), np.random.default_rng(0)
        self.reading = lambda cell_c: cell_c
        self.hottest_c, self._flow_k = self.cell_c, self._loss_k()
        # A slower oven needs a slower integral, as its owner would have tuned it.
        tuning = {"integral_s": max(30.0, self.slow_s / 4), "timeout_s": 7200.0}
        settings = SIMULATED_OPM.heater.model_copy(update=tuning)
        self.heater = BridgeHeater(self, self._measure, settings, name="heater", clock=self.clock)

    def visit(self, *setpoints_c):
        """Raises if the heater is cut."""
        for setpoint_c in setpoints_c:
            self.heater.temperature_c.put(setpoint_c)
            self.clock.sleep(100)
            self.heater.check_regulating()

    def fail(self, fault):
        """Gives the seconds until the heater is cut, or infinity if it is on after two hours."""
        start_s = self.clock.now_s()
        self.reading = lambda cell_c: FAULTS[fault](cell_c, self.clock.now_s() - start_s)
        while self.heater.regulating.get():
            if self.clock.now_s() > start_s + 7200:
                return math.inf
            self.clock.sleep(10)
        self.clock.sleep(5 * self.lag_s)
        return self.clock.now_s() - start_s

    def _loss_k(self):
        above_k = self.cell_c - self.room_c
        return above_k * (1 + self.radiation * (above_k / 123) ** 2)

    def _measure(self):
        return self.reading(self.cell_c) + self._rng.normal(0, self.noise_k)

    def heat(self, power, seconds):
        for _ in range(2):
            self._flow_k += (self.rise_k * power - self._flow_k) * 0.5 / self.lag_s
            self.cell_c += (self._flow_k - self._loss_k()) * 0.5 / self.slow_s
        self.hottest_c = max(self.hottest_c, self.cell_c)
