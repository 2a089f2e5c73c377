"""Read any supported file as the measurement that it holds."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import axis
from .axis_file import read_axis_file, sibling_axis
from .channels import Signal, referenced, stacked
from .contents import Contents, listed
from .dimension import frequency_dimension
from .formats import PICKLED, read_contents
from .frequency import known_unit
from .measurements import Measurement
from .pulsed import NS_PER_UNIT, Told, find_pulsed
from .records import FIELD_UNITS, find_record
from .rows import as_measurement
from .runs import is_exported_run, read_run
from .signals import choose_signal, is_clock
from .sweep_settings import sweep_ends_mhz
from .unpacking import unpack


@dataclass(frozen=True)
class Hints:
    """What a file may leave unsaid. Each is the command-line option of the same name."""

    freq_file: Path | None = None
    freq_column: str | None = None
    unit: str | None = None
    sweep_mhz: tuple[float, float] | None = None
    column: str | None = None
    reference: str | None = None
    average: bool | None = None
    freq_dimension: int | None = None
    experiment: str | None = None
    sweep_ns: tuple[float, float] | None = None


def read_measurement(path: str | os.PathLike[str], hints: Hints | None = None) -> Measurement:
    """Read a file without fitting it.

    Parameters
    ----------
    path
        The file, in any format that `spinsky fit` reads.
    hints
        What the file leaves unsaid.

    Returns
    -------
    Spectrum, Series, Cube, Record, PulsedSweep, TimeTrace, Arrivals or Image
        With `notes` on what was chosen, assumed or skipped.

    Raises
    ------
    ValueError
        With the cause, and the option that settles it, if the file is not clear.
    """
    path, hints = Path(path), hints or Hints()
    unit = known_unit(hints.unit) if hints.unit else None
    if hints.unit and not unit and hints.unit.lower() not in (*FIELD_UNITS, *NS_PER_UNIT):
        raise ValueError(f"--unit must be Hz to GHz, fT to mT, or ps to s, not {hints.unit!r}")
    contents = _exported_contents(path) if is_exported_run(path) else read_contents(path)
    if not contents.arrays:
        raise ValueError("; ".join(["the file holds no arrays of numbers", *contents.notes]))
    told = Told(hints.experiment, hints.sweep_ns, hints.unit, hints.column, hints.reference)
    is_spectrum = hints.freq_file or hints.freq_column or hints.sweep_mhz or unit
    if (told.is_pulsed or not is_spectrum) and (found := find_pulsed(path, contents, told)):
        return found
    if (hints.unit or "").lower() in NS_PER_UNIT:
        raise ValueError(
            f"--unit {hints.unit} is for pulsed files, and this has no column of times"
        )
    if hints.freq_dimension is not None:
        contents.freq_dimension = hints.freq_dimension
    unpack(contents, unit, seek_axis=not (hints.freq_file or hints.sweep_mhz))
    # Positions count the frequency column too, so look names up before it is taken out.
    columns = contents.find_all(hints.column) if hints.column else []
    column = next(iter(columns), None)
    reference, taken = _reference(contents, hints.reference) if hints.reference else (None, [])
    freq_mhz = _given_axis(contents, hints, unit, column)
    if freq_mhz is None:
        freq_mhz = axis.take_axis(contents, hints.freq_column, unit, column)
    if freq_mhz is None:
        if record := find_record(contents, None if unit else hints.unit, column):
            return record
        freq_mhz = _axis_beside(path, contents, unit)
    candidates = _matching(contents, len(freq_mhz))
    if not set(columns) <= set(candidates):
        raise ValueError(f"{column!r} is not a signal with {len(freq_mhz)} points")
    taken += [key for key, each in candidates.items() if _counts_points(each, freq_mhz)]
    candidates = {
        key: each for key, each in candidates.items() if key in columns or key not in taken
    }
    if columns:
        signal = _as_one({label: candidates[label] for label in columns})
    else:
        signal = choose_signal(candidates, hints.average is not None, reference is None)
    if hints.freq_dimension is not None and _length(signal.values, contents) != len(freq_mhz):
        shape = signal.values.shape
        raise ValueError(f"that dimension of {shape} does not have the {len(freq_mhz)} frequencies")
    signal = referenced(signal, reference) if reference else signal
    contents.notes.append(f"signal from {signal.description!r}")
    return as_measurement(freq_mhz, signal, contents, hints.average)


def _counts_points(values: np.ndarray, freq_mhz: np.ndarray) -> bool:
    """Whether a column only follows the frequency, like an index that restarts each sweep."""
    is_column = values.shape == freq_mhz.shape and not is_clock(values)
    return is_column and is_clock(values[np.argsort(freq_mhz)])


def _exported_contents(path: Path) -> Contents:
    run = read_run(path)
    primary = run.streams.get("primary", {})
    if not {"freq_mhz", "signal"} <= set(primary) or primary["signal"].ndim > 2:
        raise ValueError("this exported run is not a spectrum; `spinsky import` restores it")
    return Contents({key: primary[key].ravel() for key in ("freq_mhz", "signal")}, run.start)


def _reference(contents: Contents, wanted: str) -> tuple[Signal, list[str]]:
    """The signal in another file or among this one's arrays, and the labels that it takes up."""
    if Path(wanted).is_file():
        other = read_contents(Path(wanted))
        unpack(other, None)
        return choose_signal(other.arrays), []
    labels = contents.find_all(wanted)
    return _as_one({label: contents.arrays[label] for label in labels}), labels


def _as_one(arrays: dict[str, np.ndarray]) -> Signal:
    signals = list(stacked(arrays, always=True).values())
    if len(signals) > 1:
        raise ValueError(f"{listed(list(arrays))} are not sweeps of one length; name one of them")
    return signals[0]


def _given_axis(
    contents: Contents, hints: Hints, unit: str | None, column: str | None
) -> np.ndarray | None:
    if hints.freq_file:
        return read_axis_file(hints.freq_file, hints.freq_column, unit)
    if not hints.sweep_mhz:
        return None
    values = contents.arrays[column] if column else axis.as_matrix(contents)
    if values is None:
        values = max(contents.arrays.values(), key=np.size)
    if contents.freq_dimension is None:
        contents.freq_dimension = frequency_dimension(values, range(values.ndim))
        if values.ndim > 1:
            chosen = f"dimension {contents.freq_dimension} of {values.shape}"
            contents.notes.append(f"frequency taken as {chosen}")
    return np.linspace(*hints.sweep_mhz, _length(values, contents))


def _length(values: np.ndarray, contents: Contents) -> int:
    """Of the dimension that is known to be the frequency."""
    if contents.freq_dimension not in range(values.ndim):
        raise ValueError(f"--freq-dimension counts from 0, and the data have shape {values.shape}")
    return values.shape[contents.freq_dimension or 0]


def _axis_beside(path: Path, contents: Contents, unit: str | None) -> np.ndarray:
    found = sibling_axis(path, axis.signal_sizes(contents), unit)
    if found is None and sweep_ends_mhz(contents.metadata) is not None:
        raise ValueError("the data have another number of points than the sweep in the header")
    if found is None:
        raise ValueError(
            f"no frequency axis among {listed(list(contents.arrays))} or in a file beside it; "
            "give FREQ_FILE, --sweep-mhz, or --freq-column with --unit; if it is pulsed, "
            "--experiment" + "".join(f"; {note}" for note in contents.notes if PICKLED in note)
        )
    contents.notes.append(f"frequency from {found[0]}")
    return found[1]


def _matching(contents: Contents, points: int) -> dict[str, np.ndarray]:
    """The arrays that have a dimension as long as the axis."""
    table = axis.as_matrix(contents)
    if table is not None and table.shape[1] == points:
        contents.arrays = {"rows": table}
        contents.freq_dimension = 1 if contents.is_qudi_odmr else contents.freq_dimension
    matching = {
        label: values
        for label, values in contents.arrays.items()
        if points in values.shape and values.ndim <= 4
    }
    if contents.arrays and not matching:
        shapes = listed([f"{label} {values.shape}" for label, values in contents.arrays.items()])
        raise ValueError(f"there are {points} frequencies, but no signal of that length: {shapes}")
    return matching
