"""The line at the modulation's frequency, which a lock-in's filter leaks and its buffer folds."""

import numpy as np

#: Of an SRS lock-in's AC input, whose corner is at 0.16 Hz.
COUPLING_S = 1.0

_SLOWEST_HZ = 2.0  # A slower one could not be told from a drift of the field.
_MOST_RIPPLE = 3.0  # Times what the second harmonic leaks. More is a field at that frequency.


def folded_hz(modulation_hz: float, rate_hz: float) -> float:
    """Where the ripple appears in rows at that rate."""
    return abs(modulation_hz - rate_hz * round(modulation_hz / rate_hz))


def ripple_terms(time_s: np.ndarray, modulation_hz: float) -> np.ndarray:
    """What a mixer makes of the light's level, `(time, term)`, as AC coupling removes that."""
    decay = np.exp(-time_s / COUPLING_S)
    envelopes = np.column_stack([decay**0, decay, time_s * decay])
    return (envelopes * np.exp(2j * np.pi * modulation_hz * time_s)[:, None]).view(float)


def without_ripple(volts: np.ndarray, rate_hz: float, freq_hz: float, leak_v: float) -> np.ndarray:
    """X + iY less the ripple, of which `leak_v` is expected."""
    if folded_hz(freq_hz, rate_hz) < _SLOWEST_HZ:
        return volts
    terms = ripple_terms(np.arange(len(volts)) / rate_hz, freq_hz)
    # In differences, so that a large slow field does not leak into the fit.
    ripple = terms @ np.linalg.lstsq(np.diff(terms, axis=0), np.diff(volts))[0]
    return volts - ripple if np.median(abs(ripple)) <= _MOST_RIPPLE * leak_v else volts
