"""The options with which `fit` and `import` settle what a file leaves unsaid."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from ..file_analysis.analyse import Options

FREQ_FILE_HELP = "The frequencies, if they are in another file."
UNIT_HELP = "Of the frequency (MHz, ...), a pulsed file's times (ns, ...) or an OPM's record."
EXPERIMENT_HELP = "Pulsed: rabi, ramsey, t1, echo-tau, echo-2tau, xy8, readout or confocal."

Pair = tuple[float, float]
#: Gives the options, once it is told the file of frequencies, which each command takes its own way.
FileOptions = Callable[[Path | None], "Options"]


def _options(
    freq_file: Path | None,
    column: Annotated[
        str | None, Option(help="The signal's column or array: its name, or its place from 1.")
    ] = None,
    freq_column: Annotated[str | None, Option(help="The frequency's column or array.")] = None,
    reference: Annotated[
        str | None, Option(help="A column or a file to divide the signal by.")
    ] = None,
    unit: Annotated[str | None, Option(help=UNIT_HELP)] = None,
    sweep_mhz: Annotated[
        Pair | None, Option(metavar="FIRST LAST", help="An even frequency axis, if none was saved.")
    ] = None,
    freq_dimension: Annotated[
        int | None, Option(min=0, help="The frequency's dimension in a cube or matrix, from 0.")
    ] = None,
    average: Annotated[
        bool | None, Option("--average/--each", help="Rows are repeats of one spectrum, or differ.")
    ] = None,
    row: Annotated[int | None, Option(help="Only this spectrum of many, from 0.")] = None,
    lines: Annotated[int | None, Option(min=1, max=8, help="The number of resonances.")] = None,
    experiment: Annotated[str | None, Option(help=EXPERIMENT_HELP)] = None,
    sweep_ns: Annotated[
        Pair | None, Option(metavar="FIRST LAST", help="Pulsed: even times, if none were saved.")
    ] = None,
    exponent: Annotated[float | None, Option(help="Pulsed: a decay's exponent, to hold.")] = None,
    span_nt: Annotated[
        float | None, Option(help="OPM sweep: the field from one end of the ramp to the other.")
    ] = None,
    nt_per_volt: Annotated[float | None, Option(help="OPM sweep: the coil's calibration.")] = None,
    slope_mv_per_nt: Annotated[float | None, Option(help="OPM noise: the sweep's slope.")] = None,
    band_hz: Annotated[Pair, Option(metavar="LOW HIGH", help="OPM noise: the band.")] = (5.0, 20.0),
) -> "Options":
    given = locals()
    from ...files import Hints
    from ..file_analysis.analyse import OpmScale, Options

    hints = Hints(**{each.name: given[each.name] for each in fields(Hints)})
    scale = OpmScale(span_nt, nt_per_volt, slope_mv_per_nt, band_hz)
    return Options(hints, scale, lines, row, exponent)


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer these options in place of the command's first parameter, its `FileOptions`."""
    own, shared = ([*inspect.signature(f).parameters.values()][1:] for f in (command, _options))

    @wraps(command)
    def run(**given: Any) -> None:
        command(partial(_options, **{each.name: given.pop(each.name) for each in shared}), **given)

    vars(run)["__signature__"] = inspect.Signature(own + shared)
    run.__annotations__ = {each.name: each.annotation for each in own + shared}
    return run
