"""What is known of a field before it is measured."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .hamiltonian import MAX_FIELD_MT

Interval = tuple[float, float]
# A field this far outside a range is not yet held against it.
RANGE_SLACK_MT = 0.1
_LIMITS = {"magnitude_mt": (0, MAX_FIELD_MT), "polar_deg": (0, 180), "azimuth_deg": (-360, 720)}


@dataclass(frozen=True)
class FieldRange:
    """Bounds ``(low, high)`` on a field in the crystal frame; by default of any direction.

    Attributes
    ----------
    magnitude_mt
        The field's size.
    polar_deg
        Its angle from [001].
    azimuth_deg
        Its angle about that, from [100] towards [010].
    """

    magnitude_mt: Interval = (0.0, MAX_FIELD_MT)
    polar_deg: Interval = (0.0, 180.0)
    azimuth_deg: Interval = (0.0, 360.0)

    def __post_init__(self) -> None:
        for name, (least, most) in _LIMITS.items():
            given = getattr(self, name)
            bounds = np.asarray(given, dtype=float)
            if bounds.shape != (2,) or not least <= bounds[0] <= bounds[1] <= most:
                raise ValueError(
                    f"{name} must be (low, high) between {least:g} and {most:g}, not {given}"
                )
            object.__setattr__(self, name, tuple(bounds.tolist()))

    @property
    def is_any_direction(self) -> bool:
        """Whether only the magnitude is bounded."""
        return self == FieldRange(self.magnitude_mt)

    def sample(self, count: int, rng: np.random.Generator | int | None = None) -> np.ndarray:
        """Draw fields, uniform in magnitude and over the allowed directions.

        Parameters
        ----------
        count
            How many to draw.
        rng
            A random generator, or its seed.

        Returns
        -------
        numpy.ndarray
            Fields `(count, 3)` in mT.
        """
        magnitude, cosine, azimuth = np.random.default_rng(rng).random((3, count))
        cosine = np.interp(cosine, (0, 1), np.cos(np.radians(self.polar_deg)))
        return cartesian_mt(
            np.interp(magnitude, (0, 1), self.magnitude_mt),
            np.degrees(np.arccos(cosine)),
            np.interp(azimuth, (0, 1), self.azimuth_deg),
        )

    def distance_mt(self, field_mt: ArrayLike) -> np.ndarray:
        """About how far fields lie outside the range.

        Parameters
        ----------
        field_mt
            Fields `(..., 3)`.

        Returns
        -------
        numpy.ndarray
            Zero for a field inside it.
        """
        magnitude, polar, azimuth = spherical(field_mt)
        low, high = self.azimuth_deg
        turn = np.abs((azimuth - (low + high) / 2 + 180) % 360 - 180)
        around = np.radians(np.maximum(turn - (high - low) / 2, 0)) * np.sin(np.radians(polar))
        down = np.radians(polar - np.clip(polar, *self.polar_deg))
        out = magnitude - np.clip(magnitude, *self.magnitude_mt)
        return np.sqrt(out**2 + magnitude**2 * (down**2 + around**2))

    def contains(self, field_mt: ArrayLike) -> np.ndarray:
        """Whether fields lie in the range, as they are: no symmetry is applied.

        Parameters
        ----------
        field_mt
            Fields `(..., 3)`.

        Returns
        -------
        numpy.ndarray of bool
        """
        return self.distance_mt(field_mt) < 1e-9

    def to_dict(self) -> dict[str, list[float]]:
        """Plain lists, for a start document or a plan argument."""
        return {name: list(bounds) for name, bounds in asdict(self).items()}

    @classmethod
    def from_dict(cls, bounds: dict[str, Any]) -> Self:
        """The reverse of `to_dict`.

        Parameters
        ----------
        bounds
            (low, high) by name. A missing key leaves that coordinate free.

        Returns
        -------
        FieldRange
        """
        if unknown := set(bounds) - set(_LIMITS):
            raise ValueError(f"a field range has {', '.join(_LIMITS)}, not {sorted(unknown)}")
        return cls(**bounds)


def cartesian_mt(
    magnitude_mt: ArrayLike, polar_deg: ArrayLike, azimuth_deg: ArrayLike
) -> np.ndarray:
    """Fields ``(..., 3)`` from their magnitudes and directions."""
    polar, azimuth = np.broadcast_arrays(np.radians(polar_deg), np.radians(azimuth_deg))
    direction = np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)
    return np.asarray(magnitude_mt)[..., None] * np.stack(direction, axis=-1)


def spherical(field_mt: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Magnitude in mT, polar angle and azimuth in degrees, of fields ``(..., 3)``."""
    field = np.asarray(field_mt, dtype=float)
    x, y, z = field[..., 0], field[..., 1], field[..., 2]
    across = np.hypot(x, y)
    return np.hypot(across, z), np.degrees(np.arctan2(across, z)), np.degrees(np.arctan2(y, x))
