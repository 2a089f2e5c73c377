"""The views of the OPM's frequency response and linearity."""

from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes

from ...models import opm
from ...models.formatting import with_error
from . import style
from .base import Curve, View


class _CurvePlot(View):
    """Two panels over one axis, for the few rows of `primary`."""

    keeps = ("primary",)

    def _columns(self, *keys: str) -> np.ndarray:
        """In the order of the first."""
        table = np.array([self.kept["primary"][key] for key in keys])
        return table[:, np.argsort(table[0])]


class ResponsePlot(_CurvePlot):
    """Panels: `gain`, with the bandwidth, and `phase`."""

    kind = "OPM response"
    panels: ClassVar = [["gain"], ["phase"]]
    stacked = ("gain", "phase")

    def curve(self) -> Curve:
        freq_hz, gain = self._columns("freq_hz", "gain_mv_per_nt")
        return Curve(freq_hz, gain, "Frequency (Hz)", "Gain (mV/nT)", "xy")

    def draw_gain(self, ax: Axes) -> None:
        ax.set(xlabel="Frequency (Hz)", ylabel="Gain (mV/nT)")
        freq_hz, gain, error = self._columns("freq_hz", "gain_mv_per_nt", "gain_error_mv_per_nt")
        if len(freq_hz):
            style.logarithmic(ax, "xy")
            ax.plot(freq_hz, gain, "o-", color=style.DATA, linewidth=0.8)
            ax.vlines(freq_hz, np.maximum(gain - error, gain / 10), gain + error, color=style.DATA)
        if (found := self.rebuilt(opm.FrequencyResponse)).ok:
            name = f"−3 dB at {with_error(found.bandwidth_hz, found.bandwidth_error_hz)} Hz"
            ax.axvline(found.bandwidth_hz, color=style.FIT, label=name)
            style.legend(ax)

    def draw_phase(self, ax: Axes) -> None:
        ax.set(xlabel="Frequency (Hz)", ylabel="Phase (°)")
        freq_hz, phase_deg = self._columns("freq_hz", "phase_deg")
        if len(freq_hz):
            style.logarithmic(ax, "x")
            ax.plot(freq_hz, np.unwrap(phase_deg, period=360), "o-", color=style.DATA, lw=0.8)


class LinearityPlot(_CurvePlot):
    """Panels: `reading`, with the tangent at the null, and `shortfall`, with the linear range."""

    kind = "OPM linearity"
    panels: ClassVar = [["reading"], ["shortfall"]]
    stacked = ("reading", "shortfall")

    def curve(self) -> Curve:
        _, field_nt, volts = self._line()
        return Curve(field_nt, 1e3 * volts, "Field from the null (nT)", "Demodulated (mV)")

    def draw_reading(self, ax: Axes) -> None:
        found, field_nt, volts = self._line()
        ax.set(xlabel="Field from the null (nT)" if found.ok else "By (nT)")
        ax.set(ylabel="Demodulated (mV)")
        style.points(ax, field_nt, 1e3 * volts)
        if found.ok:
            ends_mv = 1e3 * abs(volts).max() * np.array([-1, 1])
            ax.plot(ends_mv / found.slope_mv_per_nt, ends_mv, color=style.FIT)

    def draw_shortfall(self, ax: Axes) -> None:
        found, field_nt, volts = self._line()
        ax.set(xlabel="Field from the null (nT)" if found.ok else "By (nT)")
        ax.set(ylabel="Reading falls short by (%)")
        if found.ok:
            shown = abs(field_nt) > found.linear_range_nt / 3
            reading_nt = 1e3 * volts[shown] / found.slope_mv_per_nt
            style.points(ax, field_nt[shown], 100 * (1 - reading_nt / field_nt[shown]))
            reach_nt = found.linear_range_nt
            ax.axvspan(-reach_nt, reach_nt, color=style.FIT, alpha=0.15, linewidth=0)

    def _line(self) -> tuple[opm.Linearity, np.ndarray, np.ndarray]:
        """Until there is a result, X against the coil's own field."""
        found = self.rebuilt(opm.Linearity)
        field_nt, x, y = self._columns("by_nt", "x_volts", "y_volts")
        if not found.ok:
            return found, field_nt, x
        volts = opm.in_phase(x, y, found.phase_deg) - found.level_v
        return found, field_nt - found.centre_nt, volts
