"""What every kind of network offers."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from safetensors.torch import save
from torch import nn

from .. import nv
from ..drafts import write_atomically
from ..nv import Calibration, FieldEstimate, FieldRange
from ..nv.fitting.points import checked_points
from ..nv.sweeps import average_points
from .inputs import checked_grid, checked_spectra, interpolate, require_cover

FORMAT, VERSION = "spinsky-odmr-network", 1
# Linear interpolation across this much leaves the narrowest usual line in its place.
MAX_GAP_MHZ = 2.5
MAY_LACK_LINES = "lines may be dark or beyond the sweep: `estimate_field` can tell"

Layers = TypeVar("Layers", bound=nn.Module)


@dataclass(frozen=True, eq=False, repr=False)
class Reader(ABC, Generic[Layers]):
    """Reads spectra measured at ``freq_mhz`` in fields from ``field_range``."""

    KIND: ClassVar[str]

    freq_mhz: np.ndarray
    field_range: FieldRange
    layers: Layers

    def __repr__(self) -> str:
        sweep = f"{len(self.freq_mhz)} points, {self.freq_mhz.min():g}-{self.freq_mhz.max():g} MHz"
        return f"{type(self).__name__}({sweep}, {self.field_range})"

    @abstractmethod
    def predict(self, spectra: ArrayLike, freq_mhz: ArrayLike | None = None) -> np.ndarray:
        """The sorted centres ``(n, 8)`` in MHz of spectra ``(n, frequency)``, with no checks."""

    @abstractmethod
    def _first_guess(self, signal: np.ndarray) -> tuple[np.ndarray, str]:
        """One spectrum's field in mT, and why it is not to be trusted, if it is not."""

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """What ``untrained`` needs to build it again."""

    def save(self, path: str | Path) -> None:
        """Write a safetensors file for ``load_network``: numbers and text, but never code."""
        sweep = {"freq_mhz": self.freq_mhz.tolist(), "field_range": self.field_range.to_dict()}
        metadata = {"format": FORMAT, "version": str(VERSION), "kind": self.KIND}
        metadata["settings"] = json.dumps(sweep | self._settings())
        write_atomically(path, save(self.layers.state_dict(), metadata))

    def check_grid(self, freq_mhz: ArrayLike) -> None:
        """Raise ValueError unless spectra measured at ``freq_mhz`` can be read."""
        require_cover(checked_grid(freq_mhz), self.freq_mhz, self._max_gap_mhz())

    def estimate_field(
        self,
        freq_mhz: ArrayLike,
        signal: ArrayLike,
        calibration: Calibration | None = None,
        field_range: FieldRange | None = None,
        *,
        bias_mt: ArrayLike | None = None,
    ) -> FieldEstimate:
        """As ``models.estimate_field``, with the network's answer in place of the search.

        That answer is polished by least squares on every point given. ``field_range`` defaults
        to the network's own. A sweep that does not cover the network's grid is never ok.
        """
        points = checked_points(freq_mhz, signal)
        measured_mhz, averaged = average_points(points.freq_mhz, points.signal)
        try:
            on_grid = self._on_grid(averaged, measured_mhz)
        except ValueError as refusal:
            start_mt, doubt = None, str(refusal)
        else:
            start_mt, doubt = self._first_guess(on_grid)
        if doubt == MAY_LACK_LINES:
            start_mt, doubt = None, ""
        known = calibration, field_range or self.field_range
        polished = nv.estimate_field(freq_mhz, signal, *known, bias_mt=bias_mt, start_mt=start_mt)
        return replace(polished, ok=False, reason=doubt) if doubt else polished

    def _max_gap_mhz(self) -> float:
        return MAX_GAP_MHZ

    def _on_grid(self, spectra: ArrayLike, freq_mhz: ArrayLike | None) -> np.ndarray:
        if freq_mhz is None:
            return checked_spectra(spectra, self.freq_mhz)
        self.check_grid(freq_mhz)
        freq = np.asarray(freq_mhz, dtype=float)
        return interpolate(checked_spectra(spectra, freq), freq, self.freq_mhz)
