"""Writes each document to its run's journal before anything else sees it."""

import itertools
import logging
import math
import threading
import time
from contextlib import suppress
from pathlib import Path

from ...models.drafts import sync_file
from ..index.run_index import RunIndex
from ..store.codec import Document, storable
from ..store.disk import check_space, sync_folder
from ..store.folder import ArchiveFolder
from ..store.frames import resource_path
from ..store.journal import HEADER, JournalFile
from ..store.summary import RunSummary
from .recovery import recover, spare_record

logger = logging.getLogger(__name__)

SYNC_PERIOD_S = 1.0
# The run's mark is renewed this seldom, which tells other PCs that it is still going.
SYNCS_PER_MARK = 60
# One error stops a plan. More in quick succession would only cut its clean-up short.
ERROR_PERIOD_S = 10.0

# For each kind of document, the field that names an earlier document of the same run.
PARENT_FIELD = {
    "descriptor": "run_start",
    "event": "descriptor",
    "event_page": "descriptor",
    "resource": "run_start",
    "datum": "resource",
    "datum_page": "resource",
    "stream_resource": "run_start",
    "stream_datum": "stream_resource",
    "stop": "run_start",
}


class _OpenRun:
    """A run being written. Holding its lock tells other processes to leave it alone."""

    def __init__(self, folder: ArchiveFolder, uid: str) -> None:
        self.header = folder.new_header()
        lock = None if folder.has_journal(uid) else folder.unfinished.claim(uid)
        if lock is None:
            raise ValueError(f"Run {uid} is in the archive already")
        folder.unfinished.add(uid)
        self.uid = uid
        self._lock = lock
        self.summary = RunSummary()
        self._journal = JournalFile(folder.journal(uid))
        self._journal.add(HEADER, self.header)
        self._folder = folder
        self._failed_s = -math.inf
        self._synced_folders: set[Path] = set()
        self._disk_error: OSError | None = None
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch_disk, name="journal", daemon=True)
        self._watcher.start()

    def write(self, name: str, doc: Document) -> None:
        """Journal a document. If the disk will not take it, an OSError stops the plan."""
        self.summary.add(name, doc)
        self._journal.add(name, doc)
        error = self._disk_error
        try:
            self._journal.flush()
        except OSError as write_error:
            error = write_error
        if error and time.monotonic() - self._failed_s > ERROR_PERIOD_S:
            self._failed_s = time.monotonic()
            raise OSError(error.errno, f"The run cannot be archived: {error.strerror}") from error

    def finish(self, stop: Document) -> bool:
        """Journal the stop document. Never raises, so that later subscribers hear of the stop."""
        self.summary.add("stop", stop)
        try:
            self._journal.add(*spare_record(self._folder, self.header, self.summary))
            self._journal.add("stop", stop)
            self._journal.flush()
            self._sync()
        except OSError as error:
            logger.warning(
                "The end of run %s could not be archived (%s). It will be marked interrupted.",
                self.uid[:8],
                error,
            )
            return False
        return True

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        self._journal.close()
        self._lock.release()

    def _sync(self) -> None:
        """Force the run to disk: frames before the journal that points to them."""
        folder = self._folder
        paths = map(resource_path, self.summary.resources)
        # A detector that writes elsewhere looks after its own files.
        frames = {path for path in paths if path.is_relative_to(folder.assets) and path.is_file()}
        for path in frames:
            with suppress(PermissionError):  # On Windows, its writer may not share it.
                sync_file(path)
        new_names = {folder.unfinished.path, folder.journals} | {path.parent for path in frames}
        for path in new_names - self._synced_folders:
            sync_folder(path)
        self._synced_folders |= new_names
        self._journal.sync()

    def _watch_disk(self) -> None:
        """Guard against a power cut and a full disk, without making the plan wait for either."""
        for tick in itertools.count(1):
            if self._closing.wait(SYNC_PERIOD_S):
                return
            if tick % SYNCS_PER_MARK == 0:
                with suppress(OSError):  # On Windows, a program that synchronises may hold it.
                    self._folder.unfinished.add(self.uid)
            try:
                self._sync()
                check_space(self._folder.path)
            except OSError as error:
                self._disk_error = error
                return


class JournalWriter:
    """Routes documents to the journals of the open runs, of which there may be several."""

    def __init__(self, index: RunIndex) -> None:
        self._index, self._folder = index, index.folder
        self._runs: dict[str, _OpenRun] = {}  # By the uid of any document that others refer to.

    def write(self, name: str, doc: Document) -> None:
        """Journal one document."""
        if name in ("start", "descriptor", "stop"):  # These carry users' own objects.
            doc = storable(doc)
        if name == "start":
            self._start(doc)
        elif name == "stop":
            self._stop(doc)
        else:
            run = self._run_of(name, doc)
            if name in ("descriptor", "resource", "stream_resource"):
                self._runs[doc["uid"]] = run
            run.write(name, doc)

    def close(self) -> None:
        """Close the runs that are still open, as interrupted."""
        runs = set(self._runs.values())
        self._runs.clear()
        for run in runs:
            run.close()
        recover(self._folder, [run.uid for run in runs])

    def _start(self, doc: Document) -> None:
        check_space(self._folder.path)
        if self._folder.writable:
            recover(self._folder, set(self._folder.unfinished.uids()) - set(self._runs))
        run = self._runs[doc["uid"]] = _OpenRun(self._folder, doc["uid"])
        run.write("start", doc)

    def _stop(self, doc: Document) -> None:
        run = self._runs.get(doc["run_start"])
        if run is None:  # Its start was refused.
            return
        self._runs = {uid: other for uid, other in self._runs.items() if other is not run}
        finished = run.finish(doc)
        run.close()
        if finished:
            self._folder.unfinished.remove(run.uid)
            self._index.add(run.uid, run.header, run.summary)

    def _run_of(self, name: str, doc: Document) -> _OpenRun:
        if name not in PARENT_FIELD:
            raise ValueError(f"{name!r} is not a kind of Bluesky document")
        parent = doc.get(PARENT_FIELD[name])
        if not parent and self._runs:  # A resource need not name its run.
            return next(reversed(self._runs.values()))
        if parent not in self._runs:
            raise ValueError(f"This {name} document belongs to no open run")
        return self._runs[parent]
