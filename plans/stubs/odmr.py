"""Steps for any plan on the NV rig."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from bluesky.utils import MsgGenerator
from numpy.typing import ArrayLike, NDArray

from ...devices.nv import NvRig
from ...devices.nv.sweeper import Block, Points
from ..declaring.run import Run
from .moving import ensure_staged, move, perform

MAX_POINTS = 1_000_000


def check_frequencies(nv: NvRig, freq_mhz: ArrayLike) -> NDArray[np.float64]:
    """The frequencies as an array, once they are known to be within the rig's limits."""
    checked = np.asarray(freq_mhz, dtype=float)
    if checked.ndim != 1 or not 0 < len(checked) <= MAX_POINTS:
        raise ValueError(f"freq_mhz must be a list of 1 to {MAX_POINTS:,} frequencies")
    nv.source.freq_mhz.check_value(checked.min())
    nv.source.freq_mhz.check_value(checked.max())
    return checked


def set_power(nv: NvRig, power_dbm: float | None) -> MsgGenerator[None]:
    """Set the microwave power, or for None leave it."""
    if power_dbm is not None:
        yield from move((nv.source.power_dbm, power_dbm))


def measure(
    nv: NvRig, freq_mhz: ArrayLike, dwell_s: float | None = None, reference: bool = False
) -> MsgGenerator[Points]:
    """Measure at these frequencies, in order. The microwaves stay on until the plan ends.

    Parameters
    ----------
    nv, dwell_s, reference
        As for `raster_odmr`.
    freq_mhz
        The frequencies, which may repeat.

    Returns
    -------
    Points
        `freq_mhz` as played, `signal`, `reference` or None, and `time_s` on the rig's clock.
    """
    block = checked_block(nv, freq_mhz, dwell_s, reference)
    yield from ensure_staged(nv.staged_devices)
    return (yield from perform(nv.sweeper.points, block))


def checked_block(nv: NvRig, freq_mhz: ArrayLike, dwell_s: float | None, reference: bool) -> Block:
    if reference and not nv.detector.has_level:
        raise ValueError("a lock-in reads zero with the microwaves off: leave `reference` out")
    if reference:
        nv.source.check_reference()
    return Block(
        check_frequencies(nv, freq_mhz), nv.detector.checked_exposure_s(dwell_s), reference
    )


def record_points(
    run: Run, stream: str, blocks: Sequence[Points], /, **columns: Any
) -> MsgGenerator[None]:
    """Record what `measure` gave, a row for each point, with any further columns."""
    keys = ["time_s", "freq_mhz", "signal"]
    if blocks[0].reference is not None:
        keys.append("reference")
        run.units |= {"signal": "", "reference": run.rig.signal_units}
    measured = {key: np.concatenate([getattr(block, key) for block in blocks]) for key in keys}
    yield from run.record_rows(stream, measured.pop("time_s"), **measured, **columns)
