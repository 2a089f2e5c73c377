"""Seeded files in the layouts that labs save, each with the axis and signal that it holds."""

import json
import warnings
from dataclasses import dataclass, field

import h5py
import numpy as np
import openpyxl
import pandas as pd
import psutil
import pytest
from scipy.io import savemat

from spinsky.files import Cube, Hints, read_measurement


@dataclass
class Saved:
    path: object
    freq_mhz: np.ndarray
    signal: np.ndarray  # the mean of the sweeps, or a cube's frames
    hints: Hints = field(default_factory=Hints)

    def is_read_right(self):
        read = read_measurement(self.path, self.hints)
        if isinstance(read, Cube):
            pairs = [(read.freq_mhz, self.freq_mhz), (read.frames, self.signal)]
        elif hasattr(read, "sweeps"):
            known = np.isfinite(read.freq_mhz)
            mean = np.nanmean(read.sweeps[:, known], axis=0)
            pairs = [(read.freq_mhz[known], self.freq_mhz), (mean, self.signal)]
        else:
            return False
        return all(a.shape == b.shape and np.allclose(a, b, rtol=2e-7) for a, b in pairs)


class Scan:
    """A random sweep of one to four dips, and random ways to name and save it."""

    def __init__(self, seed, folder):
        self.rng = rng = np.random.default_rng(seed)
        self.folder = folder
        start, self.step = float(rng.integers(2600, 2860)), self.pick(0.25, 0.5, 1.0, 2.0)
        self.freq_mhz = start + self.step * np.arange(rng.integers(41, 200))
        centres = rng.uniform(*np.quantile(self.freq_mhz, [0.15, 0.85]), rng.integers(1, 5))
        detuning = (self.freq_mhz[:, None] - centres) / (self.step * rng.uniform(1.5, 4))
        self.level, depth = 10 ** rng.uniform(-1, 6), rng.uniform(0.01, 0.08)
        self.clean = self.level * (1 - depth * np.sum(1 / (1 + detuning**2), axis=1))
        self.noise = self.level * depth / rng.uniform(6, 60)
        self.unit, self.scale = self.pick(("Hz", 1e6), ("MHz", 1.0), ("GHz", 1e-3))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def measure(self, *sweeps, clean=None):
        clean = self.clean if clean is None else clean
        return clean + self.rng.normal(0, self.noise, (*sweeps, len(self.freq_mhz)))

    def axis(self):
        name = self.pick("freq", "Frequency", "f", "x", "sweep", f"freq_{self.unit}")
        return {name: self.freq_mhz * self.scale}

    def shuffled(self, arrays):
        return {key: arrays[key] for key in self.rng.permutation(list(arrays)).tolist()}

    def save(self, arrays, signal, writers=None):
        path = self.pick(*(writers or (*TABLES, *TREES)))(self.folder, arrays)
        return Saved(path, self.freq_mhz, signal)


def table(arrays):
    return pd.DataFrame({key: pd.Series(values) for key, values in arrays.items()})


def as_csv(folder, arrays, **options):
    table(arrays).to_csv(folder / "scan.csv", index=False, **options)
    return folder / "scan.csv"


def as_bare_text(folder, arrays):
    return as_csv(folder, arrays, header=False, sep="\t")


def as_workbook(folder, arrays):
    table(arrays).to_excel(folder / "scan.xlsx")
    return folder / "scan.xlsx"


def as_npz(folder, arrays):
    np.savez(folder / "scan.npz", **arrays)
    return folder / "scan.npz"


def as_json(folder, arrays):
    (folder / "scan.json").write_text(json.dumps(arrays, default=np.ndarray.tolist))
    return folder / "scan.json"


def as_hdf5(folder, arrays):
    with h5py.File(folder / "scan.h5", "w") as file:
        file.create_group("measurement/esr").update(arrays)
    return folder / "scan.h5"


def as_struct(folder, arrays):
    savemat(folder / "scan.mat", {"scan": {k.replace(" ", "_"): v for k, v in arrays.items()}})
    return folder / "scan.mat"


def matio():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("matio", reason="mat-io has no wheels for this Python")


def save_matlab(path, variables, version="v7.3"):
    with warnings.catch_warnings(action="ignore"):
        matio().save_to_mat(path, variables, version=version)


TABLES = (as_csv, as_workbook)
TREES = (as_npz, as_json, as_hdf5, as_struct)


def saved_fit(scan):
    signal, name = scan.measure(), scan.pick("fit", "best_fit", "model", "curve", "y2", "Lorentz")
    arrays = scan.shuffled({name: scan.clean, scan.pick("y", "counts", "data"): signal})
    return scan.save(scan.axis() | arrays, signal, (*TABLES, *TREES, as_bare_text))


def fit_on_its_own_axis(scan):
    signal, fine = scan.measure(), np.linspace(*scan.freq_mhz[[0, -1]], 5 * len(scan.clean))
    curve = np.polynomial.Chebyshev.fit(scan.freq_mhz, scan.clean, 16)(fine)
    measured, fitted = scan.axis() | {"y": signal}, {"x2": fine * scan.scale, "y2": curve}
    arrays = scan.pick(measured | fitted, fitted | measured)
    return scan.save(arrays, signal, (as_csv, as_npz, as_json, as_bare_text))


def standard_error(scan):
    sweeps = scan.measure(20)
    signal, error = sweeps.mean(axis=0), sweeps.std(axis=0) / 20**0.5
    name = scan.pick("norm_avg_sig", "mean", "pl", "y")
    error_name = scan.pick(f"{name}_ste", f"{name}_err", f"d{name}", "StdDev", "delta")
    arrays = scan.axis() | scan.shuffled({name: signal, error_name: error})
    return scan.save(arrays, signal, (*TABLES, *TREES, as_bare_text))


def signal_and_background_pairs(scan):
    on, off = scan.pick(
        ("Signal Run {}", "Background Run {}"),
        ("sig{}", "ref{}"),
        ("mw_on_{}", "mw_off_{}"),
        ("PL {}", "PL ref {}"),
    )
    arrays, ratios = scan.axis(), []
    for run in range(scan.rng.integers(1, 12)):
        laser = scan.rng.normal(1, 0.02, len(scan.clean))
        pair = laser * scan.measure(), laser * scan.measure(clean=scan.level)
        arrays |= {on.format(run): pair[0], off.format(run): pair[1]}
        ratios.append(pair[0] / pair[1])
    return scan.save(arrays, np.mean(ratios, axis=0))


def reference_among_other_columns(scan):
    signal, reference = scan.measure(), scan.measure(clean=scan.level)
    others = {
        "diff": signal - reference,
        "laser power": scan.measure(clean=0),
        "order": signal[::-1],
    }
    arrays = {"signal": signal, scan.pick("reference", "bg", "MWoff", "no MW"): reference}
    return scan.save(scan.axis() | scan.shuffled(arrays | others), signal / reference)


def aborted_sweep(scan):
    sweeps = scan.measure(8)
    sweeps[5, scan.rng.integers(5, 35) :] = sweeps[6:] = np.nan
    counts = np.nan_to_num(scan.pick(sweeps, sweeps.T))
    return scan.save(scan.axis() | {"counts": counts}, np.nanmean(sweeps, axis=0), TREES)


def complex_lock_in(scan):
    signal = scan.measure() - scan.level
    both = signal * np.exp(1j * scan.rng.uniform(-1.5, 1.5))
    return scan.save(scan.axis() | {"demod": both}, signal, (as_npz, as_hdf5, as_struct))


def struct_array(scan):
    sweeps, path = scan.measure(scan.rng.integers(2, 12)), scan.folder / "scan.mat"
    runs = np.empty((1, len(sweeps)), [("freq", "O"), ("pl", "O"), ("number", "O")])
    for index, sweep in enumerate(sweeps):
        runs[0, index] = scan.freq_mhz * scan.scale, sweep, np.array([[index + 1.0]])
    scan.pick(savemat, save_matlab)(path, {"runs": runs})
    return Saved(path, scan.freq_mhz, sweeps.mean(axis=0))


def matlab_object(scan):
    signal, path = scan.measure(), scan.folder / "scan.mat"
    arrays = scan.axis() | {"counts": signal}
    holder = scan.pick(table(arrays), matio().utils.MatlabOpaque(arrays, "EsrScan"))
    save_matlab(
        path, {"scan": holder, "when": np.datetime64("2024-03-01")}, scan.pick("v7", "v7.3")
    )
    return Saved(path, scan.freq_mhz, signal)


def json_records(scan):
    signal, path = scan.measure(), scan.folder / "scan.json"
    points = table(scan.axis() | {"counts": signal}).assign(state="ok")
    records = points.to_dict("records")
    pairs = np.c_[scan.freq_mhz, signal].tolist()
    texts = map(json.dumps, (records, {"points": records}, pairs))
    by_freq = json.dumps({str(f): str(y) for f, y in pairs})
    path.write_text(
        scan.pick(
            *texts,
            by_freq,
            points.to_json(double_precision=15),
            "\n".join(map(json.dumps, records)),
        )
    )
    return Saved(path, scan.freq_mhz, signal)


def axis_from_settings(scan):
    signal, (first, last) = scan.measure(), scan.freq_mhz[[0, -1]] * scan.scale
    span_mhz, step = np.ptp(scan.freq_mhz), scan.step * scan.scale
    count = {scan.pick("num_steps", "n_points", "Npts"): len(signal)}
    settings = scan.pick(
        {"freq_center": (first + last) / 2, "freq_range": last - first} | count,
        {f"centre ({scan.unit})": (first + last) / 2, "span (MHz)": span_mhz},
        {"CenterFreq": (first + last) / 2, "FreqSpan": f"{span_mhz} MHz"} | count,
        {"start_freq": first, "stop_freq": last} | count,
        {"freq_min": first, "freq_max": last + step, "freq_step": step},
    )
    path, lines = scan.folder / "scan.txt", [f"{key}: {value}" for key, value in settings.items()]
    match scan.pick("header", "JSON", "JSON beside", "text beside"):
        case "header":
            np.savetxt(path, signal, header="\n".join(lines))
        case "JSON":
            path = as_json(scan.folder, settings | {"norm_sig": signal})
        case beside:
            np.savetxt(path, signal)
            name, text = ("scan.json", json.dumps(settings))
            if beside == "text beside":
                name, text = "scan-InfoFile.txt", "\n".join(lines)
            (scan.folder / name).write_text(text)
    return Saved(path, scan.freq_mhz, signal)


def old_qudi_sweep_mode(scan):
    """Qudi's axis is `arange(start, stop + step, step)`, so it may pass the stop."""
    sweeps = scan.measure(len(scan.clean) + scan.pick(-30, -1, 0, 1))
    stop_mhz = scan.freq_mhz[-1] - scan.step * scan.pick(0, 0.2, 0.6, 0.9)
    header = (
        f"Number of frequency sweeps (#): {len(sweeps)}\n"
        f"Start Frequency (Hz): {scan.freq_mhz[0] * 1e6}\nStop Frequency (Hz): {stop_mhz * 1e6}\n"
        f"Step size (Hz): {scan.step * 1e6}\n\nData:\n=====\ncount data (counts/s)"
    )
    np.savetxt(scan.folder / "raw.dat", sweeps, "%.9e", "\t", header=header, comments="#")
    return Saved(scan.folder / "raw.dat", scan.freq_mhz, sweeps.mean(axis=0))


def encoded_text(scan):
    signal = scan.measure()
    arrays = {f"Fréquence ({scan.unit})": scan.freq_mhz * scan.scale, "Zählrate (µV)": signal}
    encoding = scan.pick("cp1252", "utf-16", "utf-16-le", "utf-8-sig")
    dialect = scan.pick({"sep": "\t"}, {"sep": ";", "decimal": ","})
    path = as_csv(scan.folder, arrays, encoding=encoding, lineterminator="\r\n", **dialect)
    return Saved(path, scan.freq_mhz, signal)


def untidy_workbook(scan):
    signal, book = scan.measure(), openpyxl.Workbook()
    book.active.append(["Sample", "D7"])
    book.active.append(["Power (dBm)", -10])
    sheet = book.create_sheet("data")
    sheet.append([None, "ODMR, second try"])
    sheet.append([])
    sheet.append([None, f"Frequency ({scan.unit})", "PL"])
    for index, row in enumerate(zip(scan.freq_mhz * scan.scale, signal, strict=True)):
        sheet.append([None, *row, None, *(["depth", 0.03] if index == 3 else [])])
    book.save(scan.folder / "scan.xlsx")
    return Saved(scan.folder / "scan.xlsx", scan.freq_mhz, signal)


def named_rows(scan):
    signal, reference = scan.measure(), scan.measure(clean=scan.level)
    rows = table(scan.axis() | scan.shuffled({"sig": signal, "ref": reference})).T
    rows.to_csv(scan.folder / "scan.csv", header=False)
    return Saved(scan.folder / "scan.csv", scan.freq_mhz, signal / reference)


def printed_lines(scan):
    form = scan.pick(
        "f={}MHz V={}",
        "12:00:01.250 -> {},{}",
        "({}, {})",
        "{}:{}",
        "{} MHz;{} V",
        "Freq: {}, ADC: {}",
    )
    signal = scan.measure()
    lines = ["Starting sweep", *map(form.format, scan.freq_mhz, signal), "Done"]
    (scan.folder / "log.txt").write_text("\n".join(lines))
    return Saved(scan.folder / "log.txt", scan.freq_mhz, signal)


def numbers_above_the_table(scan):
    signal, path = scan.measure(), scan.folder / "scan.txt"
    labview = "Channels\t2\t\nSamples\t1\t1\nDate\t2020/01/01\t\n***End_of_Header***\nX_Value\ta\tb"
    above, indent = scan.pick(
        (labview, "\t"),
        (f"{len(signal)}\t5", ""),
        ('{"power": 1}', ""),
        ("[2024-01-01] scan", ""),
        ('"Frequency\n(MHz)"\tPL\n-\t-', ""),
    )
    rows = [f"{indent}{f}\t{y}" for f, y in zip(scan.freq_mhz, signal, strict=True)]
    path.write_text("\n".join([above, *rows]))
    return Saved(path, scan.freq_mhz, signal)


def packed_arrays(scan):
    sweeps, count = scan.measure(9), np.arange(len(scan.clean))
    signal, axes = sweeps.mean(axis=0), np.broadcast_to(scan.freq_mhz, sweeps.shape)
    arrays = scan.pick(
        {"data": np.stack([axes, sweeps], axis=scan.pick(0, 1, 2))},
        {"data": np.stack([axes, sweeps, 0 * sweeps], axis=2)},
        {"F": axes, "pl": sweeps},
        {"data": np.r_[scan.freq_mhz, signal]},
        {"f": scan.freq_mhz, "data": np.c_[count, signal]},
    )
    return scan.save(arrays, signal, TREES)


def unnamed_reference(scan):
    """Microwaves on and off: as a matrix, as passes of a long table, or with "norm" for a name."""
    clean = scan.level + (scan.clean - scan.level) * 3
    signal, reference = scan.measure(clean=clean), scan.measure(clean=scan.level)
    pair, state = np.array([signal, reference])[:: scan.pick(1, -1)], np.tile([1, 0], len(signal))
    arrays = scan.pick(
        scan.axis() | {"data": pair},
        scan.axis() | {"data": pair.T},
        scan.axis() | {"counts": signal, "norm": reference},
        {"f": np.repeat(scan.freq_mhz, 2), "state": state, "counts": pair.T.ravel()},
    )
    return scan.save(arrays, signal / reference, (as_npz, as_hdf5, as_struct))


def two_sweeps(scan):
    sweeps = scan.measure(2) * np.linspace(1, scan.pick(1, 0.99), 2)[:, None]
    return scan.save(scan.axis() | {"data": sweeps}, sweeps.mean(axis=0), (as_npz, as_hdf5))


def other_readings(scan):
    signal, match = scan.measure(), -20 / (1 + np.linspace(-3, 3, len(scan.clean)) ** 2)
    name = scan.pick("S11 (dB)", "RF level (dBm)", "monitor", "T (K)")
    others = {"PL": signal, name: scan.rng.normal(match, 0.1)}
    return scan.save(scan.axis() | scan.shuffled(others), signal, TABLES)


def restarting_index(scan):
    signal, count = scan.measure(3).ravel(), np.tile(np.arange(len(scan.clean)), 3)
    freq_mhz = np.tile(scan.freq_mhz, 3)
    return Saved(as_csv(scan.folder, {"i": count, "f": freq_mhz, "V": signal}), freq_mhz, signal)


def intermediate_frequency(scan):
    signal, oscillator_hz = scan.measure(), scan.pick(2.3e9, 2.8e9)
    arrays = {"IF_frequencies": 1e6 * scan.freq_mhz - oscillator_hz, "counts": signal}
    return scan.save(arrays | {"NV_LO_freq": oscillator_hz}, signal, TREES)


def nested_records(scan):
    signal, path = scan.measure(), scan.folder / "scan.jsonl"
    points = zip(1e6 * scan.freq_mhz, signal, strict=True)
    records = ({"coords": {"mw_freq_hz": f}, "data": {"counts": y}} for f, y in points)
    path.write_text("\n".join(map(json.dumps, records)))
    return Saved(path, scan.freq_mhz, signal)


def terse_settings(scan):
    signal, (start, stop) = scan.measure(), 1e6 * scan.freq_mhz[[0, -1]]
    settings = {"start": start, "stop": stop, "Samples": len(signal)}
    path = as_npz(scan.folder, {"counts": signal, "repeats": np.arange(12)})
    lines = (f"{key}: {value}\n" for key, value in settings.items())
    path.with_suffix(scan.pick(".txt", ".yaml")).write_text("".join(lines))
    return Saved(path, scan.freq_mhz, signal)


def range_in_yaml(scan):
    signal, ends = scan.measure(), (1e6 * scan.freq_mhz[[0, -1]]).tolist()
    np.save(path := scan.folder / "scan.npy", signal)
    text = f"dynamic_steps: {len(signal)}\nmw_source:\n  config:\n    frequency: {ends}\n"
    path.with_suffix(".yaml").write_text(text)
    return Saved(path, scan.freq_mhz, signal)


def printed_arrays(scan):
    signal = scan.measure()
    arrays = {"frequency": 1e6 * scan.freq_mhz, "data": signal, "raw": scan.measure(30)}
    (scan.folder / "scan.json").write_text(json.dumps(arrays, default=str))
    return Saved(scan.folder / "scan.json", scan.freq_mhz, signal)


def typed_commas(scan):
    signal = scan.measure()
    typed = np.strings.replace(np.strings.mod("%.12f", signal), ".", ",")
    return scan.save(scan.axis() | {"signal": typed}, signal, (as_workbook,))


def japanese_text(scan):
    signal = scan.measure()
    path = as_csv(scan.folder, {"周波数": scan.freq_mhz, "信号": signal}, encoding="shift_jis")
    return Saved(path, scan.freq_mhz, signal)


def frames_of(scan):
    """A camera's frames: evenly lit, under a beam, or with each pixel's own gain."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, scan.rng.integers(9, 60)) for _ in "yx"), sparse=True)
    beam = np.exp(-scan.pick(0, 0.1, 2) * (x**2 + y**2))
    gain = scan.rng.normal(1, scan.pick(0, 0.02), beam.shape)
    return scan.rng.poisson(3000 * scan.clean[:, None, None] / scan.level * beam * gain)


def cube_with_no_axis(scan):
    frames = frames_of(scan).astype(np.uint16)
    np.save(scan.folder / "cube.npy", np.moveaxis(frames, 0, scan.pick(0, 2)))
    hints = Hints(sweep_mhz=tuple(scan.freq_mhz[[0, -1]]))
    return Saved(scan.folder / "cube.npy", scan.freq_mhz, frames, hints)


def sweeps_with_no_axis(scan):
    sweeps = scan.measure(scan.rng.integers(3, 60))
    np.savetxt(scan.folder / "scan.txt", scan.pick(sweeps, sweeps.T))
    hints = Hints(sweep_mhz=tuple(scan.freq_mhz[[0, -1]]))
    return Saved(scan.folder / "scan.txt", scan.freq_mhz, sweeps.mean(axis=0), hints)


def repeated_cubes(scan):
    frames = frames_of(scan)
    cubes = scan.rng.poisson(frames, (scan.rng.integers(3, 8), *frames.shape))
    return scan.save(scan.axis() | {"images": cubes}, cubes.mean(axis=0), (as_npz, as_hdf5))


def qdmlab(scan):
    frames = frames_of(scan).astype(float)
    stacks = np.array_split(frames.reshape(len(frames), -1), scan.pick(2, 4))
    variables = {f"imgStack{number}": stack for number, stack in enumerate(stacks, 1)}
    variables |= {"freqList": scan.freq_mhz * 1e6, "numFreqs": len(frames) // 2}
    variables |= {"imgNumRows": frames.shape[1], "imgNumCols": frames.shape[2]}
    scan.pick(savemat, save_matlab)(scan.folder / "run_00000.mat", variables)
    return Saved(scan.folder / "run_00000.mat", scan.freq_mhz, frames)


def qdmpy(scan):
    stored = frames = frames_of(scan).astype("<f4")
    if has_reference := scan.pick(False, True):
        reference = scan.rng.poisson(frames.max(axis=0), frames.shape).astype("<f4")
        stored = np.stack([frames, reference], axis=1).reshape(-1, *frames.shape[1:])
        frames = frames / reference
    if scan.pick("LabVIEW", "Python") == "Python":
        np.save(path := scan.folder / "scan.npy", stored)
        as_json(scan.folder, {"freq_list": scan.freq_mhz})
        settings = {"Measurement": {"ref_bool": has_reference}}
        (scan.folder / "scan_metadata.json").write_text(json.dumps(settings))
    else:
        (path := scan.folder / "scan").write_bytes(bytes(8) + stored.swapaxes(1, 2).tobytes())
        sizes = "AOIWidth: {1}\nAOIHeight: {2}\nBinning: 1\n".format(*stored.shape)
        sweep = "\t".join(map(str, scan.freq_mhz))
        (scan.folder / "scan_metaSpool.txt").write_text(f"{sweep}\t\n{sizes}")
    return Saved(path, scan.freq_mhz, frames)


KINDS = (
    *(saved_fit, fit_on_its_own_axis, standard_error, signal_and_background_pairs),
    *(reference_among_other_columns, aborted_sweep, complex_lock_in, struct_array, matlab_object),
    *(json_records, axis_from_settings, old_qudi_sweep_mode, encoded_text, untidy_workbook),
    *(named_rows, printed_lines, numbers_above_the_table, packed_arrays, unnamed_reference),
    *(two_sweeps, other_readings, restarting_index, intermediate_frequency, nested_records),
    *(terse_settings, range_in_yaml, printed_arrays, typed_commas, japanese_text),
    *(cube_with_no_axis, sweeps_with_no_axis, repeated_cubes, qdmlab, qdmpy),
)


def files_in_use(folder):
    """Those that this process has open or mapped, which Windows would refuse to remove."""
    process = psutil.Process()
    held = process.open_files() + getattr(process, "memory_maps", list)()
    return [each.path for each in held if str(folder) in each.path]
