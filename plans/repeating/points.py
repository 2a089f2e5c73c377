"""Taking one point of a series."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from typing import Any, cast

import numpy as np
from bluesky.preprocessors import msg_mutator
from bluesky.utils import Msg, MsgGenerator

from ...devices.instrument import Setting
from ...models.results import Field, described_by_name, fields_of
from ..declaring.run import Columns, Run
from ..declaring.streams import Stream, Surroundings
from ..stubs.own import outcome_of
from .grid import Axis
from .table import result_fields

#: The field that says which point a raw row belongs to.
TAG = "series_point"
_MOST_IN_A_CURVE = 1000


class Point:
    """Runs a measurement within the series' run, and gathers its numbers and its main curve."""

    def __init__(self, number: int, axes: Iterable[Axis]) -> None:
        self._number = number
        self._axes = [axis for axis in axes if isinstance(axis.device, Setting)]
        self._in_force: dict[str, float] = {}
        self._run: Run | None = None
        self._names: list[str] = []
        self._blocks: list[list[Any]] = []
        self._result: Any = None

    def take(
        self, plan: Callable[[], Any], row: Mapping[str, Any]
    ) -> MsgGenerator[dict[str, Field]]:
        """The fields of the plan's result, if it kept to the settings in `row`."""
        self._result = cast(Any, (yield from msg_mutator(outcome_of(plan), self._join)))
        for axis in self._axes:
            asked, span = row[axis.name], np.ptp(axis.cells) or 0.1 * np.ptp(axis.device.limits)
            # Wherever a measurement puts it, that is half the span from one end. Read-backs wander.
            if abs((used := self._in_force.get(axis.name, asked)) - asked) > 0.4 * span:
                raise ValueError(
                    f"a series cannot vary {axis.name}, since its measurement sets that itself: "
                    f"it was {asked:g} before the point, and {used:g} at its end"
                )
        return result_fields(self._result, self._units)

    def curve(self) -> dict[str, Field]:
        """`x` and `y`: a spectrum in the result, or else the mean of what was scanned, if any."""
        fields = fields_of(self._result, self._units) if is_dataclass(self._result) else {}
        for y in fields.values():
            if x := fields.get(y.description.get("against", "")):
                return _thinned(x, y)
        if not self._blocks:
            return {}
        x_values, y_values = map(np.concatenate, zip(*self._blocks, strict=True))
        distinct, index = np.unique(x_values, return_inverse=True)
        means = np.bincount(index, y_values) / np.bincount(index)
        keys = [described_by_name(name, ()) for name in self._names]
        keys[1]["units"] = self._units.get(self._names[1], keys[1]["units"])
        return _thinned(Field(distinct, keys[0]), Field(means, keys[1]))

    @property
    def _units(self) -> Mapping[str, str]:
        return self._run.units if self._run else {}

    def _join(self, msg: Msg) -> Msg:
        if isinstance(msg.obj, Surroundings):
            run, hints = msg.obj.run, msg.obj.start.get("hints", {})
            run.tags[TAG] = self._number
            if self._run is None:
                self._run = run
                is_scan = len(hints.get("dimensions", ())) == 1 and run.hinted[0] != "lab_time_s"
                if is_scan and len(run.hinted) > 1:
                    self._names = list(run.hinted[:2])
                    run.listeners.append(self._gather)
        elif isinstance(msg.obj, Stream) and "_result" in msg.obj.name:  # Before it puts them back.
            self._in_force = {axis.name: axis.device.get() for axis in self._axes}
        return msg

    def _gather(self, stream: str, block: Columns) -> None:
        if self._run and stream == self._run.primary and block.keys() >= set(self._names):
            pair = [np.asarray(block[name]) for name in self._names]
            if all(each.ndim == 1 for each in pair):
                self._blocks.append(pair)


def _thinned(x: Field, y: Field) -> dict[str, Field]:
    firsts = np.unique(np.linspace(0, len(x.value), _MOST_IN_A_CURVE, endpoint=False, dtype=int))
    counts = np.diff(firsts, append=len(x.value))
    return {
        name: Field(np.add.reduceat(each.value, firsts) / counts, each.description)
        for name, each in (("x", x), ("y", y))
    }
