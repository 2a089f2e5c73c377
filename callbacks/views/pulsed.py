"""The views of pulsed sweeps, of a readout's photon arrivals, and of confocal images."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes

from ...models.pulsed import mean_points
from ...models.pulsed.experiments import SWEEPS, fit_sweep
from ...models.pulsed.spots import as_image
from ...models.units import split_units
from ..follower import Columns
from . import style
from .base import Curve, View
from .field import signal_label

_MOST_ERROR_BARS = 300
_MOST_NUMBERED_SPOTS = 30


class RowsView(View):
    """A small figure of the columns of `primary`."""

    size_in = (8.0, 5.6)
    keeps = ("primary",)

    def column(self, name: str) -> np.ndarray:
        """All its rows so far."""
        return self.kept["primary"][name].astype(float)


class PulsedPlot(RowsView):
    """Panels: `signal` (the mean at each setting, with its fit) and `residuals`."""

    kind = "pulsed"
    grid: ClassVar = {"height_ratios": (3, 1)}
    panels: ClassVar = [["signal"], ["residuals"]]
    stacked = ("signal", "residuals")

    def begin(self) -> None:
        self._fitted: Callable[[np.ndarray], np.ndarray] | None = None
        self._so_far = ""

    def add_rows(self, stream: str, rows: Columns) -> None:
        if stream == "estimates" and "summary" in rows:
            self._so_far = str(rows["summary"][-1])

    def fit(self) -> None:
        x, signal, noise = self._points()
        self._fitted = None
        if not self.result.get("ok", True) or self._axis not in SWEEPS:
            return
        known = {"baseline": 0.0 if self.settings.get("alternating") else None} | self.settings
        fit = fit_sweep(self._axis, x, signal, noise, **known)
        self._fitted = fit.curve if fit.ok else None
        self._so_far = self._so_far if "estimates" in self.descriptors else fit.summary()

    def headline(self) -> str:
        return super().headline() or (self._so_far and f"So far: {self._so_far}")

    def curve(self) -> Curve:
        x, signal, _ = self._points()
        return Curve(x, signal, self._x_label(), signal_label(self), self._logarithmic(x))

    def draw_signal(self, ax: Axes) -> None:
        x, signal, noise = self._points()
        self._draw_points(ax, x, signal, noise, "average")
        if self._fitted:
            spaced = np.geomspace if self._logarithmic(x) else np.linspace
            smooth = spaced(x[x > 0][0] if self._logarithmic(x) else x[0], x[-1], 2000)
            ax.plot(smooth, self._fitted(smooth), color=style.FIT, label="fit")
        ax.set_ylabel(signal_label(self))
        style.legend(ax)

    def draw_residuals(self, ax: Axes) -> None:
        x, signal, noise = self._points()
        if self._fitted:
            ax.axhline(0, color=style.FIT, linewidth=0.8)
            self._draw_points(ax, x, signal - self._fitted(x), noise)
        else:
            style.note(ax, "No fit")
        ax.set(xlabel=self._x_label(), ylabel="Residual")
        ax.locator_params(axis="y", nbins=3)

    @property
    def _axis(self) -> str:
        dimensions = self.start.get("hints", {}).get("dimensions", [])
        hinted = [name for names, _ in dimensions for name in names]
        return next((name for name in (*hinted, *SWEEPS) if name in self.kept["primary"]), "")

    def _x_label(self) -> str:
        if self._axis in SWEEPS:
            return SWEEPS[self._axis][0]
        name, units = split_units(self._axis)
        return style.label(name.capitalize(), units)

    def _points(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        if not self._axis:
            return np.empty(0), np.empty(0), None
        noise = self.column("noise") if "noise" in self.kept["primary"] else None
        x, signal, weights = mean_points(self.column(self._axis), self.column("signal"), noise)
        return x, signal, None if noise is None else weights**-0.5

    def _logarithmic(self, x: np.ndarray) -> str:
        """Whether half the delays would crowd into the start of a linear axis."""
        is_decay = self._axis in ("delay_us", "echo_us")
        return "x" if is_decay and x.size > 2 and np.median(x) < 0.15 * x[-1] else ""

    def _draw_points(
        self, ax: Axes, x: np.ndarray, y: np.ndarray, noise: np.ndarray | None, name: str = ""
    ) -> None:
        # An adaptive run passes over most delays, whose noise would hide the few that count.
        shown = np.s_[:] if noise is None else noise <= 6 * np.sort(noise)[:8].max(initial=0)
        if noise is not None and len(x[shown]) <= _MOST_ERROR_BARS:
            ax.vlines(x[shown], (y - noise)[shown], (y + noise)[shown], style.FAINT, linewidth=0.7)
        style.points(ax, x[shown], y[shown], name)
        style.logarithmic(ax, self._logarithmic(x))
        ax.set_xlabel(self._x_label())


class ReadoutPlot(RowsView):
    """Panel: `arrivals`, the photons from each spin state against time, and the best window."""

    kind = "readout"
    panels: ClassVar = [["arrivals"]]

    def draw_arrivals(self, ax: Axes) -> None:
        starts, index = np.unique(self.column("time_ns"), return_inverse=True)
        merged = starts.size // 200 + 1
        for name, label, colour in (("bright", "m=0", style.DATA), ("dark", "after π", style.FIT)):
            counts = np.bincount(index // merged, self.column(name))[: starts.size // merged]
            time_ns = starts[::merged][: counts.size]
            ax.step(time_ns, counts, where="post", color=colour, label=label)
        if self.result.get("ok") and "duration_ns" in self.result:
            ends = np.cumsum([self.result["start_ns"], self.result["duration_ns"]])
            ax.axvspan(*ends, color=style.GOOD, alpha=0.12, linewidth=0, label="best window")
        ax.set(xlabel="Time (ns)", ylabel="Photons in a bin")
        style.legend(ax)


class ConfocalPlot(RowsView):
    """Panel: `image`, with its spots ringed, and numbered from the brightest, once it is done."""

    kind = "confocal"
    size_in = (7.4, 6.6)
    panels: ClassVar = [["image"]]

    def draw_image(self, ax: Axes) -> None:
        in_um = "column" not in self.kept["primary"]  # A file may give no positions.
        names = ("x_um", "y_um") if in_um else ("column", "row")
        ax.set(xlabel="x (µm)" if in_um else "Column", ylabel="y (µm)" if in_um else "Row")
        image, x, y = as_image(*map(self.column, (*names, "signal")))
        if x.size < 2:
            return
        step = np.diff(x).mean()
        half_x, half_y = step / 2, (np.diff(y).mean() if y.size > 1 else step) / 2
        extent = x[0] - half_x, x[-1] + half_x, y[0] - half_y, y[-1] + half_y
        drawn = ax.imshow(image, extent=extent, origin="lower", cmap="magma")
        self.colour_bar(ax, drawn, signal_label(self))
        if (planned := self.settings.get("extent_um")) and not self.stop:
            ax.set_ylim(min(planned[2:]) - half_y, max(planned[2:]) + half_y)
        across, up = (self.result.get(k, []) for k in (names if in_um else ("columns", "rows")))
        ax.scatter(across, up, s=110, facecolors="none", edgecolors="cyan", linewidths=0.7)
        for number, *place in zip(range(_MOST_NUMBERED_SPOTS), across, up, strict=False):
            ax.annotate(str(number), tuple(place), (6, 5), textcoords="offset points", color="cyan")
