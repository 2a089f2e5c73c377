"""Pulsed fits, adaptive delays, readout windows and spots, on simulated and measured data.

Qudi's Rabi fit is the peer where it can be imported: `pip install --no-deps qudi-core==1.8.0`.
"""

import argparse
import os
import sys
import time
import warnings
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pulsed_traces as traces

from spinsky.files import Hints
from spinsky.lab.file_analysis.analyse import Options, analyse, read
from spinsky.models import pulsed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.pulsed_files import REAL

FITS = {
    "rabi": (pulsed.fit_rabi, "period_ns", "period_error_ns"),
    "ramsey": (pulsed.fit_ramsey, "detuning_mhz", "detuning_error_mhz"),
    "decay": (pulsed.fit_decay, "time_constant_us", "time_constant_error_us"),
    "echo": (pulsed.fit_echo, "time_constant_us", "time_constant_error_us"),
    "xy8": (pulsed.fit_dips, "spacing_ns", "spacing_error_ns"),
}
RANGE_US, OVERHEAD_US = (10.0, 10_000.0), 5.0
SHOT_NOISE = 30.0  # of one shot, in the signal's heights, as for a single NV


def report(name, results, truths, value, error):
    """The share that is ok, and how the errors of those compare with their misses."""
    pulls = np.array(
        [
            (getattr(r, value) - t) / getattr(r, error)
            for r, t in zip(results, truths, strict=True)
            if r.ok
        ]
    )
    print(
        f"{name:24} {len(results)} traces: {pulls.size / len(results):.1%} ok, "
        f"{np.mean(np.abs(pulls) > 5):.2%} over 5σ, 1σ covers {np.mean(np.abs(pulls) < 1):.1%}"
    )
    for reason, count in Counter(r.reason[:60] for r in results if not r.ok).most_common(3):
        print(f"    {count}: {reason}")


def qudi_period(x, signal):
    from qudi.util.fit_models.sine import ExponentialDecaySine

    model, x = ExponentialDecaySine(), x * 1e-9
    with warnings.catch_warnings(action="ignore"):
        return (
            1e9
            / model.fit(signal, model.estimators["Decay"](signal, x), x=x).params["frequency"].value
        )


def simulated(rng, count, names=FITS):
    print("Targets: 95 % ok, under 0.5 % over 5σ, 1σ covers 63-73 %; Rabi no worse than Qudi")
    for name in names:
        fit, value, error = FITS[name]
        made = [
            getattr(traces, name)(rng)
            for _ in range(count if name in ("rabi", "ramsey", "decay") else count // 3)
        ]
        start_s = time.process_time()
        results = [fit(each.x, each.signal) for each in made]
        each_ms = 1e3 * (time.process_time() - start_s) / len(made)
        report(f"{name}, {each_ms:.0f} ms", results, [each.truth for each in made], value, error)
        if name == "rabi" and find_spec("qudi"):
            both = [
                (r.period_ns, qudi_period(*each[:2]), each.truth)
                for r, each in zip(results, made, strict=True)
                if r.ok
            ]
            ours, theirs, truth = np.transpose(both)
            for who, periods in (("ours", ours), ("Qudi's", theirs)):
                misses = np.abs(periods / truth - 1)
                print(
                    f"    {who}: median miss {np.median(misses):.3%}, rms "
                    f"{np.sqrt(np.mean(misses**2)):.3%}"
                )


def harder(rng, count):
    print("Hyperfine lines, weak pulses and noise")
    for nitrogen, told, detuning in (
        *((each, told, 0) for each in (14, 15) for told in (None, each)),
        *((each, None, 1) for each in (14, 15)),
    ):
        made = [traces.hyperfine_rabi(rng, nitrogen, detuning) for _ in range(count // 6)]
        results = [pulsed.fit_rabi(*each[:2], nitrogen=told) for each in made]
        name = f"Ω, N{nitrogen}, told {told}, δ/Ω {detuning}"
        report(name, results, [each.truth for each in made], "rabi_mhz", "rabi_error_mhz")
    for name, kind, make in (
        ("weak Ramsey pulses", "ramsey", traces.weak_ramsey),
        ("noisy decays", "decay", lambda rng: traces.decay(rng, (6, 20))),
    ):
        made, (fit, *fields) = [make(rng) for _ in range(count // 2)], FITS[kind]
        report(name, [fit(*each[:2]) for each in made], [each.truth for each in made], *fields)


def impostors(rng, count):
    print("Traces with no spin in them that are ok. Target: none")
    for kind in ("noise", "slope", "bend", "step", "steps", "walk", "spike"):
        made = [traces.impostor(rng, kind) for _ in range(count // 3)]
        passed = {name: sum(fit(*each).ok for each in made) for name, (fit, *_) in FITS.items()}
        print(f"{kind:6} of {len(made)}: {passed}")
    for what, settings in {
        "0.3-0.85 periods": ((0.3, 0.85), (30, 60)),
        "1.75-2.25 points a period": ((10, 30), (1.75, 2.25)),
    }.items():
        made = [
            traces.rabi(rng, *(rng.uniform(*each) for each in settings)) for _ in range(count // 3)
        ]
        print(
            f"Rabi, {what}, of {len(made)}: {sum(pulsed.fit_rabi(*each[:2]).ok for each in made)}"
        )


def measure(model, rng, signal, done, shots=10_000, batch=1, limit_s=np.inf):
    """Laboratory seconds until `done(estimate)`, the estimate, and the CPU time of a choice."""
    spent_s, checked_s, choosing_s, readings = 0.0, 0.0, 0.0, 0
    while True:
        start_s = time.process_time()
        delays_us = model.suggest_batch(batch)
        choosing_s += time.process_time() - start_s
        noise = SHOT_NOISE / np.sqrt(shots)
        model.ingest(delays_us, rng.normal(signal(delays_us), noise), noise)
        spent_s += shots * np.sum(delays_us + OVERHEAD_US) / 1e6
        readings += batch
        if spent_s > 1.15 * checked_s and readings >= 30:
            checked_s = spent_s
            if done(estimate := model.estimate()) or spent_s > limit_s:
                return spent_s, estimate, choosing_s / readings


def sweep_seconds(fit, x_us, signal, error_of, error):
    """How long a sweep takes to reach this error, going by an exact trace with stated noise."""
    shots = 1e8
    reached = error_of(fit(x_us, signal(x_us), noise=SHOT_NOISE / np.sqrt(shots)))
    return shots * (reached / error) ** 2 * np.sum(x_us + OVERHEAD_US) / 1e6


def information_limit(*_):
    """The least time for a given Cramér-Rao bound, over every sharing of it between delays."""
    print("The most that any choice of delays can gain over the 50-point sweep")
    sweep_us, any_us = np.geomspace(*RANGE_US, 50), np.geomspace(0.3, 3e4, 200)

    def influence(delays_us, shares, time_us, exponent):
        decayed = (delays_us / time_us) ** exponent
        slopes = (
            np.exp(-decayed) * [exponent * decayed, decayed**0] / np.sqrt(delays_us + OVERHEAD_US)
        )
        return np.linalg.solve((slopes * shares) @ slopes.T, slopes)[0]

    for exponent in (1, 3):
        for time_us in (30, 300, 1000, 3000):
            shares = np.full(any_us.size, 1 / any_us.size)
            for _ in range(1500):
                shares *= np.abs(influence(any_us, shares, time_us, exponent))
                shares /= shares.sum()
            swept = (sweep_us + OVERHEAD_US) / np.sum(sweep_us + OVERHEAD_US)
            least = shares @ influence(any_us, shares, time_us, exponent) ** 2
            gain = swept @ influence(sweep_us, swept, time_us, exponent) ** 2 / least
            print(f"    exponent {exponent}, {time_us} µs: {gain:.1f} times")
    print("The same for one Ramsey line of unknown phase, over the best uniform sweep")
    for t2_star_us in (0.7, 3, 12):
        tau_us = np.linspace(0, 2 * t2_star_us, 400)
        costs, weights = tau_us + OVERHEAD_US, np.exp(-2 * (tau_us / t2_star_us) ** 2)
        # The best two delays, both where the fringe is steepest. A sweep gets half of that slope².
        spreads = np.sqrt(costs / weights)
        best = np.max((tau_us / (spreads[0] + spreads)) ** 2)
        swept = max(
            np.cov(tau_us[:n], aweights=weights[:n], ddof=0) * weights[:n].sum() / costs[:n].sum()
            for n in range(100, 400)
        )
        print(f"    T2* of {t2_star_us} µs: {2 * best / swept:.1f} times")


def adaptive_decays(rng, count):
    print(
        "Adaptive decays to 5 %, against a 50-point logarithmic sweep. Target: 7 times less, 1 ms"
    )
    sweep_us = np.geomspace(*RANGE_US, 50)
    for name, true, held in (
        ("T1", 1, 1),
        ("T2, exponent 3", 3, 3),
        ("T1, exponent free", 1, None),
        ("T2, exponent 2, free", 2, None),
    ):
        truths = np.geomspace(2 * RANGE_US[0], RANGE_US[1] / 2, count // 10)
        results, ratios, choices_s, totals_s = [], [], [], np.zeros(2)
        for time_us in truths:

            def signal(delay_us, time_us=time_us, true=true):
                return np.exp(-((delay_us / time_us) ** true))

            def relative(fit):
                return fit.time_constant_error_us / fit.time_constant_us

            def fit(x_us, y, noise, held=held):
                return pulsed.fit_decay(x_us, y, held, baseline=0.0, noise=noise)

            model = pulsed.AdaptiveDecay(RANGE_US, OVERHEAD_US, held, int(rng.integers(2**32)))
            spent_s, result, choice_s = measure(
                model, rng, signal, lambda fit: relative(fit) < 0.05
            )
            swept_s = sweep_seconds(fit, sweep_us, signal, relative, relative(result))
            results.append(result), ratios.append(swept_s / spent_s), choices_s.append(choice_s)
            totals_s += swept_s, spent_s
        report(name, results, truths, *FITS["decay"][1:])
        print(
            f"    {np.median(ratios):.1f} times less in the median, from {min(ratios):.1f} to "
            f"{max(ratios):.0f}; {totals_s[0] / totals_s[1]:.1f} in all; a choice in "
            f"{1e3 * np.mean(choices_s):.2f} ms"
        )


def wrong_forms(rng, count):
    print("Adaptive T1 on other forms: how many reach ok at 10 %, with the exponent held and free")
    forms = {
        "exponent 2": lambda u: np.exp(-(u**2)),
        "exponent 0.5": lambda u: np.exp(-(u**0.5)),
        "two times, 8 apart": lambda u: (np.exp(-u * 2.83) + np.exp(-u / 2.83)) / 2,
        "a floor of 0.25": lambda u: 0.25 + 0.75 * np.exp(-u),
        "the right form": lambda u: np.exp(-u),
        "no signal": lambda u: 0 * u,
        "no decay": lambda u: 1 + 0 * u,
    }

    def done(fit):
        return fit.time_constant_error_us < 0.1 * fit.time_constant_us

    for name, form in forms.items():
        passed = {1: 0, None: 0}
        for held in passed if "floor" in name or "right" in name else [1]:
            for time_us in np.geomspace(30, 1000, count // 15):
                model = pulsed.AdaptiveDecay(RANGE_US, OVERHEAD_US, held, int(rng.integers(2**32)))
                signal = lambda t, form=form, time_us=time_us: form(t / time_us)  # noqa: E731
                passed[held] += done(measure(model, rng, signal, done, 20_000, 4, 6 * time_us)[1])
        print(f"{name:20} {passed} of {count // 15}")


def adaptive_ramsey(rng, count):
    print("Adaptive Ramsey to 0.5 % of 1/T2*, against the best uniform sweep. Target: 5 times less")
    for nitrogen in (14, 15, 0):
        results, truths, ratios = [], [], []
        for t2_star_us in np.geomspace(0.7, 12, count // 20):
            spin = rng.uniform(3, 9), t2_star_us, nitrogen, 0.01

            def signal(tau_us, spin=spin):
                return 2 * traces.ramsey_flipped(tau_us, *spin) - 1

            def done(fit, target=0.005 / t2_star_us):
                return fit.detuning_error_mhz < target

            def fit(x_us, y, noise):
                return pulsed.fit_ramsey(1e3 * x_us, y, noise=noise)

            model = pulsed.AdaptiveRamsey(
                10, (0.1, 100), OVERHEAD_US, seed=int(rng.integers(2**32))
            )
            spent_s, result, _ = measure(model, rng, signal, done, batch=10, limit_s=3000)
            swept_s = np.nanmin(
                [
                    sweep_seconds(
                        fit,
                        np.arange(0, reach * t2_star_us, 1 / 40),
                        signal,
                        lambda fit: fit.detuning_error_mhz,
                        result.detuning_error_mhz,
                    )
                    for reach in (0.8, 1.0, 1.25, 1.5, 2.0)
                ]
            )
            results.append(result), truths.append(spin[0]), ratios.append(swept_s / spent_s)
        report(f"nitrogen {nitrogen}", results, truths, *FITS["ramsey"][1:])
        print(
            f"    {np.nanmedian(ratios):.1f} times less in the median, from "
            f"{np.nanmin(ratios):.1f} to {np.nanmax(ratios):.0f}"
        )


def windows(rng, count):
    print("Readout windows. Target: signal-to-noise within 3 % of the best")
    for bin_ns, shots in ((2, 3e5), (2, 5e6), (50, 1e6)):
        losses = []
        for _ in range(count // 5):
            time_ns, bright, dark = traces.arrivals(rng, bin_ns)
            found = pulsed.find_readout_window(
                time_ns, *rng.poisson(shots * np.array([bright, dark]))
            )
            gap, total = (np.append(0, np.cumsum(each)) for each in (bright - dark, bright + dark))
            starts = np.flatnonzero(time_ns < 1200)[:, None]
            snr = (gap - gap[starts]) / np.sqrt(np.abs(total - total[starts]) + 1e-30)
            if found.ok:
                first, last = np.round(
                    np.cumsum([found.start_ns, found.duration_ns]) / bin_ns
                ).astype(int)
                losses.append(1 - snr[first, last] / snr.max())
        print(
            f"{bin_ns} ns bins, {shots:.0e} shots: {len(losses)} of {count // 5} ok, median loss "
            f"{np.median(losses):.2%}, worst {max(losses):.1%}, "
            f"{np.mean(np.less(losses, 0.03)):.0%} within 3 %"
        )


def spots(rng, count):
    print("Confocal images of 8 Airy spots, and of none")
    from scipy.special import j1

    rows, columns = np.mgrid[:80, :80]
    found, false, empty, misses = 0, 0, 0, []
    for _ in range(count // 5):
        level, fwhm = traces.log_uniform(rng, 0.3, 100), rng.uniform(2.5, 7)
        background = level * (1 + rng.uniform(0, 1) * columns / 80)
        empty += pulsed.find_spots(rng.poisson(background)).ok
        cells = rng.permutation(16)[:8]
        places = 10 + 20 * np.c_[cells // 4, cells % 4] + rng.uniform(-3, 3, (8, 2))
        radius = (
            3.233
            / fwhm
            * np.hypot(rows[..., None] - places[:, 0], columns[..., None] - places[:, 1])
        )
        heights = rng.uniform(1, 3, 8) * (10 + level + 8 * np.sqrt(level))
        result = pulsed.find_spots(
            rng.poisson(background + (2 * j1(radius) / radius) ** 2 @ heights)
        )
        apart = (
            np.hypot(
                result.rows[:, None] - places[:, 0], result.columns[:, None] - places[:, 1]
            ).min(axis=1)
            / fwhm
        )
        found, false = found + np.sum(apart < 0.5), false + np.sum(apart >= 0.5)
        misses += list(apart[apart < 0.5])
    print(
        f"{found} of {8 * (count // 5)} found, to {np.median(misses):.3f} of their width; "
        f"{false} false; "
        f"{empty} of {count // 5} empty images ok"
    )


def measured(*_):
    if "SPINSKY_DATA" not in os.environ:
        print("Set SPINSKY_DATA for other labs' files")
        return
    for name, (sweep_ns, figures) in REAL.items():
        options = Options(Hints(sweep_ns=sweep_ns))
        result = analyse(read(Path(os.environ["SPINSKY_DATA"], "pulsed", name), options), options)
        listed = {key: value for key, (value, _) in figures.items()}
        print(f"{name}: {result.summary().splitlines()[0]}\n    listed: {listed}")


PARTS = (
    measured,
    simulated,
    harder,
    impostors,
    information_limit,
    adaptive_decays,
    wrong_forms,
    adaptive_ramsey,
    windows,
    spots,
)


def main():
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--count", type=int, default=600, help="traces of each main kind")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](np.random.default_rng(arguments.seed), arguments.count)
        print(flush=True)


if __name__ == "__main__":
    main()
