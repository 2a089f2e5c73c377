"""`spinsky export`: a run as a file for other programs."""

from pathlib import Path
from typing import Annotated

import typer

from .options import ArchiveOption, RigOption, existing_archive_folder
from .sources import PointOption


def export(
    run: Annotated[str, typer.Argument(help="A scan id, a uid, or -1 for the latest.")],
    out: Annotated[
        Path,
        typer.Argument(help="The file: .csv, .nc, .h5, NAME_meg.bin for MNE, or .mat for maps."),
    ],
    stream: Annotated[str | None, typer.Option(help="The stream for a CSV's table.")] = None,
    point: PointOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    archive: ArchiveOption = None,
    rig: RigOption = None,
) -> None:
    """Write a run, with its units, metadata and result, as CSV or netCDF."""
    from ...archive import Archive
    from ...archive.exporting import export_run
    from ...models.datasets import maps_file, save_dataset

    if out.exists() and not force:
        raise ValueError(f"{out} exists; add --force to replace it")
    with Archive(existing_archive_folder(archive, rig)) as opened:
        uid = opened.uid(run)  # -1 may move on meanwhile, to a run with other maps.
        if out.suffix.lower() == ".mat":
            sources, written = [maps_file(opened.assets(uid), run, point)], [out]
        else:
            written = export_run(opened, uid, out, stream)
            sources = list(opened.assets(uid).values()) if written[1:] else []
    for path, source in zip(written[::-1], sources[::-1], strict=False):
        from ...models.nv.cube import CubeMaps, netcdf  # It loads numba, which takes a second.

        if netcdf.holds_maps(source):  # As stored, they have no coordinates, and hold guesses.
            save_dataset(CubeMaps.load(source).to_xarray(), path, replace=True)
    print(*written, sep="\n")
