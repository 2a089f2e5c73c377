"""Journals a run that was measured elsewhere: all of it, or nothing."""

from collections.abc import Iterable
from contextlib import closing

from ...models.drafts import drafting
from ..store.codec import Document, NamedDocument, storable
from ..store.disk import sync_folder
from ..store.folder import ArchiveFolder
from ..store.journal import HEADER, JournalFile
from ..store.summary import RunSummary
from .recovery import spare_record


def write_whole_run(
    folder: ArchiveFolder, uid: str, header: Document, documents: Iterable[NamedDocument]
) -> None:
    """Write a journal, which appears, or replaces an earlier one, only once it is whole."""
    summary = RunSummary()
    path = folder.workspace / folder.journals.name / folder.journal(uid).name
    with drafting(path) as draft, closing(JournalFile(draft)) as journal:
        journal.add(HEADER, header)
        for name, doc in documents:
            doc = storable(doc) if name in ("start", "descriptor", "stop") else doc
            summary.add(name, doc)
            if name == "stop":
                journal.add(*spare_record(folder, header, summary))
            journal.add(name, doc)
            journal.flush()
    sync_folder(path.parent)
