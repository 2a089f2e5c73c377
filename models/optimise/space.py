"""The box of settings being searched, and its map onto the unit cube.

Every method works in the cube, so none can depend on the parameters' units.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Bound = Sequence[float] | Mapping[str, Any]
Bounds = Mapping[str, Bound]
Point = dict[str, float]
LabSeconds = Callable[[Point, Point], float]  # of a trial, from the current and proposed settings
Allowed = Callable[[Point], bool]

MAX_PARAMETERS = 100
RESERVED_NAMES = ("_id", "cost", "uncertainty")
# Positive bounds this far apart are searched logarithmically, unless they say otherwise.
LOG_RATIO = 99.9
# A setting within this share of the range from a bound is said to lie on it.
ON_BOUND = 0.005


class Range(NamedTuple):
    """One parameter's bounds, and how it is searched between them."""

    low: float
    high: float
    log: bool = False
    integer: bool = False

    def stored(self) -> Bound:
        """As plain data: the pair alone, where that means the same."""
        pair = [self.low, self.high]
        return pair if checked_bounds("", pair) == self else self._asdict()


class Space:
    """Named parameters, each within its range, with any rule between them and any largest step."""

    def __init__(
        self,
        bounds: Bounds,
        allowed: Allowed | None = None,
        max_step: Mapping[str, float] | None = None,
    ) -> None:
        if not 1 <= len(bounds) <= MAX_PARAMETERS:
            raise ValueError(f"bounds must name 1 to {MAX_PARAMETERS} parameters")
        self.names, self.allowed = list(bounds), allowed
        self.ranges = {name: checked_bounds(name, bound) for name, bound in bounds.items()}
        columns = map(np.array, zip(*self.ranges.values(), strict=True))
        self.low, self.high, self._log, self._integer = columns
        # Half a step more at each end gives an integer's extremes their share of the cube.
        margin = 0.5 * self._integer
        self._edges = self._scaled(np.array([self.low - margin, self.high + margin]))
        self.max_step = self._checked_steps(max_step or {})

    def __len__(self) -> int:
        return len(self.names)

    def values_of(self, point: Mapping[str, Any]) -> np.ndarray:
        """A point's settings, in order."""
        values = np.array([point[name] for name in self.names], dtype=float)
        if not np.isfinite(values).all():
            raise ValueError(f"parameters {self.names} must be finite, not {values.tolist()}")
        return values

    def point_of(self, values: np.ndarray) -> Point:
        """Settings by name, the integers among them as such."""
        named = zip(self.ranges.items(), values.tolist(), strict=True)
        return {name: round(value) if each.integer else value for (name, each), value in named}

    def positions_of(self, values: np.ndarray) -> np.ndarray:
        """Where settings lie, from 0 at each lower bound to 1 at each upper one."""
        return (self._scaled(values) - self._edges[0]) / (self._edges[1] - self._edges[0])

    def to_cube(self, point: Mapping[str, Any]) -> np.ndarray:
        """Where a point lies."""
        return self.positions_of(self.values_of(point))

    def to_values(self, positions: np.ndarray) -> np.ndarray:
        """Positions in the cube as settings; rounding never takes one past a bound."""
        values = self._edges[0] * (1 - positions) + self._edges[1] * positions
        np.exp(values, out=values, where=self._log)
        np.rint(values, out=values, where=self._integer)
        inside = np.clip(values, self.low, self.high)
        return np.where(positions <= 0, self.low, np.where(positions >= 1, self.high, inside))

    def to_point(self, position: np.ndarray) -> Point:
        """One position in the cube as named settings."""
        return self.point_of(self.to_values(position))

    def snapped(self, positions: np.ndarray) -> np.ndarray:
        """The nearest positions at which the integers are whole."""
        if not self._integer.any():
            return positions
        return np.where(self._integer, self.positions_of(self.to_values(positions)), positions)

    def allows(self, values: np.ndarray) -> np.ndarray:
        """Which rows of settings keep the rule between the parameters."""
        return np.array([not self.allowed or self.allowed(self.point_of(row)) for row in values])

    def admits(self, point: Mapping[str, Any]) -> bool:
        """Whether a point lies within the bounds, is whole where it must be, and is allowed."""
        values = self.values_of(point)
        inside = (self.low <= values) & (values <= self.high) & ~(self._integer & (values % 1 > 0))
        return bool(inside.all() and self.allows(values[np.newaxis])[0])

    def reach(self, point: Mapping[str, Any]) -> np.ndarray:
        """The lowest and the highest settings that are one step from a point."""
        values = self.values_of(point)
        return np.clip([values - self.max_step, values + self.max_step], self.low, self.high)

    def on_bounds(self, point: Mapping[str, Any]) -> dict[str, str]:
        """For each setting that lies on a bound, "lower" or "upper"."""
        gaps = abs(self.positions_of(np.array([self.low, self.high])) - self.to_cube(point))
        return {
            name: ("lower", "upper")[gap.argmin()]
            for name, gap in zip(self.names, gaps.T, strict=True)
            if gap.min() <= ON_BOUND
        }

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        if not self._log.any():
            return values
        return np.where(self._log, np.log(np.maximum(values, np.finfo(float).tiny)), values)

    def _checked_steps(self, given: Mapping[str, float]) -> np.ndarray:
        if not set(given) <= set(self.names):
            raise ValueError(f"max_step must be a dict by the names {self.names}, not {given!r}")
        steps = np.array([given.get(name, math.inf) for name in self.names], dtype=float)
        steps = np.where(self._integer, np.floor(steps), steps)
        if not (steps >= 1e-6 * (self.high - self.low)).all():
            raise ValueError(f"max_step {given} must be a millionth of each range, and 1 if whole")
        return steps


def checked_bounds(name: str, bound: Bound) -> Range:
    """One parameter's range, once it is known to make sense."""
    if name in RESERVED_NAMES:
        raise ValueError(f"a parameter cannot be called {name!r}")
    try:
        if not isinstance(bound, Mapping):
            names = Range._fields if isinstance(bound, Range) else ("low", "high")
            bound = dict(zip(names, bound, strict=True))
        given = Range(**bound)
        low, high = float(given.low), float(given.high)
    except (TypeError, ValueError):
        forms = "(low, high), or a dict of low, high and perhaps log and integer"
        raise ValueError(f"bounds of {name} must be {forms}, not {bound!r}") from None
    if not (low < high and math.isfinite(high - low)):
        raise ValueError(f"bounds of {name} must be finite with low < high, not {(low, high)}")
    if given.integer and (low % 1 or high % 1):
        raise ValueError(f"bounds of the integer {name} must be whole, not {(low, high)}")
    if given.log and low <= 0:
        raise ValueError(f"bounds of {name} must be positive to be logarithmic, not {(low, high)}")
    log = 0 < LOG_RATIO * low <= high if bound.get("log") is None else given.log
    return Range(low, high, bool(log), bool(given.integer))
