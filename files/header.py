"""The lines above a text table: column names, a row of units, and settings."""

import ast
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from .contents import unit_of
from .dialect import Dialect

COMMENT_MARKS = ("#", "%", "//", "!", "```")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[kmg]?hz|[mµμun]?[sv]|[mµμunpf]t|counts?|cps|a\.?u\.?|units?", re.I
)
_NAME_GAPS = (r"\s*[\t,;]\s*", r"\s{2,}", r"\s+(?![(\[])")
_SETTING = re.compile(r"([^\W\d][^=:\t]{0,80}?)\s*(?:=|:\s|:$|\t)\s*(.*)")


def read_header(lines: list[str], dialect: Dialect, width: int) -> tuple[list[str], dict[str, Any]]:
    """The label of each of `width` columns, and the other lines as metadata."""
    lines = [text for line in lines if re.search(r"\w", text := _uncommented(line))]
    labels, used = _labels(lines, dialect, width) if width else ([], 0)
    metadata = _settings(lines[: len(lines) - used], dialect)
    if "column_headers" in metadata:  # Qudi since 2021; raw sweeps all share the last name.
        labels = str(metadata["column_headers"]).split(";;")[:width]
        labels += labels[-1:] * (width - len(labels))
    labels += [""] * (width - len(labels))
    return [label or f"column {index}" for index, label in enumerate(labels, 1)], metadata


def measured_at(metadata: Mapping[str, Any]) -> float | None:
    """The time in a header, as Unix time: an ISO date and time, or old Qudi's own spelling."""
    text = " ".join(value for value in metadata.values() if isinstance(value, str))
    text = re.sub(r"(\d\d)\.(\d\d)\.(\d{4}) at (\d\d)h(\d\d)m(\d\d)s", r"\3-\2-\1 \4:\5:\6", text)
    found = re.search(
        r"(\d{4}-\d\d-\d\d)[ T]+(\d\d:\d\d:\d\d)(?:\.\d+)? ?(Z|[+-]\d\d:?\d\d)?", text
    )
    try:
        return datetime.fromisoformat(found.expand(r"\1T\2\3")).timestamp() if found else None
    except (ValueError, OSError):  # Not a real date, or one before the system's epoch.
        return None


def _uncommented(line: str) -> str:
    return re.sub(r"^\s*[#%/!`]+ *", "", line)


def _labels(lines: list[str], dialect: Dialect, width: int) -> tuple[list[str], int]:
    """Labels from the last lines, and how many lines they took."""
    for skipped in range(min(3, len(lines))):
        last = _cells(lines[-1 - skipped], dialect, width)
        if last is None:
            continue
        above = _cells(lines[-2 - skipped], dialect, width) if len(lines) > skipped + 1 else None
        units = [cell for cell in last if _UNIT.fullmatch(cell)]
        if above and units:
            pairs = zip(above, (cell.strip("()[]") for cell in last), strict=True)
            return [f"{name} ({unit})" if unit else name for name, unit in pairs], 2 * (not skipped)
        return last, int(not skipped)
    return [], 0


def _cells(line: str, dialect: Dialect, width: int) -> list[str] | None:
    """A line as `width` names. Programs often separate the names otherwise than the numbers."""
    splits = []
    own = dialect.split(line)
    if dialect.separator != " " and (width > 1 or (len(own) > 1 and all(map(unit_of, own)))):
        splits.append(own[:width])  # Any more are the names of text columns, or of empty ones.
    if not re.search(r"=|:\s", line):
        splits += [re.split(gap, line.strip(" \t,;")) for gap in _NAME_GAPS]
    for cells in splits:
        if len(cells) == width and any(cells) and not any(map(dialect.is_number, cells[:2])):
            return cells
    return None


def _settings(lines: list[str], dialect: Dialect) -> dict[str, Any]:
    """Lines like "key: value" or "a=1, b=2" as a dict, with the rest under "header_text"."""
    settings, comments = {}, []
    for line in lines:
        line = line.strip(' \t,;"')
        parts = re.split(r",\s*(?=\w+[=~])", line) if line.count("=") > 1 else [line]
        cells = dialect.split(line)
        for part in ["\t".join(cells)] if len(cells) == 2 and dialect.separator in ",;" else parts:
            if found := _SETTING.fullmatch(part):
                settings |= {found[1]: _value(found[2].strip())} if found[2] else {}
            elif re.search(r"\w", part):
                comments.append(part)
    return settings | ({"header_text": "\n".join(comments)} if comments else {})


def _value(text: str) -> Any:
    """A number, a list of numbers or a quoted string where the text is one; else the text."""
    try:
        value = ast.literal_eval(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text[:10_000]))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) or _is_plain_number(item) for item in items):
        return text
    if isinstance(value, tuple) and not text.startswith("("):  # a decimal comma
        return text
    return items if isinstance(value, list | tuple) else value


def _is_plain_number(item: object) -> bool:
    return isinstance(item, int | float) and abs(item) < 2**63
