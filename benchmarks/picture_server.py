"""A stand-in for the web: photos of 500 to 2,560 px on many loopback hosts, with a delay and a SearXNG-style search.

    python benchmarks/picture_server.py CLASS_FOLDERS --photos CACHE --per-class 100
    c2c learn NAMES --engine searxng:URL --allow-private-hosts      # URL is the first one printed

From another benchmark:

    photos = make_photos(class_folders, cache, per_class=100)
    with running(photos, hosts=32, delay=0.08) as web:
        web.url, web.links(2000), web.hits("bengal"), web.requests()

The photos are enlarged from the folder's pictures, with grain so that they weigh what real ones do. A class with too
few pictures is filled up with other crops of them, which a cleaner may take for near-duplicates.
"""

import argparse
import asyncio
import io
import itertools
import json
import random
import socket
import subprocess
import sys
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops

from c2c_hf.core.files import atomic
from c2c_hf.core.pictures import Picture, picture_files

PAGE = 100


def make_photos(data: Path, cache: Path, per_class: int) -> Path:
    """Returns a folder of class folders, made once."""
    folder = cache / f"{'-'.join(data.resolve().parts[-2:])}-{per_class}"
    jobs = []
    for source in sorted(path for path in data.iterdir() if path.is_dir()):
        files = picture_files(source)
        for n in range(per_class if files else 0):
            jobs.append((files[n % len(files)], folder / source.name / f"{n:05}.jpg", n >= len(files)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: _make_photo(*job), [job for job in jobs if not job[1].exists()]))
    return folder


def _make_photo(source: Path, target: Path, crop: bool) -> None:
    chance, image = random.Random(f"{target.parent.name}/{target.name}"), Picture.of(source).open()
    if crop:
        left, top, right, bottom = (round(chance.uniform(0, 0.25) * side) for side in image.size * 2)
        image = image.crop((left, top, image.width - right, image.height - bottom))
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if chance.random() < 0.5 else image
    scale = 500 * (2560 / 500) ** chance.random() / max(image.size)  # Small photos are the commoner ones.
    image = image.resize([max(1, round(side * scale)) for side in image.size], Image.Resampling.BILINEAR)
    with atomic(target) as temporary:
        ImageChops.add(image, _grain().crop((0, 0, *image.size)), offset=-128).save(temporary, "JPEG", quality=85)


@cache
def _grain() -> Image.Image:
    return Image.fromarray(np.random.default_rng(0).normal(128, 5, (2560, 2560)).astype(np.uint8)).convert("RGB")


@dataclass
class Web:
    photos: Path
    hosts: list[str]

    def __post_init__(self):
        self.files = sorted(self.photos.glob("*/*.jpg"))
        self.url = self.hosts[0]

    def link(self, n: int, kind: str = "photo") -> str:
        """Every `n` gives other bytes. `kind` may name a fault: see `_Site.photo`."""
        return f"{self.hosts[n % len(self.hosts)]}/{kind}/{n}.jpg"

    def links(self, count: int) -> list[str]:
        return [self.link(n) for n in range(count)]

    def body(self, n: int) -> bytes:
        return self.files[n % len(self.files)].read_bytes() + str(n).encode()

    def hits(self, query: str) -> list[str]:
        """The links of the class with the longest name that the query holds."""
        words = f" {query.lower().replace('_', ' ')} "
        names = {file.parent.name for file in self.files}
        name = max((name for name in names if f" {name.lower().replace('_', ' ')} " in words), key=len, default=None)
        return [self.link(n) for n, file in enumerate(self.files) if file.parent.name == name]

    def requests(self) -> Counter:
        """How often each path was asked for."""
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/requests") as reply:
            return Counter(json.load(reply))


@contextmanager
def running(photos: Path, hosts: int = 32, delay: float = 0.08):
    """Serves from a process of its own, so that it counts toward nobody's memory."""
    command = [sys.executable, __file__, str(photos), "--hosts", str(hosts), "--delay", str(delay)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Web(photos, server.stdout.readline().split())
        finally:
            server.kill()


class _Site:
    def __init__(self, web: Web, delay: float):
        self.web, self.delay, self.requests = web, delay, Counter()

    async def answer(self, request):
        from aiohttp.web import Response, json_response

        self.requests[request.path] += 1
        await asyncio.sleep(self.delay)
        match request.path.removesuffix(".jpg").split("/")[1:]:
            case ["requests"]:
                return json_response(self.requests)
            case ["search"]:
                first = (int(request.query.get("pageno", 1)) - 1) * PAGE
                links = self.web.hits(request.query["q"])[first : first + PAGE]
                results = [{"img_src": link, "url": f"{link}.html", "engine": "bing images"} for link in links]
                return json_response({"results": results, "unresponsive_engines": []})
            case [kind, n] if n.isdigit():
                return await self.photo(request, kind, int(n))
        return Response(status=404)

    async def photo(self, request, kind: str, n: int):
        from aiohttp.web import Response

        match kind:
            case "429" if self.requests[request.path] == 1:
                return Response(status=429, headers={"Retry-After": "1"})
            case "photo" | "429":
                return Response(body=self.web.body(n), content_type="image/jpeg")
            case "redirect":
                return Response(status=302, headers={"Location": f"{self.web.url}/photo/{n}.jpg"})
            case "html":
                return Response(text="<html>Please sign in</html>", content_type="text/html")
            case "truncated":
                return Response(body=self.web.body(n)[:8000], content_type="image/jpeg")
            case "endless":
                return await _stream(request, itertools.repeat(bytes(1 << 18)), pause=0)
            case "drip":
                return await _stream(request, itertools.repeat(b"x"), pause=1)
            case "huge-file":
                return await _stream(request, itertools.repeat(bytes(1 << 18), 4000), pause=0, length=4000 << 18)
            case "huge-picture":
                return Response(body=_huge_picture(), content_type="image/png")
        return Response(status=404)


async def _stream(request, chunks, pause: float, length: int | None = None):
    from aiohttp.web import StreamResponse

    response = StreamResponse()
    response.content_length = length
    with suppress(ConnectionError):
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
            await asyncio.sleep(pause)
    return response


@cache
def _huge_picture() -> bytes:
    output = io.BytesIO()
    Image.new("1", (12_000, 12_000)).save(output, "PNG")
    return output.getvalue()


def _listen(n: int) -> socket.socket:
    try:
        return socket.create_server((f"127.0.0.{n + 1}", 0))
    except OSError:  # macOS has one loopback address; another port also counts as another host.
        return socket.create_server(("127.0.0.1", 0))


async def _serve(photos: Path, hosts: int, delay: float) -> None:
    from aiohttp.web import Server

    listeners = [_listen(n) for n in range(hosts)]
    web = Web(photos, ["http://{}:{}".format(*listener.getsockname()) for listener in listeners])
    server = Server(_Site(web, delay).answer, access_log=None)
    for listener in listeners:
        await asyncio.get_running_loop().create_server(server, sock=listener, backlog=512)
    print(*web.hosts, flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder of class folders")
    parser.add_argument(
        "--photos", type=Path, help="make photos here; without it, the .jpg files are served as they are"
    )
    parser.add_argument("--per-class", type=int, default=100)
    parser.add_argument("--hosts", type=int, default=32)
    parser.add_argument("--delay", type=float, default=0.08, help="seconds before each reply")
    options = parser.parse_args()
    folder = make_photos(options.data, options.photos, options.per_class) if options.photos else options.data
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(folder, options.hosts, options.delay))
