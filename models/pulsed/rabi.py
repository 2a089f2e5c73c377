"""Rabi oscillations: the period, and the pulses that turn the spin by π and π/2."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..formatting import with_error
from ..nv.hamiltonian import HYPERFINE_OFFSETS_MHZ
from ..results import HIDDEN, HIDDEN_SIGNAL, Quantity
from . import evidence
from .periodogram import decay_rates, require_sampled, strongest_tones
from .trace import Curve, Parameters, Trace, TraceFit, finding, require

_WHAT = "a Rabi oscillation"
_FEWEST_POINTS = 10
_FEWEST_BEATS = 0.15
# Switches lose the start of a pulse more often than they add to it: in periods, the most gained.
_MOST_GAINED = 0.2


@dataclass(frozen=True, kw_only=True)
class RabiFit(TraceFit):
    """A damped oscillation.

    Attributes
    ----------
    period_ns
        The Rabi period.
    pi_ns
        The π pulse, which is the first turn and includes `offset_ns`.
    half_pi_ns
        The π/2 pulse, likewise.
    offset_ns
        The time that is lost from each pulse.
    decay_us
        The damping time; infinite if none is seen.
    amplitude
        The size of the oscillation, in the signal's unit.
    """

    period_ns: Annotated[float, Quantity("Rabi period")] = np.nan
    period_error_ns: float = np.nan
    pi_ns: Annotated[float, Quantity("π pulse")] = np.nan
    pi_error_ns: float = np.nan
    half_pi_ns: Annotated[float, Quantity("π/2 pulse")] = np.nan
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
def fit_rabi(time_ns: ArrayLike, signal: ArrayLike, *, noise: ArrayLike | None = None) -> RabiFit:
    """Fit a Rabi oscillation, with no guesses.

    Parameters
    ----------
    time_ns
        The lengths of the microwave pulse, in any order. Repeats are averaged.
    signal
        The signal at each, in any unit. It may start at its highest or at its lowest.
    noise
        Its standard deviation, if that is known.

    Returns
    -------
    RabiFit
        It is ok only if a whole period is seen, and drift or steps do not explain it.
    """
    trace = Trace(time_ns, signal, noise, _FEWEST_POINTS)
    plain, *others = evidence.despiked(trace, _candidates)
    variations = plain.held(power=2.0), plain.held(dead=1.0), *_beating([plain, *others])
    richer = plain.freed(power=1.5), plain.freed(slope=0.0), plain.freed(settling=0.0)
    curves = evidence.preferred(plain, *variations, *richer)
    best = curves[0]
    evidence.require_signal(best, "oscillation")
    tone, rate, rate_error = best.values["frequency"], best.values["rate"], best.error("rate")
    periods = (tone - best.error("frequency")) * trace.span
    require(periods >= 0.95, "less than one period is seen: sweep to longer pulses")
    require(rate < 3 * tone, "the signal settles without oscillating")
    require_sampled(trace, tone)
    evidence.require_better_than_drift(best, _WHAT, over_walk=evidence.MIN_SWING_EVIDENCE)
    evidence.require_explained(best, _WHAT)
    require(rate > -max(4 * rate_error, 0.3), "the oscillation grows, as no Rabi oscillation does")
    for other in (plain, *others):
        apart = abs(other.values["frequency"] - best.values["frequency"]) > 0.5 / trace.span
        require(not apart or best.gain_over(other) > evidence.MIN_GAIN, "two periods fit alike")

    ns = trace.reach
    period = evidence.estimate(curves, lambda values: ns / values["frequency"])
    offset = evidence.estimate(curves, lambda values: ns * _offset(values))
    pi = evidence.estimate(curves, lambda values: ns * _first_turn(values))
    power = best.values["power"]
    decay_us = ns / 1e3 * rate ** (-1 / power) if rate > 2 * rate_error else np.inf
    return RabiFit(
        ok=True,
        period_ns=period[0],
        period_error_ns=period[1],
        pi_ns=pi[0],
        pi_error_ns=pi[1],
        half_pi_ns=(offset[0] + pi[0]) / 2,
        offset_ns=offset[0],
        offset_error_ns=offset[1],
        decay_us=decay_us,
        decay_error_us=decay_us * rate_error / (power * rate) if rate > 2 * rate_error else np.nan,
        amplitude=abs(best.values["amplitude"]) * trace.spread,
        _curve=best,
    )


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
    splitting: float,
    dead: float,
) -> np.ndarray:
    """`splitting` detunes two lines of three. If `dead`, pulses under the offset do nothing."""
    offset = _offset({"phase": phase, "frequency": frequency})
    x = np.maximum(x, offset) if dead else x
    wave = np.cos(2 * np.pi * frequency * x + phase)
    if splitting:
        faster = np.hypot(frequency, splitting)
        start = np.cos(2 * np.pi * frequency * offset + phase)
        detuned = start * (frequency / faster) ** 2 * np.cos(2 * np.pi * faster * (x - offset))
        wave = (wave + 2 * detuned) / 3
    envelope = np.exp(-rate * np.abs(x) ** power)
    return level + slope * x + envelope * (amplitude * wave + settling)


def _offset(values: Parameters) -> float:
    """The time of the turning point at which the oscillation starts."""
    half_turns = (2 * _MOST_GAINED - values["phase"] / np.pi) % 1 - 2 * _MOST_GAINED
    return half_turns / (2 * values["frequency"] or 1e-12)


def _first_turn(values: Parameters) -> float:
    """The pulse that flips the most. Damping and faster lines put it short of half a period."""
    period, plain = 1 / values["frequency"], values | {"slope": 0.0, "settling": 0.0}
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
    plain = dict.fromkeys(("slope", "settling", "splitting", "dead"), 0.0) | {"power": 1.0}
    starts = [each.start(rates) for each in tones if each.explained >= tones[0].explained / 2]
    return sorted((trace.fit(_oscillation, s, **plain) for s in starts), key=lambda c: c.squares)


def _beating(candidates: list[Curve]) -> Iterator[Curve]:
    """With ¹⁴N's outer lines, which turn faster. Any tone may be theirs or the centre's."""
    splitting = HYPERFINE_OFFSETS_MHZ["14N"][-1] * candidates[0].trace.reach / 1e3
    for curve in candidates[:2]:
        tone = curve.values["frequency"]
        if (np.hypot(tone, splitting) - tone) * curve.trace.span < _FEWEST_BEATS:
            continue
        for frequency in (tone, *([np.sqrt(tone**2 - splitting**2)] if tone > splitting else [])):
            start = replace(curve, free=curve.free | {"frequency": frequency, "rate": 1.0})
            start.free["phase"] = np.pi * np.round(curve.values["phase"] / np.pi)
            # Slow beating passes for damping, yet shifts the period. So it has to be plain to see.
            yield replace(start.held(splitting=splitting), departures=3)
