"""The view of a calibration of the coils."""

from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes

from ...models.formatting import with_error
from . import style
from .base import View
from .field import FREQUENCY


class CoilPlot(View):
    """Panels: the `spectra` at the latest settings, the coils' `matrix`, and its `residuals`."""

    kind = "coil calibration"
    panels: ClassVar = [["spectra", "spectra"], ["matrix", "residuals"]]
    keeps = ("primary",)
    _SPECTRA_SHOWN = 4

    def headline(self) -> str:
        visit = self.kept["primary"]["visit"].max(initial=-1)
        return super().headline() or f"setting {visit + 1:g} of {self.settings.get('visits')}"

    def draw_spectra(self, ax: Axes) -> None:
        from ...models.nv.sweeps import average_points

        rows = self.kept["primary"]
        latest = np.unique(rows["visit"])[-self._SPECTRA_SHOWN :]
        for colour, visit in zip(style.SERIES, latest, strict=False):
            points = (rows[key][rows["visit"] == visit] for key in ("freq_mhz", "signal"))
            ax.plot(*average_points(*points), color=colour, label=f"setting {visit + 1:g}")
        ax.set(xlabel=FREQUENCY, ylabel=style.label("Signal", self.units("signal")))
        style.legend(ax)

    def draw_matrix(self, ax: Axes) -> None:
        ax.set_axis_off()
        if self._is_fitted:
            pairs = np.stack([self.result["matrix"], self.result["matrix_errors"]], axis=-1)
            cells = [[with_error(*pair) for pair in row] for row in pairs]
            coils, components = [f"{name} coil" for name in "xyz"], ["Bx", "By", "Bz"]
            ax.table(cells, rowLabels=components, colLabels=coils, loc="center").scale(1, 2)
            ax.set_title("Field in the laboratory, for each mT set")

    def draw_residuals(self, ax: Axes) -> None:
        ax.set(xlabel="Setting used", ylabel="Measured less fitted (µT)")
        if self._is_fitted:
            found = {key: np.asarray(value) for key, value in self.result.items()}
            fitted_mt = found["ambient_mt"] + found["settings_mt"] @ found["matrix"].T
            misses_ut = 1e3 * (found["fields_mt"] - fitted_mt)
            for name, colour, each in zip("xyz", style.SERIES, misses_ut.T, strict=False):
                ax.plot(np.arange(len(each)) + 1, each, "o", ms=3, color=colour, label=f"B{name}")
            style.legend(ax)

    @property
    def _is_fitted(self) -> bool:
        return "fields_mt" in self.result
