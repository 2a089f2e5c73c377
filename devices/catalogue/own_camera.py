"""A lab's own camera."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ..bench import Bench
from ..drivers.camera import FULL_SCALE_COUNTS, CameraDriver, Frame, View
from ..nv.camera import CameraSettings
from ..own import Caller, Knob, OwnEntry
from ..settings import OwnDevice


class OwnCamera(OwnDevice):
    """`image` names the Readable that gives a frame after a trigger, and `exposure` a Movable."""

    image: str
    exposure: str


class OwnNvCamera(OwnEntry, CameraSettings):
    own: OwnCamera
    full_scale_counts: int | None = Field(ge=1, le=FULL_SCALE_COUNTS)  # pyright: ignore[reportGeneralTypeIssues]

    @model_validator(mode="after")
    def _is_stepped(self) -> Self:
        if self.trigger:
            raise ValueError("a camera of your own is triggered in software: remove `trigger`")
        return self

    def driver(self, bench: Bench, name: str) -> CameraDriver:
        return _Driver(Caller(self.own, bench.clock, name), self.own, name)


class _Driver(CameraDriver):
    """A region is cut from the frames as the device gives them."""

    def __init__(self, caller: Caller, own: OwnCamera, name: str) -> None:
        super().__init__(name)
        self._caller, self._image = caller, caller.part(own.image)
        self._exposure_path, self._exposure_s = own.exposure, 0.0
        caller.part(own.exposure)

    def expose(self, view: View) -> Frame:
        if (exposure_s := view.exposure_s) != self._exposure_s:
            Knob(self._caller, self._exposure_path, rounding=0.05 * exposure_s).set(exposure_s)
            self._exposure_s = exposure_s
        self._caller.trigger()
        image, (left, top, width, height) = np.squeeze(self._caller.value(self._image)), view.region
        return self.checked(np.atleast_2d(image)[top : top + height, left : left + width], view)

    def disarm(self) -> None:
        self._exposure_s = 0.0
        self._caller.unstage()
