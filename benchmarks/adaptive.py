"""Adaptive ODMR on measured spectra, on simulated fields, and against a uniform sweep.

python benchmarks/adaptive.py [measured] [even] [uneven] [stale] [drifting] [moving]
                              [moving_rasters] [few]
"""

import contextlib
import sys
import time
from dataclasses import replace

import numpy as np
from diamonds import DEPTH, direction, uneven_diamond
from estimator import subsampled
from few_lines import CASES
from haim2024 import RIG_RANGE, load_high_field

from spinsky.models import AdaptiveOdmr, FieldRange, calibrate, estimate_field
from spinsky.models.nv.adaptive import error_ut
from spinsky.models.nv.hamiltonian import resonances_mhz
from spinsky.models.nv.motion import MOVED
from spinsky.models.nv.spectra import sum_of_lines
from spinsky.models.nv.sweeps import analyse_raster

ANY_DIRECTION = FieldRange((3, 12))
SEEDS = 4
UNIFORM_POINTS = (20, 30, 40, 60, 100, 150, 200, 300)
FREQ_MHZ = np.linspace(2530, 3250, 600)
WRONG_MHZ = 3.0


def drive(search, signal_at, marks, seconds=None):
    """The estimates after each number of points in `marks`."""
    estimates = []
    for count in range(1, max(marks) + 1):
        began = time.process_time()
        freq_mhz = search.suggest()
        chosen = time.process_time()
        signal = signal_at(freq_mhz)
        measured = time.process_time()
        search.ingest(freq_mhz, signal)
        if seconds is not None:
            seconds.append((chosen - began, time.process_time() - measured))
        if count in marks:
            estimates.append(search.estimate())
    return estimates


def replayed(data, calibrations, field_range, marks, seconds):
    """MAE, its standard error and the share ok at each mark, choosing among the recorded points."""
    errors, oks = [], []
    for seed in range(SEEDS * len(data.signals)):
        index = seed % len(data.signals)
        known = calibrations[data.series[index]], field_range
        search = AdaptiveOdmr(data.freq_mhz, *known, repeat=False, seed=seed)
        recorded = dict(zip(data.freq_mhz, data.signals[index], strict=True))
        estimates = drive(search, recorded.pop, marks, seconds)
        errors.append([np.abs(e.centres_mhz - data.centres_mhz[index]).mean() for e in estimates])
        oks.append([estimate.ok for estimate in estimates])
    doubts = np.std(errors, axis=0) / len(errors) ** 0.5
    return np.mean(errors, axis=0), doubts, np.mean(oks, axis=0)


def uniform_mae(data, calibrations, field_range, points):
    errors = []
    for index, freq_mhz, signal in subsampled(data, points):
        estimate = estimate_field(freq_mhz, signal, calibrations[data.series[index]], field_range)
        errors.append(np.abs(estimate.centres_mhz - data.centres_mhz[index]).mean())
    return np.mean(errors)


def measured():
    data = load_high_field()
    # Each series is scored with a calibration from six spectra of the other series.
    calibrations = {
        name: calibrate(data.freq_mhz, data.signals[data.series != name][::6][:6])
        for name in set(data.series)
    }
    cases = {
        "the rig's range": (RIG_RANGE, {12: 0.38, 20: 0.23}),
        "any direction": (ANY_DIRECTION, {20: "-", 40: 0.25}),
    }
    for label, (field_range, targets) in cases.items():
        seconds = []
        scores = replayed(data, calibrations, field_range, list(targets), seconds)
        uniform = [uniform_mae(data, calibrations, field_range, n) for n in UNIFORM_POINTS]
        for (points, target), mae, doubt, ok in zip(targets.items(), *scores, strict=True):
            needed = np.exp(np.interp(-np.log(mae), -np.log(uniform), np.log(UNIFORM_POINTS)))
            print(
                f"measured, {label}, {points} points: MAE {mae:.3f} ± {doubt:.3f} MHz ({target}), "
                f"{ok:.0%} ok; "
                f"a uniform sweep needs {needed:.0f} points, {needed / points:.1f}× (3×)"
            )
        print(
            "  uniform:", *(f"{n}: {x:.3f}" for n, x in zip(UNIFORM_POINTS, uniform, strict=True))
        )
        choosing, both = 1e3 * np.median(seconds, axis=0)[0], 1e3 * np.sum(seconds, axis=1)
        print(
            f"  choosing a point: median {choosing:.2f} ms (1); with ingesting it "
            f"{np.median(both):.2f} ms, 99th percentile {np.percentile(both, 99):.1f} ms"
        )


def diamond(field_mt, rng, depth=0.02, d_mhz=2870.0, hwhm_mhz=5.0, level=1.0, noise=0.001):
    """Noisy dips whose depths and widths differ between the axes, and their centres."""
    lines = resonances_mhz(field_mt, d_mhz).ravel()
    axes = np.repeat(rng.permutation([1.0, -1.0, 0.4, -0.4]), 2)
    shape = depth * (1 + 0.2 * axes), hwhm_mhz * (1 + 0.05 * axes), 0.7

    def signal_at(freq_mhz):
        return rng.normal(level - sum_of_lines(freq_mhz, lines, *shape), noise)

    return signal_at, np.sort(lines)


def calibrated_on_six(rng):
    spectra = [diamond(field, rng)[0](FREQ_MHZ) for field in FieldRange((6, 11)).sample(6, rng)]
    return calibrate(FREQ_MHZ, spectra)


def simulated(label, count, points, calibrated=True, field_range=ANY_DIRECTION, **change):
    rng = np.random.default_rng(0)
    calibration = calibrated_on_six(rng)
    calibration = calibration if calibrated else None
    errors, claimed, oks = [], [], []
    for seed, field_mt in enumerate(ANY_DIRECTION.sample(count, rng)):
        signal_at, centres_mhz = diamond(field_mt, rng, **change)
        search = AdaptiveOdmr(FREQ_MHZ, calibration, field_range, seed=seed)
        (estimate,) = drive(search, signal_at, [points])
        errors.append(np.abs(estimate.centres_mhz - centres_mhz))
        claimed.append(estimate.centre_errors_mhz)
        oks.append(estimate.ok)
    errors, claimed = np.array(errors)[oks], np.array(claimed)[oks]
    line = f"simulated, {label}, {points} points: {sum(oks)} of {count} ok"
    if any(oks):
        line += (
            f", {np.sum(errors.max(axis=1) > WRONG_MHZ)} of them {WRONG_MHZ:g} MHz out (0.5 %), "
            f"MAE {errors.mean():.3f} MHz, 1σ covers {np.mean(errors < claimed):.1%} (63-73)"
        )
    print(line, flush=True)


def even():
    simulated("calibrated", 400, 40)
    simulated("no calibration, no range", 100, 80, calibrated=False, field_range=None)
    simulated("nearly all outside the stated range", 100, 40, field_range=RIG_RANGE)
    simulated("contrast doubled since the calibration", 50, 80, depth=0.04)
    simulated("D 4 MHz lower since the calibration", 50, 80, d_mhz=2866.0)
    simulated("noise alone", 20, 80, depth=0.0)


def pulls_line(pulls, count):
    """Of the results that are ok, each with its misses over its errors."""
    pulls = np.abs(pulls)
    if not len(pulls):
        return f"0 of {count} ok"
    return (
        f"{len(pulls)} of {count} ok, {np.sum(pulls.max(axis=1) > 5)} over 5σ out, "
        f"1σ covers {np.mean(pulls < 1):.1%} (63-73)"
    )


def uneven(count=60):
    """Each diamond is calibrated on three spectra in fields up to 0.5 mT from the one measured."""
    for calibrated, depth_to_noise, points in ((True, 20, 50), (True, 200, 50), (False, 20, 120)):
        pulls, strain_pulls = [], []
        for seed in range(count):
            rng = np.random.default_rng(seed)
            true, noise = uneven_diamond(rng), DEPTH / depth_to_noise
            calibration = None
            if calibrated:
                others = (true.field_mt + 0.5 * direction(rng) for _ in range(3))
                spectra = [replace(true, field_mt=each).spectrum(FREQ_MHZ) for each in others]
                with contextlib.suppress(ValueError):
                    calibration = calibrate(FREQ_MHZ, rng.normal(spectra, noise))
            search = AdaptiveOdmr(FREQ_MHZ, calibration, seed=seed)

            def signal_at(freq_mhz, true=true, rng=rng, noise=noise):
                return rng.normal(true.spectrum(np.atleast_1d(freq_mhz)), noise)

            (found,) = drive(search, signal_at, [points])
            if found.ok:
                pulls.append((found.field_mt - np.sort(abs(true.field_mt))) / found.field_errors_mt)
                by_splitting = np.argsort(-np.diff(true.lines_mhz())[:, 0])
                strain_mhz = (true.d_mhz - true.d_mhz.mean())[by_splitting]
                strain_pulls.append((found.strain_mhz - strain_mhz) / found.strain_errors_mhz)
        print(
            f"uneven, {'calibrated' if calibrated else 'no calibration'}, depth {depth_to_noise} "
            f"times the noise, {points} points: field {pulls_line(pulls, count)}; "
            f"strain 1σ covers {np.mean(np.abs(strain_pulls) < 1):.1%}",
            flush=True,
        )


def stale(count=30, marks=(12, 16, 20, 24, 32, 40)):
    """Every early answer is looked at, as a plan with an easy target would."""
    changes = {
        "contrast doubled": {"depth": 0.04},
        "contrast halved": {"depth": 0.01},
        "width doubled": {"hwhm_mhz": 10.0},
        "width halved": {"hwhm_mhz": 2.5},
        "light 0.5 % dimmer": {"level": 0.995},
        "D 8 MHz lower": {"d_mhz": 2862.0},
    }
    calibration = calibrated_on_six(np.random.default_rng(0))
    for label, change in changes.items():
        rng, oks, wrong = np.random.default_rng(1), 0, 0
        for seed, field_mt in enumerate(ANY_DIRECTION.sample(count, rng)):
            signal_at, centres_mhz = diamond(field_mt, rng, **change)
            search = AdaptiveOdmr(FREQ_MHZ, calibration, ANY_DIRECTION, seed=seed)
            found = [each for each in drive(search, signal_at, marks) if each.ok]
            misses = [
                (abs(each.centres_mhz - centres_mhz), each.centre_errors_mhz) for each in found
            ]
            oks += bool(found)
            wrong += any(np.any(miss > np.maximum(WRONG_MHZ, 5 * error)) for miss, error in misses)
        print(f"stale, {label}: of {count}, {oks} ok within {max(marks)} points, {wrong} wrong")


def drifting(count=60, marks=(12, 16, 24)):
    """No lines, but light that wanders by about their depth, in time or else with frequency."""
    calibration, oks = calibrated_on_six(rng := np.random.default_rng(0)), 0
    for seed in range(count):
        walk = np.cumsum(rng.normal(0, 0.004 if seed % 2 else 0.001, len(FREQ_MHZ)))
        light = 1 - np.abs(walk) + rng.normal(0, 0.001, len(walk))
        in_time, by_frequency = iter(light), dict(zip(FREQ_MHZ, light, strict=True))
        signal_at = (lambda _, in_time=in_time: next(in_time)) if seed % 2 else by_frequency.get
        search = AdaptiveOdmr(FREQ_MHZ, calibration, ANY_DIRECTION, seed=seed)
        oks += any(each.ok for each in drive(search, signal_at, marks))
        oks += estimate_field(FREQ_MHZ[::20], light[::20], calibration).ok
    print(f"calibrated, with drift and no lines: {oks} of {count} searches and as many sweeps ok")


COURSES = {
    "a step half way": lambda share: share > 0.5,
    "a step at four fifths": lambda share: share > 0.8,
    "a ramp": lambda share: share,
}


def moved(calibration, seed, course, field_mt, d_mhz, sweeps):
    """One search of 60 points, or a raster, and its misses of the last field and D in σ."""
    rng = np.random.default_rng(seed)
    first_mt, change_mt = ANY_DIRECTION.sample(1, rng)[0], field_mt * direction(rng)

    def signal_at(freq_mhz, share):
        state = first_mt + course(share) * change_mt, np.random.default_rng(seed)
        signal_at = diamond(*state, d_mhz=2870 + course(share) * d_mhz, noise=0)[0]
        return rng.normal(signal_at(freq_mhz), 0.001)

    if sweeps:
        signs = np.repeat((-1) ** np.arange(sweeps), 200)
        freq_mhz = np.concatenate([FREQ_MHZ[::3][::sign] for sign in signs[::200]])
        parts = enumerate(np.split(freq_mhz, 40))
        signal = np.concatenate([signal_at(part, index / 39) for index, part in parts])
        found = analyse_raster(freq_mhz, signal, signs)
    else:
        search, shares = AdaptiveOdmr(FREQ_MHZ, calibration, seed=seed), iter(np.linspace(0, 1, 60))
        (found,) = drive(search, lambda freq_mhz: signal_at(freq_mhz, next(shares)), [60])
    misses = np.r_[found.field_mt - np.sort(abs(first_mt + change_mt)), found.d_mhz - 2870 - d_mhz]
    return found, np.abs(misses / np.r_[found.field_errors_mt, found.d_error_mhz]).max()


def moving(count=15, sweeps=0):
    """An answer is wrong if it is ok, and over 5σ from the last field or D."""
    calibration = calibrated_on_six(np.random.default_rng(0))
    sizes = {f"{mt} mT": (mt, 0) for mt in (0.02, 0.05, 0.1, 0.5)} | {"20 K": (0, -1.5)}
    cases = [("nothing", COURSES["a ramp"], (0, 0), 10 * count)]
    cases += [
        (f"{k}, {name}", c, s, count) for k, c in COURSES.items() for name, s in sizes.items()
    ]
    for label, course, size, runs in cases:
        runs = [moved(calibration, seed, course, *size, sweeps) for seed in range(runs)]
        oks = [sigmas for found, sigmas in runs if found.ok]
        print(
            f"{label}: of {len(runs)}, {sum(MOVED in found.reason for found, _ in runs)} refused "
            f"as moving, {len(oks)} ok, {sum(each > 5 for each in oks)} wrong; "
            f"worst {max(oks, default=0):.1f}σ",
            flush=True,
        )


def moving_rasters():
    moving(6, sweeps=4)


def few(count=10, target_ut=3, most_points=1500):
    """One or two lines, and derivatives, with nothing known and to a target, as the plan does."""
    for label, make in CASES.items():
        pulls, used = [], []
        for seed in range(count):
            rng = np.random.default_rng(seed)
            case, points = make(rng), 0
            search = AdaptiveOdmr(case.freq_mhz, seed=seed)
            while points < most_points:
                end = points + max(4, points // 12)
                while points < end:
                    freq_mhz = search.suggest_several(end - points)
                    search.ingest(freq_mhz, case.signal(rng, freq_mhz))
                    points += len(freq_mhz)
                if search.has_leader() and error_ut(found := search.estimate()) <= target_ut:
                    pulls.append(case.pulls(found if found.ok else found.lines, found.axis))
                    used.append(points)
                    break
        print(
            f"{label}: {pulls_line(pulls, count)}; median {np.median(used):.0f} points", flush=True
        )


def main():
    every = measured, even, uneven, stale, drifting, moving, moving_rasters, few
    parts = {part.__name__: part for part in every}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
