"""Stretched decays: T1, and T2 where there are no revivals."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from ..formatting import with_error
from ..results import HIDDEN_SIGNAL
from . import evidence
from .trace import Curve, Trace, TraceFit, finding, require

FEWEST_POINTS = 8
EXPONENTS = 0.25, 6.0  # Beyond these a decay is a spike or a step.
# The pulsed benchmark sets these: past them the error of the time constant is lopsided.
MAX_RELATIVE_ERROR = 0.3
_MOST_LEFT = 0.3  # of the height at the last point, if the baseline is unknown
_LEAST_LEFT = 0.5  # of the height at the first point
_MAX_MISFIT = 0.15
# A cubic can follow most decays, so it tells against one only if it is clearly better in χ². But
# with nothing held, a decay that has not levelled off can follow any bend, and has to beat it.
_OVER_CUBIC, _LEVELLED, _OVER_ANY_BEND = -5.0, 0.15, 2.0
_UNFINISHED = "the signal has not finished decaying, and may be drift: measure to longer delays"


@dataclass(frozen=True, kw_only=True)
class DecayFit(TraceFit):
    """`baseline + amplitude * exp(-(t / time_constant_us) ** exponent)`.

    Attributes
    ----------
    time_constant_us
        The time in which the signal falls to 1/e.
    exponent
        The stretching exponent.
    amplitude
        The height at zero time, in the signal's unit.
    baseline
        The level that it decays to.
    """

    time_constant_us: float = np.nan
    time_constant_error_us: float = np.nan
    exponent: float = np.nan
    exponent_error: float = np.nan
    amplitude: Annotated[float, HIDDEN_SIGNAL] = np.nan
    baseline: Annotated[float, HIDDEN_SIGNAL] = np.nan
    _sought = "time constant"

    def _answer(self) -> str:
        time_us = with_error(self.time_constant_us, self.time_constant_error_us)
        exponent = with_error(self.exponent, self.exponent_error)
        name, held = self._sought[0].upper() + self._sought[1:], not self.exponent_error
        return f"{name} {time_us} µs, exponent {exponent}{' (held)' * held}"


@finding
def fit_decay(
    time_us: ArrayLike,
    signal: ArrayLike,
    exponent: float | None = None,
    *,
    baseline: float | None = None,
    noise: ArrayLike | None = None,
) -> DecayFit:
    """Fit a stretched exponential, with no guesses.

    Parameters
    ----------
    time_us
        The delays, in any order and with any spacing. Repeats are averaged.
    signal
        The signal at each, in any unit. It may fall or rise.
    exponent
        The exponent to hold, such as 1 for T1. By default it is fitted.
    baseline
        The level to which the signal decays, if that is known: 0 for an alternating difference.
    noise
        The signal's standard deviation, if that is known.

    Returns
    -------
    DecayFit
        It is ok only if both ends of the decay are seen, and neither a second time constant nor
        another exponent than the one held fits clearly better.
    """
    check_exponent(exponent)
    trace = Trace(time_us, signal, noise, FEWEST_POINTS)
    curve = evidence.despiked(trace, lambda trace: [fitted(trace, exponent, baseline)])[0]
    return DecayFit(**figures(judged(curve, swept=True)))


def check_exponent(exponent: float | None) -> None:
    """Raise a ValueError for an exponent that no decay has."""
    if exponent is not None and not EXPONENTS[0] <= exponent <= EXPONENTS[1]:
        raise ValueError(f"exponent must lie within {EXPONENTS}, not {exponent!r}")


def remaining(x: np.ndarray, log_time: ArrayLike, log_power: ArrayLike) -> np.ndarray:
    """The share of the height that is left at `x`."""
    return np.exp(-((x * np.exp(np.negative(log_time))) ** np.exp(log_power)))


def stretched(
    x: np.ndarray, *, level: float, height: float, log_time: float, log_power: float
) -> np.ndarray:
    """The decay, in terms whose errors are nearly Gaussian."""
    return level + height * remaining(x, log_time, log_power)


def _two_decays(x: np.ndarray, *, other: float, log_other: float, **first: float) -> np.ndarray:
    return stretched(x, **first) + other * remaining(x, log_other, first["log_power"])


def fitted(trace: Trace, exponent: float | None, baseline: float | None) -> Curve:
    """The best decay, whether or not it is a good one."""
    require(trace.x[0] >= 0, "some delays are negative")
    fixed = {} if exponent is None else {"log_power": float(np.log(exponent))}
    if baseline is not None:
        fixed["level"] = (baseline - trace.level) / trace.spread
    times, powers = np.linspace(np.log(trace.x[1]), 1, 30), np.log(exponent or [0.6, 1, 2, 3.5])
    starts = trace.starts(stretched, fixed.get("level"), log_time=times, log_power=powers)
    return trace.fit(stretched, next(starts), **fixed)


def require_both_ends(curve: Curve) -> None:
    """Refuse a decay whose time constant the delays do not bracket, or do not determine."""
    values = curve.values
    with np.errstate(over="ignore", invalid="ignore"):
        left = remaining(curve.trace.x, values["log_time"], values["log_power"])
    require(left[-1] < (_MOST_LEFT if "level" in curve.free else 2 * _MOST_LEFT), _UNFINISHED)
    require(
        left[0] > _LEAST_LEFT and np.sum((left > 0.05) & (left < 0.95)) >= 2,
        "the signal falls in a step, between the points: measure at shorter or finer delays",
    )
    require(
        np.log(EXPONENTS[0]) <= values["log_power"] <= np.log(EXPONENTS[1]),
        "the signal changes more like a step than a decay",
    )
    require(
        curve.error("log_time") < MAX_RELATIVE_ERROR,
        f"the time constant is uncertain by over {MAX_RELATIVE_ERROR:.0%}: "
        "average for longer, measure to longer delays, or hold the exponent",
    )


def require_as_held(curve: Curve, name: str) -> None:
    """Refuse a decay if another exponent or baseline than the one held fits clearly better."""
    if name in curve.fixed:
        free = curve.freed(**{name: curve.fixed[name]})
        seen, held = (np.exp(min(each.values["log_power"], 9)) for each in (free, curve))
        other = f"the exponent is near {seen:.2g}, not the {held:.3g} that was held"
        floor = "the signal does not decay to the baseline that was expected"
        require(free.gain_over(curve) < evidence.MIN_GAIN, floor if name == "level" else other)


def _require_one_decay(curve: Curve) -> None:
    """Refuse a decay if two fit clearly better."""
    values = curve.values
    log_power = curve.fixed.get("log_power", 0.0)
    start = curve.free | {"height": values["height"] / 2, "other": values["height"] / 2}
    start |= {"log_time": values["log_time"] + 0.8, "log_other": values["log_time"] - 1}
    two = curve.trace.fit(_two_decays, start, **(curve.fixed | {"log_power": log_power}))
    extra = len(two.free) - len(curve.free)
    # Two large decays of opposite sign only imitate one of another exponent.
    heights = two.values["height"], two.values["other"]
    real = np.prod(heights) > 0 or abs(sum(heights)) > 0.5 * np.abs(heights).max()
    require(
        not real or two.gain_over(curve) < evidence.MIN_GAIN + 2 * extra,
        "the signal has a second time constant, or drifts",
    )


def judged(curve: Curve, *, swept: bool) -> Curve:
    """The curve, or a `Refusal`. Only a sweep, which has an order, can be mistaken for drift."""
    evidence.require_signal(curve, "decay")
    _require_one_decay(curve)
    require_as_held(curve, "level")
    require_both_ends(curve)
    require_as_held(curve, "log_power")
    if swept:
        # Any decay is much like steps or a walk, so it only has to be the likelier.
        evidence.require_better_than_drift(curve, "a decay", degree=1, over_steps=0, over_walk=0)
        cubic = evidence.advantage(curve, evidence.polynomial(curve.trace, 3))
        left = remaining(curve.trace.x, curve.values["log_time"], curve.values["log_power"])[-1]
        require(cubic > _OVER_CUBIC, "drift explains the signal better than a decay does")
        require(cubic > _OVER_ANY_BEND or left < _LEVELLED or bool(curve.fixed), _UNFINISHED)
        evidence.require_explained(curve, "a decay", _MAX_MISFIT)
    else:
        evidence.require_within_noise(curve, "one decay")
    # The errors are made so large that a time five of them longer is ruled out by over three.
    longer = curve.held(log_time=curve.values["log_time"] + 5 * curve.error("log_time"))
    widening = max(3.3**2 / max(curve.gain_over(longer), 1), 1)
    return replace(curve, covariance=curve.covariance * widening)


def figures(curve: Curve) -> dict[str, Any]:
    """The fields of a `DecayFit` that is ok."""
    trace, values = curve.trace, curve.values
    time_us, exponent = trace.reach * np.exp(values["log_time"]), np.exp(values["log_power"])
    return {
        "ok": True,
        "time_constant_us": float(time_us),
        "time_constant_error_us": float(time_us * curve.error("log_time")),
        "exponent": round(float(exponent), 12),
        "exponent_error": float(exponent * curve.error("log_power")),
        "amplitude": trace.spread * values["height"],
        "baseline": trace.level + trace.spread * values["level"],
        "_curve": curve,
    }
