"""A cost, and measuring it so that neither a failure nor an overrun ends the optimisation."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from bluesky import plan_stubs as bps
from bluesky import preprocessors as bpp
from bluesky.protocols import Movable, Readable
from bluesky.utils import (
    FailedPause,
    Msg,
    MsgGenerator,
    RunEngineControlException,
    get_hinted_fields,
)

from ...devices.errors import InstrumentError
from ...models.optimise.goal import Goal, error_name
from ...models.optimise.space import LabSeconds
from ..declaring.run import Run
from ..opm.detectors import OpmDetector
from ..stubs.own import outcome_of

log = logging.getLogger(__name__)

#: What was measured, by name: the `cost` and its absolute `uncertainty`, any `reason` why there is
#: none, and other quantities, with errors under `<name>_uncertainty`. Those may be all there is.
Score = dict[str, Any]

# These say nothing about the settings tried: the user, an instrument or the disk has intervened.
_FATAL = (RunEngineControlException, FailedPause, InstrumentError, OSError)
# So many exceptions in a row are a fault in the measurement, not bad luck.
MAX_EXCEPTIONS = 5


def score(cost: float = math.nan, uncertainty: float = math.nan, reason: str = "") -> Score:
    """The part of a score that is about the cost."""
    return {"cost": cost, "uncertainty": uncertainty, "reason": reason}


@dataclass(frozen=True)
class Cost:
    """A figure of merit, and roughly how many `seconds` it takes to measure.

    `measure(run, trial, to_beat)` may cut short a trial that clearly will not beat that cost.
    `extras` names what else a rig's own cost measures, and `alias` is another name for it.
    """

    name: str
    measure: Callable[[Run, int, float | None], MsgGenerator[Score]]
    maximise: bool = False
    extras: tuple[str, ...] = ()
    stage: tuple[Any, ...] = ()
    seconds: float = 10.0
    alias: str = "cost"


@dataclass(frozen=True)
class Tunables:
    """What a rig offers for tuning. The first of its `costs` is the default."""

    movables: Mapping[str, Movable[Any]] = field(default_factory=dict)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    costs: dict[str, Cost] = field(default_factory=dict)
    stage: tuple[Any, ...] = ()
    moving_s: LabSeconds | None = None


def function_cost(function: Callable[[], Any]) -> Cost:
    """From a stub or plain function that returns a cost, a cost and its uncertainty, or a dict."""

    def measure(*_: object) -> MsgGenerator[Score]:
        return _score_of((yield from outcome_of(function)))

    return Cost(getattr(function, "__name__", type(function).__name__), measure)


def detector_cost(detector: Readable[Any]) -> Cost:
    """From a detector's one hinted field, or its only field. Its others may have limits.

    One of the OPM's figures has an error, a reason and a better direction too.
    """
    figure = detector if isinstance(detector, OpmDetector) else None

    def measure(*_: object) -> MsgGenerator[Score]:
        read = yield from outcome_of(lambda: bps.trigger_and_read([detector]))
        if figure:
            return score(*(read[name] for name in (*figure.fields[:2], f"{figure.name}_reason")))
        first, *others = get_hinted_fields(detector) or read
        return _score_of(read if others else read | {"cost": read[first]})

    name = figure.fields[0] if figure else detector.name
    return Cost(name, measure, bool(figure and figure.maximise), stage=(detector,))


def _score_of(outcome: Any) -> Score:
    """A dict may be M-LOOP's, with `uncer` and `bad`."""
    if not isinstance(outcome, Mapping):
        cost, uncertainty = outcome if isinstance(outcome, Iterable) else (outcome, math.nan)
        return score(math.nan if cost is None else float(cost), float(uncertainty))
    if outcome.get("bad"):
        return score(reason="the cost function marked it as bad")
    return {
        "uncertainty" if name == "uncer" else name: math.nan if value is None else float(value)
        for name, value in outcome.items()
        if value is None or (np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf")
    }


class OutOfTime(Exception):
    """Thrown into a measurement at its first checkpoint past the time budget."""


class Scorer:
    """Runs a cost's stub, trial after trial."""

    def __init__(self, cost: Cost, goal: Goal, run: Run) -> None:
        self._cost, self._goal, self._run = cost, goal, run
        self._recorded: list[str] = []
        self._deadline_s = math.inf
        self._exceptions = 0

    def measure(self, number: int, to_beat: float | None, deadline_s: float) -> MsgGenerator[Score]:
        """What was measured, with a `reason` and a cost of NaN if it failed."""
        self._deadline_s, names = deadline_s, self._goal.names
        found = yield from self._score(number, to_beat)
        values = {name: value for name, value in found.items() if name not in score()}
        if values and not self._cost.extras:
            self._recorded = self._recorded or list(values)  # A stream's fields are fixed.
            row = {name: values.get(name, math.nan) for name in self._recorded}
            yield from self._run.record("measured", **row | {"trial": number})
        for name in ("cost", self._cost.name, self._cost.alias) if "cost" in found else ():
            values = {
                name: found["cost"],
                error_name(name): found.get("uncertainty", math.nan),
            } | values
        has_failed, reason = not math.isfinite(found.get("cost", 0)), found.get("reason", "")
        if not has_failed and (missing := [name for name in names if name not in values]):
            raise ValueError(f"the cost must return a dict with {missing}, not only {[*values]}")
        if has_failed or math.isnan(self._goal.read(values)[0, 0]):
            wrong = [name for name in names[1:] if not math.isfinite(values.get(name, 0))]
            return values | score(reason=reason or f"{[*wrong, 'the cost'][0]} is not finite")
        return values | score(values[names[0]], values.get(error_name(names[0]), math.nan), reason)

    def _score(self, number: int, to_beat: float | None) -> MsgGenerator[Score]:
        stub = self._cost.measure(self._run, number, to_beat)
        try:
            found = cast(Score, (yield from bpp.plan_mutator(stub, self._watch)))
            if found.get("uncertainty", 0) < 0:
                raise ValueError(f"the cost's uncertainty is negative: {found['uncertainty']}")
        except OutOfTime:
            return score(reason="the time budget ran out")
        except _FATAL:
            raise
        except Exception as error:
            self._exceptions += 1
            if self._exceptions >= MAX_EXCEPTIONS:
                raise
            log.warning("trial %d failed: %r", number, error)
            return score(reason=repr(error))
        self._exceptions = 0
        return found

    def _watch(self, msg: Msg) -> tuple[MsgGenerator[None] | None, None]:
        if msg.command == "checkpoint" and self._run.lab_time_s > self._deadline_s:
            self._deadline_s = math.inf  # lets the stub clean up
            return _give_up(), None
        return None, None


def _give_up() -> MsgGenerator[None]:
    yield from bps.null()
    raise OutOfTime
