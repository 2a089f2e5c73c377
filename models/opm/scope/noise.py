"""The noise floor of each channel of a record."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import nan
from typing import Annotated, Any

import numpy as np

from ...formatting import Result
from ...results import HIDDEN, Quantity
from ...stability import smoothed
from ..noise import NoiseFloor, noise_floor
from .roll_off import without_roll_off
from .scale import Channel, OpmScale

# Slopes at which a floor in fT is the floor of a channel in nT, and of one in its own unit.
NT_AS_MV_PER_NT = 1e3
UNSCALED_MV_PER_NT = 1e9
MOST_FREQUENCIES = 4000  # in a stored spectrum


@dataclass(frozen=True)
class RecordedNoise(Result):
    """The `floors` of the demodulated channels, by label.

    A channel whose field is unknown is listed in `unscaled`, and its floor is in the unit given
    there instead of fT. `ft_per_rthz` is NaN unless there is just one channel, with a known field.
    """

    ft_per_rthz: Annotated[float, Quantity("noise floor")] = nan
    error_ft_per_rthz: float = nan
    band_hz: Annotated[tuple[float, float], HIDDEN] = (nan, nan)
    floors: Annotated[dict[str, NoiseFloor], Quantity(store=False)] = field(default_factory=dict)
    unscaled: Annotated[dict[str, str], Quantity(store=False)] = field(default_factory=dict)
    ok: bool = False
    reason: str = ""
    #: By label, what each channel is called in the names of fields.
    names: Annotated[dict[str, str], Quantity(store=False)] = field(default_factory=dict)
    #: By label, the -3 dB frequency of a roll-off that was divided out of the floor.
    roll_off_hz: Annotated[dict[str, float], Quantity(store=False)] = field(default_factory=dict)

    @property
    def floor(self) -> Annotated[dict[str, float], Quantity("noise floor of")]:
        """Each channel's floor and its error, named with their unit, as in `x_ft_per_rthz`."""
        figures = {}
        for name, unit, floor in self._measured():
            figures[f"{name}_{unit}"] = floor.ft_per_rthz
            figures[f"{name}_error_{unit}"] = floor.error_ft_per_rthz
        return figures

    @property
    def spectrum(self) -> Annotated[dict[str, np.ndarray], HIDDEN]:
        """Each channel's frequencies and noise density, as in `x_freq_hz` and `x_ft_per_rthz`."""
        spectra = {}
        for name, unit, floor in self._measured():
            spectra[f"{name}_freq_hz"], spectra[f"{name}_{unit}"] = smoothed(
                floor.freq_hz, floor.spectrum_ft_per_rthz, MOST_FREQUENCIES
            )
        return spectra

    def summary(self) -> str:
        """A line for each channel, with units."""
        band, lines = "{:g}-{:g} Hz".format(*self.band_hz), []
        for label, floor in self.floors.items():
            if floor.ok and (unit := self.unscaled.get(label)):
                lines.append(f"{label}: noise {floor.ft_per_rthz:.3g} {unit}/√Hz over {band}")
            elif floor.ok:
                corner_hz = self.roll_off_hz[label]
                divided = f", with a roll-off from {corner_hz:.0f} Hz divided out"
                lines.append(f"{label}: {floor.summary()}{divided if corner_hz > 0 else ''}")
        return "\n".join(lines + [f"Not ok: {self.reason}"] * (not self.ok))

    def to_dict(self) -> dict[str, Any]:
        """Each channel's figures, named with their unit; a lone channel's are repeated on top."""
        channels: dict[str, Any] = {label: {} for label in self.floors}
        for label, floor in self.floors.items():
            if floor.ok and (unit := self._unit(label)):
                figures = {unit: floor.ft_per_rthz, f"error_{unit}": floor.error_ft_per_rthz}
                channels[label] = figures | {"lines_hz": floor.lines_hz}
        only = next(iter(channels.values())) if len(channels) == 1 else {}
        found = {"measurement": "opm_noise", "band_hz": self.band_hz, "channels": channels}
        return {"ok": self.ok, "reason": self.reason} | found | only

    def _unit(self, label: str) -> str:
        return f"{self.unscaled.get(label, 'fT').split()[-1].lower()}_per_rthz"

    def _measured(self) -> list[tuple[str, str, NoiseFloor]]:
        floors = ((label, each) for label, each in self.floors.items() if len(each.freq_hz))
        return [(self.names[label], self._unit(label), each) for label, each in floors]


def analyse_noise(
    time_s: np.ndarray, channels: Mapping[str, Channel], scale: OpmScale, names: dict[str, str]
) -> RecordedNoise:
    """The floor of each demodulated channel: in fT if its scale is known, else in its own unit."""
    floors, unscaled, corners_hz = {}, {}, {}
    for label, (values, unit) in _demodulated(channels).items():
        slope = NT_AS_MV_PER_NT if unit == "nT" else scale.slope_mv_per_nt
        if slope is None:
            slope, unscaled[label] = UNSCALED_MV_PER_NT, "V" if unit == "V" else "file units"
        floors[label] = _floor(*_on_a_grid(time_s, values), slope, scale.band_hz)
        if floors[label].ok and label not in unscaled:
            floors[label], corners_hz[label] = without_roll_off(floors[label])
    label, worst = max(floors.items(), key=lambda item: len(item[1].reason))
    reason = worst.reason and f"{label}: " * (len(floors) > 1) + worst.reason
    if unscaled and not reason:
        unit_option = "" if set(unscaled.values()) == {"V"} else "--unit (nT, pT, ...) or "
        reason = "the file does not say what field its signal means: "
        reason += f"give {unit_option}--slope-mv-per-nt"
    only = next(iter(floors.values())) if len(floors) == 1 and not unscaled else NoiseFloor()
    figures = only.ft_per_rthz, only.error_ft_per_rthz
    found = scale.band_hz, floors, unscaled, not reason, reason, names, corners_hz
    return RecordedNoise(*figures, *found)


def _floor(
    samples: np.ndarray, rate_hz: float, slope: float, band_hz: tuple[float, float]
) -> NoiseFloor:
    """A record that is too slow or too short for the band still has its spectrum."""
    if (floor := noise_floor(samples, rate_hz, slope, band_hz)).ok:
        return floor
    other = noise_floor(samples, rate_hz, slope, (rate_hz / 16, rate_hz / 2))
    return replace(floor, freq_hz=other.freq_hz, spectrum_ft_per_rthz=other.spectrum_ft_per_rthz)


def _demodulated(channels: Mapping[str, Channel]) -> Mapping[str, Channel]:
    varying, centred = {}, {}
    for label, channel in channels.items():
        if (spread := np.nanstd(channel.values)) > 1e-9 * np.nanmax(np.abs(channel.values)):
            varying[label] = channel
            # Transmission sits far from zero, and a demodulated signal around it.
            if channel.unit != "V" or abs(np.nanmean(channel.values)) < 10 * spread:
                centred[label] = channel
    return centred or varying or channels


def _on_a_grid(time_s: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    """Samples with a NaN at each break in time, and their rate in Hz."""
    known = np.isfinite(time_s)
    steps_s = np.diff(time_s[known])
    breaks = steps_s > 5 * steps_s.mean()
    samples = np.insert(values[known], np.flatnonzero(breaks) + 1, np.nan)
    return samples, float(1 / steps_s[~breaks].mean())
