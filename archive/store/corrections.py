"""Corrections to a run's notes. They lie beside its journal, which is never changed."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...files.start_document import HISTORY_KEY, NOT_NOTES
from ...models.drafts import write_atomically
from .codec import Document, check_nesting, storable
from .disk import file_name
from .folder import ArchiveFolder
from .journal import encode_record, read_records

logger = logging.getLogger(__name__)

CORRECTIONS_SUFFIX = ".corrections"


def corrections_file(folder: ArchiveFolder, uid: str) -> Path:
    """Where a run's corrections are, or would be."""
    return folder.corrections / (file_name(uid) + CORRECTIONS_SUFFIX)


def store_correction(folder: ArchiveFolder, uid: str, notes: Mapping[str, Any]) -> None:
    """Keep new values for some of a run's notes; None removes a note."""
    if not notes:
        raise ValueError("Name at least one note to correct, such as sample")
    for key in notes:
        if key in NOT_NOTES:
            raise ValueError(f"{key} records how the run was measured, and cannot be corrected")
        if not key or {*key} & {*"./"}:
            raise ValueError(f"A note needs a name without . or /, unlike {key!r}")
    check_nesting(dict(notes))
    record = encode_record("correction", {"time": time.time(), "notes": storable(dict(notes))})
    path = corrections_file(folder, uid)
    with folder.lock("corrections"):
        write_atomically(path, (path.read_bytes() if path.exists() else b"") + record)


def corrected(folder: ArchiveFolder, start: Document) -> Document:
    """A start document with its corrections applied, and their history."""
    path = corrections_file(folder, start["uid"])
    if not path.exists():
        return start
    if are_damaged(path):
        logger.warning("%s is damaged: a correction to the run's notes is lost.", path)
    start, history = dict(start), list(start.get(HISTORY_KEY, ()))
    for record in read_records(path):
        for key, value in record.doc["notes"].items():
            history.append({"note": key, "was": start.get(key), "time": record.doc["time"]})
            start[key] = value
            if value is None:
                del start[key]
    return start | {HISTORY_KEY: history}


def corrected_values(start: Document) -> Document:
    """The present values of the notes that were corrected; None for one that was removed."""
    return {entry["note"]: start.get(entry["note"]) for entry in start.get(HISTORY_KEY, ())}


def are_damaged(path: Path) -> bool:
    """Whether a file of records has none, or has bytes that belong to none."""
    return not 0 < sum(each.end - each.offset for each in read_records(path)) == path.stat().st_size
