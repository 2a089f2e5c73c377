"""Features with a definite shape that are not resonances: steps, settling and ripple."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .noise import Noise

# In the unit of χ², beyond the price of not knowing where the artefact is.
JUMP_PRICE, RAMP_PRICE, RIPPLE_PRICE = 6.0, 12.0, 12.0
FEWEST_TURNS = 1.5


@dataclass(frozen=True, eq=False)
class Artefact(ABC):
    """A curve of three parameters, in a sweep `span_mhz` wide."""

    values: np.ndarray
    span_mhz: float
    price: float

    @abstractmethod
    def evaluate(self, freq_mhz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curve, and its derivative by each of `values` as a column."""

    @property
    @abstractmethod
    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the spread of `values`."""


@dataclass(frozen=True, eq=False)
class Jump(Artefact):
    """A step that lasts or dies away, in the `way` of the sweep; at its very start, settling.

    `values` are its size, the log of its lifetime as a share of the sweep, and a lasting part.
    """

    start_mhz: float
    way: int

    def evaluate(self, freq_mhz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, log_life, lasting = self.values
        since = self.way * (freq_mhz - self.start_mhz) / self.span_mhz
        lives = np.maximum(since, 0) * math.exp(-log_life)
        after = since >= 0
        left = after * np.exp(-lives)
        return size * left + lasting * after, np.array([left, size * left * lives, after]).T

    @property
    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([0, -1.5, 0]), np.array([1, 2, 0.02])


@dataclass(frozen=True, eq=False)
class Ramp(Artefact):
    """A step that takes its time. `values` are its size, its place and the log of its width.

    Both are shares of the sweep, the place from `middle_mhz`.
    """

    middle_mhz: float

    @classmethod
    def at(cls, middle_mhz: float, size: float, width_mhz: float, span_mhz: float) -> "Ramp":
        values = np.array([size, 0, math.log(width_mhz / span_mhz)])
        return cls(values, span_mhz, RAMP_PRICE, middle_mhz)

    def evaluate(self, freq_mhz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, place, log_width = self.values
        width = math.exp(log_width)
        distance = ((freq_mhz - self.middle_mhz) / self.span_mhz - place) / width
        rise = np.tanh(distance)
        slope = size * (1 - rise * rise)
        return size * rise, np.array([rise, -slope / width, -slope * distance]).T

    @property
    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([0, 0, -4]), np.array([0.5, 0.4, 1.2])


@dataclass(frozen=True, eq=False)
class Ripple(Artefact):
    """A standing wave or aliased mains. `values` are its two amplitudes and its turns."""

    middle_mhz: float

    def evaluate(self, freq_mhz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        even, odd, turns = self.values
        angle = 2 * np.pi * (freq_mhz - self.middle_mhz) / self.span_mhz
        cosine, sine = np.cos(turns * angle), np.sin(turns * angle)
        by_turns = angle * (odd * cosine - even * sine)
        return even * cosine + odd * sine, np.array([cosine, sine, by_turns]).T

    @property
    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([0, 0, self.values[2]]), np.array([0.3, 0.3, 2 * abs(self.values[2]) + 1])


def likely_artefacts(noise: Noise, residual: np.ndarray) -> Iterator[tuple[float, Artefact]]:
    """The best step, settling, ripple and ramp in a residual, with about the χ² that each gains."""
    freq_mhz, count, white = noise.trace.freq_mhz, len(residual), noise.whiten(residual)
    gains = noise.match(residual, np.arange(2, count - 1), np.ones((count - 3, 16)))[1]
    edge_mhz = float(freq_mhz[np.argmax(gains) + 1 :][:2].mean())
    anywhere = JUMP_PRICE + 2 * math.log(count)
    yield _best_jump(noise, white, (edge_mhz, edge_mhz), (-4, -2, 2), anywhere)
    yield _best_jump(noise, white, (freq_mhz[0], freq_mhz[-1]), (-4.5, -3, -1.5), JUMP_PRICE)
    yield _best_ripple(noise, white)
    if noise.drifts and not noise.envelope.any():
        yield max((_best_ramp(noise, residual, steps) for steps in (2, 6)), key=lambda at: at[0])


def _best_jump(
    noise: Noise,
    white: np.ndarray,
    starts_mhz: tuple[float, float],
    log_lives: tuple[float, ...],
    price: float,
) -> tuple[float, Jump]:
    """The best of these lifetimes, in a rising sweep from one start or a falling from the other."""
    freq_mhz = noise.trace.freq_mhz
    jumps = [
        Jump(np.array([1.0, log_life, 0]), np.ptp(freq_mhz), price, start_mhz, way)
        for start_mhz, way in zip(starts_mhz, (1, -1), strict=True)
        for log_life in log_lives
    ]
    curves = noise.whiten(np.array([jump.evaluate(freq_mhz)[0] for jump in jumps]).T)
    overlaps, norms = white @ curves, np.sum(curves**2, axis=0) + 1
    best = int(np.argmax(overlaps**2 / norms))
    jumps[best].values[0] = overlaps[best] / norms[best]
    return overlaps[best] ** 2 / norms[best], jumps[best]


def _best_ramp(noise: Noise, residual: np.ndarray, steps: int) -> tuple[float, Ramp]:
    freq_mhz, count, span_mhz = noise.trace.freq_mhz, len(residual), np.ptp(noise.trace.freq_mhz)
    rise = 1 + np.tanh(np.arange(-3 * steps, 6 * steps) / steps)
    starts = np.arange(max(count - 4 * steps, 1))
    sizes, gains = noise.match(residual, starts, np.tile(rise, (len(starts), 1)))
    best = int(np.argmax(gains))
    middle_mhz = float(freq_mhz.take(best + 3 * steps, mode="clip"))
    return gains[best], Ramp.at(middle_mhz, sizes[best], steps / count * span_mhz, span_mhz)


def _best_ripple(noise: Noise, white: np.ndarray) -> tuple[float, Ripple]:
    freq_mhz, count = noise.trace.freq_mhz, len(white)
    powers = np.abs(np.fft.rfft(white, 4 * count))
    turns = np.arange(len(powers)) * (count - 1) / (4 * count)
    values = np.array([1, 0, turns[np.argmax(powers * (turns > FEWEST_TURNS))]])
    ripple = Ripple(values, np.ptp(freq_mhz), RIPPLE_PRICE, float(freq_mhz.mean()))
    waves = noise.whiten(ripple.evaluate(freq_mhz)[1][:, :2])
    values[:2] = np.linalg.solve(waves.T @ waves + 10 * np.eye(2), white @ waves)
    return float(white @ waves @ values[:2]), ripple
