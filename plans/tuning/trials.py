"""Making one trial after another: moving, measuring, recording, and keeping to the budgets."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bluesky import plan_stubs as bps
from bluesky.protocols import Readable
from bluesky.utils import FailedStatus, MsgGenerator

from ...devices.errors import InstrumentError
from ...devices.instrument import Setting
from ...models.optimise.goal import error_name
from ...models.optimise.space import Point
from ...models.optimise.trials import ticks_of
from ...models.optimise.verdict import READBACK, settings_of
from ...models.optimise.way import way
from ..declaring.run import Run
from ..stubs.moving import move
from .cost import Scorer, score
from .problem import Problem

Row = dict[str, Any]


@dataclass(frozen=True)
class Budget:
    """When to stop. Reference visits, checks and final measurements count as trials."""

    max_trials: int
    spent_trials: int
    max_lab_s: float
    tolerance: float | None
    target: float | None


class Trialist:
    """Makes the trials of one run, from the settings `origin` (those that could be read)."""

    def __init__(self, problem: Problem, budget: Budget, run: Run, origin: Point) -> None:
        self._problem, self._budget, self._run = problem, budget, run
        self.origin = origin if len(origin) == len(problem.space) else None
        self.rows: list[Row] = []
        #: The most by which a trial has outlasted its price.
        self.overrun_s = 0.0
        # Unknown at first, so that everything is set: a heater that is off still has a set-point.
        self._here: Point | None = None
        self._last_asked, self._warmed_up = origin, False
        self._trail = [origin]  # All the settings that were passed through.
        self._scorer = Scorer(problem.cost, problem.goal, run)
        named = [name for name in problem.goal.names if name != "cost"]
        self._measured = [*problem.cost.extras, *named, *map(error_name, named)]
        self._measured += [READBACK + name for name in problem.movables]

    @property
    def count(self) -> int:
        """How many trials have been made, those of a resumed run included."""
        return int(self.rows[-1]["trial"]) if self.rows else 0

    @property
    def time_left_s(self) -> float:
        """Of the budget."""
        return self._budget.max_lab_s - self._run.lab_time_s

    def make(
        self, point: Point, kind: str, at_start: bool, to_beat: float | None = None
    ) -> MsgGenerator[None]:
        """Move, measure and record. The cost may end early if it will not reach `to_beat`."""
        number, started_s, price_s = self.count + 1, self._run.lab_time_s, self.price_s(point)
        values = score(reason="no way that `allowed` permits leads there")
        if (yield from self.move(point)):
            read = yield from read_settings(self._problem.movables)
            values = yield from self._scorer.measure(number, to_beat, self._budget.max_lab_s)
            values |= {READBACK + name: value for name, value in read.items()}
        values["ticks"] = price_s / (self.price_s(point, point) or math.inf)
        yield from self.record(values | point | {"trial": number, "kind": kind}, at_start)
        # A run's first trial may include a warm-up, so it sets the pace only for want of a price.
        if self._warmed_up or not price_s:
            self.overrun_s = max(self.overrun_s, self._run.lab_time_s - started_s - price_s)
        self._warmed_up = True

    def record(self, values: Row, at_start: bool = False) -> MsgGenerator[None]:
        """Add a trial, which may be that of another run."""
        space, goal = self._problem.space, self._problem.goal
        row = {key: values[key] for key in ("trial", "kind", *space.names)}
        row |= {key: values[key] for key in ("cost", "uncertainty", "reason")}
        row |= {key: values.get(key, math.nan) for key in self._measured}
        row |= {goal.names[0]: row["cost"], error_name(goal.names[0]): row["uncertainty"]}
        row["ok"] = math.isfinite(row["cost"])
        is_within = space.admits(row) and (goal.excess(goal.read(row)[0]) <= 0).all()
        row |= {"feasible": bool(row["ok"] and is_within), "at_start": at_start}
        row["ticks"] = ticks_of(values)
        # A stop that arrives while recording is raised only after the event has been saved.
        self.rows.append(row)
        yield from self._run.record("primary", **row)

    def move(self, point: Point) -> MsgGenerator[bool]:
        """Go to a point, by steps that are allowed and small enough, if there are any."""
        space, movables = self._problem.space, self._problem.movables
        for step in (steps := self._way_to(point)):
            here, self._here = self._here or {}, None  # unknown, if the move is interrupted
            changed = [name for name in space.names if here.get(name) != step[name]]
            try:
                yield from move(*((movables[name], step[name]) for name in changed))
            except Exception:
                self._last_asked = self._last_asked | (yield from read_settings(movables))
                raise
            self._here = self._last_asked = {name: step[name] for name in space.names}
            self._trail.append(self._here)
        yield from bps.checkpoint()
        return bool(steps)

    def step_back(self) -> MsgGenerator[None]:
        """After a mishap, return by steps. Unstaging makes the last one for a rig's settings."""
        if not self.origin:
            return
        movables = self._problem.movables
        path = self._way_to(self.origin)[:-1]
        own = [
            (each, self.origin[k]) for k, each in movables.items() if not isinstance(each, Setting)
        ]
        with contextlib.suppress(InstrumentError, OSError, FailedStatus):
            for step in path:
                yield from move(*((each, step[name]) for name, each in movables.items()))
            yield from move(*own)

    def _way_to(self, point: Point) -> list[Point]:
        """If no other is found to a point that was visited, the way by which it was left."""
        back = self._trail[::-1]
        steps = way(self._problem.space, point | self._last_asked, point)
        return steps or (back[: back.index(point) + 1] if point in back else [])

    def price_s(self, there: Mapping[str, Any], here: Mapping[str, Any] | None = None) -> float:
        """How long a trial should take, by default from where the rig is."""
        if self._problem.lab_seconds is None:
            return 0.0
        ends = here or self._here or self.origin or there, there
        return self._problem.lab_seconds(*(settings_of(self._problem.space, each) for each in ends))


def read_settings(movables: Mapping[str, Any]) -> MsgGenerator[dict[str, float]]:
    """The present values, of those that have one: a heater that is off has none."""
    values = {}
    for name, movable in movables.items():
        for _ in range(2):  # A pause that lands on a read loses its answer.
            if isinstance(movable, Readable) and math.isnan(values.get(name, math.nan)):
                values[name] = float((yield from bps.rd(movable, default_value=math.nan)))
    return {name: value for name, value in values.items() if math.isfinite(value)}
