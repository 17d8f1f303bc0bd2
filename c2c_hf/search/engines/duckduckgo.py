"""DuckDuckGo's image page. Its pictures are Bing's, so agreement between the two is not two opinions."""

import re
from typing import Any

from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.records import EngineDown, EngineError, Hit, Page, Query, title_of
from c2c_hf.search.web import Reply

_PAGE = 100
_AS_ITS_SCRIPT_ASKS = {
    "Accept": "*/*",
    "Referer": "https://duckduckgo.com/",
    "Sec-Fetch-Dest": "empty",
    "Sec-Fetch-Mode": "cors",
    "Sec-Fetch-Site": "same-origin",
}


class DuckDuckGo(WebEngine):
    name = "duckduckgo"
    address = "https://duckduckgo.com"
    rate = (2, 2.0)  # None is published. A query's first page takes two requests.
    safe_search = True
    as_browser = True
    metered = False
    needs = "nothing, but its bot check may turn this program away"

    def __init__(self, argument: str) -> None:
        super().__init__(argument)
        self._tokens: dict[str, str] = {}

    def page(self, query: Query, cursor: Any) -> Page:
        params = {"o": "json", "q": query.text, "l": "us-en", "vqd": self._token(query.text), "p": 1, "ct": "AT"}
        body = _admitted(self.web.get("/i.js", params | {"s": cursor}, headers=_AS_ITS_SCRIPT_ASKS)).json()
        hits = [
            Hit(item.get("image"), thumbnail=item.get("thumbnail"), page=item.get("url")) for item in body["results"]
        ]
        titles = [title_of(item.get("title")) for item in body["results"]]
        return Page(hits, (cursor or 0) + _PAGE if hits and body.get("next") else None, titles=titles)

    def _token(self, text: str) -> str:
        if text not in self._tokens:
            # The web page spells strict safe search kp=1, and its script p=1.
            reply = _admitted(self.web.get("/", {"q": text, "kp": 1, "p": 1}))
            if not (found := re.search(r"""vqd=["']?([\w-]+)""", reply.text)):
                raise EngineError(reply.explained("a page that has no search token, which may be a block"))
            self._tokens[text] = found[1]
        return self._tokens[text]


def _admitted(reply: Reply) -> Reply:
    if reply.status in (202, 403, 418):
        meaning = "its bot check is blocking this program, which does not work round it; bing has the same pictures"
        raise EngineDown(reply.explained(meaning))
    return reply.ok()
