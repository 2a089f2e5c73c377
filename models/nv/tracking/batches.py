"""Several updates in one list, for as long as the lines move slowly enough to allow it."""

from collections import deque
from typing import NamedTuple

import numpy as np

from .flanks import CYCLE
from .lock import LARGEST_MOVE, Lock
from .tracker import FieldTracker
from .updates import Update

# How far the lines may drift during one batch, in half widths: to choose it while the one before
# is measured, to go back to batches, and to keep to them. The `slew` part of
# benchmarks/lab_time.py tries these.
DRIFT_TO_RUN_AHEAD, DRIFT_TO_BATCH, DRIFT_TO_STEP = 0.15, 0.3, 0.5
# Further from a batch's aim, the lines' tops reach its points, which cannot show them going over.
DRIFT_TO_SPOIL = 0.55
# Some sources are slow to learn a list, so it is kept until the lines are this far from its aim.
DRIFT_TO_AIM_AGAIN = 0.15
# A drift counts by as much as it exceeds so many of its own errors.
DRIFT_SIGMAS = 2.5
FEWEST_FOR_A_DRIFT = 3


class Batch(NamedTuple):
    """Frequencies ``(update, point)``, and the lock and the lines that they were chosen for."""

    freq_mhz: np.ndarray
    lock: Lock | None = None
    aim_mhz: np.ndarray | None = None


class Batches:
    """Chooses a tracker's points a list at a time, and gives it what they measured.

    Parameters
    ----------
    tracker
        The tracker to feed.
    update_s, list_s
        How long an update takes, and how long a list should. A search's list has
        ``search_points``; with none, the source is stepped and nothing is batched.
    """

    def __init__(
        self, tracker: FieldTracker, update_s: float, list_s: float, search_points: int
    ) -> None:
        self._tracker, self._search_points = tracker, search_points
        worthwhile = search_points and update_s < 0.7 * list_s
        self._updates = CYCLE * int(np.ceil(list_s / update_s / CYCLE)) if worthwhile else 1
        self._batch_s = self._updates * update_s
        self._seen: deque[np.ndarray] = deque(maxlen=2 * self._updates)
        self._latest = Batch(np.empty(0))
        self._is_batching, self._drift = self._updates > 1, np.inf

    @property
    def may_run_ahead(self) -> bool:
        """Whether the next batch may be chosen before the latest has been taken in."""
        is_batch = len(self._latest.freq_mhz) > 1 and self._latest.lock is self._tracker.lock
        return is_batch and self._is_batching and self._drift < DRIFT_TO_RUN_AHEAD

    def next(self, time_s: float) -> Batch:
        """The batch that is to begin now."""
        tracker, lock, latest = self._tracker, self._tracker.lock, self._latest
        if lock is None and self._search_points:
            latest = Batch(tracker.search.suggest_batch(self._search_points)[None])
        elif lock is None or self._updates == 1:
            latest = Batch(tracker.suggest()[None], lock)
        else:
            if self._seen and time_s - self._seen[-1][0] > 3 * self._batch_s:  # As after a pause.
                self._is_batching = False
                self._seen.clear()
            elif lock is not latest.lock:
                self._seen.clear()
            aim_mhz = self._aim_mhz(lock, time_s + self._batch_s / 2)
            kept_mhz = latest.aim_mhz if lock is latest.lock else None
            if not self._is_batching:
                latest = Batch(lock.suggest()[None], lock)
            elif kept_mhz is None or _apart(aim_mhz, kept_mhz, lock) > DRIFT_TO_AIM_AGAIN:
                rows = [lock.flanks.around_mhz(aim_mhz, each) for each in range(self._updates)]
                latest = Batch(np.array(rows), lock, aim_mhz)
        self._latest = latest
        return latest

    def take(
        self, batch: Batch, freq_mhz: np.ndarray, signal: np.ndarray, time_s: float
    ) -> tuple[Update, bool]:
        """One update of a batch, and whether the lines had left its points by then."""
        lock = self._tracker.lock
        stale = lock is not batch.lock
        if lock and not stale and batch.aim_mhz is not None:
            stale = _apart(lock.expected.lines_mhz[0], batch.aim_mhz, lock) > DRIFT_TO_SPOIL
        update = self._tracker.ingest(freq_mhz, signal, time_s, stale)
        if stale:
            self._is_batching = False
            self._seen.clear()
        elif lock and lock is self._tracker.lock:
            self._seen.append(np.r_[time_s, lock.lines_mhz])
        return update, stale

    def _aim_mhz(self, lock: Lock, time_s: float) -> np.ndarray:
        """Where the lines will be by then. How fast they drift also decides the kind of batch."""
        self._drift = np.inf
        if len(self._seen) < FEWEST_FOR_A_DRIFT:
            return lock.lines_mhz
        seen = np.array(self._seen)
        recent = seen[:, 0] >= min(seen[-1, 0] - 1.2 * self._batch_s, seen[-FEWEST_FOR_A_DRIFT, 0])
        middle = seen[recent].mean(axis=0)
        times_s, *moves_mhz = (seen[recent] - middle).T
        rates = np.dot(moves_mhz, times_s) / (times_s @ times_s)
        noise_mhz = DRIFT_SIGMAS * lock.belief.line_errors_mhz()
        sure = (np.abs(rates) - noise_mhz / np.linalg.norm(times_s)).clip(0)
        self._drift = sure.max() * self._batch_s / lock.hwhm_mhz
        if self._is_batching:
            self._is_batching = self._drift < DRIFT_TO_STEP
        else:  # Over a short time, a field that swings looks calm whenever it turns.
            swing = (np.ptp(seen[:, 1:], axis=0) - 2 * noise_mhz).max() / lock.hwhm_mhz
            is_known = len(seen) == self._seen.maxlen or np.ptp(seen[:, 0]) > 3 * self._batch_s
            self._is_batching = is_known and self._drift < DRIFT_TO_BATCH and swing < LARGEST_MOVE
        return middle[1:] + np.copysign(sure, rates) * (time_s - middle[0])


def _apart(lines_mhz: np.ndarray, aim_mhz: np.ndarray, lock: Lock) -> float:
    return float(np.abs(lines_mhz - aim_mhz).max()) / lock.hwhm_mhz
