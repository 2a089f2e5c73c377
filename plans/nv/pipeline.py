"""What scans and tracks share: each block is measured while the one before it is taken in."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable

import numpy as np
from bluesky.preprocessors import finalize_wrapper
from bluesky.utils import MsgGenerator

from ...devices.nv import NvRig
from ...devices.nv.sweeper import Points
from ..declaring.run import Run
from ..stubs.computing import WORK_S
from ..stubs.moving import perform_during
from ..stubs.odmr import checked_block
from .settings import seconds_per_point

# Starting and ending a list takes about 13 ms. A search's lists last about this long, since its
# points are worth less the earlier they are chosen, and are stepped if each takes half as long.
SEARCH_LIST_S = 0.035
_LEARNT_LIST_TIMES = 3  # As long, on a source that has to learn each one.


class Pipeline(ABC):
    """Measures the points of a model, whose `work` costs laboratory time, and records them."""

    def __init__(
        self, nv: NvRig, run: Run, work: Counter[str], dwell_s: float | None, reference: bool
    ) -> None:
        self._nv, self._run, self._work = nv, run, work
        self._timing = nv.detector.checked_exposure_s(dwell_s), reference
        self._point_s = seconds_per_point(nv, *self._timing)
        points, self._list_points = SEARCH_LIST_S / self._point_s, 0  # With none, they are stepped.
        if points >= 2 and nv.sweeper.times_any_order(*self._timing):
            points *= _LEARNT_LIST_TIMES if nv.source.lists and nv.source.lists.learns else 1
            self._list_points = 8 * int(np.clip(round(points / 8), 1, 4))
        self._held: tuple[Callable[[Points], bool], Points] | None = None
        self._unrecorded: list[Points] = []

    def complete(self, steps: MsgGenerator[None]) -> MsgGenerator[None]:
        """Take these steps, and then record all that they measured, come what may."""
        yield from finalize_wrapper(steps, lambda: finalize_wrapper(self._flush(), self._save))

    @abstractmethod
    def _record(self, blocks: list[Points]) -> MsgGenerator[None]: ...

    def _measure(self, freq_mhz: np.ndarray, take: Callable[[Points], bool]) -> MsgGenerator[None]:
        """`take` gets them during the next block or by `_flush`, and says if a page is due."""
        nv, block = self._nv, checked_block(self._nv, freq_mhz, *self._timing)
        procedure = nv.sweeper.points_or_error
        self._spend()
        points = yield from perform_during(nv.clock, procedure, block, self._flush())
        if isinstance(points, Exception):
            raise points
        self._held = take, points

    def _flush(self) -> MsgGenerator[None]:
        if self._held:
            (take, points), self._held = self._held, None
            self._unrecorded.append(points)
            if take(points):
                yield from self._save()
            self._spend()

    def _save(self) -> MsgGenerator[None]:
        blocks, self._unrecorded = self._unrecorded, []
        if blocks:
            yield from self._record(blocks)

    def _spend(self) -> None:
        self._nv.clock.spend(sum(WORK_S[kind] * times for kind, times in self._work.items()))
        self._work.clear()
