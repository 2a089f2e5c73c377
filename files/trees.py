"""Sort nested groups, structs, cells and lists into arrays and metadata."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .contents import Contents, unit_of
from .dialect import Dialect, is_missing

# Shorter arrays are settings, such as the ends of a sweep, rather than data.
MIN_ARRAY_SIZE = 5
MAX_SETTING_SIZE = 100
_PLAIN = Dialect(",")
_PRINTED_ARRAY = re.compile(r"\[[-+.,\deE\s]+\]")  # as `json.dump(..., default=str)` leaves it


def flattened(tree: Mapping[Any, Any], contents: Contents | None = None, at: str = "") -> Contents:
    """Label each value by its path, such as "scan/channel/2/counts"."""
    contents = contents or Contents()
    for key, value in tree.items():
        label, value = f"{at}{key}", _regular(value)
        if isinstance(value, Mapping):
            flattened(value, contents, f"{label}/")
        elif isinstance(value, list):
            flattened({f"{key} {place}": item for place, item in enumerate(value, 1)}, contents, at)
        elif value.dtype.kind in "iufc" and value.size >= MIN_ARRAY_SIZE:
            contents.add(label, value)
        elif value.dtype.kind in "biufUS" and value.size <= MAX_SETTING_SIZE:
            contents.metadata[label] = decoded(value).tolist()
    return contents


def decoded(array: np.ndarray) -> np.ndarray:
    """The array with any bytes as text."""
    is_bytes = array.dtype.kind == "S"
    return np.asarray(np.strings.decode(array, "utf-8", "replace")) if is_bytes else array


def with_unit(label: str, unit: Any) -> str:
    """The label with a unit in brackets, unless it has one."""
    return f"{label} ({unit})" if unit and not unit_of(label) else label


def is_lookup(tree: Mapping[Any, Any]) -> bool:
    """Whether it gives a number for each of many numbers, such as frequencies or a table's rows."""
    return len(tree) >= MIN_ARRAY_SIZE and all(map(_is_number, [*tree, *tree.values()]))


def _is_number(item: Any) -> bool:
    """JSON may have its numbers as text."""
    is_text = isinstance(item, str) and (_PLAIN.is_number(item) or is_missing(item))
    return is_text or item is None or isinstance(item, int | float)


def _regular(value: Any) -> Any:
    """A group by its names, a list of unlike things, or one array."""
    if isinstance(value, str) and _PRINTED_ARRAY.fullmatch(value):
        cells = value[1:-1].replace(",", " ").split()
        value = cells if len(cells) >= MIN_ARRAY_SIZE and all(map(_is_number, cells)) else value
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if isinstance(value, Mapping) and is_lookup(value):
        keys, values = _regular(list(value)), _regular(list(value.values()))
        is_index = np.array_equal(keys, np.arange(len(keys)))
        return values if is_index else {"keys": keys, "values": values}
    if isinstance(value, Mapping):
        return value
    if not isinstance(value, list) or not value:
        return np.squeeze(np.asarray(value))
    if all(isinstance(item, Mapping) for item in value):
        return _from_records(value)
    if all(item is None or isinstance(item, int | float) for item in value):
        return np.squeeze(np.array(value, float if None in value else None))
    if len(value) >= MIN_ARRAY_SIZE and all(map(_is_number, value)):
        return np.array([np.nan if is_missing(str(item)) else item for item in value], float)
    items = [_regular(item) for item in value]
    forms = {(np.shape(item), item.dtype.kind in "US") for item in items if _is_array(item)}
    is_even = len(forms) == 1 and all(map(_is_array, items))
    # Two or three traces are more often channels than repeats, so they stay apart.
    if is_even and (len(items) > 3 or np.size(items[0]) < MIN_ARRAY_SIZE):
        return np.squeeze(np.array(items))
    return items


def _from_records(records: list[Mapping[Any, Any]]) -> dict[Any, Any]:
    """Fields of single values become columns. Whatever is larger stays in its numbered record."""
    fields: dict[Any, Any] = {}
    records = [dict(_lifted(record)) for record in records]
    for key in dict.fromkeys(key for record in records for key in record):
        values = [_regular(record.get(key)) for record in records]
        if all(isinstance(value, np.ndarray) and value.size <= 1 for value in values):
            fields[key] = [value.item() if value.size else None for value in values]
    larger = {
        place: {key: value for key, value in record.items() if key not in fields}
        for place, record in enumerate(records, 1)
    }
    return fields | {place: record for place, record in larger.items() if record}


def _lifted(record: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    """A record's items, and beside each group the single numbers in it."""
    for key, value in record.items():
        yield key, value
        if isinstance(value, Mapping) and not is_lookup(value):
            numbers = (
                (name, item) for name, item in value.items() if isinstance(item, int | float)
            )
            yield from ((f"{key} {name}", item) for name, item in numbers)


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind != "O"
