"""Reading an archived run from within a plan, which asks the RunEngine: it knows no archive."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bluesky.utils import InvalidCommand, Msg, MsgGenerator

from ...files.start_document import measurement_of, notes_of

READ_COMMAND = "read_run"


class EarlierRun(NamedTuple):
    """A run's start document, and the columns of those of the wanted streams that it has."""

    start: Mapping[str, Any]
    streams: Mapping[str, Mapping[str, Any]]
    #: How those streams describe their fields.
    descriptions: Mapping[str, Mapping[str, Any]]

    @property
    def settings(self) -> Mapping[str, Any]:
        """Its plan's arguments and settings."""
        return measurement_of(self.start)["settings"]

    @property
    def notes(self) -> dict[str, Any]:
        """What the user noted with it, such as `sample`."""
        return notes_of(self.start)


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
