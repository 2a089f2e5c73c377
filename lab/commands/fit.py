"""`spinsky fit`: the answer in a file, or why it has none."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from .file_options import FREQ_FILE_HELP, FileOptions, with_file_options

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


@with_file_options
def fit(
    file_options: FileOptions,
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="ODMR, pulsed or confocal data, or an OPM record.")],
    freq_file: Annotated[Path | None, typer.Argument(help=FREQ_FILE_HELP)] = None,
    figure: Annotated[
        Path | None, typer.Argument(help="With --plot, a file to save it to.")
    ] = None,
    plot: Annotated[bool, typer.Option("--plot", help="Show the data and their fit.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    maps: Annotated[Path | None, typer.Option(help="Save a cube's maps: .nc or .mat.")] = None,
) -> None:
    """Fit a file from Qudi, MATLAB, NumPy, an oscilloscope or a spreadsheet."""
    from ...files import Cube
    from ..file_analysis.analyse import analyse, read
    from ..file_analysis.spectra import CubeResult, refusal

    if plot and freq_file and not figure and freq_file.suffix.lower() in _FIGURE_SUFFIXES:
        freq_file, figure = None, freq_file
    scratch = TemporaryDirectory(ignore_cleanup_errors=True)
    context.call_on_close(scratch.cleanup)
    try:
        if figure and not (plot and figure.suffix.lower() in _FIGURE_SUFFIXES):
            raise ValueError(f"a figure needs --plot, and an ending among {_FIGURE_SUFFIXES}")
        if not file.is_file():
            raise ValueError(
                "this is a folder; try `spinsky import`" if file.is_dir() else "no such file"
            )
        options = file_options(freq_file)
        measurement = read(file, options)
        if maps and maps.exists():
            raise ValueError(f"{maps} exists: remove it, or choose another name for the maps")
        wants_maps = maps or (plot and isinstance(measurement, Cube))
        fitted = Path(scratch.name, "maps.nc") if wants_maps else None
        result = analyse(measurement, options, fitted)
        if maps and isinstance(result, CubeResult):
            result.pixels.maps.save(maps)
    except (ValueError, OSError) as error:
        reason = " ".join(str(error).split())
        if as_json:
            _print_json(refusal(reason))
        raise ValueError(f"{file.name}: {reason}") from error
    if as_json:
        told = {"summary": result.summary(), "notes": measurement.notes}
        _print_json(refusal("") | result.to_dict() | told)
    else:
        print(f"{file.name}: {'; '.join(measurement.notes)}".removesuffix(": "))
        print(result.summary())
    if plot:
        from ..file_analysis.plotting import plot_file

        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            plot_file(file, measurement, result, options, fitted or Path(), figure)


def _print_json(answer: dict[str, Any]) -> None:
    from ...archive.store.codec import as_json

    print(json.dumps(as_json(answer), allow_nan=False))
