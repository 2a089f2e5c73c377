"""What a series varies: Movables, and arguments of its measurement."""

import inspect
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from bluesky.protocols import Checkable, Movable, Readable
from bluesky.utils import Msg, MsgGenerator

from ...devices.instrument import Setting
from ...devices.rig import Rig
from ...models.annotations import checked
from ..declaring.arguments import plain

MOST_POINTS = 1_000_000


@dataclass(frozen=True)
class Axis:
    """One thing that is varied: a `device`, an `argument` of the measurement, or both at once."""

    name: str
    values: list[Any]
    device: Any
    argument: str

    @property
    def column(self) -> str:
        """The column of what was asked for. A device's own column has what it read back."""
        return f"{self.name}_setpoint" if isinstance(self.device, Readable) else self.name

    @cached_property
    def cells(self) -> list[Any]:
        """Its values as a table holds them: all numbers, or else all text."""
        are_numbers = all(isinstance(each, numbers.Real) for each in plain(self.values))
        return [float(each) if are_numbers else str(each) for each in plain(self.values)]


def axes_of(over: Any, rig: Rig, measurement: Callable[..., Any]) -> list[Axis]:
    """The axes that `over` names, once all their values are known to be within the limits."""
    pairs = list(over.items()) if isinstance(over, Mapping) else over or []
    axes, arguments = [], list(inspect.signature(measurement).parameters)[1:]
    for varied, given in checked("over", pairs, list[tuple[Any, Any]]):
        if isinstance(varied, str) and varied in arguments:
            device, name, argument = None, varied, varied
        else:
            device = _device(varied, rig, arguments)
            # A measurement that has an argument for a setting would otherwise use its default.
            has_argument = isinstance(device, Setting) and device.attr_name in arguments
            name, argument = device.name, device.attr_name if has_argument else ""
        if not (values := list(checked(f"the values of {name}", given, list))):
            raise ValueError(f"there are no values of {name}")
        axes.append(Axis(name, values, device, argument))
    if len({axis.name for axis in axes}) < len(axes):
        raise ValueError("over names the same thing twice")
    if (count := math.prod(len(axis.values) for axis in axes)) > MOST_POINTS:
        raise ValueError(f"a series has at most {MOST_POINTS:,} points, not {count:,}")
    for axis in axes:
        for value in axis.values if isinstance(axis.device, Checkable) else ():
            axis.device.check_value(value)
    return axes


def read_back(axes: Sequence[Axis]) -> MsgGenerator[dict[str, Any]]:
    """Where each device says that it is, which may be a rounded value."""
    row = {}
    for axis in axes:
        readings = None if isinstance(axis.device, Readable) else {}
        while readings is None:  # A pause that lands on a read has it answered with None.
            readings = yield Msg("read", axis.device)
        if axis.name in readings and np.isscalar(readings[axis.name]["value"]):
            row[axis.name] = readings[axis.name]["value"]
    return row


def _device(varied: Any, rig: Rig, arguments: Sequence[str]) -> Any:
    found = varied
    if isinstance(varied, str):
        found = rig
        for part in varied.removeprefix(f"{rig.name}.").split("."):
            found = None if part.startswith("_") else getattr(found, part, None)
    if not isinstance(found, Movable):
        raise ValueError(
            f"a series cannot vary {varied!r}: give a Movable, the name of one of the rig's "
            f"settings, or one of the arguments {', '.join(arguments) or '(there are none)'}"
        )
    return found
