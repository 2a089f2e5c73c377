"""The documents of a run of which only tables are left: in an exported file, or in Tiled."""

import heapq
import math
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...files import format1
from ...files.start_document import MEASUREMENT_KEY
from ...files.tables import Column, RunTables, row_blocks, row_count
from ..reading.streams import TIMESTAMP_PREFIX, column_name
from ..store.codec import Document, NamedDocument, new_row_uids
from ..store.frames import frames_datum, frames_resource, write_frames
from ..store.summary import RESULT_STREAM

PAGE_ROWS = 1000
#: Where Tiled's layout keeps the configurations of a stream's later descriptors.
LATER_DESCRIPTORS = "_config_updates"

# A document with the time at which it belongs in the run.
Timed = tuple[float, str, Document]


def table_documents(run: RunTables, frames_folder: Path) -> Iterator[NamedDocument]:
    """Yield the run's documents in order of time. Its frames go to files in `frames_folder`."""
    yield "start", run.start
    names = sorted(run.streams, key=lambda name: run.descriptors[name].get("time", 0))
    streams = [_stream_documents(run, name, frames_folder) for name in names]
    for _, name, doc in heapq.merge(*streams, key=lambda timed: timed[0]):
        yield name, doc
    if run.stop:
        yield "stop", run.stop


def _stream_documents(run: RunTables, name: str, folder: Path) -> Iterator[Timed]:
    fields, start = run.streams[name], run.start
    descriptor = {"uid": str(uuid.uuid4()), "time": start["time"], "configuration": {}}
    descriptor |= {"object_keys": _object_keys(run.descriptors[name]["data_keys"]), "name": name}
    descriptor |= run.descriptors[name] | {"run_start": start["uid"]}
    later = list(descriptor.pop(LATER_DESCRIPTORS, ()))
    data_keys = descriptor["data_keys"]
    names = {key: column_name(key) if column_name(key) in fields else key for key in data_keys}
    names = {key: column for key, column in names.items() if column in fields}
    external = [key for key in names if data_keys[key].get("external") == "STREAM:"]
    resources = [_store_frames(fields[names.pop(key)], key, descriptor, folder) for key in external]
    stamps = {key: TIMESTAMP_PREFIX + column for key, column in names.items()}
    wanted = {"seq_num", "time", *names.values(), *stamps.values()} & set(fields)
    count = row_count(fields.values())
    # Baselines, results, frames, step scans and format 1's blocks come as events, as they do live.
    most_events = 2 if MEASUREMENT_KEY in start else PAGE_ROWS
    as_events = count <= most_events or resources or format1.is_format1(start)

    def timed(moment: float) -> float:
        return math.inf if name == RESULT_STREAM else moment

    yield timed(descriptor["time"]), "descriptor", descriptor
    for resource in resources:
        yield timed(descriptor["time"]), "stream_resource", resource
        if not wanted:  # A flyer's frames come without events.
            datum = frames_datum(resource, descriptor, slice(0, count), 1)
            yield timed(descriptor["time"]), "stream_datum", datum
    for block in row_blocks(fields[column] for column in wanted):
        values = {column: np.asarray(fields[column][block]) for column in wanted}
        values.setdefault("seq_num", np.arange(block.start, block.stop) + 1)
        times = values.setdefault("time", np.full(block.stop - block.start, start["time"]))
        first, size = 0, min(block.stop, count) - block.start
        while first < size:
            while later and later[0]["time"] <= times[first]:
                descriptor = descriptor | later.pop(0)
                yield timed(descriptor["time"]), "descriptor", descriptor
            last = min(first + (1 if as_events else PAGE_ROWS), size)
            if later:
                last = first + max(int(np.searchsorted(times[first:last], later[0]["time"])), 1)
            page = _page(descriptor, names, stamps, {k: v[first:last] for k, v in values.items()})
            moment, rows = timed(page["time"][0]), slice(block.start + first, block.start + last)
            for resource in resources:
                datum = frames_datum(resource, descriptor, rows, page["seq_num"][0])
                yield moment, "stream_datum", datum
            yield (moment, "event", _event(page)) if as_events else (moment, "event_page", page)
            first = last


def _object_keys(data_keys: Mapping[str, Document]) -> dict[str, list[str]]:
    object_keys: dict[str, list[str]] = {}
    for key, data_key in data_keys.items():
        if "object_name" in data_key:
            object_keys.setdefault(data_key["object_name"], []).append(key)
    return object_keys


def _page(
    descriptor: Document, names: dict[str, str], stamps: dict[str, str], values: Document
) -> Document:
    seq_nums = values["seq_num"].tolist()
    data = {key: values[column] for key, column in names.items()}
    return {
        "uid": new_row_uids(len(seq_nums)),
        "descriptor": descriptor["uid"],
        "seq_num": seq_nums,
        "time": values["time"].tolist(),
        "data": {k: v.tolist() if v.dtype.kind in "UO" else v for k, v in data.items()},
        "timestamps": {key: values.get(column, values["time"]) for key, column in stamps.items()},
        "filled": {},
    }


def _event(page: Document) -> Document:
    single = {key: page[key][0] for key in ("uid", "seq_num", "time")}
    for part in ("data", "timestamps"):
        single[part] = {key: _plain(values[0]) for key, values in page[part].items()}
    return page | single


def _plain(value: Any) -> Any:
    """A Python number, where that loses nothing of the type."""
    return value.item() if type(value) in (np.float64, np.int64, np.bool_) else value


def _store_frames(frames: Column, key: str, descriptor: Document, folder: Path) -> Document:
    """Write a field's frames, unless that has been done, and give their stream_resource."""
    identity = ascii([descriptor["run_start"], descriptor["uid"], key, frames.shape])
    path = folder / f"{uuid.uuid5(uuid.NAMESPACE_OID, identity)}.h5"
    if not path.exists():
        write_frames(path, frames)
    return frames_resource(path, key, descriptor["run_start"])
