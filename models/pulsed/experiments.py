"""Which fit suits which experiment, by the name of what was swept."""

import inspect
from collections.abc import Callable

from numpy.typing import ArrayLike

from .decay import fit_decay
from .dips import fit_dips
from .echo import fit_echo
from .rabi import fit_rabi
from .ramsey import fit_ramsey
from .resonance import fit_resonance
from .trace import TraceFit

#: By the field that holds the axis in a run: its label, and its fit.
SWEEPS = {
    "pulse_ns": ("Microwave pulse (ns)", fit_rabi),
    "tau_ns": ("Free precession (ns)", fit_ramsey),
    "delay_us": ("Delay (µs)", fit_decay),
    "echo_us": ("Whole free precession, 2τ (µs)", fit_echo),
    "spacing_ns": ("Pulse spacing (ns)", fit_dips),
    "freq_mhz": ("Frequency (MHz)", fit_resonance),
}


def fit_sweep(
    axis: str, x: ArrayLike, signal: ArrayLike, noise: ArrayLike | None = None, /, **known: object
) -> TraceFit:
    """Fit the experiment whose axis has this name, with whatever of `known` its fit takes."""
    fit: Callable[..., TraceFit] = SWEEPS[axis][1]
    options = {"exponent", "baseline", "nitrogen"} & {*known} & {*inspect.signature(fit).parameters}
    return fit(x, signal, noise=noise, **{key: known[key] for key in options})
