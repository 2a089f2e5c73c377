"""The view of swept ODMR."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes

from ... import models
from ...models.nv import FieldEstimate
from ...models.nv.knowledge import prior_knowledge
from ...models.results import fields_of
from ..follower import Columns
from ..sweeps import Sweeps
from . import style
from .base import Curve, View
from .broken_axis import finely, skip_gaps, windows_of
from .field import FREQUENCY, draw_field, signal_label

_FEWEST_POINTS = 8


class OdmrPlot(View):
    """Panels: `spectrum` (the running average and its fit), `residuals`, `waterfall`, `field`.

    `estimate` is the plan's result once it has one, and until then a fit of the sweeps so far.
    """

    kind = "ODMR"
    grid: ClassVar = {"height_ratios": (3, 1, 2), "width_ratios": (3, 1)}
    panels: ClassVar = [["spectrum", "field"], ["residuals", "field"], ["waterfall", "."]]
    stacked = ("spectrum", "residuals", "waterfall")

    def begin(self) -> None:
        self.sweeps = Sweeps(self.settings.get("freq_mhz", []))
        self.estimate: FieldEstimate | None = None
        self._fitted: tuple[str, Callable[[np.ndarray], np.ndarray]] | None = None
        self._lines_found = ""

    def add_rows(self, stream: str, rows: Columns) -> None:
        if stream == "primary":
            freq_mhz, signal, sweeps = np.array(
                [rows[k] for k in ("freq_mhz", "signal", "sweep")], float
            )
            for sweep in np.unique(sweeps):
                self.sweeps.add(freq_mhz[sweeps == sweep], signal[sweeps == sweep], int(sweep))

    def fit(self) -> None:
        freq_mhz, signal = self.sweeps.average()
        swept_once = self.sweeps.count > 1 or len(freq_mhz) == len(self.sweeps.axis_mhz)
        if self.result:
            self.estimate = self.rebuilt(FieldEstimate)
        elif swept_once and len(freq_mhz) >= _FEWEST_POINTS:
            known = prior_knowledge(self.settings)
            self.estimate = models.estimate_field(freq_mhz, signal, **known)
        self._fitted, self._lines_found, is_explained = None, "", False
        if len(freq_mhz) and (found := self.estimate) and found.ok:
            self._fitted = "fit", found.spectrum
            # It may come from lock-in derivatives or a curved baseline, which free lines follow.
            is_explained = np.std(signal - found.spectrum(freq_mhz)) < 2 * found.noise
        # A window around one or two lines fixes no field, but its lines are still of use.
        if self.stop and len(freq_mhz) and not is_explained and self.result.get("lines_ok", True):
            lines = models.fit_spectrum(freq_mhz, signal)
            if lines.ok:
                self._fitted, self._lines_found = ("free lines", lines.curve), lines.summary()

    def headline(self) -> str:
        planned = f" of {count}" if (count := self.settings.get("num_sweeps")) else ""
        sweeps = f"{len(self.sweeps.axis_mhz)} points, sweep {self.sweeps.count}{planned}"
        return "; ".join(filter(None, [sweeps, self._lines_found]))

    def curve(self) -> Curve:
        return Curve(*self.sweeps.average(), FREQUENCY, signal_label(self))

    def draw_spectrum(self, ax: Axes) -> None:
        freq_mhz, signal = self.sweeps.average()
        style.points(ax, freq_mhz, signal, "average")
        if self._fitted:
            name, curve = self._fitted
            smooth_mhz = finely(freq_mhz)
            ax.plot(smooth_mhz, curve(smooth_mhz), color=style.FIT, label=name)
        self._frequency_axis(ax)
        ax.set_ylabel(signal_label(self))
        style.legend(ax)

    def draw_residuals(self, ax: Axes) -> None:
        if self._fitted:
            freq_mhz, signal = self.sweeps.average()
            ax.axhline(0, color=style.FIT, linewidth=0.8)
            style.points(ax, freq_mhz, signal - self._fitted[1](freq_mhz))
        self._frequency_axis(ax)
        ax.set_ylabel(signal_label(self, "Residual"))
        ax.locator_params(axis="y", nbins=3)

    def draw_waterfall(self, ax: Axes) -> None:
        if self.sweeps.count:
            windows = len(windows_of(self.sweeps.axis_mhz))
            image, extent = self.sweeps.waterfall(720 * min(windows**2, 6))
            drawn = ax.imshow(image, extent=extent, origin="lower", aspect="auto", cmap="Blues_r")
            self.colour_bar(ax, drawn, signal_label(self))
        skip_gaps(ax, self.sweeps.axis_mhz)
        ax.set(xlabel=FREQUENCY, ylabel="Sweep")
        ax.locator_params(axis="y", integer=True, nbins=5, min_n_ticks=1)

    def draw_field(self, ax: Axes) -> None:
        so_far = {key: each.value for key, each in fields_of(self.estimate or {}).items()}
        draw_field(ax, self, so_far | self.result)

    def _frequency_axis(self, ax: Axes) -> None:
        style.span_x(ax, [*self.sweeps.axis_mhz[:1], *self.sweeps.axis_mhz[-1:]])
        skip_gaps(ax, self.sweeps.axis_mhz)
        ax.set_xlabel(FREQUENCY)
