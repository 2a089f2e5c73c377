"""Labelled maps as files for other programs."""

from pathlib import Path
from typing import TYPE_CHECKING

from .drafts import drafting

if TYPE_CHECKING:
    import xarray


def save_dataset(dataset: "xarray.Dataset", path: str | Path, replace: bool = False) -> None:
    """Write a new MATLAB file if the name ends in `.mat`, and otherwise netCDF.

    In MATLAB a map is (y, x, component), and the struct `units` has each variable's unit.
    """
    from scipy.io import savemat

    path = Path(path)
    if path.exists() and not replace:
        raise FileExistsError(f"{path} exists: remove it, or choose another name")
    with drafting(path) as partial:
        if path.suffix.lower() == ".mat":
            variables = dataset.transpose("y", "x", ...).variables
            arrays = {name: each.values for name, each in variables.items()}
            units = {name: each.attrs.get("units", "") for name, each in variables.items()}
            savemat(partial, {**dataset.attrs, **arrays, "units": units}, appendmat=False)
        else:
            dataset.to_netcdf(partial, engine="h5netcdf")
