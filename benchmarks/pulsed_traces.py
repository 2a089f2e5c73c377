"""Simulated pulsed traces that share no formula with the fits: sums over spins, and shot noise."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

LINES_MHZ = {14: (-2.16, 0.0, 2.16), 15: (-1.515, 1.515), 0: (0.0,)}
QUANTILES = (np.arange(41) + 0.5) / 41
NORMAL = stats.norm.ppf(QUANTILES)


class Trace(NamedTuple):
    x: np.ndarray
    signal: np.ndarray
    truth: float


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def counted(rng, flipped, clarity):
    """Photons over a reference's. `clarity` is the full contrast over one point's noise."""
    contrast = rng.uniform(0.03, 0.3)
    photons = (clarity / contrast) ** 2
    return rng.poisson(photons * (1 - contrast * flipped)) / photons


def turned(drive_mhz, detuning_mhz, time_us):
    """The elements a and b of a square pulse's propagator [[a, b], [b, a*]]."""
    rate = np.hypot(drive_mhz, detuning_mhz)
    angle = np.pi * rate * time_us
    sine = np.sin(angle) / rate
    return np.cos(angle) - 1j * detuning_mhz * sine, -1j * drive_mhz * sine


def rabi(rng, periods=None, points_per_period=None):
    """A drive that varies from shot to shot, on spins that relax, behind a switch that is late."""
    period_ns = log_uniform(rng, 25, 1500)
    periods = periods or log_uniform(rng, 1.6, 10)
    points = points_per_period and int(points_per_period * periods) + 1
    time_ns = np.linspace(
        0, periods * period_ns, points or int(rng.integers(max(40, 6 * periods), 150))
    )
    driven_us = np.maximum(time_ns - rng.uniform(0, min(10, period_ns / 8)), 0)[:, None] / 1e3
    drives_mhz = 1e3 / period_ns * (1 + rng.uniform(0, 0.25) / periods * NORMAL)
    flipped = np.mean(np.abs(turned(drives_mhz, 0.0, driven_us)[1]) ** 2, axis=1)
    relaxed = np.exp(-rng.uniform(0, 1.5) * driven_us[:, 0] / driven_us.max())
    flipped = 0.5 + (flipped - 0.5) * relaxed
    return Trace(time_ns, counted(rng, flipped, log_uniform(rng, 10, 60)), period_ns)


def hyperfine_rabi(rng, nitrogen, detuning=0.0):
    """The mean over the nitrogen's lines. The truth is the Rabi frequency of their centre."""
    drive_mhz = log_uniform(rng, 2.5, 30)
    time_us = np.linspace(0, log_uniform(rng, 2, 8) / drive_mhz, int(rng.integers(60, 120)))
    lines_mhz = detuning * drive_mhz + np.array(LINES_MHZ[nitrogen])
    flips = np.abs(turned(drive_mhz, lines_mhz, np.maximum(time_us - 0.003, 0)[:, None])[1]) ** 2
    relaxed = np.exp(-rng.uniform(0, 1) * time_us / time_us[-1])
    level = np.mean(0.5 * drive_mhz**2 / (drive_mhz**2 + lines_mhz**2))
    signal = counted(rng, level + (flips.mean(axis=1) - level) * relaxed, log_uniform(rng, 15, 80))
    return Trace(1e3 * time_us, signal, np.hypot(drive_mhz, lines_mhz.mean()))


def ramsey_flipped(tau_us, detuning_mhz, t2_star_us, nitrogen, pulse_us, lorentzian=False):
    """Two real π/2 pulses, on spins spread over the hyperfine lines and a static field."""
    spread = np.zeros(1) if lorentzian else NORMAL * np.sqrt(2) / (2 * np.pi * t2_star_us)
    offsets_mhz = (detuning_mhz + np.add.outer(LINES_MHZ[nitrogen], spread)).ravel()
    a, b = turned(0.25 / pulse_us, offsets_mhz, pulse_us)
    tau_us = np.asarray(tau_us)[..., None]
    # Beyond three T2* so few spins would rephase, as a real spread does not.
    left = np.exp(-tau_us / t2_star_us) if lorentzian else tau_us < 3 * t2_star_us
    fringe = np.real(a**2 * np.exp(-2j * np.pi * offsets_mhz * tau_us)) * left
    return np.mean(2 * np.abs(b) ** 2 * (np.abs(a) ** 2 + fringe), axis=-1)


def ramsey(rng):
    detuning_mhz, t2_star_us = rng.uniform(2.5, 10), log_uniform(rng, 0.6, 5)
    longest_us = rng.uniform(1.2, 2.5) * min(t2_star_us, 2.5)
    points = max(int(rng.uniform(3, 6) * (detuning_mhz + 2.2) * longest_us), 80)
    tau_us = np.linspace(0, longest_us, points)
    spin = detuning_mhz, t2_star_us, rng.choice([14, 14, 15, 0]), rng.uniform(0.005, 0.015)
    flipped = ramsey_flipped(tau_us, *spin, lorentzian=rng.random() < 0.4)
    return Trace(1e3 * tau_us, counted(rng, flipped, log_uniform(rng, 15, 60)), detuning_mhz)


def weak_ramsey(rng):
    """Pulses of 0.5 to 3 MHz, which drive the hyperfine lines unequally, at any detuning."""
    detuning_mhz, tau_us = rng.uniform(0, 7), np.linspace(0, 4, 120)
    spin = detuning_mhz, rng.uniform(1.5, 4), rng.choice([14, 15]), 0.25 / log_uniform(rng, 0.5, 3)
    signal = counted(rng, ramsey_flipped(tau_us, *spin), log_uniform(rng, 15, 100))
    return Trace(1e3 * tau_us, signal, detuning_mhz)


def decay(rng, clarities=(15, 80)):
    """The stretched exponential is the definition of T, so only the noise and axes are its own."""
    time_us, exponent = log_uniform(rng, 1, 5000), rng.choice([0.7, 1, 1, 1.5, 2, 3])
    longest_us, points = time_us * rng.uniform(3, 6) ** (1 / exponent), int(rng.integers(25, 80))
    spaced = np.geomspace if exponent <= 1 and rng.random() < 0.6 else np.linspace
    delays_us = spaced(longest_us / 500, longest_us, points)
    left = stats.weibull_min.sf(delays_us, exponent, scale=time_us)
    return Trace(delays_us, counted(rng, 1 - left, log_uniform(rng, *clarities)), time_us)


def echo(rng):
    """The product over 300 ¹³C nuclei of each one's exact modulation."""
    larmor_mhz, t2_us = 0.010708 * rng.uniform(4, 10), rng.uniform(150, 400)
    time_us = np.linspace(0, 1.6 * t2_us, int(8 * 0.8 * t2_us * larmor_mhz) + 40)
    along, across = rng.normal(0, 1, (2, 300, 1)) * larmor_mhz * np.array([[[2e-3]], [[0.06]]])
    shifted = np.hypot(larmor_mhz + along, across)
    dips = np.sin(np.pi * larmor_mhz * time_us / 2) * np.sin(np.pi * shifted * time_us / 2)
    left = np.prod(1 - 2 * (across / shifted * dips) ** 2, axis=0) * np.exp(
        -((time_us / t2_us) ** 3)
    )
    return Trace(time_us, counted(rng, 1 - left, log_uniform(rng, 15, 60)), t2_us)


def xy8(rng):
    """A field of random phase, filtered by the sequence's switching function."""
    spacing_ns, pulses = log_uniform(rng, 100, 1000), 8 * int(rng.integers(2, 9))
    half = rng.uniform(4, 8) / pulses
    x_ns = spacing_ns * (
        1 + half * (np.linspace(-1, 1, int(rng.integers(60, 160))) + rng.uniform(-0.3, 0.3))
    )

    def filtered(x_ns):
        edges = (
            np.concatenate([[0], np.arange(pulses) + 0.5, [pulses]]) * x_ns[:, None] / spacing_ns
        )
        return np.abs(np.diff(np.exp(1j * np.pi * edges)) @ (-1.0) ** np.arange(pulses + 1))

    near_ns = spacing_ns * np.linspace(1, 1.02, 400)
    left = np.exp(
        -rng.uniform(0.5, 2) * (filtered(x_ns) / (2 * pulses)) ** 2 - 0.2 * x_ns / spacing_ns
    )
    return Trace(
        x_ns, counted(rng, 1 - left, log_uniform(rng, 25, 80)), near_ns[filtered(near_ns).argmax()]
    )


def impostor(rng, kind):
    """A trace with no spin in it."""
    x = np.linspace(0, 1, int(rng.integers(25, 150)))
    shape = {
        "noise": lambda: 0 * x,
        "slope": lambda: x,
        "bend": lambda: np.polyval(rng.normal(size=4), 2 * x - 1),
        "step": lambda: x > rng.uniform(0.1, 0.9),
        "steps": lambda: (x[:, None] > rng.uniform(0.1, 0.9, 3)) @ rng.normal(size=3),
        "walk": lambda: np.cumsum(rng.normal(size=x.size)),
        "spike": lambda: x == rng.choice(x),
    }[kind]()
    shape = shape / (np.ptp(shape * 1.0) or 1) * rng.choice([-1, 1])
    return 1000 * x, 1 + 0.1 * (shape + rng.normal(size=x.size) / log_uniform(rng, 3, 100))


def arrivals(rng, bin_ns):
    """The photons a shot from m=0 and from m=±1, by rate equations, behind a slow modulator."""
    pump, to_singlet = log_uniform(rng, 4, 40), (7.9, 53.0)
    rates = np.zeros((5, 5))  # ground 0 and ±1, excited 0 and ±1, singlet; per µs
    rates[0, 2] = rates[1, 3] = 66
    rates[4, 2:4], rates[:2, 4] = to_singlet, (3.0, 2.0)
    time_ns = np.arange(0, 4000, 2.0)
    delay_ns, rise_ns = rng.uniform(100, 900), rng.uniform(2, 40)
    light = np.round(stats.norm.cdf(time_ns, delay_ns, rise_ns / 2.56), 2)
    steps = {}
    for level in np.unique(light):
        rates[2, 0] = rates[3, 1] = pump * level
        steps[level] = linalg.expm((rates - np.diag(rates.sum(axis=0))) * 2e-3)
    state, emitted = np.eye(5)[:, :2], []
    for level in light:
        state = steps[level] @ state
        emitted.append(state[2:4].sum(axis=0))
    emitted = np.array(emitted) / np.max(emitted)
    photons = (emitted + rng.uniform(0, 0.3) * light[:, None] + 0.005) * 1e-4
    merged = int(bin_ns / 2)
    return time_ns[::merged], *photons.reshape(-1, merged, 2).sum(axis=1).T
