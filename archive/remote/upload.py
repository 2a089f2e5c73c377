"""Copies a run, as far as it has got, to a stock Tiled server.

Each part of a stream is compared with what the server holds, and only the missing rows are sent.
So an upload can be cut off at any point and begun again, without losing or doubling a row.
"""

import dataclasses
import math
from typing import Any

import numpy as np
import pyarrow as pa
from tiled.client.container import Container
from tiled.structures.core import StructureFamily
from tiled.structures.data_source import DataSource
from tiled.structures.table import TableStructure

from ...files import format1
from ..reading.streams import TIMESTAMP_PREFIX, GrowingRun, Stream
from ..serving.presentation import (
    RUN_SPECS,
    STREAM_SPECS,
    TABLE,
    array_structure,
    split_fields,
    stream_metadata,
)
from ..store.codec import storable
from ..store.folder import ArchiveFolder
from ..writing.from_tables import LATER_DESCRIPTORS
from .attachments import container, send_attachments

# PostgreSQL keeps rows in no order of its own. The prefix hides this column from readers.
ROW_NUMBER = TIMESTAMP_PREFIX + "_row"
CHUNK_BYTES = 2**20


class RunUpload:
    """The upload of one run."""

    def __init__(self, folder: ArchiveFolder, uid: str, remote: Container) -> None:
        self._run = GrowingRun(folder, uid)
        self._folder, self._uid = folder, uid
        self._remote = remote
        self.forget_progress()

    def forget_progress(self) -> None:
        """Make the next `send` ask the server what it has."""
        self._node: Container | None = None
        self._streams: dict[str, _StreamUpload] = {}

    def send(self) -> bool:
        """Send what the server lacks. Gives True once it has the whole run."""
        run = self._run.refresh()
        summary = run.summary
        if summary.stop:
            self.forget_progress()  # So that the server's copy is checked once more.
        if self._node is None:
            start = {"start": summary.metadata()["start"]}
            self._node = container(self._remote, self._uid, start, RUN_SPECS)
        if "stop" in self._node.metadata:  # That is sent last.
            return True
        if format1.is_format1(storable(self._node.metadata["start"])):  # Begun before an upgrade.
            self._remote.delete_contents(self._uid, recursive=True, external_only=False)
            self.forget_progress()
            return False
        for name, stream in run.streams.items():
            if name not in self._streams:
                node = container(self._node, name, stream_metadata(stream), STREAM_SPECS)
                self._streams[name] = _StreamUpload(stream, node)
            self._streams[name].send()
        if summary.stop:
            send_attachments(self._folder, self._uid, self._node, summary.assets.values())
            metadata = summary.metadata() | storable(self._node.metadata)
            self._node.replace_metadata(metadata, drop_revision=True)
        return bool(summary.stop)


class _StreamUpload:
    def __init__(self, stream: Stream, node: Container) -> None:
        self._stream = stream
        self._node = node
        self._parts: dict[str, Any] = dict(node.items())
        self._array_rows: dict[str, int] = {}
        self._table_rows = _rows_in_order(self._parts[TABLE]) if TABLE in self._parts else 0

    def send(self) -> None:
        metadata = stream_metadata(self._stream)
        if LATER_DESCRIPTORS in metadata and metadata != dict(self._node.metadata):
            self._node.replace_metadata(metadata, drop_revision=True)
        columns, arrays = split_fields(self._stream.layouts)
        for key in set(self._parts) - {TABLE, *arrays}:
            self._delete(key)
        for key in arrays:
            self._send_array(key)
        if columns:
            self._send_table(columns)

    def _send_array(self, key: str) -> None:
        structure = array_structure(self._stream, key, len(self._stream))
        dtype, shape = structure.data_type.to_numpy_dtype(), structure.shape[1:]
        if 0 in structure.shape:  # Zarr cannot store an axis of no length.
            return
        part = self._parts.get(key)
        if part is not None and (part.dtype != dtype or part.shape[1:] != shape):
            self._delete(key)
        if key not in self._parts:
            # Created one chunk long: given less, Tiled before 0.2.23 adds rows of zeros for good.
            rows = min(
                max(CHUNK_BYTES // (math.prod(shape) * dtype.itemsize), 1), structure.shape[0]
            )
            chunks = ((rows,), *structure.chunks[1:])
            self._create(key, dataclasses.replace(structure, shape=(rows, *shape), chunks=chunks))
        if key not in self._array_rows:
            # Beyond the first chunk, an array's length tells how much has arrived.
            rows_in_chunks = self._parts[key].chunks[0]
            self._array_rows[key] = sum(rows_in_chunks) if len(rows_in_chunks) > 1 else 0
        for start, stop in self._blocks([key], self._array_rows[key]):
            block = self._stream.read(key, start, stop).astype(dtype, copy=False)
            self._parts[key].patch(block, offset=start, extend=True)
            self._array_rows[key] = stop

    def _send_table(self, columns: list[str]) -> None:
        schema = self._table(columns, 0, 0).schema
        part = self._parts.get(TABLE)
        if part is not None and (
            self._table_rows is None or part.structure().arrow_schema_decoded != schema
        ):
            self._delete(TABLE)
        if TABLE not in self._parts:
            self._create(
                TABLE,
                TableStructure.from_schema(schema),
                mimetype="application/x-tiled-sql-table",
                parameters={"order_by_args": [{"column": ROW_NUMBER, "direction": "asc"}]},
            )
            self._table_rows = 0
        for start, stop in self._blocks(columns, self._table_rows or 0):
            self._parts[TABLE].append_partition(0, self._table(columns, start, stop))
            self._table_rows = stop

    def _table(self, columns: list[str], start: int, stop: int) -> pa.Table:
        values = {key: self._stream.read(key, start, stop) for key in columns}
        return pa.table(values | {ROW_NUMBER: np.arange(start, stop)})

    def _blocks(self, keys: list[str], first: int) -> list[tuple[int, int]]:
        rows, step = len(self._stream), self._stream.rows_per_block(keys)
        return [(start, min(start + step, rows)) for start in range(first, rows, step)]

    def _create(self, key: str, structure: Any, **options: Any) -> None:
        family = StructureFamily.table if key == TABLE else StructureFamily.array
        source = DataSource(structure_family=family, structure=structure, **options)
        self._parts[key] = self._node.new(family, [source], key=key)

    def _delete(self, key: str) -> None:
        self._node.delete_contents(key, external_only=False)
        del self._parts[key]
        self._array_rows.pop(key, None)


def _rows_in_order(table: Any) -> int | None:
    """How many rows a server's table has, or None if any is missing or there twice."""
    numbers = table.read([ROW_NUMBER])[ROW_NUMBER].to_numpy()
    return len(numbers) if np.array_equal(numbers, np.arange(len(numbers))) else None
