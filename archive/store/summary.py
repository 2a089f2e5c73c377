"""What is worth knowing of a run without its data: start, stop, streams, result and files."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from .codec import Document, NamedDocument, as_json, storable
from .disk import is_plain_name

# Longer arrays of numbers are data, not something to list or to search for.
MOST_NUMBERS = 64
RESULT_STREAM = "result"


def stream_name(descriptor: Document) -> str:
    """A descriptor's stream, as a name that can be part of a path."""
    return descriptor.get("name", "primary").replace("/", "_")


def abridged(value: Any) -> Any:
    """A value without the long arrays of numbers in its dicts."""
    if not isinstance(value, dict):
        return value
    return {key: abridged(item) for key, item in value.items() if not _is_long_array(item)}


def _is_long_array(value: Any) -> bool:
    if isinstance(value, list | tuple) and value and not isinstance(value[0], str | dict):
        return len(value) > MOST_NUMBERS or _is_long_array(value[0])
    return isinstance(value, np.ndarray) and value.size > MOST_NUMBERS


class RunSummary:
    """Follows a run's documents in constant memory."""

    def __init__(self) -> None:
        self.start: Document = {}
        self.stop: Document = {}
        self.descriptors: dict[str, Document] = {}
        self.resources: list[Document] = []
        self.result: Document = {}
        #: How the result describes its fields.
        self.result_keys: Document = {}
        #: What the rig was set to. Only what can be set has limits.
        self.rig_settings: Document = {}
        self.last_time = 0.0
        self.row_counts: Counter[str] = Counter()
        #: For each field of the result that names a file in the assets folder, that name.
        #: In `primary`, such a field gets its row's number, as in `maps_file_3`.
        self.assets: dict[str, str] = {}
        self._asset_keys: dict[str, list[str]] = {}

    @classmethod
    def of(cls, documents: Iterable[NamedDocument]) -> Self:
        """The summary of these documents."""
        summary = cls()
        for name, doc in documents:
            summary.add(name, doc)
        return summary

    def add(self, name: str, doc: Document) -> None:
        """Take in the run's next document."""
        if name == "start":
            self.start = doc
        elif name == "stop":
            self.stop = doc
        elif name == "descriptor":
            self.descriptors[doc["uid"]] = doc
            if doc.get("name") in (RESULT_STREAM, "primary"):
                keys = doc.get("data_keys", {})
                self._asset_keys[doc["uid"]] = [key for key in keys if keys[key].get("asset")]
        elif name == "stream_resource":
            self.resources.append(doc)
        elif name in ("event", "event_page"):
            self._add_rows(name == "event_page", doc)

    @property
    def stream_names(self) -> list[str]:
        """The streams, as they began."""
        return list(dict.fromkeys(map(stream_name, self.descriptors.values())))

    def metadata(self, shorten: Callable[[Any], Any] = lambda part: part) -> Document:
        """The `start`, `stop` and `result`, as far as the run has them, in JSON's types."""
        parts = {"start": self.start, "stop": self.stop, "result": self.result}
        return {key: as_json(storable(shorten(part))) for key, part in parts.items() if part}

    def _add_rows(self, is_page: bool, doc: Document) -> None:
        descriptor = self.descriptors.get(doc["descriptor"], {})
        times = doc["time"] if is_page else [doc["time"]]
        if not len(times):
            return
        self.row_counts[descriptor.get("name", "primary")] += len(times)
        self.last_time = max(self.last_time, float(times[-1]))
        if descriptor.get("name") == RESULT_STREAM:
            row = {key: values[-1] if is_page else values for key, values in doc["data"].items()}
            self.result = storable(abridged(row))
            self.result_keys = descriptor.get("data_keys", {})
        elif descriptor.get("name", "").startswith("baseline"):
            for key, values in doc["data"].items():
                if "limits" in descriptor["data_keys"].get(key, {}):
                    self.rig_settings.setdefault(key, values[0] if is_page else values)
        for key in self._asset_keys.get(doc["descriptor"], ()):
            rows = doc["seq_num"], doc["data"].get(key, "")
            for number, name in zip(*rows, strict=False) if is_page else [rows]:
                if is_plain_name(str(name)):
                    is_result = descriptor["name"] == RESULT_STREAM
                    self.assets[key if is_result else f"{key}_{number}"] = str(name)
