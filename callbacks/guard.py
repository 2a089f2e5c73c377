"""Keeps a faulty callback from ending a run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

log = logging.getLogger(__name__)

Document = dict[str, Any]
Callback = Callable[[str, Document], Any]

_STOCK_MODULES = ("core", "mpl_plotting", "best_effort")


class FirstFailure:
    """Reports the first exception of something that is tried again and again."""

    def __init__(self, culprit: str) -> None:
        self._culprit = culprit
        self.reported = False

    def report(self, error: BaseException) -> None:
        """Log the error with its traceback, unless one has been logged already."""
        if not self.reported:
            self.reported = True
            message = "%s failed. The run goes on; further failures of it are not reported."
            log.error(message, self._culprit, exc_info=error)

    def attempt(self, work: Callable[..., Any], *args: Any) -> None:
        """Call `work`, and report instead of raising."""
        try:
            work(*args)
        except Exception as error:
            self.report(error)


@contextmanager
def stock_failures_once() -> Iterator[None]:
    """Bluesky's own callbacks log their every exception; let only the first of a kind through."""
    seen: set[object] = set()

    def is_new(record: logging.LogRecord) -> bool:
        kind = record.getMessage(), record.exc_info and record.exc_info[0]
        repeated = bool(record.exc_info) and kind in seen
        seen.add(kind)
        return not repeated

    loggers = [logging.getLogger(f"bluesky.callbacks.{each}") for each in _STOCK_MODULES]
    for logger in loggers:
        logger.addFilter(is_new)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_new)


def guarded(callback: Callback) -> Callback:
    """Wrap a callback so that its first exception in a run is reported, and the run goes on.

    The callback still gets every later document.

    Parameters
    ----------
    callback
        A function of `(name, doc)`.

    Returns
    -------
    callable
        The one to subscribe in its place.
    """
    culprit = getattr(callback, "__qualname__", type(callback).__name__)
    failure = FirstFailure(f"The callback {culprit}")

    def call(name: str, doc: Document) -> None:
        if name == "start":
            failure.reported = False
        failure.attempt(callback, name, doc)

    return call
