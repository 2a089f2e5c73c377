"""The view of a series: its results against the setting, and a map of its curves."""

import numpy as np
from matplotlib.axes import Axes

from ...models.units import split_units
from ..follower import Columns
from . import style
from .base import Curve, Layout, View
from .broken_axis import finely, skip_gaps

_MOST_PANELS, _USUAL_PANELS = 9, 6
_MOST_MAP_ROWS = 400
_MOST_ERROR_BARS = 200


class SeriesPlot(View):
    """A panel for each result, named by its column, and `curves`. Over two settings, maps."""

    kind = "series"
    size_in = (12.0, 6.8)
    main_panel = "first"
    keeps, news = ("primary",), ("primary", "result")

    def begin(self) -> None:
        self._described = self.settings.get("series", {})
        self._table = self.kept["primary"]
        self._curves: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._stride = 1

    def add_rows(self, stream: str, rows: Columns) -> None:
        if stream == "curves":
            points, firsts = np.unique(np.asarray(rows["point"], int), return_index=True)
            xs, ys = (np.split(np.asarray(rows[name]), firsts[1:]) for name in "xy")
            self._curves |= zip((points - 1).tolist(), zip(xs, ys, strict=True), strict=True)
            self._stride *= 1 + (len(self._curves) > _MOST_MAP_ROWS)
            self._curves = {k: v for k, v in self._curves.items() if not k % self._stride}

    def headline(self) -> str:
        so_far = f"{self._described.get('kind', '')}, {len(self._table)} points"
        return super().headline() or so_far

    def layout(self) -> Layout:
        names = self._shown()
        if len(self._varied()) == 2:  # A map shows one number.
            names = [member for name in names for member in self._members(name)][:_USUAL_PANELS]
        rows = 1 if len(names) == 1 else 2 if len(names) in (2, 4) else 3
        cells = [*names, *names[-1:] * (-len(names) % rows)]
        beside = ["curves"] if self._curves and self._table else []
        return [cells[row::rows] + beside for row in range(rows) if cells or beside]

    def arrange(self, axes: dict[str, Axes]) -> None:
        for column in zip(*self.layout(), strict=True):
            *upper, lowest = (axes[name] for name in dict.fromkeys(column))
            style.stack(*upper, on=lowest)

    def curve(self) -> Curve | None:
        if not (shown := self._shown()):
            return None
        name, across = self._members(shown[0])[0], self._across()
        return Curve(self._table[across], self._table[name], self._label(across), self._label(name))

    def draw_curves(self, ax: Axes) -> None:
        rows = [row for row in self._curves if row < len(self._table)]
        if not (rows := [row for row in rows if len(self._curves[row][0]) > 1]):
            return
        across = self._across()
        heights = self._table[across][rows]
        if heights.dtype.kind != "f" or len(set(heights)) < len(rows):
            across, heights = "point", np.array(rows) + 1.0
        order = np.argsort(heights)
        xs, ys = zip(*(self._curves[rows[each]] for each in order), strict=True)
        x = np.unique(np.concatenate(xs))
        x = x if len(x) <= 2000 else finely(x)
        image = np.array([np.interp(x, *pair, np.nan, np.nan) for pair in zip(xs, ys, strict=True)])
        is_density = self.units("y", "curves").endswith("√Hz")
        drawn = ax.pcolormesh(x, heights[order], image, norm="log" if is_density else "linear")
        self.colour_bar(ax, drawn, self._label("y", "curves"))
        if self.units("x", "curves") == "MHz":
            skip_gaps(ax, x)
        ax.set(xlabel=self._label("x", "curves"), ylabel=self._label(across))

    def _across(self) -> str:
        """The last setting; or the time, if there is none, or if it has just one value."""
        axes = zip(self._described["axes"], self._described["values"], strict=True)
        return next((name for name, values in reversed([*axes]) if len(values) > 1), "elapsed_s")

    def _varied(self) -> list[str]:
        return [k for k in self._described.get("axes", ()) if len(set(self._table[k])) > 1]

    def _shown(self) -> list[str]:
        """The results that were asked for, or else those that some point has given."""
        if not self._table:
            return []
        if wanted := [name for name in self._described["show"] or () if self._members(name)]:
            return wanted[:_MOST_PANELS]
        keys = self.data_keys("primary")
        given = [name for name, key in keys.items() if key.get("show") and self._members(name)]
        # Those with errors come first, and the members of long lists last.
        given.sort(key=lambda k: (len(self._members(keys[k]["part_of"])) > 3, not keys[k]["error"]))
        return given[:_USUAL_PANELS]

    def _members(self, name: str) -> list[str]:
        """A column, or those of a vector's or a list's elements, if they have any numbers."""
        keys = self.data_keys("primary")
        found = [k for k, key in keys.items() if key.get("part_of") == name and key["show"]]
        numbers = [k for k in found or {name} & keys.keys() if keys[k]["dtype"] != "string"]
        return [k for k in numbers if not np.isnan(self._table[k]).all()]

    def _label(self, name: str, stream: str = "primary") -> str:
        if name == "elapsed_s":
            return "Time (s)"
        keys = self.data_keys(stream)
        key = keys.get(name.removesuffix("_setpoint"), keys[name])
        words, units = split_units(name.removesuffix("_setpoint"))
        return style.label(key.get("label", words), key.get("units") or units)

    def draw_other(self, ax: Axes, panel: str) -> None:
        shown = self._shown()
        name = shown[0] if panel == self.main_panel and shown else panel
        if not (members := self._members(name)):
            return
        if len(varied := self._varied()) == 2:
            y, x, values = (self._table[each] for each in (*varied, members[0]))
            self.show_grid(ax, x, y, values, self._label(members[0]))
            ax.set(xlabel=self._label(varied[1]), ylabel=self._label(varied[0]))
            return
        across = "point" if len(varied) > 2 else self._across()
        x, keys = self._table[across], self.data_keys("primary")
        for member, colour in zip(members, style.SERIES, strict=False):
            y, errors = self._table[member], self._table[keys[member].get("error", "")]
            ax.plot(x, y, "o", color=colour, ms=3, label=keys[member].get("label", member))
            if 0 < len(errors) <= _MOST_ERROR_BARS:
                ax.vlines(x, y - errors, y + errors, color=colour, linewidth=1)
        failed = x[~self._table["ok"] & np.isnan(self._table[members[0]])]
        style.failures(ax, failed, 0.03, "")
        label, family = self._label(members[0]), self._members(keys[members[0]].get("part_of", ""))
        if is_list := members == family and keys[members[0]]["label"].endswith(" 1"):
            label = label.replace(" 1", "", 1)
        elif len(members) > 1:
            label = style.label(split_units(name)[0], self.units(members[0]))
        if len(members) > 1 and not is_list:
            style.legend(ax)
        ax.set(xlabel=self._label(across), ylabel=label)
        if across in self._described["axes"] and x.dtype.kind == "f":
            style.logarithmic(ax, "x" * bool(0 < 100 * min(x) <= max(x) > 8 * np.median(x)))
        ax.locator_params(axis="y", nbins=4)
