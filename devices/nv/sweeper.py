"""The source and a detector working together, a block of frequencies at a time."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..detector import Detector
from ..drivers.camera import Frame, View
from ..errors import InstrumentError
from ..instrument import Procedure
from .camera import Camera
from .laser import PumpLaser
from .source import MicrowaveSource

log = logging.getLogger(__name__)

Floats = NDArray[np.float64]
Exposed = TypeVar("Exposed")
Measured = TypeVar("Measured")

# Setting up a triggered sweep takes about as many commands as stepping through this many points.
_FEWEST_TRIGGERED_POINTS = 8
_LASER_CHECK_S = 1.0
_MOST_SPOILT_LISTS = 3  # After these in a row, the rest of a run's frames are stepped.
_MOST_SATURATED = 0.5  # With more of its pixels saturated, no map is ok.


@dataclass(frozen=True)
class Block:
    """Frequencies to measure, in order."""

    freq_mhz: Floats
    dwell_s: float
    reference: bool = False

    def __str__(self) -> str:
        first, last = self.freq_mhz[[0, -1]]
        return f"{len(self.freq_mhz)} points of {self.dwell_s:g} s from {first:g} to {last:g} MHz"


@dataclass(frozen=True)
class Points:
    """A measured block. With a `reference` (microwaves off), `signal` is the ratio to it."""

    freq_mhz: Floats
    signal: Floats
    reference: Floats | None
    time_s: Floats


@dataclass(frozen=True)
class Shots:
    """Camera frames to take, in order."""

    freq_mhz: Floats
    view: View
    reference: bool

    def __str__(self) -> str:
        return f"{len(self.freq_mhz)} frames of {self.view.exposure_s:g} s"


@dataclass(frozen=True)
class Image:
    """A frame, and perhaps its twin with the microwaves off."""

    freq_mhz: float
    frame: Frame
    reference: Frame | None
    time_s: float


@dataclass
class Images:
    """Those that were taken, the sensor's temperature, and the error that ended them, if any."""

    taken: list[Image] = field(default_factory=list)
    temperature_c: float | None = None
    error: InstrumentError | None = None


class Sweeper:
    """Offers plans the procedures `points`, `images` and `rest`."""

    def __init__(
        self,
        source: MicrowaveSource,
        detector: Detector,
        camera: Camera | None,
        laser: PumpLaser | None,
    ) -> None:
        self._source, self._detector, self._camera, self._laser = source, detector, camera, laser
        self._clock = source.clock
        self._laser_checked_s, self._has_measured = -math.inf, False
        self._spoilt_lists = 0
        #: Opens the switches in the paths of the light and the microwaves, if there are any.
        self.open_gates: Callable[[], object] = lambda: None
        # They carry the source's name, so that stopping the source stops them first.
        self.points = Procedure(source.name, self._clock, self._points)
        #: For a plan that records meanwhile, which a failing status would break into.
        self.points_or_error = Procedure(source.name, self._clock, self._points_or_error)
        self.images = Procedure(source.name, self._clock, self._images)
        self.rest = Procedure(source.name, self._clock, self._rest)

    def times_any_order(self, dwell_s: float, reference: bool) -> bool:
        """Whether blocks of any frequencies are hardware-timed, so that large ones save time."""
        uneven_mhz = np.resize(self._source.freq_mhz.limits, _FEWEST_TRIGGERED_POINTS)
        return bool(self._lists(Block(uneven_mhz, dwell_s, reference)))

    def _points(self, block: Block) -> Points:
        lists = self._lists(block)
        measure = partial(self._triggered, block, lists) if lists else partial(self._stepped, block)
        played_mhz, driven, undriven, time_s = self._attempt(block.freq_mhz[0], measure)
        if not block.reference:
            return Points(played_mhz, driven, None, time_s)
        ratio = np.divide(driven, undriven, out=np.full_like(driven, np.nan), where=undriven != 0)
        return Points(played_mhz, ratio, undriven, time_s)

    def _points_or_error(self, block: Block) -> Points | Exception:
        try:
            return self._points(block)
        except Exception as error:
            return error

    def _images(self, shots: Shots) -> Images:
        camera, images = self._camera, Images()
        assert camera is not None
        expose = partial(camera.driver.expose, shots.view)
        try:
            camera.wait_until_cold()
            images.temperature_c = camera.driver.temperature_c()
            images.taken = self._listed_images(camera, shots)
            for freq_mhz in shots.freq_mhz[len(images.taken) :].tolist():
                step = partial(self._point, freq_mhz, expose, shots.reference)
                images.taken.append(Image(*self._attempt(freq_mhz, step)))
            for image in images.taken[:: max(len(images.taken) - 1, 1)]:
                camera.check_saturation(image.frame, _MOST_SATURATED)
        except InstrumentError as error:
            images.error = error
        return images

    def _listed_images(self, camera: Camera, shots: Shots) -> list[Image]:
        """None if they cannot be timed in hardware, or if a frame goes astray.

        Stepping is then the safer second attempt, since a lost frame spoils only itself.
        """
        source, steps_mhz = self._source, _with_references(shots.freq_mhz, shots.reference).ravel()
        if len(steps_mhz) < _FEWEST_TRIGGERED_POINTS or self._spoilt_lists >= _MOST_SPOILT_LISTS:
            return []
        count, period_s = len(steps_mhz), camera.period_s(shots.view, source.settle_s)
        if not (period_s and source.trigger_wiring and source.plays(steps_mhz, period_s)):
            return []
        self._get_ready(steps_mhz[0])
        timing = source.settle_s, period_s, source.trigger_wiring
        try:
            with (
                camera.triggered_frames(count, shots.view, *timing) as record,
                source.triggered_list(steps_mhz, period_s) as played_mhz,
            ):
                frames = record()
                time_s = self._clock.now_s() - period_s * np.arange(count)[::-1]
        except InstrumentError as error:
            self._spoilt_lists += 1
            self._recover(error, "stepping through these frames in software")
            return []
        self._spoilt_lists = 0
        self._check_laser()
        if not shots.reference:
            return list(map(Image, played_mhz.tolist(), frames, [None] * count, time_s))
        return list(map(Image, played_mhz[::2].tolist(), frames[::2], frames[1::2], time_s[::2]))

    def _rest(self, _: None) -> None:
        self._source.output.put(False)
        self._spoilt_lists = 0
        has_measured, self._has_measured = self._has_measured, False
        if has_measured:
            self._check_laser(always=True)

    def _attempt(self, first_mhz: float, measure: Callable[[], Measured]) -> Measured:
        """Measure, and do it again if an overrun, a lost frame or a lost lock spoils it."""
        self._get_ready(first_mhz)
        try:
            measured = measure()
        except InstrumentError as error:
            self._recover(error, "measuring a block again")
            measured = measure()
        self._check_laser()
        return measured

    def _get_ready(self, first_mhz: float) -> None:
        self._check_laser()
        self._has_measured = True
        self._source.turn_on_at(first_mhz)
        self.open_gates()

    def _recover(self, error: InstrumentError, remedy: str) -> None:
        if self._source.closing:
            raise error
        log.warning("%s, after: %s", remedy, error)
        self._source.output.put(True)

    def _check_laser(self, always: bool = False) -> None:
        if self._laser and (always or self._clock.now_s() > self._laser_checked_s + _LASER_CHECK_S):
            self._laser_checked_s = -math.inf
            self._laser.check_emitting()
            self._laser_checked_s = self._clock.now_s()

    def _point(
        self, freq_mhz: float, expose: Callable[[], Exposed], reference: bool
    ) -> tuple[float, Exposed, Exposed | None, float]:
        """The frequency as played, the exposure, any with the microwaves off, and the time."""
        played_mhz, driven, undriven = self._source.tune(freq_mhz), expose(), None
        if reference:
            with self._source.blanked():
                undriven = expose()
        return played_mhz, driven, undriven, self._clock.now_s()

    def _stepped(self, block: Block) -> Floats:
        expose = partial(self._detector.expose, block.dwell_s)
        rows = [self._point(each, expose, block.reference) for each in block.freq_mhz.tolist()]
        return np.array(rows, dtype=float).T

    def _lists(self, block: Block) -> list[Floats]:
        """The block as lists that the source can play, with NaN for references; or else none."""
        source, count = self._source, len(block.freq_mhz)
        if not (source.lists and self._detector.paces_source and count >= _FEWEST_TRIGGERED_POINTS):
            return []
        steps_mhz = _with_references(block.freq_mhz, block.reference)
        period_s = source.settle_s + block.dwell_s
        if source.plays(steps_mhz.ravel(), period_s):
            return [steps_mhz.ravel()]
        parts = math.ceil(count / (source.lists.longest // steps_mhz.shape[1]))
        lists = [each.ravel() for each in np.array_split(steps_mhz, parts)]
        return lists if all(source.plays(each, period_s) for each in lists) else []

    def _triggered(self, block: Block, lists: list[Floats]) -> Floats:
        steps = np.hstack([self._play(each, block.dwell_s) for each in lists])
        played_mhz, signal, time_s = steps.reshape(3, len(block.freq_mhz), -1)
        return np.array([played_mhz[:, 0], signal[:, 0], signal[:, -1], time_s[:, 0]])

    def _play(self, freq_mhz: Floats, dwell_s: float) -> Floats:
        """The frequencies of one list as played, their signals and their times."""
        source, count = self._source, len(freq_mhz)
        timing = source.settle_s, dwell_s
        with (
            self._detector.triggered_record(count, *timing, source.trigger_wiring) as record,
            source.triggered_list(freq_mhz, sum(timing)) as played_mhz,
        ):
            signal = record()
            end_s = self._clock.now_s()
        time_s = end_s - sum(timing) * np.arange(count)[::-1]
        return np.array([played_mhz, signal, time_s], dtype=np.float64)


def _with_references(freq_mhz: Floats, reference: bool) -> Floats:
    """A row for each frequency, followed if asked by NaN for the microwaves being off."""
    return np.c_[freq_mhz, np.full((len(freq_mhz), int(reference)), np.nan)]
