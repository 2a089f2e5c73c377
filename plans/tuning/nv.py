"""Tuning the NV rig: microwave and laser power, for the best sensitivity."""

from typing import Any

import numpy as np
from bluesky.utils import MsgGenerator

from ...devices.nv import NvRig
from ..declaring.run import Run
from ..stubs.moving import move
from ..stubs.odmr import measure, record_points
from .cost import Cost, Score, Tunables, score

BLOCK_POINTS = 120
SURVEY_BLOCKS = 6
LINE_SWEEPS = 6
VAGUE_SHARE = 0.1
# By default each power is searched from the rig's limit down this far.
MICROWAVE_RANGE_DB = 25.0
LASER_RANGE = 20.0


def nv_tunables(nv: NvRig) -> Tunables:
    """Both powers, or the microwaves' alone if the laser is not under control."""
    weakest_dbm, strongest_dbm = nv.source.power_dbm.limits
    movables: dict[str, Any] = {"power_dbm": nv.source.power_dbm}
    bounds = {"power_dbm": (max(weakest_dbm, strongest_dbm - MICROWAVE_RANGE_DB), strongest_dbm)}
    if nv.laser:
        dimmest_w, brightest_w = nv.laser.power_w.limits
        movables["power_w"] = nv.laser.power_w
        bounds["power_w"] = (max(dimmest_w, brightest_w / LASER_RANGE), brightest_w)
    cost = Cost("ut_per_rthz", _LineFollower(nv).measure, extras=("fwhm_mhz",))
    return Tunables(movables, bounds, {"sensitivity": cost}, stage=tuple(nv.staged_devices))


class _LineFollower:
    """Finds the steepest resonance, and then sweeps only that as it broadens and shifts."""

    def __init__(self, nv: NvRig) -> None:
        self._nv = nv
        self._window_mhz: tuple[float, float] | None = None

    def measure(self, run: Run, trial: int, to_beat: float | None) -> MsgGenerator[Score]:
        measured = yield from self._measure_line(run, trial)
        if not measured["uncertainty"] < VAGUE_SHARE * measured["cost"]:
            # Again, now in a window that suits the line.
            measured = yield from self._measure_line(run, trial)
        return measured

    def _measure_line(self, run: Run, trial: int) -> MsgGenerator[Score]:
        from ...models.optimise.odmr_cost import line_sensitivity, steepest_line_window_mhz
        from ...models.spectrum import fit_spectrum

        if self._window_mhz is None:
            axis_mhz = np.linspace(*self._nv.window_mhz, SURVEY_BLOCKS * BLOCK_POINTS)
            freq_mhz, signal, _ = yield from self._sweep(run, trial, "survey", axis_mhz)
            survey = fit_spectrum(freq_mhz.ravel(), signal.ravel())
            if not survey.ok:
                return score(reason=survey.reason)
            self._window_mhz = steepest_line_window_mhz(survey)
        low_mhz, high_mhz = np.clip(self._window_mhz, *self._nv.source.freq_mhz.limits)
        line_mhz = np.tile(np.linspace(low_mhz, high_mhz, BLOCK_POINTS), LINE_SWEEPS)
        freq_mhz, signal, time_s = yield from self._sweep(run, trial, "sweeps", line_mhz)
        # The time from point to point, so that stepping and reading out count with the exposure.
        point_s = float(np.median(np.ptp(time_s, axis=1))) / (BLOCK_POINTS - 1)
        line = line_sensitivity(freq_mhz, signal, point_s)
        self._window_mhz = line.window_mhz
        cost = score(line.ut_per_rthz, line.error_ut_per_rthz, line.reason)
        return cost | {"fwhm_mhz": line.fwhm_mhz}

    def _sweep(
        self, run: Run, trial: int, stream: str, freq_mhz: np.ndarray
    ) -> MsgGenerator[np.ndarray]:
        """The frequencies played, the signal and the times, each with a block in every row."""
        blocks = []
        for block_mhz in freq_mhz.reshape(-1, BLOCK_POINTS):
            points = yield from measure(self._nv, block_mhz)
            yield from record_points(run, stream, [points], trial=trial)
            blocks.append((points.freq_mhz, points.signal, points.time_s))
        yield from move((self._nv.sweeper.rest, None))
        return np.stack(blocks, axis=1)
