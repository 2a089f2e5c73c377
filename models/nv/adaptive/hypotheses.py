"""The probability of every field, given the points so far.

Unlike particles, cells are never thrown away. One that falls far behind only sleeps, and is given
the points it missed as soon as the leaders stumble, so a false field cannot win by default.
"""

from collections import Counter

import numpy as np

from ..calibration import Calibration
from ..field_range import FieldRange
from ..hamiltonian import D_MHZ, GAMMA_MHZ_PER_MT
from ..symmetry import sorted_image_mt
from .cells import cells_for
from .kernels import CREDIT, Filters, catch_up, count_levels
from .lines import reach_mhz, readout, signed_noise, tabulate

# How far behind the leader, in log probability, a cell may be left asleep.
MARGIN = 15.0
# The most that a point costs a cell which explains it, beyond the log of its noise.
USUAL_COST = 1.5
# Strain sums what the leader has lost over about the last ten points, glitches capped.
STRAIN_MEMORY, WORST_LOSS, BREAKING_STRAIN = 0.9, 6.0, 7.0
# While no cell is this likely, there is no leader to speak of.
LEAST_LEAD = 0.002
GLITCH_SIGMAS = 5.0
DRAWS = 128


class Hypotheses:
    """A sum of Gaussians over the field and D, for a rig whose lines are known."""

    def __init__(
        self,
        freq_mhz: np.ndarray,
        calibration: Calibration,
        field_range: FieldRange | None,
        work: Counter[str],
    ) -> None:
        self.calibration, self._work = calibration, work
        #: Two fields further apart than this are different answers, not one with an error.
        self.resolution_mt = max(reach_mhz(calibration, 1), 2.0) / GAMMA_MHZ_PER_MT
        self._cells = cells = cells_for(field_range, freq_mhz, calibration.hwhm_mhz)
        self._shift_mhz = calibration.d_mhz - D_MHZ
        widest_mhz = np.hypot(GAMMA_MHZ_PER_MT * cells.sigma_mt.max(), calibration.d_spread_mhz)
        self._lines = tabulate(calibration, float(widest_mhz))
        self._readout = readout(self._lines)
        count = len(cells.sigma_mt)
        self._filters = Filters(
            scores=cells.log_prior.astype(float),
            seen=np.zeros(count, np.int64),
            means=np.zeros((count, 4), np.float32),
            covariances=np.zeros((count, 4, 4), np.float32),
            d_variance=float(calibration.d_spread_mhz**2),
        )
        self._points = np.empty((0, 3))
        self._best = self._filters.scores.max()
        self._strain = 0.0
        self._wake()

    def add(self, freq_mhz: float, signal: float) -> None:
        """Take one more point into account."""
        lines, filters, before = self._lines, self._filters, self._best
        height = (signal - self.calibration.baseline) / signed_noise(self.calibration)
        # Credit keeps the score of a cell that explains the point level with the sleepers'.
        expected = min(max(height, 0), 2 * lines.heights.max())
        credit = USUAL_COST + np.log(lines.steady_variance + (lines.spread * expected) ** 2) / 2
        self._points = np.vstack([self._points, (freq_mhz - self._shift_mhz, height, credit)])
        self._wake()
        # Unspent credit is taken back: saved up, it would let the leader stumble unchallenged.
        if (unspent := self._best - before) > 0:
            self._points[-1, CREDIT] -= unspent
            filters.scores[filters.seen == len(self._points)] -= unspent
            self._best = before
        self._strain = STRAIN_MEMORY * self._strain + min(before - self._best, WORST_LOSS)

    def is_strained(self) -> bool:
        """Whether no field at all explains the latest points, so the calibration must be wrong."""
        return self._strain > BREAKING_STRAIN

    def glitches(self, signal: np.ndarray) -> np.ndarray:
        """Which points lie far out on the side where no line could put them, if only a few do."""
        heights = (signal - self.calibration.baseline) / signed_noise(self.calibration)
        stray = heights < -GLITCH_SIGMAS * np.sqrt(self._lines.steady_variance)
        return stray & (stray.sum() <= 1 + len(stray) // 30)

    def leader(self) -> tuple[np.ndarray, float]:
        """The likeliest field (sorted absolute components) and its D."""
        best = np.argmax(self._weights)
        offset_mhz = float(self._filters.means[self._awake[best], 3])
        return self._fields_mt(self._awake[best]), self.calibration.d_mhz + offset_mhz

    def contenders_mt(self, count: int) -> np.ndarray:
        """The fields of the likeliest few cells, leaving out those that agree with a better one."""
        fields = self._fields_mt(self._awake[np.argsort(-self._weights)[: 20 * count]])
        apart = np.linalg.norm(fields[:, None] - fields, axis=-1) > self.resolution_mt / 4
        return fields[~np.tril(~apart, -1).any(axis=1)][:count]

    def doubt(self, field_mt: np.ndarray) -> float:
        """The probability that the truth is some other field than this one."""
        return float(self._weights @ self._rivals(field_mt))

    def information(self, freq_mhz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What a point at each rising frequency would tell of the field, in nats.

        Rivals of the leader are given at least even odds, so that unlikely ones are tested too.
        """
        weights, rivals = self._weights, self._rivals(self.leader()[0])
        if 0 < (doubt := weights @ rivals) < 0.5:
            weights = weights / np.where(rivals, doubt, 1 - doubt)
        scale, chances, entropies = self._readout
        centres_mhz = self._draw_centres(weights, rng)
        shares = count_levels(freq_mhz, centres_mhz, self._lines, scale) / DRAWS
        readings = shares @ chances
        return -np.sum(readings * np.log(readings), axis=1) - shares @ entropies

    def _wake(self) -> None:
        """Lower the floor until every cell within the margin of the leader is up to date."""
        floor, scores, before = np.inf, self._filters.scores, self._filters.seen.sum()
        while floor > self._best - MARGIN:
            floor = self._best - MARGIN - 1
            self._awake = catch_up(self._cells, self._filters, self._lines, self._points, floor)
            self._best = scores.max()
        self._work["cell_updates"] += int(self._filters.seen.sum() - before)
        weights = np.exp(scores[self._awake] - self._best)
        self._weights = weights / weights.sum()
        self._latest_rivals: tuple[bytes, np.ndarray] | None = None

    def _fields_mt(self, cells: np.ndarray) -> np.ndarray:
        return sorted_image_mt(self._cells.field_mt[cells] + self._filters.means[cells, :3])

    def _rivals(self, field_mt: np.ndarray) -> np.ndarray:
        if self._weights.max() < LEAST_LEAD:
            return np.ones(len(self._awake), bool)
        if not self._latest_rivals or self._latest_rivals[0] != field_mt.tobytes():
            apart_mt = self._fields_mt(self._awake) - sorted_image_mt(field_mt)
            rivals = np.einsum("ci,ci->c", apart_mt, apart_mt) > self.resolution_mt**2
            self._latest_rivals = field_mt.tobytes(), rivals
        return self._latest_rivals[1]

    def _draw_centres(self, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        totals = np.cumsum(weights)
        marks = (np.arange(DRAWS) + rng.random()) / DRAWS * totals[-1]
        cells = self._awake[np.searchsorted(totals[:-1], marks)]
        covariances = self._filters.covariances[cells].astype(float)
        # Single precision can leave a covariance slightly indefinite.
        variances, axes = np.linalg.eigh(covariances)
        kicks = np.sqrt(np.abs(variances)) * rng.standard_normal((DRAWS, 4))
        offsets = self._filters.means[cells] + np.einsum("cij,cj->ci", axes, kicks)
        moved = np.einsum("cki,ci->ck", self._cells.gradients[cells], offsets[:, :3])
        return self._cells.centres_mhz[cells] + moved + offsets[:, 3:] + self._shift_mhz
