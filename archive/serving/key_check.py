"""Refuses every request without a key, whichever routes a release of Tiled leaves open."""

import secrets
from typing import Any

from fastapi.requests import HTTPConnection
from fastapi.responses import JSONResponse

# Tiled's client asks for the server's version and ways of signing in before it sends its key.
HANDSHAKE = ("GET", "/api/v1/")


def offers(request: HTTPConnection, key: str) -> bool:
    """Whether it has this key where Tiled takes one: in a header, the query or a cookie."""
    offered = (
        request.headers.get("authorization", "").partition(" ")[2],
        request.query_params.get("api_key", ""),
        request.cookies.get("tiled_api_key", ""),
    )
    return any(secrets.compare_digest(each.encode(), key.encode()) for each in offered)


class KeyCheck:
    """ASGI middleware."""

    def __init__(self, app: Any, keys: list[str]) -> None:
        self._app, self._keys = app, keys

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan" or self._is_allowed(HTTPConnection(scope)):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            refusal = JSONResponse({"detail": "This server needs its API key"}, 401)
            await refusal(scope, receive, send)

    def _is_allowed(self, request: HTTPConnection) -> bool:
        has_key = any(offers(request, key) for key in self._keys)
        return has_key or (request.scope.get("method"), request.scope["path"]) == HANDSHAKE
