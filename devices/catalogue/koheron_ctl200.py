"""The Koheron CTL200 as the controller of the OPM's laser diode."""

from ..bench import Bench
from ..drivers import ctl200
from ..opm.laser import DiodeLaser
from ..opm.settings import DiodeSettings
from ..sim.bench import SimulatedBench
from ..sim.opm.ctl200 import Ctl200Emulator
from ..sim.opm.head import SensorHead


class Ctl200(DiodeSettings):
    model: str = "koheron-ctl200"

    def connect(self, bench: Bench, name: str) -> DiodeLaser:
        return DiodeLaser(self.driver(bench, name), self, name=name, clock=bench.clock)

    def identify(self, bench: Bench, name: str) -> str:
        driver = self.driver(bench, name)
        return f"{driver.identify()}, {driver.errors().in_words() or 'no errors'}"

    def emulate(self, bench: SimulatedBench, world: SensorHead) -> None:
        world.laser = bench.emulators[self.port] = Ctl200Emulator(bench.clock)
        world.laser.switch_on(*self.calibration.drive(*world.light()))
        world.light = lambda: self.calibration.light(*world.laser.drive())

    def driver(self, bench: Bench, name: str) -> ctl200.Ctl200:
        return ctl200.Ctl200(bench.serial(name, self.port, ctl200.BAUD))
