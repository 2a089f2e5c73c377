"""Units, read from the ends of names."""

import re

_UNITS = {
    **{"ghz": "GHz", "mhz": "MHz", "khz": "kHz", "hz": "Hz", "rthz": "√Hz", "mhz2": "MHz²"},
    **{"mt": "mT", "ut": "µT", "nt": "nT", "pt": "pT", "ft": "fT", "mt2": "mT²"},
    **{"dbm": "dBm", "mw": "mW", "w": "W", "mv": "mV", "v": "V", "volts": "V", "ma": "mA"},
    **{"s": "s", "ms": "ms", "us": "µs", "ns": "ns", "um": "µm", "nm": "nm"},
    **{"ohm": "Ω", "c": "°C", "k": "K", "deg": "°", "rad": "rad", "mpa": "MPa"},
    **{"counts": "counts", "percent": "%"},
}
_WORD = "|".join(_UNITS)
_ENDING = re.compile(rf"(?:_(?P<over>{_WORD}))?(?:_per_(?P<under>{_WORD}))?$")


def split_units(name: str) -> tuple[str, str]:
    """A name's words, and the units that it states: "slope" and "mV/nT" for `slope_mv_per_nt`."""
    if len(name) == 1:  # A parameter called "a" is not in amperes.
        return name, ""
    ending = _ENDING.search(f"_{name}")
    assert ending is not None  # At worst it is empty.
    over, under = (_UNITS.get(each, "") for each in ending.groups())
    words = f"_{name}"[: ending.start()].replace("_", " ").strip()
    return words, f"{over or 1}/{under}" if under else over


def units_of(name: str) -> str:
    """The units that a name such as `freq_mhz` states, or an empty string."""
    return split_units(name)[1]
