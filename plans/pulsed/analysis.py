"""From the rows of a pulsed sweep to its result, alike while it runs and in re-analysis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...models import pulsed
from ...models.pulsed.ramsey import MAY_BE_OUTER
from ...models.pulsed.trace import Finding
from ..declaring.declarations import Streams
from .experiment import Floats
from .revivals import unless_revived

Settings = Mapping[str, Any]

_ASTRAY_MHZ = 0.75  # Half-way to the nearest outer hyperfine line, which is that of ¹⁵N.


@dataclass(frozen=True, kw_only=True)
class PulseSweep(Finding):
    """The sweep of a sequence of your own. It is ok if the signal changes at all.

    Attributes
    ----------
    values, signal
        The values that were swept, in order, and the mean signal at each.
    """

    values: np.ndarray
    signal: np.ndarray
    signal_errors: np.ndarray
    _sought = "signal"

    def _answer(self) -> str:
        span = f"{self.signal.min():.4g} to {self.signal.max():.4g}"
        return f"Signal {span}, ± {self.signal_errors.max():.2g} at each point"


def analyse(streams: Streams, settings: Settings, signal: Floats) -> Any:
    return unless_revived(fit_rows(streams["primary"], settings), streams, settings)


def analyse_decay(
    streams: Streams, settings: Settings, signal: Floats, *, exponent: float | None = None
) -> Any:
    return analyse(streams, settings, signal)


def analyse_oscillation(
    streams: Streams, settings: Settings, signal: Floats, *, nitrogen: int | None = None
) -> Any:
    return analyse(streams, settings, signal)


def fit_rows(rows: Mapping[str, Any], settings: Settings) -> Any:
    """The fit that suits what was `swept`, and how its values were chosen."""
    from scipy.special import chdtrc

    axis = settings["swept"]
    x, signal, noise = rows[axis], rows["signal"], rows["noise"]
    if "own_sequence" in settings:
        x, signal, weights = pulsed.mean_points(x, signal, noise)
        squares = weights @ (signal - np.average(signal, weights=weights)) ** 2
        ok = len(x) == 1 or bool(chdtrc(len(x) - 1, squares) < 1e-6)
        reason = "" if ok else "it does not change by more than its noise"
        errors = weights**-0.5
        return PulseSweep(ok=ok, reason=reason, values=x, signal=signal, signal_errors=errors)
    if "overhead_us" in settings:
        (model := adaptive_model(settings)).ingest(x / per_us(axis), signal, noise)
        fit = model.estimate()
    else:
        fit = pulsed.fit_sweep(axis, x, signal, noise, baseline=0.0, **settings)
    # Weak pulses can hide all the lines but one, and the fit cannot always tell.
    if isinstance(fit, pulsed.RamseyFit) and not fit.nitrogen and settings["nitrogen"] != 0:
        is_astray = abs(fit.detuning_mhz - abs(settings["detuning_mhz"])) > _ASTRAY_MHZ
        return pulsed.RamseyFit(reason=MAY_BE_OUTER.format(fit.detuning_mhz)) if is_astray else fit
    return fit


def per_us(axis: str) -> int:
    """How many of the axis' unit make a microsecond."""
    return 1000 if axis.endswith("_ns") else 1


def adaptive_model(settings: Settings) -> pulsed.AdaptiveDecay | pulsed.AdaptiveRamsey:
    """What chooses the delays, before it has had any readings."""
    known = settings["range_us"], settings["overhead_us"]
    if settings["swept"] == "tau_ns":
        return pulsed.AdaptiveRamsey(settings["max_detuning_mhz"], *known, settings["nitrogen"], 0)
    return pulsed.AdaptiveDecay(*known, settings["exponent"], 0, step_us=settings.get("revival_us"))


def error_of(fit: Any) -> float:
    """The error that a plan's target is set for, in that target's unit. NaN unless it is ok."""
    match fit:
        case pulsed.RabiFit():
            return 100 * fit.pi_error_ns / fit.pi_ns
        case pulsed.DecayFit():
            return 100 * fit.time_constant_error_us / fit.time_constant_us
        case pulsed.DipFit():
            return 100 * fit.spacing_error_ns / fit.spacing_ns
        case pulsed.ResonanceFit():
            return 1000 * fit.freq_error_mhz
        case pulsed.RamseyFit():
            return 1000 * fit.detuning_error_mhz
    return fit.signal_errors.max() if fit.ok else np.nan
