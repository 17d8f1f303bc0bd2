"""A loopback HTTP server that records what it is asked.

with serve(lambda request: Reply(b"hello")) as server:
    ...  # server.url + "/path"
assert server.paths == ["/path"]

A handler takes a `Request` and returns a `Reply`, a bare body (bytes, text, or a dict or list to send as JSON),
a bare status, or None for 404. A dict from paths to any of these may stand in for the handler.
"""

import json
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any
from unittest import mock
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    target: str  # As sent, with its query string.
    path: str  # Still percent-encoded.
    query: dict[str, str]
    headers: Message
    body: bytes
    client_port: int  # The same for requests that share a connection.

    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    body: Any = b""  # An iterator of bytes is streamed, and the connection closed after it.
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, handler, host):
        super().__init__((host, 0), _Connection)
        self.handler = (lambda request: handler.get(request.path)) if isinstance(handler, dict) else handler
        self.host, self.port = self.server_address
        self.url = f"http://{self.host}:{self.port}"
        self.requests: list[Request] = []
        self.stopped = False

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        if self.server.stopped:  # Kept-alive connections outlive the listening socket.
            self.close_connection = True
            return
        parts = urlsplit(self.path)
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        request = Request(self.command, self.path, parts.path, query, self.headers, self.body(), self.client_address[1])
        self.server.requests.append(request)
        reply = self.server.handler(request)
        if not isinstance(reply, Reply):
            reply = Reply(status=reply or 404) if reply is None or isinstance(reply, int) else Reply(reply)
        body, headers = reply.body, {}
        if isinstance(body, dict | list):
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        if isinstance(body, str):
            body = body.encode()
            headers.setdefault("Content-Type", "text/html; charset=utf-8")
        if isinstance(body, bytes):
            body, headers["Content-Length"] = [body], str(len(body))
        else:
            headers["Connection"] = "close"
        self.send_response(reply.status)
        for name, value in (headers | {name.title(): value for name, value in reply.headers.items()}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            for chunk in body:
                self.wfile.write(chunk)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, *args):
        pass


@contextmanager
def serve(handler, host="127.0.0.1") -> Iterator[Server]:
    with Server(handler, host) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopped = True
            server.shutdown()


@contextmanager
def under_public_name(server, name="pictures.example"):
    """Links to a private address are never pushed, so this gives a server a name that only this process resolves."""
    resolve, url = socket.getaddrinfo, server.url

    def getaddrinfo(host, *args, **options):
        return resolve(server.host if host == name else host, *args, **options)

    with mock.patch("socket.getaddrinfo", getaddrinfo):
        server.url = f"http://{name}:{server.port}"
        yield server
    server.url = url
