"""Closes the runs whose process died."""

import logging
from collections.abc import Iterable
from contextlib import closing, suppress

from ...models.drafts import sync_file
from ..reading.damage import JournalReader, closing_stop
from ..store.codec import Document, NamedDocument
from ..store.disk import file_checksum
from ..store.folder import ArchiveFolder
from ..store.journal import SPARE, JournalFile
from ..store.summary import RunSummary

logger = logging.getLogger(__name__)

INTERRUPTED = "interrupted: its process died, or its disk was full, before its end was recorded"


def spare_record(folder: ArchiveFolder, header: Document, summary: RunSummary) -> NamedDocument:
    """Second copies of the records that others depend on, and the checksums of the run's assets.

    The assets are forced to disk on the way.
    """
    checksums = {}
    for name in summary.assets.values():
        with suppress(FileNotFoundError, PermissionError):
            checksums[name] = file_checksum(folder.assets / name)
            sync_file(folder.assets / name)
    documents = [summary.start, *summary.descriptors.values(), *summary.resources]
    return SPARE, {"header": header, "documents": documents, "checksums": checksums}


def recover(folder: ArchiveFolder, uids: Iterable[str]) -> None:
    """Close those of these unfinished runs that no live process is writing."""
    for uid in uids:
        try:
            if folder.unfinished.is_held_elsewhere(uid):
                continue
            if lock := folder.unfinished.claim(uid):
                try:
                    if uid in folder.unfinished and folder.has_journal(uid):
                        _close_journal(folder, uid)
                finally:
                    lock.release()
                folder.unfinished.remove(uid)
        except Exception as error:  # One bad run must not keep the archive shut.
            logger.warning("Run %s cannot be recovered yet: %r", uid[:8], error)


def _close_journal(folder: ArchiveFolder, uid: str) -> None:
    reader = JournalReader(folder, uid)
    for _ in reader:
        pass
    summary = reader.summary
    if not summary.start:  # Its process died before it had written anything.
        reader.path.unlink()
        folder.unsent.remove(uid)
    elif not summary.stop:
        with closing(JournalFile(reader.path, reader.offset)) as journal:
            journal.add(*spare_record(folder, reader.header, summary))
            journal.add("stop", closing_stop(summary, "abort", INTERRUPTED) | {"interrupted": True})
            journal.flush()
            journal.sync()
        logger.warning(
            "Scan %s (%s) was interrupted. Its %d events are kept.",
            summary.start.get("scan_id", "without an id"),
            uid[:8],
            summary.row_counts.total(),
        )
