"""Write an archived run to a file that other programs, and other archives, can read."""

import logging
import os
import shutil
from contextlib import ExitStack
from numbers import Integral
from pathlib import Path

from ..files.meg_layout import MEG_ENDING, meg_files, write_meg
from ..files.runs import asset_beside, write_run
from ..files.tables import RunTables
from ..models.drafts import drafting
from .archive import Archive, RunReference
from .reading.streams import RunStreams
from .store.frames import DamagedFramesError

logger = logging.getLogger(__name__)


def export_run(
    archive: Archive, run: RunReference, path: str | os.PathLike[str], stream: str | None = None
) -> list[Path]:
    """Write a run, with all its streams, a block of rows at a time.

    Parameters
    ----------
    archive, run
        The archive, and the run as its methods take it.
    path
        The file to write. Its suffix chooses CSV (`.csv`) or netCDF (`.nc`, `.h5`, `.hdf5`).
        A record of field goes to `NAME_meg.bin` and two files beside it, which MNE opens.
    stream
        The stream that a CSV lays out as its table; by default `primary`.

    Returns
    -------
    list of pathlib.Path
        The file, and beside it a copy of each file that the run's result names, such as its maps.
    """
    run = archive.uid(run) if isinstance(run, str | Integral) else run  # -1 may move on meanwhile.
    read = RunStreams(timestamps=False).extend(archive.documents(run))
    if Path(path).name.endswith(MEG_ENDING):
        with ExitStack() as drafts:
            written = meg_files(Path(path))
            write_meg(_tables(read), *(drafts.enter_context(drafting(each)) for each in written))
        return written
    try:
        write_run(_tables(read), path, stream)
    except DamagedFramesError:
        for each in read.streams.values():
            each.allow_damaged_frames()
        write_run(_tables(read), path, stream)
    written = [Path(path)]
    try:
        assets = archive.assets(run) if read.summary.assets else {}
    except OSError as error:
        logger.warning("%s, so it is not exported.", error)
        assets = {}
    for key, source in assets.items():
        written.append(asset_beside(Path(path), key, source.name))
        with drafting(written[-1]) as draft:
            shutil.copyfile(source, draft)
    return written


def _tables(read: RunStreams) -> RunTables:
    # A stream that was declared but never used has no columns.
    used = {name: stream for name, stream in read.streams.items() if stream.layouts}
    descriptors = {name: stream.descriptors[0] for name, stream in used.items()}
    streams = {name: stream.fields() for name, stream in used.items()}
    for fields in streams.values():
        fields.pop("seq_num", None)
    return RunTables(read.summary.start, read.summary.stop, descriptors, streams)
