"""A sum of free lines and artefacts, with its analytic derivatives and its prior."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ..jit import kernel
from ..nv.hamiltonian import D_MHZ, HYPERFINE_OFFSETS_MHZ, Hyperfine
from .artefacts import Artefact

# Half the swing of frequency modulation, in half widths: small enough to give the derivative.
MODULATION = 0.1
WIDEST_DOUBLET_MHZ, SATELLITE_WIDTHS = 20.0, 1.6
# The prior of the lines' log heights (in the trace's range) and log half widths (in MHz): the
# usual value, how far a spectrum's mean may lie from that, and how far a line from that mean.
HEIGHT_PRIOR = math.log(0.4), 1.3, 0.8
WIDTH_PRIOR = math.log(4.0), 1.3, 0.25
HYPERFINE_WIDTH_PRIOR = math.log(0.7), 0.8, 0.25
# The spread of what all lines share: the logit of the Lorentzian share, and the stretch and the
# tilt in height of a hyperfine group, and the skew of a zero-field doublet.
SHARED_SPREADS = np.array([2.0, 0.015, 0.2, 0.25])
USUAL_SHARED = np.array([1.0, 0.0, 0.0, 0.2])
SHARED = len(USUAL_SHARED)


@dataclass(frozen=True)
class Form:
    """What every resonance in one spectrum looks like."""

    kind: str  # "dips", "peaks", a lock-in's "derivative", or the "magnitude" of that
    hyperfine: Hyperfine = "none"
    lorentz_share: float | None = None  # None leaves it to the fit
    skewed: bool = True  # whether a zero-field doublet may have steep inner flanks

    @property
    def is_modulated(self) -> bool:
        return self.kind in ("derivative", "magnitude")

    @cached_property
    def offsets_mhz(self) -> np.ndarray:
        return np.array(HYPERFINE_OFFSETS_MHZ[self.hyperfine])

    @cached_property
    def parts(self) -> np.ndarray:
        """For each profile in a resonance: its shift in MHz and in half widths, and its weight."""
        swings = [(0.0, 1.0)]
        if self.is_modulated:
            swings = [(MODULATION, 0.75 / MODULATION), (-MODULATION, -0.75 / MODULATION)]
        return np.array([(offset, *swing) for offset in self.offsets_mhz for swing in swings])

    def allows(self, heights: np.ndarray) -> np.ndarray:
        """Derivatives may have either sign: field modulation moves the two branches oppositely."""
        return heights * {"dips": -1, "peaks": 1, "derivative": 0, "magnitude": 1}[self.kind] >= 0


@dataclass(frozen=True)
class Model:
    """Lines of one form, and artefacts. Every parameter is unbounded, with a Gaussian prior."""

    form: Form
    lines: np.ndarray  # one row a line: log of the height, centre in MHz, log of the half width
    signs: np.ndarray
    shared: np.ndarray
    artefacts: tuple[Artefact, ...] = ()

    @classmethod
    def empty(cls, form: Form) -> "Model":
        return cls(form, np.empty((0, 3)), np.empty(0), USUAL_SHARED)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def heights(self) -> np.ndarray:
        return self.signs * np.exp(self.lines[:, 0])

    @property
    def centres_mhz(self) -> np.ndarray:
        return self.lines[:, 1]

    @property
    def hwhm_mhz(self) -> np.ndarray:
        return np.exp(self.lines[:, 2])

    @property
    def share(self) -> float:
        given = self.form.lorentz_share
        return 0.5 + 0.5 * math.tanh(self.shared[0] / 2) if given is None else given

    @property
    def doublet_sides(self) -> np.ndarray:
        """-1 and +1 for neighbouring lines that lie about D as strain would put them, else 0."""
        centres_mhz, sides = self.centres_mhz.tolist(), np.zeros(len(self.lines))
        lower_mhz = max([each for each in centres_mhz if each < D_MHZ], default=-math.inf)
        upper_mhz = min([each for each in centres_mhz if each >= D_MHZ], default=math.inf)
        if upper_mhz - lower_mhz < WIDEST_DOUBLET_MHZ:
            sides[centres_mhz.index(lower_mhz)], sides[centres_mhz.index(upper_mhz)] = -1, 1
        return sides

    @property
    def vector(self) -> np.ndarray:
        """All parameters: the lines' rows, the shared ones, then those of the artefacts."""
        parts = self.lines.ravel(), self.shared, *(each.values for each in self.artefacts)
        return np.concatenate(parts)

    def with_vector(self, vector: np.ndarray) -> "Model":
        end = self.lines.size
        artefacts = self.artefacts
        if artefacts:
            pairs = zip(artefacts, vector[end + SHARED :].reshape(-1, 3), strict=True)
            artefacts = tuple(replace(artefact, values=row) for artefact, row in pairs)
        lines, shared = vector[:end].reshape(-1, 3), vector[end : end + SHARED]
        return Model(self.form, lines, self.signs, shared, artefacts)

    def adding(self, heights: np.ndarray, centres_mhz: ArrayLike, hwhm_mhz: ArrayLike) -> "Model":
        rows = np.empty((len(heights), 3))
        rows[:, 0], rows[:, 1], rows[:, 2] = np.log(np.abs(heights)), centres_mhz, np.log(hwhm_mhz)
        signs = np.concatenate([self.signs, np.sign(heights)])
        return replace(self, lines=np.concatenate([self.lines, rows]), signs=signs)

    def keeping(self, kept: np.ndarray) -> "Model":
        return replace(self, lines=self.lines[kept], signs=self.signs[kept])

    def dropping(self, index: int | np.integer | list[int]) -> "Model":
        return self.keeping(np.delete(np.arange(len(self)), index))

    def evaluate(self, freq_mhz: np.ndarray) -> np.ndarray:
        """The derivative by each entry of `vector` as a column, and the curve as the last.

        Heights are logarithms, so every third of the lines' columns is that line's own curve.
        """
        lines, form = np.ascontiguousarray(self.lines), self.form
        columns = np.zeros((len(freq_mhz), lines.size + SHARED + 3 * len(self.artefacts) + 1))
        sides = self.doublet_sides * (form.skewed and not form.is_modulated)
        _add_lines(freq_mhz, lines, self.signs, sides, form.parts, self.share, self.shared, columns)
        if form.kind == "magnitude":
            columns *= np.sign(columns[:, -1:])
        for index, artefact in enumerate(self.artefacts):
            first = lines.size + SHARED + 3 * index
            curve, columns[:, first : first + 3] = artefact.evaluate(freq_mhz)
            columns[:, -1] += curve
        return columns

    def line_curves(self, freq_mhz: np.ndarray) -> np.ndarray:
        """One column for each line."""
        return self.evaluate(freq_mhz)[:, : self.lines.size : 3]

    def separations(self) -> tuple[np.ndarray, np.ndarray]:
        """The order of the lines, and how many full widths apart each neighbouring pair is."""
        order = np.argsort(self.centres_mhz)
        hwhm_mhz, outer_mhz = self.hwhm_mhz[order], self.form.offsets_mhz[-1]
        # As hyperfine components merge, their group becomes one wider line.
        hwhm_mhz += np.minimum(np.maximum(2 * hwhm_mhz - 1.6, 0), outer_mhz)
        return order, np.diff(self.centres_mhz[order]) / (hwhm_mhz[1:] + hwhm_mhz[:-1])

    def satellites(self) -> np.ndarray:
        """The height of weaker lines on the outer flanks of a zero-field doublet, as its share."""
        sides, shares = self.doublet_sides, np.zeros(len(self))
        if len(self) < 3 or not sides.any():
            return shares
        order, gaps = self.separations()
        sides = sides[order]
        for inner in np.flatnonzero(sides):
            outer = inner + int(sides[inner])
            if 0 <= outer < len(self) and gaps[min(inner, outer)] < SATELLITE_WIDTHS:
                shares[order[outer]] = self.heights[order[outer]] / self.heights[order[inner]]
        return shares * (shares < 1)

    def amplitudes(self) -> np.ndarray:
        """Each line's largest excursion, with the sign of its height."""
        reach_mhz = self.hwhm_mhz + 1.1 * self.form.offsets_mhz[-1]
        near_mhz = self.centres_mhz + np.linspace(-1, 1, 81)[:, None] * reach_mhz
        return self.signs * np.abs(self.line_curves(near_mhz.ravel())).max(axis=0, initial=0)

    def envelope(self, freq_mhz: np.ndarray) -> np.ndarray:
        """How tall the lines are about each frequency, whatever their sign and shape."""
        centres_mhz = self.centres_mhz[:, None, None] + self.form.offsets_mhz[:, None]
        distances = (freq_mhz - centres_mhz) / self.hwhm_mhz[:, None, None]
        return np.abs(self.heights) @ (1 / (1 + distances * distances)).sum(axis=1)

    def prior(self, span_mhz: float) -> tuple[np.ndarray, np.ndarray, float]:
        """The mean and the precision of `vector`, and the log determinant of that precision."""
        mean, precision, log_det = _line_prior(len(self), self.form.hyperfine, span_mhz)
        mean = mean.copy()
        mean[1 : self.lines.size : 3] = self.centres_mhz
        if not self.artefacts:
            return mean, precision, log_det
        means, spreads = np.hstack([each.prior for each in self.artefacts])
        whole = np.diag(np.concatenate([0 * mean, spreads**-2]))
        whole[: len(mean), : len(mean)] = precision
        return np.concatenate([mean, means]), whole, log_det - 2 * np.log(spreads).sum()


@lru_cache(64)
def _line_prior(
    count: int, hyperfine: Hyperfine, span_mhz: float
) -> tuple[np.ndarray, np.ndarray, float]:
    width = WIDTH_PRIOR if hyperfine == "none" else HYPERFINE_WIDTH_PRIOR
    covariance = np.diag(np.r_[np.zeros(3 * count), SHARED_SPREADS**2])
    # A centre is as likely anywhere, which a Gaussian of the same density about it stands for.
    anywhere = 0, 0, span_mhz / math.sqrt(2 * math.pi)
    for column, (_, together, apart) in enumerate((HEIGHT_PRIOR, anywhere, width)):
        rows = slice(column, 3 * count, 3)
        covariance[rows, rows] = together**2 + apart**2 * np.eye(count)
    mean = np.r_[np.tile([HEIGHT_PRIOR[0], 0, width[0]], count), USUAL_SHARED]
    return mean, np.linalg.inv(covariance), -np.linalg.slogdet(covariance)[1]


@kernel
def _add_lines(
    freq_mhz: np.ndarray,
    lines: np.ndarray,
    signs: np.ndarray,
    sides: np.ndarray,
    parts: np.ndarray,
    share: float,
    shared: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Add pseudo-Voigt lines and their derivatives to `Model.evaluate`'s columns."""
    end, outermost_mhz = 3 * len(lines), max(parts[-1, 0], 1e-9)
    share_slope, stretch, tilt = share * (1 - share), shared[1], shared[2]
    for line in range(len(lines)):
        per_mhz, skew = math.exp(-lines[line, 2]), shared[3] * sides[line]
        for part in range(len(parts)):
            offset_mhz, swing, side = parts[part, 0], parts[part, 1], parts[part, 0] / outermost_mhz
            even_height = signs[line] * math.exp(lines[line, 0]) * parts[part, 2]
            height = even_height * (1 + tilt * side)
            centre_mhz = lines[line, 1] + (1 + stretch) * offset_mhz
            for i in range(len(freq_mhz)):
                distance = (freq_mhz[i] - centre_mhz) * per_mhz
                u = distance + swing
                lorentzian = 1 / (1 + u * u)
                gaussian = math.exp(-math.log(2) * u * u) if u * u < 25 else 0.0
                value = gaussian + share * (lorentzian - gaussian)
                fall = 2 * u * (share * lorentzian**2 + (1 - share) * math.log(2) * gaussian)
                value += skew * u * lorentzian
                fall -= skew * (1 - u * u) * lorentzian**2
                columns[i, 3 * line] += height * value
                columns[i, 3 * line + 1] += height * fall * per_mhz
                columns[i, 3 * line + 2] += height * fall * distance
                columns[i, end] += height * (lorentzian - gaussian) * share_slope
                columns[i, end + 1] += height * fall * per_mhz * offset_mhz
                columns[i, end + 2] += even_height * value * side
                columns[i, end + 3] += height * sides[line] * u * lorentzian
                columns[i, -1] += height * value
