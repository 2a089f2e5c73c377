"""Decide which of a file's arrays is the signal."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from .channels import (
    MAX_CHANNELS,
    Signal,
    as_rows,
    in_phase,
    is_reference,
    referenced,
    referenced_row,
    stacked,
    with_reference,
)
from .contents import has_word, leaf_of, listed, unit_of
from .noise import correlation, is_smooth, noise_of

ERROR_WORDS = r"[xy]?err(ors?|s|bars?)?|std[a-z]*|ste|sem|sd|sigmas?|unc[a-z]*|variance|deviation"
FIT_WORDS = r"[xy]?fit.*|model.*|theor.*|lorentz.*|gauss.*|voigt|guess.*|resid.*|baseline"
SMOOTHED_WORDS = r"smooth.*|filt.*|savgol|interp.*"
HOUSEKEEPING_WORDS = (
    r"time.*|date|epoch|ind(ex|ices|s)?|idx|id|order|noise|snr|phase|theta|power|temp.*"
    r"|pos(itions?)?|coord.*|monitor|laser|elapsed|dwell"
)
HOUSEKEEPING_UNITS = ("db", "dbm", "deg", "rad", "k", "s", "ms")
NORMALISED_WORDS = r"ratio|contrast|norm.*|referenced"
AVERAGE_WORDS = r"mean|avg|average.*"
LIGHT_WORDS = r"counts?|pl|fluo.*|photo.*"

Arrays = Mapping[str, np.ndarray]
T = TypeVar("T")


class AxisOnlyError(ValueError):
    """The file holds frequencies and nothing else, probably for the files beside it."""


class AmbiguousSignalError(ValueError):
    """Several arrays could be the signal; `choices` has their labels."""

    def __init__(self, choices: list[str]) -> None:
        super().__init__(f"{listed(choices)} could each be the signal; choose with --column")
        self.choices = choices


def choose_signal(arrays: Arrays, stack: bool = False, use_reference: bool = True) -> Signal:
    """The signal among arrays that match the axis. With `stack`, several are its rows."""
    if not arrays:
        raise AxisOnlyError("there is no signal to fit, only frequencies")
    computed = _computed(arrays)
    measured = {
        label: values
        for label, values in arrays.items()
        if label not in computed and not is_clock(values) and not _is_named_error(label, values)
    }
    if not measured:
        raise ValueError(
            f"there is no signal to fit, only frequency and {listed(list(arrays))}; "
            "to fit one all the same, give --column"
        )
    measured = _preferred(
        measured,
        lambda label: not has_word(leaf_of(label), f"{ERROR_WORDS}|{FIT_WORDS}|{SMOOTHED_WORDS}"),
        lambda label: not has_word(label, f"{HOUSEKEEPING_WORDS}|{ERROR_WORDS}|{FIT_WORDS}"),
        lambda label: _varies(arrays[label]),
        lambda label: unit_of(label).lower() not in HOUSEKEEPING_UNITS,
        lambda label: arrays[label].ndim >= 3,
        lambda label: not _is_error_of_another(label, measured),
    )
    measured = {
        f"{label} as reference" if _is_normaliser(label, measured) else label: values
        for label, values in measured.items()
    }
    channels = stacked(measured, always=stack)
    signals = _preferred(
        channels,
        lambda label: not is_reference(label),
        lambda label: has_word(label, NORMALISED_WORDS),
        lambda label: has_word(label, AVERAGE_WORDS),
    )
    if quadratures := _quadratures(signals):
        x, y = (signals[label].values for label in quadratures)
        return Signal(
            "{} and {} at their best phase".format(*quadratures), in_phase(x + 1j * y), ""
        )
    references = {label: each for label, each in channels.items() if label not in signals}
    signals = dict(_distinct(signals))
    fits = [arrays[label] for label in computed]
    shapes = {signal.values.shape for signal in signals.values()}
    if len(signals) > (1 if stack else MAX_CHANNELS) and len(shapes) == len(min(shapes)) == 1:
        return as_rows(list(signals.values()))
    label = _only(signals, references, fits)
    is_raw = use_reference and not has_word(label, NORMALISED_WORDS)
    if is_raw and (pair := with_reference(label, signals[label], references)):
        return referenced(*pair)
    return signals[label]


def _preferred(choices: Mapping[str, T], *tests: Callable[[str], bool]) -> Mapping[str, T]:
    """Narrow the choices by each test in turn that leaves any."""
    for test in tests:
        if len(choices) > 1:
            choices = {label: each for label, each in choices.items() if test(label)} or choices
    return choices


def _only(signals: dict[str, Signal], others: dict[str, Signal], fits: list[np.ndarray]) -> str:
    """The one signal; of several, the one that the file's owner fitted or gave a reference."""
    labels, fitted = list(signals), set()
    for fit in fits:
        likeness = {label: correlation(fit, signals[label].values) for label in labels}
        fitted |= {best} if likeness[best := max(labels, key=likeness.__getitem__)] > 0.7 else set()
    paired = [label for label in labels if has_word(label, "sig|signal|on")]
    for choices in (labels, paired if any(map(is_reference, others)) else [], fitted):
        if len(choices) == 1:
            return next(iter(choices))
    raise AmbiguousSignalError(labels)


def _varies(values: np.ndarray) -> bool:
    """Whether there is a trace, rather than a constant, a switch or remarks in a table's margin."""
    known = values[np.isfinite(values)] if values.ndim < 3 else values
    return values.ndim > 2 or len(np.unique(known[:10_000])) > 3


def is_clock(values: np.ndarray) -> bool:
    """Whether an array only ever rises or falls: a time, a row number, or the frequency again."""
    steps = np.diff(values[np.isfinite(values)].astype(float)) if values.ndim == 1 else None
    return steps is not None and bool(steps.any() and (steps.min() >= 0 or steps.max() <= 0))


def _is_named_error(label: str, values: np.ndarray) -> bool:
    """A lock-in's "error signal" swings both ways, and a standard error never does."""
    return has_word(leaf_of(label), ERROR_WORDS) and not np.any(values < 0)


def _is_error_of_another(label: str, arrays: Arrays) -> bool:
    """Whether a trace is positive and about as large as another one's noise."""
    values = arrays[label]
    if len(arrays) > MAX_CHANNELS or values.ndim > 1 or not np.nanmin(values) > 0:
        return False
    noises = [noise_of(each) for key, each in arrays.items() if key != label and each.ndim == 1]
    return not has_word(label, NORMALISED_WORDS) and any(
        0.5 * noise < np.nanmedian(values) < 2 * noise for noise in noises
    )


def _is_normaliser(label: str, arrays: Arrays) -> bool:
    """Whether "norm" is what to divide by: as bright as a raw trace, but without its dips."""
    values = arrays[label]
    if not has_word(label, "norm") or values.ndim > 1:
        return False
    raw = (each for key, each in arrays.items() if not has_word(key, NORMALISED_WORDS))
    return any(
        each.shape == values.shape
        and referenced_row(np.array([each, values], float)) is not None
        and np.nanmean(values) > np.nanmean(each)
        for each in raw
    )


def _computed(arrays: Arrays) -> list[str]:
    """Curves with no noise: those called a fit, and those that run through a noisy trace."""
    traces = {label: each for label, each in arrays.items() if each.ndim == 1 and _varies(each)}
    smooth = [label for label, values in traces.items() if is_smooth(values)]
    noisy = [values for label, values in traces.items() if label not in smooth][:MAX_CHANNELS]
    return [
        label
        for label in smooth
        if has_word(label, FIT_WORDS) or any(_runs_through(traces[label], each) for each in noisy)
    ]


def _runs_through(curve: np.ndarray, trace: np.ndarray) -> bool:
    if curve.shape != trace.shape or not np.isfinite(misfit := curve - trace.astype(float)).any():
        return False
    is_close = np.sqrt(np.nanmean(misfit**2)) < 2 * np.nanstd(trace)
    return bool(is_close and noise_of(curve) < 0.1 * noise_of(trace))


def _distinct(signals: Mapping[str, Signal]) -> Iterator[tuple[str, Signal]]:
    """Without copies, such as counts again as a rate."""
    kept: list[np.ndarray] = []
    for label, signal in signals.items():
        if all(correlation(signal.values, each) < 1 - 1e-9 for each in kept[:MAX_CHANNELS]):
            kept.append(signal.values)
            yield label, signal


def _quadratures(signals: Mapping[str, Signal]) -> list[str]:
    """A lock-in's two outputs, if they are what was measured and not, say, a stage's position."""
    for letters in ("xy", "iq", ("re|real", "im|imag")):
        x, y = ([label for label in signals if has_word(label, each)] for each in letters)
        if len(x) != 1 or len(y) != 1 or x == y:
            continue
        if re.sub(r"\D", "", x[0]) != re.sub(r"\D", "", y[0]):
            continue
        is_lit = any(has_word(label, LIGHT_WORDS) for label in signals if label not in x + y)
        if signals[x[0]].values.shape == signals[y[0]].values.shape and not is_lit:
            return x + y
    return []
