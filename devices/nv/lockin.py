"""A lock-in amplifier as the NV rig's detector."""

import logging
from collections.abc import Callable

import numpy as np
from ophyd import Component as Cpt

from ..clock import Clock
from ..detector import Detector
from ..drivers.lockin import LockIn, settling_s
from ..instrument import Reading

log = logging.getLogger(__name__)

_MOST_READINGS = 100
# Noise alone leaves X and Y alike, within a factor of two over this many points.
_PHASE_POINTS = 100


class LockInDetector(Detector):
    """X, in peak volts. Under the source's FM, the lines are derivatives about zero.

    An exposure begins with the filter's settling. Any time beyond that is spent on more readings,
    which are averaged. `start` sets the instrument up, and if it `drives` turns its sine on.
    """

    has_level = False
    y_v = Cpt(Reading, kind="normal")
    time_constant_s = Cpt(Reading, kind="config")

    def __init__(
        self,
        lockin: LockIn,
        time_constant_s: float,
        start: Callable[[], object],
        drives: bool,
        *,
        name: str,
        clock: Clock,
    ) -> None:
        self._settling_s = least_s = settling_s(time_constant_s, lockin.poles)
        self.limits_s = least_s, max(self.limits_s[1], 10 * least_s)
        super().__init__("V", least_s, name=name, clock=clock)
        self._lockin, self._start, self._time_constant_s = lockin, start, time_constant_s
        self._is_started, self._y_v, self.has_output = False, np.nan, drives
        self._points, self._sum_of_squares, self._power = 0, 0j, 0.0
        self.y_v.bind(lambda: self._y_v)
        self.time_constant_s.bind(lambda: time_constant_s)
        lockin.identify()

    def expose(self, exposure_s: float) -> float:
        if not self._is_started:  # At each plan, since its panel may have been used since the last.
            with self.turning_on(self.make_safe):
                self._start()
            self._is_started = True
        spare_s = exposure_s - self._settling_s
        more = min(round(spare_s / self._time_constant_s), _MOST_READINGS)

        def mean_v() -> complex:
            began_s, volts = self.clock.now_s(), [self._lockin.signal_v()]
            for due_s in began_s + np.linspace(0, spare_s, 1 + more)[1:]:
                if self.clock.now_s() > began_s + spare_s:  # The link is slower than the filter.
                    break
                self.clock.sleep(due_s - self.clock.now_s())
                volts.append(self._lockin.signal_v())
            return sum(volts) / len(volts)

        volts = self._lockin.settled(self._settling_s, mean_v)
        self._y_v = volts.imag
        self._points += 1
        self._sum_of_squares += volts**2
        self._power += abs(volts) ** 2
        return volts.real

    def make_safe(self) -> None:
        # The squares of a signal along one direction all point at twice its angle.
        if self._points >= _PHASE_POINTS and -self._sum_of_squares.real > self._power / 3:
            log.warning(
                "%s: most of the signal was in Y, and only X is recorded. Add %.0f° to the phase",
                self.name,
                np.angle(self._sum_of_squares, deg=True) / 2,
            )
        self._points, self._sum_of_squares, self._power = 0, 0j, 0.0
        self._is_started = False
        if self.has_output:
            self._lockin.silence()
