"""The generator, the counter, the source and the scanner working together."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.sequences.compiler import LONGEST_STEP_NS, Shot
from ..detector import Detector
from ..errors import InstrumentError
from ..instrument import Procedure
from ..nv.laser import PumpLaser
from ..nv.source import MicrowaveSource
from .counter import MOST_GATES, GatedCounter
from .generator import Program, PulseGenerator
from .scanner import Scanner

log = logging.getLogger(__name__)

Floats = NDArray[np.float64]
#: The frequencies that were played, and the readings `(frequencies, repetitions, gates)`.
Played = tuple[Floats, NDArray[Any]]

# A level is sampled this often during an exposure, and photons are counted in gates this long.
_SAMPLE_S, _LONGEST_GATE_S = 20e-6, 1.0
_BETWEEN_GATES_NS = 1000.0
_LASER_CHECK_S = 1.0


@dataclass(frozen=True)
class Take:
    """A program to play at each of these frequencies; with none, the source is left alone."""

    program: Program
    freq_mhz: Sequence[float] = ()

    def __str__(self) -> str:
        return f"{len(self.program.shots)} shots, {self.program.repeats:,} times"


@dataclass(frozen=True)
class Readings:
    """`total` and `variance` are `(frequencies, gates)`, summed over the repetitions."""

    freq_mhz: Floats
    total: Floats
    variance: Floats


@dataclass(frozen=True)
class Path:
    """Places `(n, 3)` at which to count the light."""

    points_um: Floats
    dwell_s: float

    def __str__(self) -> str:
        return f"{len(self.points_um)} pixels of {self.dwell_s:g} s"


class Player:
    """Offers plans the procedures `take`, `scan` and `go_to`."""

    def __init__(
        self,
        generator: PulseGenerator,
        counter: GatedCounter,
        source: MicrowaveSource,
        scanner: Scanner | None,
        laser: PumpLaser | None,
    ) -> None:
        self.generator, self.counter = generator, counter
        self._source, self._scanner, self._laser = source, scanner, laser
        self._clock, self._wiring = generator.clock, generator.wiring
        #: How long sequences have played for, since the lab was opened.
        self.played_s = 0.0
        self._laser_checked_s = -math.inf
        # They carry the generator's name, so that stopping it stops them first.
        self.take = Procedure(generator.name, self._clock, self._take)
        self.scan = Procedure(generator.name, self._clock, self._scan)
        self.go_to = Procedure(generator.name, self._clock, self._go_to)

    def duration_s(self, shots: Sequence[Shot]) -> float:
        """How long one repetition of these lasts."""
        return 1e-9 * self._wiring.tick_ns * sum(sum(shot.ticks) for shot in shots)

    def gates_in(self, shots: Sequence[Shot]) -> int:
        gate = self._wiring.levels("gate")
        is_open = (np.array(Program(shots, 1).joined.levels) & gate) > 0
        return int(np.count_nonzero(is_open[1:] & ~is_open[:-1]) + is_open[0])

    def expose(
        self, exposure_s: float, *channels: str, pixels: int = 1, gap_s: float = 0
    ) -> Floats:
        """The light during each of several exposures, with the laser and these channels high."""
        wiring, counter = self._wiring, self.counter
        gates = math.ceil(exposure_s / (_LONGEST_GATE_S if counter.counts_photons else _SAMPLE_S))
        closed_ns = max(1e9 * gap_s, _BETWEEN_GATES_NS, wiring.delay_ns("laser"))
        if pixels > 1:  # The scanner steps at every gate.
            gates = 1
        ticks = round(closed_ns / wiring.tick_ns), round(1e9 * exposure_s / gates / wiring.tick_ns)
        lit = wiring.levels("laser", *channels)
        shot = Shot(ticks, (lit, lit | wiring.levels("gate")))
        play = self._play if pixels == 1 else self._play_once  # The scanner would not go back.
        readings = play(Program([shot], pixels * gates))[1].reshape(pixels, gates)
        return readings.sum(axis=1, dtype=float) / (1 if counter.counts_photons else gates)

    def _take(self, take: Take) -> Readings:
        program, rows = take.program, []
        together = max(MOST_GATES // (program.repeats * self.gates_in(program.shots)), 1)
        for first in range(0, len(take.freq_mhz) or 1, together):
            freq_mhz, readings = self._play(program, take.freq_mhz[first : first + together])
            total = readings.sum(axis=1, dtype=float)
            variance = total if self.counter.counts_photons else _variance_of_sum(readings)
            rows.append((freq_mhz, total, variance))
        return Readings(*map(np.concatenate, zip(*rows, strict=True)))

    def _play(self, program: Program, freq_mhz: Sequence[float] = ()) -> Played:
        """A program that went wrong is played once more."""
        try:
            return self._play_once(program, freq_mhz)
        except InstrumentError as error:
            if self.generator.closing:
                raise
            log.warning("playing a sequence again, after: %s", error)
            self.generator.hold()
            return self._play_once(program, freq_mhz)

    def _play_once(self, program: Program, freq_mhz: Sequence[float] = ()) -> Played:
        """The counter is armed once for all the frequencies, since some are slow to arm."""
        duration_s = program.repeats * self.duration_s(program.shots)
        played_mhz = np.full(len(freq_mhz) or 1, np.nan)
        gates = len(played_mhz) * program.repeats * self.gates_in(program.shots)
        self.generator.load(program)
        with self.counter.armed(gates) as fetch:
            for index in range(len(played_mhz)):
                if freq_mhz:
                    self._source.turn_on_at(freq_mhz[index])
                    played_mhz[index] = self._source.tune(freq_mhz[index])
                self.generator.play()
                end_s = self._clock.now_s() + duration_s
                self._check_laser()  # Meanwhile, since it is slow to answer.
                self._clock.sleep(end_s - self._clock.now_s())
                self.played_s += duration_s
            return played_mhz, fetch().reshape(len(played_mhz), program.repeats, -1)

    def _scan(self, path: Path) -> Floats:
        scanner, light = self._scanner, []
        assert scanner is not None
        can_follow = self.counter.counts_photons and 1e9 * path.dwell_s <= LONGEST_STEP_NS
        if not (scanner.gated_um_per_s and can_follow):
            for point_um in path.points_um:
                scanner.move_to(point_um)
                light.append(self.expose(path.dwell_s)[0])
            return np.array(light)
        longest_um = scanner.gated_um_per_s * (path.dwell_s + scanner.settle_s)
        path_um, wanted = _in_short_steps(path.points_um, longest_um)
        with scanner.following_gates(path_um):
            return self.expose(path.dwell_s, pixels=len(path_um), gap_s=scanner.settle_s)[wanted]

    def _go_to(self, position_um: Floats) -> None:
        assert self._scanner is not None
        self._scanner.move_to(position_um)

    def _check_laser(self) -> None:
        if self._laser and self._clock.now_s() > self._laser_checked_s + _LASER_CHECK_S:
            self._laser.check_emitting()
            self._laser_checked_s = self._clock.now_s()


class GatedDetector(Detector):
    """The counter as the detector of continuous measurements, on a rig that has no other."""

    def __init__(self, player: Player, *, name: str) -> None:
        units = "counts/s" if player.counter.counts_photons else "V"
        super().__init__(units, 0.01, name=name, clock=player.generator.clock)
        self._player = player

    def expose(self, exposure_s: float) -> float:
        light = float(self._player.expose(exposure_s, "microwaves")[0])
        return light / exposure_s if self._player.counter.counts_photons else light

    def make_safe(self) -> None:
        try:
            self._player.generator.make_safe()
        finally:
            self._player.counter.make_safe()


def _variance_of_sum(readings: NDArray[Any]) -> Floats:
    """From the steps between repetitions, which slow drift does not enter."""
    return readings.shape[1] * np.mean(np.diff(readings, axis=1) ** 2, axis=1) / 2


def _in_short_steps(points_um: Floats, longest_um: float) -> tuple[Floats, NDArray[np.int64]]:
    """The same path with no step longer than that, and where the points lie in it."""
    steps = np.ceil(np.linalg.norm(np.diff(points_um, axis=0), axis=1) / longest_um).clip(1)
    wanted = np.r_[0, steps.cumsum()].astype(np.int64)
    along = np.arange(wanted[-1] + 1)
    return np.column_stack([np.interp(along, wanted, axis) for axis in points_um.T]), wanted
