"""The sensor's gain against frequency and against field, from tones and steps one at a time."""

from dataclasses import dataclass
from math import nan
from typing import Annotated

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..formatting import Result, with_error
from ..results import HIDDEN, Quantity

_HALF_POWER = 0.5**0.5
_LARGEST_ERROR = 0.05  # of a gain that is used: more means an ambient line on its tone
_FLAT_SHARE = 0.9
_FEWEST_STEPS, _DRAWS = 15, 200


@dataclass(frozen=True)
class FrequencyResponse(Result):
    """The sensor's own response, without the lock-in's filter. The curve is in the run's rows.

    Attributes
    ----------
    bandwidth_hz
        Where the gain has fallen by 3 dB.
    static_gain_mv_per_nt
        The gain for slow signals.
    delay_ms
        The delay of slow signals.
    """

    bandwidth_hz: Annotated[float, Quantity("-3 dB bandwidth")] = nan
    bandwidth_error_hz: float = nan
    static_gain_mv_per_nt: float = nan
    delay_ms: Annotated[float, Quantity("delay of slow signals")] = nan
    ok: bool = False
    reason: str = ""

    def summary(self) -> str:
        """One line, with units."""
        if not self.ok:
            return f"no bandwidth: {self.reason}"
        return (
            f"bandwidth {with_error(self.bandwidth_hz, self.bandwidth_error_hz)} Hz, "
            f"gain {self.static_gain_mv_per_nt:.3f} mV/nT, delay {self.delay_ms:.3g} ms"
        )


def fit_frequency_response(
    freq_hz: ArrayLike, gain_mv_per_nt: ArrayLike, gain_error: ArrayLike, phase_deg: ArrayLike
) -> FrequencyResponse:
    """Where the gain first falls to 1/√2 of that for a static field. No shape is assumed.

    Parameters
    ----------
    freq_hz
        The tones' frequencies, the lowest of which must be well within the bandwidth.
    gain_mv_per_nt, gain_error, phase_deg
        The response to each, with a lag as a negative phase.

    Returns
    -------
    FrequencyResponse
    """
    table = np.array([freq_hz, gain_mv_per_nt, gain_error, phase_deg], float)
    table = table[:, table[2] < _LARGEST_ERROR * table[1]]
    freq, gain, error, phase = table[:, np.unique(table[0], return_index=True)[1]]
    if len(freq) < 4:
        return FrequencyResponse(reason="fewer than four tones stand out from the noise")
    # At low frequencies the inverse square of any gain is a straight line against f².
    flat = np.arange(max(np.argmax(np.r_[abs(gain / gain[0] - 1), 1] > 1 - _FLAT_SHARE), 2))
    flat = flat[freq[flat] <= max(freq[flat[-1]] / 2, freq[1])]
    weights = gain[flat] ** 3 / (error[flat] + 1e-3 * gain[flat])
    intercept = np.polyfit(freq[flat] ** 2, gain[flat] ** -2.0, 1, w=weights)[1]
    if not 0 < intercept * gain[0] ** 2 * _FLAT_SHARE**2 < 1 or intercept * gain[0] ** 2 < 0.5:
        return FrequencyResponse(reason="the gain is not level at the lowest tones")
    static = float(intercept**-0.5)
    delay_ms = float(-np.median(phase[flat] / freq[flat]) / 0.36)
    found = {"static_gain_mv_per_nt": static, "delay_ms": delay_ms}
    if not (after := np.argmax(gain < _HALF_POWER * static)):
        reason = f"the gain has not fallen by 3 dB at {freq[-1]:.4g} Hz"
        return FrequencyResponse(**found, ok=False, reason=reason)
    x, y, pair = np.log(freq), np.log(gain / (_HALF_POWER * static)), slice(after - 1, after + 1)
    curve = scipy.interpolate.PchipInterpolator(x, y)
    crossing = float(curve.solve(0, extrapolate=False)[0])
    straight, steepness = np.interp(0, -y[pair], x[pair]), np.ptp(y[pair]) / np.ptp(x[pair])
    gain_share = np.hypot((error / gain)[pair].max(), np.std(gain[flat]) / static / 2)
    share = float(np.hypot(gain_share / steepness, crossing - straight))
    bandwidth_hz = float(np.exp(crossing))
    reason = "" if share < 2 * _LARGEST_ERROR else "the tones do not determine the bandwidth"
    return FrequencyResponse(
        bandwidth_hz, bandwidth_hz * share, static, delay_ms, not reason, reason
    )


@dataclass(frozen=True)
class Linearity(Result):
    """How far from the null the reading stays proportional to the field, and keeps rising.

    Attributes
    ----------
    linear_range_nt
        How far either side of the null the reading stays within the tolerance.
    tolerance_percent
        How far it may fall short of the field there.
    turning_nt
        How far either side it keeps rising; NaN if the sweep did not show.
    slope_mv_per_nt
        The slope at the centre.
    centre_nt
        The field at the centre.
    level_v
        The signal there.
    phase_deg
        The lock-in's phase.
    """

    linear_range_nt: Annotated[float, Quantity("linear half range")] = nan
    linear_range_error_nt: float = nan
    tolerance_percent: Annotated[float, Quantity("tolerated shortfall")] = nan
    turning_nt: Annotated[float, Quantity("turning field")] = nan
    turning_error_nt: float = nan
    slope_mv_per_nt: float = nan
    centre_nt: Annotated[float, HIDDEN] = nan
    level_v: Annotated[float, HIDDEN] = nan
    phase_deg: Annotated[float, HIDDEN] = nan
    ok: bool = False
    reason: str = ""

    def summary(self) -> str:
        """One line, with units."""
        if not self.ok:
            return f"no linear range: {self.reason}"
        line = (
            f"linear within {self.tolerance_percent:g} % to "
            f"{with_error(self.linear_range_nt, self.linear_range_error_nt)} nT either side, "
            f"at {self.slope_mv_per_nt:.3f} mV/nT"
        )
        turning = with_error(self.turning_nt, self.turning_error_nt)
        return line + f"; turns back at {turning} nT" * bool(self.turning_nt > 0)


def fit_linearity(field_nt: ArrayLike, volts: ArrayLike, tolerance: float = 0.01) -> Linearity:
    """Fit x / (1 + ax² + bx⁴ + cx⁶), which follows the dispersive line of thin and thick cells.

    Parameters
    ----------
    field_nt, volts
        A sweep through the null, and the in-phase signal, which rises there.
    tolerance
        The share by which the reading may fall short of the field within the linear range.

    Returns
    -------
    Linearity
    """
    field, volts = np.asarray(field_nt, float), np.asarray(volts, float)
    if np.unique(field).size < _FEWEST_STEPS or not np.ptp(volts):
        return Linearity(reason=f"the sweep has fewer than {_FEWEST_STEPS} different readings")
    middle, reach, height = np.median(field), np.ptp(field) / 2, np.ptp(volts) / 2
    x, y = (field - middle) / reach, (volts - np.median(volts)) / height

    def line(x: np.ndarray, centre: float, level: float, slope: float, *bend: float) -> np.ndarray:
        return level + slope * (x - centre) / np.polyval([*bend[::-1], 1], (x - centre) ** 2)

    top = max(abs(x[np.argmax(y)]), 1e-3)
    fit = scipy.optimize.least_squares(lambda p: line(x, *p) - y, [0, 0, 2 / top, top**-2, 0, 0])
    covariance = np.linalg.pinv(fit.jac.T @ fit.jac) * 2 * fit.cost / (len(x) - len(fit.x))
    draws = np.random.default_rng(0).multivariate_normal(fit.x, covariance, _DRAWS, "ignore")
    grid = np.geomspace(1e-3, 1, 2000)
    reading = np.array([line(grid, 0, 0, 1, *each[3:]) for each in (fit.x, *draws)])
    excesses = abs(reading / grid - 1) - tolerance, -np.gradient(reading, grid, axis=1)
    ranges_nt = reach * np.array([[_first_zero(grid, row) for row in each] for each in excesses])
    (range_nt, turning_nt), errors_nt = ranges_nt[:, 0], ranges_nt[:, 1:].std(axis=1)
    reason = ""
    if not np.isfinite(range_nt):
        reason = f"the reading is linear over all of ±{reach:.3g} nT; sweep further"
    elif not (errors_nt[0] < 0.1 * range_nt and np.std(fit.fun) < 0.05):
        reason = "the sweep is too noisy, or is not of one dispersive line"
    return Linearity(
        linear_range_nt=float(range_nt),
        linear_range_error_nt=float(errors_nt[0]),
        tolerance_percent=100 * tolerance,
        turning_nt=float(turning_nt),
        turning_error_nt=float(errors_nt[1]),
        slope_mv_per_nt=float(1e3 * fit.x[2] * height / reach),
        centre_nt=float(middle + reach * fit.x[0]),
        level_v=float(np.median(volts) + height * fit.x[1]),
        ok=not reason,
        reason=reason,
    )


def _first_zero(x: np.ndarray, y: np.ndarray) -> float:
    """Where `y` first turns positive, between the points so that its scatter is not rounded off."""
    if not (y > 0).any():
        return nan
    first = int(np.argmax(y > 0))
    near = [max(first - 1, 0), first]
    return float(np.interp(0, y[near], x[near]))
