"""Closed-loop tuning of a rig, or of any Movables."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from bluesky.protocols import Movable, Readable
from bluesky.utils import MsgGenerator
from gest_api import Generator

from ...devices.detector import Detector
from ...devices.instrument import Instrument, Setting
from ...devices.rig import NoRig, Rig
from ...models.optimise import Optimisation, Optimiser, make_optimiser
from ...models.optimise.space import Point
from ...models.optimise.verdict import settings_of
from ...models.units import units_of
from ..argument_types import Interval, RunName
from ..declaring.arguments import check_count
from ..declaring.declarations import Streams
from ..declaring.measurement import begin, measurement
from ..stubs.earlier import rows_of
from ..stubs.moving import move
from .history import FORMAT, History, read_history, result_of
from .loop import Loop
from .problem import Problem
from .trials import Budget, read_settings

MAX_TRIALS = 100_000
_STOPPED_TWICE = "it was stopped before its final trial, so the settings were put back"


def _analyse(streams: Streams, optimisation: Mapping[str, Any]) -> Optimisation:
    stopped_by = str(streams.get("result", {}).get("stopped_by", ["an interruption"])[-1])
    return result_of(optimisation, rows_of(streams["primary"]), stopped_by)


@measurement(_analyse, "OptimisationPlot")
def optimise(
    rig: Rig | None = None,
    method: str | Generator = "gp",
    *,
    cost: str | Detector | Readable | Callable | None = None,
    parameters: int | list[str | Setting | Movable] | None = None,
    bounds: dict | None = None,
    maximise: bool | None = None,
    constraints: dict | None = None,
    objectives: dict | None = None,
    allowed: Callable | None = None,
    max_step: dict | None = None,
    starts: int | dict | list | None = None,
    scheme: int | None = None,
    follow: bool = False,
    target: float | None = None,
    max_trials: int = 250,
    max_lab_s: float | None = None,
    tolerance: float | None = 0.01,
    duration_s: float | None = None,
    band_hz: Interval | None = None,
    lab_seconds: Callable | None = None,
    resume: RunName | None = None,
    warm_start: RunName | list[RunName] | None = None,
    seed: int | None = None,
    md: dict | None = None,
) -> MsgGenerator[Optimisation]:
    """Search for the best settings, measure them again, and leave the rig there.

    To finish early at the best point so far, press Ctrl-C and call `RE.stop()`.

    Parameters
    ----------
    rig
        The OPM or the NV rig; None to tune only your own devices.
    method
        "gp" (Gaussian process, which needs the least time), "ga", "de", "gradient", "de+gp" (a
        Gaussian process seeded by DE), or any gest-api generator, such as one of Xopt's.
    cost
        OPM: "c2" (noise floor, the default) or "c1" (slope). NV: "sensitivity". Or a detector,
        or a plan stub or function with no arguments that returns a cost, (cost, uncertainty), or
        a dict of `cost`, `uncertainty` and other measured quantities.
    parameters
        A list of Movables and names of the rig's settings, or 3 or 5 for the OPM's first so
        many. By default all of the rig's.
    bounds
        By parameter name, (low, high) or a dict of `low`, `high` and perhaps `log` and `integer`.
        Positive bounds that span two decades are logarithmic. The rig's own have defaults.
    maximise
        Whether a higher cost is better. The rigs' own costs know; yours are minimised.
    constraints
        (low, high) by the name of a quantity that the cost measures, either of them None.
    objectives
        One or two such names in place of the cost, each with "minimise" or "maximise". With two,
        the result has their `front`, and the rig is left at a compromise on it.
    allowed
        `allowed(settings)` says whether a combination of parameters may be tried.
    max_step
        By parameter name, the largest change to make at once. Longer moves are made in steps.
    starts
        Settings to try after the present ones: a dict, a list of them, or a number of random ones.
    scheme
        1 to 4, for that scheme of Dawson et al. (2023) on the OPM. It sets the cost, the
        parameters and what is held, starts at random, and puts the rig back at the end.
    follow
        Whether to stay beside the optimum and follow its drift, until a budget ends.
    target
        Stop as soon as the cost is this good. The result is not ok if it falls short.
    max_trials, max_lab_s
        Budgets, which include the visits to the reference point and the final measurements.
    tolerance
        Stop once less than this share of the cost is left to gain; None uses up the budget.
    duration_s
        The OPM's longest noise record: by default 20 s for "c2", and 3 s for "c1".
    band_hz
        The band of the OPM's noise floor, by default 5 to 20 Hz. A trial whose modulation is too
        slow for it fails.
    lab_seconds
        `lab_seconds(current, proposed)` gives a trial's seconds from two dicts of settings, so
        that "gp" avoids slow moves. The OPM has its own.
    resume
        An interrupted optimisation (scan id, -1 or uid) to carry on. Arguments left at their
        defaults are taken from it, but your own devices and functions must be given again.
    warm_start
        One or a list of earlier optimisations whose trials are learnt from at no charge.
    seed
        Makes the search repeat.
    md
        Metadata for the run.

    Returns
    -------
    Optimisation
    """
    args = {name: value for name, value in locals().items() if name != "md"}
    resumed = None if resume is None else (yield from read_history(resume))
    if resumed:
        args = _inherited(args, resumed)
    problem, rig = Problem(rig, args), rig or NoRig()
    held = (yield from read_settings(problem.others)) | problem.holding
    described = _described(problem, args, held, resumed)
    copied = yield from _copied_trials(resumed, warm_start, described, rig)
    budget = _budget(args, described["spent_s"], copied)
    optimiser = _optimiser(problem, args, described, len(copied))
    is_study = args["scheme"] is not None
    starts = int(is_study and not resumed) if starts is None else starts
    first_points = _starts(optimiser, starts, budget)
    stepped = {name: problem.movables[name] for name in args["max_step"] or ()}
    if blind := set(stepped) - set((yield from read_settings(stepped))):
        raise ValueError(f"max_step needs the present value of {blind}, which cannot be read")
    total = budget.max_trials + sum(not row["trial"] for row in copied)
    run = yield from begin(
        rig,
        x="trial",
        y="cost",
        settings={"optimisation": described, "num_points": total},
        units=dict.fromkeys(("cost", "uncertainty"), described["cost_units"]),
        prepare=move(*((problem.others[name], value) for name, value in problem.holding.items())),
        stage=problem.devices,
        result=lambda: replace(result(), ok=False, reason=_STOPPED_TWICE, left_at={}),
        arguments=args | {"method": described["method"]},
        notes=resumed.notes if resumed else None,
    )
    origin = yield from read_settings(problem.movables)
    loop = Loop(problem, optimiser, budget, run, origin, first_points, is_study)

    def result() -> Optimisation:
        return result_of(described, loop.rows, loop.stopped_by)

    try:
        stays = yield from loop.optimise(copied)
    except Exception:
        yield from loop.trialist.step_back()
        raise
    finally:
        optimiser.finalize()
    if stays:
        run.keep(*(device for device in problem.devices if isinstance(device, Instrument)))
    return result()


def _inherited(args: dict[str, Any], resumed: History) -> dict[str, Any]:
    """The arguments, with those left at their defaults taken from the interrupted run."""
    defaults = inspect.signature(optimise).parameters
    earlier = resumed.settings
    if earlier.get("allowed") and not args["allowed"]:
        raise ValueError("the run to resume had a rule `allowed`, so give that again")
    names = set(earlier) & set(args) - {"rig", "lab_seconds", "resume", "warm_start", "starts"}
    return args | {name: earlier[name] for name in names if args[name] == defaults[name].default}


def _optimiser(
    problem: Problem, args: Mapping[str, Any], described: Mapping[str, Any], copied: int
) -> Optimiser:
    # Carrying on with the very same seed would repeat the opening trials.
    seed = None if args["seed"] is None else args["seed"] + copied
    wanted = {key: described[key] for key in ("bounds", "maximise", "constraints", "objectives")}
    rules = {key: args[key] for key in ("allowed", "follow")}
    return make_optimiser(
        args["method"], seed=seed, lab_seconds=problem.lab_seconds, **wanted, **rules
    )


def _starts(optimiser: Optimiser, starts: Any, budget: Budget) -> list[Point]:
    if isinstance(starts, int) and 0 <= starts <= budget.max_trials:
        return [optimiser.random_point() for _ in range(starts)]
    points: Any = starts if isinstance(starts, list | tuple) else [starts]
    space = optimiser.space
    for point in points:
        if not (isinstance(point, Mapping) and set(point) == set(space.names)):
            wanted = f"a number up to max_trials, or dicts of {space.names}"
            raise ValueError(f"starts must be {wanted}, not {point!r}")
        if not space.admits(point):
            raise ValueError(f"the start {point} is outside the bounds, or not allowed")
    return [settings_of(space, point) for point in points]


def _described(
    problem: Problem, args: Mapping[str, Any], held: dict[str, float], resumed: History | None
) -> dict[str, Any]:
    """What plots, re-analysis and later runs need to know, for the start document."""
    method, goal, space = args["method"], problem.goal, problem.space
    cost_name = problem.cost.name if goal.names[0] == "cost" else goal.names[0]
    return {
        "format": FORMAT,
        "method": method if isinstance(method, str) else type(method).__name__,
        "cost": cost_name,
        "cost_units": units_of(cost_name),
        "maximise": goal.maximise,
        **goal.stored(),
        "target": args["target"],
        "scheme": args["scheme"],
        "bounds": {name: each.stored() for name, each in space.ranges.items()},
        "units": {name: units_of(name) for name in space.names},
        "held": held,
        "band_hz": args["band_hz"],
        "max_trials": args["max_trials"],
        "spent_s": resumed.spent_s if resumed else 0.0,
    }


def _copied_trials(
    resumed: History | None, warm_start: Any, described: Mapping[str, Any], rig: Rig
) -> MsgGenerator[list[dict[str, Any]]]:
    rows = []
    listed = isinstance(warm_start, list | tuple)
    for run in warm_start if listed else [warm_start] * (warm_start is not None):
        history = yield from read_history(run)
        history.check_comparable(described, rig.simulated)
        rows += history.as_earlier()
    if resumed:
        resumed.check_comparable(described, rig.simulated)
        rows += resumed.as_resumed()
    return rows


def _budget(args: Mapping[str, Any], spent_s: float, copied: list[dict[str, Any]]) -> Budget:
    max_trials, max_lab_s, tolerance = args["max_trials"], args["max_lab_s"], args["tolerance"]
    check_count("max_trials", max_trials, MAX_TRIALS)
    made, target = max((int(row["trial"]) for row in copied), default=0), args["target"]
    if max_trials <= max(made, 1):
        raise ValueError(f"max_trials must be above {made or 1}, to leave room for the final trial")
    if not (max_lab_s is None or max_lab_s > spent_s):
        raise ValueError(f"max_lab_s must be above {spent_s:g}, not {max_lab_s}")
    if not (tolerance is None or 0 <= tolerance < 1):
        raise ValueError(f"tolerance must be None or from 0 to below 1, not {tolerance}")
    if target is not None and (args["follow"] or not math.isfinite(target)):
        raise ValueError(f"target must be finite, and does not go with follow; it is {target}")
    return Budget(max_trials, made, (max_lab_s or math.inf) - spent_s, tolerance, target)
