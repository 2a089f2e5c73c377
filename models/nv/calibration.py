"""What a rig's spectra look like, apart from the field."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..drafts import write_atomically
from .hamiltonian import D_MHZ, HYPERFINE_OFFSETS_MHZ, Hyperfine, centres_mhz
from .spectra import sum_of_lines
from .symmetry import sorted_image_mt

FORMAT = "spinsky-nv-calibration"
VERSION = 2
_SINCE_VERSION_2 = ("width_ratios", "strain_mhz", "derivative", "d_error_mhz")


@dataclass(frozen=True)
class Calibration:
    """A rig's line shape, contrasts, D and noise, as learnt by `calibrate`.

    Each spread is the standard deviation to expect between spectra.

    Attributes
    ----------
    contrasts
        The heights of the eight lines from the lowest frequency up, in the signal's unit. Dips are
        negative.
    hwhm_mhz
        The lines' typical half width.
    noise
        The standard deviation of one point, in the signal's unit.
    baseline
        The signal away from the lines.
    lorentz_share
        1 for a Lorentzian line, and 0 for a Gaussian one.
    d_mhz
        The zero-field splitting.
    hyperfine
        "none", "14N" or "15N".
    contrast_spread
        The spread of a contrast, as a fraction of it.
    hwhm_spread
        The spread of the width, as a fraction of it.
    d_spread_mhz
        The spread of D.
    baseline_spread
        The spread of the baseline, in the signal's unit.
    width_ratios
        The lines' half widths over `hwhm_mhz`, in the order of `contrasts`.
    strain_mhz
        What each axis adds to D, from the axis nearest the field to the farthest.
    derivative
        Whether the lines are a lock-in's.
    d_error_mhz
        How well `d_mhz` is known as a reference for temperature; by default `d_spread_mhz`.
    """

    contrasts: tuple[float, ...]
    hwhm_mhz: float
    noise: float
    baseline: float = 0.0
    lorentz_share: float = 1.0
    d_mhz: float = D_MHZ
    hyperfine: Hyperfine = "none"
    contrast_spread: float = 0.15
    hwhm_spread: float = 0.05
    d_spread_mhz: float = 0.3
    baseline_spread: float = 0.0
    width_ratios: tuple[float, ...] = (1.0,) * 8
    strain_mhz: tuple[float, ...] = (0.0,) * 4
    derivative: bool = False
    d_error_mhz: float | None = None

    def __post_init__(self) -> None:
        contrasts = np.asarray(self.contrasts, dtype=float)
        if contrasts.shape != (8,) or not np.isfinite(contrasts).all() or contrasts.sum() == 0:
            raise ValueError(f"contrasts must be eight line heights, not {self.contrasts}")
        ratios, strain = np.asarray(self.width_ratios, float), np.asarray(self.strain_mhz, float)
        if ratios.shape != (8,) or not np.all((ratios > 0) & (ratios < np.inf)):
            raise ValueError(f"width_ratios must be eight positive numbers, not {ratios}")
        if strain.shape != (4,) or not np.isfinite(strain).all():
            raise ValueError(f"strain_mhz must be four finite numbers, not {strain}")
        if not 0 <= (self.d_error_mhz or 0) < np.inf:
            raise ValueError(f"d_error_mhz must be finite and not negative: {self.d_error_mhz}")
        arrays = {"contrasts": contrasts, "width_ratios": ratios, "strain_mhz": strain}
        for name, values in arrays.items():
            object.__setattr__(self, name, tuple(values.tolist()))
        for name in (
            "hwhm_mhz",
            "noise",
            "d_mhz",
            "contrast_spread",
            "hwhm_spread",
            "d_spread_mhz",
        ):
            if not 0 < getattr(self, name) < np.inf:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)}")
        if not (np.isfinite(self.baseline) and 0 <= self.baseline_spread < np.inf):
            raise ValueError("baseline must be finite, and its spread not negative")
        if not 0 <= self.lorentz_share <= 1:
            raise ValueError(f"lorentz_share must be from 0 to 1, not {self.lorentz_share}")
        if self.hyperfine not in HYPERFINE_OFFSETS_MHZ:
            raise ValueError(f"hyperfine must be one of {list(HYPERFINE_OFFSETS_MHZ)}")

    def spectrum(self, freq_mhz: ArrayLike, field_mt: ArrayLike) -> np.ndarray:
        """The spectra that this rig would give without noise.

        Parameters
        ----------
        freq_mhz
            Any frequencies.
        field_mt
            Fields `(..., 3)` in the crystal's frame.

        Returns
        -------
        numpy.ndarray
            The signals, `(..., frequency)`.
        """
        centres = centres_mhz(sorted_image_mt(field_mt), self.d_mhz, self.strain_mhz)
        return self.baseline + self.lines(freq_mhz, centres)

    def lines(self, freq_mhz: ArrayLike, centres_mhz: ArrayLike) -> np.ndarray:
        """This rig's lines, with no baseline.

        Parameters
        ----------
        freq_mhz
            Any frequencies.
        centres_mhz
            The lines' centres `(..., 8)`, in rising order.

        Returns
        -------
        numpy.ndarray
            The signals, `(..., frequency)`.
        """
        widths_mhz = self.hwhm_mhz * np.array(self.width_ratios)
        shape = widths_mhz, self.lorentz_share, self.hyperfine, self.derivative
        return sum_of_lines(freq_mhz, centres_mhz, self.contrasts, *shape)

    def summary(self) -> str:
        """One line, with units."""
        return (
            f"D = {self.d_mhz:.2f} MHz, FWHM {2 * self.hwhm_mhz:.2f} MHz, "
            f"Lorentzian share {self.lorentz_share:.2f}, hyperfine {self.hyperfine}, "
            f"mean contrast {np.mean(self.contrasts):.3g}, noise {self.noise:.2g}"
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values, in the oldest format that holds them, for a start document or a file."""
        values = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}
        if any(getattr(self, name) != getattr(Calibration, name) for name in _SINCE_VERSION_2):
            return {"format": FORMAT, "version": VERSION, **values}
        older = {name: value for name, value in values.items() if name not in _SINCE_VERSION_2}
        return {"format": FORMAT, "version": 1, **older}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The reverse of ``to_dict``.

        Parameters
        ----------
        stored
            What `to_dict` gave.

        Returns
        -------
        Calibration
        """
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise ValueError("this is not a spinsky NV calibration")
        if stored.get("version") not in (1, VERSION):
            raise ValueError(
                f"the calibration has format version {stored.get('version')}, and this spinsky "
                f"reads up to version {VERSION}: upgrade spinsky"
            )
        try:
            return cls(**{k: v for k, v in stored.items() if k not in ("format", "version")})
        except TypeError as error:
            raise ValueError(f"the calibration is damaged: {error}") from error

    def save(self, path: str | Path) -> None:
        """Write a JSON file.

        Parameters
        ----------
        path
            The file to write.
        """
        write_atomically(path, json.dumps(self.to_dict(), indent=2).encode() + b"\n")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a file written by ``save``.

        Parameters
        ----------
        path
            The file to read.

        Returns
        -------
        Calibration
        """
        try:
            return cls.from_dict(json.loads(Path(path).read_bytes()))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
