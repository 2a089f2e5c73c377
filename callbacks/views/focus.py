"""The view of a refocus."""

from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes

from . import style
from .field import signal_label
from .pulsed import RowsView


class FocusPlot(RowsView):
    """Panels: `plane` (across the beam) and `depth` (along it), with the focus marked."""

    kind = "focus"
    size_in = (9.6, 4.8)
    panels: ClassVar = [["plane", "depth"]]

    def draw_plane(self, ax: Axes) -> None:
        ax.set(xlabel="x (µm)", ylabel="y (µm)", aspect="equal")
        across = self.column("along_z") == 0
        x, y, signal = (self.column(each)[across] for each in ("x_um", "y_um", "signal"))
        if len(set(y)) > 1:
            self.show_grid(ax, x, y, signal, signal_label(self), cmap="magma")
            ax.plot(*self._found_um[:2], "+", color="cyan", markersize=12)

    def draw_depth(self, ax: Axes) -> None:
        along = self.column("along_z") == 1
        ax.plot(self.column("z_um")[along], self.column("signal")[along], ".-", color=style.DATA)
        if along.any() and self.result.get("ok"):
            ax.axvline(self._found_um[2], color=style.FIT)
        ax.set(xlabel="z (µm)", ylabel=signal_label(self))

    @property
    def _found_um(self) -> np.ndarray:
        return np.asarray(self.result.get("position_um", [np.nan] * 3))
