"""Bing's image page; its API was retired in 2025."""

import json
from html.parser import HTMLParser
from typing import Any

from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.records import EngineBusy, Hit, Page, Query, title_of

_PAGE = 35
_DEPTH = 1000


class Bing(WebEngine):
    name = "bing"
    address = "https://www.bing.com"
    safe_search = True
    revision = 2  # Revision 1 cached blocks that looked like results.
    as_browser = True
    metered = False

    def page(self, query: Query, cursor: Any) -> Page:
        first = cursor or 1
        params = {"q": query.text, "async": 1, "first": first, "count": _PAGE, "adlt": "strict"}
        for _ in range(1 if first == 1 else 2):  # An empty later page is the end only if it comes twice.
            results, reply = _Results(), self.web.get("/images/async", params).ok()
            results.feed(reply.text)
            if results.hits:
                return Page(results.hits, first + _PAGE if first + _PAGE <= _DEPTH else None, titles=results.titles)
        if first == 1:
            raise EngineBusy(reply.explained("a page that has no pictures, which may be a block"))
        return Page([], doubtful=True)


class _Results(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.hits: list[Hit] = []
        self.titles: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "a" and "iusc" in (values.get("class") or "").split() and (data := values.get("m")):
            item = json.loads(data)
            self.hits.append(Hit(item.get("murl"), thumbnail=item.get("turl"), page=item.get("purl")))
            self.titles.append(title_of(item.get("t"), item.get("desc")))
