"""A sequence, compiled for one rig and one spin."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...devices.instrument import Instrument
from ...devices.nv import NvRig
from ...devices.pulsed.counter import MOST_GATES
from ...devices.pulsed.generator import MOST_REPEATS, Program
from ...devices.pulsed.player import Player
from ...models.sequences import Spin
from ...models.sequences.compiler import Shot, compile_shot, readout_windows_ns
from ...models.sequences.steps import Steps
from ..declaring.run import BLOCK_S
from ..stubs.odmr import check_frequencies

Floats = NDArray[np.float64]
SpinChanges = dict | Spin | None

MOST_VALUES = 10_000
_COLUMNS = {
    *("signal", "noise", "shots", "sweep", "readout", "flipped_readout", "reference"),
    *("steady_counts_per_s", "flipped", "lab_time_s", "time", "seq_num"),
}
_NS_IN = {"ns": 1.0, "us": 1e3, "ms": 1e6}
# Each repetition starts with a laser pulse that is not read. Shots are copied until it takes
# no more than this share.
_PREPARING_SHARE = 0.02


def player_of(nv: NvRig) -> Player:
    """What plays the rig's sequences."""
    if nv.player is None:
        raise ValueError("the rig file has no [nv.pulses] and [nv.counter] tables")
    return nv.player


def pulsed_devices(nv: NvRig) -> list[Instrument]:
    """What a pulsed plan stages. The generator is made safe first."""
    return [each for each in (nv.scanner, nv.counter, nv.source, nv.pulses) if each]


def spin_for(nv: NvRig, changes: SpinChanges, **given: Any) -> Spin:
    """The rig's spin, with what one plan changes of it."""
    given = {key: value for key, value in given.items() if value is not None}
    if isinstance(changes, Spin):
        return changes.changed(**given)
    return nv.spin.changed(**{**(changes or {}), **given})


def uneven(first: float, last: float, points: int) -> Floats:
    """Evenly spread, but each moved by up to half a step, so that no oscillation has an alias."""
    values, step = np.linspace(first, last, points, retstep=True)
    values[1:-1] += step * np.random.default_rng(0).uniform(-0.45, 0.45, points - 2)
    return values


class Experiment:
    """`x` is what is swept: the sequence's first parameter, or else the source's `freq_mhz`.

    Times are rounded to `grain` ticks of the generator, so that they are played exactly.
    """

    def __init__(
        self, nv: NvRig, spin: Spin, sequence: Callable[..., Steps], grain: int = 1, **options: Any
    ) -> None:
        self.nv, self.player, self.spin = nv, player_of(nv), spin
        self.wiring = self.player.generator.wiring.for_spin(spin)
        self._sequence, self._grain, self._options = sequence, grain, options
        if not (parameters := inspect.signature(sequence).parameters):
            raise ValueError("a sequence must take the value that is swept")
        self.x, self.alternating = next(iter(parameters)), "flipped" in parameters
        if self.x in _COLUMNS:
            raise ValueError(f"what is swept cannot be called {self.x}, which the rows use")
        self.gates_ns = readout_windows_ns(spin, self.wiring)
        self.shots = functools.cache(self.shots)
        self._preparing = compile_shot([], spin, self.wiring, [])
        closes_ns = [end_ns for _, end_ns in self.gates_ns]
        if closes_ns[1] - closes_ns[0] < self.player.counter.shortest_period_ns:
            raise ValueError("the counter is too slow for this readout: lengthen spin's laser_ns")

    @property
    def settings(self) -> dict[str, Any]:
        """What a run stores of it."""
        try:
            source = inspect.getsource(self._sequence)
        except (OSError, TypeError):  # It was typed at a plain prompt.
            source = ""
        stored = {"spin": self.spin, "swept": self.x, "alternating": self.alternating}
        return stored | {"sequence_source": source}

    def played(self, values: ArrayLike) -> Floats:
        """The values as the generator can play them."""
        values = np.asarray(values, dtype=float)
        if not (unit_ns := _NS_IN.get(self.x.rpartition("_")[2])):
            return values
        step_ns = self._grain * self.wiring.tick_ns
        return (np.rint(values * unit_ns / step_ns) * step_ns / unit_ns).round(12)

    def checked(self, values: ArrayLike) -> Floats:
        """The distinct values as played, once it is known that every one can be."""
        if not 0 < np.size(values) <= MOST_VALUES or not np.isfinite(values).all():
            raise ValueError(f"{self.x} must be a list of 1 to {MOST_VALUES:,} finite numbers")
        if self.x == "freq_mhz":
            check_frequencies(self.nv, values)
        values = np.unique(self.played(values))
        for value in values.tolist():
            self.shots(value)
        return values

    def shots(self, value: float) -> tuple[Shot, ...]:
        """One point: its shot, and its flipped twin if it has one."""
        ways = ({"flipped": False}, {"flipped": True}) if self.alternating else ({},)
        try:
            steps = [self._sequence(value, **way, **self._options) for way in ways]
            shots = [compile_shot(each, self.spin, self.wiring, self.gates_ns) for each in steps]
            if (count := _steps_in([self._preparing, *shots])) > self.wiring.most_steps:
                most = self.wiring.most_steps
                raise ValueError(f"it has {count:,} steps, and the generator holds {most:,}")
        except ValueError as error:
            name = getattr(self._sequence, "__name__", "the sequence")
            raise ValueError(f"{name} cannot be played at {self.x} = {value:g}: {error}") from None
        return tuple(shots)

    def parts(self, values: Floats, fewest: int) -> list[Floats]:
        """The values in about so many like lots, or more if a block or the memory needs it."""
        shots = [self.shots(value) for value in values.tolist()]
        sizes = np.array([(_steps_in(each), self.player.duration_s(each)) for each in shots])
        longest_s = min(max(1.001 * sizes[:, 1].sum() / fewest, sizes[:, 1].max()), BLOCK_S)
        most_steps = self.wiring.most_steps - _steps_in([self._preparing])
        room = np.tile([most_steps, longest_s], (len(values), 1))
        lots = np.empty(len(values), int)
        for index, size in enumerate(np.minimum(sizes, room)):
            lots[index] = lot = (room[: index + 1] >= size).all(axis=1).argmax()
            room[lot] -= size
        return [values[lots == lot] for lot in range(lots.max() + 1)]

    def duration_s(self, values: Floats) -> float:
        """How long it takes to play each of these once."""
        return sum(self.player.duration_s(self.shots(value)) for value in values.tolist())

    def program(self, shots: Sequence[Shot], seconds: float) -> Program:
        """Plays these shots in turn for about so long, or as long as the counter's buffer lasts."""
        player, preparing = self.player, [self._preparing]
        wanted = player.duration_s(preparing) / _PREPARING_SHARE / player.duration_s(shots)
        room = (self.wiring.most_steps - _steps_in(preparing)) // _steps_in(shots)
        cycle = [*preparing, *list(shots) * min(math.ceil(wanted), room)]
        most = min(MOST_GATES // player.gates_in(cycle), MOST_REPEATS)
        # A photodiode's noise is found from the difference between repetitions.
        fewest = 1 if player.counter.counts_photons else 2
        return Program(cycle, max(min(round(seconds / player.duration_s(cycle)), most), fewest))


def _steps_in(shots: Sequence[Shot]) -> int:
    return sum(len(shot.ticks) for shot in shots)
