"""Optimisations side by side, as in Figure 5 of Dawson et al. (2023)."""

from collections import defaultdict
from functools import cached_property
from itertools import chain, cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...models import opm
from ...models.opm import analysis
from ...models.opm.noise import BAND_HZ
from ..follower import Columns, Rows, RunFollower
from . import style
from .base import Layout
from .optimisation import progress
from .overlay import Comparison


class _Optimum(RunFollower):
    """One optimisation's trials, and all that its last final trial recorded."""

    def begin(self) -> None:
        self.problem = self.settings.get("optimisation", {})
        self.trials: list[dict[str, Any]] = []
        self._final: dict[str, Rows] = {}

    def add_rows(self, stream: str, rows: Columns) -> None:
        if stream == "primary":
            super().add_rows(stream, rows)
        elif "trial" in rows:
            self.kept[stream].add(rows)

    def add(self, stream: str, row: dict[str, Any]) -> None:
        self.trials.append(row)
        if row["kind"] == "final" and row["ok"] and "noise" in self.kept:
            self._final = self.kept
        self.kept = defaultdict(Rows)

    @cached_property
    def sensor(self) -> tuple[opm.Sensitivity, analysis.Columns] | None:
        """The OPM at the optimum, and its demodulated sweep there."""
        streams = {stream: rows.columns() for stream, rows in self._final.items()}
        if not streams:
            return None
        sloped = analysis.slope_of(streams, 0.0)
        found = analysis.with_noise(streams, sloped, self.problem.get("band_hz") or BAND_HZ)
        return (found, analysis.latest_sweep(streams, "demodulated")) if found.ok else None


class OptimaPlot(Comparison):
    """A row for each cost and set of parameters: `progress`, and the OPM's `noise` and `line`.

    Those two are as measured at each run's optimum. A panel's name ends in its row, from 0.

    Parameters
    ----------
    ax, options
        As for `View`.
    """

    kind = "optima"
    size_in = (11.0, 9.0)
    main_panel = "progress0"
    follower = _Optimum

    def heading(self) -> tuple[str, str, bool]:
        return "Optima compared", "", False

    def layout(self) -> Layout:
        has_sensor = any(run.stop and run.sensor for run in self.runs)
        panels = ("progress", "noise", "line") if has_sensor else ("progress",)
        return [[f"{panel}{row}" for panel in panels] for row in range(len(self.schemes()))]

    def draw_progress(self, ax: Axes, number: int) -> None:
        for run, colour in self._row(number):
            curve, name = progress(run.problem, run.trials), run.problem["method"]
            label = style.literal(f"{name} (scan {run.start.get('scan_id')})")
            ax.step(curve.x, curve.y, where="post", color=colour, label=label)
            costs = [(trial["trial"], trial["cost"]) for trial in run.trials if trial["trial"]]
            ax.plot(*np.reshape(costs, (-1, 2)).T, ".", color=colour, ms=5, mew=0, alpha=0.5)
            count = len(run.problem["bounds"])
            ax.set(xlabel=curve.x_label, ylabel=curve.y_label, title=f"{count} parameters")
            style.logarithmic(ax, curve.logarithmic)
            ax.legend(loc="lower right" if run.problem["maximise"] else "upper right", frameon=True)

    def draw_noise(self, ax: Axes, number: int) -> None:
        ax.set(xlabel="Frequency (Hz)", ylabel="Field noise (fT/√Hz)")
        for (found, _), colour in self._sensors(number):
            floor = found.noise
            shown = (floor.band_hz[0] <= floor.freq_hz) & (floor.freq_hz <= floor.band_hz[1])
            ax.plot(floor.freq_hz[shown], floor.spectrum_ft_per_rthz[shown], color=colour, lw=0.8)
            ax.plot(floor.band_hz, [floor.ft_per_rthz] * 2, "--", color=colour)

    def draw_line(self, ax: Axes, number: int) -> None:
        ax.set(xlabel="By from the null (nT)", ylabel="Demodulated (mV)")
        for (found, sweep), colour in self._sensors(number):
            volts = opm.in_phase(sweep["x_volts"], sweep["y_volts"], found.line.phase_deg)
            ax.plot(sweep["by_nt"] - found.null.by0_nt, 1e3 * volts, ".-", color=colour, lw=0.8)

    def schemes(self) -> list[list[_Optimum]]:
        """The optimisations among the runs, grouped by their cost and parameters."""
        schemes: dict[tuple[str, ...], list[_Optimum]] = defaultdict(list)
        for run in sorted(self.runs, key=lambda run: run.start["time"]):
            if run.problem:
                schemes[run.problem["cost"], *run.problem["bounds"]].append(run)
        return list(schemes.values())

    def _row(self, number: int) -> list[tuple[_Optimum, str]]:
        return list(zip(chain(*self.schemes()[number : number + 1]), cycle(style.SERIES)))

    def _sensors(self, number: int) -> list[tuple[Any, str]]:
        return [
            (run.sensor, colour) for run, colour in self._row(number) if run.stop and run.sensor
        ]
