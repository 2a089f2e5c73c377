"""A run in print: its result, or for a stock plan its readings."""

import textwrap

from ..models.formatting import Line, duration, result_lines, with_error
from .follower import Columns, Row, RunFollower, ending, run_title
from .hints import hinted_fields
from .printing import say
from .views import declared_view

_TABLE_WIDTH, _LEAST_VALUE_WIDTH = 100, 40
_MOST_COLUMNS = 6
_ALL_ROWS_UP_TO = 30
_ROW_GAP_S = 1.0


def _heading(run: RunFollower) -> str:
    notes = ["simulated"] if run.start.get("simulated") else []
    if run.result.get("lab_time_s"):
        notes.append(f"{duration(run.result['lab_time_s'])} of lab time")
    return run_title(run.start) + (f" ({', '.join(notes)})" if notes else "")


def table_text(lines: list[Line]) -> str:
    """Names in one column, values and units in the other."""
    width = max(len(line.name) for line in lines)
    texts, room = [], max(_TABLE_WIDTH - width - 4, _LEAST_VALUE_WIDTH)
    for name, value, units in lines:
        unbroken = f"{value}\xa0{units}".replace(" ± ", "\xa0±\xa0")
        folded = f"\n{'':{width + 4}}".join(textwrap.wrap(unbroken, room))
        texts.append(f"  {name:{width}}  {folded}".replace("\xa0", " ").rstrip())
    return "\n".join(texts)


class ResultTable(RunFollower):
    """Prints a run's result with errors and units when it ends, or why there is none."""

    def end(self) -> None:
        lines = [Line("ended", ending(self.stop))] if ending(self.stop) else []
        lines += result_lines(self.result, self.data_keys("result"))
        if lines:
            say(f"{_heading(self)}\n{table_text(lines)}")


class ReadingsTable(RunFollower):
    """Prints a stock plan's or a series' rows under their units: 30, and then one a second."""

    def begin(self) -> None:
        self._widths: dict[str, int] = {}
        self._count = 0
        self._printed_s = 0.0
        self._held: Row | None = None

    def add_rows(self, stream: str, rows: Columns) -> None:
        if stream == "primary" and (
            self.settings.get("prints_rows") or not declared_view(self.start)
        ):
            super().add_rows(stream, rows)

    def add(self, stream: str, row: Row) -> None:
        if not self._count:
            self._print_heading()
        self._count += 1
        if not self._widths:
            return
        self._held = row | {"time": row["time"] - self.start["time"]}
        if self._count <= _ALL_ROWS_UP_TO or row["time"] >= self._printed_s + _ROW_GAP_S:
            self._printed_s = row["time"]
            self._print_held()

    def end(self) -> None:
        self._print_held()

    def _print_heading(self) -> None:
        fields = hinted_fields(self.start, self.descriptors["primary"])
        if not fields.numbers:
            return
        names = [*fields.scanned, *fields.numbers][:_MOST_COLUMNS]
        keys = self.data_keys("primary")
        self._widths = {
            name: max(len(name), 19 if keys.get(name, {}).get("error") else 12) for name in names
        }
        say(_heading(self))
        self._print("", names)
        if any(units := ["s" if name == "time" else self.units(name) for name in names]):
            self._print("", units)

    def _print_held(self) -> None:
        if self._held is not None:
            self._print(self._count, [self._cell(self._held, name) for name in self._widths])
            self._held = None

    def _cell(self, row: Row, name: str) -> str:
        value, error = row[name], row.get(self.data_keys("primary").get(name, {}).get("error"))
        if value is None or value != value:
            return "–"
        return f"{value:.7g}" if error is None else with_error(value, error)

    def _print(self, number: int | str, cells: list[str]) -> None:
        columns = zip(cells, self._widths.values(), strict=True)
        say(f"{number:>6}" + "".join(f"  {cell:>{width}}" for cell, width in columns))
