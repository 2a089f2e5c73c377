"""A swept signal made ready for fitting, and the curves fitted to it."""

import functools
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..annotations import Arguments, checks_arguments
from ..fitting import finite_columns, least_squares
from ..formatting import Result

Model = Callable[..., np.ndarray]
Parameters = dict[str, float]
Figure = Callable[[Parameters], float]
Found = TypeVar("Found", bound="Finding")

_FINEST_NOISE = 1e-5  # of the signal's spread, so that exact curves have small errors, not none
_STATED_NOISE_FAILS = 0.01  # the chance below which the scatter overrules the stated noise


class Refusal(Exception):
    """Why a trace has no answer. It becomes a result's `reason`."""


def require(condition: bool | np.bool_, reason: str) -> None:
    """Refuse the trace for this reason, unless the condition holds."""
    if not condition:
        raise Refusal(reason)


def finding(find: Callable[Arguments, Found]) -> Callable[Arguments, Found]:
    """Have a fit check its arguments, and give a `Refusal` as a result that is not ok."""

    @functools.wraps(find)
    def found(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Found:
        try:
            return find(*args, **kwargs)
        except Refusal as refusal:
            return find.__annotations__["return"](reason=str(refusal))

    return checks_arguments(found)


def mean_points(
    x: ArrayLike, signal: ArrayLike, noise: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct `x` in order, the weighted mean signal at each, and one over its variance.

    Where repeats scatter by more than their `noise`, the variance follows the scatter.
    """
    stated = 1.0 if noise is None else noise
    if np.ndim(stated) == 0 and not np.isfinite(stated):
        raise ValueError(f"noise must be finite, not {noise}")
    stated = np.full(np.shape(signal), stated) if np.ndim(stated) == 0 else stated
    x, signal, stated = finite_columns(axis=x, signal=signal, noise=stated)
    if np.any(stated <= 0):
        raise ValueError("noise must be positive: it is each point's standard deviation")
    distinct, index = np.unique(x, return_inverse=True)
    weights = np.bincount(index, stated**-2.0)
    means = np.bincount(index, signal * stated**-2.0) / weights
    scatter, freedom = np.sum(((signal - means[index]) / stated) ** 2), x.size - distinct.size
    if noise is not None and freedom and special.chdtrc(freedom, scatter) < _STATED_NOISE_FAILS:
        weights *= freedom / scatter
    return distinct, means, weights


class Trace:
    """Mean points in order: `x` in units of `reach`, and `y` in units of `spread` from `level`."""

    def __init__(
        self, x: ArrayLike, signal: ArrayLike, noise: ArrayLike | None, fewest: int
    ) -> None:
        x, signal, weights = mean_points(x, signal, noise)
        require(x.size >= fewest, f"{x.size} points are too few: it takes {fewest}")
        self.size, self.reach, typical = x.size, float(np.abs(x).max()), weights.mean()
        self.level, self.spread = float(np.average(signal, weights=weights)), float(np.std(signal))
        require(self.spread > 1e-12 * abs(self.level), "the signal never changes")
        self.x, self.y = x / self.reach, (signal - self.level) / self.spread
        self.weights = weights / typical
        self.stated_variance = None if noise is None else 1 / (typical * self.spread**2)

    @functools.cached_property
    def step(self) -> float:
        """The usual distance between neighbouring points."""
        return float(np.median(np.diff(self.x)))

    @property
    def span(self) -> float:
        """The distance from the first point to the last."""
        return float(self.x[-1] - self.x[0])

    def without(self, index: int) -> "Trace":
        """The trace with one point left out."""
        rest = copy(self)
        rest.x, rest.y, rest.weights = (np.delete(v, index) for v in (self.x, self.y, self.weights))
        shift = np.average(rest.y, weights=rest.weights)
        rest.size, rest.y = self.size - 1, rest.y - shift
        rest.level += shift * self.spread
        return rest

    def starts(
        self, model: Model, level: float | None = None, upright: bool = False, **grid: ArrayLike
    ) -> Iterator[Parameters]:
        """The points of a grid of parameters, best first, each with its `height` and `level`."""
        axes = np.ix_(*map(np.atleast_1d, grid.values()))
        mesh = {name: axis[..., None] for name, axis in zip(grid, axes, strict=True)}
        shapes = model(self.x, level=0, height=1, **mesh)
        means = shapes @ self.weights / self.weights.sum() * (level is None)
        shapes -= means[..., None]
        overlaps = shapes @ (self.weights * (self.y - (level or 0.0)))
        heights = (overlaps.clip(0) if upright else overlaps) / (shapes**2 @ self.weights + 1e-9)
        found = dict(zip(grid, np.broadcast_arrays(*axes), strict=True))
        found |= {"height": heights, "level": -heights * means}
        for best in np.argsort(-heights * overlaps, axis=None):
            yield {name: each.item(best) for name, each in found.items()}

    def fit(self, model: Model, start: Parameters, **fixed: float) -> "Curve":
        """Fit `model(x, **parameters)`, holding those in `fixed`."""
        root = np.sqrt(self.weights)
        start = {name: float(value) for name, value in start.items() if name not in fixed}
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            fit = least_squares(
                lambda **free: _bounded(model(self.x, **free, **fixed)) * root, self.y * root, start
            )
        squares, freedom = float(fit.residual @ fit.residual), self.size - len(start)
        # Student's t, since the noise is itself estimated.
        variance = fit.variance * special.stdtrit(freedom, special.ndtr(1)) ** 2
        if (stated := self.stated_variance) is not None:
            holds = special.chdtrc(freedom, squares / stated) > _STATED_NOISE_FAILS
            variance = stated if holds else max(variance, stated)
        variance = max(float(variance), _FINEST_NOISE**2)
        covariance = fit.covariance * variance / fit.variance
        squares = max(squares, self.size * _FINEST_NOISE**2)
        return Curve(self, model, fit.values, fixed, covariance, fit.residual, squares, variance)


def _bounded(values: np.ndarray) -> np.ndarray:
    return np.fmin(np.fmax(values, -1e6), 1e6)  # The solver may try absurd parameters.


@dataclass(frozen=True, eq=False)
class Curve:
    """One model fitted to a trace, in the trace's units."""

    trace: Trace
    model: Model
    free: Parameters
    fixed: Parameters
    covariance: np.ndarray
    residual: np.ndarray  # weighted
    squares: float
    variance: float  # of a point of unit weight
    departures: int = 0  # how many of the held values are not the plain ones

    @property
    def values(self) -> Parameters:
        """All the parameters."""
        return self.free | self.fixed

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """The curve in the caller's units."""
        trace = self.trace
        with np.errstate(over="ignore", invalid="ignore"):
            y = self.model(np.asarray(x, dtype=float) / trace.reach, **self.values)
        return trace.level + trace.spread * y

    def freed(self, **start: float) -> "Curve":
        """Fitted again with these parameters free too."""
        fixed = {name: value for name, value in self.fixed.items() if name not in start}
        return replace(
            self.trace.fit(self.model, self.free | start, **fixed), departures=self.departures
        )

    def held(self, **fixed: float) -> "Curve":
        """Fitted again with these parameters held at other values than the plain ones."""
        curve = self.trace.fit(self.model, self.free, **(self.fixed | fixed))
        return replace(curve, departures=self.departures + 1)

    def error(self, figure: Figure | str) -> float:
        """The standard error of a parameter, or of a function of them."""
        if isinstance(figure, str):
            slopes = np.array([float(name == figure) for name in self.free])
        else:
            values = self.values
            moved = [figure(values | {name: values[name] + 1e-7}) for name in self.free]
            slopes = (np.array(moved) - figure(values)) / 1e-7
        return float(np.sqrt(abs(slopes @ self.covariance @ slopes)))

    def gain_over(self, other: "Curve") -> float:
        """How far χ² falls from the other curve to this one."""
        return (other.squares - self.squares) / self.variance


def no_values() -> np.ndarray:
    """The default of a result's list."""
    return np.empty(0)


@dataclass(frozen=True, kw_only=True)
class Finding(Result):
    """What all these results have. Figures that were not found are NaN."""

    ok: bool = False
    reason: str = ""
    _sought: ClassVar[str]

    def summary(self) -> str:
        """One line with the answer, or with why there is none."""
        return self._answer() if self.ok else f"No {self._sought}: {self.reason}"

    def _answer(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class TraceFit(Finding):
    """The result of a fit to a trace."""

    _curve: Curve | None = field(default=None, repr=False, compare=False)

    def curve(self, x: ArrayLike) -> np.ndarray:
        """The fitted signal at `x`, in the units that the fit was given; NaN unless it is ok."""
        return self._curve(x) if self._curve else np.full(np.shape(x), np.nan)
