"""Taking camera frames, for any plan on the NV rig."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
from bluesky.utils import MsgGenerator, RunEngineControlException
from numpy.typing import ArrayLike, NDArray

from ...devices.drivers.camera import Region, View
from ...devices.errors import InstrumentError
from ...devices.nv import NvRig
from ...devices.nv.sweeper import Image, Shots
from ..declaring.run import BLOCK_S, Run
from .moving import perform_during

if TYPE_CHECKING:
    from .frame_file import FrameFile

_LEAST_READOUT_S = 0.001
_BLOCK_PIXELS = 100_000_000  # Two blocks are in memory at a time.

#: Frequencies, and further columns for their rows.
Part = tuple[ArrayLike, dict[str, Any]]
#: Is given each frequency as it was played, its frame, and its reference frame or None.
Listener = Callable[[float, NDArray[np.uint16], NDArray[np.uint16] | None], object]


class FrameTaker:
    """Takes the frames of one run into a file beside it, and records a row for each.

    Parameters
    ----------
    nv, region, binning, exposure_s, reference
        As for `widefield_odmr`. They are checked at once.
    """

    def __init__(
        self, nv: NvRig, region: Any, binning: int | None, exposure_s: float | None, reference: bool
    ) -> None:
        camera, folder = nv.camera, nv.assets_folder
        if camera is None or folder is None:
            raise ValueError("a wide-field scan needs a rig with a camera, opened by open_lab")
        self._nv, self.folder, self._reference = nv, folder, reference
        view = Region(*(camera.region if region is None else region))
        bins = camera.binning if binning is None else binning
        #: The rows and columns of a frame.
        self.shape = camera.driver.frame_shape(view, bins)
        self._view = View(view, bins, camera.checked_exposure_s(exposure_s))
        #: What the run should note of the camera.
        self.settings: dict[str, Any] = {
            "detectors": [camera.name],
            "region": list(view),
            "binning": bins,
            "pixel_um": camera.pixel_um and camera.pixel_um * bins,
            "standoff_um": camera.standoff_um,
            "exposure_s": self._view.exposure_s,
            "full_scale_counts": camera.full_scale_counts,
        }
        self._file: FrameFile | None = None

    def frame_s(self, readout_s: float) -> float:
        """How long one frequency takes, with any reference."""
        return (self._view.exposure_s + readout_s) * (1 + self._reference)

    def take(
        self, run: Run, parts: Iterable[Part], each: Listener = lambda *_: None
    ) -> MsgGenerator[None]:
        """Take a frame at each of the parts' frequencies, and record it with that part's columns.

        They are taken in blocks, on hardware timing where the rig has it, and each block is
        recorded while the next is taken. So many frequencies at a call waste the least time.
        """
        waiting: deque[tuple[Image, dict[str, Any]]] = deque()

        def recorded() -> MsgGenerator[None]:
            while waiting:
                image, columns = waiting.popleft()
                file = self._opened(run)
                file.append(frame=image.frame, reference=image.reference)
                undriven = 1 if image.reference is None else max(image.reference.mean(), 1)
                row = {"freq_mhz": image.freq_mhz, "mean_signal": image.frame.mean() / undriven}
                row["lab_time_s"] = run.lab_time_at(image.time_s)
                yield from run.record("primary", file, **row, **columns)
                each(image.freq_mhz, image.frame, image.reference)

        clock, procedure = self._nv.clock, self._nv.sweeper.images
        blocks = ((block, columns) for part, columns in parts for block in self._blocks(part))
        try:
            for block_mhz, columns in blocks:
                shots = Shots(block_mhz, self._view, self._reference)
                images = yield from perform_during(clock, procedure, shots, recorded())
                if images.temperature_c is not None:
                    columns = columns | {"camera_temperature_c": images.temperature_c}
                waiting.extend((image, columns) for image in images.taken)
                if images.error:
                    raise images.error
            yield from recorded()
        except (InstrumentError, RunEngineControlException):
            yield from recorded()  # Frames that were taken are kept, however the plan ends.
            raise

    def _blocks(self, part: ArrayLike) -> list[NDArray[np.float64]]:
        """About a second each, and as equal as can be, so that the pulses' tasks are kept."""
        freq_mhz, lists = np.asarray(part, float), self._nv.source.lists
        held = min(_BLOCK_PIXELS / math.prod(self.shape), lists.longest if lists else math.inf)
        most = min(BLOCK_S / self.frame_s(_LEAST_READOUT_S), held / (1 + self._reference))
        most = max(int(most), 1)
        return np.array_split(freq_mhz, math.ceil(len(freq_mhz) / most)) if len(freq_mhz) else []

    def _opened(self, run: Run) -> "FrameFile":
        from .frame_file import FrameFile

        if self._file is None:
            keys = ("frame", "reference") if self._reference else ("frame",)
            self._file = run.files.enter_context(closing(FrameFile(self.folder, keys, self.shape)))
            run.arrays |= self._file.datasets
        return self._file
