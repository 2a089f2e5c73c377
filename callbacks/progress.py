"""A progress bar with the time left."""

import logging
import time
from typing import Any

from tqdm import tqdm

from ..models.formatting import duration
from .follower import Columns, RunFollower, run_title
from .printing import AboveBars, is_watched

_QUIET_S = 2.0
_GAP_S, _GAP_IN_A_LOG_S = 0.5, 15.0
_WITH_GOAL = "{desc} {percentage:3.0f}%|{bar:16}| {remaining} left{postfix}"
_OPEN_ENDED = "{desc} {elapsed} gone{postfix}"


class Progress(RunFollower):
    """Shows how far a run has come and the time left, once it has lasted two seconds.

    The start document gives the goal: `num_points` rows in the stream `primary`, or else
    `expected_lab_time_s`.
    """

    _bar: tqdm | None = None

    def begin(self) -> None:
        self.end()
        self._began_s = time.monotonic()
        self._events = 0

    def add_rows(self, stream: str, rows: Columns) -> None:
        self._events += len(rows["time"]) if stream == "primary" else 0
        gone_s = time.monotonic() - self._began_s
        if stream == "result" or gone_s < _QUIET_S:
            return
        lab_time_s = rows.get("lab_time_s", [0.0])[-1]
        goals = self.settings or self.start
        goal, done = goals.get("num_points"), self._events
        if not goal:
            goal, done = goals.get("expected_lab_time_s"), lab_time_s
        if self._bar is None:
            self._bar = self._new_bar(goal, gone_s)
        self._bar.set_postfix_str(f"lab time {duration(lab_time_s)}" if lab_time_s else "", False)
        self._bar.update(min(done, goal or done) - self._bar.n)
        self._bar.mininterval = _GAP_S if is_watched() else _GAP_IN_A_LOG_S

    def end(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _new_bar(self, goal: float | None, gone_s: float) -> tqdm:
        """A bar that began with the run. Made any earlier, it would show up among printed lines."""
        logging.lastResort = AboveBars(logging.WARNING)
        form = (_WITH_GOAL if goal else _OPEN_ENDED) + ("" if is_watched() else "\n")
        options: Any = {"delay": _QUIET_S / 2, "miniters": 0, "smoothing": 0.2}
        bar = tqdm(desc=run_title(self.start), total=goal, bar_format=form, leave=False, **options)
        bar.start_t = bar.last_print_t = bar.start_t - gone_s
        return bar
