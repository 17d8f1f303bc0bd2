"""Google Images, through SerpApi or else Serper."""

import os
import re
from datetime import date
from typing import Any

from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.records import EngineDown, EngineError, Hit, Page, Query, title_of

_PAGES = 100
_PAID_PAGE, _FREE_PAGE = 100, 10  # Hits on one of Serper's pages.
_EARLIEST = date(1990, 1, 1)


class Google(WebEngine):
    name = "google"
    needs = "a key in SERPAPI_API_KEY or SERPER_API_KEY"
    variables = ("SERPAPI_API_KEY", "SERPER_API_KEY")
    safe_search = True
    filters = frozenset({"date"})

    def __init__(self, argument: str) -> None:
        self._serpapi = bool(os.environ.get("SERPAPI_API_KEY", "").strip())
        self.address = "https://serpapi.com" if self._serpapi else "https://google.serper.dev"
        if not self._serpapi:  # Serper documents neither a date filter nor safe search.
            self.filters = frozenset()
            self.caution = "is reached through Serper, which is asked for safe search but does not promise it"
        self._free = False  # Whether Serper has said that the key is a free one.
        super().__init__(argument)

    def page(self, query: Query, cursor: Any) -> Page:
        return self._from_serpapi(query, cursor or 1) if self._serpapi else self._from_serper(query, cursor or 1)

    def _from_serpapi(self, query: Query, number: int) -> Page:
        params = {"engine": "google_images", "q": query.text, "ijn": number - 1, "safe": "active", "nfpr": 1}
        if query.dated:
            params["start_date"] = (query.since or _EARLIEST).isoformat().replace("-", "")
            params["end_date"] = (query.until or date.today()).isoformat().replace("-", "")
        reply = self.web.get("/search.json", params | {"api_key": self.key})
        if reply.status == 429 and "run out of searches" in reply.text:
            raise EngineDown(reply.explained("the SerpApi account has run out of searches"))
        body = reply.json()
        if "error" in body:
            if "hasn't returned any results" in body["error"]:
                return Page([], doubtful=True)
            raise EngineError(reply.explained("an error"))
        items = body["images_results"]
        hits = [
            Hit(item.get("original") or item.get("thumbnail"), thumbnail=item.get("thumbnail"), page=item.get("link"))
            for item in items
        ]
        return _page(hits, items, number + 1 if number < _PAGES else None)

    def _from_serper(self, query: Query, cursor: int | list[int]) -> Page:
        """A bare cursor counts pages of 100, and a cursor in a list counts pages of 10."""
        if isinstance(cursor, int) and self._free:
            cursor = [(cursor - 1) * _PAID_PAGE // _FREE_PAGE + 1]
        number, size = (cursor, _PAID_PAGE) if isinstance(cursor, int) else (cursor[0], _FREE_PAGE)
        text = query.text if size == _PAID_PAGE else re.sub('["“”]', "", query.text)  # A free key refuses quotes too.
        body = {"q": text, "num": size, "page": number, "safe": "active"}
        reply = self.web.request("POST", "/images", json=body, headers={"X-API-KEY": self.key})
        if reply.status == 400 and "not allowed for free accounts" in reply.text and size == _PAID_PAGE:
            self._free = True
            return self._from_serper(query, cursor)
        if reply.status == 400 and "Not enough credits" in reply.text:
            raise EngineDown(reply.explained("the Serper account has no credits left"))
        items = reply.json()["images"]
        hits = [Hit(item.get("imageUrl"), thumbnail=item.get("thumbnailUrl"), page=item.get("link")) for item in items]
        following = number + 1 if size == _PAID_PAGE else [number + 1]
        return _page(hits, items, following if number < _PAGES else None)


def _page(hits: list[Hit], items: list[Any], cursor: Any) -> Page:
    titles = [title_of(item.get("title")) for item in items]
    return Page(hits, cursor if hits else None, doubtful=not hits, titles=titles)
