"""Shares an archive over HTTP, as a Tiled server."""

import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

from ..archive import Archive
from .application import build_application

SHORTEST_KEY = 16


def read_or_make_key(path: Path) -> str:
    """The API key in a file. A new file gets a random key, and only its owner may read it."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(secrets.token_hex(32))
    key = path.read_text("utf-8").strip()
    if len(key) < SHORTEST_KEY or not (key.isascii() and key.isalnum()):
        raise ValueError(f"The key in {path} must be {SHORTEST_KEY} or more letters and digits")
    return key


def serve_archive(
    folder: Path | None, host: str, port: int, keys: list[str], announce: Callable[[str], None]
) -> None:
    """Serve until interrupted. Only the first key may write. `announce` is given the URL."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with Archive(folder) as archive, socket.create_server((host, port), family=family) as listener:
        # No requests are logged, since a browser sends the key as part of the URL.
        config = uvicorn.Config(
            build_application(archive.index, *keys), access_log=False, log_level="warning"
        )
        name = f"[{host}]" if family == socket.AF_INET6 else host
        announce(f"http://{name}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
