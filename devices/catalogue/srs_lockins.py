"""The SRS SR830 and SR860 lock-in amplifiers, as the NV rig's detector or the OPM's sensor."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from ..bench import Bench
from ..drivers.srs_lockins import PEAK_PER_RMS, Sr830, Sr860, SrsLockIn, SrsSettings
from ..nv.detectors import DetectorSettings
from ..nv.lockin import LockInDetector
from ..opm.lockin_readout import LockInSettings
from ..roles import Entry
from ..settings import Positive
from ..sim.bench import SimulatedBench
from ..sim.lockins import LockInEmulator, Sr830Emulator, Sr860Emulator
from ..sim.nv.optics import Optics
from ..sim.opm.head import SensorHead


class _Srs(SrsSettings, Entry):
    advice: ClassVar = {
        "no reply": "check the address; on RS-232, set the lock-in to 9600 baud and no parity",
        "this is not an": "correct `model` or `address`",
    }

    def driver(self, bench: Bench, name: str) -> SrsLockIn:
        return self.driver_class(bench.visa(name, self.address), bench.clock, self)

    def _plug_in(self, bench: SimulatedBench) -> LockInEmulator:
        if self.driver_class is Sr830:
            emulator = Sr830Emulator(bench.clock, "gpib" in self.address.lower())
        else:
            emulator = Sr860Emulator(bench.clock)
        bench.emulators[self.address] = emulator
        return emulator


class _NvSrs(_Srs, DetectorSettings):
    time_constant_s: Positive
    #: What its reference input is given, or else the frequency of its own sine output.
    reference: Literal["sine", "ttl"] | Positive = "sine"
    #: Of that output, in RMS volts as on its panel.
    sine_v: Positive | None = None
    #: That puts the signal in X. By default it is left as it was set on the panel.
    phase_deg: float | None = Field(default=None, ge=-360, le=360)

    @model_validator(mode="after")
    def _can_be_set(self) -> Self:
        if self.time_constant_s not in (steps := self.driver_class.time_constants_s):
            raise ValueError(f"`time_constant_s` must be a 1-3 step from {steps[0]:g} up")
        if isinstance(self.reference, str) == bool(self.sine_v):
            raise ValueError("give `sine_v` when `reference` is a frequency, and only then")
        return self

    def connect(self, bench: Bench, name: str) -> LockInDetector:
        lockin = self.driver(bench, name)

        def start() -> None:
            lockin.prepare()
            lockin.set_time_constant_s(self.time_constant_s)
            if self.phase_deg is not None:
                lockin.set_phase_deg(self.phase_deg)
            if isinstance(self.reference, str):
                lockin.follow_reference(self.reference == "ttl")
            else:
                lockin.set_sine(PEAK_PER_RMS * (self.sine_v or 0), self.reference)

        return LockInDetector(
            lockin, self.time_constant_s, start, bool(self.sine_v), name=name, clock=bench.clock
        )

    def emulate(self, bench: SimulatedBench, world: Optics) -> None:
        emulator = self._plug_in(bench)
        emulator.reference_hz = lambda: world.source.fm_rate_hz
        emulator.input_volts = lambda times_s: world.modulated_volts(times_s, emulator.freq_hz)


class _OpmSrs(_Srs, LockInSettings):
    def emulate(self, bench: SimulatedBench, world: SensorHead) -> None:
        emulator = self._plug_in(bench)
        emulator.input_volts, emulator.aux_filter_s = world.photodiode_volts, self.light_filter_s
        world.modulation_nt = lambda times_s: self.nt_per_v * emulator.sine_volts(times_s)
        world.sine_peak_nt = lambda: abs(self.nt_per_v) * emulator.peak_v
        world.coil_bandwidth_hz = self.coil_bandwidth_hz


class NvSr830(_NvSrs):
    model: str = "srs-sr830"
    driver_class = Sr830


class NvSr860(_NvSrs):
    model: str = "srs-sr860"
    driver_class = Sr860


class OpmSr830(_OpmSrs):
    model: str = "srs-sr830"
    driver_class = Sr830


class OpmSr860(_OpmSrs):
    model: str = "srs-sr860"
    driver_class = Sr860
