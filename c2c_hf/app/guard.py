"""Checks every request before Gradio sees it, and tells the browser to load nothing from elsewhere."""

import os
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Gradio needs inline scripts and eval, so this stops outside requests; escaping is what stops markup.
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"
_FILE_ROUTES = ("/gradio_api/file=", "/gradio_api/file/", "/gradio_api/proxy=")


class Guard:
    def __init__(self, app: ASGIApp, uploads: Path, loopback_only: bool) -> None:
        self.app, self.uploads, self.loopback_only = app, uploads, loopback_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        if scope["type"] != "http":
            await self.app(scope, receive, send)
        elif self._is_other_file(scope["path"]) or (self.loopback_only and _is_foreign(Headers(scope=scope))):
            await PlainTextResponse("Not allowed", 403)(scope, receive, send)
        else:
            await self.app(scope, receive, with_policy)

    def _is_other_file(self, path: str) -> bool:
        """Besides showing an upload back, Gradio's file route relays web addresses and serves its example cache."""
        asked = [path.partition(route)[2] for route in _FILE_ROUTES if route in path]
        return not all(Path(os.path.normpath(each)).is_relative_to(self.uploads) for each in asked)


def _is_foreign(headers: Headers) -> bool:
    """Any web page can send requests to loopback, or have its own name point there."""
    host = headers.get("host", "")
    named = host.partition(":")[0] in ("127.0.0.1", "localhost")
    return not named or headers.get("origin", f"http://{host}") != f"http://{host}"
