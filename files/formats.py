"""Open a file by what its first bytes say it is. Nothing is ever unpickled."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from .contents import Contents
from .hdf5 import read_hdf5
from .limits import MAX_ARRAY_BYTES, MAX_TEXT_BYTES, TooLargeError, check_size
from .matlab import read_matlab
from .text import parse_text, read_as_text
from .trees import flattened, is_lookup
from .widefield import numpy_arrays, read_qdmpy_labview, spool_beside
from .workbook import read_workbook

MAX_RUN_BYTES = 4 * MAX_ARRAY_BYTES  # An exported run may hold many sweeps of camera frames.
HDF5_SIGNATURE = b"\x89HDF"
PICKLED = "it holds a pickled object, which is not safe to load"
WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def read_contents(path: Path) -> Contents:
    """Every numeric array in a file, and its metadata."""
    with path.open("rb") as file:
        start = file.read(1024)
    if not start.strip():
        raise ValueError("the file is empty")
    if (binary := _binary_format(path, start)) is None:
        text = read_as_text(path)
        if not _is_json(text):
            return parse_text(text)
        binary = "JSON", lambda path: _parse_json(text)
    name, reader = binary
    check_size(path.stat().st_size)
    try:
        return reader(path)
    except TooLargeError:
        raise
    except Exception as error:  # Each library has its own exceptions for a damaged file.
        raise ValueError(
            f"the {name} file cannot be read, and may be damaged or cut short ({error})"
        ) from error


def _binary_format(path: Path, start: bytes) -> tuple[str, Callable[[Path], Contents]] | None:
    if spool_beside(path).is_file():
        return "qdmpy", read_qdmpy_labview
    is_version_4 = path.suffix.lower() == ".mat" and b"\0" in start[:4]  # which has no signature
    if is_version_4 or (start.startswith(b"MATLAB") and start[126:128] in (b"IM", b"MI")):
        return "MATLAB", read_matlab
    if HDF5_SIGNATURE in (start[:4], start[512:516]):
        return "HDF5", read_hdf5
    if start.startswith(b"\x93NUMPY"):
        return "NumPy", _read_npy
    if start.startswith(b"PK\x03\x04"):
        return "zip", _read_zip
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return "Excel", read_workbook
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return "TIFF", _read_tiff
    return None


def _is_json(text: str) -> bool:
    """A table's title or settings may stand in brackets too, but its last row does not."""
    first = text.lstrip()[:10_000].partition("\n")[0]
    is_open = sum(map(first.count, "[{")) > sum(map(first.count, "]}"))
    return first[:1] in ("[", "{") and (is_open or text.rstrip()[-1] in "]}")


def _parse_json(text: str) -> Contents:
    try:
        tree = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        tree = [json.loads(line) for line in text.splitlines() if line.strip()]  # JSON Lines
    return flattened(tree if isinstance(tree, dict) and not is_lookup(tree) else {"data": tree})


def _read_npy(path: Path) -> Contents:
    with path.open("rb") as file:
        array = _array_in(file)
    return Contents(notes=[PICKLED]) if array is None else flattened(numpy_arrays(path, array))


def _array_in(file: IO[bytes]) -> np.ndarray | None:
    """None for a pickled object."""
    try:
        return np.lib.format.read_array(file)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise


def _read_zip(path: Path) -> Contents:
    with zipfile.ZipFile(path) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
        if WORKBOOK_PARTS & set(names := archive.namelist()):
            check_size(unpacked_bytes, 4 * MAX_TEXT_BYTES)  # XML takes four times the room.
            return read_workbook(path)
        check_size(unpacked_bytes)
        arrays = {name[:-4]: _array_in(archive.open(name)) for name in names if name[-4:] == ".npy"}
    notes = [f"skipped {name!r}: {PICKLED}" for name, array in arrays.items() if array is None]
    return flattened(arrays, Contents(notes=notes if arrays else ["unpack a zip archive first"]))


def _read_tiff(path: Path) -> Contents:
    import tifffile

    with tifffile.TiffFile(path) as file:
        check_size(sum(series.nbytes for series in file.series))
        # Frames that were appended one at a time each make a series of their own.
        frames = [series.asarray() for series in file.series]
    contents = flattened({"frames": frames[0] if len(frames) == 1 else np.stack(frames)})
    contents.freq_dimension = 0
    return contents
