"""The `[nv]` table of a rig file."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from ...models import nv
from ...models.nv import Calibration, FieldRange
from ...models.sequences import Spin
from ..bench import Bench
from ..coils import CoilSupply
from ..pulsed.counter import GatedCounterSettings
from ..pulsed.generator import PulsesSettings
from ..pulsed.scanner import ScannerSettings
from ..roles import RigSettings, Role
from ..settings import Gain, Interval, Megahertz, Number, Orientation, RigPath
from .camera import CameraSettings
from .detectors import DetectorSettings
from .laser import LaserSettings
from .source import SourceSettings

Millitesla = Annotated[float, Field(ge=-1e5, le=1e5)]


class CoilSettings(CoilSupply):
    """The role of `[nv.coils]`."""

    #: The field of the x, y and z coils for each mA, with its sign.
    mt_per_ma: tuple[Gain, Gain, Gain]
    #: The largest field that a coil may be set to.
    limit_mt: Millitesla = Field(gt=0)
    #: The most that a plan moves a coil to learn the field's order and signs; by default never.
    step_mt: Millitesla = Field(default=0, ge=0)
    unit = "mt"

    @classmethod
    def implied(cls, table: dict[str, Any]) -> dict[str, Any]:
        if "port" not in table and "daq" in table:
            return table | {"model": "ni-outputs"}
        return {key: table[key] for key in table if key != "channels"} | {"model": "vernier"}


class NvSettings(RigSettings):
    """The instruments of an NV rig, and what is known about its diamond."""

    source: Role[SourceSettings]
    #: Three names for one role. The first that is given is used, or else the camera's sum.
    detector: Role[DetectorSettings] | None = None
    own_detector: Role[DetectorSettings] | None = None
    photodiode: Role[DetectorSettings] | None = None
    camera: Role[CameraSettings] | None = None
    laser: Role[LaserSettings] | None = None
    coils: Role[CoilSettings] | None = None
    pulses: Role[PulsesSettings] | None = None
    counter: Role[GatedCounterSettings] | None = None
    scanner: Role[ScannerSettings] | None = None
    #: A table, or the file that `Spin.save` wrote.
    spin: Spin = Spin()
    #: The frequencies that plans sweep by default.
    window_mhz: Interval[Megahertz] = (2530.0, 3250.0)
    #: The file that `Calibration.save` wrote.
    calibration: RigPath | None = None
    field_range: dict[str, tuple[Number, Number]] | None = None
    #: The field with the coils at zero, in the crystal's frame.
    bias_mt: tuple[Millitesla, Millitesla, Millitesla] | None = None
    #: The same field in the laboratory's frame, which needs an `orientation`.
    lab_bias_mt: tuple[Millitesla, Millitesla, Millitesla] | None = None
    #: The plate ("100", "110" or "111"), or the laboratory's axes as directions of the crystal.
    orientation: Orientation | None = None
    #: The file that `calibrate_coils` saved.
    coil_calibration: RigPath | None = None

    @property
    def chosen_detector(self) -> DetectorSettings | None:
        """None if the gated counter or the camera is the detector."""
        return self.detector or self.own_detector or self.photodiode

    @property
    def triggering_daq(self) -> str | None:
        """The NI device whose counter can step the source."""
        detector, frames = self.chosen_detector, self.camera and self.camera.trigger
        return (detector and detector.triggering_daq) or (frames.daq if frames else None)

    @property
    def daq_channels(self) -> list[tuple[str, str]]:
        steps, daq = self.source.trigger, self.triggering_daq
        return super().daq_channels + ([(daq, steps.counter)] if steps and daq else [])

    def probes(self, bench: Bench) -> dict[str, Callable[[], str]]:
        found = super().probes(bench)
        if path := self.calibration:
            found["calibration"] = lambda: Calibration.load(path).summary()
        if learnt := self.coil_calibration:
            found["coil_calibration"] = lambda: nv.CoilCalibration.load(learnt).summary()
        if bounds := self.field_range:
            found["field_range"] = lambda: str(FieldRange.from_dict(bounds))
        return found

    @field_validator("spin", mode="before")
    @classmethod
    def _from_its_file(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, str):
            return given
        path = Path((info.context or {}).get("folder", ""), Path(given).expanduser())
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        return json.loads(path.read_text(encoding="utf-8"))

    @model_validator(mode="after")
    def _can_pulse(self) -> Self:
        if bool(self.pulses) != bool(self.counter) or (self.scanner and not self.pulses):
            raise ValueError("`pulses` and `counter` need each other, and `scanner` needs both")
        return self

    @model_validator(mode="after")
    def _can_measure(self) -> Self:
        detector = self.chosen_detector
        if not (detector or self.camera or self.counter):
            raise ValueError("give a `detector`, `photodiode`, `counter` or `camera` table")
        low_mhz, high_mhz = self.source.limits_mhz
        if "window_mhz" in self.model_fields_set and not (
            low_mhz <= self.window_mhz[0] and self.window_mhz[1] <= high_mhz
        ):
            raise ValueError(f"`window_mhz` must lie within {low_mhz:g} to {high_mhz:g} MHz")
        return self

    @model_validator(mode="after")
    def _can_be_triggered(self) -> Self:
        steps, daq = self.source.trigger, self.triggering_daq
        if steps and not daq:
            raise ValueError(
                "`source.trigger` needs a detector on a DAQ, or a `camera.trigger`, to send pulses"
            )
        if self.camera and self.camera.trigger and not (steps and self.camera.trigger.daq == daq):
            raise ValueError(f"`camera.trigger` needs a `source.trigger`, and must be on {daq} too")
        return self

    @model_validator(mode="after")
    def _has_one_frame(self) -> Self:
        if self.coil_calibration and (self.orientation or self.bias_mt or self.lab_bias_mt):
            raise ValueError(
                "`coil_calibration` holds the orientation and the bias: remove `orientation`, "
                "`bias_mt` and `lab_bias_mt`"
            )
        if self.lab_bias_mt and (self.bias_mt or not self.orientation):
            raise ValueError("`lab_bias_mt` needs an `orientation`, and replaces `bias_mt`")
        return self
