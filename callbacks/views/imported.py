"""The view of an OPM's sweep or noise record that came from another tool's file."""

import numpy as np
from matplotlib.axes import Axes

from ...models.formatting import with_error
from ...models.opm.scope import field_names
from ..follower import Columns
from ..history import History
from . import style
from .base import Curve, Layout, View

_MOST_CHANNELS = 4
_CLOCKS = ("time", "time_s", "lab_time_s")
# The ends of the names of a result's noise densities, and their units.
_DENSITIES = {"ft_per_rthz": "fT/√Hz", "v_per_rthz": "V/√Hz", "units_per_rthz": "file units/√Hz"}


class ImportedRecordPlot(View):
    """Panels: `channel1` and so on as recorded, over `noise`, or over `resonance` and `line`."""

    kind = "imported record"
    main_panel = "main"

    def begin(self) -> None:
        self._columns: dict[str, list[str]] = {"primary": [], "sweep": []}
        self._histories: dict[str, History] = {}
        self._first_s = np.inf

    def add_rows(self, stream: str, rows: Columns) -> None:
        if stream not in self._columns:
            return
        names = [name for name in self.data_keys(stream) if name not in _CLOCKS]
        self._columns[stream] = names = names[:_MOST_CHANNELS] if stream == "primary" else names
        history = self._histories.setdefault(stream, History(len(names) + 1))
        across = history.rows + np.arange(len(rows["time"]))
        if "time_s" in rows:  # A logger may count from 1970.
            self._first_s = np.nanmin(rows["time_s"], initial=self._first_s)
            across = np.subtract(rows["time_s"], self._first_s)
        history.add(np.column_stack([*(rows[name] for name in names), across]))

    def layout(self) -> Layout:
        channels = [f"channel{number + 1}" for number in range(len(self._columns["primary"]))]
        if not (answers := self._answers()):
            return [[name] for name in channels]
        lower = [name for name in answers for _ in range(len(channels))]
        return [[name for name in channels for _ in range(len(answers))], lower, lower]

    def curve(self) -> Curve | None:
        if spectra := self._spectra():
            _, name, unit = spectra[0]
            noise = style.label("Noise", _DENSITIES[unit])
            return Curve(*self._spectrum(name, unit), "Frequency (Hz)", noise, "xy")
        for name in ("transmission", "demodulated"):
            if name in self._columns["sweep"]:
                return Curve(*self._swept(name), self._label(self._ramp), self._label(name))
        return None

    def draw_main(self, ax: Axes) -> None:
        """The panel with the file's answer."""
        self._painter([*self._answers(), "channel1"][0])(ax)

    def draw_resonance(self, ax: Axes) -> None:
        if self._draw_sweep(ax, "transmission"):
            name = f"Lorentzian{self._figure(', HWHM', 'hwhm', 'hwhm_error', 'nt', 'nT')}"
            ax.plot(*self._swept("transmission_fit"), color=style.FIT, label=name)
            style.legend(ax)

    def draw_line(self, ax: Axes) -> None:
        if self._draw_sweep(ax, "demodulated"):
            ramp, tangent = self._swept("demodulated_tangent")
            signal = self._swept("demodulated")[1]
            near = (tangent >= np.nanmin(signal)) & (tangent <= np.nanmax(signal))
            slope = self._figure(", slope", "slope", "slope_error", "mv_per_nt", "mV/nT")
            ax.plot(ramp[near], tangent[near], color=style.FIT, label=f"tangent{slope}")
            style.legend(ax)

    def draw_noise(self, ax: Axes) -> None:
        if not (spectra := self._spectra()):
            return
        units = " or ".join(dict.fromkeys(_DENSITIES[unit] for *_, unit in spectra))
        ax.set(xlabel="Frequency (Hz)", ylabel=style.label("Noise", units))
        style.logarithmic(ax, "xy")
        band_hz = self.result["band_hz"]
        ax.axvspan(*band_hz, color=style.FAINT, alpha=0.2, linewidth=0)
        for colour, (label, name, unit) in zip(style.SERIES, spectra, strict=False):
            floor, error = (self.result[f"floor_{name}{mark}_{unit}"] for mark in ("", "_error"))
            if np.isfinite(floor):
                label += f": {with_error(floor, error)} {_DENSITIES[unit]}"
                ax.plot(band_hz, [floor] * 2, color=colour, linewidth=2.5)
            curve = self._spectrum(name, unit)
            ax.plot(*curve, color=colour, linewidth=0.7, label=style.literal(label).lstrip("_"))
        ax.legend(loc="best")

    def _answers(self) -> list[str]:
        """The panels of what was found."""
        panels = {"transmission": "resonance", "demodulated": "line"}
        swept = [panel for name, panel in panels.items() if name in self._columns["sweep"]]
        return ["noise"] if self._spectra() else swept

    def _spectra(self) -> list[tuple[str, str, str]]:
        """Of each channel that has a spectrum: its label, its name, and how that field ends."""
        labels = (each["label"] for each in self.settings.get("channels", {}).values())
        return [
            (label, name, unit)
            for label, name in field_names(labels, with_units=False).items()
            for unit in _DENSITIES
            if f"spectrum_{name}_{unit}" in self.result
        ]

    def _spectrum(self, name: str, unit: str) -> tuple[np.ndarray, np.ndarray]:
        freq_hz, density = (self.result[f"spectrum_{name}_{end}"] for end in ("freq_hz", unit))
        return np.asarray(freq_hz), np.asarray(density)

    def _swept(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        means, names = self._histories["sweep"].means(), self._columns["sweep"]
        return means[names.index(self._ramp)], means[names.index(name)]

    @property
    def _ramp(self) -> str:
        return "field_nt" if "field_nt" in self._columns["sweep"] else "ramp"

    def _label(self, name: str) -> str:
        return style.label(name.removesuffix("_nt").capitalize(), self.units(name, "sweep"))

    def _figure(self, words: str, value: str, error: str, ending: str, unit: str) -> str:
        """A figure for a legend, if the field is known and the run has stored it."""
        if not (self.result.get("ok") and f"{value}_{ending}" in self.result):
            return ""
        figure = with_error(self.result[f"{value}_{ending}"], self.result[f"{error}_{ending}"])
        return f"{words} {figure} {unit}"

    def _draw_sweep(self, ax: Axes, name: str) -> bool:
        if name not in (names := self._columns["sweep"]):
            return False
        style.series(ax, self._histories["sweep"], names.index(self._ramp), names.index(name))
        ax.set(xlabel=self._label(self._ramp), ylabel=self._label(name))
        return True

    def draw_channel(self, ax: Axes, number: int) -> None:
        if not 0 <= (index := number - 1) < len(names := self._columns["primary"]):
            return
        style.series(ax, self._histories["primary"], len(names), index)
        key = self.data_keys("primary")[names[index]]
        label, unit = key.get("label", names[index]), self.units(names[index])
        title = style.label(label.removesuffix(f" ({unit})")[:30], unit)
        ax.set(xlabel="Time (s)" if "time_s" in self.data_keys("primary") else "Row", title=title)
