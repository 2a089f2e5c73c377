"""Photons against time: a counter's raw histogram, or the arrivals from the two spin states."""

import numpy as np

from ..contents import Contents, has_word
from ..measurements import Arrivals, TimeTrace
from .naming import NS_PER_UNIT, Told, is_set, numbers, setting, stated_unit

_FEWEST_BINS = 2000  # of a trace with no header to say that it is one
_TAG_BINS = 2000


def find_time_trace(contents: Contents, told: Told, experiment: str | None) -> TimeTrace | None:
    """The file as raw counts, if its header says so or the light in it goes on and off."""
    metadata = contents.metadata
    bin_ns = 1e9 * numbers(setting(metadata, r"bin width \(s\)"))
    arrays = dict(contents.arrays)
    first = next(iter(arrays))
    if len(arrays) == 2 and (unit := stated_unit(contents, first)) in NS_PER_UNIT:
        bin_ns = np.diff(arrays.pop(first)[:2]) * NS_PER_UNIT[unit]
    values = list(arrays.values())
    if len({each.shape for each in values}) > 1 or values[0].ndim + (len(values) > 1) > 2:
        return None
    is_qudi = bin_ns.size and setting(metadata, r"gated counting|record length \(s\)") is not None
    if not is_qudi and (
        max(values[0].shape) < _FEWEST_BINS or (len(values) > 1 and not told.is_pulsed)
    ):
        return None
    counts = np.squeeze(np.array(values, dtype=float))
    if not is_qudi and not (_is_switched(counts) and (counts.ndim == 1 or told.is_pulsed)):
        return None
    if np.isnan(counts).any():
        raise ValueError("some of the time trace's counts are missing or are not numbers")
    pulses = numbers(setting(metadata, "number of laser pulses")).astype(int)
    # Old Qudi has a column for each pulse, and today's a row.
    if counts.ndim == 2 and counts.shape[0] != (pulses[0] if pulses.size else min(counts.shape)):
        counts = counts.T
    swept = numbers(setting(metadata, "controlled variable"))
    is_frequency = swept.size and swept.min() > 1e6 and not told.sweep_ns
    experiment = "echo-tau" if is_qudi and experiment == "echo" else experiment
    return TimeTrace(
        counts,
        bin_ns=float(bin_ns[0]) if bin_ns.size else None,
        pulses=int(pulses[0]) if pulses.size else None,
        swept=swept / 1e6 if is_frequency else swept * 1e9,
        experiment="odmr" if is_frequency else experiment,
        alternating=is_set(metadata, "alternating"),
        metadata=metadata,
        notes=contents.notes,
    )


def _is_switched(counts: np.ndarray) -> bool:
    """Whether these are whole counts, and some stretches have almost none, as no spectrum has."""
    counts = counts.ravel() if counts.ndim == 1 else counts.sum(axis=int(np.argmin(counts.shape)))
    if np.nanmin(counts) < 0 or np.any(counts % 1 > 0):
        return False
    blocks = np.add.reduceat(
        np.nan_to_num(counts), np.arange(0, counts.size, counts.size // 2000 + 1)
    )
    dark = blocks < 0.1 * np.quantile(blocks, 0.995)
    # A spectrum of peaks on no background is dark too, but has few of them.
    return bool(
        np.sum(np.diff(dark * 1) == -1) >= 9
        or (counts.size < 10 * _FEWEST_BINS and dark[:5].all() and dark.mean() < 0.5)
    )


def find_arrivals(contents: Contents, told: Told, experiment: str | None) -> Arrivals | None:
    """dioptric's photon tags; or, if the file was said to be of a readout, two histograms."""
    source = {"metadata": contents.metadata, "notes": contents.notes}
    arrays = contents.arrays
    if {"ref_tags", "sig_tags"} <= arrays.keys():
        tags = [arrays[key][np.isfinite(arrays[key])] for key in ("ref_tags", "sig_tags")]
        last_ns = max(float(each.max()) for each in tags)
        bin_ns = max(np.ceil(last_ns / _TAG_BINS), 1)
        borders = np.arange(0, last_ns + bin_ns / 2, bin_ns)
        bright, dark = (np.histogram(each, borders)[0] for each in tags)
        return Arrivals(borders[:-1], bright, dark, **source)
    if experiment != "readout":
        return None
    labels = list(arrays)
    unit = (told.unit or stated_unit(contents, labels[0])).lower()
    if (
        len(labels) != 3
        or unit not in NS_PER_UNIT
        or len({each.shape for each in arrays.values()}) > 1
    ):
        raise ValueError(
            "a readout needs three columns: the time with its unit, and two histograms"
        )
    time, *histograms = labels
    dark, bright = sorted(
        histograms, key=lambda key: (not has_word(key, "dark|pi"), np.nansum(arrays[key]))
    )
    contents.notes.append(f"{bright!r} taken as m=0")
    return Arrivals(arrays[time] * NS_PER_UNIT[unit], arrays[bright], arrays[dark], **source)
