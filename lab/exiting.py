"""Closing labs: outputs off first, however the process is told to end, and uninterrupted."""

import atexit
import ctypes
import multiprocessing.process
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.util import Finalize
from types import FrameType
from typing import Any

from ..callbacks import gui
from ..devices.instrument import Instrument, attempt_all, turn_off_together
from .engine import LabEngine


def _signals(*names: str) -> list[signal.Signals]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


#: Requests to end, whoever handles them: kill, a closed terminal, Ctrl-\ and Ctrl-Break.
ENDINGS = _signals("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
# These end the process only while it has no handler of its own for them.
_FATAL_BY_DEFAULT = _signals("SIGINT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU", "SIGPWR")
# Ctrl-C is held first and released last, since its handler raises.
_HELD = [*_FATAL_BY_DEFAULT, *ENDINGS, *_signals("SIGTSTP")]
_CTRL_CLOSE_EVENT = 2  # Logging off and shutting down have higher numbers.

_open_labs: list["Shutdown"] = []
_replaced_handlers: dict[int, Any] = {}
if sys.platform != "win32":  # A forked worker that is terminated must leave the lab alone.
    os.register_at_fork(after_in_child=_open_labs.clear)


class Shutdown:
    """Closes one lab when asked, at exit, or on a signal, which then takes its usual course."""

    def __init__(self, instruments: list[Instrument], engine: LabEngine, opened: ExitStack) -> None:
        self._instruments, self.engine, self._opened = instruments, engine, opened
        self._closing = threading.RLock()
        opened.callback(engine.end_plan)
        _open_labs.append(self)
        _watch_for_endings()

    def close(self) -> None:
        """Close this lab. A signal that arrives meanwhile takes effect afterwards."""
        try:
            _close([self])
        except KeyboardInterrupt:  # Perhaps it came just before signals were held.
            _close([self])
            raise

    def turn_off(self) -> None:
        """The first step, which waits for nothing but the instruments' answers."""
        with self._closing:
            if instruments := self._instruments:
                self._instruments = []
                self.engine.request_abort()  # Or the plan would record what it sees in the dark.
                turn_off_together(instruments)

    def release(self) -> None:
        """The rest: end the plan, check the outputs, and let go of instruments and archive."""
        with self._closing:
            try:
                self._opened.close()
            finally:
                if self in _open_labs:
                    _open_labs.remove(self)


def _close(labs: list[Shutdown]) -> None:
    try:
        with _signals_held(), ExitStack() as steps:  # In the opposite order, even if some fail.
            for step in [*(lab.release for lab in labs), *(lab.turn_off for lab in labs)]:
                steps.callback(step)
    finally:
        if not _open_labs:
            _stop_watching()


def _close_all() -> None:
    _close(_open_labs.copy())


def end_with_parent() -> None:
    """For the queue server's worker: close the lab and end, if the server is killed."""

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        try:
            _close_all()
        finally:
            os._exit(1)

    if parent := multiprocessing.parent_process():
        threading.Thread(target=watch, args=[parent], daemon=True).start()


def _on_main_thread() -> bool:
    """No other thread may change a handler, and no other is interrupted by one."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _signals_held() -> Iterator[None]:
    arrived: set[int] = set()

    def release(number: int, handler: Any) -> None:
        signal.signal(number, handler)
        if number in arrived:
            signal.raise_signal(number)

    with ExitStack() as held:
        for number in _HELD if _on_main_thread() else []:
            if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                held.callback(release, number, handler)
                signal.signal(number, lambda number, _: arrived.add(number))
        yield


def _on_signal(number: int, _: FrameType | None) -> None:
    try:
        _close_all()
    finally:
        signal.signal(number, _replaced_handlers[number])
        signal.raise_signal(number)


def _end_in_haste() -> None:
    """For a process that is about to be ended, whose windows cannot be touched."""
    labs = _open_labs.copy()
    attempt_all([*(lab.turn_off for lab in labs), *(lab.engine.end_plan for lab in labs)])


def _on_console_event(event: int) -> bool:
    """Windows calls this on a thread of its own, and ends the process within about 5 s."""
    if event >= _CTRL_CLOSE_EVENT:
        _end_in_haste()
    return False


if sys.platform == "win32":  # Python's SIGBREAK handler never runs when the console is closed.
    _console_handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(_on_console_event)


def _watch_for_endings() -> None:
    if len(_open_labs) == 1:
        atexit.unregister(_close_all)
        atexit.register(_close_all)
        gui.when_the_screen_is_lost.add(_end_in_haste)
        # The queue server's worker is a multiprocessing child, which ends without running atexit.
        Finalize(None, _close_all, exitpriority=100)
        if sys.platform == "win32":
            for add in (False, True):  # The latest handler is called first.
                ctypes.windll.kernel32.SetConsoleCtrlHandler(_console_handler, add)
    for number in (*ENDINGS, *_FATAL_BY_DEFAULT) if _on_main_thread() else ():
        handler = signal.getsignal(number)
        # A signal that is ignored, as under nohup, stays ignored.
        ends = handler == signal.SIG_DFL or (number in ENDINGS and callable(handler))
        if ends and handler is not _on_signal:
            _replaced_handlers[number] = signal.signal(number, _on_signal)


def _stop_watching() -> None:
    for number, handler in _replaced_handlers.items() if _on_main_thread() else ():
        if signal.getsignal(number) is _on_signal:
            signal.signal(number, handler)
