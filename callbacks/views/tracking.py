"""The view of a tracked field."""

from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes

from ...models.nv.tracking import FieldRecord
from ...models.stability import smoothed
from ..follower import Columns, Rows
from ..history import History
from ..whole_run_noise import WholeRunNoise, extended_allan
from . import style
from .base import Curve, Layout, View

_UPDATES_IN_A_BLOCK = 10_000
# The columns of the history.
_TIME, _CHANGE, _D, _GAP = 0, [1, 2, 3], 4, 5


class TrackingPlot(View):
    """Panels: `change1` to `change3` for the components, `splitting` (D), `noise` and `allan`.

    `field` has all the components together. For one axis they show its projection, or else its
    lines, and their midpoint in place of D.
    """

    kind = "tracking"
    grid: ClassVar = {"width_ratios": (2.2, 1)}
    main_panel = "field"
    stacked = ("change1", "change2", "change3", "splitting")

    def begin(self) -> None:
        self.history = History(6, capacity=1500)
        self._block, self._pool = Rows(), WholeRunNoise()
        self._origins_mt: dict[str, float] = {}
        self._has_d = True
        self._noise = self._allan = np.empty(0), np.empty((0, 3))

    def add_rows(self, stream: str, rows: Columns) -> None:
        if stream != "primary":
            return
        if len(self._block) >= _UPDATES_IN_A_BLOCK:
            self._pool.add(FieldRecord.from_columns(self._block.columns()), len(self._block))
            self._block = Rows()
        self._block.add(rows)
        record = FieldRecord.from_columns(rows)
        followed_mt, locked = record.followed_mt, record.locked
        if not self._origins_mt and locked.any():
            self._origins_mt = {k: np.nanmedian(v).round(4) for k, v in followed_mt.items()}
            self._has_d = np.isfinite(record.d_mhz).any()
        table = np.full((len(locked), _GAP + 1), np.nan)
        table[:, _TIME], table[:, _GAP] = record.time_s, ~locked
        midpoint_mhz = (record.centres_mhz[:, 0] + np.fmax(*record.centres_mhz.T)) / 2
        table[:, _D] = record.d_mhz if self._has_d else midpoint_mhz
        for column, (name, origin_mt) in zip(_CHANGE, self._origins_mt.items(), strict=False):
            table[:, column] = 1e3 * (followed_mt.get(name, np.nan) - origin_mt)
        self.history.add(table)

    def layout(self) -> Layout:
        series = [*(f"change{n + 1}" for n in range(len(self._origins_mt) or 3)), "splitting"]
        beside = ("noise" if 2 * row < len(series) else "allan" for row in range(len(series)))
        return [[*pair] for pair in zip(series, beside, strict=True)]

    def fit(self) -> None:
        if self._block and self._origins_mt:
            record, means = FieldRecord.from_columns(self._block.columns()), self.history.means()
            self._noise, allan = self._pool.including(record, len(self._block))
            changes_nt = 1e3 * means[_CHANGE[: allan[1].shape[1]]]
            changes_nt[:, means[_GAP] > 0] = np.nan
            self._allan = extended_allan(allan, means[_TIME], changes_nt.T)

    def curve(self) -> Curve | None:
        if not self._origins_mt:
            return None
        means, origins_mt = self.history.means(), list(self._origins_mt.values())
        fields_mt = origins_mt + means[_CHANGE[: len(origins_mt)]].T / 1e3
        if len(origins_mt) == len(_CHANGE):
            return Curve(means[_TIME], np.linalg.norm(fields_mt, axis=1), "Time (s)", "|B| (mT)")
        name = next(iter(self._origins_mt))
        return Curve(means[_TIME], fields_mt[:, 0], "Time (s)", f"{name} (mT)")

    def draw_field(self, ax: Axes) -> None:
        self._draw_changes([0, 1, 2], ax)
        ax.set_ylabel("Change of field (µT)")
        style.legend(ax)

    def draw_change(self, ax: Axes, number: int) -> None:
        self._draw_changes([number - 1], ax)

    def draw_splitting(self, ax: Axes) -> None:
        style.series(ax, self.history, _TIME, _D, style.MUTED)
        self._time_axis(ax)
        ax.set_ylabel("D (MHz)" if self._has_d else "Midpoint (MHz)")

    def draw_noise(self, ax: Axes) -> None:
        freq_hz, densities = smoothed(*self._noise)
        style.spectra(ax, ((freq_hz, each) for each in densities.T))
        ax.set(xlabel="Frequency (Hz)", ylabel="Noise (nT/√Hz)")

    def draw_allan(self, ax: Axes) -> None:
        style.spectra(ax, ((self._allan[0], each) for each in self._allan[1].T))
        ax.set(xlabel="Averaging time (s)", ylabel="Allan deviation (nT)")

    def _draw_changes(self, wanted: list[int], ax: Axes) -> None:
        for index, (name, origin_mt) in enumerate(self._origins_mt.items()):
            if index in wanted:
                label = f"{name} {'−' if origin_mt >= 0 else '+'} {abs(origin_mt):.4f} mT"
                style.series(ax, self.history, _TIME, _CHANGE[index], style.SERIES[index], label)
                ax.set_ylabel(f"{label}\n(µT)", size=8)
        self._time_axis(ax)

    def _time_axis(self, ax: Axes) -> None:
        """Shade the gaps, in which the lines were being searched for."""
        means = self.history.means()
        gaps_s = style.stretches(means[_GAP] > 0, np.r_[0, means[_TIME]], means[_TIME])
        style.shade(ax, gaps_s, style.FAINT, "searching")
        ax.set_xlabel("Time (s)")
