"""Train a network for one sweep."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm.auto import trange

from ..annotations import check_seed, checks_arguments
from ..nv.calibration import Calibration
from ..nv.field_range import FieldRange
from .examples import Batch, Examples, Rigs
from .inputs import Bins, checked_grid
from .layers import LineFinder, Reading
from .misfit import misfit
from .network import Network
from .runtime import as_tensor, best_device, repeatable

BATCH, FOREIGN = 448, 64
LEARNING_RATE = 6e-3
WARM_UP = 0.03
MAX_BINS = 4000
HELD_OUT = 4000
# The share of held-out spectra whose misfit is taken to be too great.
FALSE_ALARMS = 0.005
# The default number of steps is about the same work for any sweep. A step costs one unit a bin,
# and FIXED_WORK for the layers whose size does not depend on the sweep.
DEFAULT_WORK, FIXED_WORK = 900_000, 140


@checks_arguments
def train_network(
    freq_mhz: ArrayLike,
    field_range: FieldRange | None = None,
    seed: int | None = None,
    *,
    calibration: Calibration | None = None,
    steps: int | None = None,
    progress: bool = False,
) -> Network:
    """Train a network to read ODMR spectra; it needs no measured data.

    Every step draws fresh spectra from the full Hamiltonian, with random line shapes, contrasts and
    noise.

    Parameters
    ----------
    freq_mhz
        The frequencies of the sweeps that it will read.
    field_range
        The fields to train on; by default all those whose eight lines fall in the sweep.
    seed
        On one machine, it gives the same network every time.
    calibration
        Train on lines and noise near these, and not on random ones.
    steps
        How long to train. The default takes about a minute.
    progress
        Whether to show a progress bar.

    Returns
    -------
    Network
    """
    freq = checked_grid(freq_mhz)
    rigs = Rigs() if calibration is None else Rigs.around(calibration)
    bins = Bins(freq, 0.7 * rigs.typical_hwhm_mhz)
    if not 8 <= len(bins.freq_mhz) <= MAX_BINS:
        raise ValueError(
            f"the sweep from {freq.min():g} to {freq.max():g} MHz covers {len(bins.freq_mhz)} "
            f"steps of {bins.width_mhz:.2g} MHz, and a network needs 8 to {MAX_BINS}: is it in MHz?"
        )
    if calibration is not None:
        low, high = np.divide(rigs.noise, np.sqrt(bins.counts.mean()))
        rigs = replace(rigs, noise=(low, high))
    if steps is None:
        steps = DEFAULT_WORK // (FIXED_WORK + len(bins.freq_mhz))
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    check_seed(seed)
    rng = np.random.default_rng(seed)
    examples = Examples(bins, field_range or FieldRange(), rigs, rng)
    held_out = examples.draw(HELD_OUT)
    with repeatable(rng):
        finder = LineFinder(bins.freq_mhz, _window(bins, rigs))
        finder.set_scales(held_out.centres_mhz, rigs.typical_hwhm_mhz)
        _descend(finder.to(best_device()), examples, steps, progress)
        reading = finder.read(held_out.spectra)
    misfits, _ = misfit(held_out.spectra, bins.freq_mhz, reading, rigs.hyperfine)
    d_reach_mhz = 3 * max(rigs.d_spread_mhz, 1.0)  # Room for the diamond to warm by 40 K.
    return Network(
        freq,
        examples.field_range,
        finder,
        bins,
        rigs.hyperfine,
        misfit_limit=float(np.quantile(misfits, 1 - FALSE_ALARMS)),
        typical_error_mhz=float(np.median(abs(reading.centres_mhz - held_out.centres_mhz).mean(1))),
        d_range_mhz=(rigs.d_mhz - d_reach_mhz, rigs.d_mhz + d_reach_mhz),
    )


def _window(bins: Bins, rigs: Rigs) -> int:
    """An even number of points that reaches three half widths to either side of a line."""
    each_side = 3 * rigs.typical_hwhm_mhz / np.median(np.diff(bins.freq_mhz))
    return 2 * int(np.clip(np.ceil(each_side), 2, 4))


def _descend(finder: LineFinder, examples: Examples, steps: int, progress: bool) -> None:
    adam = torch.optim.Adam(finder.parameters(), betas=(0.9, 0.99), fused=True)
    bar = trange(steps, desc="training", unit="step", disable=not progress)
    for step in bar:
        done = (step + 0.5) / steps
        adam.param_groups[0]["lr"] = LEARNING_RATE * min(done / WARM_UP, 1 - done)
        drawn = examples.draw(BATCH, FOREIGN)
        batch = Batch(*(as_tensor(part, finder.freq_mhz.device) for part in drawn))
        rough_mhz, readings = finder(batch.spectra)
        loss = (rough_mhz - batch.centres_mhz)[:BATCH].abs().mean() / finder.hwhm_mhz
        loss = loss + sum(_loss(reading, batch) for reading in readings)
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(finder.parameters(), 5.0)
        adam.step()
        if step % 100 == 0:
            error_mhz = (readings[-1].centres_mhz - batch.centres_mhz)[:BATCH].abs().median().item()
            bar.set_postfix_str(f"median error {error_mhz:.2f} MHz", refresh=False)


def _loss(reading: Reading[Tensor], truth: Batch[Tensor]) -> Tensor:
    """Foreign spectra teach only one thing: to tell when the lines have not been found."""
    miss_mhz = reading.centres_mhz - truth.centres_mhz
    centres = _surprise(miss_mhz, reading.centre_errors_mhz)
    field = _surprise(reading.field_mt - truth.field_mt, reading.field_errors_mt)
    ratios = torch.cat([reading.hwhm_mhz / truth.hwhm_mhz, reading.noise / truth.noise], dim=1)
    values = centres + 0.3 * field + ratios.log().abs().mean(dim=1)
    lost = (miss_mhz.abs() > 2 * truth.hwhm_mhz).any(dim=1, keepdim=True).float()
    return values[:BATCH].mean() + binary_cross_entropy_with_logits(reading.lost_logit, lost)


def _surprise(miss: Tensor, error: Tensor) -> Tensor:
    """A Laplace likelihood, which rare gross misses do not dominate.

    Its scale is the mean absolute miss, which for a normal distribution is σ √(2/π).
    """
    return (miss.abs() / (error * np.sqrt(2 / np.pi)) + error.log()).mean(dim=1)
