"""From an optimisation's trials to its result: whether to trust it, and where to leave the rig."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..results import described_by_name
from .front import front_rows
from .goal import Constraints, Goal, Objectives
from .judge import COPIED, Judge, Mean, Row
from .result import Optimisation
from .space import Bounds, Point, Space
from .trials import Trials

#: The columns that every trial has beside its parameters and what was measured.
TRIAL_FIELDS = (
    *("trial", "kind", "cost", "uncertainty", "ok", "reason"),
    *("feasible", "at_start", "ticks", "lab_time_s"),
)
READBACK = "readback_"
# By so many standard deviations a limit or a target is missed, or the start is the better point.
SIGMAS = 2.0
# With fewer successes a model often cannot tell a cost from noise. Stated errors or repeats can,
# at this level.
FEW_TRIALS, CHANCE = 14, 2e-3
_NOISE = "the cost does not depend on the parameters by more than its noise"
_TOO_FEW = "there were too few trials to tell the cost's changes from its noise"


def summarise_trials(
    bounds: Bounds,
    rows: Sequence[Row],
    maximise: bool,
    cost_name: str,
    stopped_by: str,
    *,
    constraints: Constraints | None = None,
    objectives: Objectives | None = None,
    target: float | None = None,
    held: Mapping[str, float] | None = None,
) -> Optimisation:
    """The result of an optimisation, from the events of its primary stream.

    Parameters
    ----------
    bounds, maximise, constraints, objectives, target, held
        As in the run's entry `optimisation`.
    rows
        The data of its trials.
    cost_name, stopped_by
        To be passed on.

    Returns
    -------
    Optimisation
    """
    space, goal = Space(bounds), Goal(maximise, constraints, objectives)
    made = [row for row in rows if row["trial"]]
    failures = sum(not row["ok"] for row in made)
    result = Optimisation(
        False, "", cost_name, stopped_by, len(made), failures, held={**(held or {})}
    )
    current = Judge.current(space, goal, rows)
    searched, closing = split_closing(current)
    best = best_trial(searched, goal) or best_trial(closing, goal)
    if best is None:
        reason = f"every trial failed ({made[-1]['reason']})" if made else "no trial was made"
        reason = "no trial kept the limits" if failures < len(made) else reason
        return replace(result, reason=reason)
    drift, drift_uncertainty = _drift([row for row in current if row["trial"]])
    result = replace(
        result,
        best_measured=settings_of(space, best),
        best_measured_cost=best["cost"],
        best_measured_cost_uncertainty=best["uncertainty"],
        outdated=len(rows) - len(current),
        drift=drift,
        drift_uncertainty=drift_uncertainty,
        front=front_of(space, goal, searched),
    )
    ending = Ending(Judge(space, goal, searched), current, target)
    if resting := ending.resting():
        result = replace(result, left_at=_read_back(space, resting))
    if not ending.finals:
        return replace(result, reason="there was no time to measure the best point again")
    sign, last = float(goal.signs[0]), ending.finals[-1]
    predicted, predicted_error = ending.judge.predicted(last)
    final, reason = ending.final, ending.objection()
    if result.outdated and not any(row["kind"] == "search" for row in current):
        reason = "the earlier trials no longer hold, and none were left to search afresh"
    on_bounds = space.on_bounds(last).items()
    return replace(
        result,
        ok=not reason,
        reason=reason,
        recommended=settings_of(space, last),
        remeasured_cost=sign * float(final.outcomes[0]) if final else math.nan,
        remeasured_cost_uncertainty=float(final.errors[0]) if final else math.nan,
        predicted_cost=sign * predicted,
        predicted_cost_uncertainty=predicted_error,
        at_recommended=bool(resting and resting["kind"] == "final"),
        is_drifting=ending.hindsight.drifts,
        on_bound=" and ".join(f"{name} is at its {side} bound" for name, side in on_bounds),
        measured=_measured(space, ending.worked or [last]),
    )


class Ending:
    """Weighs the final measurements against the search, which `judge` knows, and the start."""

    def __init__(self, judge: Judge, rows: Sequence[Row], target: float | None) -> None:
        self.judge, self._rows, self._target = judge, rows, target
        self._searched, self._closing = split_closing(rows)
        self.finals = [row for row in self._closing if row["kind"] == "final"]
        self.worked = [row for row in self.finals if row["ok"]]
        self.final = (
            judge.mean(self.worked) if 2 * len(self.worked) >= len(self.finals) > 0 else None
        )
        self._start = self._latest([row for row in rows if row.get("at_start")])

    def objection(self) -> str:
        """Why the result is not to be trusted, if it is not."""
        if (disappointment := self.disappointment()) or not self.final:
            return disappointment
        if self._emptiness:
            return self._emptiness
        loss, error = self.final.outcomes[0], self.final.errors[0]
        if self._start and self.is_start_better():
            doubt = self.judge.predicted(self.final.row)[1]
            if self.judge.is_worse(
                loss, self._start.outcomes[0], error, self._start.errors[0], np.fmax(doubt, 0)
            ):
                return "the settings that it began with are better"
        if self.misses_target():
            return f"the cost does not reach the target of {self._target:g}"
        if self._has_trend() or self._is_stale(self.final):
            return "the cost went on changing while it was measured again"
        return ""

    def disappointment(self) -> str:
        """What is wrong with the recommended point itself, if anything."""
        goal, final = self.judge.goal, self.final
        if not final or self._has_failed():
            reasons = [row["reason"] for row in self.finals if not row["ok"]] or ["not measured"]
            return f"the recommended point failed ({reasons[-1]})"
        if broken := self._broken_limits(final):
            return f"the recommended point breaks the limits of {', '.join(broken)}"
        promises = [self.judge.predicted(final.row)]
        promises += [] if goal.has_front else [self.judge.best_tried()]
        if any(
            self.judge.is_worse(final.outcomes[0], *promise, final.errors[0])
            for promise in promises
        ):
            return "the recommended point is worse than predicted"
        return "the recommended point worsened while it was measured" if self._has_jumped() else ""

    def wants_repeat(self, most: int) -> bool:
        """Whether to measure again: for precision, or since one surprise may be a glitch."""
        if len(self.finals) == 1 and (not self.final or self.judge.contradicts(self.finals[0])):
            return True
        if (self._has_jumped() or self._has_failed()) and len(self.finals) <= most:
            return True
        return bool(self.final) and len(self.finals) < min(self.judge.repeats(self.worked), most)

    def misses_target(self) -> bool:
        """Whether there is a target, and the final measurements clearly fall short of it."""
        if self._target is None or not self.final:
            return False
        wanted = self.judge.goal.signs[0] * self._target
        return bool(self.final.outcomes[0] - SIGMAS * self.final.errors[0] > wanted)

    def is_start_better(self) -> bool:
        """Whether the latest measurement of the start beats the final ones in every objective."""
        if not (self._start and self.final):
            return False
        margins = SIGMAS * np.hypot(self._start.errors, self.final.errors)
        beats = self.final.outcomes - self._start.outcomes > margins
        return bool(beats[: len(self.judge.goal.objectives)].all())

    def resting(self) -> Row | None:
        """The trial at whose settings to leave the rig; None to put it back."""
        if self.final and not self.disappointment():
            goes_back = self.is_start_better() or self._emptiness == _NOISE
            return self._start.row if self._start and goes_back else self.final.row
        # Something has changed, so only fresh measurements can speak against the start.
        checks = [row for row in (*self._searched[-1:], *self._closing) if row["kind"] == "check"]
        if self._start and not any(row.get("at_start") for row in (*checks, *self.finals)):
            return self._start.row
        choices = [self._latest([row]) for row in checks]
        if self.final and not self._broken_limits(self.final):
            choices.append(self._latest(self.finals))
        chosen = min(filter(None, choices), key=lambda m: m.outcomes[0] + m.errors[0], default=None)
        if chosen and sum(row["kind"] not in COPIED for row in self._rows) > 1:
            return chosen.row
        own = [row for row in self._searched if row["kind"] not in COPIED]
        return None if self._start else best_trial(own, self.judge.goal)

    def _has_failed(self) -> bool:
        """Whether the last repeat failed, in a search that does not fail now and then."""
        return any(not row["ok"] and self.judge.contradicts(row) for row in self.finals[-1:])

    def _has_jumped(self) -> bool:
        """Whether the last repeat is far worse than the others, which their mean would hide."""
        if len(self.worked) < 2:
            return False
        before, last = self.judge.mean(self.worked[:-1]), self.judge.mean(self.worked[-1:])
        noise = before.errors[0] * math.sqrt(len(self.worked))
        return self.judge.is_worse(last.outcomes[0], before.outcomes[0], noise)

    def _is_stale(self, final: Mean) -> bool:
        """Whether a drift should by now have made the cost worse than the repeats' mean."""
        (now, doubt), loss = self.hindsight.predicted(final.row), final.outcomes[0]
        is_clear = now - loss > math.hypot(doubt, final.errors[0])
        return self.hindsight.drifts and is_clear and self.judge.is_worse(now, loss)

    def _has_trend(self) -> bool:
        """Whether the repeats move steadily enough for their mean to be out of date."""
        if len(self.worked) < 3:
            return False
        losses = np.array([self.judge.goal.read(row)[0, 0] for row in self.worked])
        times = np.arange(len(losses)) - (len(losses) - 1) / 2
        slope, mean = times @ losses / (times @ times), losses.mean()
        noise = max(
            np.std(losses - slope * times, ddof=2), self.judge.mean(self.worked[:1]).errors[0]
        )
        error = noise * times[-1] / math.hypot(*times)
        return self.judge.is_worse(mean + abs(slope) * times[-1], mean, error)

    def _latest(self, rows: Sequence[Row]) -> Mean | None:
        return self.judge.mean(rows[-1:]) if rows and is_feasible(rows[-1]) else None

    def _broken_limits(self, mean: Mean) -> list[str]:
        goal = self.judge.goal
        broken = goal.excess(mean.outcomes) > SIGMAS * mean.errors[len(goal.objectives) :]
        return [name for name, is_broken in zip(goal.limits, broken, strict=True) if is_broken]

    @cached_property
    def hindsight(self) -> Judge:
        """Knows the closing trials too."""
        return Judge(self.judge.space, self.judge.goal, self._rows)

    @cached_property
    def _emptiness(self) -> str:
        """Why the trials do not show that the parameters matter, if they do not."""
        if self._target is not None and not self.misses_target():
            return ""
        judge = self.hindsight
        worked, costs = judge.trials[judge.trials.ok], judge.belief.costs if judge.belief else []
        if len(worked) >= FEW_TRIALS:
            return "" if any(model.depends_on_position() for model in costs) else _NOISE
        if not np.ptp(worked.positions, axis=0).any():
            return ""  # Nothing was compared, so nothing is claimed but this point's cost.
        if not np.ptp(worked.outcomes, axis=0).any():
            return _NOISE
        each = [worked.of(column) for column in range(len(judge.goal.objectives))]
        if min(map(_chance_of_noise, each)) <= CHANCE:
            return ""
        if worked.errors.all():
            return _NOISE
        return "" if any(model.depends_on_position() for model in costs) else _TOO_FEW


def _chance_of_noise(worked: Trials) -> float:
    """That noise scatters losses so much, going by their stated errors or else by the repeats."""
    losses, count = worked.losses, len(worked)
    if worked.errors.all():
        pulls = (losses - np.average(losses, weights=worked.errors**-2)) / worked.errors
        return chdtrc(count - 1, pulls @ pulls)
    _, groups, sizes = np.unique(worked.positions, axis=0, return_inverse=True, return_counts=True)
    means = (np.bincount(groups, losses) / sizes)[groups]
    between, within = len(sizes) - 1, count - len(sizes)
    if not (within and means.var()):
        return 1.0
    with np.errstate(divide="ignore"):
        return fdtrc(between, within, means.var() / between / ((losses - means).var() / within))


def split_closing(rows: Sequence[Row]) -> tuple[Sequence[Row], Sequence[Row]]:
    """The trials before the last round of final measurements, and those from there on."""
    first = len(rows)
    for index in reversed(range(len(rows))):
        if rows[index]["kind"] not in ("final", "check"):
            break
        first = index if rows[index]["kind"] == "final" else first
    return rows[:first], rows[first:]


def is_feasible(row: Row) -> bool:
    """Whether a trial gave a cost, within the bounds and the limits."""
    return bool(row.get("feasible", row["ok"]))


def best_trial(rows: Sequence[Row], goal: Goal) -> Row | None:
    """The best trial of this optimisation, ranked with its uncertainty held against it."""
    return min(
        (row for row in rows if is_feasible(row) and row["trial"]),
        key=lambda row: goal.signs[0] * row["cost"] + max(0.0, row["uncertainty"]),
        default=None,
    )


def settings_of(space: Space, row: Row) -> Point:
    """The settings that a trial asked for."""
    return space.point_of(space.values_of(row))


def _read_back(space: Space, row: Row) -> Point:
    read = {name: row.get(READBACK + name, math.nan) for name in space.names}
    asked = settings_of(space, row)
    return {k: v if math.isfinite(v) and v != asked[k] else asked[k] for k, v in read.items()}


def _measured(space: Space, rows: Sequence[Row]) -> dict[str, float]:
    """The means of the other quantities, and the errors of those means."""
    ours = {*TRIAL_FIELDS, "time", "seq_num", *space.names, *(READBACK + k for k in space.names)}
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0] if name not in ours}
    columns = {name: each for name, each in columns.items() if np.isfinite(each).all()}
    means = {name: float(each.mean()) for name, each in columns.items()}
    for name, each in columns.items():
        if error := described_by_name(name, columns)["error"]:
            scatter = each.std(ddof=1) if len(rows) > 1 else 0.0
            means[error] = float(max(means[error], scatter)) / math.sqrt(len(rows))
    return means


def front_of(space: Space, goal: Goal, rows: Sequence[Row]) -> dict[str, tuple[float, ...]]:
    """The trials on the front of two objectives, as a column for each and for each parameter."""
    feasible = [row for row in rows if is_feasible(row)] if goal.has_front else []
    if not feasible:
        return {}
    on_front = front_rows(np.array([goal.read(row)[0, :2] for row in feasible]))
    names = [*goal.objectives, *space.names]
    return {name: tuple(float(feasible[index][name]) for index in on_front) for name in names}


def _drift(made: Sequence[Row]) -> tuple[float, float]:
    worked = [row for row in made if row["ok"]]
    revisits = [row for row in worked if row["kind"] == "reference"]
    if not revisits:
        return math.nan, math.nan
    first, last = next(filter(is_feasible, worked), worked[0]), revisits[-1]
    return last["cost"] - first["cost"], math.hypot(first["uncertainty"], last["uncertainty"])
