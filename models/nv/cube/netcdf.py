"""The netCDF file that holds a cube's maps."""

import errno
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...datasets import new_file
from ...units import units_of
from ..fitting.verdict import REASONS

FORMAT = "spinsky-cube-maps"
VERSION = 1
HEADER = {"format": FORMAT, "version": VERSION, "verdicts": "; ".join(["ok", *REASONS[1:]])}
# The maps that have a dimension before y and x.
_STACKS = {
    **dict.fromkeys(("centres_mhz", "centre_errors_mhz", "contrasts", "hwhms_mhz"), "line"),
    **dict.fromkeys(("field_mt", "field_errors_mt"), "component"),
    **dict.fromkeys(("strain_mhz", "strain_errors_mhz"), "axis"),
    "shear_mpa": "plane",
}


def dimensions_of(name: str) -> tuple[str, ...]:
    """Those of the map with this name."""
    return (_STACKS[name], "y", "x") if name in _STACKS else ("y", "x")


def write_maps(
    path: str | Path,
    bands: Iterable[tuple[slice, dict[str, np.ndarray]]],
    height: int,
    attributes: dict[str, Any],
    amended: Callable[[Mapping[str, Any]], tuple[dict[str, np.ndarray], dict[str, Any]]],
) -> None:
    """Write bands of rows as they come. The file appears only once it is whole.

    `amended` sees the whole maps, and gives those to change and further attributes.
    """
    import h5netcdf

    with new_file(path) as partial, h5netcdf.File(partial, "w") as file:
        file.attrs.update(HEADER | attributes)
        file.dimensions["y"] = height
        for rows, layers in bands:
            _check_room(partial, layers, height - rows.start)
            for name, layer in layers.items():
                if name not in file.variables:
                    _create(file, name, layer)
                if layer.size:
                    file.variables[name][..., rows, :] = layer
        changed, further = amended(file.variables)
        for name, layer in changed.items():
            file.variables[name][...] = layer
        file.attrs.update(further)


def holds_maps(path: str | Path) -> bool:
    """Whether a file is one of these."""
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        return str(file.attrs.get("format")) == FORMAT


def read_maps(
    path: str | Path, names: Iterable[str]
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The maps, which stay on disk until they are used, and the file's attributes."""
    import h5py

    with h5py.File(path, "r") as file:
        attributes = dict(file.attrs)
        if attributes.get("format") != FORMAT:
            raise ValueError(f"{path} does not hold the maps of a spinsky cube fit")
        if attributes.get("version") != VERSION:
            raise ValueError(
                f"{path} has format version {attributes.get('version')}, and this spinsky reads "
                f"version {VERSION}: upgrade spinsky"
            )
        return {name: _mapped(path, file[name]) for name in names if name in file}, attributes


def _check_room(path: Path, layers: dict[str, np.ndarray], rows_left: int) -> None:
    """HDF5 answers a full disk with an obscure error, and can then crash at exit."""
    row_bytes = sum(layer[..., :1, :].nbytes for layer in layers.values())
    if shutil.disk_usage(path.parent).free < rows_left * row_bytes + 2**20:
        raise OSError(errno.ENOSPC, f"The disk of {path.parent} is full: no room for the maps")


def _create(file: Any, name: str, layer: np.ndarray) -> None:
    for dimension, size in zip(dimensions_of(name), layer.shape, strict=True):
        if dimension not in file.dimensions:
            file.dimensions[dimension] = size
    file.create_variable(name, dimensions_of(name), layer.dtype).attrs["units"] = units_of(name)


def _mapped(path: str | Path, dataset: Any) -> np.ndarray:
    """Only a contiguous dataset has an offset; one that is empty or was repacked is read now."""
    offset = dataset.id.get_offset()
    if offset is None:
        return dataset[()]
    return np.asarray(np.memmap(path, dataset.dtype, "r", offset, dataset.shape))
