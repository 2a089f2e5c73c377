"""A series' table, with a row for each point, and its result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from ...models.formatting import Result
from ...models.results import HIDDEN, Field, Quantity, fields_of
from ...models.scalars import scalars_of
from ..declaring.streams import storable
from ..stubs.earlier import rows_of

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_NAMED = 5
_CLOCKS = ("time", "seq_num", "lab_time_s")


@dataclass(frozen=True)
class Series(Result):
    """A measurement at each of several settings or times. It is ok if every point is.

    Attributes
    ----------
    measurement
        The measurement's name.
    points
        How many points were measured.
    against
        What was varied, in words.
    columns
        The columns of `table`, by name.
    """

    measurement: str
    points: Annotated[int, HIDDEN]
    ok: bool
    reason: str
    against: str = ""
    columns: Annotated[dict[str, np.ndarray], Quantity(store=False)] = field(
        default_factory=dict, repr=False
    )

    @property
    def table(self) -> "DataFrame":
        """A row for each point: the settings, and the result's numbers, NaN where not ok."""
        from pandas import DataFrame

        return DataFrame(self.columns)

    def summary(self) -> str:
        """One line."""
        done = f"{self.measurement} against {self.against}, {self.points} points"
        return f"{done}: {self.reason}" if self.reason else done

    def _repr_html_(self) -> str:
        return self.table._repr_html_() or ""


def result_fields(result: Any, units: Mapping[str, str] | None = None) -> dict[str, Field]:
    """The columns that a point's result fills. A function may also give a dict or a number."""
    is_described = isinstance(result, Mapping) or is_dataclass(result)
    fields = fields_of(result if is_described else {"value": result}, units, empty_too=True)
    fields.pop("summary", None)
    values = {name: each.value for name, each in fields.items()}
    ok = any(np.any(value == value) for value in values.values())
    values = {"ok": ok, "reason": "" if ok else "it gave no number"} | values
    return scalars_of(values, {name: each.description for name, each in fields.items()}, True)


def has_answer(fields: Mapping[str, Field]) -> bool:
    """Whether any number that tables show is known."""
    shown = (each.value for each in fields.values() if each.description["show"])
    return any(not isinstance(value, str) and np.isfinite(value) for value in shown)


def beside(row: Mapping[str, Any], fields: Mapping[str, Field]) -> dict[str, Field]:
    """A result's fields, with `result_` in front of any that has the name of a setting."""
    return {f"result_{k}" if k in row or k in _CLOCKS else k: each for k, each in fields.items()}


def rows_in(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The table's rows, from the columns of a series' `primary`."""
    return rows_of({k: v for k, v in columns.items() if k not in _CLOCKS})


class Table:
    """Its first row fixes the columns. What a later row lacks is NaN, False or empty text."""

    def __init__(self, described: Mapping[str, Any]) -> None:
        self._measurement = described["kind"]
        self._against = " and ".join(described["names"]) or "time"
        self._columns: dict[str, list[Any]] = {}

    def __len__(self) -> int:
        return len(self._columns.get("point", ()))

    def add(self, row: Mapping[str, Any], like: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Add a row, and give it as it was added. A first row gets the columns of `like`."""
        like = {name: column[0] for name, column in self._columns.items()} or like or row
        shaped = {name: _shaped(row.get(name, math.nan), each) for name, each in like.items()}
        for name, value in shaped.items():
            self._columns.setdefault(name, []).append(value)
        return shaped

    def result(self) -> Series:
        """The series so far, without the columns that no point has filled."""
        columns = {name: storable(column) for name, column in self._columns.items()}
        columns = {k: v for k, v in columns.items() if v.dtype.kind != "f" or not np.isnan(v).all()}
        if not columns:
            raise ValueError("the run ended before it had any data")
        return Series(self._measurement, len(self), *_verdict(columns), self._against, columns)


def _shaped(value: Any, like: Any) -> Any:
    if value == value and isinstance(value, str) == isinstance(like, str):
        return value
    return "" if isinstance(like, str) else False if isinstance(like, bool | np.bool_) else math.nan


def _verdict(columns: Mapping[str, np.ndarray]) -> tuple[bool, str]:
    """If no point has the whole answer, a part will do: the lines of a zoom, which has no field."""
    parts = [name for name in columns if name.endswith("_ok") and columns[name].dtype == bool]
    judge = "ok" if columns["ok"].any() else max(["ok", *parts], key=lambda k: columns[k].sum())
    only = f"only `{judge[:-3]}` is determined" if judge != "ok" else ""
    if not len(bad := np.flatnonzero(~columns[judge])):
        return True, only
    named = ", ".join(f"{each:g}" for each in columns["point"][bad[:_MOST_NAMED]])
    why = columns.get(f"{judge[:-2]}reason", columns["reason"])[bad[0]]
    more = f" and {len(bad) - _MOST_NAMED} more" * (len(bad) > _MOST_NAMED)
    which = f"point {named} is" if len(bad) == 1 else f"points {named}{more} are"
    return False, "; ".join(filter(None, [only, f"{which} not ok ({why})"]))
