"""The paper's multilayer perceptron."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from tqdm.auto import trange

from ...nv.field_range import FieldRange
from ..inputs import checked_grid, checked_spectra, interpolate, require_cover, standardise
from ..layers import FIELD_FROM_CENTRES
from ..reader import Reader
from ..runtime import as_tensor, best_device, repeatable
from .spectra import PAPER_RANGE, LabelledSpectra


@dataclass(frozen=True)
class Hyperparameters:
    """What the paper searches for. As there, ``layers`` counts the output layer too."""

    layers: int = 4
    width: int = 400
    learning_rate: float = 1e-3
    batch_size: int = 32
    dropout: float = 0.0
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        if not (1 <= self.layers <= 1000 and self.width >= 1 and self.batch_size >= 1):
            raise ValueError(f"sizes must be positive, with at most 1000 layers: {self}")


class Perceptron(nn.Module):
    """ReLU layers and a sigmoid output; the training set's range is 0 to 1 at both ends."""

    signal_range: Tensor
    centre_range_mhz: Tensor

    def __init__(self, points: int, chosen: Hyperparameters) -> None:
        super().__init__()
        self.register_buffer("signal_range", torch.zeros(2))
        self.register_buffer("centre_range_mhz", torch.zeros(2))
        widths = [points] + [chosen.width] * (chosen.layers - 1)
        self.stack = nn.Sequential()
        for sizes in pairwise(widths):
            self.stack += nn.Sequential(nn.Linear(*sizes), nn.ReLU(), nn.Dropout(chosen.dropout))
        self.stack += nn.Sequential(nn.Linear(widths[-1], 8), nn.Sigmoid())

    def forward(self, spectra: Tensor) -> Tensor:
        low, high = self.signal_range
        first_mhz, last_mhz = self.centre_range_mhz
        return first_mhz + (last_mhz - first_mhz) * self.stack((spectra - low) / (high - low))

    @torch.inference_mode()
    def read(self, spectra: np.ndarray) -> np.ndarray:
        """The sorted centres of standardised spectra."""
        centres_mhz = self.eval()(as_tensor(spectra, self.signal_range.device))
        return np.sort(centres_mhz.cpu().numpy().astype(float))


@dataclass(frozen=True, eq=False, repr=False)
class PaperNetwork(Reader[Perceptron]):
    """Made by ``train_paper_network``. It gives centres only: no errors and no flags."""

    KIND: ClassVar[str] = "paper-mlp"

    hyperparameters: Hyperparameters
    validation_mae_mhz: tuple[float, ...]  # After each epoch; the best epoch's weights are kept.

    def predict(self, spectra: ArrayLike, freq_mhz: ArrayLike | None = None) -> np.ndarray:
        """The sorted centres ``(n, 8)`` in MHz of spectra ``(n, frequency)``, with no checks."""
        return self.layers.read(standardise(self._on_grid(spectra, freq_mhz), self.freq_mhz))

    def predict_interpolated(self, spectra: ArrayLike, freq_mhz: ArrayLike) -> np.ndarray:
        """As ``predict``, for a sweep over the same span however coarse, at a cost in accuracy."""
        freq = checked_grid(freq_mhz)
        # Subsampling drops up to one step at either end.
        step_mhz = np.ptp(freq) / (len(freq) - 1)
        ends_mhz = freq.min() - step_mhz, freq.max() + step_mhz
        require_cover(np.append(freq, ends_mhz), self.freq_mhz, 2 * step_mhz)
        return self.predict(interpolate(checked_spectra(spectra, freq), freq, self.freq_mhz))

    @classmethod
    def untrained(cls, freq_mhz: np.ndarray, field_range: FieldRange, kept: dict[str, Any]) -> Self:
        """One with the settings that a file has kept, to put its weights in."""
        chosen, history = Hyperparameters(**kept["hyperparameters"]), kept["validation_mae_mhz"]
        return cls(freq_mhz, field_range, Perceptron(len(freq_mhz), chosen), chosen, tuple(history))

    def _settings(self) -> dict[str, Any]:
        chosen = asdict(self.hyperparameters)
        return {"hyperparameters": chosen, "validation_mae_mhz": self.validation_mae_mhz}

    def _first_guess(self, signal: np.ndarray) -> tuple[np.ndarray, str]:
        return self.predict(signal)[0] @ FIELD_FROM_CENTRES, ""


def predict_hybrid(
    networks: Sequence[PaperNetwork], spectra: ArrayLike, freq_mhz: ArrayLike
) -> np.ndarray:
    """The paper's hybrid: interpolate to the nearest size that has a network, and use that one."""
    nearest = min(networks, key=lambda network: abs(len(network.freq_mhz) - np.size(freq_mhz)))
    return nearest.predict_interpolated(spectra, freq_mhz)


def train_paper_network(
    training: LabelledSpectra,
    validation: LabelledSpectra,
    hyperparameters: Hyperparameters | None = None,
    seed: int | None = None,
    *,
    epochs: int = 100,
    field_range: FieldRange = PAPER_RANGE,
    progress: bool = False,
    on_epoch: Callable[[float], object] | None = None,
) -> PaperNetwork:
    """Minimise the mean squared error with Adam, and keep the epoch that validates best.

    ``field_range`` is stored as the range the spectra came from. ``on_epoch`` is given each
    epoch's validation error in MHz.
    """
    if not np.array_equal(training.freq_mhz, validation.freq_mhz):
        raise ValueError("training and validation spectra must be on the same frequencies")
    if min(epochs, len(training), len(validation)) < 1:
        raise ValueError("training needs at least one epoch, and spectra in both sets")
    chosen = hyperparameters or Hyperparameters()
    freq_mhz, device = training.freq_mhz, best_device()
    spectra = as_tensor(standardise(training.spectra, freq_mhz), device)
    centres_mhz = as_tensor(training.centres_mhz, device)
    unseen = standardise(validation.spectra, freq_mhz)
    history: list[float] = []
    with repeatable(np.random.default_rng(seed)):
        best = perceptron = Perceptron(len(freq_mhz), chosen).to(device)
        perceptron.signal_range = torch.stack(spectra.aminmax())
        perceptron.centre_range_mhz = torch.stack(centres_mhz.aminmax())
        adam = torch.optim.Adam(
            perceptron.parameters(),
            chosen.learning_rate,
            weight_decay=chosen.weight_decay,
            fused=True,
        )
        for _ in trange(epochs, desc="training", unit="epoch", disable=not progress):
            perceptron.train()
            for rows in torch.randperm(len(spectra)).split(chosen.batch_size):
                misses_mhz = perceptron(spectra[rows]) - centres_mhz[rows]
                adam.zero_grad()
                (misses_mhz / perceptron.centre_range_mhz.diff()).square().mean().backward()
                adam.step()
            history.append(float(np.abs(perceptron.read(unseen) - validation.centres_mhz).mean()))
            if history[-1] == min(history):
                best = deepcopy(perceptron)
            if on_epoch is not None:
                on_epoch(history[-1])
    return PaperNetwork(freq_mhz, field_range, best, chosen, tuple(history))
