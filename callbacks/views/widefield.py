"""The view of wide-field ODMR."""

from typing import Any, ClassVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ... import archive, models
from ...models.nv.knowledge import prior_knowledge
from ..sweeps import Sweeps
from . import style
from .base import Curve, View
from .broken_axis import skip_gaps
from .field import FREQUENCY
from .maps import Map, draw_map, maps_of

_PREVIEW_SIDE = 32
_MAP_PANELS = ("map1", "map2", "map3", "map4")


class WidefieldPlot(View):
    """Panels: `spectrum` of the chosen pixel, the latest `frame`, and `map1` to `map4`.

    The maps are the sample's Bx, By, Bz and D, or whatever the lines determine. Until the plan
    has a result, they are a coarse preview. Click a pixel, or call `select`, for its spectrum.
    """

    kind = "wide-field ODMR"
    size_in = (12.0, 6.2)
    panels: ClassVar = [[*_MAP_PANELS], ["frame", "spectrum", "spectrum", "spectrum"]]
    main_panel = "map3"
    keeps = ("primary",)

    def begin(self) -> None:
        self.maps: Any = None
        self._stride, self._final = 1, False
        self._previewed_sweeps = 0
        self._choose(None)

    def select(self, x: int, y: int) -> None:
        """Show the spectrum of this pixel."""
        height, width = self._shape
        if not (0 <= x < width and 0 <= y < height):
            raise ValueError(f"({x}, {y}) is outside the frame of {width} × {height} pixels")
        self._choose((int(x), int(y)))
        self.refresh()
        self.figure.canvas.draw_idle()

    def move_to(self, figure: Figure) -> None:
        super().move_to(figure)
        figure.canvas.mpl_connect("button_press_event", self._on_click)

    def arrange(self, axes: dict[str, Axes]) -> None:
        for name in _MAP_PANELS[1:]:
            axes[name].yaxis.label.set_visible(False)

    def sweeps_done(self) -> int:
        """The preview is fitted again whenever this has grown."""
        return len(self._played) // max(len(self.settings.get("freq_mhz", ())), 1)

    def fit(self) -> None:
        from ...models.nv.cube import CubeMaps

        sweeps = self.sweeps_done()
        if self.result and not self._final:
            folder = archive.resource_path(self.resources["frame"]).parent
            self.maps = CubeMaps.load(folder / self.result["maps_file"])
            self._stride, self._final = 1, True
        elif not self.result and sweeps > self._previewed_sweeps:
            self._preview()
            self._previewed_sweeps = sweeps

    def headline(self) -> str:
        total = self.settings.get("num_points")
        frames = f"frame {len(self._played)}" + (f" of {total}" if total else "")
        return super().headline() or frames + ("; coarse preview" if self.maps else "")

    def curve(self) -> Curve:
        if not len(means := self.kept["primary"]["mean_signal"]):  # Older runs have none.
            return self._pixel_curve()
        whole = Sweeps(self.settings.get("freq_mhz", []))
        whole.add(self._played, means)
        return Curve(*whole.average(), FREQUENCY, "Mean signal of the view")

    def _pixel_curve(self) -> Curve:
        if self._read < len(self._played):
            x, y = self.pixel
            signal = self._signal(slice(self._read, len(self._played)), y, x)
            self._spectrum.add(self._played[self._read :], signal)
            self._read = len(self._played)
        name = "Signal (relative)" if "reference" in self.resources else "Signal (counts)"
        return Curve(*self._spectrum.average(), FREQUENCY, name)

    def draw_spectrum(self, ax: Axes) -> None:
        curve = self._pixel_curve()
        ax.plot(curve.x, curve.y, "o-", color=style.DATA, ms=2, linewidth=0.5)
        self.skip_gaps(ax)
        ax.set(xlabel=curve.x_label, ylabel=curve.y_label)
        if len(self._played):
            ax.set_title("Pixel ({}, {})".format(*self.pixel))
        if self.maps and self._stride == 1 and self.maps.ok[self.pixel[::-1]]:
            centres_mhz = self.maps.centres_mhz[:, *self.pixel[::-1]]
            marks = {"color": style.FIT, "linewidth": 0.7, "label": "fitted lines", "zorder": 1}
            ax.vlines(centres_mhz, 0, 1, transform=ax.get_xaxis_transform(), **marks)
            style.legend(ax)

    def skip_gaps(self, ax: Axes) -> None:
        """Leave out the frequencies between separate windows."""
        skip_gaps(ax, self.settings.get("freq_mhz", ()))

    def draw_frame(self, ax: Axes) -> None:
        if len(self._played):
            with archive.open_frames(self.resources["frame"]) as frames:
                latest = frames[len(self._played) - 1]
            self._draw_image(ax, Map("Latest frame", "counts", latest, "gray"), stride=1)

    @property
    def pixel(self) -> tuple[int, int]:
        """The chosen (x, y); at first the middle."""
        return self._pixel or (self._shape[1] // 2, self._shape[0] // 2)

    @property
    def _played(self) -> np.ndarray:
        return self.kept["primary"]["freq_mhz"]

    @property
    def _shape(self) -> tuple[int, int]:
        return tuple(self.descriptors["primary"]["data_keys"]["frame"]["shape"][-2:])

    def _choose(self, pixel: tuple[int, int] | None) -> None:
        self._pixel, self._read = pixel, 0
        self._spectrum = Sweeps(self.settings.get("freq_mhz", []))

    def _signal(self, *index: Any) -> np.ndarray:
        with archive.open_frames(self.resources["frame"]) as frames:
            signal = frames[index].astype(np.float32)
        if "reference" not in self.resources:
            return signal
        with archive.open_frames(self.resources["reference"]) as references:
            return signal / np.maximum(references[index], 1)

    def _preview(self) -> None:
        from ...models.nv.frames import AveragedFrames

        self._stride = -(-max(self._shape) // _PREVIEW_SIDE)
        some = slice(None, None, self._stride)
        signal = self._signal(slice(len(self._played)), some, some)
        averaged = AveragedFrames(self._played, signal)
        if self.settings.get("remove_drift"):
            averaged.remove_drift(np.zeros(signal.shape[1:], bool))
        known: dict[str, Any] = prior_knowledge(self.settings) | {"averages": averaged.counts}
        known["orientation"] = self.settings.get("orientation")
        self.maps = models.fit_cube(averaged.freq_mhz, averaged, workers=1, **known)

    def draw_map(self, ax: Axes, number: int) -> None:
        found = maps_of(self.maps) if self.maps else []
        if number <= len(found):
            self._draw_image(ax, found[number - 1], self._stride)
        else:
            ax.set_axis_off()
            style.note(ax, "" if number > 1 or self.maps else "Maps follow the first sweep.")

    def _draw_image(self, ax: Axes, shown: Map, stride: int) -> None:
        side_um = self.settings.get("pixel_um")
        self.colour_bar(ax, draw_map(ax, shown, side_um and (side_um, side_um), stride), "")
        ax.plot(*np.multiply(self.pixel, side_um or 1), "+", color=style.INK, ms=9)

    def _on_click(self, event: Any) -> None:
        on_image = any(ax is event.inaxes and ax.images for ax in self.axes.values())
        if on_image and not self.figure.canvas.widgetlock.locked():
            height, width = self._shape
            place = np.divide([event.xdata, event.ydata], self.settings.get("pixel_um") or 1)
            x, y = np.clip(np.rint(place), 0, [width - 1, height - 1])
            self.select(x, y)
