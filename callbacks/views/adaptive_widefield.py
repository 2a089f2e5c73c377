"""The view of adaptive wide-field ODMR."""

from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes

from . import style
from .field import FREQUENCY
from .widefield import WidefieldPlot


class AdaptiveWidefieldPlot(WidefieldPlot):
    """The panels of `WidefieldPlot`, the frequencies `chosen`, and the `progress` of the error."""

    kind = "adaptive wide-field ODMR"
    size_in = (12.0, 8.4)
    panels: ClassVar = [*WidefieldPlot.panels, ["progress", "chosen", "chosen", "chosen"]]
    keeps = ("primary", "rounds")

    def arrange(self, axes: dict[str, Axes]) -> None:
        super().arrange(axes)
        axes["chosen"].sharex(axes["spectrum"])

    def sweeps_done(self) -> int:
        return int(np.isfinite(self.kept["rounds"]["error_ut"]).sum())

    def headline(self) -> str:
        purpose = ["survey", *self.kept["rounds"]["purpose"]][-1]
        frames = f"frame {len(self._played)} ({purpose})" + "; coarse preview" * bool(self.maps)
        return self.result.get("summary") or frames

    def draw_chosen(self, ax: Axes) -> None:
        purposes = dict(
            zip(self.kept["rounds"]["round"], self.kept["rounds"]["purpose"], strict=True)
        )
        of_frame = np.array(
            [purposes.get(each, "survey") for each in self.kept["primary"]["round"]]
        )
        freq_mhz, which = np.unique(self._played, return_inverse=True)
        below = np.zeros(len(freq_mhz))
        for purpose, colour in zip(("survey", "refine", "rescue"), style.SERIES, strict=False):
            if purpose in of_frame:
                above = below + np.bincount(which, of_frame == purpose)
                ax.vlines(freq_mhz, below, above, color=colour, label=purpose)
                below = above
        self.skip_gaps(ax)
        ax.set(xlabel=FREQUENCY, ylabel="Frames")
        style.legend(ax)

    def draw_progress(self, ax: Axes) -> None:
        points = [*np.c_[self.kept["rounds"]["lab_time_s"], self.kept["rounds"]["error_ut"]]]
        if self.result:
            points.append((self.result["lab_time_s"], self.result["median_error_ut"]))
        ax.plot(*np.reshape(points, (-1, 2)).T, "o-", color=style.DATA)
        ax.axhline(self.settings.get("target_ut", np.nan), color=style.GOOD, label="target")
        ax.update_datalim([(0, 0)])
        ax.set(xlabel="Laboratory time (s)", ylabel="Median pixel's error (µT)")
        style.legend(ax)
