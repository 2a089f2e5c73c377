"""Files' names and checksums, and the disk that they lie on."""

import errno
import os
import shutil
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

# A run stops with this much left, so that it can be closed and the archive can still be read.
RESERVE_BYTES = 16 * 2**20


def file_name(text: str) -> str:
    """A name that is safe on every file system and stays inside its folder."""
    if text.isascii() and text.replace("-", "").isalnum():  # As uids are, thousands at a time.
        return text
    return quote(text, safe="", errors="replace").replace(".", "%2E")


def is_plain_name(name: str) -> bool:
    """Whether a file's name, which came from elsewhere, stays inside its folder on any system."""
    is_safe = name.isprintable() and not name.startswith(".") and not {*name} & {*'/\\:*?"<>|'}
    return is_safe and 0 < len(name.encode()) < 200


def sync_folder(path: Path) -> None:
    """Wait until a folder's new names are on the disk."""
    with suppress(OSError):  # Windows opens no folder; there, a name is synced with its file.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def file_checksum(path: Path) -> int:
    """A file's CRC-32."""
    checksum = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, 2**20), b""):
            checksum = zlib.crc32(block, checksum)
    return checksum


def check_space(folder: Path) -> None:
    """Raise an OSError if the disk is all but full."""
    if shutil.disk_usage(folder).free < RESERVE_BYTES:
        raise OSError(errno.ENOSPC, f"The disk of {folder} is full")
