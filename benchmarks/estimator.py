"""estimate_field on measured and simulated spectra, and against lmfit. Name parts to run fewer."""

import functools
import operator
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import diamonds
import numpy as np
from haim2024 import RIG_RANGE, SINGLE_MAGNITUDES_MT, load_high_field, load_single
from lmfit.models import ConstantModel, LorentzianModel
from stressed_diamonds import stressed_sweep

from spinsky.devices.sim.nv.diamond import Diamond, NvSimulation
from spinsky.models import Calibration, calibrate, estimate_field
from spinsky.models.nv.bounds import cramer_rao

OFFSETS = 5
SEED, LINE_FREE = 2027, 75
WRONG_MHZ = 3.0
# On so few points lmfit can wander for seconds; stopping it early only flatters it.
LMFIT_EVALUATIONS = 600


def subsampled(data, points):
    """Every k-th point of every spectrum, at several offsets: its index, frequencies and signal."""
    step = len(data.freq_mhz) // points
    for index, signal in enumerate(data.signals):
        for offset in range(0, step, max(step // OFFSETS, 1)):
            yield index, data.freq_mhz[offset::step], signal[offset::step]


def measured(data):
    # Each spectrum is scored with a calibration from five spectra of the other parity.
    calibrations = [calibrate(data.freq_mhz, data.signals[1 - half :: 10]) for half in (0, 1)]
    cases = [(False, 600, "-"), (False, 120, 0.20), (False, 60, 0.32)]
    for calibrated, points, target in [*cases, (True, 60, 0.25), (True, 30, 0.45), (True, 20, "-")]:
        errors, oks = [], []
        for index, freq_mhz, signal in subsampled(data, points):
            known = (calibrations[index % 2], RIG_RANGE) if calibrated else ()
            estimate = estimate_field(freq_mhz, signal, *known)
            errors.append(np.abs(estimate.centres_mhz - data.centres_mhz[index]))
            oks.append(estimate.ok)
        print(
            f"measured, {'calibrated, in range' if calibrated else 'nothing known'}, "
            f"{points} points: MAE {np.mean(errors):.3f} MHz ({target}), {np.mean(oks):.1%} ok"
        )
    sweeps = [(data.freq_mhz, signal) for signal in data.signals]
    sweeps += [load_single(name) for name in SINGLE_MAGNITUDES_MT]
    theirs = [*data.magnitudes_mt, *SINGLE_MAGNITUDES_MT.values()]
    ours = [estimate_field(*sweep).magnitude_mt for sweep in sweeps]
    print(
        f"|B| against the authors': within {np.abs(np.subtract(ours, theirs)).max():.3f} mT (0.02)"
    )


def outcomes(count, make, freq_mhz, *known):
    """Columns for the spectra from `make(rng)`, which gives a diamond and its signal."""
    rows = []
    for seed in range(count):
        diamond, signal = make(np.random.default_rng([SEED, seed]))
        estimate = estimate_field(freq_mhz, signal, *known)
        field_mt = np.sort(np.abs(estimate.field_mt)) - np.sort(np.abs(diamond.field_mt))
        rows.append(
            {
                "diamond": diamond,
                "ok": estimate.ok,
                "miss_mt": np.abs(field_mt),
                "error_mt": estimate.field_errors_mt[np.argsort(np.abs(estimate.field_mt))],
                "miss_mhz": np.abs(estimate.centres_mhz - np.sort(diamond.lines_mhz(), None)),
                "error_mhz": estimate.centre_errors_mhz,
            }
        )
    return SimpleNamespace(**{name: np.array([row[name] for row in rows]) for name in rows[0]})


def tally(found):
    ok, sigmas = found.ok, found.miss_mt / found.error_mt
    return (
        f"{ok.mean():.1%} of {len(ok)} ok; ok yet the field over 5σ out "
        f"{np.sum(ok & (sigmas.max(axis=1) > 5))}, or a centre over {WRONG_MHZ:g} MHz "
        f"{np.sum(ok & (found.miss_mhz.max(axis=1) > WRONG_MHZ))}; 1σ covers "
        f"{np.mean(sigmas[ok] < 1):.1%} of components and "
        f"{np.mean((found.miss_mhz < found.error_mhz)[ok]):.1%} of centres"
    )


def swept(count, points, kind, *arguments, known=(), **trouble):
    freq_mhz = diamonds.sweep_mhz(points)

    def make(rng):
        diamond = kind(rng)
        return diamond, diamonds.measured(rng, diamond, freq_mhz, *arguments, **trouble)

    return outcomes(count, make, freq_mhz, *known)


def over_limit(misses, limits):
    """The median, because the limit itself diverges where two lines coincide."""
    return f"{np.median(misses / limits) / 0.6745:.2f}× the Cramér-Rao limit"


def uneven():
    print("uneven targets: 90 % ok, under 0.2 % over 5σ, 1σ covers 63-73 %, 1.2× the limit")
    for ratio in (15, 50, 200):
        found = swept(600, 240, diamonds.uneven_diamond, ratio, drift=True, spike=True)
        sweep = diamonds.sweep_mhz(240), diamonds.DEPTH / ratio
        limits = np.array([diamond.limit_mt(*sweep) for diamond in found.diamond[found.ok]])
        print(f"depth/noise {ratio}: {tally(found)}; {over_limit(found.miss_mt[found.ok], limits)}")


def even():
    kind = functools.partial(diamonds.even_diamond, contrast_spread=0.25)
    print(f"even, 60 points (target 80 % ok): {tally(swept(1500, 60, kind, 15))}")
    found, freq_mhz, limits = swept(1000, 150, kind, 15), diamonds.sweep_mhz(150), []
    for diamond in found.diamond:
        depths = diamond.depths.ravel()[np.argsort(diamond.lines_mhz(), None)]
        rig = Calibration(tuple(depths), 5.0, diamonds.DEPTH / 15)
        limits.append(cramer_rao(freq_mhz, diamond.field_mt, rig).centre_errors_mhz)
    print(f"even, 150 points: {tally(found)}; {over_limit(found.miss_mhz, limits)} (target 1.15)")


def hard():
    coarse_mhz, fine_mhz = diamonds.sweep_mhz(60), diamonds.sweep_mhz(240)
    rig = Calibration((-diamonds.DEPTH,) * 8, 5.0, diamonds.DEPTH / 30, 1.0, baseline_spread=2e-4)

    def spiked(rng):
        diamond = diamonds.even_diamond(rng)
        signal = diamonds.measured(rng, diamond, coarse_mhz, 15)
        on_line = np.argmin(np.abs(coarse_mhz - rng.choice(diamond.lines_mhz().ravel())))
        signal[on_line] += diamonds.DEPTH * rng.choice([-1, 1])
        return diamond, signal

    def lock_in(rng):
        diamond = diamonds.uneven_diamond(rng)
        slope = 5 * (diamond.spectrum(fine_mhz + 0.5) - diamond.spectrum(fine_mhz - 0.5))
        return diamond, rng.normal(rng.choice([-1, 1]) * slope, diamonds.DEPTH / 30)

    def stale(rng):
        diamond = replace(diamonds.even_diamond(rng, 0.1), field_mt=RIG_RANGE.sample(1, rng)[0])
        return diamonds.aged(rng, diamond)

    transverse = functools.partial(diamonds.uneven_diamond, transverse=True)
    cases = {
        "depth/noise 5, 150 points": lambda: swept(200, 150, diamonds.even_diamond, 5),
        "uneven, 60 points": lambda: swept(600, 60, diamonds.uneven_diamond, 50),
        "a spike on a line, 60 points": lambda: outcomes(200, spiked, coarse_mhz),
        "stale calibration, 24 points": lambda: swept(150, 24, stale, 30, known=(rig, RIG_RANGE)),
        "lock-in, 240 points": lambda: outcomes(60, lock_in, fine_mhz),
        "transverse strain, depth/noise 50": lambda: swept(150, 240, transverse, 50),
    }
    for name, case in cases.items():
        print(f"{name}: {tally(case())}")


def stressed():
    """The second generator, on seeds that the estimator was not developed on."""
    counts = {"usual": 1000, "strong": 80, "weak": 300, "[111]": 80, "[100]": 40}
    for scene, count in (counts | {"one axis": 40, "zero": 20}).items():
        misses_mt, sigmas = [np.empty((0, 3))], [np.empty((0, 3))]
        for seed in range(50_000, 50_000 + count):
            sweep = stressed_sweep(scene, seed)
            estimate = estimate_field(sweep.freq_mhz, sweep.signal)
            if estimate.ok:
                misses_mt.append(np.abs(estimate.field_mt - np.sort(np.abs(sweep.field_mt))))
                sigmas.append(misses_mt[-1] / estimate.field_errors_mt)
        misses_mt, sigmas = np.vstack(misses_mt), np.vstack(sigmas)
        print(
            f"{scene}: {len(sigmas)} of {count} ok; 1σ covers "
            f"{np.sum(sigmas < 1) / max(sigmas.size, 1):.1%}; those over 5σ are out by "
            f"{np.sort(1e3 * misses_mt.max(axis=1)[sigmas.max(axis=1) > 5]).round()} µT"
        )


def linear_zeeman():
    for points in (240, 60):
        freq_mhz, rng, oks = diamonds.sweep_mhz(points), np.random.default_rng(SEED), 0
        for field_mt in RIG_RANGE.sample(LINE_FREE, rng):
            centres_mhz = 2890 + np.outer((-28, 28), diamonds.AXES @ field_mt).ravel()
            lines = 1 / (1 + ((freq_mhz[:, None] - centres_mhz) / 5) ** 2)
            oks += estimate_field(freq_mhz, rng.normal(lines.sum(axis=1), 1 / 15)).ok
        print(f"linear Zeeman, which no field gives, {points} points: {oks} of {LINE_FREE} ok")


def line_free():
    oks = {}
    for trouble in diamonds.TROUBLES:
        rng, oks[trouble] = np.random.default_rng([SEED, len(oks)]), 0
        for _ in range(LINE_FREE):
            points, reach_mhz = rng.choice([40, 60, 100, 200, 400]), rng.choice([60, 150, 360])
            freq_mhz = 2870 + reach_mhz * np.linspace(-1, 1, points)
            oks[trouble] += estimate_field(freq_mhz, diamonds.line_free(rng, trouble, points)).ok
    print(f"line-free, ok of {LINE_FREE} each (target under 0.5 %): {oks}")


def dwell():
    """The simulated rig's own diamond, with shot noise alone, as its exposure grows."""
    diamond, freq_mhz = Diamond(NvSimulation(), lambda: np.zeros(3)), diamonds.sweep_mhz(240)
    light = 1 - diamond.dip(diamond.lines_mhz(0.0) - freq_mhz[:, None], 1.0, 0.5)
    for exposure_s in (0.002, 0.2, 20):
        photons = exposure_s * diamond.simulation.photons_per_s * diamond.pumping(0.5) * light
        estimate = estimate_field(freq_mhz, np.random.default_rng(SEED).poisson(photons))
        error_ut = 1e3 * estimate.field_errors_mt.max()
        print(f"simulated rig, {exposure_s:g} s a point: stated error {error_ut:.2g} µT")


def speed(data):
    sweeps = list(subsampled(data, 60))
    for _, freq_mhz, signal in sweeps:
        estimate_field(freq_mhz, signal)  # Loads the compiled code.
    start_s = time.process_time()
    for _, freq_mhz, signal in sweeps:
        estimate_field(freq_mhz, signal)
    ours_s = (time.process_time() - start_s) / len(sweeps)
    lines = [LorentzianModel(prefix=f"l{line}_") for line in range(8)]
    model, theirs_s = functools.reduce(operator.add, lines, ConstantModel()), []
    for index, freq_mhz, signal in sweeps[::20]:
        start = model.make_params(c=0)
        for line, centre in enumerate(data.centres_mhz[index]):
            for name, value in {"center": centre, "sigma": 5.6, "amplitude": 0.27}.items():
                start[f"l{line}_{name}"].value = value
        start_s = time.process_time()
        model.fit(signal, start, x=freq_mhz, max_nfev=LMFIT_EVALUATIONS)
        theirs_s.append(time.process_time() - start_s)
    print(
        f"60 points: mean {1e3 * ours_s:.2f} ms; lmfit from the answer, at its fastest "
        f"{1e3 * min(theirs_s):.0f} ms: {min(theirs_s) / ours_s:.0f}× (target 40×)"
    )


def main():
    simulated = uneven, even, hard, stressed, linear_zeeman, line_free, dwell
    parts = {part.__name__: part for part in simulated}
    parts = {"measured": lambda: measured(load_high_field()), **parts}
    parts["speed"] = lambda: speed(load_high_field())
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
