"""What the user sees of a run: progress, tables and plots, live or replayed."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bluesky.utils import DuringTask

from ... import callbacks as ours
from ...archive import Archive
from ...archive.archive import RunReference
from ...callbacks import Progress, ReadingsTable, ResultTable, guarded, gui
from ...callbacks.follower import RunFollower, for_each_run, provisional_stop
from ...callbacks.guard import Callback, Document, FirstFailure, stock_failures_once
from ...callbacks.live import LivePlots
from ...callbacks.printing import spell_out_symbols, supply_missing_streams
from ...callbacks.screens import choose_screen
from ...callbacks.views import view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

_POLL_S = 0.03


class Display(DuringTask):
    """A callback that only queues documents. The thread that called the RunEngine shows them.

    So the engine never waits for a plot, and windows are touched by the main thread alone.
    """

    def __init__(self, archive: Archive, plots: bool = True) -> None:
        supply_missing_streams()
        spell_out_symbols()  # For a script that prints its results, too.
        self._archive = archive
        self._figures = archive.folder / "figures"
        self._inbox: deque[tuple[str, Document]] = deque()
        self._print = for_each_run(Progress, ReadingsTable, ResultTable)
        self._plots = LivePlots(self._figures) if plots else None
        self._failure = FirstFailure("A plot")

    def __call__(self, name: str, doc: Document) -> None:
        self._inbox.append((name, doc))

    @property
    def during_task(self) -> DuringTask:
        """What to give the RunEngine as its `during_task`."""
        return self

    def block(self, blocking_event: threading.Event) -> None:
        """Show documents until the plan ends or pauses. Polling lets Ctrl-C work on Windows."""
        self._failure.reported = False
        with stock_failures_once():
            while not blocking_event.wait(_POLL_S):
                self._update()
            self._update(finish=True)

    def replay(self, run: RunReference, *callbacks: Callback, pace: float | None = None) -> None:
        """Feed an archived run to callbacks; with none, show its own table and plots.

        It goes as fast as it can, or `pace` times as fast as it was measured.
        """
        if not all(map(callable, callbacks)):
            raise ValueError(f"A callback is a function of (name, doc), unlike in {callbacks!r}")
        seen = RunFollower()
        wanted = [guarded(each) for each in callbacks] or [self._show]
        self._failure.reported = False
        try:
            self._archive.replay(run, seen, *wanted, pace=pace, sleep=self._wait)
        finally:
            if seen.start and not seen.stop:
                self._leave_unfinished(seen.start, callbacks)
            self._update(finish=True)

    def overlay(self, *runs: Any, ax: "Axes | None" = None) -> "ours.Overlay":
        """Draw the main curves of runs, or of search results, over one another."""
        view = ours.Overlay.unshown() if ax is None else ours.Overlay(ax)
        for run in each_run(runs):
            self._archive.replay(run, view.follow)
        if not view.curves():
            raise ValueError("None of these runs has a curve to overlay")
        if left_out := view.left_out():
            log.warning("The overlay has %s.", left_out)
        if ax is None:
            choose_screen(self._figures).show(view)
        else:
            view.refresh()
        return view

    def compare_optima(self, *runs: Any) -> "ours.OptimaPlot":
        """Draw the progress of optimisations, and the OPM's noise and line at each optimum."""
        view = ours.OptimaPlot.unshown()
        for run in each_run(runs):
            self._archive.replay(run, view.follow)
        if not view.schemes():
            raise ValueError("None of these runs is an optimisation")
        choose_screen(self._figures).show(view)
        return view

    def save_figure(self, run: RunReference, path: PathLike) -> None:
        """Draw a run's own figure into a file, whose ending chooses the format."""
        view_of(self._archive.documents(run)).figure.savefig(path)

    def report(self, run: RunReference, path: PathLike | None = None) -> Path:
        """Write a run's report, one self-contained HTML page, and say where it is."""
        view = view_of(self._archive.documents(run))
        page = ours.report_html(view, self._archive.analyses(run))
        target = Path(path or f"{view.file_stem}.html")
        target.write_text(page, encoding="utf-8")
        return target

    def close(self) -> None:
        """Show what is left, such as the end of a run that was aborted while paused."""
        self._update(finish=True)

    def _show(self, name: str, doc: Document) -> None:
        self._failure.attempt(self._print, name, doc)
        if self._plots:
            self._failure.attempt(self._plots, name, doc)

    def _update(self, finish: bool = False) -> None:
        # Only what is there now, so that a fast plan cannot keep the windows waiting.
        for _ in range(len(self._inbox)):
            self._show(*self._inbox.popleft())
        if self._plots:
            self._failure.attempt(self._plots.paint, finish)
        self._failure.attempt(gui.process_events, self._failure)

    def _wait(self, seconds: float) -> None:
        end_s = time.monotonic() + seconds
        self._update()
        while (left_s := end_s - time.monotonic()) > 0:
            time.sleep(min(left_s, _POLL_S))
            self._update()

    def _leave_unfinished(self, start: Document, callbacks: tuple[Callback, ...]) -> None:
        """Only our own callbacks are told where a run breaks off: no stop document says so."""
        views = [each for each in callbacks if isinstance(each, RunFollower)]
        for callback in views if callbacks else [self._show]:
            callback("stop", provisional_stop(start))


def each_run(runs: Iterable[Any]) -> list[RunReference]:
    """Runs, with each list or search result among them replaced by its members."""
    found = []
    for run in runs:
        if is_one_run(run):
            found.append(run)
        else:
            found += each_run(run.values() if isinstance(run, Mapping) else run)
    return found


def is_one_run(run: Any) -> bool:
    """Whether this names one run, and is no list or search result."""
    # A run can be iterated over too, and a range has a `start` as well.
    has_start = isinstance(getattr(run, "start", None), Mapping)
    return isinstance(run, str) or has_start or not isinstance(run, Iterable)
