"""Gives every run its own view, and draws within a budget of time."""

from pathlib import Path
from typing import TYPE_CHECKING

from .budget import DRAWING_SHARE, Budget
from .guard import Document, FirstFailure
from .screens import Windows, choose_screen

if TYPE_CHECKING:
    from .views.base import View


class LivePlots:
    """A callback that only takes data in; `paint` draws. Call both from one thread.

    Without a screen, figures are saved in `folder`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Choosing now finds out whether Qt works before anything else can start it.
        self._screen = choose_screen(folder)
        self._budget = Budget(DRAWING_SHARE, self._screen.gap_s)
        self._views: dict[View, FirstFailure] = {}

    def __call__(self, name: str, doc: Document) -> None:
        if name == "start":
            self._open(doc)
        for view, failure in self._views.items():
            failure.attempt(view.follow, name, doc)
        # A window shows only the latest run, but each run is owed its own file or image.
        if name == "stop" and not isinstance(self._screen, Windows):
            self._show([view for view in self._views if view.stop])

    def paint(self, now: bool = False) -> None:
        """Draw whatever has changed, if the budget allows or `now`."""
        if any(view.changed for view in self._views) and (now or self._budget.due):
            with self._budget.spend():
                self._show(list(self._views))

    def _show(self, views: list["View"]) -> None:
        for view in views:
            if view.changed and view.layout():
                self._views[view].attempt(self._screen.show, view)
            view.changed = False
            if view.stop:
                del self._views[view]

    def _open(self, start: Document) -> None:
        from .views import unshown_view

        view = unshown_view(start)
        self._views = {
            other: failure
            for other, failure in self._views.items()
            if not other.stop or (other.changed and other.kind != view.kind)
        }
        screen = choose_screen(self._folder)  # The user may have chosen another backend meanwhile.
        if type(screen) is not type(self._screen):
            self._screen, self._budget = screen, Budget(DRAWING_SHARE, screen.gap_s)
        self._views[view] = FirstFailure("The live plot")
