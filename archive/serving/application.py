"""The Tiled application over an archive, and a client that calls it without a socket."""

import logging
import secrets
from collections import ChainMap
from collections.abc import Callable
from typing import Any

from bluesky_tiled_plugins import BlueskyRun, CatalogOfBlueskyRuns
from fastapi import Request
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from tiled.access_control.scopes import PUBLIC_SCOPES, SINGLE_USER_SCOPES
from tiled.client import Context, from_context
from tiled.client.container import DEFAULT_STRUCTURE_CLIENT_DISPATCH
from tiled.media_type_registration import default_serialization_registry
from tiled.server.app import build_app
from tiled.server.authentication import get_current_principal, get_current_scopes
from tiled.server.settings import get_settings

from ..index.run_index import RunIndex
from ..index.selection import Selection
from ..store.frames import DamagedFramesError
from .amendments import amendment_routes
from .catalog_adapter import CatalogAdapter
from .incoming import Incoming
from .key_check import KeyCheck, offers
from .run_adapter import export_documents, run_adapters

# Nothing is streamed from here. A writer closes its streams when the run is already in its journal.
CLOSE_STREAM = "/api/v1/stream/close/{path:path}"

default_serialization_registry.register("BlueskyRun", "application/json-seq", export_documents)


def build_application(index: RunIndex, api_key: str, *read_keys: str) -> Any:
    """An ASGI application that serves the archive. Only `api_key` may change anything."""
    incoming = Incoming(index)
    application = build_app(
        CatalogAdapter(Selection(index), run_adapters(index.folder), incoming),
        tasks={"startup": [incoming.startup], "shutdown": [incoming.shutdown]},
        include_routers=[amendment_routes(index)],
    )
    # Tiled's own settings are shared by the whole process, which may have other archives open.
    settings = get_settings().model_copy(
        update={"single_user_api_key": api_key, "allow_anonymous_access": False}
    )

    def scopes(request: Request) -> frozenset[str]:
        return SINGLE_USER_SCOPES if offers(request, api_key) else PUBLIC_SCOPES

    # `KeyCheck` says who may come in, and Tiled's scopes say what they may do.
    application.dependency_overrides |= {
        get_settings: lambda: settings,
        get_current_principal: lambda: None,
        get_current_scopes: scopes,
    }
    application.router.routes.insert(0, APIRoute(CLOSE_STREAM, lambda: None, methods=["DELETE"]))
    application.add_middleware(KeyCheck, keys=[api_key, *read_keys])
    application.add_exception_handler(404, _not_found)
    application.add_exception_handler(DamagedFramesError, _damaged)
    return application


async def _not_found(request: Request, error: Any) -> Any:
    """Deleting a run whose journal has been deleted is no mistake."""
    if request.method == "DELETE":
        return JSONResponse(None)
    return await http_exception_handler(request, error)


async def _damaged(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)  # A client would retry after a 500.


def open_runs(index: RunIndex) -> CatalogOfBlueskyRuns:
    """The archive's runs, served within this process. Close their `context` when done."""
    logging.getLogger("tiled.server.app").setLevel(logging.WARNING)  # It announces its version.
    context = Context.from_app(build_application(index, secrets.token_hex(32)), show_progress=False)
    stock_clients: Any = DEFAULT_STRUCTURE_CLIENT_DISPATCH["numpy"]
    clients: Any = _Clients({"BlueskyRun": BlueskyRun}, stock_clients)
    return from_context(context, clients)


class _Clients(ChainMap[str, Any]):
    """Tiled's table of client classes, with copies that are independent.

    databroker copies the table and sets an older class of run in the copy. With Tiled's own
    table that changes the original too, and `runs[-1]["primary"]["x"]` stops working.
    """

    def set(self, spec: str, load: Callable[[], Any]) -> None:
        self[spec] = load()
