"""The three places where a figure can appear: a window, a notebook cell, or a file.

Each can `show` a view as it stands, at least `gap_s` apart while its run goes on.
"""

import io
import logging
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary, WeakSet

from . import gui
from .printing import say

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .views.base import View

log = logging.getLogger(__name__)

_WIDGET_BACKENDS = ("widget", "ipympl", "ipympl.backend_nbagg")


def png(figure: "Figure", dpi: int = 100) -> bytes:
    """The figure as a PNG image, compressed for speed."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, pil_kwargs={"compress_level": 2})
    return buffer.getvalue()


class Files:
    """Keeps a PNG file of each run up to date, and says where it is."""

    gap_s = 20.0

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._saves: WeakKeyDictionary[View, int] = WeakKeyDictionary()

    def show(self, view: "View") -> None:
        view.refresh()
        path = self._folder / f"{view.file_stem}.png"
        self._folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png(view.figure))
        saves = self._saves[view] = self._saves.get(view, 0) + 1
        # A short run is told of its figure after its table, and a long one also on the way.
        if view.stop or saves == 2:
            say(f"Figure: {path}")


class Notebook:
    """Shows each run as one image in the cell's output, and updates it in place.

    Under `%matplotlib widget`, a finished run's image gives way to a figure that can be zoomed.
    A busy kernel cannot answer a new widget, so that would stay empty any earlier.
    """

    gap_s = 0.5

    #: Being kept here, the latest views go on answering clicks.
    _in_widgets: ClassVar[deque["View"]] = deque(maxlen=8)

    def __init__(self) -> None:
        self._outputs: WeakKeyDictionary[View, Any] = WeakKeyDictionary()

    def show(self, view: "View") -> None:
        from IPython.display import Image, display

        if is_widget := view.stop and gui.chosen_backend().endswith(_WIDGET_BACKENDS):
            view.move_to(_widget(view.size_in))
        view.refresh()
        shown = view.figure.canvas if is_widget else Image(png(view.figure))
        if view in self._outputs:
            self._outputs[view].update(shown)
        else:
            self._outputs[view] = display(shown, display_id=True)
        if is_widget:
            self._in_widgets.append(view)


def _widget(size_in: tuple[float, float]) -> "Figure":
    """One that pyplot does not know, so that it neither takes the user's plots nor piles up."""
    from ipympl.backend_nbagg import Canvas, FigureManager  # pyright: ignore[reportMissingImports]
    from matplotlib.figure import Figure

    canvas = Canvas(Figure(size_in))
    FigureManager(canvas, 0)
    canvas.header_visible = False
    return canvas.figure


class Windows:
    """One window for each kind of view, which the next run of that kind takes over."""

    gap_s = 0.2

    #: The view in each window. Being kept here, it goes on answering clicks after its run.
    _views: ClassVar[dict[str, "View"]] = {}

    def __init__(self) -> None:
        self._dismissed: WeakSet[View] = WeakSet()

    def show(self, view: "View") -> None:
        from matplotlib import pyplot

        title = f"spinsky: {view.kind}"
        if self._views.get(title) is not view:
            self._views[title] = view
            view.move_to(_window(title, view.size_in))
        if title in pyplot.get_figlabels():
            view.refresh()
            view.figure.canvas.draw()
        elif view not in self._dismissed:
            self._dismissed.add(view)
            log.warning("The plot's window was closed. The run goes on; replay it for the plot.")


def _window(title: str, size_in: tuple[float, float]) -> "Figure":
    from matplotlib import pyplot

    if not gui.chosen_backend():
        pyplot.switch_backend("qtagg")
    current = pyplot.gcf() if pyplot.get_fignums() else None
    if title in pyplot.get_figlabels():
        figure = pyplot.figure(title)
    else:
        with pyplot.rc_context({"interactive": False, "figure.raise_window": False}):
            figure = pyplot.figure(title, figsize=size_in)
            gui.show_without_focus(figure)
    if current is not None:  # The user's next `plt.plot` should go where it would have gone.
        pyplot.figure(current)
    return figure


def choose_screen(folder: Path) -> Files | Notebook | Windows:
    """The best place for figures. A Matplotlib backend that the user has chosen is respected."""
    backend = gui.chosen_backend()
    if hasattr(gui.ipython(), "kernel") and "qt" not in backend:
        return Notebook()
    if not gui.on_main_thread():
        return Files(folder)
    if not backend or "qt" in backend:
        return Windows() if gui.qt_works() else Files(folder)
    return Windows() if backend.startswith(("tk", "gtk", "wx", "macosx")) else Files(folder)
