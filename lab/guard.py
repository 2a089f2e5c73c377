"""A process that cleans up after this one, should this one be killed or crash.

It waits on a pipe, which the system closes however a process ends, and until then imports little.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock
from platformdirs import user_cache_path

from ..devices.forks import kept_from_forks

log = logging.getLogger(__name__)

_LONGEST_JOB_S = 150
# Through a go-between that ends at once, since an editor's stop button kills a whole family.
_START = "import subprocess as s, sys; s.Popen(sys.argv[1:], stdin=sys.stdin, stderr=sys.stderr)"


class Guard:
    """Making one waits for any earlier guard of that name that is at work, and tells how it did."""

    def __init__(self, name: str) -> None:
        self._report = user_cache_path("spinsky", appauthor=False, ensure_exists=True) / name
        self._opened, self._telling = ExitStack(), threading.RLock()
        self._pipe: IO[bytes] | None = None
        with FileLock(f"{self._report}.lock", timeout=_LONGEST_JOB_S + 10):
            if self._report.exists():
                log.warning("%s", self._report.read_text("utf-8"))
                self._report.unlink()

    def if_killed(self, job: Callable[[], object]) -> None:
        """Give it its job, in place of any earlier one. The first call starts the process."""
        with self._telling:
            self._pipe = self._pipe or kept_from_forks(self._start, self._opened)
            pickle.dump(pickle.dumps(job), self._pipe)  # Twice, to be unpacked only when needed.
            self._pipe.flush()

    def close(self) -> None:
        """Have it end without doing anything."""
        with self._telling, suppress(OSError), self._opened:
            if pipe := self._pipe:
                self._pipe = None
                pickle.dump(b"", pipe)

    def _start(self) -> IO[bytes]:
        command = [sys.executable, "-P", "-m", __name__, str(self._report)]
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _START, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            # Out of reach of what ends this terminal or console.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        process.wait()
        return self._opened.enter_context(process).stdin  # pyright: ignore[reportReturnType]


def _stand_guard(report: Path) -> None:
    job = b""
    with suppress(EOFError, pickle.UnpicklingError):
        while job := pickle.load(sys.stdin.buffer):
            pass
    if not job:
        return
    with FileLock(f"{report}.lock"):
        try:
            ThreadPoolExecutor().submit(lambda: pickle.loads(job)()).result(_LONGEST_JOB_S)
        except Exception as error:
            words = f"spinsky was killed on {time.ctime()}, and may have left outputs on: {error!r}"
            report.write_text(words, "utf-8")
            with suppress(OSError):  # The terminal may be gone.
                print(words, file=sys.stderr, flush=True)
    os._exit(0)  # Whatever a driver is still waiting for.


if __name__ == "__main__":
    _stand_guard(Path(sys.argv[1]))
