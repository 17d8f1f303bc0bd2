"""Brave's image API, which has one page for each query."""

from typing import Any

from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.records import EngineDown, Hit, Page, Query, title_of


class Brave(WebEngine):
    name = "brave"
    address = "https://api.search.brave.com"
    needs = "a key in BRAVE_API_KEY"
    variables = ("BRAVE_API_KEY",)
    rate = (1, 1.1)
    safe_search = True

    def page(self, query: Query, cursor: Any) -> Page:
        params = {"q": query.text, "count": 200, "safesearch": "strict", "spellcheck": "false"}
        headers = {"X-Subscription-Token": self.key, "Accept": "application/json"}
        reply = self.web.get("/res/v1/images/search", params, headers=headers)
        if reply.status == 422 and "SUBSCRIPTION_TOKEN_INVALID" in reply.text:
            raise EngineDown(reply.explained("it refused the key in BRAVE_API_KEY"))
        items = reply.json()["results"]
        hits = [
            Hit(
                (item.get("properties") or {}).get("url", ""),
                thumbnail=(item.get("thumbnail") or {}).get("src"),
                page=item.get("url"),
            )
            for item in items
        ]
        return Page(hits, titles=[title_of(item.get("title")) for item in items])
