"""ODMR that measures only where it learns most."""

import logging
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from bluesky.utils import MsgGenerator

from ... import models
from ...devices.nv import NvRig
from ...devices.nv.sweeper import Points
from ...models.nv.blank import blank_estimate
from ...models.nv.coil_steps import oriented
from ...models.nv.motion import MOVED
from ...models.nv.sweeps import RasterResult, average_points
from ..argument_types import CalibrationLike, FieldRangeLike, Vector, Windows
from ..declaring.arguments import check_count, check_positive
from ..declaring.declarations import Streams
from ..declaring.measurement import begin, measurement
from ..declaring.run import BLOCK_S, Run
from ..stubs.coil_steps import resolve_image
from ..stubs.odmr import record_points
from .pipeline import Pipeline
from .settings import search_arguments, search_settings, seconds_per_point

if TYPE_CHECKING:
    from ...models.nv.adaptive import AdaptiveOdmr

log = logging.getLogger(__name__)

MOST_POINTS = 100_000
# Blocks grow with the run, so that it overshoots its target by no more than this share.
BLOCK_SHARE, SMALLEST_BLOCK, LARGEST_BLOCK = 1 / 12, 4, 64
# A scan gives up on lines that so many fits in a row find to have moved. One may be chance.
MOST_MOVED_FITS = 5
_RUNNING = (
    *("ok", "field_mt", "field_errors_mt", "d_mhz", "centres_mhz"),
    *("contrasts", "hwhm_mhz", "hwhms_mhz", "lorentz_share", "hyperfine", "derivative", "baseline"),
)


def _analyse(
    streams: Streams,
    freq_mhz: np.ndarray,
    signal: np.ndarray,
    settings: dict[str, Any],
    *,
    calibration: Any = None,
    field_range: Any = None,
    bias_mt: Any = None,
    orientation: Any = None,
) -> RasterResult:
    search = models.AdaptiveOdmr(**search_arguments(settings))
    search.ingest(freq_mhz, signal)
    return oriented(search.estimate(), streams, settings)


@measurement(_analyse, "AdaptivePlot", model_input=average_points)
def adaptive_odmr(
    nv: NvRig,
    target_ut: float = 5.0,
    max_points: int = 2000,
    *,
    max_time_s: float | None = None,
    windows_mhz: Windows | None = None,
    reference: bool = False,
    dwell_s: float | None = None,
    calibration: CalibrationLike | None = None,
    field_range: FieldRangeLike | None = None,
    bias_mt: Vector | None = None,
    seed: int | None = None,
    md: dict | None = None,
) -> MsgGenerator[RasterResult]:
    """Choose each frequency from the points before it, until the field is known well enough.

    To finish early with a result from the data so far, press Ctrl-C and call `RE.stop()`.

    Parameters
    ----------
    nv
        The NV rig.
    target_ut
        Stop once the answer is ok and no component of the field has a larger 1σ error. For
        one or two lines, it is the error of their mean over γ.
    max_points, max_time_s
        Or stop when either budget is spent. The time is laboratory time.
    windows_mhz
        One or more (low, high) pairs to choose from; by default the rig's window.
    reference
        Measure each point with the microwaves off too, and divide by that.
    dwell_s
        For this run only; by default the detector's exposure.
    calibration, field_range, bias_mt
        As for `AdaptiveOdmr`, or as a path or dict; by default those of the rig.
    seed
        Makes the choices repeatable.
    md
        Metadata for the run.

    Returns
    -------
    RasterResult
        The vector field, or else the `lines` and what they say of their `axis`.
    """
    from ...models.nv.adaptive import is_outside

    check_positive("target_ut", target_ut)
    check_count("max_points", max_points, MOST_POINTS)
    if max_time_s is not None:
        check_positive("max_time_s", max_time_s)
    settings = search_settings(nv, windows_mhz, dwell_s, seed, calibration, field_range, bias_mt)
    point_s = seconds_per_point(nv, dwell_s, reference)
    settings["expected_lab_time_s"] = min(max_points * point_s, max_time_s or np.inf)
    search = models.AdaptiveOdmr(**search_arguments(settings))
    run = yield from begin(
        nv,
        x="freq_mhz",
        y="signal",
        settings=settings,
        result=lambda: oriented(search.estimate(), {}, settings),
    )
    scan = _Scan(nv, run, search, target_ut, dwell_s, reference)
    yield from scan.complete(scan.steps(max_points, max_time_s or np.inf))
    if not (scan.error_ut <= target_ut or scan.moved_fits):
        log.warning("the budget ran out before the field was known to %g µT", target_ut)
    result = yield from run.finish()
    if result.ok and is_outside(result.field_mt, settings["field_range"]):
        log.warning("the field lies outside the given range, so the search was widened")
    return (yield from resolve_image(nv, run, result, settings, dwell_s, reference))


class _Scan(Pipeline):
    """Measures the search's points, and records them. ``error_ut`` is NaN until it is ok."""

    def __init__(
        self, nv: NvRig, run: Run, search: "AdaptiveOdmr", target_ut: float, *timing: Any
    ) -> None:
        super().__init__(nv, run, search.work, *timing)
        self._search, self._target_ut, self.moved_fits = search, target_ut, 0
        self._largest_block = int(np.clip(BLOCK_S / self._point_s, 1, LARGEST_BLOCK))
        self._pending_mhz: list[float] = []
        self.count, self._recorded, self._fitted_at, self.error_ut = 0, 0, 0, np.nan

    def steps(self, max_points: int, max_time_s: float) -> MsgGenerator[None]:
        """A list's points are chosen all at once, while those before are measured."""
        list_points = self._list_points
        while True:
            asked = self.count + len(self._pending_mhz)
            room = min(max_points - asked, (max_time_s - self._run.lab_time_s) / self._point_s)
            room *= self.moved_fits < MOST_MOVED_FITS
            if self._pending_mhz and (room <= 0 or not list_points or self._may_suffice(asked)):
                yield from self._flush()
                continue
            if room <= 0 or self.error_ut <= self._target_ut:
                return
            if list_points:
                # A list of another length needs new tasks on the DAQ, so they only ever double.
                while 2 * list_points <= min(2 * BLOCK_SHARE * asked, self._largest_block):
                    list_points *= 2
                count = min(list_points, math.ceil(room))
                freq_mhz = self._search.suggest_batch(count, self._pending_mhz)
            else:
                freq_mhz = self._search.suggest_several(min(self._left_in_block, math.ceil(room)))
            self._pending_mhz += freq_mhz.tolist()
            yield from self._measure(freq_mhz, self._take)

    @property
    def _left_in_block(self) -> int:
        size = np.clip(int(BLOCK_SHARE * self._recorded), SMALLEST_BLOCK, self._largest_block)
        return int(self._recorded + size - self.count)

    def _may_suffice(self, points: int) -> bool:
        return self.error_ut * math.sqrt(self._fitted_at / points) <= self._target_ut

    def _take(self, points: Points) -> bool:
        self.count += len(points.signal)
        del self._pending_mhz[: len(points.signal)]
        self._search.ingest(points.freq_mhz, points.signal)
        return self._left_in_block <= 0 or self.error_ut <= self._target_ut

    def _record(self, blocks: list[Points]) -> MsgGenerator[None]:
        from ...models.nv.adaptive import error_ut

        self._recorded = self.count
        yield from record_points(self._run, "primary", blocks)
        # A fit takes time in proportion to all the points, so long runs do not fit every block.
        is_due = self.count >= (1 + BLOCK_SHARE / 2) * self._fitted_at
        if not (is_due or self.error_ut <= self._target_ut):
            return
        # With no leader, a fit would take longer than the points did, and would not be ok.
        result = self._search.estimate() if self._search.has_leader() else None
        estimate, self.error_ut = result or blank_estimate(), error_ut(result) if result else np.nan
        has_moved = result is not None and MOVED in (result.reason, result.lines.reason)
        self._fitted_at, self.moved_fits = self.count, has_moved * (self.moved_fits + 1)
        running = {name: getattr(estimate, name) for name in _RUNNING}
        yield from self._run.record(
            "estimates", points=self.count, error_ut=self.error_ut, **running
        )
