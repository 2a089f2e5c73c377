"""Seeded spectra with known lines, one maker for each way in which real ones are awkward.

Each maker gives the frequencies, the signal in units of the noise, the centres and the width.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from . import line_free
from .free_lines import Case, resonance
from .line_free import between
from .nv_spectra import true_centres


def _sweep(rng, span_mhz, fwhm_mhz, points_per_width=(4, 15)):
    points = int(np.clip(span_mhz / fwhm_mhz * between(rng, *points_per_width), 50, 1000))
    return 2870 + span_mhz * np.linspace(-0.5, 0.5, points)


def _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, depth, **form):
    share = rng.uniform(0.3, 1)
    return sum(
        depth
        * rng.uniform(1, 2)
        * resonance(freq_mhz, centre, fwhm_mhz * rng.uniform(0.85, 1.15), share, **form)
        for centre in centres_mhz
    )


def _spread(rng, count, fwhm_mhz):
    """Centres 1.5 to 6 widths apart, and a span that leaves room beside them."""
    centres_mhz = np.cumsum(rng.uniform(1.5, 6, count)) * fwhm_mhz
    span_mhz = np.ptp(centres_mhz) + rng.uniform(5, 14) * fwhm_mhz
    return 2870 + centres_mhz - (centres_mhz[0] + centres_mhz[-1]) / 2, span_mhz


def _amid(*troubles, size):
    """Ordinary dips, with trouble whose range is about `size` times their depth."""

    def maker(rng):
        fwhm_mhz, depth = rng.uniform(4, 14), between(rng, 10, 80)
        centres_mhz, span_mhz = _spread(rng, rng.choice([1, 2, 2, 4, 6, 8]), fwhm_mhz)
        freq_mhz = _sweep(rng, span_mhz, fwhm_mhz)
        trouble = troubles[rng.integers(len(troubles))](rng, len(freq_mhz))
        trouble *= rng.uniform(0.3, 1) * size * depth / np.ptp(trouble)
        signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, depth) + trouble
        return freq_mhz, signal, centres_mhz, fwhm_mhz

    return maker


def _curve(rng, points):
    return np.polynomial.legendre.legval(np.linspace(-1, 1, points), rng.normal(0, [1, 2, 1, 0.5]))


def filling(rng):
    """One dip, in a sweep of only two to four widths."""
    fwhm_mhz = between(rng, 2, 40)
    freq_mhz = _sweep(rng, rng.uniform(2, 4) * fwhm_mhz, fwhm_mhz, (15, 80))
    centres_mhz = [2870 + rng.uniform(-0.3, 0.3) * fwhm_mhz]
    signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, between(rng, 8, 80))
    return freq_mhz, signal, centres_mhz, fwhm_mhz


def weak(rng):
    """Dips about as deep as the noise, in so dense a sweep that each is worth 8σ or more."""
    fwhm_mhz = rng.uniform(4, 14)
    centres_mhz, span_mhz = _spread(rng, rng.choice([1, 2, 2, 4]), fwhm_mhz)
    freq_mhz = np.linspace(-0.5, 0.5, 1000) * span_mhz + 2870
    depth = 10 / np.sqrt(0.7 * 1000 * fwhm_mhz / span_mhz)
    return freq_mhz, _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, depth), centres_mhz, fwhm_mhz


def shoulder(rng):
    """Two of the lines are only 0.8 to 1.2 widths apart."""
    fwhm_mhz = rng.uniform(5, 12)
    centres_mhz, span_mhz = _spread(rng, rng.choice([2, 4, 8]), fwhm_mhz)
    centres_mhz[0] = centres_mhz[1] - rng.uniform(0.8, 1.2) * fwhm_mhz
    freq_mhz = _sweep(rng, span_mhz, fwhm_mhz, (6, 15))
    signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, between(rng, 20, 100))
    return freq_mhz, signal, centres_mhz, fwhm_mhz


def zero_field(rng):
    """Random electric fields give each of the two dips a steep inner flank and a long outer one."""
    e_mhz = rng.uniform(2.5, 7)
    freq_mhz = _sweep(rng, e_mhz * rng.uniform(8, 25), e_mhz, (4, 20))
    splits_mhz = e_mhz * np.exp(rng.uniform(0.2, 0.45) * rng.normal(size=100))
    fwhm_mhz = e_mhz * rng.uniform(0.4, 0.9)
    signal = sum(
        rng.uniform(0.8, 1) * resonance(freq_mhz, 2870 + side * split, fwhm_mhz)
        for side in (-1, 1)
        for split in splits_mhz
    )
    signal *= between(rng, 10, 150) / np.ptp(signal)
    return freq_mhz, signal, [2870 - e_mhz, 2870 + e_mhz], 1.5 * e_mhz


def misshapen(rng):
    """Bright lines with blurred hyperfine structure, ¹³C wings and an antenna's uneven response."""
    fwhm_mhz = rng.uniform(4, 10)
    centres_mhz, span_mhz = _spread(rng, rng.choice([1, 2, 4, 8]), fwhm_mhz + 3)
    freq_mhz = _sweep(rng, span_mhz, fwhm_mhz)
    signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, between(rng, 30, 300), hyperfine="14N")
    signal += 0.04 * sum(np.interp(freq_mhz + shift, freq_mhz, signal) for shift in (-6.8, 6.8))
    turns = freq_mhz / (fwhm_mhz * rng.uniform(3, 8)) + rng.random()
    signal *= 1 + rng.uniform(0, 0.15) * np.sin(2 * np.pi * turns)
    return freq_mhz, signal, centres_mhz, fwhm_mhz + 2


def uneven(rng):
    """A field's eight lines, whose depths differ up to eightfold and widths by half."""
    fwhm_mhz, depth = rng.uniform(5, 10), between(rng, 7, 25)
    while np.diff(centres_mhz := true_centres(rng.normal(0, 5, 3))).min() < 2 * fwhm_mhz:
        pass
    freq_mhz = _sweep(rng, 2 * np.abs(centres_mhz - 2870).max() + 60, fwhm_mhz, (3, 8))
    drives = rng.uniform(0, 1, 8)
    signal = sum(
        depth * 8**drive * resonance(freq_mhz, centre, fwhm_mhz * 1.5 ** (drive - 0.5))
        for centre, drive in zip(centres_mhz, drives, strict=True)
    )
    return freq_mhz, signal, centres_mhz, fwhm_mhz


def coarse(rng):
    """Only one and a half to three points across each line."""
    fwhm_mhz = rng.uniform(8, 14)
    centres_mhz, span_mhz = _spread(rng, rng.choice([2, 4, 8]), 1.4 * fwhm_mhz)
    freq_mhz = np.arange(-span_mhz, span_mhz, fwhm_mhz / rng.uniform(1.5, 3)) + 2870
    signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, between(rng, 12, 80))
    return freq_mhz, signal, centres_mhz, fwhm_mhz


def cluster(rng):
    """Two dips about D, one to three widths apart, with little baseline beside them."""
    fwhm_mhz = rng.uniform(6, 12)
    centres_mhz = 2870 + rng.uniform(0.5, 1.5) * fwhm_mhz * np.array([-1, 1])
    freq_mhz = _sweep(rng, np.ptp(centres_mhz) + rng.uniform(2, 4) * fwhm_mhz, fwhm_mhz, (8, 30))
    signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, between(rng, 5, 20))
    return freq_mhz, signal, centres_mhz, fwhm_mhz


def filtered(rng):
    """Noise that has been smoothed over a few points, and so is far above the white noise."""
    fwhm_mhz = rng.uniform(4, 14)
    centres_mhz, span_mhz = _spread(rng, rng.choice([1, 2, 4]), fwhm_mhz)
    freq_mhz = _sweep(rng, span_mhz, fwhm_mhz, (15, 30))
    noise = gaussian_filter1d(rng.normal(size=len(freq_mhz)), rng.uniform(1, 2))
    signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, between(rng, 10, 40))
    return freq_mhz, 100 * (signal + noise / noise.std()), centres_mhz, fwhm_mhz


def magnitude(rng):
    """A lock-in's R, which shows each line as two peaks."""
    fwhm_mhz, depth = rng.uniform(4, 14), between(rng, 20, 100)
    centres_mhz, span_mhz = _spread(rng, rng.choice([1, 2, 4, 8]), 1.3 * fwhm_mhz)
    freq_mhz = _sweep(rng, span_mhz, fwhm_mhz, (8, 20))
    signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, depth, kind="derivative")
    return freq_mhz, signal, centres_mhz, fwhm_mhz


def sidebands(rng):
    """A bright pair, and the broad, weak dips that P1 centres add either side of it."""
    fwhm_mhz, depth = rng.uniform(8, 18), between(rng, 60, 200)
    centres_mhz = 2870 + rng.uniform(0.6, 1.5) * fwhm_mhz * np.array([-1, 1])
    freq_mhz = _sweep(rng, 240, fwhm_mhz, (5, 10))
    wings_mhz = 2870 + rng.uniform(55, 70) * np.array([-1, 1])
    signal = _dips(rng, freq_mhz, wings_mhz, rng.uniform(20, 35), rng.uniform(0.04, 0.08) * depth)
    signal += _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, depth)
    return freq_mhz, signal, centres_mhz, fwhm_mhz


def clipped(rng):
    """Dips whose last tenth to third is lost, since they overload an input."""
    return _amid(line_free.walk, size=0.01)(rng)


def weak_field(rng):
    """Two or three touching dips either side of D, with little baseline beside them."""
    fwhm_mhz, depth = rng.uniform(5, 9), between(rng, 6, 40)
    gaps_mhz = rng.uniform(0.9, 1.3, rng.choice([2, 2, 3])) * fwhm_mhz
    gaps_mhz[0] *= rng.choice([0.5, 0.5, 3])
    splits_mhz = np.cumsum(gaps_mhz)
    centres_mhz = rng.normal(2870, 1) + np.r_[-splits_mhz[::-1], splits_mhz]
    freq_mhz = _sweep(rng, np.ptp(centres_mhz) + rng.uniform(4, 10) * fwhm_mhz, fwhm_mhz, (5, 25))
    depths, share = depth * rng.uniform(1, 1.5, len(splits_mhz)), rng.uniform(0.3, 1)
    lines = [resonance(freq_mhz, centre, fwhm_mhz, share) for centre in centres_mhz]
    depths = np.r_[depths[::-1], depths] * rng.normal(1, 0.1, len(lines))
    return freq_mhz, depths @ lines, centres_mhz, fwhm_mhz


def struck(rng):
    """A spike on one of the lines."""
    fwhm_mhz, depth = rng.uniform(4, 14), between(rng, 10, 80)
    centres_mhz, span_mhz = _spread(rng, rng.choice([1, 2, 4]), fwhm_mhz)
    freq_mhz = _sweep(rng, span_mhz, fwhm_mhz)
    signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, depth)
    struck_mhz = rng.choice(centres_mhz) + rng.uniform(-0.5, 0.5) * fwhm_mhz
    signal[np.searchsorted(freq_mhz, struck_mhz)] += (
        rng.choice([-1, 1]) * rng.uniform(0.3, 2) * depth
    )
    return freq_mhz, signal, centres_mhz, fwhm_mhz


def twin_peaks(rng):
    """Two close peaks in a lock-in's R, with chopped microwaves: like one modulated line's R."""
    fwhm_mhz = rng.uniform(3, 10)
    centres_mhz = 2870 + rng.uniform(0.5, 1.2) * fwhm_mhz * np.array([-1, 1])
    freq_mhz = _sweep(rng, rng.uniform(6, 14) * fwhm_mhz, fwhm_mhz)
    signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, between(rng, 6, 50), kind="peaks")
    return freq_mhz, signal, centres_mhz, fwhm_mhz


def lagging(rng):
    """Dips in a sweep that `awkward_case` passes, with its noise, through a lock-in's filter."""
    fwhm_mhz = rng.uniform(4, 14)
    centres_mhz, span_mhz = _spread(rng, rng.choice([1, 2, 4]), fwhm_mhz)
    freq_mhz = _sweep(rng, span_mhz, fwhm_mhz, (12, 30))
    signal = _dips(rng, freq_mhz, centres_mhz, fwhm_mhz, between(rng, 10, 80))
    return freq_mhz, signal, centres_mhz, fwhm_mhz


AWKWARD = {
    "curved": _amid(_curve, size=3),
    "drifting": _amid(line_free.walk, line_free.flicker, size=0.7),
    "settling": _amid(line_free.settling, size=3),
    "stepped": _amid(line_free.steps, size=1.5),
    "spiked": _amid(line_free.spikes, size=5),
} | {
    maker.__name__: maker
    for maker in (filling, weak, shoulder, zero_field, misshapen, uneven, coarse)
}
AWKWARD |= {maker.__name__: maker for maker in (cluster, filtered, magnitude, sidebands, clipped)}
AWKWARD |= {maker.__name__: maker for maker in (weak_field, struck, twin_peaks, lagging)}


def awkward_case(kind, seed):
    """A spectrum of this kind, with noise, on a level well above its dips."""
    rng = np.random.default_rng([list(AWKWARD).index(kind), seed])
    freq_mhz, signal, centres_mhz, fwhm_mhz = AWKWARD[kind](rng)
    depth = np.ptp(signal)
    signal = signal + rng.normal(size=len(signal))
    if kind == "clipped":
        signal = np.maximum(signal, rng.uniform(0.65, 0.9) * signal.min())
    if kind == "lagging":
        memory, way = np.exp(-1 / between(rng, 0.5, 2.5)), rng.choice([1, -1])
        signal = lfilter([1 - memory], [1, -memory], signal[::way], zi=[memory * signal[::way][0]])
        signal = signal[0][::way]
    if kind in ("magnitude", "twin_peaks"):
        signal = np.hypot(signal, rng.normal(size=len(signal)))
    else:
        signal += depth * between(rng, 5, 200)
    return Case(freq_mhz, signal, np.array(centres_mhz), fwhm_mhz, "dips", "none", depth)


def is_right(fit, case):
    """Whether a fit has the case's lines and no others, each within a quarter of a width or 4σ."""
    if len(fit.centres_mhz) != len(case.centres_mhz):
        return False
    slack_mhz = np.maximum(case.fwhm_mhz / 4, 4 * fit.centre_errors_mhz)
    return bool(np.all(np.abs(fit.centres_mhz - case.centres_mhz) < slack_mhz))
