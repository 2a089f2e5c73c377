"""Spectra from a second generator, which shares no code or habit with `diamonds.py`.

The nitrogen's nucleus is in the Hamiltonian, strain comes from one stress tensor, and each
transition is driven by its matrix element. Lines have wings that spinsky's shape has not.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

GAMMA = 28.0249
BONDS = np.array([[-1, -1, -1], [-1, 1, 1], [1, -1, 1], [1, 1, -1]]) / np.sqrt(3)
# The spin, the couplings along and across the axis, and the quadrupole splitting, in MHz.
NUCLEI = {"14N": (1, -2.16, -2.7, -4.95), "15N": (0.5, 3.03, 3.65, 0)}
SCENES = ("usual", "weak", "strong", "[111]", "[100]", "zero", "one axis")


class Sweep(NamedTuple):
    freq_mhz: np.ndarray
    signal: np.ndarray
    field_mt: np.ndarray
    lines_mhz: np.ndarray  # (axis, 2)
    hwhm_mhz: float
    depth_to_noise: float


def spin_matrices(spin):
    m = np.arange(spin, -spin - 1, -1)
    up = np.diag(np.sqrt(spin * (spin + 1) - m[1:] * (m[1:] + 1)), 1)
    return np.array([(up + up.T) / 2, (up - up.T) / 2j, np.diag(m)])


SPIN = spin_matrices(1)


def unit(vector):
    return vector / np.linalg.norm(vector)


def electron_hamiltonian(bond, field_mt, d_mhz, stress_gpa):
    """In the bond's frame, which is returned too. The stress couplings are Barson's, in MHz/GPa."""
    signs = np.sign(bond) * np.sign(bond).prod()
    x = unit(signs * (-1, -1, 2))
    frame = np.array([x, np.cross(unit(signs), x), unit(signs)])
    (xx, xy, zx), (_, yy, yz), (_, _, zz) = stress_gpa * np.outer(signs, signs)
    along = 4.86 * (xx + yy + zz) - 7.4 * (xy + yz + zx)
    even = -2.3 * (2 * zz - xx - yy) + 3.5 * (2 * xy - yz - zx)
    odd = np.sqrt(3) * (-2.3 * (xx - yy) + 3.5 * (yz - zx))
    sx, sy, sz = SPIN
    zeeman = GAMMA * np.tensordot(frame @ field_mt, SPIN, 1)
    strain = even * (sy @ sy - sx @ sx) + odd * (sx @ sy + sy @ sx)
    return (d_mhz + along) * sz @ sz + strain + zeeman, frame


def transitions(hamiltonian, drive, nucleus):
    """Frequencies, squared matrix elements and populations, from each bright state to each dark."""
    spin, along, across, quadrupole = nucleus
    nuclear, count = spin_matrices(spin), int(2 * spin + 1)
    whole = np.kron(hamiltonian, np.eye(count)) + quadrupole * np.kron(np.eye(3), nuclear[2] ** 2)
    whole += sum(map(np.kron, SPIN * np.reshape([across, across, along], (3, 1, 1)), nuclear))
    levels, states = np.linalg.eigh(whole)
    coupling = np.kron(np.tensordot(drive, SPIN, 1), np.eye(count))
    elements = np.abs(states[:, count:].conj().T @ coupling @ states[:, :count]) ** 2
    brightness = np.sum(np.abs(states[count : 2 * count]) ** 2, axis=0)
    populations = (brightness[:count] - brightness[count:, None]).clip(0) / count
    return (levels[count:, None] - levels[:count]).ravel(), elements.ravel(), populations.ravel()


def field_of(rng, scene):
    anywhere, size_mt = unit(rng.normal(size=3)), rng.uniform(3, 15)
    if scene in ("[111]", "[100]"):
        askew = Rotation.from_rotvec(rng.choice([0, 0.5, 3]) * anywhere, degrees=True)
        return size_mt * askew.apply(BONDS[0] if scene == "[111]" else (1, 0, 0))
    sizes_mt = {"weak": 0.3 * 10 ** rng.random(), "strong": rng.uniform(15, 100), "zero": 0}
    return sizes_mt.get(scene, size_mt) * anywhere


def flicker(rng, points):
    orders = np.arange(1, points + 1)
    phases = np.exp(2j * np.pi * rng.random(points))
    noise = np.fft.irfft(np.r_[0, phases * rng.rayleigh(size=points) / np.sqrt(orders)])[:points]
    return noise / noise.std()


def stressed_sweep(scene, seed):
    """One of SCENES, with 1.5 to 5 points to a full width and a depth of 10 to 200 σ."""
    rng = np.random.default_rng([SCENES.index(scene), seed])
    field_mt = field_of(rng, scene)
    d_mhz = rng.choice([2870, 2870, 2870, 2877.4, 2858]) + rng.normal(0, 0.5)
    stress_gpa = rng.normal(0, 0.002 * 15 ** rng.random(), (3, 3))
    stress_gpa = (stress_gpa + stress_gpa.T) / np.sqrt(2)
    drive = unit(rng.normal(size=3) + 1j * rng.uniform(0, 0.6) * rng.normal(size=3))
    light, nucleus = unit(rng.normal(size=3)), NUCLEI[rng.choice(["14N", "14N", "15N"])]
    size_mhz = GAMMA * np.linalg.norm(field_mt)
    natural_mhz = np.clip(size_mhz / 100, 0.3, 4) * rng.uniform(0.7, 2)
    power, wings = rng.uniform(1, 8), rng.choice([0.8, 1, 1.5, 4])
    antenna = rng.normal(2870, 50), rng.uniform(1, 3) * max(size_mhz, 150)

    axes = [electron_hamiltonian(bond, field_mt, d_mhz, stress_gpa) for bond in BONDS]
    lines_mhz = np.array([np.diff(np.linalg.eigvalsh(each)).cumsum() for each, _ in axes])
    hwhm_mhz = natural_mhz * np.sqrt(1 + power / 3)
    margin_mhz = rng.uniform(5, 20, 2) * hwhm_mhz + 5
    low, high = max(lines_mhz.min() - margin_mhz[0], 50), lines_mhz.max() + margin_mhz[1]
    points = int(np.clip((high - low) / hwhm_mhz * rng.uniform(0.75, 2.5), 60, 1500))
    steps = rng.uniform(0.3, 1.7, points) if rng.random() < 0.3 else np.ones(points)
    freq_mhz = low + (high - low) * steps.cumsum() / steps.sum()

    dips = np.zeros(points)
    for hamiltonian, frame in axes[: 1 if scene == "one axis" else 4]:
        at_mhz, elements, populations = transitions(hamiltonian, frame @ drive, nucleus)
        saturation = power * elements / (1 + ((at_mhz - antenna[0]) / antenna[1]) ** 2)
        distance = (freq_mhz[:, None] - at_mhz) / (natural_mhz * np.sqrt(1 + saturation))
        shapes = (1 + (2 ** (1 / wings) - 1) * distance**2) ** -wings
        excited = 1 + (light @ frame[2]) ** 2
        dips += excited * shapes @ (populations * saturation / (1 + saturation))
    ratio = 10 * 20 ** rng.random()
    depth = np.median(np.interp(lines_mhz[: 1 if scene == "one axis" else 4], freq_mhz, dips))
    noise = rng.normal(size=points) + rng.choice([0, 0.5, 1.5]) * flicker(rng, points)
    settling = rng.uniform(-0.4, 0.4) * np.exp(-np.linspace(0, rng.uniform(0.5, 6), points))
    signal = 1e5 * (1 + 0.015 * (noise / ratio + settling - dips / depth))
    if rng.random() < 0.3:
        signal[rng.integers(points)] += 1500 * rng.normal(0, 1.5)
    return Sweep(freq_mhz, signal, field_mt, lines_mhz, hwhm_mhz, ratio)
