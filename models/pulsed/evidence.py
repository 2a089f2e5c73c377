"""Whether a fitted curve beats the plain alternatives, and explains the data."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import fft, linalg, special

from .trace import Curve, Figure, Trace, require

# The pulsed benchmark's traces of noise, drift and steps set these four.
#: The fall in χ² from a constant that noise does not reach, however many periods are tried.
MIN_SIGNAL = 32.0
#: By how much χ² must favour the curve over drift or steps, after paying for its parameters.
MIN_EVIDENCE = 6.0
#: The same over a random walk, for oscillations: a walk often swings once or twice.
MIN_SWING_EVIDENCE = 18.0
#: The fall in χ² at which one more parameter is taken to be real.
MIN_GAIN = 10.0

# Real traces beat, from lines that are driven off resonance and nuclei that couple strongly.
_MAX_MISFIT = 0.35
_MOST_SPIKES, _SPIKE_SIGMAS = 3, 5.0
_MOST_CUTS = 120  # places at which a step is tried


def despiked(trace: Trace, fits: Callable[[Trace], list[Curve]]) -> list[Curve]:
    """The fits, best first, without the odd lone point that a dropout has thrown far off."""
    for _ in range(min(trace.size // 20, _MOST_SPIKES)):
        misses = np.abs((curves := fits(trace))[0].residual)
        worst = int(misses.argmax())
        beside = np.delete(misses[max(worst - 1, 0) : worst + 2], min(worst, 1))
        # A first point that stands apart may be all that is seen of something fast.
        limit = max(_SPIKE_SIGMAS * 1.48 * np.median(misses), 2.5 * beside.max())
        if not worst or misses[worst] < limit:
            return curves
        trace = trace.without(worst)
    return fits(trace)


def require_signal(curve: Curve, what: str, baseline_squares: float | None = None) -> None:
    """Refuse a curve that noise could have made, on a baseline that is by default flat."""
    flat = baseline_squares or float(curve.trace.weights @ curve.trace.y**2)
    require(advantage(curve, flat) > MIN_SIGNAL, f"no {what} stands out from the noise")


def require_better_than_drift(
    curve: Curve,
    what: str,
    *,
    degree: int = 3,
    steps: int = 3,
    over_steps: float = MIN_EVIDENCE,
    over_walk: float = MIN_EVIDENCE,
) -> None:
    """Refuse a curve unless it beats a polynomial, a random walk and up to `steps` steps."""
    trace = curve.trace
    staircases = enumerate(_staircases(trace, steps), 1)
    rivals = [
        *(("a step", squares, 1 + 2 * count, over_steps) for count, squares in staircases),
        ("drift", polynomial(trace, degree), degree + 1, MIN_EVIDENCE),
        ("drift", _random_walk(trace), 2, over_walk),
    ]
    margin, rival = min(
        (advantage(curve, squares) - np.log(trace.size) * (len(curve.free) - size) - needed, name)
        for name, squares, size, needed in rivals
    )
    require(margin > 0, f"{rival} explains the signal as well as {what} does")


def require_explained(curve: Curve, what: str, tolerance: float = _MAX_MISFIT) -> None:
    """Refuse a curve if the pattern that it leaves is over `tolerance` of its own size."""
    trace = curve.trace
    power = np.square(np.asarray(fft.dct(curve.residual, norm="ortho")))
    # The median of χ² with one degree of freedom, and room for that of few points to be low.
    noise = np.median(power) / 0.455 * (1 + 20 / trace.size)
    pattern = power[power > noise * (2 * np.log(trace.size) + MIN_GAIN)].sum()
    explained = trace.weights @ trace.y**2 - curve.squares
    require(pattern < tolerance**2 * explained, f"{what} leaves much of the signal unexplained")


def require_within_noise(curve: Curve, what: str) -> None:
    """Refuse a curve that misses the points by more than their stated noise allows."""
    trace = curve.trace
    freedom = trace.size - len(curve.free)
    chance = special.chdtrc(freedom, curve.squares / (trace.stated_variance or 1))
    require(chance > 1e-4, f"the points lie further from {what} than their noise allows")


def _costs(curves: Sequence[Curve]) -> np.ndarray:
    """χ², with a price on each parameter and on each departure from the plain form."""
    variance = min(each.variance for each in curves)
    prices = [MIN_GAIN * (len(each.free) + each.departures / 2) for each in curves]
    return np.array([each.squares for each in curves]) / variance + prices


def preferred(*curves: Curve) -> list[Curve]:
    """The curves, best first. A richer one has to earn its place."""
    return [curves[index] for index in np.argsort(_costs(curves), kind="stable")]


def estimate(curves: Sequence[Curve], figure: Figure) -> tuple[float, float]:
    """A figure of the first curve, and an error that reaches to those that are about as good."""
    value, costs = figure(curves[0].values), _costs(curves)
    weights = np.exp((costs.min() - costs) / 2)
    variances = [
        weight * (each.error(figure) ** 2 + (figure(each.values) - value) ** 2)
        for each, weight in zip(curves, weights, strict=True)
        if weight > 0.02
    ]
    return float(value), float(np.sqrt(sum(variances) / weights[weights > 0.02].sum()))


def estimates(curves: Sequence[Curve], **figures: Figure) -> dict[str, Any]:
    """A result's fields: the `estimate` of each figure, and its error under the usual name."""
    found = {}
    for name, figure in figures.items():
        found[name], found["_error_".join(name.rsplit("_", 1))] = estimate(curves, figure)
    return found


def advantage(curve: Curve, rival_squares: float) -> float:
    """Twice the logarithm of the ratio of likelihoods."""
    trace = curve.trace
    if curve.variance == trace.stated_variance:
        return (rival_squares - curve.squares) / curve.variance
    ratio = max(rival_squares / curve.squares, 1e-30)
    return (trace.size - len(curve.free)) * float(np.log(ratio))


def polynomial(trace: Trace, degree: int) -> float:
    """The squares that the best polynomial leaves."""
    root = np.sqrt(trace.weights)
    basis = np.vander((trace.x - trace.x[0]) / trace.span, degree + 1) * root[:, None]
    residual = trace.y * root - basis @ np.linalg.lstsq(basis, trace.y * root)[0]
    return float(residual @ residual)


def _staircases(trace: Trace, steps: int) -> Iterator[float]:
    """The least squares left by one step, two steps and so on."""
    even = np.linspace(0, trace.size, _MOST_CUTS).round()
    jumps = np.argsort(np.abs(np.diff(trace.y)))[-steps:] + 1
    cuts = np.union1d(even, jumps).astype(int)
    sums = (np.append(0, np.cumsum(trace.weights * trace.y**power))[cuts] for power in range(3))
    weight, total, squares = (each - each[:, None] for each in sums)
    level = np.where(weight > 0, squares - total**2 / np.maximum(weight, 1e-300), np.inf)
    best = level[0]
    for _ in range(steps):
        best = (best[:, None] + level).min(axis=0)
        yield float(best[-1])


def _random_walk(trace: Trace) -> float:
    """The squares that white noise would leave, were it as likely as a random walk with noise."""
    changes, noise = np.diff(trace.y), 1 / trace.weights

    def squares(walk: float) -> tuple[float, float]:
        bands = np.array([-noise[:-1], noise[:-1] + noise[1:] + walk])
        factor = linalg.cholesky_banded(bands, check_finite=False)
        whitened = linalg.cho_solve_banded((factor, False), changes, check_finite=False)
        return changes @ whitened, 2 * np.log(factor[1]).mean()

    walks = np.geomspace(trace.size**-2.0, 100, 16)
    volume = squares(0.0)[1]
    return min(float(left * np.exp(log_det - volume)) for left, log_det in map(squares, walks))
