"""Redraw Figures 2 to 5 and S1 of Haim et al. (arXiv:2409.12820), with our methods beside theirs.

The paper's sizes take about twenty minutes; --reduced has smaller networks. Each trained
network is kept beside the figures, and --resume uses those again.
"""

import argparse
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from haim2024 import RIG_RANGE, load_high_field

from spinsky.models import (
    AdaptiveOdmr,
    Calibration,
    calibrate,
    estimate_field,
    load_network,
    train_network,
)
from spinsky.models.networks import paper
from spinsky.models.nv.bounds import cramer_rao

OUTPUT = Path(__file__).parent / "output"
POINTS = (600, 300, 120, 60, 30)
# Curves that need no network for each size have more points.
MORE_POINTS = (600, 300, 200, 150, 120, 100, 75, 60, 40, 30)
ADAPTIVE_POINTS = (12, 20, 30, 60, 120)
PAPER_NOISE = (0.0002, 0.001)
# The text does not define its SNR. These are the noise levels of the authors' published settings.
BY_SNR = {f"SNR {snr}": {"noise": (σ, σ)} for snr, σ in ((10, 2e-4), (4, 6e-4), (2.5, 1e-3))}
BY_WIDTH = {f"FWHM {mhz} MHz": {"fwhm_mhz": (mhz, mhz)} for mhz in (6, 10, 15)}
APART_MHZ = 10
MEAN_MISS_PER_SIGMA = np.sqrt(2 / np.pi)
# The authors' code takes a fit's confidence from its 95 % interval.
CONFIDENCE_SIGMAS = 1.96


@dataclass(frozen=True)
class Size:
    mlp: paper.Hyperparameters
    fits: int  # Spectra for estimate_field and the limit. The paper's methods are tested on 2,000.
    our_steps: int | None


FULL = Size(paper.Hyperparameters(), 200, None)
REDUCED = Size(paper.Hyperparameters(width=128), 20, 500)


def curve(error_mhz, spectra, sizes=POINTS):
    """An error for each number of points, from every k-th point of the spectra."""
    return {points: error_mhz(spectra.subsampled(600 // points)) for points in sizes}


def mae_mhz(centres_mhz, test):
    return paper.score(np.asarray(centres_mhz), test.centres_mhz).mae_mhz


def interpolating(network, test):
    def error_mhz(t):
        return mae_mhz(network.predict_interpolated(t.spectra, t.freq_mhz), t)

    return curve(error_mhz, test, MORE_POINTS)


def lorentzian(test, interpolated=False, normalised=True):
    def error_mhz(sweeps):
        if interpolated:
            sweeps = sweeps.interpolated(test.freq_mhz)
        centres, errors = paper.fit_lorentzians(sweeps.freq_mhz, sweeps.spectra)
        score = paper.score(centres, sweeps.centres_mhz, CONFIDENCE_SIGMAS * errors)
        return score.normalised_error_mhz if normalised else score.mae_mhz

    return curve(error_mhz, test, MORE_POINTS)


def estimator(test, calibration, field_range):
    def error_mhz(t):
        found = [estimate_field(t.freq_mhz, row, calibration, field_range) for row in t.spectra]
        return mae_mhz([estimate.centres_mhz for estimate in found], t)

    return curve(error_mhz, test)


def limit(test, rigs_and_fields):
    def error_mhz(t):
        bounds = [cramer_rao(t.freq_mhz, field, rig) for rig, field in rigs_and_fields]
        return MEAN_MISS_PER_SIGMA * np.mean([bound.centre_errors_mhz for bound in bounds])

    return curve(error_mhz, test)


def physics_curves(count, fwhm_mhz=(10, 10), noise=PAPER_NOISE):
    """estimate_field and the limit, on the paper's protocol with a real diamond's centres."""
    test = paper.synthetic_spectra(
        count, seed=3, physics="hamiltonian", fwhm_mhz=fwhm_mhz, noise=noise
    )
    rigs = [Calibration((0.01,) * 8, fwhm_mhz[0] / 2, σ) for σ in np.linspace(*noise, count)]
    fields_mt = paper.PAPER_RANGE.sample(count, 3)
    return {
        "estimate_field": estimator(test, rigs[count // 2], paper.PAPER_RANGE),
        "Cramér-Rao limit": limit(test, list(zip(rigs, fields_mt, strict=True))),
    }


def adaptive(test, calibration):
    """Each search chooses among a spectrum's 600 recorded points, none twice."""
    found = {points: [] for points in ADAPTIVE_POINTS}
    for signal in test.spectra:
        search = AdaptiveOdmr(test.freq_mhz, calibration, RIG_RANGE, repeat=False, seed=0)
        for used in range(1, max(ADAPTIVE_POINTS) + 1):
            freq_mhz = search.suggest()
            search.ingest(freq_mhz, signal[abs(test.freq_mhz - freq_mhz).argmin()])
            if used in found:
                found[used].append(search.estimate().centres_mhz)
    return {points: mae_mhz(centres, test) for points, centres in found.items()}


def varied(apart_mhz=0, **variation):
    spectra = paper.synthetic_spectra(18_000, seed=0, **variation).separated(apart_mhz)
    return spectra[:10_000], spectra[10_000:12_000]


class Experiments:
    """The paper's sets, and the networks trained on them."""

    def __init__(self, size, resume):
        self.size, self.folder = size, OUTPUT / f"haim2024_networks_{size.mlp.width}"
        self.folder.mkdir(parents=True, exist_ok=True)
        for path in [] if resume else self.folder.glob("*.safetensors"):
            path.unlink()
        spectra = paper.synthetic_spectra(14_000, seed=0)
        self.test = spectra[12_000:]
        data = load_high_field()
        real = paper.LabelledSpectra(data.freq_mhz, data.signals, data.centres_mhz)
        self.real_training, self.real_test = real[::2], real[1::2]
        mixed = paper.synthetic_spectra(1000, data.freq_mhz, seed=1) + self.real_training
        self.sets = {
            "usual": lambda: (spectra[:10_000], spectra[10_000:12_000]),
            "small": lambda: (spectra[:1000], spectra[10_000:10_200]),
            "mixed": lambda: (mixed, self.real_test),
            "apart": partial(varied, APART_MHZ),
            "widths": partial(varied, fwhm_mhz=(5, 16)),
            "snr4": partial(varied, **BY_SNR["SNR 4"]),
        }

    def kept(self, name, train):
        if not (path := self.folder / f"{name}.safetensors").exists():
            train().save(path)
        return load_network(path)

    def trained(self, name, points=600):
        def train():
            sets = [part.subsampled(600 // points) for part in self.sets[name]()]
            return paper.train_paper_network(*sets, self.size.mlp, 0)

        return self.kept(f"{name}_{points}", train)

    def one_per_size(self, name, test):
        return curve(
            lambda t: mae_mhz(self.trained(name, len(t.freq_mhz)).predict(t.spectra), t), test
        )

    def figures_2_and_s1(self):
        physics = physics_curves(self.size.fits)
        apart = self.test.separated(APART_MHZ)
        fits = {
            "subsampled": lorentzian(self.test),
            "interpolated": lorentzian(self.test, interpolated=True),
            "interpolated, lines apart": lorentzian(apart, interpolated=True),
        }
        some = [self.trained("usual", points) for points in (600, 60)]
        mlps = {
            "one per size": self.one_per_size("usual", self.test),
            "interpolated": interpolating(self.trained("usual"), self.test),
            "interpolated, lines apart": interpolating(self.trained("apart"), apart),
            "hybrid of 600 and 60": curve(
                lambda t: mae_mhz(paper.predict_hybrid(some, t.spectra, t.freq_mhz), t), self.test
            ),
        }
        direct = {"paper's MLP": mlps["one per size"], "Lorentzian fit": fits["subsampled"]}
        drawn_on = {"paper's MLP": mlps["interpolated"], "Lorentzian fit": fits["interpolated"]}
        figure_2 = {
            "(a) Simulated, one network per size": direct | physics,
            "(b) Simulated, interpolated to 600 points": drawn_on | physics,
            "(c) Measured": self.measured(),
        }
        return figure_2, {"(a) Lorentzian fit, simulated": fits, "(b) MLP, simulated": mlps}

    def measured(self):
        test = self.real_test
        rig = calibrate(test.freq_mhz, self.real_training.spectra)
        fields_mt = [estimate_field(test.freq_mhz, row).field_mt for row in test.spectra]

        def ours(t):
            train = partial(train_network, t.freq_mhz, RIG_RANGE, 0, steps=self.size.our_steps)
            return mae_mhz(self.kept(f"ours_{len(t.freq_mhz)}", train).predict(t.spectra), t)

        return {
            "paper's MLP": self.one_per_size("mixed", test),
            "Lorentzian fit": lorentzian(test),
            "estimate_field": estimator(test, rig, RIG_RANGE),
            "Cramér-Rao limit": limit(test, [(rig, field) for field in fields_mt]),
            "train_network": curve(ours, test),
            "AdaptiveOdmr": adaptive(test, rig),
        }

    def figure_3(self):
        sets = {
            "10,000 simulated": "usual",
            "1,000 simulated": "small",
            f"1,000 simulated + {len(self.real_training)} measured": "mixed",
        }
        errors = {name: self.trained(key).validation_mae_mhz for name, key in sets.items()}
        return {"Validation error": {name: dict(enumerate(e, 1)) for name, e in errors.items()}}

    def figure_4(self):
        panels = {
            "(a) Trained at FWHM 10 MHz": (self.trained("usual"), BY_WIDTH),
            "(b) Trained at FWHM 5-16 MHz": (self.trained("widths"), BY_WIDTH),
            "(c) Trained at SNR 4": (self.trained("snr4"), BY_SNR),
            "(d) Trained at SNR 2.5-10": (self.trained("usual"), BY_SNR),
        }
        return {
            f"{title}, simulated": {
                name: interpolating(network, paper.synthetic_spectra(100, seed=2, **variation))
                for name, variation in tests.items()
            }
            for title, (network, tests) in panels.items()
        }

    def figure_5(self):
        count, panels = min(self.size.fits, 100), {}
        for name, variation in (BY_WIDTH | BY_SNR).items():
            test = paper.synthetic_spectra(count, seed=2, **variation)
            fit = {"Lorentzian fit, not normalised": lorentzian(test, normalised=False)}
            panels[f"{name}, simulated"] = fit | physics_curves(count, **variation)
        return panels


def draw(number, panels):
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = len(panels) // columns
    figure, axes = plt.subplots(
        rows, columns, figsize=(1 + 4.5 * columns, 4.2 * rows), sharey=True, layout="constrained"
    )
    against_epochs = number == "3"
    for plot, (title, curves) in zip(np.ravel(axes), panels.items(), strict=True):
        for name, errors in curves.items():
            style = "-" if against_epochs else "k--" if "limit" in name else "o-"
            plot.plot(list(errors), list(errors.values()), style, label=name)
        plot.set(title=title, xlabel="epoch", ylabel="error (MHz)", yscale="log")
        plot.yaxis.set_major_formatter("{x:g}")
        if not against_epochs:
            ticks = sorted(set().union(*curves.values()) - {75, 100, 150, 200, 40})
            plot.set(xlabel="points", xscale="log", xticks=ticks, xticklabels=ticks)
            plot.set_xticks([], minor=True)
        plot.grid(alpha=0.3, which="both")
        plot.legend(fontsize="small")
    figure.suptitle(f"After Figure {number} of Haim et al.")
    figure.savefig(OUTPUT / f"haim2024_figure_{number}.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reduced", action="store_true", help=str(REDUCED))
    parser.add_argument("--resume", action="store_true", help="use the networks of the last run")
    given = parser.parse_args()
    experiments = Experiments(REDUCED if given.reduced else FULL, given.resume)
    figures = {"3": experiments.figure_3(), "4": experiments.figure_4()}
    figures |= zip(("2", "S1"), experiments.figures_2_and_s1(), strict=True)
    figures["5"] = experiments.figure_5()
    (OUTPUT / "haim2024_figures.json").write_text(json.dumps(figures, indent=1))
    for number, panels in figures.items():
        draw(number, panels)
    for title, curves in figures["2"].items():
        print(f"{title}: MHz by number of points")
        for name, errors in curves.items():
            print(f"  {name:18}", *(f"{points}: {mhz:.2f}" for points, mhz in errors.items()))
    print(f"figures and their numbers are in {OUTPUT}")


if __name__ == "__main__":
    main()
