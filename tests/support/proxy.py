"""A TCP proxy on loopback that breaks connections on demand."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as behind:
            other = {self.request: behind, behind: self.request}
            while True:
                for side in select.select(list(other), [], [])[0]:
                    data = side.recv(65536)
                    if not data or self.server.down:
                        return
                    other[side].sendall(data)


@contextmanager
def proxy_to(address):
    """While its `down` is true, it closes each connection on which anything is sent."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as proxy:
        proxy.daemon_threads, proxy.down = True, False
        proxy.target, proxy.url = ("127.0.0.1", urlsplit(address).port), f"http://127.0.0.1:{proxy.server_address[1]}/"
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
