"""Lay a file's measurement and its result out as the run that our own plan would have made."""

import hashlib
import re
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from ...files import Cube, Record, RunTables, Spectrum
from ...files.header import measured_at
from ...files.tables import as_text
from ...models.opm.scope import RecordedSweep, field_names
from ...models.results import Field, fields_of
from ...plans.declaring.streams import data_key
from ...plans.stubs.runs import start_metadata
from .analyse import Options, Part, PartResult
from .pulsed import PulsedResult, PulsedRows
from .spectra import CubeResult, SpectrumResult

Fields = dict[str, Any]


def uid_of(measurement: Part) -> str:
    """A uid that depends only on the data and header, so that a copy of a file is the same run."""
    digest = hashlib.sha256(as_text(measurement.metadata).encode(errors="replace"))
    for values in _arrays(measurement).values():
        for row in np.atleast_2d(values):
            digest.update(np.ascontiguousarray(row).data)
    return str(uuid.UUID(bytes=digest.digest()[:16], version=4))


def _arrays(measurement: Part) -> Fields:
    """The fields of the `primary` stream. Their bytes make the uid, so their layout is frozen."""
    match measurement:
        case Spectrum(freq_mhz=freq_mhz, sweeps=sweeps):
            return {
                "freq_mhz": np.broadcast_to(freq_mhz, sweeps.shape),
                "signal": sweeps,
                "sweep": np.arange(len(sweeps), dtype=float)[:, None],
                "direction": np.zeros((len(sweeps), 1)),
            }
        case Cube(freq_mhz=freq_mhz, frames=frames):
            return {"freq_mhz": freq_mhz, "sweep": np.zeros(len(frames)), "frame": frames}
        case PulsedRows(columns=columns):
            return dict(columns)
        case Record(time_s=time_s, channels=channels):
            clock = {} if time_s is None else {"time_s": time_s}
            return clock | {name: channels[label] for label, name in field_names(channels).items()}


def as_run(
    path: Path, measurement: Part, result: PartResult, options: Options, md: Fields
) -> RunTables:
    """The run of `raster_odmr` or `widefield_odmr` for ODMR; else an `imported_` kind."""
    primary = _arrays(measurement)
    if isinstance(measurement, Spectrum):
        primary = dict(
            zip(primary, map(np.ravel, np.broadcast_arrays(*primary.values())), strict=True)
        )
    count = len(next(iter(primary.values())))
    kind, settings, described = _declared_as(measurement, options)
    start = start_metadata(
        kind, {}, settings | {"num_points": count}, _notes(path, measurement) | md
    )
    # Files do not say when each sweep was measured.
    time_s = primary.get("time_s", np.zeros(count))
    primary["lab_time_s"] = np.nan_to_num(time_s - np.nanmin(time_s))
    outcome = _result_fields(result, described.get("signal", {}).get("units", ""))
    outcome["summary"] = Field(result.summary().replace("\n", "; "), {})
    outcome["lab_time_s"] = Field(0.0, {})
    streams = {"primary": primary, "result": {k: np.array([v.value]) for k, v in outcome.items()}}
    descriptions = {"primary": described, "result": {k: v.description for k, v in outcome.items()}}
    if isinstance(result, RecordedSweep):
        sweep = {key: each.values for key, each in result.curves.items()}
        sweep["lab_time_s"] = primary["lab_time_s"][result.rows]
        streams = {"primary": primary, "sweep": sweep, **streams}
        descriptions["sweep"] = {key: {"units": each.unit} for key, each in result.curves.items()}
    descriptors = {
        name: {"data_keys": _data_keys(fields, descriptions[name])}
        for name, fields in streams.items()
    }
    for name in streams.keys() - {"result"}:
        streams[name]["time"] = start["time"] + streams[name]["lab_time_s"]
    return RunTables(start, {"exit_status": "success", "reason": ""}, descriptors, streams)


def _declared_as(measurement: Part, options: Options) -> tuple[str, Fields, Fields]:
    """The kind of run, its settings, and what the names of its fields do not say about them."""
    if isinstance(measurement, PulsedRows):
        return measurement.kind, measurement.settings, {}
    if isinstance(measurement, Record):
        channels = {
            name: {"label": label, "units": measurement.units.get(label, "")}
            for label, name in field_names(measurement.channels).items()
        }
        settings = {"channels": channels, "signal_channel": measurement.signal}
        return "imported_record", settings | vars(options.scale), channels
    freq_mhz = np.unique(measurement.freq_mhz[np.isfinite(measurement.freq_mhz)])
    settings = {"freq_mhz": freq_mhz, "lines": options.lines, "num_sweeps": 1}
    if isinstance(measurement, Cube):
        return "widefield_odmr", settings, {"frame": {"external": "STREAM:"}}
    settings["num_sweeps"] = len(measurement.sweeps)
    return "raster_odmr", settings, {"signal": {"units": measurement.unit or "a.u."}}


def _data_keys(fields: Fields, described: Fields) -> Fields:
    source = {"source": "spinsky:import"}
    keys = {key: data_key(key, values[0]) | source for key, values in fields.items()}
    if "frame" in keys:
        keys["frame"]["dtype_numpy"] = fields["frame"].dtype.str
    return {key: each | described.get(key, {}) for key, each in keys.items()}


def _result_fields(result: PartResult, signal_units: str) -> dict[str, Field]:
    if isinstance(result, SpectrumResult):
        return fields_of(result.raster, {"signal": signal_units})
    if isinstance(result, PulsedResult):
        return fields_of(result.found, {"signal": signal_units})
    if isinstance(result, CubeResult):
        return fields_of(result.pixels)
    # As `spinsky fit --json` names them, which has the figures that are in the file's own units.
    printed = {k: v for k, v in result.to_dict().items() if isinstance(v, str | float | bool)}
    hidden = {
        key: Field(each.value, each.description | {"show": False})
        for key, each in fields_of(printed).items()
    }
    return hidden | fields_of(result)


def _notes(path: Path, measurement: Part) -> Fields:
    header = measurement.metadata
    notes = {
        "uid": uid_of(measurement),
        "time": measured_at(header) or path.stat().st_mtime,
        "simulated": False,
        "imported_from": str(path.resolve()),
        "import_notes": measurement.notes,
        # Bluesky allows neither character in a key.
        "header": {re.sub(r"[./]", "_", key) or "_": value for key, value in header.items()},
    }
    if sample := header.get("sample", header.get("Sample")):
        notes["sample"] = str(sample)
    return notes
