"""ODMR at every pixel of the camera."""

import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from bluesky.utils import MsgGenerator

from ... import models
from ...devices.nv import NvRig
from ...models.nv.coil_steps import STREAM, LabFrame
from ...models.nv.knowledge import prior_knowledge
from ..argument_types import CalibrationLike, FieldRangeLike, Numbers, Region, Vector, Windows
from ..declaring.declarations import Streams
from ..declaring.measurement import begin, measurement
from ..declaring.run import Run
from ..stubs.coil_steps import step_coils
from ..stubs.frames import FrameTaker
from ..stubs.odmr import set_power
from .frequencies import blocks_of_sweeps, check_sweeps, frequency_windows
from .settings import known_to, power_used

if TYPE_CHECKING:
    from ...models.nv.frames import WidefieldResult

# A smaller fit is over before a progress bar could be read.
_PROGRESS_FROM_PIXELS = 100_000


def analyse_widefield(
    streams: Streams,
    settings: dict[str, Any],
    freq_mhz: np.ndarray,
    frame: Any,
    full_scale_counts: float | None = None,
    *,
    calibration: Any = None,
    field_range: Any = None,
    bias_mt: Any = None,
    orientation: Any = None,
    lines: int | None = None,
    pixel_um: float | None = None,
    standoff_um: float | None = None,
    remove_drift: bool = False,
) -> "WidefieldResult":
    from ...models.nv.frames import analyse_frames

    bias_mt = LabFrame.from_settings(settings).bias_after(streams.get(STREAM))
    options = prior_knowledge(locals()) | {"lines": lines, "orientation": orientation}
    options |= {"pixel_um": pixel_um, "standoff_um": standoff_um, "remove_drift": remove_drift}
    options["progress"] = np.prod(frame.shape[1:]) >= _PROGRESS_FROM_PIXELS
    out = Path(frame.file.filename).with_name(f"{uuid.uuid4()}.nc")
    references = streams["primary"].get("reference")
    return analyse_frames(freq_mhz, frame, references, full_scale_counts, out, **options)


def averaged_cube(
    streams: Streams, freq_mhz: np.ndarray, frame: Any
) -> tuple[np.ndarray, np.ndarray]:
    from ...models.nv.frames import AveragedFrames

    cube = AveragedFrames(freq_mhz, frame, streams["primary"].get("reference"))
    return cube.freq_mhz, cube[:]


@measurement(analyse_widefield, "WidefieldPlot", model_input=averaged_cube)
def widefield_odmr(
    nv: NvRig,
    points: int = 180,
    sweeps: int | None = 4,
    *,
    region: Region | None = None,
    binning: int | None = None,
    exposure_s: float | None = None,
    windows_mhz: Windows | None = None,
    freq_mhz: Numbers | None = None,
    order: str = "alternate",
    reference: bool = False,
    power_dbm: float | None = None,
    calibration: CalibrationLike | None = None,
    field_range: FieldRangeLike | None = None,
    bias_mt: Vector | None = None,
    md: dict | None = None,
) -> MsgGenerator["WidefieldResult"]:
    """Take a frame at each frequency, keep them all, and fit every pixel of their average.

    The result's `maps` are also saved with the run. `RE.stop()` ends it early with a result.

    Parameters
    ----------
    nv
        The NV rig, with a camera.
    region, binning, exposure_s
        (left, top, width, height) in unbinned pixels, the side of a bin, and the exposure of one
        frame; by default those in the rig file.
    reference
        Follow each frame by one with the microwaves off, and divide by those.
    points, sweeps, windows_mhz, freq_mhz, order, power_dbm, calibration, field_range, bias_mt, md
        As for `raster_odmr`.

    Returns
    -------
    WidefieldResult
    """
    frames = FrameTaker(nv, region, binning, exposure_s, reference)
    windows = frequency_windows(nv, points, windows_mhz, freq_mhz, subsample=1)
    axis_mhz = np.concatenate(windows)
    check_sweeps(1 if sweeps is None else sweeps, order, len(axis_mhz))
    settings = known_to(nv, calibration, field_range, bias_mt, for_maps=True) | frames.settings
    settings |= {"freq_mhz": axis_mhz, "power_dbm": power_used(nv, power_dbm)}
    if sweeps is not None:
        settings |= {"num_sweeps": sweeps, "num_points": sweeps * len(axis_mhz)}
    powering, stage = set_power(nv, power_dbm), [nv.camera, nv.source]
    run = yield from begin(nv, x="freq_mhz", settings=settings, prepare=powering, stage=stage)
    blocks = blocks_of_sweeps(windows, sweeps, order, len(axis_mhz))
    yield from frames.take(run, ((block_mhz, {"sweep": sweep}) for sweep, _, block_mhz in blocks))
    yield from step_if_in_doubt(nv, run, settings)
    return (yield from run.finish())


def step_if_in_doubt(nv: NvRig, run: Run, settings: dict[str, Any]) -> MsgGenerator[None]:
    """The whole view's field says whether to step the coils; the rig's detector follows them."""
    if (frame := LabFrame.from_settings(settings)).can_step:
        light = (run.streams["primary"][key] for key in ("freq_mhz", "mean_signal"))
        estimate = models.estimate_field(*light, **prior_knowledge(settings))
        if frame.needs_steps(estimate):
            yield from step_coils(nv, run, frame, estimate)
