"""Where to measure when there are no hypotheses to weigh: one or two lines, or derivatives.

A fit to a survey then guides the points: first to wherever another line could still hide, and
afterwards to the steepest parts of the fitted curve.
"""

import numpy as np

from ...spectrum import SpectrumFit
from ..belief import outline
from ..hamiltonian import HYPERFINE_OFFSETS_MHZ
from ..result import FieldEstimate
from .grid import Grid
from .relearning import CLOSE_UP_MHZ, CLOSE_UP_POINTS, WIDEST_HYPERFINE_MHZ

# The survey goes on until a line with this share of the depth of those found would stand out.
FAINTEST_SOUGHT, OUTLIER_SIGMAS = 0.3, 4.0
# Before any line is fitted, the gaps beside a point that stands out are halved down to this.
FINEST_MHZ = 0.1
# A field needs so many points so far off the baseline, or else neighbours this correlated.
FIELD_POINTS, FIELD_SIGMAS, SMOOTH = 4, 2.5, 0.3
GOLDEN_RATIO = (5**0.5 - 1) / 2


def beside_outliers(grid: Grid, freq_mhz: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Which frequencies lie next to points that stand out from a flat survey."""
    return grid.beside(freq_mhz, _stand_out(signal, OUTLIER_SIGMAS), FINEST_MHZ)


def shows_little(freq_mhz: np.ndarray, signal: np.ndarray) -> bool:
    """Whether a survey is flat but for too few points to fix a field; a fit would fail, slowly."""
    changes = signal[np.argsort(freq_mhz)] - np.median(signal)
    is_smooth = changes[1:] @ changes[:-1] > SMOOTH * (changes @ changes)
    return bool(_stand_out(signal, FIELD_SIGMAS).sum() < FIELD_POINTS and not is_smooth)


def _stand_out(signal: np.ndarray, sigmas: float) -> np.ndarray:
    sizes = np.abs(signal - np.median(signal))
    return sizes > sigmas * np.median(sizes) / 0.6745


class Guide:
    """A fit that is ok, and what it says of the frequencies on offer."""

    def __init__(self, fit: FieldEstimate | SpectrumFit, grid: Grid) -> None:
        self.fit, self._grid = fit, grid
        self._curve, baseline, hwhms_mhz = outline(fit)
        offsets_mhz = HYPERFINE_OFFSETS_MHZ[fit.hyperfine]
        self._hwhm_mhz = hwhm_mhz = float(np.median(hwhms_mhz))
        # Within this of its centre, a line has on average over half its depth.
        self._reach_mhz = min(hwhm_mhz + offsets_mhz[-1], len(offsets_mhz) * hwhm_mhz)
        self._wings_mhz = 3 * hwhms_mhz + offsets_mhz[-1]
        across = fit.centres_mhz[:, None] + self._wings_mhz[:, None] * np.linspace(-1, 1, 61)
        lines = self._curve(across.ravel()) - baseline(across.ravel())
        self._depth = float(np.median(np.abs(lines).reshape(across.shape).max(axis=1)))

    def unexplored(self, freq_mhz: np.ndarray, signal: np.ndarray) -> np.ndarray:
        """Which frequencies could still hide a line, or a flaw in one, after these points."""
        grid, faintest = self._grid, FAINTEST_SOUGHT * self._depth
        needed = max((OUTLIER_SIGMAS * self.fit.noise / faintest) ** 2, 0.5)
        limit = max(OUTLIER_SIGMAS * self.fit.noise, faintest / 2)
        misses = np.abs(signal - self._curve(freq_mhz))
        outliers = (misses > limit) & ~self._on_lines(freq_mhz).any(0)
        wanted = grid.counts_around(self._reach_mhz) < needed
        # Points on the steepest parts alone would bear out a false line with the same slope there.
        wanted |= self._on_lines(grid.freq_mhz).any(0) & grid.in_gaps(self._hwhm_mhz / 2)
        if isinstance(self.fit, SpectrumFit) and self._hwhm_mhz < WIDEST_HYPERFINE_MHZ:
            near = np.abs(grid.freq_mhz - self.fit.centres_mhz[:, None]).min(axis=0) < CLOSE_UP_MHZ
            wanted |= near & grid.in_gaps(CLOSE_UP_MHZ / CLOSE_UP_POINTS)
        wanted |= grid.beside(freq_mhz, outliers, self._hwhm_mhz / 4)
        return wanted & (grid.repeat | (grid.counts == 0))

    def steepest(self, first: int, count: int) -> np.ndarray:
        """The frequencies of some points, the ``first``-th and on, which each line shares alike.

        They spread over both flanks, so that the fit can still see the shape of the lines.
        """
        offered, step_mhz = self._grid.offered(self._hwhm_mhz / 20), self._hwhm_mhz / 20
        slopes = self._curve(offered + step_mhz) - self._curve(offered - step_mhz)
        weights = self._on_lines(offered) * (slopes / self._depth) ** 4 + 1e-30
        shares = np.cumsum(np.sum(weights / weights.sum(axis=1, keepdims=True), axis=0))
        marks = (first + np.arange(count)) * GOLDEN_RATIO % 1 * shares[-1]
        chosen = offered[np.searchsorted(shares[:-1], marks)]
        return chosen if self._grid.repeat else np.unique(chosen)

    def _on_lines(self, freq_mhz: np.ndarray) -> np.ndarray:
        return np.abs(freq_mhz - self.fit.centres_mhz[:, None]) < self._wings_mhz[:, None]
