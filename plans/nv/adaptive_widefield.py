"""Wide-field ODMR that exposes only where the pixels learn most."""

import contextlib
import logging
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.nv import NvRig
from ...models.nv.imaging.order import Repeats, in_passes
from ...models.nv.knowledge import prior_knowledge
from ..argument_types import CalibrationLike, FieldRangeLike, Region, Vector, Windows
from ..declaring.arguments import check_count, check_positive
from ..declaring.measurement import begin, measurement
from ..declaring.run import Run
from ..stubs.computing import IMAGING_ROUND_S
from ..stubs.frames import FrameTaker
from ..stubs.odmr import set_power
from .frequencies import frequency_windows
from .settings import CHOICES, known_to, power_used
from .widefield import analyse_widefield, averaged_cube, step_if_in_doubt

if TYPE_CHECKING:
    from ...models.nv.frames import WidefieldResult
    from ...models.nv.imaging.steering import Round

log = logging.getLogger(__name__)

FEWEST_FRAMES, MOST_FRAMES = 20, 100_000
# A block lasts as long as choosing a round does. Long rounds are played several blocks at a time.
BLOCK_FRAMES, LONG_FROM_BLOCKS, LONG_BLOCKS = (8, 32), 24, 4
_READOUT_S = 0.002


@measurement(analyse_widefield, "AdaptiveWidefieldPlot", model_input=averaged_cube)
def adaptive_widefield(
    nv: NvRig,
    target_ut: float = 10.0,
    max_frames: int = 10_000,
    *,
    max_time_s: float | None = None,
    region: Region | None = None,
    binning: int | None = None,
    exposure_s: float | None = None,
    windows_mhz: Windows | None = None,
    reference: bool = False,
    power_dbm: float | None = None,
    calibration: CalibrationLike | None = None,
    field_range: FieldRangeLike | None = None,
    bias_mt: Vector | None = None,
    md: dict | None = None,
) -> MsgGenerator["WidefieldResult"]:
    """Find the lines in a binned image, then take frames where they tell most about the pixels.

    Pixels whose lines have left those frequencies get others, or else are not ok. All frames are
    kept, and `RE.stop()` ends it early with a result.

    Parameters
    ----------
    nv
        The NV rig, with a camera.
    target_ut
        Stop once the median pixel is ok, and no component of its field has a larger 1σ error.
        Without the vector field, it is the error of the mean of the lines, over γ.
    max_frames, max_time_s
        Or stop when either budget is spent. The time is laboratory time.
    windows_mhz
        One or more (low, high) pairs to choose from; by default the rig's window.
    region, binning, exposure_s, reference, power_dbm, calibration, field_range, bias_mt, md
        As for `widefield_odmr`.

    Returns
    -------
    WidefieldResult
    """
    check_positive("target_ut", target_ut)
    check_count("max_frames", max_frames, MOST_FRAMES, FEWEST_FRAMES)
    if max_time_s is not None:
        check_positive("max_time_s", max_time_s)
    frames = FrameTaker(nv, region, binning, exposure_s, reference)
    windows = frequency_windows(nv, CHOICES, windows_mhz, None, 1)
    settings = known_to(nv, calibration, field_range, bias_mt, for_maps=True) | frames.settings
    settings |= {"freq_mhz": np.concatenate(windows), "expected_lab_time_s": max_time_s}
    settings["windows_mhz"] = np.array([window[[0, -1]] for window in windows])
    settings |= {"remove_drift": True, "power_dbm": power_used(nv, power_dbm)}
    powering, stage = set_power(nv, power_dbm), [nv.camera, nv.source]
    run = yield from begin(nv, x="freq_mhz", settings=settings, prepare=powering, stage=stage)
    scan = _Scan(run, frames, settings, target_ut, max_frames, max_time_s or math.inf)
    yield from scan.take_rounds()
    yield from step_if_in_doubt(nv, run, settings)
    result: WidefieldResult = yield from run.finish()
    # Only some of the pixels were watched, and all of them may fall a little short.
    while target_ut < result.median_error_ut < math.inf and scan.has_budget:
        taken = scan.asked
        yield from scan.take_rounds(result.median_error_ut)
        if scan.asked == taken:
            break
        superseded, result = result.maps_file, (yield from run.finish())
        with contextlib.suppress(OSError):
            (frames.folder / superseded).unlink()
    if result.median_error_ut > target_ut and not scan.has_budget:
        log.warning("the budget ran out before the median pixel was known to %g µT", target_ut)
    return result


class _Scan:
    """Takes rounds of frames. The next is chosen while the camera takes the last block of one."""

    def __init__(
        self, run: Run, frames: FrameTaker, settings: dict[str, Any], target_ut: float, *budget: Any
    ) -> None:
        from ...models.nv.imaging.steering import Steering
        from ...models.nv.imaging.watching import Watcher

        self._run, self._frames, (self._max_frames, self._max_time_s) = run, frames, budget
        self._steering = Steering(settings["windows_mhz"], target_ut, **prior_knowledge(settings))
        self._watcher = Watcher(frames.shape, settings["full_scale_counts"])
        self._repeats = Repeats(float(settings["windows_mhz"].min()))
        self._block = int(np.clip(IMAGING_ROUND_S / frames.frame_s(_READOUT_S), *BLOCK_FRAMES))
        self.asked = self._round = 0

    @property
    def has_budget(self) -> bool:
        return self.asked < self._max_frames and self._run.lab_time_s < self._max_time_s

    def take_rounds(self, error_ut: float = math.nan) -> MsgGenerator[None]:
        """From the start, or on from a fit of all the pixels that had this error."""
        chosen = self._steering.first_round()
        if self.asked:
            self._run.rig.clock.spend(IMAGING_ROUND_S)
            chosen = self._steering.next_round(self._watcher.spectra(self.asked), error_ut=error_ut)
        while self.has_budget or not self.asked:
            self._round += 1
            if self.asked:
                row = {key: getattr(chosen, key) for key in ("purpose", "error_ut", "ok_share")}
                row |= {"round": self._round, "frames": len(chosen.freq_mhz)}
                yield from self._run.record("rounds", **row)
            freq_mhz = self._in_blocks(in_passes(chosen.freq_mhz))
            if chosen.is_last:
                return (yield from self._take(freq_mhz))
            held = 0 if chosen.purpose == "survey" else self._block
            yield from self._take(freq_mhz[: len(freq_mhz) - held])
            if self.has_budget:
                chosen = yield from self._choose_while_taking(freq_mhz[len(freq_mhz) - held :])

    def _choose_while_taking(self, freq_mhz: np.ndarray) -> MsgGenerator["Round"]:
        spectra, clock = partial(self._watcher.spectra, self.asked), self._run.rig.clock
        if not len(freq_mhz):  # One frame less leaves room for a repeat.
            freq_mhz = self._in_blocks(self._steering.survey(spectra(), self._block - 1))
        ready_s = clock.now_s() + IMAGING_ROUND_S
        with ThreadPoolExecutor(1) as thread:
            choosing = thread.submit(lambda: self._steering.next_round(spectra(), freq_mhz))
            yield from self._take(freq_mhz)
        clock.spend(max(ready_s - clock.now_s(), 0))
        return choosing.result()

    def _in_blocks(self, freq_mhz: np.ndarray) -> np.ndarray:
        """Filled up with repeats, since a block of another length takes 0.1 s to arm."""
        freq_mhz = self._repeats.among(freq_mhz)
        some = np.linspace(0, len(freq_mhz), -len(freq_mhz) % self._block, False, dtype=int)
        return np.r_[freq_mhz, freq_mhz[some]]

    def _take(self, freq_mhz: np.ndarray) -> MsgGenerator[None]:
        def blocks(left_mhz: np.ndarray) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
            is_long = len(left_mhz) > LONG_FROM_BLOCKS * self._block
            while len(left_mhz) and (self.has_budget or self.asked < FEWEST_FRAMES):
                longer = LONG_BLOCKS * self._block
                size = longer if is_long and len(left_mhz) >= longer else self._block
                size = min(size, self._max_frames - self.asked)
                block_mhz, left_mhz = np.split(left_mhz, [size])
                self.asked += len(block_mhz)
                yield block_mhz, {"round": self._round}

        yield from self._frames.take(self._run, blocks(freq_mhz), self._watcher.ingest)
