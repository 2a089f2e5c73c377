"""The plots, one view for each kind of plan. Matplotlib loads with the first view."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ... import callbacks
from ...files.start_document import measurement_of
from ..follower import provisional_stop
from ..guard import Document

if TYPE_CHECKING:
    from .base import View


def declared_view(start: Document) -> Any:
    """The view that a run's measurement was declared with, or its name; None if there is none."""
    if not (kind := measurement_of(start)["kind"]):
        return None
    from ...plans.declaring.declarations import declarations

    declaration = declarations().get(kind)
    return declaration and declaration.view


def unshown_view(start: Document) -> "View":
    """The view that suits a run, in a figure of its own that no window shows."""
    view = declared_view(start) or "ScanPlot"
    return (getattr(callbacks, view) if isinstance(view, str) else view).unshown()


def view_of(documents: Iterable[tuple[str, Document]]) -> "View":
    """A whole run, drawn by the view that suits it."""
    documents = iter(documents)
    name, start = next(documents)
    view = unshown_view(start)
    view.follow(name, start)
    for name, doc in documents:
        view.follow(name, doc)
    if not view.stop:
        view.follow("stop", provisional_stop(start))
    view.refresh()
    return view
