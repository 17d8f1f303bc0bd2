"""The socket, and Uvicorn on it."""

import socket

import uvicorn
from starlette.types import ASGIApp

from c2c_hf.core.messages import C2CError


def listen(host: str, port: int) -> socket.socket:
    """Apart from the server, so that a port in use is reported before the model loads. Port 0 takes a free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise C2CError(f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another.") from error
    # asyncio sets this only on sockets of its own making. Without it, each answer waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: ASGIApp) -> uvicorn.Server:
    """Its `run([listener])` ends at Ctrl-C or SIGTERM, once the requests that it holds are answered."""
    return uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_level="warning"))
