"""Emulators of pylablib's cameras, as far as our drivers use them. All have the Neo's sensor."""

import math
from collections import deque, namedtuple
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...clock import Clock
from ...drivers.camera import Frame
from ...drivers.daq import TIMEBASE_HZ
from .. import latency
from ..daq import PulseTrain

Roi = tuple[int, int, int, int, int, int]
#: The electrons in each binned pixel, from a start, an exposure and a rolling shutter's readout.
Light = Callable[[Roi, float, float, float], NDArray[np.floating]]

SENSOR_SIZE = (2560, 2160)
ROW_TIME_S = 9.24e-6
_WELL_ELECTRONS = 0.45 * 2**16
_READ_NOISE_ELECTRONS = 1.4
_OFFSET_SHARE = 100 / 2**16
_ROOM_C, _COOLING_S = 22.0, 30.0

_Info = namedtuple("_Info", ["model", "serial_number"])


class CameraError(RuntimeError):
    """As each maker's in pylablib."""


class CameraTimeoutError(CameraError):
    """As each maker's in pylablib."""


class CameraEmulator:
    """What they have in common. A trigger that comes while it is busy is ignored."""

    Error = FrameTransferError = CameraError
    TimeoutError = CameraTimeoutError
    bits = 16
    #: Whether a frame may begin while the one before it is being read.
    overlaps = False
    #: A region's edges are rounded down to multiples of this.
    edge_step = 1

    def __init__(self, clock: Clock, light: Light, rng: np.random.Generator) -> None:
        self._clock, self._light, self._rng = clock, light, rng
        self.cav: dict[str, Any] = {}
        #: What befalls the coming triggers, one each; None lets a frame through.
        self.faults: deque[Literal["missed", "lost", "doubled"] | None] = deque()
        #: The pulses on its trigger input, which idle high.
        self.trigger_input: Callable[[], PulseTrain | None] = lambda: None
        self.unplugged = self.acquiring = False
        #: How long it has spent exposing or reading out.
        self.busy_s = 0.0
        self._exposure_s, self._trigger_mode, self._is_rising = 0.01, "int", True
        self._roi: Roi = (0, SENSOR_SIZE[0], 0, SENSOR_SIZE[1], 1, 1)
        self._unread: list[Frame | None] = []
        self._train, self._edges_seen, self._ready_s = None, 0, -math.inf

    def get_device_info(self) -> _Info:
        return _Info(type(self).__name__, "0001")

    def get_detector_size(self) -> tuple[int, int]:
        return SENSOR_SIZE

    def set_roi(self, left: int, right: int, top: int, bottom: int, *bins: int) -> tuple[int, ...]:
        edges = (each - each % self.edge_step for each in (left, right, top, bottom))
        self._roi = (*edges, *(bins or (1, 1)))  # pyright: ignore[reportAttributeAccessIssue]
        return self._roi

    def set_exposure(self, exposure: float) -> float:
        self._exposure_s = max(exposure, ROW_TIME_S)
        return self._exposure_s

    def set_trigger_mode(self, mode: str) -> None:
        self._trigger_mode = mode

    def setup_acquisition(self, mode: str, nframes: int) -> None:
        pass

    def start_acquisition(self) -> None:
        self._check_cable()
        self._clock.spend(latency.CAMERA_START_S)
        self.acquiring, self._unread = True, []

    def stop_acquisition(self) -> None:
        self._check_cable()
        self.acquiring = False

    def close(self) -> None:
        self.acquiring = False

    def snap(self, timeout: float) -> Frame | None:
        self.start_acquisition()
        if self._trigger_mode == "int":
            self._expose(self._clock.now_s())
        self.wait_for_frame(timeout)
        self.stop_acquisition()
        if self._unread[0] is None:
            raise CameraError("a frame was lost")
        return self._unread[0]

    def send_software_trigger(self) -> None:
        self._check_cable()
        if not (self.acquiring and self._trigger_mode == "software"):
            raise CameraError("a software trigger is not available now")
        self._clock.spend(latency.USB_S)
        self._expose(self._clock.now_s())

    def wait_for_frame(self, timeout: float) -> None:
        self._check_cable()
        while not self._unread and (edge_s := self._next_edge_s()) is not None:
            if edge_s >= self._ready_s:
                self._expose(edge_s)
        if not self._unread:
            self._clock.sleep(timeout)
            raise CameraTimeoutError

    def read_multiple_images(self, missing_frame: str = "skip") -> list[Frame | None]:
        while (edge_s := self._next_edge_s(self._clock.now_s())) is not None:
            if edge_s >= self._ready_s:
                self._expose(edge_s)
        frames, self._unread = self._unread, []
        return [frame for frame in frames if frame is not None or missing_frame == "none"]

    def get_frame_readout_time(self) -> float:
        return ROW_TIME_S * (self._roi[3] - self._roi[2])

    def _next_edge_s(self, by_s: float = math.inf) -> float | None:
        if (train := self.trigger_input()) is not self._train:
            self._train, self._edges_seen = train, 0
        if not (train and self.acquiring and self._trigger_mode == "ext"):
            return None
        low_s = (train.period_ticks - train.high_ticks) / TIMEBASE_HZ
        edge_s = train.first_edge_s + self._edges_seen * train.period_s + low_s * self._is_rising
        if self._edges_seen >= train.count or edge_s + self._exposure_s > by_s:
            return None
        self._edges_seen += 1
        return edge_s

    def _expose(self, start_s: float) -> None:
        readout_s, per_count = self.get_frame_readout_time(), _WELL_ELECTRONS / 2**self.bits
        electrons = self._light(self._roi, start_s, self._exposure_s, readout_s).astype(np.float32)
        frame_s = self._exposure_s + readout_s
        self._ready_s = start_s + (max(self._exposure_s, readout_s) if self.overlaps else frame_s)
        self.busy_s += frame_s
        self._clock.sleep(start_s + frame_s + latency.USB_S - self._clock.now_s())
        spread = np.sqrt(electrons + _READ_NOISE_ELECTRONS**2 * self._roi[4] * self._roi[5])
        electrons += spread * self._rng.standard_normal(electrons.shape, np.float32)
        counts = np.rint(electrons / per_count + _OFFSET_SHARE * 2**self.bits)
        frame = self._as_read(counts.clip(0, 2**self.bits - 1).astype(np.uint16))
        fault = self.faults.popleft() if self.faults else None
        self._unread += {None: [frame], "missed": [], "lost": [None], "doubled": [frame] * 2}[fault]

    def _as_read(self, frame: Frame) -> Frame:
        return frame

    def _check_cable(self) -> None:
        if self.unplugged:
            raise CameraError("the camera does not respond")


class AndorEmulator(CameraEmulator):
    """Its region is set through its features."""

    def __init__(self, clock: Clock, light: Light, rng: np.random.Generator) -> None:
        super().__init__(clock, light, rng)
        self.cav |= {"ElectronicShutteringMode": "Rolling", "TemperatureControl": "-30.00"}
        self.ca = {"TemperatureControl": SimpleNamespace(values=["-15.00", "-30.00", "-40.00"])}
        self._cooling_since_s = math.inf

    def set_exposure(self, exposure: float) -> float:
        bins, left, top = int(self.cav["AOIBinning"][0]), self.cav["AOILeft"], self.cav["AOITop"]
        width, height = bins * self.cav["AOIWidth"], bins * self.cav["AOIHeight"]
        self._roi = left - 1, left - 1 + width, top - 1, top - 1 + height, bins, bins
        self.cav["ReadoutTime"] = self.get_frame_readout_time()
        return super().set_exposure(exposure)

    def set_cooler(self, on: bool) -> None:
        self._cooling_since_s = self._clock.now_s() if on else math.inf

    def get_temperature(self) -> float:
        cooled = -math.expm1(min(self._cooling_since_s - self._clock.now_s(), 0) / _COOLING_S)
        return _ROOM_C + cooled * (float(self.cav["TemperatureControl"]) - _ROOM_C)

    def call_command(self, name: str) -> None:
        {"SoftwareTrigger": self.send_software_trigger}[name]()

    def _as_read(self, frame: Frame) -> Frame:
        # Rows come padded, and pylablib 1.4.5 trims the rows where it should trim the columns.
        return np.pad(frame, ((0, 0), (0, -frame.shape[1] % 4)))[: frame.shape[1]]


class DcamEmulator(CameraEmulator):
    """It triggers on the falling edge until it is told otherwise."""

    def __init__(self, clock: Clock, light: Light, rng: np.random.Generator) -> None:
        super().__init__(clock, light, rng)
        self.cav["BIT PER CHANNEL"], self._is_rising = 16.0, False

    def setup_ext_trigger(self, invert: bool) -> None:
        self._is_rising = invert


class ThorlabsEmulator(CameraEmulator):
    """Its internal mode takes software triggers."""

    bits = 12

    def get_sensor_info(self) -> SimpleNamespace:
        return SimpleNamespace(bit_depth=self.bits)

    def set_trigger_mode(self, mode: str) -> None:
        self._trigger_mode = {"int": "software", "ext": "ext"}[mode]

    def setup_ext_trigger(self, polarity: str) -> None:
        self._is_rising = polarity == "rise"

    def start_acquisition(self, frames_per_trigger: Any = None, auto_start: bool = True) -> None:
        super().start_acquisition()
        if auto_start or frames_per_trigger != 1:
            self.faults.append("doubled")


class GenICamEmulator(CameraEmulator):
    """It is triggered as its features say, and does not bin."""

    bits, edge_step = 12, 4

    def __init__(self, clock: Clock, light: Light, rng: np.random.Generator) -> None:
        super().__init__(clock, light, rng)
        self.cav |= {"PixelFormat": "Mono12", "TriggerMode": "Off"}

    def set_roi(self, left: int, right: int, top: int, bottom: int) -> tuple[int, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return super().set_roi(left, right, top, bottom)[:4]

    def set_attribute_value(self, name: str, value: Any, error_on_missing: bool) -> None:
        self.cav[name] = value

    def start_acquisition(self) -> None:
        features, self.bits = self.cav, int(self.cav["PixelFormat"][4:])
        source = "software" if features["TriggerSource"] == "Software" else "ext"
        self._trigger_mode = source if features["TriggerMode"] == "On" else "int"
        self._is_rising = features.get("TriggerActivation") == "RisingEdge"
        super().start_acquisition()

    def call_command(self, name: str) -> None:
        {"TriggerSoftware": self.send_software_trigger}[name]()
