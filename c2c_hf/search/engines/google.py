"""Google Images, through SerpApi or else Serper."""

import os
from datetime import date
from typing import Any

from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.records import EngineDown, EngineError, Hit, Page, Query

_PAGES = 100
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
        super().__init__(argument)

    def page(self, query: Query, cursor: Any) -> Page:
        number = cursor or 1
        hits = self._from_serpapi(query, number) if self._serpapi else self._from_serper(query, number)
        return Page(hits, number + 1 if hits and number < _PAGES else None, doubtful=not hits)

    def _from_serpapi(self, query: Query, number: int) -> list[Hit]:
        params = {"engine": "google_images", "q": query.text, "ijn": number - 1, "safe": "active", "nfpr": 1}
        if query.dated:
            params["start_date"] = (query.since or _EARLIEST).isoformat().replace("-", "")
            params["end_date"] = (query.until or date.today()).isoformat().replace("-", "")
        reply = self.web.get("/search.json", params | {"api_key": self.key})
        if reply.status == 429 and "run out of searches" in reply.text:
            raise EngineDown("answered 429: the SerpApi account has run out of searches")
        body = reply.json()
        if "error" in body:
            if "hasn't returned any results" in body["error"]:
                return []
            raise EngineError(f"answered with an error ({self.quote(body['error'])})")
        return [
            Hit(item.get("original") or item.get("thumbnail"), thumbnail=item.get("thumbnail"), page=item.get("link"))
            for item in body["images_results"]
        ]

    def _from_serper(self, query: Query, number: int) -> list[Hit]:
        body = {"q": query.text, "num": 100, "page": number, "safe": "active"}
        reply = self.web.request("POST", "/images", json=body, headers={"X-API-KEY": self.key})
        if reply.status == 400 and "Not enough credits" in reply.text:
            raise EngineDown("answered 400: the Serper account has no credits left")
        return [
            Hit(item.get("imageUrl"), thumbnail=item.get("thumbnailUrl"), page=item.get("link"))
            for item in reply.json()["images"]
        ]
