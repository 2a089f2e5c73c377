"""Dips of a decoupling sequence such as XY8, against the spacing of its pulses."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..formatting import with_error
from ..results import HIDDEN, HIDDEN_SIGNAL, Quantity
from . import evidence
from .trace import Curve, Trace, TraceFit, finding, no_values, require

_FEWEST_POINTS = 12
_MOST_DIPS = 6
_POINTS_OF_A_SHAPE = 7  # across a dip; with fewer it is hardly different from steps
_MOST_CENTRES = 300
FWHM_PER_SIGMA = 2.3548


@dataclass(frozen=True, kw_only=True)
class DipFit(TraceFit):
    """The dips in a sweep of the spacing between π pulses.

    Attributes
    ----------
    spacing_ns
        The pulses' spacing at the deepest dip.
    frequency_mhz
        The frequency of a field that would cause it.
    fwhm_ns
        Its full width.
    spacings_ns
        The spacing at each dip.
    depths
        The depth of each, in the signal's unit.
    """

    spacing_ns: Annotated[float, Quantity("pulse spacing at the dip")] = np.nan
    spacing_error_ns: float = np.nan
    frequency_mhz: Annotated[float, Quantity("signal frequency")] = np.nan
    frequency_error_mhz: float = np.nan
    fwhm_ns: Annotated[float, Quantity("dip FWHM")] = np.nan
    spacings_ns: Annotated[np.ndarray, HIDDEN] = field(default_factory=no_values)
    depths: Annotated[np.ndarray, HIDDEN_SIGNAL] = field(default_factory=no_values)
    _sought = "dip"

    def _answer(self) -> str:
        others = ", ".join(f"{each:.4g}" for each in self.spacings_ns[1:])
        return (
            f"Dip at a spacing of {with_error(self.spacing_ns, self.spacing_error_ns)} ns, "
            f"or {self.frequency_mhz:.5g} MHz" + (others and f"; shallower ones at {others} ns")
        )


@finding
def fit_dips(spacing_ns: ArrayLike, signal: ArrayLike, *, noise: ArrayLike | None = None) -> DipFit:
    """Find the dips of a decoupling sequence, on a baseline that may decay.

    Parameters
    ----------
    spacing_ns
        The times from one π pulse to the next, in any order. Repeats are averaged.
    signal
        The coherence at each. If it is upside down, its peaks are taken for the dips.
    noise
        Its standard deviation, if that is known.

    Returns
    -------
    DipFit
        The dips, deepest first. It is ok only if both sides of the deepest are seen.
    """
    trace = Trace(spacing_ns, signal, noise, _FEWEST_POINTS)
    smooth = trace.fit(_dips, {"level": 0, "slope": 0, "bend": 0}, lobes=0, fill=0)
    curve = _with_another(smooth, 0)
    lobed = curve.held(lobes=1.0)
    curves = evidence.preferred(curve, lobed, curve.freed(fill=0.2), lobed.freed(fill=0.2))
    curve = next(each for each in curves if each.values["fill"] < 2)  # Or else it is two dips.
    sign = np.sign(_table(curve)[0, 0])
    for _ in range(min(_MOST_DIPS, trace.size // _FEWEST_POINTS) - 1):
        more = _with_another(curve, sign)
        heights, centres, widths = _table(more).T
        widths = np.abs(widths)
        apart = np.all(np.abs(centres[-1] - centres[:-1]) > 1.5 * (widths[-1] + widths[:-1]))
        resolved = np.all((widths > trace.step / 3) & (widths < trace.span / 5))
        real = evidence.advantage(more, curve.squares) > 2.5 * evidence.MIN_GAIN
        if not (real and apart and resolved and np.all(heights * sign > 0)):
            break
        curve = more
    evidence.require_signal(curve, "dip", smooth.squares)
    order = np.argsort(-np.abs(_table(curve)[:, 0]))
    heights, centres, widths = _table(curve)[order].T
    fwhm = FWHM_PER_SIGMA * abs(widths[0])
    require(centres[0] > 0, "the spacings are not positive")
    require(
        trace.x[0] + 0.8 * fwhm < centres[0] < trace.x[-1] - 0.8 * fwhm,
        "the deepest dip runs past the end of the sweep, and may be drift",
    )
    require(fwhm > 1.5 * trace.step, "the deepest dip is a single point: take finer steps")
    # A random walk follows any side lobes that the fit leaves, so only a shallow dip must beat it.
    is_shallow = abs(heights[0]) < 15 * np.std(curve.residual)
    over_walk = 2 * evidence.MIN_EVIDENCE if is_shallow else -np.inf
    over_steps = evidence.MIN_EVIDENCE * (fwhm > _POINTS_OF_A_SHAPE * trace.step)
    evidence.require_better_than_drift(curve, "a dip", over_steps=over_steps, over_walk=over_walk)
    evidence.require_explained(curve, "a set of dips")
    dip_ns, error_ns = centres[0] * trace.reach, curve.error(f"centre{order[0]}") * trace.reach
    # The filter of N pulses peaks 6/(πN²) past the field's spacing, and is 1.77/N wide.
    skew_ns = 0.6 * (fwhm * trace.reach) ** 2 / dip_ns
    return DipFit(
        ok=True,
        spacing_ns=dip_ns,
        spacing_error_ns=np.hypot(error_ns, 0.4 * skew_ns),  # since the fitted dip is symmetric
        frequency_mhz=500 / dip_ns,
        frequency_error_mhz=500 * np.hypot(error_ns, skew_ns) / dip_ns**2,
        fwhm_ns=fwhm * trace.reach,
        spacings_ns=centres * trace.reach,
        depths=np.abs(heights) * trace.spread,
        _curve=curve,
    )


def _bell(x: np.ndarray, centre: np.ndarray, width: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def _dips(
    x: np.ndarray,
    *,
    level: float,
    slope: float,
    bend: float,
    lobes: float,
    fill: float,
    **dips: float,
) -> np.ndarray:
    """With `lobes` they have the shape of the sequence's filter. Deep ones `fill` and flatten."""
    heights, centres, widths = np.reshape(list(dips.values()), (-1, 3)).T[..., None]
    shapes = np.sinc((x - centres) / (2.66 * widths)) ** 2 if lobes else _bell(x, centres, widths)
    shapes *= 1 + fill * (1 - shapes)
    return level + (slope + bend * x) * x + (heights * shapes).sum(axis=0)


def _table(curve: Curve) -> np.ndarray:
    """The height, centre and width of each dip."""
    return np.reshape([value for name, value in curve.free.items() if name[-1].isdigit()], (-1, 3))


def _with_another(curve: Curve, sign: float) -> Curve:
    """The curve with one more dip, which has this sign unless that is 0."""
    trace, root = curve.trace, np.sqrt(curve.trace.weights)
    baseline = np.linalg.qr(np.vander(trace.x - trace.x.mean(), 3) * root[:, None])[0]
    centres = trace.x[:: -(-trace.size // _MOST_CENTRES)]
    found = []
    for width in np.geomspace(0.7 * np.median(np.diff(centres)), trace.span / 10, 8):
        bells = _bell(trace.x, centres[:, None], width) * root
        bells -= bells @ baseline @ baseline.T
        overlap = -bells @ curve.residual
        heights = overlap / (bells**2).sum(axis=1)
        gains = heights * overlap * (heights * sign >= 0)
        row = gains.argmax()
        found.append((gains[row], heights[row], centres[row], width))
    names = (f"{name}{len(_table(curve))}" for name in ("height", "centre", "width"))
    return curve.freed(**dict(zip(names, max(found)[1:], strict=True)))
