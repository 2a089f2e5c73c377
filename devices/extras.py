"""A lab's further devices, such as a stage, which fill no role and are used as they are."""

import keyword
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from bluesky.protocols import Readable
from pydantic import AfterValidator

from .clock import Clock
from .errors import InstrumentError
from .own import IMPORT_ADVICE, Caller
from .settings import Interval, Number, OwnDevice


def _python_name(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
        raise ValueError("must be a Python name that does not start with an underscore")
    return name


DeviceName = Annotated[str, AfterValidator(_python_name)]


class ExtraDevice(OwnDevice):
    """A table under `[devices]`."""

    #: Whether each measurement starts by reading it.
    baseline: bool = True
    #: Plans may not set it outside these. For a device with parts, a table of them by name.
    limits: Interval[Number] | dict[str, Interval[Number]] | None = None
    advice: ClassVar = IMPORT_ADVICE


def connect_extras(
    tables: Mapping[str, ExtraDevice], clock: Clock, taken: set[str]
) -> tuple[dict[str, Any], list[Any], dict[Any, tuple[float, float]]]:
    """The devices by name, those for the baseline, which has the fields `taken`, and limits."""
    devices, in_baseline, limits = {}, [], {}
    for name, settings in tables.items():
        try:
            caller = Caller(settings, clock, name)
            device = devices[name] = caller.device
            if isinstance(given := settings.limits or {}, dict):
                limits |= {caller.part(part): each for part, each in given.items()}
            else:
                limits[device] = given
            if not (settings.baseline and isinstance(device, Readable)):
                continue
            fields = caller.call(device.describe)
        except Exception as error:
            raise InstrumentError(f"devices.{name}: {error}") from error
        if unfit := [key for key, each in fields.items() if key in taken or "external" in each]:
            raise InstrumentError(
                f"devices.{name}: the baseline cannot take {', '.join(unfit)}: "
                "give the device another `name`, or set `baseline = false`"
            )
        taken = taken | set(fields)
        in_baseline.append(device)
    return devices, in_baseline, limits
