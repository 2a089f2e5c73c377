"""T1, T2 and the Ramsey detuning, with each delay chosen for its information per second."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.nv import NvRig
from ...models import pulsed
from ...models.sequences import library
from ..argument_types import Interval
from ..declaring.measurement import measurement
from ..declaring.run import BLOCK_S
from .analysis import adaptive_model, analyse_decay, analyse_oscillation, per_us
from .averaging import Averaging, Blocks, Goal, average
from .experiment import Experiment, SpinChanges, spin_for
from .sweeps import shortest_echo_us

#: Taking in one reading and choosing the next delay.
CHOICE_S = 1e-3
# Blocks start short, while the model learns fast, but long enough to outweigh arming.
_DELAYS_IN_A_BLOCK, _SHORTEST_BLOCK_S, _BLOCK_SHARE = 4, 0.4, 0.1
# No model waits for more than this many of the longest time constant.
_LONGEST_DELAY = 10


@measurement(analyse_decay, "PulsedPlot")
def adaptive_t1(
    nv: NvRig,
    target_percent: float | None = 10.0,
    range_us: Interval = (20.0, 20_000.0),
    *,
    exponent: float | None = None,
    max_time_s: float = 3600.0,
    spin: SpinChanges = None,
    refocus: bool = True,
    md: dict | None = None,
) -> MsgGenerator[pulsed.DecayFit]:
    """Measure T1, choosing each delay from the readings before it.

    Parameters
    ----------
    nv, max_time_s, spin, refocus, md
        As for `rabi`.
    target_percent
        Stop once the decay's form has been checked and T1 has this 1σ error, or for None never.
    range_us
        The least and the most that T1 may be.
    exponent
        As for `t1_relaxation`.

    Returns
    -------
    DecayFit
        T1 as `time_constant_us`.
    """
    experiment = Experiment(nv, spin_for(nv, spin), library.relaxation)
    goal = Goal(target_percent, max_time_s, refocus, {"range_us": range_us, "exponent": exponent})
    return (yield from _adapt(experiment, goal, 0.0))


@measurement(analyse_decay, "PulsedPlot")
def adaptive_t2(
    nv: NvRig,
    target_percent: float | None = 3.0,
    range_us: Interval = (2.0, 2000.0),
    *,
    exponent: float | None = None,
    revival_us: float | None = None,
    max_time_s: float = 1800.0,
    spin: SpinChanges = None,
    refocus: bool = True,
    md: dict | None = None,
) -> MsgGenerator[pulsed.DecayFit]:
    """Measure T2 by Hahn echo, choosing each free time from the readings before it.

    Parameters
    ----------
    nv, max_time_s, spin, refocus, md
        As for `rabi`.
    target_percent, range_us, exponent
        As for `adaptive_t1`, but of T2.
    revival_us
        In a diamond with ¹³C, give the time between revivals, as `hahn_echo` finds it. Only
        revivals are then measured. Without it, the result is not ok if the echo revives.

    Returns
    -------
    DecayFit
        T2 as `time_constant_us`.
    """
    experiment = Experiment(nv, spin_for(nv, spin), library.hahn_echo, grain=2)
    if revival_us is not None and not 0 < revival_us < range_us[1]:
        raise ValueError(f"revival_us must be positive and within range_us, not {revival_us!r}")
    known = {"range_us": range_us, "exponent": exponent, "revival_us": revival_us}
    known["resonance_mhz"] = experiment.spin.resonance_mhz
    goal = Goal(target_percent, max_time_s, refocus, known)
    return (yield from _adapt(experiment, goal, shortest_echo_us(experiment)))


@measurement(analyse_oscillation, "PulsedPlot")
def adaptive_ramsey(
    nv: NvRig,
    target_khz: float | None = 5.0,
    *,
    detuning_mhz: float = 4.0,
    max_detuning_mhz: float = 10.0,
    range_us: Interval = (0.1, 100.0),
    nitrogen: Literal[0, 14, 15] | None = None,
    max_time_s: float = 300.0,
    spin: SpinChanges = None,
    refocus: bool = True,
    md: dict | None = None,
) -> MsgGenerator[pulsed.RamseyFit]:
    """Measure the Ramsey detuning, choosing each wait from the readings before it.

    Parameters
    ----------
    nv, max_time_s, spin, refocus, md
        As for `rabi`.
    target_khz, detuning_mhz, nitrogen
        As for `ramsey`.
    max_detuning_mhz, range_us
        The most that the true detuning may be, and the least and the most that T2* may be.

    Returns
    -------
    RamseyFit
        The size of the detuning that was seen, and T2*.
    """
    if not abs(detuning_mhz) < max_detuning_mhz:
        raise ValueError("detuning_mhz must be smaller than max_detuning_mhz")
    experiment = Experiment(nv, spin_for(nv, spin).detuned(detuning_mhz), library.ramsey)
    known = {"range_us": range_us, "max_detuning_mhz": max_detuning_mhz, "nitrogen": nitrogen}
    goal = Goal(target_khz, max_time_s, refocus, known | {"detuning_mhz": detuning_mhz})
    return (yield from _adapt(experiment, goal, experiment.wiring.shortest_ns))


def _adapt(experiment: Experiment, goal: Goal, least: float) -> MsgGenerator[Any]:
    """`least` is the shortest delay that can be played, in the unit of the experiment's `x`."""
    scale = per_us(experiment.x)
    overhead_us = 1e6 * experiment.duration_s(experiment.checked([least])) / 2 - least / scale
    known = {**goal.known, "overhead_us": overhead_us, "swept": experiment.x}
    model = adaptive_model(known)
    experiment.checked([scale * _LONGEST_DELAY * goal.known["range_us"][1]])

    def blocks(averaging: Averaging) -> Blocks:
        while True:
            experiment.nv.clock.spend(CHOICE_S * _DELAYS_IN_A_BLOCK)
            chosen = np.maximum(scale * model.suggest_batch(_DELAYS_IN_A_BLOCK), least)
            early_s = max(_SHORTEST_BLOCK_S, _BLOCK_SHARE * averaging.elapsed_s)
            yield experiment.played(chosen), averaging.at_most_s(min(early_s, BLOCK_S)), True
            rows = averaging.blocks[-1]
            model.ingest(rows[experiment.x] / scale, rows["signal"], rows["noise"])

    return (yield from average(experiment, replace(goal, known=known), blocks))
