"""The complex gain from field to lock-in output, fitted to many tones played at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

from .lockin import filter_gain

# A tone this many times further from the fit than the median one has an ambient line on it.
_OUTLYING = 4.0
_ROUNDS = 25
_COIL_MISFITS = (0.1, 0.02, 0.005)
_FURTHEST_SHOWN = 3.0  # Times the top frequency. Steps put a bandwidth at 9 times it 50 % high.


class RcFilter(NamedTuple):
    """A lock-in amplifier's filter: equal RC stages, one after another."""

    time_constant_s: float
    poles: int

    def __call__(self, freq_hz: ArrayLike) -> np.ndarray:
        return (1 + 2j * np.pi * self.time_constant_s * np.asarray(freq_hz)) ** -self.poles


@dataclass(frozen=True, eq=False)
class Transfer:
    """Volts for each nT at each frequency: the sensor's gain, times that of the lock-in's filter.

    The sensor's is the reciprocal of a real polynomial in i × frequency / `rate_hz`, which is
    exact for a first-order sensor. `error` is the gain's, relative.
    """

    coefficients: np.ndarray
    rate_hz: float
    top_hz: float
    error: float
    #: None for the lock-in in software.
    amplifier: RcFilter | None = None

    @property
    def v_per_nt(self) -> float:
        """The gain for a static field."""
        return float(1 / self.coefficients[0])

    @property
    def bandwidth_hz(self) -> float:
        """The sensor's -3 dB frequency; above the tones, that of a like first-order sensor.

        On a lock-in amplifier it is NaN if it lies too far above them for steps to show it.
        """
        freq_hz = np.linspace(0, self.top_hz, 400)
        falls = abs(self.v_per_nt / self._sensor(freq_hz)) ** 2 - 1
        if falls.max() >= 1:
            return float(np.interp(1, np.maximum.accumulate(falls), freq_hz))
        if self.amplifier and falls[-1] < _FURTHEST_SHOWN**-2:
            return np.nan
        return float(self.top_hz / falls[-1] ** 0.5) if falls[-1] > 0 else np.inf

    def __call__(self, freq_hz: ArrayLike) -> np.ndarray:
        passed = self.amplifier(freq_hz) if self.amplifier else filter_gain(freq_hz, self.rate_hz)
        return self._sensor(freq_hz) * passed

    def _sensor(self, freq_hz: ArrayLike) -> np.ndarray:
        return 1 / polynomial.polyval(1j * np.asarray(freq_hz) / self.rate_hz, self.coefficients)


def phasors(signals: ArrayLike, rate_hz: float, freq_hz: ArrayLike) -> np.ndarray:
    """Complex peak amplitudes `(..., frequency)`, of cosines from the first sample on.

    The taper falls steeply, so that drift and lines a few cycles away stay out.
    """
    signals = np.asarray(signals, float)
    count = signals.shape[-1]
    taper = np.sin(np.pi * np.arange(count) / count) ** 4
    tapered = (signals - np.average(signals, -1, taper, keepdims=True)) * taper
    turns = -2j * np.pi * np.arange(count) / rate_hz
    sums = [tapered @ np.exp(turns * each) for each in np.atleast_1d(freq_hz)]
    return 2 * np.stack(sums, -1) / taper.sum()


class CoilLag(NamedTuple):
    """How the y coil follows its steps: `delay_s` late on average, of which `rise_s` is its own."""

    delay_s: float
    rise_s: float

    def __call__(self, freq_hz: np.ndarray) -> np.ndarray:
        turns = 2j * np.pi * freq_hz
        return np.exp(turns * (self.rise_s - self.delay_s)) / (1 + turns * self.rise_s)


NO_LAG = CoilLag(0.0, 0.0)


def fit_coil(
    tones_hz: np.ndarray, gains: np.ndarray, coil: np.ndarray, rate_hz: float
) -> tuple[CoilLag, float]:
    """The lag of a coil that fought the tones, and its field over that of the tones' own coil.

    `gains` and `coil` are the volts and the steps for each nT of tone. The sensor's response is
    smooth and the feedback's is not, which tells the two apart.
    """
    start = fit_transfer(tones_hz, gains / (1 + coil), rate_hz).coefficients
    design = _design(tones_hz, gains, rate_hz) * start[0]

    def lag(delay_ms: float, rise_ms2: float) -> CoilLag:  # A short rise shows only as its square.
        return CoilLag(1e-3 * delay_ms, 1e-3 * abs(rise_ms2) ** 0.5)

    def misfit(each: np.ndarray) -> np.ndarray:
        return (design @ each[3:] - 1 - each[0] * lag(*each[1:3])(tones_hz) * coil).view(float)

    found = np.r_[1, 0, 0.1, start / start[0]]
    for scale in _COIL_MISFITS:  # Ever stricter, so that tones on ambient lines drop out.
        found = scipy.optimize.least_squares(misfit, found, loss="cauchy", f_scale=scale).x
    return lag(*found[1:3]), float(found[0])


def _design(tones_hz: np.ndarray, gains: np.ndarray, rate_hz: float) -> np.ndarray:
    powers = polynomial.polyvander(1j * tones_hz / rate_hz, 5 if len(tones_hz) >= 16 else 4)
    return powers * (gains / filter_gain(tones_hz, rate_hz))[:, None]


def fit_transfer(tones_hz: np.ndarray, gains: np.ndarray, rate_hz: float) -> Transfer:
    """The smooth curve through complex gains at the lock-in's output, whatever spoils a few."""
    design = _design(tones_hz, gains, rate_hz)
    sensor, degree = design[:, 0], design.shape[1] - 1

    def solve(weights: np.ndarray, terms: int) -> tuple[np.ndarray, np.ndarray]:
        weighted = design[:, :terms] * weights[:, None]
        target = np.r_[weights, 0 * weights]
        solution = np.linalg.lstsq(np.r_[np.real(weighted), np.imag(weighted)], target)[0]
        return solution, abs(design[:, :terms] @ solution - 1)

    # Least absolute misfit, with a stiff curve first: a supple one would bend to a spoilt end.
    typical = np.median(abs(sensor))
    weights = np.minimum(typical / np.maximum(abs(sensor), 1e-30), 1)
    misfit, scale = np.zeros(len(sensor)), 1.0
    for terms in np.linspace(3, degree + 1, _ROUNDS).round().astype(int):
        misfit = solve(weights, terms)[1]
        scale = np.median(misfit) + 1e-9
        weights = 1 / np.hypot(1, misfit / scale)
    kept = misfit <= _OUTLYING * scale
    coefficients, misfit = solve(kept.astype(float), degree + 1)
    spare = max(2 * kept.sum() - degree - 1, 1)
    error = np.sqrt(misfit[kept] @ misfit[kept] / spare * (degree + 1) / kept.sum())
    return Transfer(coefficients, rate_hz, float(tones_hz.max()), float(error))
