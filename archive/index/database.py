"""The index's SQLite file. It is only a cache, so any trouble with it is worked around."""

import logging
import re
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote
from weakref import finalize

from ..store.folder import ArchiveFolder
from .conditions import COLUMNS

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

# The name changes whenever what is indexed does, and so starts the index afresh.
INDEX_FILE = "index-3.db"
BUSY_TIMEOUT_S = 2
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS runs (
        uid TEXT PRIMARY KEY, position REAL, stamp TEXT, finished INTEGER,
        {", ".join(COLUMNS.values())}, streams TEXT, words TEXT, plain TEXT, metadata TEXT
    );
    CREATE INDEX IF NOT EXISTS by_position ON runs (position, uid);
    CREATE INDEX IF NOT EXISTS by_state ON runs (finished, uid, stamp);
    {"".join(f"CREATE INDEX IF NOT EXISTS by_{c} ON runs ({c});" for c in COLUMNS.values())}
    PRAGMA user_version = 1;
    COMMIT;
"""


def sqlite_uri(path: Path, options: str) -> str:
    """A URI for SQLite. `as_uri` would give a Windows share as a host, which SQLite refuses."""
    return f"file:{quote(bytes(path))}?{options}"


class IndexDatabase:
    """Works on the file. If that is read-only, locked or on a full disk, on a copy in memory."""

    def __init__(self, folder: ArchiveFolder) -> None:
        self._path = folder.path / INDEX_FILE
        self._writable = folder.writable
        self._copy: sqlite3.Connection | None = None
        self._lock = threading.RLock()

    def run(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """Call `work`, which commits what it changes, and may be called again if that fails."""
        with self._lock:
            if self._writable and self._copy is None:
                try:
                    return self._run_mending(work)
                except (sqlite3.OperationalError, OSError) as error:
                    logger.warning(
                        "%s cannot be used (%s): going on without it.", self._path, error
                    )
            if self._copy is None:
                self._copy = self._copy_to_memory()
            return work(self._copy)

    def run_if_possible(self, work: Callable[[sqlite3.Connection], Any]) -> None:
        """Call `work` on the file, but neither wait long nor fail: the index catches up later."""
        with suppress(sqlite3.Error):
            self._run_on_file(work, timeout_s=0.1)

    def _run_mending(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        try:
            return self._run_on_file(work, BUSY_TIMEOUT_S)
        except (sqlite3.DatabaseError, ValueError) as error:
            # Damage can also show as text or JSON that does not decode.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code not in (*DAMAGED, sqlite3.SQLITE_ERROR):
                raise
            logger.warning("The index is damaged (%s): rebuilding it from the journals.", error)
        for suffix in ("", "-wal", "-shm"):
            self._path.with_name(INDEX_FILE + suffix).unlink(missing_ok=True)
        return self._run_on_file(work, BUSY_TIMEOUT_S)

    def _run_on_file(
        self, work: Callable[[sqlite3.Connection], Result], timeout_s: float
    ) -> Result:
        with closing(sqlite3.connect(self._path, timeout=timeout_s)) as connection:
            # After a power cut the index may lag, never break.
            connection.execute("PRAGMA synchronous = NORMAL")
            return work(_prepared(connection))

    def _copy_to_memory(self) -> sqlite3.Connection:
        copy = sqlite3.connect(":memory:", check_same_thread=False)
        try:
            with closing(
                sqlite3.connect(sqlite_uri(self._path, "mode=ro&immutable=1"), uri=True)
            ) as file:
                file.backup(copy)
            if copy.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError
        except sqlite3.Error:
            copy.close()
            copy = sqlite3.connect(":memory:", check_same_thread=False)
        finalize(self, copy.close)
        return _prepared(copy)


def _prepared(connection: sqlite3.Connection) -> sqlite3.Connection:
    if connection.execute("PRAGMA user_version").fetchone() == (0,):
        connection.executescript(SCHEMA)
    connection.create_function("regexp", 2, _matches, deterministic=True)
    return connection


def _matches(pattern: str, text: Any) -> bool:
    return isinstance(text, str) and re.search(pattern, text) is not None
