"""The view of the zero-field magnetometer's plans."""

import numpy as np
from matplotlib.axes import Axes

from ...models import opm
from ...models.formatting import with_error, with_errors
from ...models.opm import analysis
from ..follower import Columns
from . import style
from .base import Curve, Layout, View

_LIVE_S = 120.0
_NOISE_LABEL = "Field noise (fT/√Hz)"
_PANELS = ["map", "resonance", "line", "noise"]
_PANELS_BY_PLAN = {
    "hanle_1d": ["resonance"],
    "hanle_2d": ["map"],
    "null_field": ["map", "resonance"],
    "modulated_sweep": ["resonance", "line"],
    "noise_record": ["line", "noise"],
}


class OpmPlot(View):
    """Panels: `map` (with its null), `resonance`, `line` (demodulated, with its slope), `noise`.

    Each shows the latest sweep of its kind. Until the plan has a result, the noise spectrum is
    that of the last two minutes.
    """

    kind = "OPM"
    main_panel = "main"

    def begin(self) -> None:
        self._null, self._resonance = opm.HanleMap(), opm.HanleLine()
        self._slope, self._floor = opm.Slope(), opm.NoiseFloor()

    def add_rows(self, stream: str, rows: Columns) -> None:
        stream = self.primary if stream == "primary" else stream
        if stream not in (*analysis.SWEEP_STREAMS, "tones", "filters", "response", "noise"):
            return
        (kept := self.kept[stream]).add(rows)
        if stream == "noise":
            kept.keep(kept["lab_time_s"] >= rows["lab_time_s"][-1] - _LIVE_S)
        elif "sweep" in rows:
            kept.keep(kept["sweep"] == rows["sweep"][-1])

    def layout(self) -> Layout:
        names = _PANELS_BY_PLAN.get(self.measurement, _PANELS)
        if self.kept["hanle_3d"] and not self.kept["hanle_2d"]:  # Re-nulling needs no map.
            names = [name for name in names if name != "map"]
        return [names] if len(names) <= 2 else [names[:2], [names[2], names[-1]]]

    def fit(self) -> None:
        streams = {stream: rows.columns() for stream, rows in self.kept.items() if rows}
        if "hanle_2d" in streams:
            self._null = opm.fit_hanle_2d(*analysis.points_of(streams["hanle_2d"], "xz"))
        if "hanle_1d" in streams:
            self._resonance = opm.fit_hanle_1d(*self._line_sweep()[1:])
        sloped = analysis.with_slope(streams, opm.FieldNull(ok=True))
        self._slope = sloped.line
        if "noise_freq_hz" in self.result:
            self._floor = self.rebuilt(opm.NoiseFloor, "noise_")
        elif "noise" in streams:
            self._floor = analysis.with_noise(streams, sloped, self.settings["band_hz"]).noise

    def headline(self) -> str:
        # The panels say the rest.
        return super().headline().split("; ")[0] if self.result.get("ok") else super().headline()

    def curve(self) -> Curve:
        if self.kept["noise"]:
            self.fit()
            return Curve(*self._noise_spectrum(), "Frequency (Hz)", _NOISE_LABEL, "xy")
        if self.kept["demodulated"]:
            self.fit()
            field_nt, volts = self._in_phase()
            return Curve(field_nt, 1e3 * volts, "By (nT)", "Demodulated (mV)")
        axis, field_nt, volts = self._line_sweep()
        return Curve(field_nt, volts, f"B{axis} (nT)", "Photodiode (V)")

    def draw_main(self, ax: Axes) -> None:
        """The panel with the plan's answer."""
        self._painter(self.layout()[-1][-1])(ax)

    def draw_map(self, ax: Axes) -> None:
        ax.set(xlabel="Bx (nT)", ylabel="Bz (nT)")
        bx_nt, bz_nt, volts = self._sweep("hanle_2d", "bx_nt", "bz_nt", "photodiode_volts")
        if not len(volts):
            return
        self.show_grid(ax, bx_nt.round(3), bz_nt.round(3), volts, "Photodiode (V)")
        null = self._best_null()
        if null.ok:
            errors_nt = null.bx0_error_nt, null.bz0_error_nt
            name = f"null ({with_errors((null.bx0_nt, null.bz0_nt), errors_nt)}) nT"
            ax.plot(null.bx0_nt, null.bz0_nt, "+", color=style.BAD, ms=11, mew=1.6, label=name)
            style.legend(ax)

    def draw_resonance(self, ax: Axes) -> None:
        axis, field_nt, volts = self._line_sweep()
        ax.set(xlabel=f"B{axis} (nT)", ylabel="Photodiode (V)", title="Resonance")
        style.points(ax, field_nt, volts)
        if self._resonance.ok and len(field_nt):
            smooth_nt = np.linspace(field_nt.min(), field_nt.max(), 400)
            width = with_error(self._resonance.hwhm_nt, self._resonance.hwhm_error_nt)
            curve = self._resonance.curve(smooth_nt)
            ax.plot(smooth_nt, curve, color=style.FIT, label=f"Lorentzian, HWHM {width} nT")
            style.legend(ax)

    def draw_line(self, ax: Axes) -> None:
        ax.set(xlabel="By (nT)", ylabel="Demodulated (mV)", title="Demodulated")
        field_nt, volts = self._in_phase()
        ax.plot(field_nt, 1e3 * volts, "o-", color=style.DATA, ms=3, linewidth=0.6)
        if self._slope.ok and len(field_nt):
            reach_nt = 1e3 * np.ptp(volts) / 2 / self._slope.slope_mv_per_nt
            ends_nt = self._slope.centre_nt + np.array([-reach_nt, reach_nt])
            slope = with_error(self._slope.slope_mv_per_nt, self._slope.slope_error_mv_per_nt)
            tangent = 1e3 * self._slope.tangent(ends_nt)
            ax.plot(ends_nt, tangent, color=style.FIT, label=f"slope {slope} mV/nT")
            style.legend(ax)

    def draw_noise(self, ax: Axes) -> None:
        ax.set(xlabel="Frequency (Hz)", ylabel=_NOISE_LABEL, title="Noise")
        floor = self._floor
        if not floor.ok:
            style.note(ax, style.wrapped(floor.reason, 40, 3))
            return
        style.logarithmic(ax, "xy")
        ax.plot(*self._noise_spectrum(), color=style.DATA, linewidth=0.8)
        ax.axvspan(*floor.band_hz, color=style.FIT, alpha=0.1, linewidth=0)
        level = with_error(floor.ft_per_rthz, floor.error_ft_per_rthz)
        name = f"{level} fT/√Hz over {floor.band_hz[0]:g}–{floor.band_hz[1]:g} Hz"
        ax.plot(floor.band_hz, [floor.ft_per_rthz] * 2, color=style.FIT, linewidth=2, label=name)
        style.legend(ax)

    def _best_null(self) -> opm.HanleMap:
        """The plan's own null if it has one, which comes from finer sweeps than the map."""
        for prefix in ("", "null_"):
            if f"{prefix}bx0_nt" in self.result:
                return self.rebuilt(opm.HanleMap, prefix)
        return self._null

    def _noise_spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Without its top, which is mostly the correction for the lock-in's filter."""
        freq_hz = self._floor.freq_hz
        shown = freq_hz <= max(0.7 * freq_hz.max(initial=0), self._floor.band_hz[1])
        return freq_hz[shown], self._floor.spectrum_ft_per_rthz[shown]

    def _sweep(self, stream: str, *keys: str) -> np.ndarray:
        """Fields of the latest sweep, a row each."""
        return np.array([self.kept[stream][key] for key in keys], float)

    def _line_sweep(self) -> tuple[str, np.ndarray, np.ndarray]:
        """The swept axis, its fields and the signal. Re-nulling leaves only a short line in y."""
        stream = "hanle_1d" if self.kept["hanle_1d"] else "hanle_3d"
        *fields_nt, volts = self._sweep(stream, "bx_nt", "by_nt", "bz_nt", "photodiode_volts")
        axis = self.settings.get("axis", "y")
        others = np.delete(fields_nt, "xyz".index(axis), axis=0)
        on_line = (others == others[:, :1]).all(axis=0)
        field_nt = fields_nt["xyz".index(axis)][on_line]
        return axis, np.sort(field_nt), volts[on_line][np.argsort(field_nt)]

    def _in_phase(self) -> tuple[np.ndarray, np.ndarray]:
        field_nt, x, y = self._sweep("demodulated", "by_nt", "x_volts", "y_volts")
        return field_nt, opm.in_phase(x, y, self._slope.phase_deg) if self._slope.ok else x
