"""Text tables: CSV, TSV, Qudi's .dat and oscilloscope exports."""

import csv
import io
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from .contents import Contents
from .dialect import Dialect, detect_dialect, is_missing
from .header import COMMENT_MARKS, read_header
from .limits import MAX_TEXT_BYTES, check_size
from .log_lines import as_table

MAX_HEADER_LINES = 5000
MAX_COLUMNS = 20_000
SAMPLE_LINES = 60
_WRAPPED_NAME = re.compile(r'((?<![^\n\t,;])"[^"\n]{1,60})\n([^\d"\n][^"\n]{0,60}")')
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]


class NoTableError(ValueError):
    """The text has no rows of numbers."""

    def __init__(self) -> None:
        super().__init__("the file has no rows of numbers")


def read_as_text(path: Path) -> str:
    """A file's text, with plain line ends."""
    from charset_normalizer import from_path

    check_size(path.stat().st_size, MAX_TEXT_BYTES)
    match = from_path(path, cp_isolation=ENCODINGS, threshold=1.0).best()
    text = "\0" if match is None else str(match)
    if len(re.findall(r"[\0-\x08]", text[:4096])) > 0.01 * len(text[:4096]):
        raise ValueError("the file is binary, and not MATLAB, NumPy, HDF5, TIFF or a workbook")
    return re.sub(r"\r\n?", "\n", text.replace("\0", ""))


def parse_settings(text: str) -> dict[str, Any]:
    """Text that is all header, as metadata."""
    return read_header(text.split("\n")[:MAX_HEADER_LINES], Dialect("\t"), 0)[1]


def parse_text(text: str) -> Contents:
    """A table; or, where that gives too little, readings that were printed as sentences."""
    try:
        contents = parse_table(text)
    except NoTableError:
        contents = Contents()
    if len(contents.arrays) < 2 and (table := as_table(_plain(text).split("\n"))):
        return parse_table(table, "\t")
    if not contents.arrays:
        raise NoTableError
    return contents


def parse_table(text: str, separator: str | None = None) -> Contents:
    """The numeric columns of a table, with the lines above it as names, units and metadata."""
    lines = _WRAPPED_NAME.sub(r"\1 \2", _plain(text)).split("\n")
    sample = _sample(lines)
    if max(map(len, sample), default=0) > csv.field_size_limit() * 8:
        raise ValueError("the lines are too long for a table of numbers")
    dialect = detect_dialect(sample, separator)
    numeric, full = _numeric_columns(sample, dialect)
    first = _first_row(
        lines, dialect, full, is_indented=not numeric[0] and not dialect.split(sample[-1])[0]
    )
    if 0 < len(dialect.split(lines[-1])) < len(full) and re.match(r"\s*[-+]?\d", lines[-1]):
        raise ValueError(f"the file is cut short in the middle of line {len(lines)}")
    labels, metadata = read_header(lines[:first], dialect, len(numeric))
    rows = [_without_stray_quotes(line) for line in lines[first:] if _may_be_row(line)]
    table = _parse(rows, dialect, len(numeric))[:, numeric]
    table = table[~np.isnan(table).all(axis=1)]
    if _is_column_numbers(table[0]):
        table = table[1:]
    contents = Contents(metadata=metadata)
    if len(table) == 1 < table.shape[1]:  # One long row is one array.
        contents.add("column 1", table[0])
        return contents
    for label, column in zip(np.array(labels)[numeric].tolist(), table.T, strict=True):
        contents.add(label, column)
    if not numeric[0] and len(rows) == len(table) < numeric.sum():
        contents.row_names = [dialect.split(row)[0] or "row" for row in rows]
    if damaged := int(np.isnan(table).any(axis=1).sum()):
        contents.notes.append(f"{damaged} of {len(table)} rows have cells that are not numbers")
    return contents


def _is_column_numbers(row: np.ndarray) -> bool:
    """For want of names pandas writes 0, 1, 2, after an empty cell if it writes its index."""
    numbers = row[1:] if np.isnan(row[0]) else row
    return len(numbers) > 1 and np.array_equal(numbers, np.arange(len(numbers)))


def _plain(text: str) -> str:
    """Typographic digits, spaces and minus signs as ASCII."""
    if text.isascii():
        return text
    text = re.sub(r"(?<=\d)[\u00a0\u202f\u2009](?=\d{3})", "", text)
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def _without_stray_quotes(line: str) -> str:
    """An open quote would swallow the rows after it."""
    return line.replace('"', "") if line.count('"') % 2 else line


def _may_be_row(line: str) -> bool:
    return bool(re.search(r"\d", line)) and not line.lstrip().startswith(COMMENT_MARKS)


def _sample(lines: list[str]) -> list[str]:
    """Lines from all through the table, preferring those that start with a number."""
    spread = lines[:: len(lines) // 2000 + 1]
    rows = [line for line in spread if _may_be_row(line)]
    leading = [line for line in rows if re.match(r"[\s\",;]*[-+]?[.,]?\d", line)]
    rows = leading if len(leading) > len(rows) / 10 else rows
    return rows[:: len(rows) // SAMPLE_LINES + 1]


def _numeric_columns(sample: list[str], dialect: Dialect) -> tuple[np.ndarray, np.ndarray]:
    """Which columns hold numbers, and which do so for much of the table's length."""
    rows = [dialect.split(line) for line in sample]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    if width > MAX_COLUMNS:
        raise ValueError(f"the table has {width} columns; the limit is {MAX_COLUMNS}")
    rows = [row for row in rows if len(row) == width]
    numbers = np.sum([list(map(dialect.is_number, row)) for row in rows], axis=0)
    full = numbers > 0.3 * len(rows)
    if not np.any(full):
        raise NoTableError
    # A measurement may stand beside the many more points of its fitted curve.
    missing = np.sum([list(map(is_missing, row)) for row in rows], axis=0)
    numeric = full | ((numbers > 1) & (numbers + missing >= len(rows) - 1))
    if dialect.separator == " ":  # Names that spaces separate are told apart only by their count.
        return numeric, full
    return np.trim_zeros(numeric, "b"), np.trim_zeros(full, "b")


def _first_row(lines: list[str], dialect: Dialect, numeric: np.ndarray, is_indented: bool) -> int:
    """The first whole row that leads others. Settings above a table may look like a row or two."""

    def cells_of(line: str) -> list[str]:
        cells = dialect.split(line) if _may_be_row(line) else []
        return [cell for cell, keep in zip(cells, numeric, strict=False) if keep]

    starts = []
    for index, line in enumerate(lines[:MAX_HEADER_LINES]):
        cells = cells_of(line)
        if len(cells) < numeric.sum() or not any(map(dialect.is_number, cells)):
            continue
        if is_indented and dialect.split(line)[0]:  # LabVIEW names its settings in that column.
            continue
        # In a wide table, a corner label may start the row of frequencies.
        checked = cells[1:] if len(cells) > 20 else cells
        if all(dialect.is_number(cell) or is_missing(cell) for cell in checked):
            starts.append(index)
            following = [line for line in lines[index + 1 : index + 9] if re.search(r"\w", line)][
                :4
            ]
            rows = [any(map(dialect.is_number, cells_of(line))) for line in following]
            if rows.count(False) < 2:
                return index
    if not starts:
        raise NoTableError
    return starts[0]


def _parse(rows: list[str], dialect: Dialect, width: int) -> np.ndarray:
    """The first `width` cells of each row, with NaN for any that is not a finite number."""
    import pandas as pd

    frame = pd.read_csv(
        io.StringIO("\n".join(rows)),
        sep=r"\s+" if dialect.separator == " " else dialect.separator,
        names=range(width),
        usecols=range(width),
        index_col=False,
        decimal=dialect.decimal,
        thousands=dialect.thousands or None,
        skipinitialspace=True,
        low_memory=False,
    )
    for name in frame.select_dtypes(exclude="number"):
        cells = frame[name].astype(str).str.replace(dialect.thousands or " ", "")
        frame[name] = pd.to_numeric(cells.str.replace(dialect.decimal, "."), errors="coerce")
    table = frame.to_numpy(dtype=float)
    return np.where(np.isfinite(table), table, np.nan)
