"""Search for the field, lock on to it, and search again whenever the lock is lost."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...annotations import check_seed, checks_arguments
from ..adaptive import AdaptiveOdmr
from ..adaptive.grid import Grid
from ..adaptive.relearning import rough_calibration
from ..adaptive.verdict import MOST_FREE_LINES
from ..belief import Belief
from ..calibration import Calibration
from ..coil_steps import LabFrame
from ..field_range import FieldRange
from ..hamiltonian import D_MHZ, D_MHZ_PER_K
from ..one_axis import D_ERROR_MHZ, OneAxis, one_axis
from ..sweeps import RasterResult
from .image import TrackedImage
from .lock import Lock
from .updates import FIRST_UPDATES, POINTS, TrackSummary, Update

# One update that does not fit may be a glitch.
MISSES_TO_LOSE = 2
# A search starts afresh after so many points, in case the field moved during it. Each new attempt
# is allowed twice as many, in case the signal is just weak. A survey needs more to begin with.
FIRST_SEARCH_POINTS, FIRST_SURVEY_POINTS, MOST_SEARCH_POINTS = 150, 400, 5000
_OF_ONE_AXIS = ("projection_mt", "projection_error_mt", "centres_mhz", "centre_errors_mhz")


class FieldTracker:
    """Follows a changing field in constant memory. Loop over `suggest` and `ingest`.

    An `AdaptiveOdmr` finds the lines and finds them again: those of a vector field or else one or
    two, as dips, peaks or lock-in derivatives.

    Parameters
    ----------
    freq_mhz, calibration, field_range, seed, bias_mt, derivative
        As for `AdaptiveOdmr`.
    frame
        What a plan's rig knows of the laboratory's frame.
    """

    @checks_arguments
    def __init__(
        self,
        freq_mhz: ArrayLike,
        calibration: Calibration | None = None,
        field_range: FieldRange | None = None,
        seed: int | None = None,
        *,
        bias_mt: ArrayLike | None = None,
        derivative: bool = False,
        frame: LabFrame | None = None,
    ) -> None:
        self._grid = Grid(freq_mhz, repeat=True)
        self._calibration, self._bias_mt = calibration, bias_mt
        known = {"field_range": field_range, "bias_mt": bias_mt, "derivative": derivative}
        self._new_search = partial(AdaptiveOdmr, self._grid.freq_mhz, **known)
        check_seed(seed)
        self._rng = np.random.default_rng(seed)
        self.lock: Lock | None = None
        self._found: RasterResult | None = None
        self._axis: OneAxis | None = None
        self._last = Update(0.0)
        self.image = TrackedImage(frame or LabFrame.from_settings({}))
        self._first_d: list[tuple[float, float]] = []
        self._first_s = 0.0
        #: How often each kind of computing has been done, for a simulated clock to count.
        self.work: Counter[str] = Counter()
        self._updates = self._gaps = self._misses = self._points = 0
        self._start_search()

    def suggest(self) -> np.ndarray:
        """The frequencies to measure next: eight when locked, and up to eight when searching."""
        return self.lock.suggest() if self.lock else self.search.suggest_several(POINTS)

    def ingest(
        self, freq_mhz: ArrayLike, signal: ArrayLike, time_s: float, stale: bool = False
    ) -> Update:
        """Take in the points of one suggestion.

        Parameters
        ----------
        freq_mhz, signal
            The points.
        time_s
            The middle of the time in which they were measured.
        stale
            Whether they were chosen for lines that had gone by then. If so they are only counted.

        Returns
        -------
        Update
            The field at that time, or NaN while there is no lock.
        """
        freqs, signals = self._grid.checked(freq_mhz, signal)
        self._points += len(freqs)
        if stale:
            return Update(time_s)
        self.work["updates"] += self.lock is not None
        if self.lock is None:
            self._continue_search(freqs, signals, time_s)
        elif self.lock.update(freqs, signals):
            return self._take_update(self.lock, time_s)
        else:
            self._miss(self.lock)
        return Update(time_s)

    def result(self) -> TrackSummary:
        """The tracking so far."""
        last, reason = self._last, self.image.objection
        if not self._updates:
            cause = self.search.estimate(may_move=True).reason or "no time"
            reason = f"the field was never locked: {cause}"
        elif self.lock is None:
            reason = f"the field was lost after {last.time_s:.4g} s and not found again"
        elapsed_s = last.time_s - self._first_s
        if np.isfinite(last.field_mt).all():
            # A vector says it all: leave out the axis and lines that its updates also hold.
            last = last._replace(**{name: getattr(Update(0.0), name) for name in _OF_ONE_AXIS})
        elif self._axis and np.isfinite(last.projection_mt):
            seen = np.isfinite(last.centres_mhz)
            lines = last.centres_mhz[seen], last.centre_errors_mhz[seen]
            error_mt = float(self._axis.projection_mt(*lines, D_ERROR_MHZ)[1])
            last = last._replace(projection_error_mt=error_mt)
        values: dict[str, Any] = last._asdict() | self._temperature_change()
        del values["time_s"]
        return TrackSummary(
            ok=not reason,
            reason=reason,
            updates=self._updates,
            gaps=self._gaps,
            locked_share=POINTS * self._updates / max(self._points, 1),
            rate_hz=(self._updates - 1) / elapsed_s if elapsed_s > 0 else 0.0,
            symmetry=self.image.symmetry,
            **values,
        )

    def _temperature_change(self) -> dict[str, float]:
        first_mhz, errors_mhz = np.transpose(self._first_d or [(np.nan, np.nan)])
        error_mhz = np.hypot(self._last.d_error_mhz, np.linalg.norm(errors_mhz) / len(errors_mhz))
        return {
            "temperature_change_k": float(self._last.d_mhz - first_mhz.mean()) / D_MHZ_PER_K,
            "temperature_change_error_k": float(error_mhz) / abs(D_MHZ_PER_K),
        }

    def _take_update(self, lock: Lock, time_s: float) -> Update:
        read = self.image.read if lock.belief.has_field else self._read_lines
        self._last = last = read(time_s, lock.belief)
        if not self._updates:
            self._first_s = time_s
        if len(self._first_d) < FIRST_UPDATES and np.isfinite(last.d_mhz):
            self._first_d.append((last.d_mhz, last.d_error_mhz))
        self._updates, self._misses = self._updates + 1, 0
        return last

    def _read_lines(self, time_s: float, belief: Belief) -> Update:
        """One or two lines, with the field along their axis, or D if they lie about it."""
        centres_mhz, errors_mhz = belief.lines_mhz[0], belief.line_errors_mhz()
        padded = np.c_[[centres_mhz, errors_mhz], np.full((2, 2 - belief.lines), np.nan)]
        update = Update(time_s, centres_mhz=padded[0], centre_errors_mhz=padded[1])
        if self._found and np.isfinite(self._found.axis.d_mhz):
            error_mhz = np.sqrt(belief.covariance[belief.positions, belief.positions].mean())
            return update._replace(d_mhz=float(centres_mhz.mean()), d_error_mhz=float(error_mhz))
        if self._axis:
            along_mt, error_mt = map(float, self._axis.projection_mt(centres_mhz, errors_mhz))
            return update._replace(projection_mt=along_mt, projection_error_mt=error_mt)
        return update

    def _miss(self, lock: Lock) -> None:
        self._misses += 1
        if self._misses == MISSES_TO_LOSE:
            if self._found and self._found.ok:
                self._calibration = lock.updated(rough_calibration(self._found))
            self.lock, self._gaps, self._misses = None, self._gaps + 1, 0
            self._start_search()

    def _start_search(self, allowed_points: int = 0) -> None:
        self.search = self._new_search(self._calibration, seed=int(self._rng.integers(2**32)))
        self.search.work = self.work
        least = FIRST_SEARCH_POINTS if self.search.calibration else FIRST_SURVEY_POINTS
        self._search_began, self._allowed_points = self._points, max(allowed_points, least)

    def _continue_search(self, freq_mhz: np.ndarray, signal: np.ndarray, time_s: float) -> None:
        self.search.ingest(freq_mhz, signal)
        if self.search.has_leader():
            self._lock_on(self.search.estimate(may_move=True), time_s)
        if not self.lock and self._points - self._search_began >= self._allowed_points:
            self._start_search(min(2 * self._allowed_points, MOST_SEARCH_POINTS))

    def _lock_on(self, found: RasterResult, time_s: float) -> None:
        lines = found.lines
        if found.ok:
            self.image.find(found, time_s)
        elif lines.ok and len(lines.centres_mhz) <= MOST_FREE_LINES:
            d_mhz = self._calibration.d_mhz if self._calibration else D_MHZ
            swept = self._grid.freq_mhz, lines.fwhm_mhz.max()
            self._axis = one_axis(lines.centres_mhz, *swept, d_mhz, self._bias_mt)
        else:
            return
        self._found, self.lock = found, Lock(found if found.ok else lines, self._grid)
