"""Saving a file so that a crash or a full disk leaves it whole, as it was, or absent."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a file to write, which takes the place of `path` once it is whole and on the disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.part")
    try:
        yield draft
        sync_file(draft)
        draft.replace(path)
    except OSError as error:
        # Without a number, or with another file's name, it is an error in what was being read.
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, f"{path} cannot be written: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace a file so that it is never seen, or left, half written."""
    with drafting(path) as draft:
        draft.write_bytes(content)


def sync_file(path: Path) -> None:
    """Wait until what anyone has written to a file is on the disk."""
    with path.open("r+b") as file:  # Windows syncs only a file that is open for writing.
        os.fsync(file.fileno())
