"""The frequency axis that a header's settings describe."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .contents import has_word, unit_of
from .frequency import FREQUENCY_WORDS, MHZ_PER_UNIT, MIN_SPAN_MHZ, inferred_unit, known_unit

COUNT_WORDS = r"(n|num|nb)?(steps|points|pts)|(n|num)freqs?"
_CENTRE = r"cent(er|re|ral)|carrier"
_NUMBER_WITH_UNIT = re.compile(r"([-+]?\d*\.?\d+(?:e[-+]?\d+)?)\s*([kmg]?hz)?", re.I)


class Setting(NamedTuple):
    """One number for each window of the sweep, and their unit if it is stated."""

    values: np.ndarray
    unit: str | None


def axis_from_settings(metadata: Mapping[str, Any], sizes: Sequence[int]) -> np.ndarray | None:
    """The axis of one of these sizes, from the sweep's ends and its step or number of points."""
    numbers = [(key, value) for key, value in metadata.items() if isinstance(value, int | float)]
    counts = {value for key, value in numbers if has_word(key, COUNT_WORDS)}
    if (ends := sweep_ends_mhz(metadata)) is None:
        # Two frequencies are a range, and not two resonances, if they come with a number of steps.
        ends = _in_mhz(_setting(metadata, "^freq(uency)?$"))[:, None]
        if len(ends) != 2 or not counts:
            return None
    step = _setting(metadata, "step|increment|resolution")
    if len(step.values) == ends.shape[1] and np.all(step.values > 0):
        return _stepped(ends, step, sizes)
    fitting = [size for size in sizes if size in counts or not counts]
    # "Samples" may count the points or the readings at each.
    samples = [value for key, value in numbers if has_word(key, "n?samples")]
    fitting = [size for size in fitting if size in samples] or fitting
    is_clear = len(fitting) == ends.shape[1] == 1
    return np.linspace(ends[0, 0], ends[1, 0], fitting[0]) if is_clear else None


def _stepped(ends: np.ndarray, step: Setting, sizes: Sequence[int]) -> np.ndarray | None:
    """Programs step from the start, and end on the stop, just past it or just short of it."""
    spans = ends[1] - ends[0]
    scales = [MHZ_PER_UNIT[step.unit]] if step.unit else MHZ_PER_UNIT.values()
    strides = [np.sign(spans) * step.values * scale for scale in scales]
    with np.errstate(divide="ignore", invalid="ignore"):
        # Since 2021 Qudi's "step sizes" are really the numbers of points.
        options = [(step.values, spans / (step.values - 1))]
        for extra in (0, 1, -1):
            options += [(np.rint(spans / stride) + 1 + extra, stride) for stride in strides]
    for counts, stride in options:
        if counts.sum() in sizes and np.all(counts > 1):
            lasts = ends[0] + stride * (counts - 1)
            lasts = np.where(np.abs(lasts - ends[1]) < 1e-6, ends[1], lasts)
            windows = zip(ends[0], lasts, counts.astype(int), strict=True)
            return np.concatenate([np.linspace(*window) for window in windows])
    return None


def sweep_ends_mhz(metadata: Mapping[str, Any]) -> np.ndarray | None:
    """The starts and the stops of the sweep's windows, shaped (2, window), if they are stated."""
    starts = _in_mhz(_setting(metadata, "start|min|begin|first"))
    stops = _in_mhz(_setting(metadata, "stop|end|max|last"))
    if len(starts) == len(stops) > 0:
        return np.array([starts, stops])
    centre, span = _setting(metadata, _CENTRE), _setting(metadata, "span|range")
    if len(span.values) == 2 == len(both := _in_mhz(span)) and not len(centre.values):
        return both[:, None]
    if len(centres_mhz := _in_mhz(centre)) != 1 or len(span.values) != 1:
        return None
    # A span with no unit has the centre's, unless that would reach down to nothing.
    own = span.unit or centre.unit or inferred_unit(centre.values, is_sweep=False)
    for unit in (own,) if span.unit else (own, "MHz"):
        if unit and MIN_SPAN_MHZ <= (span_mhz := span.values[0] * MHZ_PER_UNIT[unit]) < centres_mhz:
            return centres_mhz + np.array([[-0.5], [0.5]]) * span_mhz
    return None


def centre_mhz(metadata: Mapping[str, Any]) -> float | None:
    """The frequency from which a detuning counts, if it is stated."""
    centres_mhz = _in_mhz(_setting(metadata, rf"{_CENTRE}|(?<![a-z])lo(?![a-z])"))
    return float(centres_mhz[0]) if len(centres_mhz) == 1 else None


def _in_mhz(setting: Setting) -> np.ndarray:
    """Microwave frequencies, or nothing if the values can be none."""
    unit = inferred_unit(setting.values, is_sweep=False)
    return setting.values * MHZ_PER_UNIT[unit] if unit else np.empty(0)


def _setting(metadata: Mapping[str, Any], word: str) -> Setting:
    """The least nested frequency whose name has the word. Deeper ones are instruments' limits."""
    for key in sorted(metadata, key=lambda key: key.count("/")):
        if not re.search(word, key.rpartition("/")[2], re.I):
            continue
        value = metadata[key]
        unit = unit_of(key) or metadata.get(f"{key}-units") or metadata.get(f"{key}_unit")
        if isinstance(value, str) and (found := _NUMBER_WITH_UNIT.fullmatch(value)):
            value, unit = float(found[1]), found[2] or unit
        numbers, unit = np.atleast_1d(value), known_unit(str(unit))
        if numbers.dtype.kind not in "iuf":
            continue
        # A bare "start" of 2.8e9 can only be in hertz.
        is_hertz = key.rpartition("/")[2].lower() in ("start", "stop") and np.all(numbers > 2.2e9)
        if unit or has_word(key, FREQUENCY_WORDS) or is_hertz:
            return Setting(numbers.ravel().astype(float), unit)
    return Setting(np.empty(0), None)
