"""The field that an OPM recorded: the whole trace, and a summary that is kept as it grows."""

from dataclasses import dataclass, field
from math import nan
from typing import Annotated, Self

import numpy as np

from .. import stability
from ..formatting import Result
from ..results import Quantity
from .field_scale import steady_floor, unbroken
from .health import Columns
from .noise import BAND_HZ, NoiseFloor, stretches_of

#: The floor in a summary is that of so many rows at the end: over a minute, at the usual rate.
RECENT_ROWS = 2**15
_RECENT_KEYS = ("time_s", "stretch", "field_nt", "difference_nt", "harmonic_volts")


@dataclass(frozen=True, eq=False)
class FieldTrace:
    """Evenly spaced rows, but for a jump in time wherever `stretch` changes. NaN is no value.

    Attributes
    ----------
    time_s
        The time of each row.
    field_nt
        The field.
    stretch
        The number of the unbroken stretch that each row belongs to.
    """

    time_s: np.ndarray
    field_nt: np.ndarray
    stretch: np.ndarray

    @classmethod
    def from_columns(cls, columns: Columns, key: str = "field_nt") -> Self:
        """The trace in a run of `record_field`.

        Parameters
        ----------
        columns
            Its stream `primary`, such as `db[-1].table()`.
        key
            Which field; a gradiometer has `second_field_nt` and `difference_nt` too.

        Returns
        -------
        FieldTrace
        """
        names = "time_s", key, "stretch"
        if missing := [name for name in names if name not in columns]:
            raise ValueError(f"this is no such record of field: it has no {', '.join(missing)}")
        return cls(*(np.asarray(columns[name], float) for name in names))

    @property
    def rate_hz(self) -> float:
        """Rows per second."""
        return float(1 / np.median(np.diff(self.time_s))) if len(self.time_s) > 1 else nan

    @property
    def gaps_s(self) -> np.ndarray:
        """The times `(gap, 2)` between which there is no value, for a break or a fault."""
        time_s, field_nt = (unbroken(each, self.stretch) for each in (self.time_s, self.field_nt))
        edges = np.flatnonzero(np.diff(np.isfinite(field_nt), prepend=True, append=True))
        return time_s[(edges.reshape(-1, 2) - [1, 0]).clip(0, len(time_s) - 1)]

    def noise_spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Frequencies in Hz, and the one-sided density in nT/√Hz."""
        return stability.noise_spectrum(self._stretches_nt(), self.rate_hz)

    def allan_deviation(self) -> tuple[np.ndarray, np.ndarray]:
        """Averaging times in s, and the overlapping Allan deviation in nT."""
        return stability.allan_deviation(self._stretches_nt(), self.rate_hz)

    def noise_floor(self, band_hz: tuple[float, float] = BAND_HZ) -> NoiseFloor:
        """The noise floor of the trace.

        Parameters
        ----------
        band_hz
            The band, which must end below the record's `top_hz`.

        Returns
        -------
        NoiseFloor
        """
        if np.isfinite(self.field_nt).sum() < stability.FEWEST_SAMPLES:
            return NoiseFloor(reason="the record has too few values")
        return steady_floor(unbroken(self.field_nt, self.stretch), self.rate_hz, band_hz)

    def _stretches_nt(self) -> list[np.ndarray]:
        return stretches_of(unbroken(self.field_nt, self.stretch))


@dataclass(frozen=True)
class FieldSummary(Result):
    """A record of field. It is ok if every row has a value; breaks between rows are only counted.

    Attributes
    ----------
    duration_s
        The length of the record.
    rate_hz
        Its rows in each second.
    top_hz
        The highest frequency that it holds.
    mean_nt
        The mean field.
    rms_nt
        The field's rms about that mean.
    peak_to_peak_nt
        From its lowest value to its highest.
    breaks
        How often the time jumps between rows.
    overrange_s
        For how long the field was out of range.
    faulty_s
        For how long the gain or the light was off.
    common_mode_rejection
        How much a gradiometer's difference weakens a uniform field.
    noise
        The noise floor; for a gradiometer, that of its difference.
    """

    duration_s: float = 0.0
    rate_hz: Annotated[float, Quantity("row rate")] = nan
    top_hz: Annotated[float, Quantity("highest frequency")] = nan
    mean_nt: Annotated[float, Quantity("mean field")] = nan
    rms_nt: Annotated[float, Quantity("rms about the mean")] = nan
    peak_to_peak_nt: Annotated[float, Quantity("field, peak to peak")] = nan
    breaks: int = 0
    overrange_s: Annotated[float, Quantity("time out of range")] = 0.0
    faulty_s: Annotated[float, Quantity("time with a fault")] = 0.0
    common_mode_rejection: Annotated[float, Quantity("common-mode rejection")] = nan
    noise: NoiseFloor = field(default_factory=NoiseFloor)
    ok: bool = False
    reason: str = ""

    def summary(self) -> str:
        """One line, with units."""
        parts = [] if self.ok else [f"not ok: {self.reason}"]
        if np.isfinite(self.rms_nt):
            length = f"{self.duration_s:.1f} s of field up to {self.top_hz:.3g} Hz"
            parts.append(f"{length}, {self.rms_nt:.4g} nT rms")
        if self.breaks:
            parts.append(f"{self.breaks} break{'s' * (self.breaks > 1)}")
        if self.noise.ok:
            parts.append(self.noise.summary())
        if np.isfinite(self.common_mode_rejection):
            parts.append(f"common-mode rejection {self.common_mode_rejection:.0f}")
        return "; ".join(parts)


class FieldTally:
    """Sums up a record's rows, in blocks of any size and in constant memory."""

    def __init__(self) -> None:
        self.rows = 0
        self._totals = np.zeros(5)  # Rows known, overrange and wrong; the field, and its square.
        self._least = np.full(3, nan)  # Of the field, its negative, and the times of wrong rows.
        #: The last `RECENT_ROWS` rows.
        self.recent: dict[str, np.ndarray] = {}

    def ingest(self, rows: Columns) -> None:
        """Take in the next rows of `primary`."""
        field_nt, last_nt = rows["field_nt"], rows.get("difference_nt", rows["field_nt"])
        known_nt, wrong = np.nan_to_num(field_nt), ~np.isfinite(last_nt)
        self.rows += len(field_nt)
        terms = np.isfinite(field_nt), rows["overrange"], wrong, known_nt, known_nt**2
        # Row by row, so that rounding does not depend on how the rows were divided into blocks.
        self._totals = np.cumsum(np.c_[self._totals, terms], axis=1)[:, -1]
        ends = field_nt, -field_nt, np.where(wrong, rows["time_s"], nan)
        self._least = np.fmin.reduce(np.c_[self._least, ends], axis=1)
        for key in (key for key in rows if key.endswith(_RECENT_KEYS)):
            earlier = self.recent.get(key, ())
            self.recent[key] = np.r_[earlier, rows[key][-RECENT_ROWS:]][-RECENT_ROWS:]

    def summary(self, rate_hz: float, top_hz: float, band_hz: tuple[float, float]) -> FieldSummary:
        """Of the rows so far, of which there must be some."""
        known, overrange, wrong, *sums = self._totals.tolist()
        mean_nt, mean_square = np.divide(sums, known or nan)
        overrange_s, faulty_s = overrange / rate_hz, (wrong - overrange) / rate_hz
        causes = {"the field was out of range": overrange_s, "the gain or light was off": faulty_s}
        reason = " and ".join(f"{cause} for {s:.3g} s" for cause, s in causes.items() if s)
        noise = NoiseFloor(reason=f"the record is good to only {top_hz:.3g} Hz")
        if band_hz[1] <= top_hz:
            key = "difference_nt" if "difference_nt" in self.recent else "field_nt"
            noise = FieldTrace.from_columns(self.recent, key).noise_floor(band_hz)
        return FieldSummary(
            duration_s=self.rows / rate_hz,
            rate_hz=rate_hz,
            top_hz=top_hz,
            mean_nt=float(mean_nt),
            rms_nt=float(np.sqrt(abs(mean_square - mean_nt**2))),
            peak_to_peak_nt=float(-self._least[:2].sum()),
            breaks=int(self.recent["stretch"][-1]),
            overrange_s=overrange_s,
            faulty_s=faulty_s,
            noise=noise,
            ok=not reason,
            reason=reason and f"{reason}, first at {self._least[2]:.1f} s",
        )
