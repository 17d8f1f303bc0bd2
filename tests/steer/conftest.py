"""A loopback engine whose pictures show known things to a made-up backbone that reads text."""

import hashlib
import io
import zlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from c2c_hf import Project
from c2c_hf.core.examples import Features, TextEncoder
from c2c_hf.core.vectors import unit
from c2c_hf.embed import Backbone
from tests.clean.world import WIDTH, direction
from tests.support.models import tiny_siglip
from tests.support.server import serve

CATS = ["bengal", "bombay", "havana", "persian", "siamese", "sphynx"]
OTHERS = ["cat", "city", "dog", "guitar", "house", "liquor", "pizza"]
# What a name means when it stands alone. The text side knows that a Bombay is also a cat, but not that a Havana is.
ALONE = {"bombay": {"liquor": 0.9, "cat": 0.4}, "havana": {"city": 1.1}}


def meaning(thing):
    """`a+b` shows both, and the cat `twin` can hardly be told from a Persian."""
    if "+" in thing:
        return 0.8 * sum(map(meaning, thing.split("+")))
    if thing == "twin":
        return meaning("persian") + 0.04 * direction("twin")
    return direction("cat") + 0.5 * direction(thing) if thing in CATS else 1.1 * direction(thing)


def encode(prompts):
    def one(prompt):
        words = prompt.split()[4:]
        if len(words) == 1 and words[0] in ALONE:
            said = sum(share * direction(word) for word, share in ALONE[words[0]].items())
        elif breeds := [word for word in words if word in CATS]:
            said = 0.8 * direction("cat") + direction(breeds[0])
        elif known := [word for word in words if word in OTHERS]:
            said = unit(sum(map(direction, known)))
        else:
            said = 0.05 * direction(prompt)
        return unit(3 * direction("text") + (1 if words else 1.7) * direction("photo") + said)

    return np.array([one(prompt) for prompt in prompts], np.float32)


TEXT = TextEncoder(encode, 60.0, -10.0)


class Web:
    """`results` maps a query to the things that it finds. Any other query finds the thing that its first word names."""

    def __init__(self):
        self.results, self.shows, self.available = {}, {}, 12

    def picture(self, thing, seed):
        pixels = np.random.default_rng(zlib.crc32(f"{thing} {seed}".encode())).integers(0, 256, (6, 6, 3), np.uint8)
        Image.fromarray(pixels).resize((48, 48), Image.Resampling.BICUBIC).save(file := io.BytesIO(), "JPEG")
        self.shows[hashlib.sha256(file.getvalue()).hexdigest()] = thing
        return file.getvalue()

    def answer(self, request):
        if request.path == "/search":
            query, page = request.query["q"], int(request.query["pageno"]) - 1
            things = self.results.get(query, self.results.get(query.split()[0], [query.split()[0]] * self.available))
            seed = zlib.crc32(query.encode()) if query in self.results and " " in query else 0
            links = [f"{self.server.url}/{thing}/{seed}-{rank}.jpg" for rank, thing in enumerate(things)]
            return {"results": [{"img_src": link, "title": query} for link in links[100 * page :][:100]]}
        return self.picture(*request.path[1:].split("/")) if request.path.endswith(".jpg") else None

    def features(self, hashes):
        def one(hash):
            thing, noise = self.shows[hash], np.random.default_rng(int(hash[:8], 16)).normal(size=WIDTH)
            return 0.7 * direction("photo") + meaning(hash if thing == "junk" else thing) + 0.35 * unit(noise)

        return (WIDTH**0.5 * unit(np.array([one(hash) for hash in hashes]).reshape(-1, WIDTH))).astype(np.float32)

    @property
    def queries(self):
        return list(dict.fromkeys(each.query["q"] for each in self.server.requests if each.path == "/search"))

    def learn(self, names=(), **options):
        first = {} if self.project.classes else {"engine": f"searxng:{self.server.url}", "backbone": self.backbone}
        return self.project.learn(names, **{"allow_private_hosts": True, **first, **options})

    def kept(self, name):
        """What the pictures show that the class was trained on."""
        return sorted(self.shows[row["hash"]] for row in self.project.rows(name) if row["status"] == "kept")


@pytest.fixture(scope="session")
def wide_backbone(tmp_path_factory):
    return str(tiny_siglip(tmp_path_factory.mktemp("wide"), width=WIDTH))


@pytest.fixture
def web(wide_backbone, monkeypatch):
    web, open_backbone = Web(), Backbone.open
    web.project, web.backbone, web.text = Project("project"), wide_backbone, TEXT
    monkeypatch.setattr(Backbone, "open", lambda name, **options: replace(open_backbone(name), text=web.text))
    monkeypatch.setattr(Backbone, "warm", lambda self, pictures, **options: {each.hash: "" for each in pictures})
    monkeypatch.setattr(
        Backbone, "features", lambda self, pictures, **_: Features(web.features(p.hash for p in pictures), self.text)
    )
    with serve(web.answer) as web.server:
        yield web
