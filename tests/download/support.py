"""Pictures, replies and a one-line download."""

import io
import random
import threading
import time
from pathlib import Path

from PIL import Image

from c2c_hf.download import Downloader, Link

FOLDER = Path("project")


def picture(seed=0, size=(64, 48), format="JPEG", **options):
    blobs = Image.frombytes("RGB", (4, 3), random.Random(seed).randbytes(36))
    output = io.BytesIO()
    blobs.resize(size, Image.Resampling.BICUBIC).save(output, format, **options)
    return output.getvalue()


def pictures(request):
    """A handler with another picture at every path, and no robots.txt."""
    return None if request.path == "/robots.txt" else picture(request.path)


def download(*links, allow_private_hosts=True, **options):
    """One whole run; the outcomes come in the order of the links."""
    links = [Link(link) if isinstance(link, str) else link for link in links]
    with Downloader(FOLDER, allow_private_hosts=allow_private_hosts, **options) as downloader:
        outcomes = {outcome.url: outcome for outcome in downloader.get(links)}
    return [outcomes[link.url] for link in links]


def statuses(*links, **options):
    return [outcome.status for outcome in download(*links, **options)]


def stored():
    return sorted(path.stem for path in FOLDER.rglob("*.jpg"))


def drip():
    while True:
        yield b"x"
        time.sleep(0.05)


class Crowd:
    """Counts the requests that are inside `with crowd:` at once."""

    def __init__(self):
        self.now = self.most = 0
        self._lock = threading.Lock()

    def __enter__(self):
        with self._lock:
            self.now += 1
            self.most = max(self.most, self.now)
            return self.now

    def __exit__(self, *exception):
        with self._lock:
            self.now -= 1
