"""MATLAB files of every version, with their structs, cells, tables and objects."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from .contents import Contents
from .hdf5 import read_hdf5, stored_datasets
from .limits import check_size
from .trees import flattened
from .widefield import with_qdmlab_frames


def read_matlab(path: Path) -> Contents:
    """Every variable, as arrays and metadata. No method of an object is ever run."""
    import h5py
    from scipy.io import loadmat, whosmat

    notes = [] if find_spec("matio") else ["MATLAB's tables and objects need the package mat-io"]
    if notes and h5py.is_hdf5(path):
        return replace(read_hdf5(path), notes=notes)
    if notes:  # mat-io cannot be installed on every Python.
        check_size(sum(8 * math.prod(shape) for _, shape, _ in whosmat(path, appendmat=False)))
        variables = loadmat(path, appendmat=False, simplify_cells=True)
    else:
        # The library warns of each class that it leaves as bare properties.
        with warnings.catch_warnings(action="ignore"):
            variables = _plain(_load(path), set())
    tree = {key: value for key, value in variables.items() if key[:2] != "__"}
    return flattened(with_qdmlab_frames(tree), Contents(notes=notes))


def _load(path: Path) -> dict[str, Any]:
    import h5py
    import pandas as pd

    # Its import changes this for the whole process.
    with pd.option_context("future.infer_string", pd.get_option("future.infer_string")):
        import matio

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            if not all(stored_datasets(file).values()):
                raise ValueError("it takes data from other files")
    else:
        check_size(sum(8 * math.prod(shape) for shape, _ in matio.whosmat(path).values()))
    return matio.load_from_mat(path)


def _plain(value: Any, seen: set[int]) -> Any:
    """Structs, tables and objects as dicts, and cells as lists."""
    import pandas as pd
    from matio.utils import MatlabFunction, MatlabOpaque

    if isinstance(value, MatlabFunction) or id(value) in seen:
        return None
    if isinstance(value, MatlabOpaque):
        seen.add(id(value))  # Handles may refer to each other.
        return _plain(value.properties, seen)
    if isinstance(value, pd.DataFrame):
        return {name: _plain(column.to_numpy(), seen) for name, column in value.items()}
    if isinstance(value, Mapping):
        return {key: _plain(item, seen) for key, item in value.items()}
    if not isinstance(value, np.ndarray) or not (value.dtype.names or value.dtype.kind == "O"):
        return value
    items = list(value.ravel(order="F"))
    if names := value.dtype.names:
        items = [{name: item[name] for name in names} for item in items]
    items = [_plain(item, seen) for item in items]
    return items[0] if len(items) == 1 else items
