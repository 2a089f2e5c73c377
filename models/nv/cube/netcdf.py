"""The netCDF file that holds a cube's maps."""

import errno
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...drafts import drafting
from ..fitting.verdict import OK, REASONS

FORMAT = "spinsky-cube-maps"
VERSION = 1
_PLANE, _PER_LINE, _VECTOR = ("y", "x"), ("line", "y", "x"), ("component", "y", "x")
_PER_AXIS = ("axis", "y", "x")
# Each map's dimensions and unit.
LAYERS = {
    "verdict": (_PLANE, ""),
    "centres_mhz": (_PER_LINE, "MHz"),
    "centre_errors_mhz": (_PER_LINE, "MHz"),
    "contrasts": (_PER_LINE, ""),
    "hwhm_mhz": (_PLANE, "MHz"),
    "hwhms_mhz": (_PER_LINE, "MHz"),
    "baseline": (_PLANE, ""),
    "field_mt": (_VECTOR, "mT"),
    "field_errors_mt": (_VECTOR, "mT"),
    "d_mhz": (_PLANE, "MHz"),
    "d_error_mhz": (_PLANE, "MHz"),
    "strain_mhz": (_PER_AXIS, "MHz"),
    "strain_errors_mhz": (_PER_AXIS, "MHz"),
    "temperature_change_k": (_PLANE, "K"),
    "temperature_change_error_k": (_PLANE, "K"),
    "pressure_mpa": (_PLANE, "MPa"),
    "pressure_error_mpa": (_PLANE, "MPa"),
    "shear_mpa": (("plane", "y", "x"), "MPa"),
    "shear_error_mpa": (_PLANE, "MPa"),
    "projection_mt": (_PLANE, "mT"),
    "projection_error_mt": (_PLANE, "mT"),
}
HEADER = {"format": FORMAT, "version": VERSION, "verdicts": "; ".join(["ok", *REASONS[1:]])}
_NAMES = {
    "component": ["x", "y", "z"],
    "plane": ["yz", "zx", "xy"],
    "axis": ["[1 1 1]", "[1 -1 -1]", "[-1 1 -1]", "[-1 -1 1]"],
}


def coordinates(sizes: Mapping[str, int], pixel_um: float | None) -> dict[str, tuple[Any, Any]]:
    """The values and attributes that label each dimension. The first pixel's centre is zero."""
    step, unit = (1.0, "pixel") if pixel_um is None else (pixel_um, "µm")
    places = {name: (step * np.arange(sizes[name]), {"units": unit}) for name in _PLANE}
    return places | {name: (names, {}) for name, names in _NAMES.items() if name in sizes}


def blanked(values: np.ndarray, ok: np.ndarray) -> np.ndarray:
    """Maps with NaN at the pixels that are not to be trusted."""
    return np.where(ok, values, np.nan) if values.dtype.kind == "f" else values


def prepare_for_others(path: str | Path) -> None:
    """Give a fit's file its coordinates and `ok`, and put NaN for its best guesses, in place."""
    import h5netcdf
    import h5py

    with h5netcdf.File(path, "r+") as file:
        if "ok" in file.variables:
            return
        ok = np.asarray(file["verdict"][...]) == OK
        for variable in file.variables.values():
            for plane in np.ndindex(variable.shape[:-2]):
                variable[*plane, :, :] = blanked(variable[*plane, :, :], ok)
        full_mhz = 2 * np.asarray(file["hwhm_mhz"][...])
        file.create_variable("fwhm_mhz", _PLANE, data=full_mhz).attrs["units"] = "MHz"
        file.create_variable("ok", _PLANE, data=ok.astype(np.int8)).attrs["dtype"] = "bool"
        sizes = {name: dimension.size for name, dimension in file.dimensions.items()}
        for name, (values, attributes) in coordinates(sizes, file.attrs.get("pixel_um")).items():
            data = np.array(values, float if name in _PLANE else h5py.string_dtype())
            file.create_variable(name, (name,), data.dtype, data).attrs.update(attributes)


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

    path = Path(path)
    if path.exists():
        raise FileExistsError(f"{path} exists: remove it, or choose another name for the maps")
    with drafting(path) as partial, h5netcdf.File(partial, "w") as file:
        file.attrs.update(HEADER | attributes)
        file.dimensions["y"] = height
        for rows, layers in bands:
            _check_room(path, layers, height - rows.start)
            for name, layer in layers.items():
                variable = file.variables.get(name)
                variable = _create(file, name, layer) if variable is None else variable
                if layer.size:
                    variable[..., rows, :] = layer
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


def read_maps(path: str | Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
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
        return {name: _mapped(path, file[name]) for name in LAYERS if name in file}, attributes


def _check_room(path: Path, layers: dict[str, np.ndarray], rows_left: int) -> None:
    """HDF5 answers a full disk with an obscure error, and can then crash at exit."""
    row_bytes = sum(layer[..., :1, :].nbytes for layer in layers.values())
    if shutil.disk_usage(path.parent).free < rows_left * row_bytes + 2**20:
        raise OSError(errno.ENOSPC, f"The disk of {path.parent} is full: no room for the maps")


def _create(file: Any, name: str, layer: np.ndarray) -> Any:
    dimensions, unit = LAYERS[name]
    for dimension, size in zip(dimensions, layer.shape, strict=True):
        if dimension not in file.dimensions:
            file.dimensions[dimension] = size
    variable = file.create_variable(name, dimensions, layer.dtype)
    variable.attrs["units"] = unit
    return variable


def _mapped(path: str | Path, dataset: Any) -> np.ndarray:
    """Only a contiguous dataset has an offset; one that is empty or was repacked is read now."""
    offset = dataset.id.get_offset()
    if offset is None:
        return dataset[()]
    return np.asarray(np.memmap(path, dataset.dtype, "r", offset, dataset.shape))
