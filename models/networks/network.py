"""A trained network, and what it says of a batch of spectra."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..formatting import Result
from ..nv.field_range import FieldRange, Interval
from ..nv.hamiltonian import D_MHZ, Hyperfine, centres_mhz
from ..nv.symmetry import OPERATIONS, Symmetry, images_mt
from .inputs import Bins, standardise
from .layers import LineFinder
from .misfit import may_lack_lines, misfit
from .reader import MAY_LACK_LINES, Reader

# Spectra are read this many at a time, which keeps memory flat and the work in the cache.
CHUNK = 1024
OUTSIDE_SIGMAS = 3.0
# A reading is doubted once the network puts the odds that it has lost a line above 1 to 9.
LOST_LOGIT = np.log(1 / 9)
_KEPT = "hyperfine", "misfit_limit", "typical_error_mhz", "d_range_mhz"


@dataclass(frozen=True, eq=False)
class NetworkEstimate(Result):
    """Arrays with a row for each spectrum; a row is only a best guess unless ``ok``.

    Errors are one standard deviation. ``symmetry`` names the rule that chose ``field_mt`` among
    the 48 fields with each spectrum.
    """

    ok: np.ndarray
    reason: np.ndarray
    centres_mhz: np.ndarray
    centre_errors_mhz: np.ndarray
    field_mt: np.ndarray
    field_errors_mt: np.ndarray
    symmetry: Symmetry

    def summary(self) -> str:
        """One line, with units."""
        text = f"{self.ok.sum()} of {len(self.ok)} spectra ok"
        if self.ok.any():
            text += f", median centre error {np.median(self.centre_errors_mhz[self.ok]):.2g} MHz"
        if not self.ok.all():
            text += f"; the first that is not: {self.reason[~self.ok][0]}"
        return text


@dataclass(frozen=True, eq=False, repr=False)
class Network(Reader[LineFinder]):
    """Made by ``train_network``. It reads dips or peaks in any unit.

    Spectra from another grid need their ``freq_mhz``, and are interpolated or refused.
    ``typical_error_mhz`` is the median error on simulated spectra that training did not see.
    """

    KIND: ClassVar[str] = "line-finder"

    _bins: Bins
    hyperfine: Hyperfine
    misfit_limit: float
    typical_error_mhz: float
    d_range_mhz: Interval = (-np.inf, np.inf)  # Files of the first release do not have it.

    def predict(self, spectra: ArrayLike, freq_mhz: ArrayLike | None = None) -> np.ndarray:
        """The sorted centres ``(n, 8)`` in MHz of spectra ``(n, frequency)``, with no checks."""
        chunks = self._standardised_chunks(spectra, freq_mhz)
        return np.concatenate([self.layers.read(c).centres_mhz for c in chunks], dtype=float)

    def estimate(self, spectra: ArrayLike, freq_mhz: ArrayLike | None = None) -> NetworkEstimate:
        """Centres and fields with errors, and a flag on spectra it was not trained for."""
        rows = self._standardised_chunks(spectra, freq_mhz)
        chunks = (self._estimate_chunk(each, freq_mhz is not None) for each in rows)
        reason, *numbers = map(np.concatenate, zip(*chunks, strict=True))
        centres, errors, field, field_errors = (part.astype(float) for part in numbers)
        symmetry = "sorted" if self.field_range.is_any_direction else "range"
        return NetworkEstimate(reason == "", reason, centres, errors, field, field_errors, symmetry)

    @classmethod
    def untrained(cls, freq_mhz: np.ndarray, field_range: FieldRange, kept: dict[str, Any]) -> Self:
        """One with the settings that a file has kept, to put its weights in."""
        bins = Bins(freq_mhz, kept["bin_mhz"])
        finder = LineFinder(bins.freq_mhz, kept["window"])
        return cls(freq_mhz, field_range, finder, bins, **{k: kept[k] for k in _KEPT if k in kept})

    def _settings(self) -> dict[str, Any]:
        sizes = {"bin_mhz": self._bins.width_mhz, "window": self.layers.window}
        return sizes | {name: getattr(self, name) for name in _KEPT}

    def _max_gap_mhz(self) -> float:
        return 0.75 * self._bins.width_mhz

    def _first_guess(self, signal: np.ndarray) -> tuple[np.ndarray, str]:
        estimate = self.estimate(signal, self.freq_mhz)
        return estimate.field_mt[0], estimate.reason[0]

    def _standardised_chunks(
        self, spectra: ArrayLike, freq_mhz: ArrayLike | None
    ) -> Iterator[np.ndarray]:
        rows = np.atleast_2d(spectra)
        for start in range(0, max(len(rows), 1), CHUNK):
            on_grid = self._on_grid(rows[start : start + CHUNK], freq_mhz)
            yield standardise(self._bins.average(on_grid), self._bins.freq_mhz)

    def _estimate_chunk(self, spectra: np.ndarray, has_grid: bool) -> tuple[np.ndarray, ...]:
        reading = self.layers.read(spectra)
        distances_mt = self.field_range.distance_mt(images_mt(reading.field_mt))
        to_range = OPERATIONS[distances_mt.round(9).argmin(axis=1)]
        field_mt = np.einsum("nij,nj->ni", to_range, reading.field_mt)
        errors_mt = np.einsum("nij,nj->ni", abs(to_range), reading.field_errors_mt)
        misfits, heights = misfit(spectra, self._bins.freq_mhz, reading, self.hyperfine)
        d_mhz = D_MHZ + np.mean(reading.centres_mhz - centres_mhz(reading.field_mt), axis=1)
        faults = {
            "the signal is flat": ~spectra.any(axis=1),
            "the spectrum is too noisy, or unlike those the network was trained on": (
                (reading.lost_logit[:, 0] > LOST_LOGIT) | (misfits > self.misfit_limit)
            ),
            "the field is outside the range the network was trained on": (
                distances_mt.min(axis=1) > OUTSIDE_SIGMAS * errors_mt.max(axis=1)
            ),
            "the lines imply an unusual D, so the sweep may be another: give its `freq_mhz`": (
                (d_mhz != d_mhz.clip(*self.d_range_mhz)) & (not has_grid)
            ),
            MAY_LACK_LINES: (
                self.field_range.is_any_direction
                & may_lack_lines(self._bins.freq_mhz, reading, heights)
            ),
        }
        reasons = np.array([*faults, ""], dtype=object)
        first = np.argmax([*faults.values(), np.ones(len(spectra))], axis=0)
        return reasons[first], reading.centres_mhz, reading.centre_errors_mhz, field_mt, errors_mt
