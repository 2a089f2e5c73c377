"""Recording a series' table and curves, its own or those of a run that it resumes."""

import logging
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from bluesky.utils import MsgGenerator

from ...models.results import Field
from ..declaring.run import Run
from ..stubs.earlier import EarlierRun
from .table import Table, beside, has_answer, rows_in

log = logging.getLogger(__name__)

_MOST_HINTED, _MOST_HELD_BACK = 6, 20


class Recorder:
    """Fills the streams `primary` and `curves`, and the table that gives the result.

    A stream's fields are fixed by its first row. So points that give no answer are held back
    until one shows what the fields are.
    """

    def __init__(self, table: Table, run: Run, show: list[str]) -> None:
        self._table, self._run, self._show = table, run, show
        self._held: list[dict[str, Any]] = []

    def record(
        self, row: dict[str, Any], fields: dict[str, Field], curve: dict[str, Field]
    ) -> MsgGenerator[None]:
        """Add a point, given where it was, and the fields of its result and of its curve."""
        run, fields = self._run, beside(row, fields)
        self._held.append(row | {name: each.value for name, each in fields.items()})
        for stream, described in (("primary", fields), ("curves", curve)):
            run.descriptions[stream] = {name: f.description for name, f in described.items()}
        if curve:
            yield from self._record_curves(row["point"], curve["x"].value, curve["y"].value)
        if len(self._table) or has_answer(fields) or len(self._held) >= _MOST_HELD_BACK:
            yield from self.flush()
        else:
            log.warning("point %d is not ok: %s", row["point"], fields["reason"].value)

    def take_over(self, earlier: EarlierRun) -> MsgGenerator[float]:
        """Record an earlier run's points again, and give the time since the first one began."""
        self._run.descriptions |= earlier.descriptions
        rows = rows_in(earlier.streams.get("primary", {}))
        if curves := earlier.streams.get("curves"):
            finished = curves["point"] <= len(rows)
            yield from self._record_curves(*(curves[k][finished] for k in ("point", "x", "y")))
        self._held += rows
        yield from self.flush()
        since_s = time.time() - earlier.settings.get("began", earlier.start["time"])
        # Simulated time runs ahead of the calendar's.
        return max(since_s, rows[-1]["elapsed_s"] if rows else 0.0)

    def flush(self) -> MsgGenerator[None]:
        """Record the rows that are held back."""
        run, held = self._run, self._held
        if held and not len(self._table):
            run.hinted += self._hinted(run.descriptions["primary"], held)
        while held:
            row = self._table.add(held[0], like=held[-1])
            further = {k: v for k, v in held.pop(0).items() if v == v and v != row.get(k)}
            # A stop that comes now is raised only once the row is saved.
            yield from run.record("primary", **row)
            for name, value in further.items():
                yield from run.record("further", point=row["point"], name=name, value=str(value))

    def _hinted(self, keys: Mapping[str, Any], rows: list[dict[str, Any]]) -> list[str]:
        """The numbers that were asked for; or else those worth showing, first those with errors."""
        numbers = [name for name in keys if not isinstance(rows[-1].get(name, ""), str)]
        wanted = [
            name
            for name in numbers
            if name in self._show
            or (keys[name].get("show") and keys[name]["part_of"] in self._show)
        ]
        if self._show and not wanted:
            log.warning("There is no %s to show, only %s.", self._show[0], ", ".join(numbers))
        usual = [name for name in numbers if keys[name].get("show")]
        wanted = wanted or sorted(usual, key=lambda name: not keys[name]["error"])
        given = [name for name in wanted if any(np.isfinite(row.get(name, np.nan)) for row in rows)]
        return (given or wanted)[:_MOST_HINTED]

    def _record_curves(self, point: Any, x: np.ndarray, y: np.ndarray) -> MsgGenerator[None]:
        now_s = np.full(len(x), self._run.rig.clock.now_s())
        yield from self._run.record_rows("curves", now_s, point=point, x=x, y=y)
