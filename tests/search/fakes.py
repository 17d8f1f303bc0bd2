"""Each engine's wire format, written from its documentation, with made-up links."""

import html
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tests.support.server import Request

KEY = "made-up/key+0123456789"
PAGE = "https://pages.example/1"
UPLOADED = "2019-06-15"


class Titled(str):
    """A link that an engine gives with a title. A plain one has none."""

    def __new__(cls, link, text):
        titled = super().__new__(cls, link)
        titled.text = text
        return titled


def title(link, field="title"):
    return {field: link.text} if isinstance(link, Titled) else {}


@dataclass(frozen=True)
class Fake:
    engine: str
    body: Callable[[list[str]], Any]  # A page of these links, which promises more pages.
    is_first: Callable[[Request], bool]
    text: Callable[[Request], str]
    is_strict: Callable[[Request], bool] | None
    variable: str | None = None

    def handler(self, first, later=()):
        def answer(request):
            if request.path == "/":
                return '<script>x={vqd="4-123"}</script>'
            if request.path == "/v1/taxa/autocomplete":
                return {"results": [{"id": 7, "name": "Vulpes vulpes", "rank": "species"}]}
            return self.body(list(first if self.is_first(request) else later))

        return answer


def sends(name, value):
    return lambda request: request.query.get(name) == value


def q(request):
    return request.query["q"]


def searxng(links):
    return {"results": [{"img_src": link, "url": PAGE, **title(link)} for link in links], "unresponsive_engines": []}


def _bing(links):
    items = ({"murl": link, "purl": PAGE, **title(link, "t")} for link in links)
    anchors = (f'<a class="iusc" m="{html.escape(json.dumps(item))}">' for item in items)
    return f"<div>{''.join(anchors)}</div>"


def _openverse(links):
    credit = {"foreign_landing_url": PAGE, "license": "by", "license_version": "4.0", "creator": "Ann"}
    return {"page_count": 999, "results": [{"url": link, **credit, **title(link)} for link in links]}


def _flickr(links):
    credit = {"id": "1", "owner": "2@N0", "license": "11", "ownername": "Ann", "dateupload": "1560600000"}
    return {
        "stat": "ok",
        "photos": {"pages": "999", "photo": [{"url_m": link, **credit, **title(link)} for link in links]},
    }


def _commons(links):
    facts = {"LicenseShortName": "CC BY 4.0", "Artist": '<a href="//x">Ann</a>', "DateTime": f"{UPLOADED} 12:00:00"}
    info = {"descriptionurl": PAGE, "extmetadata": {name: {"value": value} for name, value in facts.items()}}
    pages = {
        str(n): {"index": n, "imageinfo": [{"thumburl": link, **info}], **title(link)} for n, link in enumerate(links)
    }
    return {"continue": {"gsroffset": 50}, "query": {"pages": dict(reversed(pages.items()))}}


def _inaturalist(links):
    credit = {"uri": PAGE, "observed_on": UPLOADED, "user": {"login": "Ann"}}
    results = [{"photos": [{"url": link, "license_code": "cc-by"}], **credit} for link in links]
    return {"total_results": 9999, "results": results}


FAKES = {
    "duckduckgo": Fake(
        "duckduckgo",
        lambda links: {
            "next": "i.js?s=100",
            "results": [{"image": link, "url": PAGE, **title(link)} for link in links],
        },
        sends("s", None),
        q,
        sends("p", "1"),
    ),
    "bing": Fake("bing", _bing, sends("first", "1"), q, sends("adlt", "strict")),
    "openverse": Fake("openverse", _openverse, sends("page", "1"), q, sends("mature", None)),
    "flickr": Fake(
        "flickr", _flickr, sends("page", "1"), lambda r: r.query["text"], sends("safe_search", "1"), "FLICKR_API_KEY"
    ),
    "serpapi": Fake(
        "google",
        lambda links: {"images_results": [{"original": link, "link": PAGE, **title(link)} for link in links]},
        sends("ijn", "0"),
        q,
        sends("safe", "active"),
        "SERPAPI_API_KEY",
    ),
    "serper": Fake(
        "google",
        lambda links: {"images": [{"imageUrl": link, "link": PAGE, **title(link)} for link in links]},
        lambda request: request.json()["page"] == 1,
        lambda request: request.json()["q"],
        lambda request: request.json()["safe"] == "active",
        "SERPER_API_KEY",
    ),
    "brave": Fake(
        "brave",
        lambda links: {"results": [{"properties": {"url": link}, "url": PAGE, **title(link)} for link in links]},
        lambda request: True,
        q,
        sends("safesearch", "strict"),
        "BRAVE_API_KEY",
    ),
    "searxng": Fake("searxng", searxng, sends("pageno", "1"), q, sends("safesearch", "2")),
    "commons": Fake("commons", _commons, sends("gsroffset", None), lambda r: r.query["gsrsearch"], None),
    "inaturalist": Fake("inaturalist", _inaturalist, sends("page", "1"), q, None),
}


def links(count, name="a"):
    return [f"https://pictures.example/{name}/{number}.jpg" for number in range(count)]
