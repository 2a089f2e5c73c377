"""Camera frames, which lie in HDF5 files that stream_resource documents point to."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import numpy as np

from ...files.hdf5_writing import guarded_file
from ...files.tables import Column, row_blocks
from ...models.drafts import drafting

if TYPE_CHECKING:
    import h5py

HDF5_MIMETYPE = "application/x-hdf5"


def resource_path(resource: Mapping[str, Any]) -> Path:
    """The file that holds a run's frames.

    Parameters
    ----------
    resource
        A stream_resource document.

    Returns
    -------
    pathlib.Path
    """
    from urllib.request import url2pathname  # With it comes an HTTP client, which is slow to load.

    uri = urlsplit(resource["uri"])
    is_windows_share = os.name == "nt" and uri.netloc not in ("", "localhost")
    return Path(url2pathname(f"//{uri.netloc}{uri.path}" if is_windows_share else uri.path))


class DamagedFramesError(OSError):
    """Frames fail their checksum, or are not where the run says."""


def read_frames(resource: Mapping[str, Any], datum: Mapping[str, Any] | None = None) -> np.ndarray:
    """Read camera frames, also while their file is being written.

    Parameters
    ----------
    resource
        A stream_resource document.
    datum
        A stream_datum document; without one, all the resource's frames are read.

    Returns
    -------
    numpy.ndarray
        The frames, along the first axis. If one is damaged, an OSError says so.
    """
    indices = datum["indices"] if datum else {"start": None, "stop": None}
    return read_frame_range(resource, slice(indices["start"], indices["stop"]))


def read_frame_range(resource: Mapping[str, Any], rows: slice) -> np.ndarray:
    """Read part of a stream_resource's dataset, along its first axis."""
    with open_frames(resource) as frames:
        if rows.stop is not None and rows.stop > len(frames):
            raise DamagedFramesError(
                f"{resource_path(resource)} is damaged: it holds {len(frames)} frames, "
                f"not the {rows.stop} recorded"
            )
        return frames[rows]


@contextmanager
def open_frames(resource: Mapping[str, Any]) -> Iterator["h5py.Dataset"]:
    """Open camera frames in a `with` statement, to slice them without reading them all.

    Parameters
    ----------
    resource
        A stream_resource document.

    Yields
    ------
    h5py.Dataset
        The frames, along the first axis. If one that is read is damaged, an OSError says so.
    """
    import h5py

    if resource["mimetype"] != HDF5_MIMETYPE:
        raise ValueError(f"Only HDF5 frames can be read, not {resource['mimetype']}")
    path = resource_path(resource)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(h5py.File(path, "r", swmr=True))
            dataset = file[resource["parameters"]["dataset"]]
        except (OSError, KeyError, RuntimeError) as error:
            problem = f"is damaged ({error})" if path.exists() else "is missing"
            raise DamagedFramesError(f"{path}, which holds a run's frames, {problem}") from error
        assert isinstance(dataset, h5py.Dataset)
        try:
            yield dataset
        except OSError as error:
            if "read data" not in str(error):  # HDF5's words; the caller may have its own errors.
                raise
            raise DamagedFramesError(f"A frame in {path} is damaged ({error})") from error


def write_frames(path: Path, frames: Column) -> None:
    """Write frames, each with a checksum, to the dataset `frames` of a new file."""
    import h5py

    with (
        drafting(path) as draft,
        guarded_file(draft) as target,
        h5py.File(target, "w", libver=("v110", "v110")) as file,
    ):
        dataset = file.create_dataset(
            "frames", frames.shape, frames.dtype, chunks=(1, *frames.shape[1:]), fletcher32=True
        )
        for rows in row_blocks([frames]):
            dataset[rows] = frames[rows]
            target.check()


def frames_resource(path: Path, key: str, run_uid: str) -> dict[str, Any]:
    """A stream_resource for a file that holds one field's frames, in the dataset `frames`."""
    return {
        "uid": str(uuid.uuid4()),
        "run_start": run_uid,
        "data_key": key,
        "mimetype": HDF5_MIMETYPE,
        "uri": path.as_uri(),
        "parameters": {"dataset": "/frames"},
    }


def frames_datum(
    resource: Mapping[str, Any], descriptor: Mapping[str, Any], rows: slice, first_seq_num: int
) -> dict[str, Any]:
    """A stream_datum for these rows of a resource's frames, one for each event."""
    return {
        "uid": f"{resource['uid']}/{rows.start}",
        "stream_resource": resource["uid"],
        "descriptor": descriptor["uid"],
        "indices": {"start": rows.start, "stop": rows.stop},
        "seq_nums": {"start": first_seq_num, "stop": first_seq_num + rows.stop - rows.start},
    }
