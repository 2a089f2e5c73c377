"""The camera of a wide-field microscope."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, ClassVar, Self, cast

import numpy as np
from ophyd import Component as Cpt
from pydantic import Field, model_validator

from ..bench import Bench
from ..detector import Detector
from ..drivers.camera import FULL_SCALE_COUNTS, CameraDriver, Frame, PylablibCamera, Region, View
from ..drivers.daq import READ_MARGIN_S, TIMEBASE_HZ, KeptTask
from ..errors import InstrumentError
from ..instrument import Reading, attempt_all
from ..roles import Entry
from ..settings import Address, Exposure, Orientation, Settings
from .source import TriggerSettings
from .step_pulses import add_pulses, step_pulses

Pixels = Annotated[int, Field(ge=0, le=100_000)]
Length = Annotated[float, Field(ge=1e-4, le=1e5)]

_SHORTEST_PULSE_S = 1e-4  # Isolated inputs are slow.
_TRIAL_FRAMES = 4
_COLD_WITHIN_K, _COOLING_TIMEOUT_S = 1.0, 900.0


class FrameTriggerSettings(Settings):
    """A counter wired to the camera's trigger input, on the DAQ that steps the source."""

    daq: Address
    counter: Address = "ctr3"
    #: From the end of an exposure until the camera takes another trigger.
    readout_s: Exposure | None = None


class CameraSettings(Entry):
    """The role of `[nv.camera]`."""

    #: Left, top, width and height, in unbinned pixels.
    region: tuple[Pixels, Pixels, Pixels, Pixels]
    binning: int = Field(default=1, ge=1, le=8)
    exposure_s: Exposure = 0.01
    #: The side of an unbinned pixel at the sample, and the sensors' height above the sample.
    pixel_um: Length | None = None
    standoff_um: Length | None = None
    #: The diamond's, for maps alone and only where the bias is known. That of `[nv]` comes first.
    orientation: Orientation | None = None
    #: Where a pixel saturates, if below what the camera says that it can read.
    full_scale_counts: int | None = Field(default=None, ge=1, le=FULL_SCALE_COUNTS)
    trigger: FrameTriggerSettings | None = None
    #: Whether the model can be asked for `trigger.readout_s`.
    tells_readout: ClassVar[bool] = False
    usual_model = "andor-neo"

    @property
    def daq_channels(self) -> set[tuple[str, str]]:
        return {(self.trigger.daq, self.trigger.counter)} if self.trigger else set()

    def connect(self, bench: Bench, name: str) -> "Camera":
        """The camera, not yet acquiring."""
        return Camera(self.driver(bench, name), self, bench, name=name)

    def identify(self, bench: Bench, name: str) -> str:
        # Making the device checks the region too.
        camera = Camera(driver := self.driver(bench, name), self, bench, name=name)
        found = driver.identify()
        if (measured_c := camera.temperature_c.get()) is not None:
            found += f", at {measured_c:.1f} °C"
        if trigger := self.trigger:
            found += f"; triggered by {bench.daq(trigger.daq).identify(name, trigger.counter)}"
        return found

    @model_validator(mode="after")
    def _can_be_timed(self) -> Self:
        if self.trigger and not (self.trigger.readout_s or self.tells_readout):
            raise ValueError(f"the model {self.model!r} needs `trigger.readout_s`")
        return self


class Camera(Detector):
    """The camera. As a detector it gives the sum over its region."""

    temperature_c = Cpt(Reading, kind="config")

    def __init__(
        self, driver: CameraDriver, settings: CameraSettings, bench: Bench, *, name: str
    ) -> None:
        super().__init__("counts", settings.exposure_s, name=name, clock=bench.clock)
        self.driver, self.region, self.binning = driver, Region(*settings.region), settings.binning
        self._timed = cast(PylablibCamera, driver)  # No other has a `trigger`.
        self.pixel_um, self.standoff_um = settings.pixel_um, settings.standoff_um
        self.orientation = settings.orientation
        self.full_scale_counts = settings.full_scale_counts or driver.full_scale_counts()
        #: What the sensor has to reach before a frame is taken.
        self.cooler_c: float | None = None
        self._trigger = trigger = settings.trigger
        self._readouts_tried: set[tuple[Region, int]] = set()
        self._pulses: tuple[KeptTask, KeptTask] | None = None
        if trigger:
            daq, output = bench.daq(trigger.daq), f"{trigger.counter.capitalize()}InternalOutput"
            # The line falls as the source steps, and rises to start a frame once that has settled.
            frames = KeptTask(daq, name, partial(add_pulses, daq, trigger.counter))
            self._pulses = frames, step_pulses(daq, name, output, on_fall=True)
        self.temperature_c.bind(driver.temperature_c)
        if driver.temperature_c() is None:
            self.temperature_c.kind = "omitted"
        driver.frame_shape(self.region, self.binning)

    def expose(self, exposure_s: float) -> float:
        self.wait_until_cold()
        frame = self.driver.expose(View(self.region, self.binning, exposure_s))
        self.check_saturation(frame, 0.01)  # A few hot pixels do no harm to a sum.
        return float(frame.sum(dtype=np.int64))

    def check_saturation(self, frame: Frame, allowed_share: float) -> None:
        """Raise if more than that share of the pixels is at full scale."""
        if (share := np.mean(frame >= self.full_scale_counts)) > allowed_share:
            raise InstrumentError(
                f"{self.name} is saturated: {share:.0%} of its pixels read "
                f"{self.full_scale_counts} counts. Shorten the exposure, or bin less"
            )

    def wait_until_cold(self) -> None:
        """Return once the sensor is near `cooler_c`, since its dark level drifts until then."""
        deadline_s = self.clock.now_s() + _COOLING_TIMEOUT_S
        while self.cooler_c is not None:
            if (measured_c := self.temperature_c.get()) <= self.cooler_c + _COLD_WITHIN_K:
                return
            if self.clock.now_s() > deadline_s:
                raise InstrumentError(
                    f"{self.name} is at {measured_c:.1f} °C after {_COOLING_TIMEOUT_S:g} s, not "
                    f"{self.cooler_c:g} °C: check its fan or its water"
                )
            self.clock.sleep(1.0)

    def period_s(self, view: View, settle_s: float) -> float | None:
        """Of triggered frames; None without a trigger.

        A rolling shutter's last row is lit until it is read, so the source steps only then.
        """
        if not self._trigger:
            return None
        readout_s = self._trigger.readout_s or self._timed.readout_s(view)
        return max(settle_s, _SHORTEST_PULSE_S) + view.exposure_s + readout_s

    @contextmanager
    def triggered_frames(
        self, count: int, view: View, settle_s: float, period_s: float, source: TriggerSettings
    ) -> Iterator[Callable[[], list[Frame]]]:
        """Gives a call that takes frames, and steps the source between them. Arm that inside."""
        assert self._pulses, "`period_s` says whether there is a trigger"
        frame_pulses, steps = self._pulses
        period_ticks = math.ceil(period_s * TIMEBASE_HZ)
        settle_ticks = round(max(settle_s, _SHORTEST_PULSE_S) * TIMEBASE_HZ)

        try:
            self._try_readout(frame_pulses, view)
            take = self._arm(frame_pulses, view, count, period_ticks, settle_ticks)
            with steps.running(count, period_ticks, source):
                yield take
        except BaseException as error:
            frame_pulses.close()
            if isinstance(error, InstrumentError) and "no frame came" in str(error):
                raise InstrumentError(f"{error}: check its cable, and `readout_s`") from error
            raise

    def _arm(
        self, pulses: KeptTask, view: View, count: int, *ticks: int
    ) -> Callable[[], list[Frame]]:
        """Gives a call that takes the frames. `ticks` are their period and the wait before each."""
        if pulses.settings != (count, *ticks):
            self.driver.disarm()  # A new task raises the line, which would be taken for a trigger.
            pulses.commit(count, *ticks)
        self._timed.arm(view, external=True)

        def take() -> list[Frame]:
            frames, period_s = list[Frame](), ticks[0] / TIMEBASE_HZ
            with pulses.running(count, *ticks) as task:
                while len(frames) < count:
                    self.clock.sleep(0)
                    frames += self._timed.frames(view, period_s)
                task.wait_until_done(period_s + READ_MARGIN_S)
            if (came := len(frames + self._timed.frames(view, None))) != count:
                raise InstrumentError(f"{self.name}: {came} frames came for {count} triggers")
            return frames

        return take

    def _try_readout(self, pulses: KeptTask, view: View) -> None:
        """Raise if the rig file's `readout_s` is too short for this region.

        A rolling shutter that overlaps its frames would take long ones all the same, and mix their
        frequencies. But no camera takes very short ones more quickly than it reads them out.
        """
        readout_s = self._trigger and self._trigger.readout_s
        if not readout_s or view[:2] in self._readouts_tried:
            return
        brief = view._replace(exposure_s=self._timed.shortest_exposure_s())
        ticks = math.ceil((brief.exposure_s + readout_s) * TIMEBASE_HZ)
        self._arm(pulses, brief, _TRIAL_FRAMES, ticks, ticks // 2)()
        self._readouts_tried.add(view[:2])

    def make_safe(self) -> None:
        attempt_all([self.driver.disarm, *(each.close for each in self._pulses or ())])
