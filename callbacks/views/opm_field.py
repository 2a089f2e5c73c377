"""The view of the field that an OPM records."""

from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes

from ...models.opm import FieldTrace
from ...models.opm.field_filter import USUAL_TOP_HZ
from ...models.opm.lockin import TOP_SHARE
from ..follower import Columns, Rows
from ..history import History
from ..whole_run_noise import WholeRunNoise, extended_allan
from . import style
from .base import Curve, View

_TRACE_S, _BLOCK_S = 5.0, 120.0
_FIELDS = {"field_nt": "field", "second_field_nt": "second", "difference_nt": "difference"}


class FieldPlot(View):
    """Panels: `trace` (the last five seconds), `record` (all of it), `noise` and `allan`.

    Breaks, overrange and faults are shaded.
    """

    kind = "OPM field"
    size_in = (10.0, 7.0)
    grid: ClassVar = {"width_ratios": (1.9, 1)}
    panels: ClassVar = [["trace", "noise"], ["record", "allan"]]

    def begin(self) -> None:
        self.history = History(4, capacity=1500)  # Time, field, overrange and no value.
        self._block = Rows()
        self._block_began_s = 0.0
        self._pools = {name: WholeRunNoise() for name in _FIELDS.values()}
        self._noise: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._allan: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def add_rows(self, stream: str, rows: Columns) -> None:
        if stream != "primary":
            return
        keys = "time_s", "stretch", "overrange", *_FIELDS
        rows = {key: np.asarray(rows[key], float) for key in keys if key in rows}
        if (block := self._block) and block["stretch"][-1] != rows["stretch"][0]:
            ends_s = block["time_s"][-1], rows["time_s"][0]
            self.history.add([[end_s, np.nan, 0, 1] for end_s in ends_s])
        columns = rows["time_s"], rows["field_nt"], rows["overrange"], np.isnan(rows["field_nt"])
        self.history.add(np.column_stack(columns))
        if self._block_s >= _BLOCK_S:
            for name, trace in self._traces(self._block_s).items():
                self._pools[name].add(trace, self._block_s)
            self._block_began_s = rows["time_s"][0]
            block.keep(block["time_s"] >= block["time_s"][-1] - _TRACE_S)
        block.add(rows)

    def fit(self) -> None:
        top_hz = self.result.get("top_hz") or self.settings.get("top_hz") or USUAL_TOP_HZ
        for name, trace in self._traces(self._block_s).items():
            (freq_hz, density), allan = self._pools[name].including(trace, self._block_s)
            kept = freq_hz <= np.fmin(top_hz, TOP_SHARE * trace.rate_hz)
            self._noise[name] = freq_hz[kept], 1e6 * density[kept]
            if name == "field":
                time_s, field_nt, _, missing = self.history.means()
                allan = extended_allan(allan, time_s, np.where(missing > 0, np.nan, field_nt))
            self._allan[name] = allan[0], 1e3 * allan[1]

    def curve(self) -> Curve:
        time_s, field_nt, *_ = self.history.means()
        return Curve(time_s, field_nt, "Time (s)", "Field (nT)")

    def draw_trace(self, ax: Axes) -> None:
        ax.set(xlabel="Time (s)", ylabel="Field (nT)", title="Latest")
        traces = self._traces(_TRACE_S)
        for (name, trace), colour in zip(traces.items(), style.SERIES, strict=False):
            label = name if len(traces) > 1 else ""
            ax.plot(trace.time_s, trace.field_nt, color=colour, linewidth=0.7, label=label)
        if traces:
            style.shade(ax, traces["field"].gaps_s, style.FAINT, "")
        style.legend(ax)

    def draw_record(self, ax: Axes) -> None:
        ax.set(xlabel="Time (s)", ylabel="Field (nT)", title="Whole record")
        style.series(ax, self.history, 0, 1)
        (first_s, *_), (last_s, _, overrange, missing) = self.history.extremes()
        style.shade(ax, style.stretches(overrange > 0, first_s, last_s), style.BAD, "overrange")
        gaps_s = style.stretches(missing > overrange, first_s, last_s)
        style.shade(ax, gaps_s, style.FAINT, "no value")
        style.legend(ax)

    def draw_noise(self, ax: Axes) -> None:
        style.spectra(ax, self._noise.values())
        ax.set(xlabel="Frequency (Hz)", ylabel="Field noise (fT/√Hz)")

    def draw_allan(self, ax: Axes) -> None:
        style.spectra(ax, self._allan.values())
        ax.set(xlabel="Averaging time (s)", ylabel="Allan deviation (pT)")

    @property
    def _block_s(self) -> float:
        """How long the latest stretch is, whose noise is not yet in the pools."""
        return self._block["time_s"][-1] - self._block_began_s if self._block else 0.0

    def _traces(self, last_s: float) -> dict[str, FieldTrace]:
        time_s = self._block["time_s"]
        rows = self._block.columns(time_s >= time_s.max(initial=0) - last_s)
        return {name: FieldTrace.from_columns(rows, k) for k, name in _FIELDS.items() if k in rows}
