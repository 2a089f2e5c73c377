"""One resonance under a π pulse, whose line has side lobes that no Lorentzian follows."""

from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from ..formatting import with_error
from ..nv.hamiltonian import HYPERFINE_OFFSETS_MHZ, Hyperfine
from ..results import Quantity
from . import evidence
from .trace import Curve, Trace, TraceFit, finding, require

_WHAT = "one resonance"
_FEWEST_POINTS = 10
_MAX_MISFIT = 0.3
_MOST_CENTRES = 160
# A Gaussian spread of the resonance, as in an ensemble, is summed at these places.
_SIGMAS = np.linspace(-3, 3, 13)
_SHARES = np.exp(-(_SIGMAS**2) / 2) / np.exp(-(_SIGMAS**2) / 2).sum()


@dataclass(frozen=True, kw_only=True)
class ResonanceFit(TraceFit):
    """One resonance of a pulsed sweep.

    Attributes
    ----------
    freq_mhz
        The centre of the hyperfine group.
    contrast
        Its depth, as a share of the baseline.
    """

    freq_mhz: Annotated[float, Quantity("resonance")] = np.nan
    freq_error_mhz: float = np.nan
    contrast: float = np.nan
    _sought = "resonance"

    def _answer(self) -> str:
        return (
            f"Resonance at {with_error(self.freq_mhz, self.freq_error_mhz)} MHz, "
            f"contrast {self.contrast:.1%}"
        )


@finding
def fit_resonance(
    freq_mhz: ArrayLike, signal: ArrayLike, *, noise: ArrayLike | None = None
) -> ResonanceFit:
    """Fit pulsed ODMR of one resonance, with no guesses. For several, use `fit_spectrum`.

    Parameters
    ----------
    freq_mhz
        The frequencies, in any order. Repeats are averaged.
    signal
        The light at each, which dips on resonance.
    noise
        Its standard deviation, if that is known.

    Returns
    -------
    ResonanceFit
        It is ok only if the sweep holds the whole line, and no other centre fits nearly as well.
    """
    trace = Trace(freq_mhz, signal, noise, _FEWEST_POINTS)
    plain = [each for nitrogen in HYPERFINE_OFFSETS_MHZ for each in _candidates(trace, nitrogen)]
    best, *others = sorted(plain, key=lambda each: each.squares)
    evidence.require_signal(best, "line")
    richer = best.freed(turn=1.1), best.freed(spread=best.values["rabi"] / 3)
    curves = evidence.preferred(best, *richer)
    curve, span_mhz = curves[0], trace.span * trace.reach
    centre, error = evidence.estimate(curves + others, lambda values: values["centre"])
    require(curve.values["height"] > 0, "the signal has a peak, not a dip")
    dip = curve.values["level"] - curve.model(trace.x, **curve.values)
    is_deep = dip > dip.max() / 2
    require(not (is_deep[0] or is_deep[-1]), "the line is cut off by the sweep: sweep wider")
    require(is_deep.sum() >= 3, "the line is too narrow for the sweep: take finer steps")
    evidence.require_explained(curve, _WHAT, _MAX_MISFIT)
    evidence.require_better_than_drift(curve, _WHAT, degree=1, steps=1)
    require(
        error < 3 * curve.error("centre"),
        "another hyperfine line may be the centre: sweep wider, or average longer",
    )
    baseline = trace.level + trace.spread * curve.values["level"]
    return ResonanceFit(
        ok=True,
        freq_mhz=trace.x[0] * trace.reach + centre * span_mhz,
        freq_error_mhz=error * span_mhz,
        contrast=float(1 - curve(trace.x * trace.reach).min() / baseline),
        _curve=curve,
    )


def _candidates(trace: Trace, nitrogen: Hyperfine) -> list[Curve]:
    """From the best of a grid of centres and widths, and the best that lies well away from it."""
    lines = np.array(HYPERFINE_OFFSETS_MHZ[nitrogen])[:, None] / trace.reach / trace.span

    def line(x: np.ndarray, *, level: float, height: float, **shape: Any) -> np.ndarray:
        """Frequencies are shares of the sweep, and `turn` is the pulse's angle over π."""
        spread, rabi = shape.get("spread"), np.expand_dims(shape["rabi"], (-1, -2))
        spins, shares = (spread * _SIGMAS, _SHARES) if spread else (0, np.ones(1))
        offsets = ((x - trace.x[0]) / trace.span - shape["centre"])[..., None, None] - lines
        faster = np.hypot(1, (offsets - spins) / rabi)
        flipped = (np.sin(np.pi / 2 * shape.get("turn", 1) * faster) / faster) ** 2
        return level - height * (flipped @ shares).mean(-1)

    step = max(trace.step / trace.span, 2 / _MOST_CENTRES)
    centres, widths = np.arange(0, 1 + step / 4, step / 2), np.geomspace(step / 2, 0.5, 12)
    starts = trace.starts(line, upright=True, centre=centres, rabi=widths)
    best = next(starts)
    away = (each for each in starts if abs(each["centre"] - best["centre"]) > best["rabi"] + step)
    return [trace.fit(line, each) for each in (best, *islice(away, 1))]
