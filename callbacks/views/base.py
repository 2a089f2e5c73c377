"""What all views share: their axes, the heading, and drawing on the right thread."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from .. import gui
from ..budget import DRAWING_SHARE, FITTING_SHARE, Budget
from ..follower import RunFollower, ending, run_title
from ..guard import Document, FirstFailure, guarded
from . import style

Layout = list[list[str]]
_GLOBAL_SETTINGS = threading.RLock()
_HEADING_IN = 0.75
_TAG: dict[str, Any] = {"color": style.FIT, "size": 8, "weight": "bold"}


@dataclass(frozen=True)
class Curve:
    """The one curve by which a run is compared with others."""

    x: np.ndarray
    y: np.ndarray
    x_label: str
    y_label: str
    logarithmic: str = ""  # which axes: "x", "y" or "xy"


class View(RunFollower):
    """A callback that draws a run as panels, each by its own method `draw_<panel>(ax)`.

    `map1`, `map2` and the like may share `draw_map(ax, number)`, and panels that are named after
    a run's fields `draw_other(ax, panel)`.

    Parameters
    ----------
    ax
        Axes for the main panel alone.
    figure
        Where to lay all the panels out if no axes are given; by default a new figure.
    axes
        Axes for any panels by name, as in `residuals=ax`.
    """

    #: Names its window, which the next run with a view of this kind takes over.
    kind: ClassVar[str] = "plot"
    size_in: ClassVar[tuple[float, float]] = (10.0, 6.4)
    #: For `subplot_mosaic`, such as its `width_ratios`.
    grid: ClassVar[dict[str, Any]] = {}
    #: The `layout`, if it is the same for every run.
    panels: ClassVar[Layout] = []
    #: The panel that a lone `ax` gets; by default the first.
    main_panel: ClassVar[str] = ""
    #: Panels that share the x axis of the last among them.
    stacked: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, ax: Axes | None = None, *, figure: Figure | None = None, **axes: Axes
    ) -> None:
        super().__init__()
        self._given = axes if ax is None else {self.main_panel or self.layout()[0][0]: ax} | axes
        for name, each in self._given.items():
            self._painter(name)
            if not isinstance(each, Axes):
                raise ValueError(f"The panel {name!r} needs Matplotlib axes, not {each!r}")
            figure = each.get_figure(root=True)
        if figure is None:
            from matplotlib import pyplot

            figure = pyplot.figure(figsize=self.size_in)
        self.move_to(figure)
        self._drawing, self._fitting = Budget(DRAWING_SHARE, 0.2), Budget(FITTING_SHARE)
        self._fit_failure = FirstFailure("The plot's fit")
        self._receive = guarded(self._follow_and_draw)
        if figure.canvas.required_interactive_framework == "qt":
            self._receive = gui.on_qt_thread(self._receive)

    @classmethod
    def unshown(cls) -> Self:
        """A view in a figure of its own, which no window shows."""
        return cls(figure=FigureCanvasAgg(Figure(cls.size_in)).figure)

    def __call__(self, name: str, doc: Document) -> None:
        self._receive(name, doc)

    @property
    def simulated(self) -> bool:
        """Whether to mark the figure as simulated."""
        return bool(self.start.get("simulated"))

    @property
    def file_stem(self) -> str:
        """A name for the figure's file."""
        parts = self.start.get("scan_id"), self.start.get("plan_name"), self.start["uid"][:8]
        return re.sub(r"[^\w-]+", "_", "-".join(str(part)[:40] for part in parts if part))

    def layout(self) -> Layout:
        """The panels' names, row by row, as for Matplotlib's `subplot_mosaic`."""
        return self.panels

    def arrange(self, axes: dict[str, Axes]) -> None:
        """Adjust newly laid-out axes, for instance to share an axis.

        Parameters
        ----------
        axes
            The axes, by panel.
        """
        if stacked := [axes[name] for name in self.stacked if name in axes]:
            style.stack(*stacked[:-1], on=stacked[-1])

    def fit(self) -> None:
        """Do the slower analysis. While the run goes on, this is called less often than drawing."""

    def curve(self) -> Curve | None:
        """What an overlay shows of this run."""

    def headline(self) -> str:
        """The line under the title."""
        return self.result.get("summary", "")

    def heading(self) -> tuple[str, str, bool]:
        """The title, the line under it, and whether that line is bad news."""
        mishap = ending(self.stop)
        line = "; ".join(filter(None, [mishap, self.headline()]))
        states_objection = not self.result.get("ok", True) and self.result.get("reason", "") in line
        return run_title(self.start), line, bool(mishap) or states_objection

    def move_to(self, figure: Figure) -> None:
        """Draw in this figure from now on.

        Parameters
        ----------
        figure
            The figure.
        """
        self.figure = figure
        self.axes = dict(self._given)
        self._laid_out: tuple[Any, Layout] | None = None
        self._artists: list[Artist] = []
        self._colour_bars: dict[Axes, Colorbar] = {}

    def refresh(self) -> None:
        """Bring the panels up to date with the documents so far."""
        self.changed = False
        # In interactive mode, every change would ask for a draw of its own, outside the budget.
        settings: Any = {"interactive": False} | ({} if self._given else style.RC)
        with _GLOBAL_SETTINGS, matplotlib.rc_context(settings):
            self._remove_artists()
            if self.result or self.stop or self._fitting.due:
                with self._fitting.spend():
                    self._fit_failure.attempt(self.fit)  # The data are drawn regardless.
            if not self._given:
                self._lay_out()
                self._head()
            for name, ax in self.axes.items():
                self._paint(name, ax)
            # Only now and then, since it doubles the time of a draw.
            if self.axes and not self._given and (self.stop or self._spacing.due):
                with self._spacing.spend():
                    top = 1 - _HEADING_IN / self.figure.get_figheight()
                    # Always from the same margins, so that a replay ends as the live figure did.
                    self.figure.subplots_adjust(0.1, 0.1, 0.9, top, 0.4, 0.4)
                    TightLayoutEngine(pad=1.0, w_pad=1.8, rect=(0, 0, 0.99, top)).execute(
                        self.figure
                    )

    def colour_bar(self, ax: Axes, image: ScalarMappable, label: str) -> None:
        """Put a colour bar beside `ax`, or update the one that is there.

        Parameters
        ----------
        ax
            The image's axes.
        image
            What `imshow` or the like returned.
        label
            The bar's label.
        """
        if ax not in self._colour_bars:
            bar = self.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
            bar.ax.spines[:].set_visible(False)
            self._colour_bars[ax] = bar
        self._colour_bars[ax].update_normal(image)
        self._colour_bars[ax].set_label(label)

    def show_grid(
        self, ax: Axes, x: np.ndarray, y: np.ndarray, values: np.ndarray, label: str, **look: Any
    ) -> None:
        """Draw rows that lie on a grid as an image with a colour bar. Of repeats, the last shows.

        Parameters
        ----------
        ax
            The axes.
        x, y, values
            A column each.
        label
            The colour bar's label.
        look
            For `pcolormesh`.
        """
        (xs, columns), (ys, rows) = (np.unique(each, return_inverse=True) for each in (x, y))
        image = np.full((len(ys), len(xs)), np.nan)
        image[rows, columns] = values
        self.colour_bar(ax, ax.pcolormesh(xs, ys, image, **look), label)

    def _follow_and_draw(self, name: str, doc: Document) -> None:
        self.follow(name, doc)
        canvas = self.figure.canvas
        in_a_window = bool(canvas.required_interactive_framework) and gui.on_main_thread()
        watched = in_a_window or gui.is_widget(canvas)
        if self.changed and (self.stop or (watched and self._drawing.due)):
            with self._drawing.spend():
                self.refresh()
                if watched:
                    canvas.draw()

    def _remove_artists(self) -> None:
        # The user may have cleared the axes or the figure meanwhile.
        for holder in (self.figure, *self.axes.values()):
            for artist in set(self._artists).intersection(holder.get_children()):
                artist.remove()
        self._artists = []

    def _lay_out(self) -> None:
        wanted = self.start.get("uid"), self.layout()
        if wanted == self._laid_out:
            return
        self.figure.clear()
        self._laid_out, self._colour_bars, self.axes = wanted, {}, {}
        if not wanted[1]:
            return
        mosaic: Any = wanted[1]
        self.axes = self.figure.subplot_mosaic(mosaic, gridspec_kw=self.grid)
        self._spacing = Budget(FITTING_SHARE, 2.0)
        self.arrange(self.axes)

    def _head(self) -> None:
        title, line, bad = self.heading()
        text, colour = partial(self.figure.text, va="top"), style.BAD if bad else style.INK
        width, inch = int(13 * self.size_in[0]), 1 / self.figure.get_figheight()
        title, line = style.wrapped(title, width // 2, 1), style.wrapped(line, width, 2)
        self._artists.append(text(0.02, 1 - 0.15 * inch, title, size=12, weight="bold"))
        self._artists.append(text(0.02, 1 - 0.4 * inch, line, color=colour))
        if self.simulated:
            self._artists.append(text(0.98, 1 - 0.15 * inch, "SIMULATED", ha="right", **_TAG))

    def _painter(self, panel: str) -> Callable[[Axes], None]:
        known = {name[5:]: getattr(self, name) for name in dir(self) if name.startswith("draw_")}
        stem, other = panel.rstrip("0123456789"), known.pop("other", None)
        if panel in known:
            return known[panel]
        if other:
            return partial(other, panel=panel)
        if stem in known:
            return partial(known[stem], number=int(panel.removeprefix(stem)))
        raise ValueError(f"{type(self).__name__} has no panel {panel!r}, only {[*known]}")

    def _paint(self, name: str, ax: Axes) -> None:
        before = set(ax.get_children())
        ax.relim()
        try:
            self._painter(name)(ax)
            if self._given and self.simulated:
                ax.text(0.99, 0.02, "simulated", transform=ax.transAxes, ha="right", **_TAG)
        finally:
            fresh = [each for each in ax.get_children() if each not in before]
            self._artists += [each for each in fresh if not isinstance(each, Axes)]
        ax.autoscale_view()
