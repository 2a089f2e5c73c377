"""`spinsky import`: other tools' files, and our own exports, as archived runs."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from .file_options import FREQ_FILE_HELP, FileOptions, with_file_options
from .options import ArchiveOption, RigOption, archive_folder


@with_file_options
def import_files(
    file_options: FileOptions,
    paths: Annotated[list[Path], typer.Argument(help="Files, or folders to search.")],
    sample: Annotated[str | None, typer.Option(help="The sample, to search for later.")] = None,
    archive: ArchiveOption = None,
    rig: RigOption = None,
    freq_file: Annotated[Path | None, typer.Option(help=FREQ_FILE_HELP)] = None,
) -> None:
    """Fit files and archive them as runs. Those already in the archive are left alone."""
    from ...archive import Archive
    from ..file_analysis import importing

    options = file_options(freq_file)
    md = {} if sample is None else {"sample": sample}
    counts: Counter[str] = Counter()
    with Archive(archive_folder(archive, rig)) as opened:
        for outcome in importing.import_files(opened, paths, options, md):
            counts[outcome.status] += 1
            print(f"{outcome.status:8} {outcome.path}: {outcome.detail}", flush=True)
    total = ", ".join(f"{count} {status}" for status, count in counts.items())
    if counts["failed"] or not total:
        raise ValueError(f"files: {total}" if total else "no data files found")
    print(f"Files: {total}")
