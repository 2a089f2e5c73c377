"""What the OPM's sensor asks of the instrument that modulates the cell and reads its light."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...models.opm import lockin
from .feedback import Feedback

Columns = dict[str, Any]

USUAL_OUTPUT_RATE_HZ = 250
WAVEFORM_S = 0.25  # Long enough for USB to keep the output fed.
_FEWEST_WAVEFORM_ROWS = 24  # Room for ten tones.
_MOST_TONES = 48
_PROBE_RMS_WIDTHS = 0.015  # Small enough for the sensor to stay linear.


@dataclass(frozen=True)
class Modulation:
    """A sine along y. Tones of `tone_nt` each can be added to probe the response."""

    peak_nt: float
    freq_hz: float
    tone_nt: float = 0.0
    #: The tones' frequencies. They are played as multiples of the first, or of a part of it.
    tones_hz: tuple[float, ...] = ()
    #: The lock-in gives rows quickly enough for signals up to this frequency, if it can.
    top_hz: float = 0.0
    #: In a sweep, each point is the mean over this long, or else one output of the lock-in.
    dwell_s: float = 0.0
    #: For a readout that is not live: how long a record to capture at a time,
    record_s: float = 1.0
    #: the least rate at which to capture it,
    rate_hz: float = 0.0
    #: or how far either way to step the y coil, in place of tones.
    step_nt: float = 0.0
    #: About how long the atoms lag behind such a step.
    lag_s: float = 0.0

    @property
    def cycles_per_row(self) -> int:
        """How many cycles make one output of the lock-in."""
        usual = math.ceil(self.freq_hz / USUAL_OUTPUT_RATE_HZ)
        return min(usual, max(int(self.freq_hz / (3 * self.top_hz)), 1)) if self.top_hz else usual

    def probed(self, hwhm_nt: float) -> Self:
        """With evenly spaced tones across all that the lock-in passes, for a line of this width."""
        if not self.freq_hz > 0:
            return self
        rate_hz, rms_nt = self.freq_hz / self.cycles_per_row, _PROBE_RMS_WIDTHS * hwhm_nt
        rows = max(int(WAVEFORM_S * rate_hz) + 1, _FEWEST_WAVEFORM_ROWS)
        top = int(lockin.TOP_SHARE * rows) + 1
        cycles = np.linspace(1, top, min(top, _MOST_TONES)).round()
        tones_hz = tuple((cycles * rate_hz / rows).tolist())
        return replace(self, tone_nt=rms_nt * (2 / len(cycles)) ** 0.5, tones_hz=tones_hz)


NO_MODULATION = Modulation(peak_nt=0.0, freq_hz=250.0)


@dataclass(frozen=True)
class Block:
    """About a second of rows, each timed at the middle of the lock-in's filter.

    `columns` has the lock-in's outputs, those of a second photodiode as `second_x_volts` and so on,
    `probe_nt` while tones are played, and `coil_nt` under feedback.
    """

    columns: Columns
    time_s: np.ndarray
    rate_hz: float
    modulation: Modulation
    #: Whether rows were missed before it, as they are before the first.
    follows_break: bool
    #: How a lock-in amplifier filtered the rows.
    filters: dict[str, float] = field(default_factory=dict)
    #: The first photodiode at the full rate, as (cycle, sample); empty under feedback.
    samples: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    #: The phasor of the tones at the first of those samples.
    first_tone_nt: complex = 0j


class Readout:
    """A DAQ with a lock-in in software, or a lock-in amplifier."""

    #: Whether it gives rows as they come and can play tones, as feedback and
    #: `frequency_response` need. If not, it captures a record whole, and steps the y coil.
    is_live = False
    #: The least and the greatest modulation that it can play.
    range_nt: tuple[float, ...] = (0.0, math.inf)
    #: The modulation as it was rounded, once started.
    played: Modulation

    @property
    def holds_rows(self) -> bool:
        """Whether a capture still has rows to hand over. They outlast a pause."""
        return False

    def check_record(self, duration_s: float, top_hz: float | None) -> None:
        """Raise ValueError if it cannot give such a record unbroken."""

    def for_record(self, modulation: Modulation, duration_s: float) -> Modulation:
        """The nearest modulation that leaves no line of its own in such a record of field."""
        return modulation

    def start(self, modulation: Modulation) -> None:
        """Modulate, having been stopped."""
        raise NotImplementedError

    def stop(self) -> None:
        """End any modulation, even one that was left by a crash."""
        raise NotImplementedError

    def forget(self) -> None:
        """Drop any rows that it holds."""

    def point(self) -> Columns:
        """One row, all of it measured after this call."""
        raise NotImplementedError

    def next_block(self, feedback: Feedback | None) -> Block:
        """The rows that follow those of the last block."""
        raise NotImplementedError
