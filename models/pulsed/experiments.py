"""Which fit suits which experiment, by the name of what was swept."""

from collections.abc import Callable
from typing import NamedTuple

from numpy.typing import ArrayLike

from .decay import fit_decay
from .dips import fit_dips
from .echo import fit_echo
from .rabi import fit_rabi
from .ramsey import fit_ramsey
from .resonance import fit_resonance
from .trace import TraceFit


class Sweep(NamedTuple):
    """An experiment's axis, and its fit, which takes that axis, the signal and `noise`."""

    label: str
    fit: Callable[..., TraceFit]
    options: tuple[str, ...] = ()  # the fit's further keywords


#: By the field that holds the axis in a run.
SWEEPS = {
    "pulse_ns": Sweep("Microwave pulse (ns)", fit_rabi, ("nitrogen",)),
    "tau_ns": Sweep("Free precession (ns)", fit_ramsey, ("nitrogen",)),
    "delay_us": Sweep("Delay (µs)", fit_decay, ("exponent", "baseline")),
    "echo_us": Sweep("Whole free precession, 2τ (µs)", fit_echo, ("exponent", "baseline")),
    "spacing_ns": Sweep("Pulse spacing (ns)", fit_dips),
    "freq_mhz": Sweep("Frequency (MHz)", fit_resonance),
}


def fit_sweep(
    axis: str, x: ArrayLike, signal: ArrayLike, noise: ArrayLike | None = None, /, **known: object
) -> TraceFit:
    """Fit the experiment whose axis has this name, with whatever of `known` its fit takes."""
    sweep = SWEEPS[axis]
    return sweep.fit(x, signal, noise=noise, **{k: known[k] for k in sweep.options if k in known})
