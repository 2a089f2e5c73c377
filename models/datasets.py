"""Labelled maps as files for other programs."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from .drafts import drafting

if TYPE_CHECKING:
    import xarray


def new_file(path: str | Path, replace: bool = False) -> AbstractContextManager[Path]:
    """A path to write to. The file appears under its own name only once it is whole."""
    if Path(path).exists() and not replace:
        raise FileExistsError(f"{path} exists: remove it, or choose another name")
    return drafting(path)


def save_dataset(dataset: "xarray.Dataset", path: str | Path, replace: bool = False) -> None:
    """Write a new MATLAB file if the name ends in `.mat`, and otherwise netCDF.

    In MATLAB a map is (y, x, component), and the struct `units` has each variable's unit.
    """
    from scipy.io import savemat

    with new_file(path, replace) as partial:
        if Path(path).suffix.lower() == ".mat":
            variables = dataset.transpose("y", "x", ...).variables
            arrays = {name: each.values for name, each in variables.items()}
            units = {name: each.attrs.get("units", "") for name, each in variables.items()}
            savemat(partial, {**dataset.attrs, **arrays, "units": units}, appendmat=False)
        else:
            dataset.to_netcdf(partial, engine="h5netcdf")


def maps_file(assets: Mapping[str, Path], run: object, point: int | None) -> Path:
    """The one among a run's files that holds its maps, or those of a point of a series."""
    found = [path for key, path in assets.items() if point is None or key.endswith(f"_{point}")]
    if not found:
        raise ValueError(f"run {run} stored no such maps; for an unfinished one, use `reanalyse`")
    if len(found) > 1:
        raise ValueError(f"run {run} has {len(found)} sets of maps: choose one with `point`")
    return found[0]
