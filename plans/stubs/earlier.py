"""Reading an archived run from within a plan, which asks the RunEngine: it knows no archive."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bluesky.utils import InvalidCommand, Msg, MsgGenerator

from ...files.start_document import measurement_of, notes_of

READ_COMMAND = "read_run"


@dataclass(frozen=True)
class EarlierRun:
    """A run's start document, and the columns of those of the wanted streams that it has."""

    start: Mapping[str, Any]
    streams: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: How those streams describe their fields.
    descriptions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def settings(self) -> Mapping[str, Any]:
        """Its plan's arguments and settings."""
        return measurement_of(self.start)["settings"]

    @property
    def notes(self) -> dict[str, Any]:
        """What the user noted with it, such as `sample`."""
        return notes_of(self.start)

    def check_same(self, then: Mapping[str, Any], now: Mapping[str, Any], *keys: str) -> None:
        """Refuse to go on from it in another way: with other `keys`, or other settings `held`."""
        name, then = f"run {self.start['scan_id']}", {**self.settings, **then}
        for key in ("simulated", *keys):
            if then[key] != now[key]:
                raise ValueError(f"{name} had {key} {then[key]!r}, but this one has {now[key]!r}")
        changed = [
            f"{setting} was {was:g} and is {value:g}"
            for setting, was in then["held"].items()
            if was is not None and math.isfinite(was)  # One that is not in force reads NaN.
            if not _is_same(setting, was, value := now["held"].get(setting, math.nan))
        ]
        if changed:
            raise ValueError(f"to go on from {name}, set the rig as it was: {'; '.join(changed)}")


def _is_same(setting: str, was: float, value: float) -> bool:
    """A read-back wanders a little, even about zero. But 2 ms or 2 mW is no small change."""
    abs_tol = 1e-6 if setting.endswith(("_s", "_w")) else 0.002
    return math.isclose(was, value, rel_tol=0.005, abs_tol=abs_tol)


def read_run(run: int | str, kind: str, *streams: str) -> MsgGenerator[EarlierRun]:
    """The run with this scan id, negative index or uid, which must be of this kind."""
    try:
        earlier: EarlierRun = yield Msg(READ_COMMAND, None, run, kind, streams)
    except InvalidCommand:
        raise ValueError("going on from an earlier run needs the RunEngine of open_lab") from None
    return earlier


def rows_of(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A stream's rows, from its columns."""
    lists = (column.tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
