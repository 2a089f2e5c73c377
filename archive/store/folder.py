"""The archive's folder: where things lie in it, its format version, and its counters."""

import json
import os
import platform
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from shutil import rmtree
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote
from weakref import finalize

from platformdirs import user_data_path

from ...models.drafts import write_atomically
from .disk import file_name
from .journal import HEADER, read_records

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT_VERSION = 2
JOURNAL_SUFFIX = ".journal"
LOCK_TIMEOUT_S = 60
# Long enough for two PCs' clocks to differ, and for a synchronised folder to lag.
ABANDONED_AFTER_S = 3600


def default_folder() -> Path:
    """The folder named by SPINSKY_ARCHIVE, or else the user's own archive."""
    named = os.environ.get("SPINSKY_ARCHIVE")
    return Path(named) if named else user_data_path("spinsky", appauthor=False) / "archive"


def uids_in(folder: Path, suffix: str) -> set[str]:
    """The runs that have a file in a folder. Files that we did not name are passed over."""
    try:
        names = os.listdir(folder)  # noqa: PTH208, since thousands of Paths take long to make
    except FileNotFoundError:
        return set()
    stems = [name.removesuffix(suffix) for name in names if name.endswith(suffix)]
    return {uid for stem in stems if file_name(uid := unquote(stem)) == stem}


def _file_lock(path: Path, **options: Any) -> "BaseFileLock":
    from filelock import FileLock  # It imports asyncio, which only reading can do without.

    return FileLock(path, **options)


class RunMarkers:
    """Runs with work outstanding, as files that name the PC. A process locks what it works on."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __contains__(self, uid: str) -> bool:
        return self._file(uid, ".run").exists()

    def uids(self) -> list[str]:
        """The marked runs, oldest first."""
        return sorted(uids_in(self.path, ".run"), key=self.marked_ns)

    def marked_ns(self, uid: str) -> int:
        """When a run was last marked; 0 if it no longer is."""
        try:
            return self._file(uid, ".run").stat().st_mtime_ns
        except FileNotFoundError:
            return 0

    def add(self, uid: str) -> None:
        """Mark a run, or renew its mark."""
        self.path.mkdir(exist_ok=True)
        self._file(uid, ".run").write_bytes(platform.node().encode())

    def is_held_elsewhere(self, uid: str) -> bool:
        """Whether another PC has lately marked a run. Its locks may not reach this one."""
        try:
            host = self._file(uid, ".run").read_bytes()
        except FileNotFoundError:
            return False
        is_recent = time.time() - self.marked_ns(uid) / 1e9 < ABANDONED_AFTER_S
        return is_recent and host not in (b"", platform.node().encode())

    def claim(self, uid: str) -> "BaseFileLock | None":
        """Lock a run, or give None if it is taken. A lock dies with its process."""
        self.path.mkdir(exist_ok=True)
        lock = _file_lock(self._file(uid, ".lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            return None
        return lock

    def remove(self, uid: str) -> None:
        """Strike off a run."""
        for suffix in (".run", ".lock"):
            with suppress(OSError):  # Gone already, or on Windows open in another process.
                self._file(uid, suffix).unlink()

    def _file(self, uid: str, suffix: str) -> Path:
        return self.path / (file_name(uid) + suffix)


class ArchiveFolder:
    """An archive's folder, created if need be. A newer format is refused."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = Path(default_folder() if path is None else path).expanduser().resolve()
        self.path.mkdir(parents=True, exist_ok=True)
        self.journals = self.path / "journals"
        self.assets = self.path / "assets"
        self.analyses = self.path / "analyses"
        self.corrections = self.path / "corrections"
        self.unfinished = RunMarkers(self.path / "unfinished")
        self.unsent = RunMarkers(self.path / "unsent")
        self.amended = RunMarkers(self.path / "amended")
        #: The format that the folder had when it was opened; None for a new one.
        self.found_version = self._version = self._read_version()
        try:
            self.prepare_for_writing()
            write_probe = self.path / f"{uuid.uuid4().hex}.part"
            write_probe.touch()
            write_probe.unlink()
            self.writable = True
        except OSError:
            self.writable = False

    @cached_property
    def workspace(self) -> Path:
        """Where to keep what reading derives: the folder, or a temporary one if it is read-only."""
        if self.writable:
            return self.path
        temporary = Path(tempfile.mkdtemp(prefix="spinsky-"))
        finalize(self, rmtree, temporary, ignore_errors=True)
        return temporary

    def prepare_for_writing(self) -> None:
        """Make what is missing, and keep earlier releases from misreading what will be written."""
        if self._version != FORMAT_VERSION:
            content = json.dumps({"format": FORMAT_VERSION}).encode()
            write_atomically(self.path / "archive.json", content)
            self._version = FORMAT_VERSION
        self.journals.mkdir(exist_ok=True)
        self.assets.mkdir(exist_ok=True)

    def lock(self, name: str) -> "BaseFileLock":
        """A lock between processes, for a `with` statement."""
        return _file_lock(self.path / f"{name}.lock", timeout=LOCK_TIMEOUT_S)

    def journal(self, uid: str) -> Path:
        """Where a run's journal is, or would be."""
        return Path(self.journal_name(uid))

    def has_journal(self, uid: str) -> bool:
        """Whether a run has a journal here. Any text may be asked for."""
        return os.access(self.journal_name(uid), os.F_OK)

    def journal_name(self, uid: str) -> str:
        """The same as text, which is several times quicker to make."""
        name = f"{os.sep}journals{os.sep}{file_name(uid)}{JOURNAL_SUFFIX}"
        is_converted = not self.writable and os.access(f"{self.workspace}{name}", os.F_OK)
        return f"{self.workspace if is_converted else self.path}{name}"

    def journalled_uids(self) -> set[str]:
        """Every run that has a journal here."""
        folders = {self.journals, self.workspace / "journals"}
        return set().union(*(uids_in(folder, JOURNAL_SUFFIX) for folder in folders))

    def next_scan_id(self) -> int:
        """A scan id that no process has had from this archive."""
        return int(self._advance("scan_id", "start", lambda last: int(last) + 1))

    def new_header(self) -> dict[str, Any]:
        """A new journal's first record. Its `order` rises even if the clock is set back."""
        order = self._advance("order", HEADER, lambda last: max(time.time(), last + 1e-3))
        return {"time": time.time(), "order": order, "assets": self.assets.as_uri()}

    def _advance(self, counter: str, record: str, following: Callable[[float], float]) -> float:
        """Step a counter. If its file is lost, go on from the highest value in the journals."""
        try:
            self.prepare_for_writing()
            with self.lock(counter):
                try:
                    last = float((self.path / counter).read_bytes())
                except (FileNotFoundError, ValueError):
                    uids = self.journalled_uids()
                    last = max((self._recorded(uid, record, counter) for uid in uids), default=0)
                value = following(last)
                write_atomically(self.path / counter, str(value).encode())
        except OSError as error:
            raise OSError(f"The archive {self.path} cannot be written: {error}") from error
        return value

    def _recorded(self, uid: str, record: str, key: str) -> float:
        for name, doc, *_ in read_records(self.journal(uid)):
            if name in (record, "start"):
                return doc[key] if name == record and isinstance(doc.get(key), int | float) else 0
        return 0

    def _read_version(self) -> int | None:
        path = self.path / "archive.json"
        if not path.exists():
            return None
        try:
            version = int(json.loads(path.read_bytes())["format"])
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"{path} does not give an archive's format version; if it is damaged, delete it"
            ) from error
        if version > FORMAT_VERSION:
            raise ValueError(
                f"The archive {self.path} has format {version}, and this spinsky reads formats "
                f"up to {FORMAT_VERSION}: upgrade spinsky"
            )
        return version
