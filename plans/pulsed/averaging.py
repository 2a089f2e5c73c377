"""The procedure that all pulsed measurements share: play, normalise, record, refit, refocus."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.pulsed.player import Readings, Take
from ...models.pulsed.decay import check_exponent
from ..declaring.arguments import check_positive
from ..declaring.measurement import begin
from ..declaring.run import BLOCK_S, Columns, Run
from ..stubs.moving import perform
from ..stubs.odmr import set_power
from .analysis import error_of, fit_rows
from .confocal import find_focus
from .experiment import Experiment, Floats, pulsed_devices
from .revivals import WHOLE_REVIVAL_SIGMAS, unseen_us

#: Each block's values, how long it lasts in seconds, and whether it ends a sweep.
Blocks = Iterator[tuple[Floats, float, bool]]

log = logging.getLogger(__name__)

#: A fit of the points so far, which runs while the next block plays.
FIT_S = 0.1
#: Putting a block's program together, and its readings into rows.
ARRANGING_S = 5e-3
# Sweeps slow down as the run grows, so that a night's run stays small. A block, which is what a
# crash can lose, does not: it takes fewer of the points.
_SWEEP_SHARE, _SLOWEST_SWEEP_S = 0.05, 10.0
# Each frequency is played for long enough that tuning takes little of the time.
_FREQUENCY_S, _PLAYING_PER_IDLE = 0.2, 15
# The brightness is that of the latest blocks that hold this many photons, so it is good to 3 %.
_BRIGHTNESS_COUNTS = 1000
_DIMMED, _MOST_FAILED_REFOCUSES = 0.85, 3


@dataclass(frozen=True)
class Goal:
    """Stop once the `fit` is ok and its error is within `target`, or at `max_time_s`.

    `known` holds the settings that the fit needs.
    """

    target: float | None
    max_time_s: float
    refocus: bool
    known: Mapping[str, Any] = field(default_factory=dict)
    fit: Callable[[Columns, Mapping[str, Any]], Any] = fit_rows

    def __post_init__(self) -> None:
        check_positive("max_time_s", self.max_time_s)
        check_exponent(self.known.get("exponent"))
        if self.target is not None:
            check_positive("the target", self.target)


def average(
    experiment: Experiment,
    goal: Goal,
    choose: Callable[["Averaging"], Blocks],
    **settings: Any,
) -> MsgGenerator[Any]:
    """A whole pulsed measurement, of the blocks that are chosen."""
    nv, spin, x = experiment.nv, experiment.spin, experiment.x
    if x != "freq_mhz":
        nv.source.freq_mhz.check_value(spin.resonance_mhz)
    if spin.power_dbm is not None:
        nv.source.power_dbm.check_value(spin.power_dbm)
    settings |= {**experiment.settings, **goal.known, "expected_lab_time_s": goal.max_time_s}
    prepare, stage = set_power(nv, spin.power_dbm), pulsed_devices(nv)
    run = yield from begin(nv, x=x, y="signal", settings=settings, prepare=prepare, stage=stage)
    averaging = Averaging(run, experiment, goal)
    yield from averaging.measure(choose(averaging))
    if "resonance_mhz" in settings:  # It is an echo.
        fit, rows = averaging.fit(), averaging.columns
        if len(later_us := experiment.played(unseen_us(fit, rows, settings))):
            shot_noise = np.median(rows["noise"] * np.sqrt(rows["shots"]))
            shots = (WHOLE_REVIVAL_SIGMAS * shot_noise / fit.amplitude) ** 2
            time_s = shots * experiment.duration_s(later_us)
            enough = Goal(None, time_s, goal.refocus, fit=lambda *_: fit)
            later = Averaging(run, experiment, enough, "revivals")
            yield from later.measure(later.sweeps(later_us))
    return (yield from run.finish())


class Averaging:
    """Measures one experiment into a stream. Each row is one point of one block.

    `signal` is the light in the readout window over the steady light late in the laser pulse.
    For an alternating sequence it is the difference between its two ways.
    """

    def __init__(
        self, run: Run, experiment: Experiment, goal: Goal, stream: str = "primary", **tags: float
    ) -> None:
        self._run, self.experiment, self._goal, self._stream = run, experiment, goal, stream
        self._nv, self._counter, self._tags = experiment.nv, experiment.player.counter, tags
        (start_ns, end_ns), reference_ns = experiment.gates_ns
        self._reference_s = 1e-9 * (reference_ns[1] - reference_ns[0])
        self._windows = 1e-9 * (end_ns - start_ns) / self._reference_s
        #: Of the latest blocks: shots, the reference's sum and variance, and the signal's variance.
        self._recent: deque[Floats] = deque()
        self._in_focus_per_s, self._is_measured_in_focus = experiment.spin.counts_per_s, False
        self._failed_refocuses, self._drawn = 0, set[float]()
        self._rng = np.random.default_rng(0)
        self.blocks: list[Columns] = []
        self._began_s = run.lab_time_s

    @property
    def elapsed_s(self) -> float:
        return self._run.lab_time_s - self._began_s

    @property
    def counts_per_s(self) -> float:
        """The steady light of late."""
        shots, reference, *_ = np.sum(self._recent, axis=0)
        return float(reference / shots / self._reference_s)

    @property
    def columns(self) -> Columns:
        """The rows so far."""
        return {key: np.concatenate([each[key] for each in self.blocks]) for key in self.blocks[0]}

    def fit(self) -> Any:
        """The result of the rows so far."""
        return self._goal.fit(self.columns, {"swept": self.experiment.x, **self._goal.known})

    def measure(self, blocks: Blocks) -> MsgGenerator[None]:
        """Measure these until the goal is met."""
        target, fit_at_s, is_due, sweep = self._goal.target or math.nan, 0.0, False, 0
        errors, fits = [(0.0, math.nan)], []

        def refit() -> None:
            nonlocal fit_at_s
            self._nv.clock.spend(FIT_S)
            fits[:] = [self.fit()]
            errors.append((self.elapsed_s, error := error_of(fits[0])))
            to_go = np.fmin((error / target) ** 2, 1.5)
            fit_at_s = self.elapsed_s * max(to_go, 1.1)

        for values, seconds, ends_sweep in blocks:
            yield from self._measure(values, seconds, sweep, refit if is_due else None)
            if is_due:
                if errors[-1][1] <= target:
                    refit()  # That was without the latest block.
                yield from self._run.record("estimates", ok=fits[0].ok, summary=fits[0].summary())
            sweep += ends_sweep
            if errors[-1][1] <= target:
                break
            is_late = sweep > 0 and self.elapsed_s >= self._goal.max_time_s
            if self._goal.target and (is_late or _has_stalled(errors)):
                cause = "the time ran out" if is_late else "the error stopped falling"
                log.warning("averaging has ended short of its target, since %s", cause)
                break
            if is_late or not (yield from self._keep_in_focus()):
                break
            is_due = sweep > 0 and self.elapsed_s >= fit_at_s

    def at_most_s(self, seconds: float) -> float:
        """So long, or less as the time runs out."""
        max_time_s = self._goal.max_time_s
        return min(seconds, max(max_time_s - self.elapsed_s, min(max_time_s, BLOCK_S) / 5))

    def sweeps(self, values: Floats) -> Blocks:
        """These values again and again, in a new order each time."""
        experiment = self.experiment
        while True:
            order = self._rng.permutation(values)
            if experiment.x == "freq_mhz":
                each_s = max(_FREQUENCY_S, _PLAYING_PER_IDLE * self._nv.source.settle_s)
                each_s = min(each_s, self._goal.max_time_s / len(values))
                together = np.clip(BLOCK_S // each_s, 1, 100)
                parts = np.array_split(order, math.ceil(len(order) / together))
                seconds = [each_s] * len(parts)
            else:
                sweep_s = min(max(_SWEEP_SHARE * self.elapsed_s, BLOCK_S), _SLOWEST_SWEEP_S)
                parts = experiment.parts(order, int(sweep_s / BLOCK_S))
                shares = np.array([experiment.duration_s(part) for part in parts])
                shares /= shares.sum()
                seconds = shares * self.at_most_s(BLOCK_S / shares.max())
            for index, part in enumerate(parts):
                yield part, seconds[index], index == len(parts) - 1

    def _measure(
        self, values: Floats, seconds: float, sweep: int, meanwhile: Callable[[], None] | None
    ) -> MsgGenerator[None]:
        experiment = self.experiment
        is_tuned = experiment.x == "freq_mhz"
        points = values[:1] if is_tuned else values
        shots = [shot for value in points.tolist() for shot in experiment.shots(value)]
        program = experiment.program(shots, seconds)
        take = Take(program, values.tolist() if is_tuned else [experiment.spin.resonance_mhz])
        self._nv.clock.spend(ARRANGING_S)
        began_s = self._nv.clock.now_s()
        with self._nv.clock.overlapping():
            readings = yield from perform(experiment.player.take, take, meanwhile)
        clock_s = np.linspace(began_s, self._nv.clock.now_s(), len(values) + 1)[1:]
        times = program.repeats * (len(program.shots) - 1) // len(shots)  # One only prepares.
        rows = self._rows(readings, len(points), times)
        rows[experiment.x] = readings.freq_mhz if is_tuned else values
        if self._counter.counts_photons:
            rows["steady_counts_per_s"] = np.full(len(values), self.counts_per_s)
        self.blocks.append(rows)
        rows = rows | self._tags | {"sweep": sweep}
        yield from self._run.record_rows(self._stream, clock_s, **rows)
        yield from self._store_sequence(values)

    def _rows(self, readings: Readings, points: int, times: int) -> Columns:
        """All the points of a program share its reference, and their errors are those expected.

        A point's own count would make a noisy reference, and a weight that favours dark points.
        """
        ways = 1 + self.experiment.alternating
        shape = len(readings.total), -1, points, ways, 2
        totals, variances = (v.reshape(shape).sum(1) for v in (readings.total, readings.variance))
        signals, noises = [], []
        for total, variance in zip(totals, variances, strict=True):
            sums = total[..., 1].sum(), variance[..., 1].sum(), variance[..., 0].sum()
            self._remember(np.array([times * points * ways, *sums]))
            shots, reference, reference_variance, signal_variance = np.sum(self._recent, axis=0)
            steady = times * reference / shots
            if self._counter.counts_photons:
                reference, signal_variance = max(reference, 1), max(signal_variance, 1)
                steady = times * reference / shots * self._windows
            with np.errstate(all="ignore"):
                signal = (total[:, 0, 0] - (total[:, 1, 0] if ways == 2 else 0)) / steady
                own = ways * times * signal_variance / shots / steady**2
                shared = (ways == 1) * np.mean(signal) ** 2 * reference_variance / reference**2
            signals.append(signal)
            noises.append(np.full(points, np.sqrt(max(own + shared, 1e-18))))
        raw = {"readout": totals[..., 0, 0], "reference": totals[..., 1].mean(axis=-1)}
        if ways == 2:
            raw["flipped_readout"] = totals[..., 1, 0]
        self._run.units |= {"signal": "", **dict.fromkeys(raw, self._counter.units)}
        rows = {"signal": signals, "noise": noises, "shots": np.full(totals.shape[:2], times)} | raw
        return {key: np.ravel(column) for key, column in rows.items()}

    def _remember(self, block: Floats) -> None:
        self._recent.append(block)
        enough = _BRIGHTNESS_COUNTS if self._counter.counts_photons else -math.inf
        counts = sum(each[1] for each in self._recent)
        while len(self._recent) > 1 and (counts := counts - self._recent[0][1]) >= enough:
            self._recent.popleft()

    def _keep_in_focus(self) -> MsgGenerator[bool]:
        """Refocus if the light has fallen. Gives False if the NV is lost."""
        may_refocus = self._goal.refocus and self._nv.scanner and self._counter.counts_photons
        if not may_refocus or sum(each[1] for each in self._recent) < _BRIGHTNESS_COUNTS:
            return True
        now_per_s = self.counts_per_s
        if not self._is_measured_in_focus:
            self._in_focus_per_s = max(self._in_focus_per_s or 0, now_per_s)
            self._is_measured_in_focus = True
        if now_per_s >= _DIMMED * (self._in_focus_per_s or 0):
            return True
        focus = yield from find_focus(self._nv, self._run, "refocus_scans")
        position = dict(zip(("x_um", "y_um", "z_um"), focus.position_um, strict=True))
        yield from self._run.record("refocus", ok=focus.ok, counts_per_s=now_per_s, **position)
        self._recent.clear()
        if focus.ok:
            self._in_focus_per_s, self._is_measured_in_focus = None, False
        self._failed_refocuses = 0 if focus.ok else self._failed_refocuses + 1
        if is_lost := self._failed_refocuses >= _MOST_FAILED_REFOCUSES:
            log.warning("the NV was lost, so averaging has ended: %s", focus.reason)
        return not is_lost

    def _store_sequence(self, values: Floats) -> MsgGenerator[None]:
        """Record the steps that the generator plays for each value, the first time it comes."""
        experiment = self.experiment
        new = [each for each in dict.fromkeys(values.tolist()) if each not in self._drawn]
        self._drawn.update(new)
        rows = [
            (value, bool(way), experiment.wiring.as_text(shot))
            for value in new
            for way, shot in enumerate(experiment.shots(value))
        ]
        if rows:
            value, flipped, steps = zip(*rows, strict=True)
            clock_s = np.full(len(rows), self._nv.clock.now_s())
            columns = {"value": value, "flipped": flipped, "steps": steps}
            stream = "sequence" if self._stream == "primary" else f"{self._stream}_sequence"
            yield from self._run.record_rows(stream, clock_s, **columns)


def _has_stalled(errors: list[tuple[float, float]]) -> bool:
    """Whether four times the time, which should halve the error, has twice failed to help much."""
    earlier = [error for time_s, error in errors if time_s <= errors[-1][0] / 4][-2:]
    return all(error > 0.72 * before for _, error in errors[-2:] for before in earlier)
