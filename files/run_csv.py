"""A run as CSV: one stream is the table, and everything else is JSON in comments above it."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .tables import (
    FORMAT_KEY,
    FORMAT_VERSION,
    Column,
    RunTables,
    as_text,
    check_version,
    encodable,
    row_blocks,
    row_count,
)

CSV_MARK = f"# {FORMAT_KEY}: "
MAX_ARRAY_VALUES = 50_000_000
MAX_COLUMNS = 16_000
# A spreadsheet takes a cell that starts like this for a formula. An apostrophe keeps it text.
_FORMULA_STARTS = list("=+-@\t\r'")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_CELL_START = re.compile(r'(^"|[,;] *(?:\\")?)([=+\-@])')

Layouts = dict[str, dict[str, Any]]


def write_csv(run: RunTables, path: Path, stream: str | None) -> None:
    """Write the run with `stream` as the table: by default `primary`, or else the longest."""
    import pyarrow as pa
    from pyarrow import csv

    stream = stream or ("primary" if "primary" in run.streams else _longest(run))
    if stream not in run.streams:
        raise ValueError(f"the run has no stream {stream!r}, only {sorted(run.streams)}")
    _check_fits(run, stream)
    fields, headings = run.streams[stream], list(_headings(run, stream))
    with path.open("wb") as file:
        file.writelines(_comment(key, value).encode() for key, value in _header(run, stream))
        file.write(encodable(",".join(map(_quoted, headings)) + "\n").encode())
        for rows in row_blocks(fields.values()):
            blocks = (column[rows] for column in fields.values())
            cells = [_cells(each) for block in blocks for each in block.reshape(len(block), -1).T]
            table = pa.Table.from_arrays(cells, [""] * len(cells))
            csv.write_csv(table, file, csv.WriteOptions(include_header=False))


def _longest(run: RunTables) -> str:
    if not run.streams:
        raise ValueError("the run has no data to make a table of")
    rows = {name: row_count(fields.values()) for name, fields in run.streams.items()}
    return max(rows, key=lambda name: (name != "baseline", rows[name]))


def _check_fits(run: RunTables, stream: str) -> None:
    shapes = [column.shape for fields in run.streams.values() for column in fields.values()]
    array_values = sum(math.prod(shape) for shape in shapes if len(shape) > 1)
    columns = sum(math.prod(column.shape[1:]) for column in run.streams[stream].values())
    if columns > MAX_COLUMNS or array_values > MAX_ARRAY_VALUES:
        raise ValueError("the run's arrays are too large for CSV; export it as netCDF (.nc)")


def _header(run: RunTables, stream: str) -> Iterator[tuple[str, Any]]:
    yield from {FORMAT_KEY: FORMAT_VERSION, "summary": run.summary, "table": stream}.items()
    for name, fields in run.streams.items():
        for rows in row_blocks(fields.values(), 1000) if name != stream else ():
            yield f"stream {name}", {key: column[rows] for key, column in fields.items()}
    yield from {"start": run.start, "stop": run.stop, "descriptors": run.descriptors}.items()
    yield "layouts", {name: _layouts(fields) for name, fields in run.streams.items()}


def _layouts(fields: Mapping[str, Column]) -> Layouts:
    return {key: {"dtype": each.dtype.str, "shape": each.shape} for key, each in fields.items()}


def _headings(run: RunTables, stream: str) -> Iterator[str]:
    for key, column in run.streams[stream].items():
        units = f" ({run.units(stream, key)})" * bool(run.units(stream, key))
        for place in np.ndindex(column.shape[1:]):
            heading = key + "".join(f"[{index}]" for index in place) + units
            yield "'" * (heading[:1] in _FORMULA_STARTS) + heading


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search('[,"#\r\n]', text) else text


def rows_as_csv(rows: Sequence[Mapping[str, Any]], names: Sequence[str] | None = None) -> str:
    """A small table whose rows may each have other columns; by default all of them."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value[:1] in _FORMULA_STARTS else value

    names = names or list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows(map(cell, row) for row in [names, *(map(row.get, names) for row in rows)])
    return text.getvalue()


def _cells(values: np.ndarray) -> Any:
    """A column for Arrow, made from buffers, since `pyarrow.array` would load pandas."""
    import pyarrow as pa

    kind = values.dtype.kind
    if kind in "Uc":
        text = values.astype(str)
        safe = np.where(
            np.isin(text.astype("U1"), _FORMULA_STARTS), np.strings.add("'", text), text
        )
        encoded = [each.encode(errors="backslashreplace") for each in safe.tolist()]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        arrow_type, buffers = pa.large_string(), [None, offsets, b"".join(encoded)]
    else:
        numbers = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        present = np.packbits(~np.isnan(numbers), bitorder="little")
        arrow_type = pa.from_numpy_dtype(numbers.dtype)
        buffers = [present, np.packbits(numbers, bitorder="little") if kind == "b" else numbers]
    wrapped = [None if each is None else pa.py_buffer(each) for each in buffers]
    return pa.Array.from_buffers(arrow_type, len(values), wrapped)


def _comment(key: str, value: Any) -> str:
    """A line of JSON in which no string can start a cell that a spreadsheet would evaluate."""

    def defuse(string: re.Match[str]) -> str:
        return _CELL_START.sub(lambda start: f"{start[1]}\\u{ord(start[2]):04x}", string[0])

    name = re.sub(r"[^\w .-]", "_", key)
    return f"# {name}: {_JSON_STRING.sub(defuse, as_text(value))}\n"


def read_csv(path: Path) -> RunTables:
    """The reverse of `write_csv`."""
    with path.open("rb") as file:
        check_version(version := int(file.readline().removeprefix(CSV_MARK.encode())))
        header, blocks = {}, []
        while "layouts" not in header:
            key, _, text = file.readline().decode().removeprefix("# ").partition(": ")
            header[key] = json.loads(text)
            if key.startswith("stream "):
                blocks.append({field: np.array(each) for field, each in header[key].items()})
        # The other streams come in the order of the layouts.
        others = iter(blocks)
        streams = {
            name: _read_table(file, layouts, version)
            if name == header["table"]
            else _join_blocks(others, layouts)
            for name, layouts in header["layouts"].items()
        }
    return RunTables(header["start"], header["stop"], header["descriptors"], streams)


def _rows(layouts: Layouts) -> int:
    return next(iter(layouts.values()))["shape"][0]


def _typed(values: Any, layout: dict[str, Any]) -> np.ndarray:
    return np.asarray(values, layout["dtype"]).reshape(layout["shape"])


def _join_blocks(blocks: Iterator[dict[str, Any]], layouts: Layouts) -> dict[str, np.ndarray]:
    taken, rows = [], 0
    while rows < _rows(layouts):
        if (block := next(blocks, None)) is None:
            raise ValueError("the exported run is damaged: lines are missing above its table")
        taken.append(block)
        rows += row_count(block.values())
    return {
        key: _typed(np.concatenate([block[key] for block in taken] or [[]]), layout)
        for key, layout in layouts.items()
    }


def _read_table(file: BinaryIO, layouts: Layouts, version: int) -> dict[str, np.ndarray]:
    shapes = {key: layout["shape"][1:] for key, layout in layouts.items()}
    # In version 1, an event's longest arrays of more than three values ran down the lines.
    lengths = [shape[0] for shape in shapes.values() if len(shape) == 1 and shape[0] > 3]
    lines_per_row = max(lengths, default=1) if version == 1 else 1
    widths = {
        key: 1 if each == [lines_per_row] else math.prod(each) for key, each in shapes.items()
    }
    dtypes = [np.dtype(layouts[key]["dtype"]) for key in widths for _ in range(widths[key])]
    columns = _read_cells(file, dtypes, lines_per_row * _rows(layouts))
    fields = {}
    for key, layout in layouts.items():
        step = 1 if shapes[key] == [lines_per_row] else lines_per_row
        fields[key] = _typed(
            np.array([next(columns)[::step] for _ in range(widths[key])]).T, layout
        )
    return fields


def _read_cells(file: BinaryIO, dtypes: list[np.dtype], lines: int) -> Iterator[np.ndarray]:
    import pyarrow as pa
    from pyarrow import csv

    content = file.read()
    if not content.endswith(b"\n"):
        raise ValueError("the exported run is cut short")
    types = {
        str(index): pa.string() if dtype.kind in "Uc" else pa.from_numpy_dtype(dtype)
        for index, dtype in enumerate(dtypes)
    }
    table = csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(column_names=list(types), skip_rows_after_names=1, block_size=2**24),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=types),
    )
    if len(table) != lines:
        raise ValueError(f"the table has {len(table)} rows, but {lines} were exported")
    for column, dtype in zip(table.columns, dtypes, strict=True):
        if dtype.kind in "Uc":
            yield np.array([cell.removeprefix("'") for cell in column.to_pylist()])
        elif column.null_count and dtype.kind != "f":
            raise ValueError("the exported run is damaged: a cell of its table is empty")
        else:
            yield column.to_numpy()
