"""The view of an optimisation."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ...models import optimise
from ...models.formatting import with_error
from ...models.optimise.goal import Goal
from ...models.optimise.judge import Judge
from ...models.optimise.space import Space
from ...models.optimise.verdict import front_of, is_feasible
from ...models.units import split_units
from ..follower import Row
from . import style
from .base import Curve, Layout, View

_MOST_LANDSCAPES = 8
# A landscape shows at least this share of the trials, and of the cost beyond the best.
_SHOWN_TRIALS, _SHOWN_COST = 0.7, 0.25
_MARKS: dict[str, dict[str, Any]] = {
    "trial": {"marker": "o", "color": style.DATA, "ms": 3.5, "mew": 0},
    "earlier": {"marker": "o", "color": style.FAINT, "ms": 3.5, "mew": 0},
    "outdated": {"marker": "o", "color": style.FAINT, "ms": 3.5, "mfc": "none"},
    "beyond a limit": {"marker": "o", "color": style.BAD, "ms": 3.5, "mfc": "none"},
    "reference": {"marker": "s", "color": style.MUTED, "mfc": "none"},
    "check": {"marker": "D", "color": style.MUTED, "mfc": "none"},
    "final": {"marker": "*", "color": style.GOOD, "ms": 11, "mew": 0, "zorder": 3},
}
_COST_NAMES = {"ft_per_rthz": "noise floor", "ut_per_rthz": "sensitivity", "<lambda>": "cost"}


def axis_label(name: str, beside: Collection[str] = ()) -> str:
    """A name in words, unless that would make it the same as one beside it."""
    words, units = split_units(name)
    is_shared = any(split_units(other)[0] == words for other in beside if other != name)
    return style.label(name if is_shared else _COST_NAMES.get(name) or words or name, units)


def progress(problem: Mapping[str, Any], trials: Sequence[Row]) -> Curve:
    """The best cost so far within the limits, against the number of the trial."""
    best = np.fmax if problem.get("maximise") else np.fmin
    own = [each for each in trials if each["kind"] not in ("earlier", "outdated", "final")]
    best_so_far = best.accumulate([each["cost"] if is_feasible(each) else np.nan for each in own])
    costs = [trial["cost"] for trial in trials if trial["ok"]]
    is_wide = not problem.get("maximise") and costs and max(costs) > 5 * min(costs) > 0
    numbers, label = np.array([each["trial"] for each in own]), problem.get("cost", "cost")
    return Curve(numbers, best_so_far, "Trial", axis_label(label), "y" if is_wide else "")


class OptimisationPlot(View):
    """Panels: `cost` (by trial, with the best so far and failures), and one for each parameter.

    That is its landscape with the measured points, or when following, its course. Two objectives
    add `front`.
    """

    kind = "optimisation"
    main_panel = "cost"
    news = ("primary", "result")

    def begin(self) -> None:
        self._problem = self.settings.get("optimisation", {"bounds": {}})
        self._is_following = bool(self.settings.get("follow"))
        self._goal = Goal.stated_in(self._problem)
        self.trials: list[Row] = []
        self._current: list[Row] = []
        self._landscapes: dict[str, optimise.Landscape] = {}

    def add(self, stream: str, row: Row) -> None:
        if stream == "primary":
            self.trials.append(row)

    def layout(self) -> Layout:
        names = list(self._problem["bounds"])[:_MOST_LANDSCAPES]
        rows = [["cost"] * len(names), names] if names else [["cost"]]
        return [["cost", "front"]] if self._goal.has_front else rows

    def arrange(self, axes: dict[str, Axes]) -> None:
        panels = [ax for name, ax in axes.items() if name != "cost"]
        for ax in () if self._is_following else panels[1:]:
            ax.sharey(panels[0])
            ax.tick_params(which="both", labelleft=False)
            ax.yaxis.label.set_visible(False)

    def fit(self) -> None:
        if not self.trials:
            return
        problem, bounds = self._problem, self._problem["bounds"]
        self._current = Judge.current(Space(bounds), self._goal, self.trials)
        if set(self._given or self.layout()[-1]) & set(bounds) and not self._is_following:
            wanted = problem["maximise"], problem.get("constraints")
            self._landscapes = optimise.landscapes(bounds, self._current, *wanted)

    def headline(self) -> str:
        if not self.result.get("ok"):
            return super().headline() or f"{len(self.trials)} trials"
        cost = with_error(*(self.result[f"remeasured_cost{end}"] for end in ("", "_uncertainty")))
        held = ", ".join(f"{name} = {value:.4g}" for name, value in self._problem["held"].items())
        parts = [
            f"Re-measured at the recommended point: {cost} {self._problem['cost_units']}".strip(),
            f"{self.result['trials']:.0f} trials by {self._problem['method']}, "
            f"ended by {self.result['stopped_by']}",
            held and f"held {held}",
            self.result.get("on_bound"),
        ]
        return "; ".join(filter(None, parts))

    def curve(self) -> Curve:
        return progress(self._problem, self.trials)

    def _mark(self, ax: Axes, x: str, y: str) -> None:
        """The trials that worked, each marked by its kind."""
        groups: dict[str, list[tuple[float, float]]] = {}
        for trial in filter(lambda each: each["ok"], self.trials):
            mark = trial["kind"] if trial["kind"] in _MARKS else "trial"
            mark = mark if is_feasible(trial) or mark != "trial" else "beyond a limit"
            groups.setdefault(mark, []).append((trial[x], trial[y]))
        for mark, points in groups.items():
            name = "re-measured" if mark == "final" else mark
            ax.plot(*np.transpose(points), linestyle="", label=name, **_MARKS[mark])

    def draw_cost(self, ax: Axes) -> None:
        failed = [trial["trial"] for trial in self.trials if not trial["ok"]]
        style.failures(ax, failed, 0.02 if self._goal.maximise else 0.98, "failed")
        self._mark(ax, "trial", "cost")
        curve = self.curve()
        if not self._is_following:
            ax.step(curve.x, curve.y, where="post", color=style.FIT, label="best measured so far")
        if curve.logarithmic:
            style.logarithmic(ax, "y")
        elif ax.get_yscale() == "log":
            ax.set_yscale("linear")
        ax.set(xlabel=curve.x_label, ylabel=curve.y_label, ymargin=0.1)
        ax.locator_params(axis="x", integer=True)
        if "front" not in self.axes:
            style.legend(ax)

    def draw_front(self, ax: Axes) -> None:
        if not self._goal.has_front:
            raise ValueError("only an optimisation of two objectives has a front")
        first, second = self._goal.objectives
        self._mark(ax, second, first)
        if front := front_of(Space(self._problem["bounds"]), self._goal, self._current):
            ax.plot(front[second], front[first], "o-", color=style.FIT, mfc="none", label="front")
        if self.curve().logarithmic:
            style.logarithmic(ax, "y")
        ax.set(xlabel=axis_label(second, [first]), ylabel=axis_label(first, [second]))
        style.legend(ax)

    def draw_other(self, ax: Axes, panel: str) -> None:
        name, bounds = panel, self._problem["bounds"]
        if name not in bounds:
            raise ValueError(f"{name!r} was not tuned, only {list(bounds)}")
        space = Space({name: bounds[name]})
        low, high, log, _ = space.ranges[name]
        if log:
            style.logarithmic(ax, "y" if self._is_following else "x")
        if self._is_following:
            self._mark(ax, "trial", name)
            ax.set(xlabel="Trial", title=axis_label(name, bounds))
            return
        ax.set(xlabel=axis_label(name, bounds), ylabel=self.curve().y_label)
        style.span_x(ax, (low, high))
        ticks: dict[str, Any] = {"numticks" if log else "nbins": 4}
        ax.locator_params(axis="x", **ticks)
        if found := self._landscapes.get(name):
            self._draw_landscape(ax, name, found)
            title = "left at" if f"left_at_{name}" in self.result else "predicted best"
            best = self.result.get(f"left_at_{name}", found.best)
            ax.axvline(best, color=style.FIT, linewidth=1, linestyle="--")
            title += f" {best:.4g}\nlength scale {found.length_scale:.3g}{' decades' * log}"
            if side := space.on_bounds({name: best}).get(name):
                ax.set_title(f"on the {side} bound\n{title}", color=style.BAD)
            else:
                ax.set_title(title, color=style.INK)

    def _draw_landscape(self, ax: Axes, name: str, found: optimise.Landscape) -> None:
        """What lies far from the optimum is left out, or it would flatten all that matters."""
        sign, worked = self._goal.signs[0], [each for each in self._current if each["ok"]]
        values, costs = np.transpose([(each[name], each["cost"]) for each in worked])
        best = min(np.min(sign * each.cost) for each in self._landscapes.values())
        worst = max(np.quantile(sign * costs, _SHOWN_TRIALS), best + _SHOWN_COST * abs(best))
        worst = min(worst, max(np.max(sign * costs), best))
        window = sorted(sign * np.array([min(best - (worst - best) / 3, *sign * costs), worst]))
        style.band(ax, found.values, found.low.clip(*window), found.high.clip(*window), style.DATA)
        ax.add_artist(Line2D(found.values, found.cost, color=style.DATA))  # It sets no limits.
        shown, dots = sign * costs <= worst, _MARKS["trial"] | {"color": style.MUTED, "ms": 2.5}
        ax.plot(values[shown], costs[shown], linestyle="", label="measured", **dots)
