import io
import zlib
from urllib.parse import quote, unquote

import numpy as np
import pytest
from PIL import Image

from tests.support.hub import loopback_hub
from tests.support.models import tiny_dinov2
from tests.support.server import serve, under_public_name

PICTURES = 12


def picture(name, number):
    """Blocks of noise in the class's own colour."""
    colour = np.random.default_rng(zlib.crc32(name.encode())).uniform(80, 175, 3)
    noise = np.random.default_rng(zlib.crc32(f"{name} {number}".encode())).normal(0, 50, (4, 4, 3))
    buffer = io.BytesIO()
    Image.fromarray((colour + noise).clip(0, 255).astype(np.uint8)).resize((96, 96)).save(buffer, "JPEG")
    return buffer.getvalue()


@pytest.fixture
def hub():
    with loopback_hub() as hub:
        yield hub


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return tiny_dinov2(tmp_path_factory.mktemp("secret-backbone"))


@pytest.fixture
def web():
    """A picture host, whose answer for a path is replaced through `.changes`, and a SearXNG as `.engine`."""

    def show(request):
        if request.path in host.changes:
            return host.changes[request.path]
        name, _, number = request.path[1:].rpartition("/")
        return picture(unquote(name), number) if name else None

    def search(request):
        links = [f"{host.url}/{quote(request.query['q'], safe='')}/{number}" for number in range(PICTURES)]
        return {"results": [{"img_src": link, "url": host.url} for link in links if request.query["pageno"] == "1"]}

    with serve(show) as host, serve(search) as searxng, under_public_name(host):
        host.changes, host.searxng, host.engine = {}, searxng, f"searxng:{searxng.url}"
        yield host
