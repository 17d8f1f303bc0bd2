"""Wikimedia Commons. Dates are upload dates."""

import re
from typing import Any

from c2c_hf.core.network import contact
from c2c_hf.search.engines.base import NO_SAFE_SEARCH, WebEngine
from c2c_hf.search.records import EngineError, Hit, Page, Query, title_of
from c2c_hf.search.web import plain_text

_WIDTH = 500  # Thumbnails come in a few fixed widths only. Originals can be tens of megabytes.


class Commons(WebEngine):
    name = "commons"
    address = "https://commons.wikimedia.org"
    needs = "nothing; your e-mail address or URL in C2C_CONTACT makes it faster"
    caution = NO_SAFE_SEARCH
    is_catalogue = True
    filters = frozenset({"date", "licence"})

    def __init__(self, argument: str) -> None:
        self.rate = (3, 1.0) if contact() else (10, 61.0)
        super().__init__(argument)

    def page(self, query: Query, cursor: Any) -> Page:
        terms = ["filetype:bitmap", re.sub(r'[:"*?~\\]', " ", query.text)]  # Those marks are search syntax.
        terms += [f"creationdate:{sign}{day}" for sign, day in ((">=", query.since), ("<=", query.until)) if day]
        params = {
            "action": "query",
            "format": "json",
            "generator": "search",
            "gsrnamespace": 6,
            "gsrsearch": " ".join(terms),
            "gsrlimit": 50,
            "prop": "imageinfo",
            "iiprop": "url|extmetadata",
            "iiurlwidth": _WIDTH,
        }
        reply = self.web.get("/w/api.php", (cursor or {}) | params)
        body = reply.json()
        if "error" in body:
            raise EngineError(reply.explained("an error"))
        # Keyed by page id, and not in the order of rank.
        files = sorted(body.get("query", {}).get("pages", {}).values(), key=lambda file: file.get("index", 0))
        shown = [file for file in files if file.get("imageinfo")]
        hits = [_hit(file["imageinfo"][0]) for file in shown]
        return Page(hits, body.get("continue") if files else None, titles=list(map(_title, shown)))


def _facts(info: dict[str, Any]) -> dict[str, str]:
    return {name: plain_text(str(fact["value"])) for name, fact in (info.get("extmetadata") or {}).items()}


def _title(file: dict[str, Any]) -> str:
    facts = _facts(file["imageinfo"][0])
    return title_of(file.get("title"), facts.get("ImageDescription"), facts.get("Categories"))


def _hit(info: dict[str, Any]) -> Hit:
    facts = _facts(info)
    return Hit(
        info.get("thumburl") or info.get("url", ""),
        page=info.get("descriptionurl"),
        licence=facts.get("LicenseShortName"),
        author=facts.get("Artist"),
        date=facts.get("DateTime"),
    )
