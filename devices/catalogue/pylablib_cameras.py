"""Cameras of any maker that pylablib drives."""

import pkgutil
import re
from functools import partial
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from ..bench import Bench
from ..drivers.andor import AndorNeo
from ..drivers.camera import FULL_SCALE_COUNTS, Frame, PylablibCamera, View
from ..drivers.daq import ADVICE
from ..errors import InstrumentError
from ..nv.camera import Camera, CameraSettings
from ..settings import Address, Number
from ..sim.bench import SimulatedBench
from ..sim.nv import cameras
from ..sim.nv.optics import Optics


class _Dcam(PylablibCamera):
    def full_scale_counts(self) -> int:
        with self._named_errors():
            return 2 ** int(self._camera.cav["BIT PER CHANNEL"]) - 1

    def _choose_trigger(self, external: bool) -> None:
        super()._choose_trigger(external)
        if external:
            self._camera.cav["TRIGGER ACTIVE"] = 1  # An edge.
            self._camera.setup_ext_trigger(invert=True)  # DCAM's own polarity is negative.

    def _readout_s(self) -> float:
        return self._camera.get_frame_readout_time()


class _Thorlabs(PylablibCamera):
    def full_scale_counts(self) -> int:
        with self._named_errors():
            return 2 ** self._camera.get_sensor_info().bit_depth - 1

    def _choose_trigger(self, external: bool) -> None:
        self._camera.set_trigger_mode("ext" if external else "int")
        if external:
            self._camera.setup_ext_trigger("rise")

    def _start(self) -> None:
        # By default it would trigger itself, and then run freely.
        self._camera.start_acquisition(frames_per_trigger=1, auto_start=False)


class _GenICam(PylablibCamera):
    """By the standard names of features. pylablib does not bin on these."""

    binnings = (1,)

    def full_scale_counts(self) -> int:
        with self._named_errors():
            pixel_format = self._camera.cav["PixelFormat"]
        if not (found := re.fullmatch(r"Mono(8|10|12|16)", pixel_format)):
            raise InstrumentError(f"{self.name}: {pixel_format} is not Mono8, 10, 12 or 16")
        return min(2 ** int(found[1]) - 1, 2**16 - 64)  # Mono16 may be ten bits, shifted up.

    def _choose_trigger(self, external: bool) -> None:
        camera = self._camera
        for feature in "ExposureAuto", "GainAuto":  # They would flatten the resonances.
            camera.set_attribute_value(feature, "Off", error_on_missing=False)
        camera.cav["TriggerSelector"], camera.cav["TriggerMode"] = "FrameStart", "Off"
        camera.cav["ExposureMode"] = "Timed"
        camera.cav["TriggerSource"] = self._settings.line if external else "Software"
        if external:
            camera.cav["TriggerActivation"] = "RisingEdge"
        camera.cav["TriggerMode"] = "On"

    def _fire(self) -> None:
        self._camera.call_command("TriggerSoftware")


class _Snapping(PylablibCamera):
    """Uses only what all of them have, so without pulses it starts afresh for each frame."""

    _is_manual = False

    def expose(self, view: View) -> Frame:
        with self._named_errors():
            self._set_up(view, external=False)
            return self.checked(self._camera.snap(timeout=view.exposure_s + 5), view)

    def _set_up(self, view: View, external: bool) -> None:
        """An automatic exposure or gain would flatten the resonances, and has no common name."""
        if not self._is_manual:
            super()._set_up(view, external=False)
            levels, times_s = [], []
            for share in (1, 0.5, 0.01):
                times_s.append(self._camera.set_exposure(share * view.exposure_s))
                frames = [self._camera.snap(timeout=view.exposure_s + 5) for _ in range(4)]
                levels.append(np.median(frames[-1]))
            self.disarm()
            (full, half), (full_s, half_s) = (np.subtract(x[:2], x[2]) for x in (levels, times_s))
            if not abs(half * full_s - full * half_s) < 0.2 * full * full_s:
                raise InstrumentError(
                    f"{self.name}: its light does not follow the exposure. Turn off any automatic "
                    "exposure or gain, unless the camera is saturated or the laser is off"
                )
            self._is_manual = True
        super()._set_up(view, external)

    def _choose_trigger(self, external: bool) -> None:
        if modes := self._settings.trigger_modes:
            self._camera.set_trigger_mode(modes[external])

    def _start(self) -> None:
        self._camera.start_acquisition()


def _open(kind: str, arguments: dict[str, Any]) -> Any:
    if not find_spec("pylablib"):
        raise InstrumentError("cameras need spinsky's `camera` extra")
    return pkgutil.resolve_name(f"pylablib.devices.{kind.replace('.', ':')}")(**arguments)


class _Pylablib(CameraSettings):
    advice = ADVICE | {
        "`camera` extra": 'install it with `pip install "spinsky[camera]"`',
        "cannot open it": "install the maker's SDK, and close the maker's own program",
    }
    #: Set once when the lab opens, by the maker's own names.
    features: dict[str, bool | int | float | str] = Field(default_factory=dict)
    kinds: ClassVar[tuple[str, type[PylablibCamera], type[cameras.CameraEmulator]]]

    @property
    def _opening(self) -> tuple[str, dict[str, Any]]:
        """Its class within `pylablib.devices`, and what that is made from."""
        raise NotImplementedError

    @property
    def _address(self) -> str:
        return " ".join(map(str, [self._opening[0], *self._opening[1].values()]))

    def driver(self, bench: Bench, name: str) -> PylablibCamera:
        camera = bench.vendor(self._address, partial(_open, *self._opening))
        bench.at_close(camera.close)
        return self.kinds[1](name, camera, self)

    def connect(self, bench: Bench, name: str) -> Camera:
        driver = self.driver(bench, name)
        driver.set_features(self.features)
        return Camera(driver, self, bench, name=name)

    def emulate(self, bench: SimulatedBench, world: Optics) -> None:
        camera = self.kinds[2](bench.clock, world.pixel_electrons, world.rng)
        bench.emulators[0] = bench.emulators[self._address] = camera
        if trigger := self.trigger:
            pulses = bench.daq_emulator(trigger.daq).pulses
            camera.trigger_input = lambda: pulses.get(trigger.counter)


class _Numbered(_Pylablib):
    index: int = Field(default=0, ge=0, le=1000)

    @property
    def _opening(self) -> tuple[str, dict[str, Any]]:
        return self.kinds[0], {"idx": self.index}


class Neo(_Numbered):
    model: str = "andor-neo"
    kinds, tells_readout = ("Andor.AndorSDK3Camera", AndorNeo, cameras.AndorEmulator), True
    #: The cooler is turned on when the lab opens. By default it is left as found.
    cooler_c: Number | None = None

    def connect(self, bench: Bench, name: str) -> Camera:
        camera = super().connect(bench, name)
        if self.cooler_c is not None:
            assert isinstance(camera.driver, AndorNeo)
            camera.driver.cool_to(self.cooler_c)
            camera.cooler_c = self.cooler_c
        return camera


class Hamamatsu(_Numbered):
    model: str = "hamamatsu"
    kinds, tells_readout = ("DCAM.DCAMCamera", _Dcam, cameras.DcamEmulator), True


class Thorlabs(_Pylablib):
    model: str = "thorlabs"
    kinds = "Thorlabs.ThorlabsTLCamera", _Thorlabs, cameras.ThorlabsEmulator
    #: By default the first that is found.
    serial: Address | None = None

    @property
    def _opening(self) -> tuple[str, dict[str, Any]]:
        return self.kinds[0], {"serial": self.serial}


class Basler(_Numbered):
    model: str = "basler"
    kinds = "Basler.BaslerPylonCamera", _GenICam, cameras.GenICamEmulator
    #: The camera's input that the trigger is wired to.
    line: Address = "Line1"


class AlliedVision(Basler):
    model: str = "allied-vision"
    kinds = "AlliedVision.AlliedVisionVimbaXCamera", _GenICam, cameras.GenICamEmulator


class Teledyne(Basler):
    model: str = "teledyne"
    kinds = "Teledyne.TeledyneSpinnakerCamera", _GenICam, cameras.GenICamEmulator
    line: Address = "Line0"


class AnyOther(_Pylablib):
    model: str = "pylablib"
    kinds = "", _Snapping, cameras.CameraEmulator
    #: Within `pylablib.devices`, such as "PCO.PCOSC2Camera", and what it is made from.
    camera_class: str = Field(pattern=r"^\w+\.\w+$")
    arguments: dict[str, Any] = Field(default_factory=dict)
    #: pylablib's names for running freely, and for a frame at each rising edge.
    trigger_modes: tuple[str, str] | None = None

    @model_validator(mode="after")
    def _says_what_cannot_be_asked(self) -> Self:
        if not self.full_scale_counts:
            raise ValueError(f"give `full_scale_counts`, such as 4095 or {FULL_SCALE_COUNTS}")
        if self.trigger and not self.trigger_modes:
            raise ValueError('`trigger` needs `trigger_modes`, such as ["int", "ext"]')
        return self

    @property
    def _opening(self) -> tuple[str, dict[str, Any]]:
        return self.camera_class, self.arguments
