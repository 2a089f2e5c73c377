"""Import files and folders into the archive."""

import tempfile
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ...archive import Archive
from ...archive.importing import holds, import_run
from ...files import AxisOnlyError, Cube, Series, is_exported_run, read_run
from ...files.axis_file import is_sidecar
from ...files.runs import asset_beside, is_exported_asset
from ...files.widefield import spool_beside
from .analyse import Options, Part, analyse, read
from .runs import as_run, uid_of
from .spectra import SeriesResult, spectra_of

# In a folder, anything else is a figure, a script or a note.
DATA_SUFFIXES = {
    *(".asc", ".csv", ".dat", ".json", ".tsv", ".txt"),
    *(".h5", ".hdf5", ".mat", ".nc", ".npy", ".npz", ".tif", ".tiff"),
    *(".jsonl", ".lvm", ".ods", ".xls", ".xlsb", ".xlsm", ".xlsx"),
}


@dataclass(frozen=True)
class Outcome:
    """What became of one file, and the uids of the runs that it holds."""

    path: Path
    status: Literal["imported", "present", "skipped", "failed"]
    detail: str
    uids: Sequence[str] = ()


def import_files(
    archive: Archive,
    paths: Sequence[Path],
    options: Options | None = None,
    md: dict[str, Any] | None = None,
) -> Iterator[Outcome]:
    """Import files, and the data files under folders, one by one; a bad one stops no other."""
    for path in _files(paths, archive.folder):
        try:
            yield _import_file(archive, path, options or Options(), md or {})
        except AxisOnlyError as error:
            yield Outcome(path, "failed" if path in paths else "skipped", str(error))
        except (ValueError, OSError, RecursionError) as error:
            yield Outcome(path, "failed", " ".join(str(error).split()))


def _files(paths: Sequence[Path], archive_folder: Path) -> list[Path]:
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        files += [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in DATA_SUFFIXES or spool_beside(file).exists()
            if file.is_file() and not is_sidecar(file)
            if not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
            if archive_folder not in file.resolve().parents and not is_exported_asset(file)
        ]
    return files


def _import_file(archive: Archive, path: Path, options: Options, md: dict[str, Any]) -> Outcome:
    if is_exported_run(path):
        return _restore(archive, path, md)
    measurement = read(path, options)
    parts = spectra_of(measurement) if isinstance(measurement, Series) else [measurement]
    uids = [uid_of(part) for part in parts]
    done = [
        _import_part(archive, path, part, options, md)
        for part, uid in zip(parts, uids, strict=True)
        if not holds(archive, uid)
    ]
    if not done:
        return Outcome(path, "present", "already in the archive", uids)
    (first, summary), (last, _) = done[0], done[-1]
    detail = f"scan {first}: {summary}" if len(done) == 1 else f"scans {first}-{last}"
    return Outcome(path, "imported", detail, uids)


def _import_part(
    archive: Archive, path: Path, part: Part, options: Options, md: dict[str, Any]
) -> tuple[int, str]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        maps = Path(folder, f"{uuid.uuid4()}.nc") if isinstance(part, Cube) else None
        result = analyse(part, options, maps)
        assert not isinstance(result, SeriesResult)
        run = as_run(path, part, result, options, md)
        del result  # Its maps are mapped from their file, and Windows removes no such file.
        return import_run(archive, run, lambda key, name: Path(folder, name)), run.summary


def _restore(archive: Archive, path: Path, md: dict[str, Any]) -> Outcome:
    run = read_run(path)
    uid = run.start["uid"]
    if holds(archive, uid, run):
        return Outcome(path, "present", "already in the archive", [uid])
    run.start.update(md)
    scan_id = import_run(archive, run, partial(asset_beside, path))
    return Outcome(path, "imported", f"scan {scan_id}: {run.summary}", [uid])
