"""The look that all the figures share."""

import textwrap
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator

from ..history import History

DATA = "#1f5fa8"
FIT = "#e06c00"
GOOD = "#1b8a5a"
BAD = "#c1272d"
FAINT = "#9aa3ad"
MUTED = "#636c76"
INK = "#22272e"
SERIES = (DATA, FIT, GOOD, "#8552b8", BAD, "#00929c", "#8c6d31", "#d45d9e")

RC: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    # Only numbers as long as a time since 1970 are written from an offset.
    "axes.formatter.offset_threshold": 6,
    "axes.formatter.limits": (-5, 7),
    "axes.xmargin": 0.02,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 1.4,
    "text.color": INK,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "image.interpolation": "nearest",
}


def literal(text: object) -> str:
    """Text that Matplotlib will not read as a formula."""
    return str(text).replace("$", r"\$")


def wrapped(text: str, width: int, lines: int) -> str:
    """Literal text, folded to fit."""
    return literal(textwrap.fill(text, width, max_lines=lines, placeholder=" …"))


def label(name: str, units: str) -> str:
    """An axis label such as "Frequency (MHz)"."""
    return literal(f"{name} ({units})" if units else name)


def legend(ax: Axes) -> None:
    """One row above the axes, where it hides no data."""
    if count := len(ax.get_legend_handles_labels()[0]):
        spacing = {"borderaxespad": 0, "columnspacing": 1.2, "handletextpad": 0.4}
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=count, **spacing)


def note(ax: Axes, text: str) -> None:
    """Say why a panel is empty."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=FAINT)


def logarithmic(ax: Axes, which: str) -> None:
    """Make the axes "x", "y" or "xy" logarithmic, with plain numbers, which also draw faster."""
    for name in which:
        axis = getattr(ax, f"{name}axis")
        if axis.get_scale() != "log":
            ax.set(**{f"{name}scale": "log"})
            axis.set_major_formatter("{x:g}")
            axis.set_minor_locator(LogLocator(subs=(2, 5)))
            axis.set_minor_formatter(FuncFormatter(partial(_minor_label, axis)))


def _minor_label(axis: Axis, value: float, _: int) -> str:
    low, high = sorted(axis.get_view_interval())
    return f"{value:g}" if high < 100 * low else ""


def span_x(ax: Axes, values: Any) -> None:
    """Keep these values in view, without undoing the user's zoom as `set_xlim` would."""
    ax.update_datalim([(each, 1) for each in values], updatey=False)


def stack(*upper: Axes, on: Axes) -> None:
    """Give axes the x axis of the one beneath them."""
    for ax in upper:
        ax.sharex(on)
        ax.tick_params(labelbottom=False)
        ax.xaxis.label.set_visible(False)


def band(ax: Axes, x: Any, low: Any, high: Any, colour: str) -> None:
    """A pale band between two curves."""
    ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)


def stretches(marked: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Where each stretch of marked rows starts and ends, given where the rows do."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return np.c_[starts[edges[::2]], ends[edges[1::2] - 1]]


def shade(ax: Axes, ends: np.ndarray, colour: str, name: str) -> None:
    """Strips of full height, between each pair of x."""
    if spans := [(start, end - start) for start, end in ends]:
        look = {"color": colour, "alpha": 0.25, "linewidth": 0, "label": name}
        ax.broken_barh(spans, (0, 1), transform=ax.get_xaxis_transform(), **look)


def failures(ax: Axes, x: Any, height: float, name: str) -> None:
    """Crosses where there is no value, at this share of the panel's height."""
    if len(x):
        along = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(x, [height] * len(x), "x", color=BAD, label=name, **along)


def spectra(ax: Axes, curves: Iterable[tuple[Any, Any]]) -> None:
    """Curves in the usual colours, on logarithmic axes."""
    for (x, y), colour in zip(curves, SERIES, strict=False):
        if (y > 0).any():
            logarithmic(ax, "xy")
            ax.plot(x, y, color=colour, linewidth=0.8)


def series(ax: Axes, history: History, x: int, y: int, colour: str = DATA, name: str = "") -> None:
    """One column of a history against another, over the band of the values merged into it."""
    means = history.means()
    if history.merged > 1:
        lows, highs = history.extremes()
        band(ax, means[x], lows[y], highs[y], colour)
    marker = "o" if history.rows <= 150 else ""
    ax.plot(means[x], means[y], marker=marker, ms=3, linewidth=1, color=colour, label=name)


def points(ax: Axes, x: Any, y: Any, name: str = "") -> None:
    """Measured values: dots while they can be told apart, then a thin line."""
    if len(x) <= 1500:
        ax.plot(x, y, "o", color=DATA, ms=3 if len(x) < 400 else 2, mew=0, label=name)
    else:
        ax.plot(x, y, color=DATA, linewidth=0.5, label=name)
