"""Ramsey fringes: the detuning and T2*, with the nitrogen's beating."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..formatting import with_error
from ..nv.hamiltonian import HYPERFINE_OFFSETS_MHZ
from ..results import HIDDEN, HIDDEN_SIGNAL, Quantity
from . import evidence
from .periodogram import MIN_POINTS_PER_PERIOD, decay_rates, require_sampled, strongest_tones
from .trace import Curve, Parameters, Refusal, Trace, TraceFit, finding, require

_WHAT = "one group of hyperfine lines"
FEWEST_POINTS = 12
_FEWEST_TURNS = 0.3  # of the centre's phase before the decay; fewer look like part of the decay
#: From the centre to the outermost line, by the isotope's mass number. 0 stands for one line.
OUTERMOST_MHZ = {14: HYPERFINE_OFFSETS_MHZ["14N"][-1], 15: HYPERFINE_OFFSETS_MHZ["15N"][-1], 0: 0.0}
_GROUPS = {14: "¹⁴N triplet", 15: "¹⁵N doublet", 0: "one line"}
_SPLITTINGS_MHZ = {14: OUTERMOST_MHZ[14], 15: 2 * OUTERMOST_MHZ[15]}
_MAX_NEIGHBOUR = 16.0  # in χ²; noise makes so strong a neighbour in one trace of 700
# One line has no hidden neighbours if it is so strong in χ², and its phase is that of pulses so
# short that they drive them all alike, give or take so many radians.
_LONE_SIGNAL, _LONE_LAG_NS, _LONE_PHASE = 300.0, 30.0, 0.35
_UNEQUAL = "the hyperfine lines are too unequal to find their centre: use shorter pulses"
MAY_BE_OUTER = (
    "the one line at {:.4g} MHz may be an outer hyperfine line: use shorter pulses, average for "
    "longer, or give nitrogen=0 if there is only one"
)
_LAGS_NS = 0.0, 80.0, 160.0  # Two π/2 pulses add about 1.3 times the length of one.
_PLAIN = {"power": 2.0, "lag": 0.0, "tilt": 0.0, "middle": 1.0, "twist": 0.0, "slope": 0.0}
# What a real trace may free, each with the isotopes to which it applies.
_EXTRAS = {
    ("slope",): (0, 14, 15),
    ("lag",): (14, 15),
    ("tilt",): (14, 15),
    ("middle", "twist"): (14,),
}


@dataclass(frozen=True, kw_only=True)
class RamseyFit(TraceFit):
    """Fringes under `exp(-(τ/T2*)^exponent)`.

    Attributes
    ----------
    detuning_mhz
        The size of the detuning from the centre of the hyperfine group.
    t2_star_us
        T2*, which is infinite if no decay is seen.
    nitrogen
        The isotope, 14 or 15, or 0 for a single line.
    splitting_mhz
        The distance between the hyperfine lines.
    exponent
        The envelope's exponent.
    amplitude
        The size of the fringes, in the signal's unit.
    """

    detuning_mhz: float = np.nan
    detuning_error_mhz: float = np.nan
    t2_star_us: Annotated[float, Quantity("T2*")] = np.nan
    t2_star_error_us: float = np.nan
    nitrogen: Annotated[int, HIDDEN] = 0
    splitting_mhz: Annotated[float, Quantity("hyperfine splitting")] = np.nan
    splitting_error_mhz: float = np.nan
    exponent: Annotated[float, HIDDEN] = np.nan
    amplitude: Annotated[float, HIDDEN_SIGNAL] = np.nan
    _sought = "detuning"

    def _answer(self) -> str:
        decay = f"T2* = {with_error(self.t2_star_us, self.t2_star_error_us)} µs"
        return (
            f"Detuning {with_error(self.detuning_mhz, self.detuning_error_mhz)} MHz "
            f"({_GROUPS[self.nitrogen]}), "
            + (decay if np.isfinite(self.t2_star_us) else "too short a sweep for T2*")
        )


@finding
def fit_ramsey(
    tau_ns: ArrayLike,
    signal: ArrayLike,
    *,
    nitrogen: int | None = None,
    noise: ArrayLike | None = None,
) -> RamseyFit:
    """Fit Ramsey fringes, with no guesses.

    Parameters
    ----------
    tau_ns
        The times of free precession, in any order. Repeats are averaged.
    signal
        The signal at each, in any unit and with either sign.
    nitrogen
        14 or 15 if the isotope is known, or 0 for a single line. By default the data decide.
    noise
        The signal's standard deviation, if that is known.

    Returns
    -------
    RamseyFit
        `detuning_mhz` is the size of the detuning of the group's centre; fringes have no sign.
    """
    isotopes, trace = isotopes_to_try(nitrogen), Trace(tau_ns, signal, noise, FEWEST_POINTS)
    try:
        candidates = evidence.despiked(
            trace, lambda each: fringe_candidates(each, 0.5 / each.step, isotopes)
        )
        return judged(candidates, isotopes, swept=True)
    except Refusal as refusal:
        return RamseyFit(reason=str(refusal) + _fourier_peaks(trace))


def _fourier_peaks(trace: Trace) -> str:
    """Where to look, if other nuclei split the lines further."""
    tones = strongest_tones(trace, np.ones((1, trace.size)), 0.5 / trace.step, trace.size)
    clear = [each for each in tones[:3] if each.explained > 10 * tones[len(tones) // 2].explained]
    found = [f"{each:.3g}" for each in sorted(each.frequency * 1e3 / trace.reach for each in clear)]
    return f" (Fourier peaks at {', '.join(found)} MHz)" if len(found) > 1 else ""


def isotopes_to_try(nitrogen: int | None) -> list[int]:
    """The one given, or all."""
    if nitrogen is not None and nitrogen not in OUTERMOST_MHZ:
        raise ValueError(f"nitrogen must be 14, 15, or 0 for a single line, not {nitrogen!r}")
    return list(OUTERMOST_MHZ) if nitrogen is None else [nitrogen]


def _beat(
    x: np.ndarray, nitrogen: float, outermost: float, tilt: float, middle: float, twist: float
) -> np.ndarray:
    """The lines' sum about their centre. Weak pulses or a polarised nucleus make them unequal."""
    angle = 2 * np.pi * outermost * x
    outer = np.cos(angle) + 1j * tilt * np.sin(angle) if tilt else np.cos(angle)
    return ((middle + 1j * twist if twist else middle) + 2 * outer) / 3 if nitrogen == 14 else outer


def _fringes(
    x: np.ndarray,
    *,
    level: float,
    amplitude: float,
    frequency: float,
    phase: float,
    rate: float,
    power: float,
    lag: float,
    slope: float,
    **lines: float,
) -> np.ndarray:
    """`lag` is the time for which the lines beat and dephase during the pulses."""
    carrier = np.exp(1j * (2 * np.pi * frequency * x + phase))
    wave = np.real(carrier * _beat(x + lag, **lines))
    return level + slope * x + amplitude * np.exp(-rate * np.abs(x + lag) ** power) * wave


def fringe_candidates(
    trace: Trace, highest: float, isotopes: list[int], count: int = 3
) -> list[Curve]:
    """Plain fringes for the likeliest centres up to `highest`, best first. `x` is in ns."""
    rates = decay_rates(trace, highest) ** 2
    decays = np.exp(-rates[:, None] * trace.x**2)
    found = []
    for nitrogen in isotopes:
        outermost = OUTERMOST_MHZ[nitrogen] * trace.reach / 1e3
        for lag in np.array(_LAGS_NS if nitrogen else [0.0]) / trace.reach:
            envelopes = decays * _beat(trace.x + lag, nitrogen, outermost, 0, 1, 0)
            group = {"nitrogen": nitrogen, "outermost": outermost, "lag": lag}
            found += [(tone, group) for tone in strongest_tones(trace, envelopes, highest, count)]
    found.sort(key=lambda each: -each[0].explained)
    curves, tried = [], []
    for tone, group in found:
        if curves and tone.explained <= 0.6 * found[0][0].explained:
            break
        apart = [abs(f - tone.frequency) for n, f in tried if n == group["nitrogen"]]
        if apart and (len(curves) > count + 1 or min(apart) < 0.5):
            continue  # Each isotope gets a turn, but no centre gets two.
        tried.append((group["nitrogen"], tone.frequency))
        start, held = tone.start(rates), _PLAIN | group
        if group["lag"]:
            start["lag"] = held.pop("lag")
        curves.append(trace.fit(_fringes, start, **held))
    return evidence.preferred(*curves)


def _varied(plain: Curve) -> list[Curve]:
    """The fringes with each thing that real ones may have, the best first."""
    curves = evidence.preferred(plain, plain.held(power=1.0))
    extras = [k for k, v in _EXTRAS.items() if plain.values["nitrogen"] in v]
    base = None
    while base is not curves[0]:
        base = curves[0]
        untried = [each for each in extras if each[0] in base.fixed]
        richer = (base.freed(**{name: _PLAIN[name] for name in each}) for each in untried)
        curves = evidence.preferred(*curves, *richer)
    return curves


def _centre(values: Parameters) -> float:
    return abs(values["frequency"])


def _lifetime(values: Parameters) -> float:
    return values["rate"] ** (-1 / values["power"]) if values["rate"] > 0 else np.inf


def _require_alone(line: Curve, isotopes: list[int]) -> None:
    """Refuse one line that may be only the strongest of a hyperfine group."""
    trace, values, mhz = line.trace, line.values, 1e3 / line.trace.reach
    off_mhz = abs(_centre(values) * mhz - OUTERMOST_MHZ[15])
    require(
        15 not in isotopes or off_mhz > 0.02 + 3 * line.error("frequency") * mhz,
        "one line at 1.5 MHz is also what ¹⁵N gives on resonance: name the isotope, or detune",
    )
    turned = (values["phase"] * np.sign(values["frequency"]) + _LONE_PHASE) % np.pi
    is_prompt = turned < 2 * _LONE_PHASE + 2 * np.pi * _centre(values) * _LONE_LAG_NS / trace.reach
    is_strong = trace.weights @ trace.y**2 - line.squares > _LONE_SIGNAL * line.variance
    require(is_prompt and is_strong, MAY_BE_OUTER.format(_centre(values) * mhz))
    # A slope can stand in for a line on resonance.
    residual = (line.held(slope=0.0) if "slope" in line.free else line).residual
    root = np.sqrt(trace.weights)
    envelope = root * np.exp(-max(values["rate"], 0) * trace.x ** values["power"])
    for nitrogen in filter(None, isotopes):
        for apart_mhz in _SPLITTINGS_MHZ[nitrogen] * np.array([-1, 1]):
            wave = envelope * np.exp(2j * np.pi * (_centre(values) + apart_mhz / mhz) * trace.x)
            basis = np.c_[root, wave.real, wave.imag]
            seen = basis @ np.linalg.lstsq(basis, residual)[0]
            require(seen @ seen < _MAX_NEIGHBOUR * line.variance, _UNEQUAL)


def judged(candidates: list[Curve], isotopes: list[int], *, swept: bool) -> RamseyFit:
    """The result, or a `Refusal`. Only a sweep, which has an order, can be mistaken for drift."""
    plain, trace = candidates[0], candidates[0].trace
    evidence.require_signal(plain, "group of fringes")
    curves = _varied(plain)
    best = curves[0]
    values, mhz = best.values, 1e3 / trace.reach
    rate, rate_error, lifetime = values["rate"], best.error("rate"), _lifetime(values)
    require(
        _centre(values) * min(lifetime, trace.span / 2) > _FEWEST_TURNS,
        "less than a fringe is seen before the end or the decay: detune further",
    )
    require(rate > -max(4 * rate_error, 0.3), "the fringes grow, as those of one group never do")
    if swept:
        top = _centre(values) + values["outermost"]
        require_sampled(trace, max(2 * top / MIN_POINTS_PER_PERIOD, _centre(values)))
        evidence.require_better_than_drift(best, "a fringe", over_walk=evidence.MIN_SWING_EVIDENCE)
    else:
        evidence.require_within_noise(best, _WHAT)
    evidence.require_explained(best, _WHAT)
    weakest = 1 - abs(values["tilt"]) - 3 * best.error("tilt")
    middle = np.hypot(values["middle"], values["twist"]) - 3 * best.error("middle")
    require(min(weakest, middle) > 0.1, _UNEQUAL)
    # An outer line at zero frequency, or folded onto the centre, can stand in for a missing one.
    folded = np.abs(np.array([1, 2]) * _centre(values) - OUTERMOST_MHZ[14] / mhz).min()
    is_weak = 14 in isotopes and bool({"lag", "tilt", "twist"} & {*best.free})
    require(not is_weak or folded * min(lifetime, trace.span) > _FEWEST_TURNS, _UNEQUAL)
    if not values["nitrogen"] and any(isotopes):
        _require_alone(best, isotopes)
    for other in candidates[1:]:
        if abs(_centre(other.values) - _centre(values)) < 4 * best.error("frequency"):
            curves.append(other)
        elif plain.gain_over(other) < 10 * evidence.MIN_GAIN:
            rival = other.held(power=1.0)
            doubt = " or ".join(f"{_centre(each.values) * mhz:.4g}" for each in (best, other))
            paid = evidence.MIN_GAIN * (("lag" in other.free) - ("lag" in plain.free))
            require(
                min(best.gain_over(other), best.gain_over(rival)) + paid > evidence.MIN_GAIN,
                f"the detuning may be {doubt} MHz: name the isotope, or measure for longer",
            )

    found = evidence.estimates(curves, detuning_mhz=lambda values: _centre(values) * mhz)
    found.update(t2_star_us=np.inf, nitrogen=int(values["nitrogen"]), exponent=values["power"])
    if rate > 2 * rate_error:
        falling = [each for each in curves if each.values["rate"] > 1e-6] or [best]
        found |= evidence.estimates(falling, t2_star_us=lambda values: _lifetime(values) / mhz)
    if values["nitrogen"]:
        free = [best.freed(outermost=values["outermost"])]
        scale = mhz * (2 if values["nitrogen"] == 15 else 1)
        found |= evidence.estimates(free, splitting_mhz=lambda v: abs(v["outermost"]) * scale)
    amplitude = abs(values["amplitude"]) * trace.spread
    return RamseyFit(ok=True, amplitude=amplitude, _curve=best, **found)
