"""A small web on loopback: a SearXNG-style search over drawn pictures, with the faults of a real one."""

import io
import json
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from PIL import Image

from c2c_hf.demo.drawing import THINGS, draw

_GOOD, _OFF_TOPIC, _DEAD, _PAGE = 22, 3, 3, 20


def _results(thing: str) -> list[bytes | None]:
    """What a search for it finds, in rank order. None is a dead link."""
    rng = random.Random(f"web {thing}")
    good = [draw(thing, rng) for _ in range(_GOOD)]
    pictures = [*good, *(draw(None, rng) for _ in range(_OFF_TOPIC)), good[0], good[1].resize((240, 220))]
    results = [*map(_jpeg, pictures), *[None] * _DEAD]
    rng.shuffle(results)
    return results


def _jpeg(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


@contextmanager
def drawn_web() -> Iterator[str]:
    """Yield the search engine's address."""
    results = {thing: _results(thing) for thing in THINGS}
    files = {f"/{thing}/{rank}.jpg": body for thing, bodies in results.items() for rank, body in enumerate(bodies)}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            if url.path == "/search":
                query = parse_qs(url.query)
                thing, start = query["q"][0].split()[0], (int(query["pageno"][0]) - 1) * _PAGE
                ranks = range(len(results.get(thing, ())))[start : start + _PAGE]
                hits = [{"img_src": f"{address}/{thing}/{rank}.jpg", "url": f"{address}/{thing}"} for rank in ranks]
                self._answer(200, "application/json", json.dumps({"results": hits}).encode())
            elif body := files.get(url.path):
                self._answer(200, "image/jpeg", body)
            else:
                self._answer(404, "text/plain", b"Not found")

        def _answer(self, status: int, kind: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Requests would scroll the progress bars away."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield address
        finally:
            server.shutdown()
