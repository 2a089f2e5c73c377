"""The plan that runs any measurement over a grid of settings, or repeats it in time."""

import inspect
import itertools
import math
import re
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, get_args

import numpy as np
from bluesky.preprocessors import finalize_wrapper
from bluesky.protocols import Stageable
from bluesky.utils import MsgGenerator, root_ancestor

from ...devices.instrument import Procedure
from ...devices.rig import NoRig, Rig
from ...models.results import name_patterns
from ..argument_types import RunName
from ..declaring import measurement as declaring
from ..declaring.arguments import check_count, plain
from ..declaring.declarations import declarations
from ..stubs.earlier import read_run
from ..stubs.moving import move, perform
from .analysis import analyse_series
from .grid import MOST_POINTS, Axis, axes_of, read_back
from .points import Point
from .recorder import Recorder
from .table import Series, Table


@declaring.measurement(analyse_series, "SeriesPlot")
def series(
    rig: Rig | None,
    measurement: Callable | str,
    over: dict | list | None = None,
    arguments: dict | None = None,
    *,
    repeats: int | None = 1,
    every_s: float = 0.0,
    show: str | list[str] | None = None,
    resume: RunName | None = None,
    md: dict | None = None,
) -> MsgGenerator[Series]:
    """Run a measurement at each value of a setting, over a grid, or again and again.

    The stream `primary` has a row for each point, with the result's numbers. To finish early,
    press Ctrl-C and call `RE.stop()`. The rig's settings are put back at the end.

    Parameters
    ----------
    rig
        The rig to measure with, or None for a function that uses only devices of your own.
    measurement
        A measurement such as `raster_odmr`, or its name. Any other function serves too, if it
        takes the rig and returns a result, a dict of numbers or a number.
    over
        The values of each thing to vary, as a dict or a list of pairs: `{"power_dbm": [-20, -10]}`.
        That is an argument of the measurement, a Movable, or the name of one of the rig's, such as
        "coils.z". Several make a grid, in which the last changes fastest.
    arguments
        The measurement's other arguments.
    repeats
        How many times to go through the grid; None goes on until stopped.
    every_s
        The time from the start of one repeat to that of the next, if it takes less.
    show
        The columns to plot; by default the result's first few.
    resume
        The scan id, index or uid of a series that was cut short, when added to the same call.
        Its points are taken over, and the others measured.
    md
        Metadata for the run.

    Returns
    -------
    Series
        Its `table` is a DataFrame.
    """
    plan, kind = _plan(measurement)
    rig = rig or NoRig()
    axes, given = axes_of(over, rig, plan), dict(arguments or {})
    if repeats is not None:
        check_count("repeats", repeats, MOST_POINTS)
    if not 0 <= every_s < math.inf:
        raise ValueError(f"every_s must be a time from zero up, not {every_s!r}")
    _check_calls(rig, plan, axes, given)
    _check_shown(plan, show := [show] if isinstance(show, str) else show or [])
    varied = [axis.device for axis in axes]
    described = {
        "kind": kind,
        "names": [axis.name for axis in axes],
        "axes": [axis.column for axis in axes],
        "columns": [name for axis in axes for name in (axis.name, axis.column)],
        "values": [axis.cells for axis in axes],
        "arguments": plain(getattr(plan, "keywords", {}) | given),
        "show": show,
    }
    held = {each.name: each.get() for each in rig.conditions if each not in varied}
    settings: dict[str, Any] = {"series": described, "held": held, "prints_rows": True}
    if repeats:
        settings["num_points"] = repeats * math.prod(len(axis.values) for axis in axes)
    earlier = None
    if resume is not None:
        earlier = yield from read_run(resume, "series", "primary", "curves")
        now = described | {"held": held, "simulated": rig.simulated}
        earlier.check_same(earlier.settings["series"], now, "kind", "names", "values", "arguments")
        settings["resumed"] = earlier.start["uid"]
        settings["began"] = earlier.settings.get("began", earlier.start["time"])
    table = Table(described)
    roots = dict.fromkeys(root_ancestor(each) for each in varied if each is not None)
    run = yield from declaring.begin(
        rig,
        x=described["axes"] or "elapsed_s",
        settings=settings,
        stage=[each for each in roots if isinstance(each, Stageable)],
        result=table.result,
        arguments={"measurement": kind, "arguments": given, "repeats": repeats, "every_s": every_s},
        notes=earlier and earlier.notes,
    )
    recorder = Recorder(table, run, show)
    before_s = (yield from recorder.take_over(earlier)) if earlier else 0.0
    wait = Procedure[float, None](
        rig.name, rig.clock, lambda s: rig.clock.sleep(max(s - run.lab_time_s, 0))
    )

    def take_points() -> MsgGenerator[None]:
        due_s, shape = 0.0, [len(axis.values) for axis in axes]
        for index in itertools.islice(itertools.count(), len(table), settings.get("num_points")):
            repeat, place = divmod(index, math.prod(shape))
            if not place:
                due_s = max(due_s, run.lab_time_s)
                yield from perform(wait, due_s)
                due_s += every_s
            chosen = list(zip(axes, np.unravel_index(place, shape), strict=True))
            yield from move(*((a.device, a.values[i]) for a, i in chosen if a.device is not None))
            row = {"point": index + 1, "repeat": repeat + 1, "elapsed_s": before_s + run.lab_time_s}
            row |= {axis.column: axis.cells[i] for axis, i in chosen}
            row |= yield from read_back(axes)
            keywords = given | {a.argument: a.values[i] for a, i in chosen if a.argument}
            point = Point(index + 1, axes)
            fields = yield from point.take(partial(plan, rig, **keywords), row)
            yield from recorder.record(row, fields, point.curve())

    yield from finalize_wrapper(take_points(), recorder.flush)
    return (yield from run.finish())


def _plan(measurement: Callable | str) -> tuple[Callable[..., Any], str]:
    """The function that takes a point, and its name."""
    if isinstance(measurement, str):
        known = {kind: each.plan for kind, each in declarations().items() if each.plan}
        if measurement not in known:
            raise ValueError(f"there is no measurement {measurement!r}, only {', '.join(known)}")
        measurement = known[measurement]
    name = getattr(getattr(measurement, "func", measurement), "__name__", "measurement")
    if name == "series":
        raise ValueError("a series cannot hold a series: give `over` several things, or `repeats`")
    return measurement, name


def _check_calls(rig: Rig, plan: Callable[..., Any], axes: list[Axis], given: dict) -> None:
    """Have a declared measurement check the arguments of every point, before the first."""
    axes = [axis for axis in axes if axis.argument]
    if twice := [axis.argument for axis in axes if axis.argument in given]:
        raise ValueError(f"{twice[0]} is in both `over` and `arguments`")
    is_declared = any(each.plan is getattr(plan, "func", plan) for each in declarations().values())
    for values in itertools.product(*(axis.values for axis in axes)):
        keywords = given | dict(zip((axis.argument for axis in axes), values, strict=True))
        if not is_declared:
            inspect.signature(plan).bind(rig, **keywords)
            return
        with closing(plan(rig, **keywords)) as steps:
            next(iter(steps))  # Its checks come before its first message, which nothing obeys.


def _check_shown(plan: Callable[..., Any], show: list[str]) -> None:
    """Only a plan that declares its result can be checked before it has given one."""
    for kind in get_args(inspect.signature(plan).return_annotation)[-1:]:
        known = name_patterns(kind)
        for name in show if known else ():
            if not any(re.fullmatch(each, name.removeprefix("result_")) for each in known.values()):
                raise ValueError(f"there is no {name} to show, only {', '.join(known)}")
