"""A run as netCDF: a group for each stream."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from .formats import MAX_RUN_BYTES, check_size
from .hdf5_writing import guarded_file
from .tables import (
    FORMAT_KEY,
    FORMAT_VERSION,
    Column,
    RunTables,
    as_text,
    check_version,
    encodable,
    row_blocks,
)


def write_netcdf(run: RunTables, path: Path) -> None:
    """Write the run a block of rows at a time, with its documents as JSON in attributes."""
    import h5netcdf

    with guarded_file(path) as target, h5netcdf.File(target, "w") as file:
        file.attrs.update({FORMAT_KEY: FORMAT_VERSION, "summary": _hdf5_text(run.summary)})
        file.attrs.update(start=as_text(run.start), stop=as_text(run.stop))
        for name, fields in run.streams.items():
            group = file.create_group(name)
            group.attrs["descriptor"] = as_text(run.descriptors[name])
            for key, column in fields.items():
                variable = _create_variable(group, key, column, run.units(name, key))
                for rows in row_blocks([column]):
                    variable[rows] = _stored(column[rows])
                    target.check()


def _create_variable(group: Any, key: str, column: Column, units: str) -> Any:
    import h5py

    # Arrays of equal length share a dimension, so that one plots against another.
    dimensions = ["seq_num", *(f"dim{i}_{size}" for i, size in enumerate(column.shape[1:], 1))]
    for dimension, size in zip(dimensions, column.shape, strict=True):
        if dimension not in group.dimensions:
            group.dimensions[dimension] = size
    # netCDF has no booleans; this is how xarray stores them.
    dtype = {"U": h5py.string_dtype(), "b": np.dtype("i1")}.get(column.dtype.kind, column.dtype)
    variable = group.create_variable(key, dimensions, dtype)
    if column.dtype.kind == "b":
        variable.attrs["dtype"] = "bool"
    if units:
        variable.attrs["units"] = units
    return variable


def _stored(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "U":
        return np.vectorize(_hdf5_text, [object])(values)
    return values.astype("i1") if values.dtype.kind == "b" else values


def _hdf5_text(text: str) -> str:
    return encodable(text).replace("\0", "")


def read_netcdf(path: Path) -> RunTables:
    """The reverse of `write_netcdf`."""
    import xarray as xr

    raw: Any = dict.fromkeys(["decode_times", "decode_timedelta", "mask_and_scale"], False)
    with xr.open_datatree(path, engine="h5netcdf", **raw) as tree:
        check_version(tree.attrs[FORMAT_KEY])
        check_size(tree.nbytes, MAX_RUN_BYTES)
        groups = tree.children.items()
        return RunTables(
            start=json.loads(tree.attrs["start"]),
            stop=json.loads(tree.attrs["stop"]),
            descriptors={name: json.loads(group.attrs["descriptor"]) for name, group in groups},
            streams={
                name: {str(key): _plain(array.values) for key, array in group.variables.items()}
                for name, group in groups
            },
        )


def _plain(values: Any) -> Any:
    return values.astype(str) if values.dtype.kind in "OT" else values
