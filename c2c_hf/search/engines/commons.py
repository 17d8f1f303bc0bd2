"""Wikimedia Commons. Dates are upload dates."""

import html
import re
from typing import Any

from c2c_hf.core.network import contact
from c2c_hf.search.engines.base import NO_SAFE_SEARCH, WebEngine
from c2c_hf.search.records import EngineError, Hit, Page, Query

_WIDTH = 500  # Thumbnails come in a few fixed widths only. Originals can be tens of megabytes.


class Commons(WebEngine):
    name = "commons"
    address = "https://commons.wikimedia.org"
    needs = "nothing; your e-mail address or URL in C2C_CONTACT makes it faster"
    caution = NO_SAFE_SEARCH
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
        body = self.web.get("/w/api.php", (cursor or {}) | params).json()
        if "error" in body:
            raise EngineError(f"answered with an error ({self.quote(body['error']['info'])})")
        # Keyed by page id, and not in the order of rank.
        files = sorted(body.get("query", {}).get("pages", {}).values(), key=lambda file: file.get("index", 0))
        hits = [_hit(file["imageinfo"][0]) for file in files if file.get("imageinfo")]
        return Page(hits, body.get("continue") if files else None)


def _hit(info: dict[str, Any]) -> Hit:
    facts = {name: str(fact["value"]) for name, fact in (info.get("extmetadata") or {}).items()}
    return Hit(
        info.get("thumburl") or info.get("url", ""),
        page=info.get("descriptionurl"),
        licence=facts.get("LicenseShortName"),
        author=html.unescape(re.sub(r"<[^<>]*>", "", facts.get("Artist", ""))),
        date=facts.get("DateTime"),
    )
