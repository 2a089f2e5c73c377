"""The sensor head in time: fields and light in, photodiode samples out."""

from collections import deque
from collections.abc import Callable

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from ....models.opm.cell import Cell, Vapour, transmitted
from ...clock import Clock
from ...settings import Settings
from .ctl200 import Ctl200Emulator
from .oven import Oven

Floats = np.ndarray

_DRIFT_PERIODS_S = np.array([3100.0, 4700.0, 6700.0])
_SHIELD_CUTOFF_HZ = 30.0  # The field noise is white up to here.
_NOISE_STOCK_S = 1.0


class OpmSimulation(Settings):
    """The truth behind a simulated OPM, which starts warm and with its laser on."""

    cell: Cell = Cell()
    residual_nt: tuple[float, float, float] = (110.0, -70.0, 180.0)
    #: How far each component of the residual field wanders, over an hour or two.
    drift_nt: NonNegativeFloat = 2.0
    #: Sinusoids along y, as (frequency in Hz, peak in nT). The default is the mains.
    tones: tuple[tuple[float, float], ...] = ((50.0, 0.005),)
    temperature_c: float = 120.0
    power_mw: PositiveFloat = 5.0
    detuning_ghz: float = 8.0
    thermal_time_constant_s: PositiveFloat = 60.0
    #: The power in a gradiometer's second beam, over that in the first.
    second_beam_share: PositiveFloat = 0.8


class SensorHead:
    """The simulated truth. The wiring tells it what the instruments are doing."""

    #: The emulated parts that tests inject faults into, where the rig has them.
    laser: Ctl200Emulator
    oven: Oven
    #: Apart from the cell's own noise, so that regulating does not change that.
    thermometer_rng: np.random.Generator

    def __init__(self, simulation: OpmSimulation, clock: Clock, rng: np.random.Generator) -> None:
        self.simulation, self.cell = simulation, simulation.cell
        self.residual_nt = np.array(simulation.residual_nt)
        self.coil_nt: Callable[[], Floats] = lambda: np.zeros(3)
        #: The -3 dB frequency with which the coils' field follows what is asked of them.
        self.coil_bandwidth_hz = 1e9
        self.modulation_nt: Callable[[Floats], Floats] = np.zeros_like
        self.sine_peak_nt: Callable[[], float] = lambda: 0.0
        self.temperature_c: Callable[[], float] = lambda: simulation.temperature_c
        self.light: Callable[[], tuple[float, float]]
        self.light = lambda: (simulation.power_mw, simulation.detuning_ghz)
        #: From the clock's times `(n,)` to fields `(n, 3)` that are added to the residual field.
        self.extra_field_nt: Callable[[Floats], Floats] | None = None
        #: The same, for a gradiometer's second beam alone.
        self.second_extra_field_nt: Callable[[Floats], Floats] | None = None
        self._clock, self._rng = clock, rng
        self._beams = _Beam(rng), _Beam(rng)
        self._field_noise = _Noise(rng, lambda hz: hz < _SHIELD_CUTOFF_HZ)
        self._field_nt = np.zeros((3, 0))
        self._earlier_coils: deque[tuple[float, Floats]] = deque(maxlen=8)

    def note_coils(self) -> None:
        """Call this before the coils change: samples that are still unread saw the old field."""
        self._earlier_coils.appendleft((self._clock.now_s(), self.coil_nt()))

    def null_nt(self) -> Floats:
        """The coil fields that would cancel the residual field now."""
        phase = 2 * np.pi * self._clock.now_s() / _DRIFT_PERIODS_S
        return -self.residual_nt - self.simulation.drift_nt * np.sin(phase)

    def photodiode_volts(self, times_s: Floats) -> Floats:
        """Integrate the Bloch equation over evenly spaced times that end now."""
        step_s = times_s[1] - times_s[0]
        middles_s = times_s + step_s / 2  # The field is constant over each step.
        noise_nt = 1e-6 * self.cell.field_noise_ft_per_rthz * self._field_noise.take(times_s)
        self._field_nt = self._coils_at(middles_s) + _extra(self.extra_field_nt, middles_s)
        self._field_nt[1] += self.modulation_nt(times_s) + noise_nt
        for freq_hz, peak_nt in self.simulation.tones:
            self._field_nt[1] += peak_nt * np.sin(2 * np.pi * freq_hz * middles_s)
        return self._volts(self._beams[0], 1.0, self._field_nt, times_s)

    def second_photodiode_volts(self, times_s: Floats) -> Floats:
        """The second beam, over the times that the first was just read at."""
        middles_s = times_s + (times_s[1] - times_s[0]) / 2
        field_nt = self._field_nt + _extra(self.second_extra_field_nt, middles_s)
        return self._volts(self._beams[1], self.simulation.second_beam_share, field_nt, times_s)

    def _coils_at(self, times_s: Floats) -> Floats:
        coil_nt = later_nt = self.coil_nt()[:, None]
        for until_s, earlier_nt in self._earlier_coils.copy():  # A plan may be moving them.
            lags = 2 * np.pi * self.coil_bandwidth_hz * (times_s - until_s)
            if lags[0] > 30:
                break
            coil_nt = coil_nt + (earlier_nt[:, None] - later_nt) * np.exp(-lags.clip(0, 30))
            later_nt = earlier_nt[:, None]
        return coil_nt

    def _volts(self, beam: "_Beam", share: float, field_nt: Floats, times_s: Floats) -> Floats:
        power_mw, detuning_ghz = self.light()
        vapour = self.cell.vapour(self.temperature_c(), share * power_mw, detuning_ghz)
        rate = vapour.total_rate(self.sine_peak_nt())
        volts = beam.volts(vapour, rate, -self.null_nt(), field_nt, times_s)
        white, at_1_hz = self.cell.voltage_noise(volts.mean(), np.array([np.inf, 1.0]))
        noise = (
            white * self._rng.standard_normal(len(volts)) / np.sqrt(2 * (times_s[1] - times_s[0]))
        )
        return volts + noise + np.sqrt(at_1_hz**2 - white**2) * beam.pink_noise.take(times_s)


def _extra(field_at: Callable[[Floats], Floats] | None, times_s: Floats) -> Floats:
    shape = len(times_s), 3
    return (np.broadcast_to(field_at(times_s), shape) if field_at else np.zeros(shape)).T.copy()


class _Beam:
    """The atoms in one beam, from one read to the next."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.pink_noise = _Noise(rng, lambda hz: hz**-0.5)
        self._spin, self._slow, self._next_s = np.zeros(3), np.zeros(7), -1.0

    def volts(
        self, vapour: Vapour, rate: float, residual_nt: Floats, field_nt: Floats, times_s: Floats
    ) -> Floats:
        from ....models.opm.bloch import evolve

        count, step_s = len(times_s), times_s[1] - times_s[0]
        dark = vapour.relaxation
        slow = np.array([*residual_nt, vapour.pumping, dark, vapour.optical_depth, vapour.clear_v])
        if abs(times_s[0] - self._next_s) > step_s / 2:
            self._spin, self._slow = np.array([0.0, 0.0, vapour.polarisation]), slow
        # What changes slowly glides from one read to the next: a step would show up as noise.
        course = self._slow[:, None] + np.outer(slow - self._slow, np.arange(count) / count)
        self._slow, self._next_s = slow, times_s[-1] + step_s
        pumping, relaxation, depth, clear_v = course[3:]
        rates = pumping + relaxation + (rate - vapour.pumping - dark)  # Exchange follows at once.
        pz = evolve(self._spin, course[:3] + field_nt, pumping, rates, step_s / vapour.slowing_down)
        return transmitted(clear_v, depth, pz)


class _Noise:
    """Gaussian noise of a one-sided amplitude density, made ahead, for reads however short."""

    def __init__(self, rng: np.random.Generator, density: Callable[[Floats], Floats]) -> None:
        self._rng, self._density = rng, density
        self._stock, self._step_s = np.empty(0), 0.0

    def take(self, times_s: Floats) -> Floats:
        step_s = times_s[1] - times_s[0]
        if abs(step_s - self._step_s) > 1e-3 * step_s:
            self._stock, self._step_s = np.empty(0), step_s
        while len(self._stock) < len(times_s):
            count = 2 ** int(np.log2(_NOISE_STOCK_S / step_s))
            freq_hz = np.fft.rfftfreq(count, step_s)
            freq_hz[0] = freq_hz[1] / 2
            white = self._rng.standard_normal(2 * freq_hz.size).view(complex)
            more = np.fft.irfft(white * self._density(freq_hz)) * np.sqrt(count / step_s / 4)
            self._stock = np.concatenate([self._stock, more])
        taken, self._stock = self._stock[: len(times_s)], self._stock[len(times_s) :]
        return taken
