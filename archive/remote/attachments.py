"""Sends a run's assets, analyses and corrected notes to the server that has the run."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import numpy as np
from tiled.client.container import Container
from tiled.client.utils import ClientError
from tiled.structures.array import ArrayStructure
from tiled.structures.core import Spec, StructureFamily
from tiled.structures.data_source import DataSource

from ...files.start_document import HISTORY_KEY
from ...files.tables import BLOCK_BYTES
from ..reading.attachments import attachments
from ..reading.documents import read_start
from ..serving.presentation import ATTACHMENTS, STREAM_SPECS, analyses_metadata
from ..store.codec import Document, as_json, storable
from ..store.corrections import corrected_values
from ..store.folder import ArchiveFolder


def container(parent: Container, key: str, metadata: Document, specs: list[Spec]) -> Container:
    """A new container, or the one of this name that an earlier attempt made."""
    try:
        return parent.create_container(key, metadata=metadata, specs=specs)
    except ClientError as error:
        if error.response.status_code != 409:
            raise
        return parent[key]


def send_attachments(
    folder: ArchiveFolder, uid: str, run: Container, asset_names: Iterable[str] = ()
) -> None:
    """Send whatever of these the server lacks."""
    files = attachments(folder, uid, asset_names)
    start = as_json(storable(read_start(folder, uid)))
    if not files and HISTORY_KEY not in start:
        return
    if not _send_to_spinsky(run, uid, files, corrected_values(start)):
        _send_to_tiled(run, start, files)
        # The rest of the server's start document stays, since it goes with the server's tables.
        notes = corrected_values(start) | {HISTORY_KEY: start.get(HISTORY_KEY)}
        metadata = storable(run.metadata) | analyses_metadata(folder, uid)
        metadata["start"] = {k: v for k, v in metadata["start"].items() if k not in notes}
        metadata["start"] |= {key: value for key, value in notes.items() if value is not None}
        run.replace_metadata(metadata, drop_revision=True)


def _send_to_spinsky(run: Container, uid: str, files: dict[str, Path], notes: Document) -> bool:
    """Gives False if the server is not `spinsky serve`."""
    http = run.context.http_client
    url = f"{str(run.context.api_uri).rpartition('/api/')[0]}/custom/spinsky/{quote(uid, safe='')}"
    answer = http.put(f"{url}/notes", json=notes)
    if answer.status_code in (404, 405):
        return False
    answer.raise_for_status()
    for name, path in files.items():
        if not http.get(link := f"{url}/files/{quote(name)}").raise_for_status().json():
            with path.open("rb") as file:
                http.put(link, content=file).raise_for_status()
    return True


def _send_to_tiled(run: Container, start: Document, files: dict[str, Path]) -> None:
    if not files:
        return
    # Clients take each of a run's children for a stream, so this is one without fields.
    descriptor = {"uid": f"{start['uid']}-files", "time": start["time"], "data_keys": {}}
    node = container(run, ATTACHMENTS, descriptor | {"configuration": {}}, STREAM_SPECS)
    parts = dict(node.items())
    for name, path in files.items():
        size = path.stat().st_size
        if not size or (name in parts and "bytes" in parts[name].metadata):
            continue
        if name not in parts:
            structure = ArrayStructure.from_array(np.zeros(min(size, BLOCK_BYTES), np.uint8))
            source = DataSource(structure_family=StructureFamily.array, structure=structure)
            parts[name] = node.new(source.structure_family, [source], key=name)
        for offset in range(0, size, BLOCK_BYTES):
            block = np.fromfile(path, np.uint8, min(BLOCK_BYTES, size - offset), offset=offset)
            parts[name].patch(block, offset=offset, extend=True)
        parts[name].replace_metadata({"bytes": size}, drop_revision=True)  # Now it is whole.
