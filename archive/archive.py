"""The archive, as the rest of the package and its users see it."""

import numbers
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, cast

import numpy as np

from .index import conditions
from .index.conditions import Moment
from .index.plain_names import plain_values
from .index.run_index import RunIndex
from .index.searching import matching, wanted_values
from .index.selection import Selection
from .reading.attachments import asset_damage
from .reading.damage import JournalReader
from .reading.documents import read_header, read_start, run_documents
from .reading.replay import Callback, replay
from .reading.streams import RunStreams
from .reading.verifying import Verification, verify_run
from .store.analyses import ANALYSIS_SUFFIX, Analysis, analysis_files, read_analyses, store_analysis
from .store.codec import Document, NamedDocument, as_json
from .store.corrections import store_correction
from .store.disk import file_name
from .store.folder import ArchiveFolder
from .store.summary import RunSummary
from .writing.format1_upgrade import upgrade
from .writing.recovery import recover
from .writing.writer import JournalWriter

if TYPE_CHECKING:
    from bluesky_tiled_plugins import BlueskyRun, CatalogOfBlueskyRuns
    from databroker.v1 import Broker


class StoredRun(Protocol):
    """A Tiled run or a databroker Header."""

    @property
    def start(self) -> Mapping[str, Any]: ...


#: A scan id, a negative index, a uid or its beginning, or a run that a search gave.
RunReference = int | str | StoredRun
#: One run, a list of runs, or a search result.
Runs = RunReference | Iterable[RunReference]


class Archive:
    """The runs in one folder. Opening it recovers those whose process died.

    Wherever a method takes a `run`, that is a scan id, a negative index, a uid or its beginning, a
    Tiled run or a databroker Header. Only `runs`, `db`, `find` and `search` load Tiled.

    Parameters
    ----------
    folder
        By default SPINSKY_ARCHIVE, or else the user's own archive. It may be read-only.
    remote
        The URL of a Tiled server, to which new runs are also copied in the background.
    """

    def __init__(
        self, folder: str | os.PathLike[str] | None = None, remote: str | None = None
    ) -> None:
        self._folder = ArchiveFolder(folder)
        if self._folder.writable:
            recover(self._folder, self._folder.unfinished.uids())
        upgrade(self._folder)
        #: For the package's own use.
        self.index = RunIndex(self._folder)
        self._writer = JournalWriter(self.index)
        self._mirror = None
        if remote is not None:
            from .remote.mirror import Mirror

            self._mirror = Mirror(self._folder, remote)
        self._runs: CatalogOfBlueskyRuns | None = None
        self._db: Broker | None = None
        self._opening = threading.RLock()  # A signal's handler may close it while it opens.
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Archive({str(self.folder)!r})"

    @property
    def folder(self) -> Path:
        """Where the archive is."""
        return self._folder.path

    @property
    def assets_folder(self) -> Path:
        """Where to write the files that runs refer to, so that they move with the archive."""
        return self._folder.assets

    @property
    def runs(self) -> "CatalogOfBlueskyRuns":
        """The runs, as a Tiled client. Tiled is loaded on first use."""
        with self._opening:
            self._check_open()
            if self._runs is None:
                from .serving.application import open_runs

                self._runs = open_runs(self.index)
            return self._runs

    @property
    def db(self) -> "Broker":
        """The runs, through databroker: `db[-1].table()`, `db(sample="D7")`."""
        from .serving.broker import ArchiveBroker

        self._check_open()
        if self._db is None:
            self._db = ArchiveBroker(self.runs, Selection(self.index))
        return self._db

    def write(self, name: str, doc: Document) -> None:
        """Archive a document. Subscribe this to the RunEngine before anything else.

        Parameters
        ----------
        name, doc
            A Bluesky document's kind, and the document.
        """
        self._check_open()
        self._writer.write(name, doc)
        if self._mirror and name == "start":
            self._folder.unsent.add(doc["uid"])

    def next_scan_id(self) -> int:
        """A new scan id, counting on across restarts and between processes."""
        return self._folder.next_scan_id()

    def uid(self, run: RunReference) -> str:
        """Identify a run.

        Parameters
        ----------
        run
            The run.

        Returns
        -------
        str
            Its whole uid.
        """
        if isinstance(run, str) and self._folder.has_journal(run):
            return run
        if isinstance(run, str | numbers.Integral):
            return Selection(self.index).find(run)
        return str(self.find(run).start["uid"])

    def find(self, run: RunReference) -> "BlueskyRun":
        """Open a run through Tiled.

        Parameters
        ----------
        run
            The run.

        Returns
        -------
        BlueskyRun
            The run as a Tiled client.
        """
        if isinstance(run, str | numbers.Integral):
            from tiled.client.container import Container

            # The catalog's own indexing would take some uids for partial ones.
            return Container.__getitem__(self.runs, self.uid(run))
        if not hasattr(run, "v2") or not hasattr(run, "start"):
            raise ValueError(f"A run is named by a scan id, an index or a uid, not {run!r}")
        return cast(Any, run).v2.v3

    def select(
        self,
        *,
        plan: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        text: str | None = None,
        **metadata: object,
    ) -> Selection:
        """Find runs through the index alone.

        Parameters
        ----------
        plan
            The plan's name.
        since, until
            Local dates, times or timestamps. A day given as `until` is included.
        text
            Words, each of which must be somewhere in the run's notes, arguments or result.
        metadata
            Notes, the plan's arguments and results, by their plain names: `sample="D7"`. A set
            means any of its members, and `{"$gte": 4, "$lt": 6}` a range. Keys can be dotted, and
            can begin with `stop.` or `result.`.

        Returns
        -------
        Selection
            It iterates over the uids, oldest first, and has a length, `values()` and `metadata()`.
        """
        bounds = conditions.time_bounds(since, until)
        return matching(Selection(self.index), _wanted(plan, metadata)).where(
            *(conditions.compares("start.time", *bound) for bound in bounds.items()),
            conditions.mentions(text or ""),
        )

    def search(
        self,
        *,
        plan: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        text: str | None = None,
        **metadata: object,
    ) -> "CatalogOfBlueskyRuns":
        """Find runs as `select` does, and open them through Tiled.

        Parameters
        ----------
        plan, since, until, text, metadata
            As for `select`.

        Returns
        -------
        CatalogOfBlueskyRuns
            A Tiled catalog; go through its runs with `.values()`.
        """
        from tiled.client.container import Container
        from tiled.queries import Comparison, FullText, In

        matching(Selection(self.index), values := _wanted(plan, metadata))
        bounds = conditions.time_bounds(since, until)
        runs: Any = self.runs
        for query in (
            *(In(as_json(key), [each]) for key, each in values.items()),
            *(Comparison(operator, "start.time", bound) for operator, bound in bounds.items()),
            *([FullText(as_json(text))] if text else []),
        ):
            runs = Container.search(runs, query)
        return runs

    def start(self, run: RunReference) -> Document:
        """Read how a run began.

        Parameters
        ----------
        run
            The run.

        Returns
        -------
        dict
            Its start document, with its notes as corrected.
        """
        if (stored := self._held_by_tiled(run)) is None:
            return read_start(self._folder, self.uid(run))
        return next(self.documents(stored))[1]

    def values(self, run: RunReference) -> Document:
        """Read what searches see of a run.

        Parameters
        ----------
        run
            The run.

        Returns
        -------
        dict
            Its notes, arguments and results by their plain names.
        """
        indexed = Selection(self.index).where(conditions.uid_is(self.uid(run))).values()
        return indexed[0] if indexed else plain_values(RunSummary.of(self.documents(run)))

    def documents(self, run: RunReference) -> Iterator[NamedDocument]:
        """A run's `(name, document)` pairs, as its subscribers saw them, with its notes corrected.

        A run with no journal here, such as a remote server's, is rebuilt from its tables.

        Parameters
        ----------
        run
            The run.

        Returns
        -------
        iterator of tuple
            Each document's name, and the document.
        """
        return self._documents(run)

    def replay(
        self,
        run: RunReference,
        *callbacks: Callback,
        pace: float | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        """Feed a run to callbacks.

        Parameters
        ----------
        run
            The run.
        callbacks
            Functions of `(name, doc)`.
        pace
            How many times faster than it was measured to play it; by default at once.
        sleep
            Does the waiting; a GUI's own keeps its windows alive.
        """
        replay(self.documents(run), callbacks, pace, sleep)

    def columns(self, run: RunReference, stream: str = "primary") -> dict[str, np.ndarray]:
        """Read a stream in the quickest way.

        Parameters
        ----------
        run, stream
            The run, and the name of one of its streams.

        Returns
        -------
        dict of numpy.ndarray
            Each field, `time` and `seq_num`; the first axis counts rows. If a camera frame is
            damaged, a warning says so, and the frames are floats with NaN in its place.
        """
        read = RunStreams([stream], timestamps=False).extend(self._documents(run, stream))
        if stream not in read.streams:
            known = sorted(read.summary.stream_names)
            raise ValueError(f"The run has no stream {stream!r}, only {known}")
        return read.streams[stream].columns()

    def assets(self, run: RunReference) -> dict[str, Path]:
        """Find the files that a run's result names. A missing or damaged one is an OSError.

        Parameters
        ----------
        run
            The run.

        Returns
        -------
        dict of pathlib.Path
            The files, by the field that names each.
        """
        if (stored := self._held_by_tiled(run)) is not None:
            names = RunSummary.of(self.documents(stored)).assets
            paths = {key: self._downloads(stored) / name for key, name in names.items()}
            checksums = {}
        else:
            journal = JournalReader(self._folder, self.uid(run))
            names = RunSummary.of(run_documents(self._folder, journal)).assets
            paths = {key: self._folder.assets / name for key, name in names.items()}
            checksums = journal.spare.get("checksums", {})
        for path in paths.values():
            if problem := asset_damage(path, checksums):
                raise OSError(problem)
        return paths

    def store_analysis(
        self,
        run: RunReference,
        name: str,
        result: object,
        settings: Mapping[str, Any] | None = None,
    ) -> Analysis:
        """Keep a result beside a run.

        Parameters
        ----------
        run
            The run.
        name
            What to call the analysis.
        result
            A dataclass or a mapping.
        settings
            How the result was reached.

        Returns
        -------
        Analysis
            As it will be read back.
        """
        analysis = store_analysis(self._folder, uid := self.uid(run), name, result, settings or {})
        self._folder.amended.add(uid)
        return analysis

    def analyses(self, run: RunReference) -> list[Analysis]:
        """Read every analysis stored beside a run, here or on the server that holds it.

        Parameters
        ----------
        run
            The run.

        Returns
        -------
        list of Analysis
            Oldest first.
        """
        paths = {path.name: path for path in analysis_files(self._folder, self.uid(run))}
        if (stored := self._held_by_tiled(run)) is not None:
            from .remote.download import download_attachments

            download_attachments(stored, downloads := self._downloads(stored))
            paths |= {path.name: path for path in downloads.glob("*" + ANALYSIS_SUFFIX)}
        return read_analyses(paths.values())

    def correct_notes(self, run: RunReference, /, **notes: object) -> None:
        """Correct what was noted with a run, such as `sample`. Its journal is not changed.

        Parameters
        ----------
        run
            A run of this archive.
        notes
            The new values; None removes a note. What records how the run was measured is refused.
        """
        if not self._folder.has_journal(uid := self.uid(run)):
            raise ValueError(f"Run {uid[:8]} is not in this archive; correct it where it is kept")
        store_correction(self._folder, uid, notes)
        self._folder.amended.add(uid)
        self.index.update(uid)

    def verify(self, run: RunReference) -> Verification:
        """Check a run's journal, frames, assets, analyses and corrections against checksums.

        Parameters
        ----------
        run
            The run.

        Returns
        -------
        Verification
            Its `damage` is a list of sentences, which is empty if the run is sound.
        """
        if not self._folder.has_journal(uid := self.uid(run)):
            raise ValueError(f"Run {uid[:8]} is not in this archive; verify it where it is kept")
        found = verify_run(self._folder, uid)
        if found.damage:
            self.index.update(uid)
        return found

    def close(self) -> None:
        """Release the archive. A run that is still open is marked interrupted."""
        with self._opening:
            if self._closed:
                return
            self._closed = True
            self._writer.close()
            if self._mirror:
                self._mirror.close()
            if self._runs is not None:
                self._runs.context.close()

    def _documents(self, run: RunReference, only: str | None = None) -> Iterator[NamedDocument]:
        if (stored := self._held_by_tiled(run)) is None:
            return self._journal_documents(self.uid(run))
        from .remote.download import download_documents

        return download_documents(stored, self._downloads(stored), only)

    def _journal_documents(self, uid: str) -> Iterator[NamedDocument]:
        journal = JournalReader(self._folder, uid)
        yield from run_documents(self._folder, journal)
        if journal.damage:  # A decaying disk changes neither a file's size nor its date.
            self.index.update(uid)

    def _held_by_tiled(self, run: RunReference) -> "BlueskyRun | None":
        """The run, if its data is on a server, or is still arriving through ours."""
        uid = self.uid(run)
        if self._folder.has_journal(uid):
            is_arriving = read_header(self._folder, uid).get("arriving")
            if not (is_arriving and (self._folder.path / "incoming").exists()):
                return None
        return self.find(run)

    def _downloads(self, run: "BlueskyRun") -> Path:
        return self._folder.workspace / "downloads" / file_name(str(run.start["uid"]))

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError(f"The archive {self.folder} has been closed")


def _wanted(plan: str | None, metadata: Mapping[str, object]) -> dict[str, Any]:
    return wanted_values(metadata if plan is None else {**metadata, "plan_name": plan})
