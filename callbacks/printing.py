"""Printing physics on a stream whose encoding lacks its symbols, as Windows' pipes and files do."""

import codecs
import logging
import os
import sys
import unicodedata
from pathlib import Path
from typing import Any, TextIO

from .gui import ipython

_HANDLER = "spinsky.spell_out"
_SPELLINGS = {
    **{"√": "sqrt ", "µ": "u", "μ": "u", "Ω": "ohm", "±": "+/-", "×": "x", "°": "deg "},
    **{"−": "-", "–": "-", "→": "->", "≤": "<=", "≥": ">=", "²": "^2", "…": "..."},
}


def _spell(symbol: str) -> str:
    name = unicodedata.name(symbol, "")
    if symbol not in _SPELLINGS and name.startswith("GREEK"):
        letter = name.split()[-1]
        return letter.title() if "CAPITAL" in name else letter.lower()
    return _SPELLINGS.get(symbol) or symbol.encode("ascii", "backslashreplace").decode()


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_spell, error.object[error.start : error.end])), error.end


codecs.register_error(_HANDLER, _spell_out)


def spell_out_symbols() -> None:
    """From now on, standard output writes `Gamma` where `Γ` would be an error."""
    stream: Any = sys.stdout  # On Windows, tqdm has colorama put a proxy in its place.
    if hasattr(stream, "reconfigure") and stream.errors in ("strict", "surrogateescape"):
        stream.reconfigure(errors=_HANDLER)


def supply_missing_streams() -> None:
    """Under pythonw there are none, and Bluesky's engine would hang at the end of a plan."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115


def is_watched() -> bool:
    """Whether a progress bar is drawn over itself, and not written to a log line after line."""
    return sys.stderr.isatty() or bool(ipython())


class AboveBars(logging.Handler):
    """To stand in for Python's last resort, whose warnings would run into a bar's line."""

    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record), sys.stderr)


def say(text: str, stream: TextIO | None = None) -> None:
    """Print above any progress bar."""
    from tqdm import tqdm  # The command line starts without it.

    spell_out_symbols()
    (tqdm.write if is_watched() else print)(text, file=stream)
