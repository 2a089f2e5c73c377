"""Rabi oscillations: the period, and the pulses that turn the spin by π and π/2."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from ..formatting import with_error
from ..results import HIDDEN, HIDDEN_SIGNAL, Quantity
from . import evidence
from .periodogram import decay_rates, require_sampled, strongest_tones
from .ramsey import OUTERMOST_MHZ, isotopes_to_try
from .trace import Curve, Parameters, Trace, TraceFit, finding, require

_WHAT = "a Rabi oscillation"
_FEWEST_POINTS = 10
_FEWEST_BEATS = 0.15
_ABSENT = "slope", "settling", "dead", "splitting", "middle", "detuning"
_PLAIN: Parameters = {"power": 1.0, **dict.fromkeys(_ABSENT, 0.0)}
_RMS_MHZ = {14: OUTERMOST_MHZ[14] * np.sqrt(2 / 3), 15: OUTERMOST_MHZ[15], 0: 0.0}
_MAX_PATTERN = 2.0  # in σ, of the likeness of neighbouring residuals
# Switches lose the start of a pulse more often than they add to it: in periods, the most gained.
_MOST_GAINED = 0.2


@dataclass(frozen=True, kw_only=True)
class RabiFit(TraceFit):
    """A damped oscillation.

    Attributes
    ----------
    period_ns
        The period that is seen; or 1/Ω, if the isotope was given or the hyperfine lines beat.
    rabi_mhz
        The Rabi frequency Ω of the group's centre. Its error covers any isotope that may fit.
    pi_ns, half_pi_ns
        The π pulse, which is the first turn, and the π/2 pulse. Both include `offset_ns`.
    offset_ns
        The time that is lost from each pulse.
    decay_us
        The damping time; infinite if none is seen.
    amplitude
        The size of the oscillation, in the signal's unit.
    """

    period_ns: Annotated[float, Quantity("Rabi period")] = np.nan
    period_error_ns: float = np.nan
    rabi_mhz: Annotated[float, Quantity("Rabi frequency")] = np.nan
    rabi_error_mhz: float = np.nan
    pi_ns: Annotated[float, Quantity("π pulse")] = np.nan
    pi_error_ns: float = np.nan
    half_pi_ns: Annotated[float, Quantity("π/2 pulse")] = np.nan
    half_pi_error_ns: float = np.nan
    offset_ns: Annotated[float, Quantity("time lost in each pulse")] = np.nan
    offset_error_ns: float = np.nan
    decay_us: Annotated[float, HIDDEN] = np.nan
    decay_error_us: float = np.nan
    amplitude: Annotated[float, HIDDEN_SIGNAL] = np.nan
    _sought = "Rabi period"

    def _answer(self) -> str:
        return (
            f"Rabi period {with_error(self.period_ns, self.period_error_ns)} ns, "
            f"π pulse {with_error(self.pi_ns, self.pi_error_ns)} ns"
        )


@finding
def fit_rabi(
    time_ns: ArrayLike,
    signal: ArrayLike,
    *,
    nitrogen: int | None = None,
    noise: ArrayLike | None = None,
) -> RabiFit:
    """Fit a Rabi oscillation, with no guesses.

    Parameters
    ----------
    time_ns
        The lengths of the microwave pulse, in any order. Repeats are averaged.
    signal
        The signal at each, in any unit. It may start at its highest or at its lowest.
    nitrogen
        14 or 15 if the isotope is known, or 0 for a single line. Few traces can tell.
    noise
        The signal's standard deviation, if that is known.

    Returns
    -------
    RabiFit
        It is ok only if a whole period is seen, and drift or steps do not explain it.
    """
    isotopes, trace = isotopes_to_try(nitrogen), Trace(time_ns, signal, noise, _FEWEST_POINTS)
    plain, *others = evidence.despiked(trace, _candidates)
    curves = _varied(plain, isotopes)
    best = curves[0]
    evidence.require_signal(best, "oscillation")
    tone, rate, rate_error = _tone(best.values), best.values["rate"], best.error("rate")
    periods = (tone - best.error("frequency")) * trace.span
    require(periods >= 0.95, "less than one period is seen: sweep to longer pulses")
    require(rate < 3 * tone, "the signal settles without oscillating")
    require_sampled(trace, tone)
    evidence.require_better_than_drift(best, _WHAT, over_walk=evidence.MIN_SWING_EVIDENCE)
    evidence.require_explained(best, _WHAT)
    require(rate > -max(4 * rate_error, 0.3), "the oscillation grows, as no Rabi oscillation does")
    for other in others:
        apart = abs(_tone(other.values) - _tone(plain.values)) > 0.5 / trace.span
        require(not apart or best.gain_over(other) > evidence.MIN_GAIN, "two periods fit alike")

    ns, power = trace.reach, best.values["power"]
    found = evidence.estimates(
        curves,
        period_ns=lambda values: ns / abs(values["frequency"]),
        rabi_mhz=lambda values: abs(values["frequency"]) * 1e3 / ns,
        offset_ns=lambda values: ns * _offset(values),
        pi_ns=lambda values: ns * _first_turn(values),
        half_pi_ns=lambda values: ns * (_offset(values) + _first_turn(values)) / 2,
    )
    # Ω may be lower, under lines that are not resolved, or that of lines which fit no worse.
    mhz, unresolved = found["rabi_mhz"], [0] if best.values["splitting"] else isotopes
    rivals = [each for each in curves if each.values["splitting"] and each.squares < best.squares]
    possible = [np.sqrt(mhz**2 - _RMS_MHZ[key] ** 2) for key in unresolved if _RMS_MHZ[key] < mhz]
    possible += [abs(each.values["frequency"]) * 1e3 / ns for each in rivals]
    found["rabi_mhz"] = (min(possible) + max(possible)) / 2
    found["rabi_error_mhz"] = np.hypot(found["rabi_error_mhz"], np.ptp(possible) / 2)
    found["decay_us"] = np.inf
    if rate > 2 * rate_error:
        decay_us = ns / 1e3 * rate ** (-1 / power)
        found |= {"decay_us": decay_us, "decay_error_us": decay_us * rate_error / (power * rate)}
    amplitude = abs(best.values["amplitude"]) * trace.spread
    return RabiFit(ok=True, amplitude=amplitude, _curve=best, **found)


def _lines(
    x: np.ndarray, frequency: float, splitting: float, middle: float, detuning: float
) -> np.ndarray:
    """Lines to either side of a centre, and perhaps on it. `detuning` is a share of `frequency`."""
    lines = -splitting, 0.0, splitting
    tones = [np.sqrt(abs(frequency**2 + v * (v + 2 * detuning * frequency))) for v in lines]
    depths = [share / tone**2 for share, tone in zip((1, middle, 1), tones, strict=True)]
    waves = (d * np.cos(2 * np.pi * tone * x) for d, tone in zip(depths, tones, strict=True))
    return np.divide(sum(waves), sum(depths))


def _oscillation(
    x: np.ndarray,
    *,
    level: float,
    amplitude: float,
    frequency: float,
    phase: float,
    rate: float,
    power: float,
    slope: float,
    settling: float,
    dead: float,
    **lines: float,
) -> np.ndarray:
    """If `dead`, pulses under the offset do nothing."""
    offset = _offset({"phase": phase, "frequency": frequency})
    x = np.maximum(x, offset) if dead else x
    wave = np.cos(2 * np.pi * frequency * x + phase)
    if lines["splitting"]:
        start = np.cos(2 * np.pi * frequency * offset + phase)
        wave = start * _lines(x - offset, frequency, **lines)
    envelope = np.exp(-rate * np.abs(x) ** power)
    return level + slope * x + envelope * (amplitude * wave + settling)


def _tone(values: Parameters) -> float:
    """The frequency of the slowest line, on resonance."""
    return np.hypot(values["frequency"], values["splitting"] * (1 - values["middle"]))


def _offset(values: Parameters) -> float:
    """The time of the turning point at which the oscillation starts."""
    half_turns = (2 * _MOST_GAINED - values["phase"] / np.pi) % 1 - 2 * _MOST_GAINED
    return half_turns / (2 * values["frequency"] or 1e-12)


def _first_turn(values: Parameters) -> float:
    """The pulse that flips the most. Damping and faster lines put it short of half a period."""
    period, plain = 1 / _tone(values), values | {"slope": 0.0, "settling": 0.0}
    x = _offset(values) + period * np.linspace(0, 0.7, 36)
    wave = _oscillation(x, **plain)
    turn, beside = x[np.abs(wave - wave[0]).argmax()], 1e-3 * period * np.array([-1, 0, 1])
    for _ in range(3):  # Newton's steps make it smooth in the values, as its error needs.
        before, at, after = _oscillation(turn + beside, **plain)
        turn += beside[2] * (before - after) / (2 * (before - 2 * at + after) or np.inf)
    return float(turn)


def _candidates(trace: Trace) -> list[Curve]:
    """The plain oscillation at the likeliest frequencies, best first."""
    highest = 0.5 / trace.step
    rates = decay_rates(trace, highest)
    tones = strongest_tones(trace, np.exp(-rates[:, None] * np.abs(trace.x)), highest, 3)
    starts = [each.start(rates) for each in tones if each.explained >= tones[0].explained / 2]
    return sorted((trace.fit(_oscillation, s, **_PLAIN) for s in starts), key=lambda c: c.squares)


def _with_lines(tone: Curve, nitrogen: int, detuned: bool = False) -> Curve:
    """With the nitrogen's lines. The tone may be that of any of them."""
    trace, seen = tone.trace, tone.values["frequency"]
    splitting = OUTERMOST_MHZ[nitrogen] * trace.reach / 1e3
    lines = {"splitting": splitting, "middle": float(nitrogen == 14)}

    def shape(x: np.ndarray, *, level: float, height: float, lost: float, **grid: float) -> Any:
        return level + height * np.exp(-x / 2) * _lines(x - lost, **grid, **lines)

    lowest = np.sqrt(max(seen**2 - splitting**2, 0.1))
    grid = {"frequency": np.linspace(lowest, seen + detuned * splitting, 40)}
    grid |= {"detuning": np.arange(0.05, 0.95, 0.04) if detuned else np.zeros(1)}
    start = next(trace.starts(shape, None, False, lost=[0, _offset(tone.values)], **grid))
    phase = -2 * np.pi * start["frequency"] * start.pop("lost")
    start |= {"amplitude": start.pop("height"), "phase": phase, "rate": 0.5}
    held = {name: value for name, value in tone.fixed.items() if name != "detuning" or not detuned}
    return trace.fit(_oscillation, start, **held | lines)


def _varied(plain: Curve, isotopes: list[int]) -> list[Curve]:
    """The oscillation with each thing that real ones may have, the best first."""
    tone, beating = plain, []
    seen, splitting = _tone(tone.values), OUTERMOST_MHZ[14] * tone.trace.reach / 1e3
    if 0 not in isotopes:
        plain = _with_lines(tone, isotopes[0])
    elif 14 in isotopes and (np.hypot(seen, splitting) - seen) * tone.trace.span > _FEWEST_BEATS:
        beating.append(_with_lines(tone, 14))
    richer = plain.freed(power=1.5), plain.freed(slope=0.0), plain.freed(settling=0.0)
    curves = [plain, plain.held(power=2.0), plain.held(dead=1.0), *richer]
    left = min([plain, *beating], key=lambda each: each.squares).residual
    if left[1:] @ left[:-1] * np.sqrt(left.size) > _MAX_PATTERN * left @ left:
        beating += [_with_lines(tone, each, detuned=True) for each in isotopes if each]
    # Slow beating passes for damping, yet shifts the period. So it has to be plain to see.
    return evidence.preferred(*curves, *(replace(each, departures=3) for each in beating))
