"""The view of stock plans such as `count`, `scan` and `grid_scan`, and of a user's own."""

import numpy as np
from matplotlib.axes import Axes

from ..follower import Row
from ..hints import Hinted, hinted_fields
from ..history import History
from . import style
from .base import Curve, Layout, View

_MOST_PANELS = 4
_MOST_MAP_POINTS = 1_000_000


class ScanPlot(View):
    """Each detector against what was scanned, or as a map over two. Panels are named by field."""

    kind = "scan"
    size_in = (8.0, 5.6)
    main_panel = "first"

    def begin(self) -> None:
        self._fields = Hinted([], [], [])
        self._columns: list[str] = []
        self._history = History(0)
        self._last: Row = {}

    def add(self, stream: str, row: Row) -> None:
        if stream != "primary":
            return
        if not self._last:
            self._fields = hinted_fields(self.start, self.descriptors[stream])
            self._columns = self._fields.scanned + self._fields.numbers
            capacity = _MOST_MAP_POINTS if self._is_map else 2000
            self._history = History(len(self._columns), capacity)
        self._last = row | {"time": row["time"] - self.start["time"]}
        self._history.add([self._last[name] for name in self._columns])

    def layout(self) -> Layout:
        names = (self._fields.numbers + self._fields.arrays)[:_MOST_PANELS]
        if len(names) == _MOST_PANELS:
            return [names[:2], names[2:]]
        return [names] if self._is_map and names else [[name] for name in names]

    def curve(self) -> Curve | None:
        if not self._fields.numbers or self._is_map:
            return None
        names = self._fields.scanned[-1], self._fields.numbers[0]
        x, y = (self._history.means()[self._columns.index(name)] for name in names)
        return Curve(x, y, self._label(names[0]), self._label(names[1]))

    @property
    def _is_map(self) -> bool:
        return len(self._fields.scanned) == 2

    def _label(self, name: str) -> str:
        return "Time (s)" if name == "time" else style.label(name, self.units(name))

    def draw_other(self, ax: Axes, panel: str) -> None:
        shown = self._fields.numbers + self._fields.arrays
        name = shown[0] if panel == self.main_panel and shown else panel
        if name in self._fields.arrays:
            self._draw_array(name, ax)
        elif name in self._fields.numbers:
            (self._draw_map if self._is_map else self._draw_line)(name, ax)
        elif shown:
            raise ValueError(f"The run has no field {name!r} to plot, only {shown}")

    def _draw_line(self, name: str, ax: Axes) -> None:
        across = self._fields.scanned[-1]
        style.series(ax, self._history, self._columns.index(across), self._columns.index(name))
        ax.set(xlabel=self._label(across), ylabel=self._label(name))

    def _draw_map(self, name: str, ax: Axes) -> None:
        means = self._history.means()
        y, x, values = means[0], means[1], means[self._columns.index(name)]
        if grid := self._grid():
            shape, steps = grid
            cells = np.rint((means[:2] - means[:2, :1]).T / steps).astype(int)
            image = np.full(shape, np.nan)
            image[tuple(cells.clip(0, shape - 1).T)] = values
            (y0, x0), (y1, x1) = means[:2, 0] - steps / 2, means[:2, 0] + steps * (shape - 0.5)
            drawn = ax.imshow(image, extent=(x0, x1, y0, y1), origin="lower", aspect="auto")
        else:
            drawn = ax.scatter(x, y, c=values)
        self.colour_bar(ax, drawn, self._label(name))
        ax.set(xlabel=self._label(self._columns[1]), ylabel=self._label(self._columns[0]))

    def _grid(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The shape and the steps of an even grid."""
        if self.start["hints"].get("gridding") != "rectilinear" or "extents" not in self.start:
            return None
        shape = np.array(self.start["shape"])
        steps = np.diff(self.start["extents"]).ravel() / np.maximum(shape - 1, 1)
        return (shape, steps) if steps.all() else None

    def _draw_array(self, name: str, ax: Axes) -> None:
        latest = np.asarray(self._last[name], float)
        if latest.ndim == 1:
            timed = np.shape(self._last.get("time_s", ())) == latest.shape
            thinned = History(2)
            x = self._last["time_s"] if timed else np.arange(len(latest))
            thinned.add(np.column_stack([x, latest]))
            style.series(ax, thinned, 0, 1)
            ax.set(xlabel="Time (s)" if timed else "Index", ylabel=self._label(name))
        else:
            self.colour_bar(ax, ax.imshow(latest), self._label(name))
            ax.set(xlabel="x (pixel)", ylabel="y (pixel)")
