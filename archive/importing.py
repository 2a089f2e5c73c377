"""Put a run that was measured elsewhere into the archive: all of it, or nothing."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from ..files.tables import RunTables, row_count
from ..models.drafts import drafting
from .archive import Archive
from .reading.damage import DAMAGE_KEY, JournalReader
from .reading.documents import in_rows, read_header, read_start
from .store.codec import Document, NamedDocument
from .store.summary import RunSummary
from .writing.from_tables import table_documents
from .writing.whole_runs import write_whole_run

UNFINISHED = "exported before it had finished"
#: Gives the file for a result's field and the name that it holds. It need not exist.
AssetSource = Callable[[str, str], Path]


def holds(archive: Archive, uid: str, run: RunTables | None = None) -> bool:
    """Whether the archive has all of this run, or else at least as much of it as `run` is."""
    folder = archive.index.folder
    if uid in folder.unfinished or not folder.has_journal(uid):
        return uid in folder.unfinished
    held = RunSummary.of(JournalReader(folder, uid, warn=False))
    if _is_whole(held.stop) or run is None or _is_whole(run.stop):
        return _is_whole(held.stop)
    # Not by the number of rows, since one of the two may count the blocks of format 1.
    times = (fields["time"][-1] for fields in run.streams.values() if len(fields.get("time", ())))
    return held.last_time >= max(times, default=0.0)


def _is_whole(stop: Document) -> bool:
    is_cut_short = stop.get("interrupted") or stop.get("reason") == UNFINISHED
    return bool(stop) and not is_cut_short and DAMAGE_KEY not in stop


def import_run(archive: Archive, run: RunTables, asset_source: AssetSource) -> int:
    """Archive a run under a new scan id, which is returned.

    If the archive has part of the run, that is replaced, and its scan id and place are kept.
    """
    folder, uid = archive.index.folder, run.start["uid"]
    earlier = folder.has_journal(uid)
    scan_id = (earlier and read_start(folder, uid).get("scan_id")) or archive.next_scan_id()
    header = read_header(folder, uid) if earlier else folder.new_header()
    start = run.start | {"scan_id": scan_id}
    if run.start.get("scan_id", scan_id) != scan_id or ("scan_id" in run.start and not earlier):
        start.setdefault("original_scan_id", run.start["scan_id"])
    stop = {
        "time": start["time"],
        "exit_status": "abort",
        "reason": UNFINISHED,
        "num_events": {name: row_count(fields.values()) for name, fields in run.streams.items()},
    } | run.stop
    stop |= {"uid": str(uuid.uuid4()), "run_start": uid}
    descriptors = {name: doc | {"uid": str(uuid.uuid4())} for name, doc in run.descriptors.items()}

    def documents() -> Iterator[NamedDocument]:
        summary, whole = RunSummary(), RunTables(start, stop, descriptors, run.streams)
        for name, doc in in_rows(table_documents(whole, folder.assets)):
            summary.add(name, doc)
            for key, asset in summary.assets.items() if name == "stop" else ():
                source = asset_source(key, asset)
                if source.is_file() and not (folder.assets / asset).exists():
                    with drafting(folder.assets / asset) as draft:
                        shutil.copyfile(source, draft)
            yield name, doc

    if earlier:  # It may hold what an export leaves out, such as each reading's timestamp.
        shutil.copyfile(folder.journal(uid), folder.journal(uid).with_suffix(".replaced"))
    header |= {"assets": folder.assets.as_uri(), "arriving": False}
    write_whole_run(folder, uid, header, documents())
    archive.index.update(uid)
    return scan_id
