"""Hahn echoes, which collapse and revive as the ¹³C nuclei around the centre precess."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..nv.hamiltonian import CARBON_MHZ_PER_MT
from ..results import Quantity
from . import decay, evidence
from .periodogram import strongest_tones
from .trace import Curve, Refusal, Trace, finding, require

_POINTS_PER_REVIVAL = 4
_WHAT = "an echo with revivals"


@dataclass(frozen=True, kw_only=True)
class EchoFit(decay.DecayFit):
    """A `DecayFit` of the echo's envelope, and its revivals.

    Attributes
    ----------
    revival_us
        The whole free time between ¹³C revivals; NaN without any.
    field_mt
        The field at the nuclei that this time implies.
    """

    revival_us: Annotated[float, Quantity("time between revivals")] = np.nan
    revival_error_us: float = np.nan
    field_mt: Annotated[float, Quantity("field at the nuclei")] = np.nan
    field_error_mt: float = np.nan
    _sought = "T2"

    def summary(self) -> str:
        """One line with the answer, or with why there is none."""
        revivals = f"; revivals every {self.revival_us:.4g} µs, as in {self.field_mt:.4g} mT"
        return super().summary() + (revivals if np.isfinite(self.revival_us) else "")


@finding
def fit_echo(
    time_us: ArrayLike,
    signal: ArrayLike,
    exponent: float | None = None,
    *,
    baseline: float | None = None,
    noise: ArrayLike | None = None,
) -> EchoFit:
    """Fit a Hahn echo, with its ¹³C revivals if it shows any.

    Parameters
    ----------
    time_us
        The whole time of free precession, 2τ.
    signal, exponent, baseline, noise
        As for `fit_decay`.

    Returns
    -------
    EchoFit
        `time_constant_us` is T2. Revivals are given even if the sweep is too short for T2. A
        sweep that ends before the first revival gives the time of the collapse instead.
    """
    decay.check_exponent(exponent)
    trace = Trace(time_us, signal, noise, decay.FEWEST_POINTS)
    plain = decay.fitted(trace, exponent, baseline)
    if (curve := _with_revivals(plain)) is None:
        return EchoFit(**decay.figures(decay.judged(plain, swept=True)))
    evidence.require_better_than_drift(curve, _WHAT, over_walk=evidence.MIN_SWING_EVIDENCE)
    evidence.require_explained(curve, _WHAT)
    frequency = abs(curve.values["frequency"])
    revival_us, relative = trace.reach / frequency, curve.error("frequency") / frequency
    field_mt = 2 / (revival_us * CARBON_MHZ_PER_MT)
    revivals = {"revival_us": revival_us, "revival_error_us": revival_us * relative}
    revivals |= {"field_mt": field_mt, "field_error_mt": field_mt * relative}
    try:
        decay.require_both_ends(curve)
        decay.require_as_held(curve, "log_power")
        require(curve.values["log_time"] > -np.log(frequency) - 0.7, "too few revivals are seen")
    except Refusal as refusal:
        return replace(EchoFit(reason=str(refusal)), **revivals)
    return replace(EchoFit(**decay.figures(curve)), **revivals)


def _reviving(
    x: np.ndarray, *, frequency: float, depth: float, flatness: float, **envelope: float
) -> np.ndarray:
    """A bath of weak nuclei has `flatness` 4."""
    collapse = np.exp(-depth * np.abs(np.sin(np.pi * frequency * x)) ** flatness)
    return envelope["level"] + decay.stretched(x, **envelope | {"level": 0}) * collapse


def _with_revivals(plain: Curve) -> Curve | None:
    """The echo with revivals, if that fits clearly better than the plain decay."""
    trace = plain.trace
    if trace.size < 2 * decay.FEWEST_POINTS:
        return None
    highest = 1 / (_POINTS_PER_REVIVAL * trace.step)
    # Narrow revivals have strong harmonics, and a few wide ones hide in the decay's own spectrum.
    tones = strongest_tones(trace, np.exp(-np.outer([0, 4], trace.x)), 2 * highest, 6)
    harmonics = np.outer([each.frequency for each in tones], [1, 1 / 2, 1 / 3])
    tried = np.append(harmonics[..., None] + [-0.08, 0, 0.08], np.arange(0.9, 4, 0.08))
    grid = {"frequency": np.unique(tried.clip(0.9, max(highest, 1))), "depth": (1, 6, 60)}
    grid |= {"log_time": np.linspace(-2, 0.5, 6), "flatness": 4}
    grid["log_power"] = plain.fixed.get("log_power", np.log(2))
    start = next(trace.starts(_reviving, plain.fixed.get("level"), False, **grid))
    curve = trace.fit(_reviving, start, flatness=4, **plain.fixed)
    curve = evidence.preferred(curve, curve.freed(flatness=3.0))[0]
    seen = 0.9 < curve.values["frequency"] < 1.1 * highest and curve.values["depth"] > 0
    is_clear = evidence.advantage(curve, plain.squares) > evidence.MIN_SIGNAL
    return curve if seen and is_clear else None
