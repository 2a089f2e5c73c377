"""What is wanted of the measured quantities: one or two objectives, and limits on others."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

Constraints = Mapping[str, Sequence[float | None]]
Objectives = Mapping[str, str]

_SIGNS = {"minimise": 1.0, "minimize": 1.0, "maximise": -1.0, "maximize": -1.0}


class Goal:
    """Reads a trial's outcomes: each objective as a loss, and then each constrained quantity.

    A loss is an objective turned so that lower is better. The first objective is the cost.
    """

    def __init__(
        self,
        maximise: bool = False,
        constraints: Constraints | None = None,
        objectives: Objectives | None = None,
    ) -> None:
        if objectives is None:
            objectives = {"cost": "maximise" if maximise else "minimise"}
        self.signs = np.array([_SIGNS.get(str(way).lower(), 0.0) for way in objectives.values()])
        if not (1 <= len(self.signs) <= 2 and self.signs.all()):
            form = 'one or two names to "minimise" or "maximise"'
            raise ValueError(f"objectives must be a dict from {form}, not {objectives!r}")
        self.objectives = list(objectives)
        self.limits = {name: _limits(name, pair) for name, pair in (constraints or {}).items()}
        self.names = [*self.objectives, *self.limits]

    @classmethod
    def stated_in(cls, entry: Mapping[str, Any]) -> Self:
        """The goal in a run's entry `optimisation`."""
        return cls(bool(entry.get("maximise")), entry.get("constraints"), entry.get("objectives"))

    @property
    def maximise(self) -> bool:
        """Whether a higher cost is better."""
        return bool(self.signs[0] < 0)

    @property
    def has_front(self) -> bool:
        """Whether two objectives are traded against each other."""
        return len(self.objectives) == 2

    def stored(self) -> dict[str, Any]:
        """Its `objectives` and `constraints`, as plain data."""
        ways = ("maximise" if sign < 0 else "minimise" for sign in self.signs)
        return {
            "objectives": dict(zip(self.objectives, ways, strict=True)),
            "constraints": {
                name: [each if math.isfinite(each) else None for each in limits]
                for name, limits in self.limits.items()
            },
        }

    def read(self, record: Mapping[str, Any]) -> np.ndarray:
        """A row of outcomes, all NaN if one is missing, and a row of their errors, 0 if unknown.

        Replayed documents hold None where NaN was recorded.
        """
        first = self.names[0]
        keys = [key if key in record or key != first else "cost" for key in self.names]
        if keys[0] not in record:
            raise ValueError(f"a trial needs a {first!r} (NaN if it failed); got {list(record)}")
        table = [(record.get(key), record.get(error_name(key))) for key in keys]
        values, errors = np.array(table, dtype=float).T
        if np.isfinite(values[0]) and (missing := [key for key in keys if key not in record]):
            raise ValueError(f"a trial needs {missing} beside its cost; got only {list(record)}")
        if (errors < 0).any():
            raise ValueError(f"uncertainty must not be negative, not {np.nanmin(errors)}")
        if not np.isfinite(values).all() or np.isinf(errors).any():
            return np.array([np.full(len(keys), math.nan), np.zeros(len(keys))])
        values[: len(self.signs)] *= self.signs
        return np.array([values, np.where(errors > 0, errors, 0.0)])

    def excess(self, outcomes: np.ndarray) -> np.ndarray:
        """How far each constrained quantity lies beyond its limits, which is negative within."""
        low, high = np.reshape(list(self.limits.values()), (-1, 2)).T
        values = outcomes[..., len(self.objectives) :]
        return np.maximum(low - values, values - high)


def error_name(name: str) -> str:
    """The key that holds a measured quantity's absolute uncertainty."""
    return "uncertainty" if name == "cost" else f"{name}_uncertainty"


def _limits(name: str, pair: Any) -> tuple[float, float]:
    try:
        low, high = pair
        low = float(-math.inf if low is None else low)
        high = float(math.inf if high is None else high)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (low < high and (math.isfinite(low) or math.isfinite(high))):
        form = "(low, high) with low < high, one of which may be None"
        raise ValueError(f"the constraint on {name} must be {form}, not {pair!r}")
    return low, high
