"""`spinsky sources`: the currents or magnets behind a map of field."""

import json
import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import ArchiveOption, RigOption, existing_archive_folder

if TYPE_CHECKING:
    from ...models.nv.cube import CubeMaps
    from ...models.sources import MapResult

PointOption = Annotated[int | None, typer.Option(help="For a series of maps, which point.")]


class Wanted(StrEnum):
    """What to find."""

    current = "current"
    magnetisation = "magnetisation"
    dipoles = "dipoles"
    vector = "vector"
    upward = "upward"


def sources(
    wanted: Annotated[Wanted, typer.Argument(help="What to find.")],
    source: Annotated[str, typer.Argument(help="A file of a map, or a wide-field run.")],
    pixel_um: Annotated[str | None, typer.Option(help="A pixel's side, or sides X,Y.")] = None,
    standoff_um: Annotated[float | None, typer.Option(help="The sensors' height.")] = None,
    axis: Annotated[str | None, typer.Option(help="X,Y,Z of a single projection.")] = None,
    direction: Annotated[str, typer.Option(help="X,Y,Z of the magnetisation.")] = "0,0,1",
    height_um: Annotated[float | None, typer.Option(help="How far upward to go.")] = None,
    plate: Annotated[str | None, typer.Option(help="A run's diamond, such as 100.")] = None,
    point: PointOption = None,
    reference: Annotated[str | None, typer.Option(help="A run or file to subtract.")] = None,
    array: Annotated[str | None, typer.Option(help="A file's map, or three: BX,BY,BZ.")] = None,
    unit: Annotated[str | None, typer.Option(help="A file's: T, mT, uT, nT, G or mG.")] = None,
    flip: Annotated[bool, typer.Option("--top-row-first", help="Rows run along -y.")] = False,
    out: Annotated[Path | None, typer.Option(help="Save the result: .nc or .mat.")] = None,
    figure: Annotated[Path | None, typer.Option(help="Save its figure, as .png or .pdf.")] = None,
    plot: Annotated[bool, typer.Option("--plot", help="Show its figure.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    archive: ArchiveOption = None,
    rig: RigOption = None,
) -> None:
    """Find the current, magnetisation or dipoles behind a map of field, or transform the map."""
    from ...files.field_maps import read_field_map
    from ...models import sources as models

    if out and (out.exists() or out.suffix.lower() not in (".nc", ".mat")):
        raise ValueError(f"--out needs a new file that ends in .nc or .mat, not {out}")
    pixel, along = _numbers(pixel_um, "--pixel-um"), _numbers(axis, "--axis")
    if (field := _stored_maps(source, point, archive, rig)) is None:
        file = read_field_map(Path(source), array, unit)
        field, pixel, along = file.field_ut, pixel or file.pixel_um, along or file.axis
        standoff_um = file.standoff_um if standoff_um is None else standoff_um
        if reference is not None:
            field = field - read_field_map(Path(reference), array, unit).field_ut
        if field.ndim == 2 and along is None:
            raise ValueError("give the direction that this map measures: --axis 0,0,1 for Bz")
        field = field[..., ::-1, :] if flip else field
    elif array or unit or flip:
        raise ValueError("--array, --unit and --top-row-first are for other tools' files")
    else:
        field = field.placed(orientation=plate) if plate else field
        if reference is not None:
            if (other := _stored_maps(reference, None, archive, rig)) is None:
                raise ValueError(f"{reference} is not the maps of a run, as {source} is")
            field = field.minus(other)
    moments = _numbers(direction, "--direction") or ()
    result = {
        Wanted.current: lambda: models.current_density(field, pixel, standoff_um, along),
        Wanted.magnetisation: lambda: models.magnetisation(
            field, pixel, standoff_um, along, moments
        ),
        Wanted.dipoles: lambda: models.fit_dipole(field, pixel, along),
        Wanted.vector: lambda: models.vector_field(field, pixel, along),
        Wanted.upward: lambda: models.continue_upward(field, pixel, height_um, along),
    }[wanted]()
    _print(result, as_json)
    if out:
        result.save(out)
    if figure or plot:
        from matplotlib import pyplot

        from ...callbacks import plot_sources

        drawn = plot_sources(result)
        if figure:
            drawn.savefig(figure, dpi=150)
        if plot:
            pyplot.show()
        pyplot.close(drawn)


def _stored_maps(
    source: str, point: int | None, archive: Path | None, rig: Path | None
) -> "CubeMaps | None":
    """The maps of a run or in one of our files; None for another tool's file."""
    from ...archive import Archive
    from ...models.datasets import maps_file
    from ...models.nv.cube import CubeMaps, netcdf

    if Path(source).is_file():
        return CubeMaps.load(source) if netcdf.holds_maps(source) else None
    if not re.fullmatch(r"-?[\da-f-]+", source):
        raise ValueError(f"there is no file {source}")
    with Archive(existing_archive_folder(archive, rig)) as opened:
        return CubeMaps.load(maps_file(opened.assets(source), source, point))


def _numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(each) for each in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} takes numbers with commas between, not {text!r}") from None


def _print(result: "MapResult", as_json: bool) -> None:
    from ...archive.store import codec
    from ...models.results import fields_of

    dipoles = getattr(result, "dipoles", ())
    if as_json:
        answer, *rows = (
            {name: field.value for name, field in fields_of(each).items()}
            for each in (result, *dipoles)
        )
        print(json.dumps(codec.as_json(answer | ({"dipoles": rows} if rows else {}))))
        return
    print(result.summary())
    for number, dipole in enumerate(dipoles if len(dipoles) > 1 else ()):
        print(f"{number:4}  {dipole.summary()}")
