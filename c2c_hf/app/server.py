"""Starts the app, and holds the rules about what it serves and to whom."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import gradio as gr
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from c2c_hf.app.desk import Desks, OwnDesk
from c2c_hf.app.guard import Guard
from c2c_hf.app.markup import SCRIPT, STYLE
from c2c_hf.app.page import build_page
from c2c_hf.app.visitors import Visitors
from c2c_hf.core.messages import C2CError

LOOPBACK = "127.0.0.1"
MOST_UPLOAD = "30mb"


def serve(project_folder: str | os.PathLike[str], port: int | None = None, allow_private_hosts: bool = False) -> None:
    """Serve one project on loopback until Ctrl-C."""
    _until_stopped(OwnDesk(Path(project_folder), allow_private_hosts), port)


def serve_space(model: str, dataset: str | None = None, engine: Sequence[str] = ()) -> None:
    """Serve a pushed model to strangers, where GRADIO_SERVER_NAME and GRADIO_SERVER_PORT say (a Space sets them)."""
    with tempfile.TemporaryDirectory(prefix="c2c-visitors-", ignore_cleanup_errors=True) as folder:
        _until_stopped(Visitors(model, dataset, Path(folder), engine), None)


@contextmanager
def running(desks: Desks, port: int | None = None) -> Iterator[str]:
    """Yield the app's address."""
    with tempfile.TemporaryDirectory(prefix="c2c-uploads-", ignore_cleanup_errors=True) as folder, closing(desks):
        uploads = Path(folder).resolve()
        # Gradio serves all of its temporary folder, which by default it shares with every other Gradio app.
        os.environ.update(GRADIO_TEMP_DIR=str(uploads), GRADIO_ANALYTICS_ENABLED="False")
        # Else it sums up its timings with pandas after every event, for a page that is switched off.
        os.environ["GRADIO_ANALYTICS_CACHE_FREQUENCY"] = str(sys.maxsize)
        page = build_page(desks)
        try:
            yield _launch(page, desks, port, uploads)
        finally:
            page.close(verbose=False)


def _until_stopped(desks: Desks, port: int | None) -> None:
    with suppress(KeyboardInterrupt), running(desks, port) as address:
        print(f"The app is at {address} (Ctrl-C stops it)", flush=True)
        desks.of("").warm_up()
        while True:
            threading.Event().wait(0.5)  # On Windows, Ctrl-C does not break an endless wait.


def _launch(page: gr.Blocks, desks: Desks, port: int | None, uploads: Path) -> str:
    def picture(request: Request) -> Response:
        desk, hash = desks.with_token(request.path_params["token"]), request.path_params["hash"]
        if desk and hash.isalnum() and len(hash) == 64 and desk.project.folder.pictures.has(hash):
            return FileResponse(desk.project.picture_path(hash), headers={"Cache-Control": "private, max-age=3600"})
        return Response(status_code=404)

    if port is not None and not 0 < port < 65536:
        raise C2CError(f"--port is a number from 1 to 65535, not {port}.")
    try:
        _, address, _ = page.launch(
            server_name=None if desks.hosted else LOOPBACK,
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
                "middleware": [Middleware(Guard, uploads=uploads, loopback_only=not desks.hosted)],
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
