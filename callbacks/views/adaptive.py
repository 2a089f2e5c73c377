"""The view of adaptive ODMR."""

from typing import Any, ClassVar

import numpy as np
from matplotlib.axes import Axes

from ... import models
from ...models.nv import FieldEstimate
from ...models.nv.spectra import sum_of_lines
from ...models.nv.sweeps import average_points
from ..follower import Columns, Row
from . import style
from .base import Curve, View
from .field import FREQUENCY, draw_field, signal_label

_MOST_DOTS = 5000


class AdaptivePlot(View):
    """Panels: `spectrum`, `choices` (where each point went), `uncertainty` and `field`."""

    kind = "adaptive ODMR"
    grid: ClassVar = {"width_ratios": (2.4, 1)}
    panels: ClassVar = [["spectrum", "field"], ["choices", "uncertainty"]]
    stacked = ("spectrum", "choices")
    keeps = ("primary",)

    def begin(self) -> None:
        self._errors: list[tuple[float, float]] = []
        self._latest: Row = {}
        self._lines: Any = None

    def add_rows(self, stream: str, rows: Columns) -> None:
        if stream == "estimates":
            self._errors += zip(rows["lab_time_s"], rows["error_ut"], strict=True)
            self._latest = {key: column[-1] for key, column in rows.items()}

    def fit(self) -> None:
        if self.result.get("lines_ok") and not self._lines:
            self._lines = models.fit_spectrum(*self._measured())

    def headline(self) -> str:
        return f"{len(self.kept['primary'])} points"

    def curve(self) -> Curve:
        time_s, error_ut = np.reshape(self._errors, (-1, 2)).T
        return Curve(time_s, error_ut, "Lab time (s)", "Field error (µT)", "y")

    def draw_spectrum(self, ax: Axes) -> None:
        style.points(ax, *average_points(*self._measured()), "mean at each frequency")
        freq_mhz, latest = np.linspace(*self._window_mhz, 2000), self._latest
        look: Any = {"color": style.FIT, "zorder": 1}
        if self.result.get("ok"):
            ax.plot(freq_mhz, self.rebuilt(FieldEstimate).spectrum(freq_mhz), label="fit", **look)
        elif latest.get("ok") and not self.result:
            widths_mhz = latest.get("hwhms_mhz", latest["hwhm_mhz"])
            shape = latest["lorentz_share"], latest["hyperfine"], latest.get("derivative", False)
            lines = latest["centres_mhz"], latest["contrasts"], widths_mhz, *shape
            fitted = latest["baseline"] + sum_of_lines(freq_mhz, *lines)
            ax.plot(freq_mhz, fitted, label="fit", **look)
        elif self._lines:
            ax.plot(freq_mhz, self._lines.curve(freq_mhz), label="free lines", **look)
        style.span_x(ax, self._window_mhz)
        ax.set(xlabel=FREQUENCY, ylabel=signal_label(self))
        style.legend(ax)

    def draw_choices(self, ax: Axes) -> None:
        freq_mhz = self._measured()[0]
        some = np.random.default_rng(0).permutation(len(freq_mhz))[:_MOST_DOTS]
        ax.plot(freq_mhz[some], some + 1, "o", color=style.DATA, ms=2.5, mew=0)
        style.span_x(ax, self._window_mhz)
        ax.set(xlabel=FREQUENCY, ylabel="Point, in the order chosen")

    def draw_uncertainty(self, ax: Axes) -> None:
        curve = self.curve()
        ax.plot(curve.x, curve.y, "o-" if len(curve.x) < 60 else "-", color=style.DATA, ms=2.5)
        if target_ut := self.settings.get("target_ut"):
            ax.axhline(target_ut, color=style.FIT, linestyle="--", label=f"target {target_ut:g} µT")
            style.legend(ax)
        if target_ut or np.isfinite(curve.y).any():
            style.logarithmic(ax, "y")
        style.span_x(ax, [0, *curve.x[-1:]])
        ax.set(xlabel=curve.x_label, ylabel=curve.y_label)

    def draw_field(self, ax: Axes) -> None:
        if not self.result.get("lines_ok"):
            draw_field(ax, self, self.result or self._latest)
            return
        # The full table of free lines is too tall for this panel.
        ax.set_axis_off()
        ax.set_title("Lines")
        parts = (style.wrapped(part, 34, 4) for part in self.result["summary"].split("; "))
        ax.text(0, 0.95, "\n".join(parts), transform=ax.transAxes, va="top", linespacing=1.6)

    @property
    def _window_mhz(self) -> tuple[float, float]:
        return self.settings["freq_mhz"][0], self.settings["freq_mhz"][-1]

    def _measured(self) -> tuple[np.ndarray, np.ndarray]:
        return self.kept["primary"]["freq_mhz"], self.kept["primary"]["signal"]
