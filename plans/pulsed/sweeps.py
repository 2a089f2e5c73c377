"""The pulsed sweeps. Each is a sequence and a formula."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.nv import NvRig
from ...models import pulsed
from ...models.sequences import Spin, library
from ...models.sequences.steps import SEQUENCES
from ..argument_types import Interval, Numbers
from ..declaring.arguments import check_count, check_positive
from ..declaring.measurement import measurement
from .analysis import PulseSweep, analyse, analyse_decay, analyse_oscillation
from .averaging import Goal, average
from .experiment import MOST_VALUES, Experiment, Floats, SpinChanges, spin_for, uneven
from .revivals import latest_revival_us

_RABI_NS, _MOST_XY8_BLOCKS = 400.0, 1000
_ECHO_POINTS, _POINTS_PER_REVIVAL = (100, 1500), 7


@measurement(analyse_oscillation, "PulsedPlot")
def rabi(
    nv: NvRig,
    longest_ns: float | None = None,
    points: int = 40,
    *,
    pulse_ns: Numbers | None = None,
    nitrogen: Literal[0, 14, 15] | None = None,
    target_percent: float | None = 1.0,
    max_time_s: float = 300.0,
    freq_mhz: float | None = None,
    power_dbm: float | None = None,
    spin: SpinChanges = None,
    refocus: bool = True,
    md: dict | None = None,
) -> MsgGenerator[pulsed.RabiFit]:
    """Sweep the length of one microwave pulse, to find the π pulse.

    To finish early with a result from the data so far, press Ctrl-C and call `RE.stop()`.

    Parameters
    ----------
    nv
        The NV rig.
    longest_ns, points
        By default the pulses reach 400 ns, or else two to eight of the periods that `nv.spin`
        foretells. They are a little uneven, so that a fast oscillation cannot pass for a slow one.
    pulse_ns
        Any list of lengths, in their place.
    nitrogen
        The isotope, or 0 for a single line. It makes the Rabi frequency more precise.
    target_percent
        Stop once the fit is ok and the π pulse has this 1σ error. None averages for all the time.
    max_time_s
        Or stop after this much laboratory time.
    freq_mhz, power_dbm
        For this run only; by default those of `nv.spin`.
    spin
        A dict of any other values of `nv.spin` to change for this run, or a whole `Spin`.
    refocus
        Whether to refocus when the light has fallen by 15 %, if there is a scanner.
    md
        Metadata for the run.

    Returns
    -------
    RabiFit
        The period, and the π and π/2 pulses.
    """
    changed = spin_for(nv, spin, freq_mhz=freq_mhz, power_dbm=power_dbm)
    experiment = Experiment(nv, changed, library.rabi)
    if longest_ns is None:
        longest_ns, before = _RABI_NS, spin_for(nv, spin)
        if before.pi_ns and before.power_dbm is not None:
            pi_ns = before.with_pi(None, power_dbm).rotation_ns(2)
            longest_ns = min(max(_RABI_NS, 4 * pi_ns), 16 * pi_ns)
    pulse_ns = _axis(pulse_ns, "longest_ns", experiment.wiring.shortest_ns, longest_ns, points)
    goal = Goal(target_percent, max_time_s, refocus, {"nitrogen": nitrogen})
    return (yield from _sweep(experiment, pulse_ns, goal))


@measurement(analyse, "PulsedPlot")
def pulsed_odmr(
    nv: NvRig,
    span_mhz: float | None = None,
    points: int = 40,
    *,
    freq_mhz: Numbers | None = None,
    target_khz: float | None = 100.0,
    max_time_s: float = 300.0,
    pi_ns: float | None = None,
    power_dbm: float | None = None,
    spin: SpinChanges = None,
    refocus: bool = True,
    md: dict | None = None,
) -> MsgGenerator[pulsed.ResonanceFit]:
    """Sweep the frequency of a π pulse. A longer, weaker pulse gives narrower lines.

    Parameters
    ----------
    nv, max_time_s, spin, refocus, md
        As for `rabi`.
    span_mhz, points
        The sweep, around the spin's resonance. By default it spans the line and its side lobes.
    freq_mhz
        Any list of frequencies, in their place.
    target_khz
        Stop once the fit is ok and the centre has this 1σ error, or for None never.
    pi_ns, power_dbm
        For this run only. Given one, the other is scaled to keep the pulse a π pulse.

    Returns
    -------
    ResonanceFit
        The centre of the hyperfine group. For several resonances, use `models.fit_spectrum`.
    """
    changed = spin_for(nv, spin).with_pi(pi_ns, power_dbm)
    experiment = Experiment(nv, changed, library.resonance)
    if freq_mhz is None:
        freq_mhz = around_line_mhz(changed, points, span_mhz).tolist()
    return (yield from _sweep(experiment, freq_mhz, Goal(target_khz, max_time_s, refocus)))


def around_line_mhz(spin: Spin, points: int, span_mhz: float | None = None) -> Floats:
    """By default wide enough for a π pulse's line, with its hyperfine group and some baseline."""
    span_mhz = 8 + 2000 / spin.rotation_ns(2) if span_mhz is None else span_mhz
    above_mhz = _axis(None, "span_mhz", 0, span_mhz, points, np.linspace)
    return spin.resonance_mhz - span_mhz / 2 + above_mhz


@measurement(analyse_oscillation, "PulsedPlot")
def ramsey(
    nv: NvRig,
    longest_ns: float = 4000.0,
    points: int = 120,
    *,
    tau_ns: Numbers | None = None,
    detuning_mhz: float = 4.0,
    nitrogen: Literal[0, 14, 15] | None = None,
    target_khz: float | None = 5.0,
    max_time_s: float = 300.0,
    spin: SpinChanges = None,
    refocus: bool = True,
    md: dict | None = None,
) -> MsgGenerator[pulsed.RamseyFit]:
    """Sweep the free precession between two π/2 pulses, for the detuning and T2*.

    Parameters
    ----------
    nv, max_time_s, spin, refocus, md
        As for `rabi`.
    longest_ns, points
        The waits, which are spread as the pulses of `rabi` are.
    tau_ns
        Any list of waits, in their place.
    detuning_mhz
        How far above the spin's resonance to drive. Keep it beyond the hyperfine lines.
    nitrogen
        The isotope, or 0 for a single line; by default it is found from the data.
    target_khz
        Stop once the fit is ok and the detuning has this 1σ error, or for None never.

    Returns
    -------
    RamseyFit
        The size of the detuning that was seen, and T2*.
    """
    experiment = Experiment(nv, spin_for(nv, spin).detuned(detuning_mhz), library.ramsey)
    values = _axis(tau_ns, "longest_ns", experiment.wiring.shortest_ns, longest_ns, points)
    if tau_ns is None and 2.5e-3 * (abs(detuning_mhz) + 2.2) * longest_ns / points > 1:
        raise ValueError("the steps are too long for these fringes: give more points")
    known = {"detuning_mhz": detuning_mhz, "nitrogen": nitrogen}
    return (yield from _sweep(experiment, values, Goal(target_khz, max_time_s, refocus, known)))


@measurement(analyse_decay, "PulsedPlot")
def hahn_echo(
    nv: NvRig,
    longest_us: float = 300.0,
    points: int | None = None,
    *,
    echo_us: Numbers | None = None,
    exponent: float | None = None,
    target_percent: float | None = 3.0,
    max_time_s: float = 1800.0,
    spin: SpinChanges = None,
    refocus: bool = True,
    md: dict | None = None,
) -> MsgGenerator[pulsed.EchoFit]:
    """Sweep the whole free time 2τ of a spin echo, between pulse centres, for T2.

    Parameters
    ----------
    nv, max_time_s, spin, refocus, md
        As for `rabi`.
    longest_us, points
        The times start at the shortest that leaves room for the pulses, and are a little uneven.
        By default there are 100, or more if the field makes ¹³C revivals too quick for them.
    echo_us
        Any list of times, in their place.
    exponent
        The p of exp(-(t/T2)^p), if it is known.
    target_percent
        Stop once the fit is ok and T2 has this 1σ error, or for None never.

    Returns
    -------
    EchoFit
        T2 as `time_constant_us`, and the time between ¹³C revivals if there are any. If the
        sweep ends before one could have come, it is looked for, and finding one is not ok.
    """
    experiment = Experiment(nv, spin_for(nv, spin), library.hahn_echo, grain=2)
    if points is None:
        revivals = longest_us / latest_revival_us(experiment.spin.resonance_mhz)
        points = round(np.clip(_POINTS_PER_REVIVAL * revivals, *_ECHO_POINTS))
    values = _axis(echo_us, "longest_us", shortest_echo_us(experiment), longest_us, points)
    known = {"exponent": exponent, "resonance_mhz": experiment.spin.resonance_mhz}
    return (yield from _sweep(experiment, values, Goal(target_percent, max_time_s, refocus, known)))


def shortest_echo_us(experiment: Experiment) -> float:
    """One that leaves room for its pulses."""
    return 2e-3 * (experiment.spin.rotation_ns(2) + experiment.wiring.shortest_ns)


@measurement(analyse, "PulsedPlot")
def xy8(
    nv: NvRig,
    range_ns: Interval = (200.0, 300.0),
    points: int = 50,
    blocks: int = 4,
    *,
    spacing_ns: Numbers | None = None,
    target_percent: float | None = 0.2,
    max_time_s: float = 600.0,
    spin: SpinChanges = None,
    refocus: bool = True,
    md: dict | None = None,
) -> MsgGenerator[pulsed.DipFit]:
    """Sweep the spacing of an XY8 train. A field of frequency f makes a dip at 1/(2f).

    Parameters
    ----------
    nv, max_time_s, spin, refocus, md
        As for `rabi`. The generator needs a `phase_90` line.
    range_ns, points
        The least and the greatest spacing between the π pulses' centres, and how many.
    blocks
        The N of XY8-N: there are 8 N π pulses.
    spacing_ns
        Any list of spacings, in place of `range_ns` and `points`.
    target_percent
        Stop once the fit is ok and the deepest dip's place has this 1σ error, or for None never.

    Returns
    -------
    DipFit
        The dips, and the frequency of the deepest.
    """
    check_count("blocks", blocks, _MOST_XY8_BLOCKS)
    experiment = Experiment(nv, spin_for(nv, spin), library.xy8, blocks=blocks)
    values = _axis(spacing_ns, "the end of range_ns", *range_ns, points, np.linspace)
    return (yield from _sweep(experiment, values, Goal(target_percent, max_time_s, refocus)))


@measurement(analyse_decay, "PulsedPlot")
def t1_relaxation(
    nv: NvRig,
    range_us: Interval = (10.0, 10_000.0),
    points: int = 30,
    *,
    delay_us: Numbers | None = None,
    exponent: float | None = None,
    target_percent: float | None = 10.0,
    max_time_s: float = 3600.0,
    spin: SpinChanges = None,
    refocus: bool = True,
    md: dict | None = None,
) -> MsgGenerator[pulsed.DecayFit]:
    """Sweep the time in the dark, with and without a π pulse, for T1. `adaptive_t1` is quicker.

    Parameters
    ----------
    nv, max_time_s, spin, refocus, md
        As for `rabi`.
    range_us, points
        The shortest and the longest delay, and how many, on a logarithmic scale.
    delay_us
        Any list of delays, in their place.
    exponent
        The p of exp(-(t/T1)^p), if it is known, which saves time. It is 1 for a single NV.
    target_percent
        Stop once the fit is ok and T1 has this 1σ error, or for None never.

    Returns
    -------
    DecayFit
        T1 as `time_constant_us`.
    """
    experiment = Experiment(nv, spin_for(nv, spin), library.relaxation)
    check_positive("the start of range_us", range_us[0])
    values = _axis(delay_us, "the end of range_us", *range_us, points, np.geomspace)
    goal = Goal(target_percent, max_time_s, refocus, {"exponent": exponent})
    return (yield from _sweep(experiment, values, goal))


@measurement(analyse, "PulsedPlot")
def pulse_sweep(
    nv: NvRig,
    sequence: Callable | str,
    values: Numbers,
    *,
    options: dict | None = None,
    target_error: float | None = 0.01,
    max_time_s: float = 300.0,
    spin: SpinChanges = None,
    refocus: bool = True,
    md: dict | None = None,
) -> MsgGenerator[PulseSweep]:
    """Sweep a sequence of your own.

    Parameters
    ----------
    nv, max_time_s, spin, refocus, md
        As for `rabi`.
    sequence
        A function as `spinsky.models.sequences.sequence` describes it, or the name of one that has
        that decorator. The name of its first parameter becomes that of the swept column. If that
        is `freq_mhz`, the source is swept and the steps must not depend on it.
    values
        Those of that parameter.
    options
        Further keywords for the function.
    target_error
        Stop once the signal is seen to change and no 1σ error is larger, or for None never.

    Returns
    -------
    PulseSweep
        The mean signal at each value.
    """
    function = SEQUENCES.get(sequence) if isinstance(sequence, str) else sequence
    if function is None:
        raise ValueError(f"sequence must be a function, or one of {', '.join(sorted(SEQUENCES))}")
    experiment = Experiment(nv, spin_for(nv, spin), function, **(options or {}))
    shots = map(experiment.shots, experiment.checked(values).tolist())
    if experiment.x == "freq_mhz" and len(set(shots)) > 1:
        raise ValueError("a sequence that is swept in freq_mhz must not depend on it")
    goal = Goal(target_error, max_time_s, refocus, {"own_sequence": True})
    return (yield from _sweep(experiment, values, goal))


def _axis(
    given: Numbers | None,
    name: str,
    first: float,
    last: float,
    points: int,
    spaced: Callable[[float, float, int], Floats] = uneven,
) -> Any:
    if given is not None:
        return given
    check_count("points", points, MOST_VALUES, least=2)
    if not first < last < math.inf:
        raise ValueError(f"{name} must be more than {first:g}, not {last!r}")
    return spaced(first, last, points)


def _sweep(experiment: Experiment, values: Any, goal: Goal) -> MsgGenerator[Any]:
    values = experiment.checked(values)
    return (yield from average(experiment, goal, lambda each: each.sweeps(values), values=values))
