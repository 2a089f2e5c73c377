"""Analyses stored beside a run. The run itself is never changed."""

import logging
import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...models.drafts import write_atomically
from .codec import check_nesting
from .disk import file_name
from .folder import ArchiveFolder
from .journal import encode_record, read_records

logger = logging.getLogger(__name__)

ANALYSIS_SUFFIX = ".analysis"


@dataclass(frozen=True)
class Analysis:
    """One analysis of a run: what was found, and how.

    Attributes
    ----------
    name
        What it was called.
    result
        What was found, by field.
    settings
        What was changed from the run's own settings.
    time
        When it was stored, in seconds since 1970.
    spinsky_version
        The release that made it.
    """

    name: str
    result: dict[str, Any]
    settings: dict[str, Any]
    time: float
    spinsky_version: str


def analyses_folder(folder: ArchiveFolder, uid: str) -> Path:
    """Where a run's analyses are, or would be."""
    return folder.analyses / file_name(uid)


def analysis_files(folder: ArchiveFolder, uid: str) -> list[Path]:
    """The files of a run's analyses, one for each."""
    return sorted(analyses_folder(folder, uid).glob("*" + ANALYSIS_SUFFIX))


def store_analysis(
    folder: ArchiveFolder, uid: str, name: str, result: Any, settings: Mapping[str, Any]
) -> Analysis:
    """Store a result (a dataclass or a mapping) and give it back as it will be read."""
    if not (is_dataclass(result) or isinstance(result, Mapping)):
        raise ValueError(f"An analysis is a dataclass or a mapping, not {type(result).__name__}")
    stored = {
        "name": name,
        "result": result,
        "settings": settings,
        "time": time.time(),
        "spinsky_version": version("spinsky"),
    }
    check_nesting(stored)
    # Numbered, so that their order does not depend on the clock.
    number = len(analysis_files(folder, uid)) + 1
    path = analyses_folder(folder, uid) / f"{number}_{uuid.uuid4()}{ANALYSIS_SUFFIX}"
    write_atomically(path, encode_record("analysis", stored))
    return Analysis(**next(read_records(path)).doc)


def read_analyses(paths: Iterable[Path]) -> list[Analysis]:
    """The analyses in these files, oldest first. A damaged one is reported and left out."""
    numbered = []
    for path in paths:
        number = path.name.partition("_")[0]
        if record := next(read_records(path), None):
            numbered.append((int(number) if number.isdecimal() else 0, Analysis(**record.doc)))
        else:
            logger.warning("The analysis %s is damaged, and is left out.", path)
    return [each for _, each in sorted(numbered, key=lambda pair: (pair[0], pair[1].time))]
