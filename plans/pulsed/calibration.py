"""From a spot to a calibrated spin."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.nv import NvRig
from ...devices.pulsed.player import Take
from ...models import pulsed
from ...models.formatting import with_error
from ...models.pulsed.trace import Finding
from ...models.results import Quantity
from ...models.sequences import Spin, library, pi
from ...models.sequences.compiler import Shot, compile_shot
from ...models.spectrum.fit import fit_spectrum
from ..argument_types import Place, Windows
from ..declaring.arguments import check_positive
from ..declaring.declarations import Streams, called_by_name
from ..declaring.measurement import begin, measurement
from ..declaring.run import BLOCK_S, Columns, Run
from ..nv.frequencies import frequency_windows
from ..stubs.moving import perform
from ..stubs.odmr import set_power
from .analysis import fit_rows
from .averaging import FIT_S, Averaging, Goal
from .confocal import analyse_focus, checked_place, find_focus, scanner_of
from .experiment import Experiment, SpinChanges, player_of, pulsed_devices, spin_for, uneven
from .sweeps import around_line_mhz

# The light is traced in bins of about this width, from this long before it is due.
_BIN_NS, _BEFORE_NS = 50.0, 200.0
_LONGEST_DELAY_NS = 2000.0
_SEARCH_STEP_MHZ, _SEARCH_GATE_NS = 4.0, 50_000.0
_POINTS = 40
# The best window lasts about as long as the light takes to pump the spin by 1/e.
_WINDOWS_TO_PREPARE = 4.5
# Tried in turn, for a drive whose strength is not known at all.
_LONGEST_PULSES_NS = 400.0, 2400.0, 14_400.0
# By stream: what the stage finds, and the error in ns, kHz or percent that it averages for. The
# window's is the signal-to-noise of all its counts.
_STAGES = {
    "focus": ("focus", None),
    "laser_delay": ("laser delay", 10),
    "search": ("resonance", 1000),
    "first_rabi": ("Rabi oscillation", 5),
    "resonance": ("line under a π pulse", 100),
    "primary": ("π pulse", 1),
    "readout": ("readout window", 25),
}


@dataclass(frozen=True, kw_only=True)
class SpinCalibration(Finding):
    """What `calibrate_spin` found.

    Attributes
    ----------
    spin
        The values of the stages that succeeded, for `nv.spin`.
    position_um, contrast
        Where the focus is, and the contrast in the readout window.
    freq_mhz, pi_ns, half_pi_ns
        The resonance, and the π and π/2 pulses.
    counts_per_s, laser_delay_ns, readout_start_ns, readout_ns, laser_ns
        The brightness, and the timing of the light and its readout, as in a `Spin`.
    """

    spin: Annotated[Spin, Quantity(store=False)]
    position_um: Annotated[np.ndarray | None, Quantity(("x", "y", "z"))] = None
    position_errors_um: np.ndarray | None = None
    counts_per_s: Annotated[float, Quantity("brightness", unit="counts/s")] = math.nan
    laser_delay_ns: float = math.nan
    laser_delay_error_ns: float = math.nan
    freq_mhz: Annotated[float, Quantity("resonance")] = math.nan
    freq_error_mhz: float = math.nan
    pi_ns: Annotated[float, Quantity("π pulse")] = math.nan
    pi_error_ns: float = math.nan
    half_pi_ns: Annotated[float, Quantity("π/2 pulse")] = math.nan
    half_pi_error_ns: float = math.nan
    readout_start_ns: float = math.nan
    readout_ns: Annotated[float, Quantity("readout window")] = math.nan
    laser_ns: Annotated[float, Quantity("laser pulse")] = math.nan
    contrast: float = math.nan
    contrast_error: float = math.nan
    _sought = "calibration"

    def _answer(self) -> str:
        return (
            f"Resonance {with_error(self.freq_mhz, self.freq_error_mhz)} MHz, "
            f"π pulse {with_error(self.pi_ns, self.pi_error_ns)} ns, "
            f"laser delay {self.laser_delay_ns:.0f} ns, readout {self.readout_ns:.0f} ns "
            f"with {self.contrast:.0%} contrast"
        )


def _fit(stream: str, rows: Columns) -> Any:
    """The finding of one stage."""
    if stream == "focus":
        return called_by_name(analyse_focus, {"primary": rows}, {})
    if stream == "laser_delay":
        return pulsed.find_laser_delay(rows["time_ns"], rows["bright"])
    if stream == "readout":
        return pulsed.find_readout_window(rows["time_ns"], rows["bright"], rows["dark"])
    if stream != "search":
        return fit_rows(rows, {"swept": "freq_mhz" if stream == "resonance" else "pulse_ns"})
    lines = fit_spectrum(*pulsed.mean_points(rows["freq_mhz"], rows["signal"], rows["noise"])[:2])
    if not lines.ok:
        return pulsed.ResonanceFit(reason=lines.reason)
    line = np.argmax(lines.amplitudes <= lines.amplitudes.min() / 2)  # The lowest of the strong.
    centre_mhz, error_mhz = lines.centres_mhz[line], lines.centre_errors_mhz[line]
    return pulsed.ResonanceFit(ok=True, freq_mhz=centre_mhz, freq_error_mhz=error_mhz)


def _after(found: SpinCalibration, stream: str, rows: Columns) -> SpinCalibration:
    """What is known once this stage is added."""
    if stream == "first_rabi":  # Only the last of the ranges that were tried.
        rows = {key: each[rows["attempt"] == rows["attempt"][-1]] for key, each in rows.items()}
    if not (fit := _fit(stream, rows)).ok:
        return replace(found, ok=False, reason=f"no {_STAGES[stream][0]} was found: {fit.reason}")
    values = {name: value for name, value in vars(fit).items() if name in vars(found)}
    if "steady_counts_per_s" in rows:
        values["counts_per_s"] = float(np.median(rows["steady_counts_per_s"]))
    if stream == "laser_delay":
        values.update(laser_delay_ns=max(fit.delay_ns, 0), laser_delay_error_ns=fit.delay_error_ns)
    if stream == "readout":
        del values["laser_delay_ns"]  # This trace's times count from the light.
        start_ns, end_ns = max(fit.start_ns, 0), fit.start_ns + fit.duration_ns
        values |= {"readout_start_ns": start_ns, "readout_ns": end_ns - start_ns}
        values["laser_ns"] = max(found.spin.laser_ns, _WINDOWS_TO_PREPARE * end_ns)
    own = {key: float(each) for key, each in values.items() if hasattr(found.spin, key)}
    return replace(found, spin=found.spin.changed(**own), **values)


def _analyse(streams: Streams, spin: Any) -> SpinCalibration:
    found = SpinCalibration(ok=True, spin=spin if isinstance(spin, Spin) else Spin(**spin))
    for stream, (what, _) in _STAGES.items():
        if found.ok and len(streams.get(stream, {}).get("lab_time_s", ())):
            found = _after(found, stream, dict(streams[stream]))
        elif found.ok and stream != "focus":
            return replace(found, ok=False, reason=f"it ended before it found the {what}")
    return found


@measurement(_analyse, "PulsedPlot")
def calibrate_spin(
    nv: NvRig,
    position_um: Place | None = None,
    *,
    windows_mhz: Windows | None = None,
    power_dbm: float | None = None,
    stage_time_s: float = 300.0,
    spin: SpinChanges = None,
    refocus: bool = True,
    use: bool = True,
    md: dict | None = None,
) -> MsgGenerator[SpinCalibration]:
    """Focus on a spot, and find the laser's delay, a resonance, the π pulse and the best readout.

    Parameters
    ----------
    nv
        The NV rig.
    position_um
        (x, y) or (x, y, z) of the spot; by default where the scanner is.
    windows_mhz
        One or more (low, high) pairs to search, by default the rig's window. Of the strong
        resonances there, the lowest is taken.
    power_dbm
        The power to calibrate at; by default that of `nv.spin`, or else the source's present one.
    stage_time_s
        The most laboratory time for each stage. Each ends as soon as its answer is good enough.
    spin
        A dict of values of `nv.spin` that are not calibrated, such as `rest_ns`, to change.
    refocus
        Whether to focus first, and again when the light falls, if there is a scanner.
    use
        Whether a result that is ok becomes `nv.spin`, which later plans then use.
    md
        Metadata for the run.

    Returns
    -------
    SpinCalibration
        The values with their errors, and all of them as a `spin`.
    """
    player = player_of(nv)
    check_positive("stage_time_s", stage_time_s)
    windows = frequency_windows(nv, 2 * _POINTS, windows_mhz, None, 1)
    steps_mhz = [(each, min(np.ptp(each) / _POINTS, _SEARCH_STEP_MHZ)) for each in windows]
    search_mhz = np.concatenate([np.arange(each[0], each[-1], step) for each, step in steps_mhz])
    given = spin_for(nv, spin, power_dbm=power_dbm)
    power_dbm = float(nv.source.power_dbm.get() if given.power_dbm is None else given.power_dbm)
    nv.source.power_dbm.check_value(power_dbm)
    start = Spin(power_dbm=power_dbm, laser_ns=given.laser_ns, rest_ns=given.rest_ns)
    start = start.changed(readout_ns=given.readout_ns)
    focuses = refocus and nv.scanner is not None and player.counter.counts_photons
    near_um = None
    if focuses or position_um is not None:
        near_um = checked_place(scanner_of(nv), position_um)
    run = yield from begin(
        nv,
        x="pulse_ns",
        y="signal",
        settings={"spin": start},
        prepare=set_power(nv, power_dbm),
        stage=pulsed_devices(nv),
    )
    if focuses:
        yield from find_focus(nv, run, "focus", near_um, dwell_s=0.01)
    elif near_um is not None:
        yield from perform(player.go_to, near_um)
        run.keep(scanner_of(nv))
    found, goal = SpinCalibration(ok=True, spin=start), Goal(None, stage_time_s, refocus)
    for stream, (_, target) in _STAGES.items():
        yield from _measure(nv, run, stream, found.spin, replace(goal, target=target), search_mhz)
        if stream in (streams := run.streams):
            nv.clock.spend(FIT_S)
            if not (found := _after(found, stream, streams[stream])).ok:
                break
    if found.ok and use:
        nv.spin = found.spin
    yield from run.rest()
    return found


class _Continuous(Experiment):
    """Steady light, counted with the microwaves on and then off. It needs no calibration."""

    def __init__(self, nv: NvRig, spin: Spin) -> None:
        super().__init__(nv, spin, library.resonance)
        self.gates_ns = [(0.0, _SEARCH_GATE_NS)] * 2

    def shots(self, value: float) -> tuple[Shot, ...]:
        levels, settle_ns = self.wiring.levels, self.spin.laser_ns
        steps = [
            (round(ns / self.wiring.tick_ns), levels("laser", *driven, *gate))
            for driven in (["microwaves"], [])
            for ns, gate in ((settle_ns, []), (_SEARCH_GATE_NS, ["gate"]))
        ]
        return (Shot(*zip(*steps, strict=True)),)


def _measure(
    nv: NvRig, run: Run, stream: str, spin: Spin, goal: Goal, search_mhz: np.ndarray
) -> MsgGenerator[None]:
    """Measure one stage, with the spin as it is known by then."""
    goal = replace(goal, fit=lambda rows, _: _fit(stream, rows))
    rabi, tries = Experiment(nv, spin, library.rabi), []
    if stream == "laser_delay":
        dark = spin.changed(laser_delay_ns=0.0, rest_ns=_LONGEST_DELAY_NS + spin.rest_ns)
        yield from _trace(nv, run, stream, dark, goal, _LONGEST_DELAY_NS + 2 * _BEFORE_NS)
    elif stream == "readout":
        longer = spin.changed(laser_ns=2 * spin.laser_ns)  # Weak light needs a long window.
        yield from _trace(nv, run, stream, longer, goal, 0.44 * longer.laser_ns)
    elif stream == "search":
        tries = [(_Continuous(nv, spin), search_mhz)]
    elif stream == "resonance":
        freq_mhz = around_line_mhz(spin, _POINTS).clip(*nv.source.freq_mhz.limits)
        tries = [(Experiment(nv, spin, library.resonance), freq_mhz)]
    elif stream != "focus":
        ends_ns = _LONGEST_PULSES_NS if stream == "first_rabi" else [5 * spin.rotation_ns(2)]
        tries = [(rabi, uneven(rabi.wiring.shortest_ns, each, _POINTS)) for each in ends_ns]
    for attempt, (experiment, values) in enumerate(tries):
        share = replace(goal, max_time_s=goal.max_time_s / len(tries))
        averaging = Averaging(run, experiment, share, stream, attempt=attempt)
        yield from averaging.measure(averaging.sweeps(experiment.checked(values)))
        if attempt + 1 < len(tries) and averaging.fit().ok:
            break


def _trace(
    nv: NvRig, run: Run, stream: str, spin: Spin, goal: Goal, end_ns: float
) -> MsgGenerator[None]:
    """The light against time, through combs of short gates that together leave no gap."""
    experiment = Experiment(nv, spin, library.rabi)
    wiring, player = experiment.wiring, experiment.player
    bin_ns = max(wiring.on_grain(_BIN_NS), wiring.shortest_ns)
    before_ns = round(_BEFORE_NS / bin_ns) * bin_ns
    # A gate that is sent early opens before the light is due.
    early_ns = {**wiring.delays_ns, "gate": wiring.delay_ns("gate") + before_ns}
    wiring = replace(wiring, delays_ns=early_ns)
    starts_ns = bin_ns * np.arange((before_ns + end_ns) // bin_ns)
    stride = min(max(math.ceil(player.counter.shortest_period_ns / bin_ns), 2), len(starts_ns))
    combs = [starts_ns[first::stride] for first in range(stride)]
    gates_ns = [[*zip(comb, comb + bin_ns, strict=True)] for comb in combs]
    ways = {"bright": []} | ({"dark": [pi()]} if stream == "readout" else {})
    shots = [compile_shot(way, spin, wiring, each) for way in ways.values() for each in gates_ns]
    program = experiment.program(shots, min(BLOCK_S, goal.max_time_s))
    take = Take(program, [spin.freq_mhz] if spin.freq_mhz else [])
    time_ns, began_s, fit_at_s = np.concatenate(combs) - before_ns, run.lab_time_s, 0.0
    run.units |= dict.fromkeys(ways, player.counter.units)
    while True:
        readings = yield from perform(player.take, take)
        totals = readings.total.reshape(-1, len(ways), len(time_ns)).sum(axis=0)
        columns = dict(zip(ways, totals, strict=True), time_ns=time_ns)
        yield from run.record_rows(stream, np.full(len(time_ns), nv.clock.now_s()), **columns)
        if (elapsed_s := run.lab_time_s - began_s) >= goal.max_time_s:
            return
        if elapsed_s >= fit_at_s:
            nv.clock.spend(FIT_S / 5)
            fit_at_s, fit = 1.3 * elapsed_s, _fit(stream, run.streams[stream])
            if fit.snr > goal.target if stream == "readout" else fit.delay_error_ns < goal.target:
                return
