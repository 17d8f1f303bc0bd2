"""Starts the app: on loopback for one's own project, or through Gradio's server on a Space."""

import os
import socket
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Receive, Scope, Send

from c2c_hf.app.routes import site
from c2c_hf.app.session import Owner
from c2c_hf.app.visitors import Visitors
from c2c_hf.core.messages import C2CError
from c2c_hf.server.listening import address_of, listen

LOOPBACK = "127.0.0.1"
_USUAL_PORTS = range(7860, 7960)


def serve(project_folder: str | os.PathLike[str], port: int | None = None, allow_private_hosts: bool = False) -> None:
    """Serve one project on loopback until Ctrl-C."""
    if port is not None and not 0 < port < 65536:
        raise C2CError(f"--port is a number from 1 to 65535, not {port}.")
    with (
        suppress(KeyboardInterrupt),
        closing(Owner(Path(project_folder), allow_private_hosts)) as owner,
        running(site(owner), port) as address,
    ):
        _announce(f"{address}{owner.token}/")
        owner.session.warm_up()
        _wait()


def serve_space(model: str, dataset: str | None = None, engine: Sequence[str] = ()) -> None:
    """Serve a pushed model to strangers, where GRADIO_SERVER_NAME and GRADIO_SERVER_PORT say (a Space sets them)."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    import gradio

    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="c2c-visitors-", ignore_cleanup_errors=True) as folder,
        closing(Visitors(model, dataset, Path(folder), engine)) as visitors,
    ):
        server = gradio.Server(middleware=[Middleware(_in_place_of, ours=site(visitors))])
        # The first three would otherwise be taken from the environment.
        _, address, _ = server.launch(
            share=False, ssr_mode=False, mcp_server=False, quiet=True, prevent_thread_lock=True
        )
        _announce(address)
        visitors.newcomer().warm_up()
        _wait()


@contextmanager
def running(app: ASGIApp, port: int | None = None) -> Iterator[str]:
    """Serve on loopback from another thread, and yield the address. Port 0 is any free one."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=2))
    with _listening(port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"{address_of(listener)}/"
        finally:
            server.should_exit = True
            thread.join()


def _listening(port: int | None) -> socket.socket:
    for each in _USUAL_PORTS if port is None else [port]:
        with suppress(C2CError):
            return listen(LOOPBACK, each)
    raise C2CError(f"Cannot listen on port {port or '7860 or those after it'}; give another --port.")


def _in_place_of(gradio_app: ASGIApp, ours: ASGIApp) -> ASGIApp:
    """Of Gradio's routes, which serve files and relay requests, only the one that its launch calls stays open."""

    async def choose(scope: Scope, receive: Receive, send: Send) -> None:
        is_gradios = scope["type"] == "lifespan" or scope["path"] == "/gradio_api/startup-events"
        await (gradio_app if is_gradios else ours)(scope, receive, send)

    return choose


def _announce(address: str) -> None:
    print(f"The app is at {address} (Ctrl-C stops it)", flush=True)


def _wait() -> None:
    while True:
        threading.Event().wait(0.5)  # On Windows, Ctrl-C does not break an endless wait.
