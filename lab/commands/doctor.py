"""`spinsky doctor` and `spinsky example-rig`: getting a rig file right."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

_EXAMPLES = dict(
    sorted((path.stem, path) for path in Path(__file__).parents[1].glob("rigs/*.toml"))
)

# By a phrase of the error. Each model adds its own.
_ADVICE = {
    "in use by another": "close the other spinsky session or queue server",
    "cannot open the port": (
        "check the cable and the port's name (`python -m serial.tools.list_ports -v`), "
        "close other programs that use it, and on Linux join the `dialout` group"
    ),
    "cannot open the VISA address": (
        "check its spelling, such as TCPIP::192.168.1.20::5025::SOCKET; "
        "GPIB and USB need a vendor's VISA library"
    ),
    "the connection failed": (
        "check the cable, the address and the port's number, and that it is switched on"
    ),
    "no reply": "check that it is switched on, and that this port is not another instrument's",
    "this is not": "check the address, and the table's `model`",
    "cannot make sense": "this port probably belongs to another instrument",
}


def doctor(
    rig: Annotated[Path, typer.Option(envvar="SPINSKY_RIG", help="The rig file to check.")],
    transcript: Annotated[
        Path | None,
        typer.Option(help="Log every byte to and from serial and VISA instruments to this file."),
    ] = None,
) -> None:
    """Check a rig file and identify each instrument, without enabling any output."""
    from ...devices.own import importable
    from ...devices.sim.stand_ins import standing_in
    from ..benches import open_stations
    from ..rig_file import read_rig_file

    rig_file = read_rig_file(rig)
    if transcript:
        rig_file = rig_file.model_copy(update={"serial_transcript": transcript})
    print(f"ok      {rig} is valid" + (" (simulated)" if rig_file.simulation else ""))
    with open_stations(rig_file) as stations:
        passed = [
            _report(f"{name}.{table}", probe, station.settings.entries.get(table))
            for name, station in stations.items()
            for table, probe in station.settings.probes(station.bench).items()
        ]
    for name, device in rig_file.devices.items():
        used = standing_in(device) if rig_file.simulation else device
        passed.append(_report(f"devices.{name}", partial(importable, used), device))
    if not all(passed):
        raise typer.Exit(1)


def _report(table: str, probe: Callable[[], str], settings: object) -> bool:
    from ...devices.errors import InstrumentError

    try:
        print(f"ok      {table}: {probe()}")
    except (InstrumentError, ValueError, OSError) as error:
        known = _ADVICE | getattr(settings, "advice", {})
        matching = (advice for phrase, advice in known.items() if phrase in str(error))
        advice = next(matching, "correct that table of the rig file")
        print(f"FAILED  {table}: {error}\n        To fix: {advice}.")
        return False
    return True


def example_rig(
    kind: Annotated[str, typer.Argument(help=f"One of {', '.join(_EXAMPLES)}.")], file: Path
) -> None:
    """Write a commented rig file to start from."""
    if kind not in _EXAMPLES:
        raise typer.BadParameter(f"{kind!r} is not one of {', '.join(_EXAMPLES)}")
    with file.open("xb") as copy:
        copy.write(_EXAMPLES[kind].read_bytes())
    print(f"Wrote {file}. Edit it, then run: spinsky doctor --rig {file}")
