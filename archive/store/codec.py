"""Documents as bytes (exact, for the journal) and as JSON values (for Tiled's metadata)."""

import dataclasses
import math
import os
import reprlib
import uuid
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from enum import Enum, IntEnum
from typing import Any

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

Document = dict[str, Any]
NamedDocument = tuple[str, Document]

# JSON readers hold numbers as doubles, which lose digits past this.
LARGEST_JSON_INTEGER = 2**53
# JSON libraries, and Python itself, give up on nesting that is not many times deeper.
DEEPEST_NESTING = 32


class _Extension(IntEnum):
    """The msgpack extension codes. They are part of the stored format."""

    ARRAY = 1
    NUMPY_SCALAR = 2
    TUPLE = 3
    COMPLEX = 4
    LONG_INTEGER = 5
    NUMPY_SCALARS = 6
    ONE_VALUE_FOR_ALL = 7
    NUMBERED_UIDS = 8


def pack(value: Any) -> bytes:
    """Encode any value. Numbers, arrays, text and containers come back exactly; others as text."""
    packed = msgpack.packb(
        value, default=_encode, strict_types=True, unicode_errors="surrogatepass"
    )
    assert packed is not None
    return packed


def unpack(data: bytes) -> Any:
    """Decode what `pack` wrote."""
    return msgpack.unpackb(
        data, ext_hook=_decode, strict_map_key=False, unicode_errors="surrogatepass"
    )


def storable(value: Any, depth: int = DEEPEST_NESTING) -> Any:
    """A copy as it will be read back. A part that cannot be, such as a cycle, becomes text."""
    if not nests_deeper(value, depth):
        with suppress(Exception):  # Users' objects can fail in any way, and must not cost a run.
            if not nests_deeper(copy := unpack(pack(value)), depth):
                return copy
    if isinstance(value, dict) and DEEPEST_NESTING - depth < 4:
        return {str(key): storable(item, depth - 1) for key, item in value.items()}
    return reprlib.repr(value)


def nests_deeper(value: Any, depth: int = DEEPEST_NESTING) -> bool:
    """Whether containers lie within one another more than `depth` deep."""
    level = [value]
    for _ in range(depth + 1):
        containers = {id(each): each for each in level if isinstance(each, dict | list | tuple)}
        if not containers:
            return False
        level = [
            item
            for each in containers.values()
            for item in (each.values() if isinstance(each, dict) else each)
        ]
    return True


def check_nesting(metadata: Any) -> None:
    """Refuse what could not be stored, listed or reported as it is."""
    if nests_deeper(metadata):
        raise ValueError(f"metadata cannot be nested more than {DEEPEST_NESTING} levels deep")


def new_row_uids(count: int) -> list[str]:
    """Uids for a page's rows, which a journal stores in a few bytes."""
    return _numbered_uids(str(uuid.uuid4())[:-8], count)


def _numbered_uids(stem: str, count: int) -> list[str]:
    return [f"{stem}{row:08x}" for row in range(count)]


def compact_page(page: Document) -> Document:
    """An event page that reads back the same, but packs at once, and without what repeats."""
    compact = page | {"time": _compact_column(page["time"])}
    for part in ("data", "timestamps"):
        compact[part] = {key: _compact_column(column) for key, column in page[part].items()}
    if len({*map(id, (stamps := compact["timestamps"]).values())}) == 1:
        shared = [list(stamps), pack(next(iter(stamps.values())))]
        compact["timestamps"] = _extension(_Extension.ONE_VALUE_FOR_ALL, shared)
    if type(uids := page.get("uid")) is list and uids:
        pattern = str(uids[0])[:-8], len(uids)
        if uids == _numbered_uids(*pattern):
            compact["uid"] = _extension(_Extension.NUMBERED_UIDS, list(pattern))
    return compact


def _compact_column(column: Any) -> Any:
    of_numpy = type(column) is list and column and isinstance(column[0], np.number | np.bool_)
    if of_numpy and len(set(map(type, column))) == 1:
        return _array_extension(_Extension.NUMPY_SCALARS, np.array(column))
    return column


def _encode(value: Any) -> Any:
    if hasattr(type(value), "__array__"):
        array = np.asarray(value)
        if array.dtype.hasobject:
            return array.tolist()
        code = _Extension.NUMPY_SCALAR if isinstance(value, np.generic) else _Extension.ARRAY
        return _array_extension(code, array)
    if isinstance(value, tuple | Set):
        return _extension(_Extension.TUPLE, list(value))
    if isinstance(value, complex):
        return _extension(_Extension.COMPLEX, [value.real, value.imag])
    if type(value) is int:
        return _extension(_Extension.LONG_INTEGER, hex(value))
    return _simplified(value)


def _extension(code: _Extension, parts: Any) -> msgpack.ExtType:
    return msgpack.ExtType(code, pack(parts))


def _array_extension(code: _Extension, array: np.ndarray) -> msgpack.ExtType:
    return _extension(code, [dtype_to_descr(array.dtype), list(array.shape), array.tobytes()])


def _simplified(value: Any) -> Any:
    """The nearest built-in value to a user's own object."""
    if isinstance(value, Enum):
        return value.value if isinstance(value, int | str) else value.name
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(value)
    return str(value)


def _decode(code: int, data: bytes) -> Any:
    parts = unpack(data)
    match _Extension(code):
        case _Extension.ARRAY:
            return _array(*parts)
        case _Extension.NUMPY_SCALAR:
            return _array(*parts)[()]
        case _Extension.NUMPY_SCALARS:
            return list(_array(*parts))
        case _Extension.TUPLE:
            return tuple(parts)
        case _Extension.COMPLEX:
            return complex(*parts)
        case _Extension.LONG_INTEGER:
            return int(parts, 16)
        case _Extension.ONE_VALUE_FOR_ALL:
            return {key: unpack(parts[1]) for key in parts[0]}
        case _Extension.NUMBERED_UIDS:
            return _numbered_uids(*parts)


def _array(description: Any, shape: list[int], data: bytes) -> np.ndarray:
    return np.frombuffer(data, descr_to_dtype(description)).reshape(shape).copy()


def as_json(value: Any) -> Any:
    """An unpacked value as strict JSON holds it: arrays are lists, NaN and infinity are None."""
    match value:
        case np.ndarray() | np.generic():
            return as_json(value.tolist())
        case dict():
            return {as_json(str(key)): as_json(item) for key, item in value.items()}
        case list() | tuple():
            return [as_json(item) for item in value]
        case float():
            return value if math.isfinite(value) else None
        case int() if abs(value) <= LARGEST_JSON_INTEGER:
            return value
        case None:
            return None
    # PostgreSQL refuses NUL, and UTF-8 a lone surrogate.
    return str(value).replace("\0", "").encode(errors="replace").decode()
