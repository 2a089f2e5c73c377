"""Several runs, compared."""

from itertools import chain
from typing import Any, ClassVar

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from ..differences import differences, labels
from ..follower import RunFollower, run_title
from ..guard import Document
from . import style, unshown_view
from .base import Curve, Layout, View
from .broken_axis import skip_gaps
from .field import FREQUENCY

# The height of a panel among many, and the lines of a legend that fit in an inch.
_PANEL_IN, _LINES_AN_INCH = 2.2, 6.5


class Comparison(View):
    """Of all the runs that it is fed, each of which gets a `follower` of its own in `runs`."""

    follower: ClassVar[type[RunFollower]]

    def __init__(self, ax: Axes | None = None, **options: Any) -> None:
        self.runs: list[Any] = []
        super().__init__(ax, **options)

    def follow(self, name: str, doc: Document) -> None:
        if name == "start":
            self.runs.append(self.follower())
        for run in self.runs[-1:]:
            run.follow(name, doc)
        super().follow(name, doc)

    def arrange(self, axes: dict[str, Axes]) -> None:
        self.figure.set_figheight(max(self.size_in[1], _PANEL_IN * len(self.layout()) + 0.8))

    @property
    def simulated(self) -> bool:
        return any(run.start.get("simulated") for run in self.runs)

    @property
    def file_stem(self) -> str:
        first, last = (self.runs[end].start["uid"][:8] for end in (0, -1))
        return f"{self.kind}-{first}-{last}-{len(self.runs)}"


class _Curved(RunFollower):
    """Gets a run's curve from its view, and lets go of the view's data when the run ends."""

    _view: View | None = None
    _curve: Curve | None = None

    def follow(self, name: str, doc: Document) -> None:
        self._view = unshown_view(doc) if name == "start" else self._view
        if self._view:
            self._view.follow(name, doc)
        super().follow(name, doc)

    def end(self) -> None:
        self._curve, self._view = self.curve, None

    @property
    def curve(self) -> Curve | None:
        if self._view and self.changed:
            self._curve, self.changed = self._view.curve(), False
        return self._curve if self._curve and len(self._curve.x) else None


class Overlay(Comparison):
    """Draws the main curve of each run that it is fed, with a panel for each kind of curve.

    Curves are labelled by what differs between their runs.

    Parameters
    ----------
    ax
        Axes on which to draw those of the first kind.
    options
        As for `View`.
    """

    kind = "overlay"
    size_in = (10.0, 6.0)
    main_panel = "kind0"
    follower = _Curved

    def curves(self) -> list[tuple[Document, Curve]]:
        """The start document and the curve of each run that has one."""
        return [(run.start, run.curve) for kind in self._kinds() for run in kind]

    def left_out(self) -> str:
        """Which runs are not drawn, and why; empty if all are."""
        unlike = self._kinds()[1:] if self._given else []
        groups = {
            "no curve": [run for run in self.runs if not run.curve],
            "no axes": [*chain(*unlike)],
        }
        return "; ".join(
            f"{why} for {', '.join(run_title(run.start).split(' · ')[0] for run in runs)}"
            for why, runs in groups.items()
            if runs
        )

    def heading(self) -> tuple[str, str, bool]:
        return "Runs compared", self.left_out(), True

    def layout(self) -> Layout:
        return [[f"kind{number}"] for number in range(len(self._kinds()))]

    def draw_kind(self, ax: Axes, number: int) -> None:
        for runs in self._kinds()[number : number + 1]:
            self._draw(ax, runs)

    def _kinds(self) -> list[list[Any]]:
        """The runs, grouped by what the axes of their curves show."""
        kinds: dict[tuple[str, str], list[Any]] = {}
        for run in self.runs:
            if curve := run.curve:
                kinds.setdefault((curve.x_label, curve.y_label), []).append(run)
        return list(kinds.values())

    def _draw(self, ax: Axes, runs: list[Any]) -> None:
        curves = [run.curve for run in runs]
        order, colours = range(len(runs)), style.SERIES
        if len(runs) > len(colours):  # The colour then runs with what differs most.
            values = max(differences(runs).values(), key=lambda each: len({*each}), default=order)
            if all(isinstance(value, int | float) for value in values):
                order = np.argsort(values, kind="stable")
            colours = colormaps["turbo"](np.linspace(0.04, 0.96, len(runs)))
        room = max(int(_LINES_AN_INCH * ax.bbox.height / self.figure.dpi), 2)
        named = np.linspace(0, len(runs) - 1, min(len(runs), room)).round()
        names, is_mixed = labels(runs), len({run.start.get("simulated") for run in runs}) > 1
        for rank, (index, colour) in enumerate(zip(order, colours, strict=False)):
            curve, is_marked = curves[index], is_mixed and runs[index].start.get("simulated")
            name = style.wrapped(names[index], 44, 1 if len(runs) > room // 2 else 2)
            name = f"{name}{' (simulated)' if is_marked else ''}" if rank in named else ""
            look: Any = {"color": colour, "linewidth": 1.3 if len(runs) < 6 else 0.9}
            ax.plot(curve.x, curve.y, marker="." if len(curve.x) == 1 else "", label=name, **look)
        ax.set(xlabel=curves[0].x_label, ylabel=curves[0].y_label)
        style.logarithmic(ax, min(curve.logarithmic for curve in curves))
        if curves[0].x_label == FREQUENCY:
            skip_gaps(ax, np.concatenate([curve.x for curve in curves]))
        place = {} if self._given else {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
        title = f"{len(named)} of the {len(runs)} curves" if len(named) < len(runs) else None
        ax.legend(labelspacing=0.25, title=title, **place)
