"""What the NV rig asks of a camera, and how pylablib's common interface gives it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InstrumentError

Frame = NDArray[np.uint16]

FULL_SCALE_COUNTS = 65535
_FRAME_MARGIN_S = 5.0
_BUFFER_FRAMES = 32
_VERY_SHORT_S = 1e-4  # A camera that cannot do it takes its own shortest.


class Region(NamedTuple):
    """Part of the sensor, in unbinned pixels."""

    left: int
    top: int
    width: int
    height: int


class View(NamedTuple):
    """How frames are to be taken."""

    region: Region
    binning: int
    exposure_s: float


class CameraDriver:
    """A lost or a surplus frame is an `InstrumentError`, so none is ever mislabelled."""

    binnings: tuple[int, ...] = (1,)
    #: Columns and rows.
    sensor_size: tuple[float, float] = (math.inf, math.inf)

    def __init__(self, name: str) -> None:
        self.name = name

    def identify(self) -> str:
        return self.name

    def full_scale_counts(self) -> int:
        """What a saturated pixel reads."""
        return FULL_SCALE_COUNTS

    def temperature_c(self) -> float | None:
        """That of its sensor, if it tells."""
        return None

    def frame_shape(self, region: Region, binning: int) -> tuple[int, int]:
        """Rows and columns of a frame. Raises ValueError if the camera cannot give it."""
        left, top, width, height = region
        columns, rows = self.sensor_size
        if binning not in self.binnings:
            raise ValueError(f"{self.name}: binning must be one of {self.binnings}, not {binning}")
        if not (0 <= left < left + width <= columns and 0 <= top < top + height <= rows):
            raise ValueError(f"{self.name}: {region} is not on its {columns} × {rows} sensor")
        if width % binning or height % binning:
            raise ValueError(f"{self.name}: {region} is not a whole number of {binning}× bins")
        return height // binning, width // binning

    def expose(self, view: View) -> Frame:
        """Take one frame, all of it after this call."""
        raise NotImplementedError

    def disarm(self) -> None:
        """Stop acquiring, and drop any frame that is on its way."""

    def checked(self, frame: Any, view: View) -> Frame:
        """A copy of the frame, once it is known to be what was asked for."""
        frame, shape = np.asarray(frame), self.frame_shape(view.region, view.binning)
        if frame.shape != shape:
            raise InstrumentError(f"{self.name}: got a frame of {frame.shape} pixels, not {shape}")
        with np.errstate(invalid="ignore"):
            counts = frame.astype(np.uint16)
        if not (np.can_cast(frame.dtype, np.uint16) or np.array_equal(counts, frame)):
            raise InstrumentError(f"{self.name}: its pixels are not whole numbers up to 65535")
        return counts


class PylablibCamera(CameraDriver):
    """`camera` is any of pylablib's. Each maker's subclass says how it is triggered."""

    binnings = tuple(range(1, 9))

    def __init__(self, name: str, camera: Any, settings: Any = None) -> None:
        super().__init__(name)
        self._camera, self._settings = camera, settings
        self._set_for: tuple[View, bool] | None = None
        self._is_armed = False
        with self._named_errors():
            self.sensor_size = camera.get_detector_size()

    def identify(self) -> str:
        with self._named_errors():
            info = self._camera.get_device_info()._asdict()
        told = (key for key in info if any(word in key for word in ("model", "serial", "product")))
        return ", ".join(f"{key.replace('_', ' ')} {info[key]}" for key in told)

    def set_features(self, features: dict[str, Any]) -> None:
        """Set them by the maker's own names."""
        if features and not hasattr(self._camera, "cav"):
            raise InstrumentError(f"{self.name}: pylablib sets no `features` on this camera")
        with self._named_errors():
            for name, value in features.items():
                self._camera.cav[name] = value

    def expose(self, view: View) -> Frame:
        with self._named_errors():
            self.arm(view, external=False)
            self._fire()
            if len(frames := self.frames(view, view.exposure_s)) != 1:
                raise InstrumentError(f"{self.name}: {len(frames)} frames came for one trigger")
        return frames[0]

    def disarm(self) -> None:
        self._set_for, self._is_armed = None, False
        with self._named_errors():
            self._camera.stop_acquisition()

    def readout_s(self, view: View) -> float:
        """From the end of an exposure until it can begin the next."""
        with self._named_errors():
            if not (self._set_for and self._set_for[0] == view):
                self._set_up(view, external=True)
            return self._readout_s()

    def shortest_exposure_s(self) -> float:
        self.disarm()
        with self._named_errors():
            return self._camera.set_exposure(_VERY_SHORT_S)

    def arm(self, view: View, external: bool) -> None:
        """Have `_fire`, or else each rising edge on its trigger input, start a frame."""
        with self._named_errors():
            self._set_up(view, external)
            if not self._is_armed:
                self._start()
                self._is_armed = True

    def frames(self, view: View, wait_s: float | None) -> list[Frame]:
        """Those that have come. Given the time that one takes, it waits for at least one."""
        with self._named_errors():
            if wait_s is not None:
                self._camera.wait_for_frame(timeout=wait_s + _FRAME_MARGIN_S)
            frames = self._camera.read_multiple_images(missing_frame="none") or []
            if any(frame is None for frame in frames) or (wait_s is not None and not frames):
                raise InstrumentError(f"{self.name}: a frame was lost on its way")
            return [self.checked(frame, view) for frame in frames]

    def _choose_trigger(self, external: bool) -> None:
        """Have frames wait for `_fire`, or else for a rising edge."""
        self._camera.set_trigger_mode("ext" if external else "software")

    def _fire(self) -> None:
        self._camera.send_software_trigger()

    def _readout_s(self) -> float:
        raise NotImplementedError

    def _start(self) -> None:
        self._camera.setup_acquisition(mode="sequence", nframes=_BUFFER_FRAMES)
        self._camera.start_acquisition()

    def _select(self, region: Region, binning: int) -> None:
        left, top, width, height = region
        asked = left, left + width, top, top + height, binning, binning
        # Not every camera takes bins.
        taken = tuple(self._camera.set_roi(*asked[: 4 if binning == 1 else 6]))
        if (*taken, 1, 1)[:6] != asked:
            nearest = Region(taken[0], taken[2], taken[1] - taken[0], taken[3] - taken[2])
            raise InstrumentError(
                f"{self.name}: cannot take {region} in {binning}× bins; the nearest is {nearest} "
                f"in {(*taken, 1)[4]}× bins"
            )

    def _set_up(self, view: View, external: bool) -> None:
        if self._set_for == (view, external):
            return
        self.disarm()
        self._choose_trigger(external)
        self._select(view.region, view.binning)
        # This clamps silently, and returns what it did.
        asked_s, taken_s = view.exposure_s, self._camera.set_exposure(view.exposure_s)
        if abs(taken_s - asked_s) > 0.05 * asked_s:
            raise InstrumentError(f"{self.name}: cannot expose {asked_s} s, only {taken_s} s")
        self._set_for = view, external

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._set_for = None  # Setting up again discards a frame that is still on its way.
            if isinstance(error, InstrumentError):
                raise
            if isinstance(error, self._camera.TimeoutError):
                raise InstrumentError(f"{self.name}: no frame came after the trigger") from error
            if isinstance(error, self._camera.Error | self._camera.FrameTransferError):
                raise InstrumentError(f"{self.name}: {error}") from error
            raise
