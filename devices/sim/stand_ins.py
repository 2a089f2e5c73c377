"""What takes the place of a lab's own devices in a simulation, so that no hardware moves."""

import logging
from typing import Any, TypeVar

import numpy as np
from bluesky import protocols
from ophyd import Kind, Signal
from ophyd.status import Status

from ..nv.camera import CameraSettings
from ..nv.detectors import DetectorSettings
from ..nv.source import SourceSettings
from ..opm import OpmSettings
from ..opm.lockin_readout import LockInSettings
from ..roles import Entry, RigSettings
from ..settings import OwnDevice
from .nv.optics import LASER_W
from .opm.species import filled_with

log = logging.getLogger(__name__)

Own = TypeVar("Own", bound=OwnDevice)

# Bluesky, the queue server and our plans look for these to learn what a device can do.
_ABILITIES = {name for kind in vars(protocols).values() for name in getattr(kind, "__dict__", ())}
_ABILITIES |= {"component_names", "children", "RealPosition", "precision", "to_dict"}
_EMULATED: dict[type[Entry], dict[str, Any]] = {
    SourceSettings: {"model": "windfreak-synthhd", "port": "own source"},
    DetectorSettings: {"model": "ni-photodiode"},
    CameraSettings: {"model": "pylablib", "camera_class": "Own.Camera"},
    LockInSettings: {"model": "srs-sr860", "address": "own lock-in", "sensitivity_v": 1},
}


class StandIn(Signal):
    """Reads what it was last set to. Any part that is asked of it is another such."""

    answers_at_once = True

    def __init__(self, name: str, parent: Any = None, **values: float) -> None:
        super().__init__(name=name, parent=parent, value=0.0, kind=Kind.hinted)
        for part, value in values.items():
            getattr(self, part).put(value)

    @property
    def position(self) -> Any:
        return self.get()

    def set(self, value: Any, **kwargs: Any) -> Status:
        self.put(value)
        (status := Status()).set_finished()
        return status

    def __getattr__(self, part: str) -> "StandIn":
        if part.startswith("_") or part in _ABILITIES:
            raise AttributeError(part)
        return vars(self).setdefault(part, StandIn(f"{self.name}_{part}", self))


def standing_in(own: Own, values: dict[str, float] | None = None, **keys: Any) -> Own:
    """The table of a device, naming a `StandIn` whose parts have these values at first."""
    if own.simulated:
        return own
    _announce(own)
    named = {"name": own.arguments["name"]} if "name" in own.arguments else {}
    changes = {"device": f"{__name__}:StandIn", "arguments": named | (values or {})}
    return own.model_copy(update=changes | keys)


def _announce(own: OwnDevice) -> None:
    remedy = "If it moves no hardware, put `simulated = true` beside it to use it."
    log.warning("A stand-in takes the place of %s in this simulation. %s", own.device, remedy)


def with_stand_ins(settings: RigSettings, physics: Any) -> Any:
    """A rig's settings, with none of the lab's own hardware. `physics` is its simulation's."""
    if isinstance(settings, OpmSettings):
        physics = filled_with(settings.species, physics)
    tables = {name: _replaced(each, settings, physics) for name, each in settings.entries.items()}
    return settings.model_copy(update=tables)


def _replaced(entry: Any, rig: Any, physics: Any) -> Entry:
    if (thermometer := getattr(entry, "own_thermometer", None)) and not thermometer.simulated:
        _announce(thermometer)
        thermocouple = {"daq": "Own", "polynomial_c": (0.0, 100.0)}
        return entry.model_validate(
            dict(entry) | {"own_thermometer": None, "thermocouple": thermocouple}
        )
    if not isinstance(own := getattr(entry, "own", entry), OwnDevice) or own.simulated:
        return entry
    for role, table in _EMULATED.items():
        if isinstance(entry, role):
            _announce(own)
            shared = {key: getattr(entry, key) for key in role.model_fields}
            if role is DetectorSettings:
                shared |= {"exposure_s": dict(entry)["exposure_s"]}
                shared |= {"daq": rig.triggering_daq or "Own"}
            return role.model_validate(shared | table)
    if hasattr(entry, "limits_c"):  # Its cell is at once as warm as it is set to be.
        values = {"celsius": np.clip(physics.temperature_c, *entry.limits_c)}
        own = standing_in(own, values, setpoint="celsius", measured="celsius", enabled=None)
    elif hasattr(entry, "max_power_w"):
        values = {"watts": min(entry.max_power_w, LASER_W), "on": True}
        own = standing_in(own, values, power="watts", power_unit="W", emission="on")
    elif hasattr(entry, "power_limits_mw"):
        values = {"mw": np.clip(physics.power_mw, *entry.power_limits_mw), "on": True}
        values["ghz"] = np.clip(physics.detuning_ghz, *entry.detuning_limits_ghz)
        own = standing_in(own, values, power="mw", power_unit="mW", detuning="ghz", emission="on")
    else:  # Coils or a stage.
        own = standing_in(own, axes=tuple("xyz"[: len(entry.own.axes)]))
    return entry.model_copy(update={"own": own})
