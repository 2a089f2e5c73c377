"""The reverse of `presentation`: a run that Tiled holds, as tables and files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...files.tables import Column, RunTables, row_blocks
from ...models.drafts import drafting
from ..reading.layout import stack_column
from ..store.codec import Document, storable
from .presentation import ATTACHMENTS, TABLE


class StoredStream(NamedTuple):
    """A stream's node. Its table is a DataFrame, and each of its other parts a `Column`."""

    metadata: Mapping[str, Any]
    parts: Mapping[str, Any]


def stored_tables(metadata: Mapping[str, Any], streams: Mapping[str, StoredStream]) -> RunTables:
    """A run's tables, from its metadata and its streams."""
    return RunTables(
        storable(metadata["start"]),
        storable(metadata.get("stop", {})),
        {name: storable(stream.metadata) for name, stream in streams.items()},
        {name: _fields(stream.parts) for name, stream in streams.items()},
    )


def _fields(parts: Mapping[str, Any]) -> dict[str, Column]:
    table = parts[TABLE].items() if TABLE in parts else ()
    fields: dict[str, Column] = {key: _stacked(column.to_numpy()) for key, column in table}
    for key, part in parts.items():
        if key != TABLE:
            fields[key] = part if None not in part.shape else _stacked(part[:])
    return fields


def _stacked(values: Any) -> np.ndarray:
    """Text, and arrays of unequal lengths, come as Python objects."""
    if isinstance(values, np.ndarray) and not values.dtype.hasobject:
        return values
    listed = values.tolist()
    return stack_column([listed], [len(listed)])[1]


def is_attachments(name: str, metadata: Document) -> bool:
    """Whether this child of a run holds its files, and is no stream of the same name."""
    return name == ATTACHMENTS and not metadata.get("data_keys")


def save_attachment(content: Column, metadata: Mapping[str, Any], path: Path) -> None:
    """Write an array of bytes to a file, unless that exists or the array is still incomplete."""
    if not path.exists() and content.shape == (metadata.get("bytes"),):
        with drafting(path) as draft, draft.open("wb") as file:
            for rows in row_blocks([content]):
                file.write(np.asarray(content[rows]).tobytes())
