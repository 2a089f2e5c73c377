"""A whole run as one CSV or netCDF file, which reads back to the same numbers."""

import json
import os
import re
from pathlib import Path

from ..models.drafts import drafting
from .formats import HDF5_SIGNATURE, MAX_RUN_BYTES, check_size
from .run_csv import CSV_MARK, read_csv, write_csv
from .run_netcdf import read_netcdf, write_netcdf
from .tables import FORMAT_KEY, RunTables

NETCDF_SUFFIXES = (".nc", ".h5", ".hdf5")


def write_run(run: RunTables, path: str | os.PathLike[str], stream: str | None = None) -> None:
    """Write CSV or netCDF, by the suffix. In a CSV, `stream` is the one laid out as the table."""
    path = Path(path)
    if path.suffix.lower() not in (".csv", *NETCDF_SUFFIXES):
        raise ValueError(f"{path.name} must end in .csv, {', '.join(NETCDF_SUFFIXES)} or _meg.bin")
    with drafting(path) as draft:
        if path.suffix.lower() == ".csv":
            write_csv(run, draft, stream)
        else:
            write_netcdf(run, draft)


def asset_beside(export: Path, key: str, name: str) -> Path:
    """Where the file that a result's field names goes: `run.WORD.nc` for `WORD_file`."""
    word = re.sub(r"\W", "_", key.removesuffix("_file"))
    return export.with_name(f"{export.stem}.{word}{Path(name).suffix}")


def is_exported_asset(path: Path) -> bool:
    """Whether a file lies where `asset_beside` puts one, next to an exported run."""
    stem = path.stem.rpartition(".")[0]
    exports = [path.with_name(stem + suffix) for suffix in (".csv", *NETCDF_SUFFIXES) if stem]
    has_export = any(each.is_file() and is_exported_run(each) for each in exports)
    return has_export and not is_exported_run(path)


def is_exported_run(path: Path) -> bool:
    """Whether `write_run` made this file."""
    with path.open("rb") as file:
        start = file.read(64)
    if not start.startswith(HDF5_SIGNATURE):
        return start.startswith(CSV_MARK.encode())
    import h5py

    try:
        with h5py.File(path) as file:
            return FORMAT_KEY in file.attrs
    except OSError:  # Damaged, which the reader that comes next explains.
        return False


def read_run(path: str | os.PathLike[str]) -> RunTables:
    """Read a file that `write_run` made."""
    path = Path(path)
    check_size(path.stat().st_size, MAX_RUN_BYTES)
    with path.open("rb") as file:
        is_netcdf = file.read(4) == HDF5_SIGNATURE
    try:
        return read_netcdf(path) if is_netcdf else read_csv(path)
    except (KeyError, TypeError, IndexError, json.JSONDecodeError) as error:
        raise ValueError(f"the exported run is damaged ({error!r})") from error
