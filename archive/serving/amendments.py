"""Routes by which another spinsky adds files and corrections to a run that it has sent."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Security
from tiled.server.authentication import check_scopes

from ...models.drafts import drafting
from ..index.run_index import RunIndex
from ..reading.attachments import attachment_path
from ..reading.documents import read_start
from ..store.codec import as_json
from ..store.corrections import store_correction


def amendment_routes(index: RunIndex) -> APIRouter:
    """The routes, which Tiled mounts under `/custom`."""
    may_write = Security(check_scopes, scopes=["write:data"])
    router, folder = APIRouter(prefix="/spinsky", dependencies=[may_write]), index.folder

    @contextmanager
    def on_run(uid: str) -> Iterator[None]:
        if not folder.has_journal(uid):
            raise HTTPException(404, f"The archive has no run {uid}")
        try:
            yield
        except ValueError as error:
            raise HTTPException(422, str(error)) from error

    @router.put("/{uid}/notes")
    def correct_notes(uid: str, notes: dict[str, Any]) -> None:
        with on_run(uid):
            start = read_start(folder, uid)
            if changed := {k: new for k, new in notes.items() if as_json(start.get(k)) != new}:
                store_correction(folder, uid, changed)
                index.update(uid)

    def path_of(uid: str, name: str) -> Any:
        with on_run(uid):
            return attachment_path(folder, uid, name)

    @router.get("/{uid}/files/{name}")
    def has_file(uid: str, name: str) -> bool:
        return path_of(uid, name).exists()

    @router.put("/{uid}/files/{name}")
    async def add_file(uid: str, name: str, request: Request) -> None:
        if not (path := path_of(uid, name)).exists():  # Stored files never change.
            with drafting(path) as draft, draft.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)

    return router
