"""Take the frequency axis out of a file's arrays, or else from its header."""

from collections import Counter

import numpy as np

from .contents import Contents, has_word, listed, unit_of
from .frequency import MIN_POINTS, Rank, axis_ranks, in_mhz, is_intermediate, same_axis
from .noise import is_smooth
from .signals import FIT_WORDS, Arrays, is_clock
from .sweep_settings import axis_from_settings, centre_mhz, sweep_ends_mhz

HIGHEST_IF_MHZ = 1000
TAKEN_AS_GHZ = "its numbers taken as GHz"


def take_axis(
    contents: Contents, column: str | None, unit: str | None, signal: str | None = None
) -> np.ndarray | None:
    """The file's own axis in MHz. It leaves the arrays, as do other axes and their signals.

    `column` is the user's name for the axis, and `signal` the label of an array that it must serve.
    """
    ranks = axis_ranks(contents.arrays, unit)
    label = contents.find(column) if column else _find_axis(contents.arrays, ranks, unit, signal)
    if label is None:
        if any(_is_pulse_length(key) and is_clock(each) for key, each in contents.arrays.items()):
            return None  # The header's sweep is left over from another scan.
        freq_mhz = axis_from_settings(contents.metadata, signal_sizes(contents))
        if freq_mhz is not None:
            contents.notes.append(f"{freq_mhz[0]:g} to {freq_mhz[-1]:g} MHz from the header")
        return freq_mhz
    freq_mhz = in_mhz(label, as_saved := contents.arrays[label], unit)
    served, foreign = set(), set()
    for other, signals in _signals_by_axis(contents.arrays, ranks, label).items():
        values = contents.arrays.pop(other)
        is_same = other == label or same_axis(freq_mhz, in_mhz(other, values, unit))
        (served if is_same else foreign).update(signals)
    for other in foreign - served:
        del contents.arrays[other]
    contents.notes.append(f"frequency from {label!r}")
    if not (column or unit or ranks[label].named) and np.nanmedian(as_saved) < 20:
        contents.notes.append(TAKEN_AS_GHZ)
    is_detuning = has_word(label, "detun.*|offset|delta|rel.*") or np.nanmin(freq_mhz) < 0
    middle_mhz, is_mixed = centre_mhz(contents.metadata) or -np.inf, is_intermediate(label)
    if (is_detuning or is_mixed) and np.nanmax(freq_mhz) < middle_mhz / 2:
        contents.notes.append(f"counted from the header's {middle_mhz:g} MHz")
        return freq_mhz + middle_mhz
    if is_mixed and not column and np.nanmax(freq_mhz) < HIGHEST_IF_MHZ:
        raise ValueError(
            f"{label!r} counts from a local oscillator that the file does not state; "
            "give the microwaves' own range with --sweep-mhz"
        )
    _check_complete(freq_mhz, contents)
    return freq_mhz


def _find_axis(
    arrays: Arrays, ranks: dict[str, Rank], unit: str | None, signal: str | None
) -> str | None:
    sizes = Counter(size for values in arrays.values() for size in values.shape)
    # An axis needs a signal of its length, and a saved fit may have an axis of its own.
    served = {label: (sizes[len(arrays[label])] > 1, *rank) for label, rank in ranks.items()}
    if not served:
        return None
    owned = _signals_by_axis(arrays, ranks, max(served, key=served.__getitem__))
    merits = {
        label: (
            signal in signals,
            any(arrays[each].ndim > 1 or not is_smooth(arrays[each]) for each in signals),
            not has_word(label, FIT_WORDS),
            served[label],
        )
        for label, signals in owned.items()
    }
    top = max(merits.values())
    best = [label for label, merit in merits.items() if merit == top]
    axes = [in_mhz(label, arrays[label], unit) for label in best]
    if not all(same_axis(axis, axes[0]) for axis in axes):
        raise ValueError(f"{listed(best)} could each be the frequency; choose with --freq-column")
    return best[0]


def _signals_by_axis(arrays: Arrays, ranks: dict[str, Rank], axis: str) -> dict[str, list[str]]:
    """`axis` and its like, each with the arrays of its length in its group or to its right."""
    is_named = has_word(axis, "freq.*")
    rivals = {key for key, rank in ranks.items() if rank.is_microwave and rank.named >= is_named}
    owned: dict[str, list[str]] = {key: [] for key in arrays if key == axis or key in rivals}
    # For each group and length: the latest axes, or until one is passed the first. Axes side by
    # side, such as the set and the measured frequency, share what follows them.
    nearest: dict[tuple[str, int], list[str]] = {}
    for key in reversed(owned):
        nearest |= {place: [key] for place in _places(key, arrays[key])}
    previous = None
    for label, values in arrays.items():
        places = _places(label, values)
        if label in owned:
            for place in places:
                nearest[place] = [*nearest[place], label] if previous in nearest[place] else [label]
        else:
            for key in next((nearest[place] for place in places if place in nearest), []):
                owned[key].append(label)
        previous = label
    return owned


def _places(label: str, values: np.ndarray) -> list[tuple[str, int]]:
    """The groups that an array lies in, innermost first, with each of its lengths."""
    parts = label.split("/")
    groups = ["/".join(parts[:depth]) for depth in reversed(range(len(parts)))]
    return [(group, size) for group in groups for size in reversed(values.shape)]


def _is_pulse_length(label: str) -> bool:
    return has_word(label, "taus?") or unit_of(label) in ("ns", "us", "μs")


def _check_complete(freq_mhz: np.ndarray, contents: Contents) -> None:
    """Qudi writes the whole axis even for a scan stopped early, so a shorter one is damage."""
    ends_mhz = sweep_ends_mhz(contents.metadata) if contents.is_qudi_odmr else None
    if ends_mhz is None or ends_mhz.shape[1] > 1:
        return
    last_mhz, step_mhz = np.nanmax(freq_mhz), abs(np.nanmedian(np.diff(freq_mhz)))
    if last_mhz < ends_mhz.max() - 2.5 * step_mhz:
        raise ValueError(
            f"the file is cut short: its header says {ends_mhz.max():g} MHz, "
            f"but the data stop at {last_mhz:g} MHz"
        )


def as_matrix(contents: Contents) -> np.ndarray | None:
    """A table wide enough to hold a sweep in each row, as one array."""
    shapes = {values.shape for values in contents.arrays.values()}
    if len(contents.arrays) < MIN_POINTS or len(shapes) > 1 or len(shapes.pop()) > 1:
        return None
    table = np.column_stack(list(contents.arrays.values()))
    return table if len(table) > 1 else None


def signal_sizes(contents: Contents) -> list[int]:
    """The lengths that an axis for these arrays could have."""
    sizes = {size for values in contents.arrays.values() for size in values.shape}
    is_wide = len(contents.arrays) >= MIN_POINTS and len(sizes) == 1
    if is_wide and contents.is_qudi_odmr:  # whose raw sweeps are rows
        return [len(contents.arrays)]
    return sorted(sizes | ({len(contents.arrays)} if is_wide else set()))
