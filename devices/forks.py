"""Keeps ports, locks and pipes from forked workers, which would hold them after the lab died."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

Opened = TypeVar("Opened")

_kept: set[tuple[int, int]] = set()


def kept_from_forks(opening: Callable[[], Opened], until: ExitStack) -> Opened:
    """Call `opening`. No fork gets the files that it opens, whichever library holds them."""
    before, opened = _open_files(), opening()
    _kept.update(new := _open_files() - before)
    until.callback(_kept.difference_update, new)
    return opened


def _open_files() -> set[tuple[int, int]]:
    """Each by its descriptor, which may be used again, and its inode."""
    found = set()
    for path in () if sys.platform == "win32" else Path("/dev/fd").iterdir():
        with suppress(OSError):  # The listing's own has been closed.
            found.add((number := int(path.name), os.fstat(number).st_ino))
    return found


def _let_go() -> None:
    for number, _ in _kept and _kept & _open_files():
        with Path(os.devnull).open("r+b") as nothing:
            os.dup2(nothing.fileno(), number)  # Not closed, since an object still has the number.


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go)
