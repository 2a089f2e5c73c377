"""Width and slope from a recorded field sweep."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import cos, nan, radians
from typing import Annotated, Any

import numpy as np

from ...formatting import Result, with_error
from ...results import HIDDEN, Quantity
from ..hanle import fit_hanle_1d
from ..slope import fit_slope
from .ramp import Ramp, bow
from .scale import Channel, field_names


@dataclass(frozen=True)
class RecordedSweep(Result):
    """The width of the clearest absorption line, and the slope of the largest dispersive one.

    A column that was not found is empty, and its figures NaN. Where the ramp's field is unknown,
    they all are: `unscaled` then has them under the same names, with `ramp_unit` for nT.

    `curves` are of the record's `rows` that were fitted: `field_nt` (or else `ramp`), and where
    found `transmission` with `transmission_fit`, and `demodulated` with `demodulated_tangent`.
    """

    ramp_column: Annotated[str, HIDDEN] = ""
    ramp_unit: Annotated[str, HIDDEN] = "nT"
    transmission_column: Annotated[str, HIDDEN] = ""
    centre_nt: float = nan
    hwhm_nt: Annotated[float, Quantity("HWHM")] = nan
    hwhm_error_nt: float = nan
    fwhm_nt: Annotated[float, HIDDEN] = nan
    fwhm_error_nt: float = nan
    demodulated_column: Annotated[str, HIDDEN] = ""
    slope_mv_per_nt: Annotated[float, Quantity("slope", "mV/nT")] = nan
    slope_error_mv_per_nt: float = nan
    unscaled: Annotated[dict[str, float], Quantity(store=False)] = field(default_factory=dict)
    ok: bool = False
    reason: str = ""
    rows: Annotated[slice, Quantity(store=False)] = field(default_factory=lambda: slice(0))
    curves: Annotated[dict[str, Channel], Quantity(store=False)] = field(
        default_factory=dict, repr=False
    )

    def summary(self) -> str:
        """A line for each column that shows a resonance, with units."""
        found, unit, lines = vars(self) | self.unscaled, self.ramp_unit, []
        if column := self.transmission_column:
            width = with_error(found["hwhm_nt"], found["hwhm_error_nt"])
            lines.append(f"{column}: HWHM {width} {unit}, centre {found['centre_nt']:.4g} {unit}")
        if column := self.demodulated_column:
            slope = with_error(found["slope_mv_per_nt"], found["slope_error_mv_per_nt"])
            lines.append(f"{column}: slope {slope} mV/{unit}")
        return "\n".join(lines + [f"Not ok: {self.reason}"] * (not self.ok))

    def to_dict(self) -> dict[str, Any]:
        """What was found, each figure named with its unit."""
        found = {
            key: value
            for key, value in vars(self).items()
            if (np.isfinite(value) if key.endswith("_nt") else key.endswith("_column") and value)
        }
        unit = f"ramp_{field_names([self.ramp_unit])[self.ramp_unit]}"
        found |= {key.removesuffix("nt") + unit: value for key, value in self.unscaled.items()}
        return {"ok": self.ok, "reason": self.reason, "measurement": "opm_sweep"} | found


def analyse_sweep(ramp: Ramp, channels: Mapping[str, Channel]) -> RecordedSweep:
    """Fit each channel against the ramp, as an absorption line or as a dispersive one."""
    signals = {label: channel.values[ramp.stretch] for label, channel in channels.items()}
    odd = [label for label, volts in signals.items() if _is_dispersive(ramp.values, volts)]
    lines = {key: fit_hanle_1d(ramp.values, signals[key]) for key in signals if key not in odd}
    curves = {"field_nt" if ramp.unit == "nT" else "ramp": Channel(ramp.values, ramp.unit)}
    found: dict[str, Any] = {"ramp_column": ramp.label, "ramp_unit": ramp.unit}
    found, figures = found | {"rows": ramp.stretch, "curves": curves}, {}
    if even := [label for label, line in lines.items() if line.ok]:
        label = min(even, key=lambda key: lines[key].hwhm_error_nt / lines[key].hwhm_nt)
        found["transmission_column"], line = label, lines[label]
        figures["centre_nt"] = line.centre_nt
        figures |= {"hwhm_nt": line.hwhm_nt, "hwhm_error_nt": line.hwhm_error_nt}
        figures |= {"fwhm_nt": 2 * line.hwhm_nt, "fwhm_error_nt": 2 * line.hwhm_error_nt}
        curves["transmission"] = Channel(signals[label], unit := channels[label].unit)
        curves["transmission_fit"] = Channel(line.curve(ramp.values), unit)
    if odd:
        label = max(odd, key=lambda key: np.nanstd(signals[key]))
        found["demodulated_column"], slope = label, fit_slope(ramp.values, signals[label])
        figures["slope_mv_per_nt"] = slope.slope_mv_per_nt
        figures["slope_error_mv_per_nt"] = slope.slope_error_mv_per_nt
        tangent = cos(radians(slope.phase_deg)) * slope.tangent(ramp.values)
        curves["demodulated"] = Channel(signals[label], unit := channels[label].unit)
        curves["demodulated_tangent"] = Channel(tangent, unit)
    if not figures:
        return RecordedSweep(**found, reason="no resonance in any channel")
    if ramp.unit == "nT":
        return RecordedSweep(**(found | figures), ok=True)
    options = "--span-nt" if ramp.unit == "s" else "--span-nt or --nt-per-volt"
    reason = f"the file does not say what field the ramp makes: give {options}"
    return RecordedSweep(**found, unscaled=figures, reason=reason)


def _is_dispersive(field: np.ndarray, volts: np.ndarray) -> bool:
    """Whether the signal swings both ways from its level in the wings."""
    known = np.isfinite(field) & np.isfinite(volts)
    if not known.any():
        return False
    swing = bow(volts[known][np.argsort(field[known])])
    up, down = swing.max(), -swing.min()
    return min(up, down) > 0.4 * max(up, down) and fit_slope(field, volts).ok
