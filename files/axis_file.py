"""A frequency axis in a file of its own: one that the user names, or one beside the data."""

import glob
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from .axis import take_axis
from .contents import has_word, listed
from .formats import read_contents
from .frequency import same_axis
from .limits import check_size
from .sweep_settings import axis_from_settings
from .text import parse_settings, read_as_text
from .unpacking import unpack

AXIS_FILE_WORDS = r"f|freq[a-z]*|x?axis|xdata|xvals"
SIDECAR_ENDING = r"[\W_]*(meta|info|param|header|setting|config)[a-z]*\.[a-z]+"
MAX_AXIS_FILE_BYTES = 5_000_000


def read_axis_file(path: Path, column: str | None, unit: str | None) -> np.ndarray:
    """The axis in a file that the user named for it."""
    try:
        contents = read_contents(path)
    except ValueError as error:
        raise ValueError(f"in {path.name}, {error}") from error
    unpack(contents, unit)
    only = next(iter(contents.arrays)) if len(contents.arrays) == 1 else None
    freq_mhz = take_axis(contents, column or only, unit)
    if freq_mhz is None:
        raise ValueError(f"{path.name} holds no frequency axis")
    return freq_mhz


def sibling_axis(path: Path, sizes: list[int], unit: str | None) -> tuple[str, np.ndarray] | None:
    """The name and axis of the data's own settings file, or of the one that holds just an axis."""
    axes, own_stem = {}, re.escape(re.sub(r"(?i)[\W_]data$", "", path.stem))
    sidecar = rf"(?i){own_stem}([\W_]data)?({SIDECAR_ENDING}|\.(json|txt|ya?ml))"
    for other in sorted(set(path.parent.iterdir()) - {path}):
        with suppress(ValueError, OSError):  # A neighbour need not be readable.
            if re.fullmatch(sidecar, other.name):
                freq_mhz = _sidecar_axis(other, sizes, unit)
                if freq_mhz is not None and len(freq_mhz) in sizes:
                    return other.name, freq_mhz
            if has_word(other.stem, AXIS_FILE_WORDS) and other.is_file():
                check_size(other.stat().st_size, MAX_AXIS_FILE_BYTES)
                contents = read_contents(other)
                freq_mhz = take_axis(contents, None, unit) if len(contents.arrays) == 1 else None
                if freq_mhz is not None and len(freq_mhz) in sizes:
                    axes[other] = freq_mhz
    # "run2_freq" belongs to "run2_signal" and not to "run3_signal"; plain "freq" to any file.
    own_words = set(_words(path.stem))
    marks = {other: _marks(other.stem) for other in axes}
    partners = [other for other in axes if marks[other] <= own_words]
    partners = [other for other in partners if not any(marks[other] < marks[p] for p in partners)]
    if not partners and len(axes) == 1 and not any(map(str.isdecimal, *marks.values())):
        partners = list(axes)
    if partners and all(same_axis(axes[other], axes[partners[0]]) for other in partners):
        return partners[0].name, axes[partners[0]]
    if axes:
        names = listed([other.name for other in axes])
        raise ValueError(f"the frequencies may be in {names}; name the right file as FREQ_FILE")
    return None


def _words(stem: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", stem.lower())


def _marks(stem: str) -> set[str]:
    return {word for word in _words(stem) if not re.fullmatch(AXIS_FILE_WORDS, word)}


def is_sidecar(path: Path) -> bool:
    """Whether a file holds the settings of a data file beside it."""
    stem, count = re.subn(rf"(?i){SIDECAR_ENDING}$", "", path.name)
    if not (count and stem) or path.suffix.lower() not in (".txt", ".json"):
        return False
    return path.with_name(stem).is_file() or any(path.parent.glob(f"{glob.escape(stem)}.*"))


def _sidecar_axis(path: Path, sizes: list[int], unit: str | None) -> np.ndarray | None:
    if path.suffix.lower() != ".json":
        return axis_from_settings(parse_settings(read_as_text(path)), sizes)
    contents = read_contents(path)
    freq_mhz = take_axis(contents, None, unit)
    return axis_from_settings(contents.metadata, sizes) if freq_mhz is None else freq_mhz
