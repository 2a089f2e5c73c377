"""The OPM against its targets: the paper's Table 2, nulling, the noise chain, real data, speed."""

import io
import os
import sys
import tempfile
import time
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
from bluesky import RunEngine
from bluesky import plan_stubs as bps

import spinsky
from spinsky.devices.sim.bench import SimulatedBench
from spinsky.devices.sim.opm import OpmSimulation, simulate_opm
from spinsky.models.opm import Cell, fit_hanle_1d, fit_slope, noise_floor
from spinsky.models.opm.scope import analyse_record
from spinsky.plans import characterise, noise_record, null_field

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.dawson2023 import RESULTS, SETTINGS
from support.opm import NARROW_CELL, logged_noise_pt, moku_sweep, noise_of, tone_nt

NULLING_TRIALS = 300
ENGINE = RunEngine(call_returns_result=True)


def show(name, measured, target):
    print(f"{name:62}{measured:>22}   target {target}")


@contextmanager
def simulated(seed, **truth):
    with closing(SimulatedBench()) as bench:
        opm, head = simulate_opm(bench, OpmSimulation(**truth), seed)
        yield opm, head
        opm.shut_down()


def timed(opm, plan):
    """The plan's result and the laboratory time that it took."""
    start_s = opm.clock.now_s()
    return ENGINE(plan).plan_result, opm.clock.now_s() - start_s


def table_2():
    measured = []
    with simulated(0) as (opm, _):
        parameters = (opm.temperature_c, opm.power_mw, opm.detuning_ghz, opm.a_mod, opm.f_mod)
        for row in SETTINGS:
            ENGINE(bps.mv(*(each for pair in zip(parameters, row, strict=True) for each in pair)))
            measured.append(ENGINE(characterise(opm, 60)).plan_result)
    for name, results in (
        ("model", [Cell().steady_state(*row) for row in SETTINGS]),
        ("whole chain", measured),
    ):
        values = [(each.slope_mv_per_nt, each.ft_per_rthz, each.hwhm_nt) for each in results]
        errors = 100 * np.median(abs(np.divide(values, RESULTS) - 1), axis=0)
        show(
            f"Table 2, {name}: median error of C1, C2, Γ",
            "{:.1f}, {:.1f}, {:.1f} %".format(*errors),
            "20, 15, 8 %",
        )


def nulling():
    """Random lasers and temperatures from the paper's box, and up to 3Γ on each axis at once."""
    rng, errors, times_s = np.random.default_rng(1), [], []
    while len(errors) < NULLING_TRIALS:
        celsius, power_mw, detuning_ghz = rng.uniform([115, 0.5, -20], [140, 6, 20])
        true = Cell().steady_state(celsius, power_mw, detuning_ghz)
        if Cell().vapour(celsius, power_mw, detuning_ghz).peak_v < 0.0105:
            continue
        truth = {"temperature_c": celsius, "power_mw": power_mw, "detuning_ghz": detuning_ghz}
        residual_nt = tuple(true.hwhm_nt * rng.uniform(-3, 3, 3))
        with simulated(len(errors), residual_nt=residual_nt, **truth) as (opm, head):
            ENGINE(bps.mv(opm.temperature_c, celsius))
            _, full_s = timed(opm, null_field(opm))
            errors.append(abs(opm.coils.field() - head.null_nt()).max() / true.hwhm_nt)
            head.residual_nt += 0.05 * true.hwhm_nt * rng.standard_normal(3)
            _, again_s = timed(opm, null_field(opm, renull=True))
            times_s.append((full_s, again_s, again_s / full_s))
    share = 100 * np.mean(np.less(errors, 0.01))
    show(f"Nulled to 1 % of Γ, of {NULLING_TRIALS}", f"{share:.1f} %", "99 %")
    show("  error in Γ: median, worst", f"{np.median(errors):.2%}, {max(errors):.2%}", "1 %")
    full_s, again_s, ratio = np.median(times_s, axis=0)
    show("  laboratory time: full, re-null", f"{full_s:.2f} s, {again_s:.2f} s", "-")
    show("  their ratio: median, worst", f"{ratio:.3f}, {np.max(times_s, axis=0)[2]:.3f}", "0.2")


def noise_chain():
    tone = (17.0, 0.01)
    for name, cell, f_mod in (("default", Cell(), 1.0), ("narrow", NARROW_CELL, 3.0)):
        loud = replace(cell, field_noise_ft_per_rthz=600.0)
        true = loud.steady_state(120, 5, 8, 0.5, f_mod)
        with simulated(2, cell=loud, tones=[tone], residual_nt=(5, -9, 7), drift_nt=0) as (opm, _):
            opm.hwhm_nt = true.hwhm_nt
            ENGINE(bps.mv(opm.f_mod, f_mod))
            result, record = noise_of(ENGINE, noise_record(opm, 1200))
        error = result.ft_per_rthz / true.ft_per_rthz - 1
        show(f"Injected noise, {name} cell ({result.bandwidth_hz:.0f} Hz)", f"{error:+.2%}", "3 %")
        show("  test tone", f"{tone_nt(result, record, tone[0]) / tone[1] - 1:+.2%}", "2 %")


def real_sweep():
    field_nt, transmission, demodulated = moku_sweep(Path(os.environ["SPINSKY_DATA"]))
    fwhm_nt = 2 * fit_hanle_1d(field_nt, transmission).hwhm_nt
    slope = fit_slope(field_nt, demodulated).slope_mv_per_nt
    show("Real sweep: FWHM (authors 8.46 nT)", f"{fwhm_nt:.2f}, {fwhm_nt / 8.46 - 1:+.1%}", "5 %")
    show("Real sweep: slope (authors 0.92 mV/nT)", f"{slope:.3f}, {slope / 0.92 - 1:+.1%}", "10 %")


def real_noise():
    path = Path(os.environ["SPINSKY_DATA"]) / "opm" / "moku_noise.csv"
    time_s, _, volts, _ = np.loadtxt(path, delimiter=",", comments="%").T
    floor = noise_floor(volts, 1 / np.diff(time_s).mean(), 0.92, (3, 80))
    band = floor.spectrum_ft_per_rthz[(floor.freq_hz >= 3) & (floor.freq_hz <= 80)]
    both = f"{floor.ft_per_rthz / 1e3:.2f}, {np.sqrt(np.mean(band**2)) / 1e3:.2f}"
    show("Real noise, pT/√Hz: floor, rms (authors' rms 3.05)", both, "none")


def computing_s(engine, plan_of):
    """Median processor time, once imports and compilation are over."""
    times_s = []
    for _ in range(7):
        start_s = time.process_time()
        engine(plan_of())
        times_s.append(time.process_time() - start_s)
    return np.median(times_s[2:])


def speed():
    with simulated(3) as (opm, _):
        show("characterise", f"{computing_s(ENGINE, lambda: characterise(opm)):.2f} s", "0.5 s")
        show(
            "  with ten times the record",
            f"{computing_s(ENGINE, lambda: characterise(opm, 100)):.2f} s",
            "-",
        )
    with (
        tempfile.TemporaryDirectory() as folder,
        spinsky.open_lab(archive=folder, plots=False) as lab,
        redirect_stdout(io.StringIO()),
    ):
        seconds = computing_s(lab.RE, lambda: characterise(lab.opm))
    show("  archived", f"{seconds:.2f} s", "2 s")


def imported_roll_off(count=200):
    """Logs of white noise and drift, half of them behind a lock-in's filter."""
    rng, band_hz, tally = np.random.default_rng(22), np.linspace(5, 20), np.zeros((2, 4), int)
    for filtered in np.arange(count) % 2:
        knee_hz, exponent = np.exp(rng.uniform(-2, 3)), rng.choice([1, 2, 3])
        low_pass = (np.exp(rng.uniform(1, 5.5)), rng.integers(1, 5)) if filtered else (np.inf, 1)
        field_pt = logged_noise_pt(rng, rng.integers(3, 60), *low_pass, knee_hz, exponent)
        found = analyse_record(np.arange(len(field_pt)) / 1000, {"a": field_pt}, {"a": "pT"})
        true = 1000 * np.exp(np.log1p((knee_hz / band_hz) ** exponent).mean() / 2)
        floors = found, noise_floor(field_pt, 1000, 1e6)
        wrong = [
            each.ok and abs(each.ft_per_rthz - true) > max(0.1 * true, 4 * each.error_ft_per_rthz)
            for each in floors
        ]
        tally[filtered] += 1, found.ok, *wrong
    print("Logs, ok, wrong yet ok, and the same with nothing divided out; plain and filtered:")
    print(tally)


def main():
    print("Everything is simulated, except the real sweep.")
    table_2()
    nulling()
    noise_chain()
    imported_roll_off()
    if "SPINSKY_DATA" in os.environ:
        real_sweep()
        real_noise()
    speed()


if __name__ == "__main__":
    main()
