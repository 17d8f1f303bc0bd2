"""Pictures that even a random backbone tells apart, in folders or behind a loopback search engine."""

import io
import random
from contextlib import contextmanager

from PIL import Image, ImageDraw

from tests.support.server import serve

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220), "yellow": (230, 230, 30)}


def picture(colour, index):
    rng = random.Random(f"{colour} {index}")
    image = Image.new("RGB", (64, 48), COLOURS[colour])
    for _ in range(5):
        x, y = rng.randrange(56), rng.randrange(40)
        ImageDraw.Draw(image).rectangle((x, y, x + 14, y + 14), fill=tuple(rng.randrange(256) for _ in range(3)))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG")
    return buffer.getvalue()


def class_folders(root, classes=tuple(COLOURS), count=8, first=0):
    """`classes` are colours, or a dict from folder names to colours."""
    for name in classes:
        (root / name).mkdir(parents=True, exist_ok=True)
        for index in range(first, first + count):
            colour = classes[name] if isinstance(classes, dict) else name
            (root / name / f"{index:03}.jpg").write_bytes(picture(colour, index))
    return root


@contextmanager
def colour_web(count=12, page=5):
    """A SearXNG that answers a colour's name. `replies` overrides a path, and `results` a query's list of paths."""

    def answer(request):
        if request.path in server.replies:
            reply = server.replies[request.path]
            return reply(request) if callable(reply) else reply
        if request.path == "/search":
            query, start = request.query["q"], (int(request.query["pageno"]) - 1) * page
            colour, first = query.split()[0], 100 * query.count(" ")
            usual = [f"/{colour}/{first + index}.jpg" for index in range(count)] if colour in COLOURS else []
            paths = server.results.get(query, usual)[start : start + page]
            return {"results": [{"img_src": server.url + path, "url": f"{server.url}/page"} for path in paths]}
        colour, _, name = request.path[1:].partition("/")
        return picture(colour, int(name.removesuffix(".jpg"))) if colour in COLOURS else None

    with serve(answer) as server:
        server.replies, server.results = {}, {}
        server.engine = f"searxng:{server.url}"
        yield server
