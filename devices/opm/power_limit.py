"""How much power the heater may have, whatever its thermometer says.

`benchmarks/heater.py` tries these thresholds on healthy ovens and on failing thermometers.
"""

import math
from collections import deque
from statistics import fmean, median

import numpy as np

from .settings import BridgeSettings

PERIOD_S = 1.0
ROOM_C = 22.0
# The cell is kept this share of the way from the cut-off down to the highest set-point.
_MARGIN = 0.2
# The implied temperature follows the power with this time constant, and so leads any slower oven.
_FASTEST_OVEN_S = 15.0
# A thermometer follows the power while it rises this much within so many periods.
_RISE_K, _WINDOW = 0.2, 20
# All the power allowed, with no such rise: 40 s at 100 K above the reading, or 200 s at 20 K.
_STALLED_K_S = 4000.0
# An oven that seems weaker than this share of the rig file's has a loose thermometer.
_WEAKEST_OVEN = 2 / 3
# One that is only somewhat weaker gets the extra power to go this far beyond its set-point.
_RESERVE_K = 12.0
_HOLD_PERIODS, _HOLD_K = 60, 0.1
_SAG_K = 10.0
# Before its first hold, the oven starts on the power that one this much stronger could take.
_STRONGEST_OVEN = 2.0
# It earns more this slowly, for so many periods after its reading last moved.
_EARNED_K_PER_S, _EARNING_PERIODS = 0.08, 200
# A warm oven sags and turns back once. A stuck reading may wander, so later turns need this much.
_TURN_K = 2.0
# Nearer to the room, its unknown temperature would spoil the fit.
_WARM_C = 50.0
# Losses grow faster than the temperature, so the fit forgets what it saw this much lower down.
_FORGOTTEN_K = 25.0
_PRIOR_WEIGHTS = np.array([10.0, 0.02, 0.002]) ** 2  # K, K/s, K/s²: far less than a warm-up gives.
_TAPER = np.hanning(_WINDOW) / np.hanning(_WINDOW).sum()


class OvenResponse:
    """Fits power = (T - room) / `rise_k` + `per_rate` × dT/dt + a term for the heater's lag.

    Once the cell has been held, it learns only from what is hotter than ever before, which a
    thermometer that sticks, comes loose or sags does not show.
    """

    def __init__(self, rated_k: float, start_c: float) -> None:
        self.rise_k, self.per_rate = rated_k, _FASTEST_OVEN_S / rated_k
        self._prior = np.array([1 / rated_k, self.per_rate, 0.0])
        self._products, self._moments = np.zeros((3, 3)), np.zeros(3)
        self._start_c = self._risen_to_c = start_c
        self.held_at_c = -math.inf

    @property
    def is_as_found(self) -> bool:
        """An oven that is found warm sags before the loop first catches it."""
        return self.held_at_c < 0 and self._risen_to_c < self._start_c + _SAG_K

    def learn_from_change(self, readings_c: deque[float], powers: deque[float]) -> None:
        """Take the latest window, unless the reading jumped in it as no oven can."""
        gained_k = readings_c[-1] - self._risen_to_c
        self._risen_to_c += max(gained_k, 0)
        if gained_k > (-_SAG_K if self.is_as_found else 0):
            steps_k = np.abs(np.diff(readings_c))
            if steps_k.max() < 2 * np.sort(steps_k)[-3] + _RISE_K:
                self._fit(readings_c, powers, math.exp(-max(gained_k, 0) / _FORGOTTEN_K), weight=1)

    def learn_from_hold(self, readings_c: deque[float], powers: deque[float]) -> None:
        """Take the latest window of a cell that has long been at its set-point."""
        if readings_c[-1] > max(self.held_at_c, self._risen_to_c - _SAG_K):
            self.held_at_c = readings_c[-1] + 1
            self._risen_to_c = max(self._risen_to_c, self.held_at_c)
            self._fit(readings_c, powers, kept=0.05, weight=_HOLD_PERIODS)

    def _fit(
        self, readings_c: deque[float], powers: deque[float], kept: float, weight: float
    ) -> None:
        above_k = np.array(readings_c) - ROOM_C
        rates = np.gradient(above_k, PERIOD_S)
        state = np.array([above_k, rates, np.gradient(rates, PERIOD_S)]) @ _TAPER
        self._products = kept * self._products + weight * np.outer(state, state)
        self._moments = kept * self._moments + weight * (_TAPER @ powers) * state
        per_k, per_rate, _ = np.linalg.solve(
            self._products + np.diag(_PRIOR_WEIGHTS), self._moments + _PRIOR_WEIGHTS * self._prior
        )
        rated = self._prior[0]
        warm, loose = readings_c[-1] > _WARM_C, per_k > rated / _WEAKEST_OVEN
        believed = max(per_k, rated * _WEAKEST_OVEN**2) if warm and not loose else rated
        self.rise_k = float(1 / believed)
        # A loose thermometer's slow rise must not earn the power that a heavy oven would.
        self.per_rate = float(self._prior[1] if warm and loose else max(per_rate, 0.0))


class PowerLimit:
    """Keeps the temperature that recent power implies below the cut-off.

    Power either holds the cell above the room, or warms it. A rise of the reading accounts for the
    second part, and all the rest counts towards `implied_c`.
    """

    def __init__(self, settings: BridgeSettings, measured_c: float) -> None:
        self._rated_k = settings.full_power_rise_k
        self._limit_c = settings.cutoff_c - _MARGIN * (settings.cutoff_c - settings.limits_c[1])
        self.implied_c = min(max(ROOM_C, measured_c), self._limit_c)
        self._oven = OvenResponse(self._rated_k, self.implied_c)
        #: What the rig file's oven would reach on the power that this one has earned.
        least_c = ROOM_C + (self._limit_c - ROOM_C) / _STRONGEST_OVEN
        self._earned_c = min(max(self.implied_c + _RESERVE_K, least_c), self._limit_c)
        self.restart()

    def restart(self) -> None:
        """Forget recent readings, after a fault or a break."""
        self._readings_c: deque[float] = deque(maxlen=_WINDOW)
        self._powers: deque[float] = deque(maxlen=_WINDOW)
        self._held, self._stalled_k_s, self._stalled_at_c = 0, 0.0, math.nan
        self._moved_to_c, self._highest_c, self._earning = math.nan, -math.inf, 0
        self._moved_k, self._turns = math.nan, 0

    @property
    def stalled(self) -> bool:
        """Whether the loop has long had all the power allowed, and the reading has not risen."""
        return self._stalled_k_s > _STALLED_K_S

    def allowed(self, measured_c: float, power: float, setpoint_c: float) -> float:
        """The most power for the coming period, given that of the one just ended."""
        self._readings_c.append(measured_c)
        self._powers.append(power)
        readings_c, warming = list(self._readings_c), 0.0
        rate = median(np.diff(readings_c[-4:])) / PERIOD_S if len(readings_c) > 3 else 0.0
        recent_c = fmean(readings_c[-5:])
        self._held = self._held + 1 if abs(recent_c - setpoint_c) < _HOLD_K else 0
        if len(readings_c) == _WINDOW:
            risen_k = recent_c - fmean(readings_c[:5])
            if self._held == _HOLD_PERIODS:
                self._oven.learn_from_hold(self._readings_c, self._powers)
            elif abs(risen_k) > _RISE_K:
                self._oven.learn_from_change(self._readings_c, self._powers)
            warming = self._oven.per_rate * rate * (risen_k > _RISE_K)

        is_earning = self._oven.held_at_c < 0 and self._earn(recent_c, rate * (warming > 0))
        rise_k = self._rise_k(setpoint_c)
        holds_c = max(ROOM_C + rise_k * (power - warming), min(measured_c, self._limit_c))
        self.implied_c += (holds_c - self.implied_c) * PERIOD_S / _FASTEST_OVEN_S
        at_most = measured_c < setpoint_c + 1 and (power >= 1 or self.implied_c > self._limit_c - 1)
        if is_earning or not (at_most and recent_c < self._stalled_at_c + _RISE_K):
            self._stalled_k_s, self._stalled_at_c = 0.0, recent_c
        self._stalled_k_s += max(holds_c - measured_c, 1.0) * PERIOD_S
        headroom_k = (self._limit_c - self.implied_c) * _FASTEST_OVEN_S / PERIOD_S
        return min((self.implied_c + headroom_k - ROOM_C) / rise_k + warming, 1.0)

    def _earn(self, recent_c: float, rate: float) -> bool:
        """Power follows a rising reading. Any more is earned by needing it while the reading moves.

        That is so slow that the reading of a thermometer which drifts sags, and earns no more.
        """
        needed_c = recent_c + _RESERVE_K
        followed_c = min(needed_c, self._earned_c + rate * PERIOD_S, self._limit_c)
        self._earned_c = max(self._earned_c, followed_c)
        self._earning, self._highest_c = self._earning - 1, max(self._highest_c, recent_c)
        moved_k = recent_c - self._moved_to_c
        turns = self._turns + (moved_k * self._moved_k < 0)
        if not abs(moved_k) < (_TURN_K if turns > max(self._turns, 1) else _RISE_K):
            self._turns = turns
            self._moved_to_c, self._moved_k = recent_c, moved_k
            self._earning = _EARNING_PERIODS * math.isfinite(moved_k)
        is_earning = (
            self._earning > 0
            and self.implied_c > self._limit_c - 1
            and recent_c > self._highest_c - 2 * _SAG_K
            and (self._earned_c - ROOM_C) * _WEAKEST_OVEN < needed_c - ROOM_C
        )
        self._earned_c += _EARNED_K_PER_S * PERIOD_S * is_earning
        return is_earning

    def _rise_k(self, setpoint_c: float) -> float:
        """What full power is taken to give: less than the rig file says only as far as needed."""
        span_k, oven = self._limit_c - ROOM_C, self._oven
        reach = max(span_k / max(setpoint_c + _RESERVE_K - ROOM_C, 1.0), 1.0)
        fitted_k = max(oven.rise_k, min(oven.rise_k * reach, self._rated_k))
        earned_k = self._rated_k * span_k / (self._earned_c - ROOM_C)
        if oven.is_as_found and fitted_k <= self._rated_k:  # Too little has happened to fit.
            return earned_k
        return fitted_k if oven.held_at_c > 0 else max(fitted_k, earned_k)
