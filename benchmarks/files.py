"""How right and how fast `fit_spectrum` and `spinsky fit` are.

Run with SPINSKY_DATA set to include other labs' files. Name parts to run only those.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from haim2024 import load_high_field
from lmfit.models import ConstantModel, LorentzianModel
from rig_spectra import SCENES, alterations, has_lines, rig_sweep

from spinsky.lab.file_analysis.analyse import Options, analyse, read
from spinsky.lab.file_analysis.spectra import averaged
from spinsky.models import fit_spectrum
from spinsky.models.nv.hamiltonian import centres_mhz
from spinsky.models.nv.sweeps import analyse_raster

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import real_files
from support.awkward_lines import AWKWARD, awkward_case, is_right
from support.free_lines import random_case, resonance
from support.line_free import TROUBLES, line_free

CASES, TRACES_OF_A_KIND, SPECTRA_OF_A_KIND = 200, 100, 40
FIRST_SEED = 10_000  # The tests use seeds from 0.
LINES_MHZ = centres_mhz([1.1, 3.6, 8.8])
LISTED = {pattern: (centres, 1) for pattern, (centres, _) in real_files.SPECTRA.items()}
LISTED |= {f"misread/{name}": each for name, each in real_files.MISREAD.items()}


def report(name, target, measured):
    print(f"{name:62} {target:>12}   {measured}", flush=True)


def cpu_s(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def answer(path):
    try:
        return analyse(read(path, Options()), Options()).to_dict()
    except ValueError as error:
        return {"ok": False, "reason": str(error)}


def pulls_of(fit, case):
    return (fit.centres_mhz - case.centres_mhz) / fit.centre_errors_mhz


def traces():
    seeds, total = range(FIRST_SEED, FIRST_SEED + TRACES_OF_A_KIND), 0
    for trouble in TROUBLES:
        passed = sum(fit_spectrum(*line_free(trouble, seed)).ok for seed in seeds)
        report(f"  {trouble}", "", f"{passed} of {len(seeds)}")
        total += passed
    report("Line-free traces that are ok", "< 0.5 %", f"{total / len(seeds) / len(TROUBLES):.2%}")


def awkward():
    seeds, totals = range(FIRST_SEED, FIRST_SEED + SPECTRA_OF_A_KIND), np.zeros(2)
    for kind in AWKWARD:
        cases = [awkward_case(kind, seed) for seed in seeds]
        fits = [(fit_spectrum(case.freq_mhz, case.signal), case) for case in cases]
        right = [pulls_of(fit, case) for fit, case in fits if fit.ok and is_right(fit, case)]
        wrong = sum(fit.ok for fit, _ in fits) - len(right)
        covered = np.mean(np.abs(np.concatenate(right)) < 1)
        counts = f"{len(right)} right and {wrong} wrong of {len(seeds)}"
        report(f"  {kind}", "", f"{counts}; 1σ covers {covered:.0%}")
        totals += len(right), wrong
    right, wrong = totals / len(seeds) / len(AWKWARD)
    report("Awkward spectra that are right", "≥ 90 %", f"{right:.1%}")
    report("  wrong yet ok", "≤ 1 %", f"{wrong:.1%}")


def rigs():
    lines, fields, pulls = Counter(), Counter(), []
    for scene in SCENES:
        for seed in range(FIRST_SEED, FIRST_SEED + SPECTRA_OF_A_KIND):
            sweep = rig_sweep(scene, seed)
            found = analyse_raster(sweep.freq_mhz, sweep.signal)
            fit, true_mhz = found.lines, np.sort(sweep.centres_mhz)
            lines[outcome(fit.ok, fit.ok and has_lines(fit, sweep))] += 1
            miss_mt = abs(found.magnitude_mt - sweep.magnitude_mt)
            fields[outcome(found.ok, miss_mt < max(5 * found.magnitude_error_mt, 0.03))] += 1
            if fit.ok and len(fit.centres_mhz) == len(true_mhz):
                pulls.extend((fit.centres_mhz - true_mhz) / fit.centre_errors_mhz)
    report("Simulated rigs: lines", "≥ 90 %, ≤ 1 %", dict(lines))
    report("  centres within their 1σ", "68 %", f"{np.mean(np.abs(pulls) < 1):.0%}")
    report("  |B|, which two scenes of five fix", "", dict(fields))


def outcome(ok, right):
    return "refused" if not ok else "right" if right else "wrong yet ok"


def altered(data):
    rng, outcomes = np.random.default_rng(FIRST_SEED), Counter()
    for pattern, (centres, slack_mhz) in LISTED.items():
        if centres:
            spectrum = averaged(read(*data.glob(pattern), Options()))
            plain = fit_spectrum(*spectrum, len(centres))
            size = np.median(plain.fwhm_mhz), np.abs(plain.amplitudes).min()
            for changed in alterations(rng, *spectrum, centres, *size):
                fit = fit_spectrum(*changed)
                outcomes[
                    outcome(fit.ok, real_files.has_centres(vars(fit), centres, slack_mhz))
                ] += 1
    report("Other labs' spectra, altered", "", dict(outcomes))


def synthetic():
    for label, first, depths in (("5-60", 0, (5, 60)), ("5", CASES, (5, 5.001))):
        right, pulls = 0, []
        for seed in range(CASES):
            case = random_case(FIRST_SEED + first + seed, depths)
            fit = fit_spectrum(case.freq_mhz, case.signal)
            if len(fit.centres_mhz) * fit.ok == len(case.centres_mhz):
                right += 1
                pulls.extend(pulls_of(fit, case) if fit.ok else [])
        report(f"Right count, 0-8 lines, depth/noise {label}", "≥ 98 %", f"{right / CASES:.1%}")
        report("  centres within their 1σ", "68 %", f"{np.mean(np.abs(pulls) < 1):.0%}")


def eight_lines(points):
    freq_mhz = np.linspace(2530, 3250, points)
    lines = sum(resonance(freq_mhz, centre, 11, kind="peaks") for centre in LINES_MHZ)
    return freq_mhz, 25 * lines + np.random.default_rng(0).normal(size=points)


def built_in_lorentzians(freq_mhz, signal):
    """A sum of lmfit's own models, told the count and started at the answer."""
    model, start = ConstantModel(), {"c": 0}
    for index, centre in enumerate(LINES_MHZ):
        model += LorentzianModel(prefix=f"l{index}_")
        start |= {f"l{index}_center": centre, f"l{index}_sigma": 5.5, f"l{index}_amplitude": 430}
    return model.fit(signal, x=freq_mhz, **start)


def speed(folder):
    for points in (600, 6000, 60_000):
        path, spectrum = folder / f"{points}.csv", eight_lines(points)
        np.savetxt(path, np.transpose(spectrum), delimiter=",")
        answer(path)
        whole = cpu_s(partial(answer, path))
        ours = min(cpu_s(partial(fit_spectrum, *spectrum)) for _ in range(2))
        report(f"{points} points: fit_spectrum", "", f"{ours:.3f} s")
        if points == 600:
            peer = min(cpu_s(partial(built_in_lorentzians, *spectrum)) for _ in range(3))
            report("  against lmfit started at the answer", "", f"{peer / ours:.1f}× as fast")
        report("  the file read and fitted, with its field", "", f"{whole:.3f} s")
        before = sum(os.times()[2:4])
        command = [sys.executable, "-P", "-m", "spinsky", "fit", path]
        subprocess.run(command, check=True, capture_output=True)
        report("  `spinsky fit` in all", "", f"{sum(os.times()[2:4]) - before:.1f} s")


def real(data):
    outcomes = {"right": [], "wrong yet ok": [], "refused": []}
    for pattern, (listed_mhz, slack_mhz) in LISTED.items():
        found = answer(*data.glob(pattern))
        if real_files.has_centres(found, listed_mhz, slack_mhz):
            outcomes["right"].append(pattern)
        else:
            outcomes["wrong yet ok" if found["ok"] else "refused"].append(pattern)
    for (kind, names), target in zip(outcomes.items(), ("≥ 90 %", "≤ 1 %", ""), strict=True):
        which = "" if kind == "right" else " ".join(names)
        report(f"Other labs' spectra: {kind}", target, f"{len(names)} of {len(LISTED)} {which}")
    causes = real_files.REFUSED.items()
    refused = sum(cause in answer(*data.glob(pattern))["reason"] for pattern, cause in causes)
    report("Files refused with their cause", "all", f"{refused} of {len(causes)}")


def haim(data):
    published = load_high_field()
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "freq.npy"), published.freq_mhz)
        np.save(Path(folder, "spectra.npy"), published.signals)
        found = answer(Path(folder, "spectra.npy"))["spectra"]
    found += [answer(data / name) for name in real_files.HAIM_SINGLE]
    theirs_mt = [*published.magnitudes_mt, *real_files.HAIM_SINGLE.values()]
    misses_mt = np.abs(np.array([each.get("magnitude_mt", np.inf) for each in found]) - theirs_mt)
    right = f"{np.sum(misses_mt < 0.02)} of {len(found)}, worst {misses_mt.max():.4f} mT"
    report("|B| against Haim et al.", "0.02 mT", right)
    fits = [fit_spectrum(published.freq_mhz, each, 8, "lorentzian") for each in published.signals]
    error_mhz = np.abs([fit.centres_mhz for fit in fits] - published.centres_mhz).mean()
    report("Eight Lorentzians against their centres", "", f"MAE {error_mhz:.3f} MHz")


def main():
    parts = sys.argv[1:] or ["speed", "real", "synthetic", "traces", "awkward", "rigs"]
    if "speed" in parts:
        with tempfile.TemporaryDirectory() as folder:
            speed(Path(folder))
    if "real" in parts and (data := os.environ.get("SPINSKY_DATA")):
        real(Path(data))
        altered(Path(data))
        haim(Path(data))
    for part in (synthetic, traces, awkward, rigs):
        if part.__name__ in parts:
            part()


if __name__ == "__main__":
    main()
