"""From the lock-in's rows to field, as they come, with the sensor's response undone."""

from dataclasses import replace

import numpy as np

from . import analysis
from .field_scale import FieldScale
from .health import Columns
from .lockin import FILTER_ORDER, TOP_SHARE
from .sensitivity import Sensitivity
from .transfer import phasors

#: What a record is good to, unless another frequency is asked for or the modulation is too slow.
USUAL_TOP_HZ = 100.0
SECOND = "second_"

# The filter falls from just above the top frequency to nothing, by this much further or by half
# the rate. Reaching for so many cycles of that width either way keeps its ripple to 0.2 %.
_FALL_SHARE, _REACH_CYCLES = 0.5, 3.0
_DESIGN_POINTS = 8192
_LATEST_ROWS = 400  # About a second.


class FieldFilter:
    """Gives each row its field, once `reach` later rows have come. It keeps no more than it needs.

    The field is the change along y since the null, as the sensor sees it plus what the coil took
    up. It has no delay, and is NaN near any row in which the sensor was not as it was calibrated.
    """

    def __init__(
        self, streams: analysis.Streams, sloped: Sensitivity, top_hz: float | None = None
    ) -> None:
        first = analysis.scale_of(streams, sloped)
        self._scales = {"": first}
        if f"{SECOND}x_volts" in streams["response"]:
            second = FieldScale.of(streams["tones"], _of_channel(streams["response"], SECOND))
            reason = second.reason and f"in the second channel, {second.reason}"
            self._scales[SECOND] = replace(second, reason=reason)
        self._tones_hz = streams.get("tones", {}).get("tone_hz", np.empty(0))
        self.rate_hz = first.transfer.rate_hz
        self.top_hz = min(top_hz or USUAL_TOP_HZ, TOP_SHARE * self.rate_hz)
        if first.transfer.amplifier:
            self.top_hz = min(self.top_hz, first.transfer.top_hz)
        #: Why no field can be had, if none can.
        self.reason = next((each.reason for each in self._scales.values() if each.reason), "")
        stop_hz = min((1 + _FALL_SHARE) * self.top_hz, self.rate_hz / 2)
        self.reach = int(_REACH_CYCLES * self.rate_hz / (stop_hz - self.top_hz))
        freq_hz = np.fft.rfftfreq(max(_DESIGN_POINTS, 8 * self.reach), 1 / self.rate_hz)
        fallen = np.interp(freq_hz, [0.9 * self.top_hz + 0.1 * stop_hz, stop_hz], [0, 1])
        passed = np.cos(np.pi / 2 * fallen) ** 2
        self._taps = {
            key: self._taps_for(passed / each.transfer(freq_hz))
            for key, each in self._scales.items()
        }
        # The coil's rows are steps, not samples of a smooth curve.
        stepped = np.sinc(freq_hz / self.rate_hz) * first.coil_lag(freq_hz)
        self._coil_taps = self._taps_for(passed * stepped)
        self._held: dict[str, np.ndarray] = {}

    def feed(self, rows: Columns, follows_break: bool, null_nt: float) -> dict[str, np.ndarray]:
        """The rows that these complete, with `field_nt`, `overrange` and a gradiometer's fields.

        `null_nt` is the field of the y coil from which any `coil_nt` is counted.
        """
        held = {} if follows_break else self._held
        rows = {key: np.concatenate([held.get(key, ()), each]) for key, each in rows.items()}
        self._held = {key: each[-2 * self.reach :] for key, each in rows.items()}
        if len(rows["x_volts"]) <= 2 * self.reach:
            return {}
        taken_up_nt = 0.0
        if "coil_nt" in rows:
            taken_up_nt = np.convolve(null_nt - rows["coil_nt"], self._coil_taps, "valid")
        fields, overrange = {}, False
        for prefix, scale in self._scales.items():
            channel = _of_channel(rows, prefix)
            wrong = scale.witness.objects(channel)
            field_nt = np.convolve(scale.signal_v(channel), self._taps[prefix], "valid")
            beyond = self._near(np.pad(abs(field_nt) > scale.range_nt, self.reach))
            field_nt[self._near(wrong) | beyond] = np.nan
            fields[f"{prefix}field_nt"] = field_nt + taken_up_nt
            # The edges of a step in the light look like a field.
            broken = wrong & ~scale.witness.off_null(channel)
            beside = np.convolve(broken, np.ones(2 * FILTER_ORDER + 1), "same") > 0
            overrange |= self._near(wrong & ~beside) | beyond
        if SECOND in self._scales:
            fields["difference_nt"] = fields["field_nt"] - fields[f"{SECOND}field_nt"]
        middle = {key: each[self.reach : -self.reach] for key, each in rows.items()}
        return {**fields, "overrange": np.asarray(overrange), **middle}

    def common_mode_rejection(self, rows: Columns, record: Columns) -> float:
        """Tones up to `top_hz` in the two channels' mean, over those left in their difference.

        The rows must be others than those that gave the scales. What the channels' gains have
        drifted apart by the last rows of the `record`, as their harmonics show, is left too.
        """
        fields, self._held = self.feed(rows, True, 0.0), {}
        if not fields:
            return np.nan
        signals = [fields["field_nt"] - fields["difference_nt"] / 2, fields["difference_nt"]]
        tones = phasors(signals, self.rate_hz, self._tones_hz[self._tones_hz <= self.top_hz])
        common, left = np.median(abs(tones), axis=1)
        key = "harmonic_volts"
        then, now = (each[key] / each[SECOND + key] for each in (rows, record))
        drift = np.median(now[-_LATEST_ROWS:]) / np.median(then) - 1
        return float(1 / np.hypot(left / common, drift))

    def _taps_for(self, gains: np.ndarray) -> np.ndarray:
        taps = np.roll(np.fft.irfft(gains), self.reach)[: 2 * self.reach + 1]
        return taps + (gains[0].real - taps.sum()) / len(taps)

    def _near(self, marked: np.ndarray) -> np.ndarray:
        return np.convolve(marked, np.ones(2 * self.reach + 1), "valid") > 0


def _of_channel(rows: Columns, prefix: str) -> Columns:
    return {**rows, **{k.removeprefix(prefix): v for k, v in rows.items() if k.startswith(prefix)}}
