"""The pulsed plans from end to end, on emulated instruments with their latencies.

python benchmarks/pulsed_plans.py [playing] [adaptive] [errors] [calibration] [drift]
"""

import contextlib
import io
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from spinsky import open_lab, plans
from spinsky.models.nv.hamiltonian import HYPERFINE_OFFSETS_MHZ
from support.pulsed_rigs import rig_text

LINE_MHZ = 2642.0127
RIGS = {
    "PulseBlaster, NI counter": {},
    "Pulse Streamer, Time Tagger": {
        "generator": "swabian-pulse-streamer",
        "counter": "swabian-time-tagger",
    },
}


@contextlib.contextmanager
def lab_with(seed=0, **rig):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "rig.toml").write_text(rig_text(**rig))
        with open_lab(path, Path(folder) / "runs", False, seed) as lab:
            yield lab


def run(lab, name, **arguments):
    """A plan's result, all its laboratory time, and the share of that in which sequences played."""
    nv = lab.nv
    began_s, played_s = nv.clock.now_s(), nv.player.played_s
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        result = lab.RE(getattr(plans, name)(nv, **arguments)).plan_result
    took_s = nv.clock.now_s() - began_s
    return result, took_s, (nv.player.played_s - played_s) / took_s


def playing():
    print("Share of a whole plan spent playing (target: 90 %), default arguments, 250 kcounts/s")
    names = "rabi pulsed_odmr ramsey hahn_echo xy8 t1_relaxation"
    names += " adaptive_ramsey adaptive_t2 adaptive_t1 calibrate_spin confocal_image"
    for label, rig in RIGS.items():
        print(f"  {label}")
        for name in names.split():
            with lab_with(spins="", **rig) as lab:
                result, took_s, share = run(lab, name)
            print(f"    {name:16}{share:7.1%} of {took_s:5.0f} s   {result.summary()}")


def adaptive(seeds=3):
    print("Laboratory time for the same error, sweep over adaptive (2.5 Mcounts/s)")
    decay = "time_constant_us", "time_constant_error_us"
    t1 = {"range_us": (10, 10_000), "exponent": 1.0, "target_percent": 5}
    t2 = {"exponent": 3.0, "target_percent": 1}
    cases = [
        *(
            (
                f"t1_us = {us}",
                us,
                decay,
                ("t1_relaxation", t1 | {"points": 50}),
                ("adaptive_t1", t1),
            )
            for us in (30, 300, 3000)
        ),
        *(
            (
                f"t2_us = {us}\nt1_us = 1e6",
                us,
                decay,
                ("hahn_echo", t2 | {"echo_us": np.geomspace(2, 2000, 50).tolist()}),
                ("adaptive_t2", t2),
            )
            for us in (6, 60, 600)
        ),
    ]
    for spins, truth, fields, *ways in cases:
        costs, pulls, oks = np.zeros((3, 2, seeds))
        for way, (name, arguments) in enumerate(ways):
            for seed in range(seeds):
                with lab_with(seed, spins=f"counts_per_s = 2.5e6\n{spins}") as lab:
                    result, took_s, _ = run(lab, name, **arguments)
                value, error = (getattr(result, each) for each in fields)
                costs[way, seed], oks[way, seed] = took_s * error**2, result.ok
                pulls[way, seed] = (value - truth) / error
        gain = np.exp(np.nanmean(np.log(costs[0])) - np.nanmean(np.log(costs[1])))
        print(
            f"  {spins.splitlines()[0]:16}{gain:5.1f}×   ok {oks.sum(1).astype(int)} of {seeds}, "
            f"worst {np.nanmax(np.abs(pulls), axis=1).round(1)} σ"
        )


def errors(seeds=12):
    print(f"Misses in units of the stated error, {seeds} runs of each plan (5 Mcounts/s)")
    decay = "time_constant_us", "time_constant_error_us"
    fringes = "detuning_mhz", "detuning_error_mhz", 2646.01 - LINE_MHZ
    cases = {
        "rabi": ("rabi_mhz", "rabi_error_mhz", 10),
        "pulsed_odmr": ("freq_mhz", "freq_error_mhz", LINE_MHZ),
        "ramsey": fringes,
        "adaptive_ramsey": fringes,
        "xy8": ("spacing_ns", "spacing_error_ns", 250),
        "adaptive_t2": (*decay, 150),
        "adaptive_t1": (*decay, 3000),
    }
    every = []
    with lab_with(spins="counts_per_s = 5e6\ndrift_um = [0, 0, 0]") as lab:
        for name, (field, error, truth) in cases.items():
            found = [run(lab, name)[0] for _ in range(seeds)]
            pulls = [(getattr(r, field) - truth) / getattr(r, error) for r in found if r.ok]
            worst = np.abs(pulls).max()
            print(f"  {name:16}ok {len(pulls)}, mean {np.mean(pulls):+.1f}, worst {worst:.1f}")
            every += pulls
    print(f"  all: 1σ covers {np.mean(np.abs(every) < 1):.0%}, worst {np.abs(every).max():.1f}")


def calibration(runs=16):
    print(f"calibrate_spin on {runs} spins of 30 to 1,000 kcounts/s, driven at 1 to 25 MHz")
    rng, found = np.random.default_rng(0), []
    for seed in range(runs):
        rabi_mhz, counts = np.exp(rng.uniform(np.log([1, 3e4]), np.log([25, 1e6])))
        delay_ns, nitrogen = rng.uniform(0, 1500), rng.choice(["14N", "15N"])
        spins = f"rabi_mhz = {rabi_mhz}\ncounts_per_s = {counts}\nlaser_delay_ns = {delay_ns}\n"
        spins += f"hyperfine = '{nitrogen}'\npumping_per_us = {rng.uniform(5, 30)}"
        with lab_with(seed, spins=spins, spin="", **list(RIGS.values())[seed % 2]) as lab:
            arguments = {"power_dbm": 0, "windows_mhz": (2550, 2750)}
            result, took_s, _ = run(lab, "calibrate_spin", position_um=(0.1, -0.1), **arguments)
        off_mhz = result.freq_mhz - LINE_MHZ
        faster_mhz = np.hypot(rabi_mhz, HYPERFINE_OFFSETS_MHZ[nitrogen])
        pulses_ns = np.r_[result.pi_ns - 4, np.linspace(0, 750 / rabi_mhz, 500)]
        flipped = (np.sin(np.pi * np.outer(pulses_ns / 1000, faster_mhz)) / faster_mhz) ** 2
        turn = flipped[0].sum() / flipped[1:].sum(axis=1).max()
        print(
            f"  {rabi_mhz:5.1f} MHz {counts / 1e3:5.0f} k {nitrogen} {took_s:5.0f} s  delay "
            f"{result.laser_delay_ns - delay_ns:+4.0f} ns  line {off_mhz:+.2f} ± "
            f"{result.freq_error_mhz:.2f} MHz  flips {turn:.1%} of the best  {result.reason}"
        )
        found.append((result.ok, abs(off_mhz) > 5 * result.freq_error_mhz, took_s))
    ok, wrong, took_s = np.transpose(found)
    print(
        f"  ok {ok.sum():.0f}, of them over 5σ {ok @ wrong:.0f}; median {np.median(took_s):.0f} s"
    )


def drift():
    print("Half an hour of T1 while the sample swings by 0.38 µm")
    for refocus in True, False:
        with lab_with(spins="") as lab:
            arguments = {"target_percent": None, "max_time_s": 1800, "refocus": refocus}
            _, _, share = run(lab, "adaptive_t1", **arguments)
            light = lab.archive.columns(-1)["steady_counts_per_s"]
            count = len(lab.archive.columns(-1, "refocus")["ok"]) if refocus else 0
        print(f"  {count} refocuses: light {light.mean() / 250e3:.0%} of full, playing {share:.1%}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in sys.argv[1:] or ("playing", "adaptive", "errors", "calibration", "drift"):
        globals()[part]()
