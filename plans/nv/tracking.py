"""Following a changing field."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from bluesky.preprocessors import finalize_wrapper
from bluesky.utils import MsgGenerator

from ... import models
from ...devices.nv import NvRig
from ...devices.nv.sweeper import Points
from ...models.nv.coil_steps import STREAM, LabFrame
from ...models.nv.tracking import TrackSummary, Update
from ...models.nv.tracking.updates import POINTS
from ..argument_types import CalibrationLike, FieldRangeLike, Vector, Windows
from ..declaring.arguments import check_positive
from ..declaring.declarations import Streams
from ..declaring.measurement import begin, measurement
from ..declaring.run import BLOCK_S, Run
from ..stubs.coil_steps import step_coils
from ..stubs.odmr import record_points
from .pipeline import Pipeline
from .settings import search_arguments, search_settings

if TYPE_CHECKING:
    from ...models.nv.tracking import FieldTracker
    from ...models.nv.tracking.batches import Batch

UPDATES_IN_A_PAGE = 32
AFTER_STEPS_S = 0.3
# Starting and ending a list takes about 13 ms, so one this long is exposing for most of the time.
LIST_S = 0.1
# Computing during the next list halves the speed of field that can be followed, and is worth that
# only where an update takes less than this.
QUICK_UPDATE_S = 0.012


def _analyse(
    streams: Streams,
    settings: dict[str, Any],
    *,
    calibration: Any = None,
    field_range: Any = None,
    bias_mt: Any = None,
    orientation: Any = None,
) -> TrackSummary:
    tracker, steps = _tracker(settings), streams.get(STREAM, {})
    if points := streams.get("points"):
        firsts = np.flatnonzero(np.diff(points["update"])) + 1
        columns = (np.split(points[key], firsts) for key in ("freq_mhz", "signal", "lab_time_s"))
        stale = points.get("stale", np.zeros(len(points["update"])))[np.r_[0, firsts]]
        for update, (freq_mhz, signal, time_s) in enumerate(zip(*columns, strict=True)):
            tracker.ingest(freq_mhz, signal, float(time_s.mean()), bool(stale[update]))
            if tracker.image.doubted and np.any(here := steps.get("update") == update):
                tracker.image.resolve({key: column[here] for key, column in steps.items()})
    return tracker.result()


def _tracker(settings: dict[str, Any]) -> "FieldTracker":
    return models.FieldTracker(**search_arguments(settings), frame=LabFrame.from_settings(settings))


@measurement(_analyse, "TrackingPlot")
def track_field(
    nv: NvRig,
    duration_s: float | None = 10.0,
    *,
    windows_mhz: Windows | None = None,
    reference: bool = False,
    dwell_s: float | None = None,
    calibration: CalibrationLike | None = None,
    field_range: FieldRangeLike | None = None,
    bias_mt: Vector | None = None,
    seed: int | None = None,
    md: dict | None = None,
) -> MsgGenerator[TrackSummary]:
    """Find the field, then follow it and D with eight points per update.

    One or two lines, or lock-in derivatives, are recognised and followed in the same way.
    After a jump the field is searched for again, and the gap is marked with NaN. `FieldRecord`
    reads B(t) from the run. To finish early, press Ctrl-C and call `RE.stop()`.

    Parameters
    ----------
    nv
        The NV rig.
    duration_s
        How long to go on, in laboratory time. With None it goes on until Ctrl-C and `RE.stop()`.
    windows_mhz, reference, dwell_s, calibration, field_range, bias_mt, seed
        As for `adaptive_odmr`.
    md
        Metadata for the run.

    Returns
    -------
    TrackSummary
    """
    settings = search_settings(nv, windows_mhz, dwell_s, seed, calibration, field_range, bias_mt)
    if duration_s is not None:
        check_positive("duration_s", duration_s)
        settings["expected_lab_time_s"] = duration_s
    tracker = _tracker(settings)
    followed = "bx_mt", "by_mt", "bz_mt", "projection_mt", "line1_mhz"
    run = yield from begin(nv, x="time_s", y=followed, settings=settings, result=tracker.result)
    track, end_s = _Track(nv, run, tracker, dwell_s, reference), duration_s or np.inf
    while run.lab_time_s < end_s:
        yield from track.complete(track.steps(end_s))
        if doubted := (image := tracker.image).doubted:
            part = run.part(update=track.recorded - 1)
            rows = yield from step_coils(nv, part, image.frame, doubted, dwell_s, reference)
            image.resolve(rows)
            if run.lab_time_s >= end_s:  # The last update must not be one from before them.
                yield from track.complete(track.steps(run.lab_time_s + AFTER_STEPS_S))
    return (yield from run.finish())


class _Track(Pipeline):
    """Measures the tracker's points, and records them with its updates, a page at a time."""

    def __init__(self, nv: NvRig, run: Run, tracker: "FieldTracker", *timing: Any) -> None:
        from ...models.nv.tracking.batches import Batches

        super().__init__(nv, run, tracker.work, *timing)
        self._tracker, self._update_s = tracker, POINTS * self._point_s
        self._batches = Batches(tracker, self._update_s, LIST_S, self._list_points)
        self._updates: list[tuple[Update, bool, int, float]] = []
        self.recorded, self._recorded_s = 0, 0.0

    def steps(self, end_s: float) -> MsgGenerator[None]:
        """Go on until then, or until the coils have to be stepped."""
        while True:
            if self._update_s > QUICK_UPDATE_S or not self._batches.may_run_ahead:
                yield from self._flush()
            if (left_s := end_s - self._run.lab_time_s) <= 0 or self._tracker.image.doubted:
                return
            batch = self._batches.next(self._run.lab_time_s)
            count = math.ceil(min(left_s / self._update_s, len(batch.freq_mhz)))
            yield from self._measure(batch.freq_mhz[:count].ravel(), partial(self._take, batch))

    def _take(self, batch: "Batch", points: Points) -> bool:
        size = batch.freq_mhz.shape[1]
        columns = np.reshape([points.freq_mhz, points.signal, points.time_s], (3, -1, size))
        for freq_mhz, signal, clock_s in columns.swapaxes(0, 1):
            time_s = float(self._run.lab_time_at(clock_s).mean())
            taken = self._batches.take(batch, freq_mhz, signal, time_s)
            self._updates.append((*taken, size, clock_s.mean()))
        waited_s = self._run.lab_time_s - self._recorded_s
        return len(self._updates) >= UPDATES_IN_A_PAGE or waited_s > BLOCK_S / 2

    def _record(self, blocks: list[Points]) -> MsgGenerator[None]:
        (updates, stale, sizes, clock_s), self._updates = zip(*self._updates, strict=True), []
        first, self.recorded = self.recorded, self.recorded + len(updates)
        self._recorded_s = self._run.lab_time_s
        marks = {
            "update": np.repeat(range(first, self.recorded), sizes),
            "stale": np.repeat(stale, sizes),
        }
        in_lab = self._tracker.image.frame.rotation is not None
        rows = [update.row(in_lab) for update in updates]
        columns = {key: [row[key] for row in rows] for key in rows[0]}
        yield from finalize_wrapper(
            record_points(self._run, "points", blocks, **marks),
            self._run.record_rows("primary", clock_s, **columns),
        )
