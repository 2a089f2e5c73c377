"""The OPM's photodiodes and modulation coil, on one NI X Series device."""

from ..bench import Bench
from ..coils import Coils
from ..drivers import daq
from ..opm.acquisition import DaqSensorSettings
from ..opm.daq_readout import DaqReadout
from ..sim.bench import SimulatedBench
from ..sim.opm.head import SensorHead

# Sampling slowly saves computing, but a 16-bit converter's steps would then swamp the signal's
# noise, which at a real rig's rate they do not. So below that rate the steps are made finer.
_FULL_RATE_HZ = 500e3


class NiSensor(DaqSensorSettings):
    model: str = "ni-daq"
    advice = daq.ADVICE

    def readout(self, bench: Bench, name: str, coils: Coils) -> DaqReadout:
        return DaqReadout(name, bench.daq(self.daq), coils, self)

    def identify(self, bench: Bench, name: str) -> str:
        return self.identify_on(bench.daq(self.daq), name)

    def turn_off(self, bench: Bench, name: str, found: None) -> None:
        bench.daq(self.daq).write_volts(name, self.modulation, 0.0)

    def emulate(self, bench: SimulatedBench, world: SensorHead) -> None:
        device = bench.daq_emulator(self.daq)
        device.input_bits = 16 if self.rate_hz >= _FULL_RATE_HZ else 24
        device.inputs[self.photodiode] = world.photodiode_volts
        if self.second_photodiode:
            device.inputs[self.second_photodiode] = world.second_photodiode_volts
        world.modulation_nt = lambda times_s: (
            self.nt_per_v * device.output_volts(self.modulation, times_s)
        )
        world.sine_peak_nt = lambda: (
            2**0.5 * abs(self.nt_per_v) * getattr(device.waveforms.get(self.modulation), "rms_v", 0)
        )
