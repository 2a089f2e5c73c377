"""The OPM's width, slope, floor and lock-in as detectors, for `scan`, `grid_scan` and costs.

A trigger takes the steps of our plans, off the engine's thread, so any RunEngine can use them.
"""

import math
import time
from collections.abc import Mapping
from itertools import count
from typing import Any, ClassVar

import numpy as np
from bluesky.utils import Msg, MsgGenerator
from ophyd import Component as Cpt
from ophyd import Device, Signal

from ...devices.bench import Bench
from ...devices.opm import OpmRig, OpmSettings
from ...models import opm as models
from ...models.opm import analysis
from ..declaring.inline import take_inline
from ..declaring.messages import relay
from ..declaring.run import Run
from ..declaring.streams import data_key
from .nulling import find_null, present_null
from .sensitivity import BAND_HZ, check_record, measure_noise, measure_slope
from .sweeps import settle, sweep

_SAME_POINT_S = 1.0  # Triggers of one point follow each other more closely than this.
_LOCK_IN_READINGS = 25  # Their scatter gives the error to about 15 %.


class SharedSteps:
    """Lets the detectors that are triggered for one point share a null and a slope."""

    def __init__(self, opm: OpmRig) -> None:
        self.opm = opm
        #: The last good null, from which the next search starts.
        self.near: models.FieldNull | None = None
        self._unstored: Run | None = None
        self.end_point()

    def end_point(self, was_read: bool = False) -> None:
        """Have the next detector measure afresh."""
        if was_read and self._served:
            self._unstored = self.run
        self.run = Run(self.opm)
        self._null: models.FieldNull | None = None
        self._sloped: models.Sensitivity | None = None
        self._served: set[str] = set()
        self._served_at_s = -math.inf

    def storing_rows(self, plan: MsgGenerator[Any]) -> MsgGenerator[Any]:
        """A preprocessor. After each reading it stores the rows behind it, as `opm_<stream>`."""
        into, points, self._unstored = Run(self.opm), count(1), None

        def send(message: Msg) -> MsgGenerator[Any]:
            nonlocal into, points
            reply = yield message
            if message.command == "open_run":
                into, points = Run(self.opm), count(1)
            elif message.command == "save" and (run := self._unstored):
                self._unstored, part = None, into.part(reading=next(points))
                for name, rows in run.streams.items():
                    clock_s = np.subtract(rows.pop("lab_time_s", ()), run.lab_time_at(0))
                    yield from part.record_rows(f"opm_{name}", clock_s, **rows)
            return reply

        return (yield from relay(plan, send))

    def measure(self, detector: "OpmDetector") -> Mapping[str, Any]:
        """Take a detector's steps. However they end, the coils go back and modulation stops."""
        opm, coils = self.opm, self.opm.coils
        if detector.name in self._served or opm.clock.now_s() > self._served_at_s + _SAME_POINT_S:
            self.end_point()
        start_nt, was_staged = coils.field(), coils.is_staged
        self._served_at_s = -math.inf
        try:
            take_inline(settle(opm))
            figures = take_inline(detector.steps())
        finally:
            try:
                opm.sensor.rest.put(None)
            finally:
                # A plan that fails may have put the coils back before it stopped this measurement.
                if coils.closing or (was_staged and not coils.is_staged):
                    coils.make_safe()
                else:
                    coils.apply(start_nt)
        self._served.add(detector.name)
        self._served_at_s = opm.clock.now_s()
        return figures

    def null(self) -> MsgGenerator[models.FieldNull]:
        """The null at this point."""
        if (null := self._null) is None:
            near = self.near or present_null(self.opm)
            null = self._null = yield from find_null(self.opm, self.run, near)
            self.near = null if null.ok else self.near
        return null

    def slope(self) -> MsgGenerator[models.Sensitivity]:
        """The slope at this point."""
        if (sloped := self._sloped) is None:
            null = yield from self.null()
            sloped = self._sloped = yield from measure_slope(self.opm, self.run, null)
        return sloped


class OpmDetector(Device):
    """Reads as its `fields`, and `<name>_ok` and `<name>_reason`. Unless ok, the fields are NaN."""

    #: The figure that plots show, its 1σ error, and any others.
    fields: ClassVar[tuple[str, ...]]
    #: Whether `optimise` should make the figure larger.
    maximise: ClassVar[bool] = False

    def __init__(self, shared: SharedSteps, *, name: str) -> None:
        super().__init__(name=name)
        self._shared, self._opm = shared, shared.opm
        self._note("it has not been triggered")

    def steps(self) -> MsgGenerator[Mapping[str, Any]]:
        """Measure, on a rig that has settled. Gives the `fields`, or a `reason` why not."""
        raise NotImplementedError

    def check_configuration(self) -> None:
        """Refuse settings that could give no figure."""

    @property
    def hints(self) -> dict[str, list[str]]:
        return {"fields": [self.fields[0]]}

    def trigger(self) -> Any:
        self.check_configuration()
        self._note("the measurement was interrupted")
        # As the sensor's own work, it waits for the sensor, and is stopped with it.
        return self._opm.sensor.start(lambda: self._note(**self._shared.measure(self)))

    def read(self) -> Any:
        self._shared.end_point(was_read=True)
        return {key: {"value": each, "timestamp": self._time} for key, each in self._row.items()}

    def describe(self) -> Any:
        source = {"source": f"spinsky:{self.name}"}
        keys = {key: data_key(key, value) | source for key, value in self._row.items()}
        keys[self.fields[0]]["error"] = self.fields[1]
        return keys

    def stage(self) -> list[object]:
        self.check_configuration()
        self._shared.near = None
        return super().stage()

    def unstage(self) -> list[object]:
        unstaged = super().unstage()
        self.stop()
        self._note("it has not been triggered")
        return unstaged

    def stop(self, *, success: bool = False) -> None:
        self._opm.sensor.stop()
        self._shared.end_point()

    def pause(self) -> None:
        self.stop()

    def _note(self, reason: str = "", **found: Any) -> None:
        verdict = {f"{self.name}_ok": not reason, f"{self.name}_reason": reason}
        self._row = {
            key: math.nan if reason else float(found[key]) for key in self.fields
        } | verdict
        self._time = time.time()


class Width(OpmDetector):
    """The resonance's half width Γ, and its null, as `null_field` measures them."""

    fields = ("hwhm_nt", "hwhm_error_nt", "bx0_nt", "by0_nt", "bz0_nt")

    def steps(self) -> MsgGenerator[Mapping[str, Any]]:
        return vars((yield from self._shared.null()))


class Slope(OpmDetector):
    """The slope at the null (C1), and its lock-in phase, as `modulated_sweep` measures them."""

    fields = ("slope_mv_per_nt", "slope_error_mv_per_nt", "phase_deg")
    maximise = True

    def steps(self) -> MsgGenerator[Mapping[str, Any]]:
        return (yield from self._shared.slope()).figures()


class Floor(OpmDetector):
    """The noise floor (C2) over `band_hz`, from `duration_s` of record, as in `noise_record`."""

    fields = ("ft_per_rthz", "error_ft_per_rthz", "bandwidth_hz")
    duration_s = Cpt(Signal, value=10.0, kind="config")
    band_hz = Cpt(Signal, value=np.array(BAND_HZ), kind="config")

    def check_configuration(self) -> None:
        check_record(*self._record())

    def steps(self) -> MsgGenerator[Mapping[str, Any]]:
        opm, (duration_s, band_hz) = self._opm, self._record()
        sloped, run = (yield from self._shared.slope()), self._shared.run
        yield from measure_noise(opm, run, sloped, duration_s, band_hz)
        return analysis.with_noise(run.streams, sloped, band_hz).figures()

    def _record(self) -> tuple[Any, Any]:
        return self.duration_s.get(), self.band_hz.get()


class LockIn(OpmDetector):
    """X and Y, turned by `phase_deg`, at the coils' present field and with no nulling.

    `a_mod` and `f_mod` refer to the width last measured, or else to the rig file's.
    """

    fields = (
        *("x_volts", "x_error_volts", "y_volts", "y_error_volts"),
        *("modulation_nt", "modulation_hz"),
    )
    phase_deg = Cpt(Signal, value=0.0, kind="config")

    def check_configuration(self) -> None:
        phase_deg = self.phase_deg.get()
        if not (isinstance(phase_deg, int | float | np.number) and math.isfinite(phase_deg)):
            raise ValueError(f"phase_deg must be a number, not {phase_deg!r}")

    def steps(self) -> MsgGenerator[Mapping[str, Any]]:
        opm, here, run = self._opm, present_null(self._opm), self._shared.run
        phase_deg: Any = self.phase_deg.get()
        modulation = opm.sensor.modulation_for(here.hwhm_nt)
        if reason := opm.sensor.beyond_limits(modulation):
            return {"reason": reason}
        fields_nt = np.tile(here.field_nt, (_LOCK_IN_READINGS, 1))
        rows = yield from sweep(opm, run, "lockin", fields_nt, here.hwhm_nt, modulation)
        found = {key: column[0] for key, column in rows.items()}
        for name, turn_deg in (("x", phase_deg), ("y", phase_deg + 90)):
            volts = models.in_phase(rows["x_volts"], rows["y_volts"], turn_deg)
            found[f"{name}_volts"] = volts.mean()
            found[f"{name}_error_volts"] = volts.std(ddof=1) / math.sqrt(len(volts))
        return found


class OpmWithDetectors(OpmRig):
    """A zero-field OPM: `sensor`, `coils`, and `laser` and `heater` where they are fitted.

    Move `temperature_c`, `power_mw`, `detuning_ghz`, `a_mod` and `f_mod`, or `modulation_nt` and
    `modulation_hz`. Scan the detectors `width`, `slope`, `floor` and `lockin`.
    """

    component_names = (*OpmRig.component_names, "width", "slope", "floor", "lockin")

    def __init__(self, settings: OpmSettings, bench: Bench, name: str = "opm") -> None:
        super().__init__(settings, bench, name)
        shared = SharedSteps(self)
        #: For a RunEngine's `preprocessors`, so that it stores the detectors' raw rows too.
        self.storing_rows = shared.storing_rows
        self.width, self.slope = Width(shared, name="width"), Slope(shared, name="slope")
        self.floor, self.lockin = Floor(shared, name="floor"), LockIn(shared, name="lockin")
