"""Openverse: openly licensed pictures, and the route to Flickr's that needs no key."""

from typing import Any

from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.licences import allowed_licences, licence_name
from c2c_hf.search.records import Hit, Page, Query, title_of

_PAGE = 20  # Both are the most that it allows without an account.
_PAGES = 12


class Openverse(WebEngine):
    name = "openverse"
    address = "https://api.openverse.org"
    rate = (20, 61.0)
    safe_search = True
    revision = 2  # Revision 1 asked with safe search off.
    is_catalogue = True
    filters = frozenset({"licence"})
    notice = "is used through the Openverse API; c2c-hf is not endorsed or certified by Openverse"

    def page(self, query: Query, cursor: Any) -> Page:
        number = cursor or 1
        licences = ",".join(sorted(allowed_licences(query.licence))) if query.licence else None
        # Safe search is on only while `mature` is absent: any value of it, even "false", turns the filter off.
        params = {"q": query.text, "page": number, "page_size": _PAGE, "license": licences}
        reply = self.web.get("/v1/images/", params)
        if number > 1 and reply.status in (400, 401):  # How it says "too deep".
            return Page([], doubtful=True)
        body = reply.json()
        # No thumbnail is kept: Openverse serves them from a path that its robots.txt disallows.
        hits = [
            Hit(
                item.get("url"),
                page=item.get("foreign_landing_url"),
                licence=item.get("license") and licence_name(item["license"], item.get("license_version")),
                author=item.get("creator"),
            )
            for item in body["results"]
            if not (item.get("mature") or item.get("unstable__sensitivity"))
        ]
        # It removes dead links from each page, so a short or empty one need not be the last.
        more = number < min(int(body["page_count"]), _PAGES)
        return Page(hits, number + 1 if more else None, titles=list(map(_title, body["results"])))


def _title(item: dict[str, Any]) -> str:
    """Replies leave out the description, so a hit that matched on it has no text to be judged by."""
    if "description" in (item.get("fields_matched") or ()):
        return ""
    return title_of(item.get("title"), *(tag.get("name") for tag in item.get("tags") or ()))
