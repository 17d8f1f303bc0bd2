"""Bing's image page; its API was retired in 2025."""

import json
from html.parser import HTMLParser
from typing import Any

from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.records import EngineError, Hit, Page, Query

_PAGE = 35
_DEPTH = 1000


class Bing(WebEngine):
    name = "bing"
    address = "https://www.bing.com"
    safe_search = True
    revision = 2  # Revision 1 cached blocks that looked like results.
    as_browser = True

    def page(self, query: Query, cursor: Any) -> Page:
        first = cursor or 1
        params = {"q": query.text, "async": 1, "first": first, "count": _PAGE, "adlt": "strict"}
        results = _Results()
        results.feed(self.web.get("/images/async", params).ok().text)
        if not results.hits and first == 1:
            raise EngineError("answered 200 with a page that has no pictures, which may be a block")
        more = results.hits and first + _PAGE <= _DEPTH
        return Page(results.hits, first + _PAGE if more else None, doubtful=not results.hits)


class _Results(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.hits: list[Hit] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "a" and "iusc" in (values.get("class") or "").split() and (data := values.get("m")):
            item = json.loads(data)
            self.hits.append(Hit(item.get("murl"), thumbnail=item.get("turl"), page=item.get("purl")))
