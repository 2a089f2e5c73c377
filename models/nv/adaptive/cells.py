"""Every field that a search may end on, as a lattice of small cells."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..belief import lines_and_gradients
from ..field_range import FieldRange
from ..hamiltonian import D_MHZ, GAMMA_MHZ_PER_MT, MAX_FIELD_MT
from ..symmetry import sorted_image_mt

# The chance, before any point is measured, that the field lies outside the stated range.
OUTSIDE_CHANCE = 1e-3
MOST_CELLS_INSIDE = 80_000
MOST_CELLS_OUTSIDE = 30_000
SAMPLES = 400_000
# Gaussians this wide, in lattice spacings, add up to a nearly even prior.
CELL_SIGMA = 0.4
# Unequal offsets keep cell centres off the mirror planes, where lines coincide.
LATTICE_OFFSET = np.array([0.25, 0.5, 0.75])
FEWEST_LINES_SHOWN = 3


class Cells(NamedTuple):
    """Gaussian patches of field, within each of which the lines move linearly.

    ``centres_mhz`` ``(cell, 8)`` rise along each row and assume the nominal D, and
    ``gradients`` ``(cell, 8, 3)`` are their derivatives in MHz per mT.
    """

    field_mt: np.ndarray
    sigma_mt: np.ndarray
    log_prior: np.ndarray
    centres_mhz: np.ndarray
    gradients: np.ndarray


def cells_for(field_range: FieldRange | None, freq_mhz: np.ndarray, hwhm_mhz: float) -> Cells:
    """Fine cells over the range, and unlikely coarse ones over all else that the window shows."""
    # A ladder of spacings lets searches with nearly equal line widths share their cells.
    spacing_mt = 2 ** (np.round(3 * np.log2(0.8 * hwhm_mhz / GAMMA_MHZ_PER_MT)) / 3)
    window_mhz = float(freq_mhz.min()), float(freq_mhz.max())
    return _cells(field_range or FieldRange(), window_mhz, float(spacing_mt))


@lru_cache(maxsize=4)
def _cells(stated: FieldRange, window_mhz: tuple[float, float], spacing_mt: float) -> Cells:
    reach_mt = max(abs(edge - D_MHZ) for edge in window_mhz) / GAMMA_MHZ_PER_MT
    low_mt, high_mt = stated.magnitude_mt
    # Past 1.2 times the window's reach most fields lose a line, and past 2.2 times most lines.
    if low_mt < reach_mt:
        stated = replace(stated, magnitude_mt=(low_mt, min(1.2 * reach_mt, high_mt)))
    anywhere = FieldRange((0, min(2.2 * reach_mt, MAX_FIELD_MT)))
    inside = _lattice(stated, spacing_mt, MOST_CELLS_INSIDE, 1 - OUTSIDE_CHANCE)
    outside = _lattice(anywhere, 1.5 * spacing_mt, MOST_CELLS_OUTSIDE, OUTSIDE_CHANCE)
    shown = (outside.centres_mhz > window_mhz[0]) & (outside.centres_mhz < window_mhz[1])
    kept = shown.sum(axis=1) >= FEWEST_LINES_SHOWN
    parts = ((fine, coarse[kept]) for fine, coarse in zip(inside, outside, strict=True))
    return Cells(*(np.ascontiguousarray(np.concatenate(part), np.float32) for part in parts))


@lru_cache(maxsize=8)
def _lattice(field_range: FieldRange, spacing_mt: float, most: int, chance: float) -> Cells:
    """The cells that the range falls in once folded by symmetry, made coarser until few enough."""
    samples = sorted_image_mt(field_range.sample(SAMPLES, rng=0))
    while True:
        index = np.rint(samples / spacing_mt - LATTICE_OFFSET).clip(0).astype(int).T
        shape = tuple(index.max(axis=1) + 1)
        taken, counts = np.unique(np.ravel_multi_index(index, shape), return_counts=True)
        if len(taken) <= most:
            break
        spacing_mt *= max(len(taken) / most, 1.3) ** (1 / 3)
    field_mt = (np.transpose(np.unravel_index(taken, shape)) + LATTICE_OFFSET) * spacing_mt
    sigma_mt = np.full(len(taken), CELL_SIGMA * spacing_mt)
    log_prior = np.log(chance * counts / SAMPLES)
    lines_mhz, gradients = lines_and_gradients(field_mt, D_MHZ)
    rising = np.arange(len(taken))[:, None], np.argsort(lines_mhz)
    return Cells(field_mt, sigma_mt, log_prior, lines_mhz[rising], gradients[rising])
