"""What a full characterisation of the magnetometer found."""

from dataclasses import dataclass, field
from math import nan
from typing import Annotated, Any

from ..formatting import Result
from ..results import Quantity
from .noise import NoiseFloor
from .null import FieldNull
from .slope import Slope


@dataclass(frozen=True)
class Sensitivity(Result):
    """The null, the demodulated line (C1) and the noise (C2). What was not reached is NaN.

    Attributes
    ----------
    noise
        The noise floor.
    line
        The slope of the demodulated line.
    null
        The coils' fields at the null, and the resonance's width.
    modulation_nt
        The peak of the modulation that was used.
    modulation_hz
        Its frequency.
    bandwidth_hz
        Where the sensor's response has fallen by 3 dB. Above about 100 Hz it is that of a like
        sensor of first order, and can be a fifth too high; `frequency_response` measures it.
    """

    noise: NoiseFloor = field(default_factory=NoiseFloor)
    line: Slope = field(default_factory=Slope)
    null: FieldNull = field(default_factory=FieldNull)
    modulation_nt: Annotated[float, Quantity("modulation amplitude")] = nan
    modulation_hz: Annotated[float, Quantity("modulation frequency")] = nan
    bandwidth_hz: Annotated[float, Quantity("rough bandwidth")] = nan
    ok: bool = False
    reason: str = ""

    @property
    def hwhm_nt(self) -> Annotated[float, Quantity(show=False, error="null_hwhm_error_nt")]:
        """The width of the resonance, Γ."""
        return self.null.hwhm_nt

    @property
    def slope_mv_per_nt(
        self,
    ) -> Annotated[float, Quantity(show=False, error="line_slope_error_mv_per_nt")]:
        """The paper's C1."""
        return self.line.slope_mv_per_nt

    @property
    def ft_per_rthz(
        self,
    ) -> Annotated[float, Quantity(show=False, error="noise_error_ft_per_rthz")]:
        """The paper's C2."""
        return self.noise.ft_per_rthz

    def figures(self) -> dict[str, Any]:
        """Its own fields, and those of its parts, by their plain names."""
        return vars(self.null) | vars(self.line) | vars(self.noise) | vars(self)

    def summary(self) -> str:
        """One line, with units."""
        parts = [part.summary() for part in (self.noise, self.line, self.null) if part.ok]
        return "; ".join(parts if self.ok else [f"not ok: {self.reason}", *parts])
