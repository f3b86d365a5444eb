"""Keeps other sites' pages from using the server."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class SameSiteOnly:
    """A site could point its own name at this machine, or have a browser post questions to it."""

    def __init__(self, app: ASGIApp, hosts: list[str]) -> None:
        self._app, self._hosts = app, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and (refusal := self._refusal(Headers(scope=scope))):
            app = JSONResponse({"id": None, "error": refusal[1]}, refusal[0])
        await app(scope, receive, send)

    def _refusal(self, headers: Headers) -> tuple[int, str] | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            name = None
        if "*" not in self._hosts and name not in self._hosts:
            return 400, "the Host header does not name this machine."
        if origin is not None and origin.lower().partition("://")[2] != host:
            return 403, "the request comes from another site's page."
        return None
