"""Holding the null along y with the coil, from the lock-in's output."""

import math
from dataclasses import dataclass

import numpy as np

from ...models.opm import lockin
from ..coils import Coils

# Of the error, how much each step removes, and how much it adds to the rate at which the coil
# follows. The loop stays stable with the sensor's gain twice as high as it was told.
_PROPORTIONAL, _INTEGRAL = 0.5, 0.1
_RATE_KEPT = 0.98  # So that the coil comes to rest if the signal is lost.
_LARGEST_RATE_WIDTHS = 0.3
# The coil stays still within this many widths of the null, since each of its steps is noise.
_DEAD_BAND_WIDTHS = 1e-3


@dataclass(frozen=True)
class Feedback:
    """The line to lock to: its slope along `phase_deg`, its level at the null, and its width."""

    v_per_nt: float
    phase_deg: float
    level_v: float
    hwhm_nt: float


class Servo:
    """Steps the y coil once every `rows` rows, and knows what it applied during each row."""

    def __init__(self, feedback: Feedback, coils: Coils, row_rate_hz: float) -> None:
        self._feedback, self._coil = feedback, coils.y
        #: Long enough for a step to settle, and to pass through the lock-in's filter.
        self.rows = max(math.ceil(max(coils.settle_s, 0.01) * row_rate_hz), lockin.FILTER_ORDER + 1)
        self._before_nt = self._applied_nt = self._target_nt = self._coil.get()
        self._stepped_at_row, self._rate_nt, self.steps = 0.0, 0.0, 0

    def applied_nt(self, rows: np.ndarray) -> np.ndarray:
        """The coil's mean field during these rows, which begin just before its last step."""
        after = np.clip(rows + 1 - self._stepped_at_row, 0, 1)
        return self._before_nt + after * (self._applied_nt - self._before_nt)

    def step(self, x_volts: np.ndarray, y_volts: np.ndarray, now_row: float) -> None:
        """Move the coil against the field in the latest outputs."""
        line = self._feedback
        volts = lockin.in_phase(x_volts, y_volts, line.phase_deg)[-self.rows :].mean()
        error_nt = float(volts - line.level_v) / line.v_per_nt
        self._before_nt, self._stepped_at_row = self._applied_nt, now_row
        self.steps += 1
        if not max(abs(error_nt), abs(self._rate_nt)) > _DEAD_BAND_WIDTHS * line.hwhm_nt:
            return
        fastest_nt = _LARGEST_RATE_WIDTHS * line.hwhm_nt
        rate_nt = _RATE_KEPT * self._rate_nt - _INTEGRAL * error_nt
        self._rate_nt = min(max(rate_nt, -fastest_nt), fastest_nt)
        low_nt, high_nt = self._coil.limits
        target_nt = self._target_nt + self._rate_nt - _PROPORTIONAL * error_nt
        self._target_nt = min(max(target_nt, low_nt), high_nt)
        self._coil.put(self._target_nt)
        self._applied_nt = self._coil.get()
