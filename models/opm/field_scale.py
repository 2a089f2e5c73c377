"""What turns the lock-in's volts into field: found from tones, and checked against the slope."""

from dataclasses import dataclass, replace
from math import hypot, inf
from typing import Self

import numpy as np

from .health import GAIN_TOLERANCE, Columns, Witness, has_burst
from .lockin import in_phase
from .noise import NoiseFloor, noise_floor
from .slope import Slope
from .steps import fit_steps
from .transfer import NO_LAG, CoilLag, Transfer, fit_coil, fit_transfer, phasors

# The tones come through the modulation coil and the slope through the static one.
_COILS_AGREE = 0.08
_SLOPE_SHARE = 0.07  # of its sweep, over which a drift tilts a slope
_WANDER_PARTS = 10  # Of about a second, so that what is too slow to look like noise is seen.
_PHASING_TONES = 5
_LINEAR_WIDTHS = GAIN_TOLERANCE**0.5  # The gain falls by the square of the field, in widths.


@dataclass(frozen=True, eq=False)
class FieldScale:
    """One photodiode's gain at every frequency, and how it looks while that gain holds."""

    transfer: Transfer
    phase_deg: float
    witness: Witness
    level_v: float = 0.0
    reason: str = ""
    #: The field beyond which the gain is lost, where no witness in each row would show that.
    range_nt: float = inf
    coil_lag: CoilLag = NO_LAG

    @classmethod
    def of(cls, tones: Columns, rows: Columns) -> Self:
        """From rows in which `probe_nt` played these tones, and any `coil_nt` fought them."""
        tones_hz, rate_hz = tones["tone_hz"], float(tones["rate_hz"][0])
        signals = [rows["probe_nt"], rows.get("coil_nt", 0 * rows["probe_nt"])]
        probe, coil, *volts = phasors(
            [*signals, rows["x_volts"], rows["y_volts"]], rate_hz, tones_hz
        )
        coil, gains = coil / probe * np.sinc(tones_hz / rate_hz), volts / probe
        x, y = np.median((gains / (1 + coil)).real[:, :_PHASING_TONES], axis=1)
        phase_deg = float(np.degrees(np.arctan2(y, x)))
        gains = in_phase(gains[0], gains[1], phase_deg)
        # Under feedback it is the y coil that sets the scale.
        lag, size = fit_coil(tones_hz, gains, coil, rate_hz) if coil.any() else (NO_LAG, 1)
        transfer = fit_transfer(tones_hz, gains / (1 / size + lag(tones_hz) * coil), rate_hz)
        return replace(cls._checked(transfer, phase_deg, rows, "tones"), coil_lag=lag)

    @classmethod
    def of_steps(cls, filters: Columns, rows: Columns, hwhm_nt: float) -> Self:
        """From a lock-in amplifier's rows, in which the y coil took the steps `step_nt`."""
        scale = cls._checked(*fit_steps(filters, rows), rows, "steps")
        return replace(scale, range_nt=_LINEAR_WIDTHS * hwhm_nt)

    @classmethod
    def _checked(cls, transfer: Transfer, phase_deg: float, rows: Columns, probe: str) -> Self:
        witness = Witness.of(rows)
        reason = witness.objection(rows)
        if not (reason or (transfer.coefficients[0] > 0 and transfer.error < GAIN_TOLERANCE / 2)):
            reason = f"the sensor does not follow the test {probe}"
        return cls(transfer, phase_deg, witness, reason=reason)

    def tied_to(self, line: Slope, swept: Columns, rows: Columns) -> Self:
        """Checked against the sweep that gave `line`, and given its zero."""
        at_null = Witness.at_null_of(swept, line.centre_nt, self.witness.noise_v)
        reason = at_null.objection(rows) or self.reason or self._mismatch(line, swept, rows)
        return replace(self, level_v=line.level_v, reason=reason)

    def signal_v(self, rows: Columns) -> np.ndarray:
        """The in-phase signal, which is zero at the null."""
        return in_phase(rows["x_volts"], rows["y_volts"], self.phase_deg) - self.level_v

    def floor(self, rows: Columns, band_hz: tuple[float, float]) -> NoiseFloor:
        """The noise floor of a record, if the sensor held throughout it."""
        transfer, reason = self.transfer, self.reason or self.witness.objection(rows)
        if not reason and transfer.amplifier and band_hz[1] > transfer.top_hz:
            reason = f"the lock-in passes signals only up to {transfer.top_hz:.0f} Hz"
        if reason:
            return NoiseFloor(band_hz=(band_hz[0], band_hz[1]), reason=reason)
        volts = unbroken(self.signal_v(rows), rows["stretch"])
        floor = steady_floor(volts, transfer.rate_hz, band_hz, transfer)
        by_gain = floor.ft_per_rthz * transfer.error
        return replace(floor, error_ft_per_rthz=hypot(floor.error_ft_per_rthz, by_gain))

    def _mismatch(self, line: Slope, swept: Columns, rows: Columns) -> str:
        """The tones set the scale, since ambient signals tilt a sweep. But the two must agree."""
        field_nt = self.signal_v(rows) / self.transfer.v_per_nt
        field_nt -= sum(rows.get(key, 0) for key in ("coil_nt", "step_nt", "probe_nt"))
        wander_nt = np.ptp([part.mean() for part in np.array_split(field_nt, _WANDER_PARTS)])
        tilt = wander_nt / (_SLOPE_SHARE * np.ptp(swept["by_nt"]))
        ratio = 1e3 * self.transfer.v_per_nt / line.slope_mv_per_nt
        error = line.slope_error_mv_per_nt / line.slope_mv_per_nt
        if abs(ratio - 1) <= _COILS_AGREE + 4 * error + tilt:
            return ""
        if self.transfer.amplifier:
            return f"the test steps give {ratio:.2f} of the slope"
        return f"the modulation coil gives {ratio:.2f} of its field: check its cable and nt_per_v"


def unbroken(values: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """The values, with a NaN wherever the record broke off."""
    return np.insert(values, np.flatnonzero(np.diff(stretch)) + 1, np.nan)


def steady_floor(
    signal: np.ndarray, rate_hz: float, band_hz: tuple[float, float], gain: Transfer | None = None
) -> NoiseFloor:
    """The floor of a signal in nT, or in volts given its `gain`, unless it has a burst."""
    floor = noise_floor(signal, rate_hz, 1e3, band_hz, gain and (lambda hz: abs(gain(hz))))
    if floor.ok and has_burst(signal, rate_hz, floor.band_hz):
        return replace(floor, ok=False, reason="the noise is not steady: it has a step or a burst")
    return floor
