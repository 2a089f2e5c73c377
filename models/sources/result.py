"""What every analysis of a map reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np

from ..datasets import save_dataset
from ..formatting import Result
from ..results import Quantity, fields_of
from .field_map import FieldMap, in_words

if TYPE_CHECKING:
    import xarray

MAP = Quantity(store=False)
#: By name: dimensions, values, and perhaps attributes.
Variables = dict[str, tuple]


@dataclass(frozen=True, eq=False)
class MapResult(Result):
    """How well a model explains a map, and how finely the map shows its sources.

    Attributes
    ----------
    explained
        One less the size of the residual's structure, beyond the noise, over that of the map's.
    resolution_um
        The finest detail of the sources that the map shows.
    measured
        The map.
    residual_ut
        What the model and a smooth background leave of it, `(channel, y, x)`.
    """

    ok: bool
    reason: str
    explained: Annotated[float, Quantity("share explained", unit="")]
    resolution_um: Annotated[float, Quantity("resolution")]
    measured: Annotated[FieldMap, MAP]
    residual_ut: Annotated[np.ndarray, MAP]

    @property
    def noise_ut(self) -> Annotated[float, Quantity("noise", after="explained")]:
        """The noise of one pixel."""
        return self.measured.noise_ut

    @property
    def x_um(self) -> np.ndarray:
        """The centre of each column."""
        return self.measured.pixel_um[0] * np.arange(self.measured.shape[1])

    @property
    def y_um(self) -> np.ndarray:
        """The centre of each row."""
        return self.measured.pixel_um[1] * np.arange(self.measured.shape[0])

    def summary(self) -> str:
        """One line, with units."""
        if not self.ok:
            return f"not to be trusted: {self.reason}"
        words = f"{self._finding()}, assuming {', '.join(self._assumed())}; explains "
        words += f"{self.explained:.1%} of the map; resolution {self.resolution_um:.2g} µm"
        if stripes_ut := self.measured.stripes_ut:
            words += f"; offsets of {stripes_ut:.2g} µT between rows or columns were removed"
        return words

    def to_xarray(self) -> "xarray.Dataset":
        """The answer, the map and the residual, with coordinates and units."""
        import xarray

        channels = ("channel", "y", "x")
        variables = self._variables() | {
            "measured_ut": (channels, self.measured.values_ut, {"units": "µT"}),
            "residual_ut": (channels, self.residual_ut, {"units": "µT"}),
            "channel_axes": (("channel", "component"), self.measured.axes),
        }
        scalars = {key: each.value for key, each in fields_of(self).items()}
        scalars = {key: value for key, value in scalars.items() if np.ndim(value) == 0}
        places = {name: (name, getattr(self, f"{name}_um"), {"units": "µm"}) for name in "xy"}
        labels = places | {"component": ["x", "y", "z"]}
        return xarray.Dataset(variables, labels, scalars | {"ok": int(self.ok)})

    def save(self, path: str | Path) -> None:
        """Write `to_xarray` to a new file: for MATLAB if it ends in `.mat`, or else netCDF."""
        save_dataset(self.to_xarray(), path)

    def _assumed(self) -> list[str]:
        sides = " × ".join(f"{side:g}" for side in dict.fromkeys(self.measured.pixel_um))
        along = [f"a field along {in_words(each)}" for each in self.measured.axes]
        return [f"pixels of {sides} µm", *along * (len(along) == 1)]

    def _finding(self) -> str:
        raise NotImplementedError

    def _variables(self) -> Variables:
        raise NotImplementedError
