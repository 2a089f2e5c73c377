"""What a record's numbers mean in volts and nanotesla."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..noise import BAND_HZ

PREFIXES = {"m": 1e-3, "u": 1e-6, "μ": 1e-6, "µ": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}


@dataclass(frozen=True)
class OpmScale:
    """What an oscilloscope's file cannot say. Each is the command-line option of the same name."""

    span_nt: float | None = None
    nt_per_volt: float | None = None
    slope_mv_per_nt: float | None = None
    band_hz: tuple[float, float] = BAND_HZ

    def __post_init__(self) -> None:
        for name in ("span_nt", "nt_per_volt", "slope_mv_per_nt"):
            if (value := getattr(self, name)) is not None and not 0 < abs(value) < inf:
                raise ValueError(f"--{name.replace('_', '-')} must be finite and not zero")


class Channel(NamedTuple):
    """Readings and their `unit`, which is "V" for any voltage and "nT" for any field."""

    values: np.ndarray
    unit: str

    @classmethod
    def converted(cls, values: ArrayLike, unit: str) -> Self:
        """Readings in mV, pT and the like as V or nT, and any others as they are."""
        values, prefix, base = np.asarray(values, dtype=float), unit[:-1].lower(), unit[-1:].upper()
        if base == "V" and (not prefix or prefix in PREFIXES):
            return cls(values * PREFIXES.get(prefix, 1.0), "V")
        if base == "T" and prefix in PREFIXES:
            return cls(values * (PREFIXES[prefix] / 1e-9), "nT")
        return cls(values, unit)


def field_names(labels: Iterable[str], *, with_units: bool = True) -> dict[str, str]:
    """By label, names that can stand in a run: "ch_1_v", or else "ch_1", for "Ch. 1 (V)"."""
    unwanted = r"\W+" if with_units else r"\([^()]*\)$|\W"
    names = {label: "_".join(re.sub(unwanted, " ", label).split()) for label in labels}
    names = {label: name.strip("_").lower() for label, name in names.items()}
    if len({*names.values(), "time", "time_s", "lab_time_s", ""}) == len(names) + 4:
        return names
    return {label: f"channel_{number}_{names[label]}" for number, label in enumerate(names, 1)}
