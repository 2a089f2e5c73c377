"""A run's streams as columns, gathered a block of rows at a time."""

import math
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...files import format1
from ...files.tables import BLOCK_BYTES
from ..store.codec import Document, NamedDocument
from ..store.folder import ArchiveFolder
from ..store.frames import HDF5_MIMETYPE, DamagedFramesError
from ..store.summary import RunSummary, stream_name
from .damage import DAMAGE_KEY, JournalReader
from .documents import run_documents
from .frame_column import FrameColumn
from .layout import MISSING, TEXT, Layout, stack_column

TIMESTAMP_PREFIX = "ts_"
# Past this, a run's blocks wait in a temporary file, so that memory stays flat.
MOST_BYTES_IN_MEMORY = 4 * BLOCK_BYTES
# What a value, and a document, cost while they are still Python objects.
VALUE_BYTES, DOCUMENT_BYTES = 32, 500


def column_name(key: str) -> str:
    """A data key, changed only if Tiled's layout has another use for it."""
    reserved = key in ("time", "seq_num", "internal") or key.startswith((TIMESTAMP_PREFIX, "_"))
    return ("data_" + key if reserved else key).replace("/", "_")


class _Spool:
    """Holds arrays, in memory and then on disk."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def put(self, array: np.ndarray) -> "_Spooled":
        with self._lock:
            offset = self._file.seek(0, 2)
            self._file.write(array.tobytes())
        return _Spooled(self, offset, array.dtype, array.shape[1:])

    def get(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


@dataclass(frozen=True, slots=True)
class _Spooled:
    spool: _Spool
    offset: int
    dtype: np.dtype
    row_shape: tuple[int, ...]

    def __getitem__(self, rows: slice) -> np.ndarray:
        count, size = rows.stop - rows.start, math.prod(self.row_shape) * self.dtype.itemsize
        content = self.spool.get(self.offset + rows.start * size, count * size)
        return np.frombuffer(content, self.dtype).reshape(count, *self.row_shape)


class Stream:
    """One stream of a run: a row for each event, and a column for each field and timestamp.

    Other threads may read while it grows, so its dicts are swapped whole and never changed.
    """

    def __init__(self, spool: _Spool | None, timestamps: bool) -> None:
        self.descriptors: list[Document] = []
        self.frames: dict[str, FrameColumn] = {}
        #: Whether rows or frames may be missing, so that they must be matched by number.
        self.has_gaps = False
        self._spool, self._timestamps = spool, timestamps
        self._layouts: dict[str, Layout] = {}
        self._blocks: list[dict[str, np.ndarray | _Spooled]] = []
        self._first_rows = [0]  # Of each block, and then the number of rows.
        self._pending: list[Document] = []
        self._pending_bytes = self._pending_row_bytes = 0

    def __len__(self) -> int:
        """The number of rows that have all their fields."""
        counts = [len(frames) for frames in self.frames.values()]
        if not self._blocks:
            return min(counts, default=0)
        return self._first_rows[-1] if self.has_gaps else min([*counts, self._first_rows[-1]])

    @property
    def layouts(self) -> dict[str, Layout]:
        """The type and shape of each column's values."""
        return self._layouts | {key: frames.layout for key, frames in self.frames.items()}

    def rows_per_block(self, keys: Iterable[str]) -> int:
        """How many rows of these columns to send at once."""
        layouts = self.layouts
        sizes = (math.prod(layouts[key].shape) * layouts[key].dtype.itemsize for key in keys)
        return max(4 * BLOCK_BYTES // max(sum(sizes), 1), 1)

    def dtype(self, key: str) -> np.dtype:
        """A column's type, which for text includes its width."""
        if (layout := self.layouts[key]) is not TEXT:
            return layout.dtype
        bounds = zip(self._first_rows, self._first_rows[1:], strict=False)
        return max((self._read_blocks(key, *each).dtype for each in bounds), default=np.dtype("U1"))

    def add_rows(self, name: str, doc: Document) -> None:
        """Take in an event or a page. It can be read after `flush`."""
        columns = {"seq_num": doc["seq_num"], "time": doc["time"]}
        columns |= {column_name(key): values for key, values in doc["data"].items()}
        if self._timestamps:
            stamps = doc["timestamps"].items()
            columns |= {TIMESTAMP_PREFIX + column_name(key): values for key, values in stamps}
        if name == "event":
            columns = {key: [value] for key, value in columns.items()}
        if not (rows := len(columns["time"])):
            return
        if not self._pending:
            firsts = (Layout.of(values[0]) for values in columns.values() if len(values))
            self._pending_row_bytes = sum(VALUE_BYTES + 8 * math.prod(v.shape) for v in firsts)
        self._pending.append(columns)
        self._pending_bytes += DOCUMENT_BYTES + rows * self._pending_row_bytes
        if self._pending_bytes > BLOCK_BYTES:
            self.flush()

    def add_frames(self, resource: Document, datum: Document) -> None:
        """Note the frames that a stream_datum announces."""
        key = column_name(resource["data_key"])
        if key not in self.frames:
            if not (data_key := self.descriptors[0]["data_keys"].get(resource["data_key"])):
                return
            self.frames = self.frames | {key: FrameColumn(data_key)}
        self.frames[key].add(resource, datum)

    def flush(self) -> None:
        """Make a block of the rows taken in, and widen the columns to hold it."""
        pages, self._pending, self._pending_bytes = self._pending, [], 0
        if not pages:
            return
        counts = [len(page["time"]) for page in pages]
        block, layouts = {}, {}
        for key in dict.fromkeys([*self._layouts, *(key for page in pages for key in page)]):
            layout, values = stack_column([page.get(key, ()) for page in pages], counts)
            if layout is not MISSING:
                block[key] = self._spool.put(values) if self._spool else values
            known = self._layouts.get(key, MISSING)
            layouts[key] = known.including(layout) if self._blocks else layout
        self._layouts = layouts
        self._blocks.append(block)
        self._first_rows.append(self._first_rows[-1] + sum(counts))

    def read(self, key: str, start: int, stop: int) -> np.ndarray:
        """A column, from row `start` to row `stop`."""
        if key not in self.frames:
            return self._read_blocks(key, start, stop)
        if self.has_gaps and self._blocks:
            return self.frames[key].read_numbered(self._read_blocks("seq_num", start, stop))
        return self.frames[key].read(np.arange(start, stop))

    def fields(self) -> dict[str, "StreamColumn"]:
        """Every column but the timestamps, to be read when sliced."""
        keys = [key for key in self.layouts if not key.startswith(TIMESTAMP_PREFIX)]
        return {key: StreamColumn(self, key, len(self)) for key in keys}

    def columns(self) -> dict[str, np.ndarray]:
        """The `fields`, read at once. If a frame is damaged, it is NaN among floats."""
        try:
            return {key: column[:] for key, column in self.fields().items()}
        except DamagedFramesError:
            self.allow_damaged_frames()
            return {key: column[:] for key, column in self.fields().items()}

    def allow_damaged_frames(self) -> None:
        """Read frames as floats from now on, in which a damaged one is NaN."""
        for frames in self.frames.values():
            frames.allow_damage()

    def _read_blocks(self, key: str, start: int, stop: int) -> np.ndarray:
        layout = self._layouts[key]
        parts = [layout.blank(0)]
        index = bisect_right(self._first_rows, start) - 1
        while start < stop:
            first, following = self._first_rows[index : index + 2]
            rows = slice(start - first, min(stop, following) - first)
            stored = self._blocks[index].get(key)
            count = rows.stop - rows.start
            parts.append(layout.blank(count) if stored is None else layout.widen(stored[rows]))
            start, index = following, index + 1
        return np.concatenate(parts)


class StreamColumn:
    """The first `rows` values of a stream's column, read when they are sliced."""

    def __init__(self, stream: Stream, key: str, rows: int) -> None:
        self.shape = (rows, *stream.layouts[key].shape)
        self.dtype = stream.dtype(key)
        self._stream, self._key = stream, key

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        return self._stream.read(self._key, start, stop).astype(self.dtype, copy=False)


class RunStreams:
    """The streams of one run, as far as it has been given the documents.

    With `only`, those streams are kept, in memory. Otherwise all are, at flat memory.
    """

    def __init__(self, only: Collection[str] | None = None, timestamps: bool = True) -> None:
        self.streams: dict[str, Stream] = {}
        self.summary = RunSummary()
        self._only, self._timestamps = only, timestamps
        self._spool = _Spool() if only is None else None
        self._by_descriptor: dict[str, Stream] = {}
        self._resources: dict[str, Document] = {}

    def extend(self, documents: Iterable[NamedDocument]) -> "RunStreams":
        """Take in the run's next documents."""
        for name, doc in documents:
            self.summary.add(name, doc)
            self._add(name, doc)
        for stream in self.streams.values():
            stream.flush()
            stream.has_gaps = DAMAGE_KEY in self.summary.stop
        return self

    def _add(self, name: str, doc: Any) -> None:
        if name == "descriptor" and (self._only is None or stream_name(doc) in self._only):
            key = stream_name(doc)
            stream = self.streams.get(key, Stream(self._spool, self._timestamps))
            stream.descriptors.append(doc)
            self._by_descriptor[doc["uid"]] = stream
            self.streams = self.streams | {key: stream}
        elif name == "stream_resource" and doc["mimetype"] == HDF5_MIMETYPE:
            self._resources[doc["uid"]] = doc
        elif (stream := self._by_descriptor.get(doc.get("descriptor"))) is None:
            return
        elif name in ("event", "event_page"):
            stream.add_rows(name, doc)
        elif name == "stream_datum" and doc["stream_resource"] in self._resources:
            stream.add_frames(self._resources[doc["stream_resource"]], doc)


class GrowingRun:
    """Follows the journal of a run that may still be going on."""

    def __init__(self, folder: ArchiveFolder, uid: str) -> None:
        self._folder, self._uid = folder, uid
        self._journal, self._run = JournalReader(folder, uid), RunStreams()
        self._lock = threading.Lock()

    def refresh(self) -> RunStreams:
        """The streams, with what has been journalled since the last call."""
        with self._lock:
            journal = self._journal
            # Blocks cannot be turned into rows from the middle of a run.
            if journal.summary.start and format1.is_format1(journal.summary.start):
                if journal.summary.stop or journal.offset == journal.path.stat().st_size:
                    return self._run
                self._journal, self._run = JournalReader(self._folder, self._uid), RunStreams()
            return self._run.extend(run_documents(self._folder, self._journal))
