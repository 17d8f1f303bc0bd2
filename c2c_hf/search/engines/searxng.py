"""A SearXNG server of the user's own."""

from base64 import b64encode
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from c2c_hf.core.messages import C2CError
from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.records import EngineDown, EngineError, Hit, Page, Query, title_of
from c2c_hf.search.web import Web

# These are in the images category of a stock server, and outnumber the photographs.
_ICON_SETS = ("devicons", "lucide", "material icons", "selfhst icons", "svgrepo", "uxwing")

# A spec is saved and shown, so a login that was typed into one is kept here, for this process only.
_typed: dict[str, str] = {}


class Searxng(WebEngine):
    name = "searxng"
    argument = ":URL"
    needs = "searxng:URL or SEARXNG_URL, for a server with json in its search.formats"
    variables = ("SEARXNG_URL",)
    safe_search = True
    metered = False

    def __init__(self, argument: str) -> None:
        url = _typed.get(argument, argument)
        if url == argument and _public(self.from_environment()) == argument:
            url = self.from_environment()
        parts = urlsplit(url)
        self._login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        self._params = {name: value for name, value in parse_qsl(parts.query) if name != "q"}
        header = b64encode(":".join(self._login or ()).encode()).decode()
        self.web = Web(argument, rate=None, secrets=[header, unquote(parts.password or ""), *self._params.values()])

    @classmethod
    def resolve(cls, argument: str) -> str:
        url = argument or cls.from_environment()
        public = _public(url)
        if not public:
            raise C2CError("searxng needs its server's address: use searxng:http://HOST:PORT, or set SEARXNG_URL.")
        if public != url:
            _typed[public] = url
        return public

    def page(self, query: Query, cursor: Any) -> Page:
        number = cursor or 1
        params = {"q": query.text, "format": "json", "categories": "images", "pageno": number, "safesearch": 2}
        reply = self.web.get("/search", self._params | params, auth=self._login)
        if reply.status == 403:
            raise EngineDown(reply.explained("it is blocking these requests, or json is not in its search.formats"))
        if reply.status == 401:
            raise EngineDown(
                reply.explained("it wants a login, which goes in SEARXNG_URL as https://USER:PASSWORD@HOST")
            )
        body = reply.json()
        results, broken = body["results"], body.get("unresponsive_engines")
        items = [item for item in results if isinstance(item, dict) and item.get("engine") not in _ICON_SETS]
        hits = [
            Hit(
                item.get("img_src", ""),
                thumbnail=item.get("thumbnail_src"),
                page=item.get("url"),
                author=item.get("author"),
                date=item.get("publishedDate"),
            )
            for item in items
        ]
        if broken and not hits and number == 1:
            causes = self.quote("; ".join(": ".join(map(str, pair)) for pair in broken))
            raise EngineError(f"got no answer from its own engines ({causes})")
        titles = [title_of(item.get("title"), item.get("content")) for item in items]
        return Page(hits, number + 1 if hits else None, doubtful=bool(broken), titles=titles)


def _public(url: str) -> str:
    """The server's address with no login or parameters; empty if it is not an address."""
    try:
        parts = urlsplit(url)
        _ = parts.port  # Raises if it is not a number.
    except ValueError:
        return ""
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
        return ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/').removesuffix('/search')}"
