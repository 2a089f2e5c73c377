"""Takes over what format 1 kept only in Tiled's catalog: the runs' order, and received runs.

The catalog is read as Tiled 0.2.23 wrote it, without Tiled, and is left as it is.
"""

import base64
import json
import logging
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ...files.tables import RunTables
from ...models.drafts import write_atomically
from ..index.database import sqlite_uri
from ..index.run_index import FORMAT_1_ORDER, read_format_1_order
from ..reading.damage import DAMAGE_KEY, JournalReader
from ..store.codec import Document
from ..store.folder import ArchiveFolder
from ..store.frames import HDF5_MIMETYPE
from .from_tables import table_documents
from .whole_runs import write_whole_run

logger = logging.getLogger(__name__)

DONE_MARKER = "runs-have-moved-to-journals"
_RECEIVED_RUNS = """
    SELECT id, key, metadata FROM nodes WHERE instr(specs, '"BlueskyRun"')
    AND id NOT IN (SELECT node_id FROM data_sources)
"""
_PARTS = """
    SELECT key, mimetype, parameters, structure, data_uri FROM nodes
    JOIN data_sources ON node_id = nodes.id JOIN structures ON structures.id = structure_id
    JOIN data_source_asset_association ON data_source_id = data_sources.id
    JOIN assets ON assets.id = asset_id WHERE parent = ? ORDER BY nodes.id
"""


def upgrade(folder: ArchiveFolder) -> None:
    """Do so once. A read-only archive gets temporary journals, each time that it is opened."""
    tiled = folder.path / "tiled"  # No later format has this folder.
    if not (folder.found_version == 1 or tiled.is_dir()) or (tiled / DONE_MARKER).exists():
        return
    order: list[str] = []
    with folder.lock("upgrade") if folder.writable else nullcontext():
        try:
            is_whole = not (tiled / "catalog.db").exists() or _take_over_runs(folder, order)
        except (sqlite3.Error, ValueError) as error:
            logger.warning(
                "%s is damaged (%s), so any runs that other PCs sent to it are not listed. "
                "Restore it from a backup, or delete it.",
                tiled / "catalog.db",
                error,
            )
            is_whole = False
        if not read_format_1_order(folder):
            order += _in_order(folder, folder.journalled_uids() - set(order))
            write_atomically(folder.workspace / FORMAT_1_ORDER, json.dumps(order).encode())
        if is_whole and folder.writable and tiled.is_dir():
            (tiled / DONE_MARKER).touch()


def _in_order(folder: ArchiveFolder, uids: set[str]) -> list[str]:
    """By scan id if each has its own, since the clock may have been set back."""
    times, scan_ids = {}, {}
    for uid in uids:
        journal = JournalReader(folder, uid, warn=False)
        scan_ids[uid] = next(iter(journal), ("", {}))[1].get("scan_id")
        times[uid] = journal.header.get("time", 0.0)
    counted = {each for each in scan_ids.values() if isinstance(each, int)}
    return sorted(uids, key=(scan_ids if len(counted) == len(uids) else times).__getitem__)


def _take_over_runs(folder: ArchiveFolder, order: list[str]) -> bool:
    is_whole = True
    with _opened_copy(folder.path / "tiled") as catalog:
        order += [key for (key,) in catalog.execute("SELECT key FROM nodes ORDER BY id") if key]
        received = catalog.execute(_RECEIVED_RUNS).fetchall()
        for node, uid, text in (run for run in received if not folder.has_journal(run[1])):
            try:
                _take_over_run(folder, catalog, node, json.loads(text))
            except Exception as error:  # One bad run must not cost the others.
                logger.warning("Run %s cannot be read from Tiled's catalog: %r", uid[:8], error)
                is_whole = False
    journalled = folder.journalled_uids() | {uid for _, uid, _ in received}
    order[:] = [key for key in order if key in journalled]
    return is_whole


@contextmanager
def _opened_copy(tiled: Path) -> Iterator[sqlite3.Connection]:
    """Even reading a database with a write-ahead log writes beside it."""
    with tempfile.TemporaryDirectory() as scratch:
        for path in (tiled / "catalog.db", *tiled.glob("catalog.db-wal")):
            shutil.copyfile(path, Path(scratch, path.name))
        with closing(sqlite3.connect(Path(scratch, "catalog.db"))) as catalog:
            yield catalog


def _take_over_run(
    folder: ArchiveFolder, catalog: sqlite3.Connection, node: int, metadata: Document
) -> None:
    start, stop = metadata["start"], metadata.get("stop", {})
    descriptors, streams = {}, {}
    children = "SELECT id, key, metadata FROM nodes WHERE parent = ? ORDER BY id"
    with ExitStack() as files:
        for stream, name, text in catalog.execute(children, (node,)).fetchall():
            descriptors[name], streams[name] = json.loads(text), {}
            parts = catalog.execute(_PARTS, (stream,)).fetchall()
            for key, *source in parts:
                single = [part[0] for part in parts].count(key) == 1
                if single and (fields := _read_part(folder, files, key, *source)) is not None:
                    streams[name] |= fields
                elif stop:
                    stop[DAMAGE_KEY] = [f"{name}/{key} is only in the folder tiled or assets"]
        header = {"time": start["time"], "assets": folder.assets.as_uri(), "received": True}
        run = RunTables(start, stop, descriptors, streams)
        documents = table_documents(run, folder.workspace / "assets")
        write_whole_run(folder, start["uid"], header | {"arriving": not stop}, documents)


def _read_part(
    folder: ArchiveFolder, files: ExitStack, key: str, mimetype: str, *source: str
) -> dict[str, Any] | None:
    parameters, structure, uri = json.loads(source[0]), json.loads(source[1]), source[2]
    if mimetype == "application/x-tiled-sql-table" and "arrow_schema" in structure:
        return _read_table(folder.path / "tiled" / "tables.db", parameters, structure)
    # Tiled recorded absolute paths, and the folder may have moved since.
    if mimetype == "application/x-zarr":
        import zarr

        path = folder.path / "tiled" / "arrays" / uri.rpartition("/tiled/arrays/")[2]
        return {key: zarr.open_array(path, mode="r")}
    if mimetype == HDF5_MIMETYPE:
        import h5py

        path = folder.assets / uri.rpartition("/assets/")[2]
        return {key: files.enter_context(h5py.File(path, "r"))[parameters["dataset"]]}
    return None


def _read_table(path: Path, parameters: Document, structure: Document) -> dict[str, Any]:
    import numpy as np
    import pyarrow as pa

    encoded = base64.b64decode(structure["arrow_schema"].partition(",")[2])
    order = "ts__row" if "ts__row" in structure["columns"] else "rowid"
    table = parameters["table_name"].replace('"', '""')
    query = f'SELECT "{{}}" FROM "{table}" WHERE _dataset_id = ? ORDER BY {order}'
    fields = {}
    with closing(sqlite3.connect(sqlite_uri(path, "mode=ro"), uri=True)) as tables:
        for field in pa.ipc.read_schema(pa.py_buffer(encoded)):
            rows = tables.execute(query.format(field.name.lower()), (parameters["dataset_id"],))
            values, dtype = [value for (value,) in rows], field.type.to_pandas_dtype()
            # SQLite holds booleans as integers, and NaN as NULL.
            if np.dtype(dtype).kind in "biuf":
                fields[field.name] = np.array(values, float if None in values else dtype)
            else:
                fields[field.name] = np.array(["" if each is None else each for each in values])
    return fields
