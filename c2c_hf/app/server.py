"""Starts the app, and holds the rules about what it serves and to whom."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import gradio as gr
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from c2c_hf.app.markup import SCRIPT, STYLE
from c2c_hf.app.page import build_page
from c2c_hf.app.session import LocalSessions, Sessions
from c2c_hf.app.visitors import Visitors
from c2c_hf.core.messages import C2CError

LOOPBACK = "127.0.0.1"
MOST_UPLOAD = "30mb"
# Gradio needs inline scripts and eval, so this stops outside requests; escaping is what stops markup.
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"
_FILE_ROUTES = ("/gradio_api/file=", "/gradio_api/file/", "/gradio_api/proxy=")


def serve(project_folder: str | os.PathLike[str], port: int | None = None, allow_private_hosts: bool = False) -> None:
    """Serve one project on loopback until Ctrl-C."""
    _until_stopped(LocalSessions(Path(project_folder), allow_private_hosts), port)


def serve_space(model: str, dataset: str | None = None, engine: Sequence[str] = ()) -> None:
    """Serve a pushed model to strangers, where GRADIO_SERVER_NAME and GRADIO_SERVER_PORT say (a Space sets them)."""
    with tempfile.TemporaryDirectory(prefix="c2c-visitors-", ignore_cleanup_errors=True) as folder:
        _until_stopped(Visitors(model, dataset, Path(folder), engine), None)


@contextmanager
def running(sessions: Sessions, port: int | None = None) -> Iterator[str]:
    """Yield the app's address."""
    with tempfile.TemporaryDirectory(prefix="c2c-uploads-", ignore_cleanup_errors=True) as folder, closing(sessions):
        uploads = Path(folder).resolve()
        # Gradio serves all of its temporary folder, which by default it shares with every other Gradio app.
        os.environ.update(GRADIO_TEMP_DIR=str(uploads), GRADIO_ANALYTICS_ENABLED="False")
        # Else it sums up its timings with pandas after every event, for a page that is switched off.
        os.environ["GRADIO_ANALYTICS_CACHE_FREQUENCY"] = str(sys.maxsize)
        page = build_page(sessions)
        try:
            yield _launch(page, sessions, port, uploads)
        finally:
            page.close(verbose=False)


def _until_stopped(sessions: Sessions, port: int | None) -> None:
    with suppress(KeyboardInterrupt), running(sessions, port) as address:
        print(f"The app is at {address} (Ctrl-C stops it)", flush=True)
        sessions.of("").warm_up()
        while True:
            threading.Event().wait(0.5)  # On Windows, Ctrl-C does not break an endless wait.


def _launch(page: gr.Blocks, sessions: Sessions, port: int | None, uploads: Path) -> str:
    def picture(request: Request) -> Response:
        session, hash = sessions.with_token(request.path_params["token"]), request.path_params["hash"]
        if session and hash.isalnum() and len(hash) == 64 and session.project.folder.pictures.has(hash):
            return FileResponse(session.project.picture_path(hash), headers={"Cache-Control": "private, max-age=3600"})
        return Response(status_code=404)

    if port is not None and not 0 < port < 65536:
        raise C2CError(f"--port is a number from 1 to 65535, not {port}.")
    try:
        _, address, _ = page.launch(
            server_name=None if sessions.hosted else LOOPBACK,
            server_port=port,
            # Each of these would otherwise be taken from the environment.
            share=False,
            ssr_mode=False,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
            max_file_size=MOST_UPLOAD,
            footer_links=[],
            theme=_theme(),
            css=STYLE,
            head=f"<script>{SCRIPT}</script>",
            app_kwargs={
                "routes": [Route("/pictures/{token}/{hash}.jpg", picture)],
                "middleware": [Middleware(Guard, uploads=uploads, loopback_only=not sessions.hosted)],
            },
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise C2CError(f"Cannot listen on port {port or '7860 or those after it'}; give another --port.") from error
    return str(address)


def _theme() -> gr.themes.Base:
    # Gradio's own copy of the font, whose semi-bold lacks the Latin letters.
    font = [gr.themes.LocalFont("IBM Plex Sans", weights=(400, 700)), gr.themes.Font("sans-serif")]
    theme = gr.themes.Base(primary_hue="indigo", neutral_hue="slate", radius_size="lg", font=font)
    return theme.set(
        body_text_color_subdued="*neutral_500",
        block_title_text_color="*body_text_color",
        button_primary_background_fill="*primary_600",
    )


class Guard:
    """Checks every request before Gradio sees it, and tells the browser to load nothing from elsewhere."""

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
