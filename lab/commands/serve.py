"""`spinsky serve`: the archive as a Tiled server."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from .options import ArchiveOption, RigOption, existing_archive_folder


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
    key_file: Annotated[
        Path | None,
        typer.Option(help="Holds the key for writing, and is made if missing. By default, yours."),
    ] = None,
    archive: ArchiveOption = None,
    rig: RigOption = None,
) -> None:
    """Share the archive through a Tiled server, with those who have a key."""
    from platformdirs import user_config_path

    from ...archive.serving.server import read_or_make_key, serve_archive

    # Not in the archive, whose copies and backups would carry the key along.
    key_file = key_file or user_config_path("spinsky", appauthor=False) / "tiled_api_key"
    read_only = key_file.with_name(f"{key_file.name}_read_only")
    keys = [read_or_make_key(key_file)]
    with suppress(OSError):  # The key may lie in a folder that cannot be written.
        keys.append(read_or_make_key(read_only))
    for_readers = "Give readers the key in" if keys[1:] else "For a reader's key, put one in"

    def announce(url: str) -> None:
        print(f"Serving the archive at {url}\n{for_readers} {read_only}")
        print(f"The key in {key_file} also writes and deletes received runs", flush=True)

    serve_archive(existing_archive_folder(archive, rig), host, port, keys, announce)
