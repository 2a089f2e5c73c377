"""A call of every feature, on fresh simulated inputs of any size, for interfaces.py to time.

An entry takes a `Place` and the size `k`, prepares its input, and gives the call. Where a plan
runs to a target, `k` times the size is a target √k times smaller.
"""

import functools
from functools import partial
from pathlib import Path

import numpy as np
from bluesky import plans as bp

import spinsky
from spinsky import models, plans
from spinsky.models.sequences import half_pi, pi, sequence, spacing

RNG = np.random.default_rng()
FIELD_MT = np.array([1.1, 3.3, 6.4])


class Place:
    """A folder, and a simulated lab that archives there."""

    def __init__(self, folder):
        self.folder = Path(folder)

    @functools.cached_property
    def lab(self):
        return spinsky.open_lab(archive=self.folder / "archive", plots=False, seed=11)

    def run(self, plan, rig="nv", **arguments):
        return self.lab.RE(plan(getattr(self.lab, rig), **arguments))

    def rasters(self, count, sweeps=4):
        runs = (self.run(plans.raster_odmr, points=600, sweeps=sweeps) for _ in range(count))
        return [run.run_start_uids[0] for run in runs]

    def table(self, name, header, columns):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        np.savetxt(path, np.transpose(columns), delimiter=",", header=header)
        return path

    def arrays(self, name, **arrays):
        np.savez(self.folder / name, **arrays)
        return self.folder / name


def spectra(points, fields_mt=FIELD_MT):
    diamond = models.Calibration(
        [-0.018] * 8, hwhm_mhz=6.2, noise=8e-4, baseline=1, lorentz_share=0.6
    )
    freq_mhz = np.linspace(2560, 3200, points)
    return freq_mhz, RNG.normal(diamond.spectrum(freq_mhz, fields_mt), diamond.noise)


def cube(rows):
    across_mt = FIELD_MT + np.linspace(0, 0.1, 64)[:, None]
    # Row by row, so that making it does not set the peak of memory.
    made = [spectra(120, across_mt + ramp_mt) for ramp_mt in np.linspace(0, 0.3, rows)]
    return made[0][0], np.stack([signals.T for _, signals in made], axis=1, dtype=np.float32)


def trace(shape, first, last, points):
    x = np.linspace(first, last, points)
    return x, RNG.normal(1 + 0.15 * shape(x), 0.005)


def rabi(k):
    return trace(lambda t: np.cos(t / 19) * np.exp(-t / 900), 0, 600, 100 * k)


def fringes(tau_ns):
    lines = np.cos(2e-3 * np.pi * np.outer(tau_ns, [2.84, 5, 7.16]))
    return lines.mean(axis=1) * np.exp(-((tau_ns / 1800) ** 2))


def revivals(time_us):
    return np.exp(-((time_us / 200) ** 1.5) - 6 * np.sin(np.pi * time_us / 37) ** 4)


def plane(side):
    return np.meshgrid(*2 * [np.linspace(-1, 1, round(side))])


def hanle_map(k):
    x, z = plane(21 * k**0.5)
    return 40 * x, 40 * z, RNG.normal((z**2 + 0.1) / (x**2 + z**2 + 0.1), 0.005)


def spots(k):
    x, y = plane(100 * k**0.5)
    return RNG.poisson(5 + 150 * (np.cos(8 * k**0.5 * x) * np.cos(8 * k**0.5 * y)) ** 16)


def field_map(kind, k):
    """Bz in µT, in pixels of 1 µm that lie 2 µm above the sample."""
    x, y = np.multiply(plane(128 * k**0.5), (round(128 * k**0.5) - 1) / 2)
    if kind == "strip":
        field_ut = 12.5 * np.log(((y + 4) ** 2 + 4) / ((y - 4) ** 2 + 4))
    else:
        field_ut = 3e3 * (2 * 6**2 - x**2 - y**2) / (x**2 + y**2 + 6**2) ** 2.5
    return RNG.normal(field_ut, 0.2)


def region(k):
    side = round(64 * k**0.5) * 4
    return 1280 - side // 2, 1080 - side // 2, side, side


@sequence
def echo(tau_us, flipped):
    tau = spacing(1000 * tau_us)
    return [half_pi(), tau, pi("y"), tau, half_pi("x" if flipped else "-x")]


def bowl(trials):
    optimiser = models.make_optimiser("gp", dict.fromkeys("abc", (-1, 1)))
    for _ in range(trials):
        (point,) = optimiser.suggest()
        cost = sum((point[name] - 0.3) ** 2 for name in "abc")
        optimiser.ingest([point | {"cost": RNG.normal(cost, 0.01)}])


def function(name, arguments):
    def prepare(_, k):
        given = arguments(k)
        return lambda: getattr(models, name)(*given)

    return prepare


def plan(name, arguments=lambda k: {}, rig="nv"):
    return lambda place, k: place.lab and partial(_run, place, name, rig, arguments(k))


def _run(place, name, rig, arguments):
    return place.run(getattr(plans, name), rig, **arguments).plan_result


def target(name, usual, **more):
    return lambda k: {name: usual / k**0.5, **more}


def sized(name, usual, **more):
    return lambda k: {name: usual * k, **more}


# So that the target ends a plan, and never its limit of time.
PATIENT = {"max_time_s": 1e5}
FUNCTIONS = {
    "estimate_field, 600 points": lambda k: spectra(600 * k),
    "fit_spectrum, 600 points": lambda k: spectra(600 * k),
    "calibrate, 4 spectra": lambda k: spectra(600, FIELD_MT + RNG.normal(0, 0.1, (4 * k, 3))),
    "fit_cube, 4,096 pixels": lambda k: cube(64 * k),
    "current_density, 128² pixels": lambda k: (field_map("strip", k), 1.0, 2.0),
    "magnetisation, 128² pixels": lambda k: (field_map("dipole", k), 1.0, 2.0),
    "fit_dipole, 128² pixels": lambda k: (field_map("dipole", k), 1.0),
    "vector_field, 128² pixels": lambda k: (field_map("dipole", k), 1.0),
    "continue_upward, 128² pixels": lambda k: (field_map("dipole", k), 1.0, 3.0),
    "fit_rabi, 100 points": rabi,
    "fit_ramsey, 200 points": lambda k: trace(fringes, 0, 4000, 200 * k),
    "fit_decay, 50 points": lambda k: trace(lambda t: np.exp(-t / 900), 1, 5000, 50 * k),
    "fit_echo, 200 points": lambda k: trace(revivals, 0.5, 400, 200 * k),
    "fit_dips, 100 points": lambda k: trace(
        lambda t: 1 - np.exp(-(((t - 250) / 6) ** 2)), 200, 300, 100 * k
    ),
    "find_spots, 100² pixels": lambda k: (spots(k),),
    "fit_hanle_1d, 100 points": lambda k: trace(lambda b: 1 / (1 + b**2 / 99), -50, 50, 100 * k),
    "fit_hanle_2d, 21² points": hanle_map,
    "noise_floor, 30 s": lambda k: (RNG.normal(0, 1e-6, 30_000 * k), 1000, 2.0),
}
NV_PLANS = {
    "raster_odmr, 600 × 4": sized("sweeps", 4, points=600),
    "adaptive_odmr, to 5 µT": target("target_ut", 5),
    "track_field, 10 s": sized("duration_s", 10),
    "calibrate_coils, 24 visits": sized("visits", 24, use=False),
    "widefield_odmr, 4,096 pixels": lambda k: {"region": region(k)},
    "adaptive_widefield, 4,096 pixels": lambda k: {"region": region(k)},
    "confocal_image, 100² pixels": lambda k: {
        "pixels": round(100 * k**0.5),
        "size_um": 5 * k**0.5,
    },
    "refocus": None,
    "calibrate_spin": None,
    "pulsed_odmr, to 100 kHz": target("target_khz", 100, **PATIENT),
    "rabi, to 1 %": target("target_percent", 1, **PATIENT),
    "ramsey, to 5 kHz": target("target_khz", 5, **PATIENT),
    "hahn_echo, to 3 %": target("target_percent", 3, **PATIENT),
    "t1_relaxation, to 10 %": target("target_percent", 10, **PATIENT),
    "xy8, to 0.2 %": target("target_percent", 0.2, **PATIENT),
    "pulse_sweep, 10 values": lambda k: {"sequence": echo, "values": np.linspace(1, 80, 10 * k)},
    "adaptive_ramsey, to 5 kHz": target("target_khz", 5, **PATIENT),
    "adaptive_t1, to 10 %": target("target_percent", 10, **PATIENT),
    "adaptive_t2, to 3 %": target("target_percent", 3, **PATIENT),
    "series, 10 rasters": lambda k: {
        "measurement": "raster_odmr",
        "over": {"power_dbm": np.linspace(-6, 0, 10 * k)},
    },
}
OPM_PLANS = {
    "null_field": None,
    "modulated_sweep": None,
    "hanle_1d, 61 points": sized("points", 61),
    "hanle_2d, 21² points": lambda k: {"points": round(21 * k**0.5)},
    "characterise, 10 s of noise": sized("duration_s", 10),
    "noise_record, 30 s": sized("duration_s", 30),
    "record_field, 10 s": sized("duration_s", 10),
    "frequency_response, 24 points": sized("points", 24),
    "linearity, 41 points": sized("points", 41),
    "optimise, 15 trials": sized("max_trials", 15, tolerance=None),
}


def _named(label):
    return label.partition(",")[0]


def _with_runs(call, count=lambda k: 1, sweeps=lambda k: 4 * k):
    return lambda place, k: partial(call, place.lab, place.rasters(count(k), sweeps(k)))


def _many_runs(place, k):
    for _ in range(50 * k - len(place.lab.archive.select())):
        place.lab.RE(bp.count([place.lab.nv.source.freq_mhz]), sample="D7")


IN_PYTHON = {
    **{label: function(_named(label), each) for label, each in FUNCTIONS.items()},
    "make_optimiser, 30 trials": lambda _, k: partial(bowl, 30 * k),
    **{
        label: plan(_named(label), each or (lambda k: {}), rig)
        for rig, table in (("nv", NV_PLANS), ("opm", OPM_PLANS))
        for label, each in table.items()
    },
    "lab.reanalyse, 600 × 4": _with_runs(lambda lab, runs: lab.reanalyse(*runs)),
    "lab.replay, 600 × 4": _with_runs(lambda lab, runs: lab.replay(*runs)),
    "db[-1].table(), 600 × 4": _with_runs(lambda lab, runs: len(lab.db[-1].table())),
    "lab.overlay, 5 runs": _with_runs(
        lambda lab, runs: lab.overlay(runs), lambda k: 5 * k, lambda k: 1
    ),
    "lab.results, 50 runs": lambda place, k: _many_runs(place, k) or place.lab.results,
}
OF_ONE_SIZE = {label for label, each in (NV_PLANS | OPM_PLANS).items() if each is None}


def _spectrum_file(place, k, name="spectrum.csv"):
    return place.table(name, "Frequency (MHz),Signal", spectra(600 * k))


def _folder_of_files(place, k):
    paths = [_spectrum_file(place, 1, f"files{k}/{number}.csv") for number in range(10 * k)]
    return paths[0].parent


def _map_file(place, kind, k):
    return place.arrays("map.npz", bz_ut=field_map(kind, k)), "--pixel-um", 1, "--unit", "uT"


#: These give the arguments of `spinsky`.
COMMANDS = {
    "spinsky fit, 600 points": lambda place, k: ["fit", _spectrum_file(place, k)],
    "spinsky fit, 4,096 pixels": lambda place, k: [
        "fit",
        place.arrays("cube.npz", **dict(zip(("freq_mhz", "cube"), cube(64 * k), strict=True))),
    ],
    "spinsky fit, Rabi of 100 points": lambda place, k: [
        "fit",
        place.table("rabi.csv", "Time (ns),Signal", rabi(k)),
    ],
    "spinsky import, 10 spectra": lambda place, k: ["import", _folder_of_files(place, k)],
    "spinsky sources current, 128² pixels": lambda place, k: [
        *("sources", "current", *_map_file(place, "strip", k), "--standoff-um", 2)
    ],
    "spinsky sources dipoles, 128² pixels": lambda place, k: [
        *("sources", "dipoles", *_map_file(place, "dipole", k))
    ],
    "spinsky export, 600 × 4": lambda place, k: [
        *("export", *place.rasters(1, 4 * k), "run.nc", "--force")
    ],
    "spinsky report, 600 × 4": lambda place, k: [
        *("report", *place.rasters(1, 4 * k), "run.html", "--force")
    ],
    "spinsky replay, 600 × 4": lambda place, k: ["replay", *place.rasters(1, 4 * k)],
    "spinsky runs, 50 runs": lambda place, k: _many_runs(place, k) or ["runs"],
    "spinsky verify, 50 runs": lambda place, k: _many_runs(place, k) or ["verify"],
}
