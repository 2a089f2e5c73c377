"""Turns a run's documents into rows, for the callbacks built on it."""

import dataclasses
from collections import defaultdict
from itertools import chain
from pathlib import PureWindowsPath
from typing import Any, ClassVar, TypeVar

import numpy as np

from ..files.start_document import measurement_of
from .guard import Callback, Document, guarded

Row = dict[str, Any]
#: Several rows, as a list or an array for each field.
Columns = dict[str, Any]
Result = TypeVar("Result")


class Rows:
    """The rows of a stream so far. A field that none has is an empty column."""

    def __init__(self) -> None:
        self._pages: dict[str, list[np.ndarray]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(map(len, next(iter(self._pages.values()), ())))

    def __contains__(self, field: str) -> bool:
        return field in self._pages

    def __getitem__(self, field: str) -> np.ndarray:
        if len(pages := self._pages.get(field, [np.empty(0)])) > 1:
            pages[:] = [np.concatenate(pages)]
        # Replayed documents hold None where NaN was recorded.
        return pages[0].astype(float) if pages[0].dtype == object else pages[0]

    def add(self, rows: Columns) -> None:
        """Add some at the end."""
        for field, column in rows.items():
            self._pages[field].append(np.asarray(column))

    def columns(self, where: np.ndarray | slice = np.s_[:]) -> Columns:
        """Every field, of all the rows or of some."""
        return {field: self[field][where] for field in self._pages}

    def keep(self, where: np.ndarray) -> None:
        """Forget all the other rows."""
        self._pages.update({field: [column] for field, column in self.columns(where).items()})


class RunFollower:
    """Follows the run that started last. Subclasses override `begin`, `add` and `end`.

    `measurement` and `settings` are the kind and the settings of a declared measurement.
    `start`, `stop`, and the events `baseline` and `result` are empty until they arrive.
    `descriptors` go by stream, and `resources`, such as camera frames, by field.
    `changed` becomes true with each piece of news, once the run has any data.
    """

    #: The streams whose rows are gathered in `kept`, as in `self.kept["primary"]["signal"]`.
    keeps: ClassVar[tuple[str, ...]] = ()
    #: The streams that change what is shown, if not all do.
    news: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        self._forget({})

    def __call__(self, name: str, doc: Document) -> None:
        self.follow(name, doc)

    def follow(self, name: str, doc: Document) -> None:
        """Take in one document."""
        if name == "start":
            self._forget(doc)
        elif name in ("event", "event_page"):
            if stream := self._stream_of.get(doc["descriptor"]):
                data = {"time": doc["time"], **doc["data"]}
                self._take(stream, {k: [v] for k, v in data.items()} if name == "event" else data)
        elif name == "descriptor" and doc["run_start"] == self.start.get("uid"):
            stream = self._stream_of[doc["uid"]] = doc.get("name", "primary")
            self.descriptors[stream] = doc
        elif name == "stream_resource" and doc.get("run_start") in (None, self.start.get("uid")):
            self.resources[doc["data_key"]] = doc
        elif name == "stop" and doc["run_start"] == self.start.get("uid"):
            self.stop = doc
            self.changed = self._has_data
            self.end()

    def begin(self) -> None:
        """Reset for a new run. It is also called once with an empty `start`, on construction."""

    def add(self, stream: str, row: Row) -> None:
        """Take in one row's data, with its `time`."""

    def add_rows(self, stream: str, rows: Columns) -> None:
        """Take in several. Override this in place of `add` to keep up with quick plans."""
        if type(self).add is not RunFollower.add:
            for values in zip(*rows.values(), strict=True):
                self.add(stream, dict(zip(rows, values, strict=True)))

    def end(self) -> None:
        """Act on the end of the run."""

    def units(self, field: str, stream: str = "primary") -> str:
        """The units of a field, or an empty string."""
        return self.data_keys(stream).get(field, {}).get("units") or ""

    def data_keys(self, stream: str) -> Document:
        """How a stream's fields are described."""
        return self.descriptors.get(stream, {}).get("data_keys", {})

    def rebuilt(self, kind: type[Result], prefix: str = "") -> Result:
        """The dataclass whose fields were recorded in `result`, each after `prefix`."""
        names = (field.name for field in dataclasses.fields(kind))  # pyright: ignore[reportArgumentType]
        values = {k: self.result[prefix + k] for k in names if prefix + k in self.result}
        return kind(**{k: np.array(v) if isinstance(v, list) else v for k, v in values.items()})

    def _forget(self, start: Document) -> None:
        self.start = start
        ours = measurement_of(start)
        self.measurement: str = ours["kind"]
        self.settings: dict[str, Any] = ours["settings"]
        #: What the measurement's steps call the stream `primary`.
        self.primary: str = ours["primary"]
        self.stop: Document = {}
        self.result: Row = {}
        self.baseline: Row = {}
        self.changed = self._has_data = False
        self.descriptors: dict[str, Document] = {}
        self.resources: dict[str, Document] = {}
        self.kept: dict[str, Rows] = defaultdict(Rows)
        self._stream_of: dict[str, str] = {}
        self.begin()

    def _take(self, stream: str, rows: Columns) -> None:
        if stream == "result":
            self.result = {key: column[-1] for key, column in rows.items()}
        elif stream.startswith("baseline"):  # Ours is numbered if the user has one too.
            self.baseline = {key: column[0] for key, column in rows.items()} | self.baseline
        if stream in self.keeps:
            self.kept[stream].add(rows)
        if stream in self.news or not (self.news or stream.startswith("baseline")):
            self.changed = self._has_data = True
        self.add_rows(stream, rows)


def run_title(start: Document) -> str:
    """Such as "Scan 12 · raster_odmr · D7"."""
    scan = f"Scan {start['scan_id']}" if "scan_id" in start else f"Run {start.get('uid', '')[:8]}"
    imported = PureWindowsPath(str(start.get("imported_from", ""))).name  # It splits at / too.
    parts = scan, imported or start.get("plan_name"), start.get("sample")
    title = " · ".join(str(part) for part in parts if part)
    return title.encode(errors="replace").decode()  # No font or stream takes a lone surrogate.


def for_each_run(*kinds: type[RunFollower]) -> Callback:
    """A callback that gives each run guarded followers of its own, so that runs may overlap."""
    followers: dict[str, list[Callback]] = {}

    def call(name: str, doc: Document) -> None:
        if name == "start":
            followers[doc["uid"]] = [guarded(kind()) for kind in kinds]
        for follower in followers[doc["uid"]] if name == "start" else chain(*followers.values()):
            follower(name, doc)
        if name == "stop":
            followers.pop(doc["run_start"], None)

    return call


def provisional_stop(start: Document) -> Document:
    """Stands in for the stop document of a run that is still going on."""
    return {"run_start": start["uid"], "exit_status": "unfinished"}


def ending(stop: Document) -> str:
    """How a run ended, in words; empty if it succeeded or goes on."""
    status = stop.get("exit_status", "success")
    word = {"success": "", "fail": "failed", "abort": "aborted"}.get(status, str(status))
    return f"{word}: {stop['reason']}" if word and stop.get("reason") else word
