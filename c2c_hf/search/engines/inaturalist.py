"""iNaturalist's research-grade observations of a taxon. Dates are those of the observation."""

from typing import Any

from c2c_hf.search.engines.base import NO_SAFE_SEARCH, WebEngine
from c2c_hf.search.licences import GROUPS, allowed_licences, licence_code, licence_name
from c2c_hf.search.records import Hit, Page, Query

_PAGE = 100  # An observation is about 100 KB of JSON.
_DEPTH = 10_000


class INaturalist(WebEngine):
    name = "inaturalist"
    address = "https://api.inaturalist.org"
    caution = f"{NO_SAFE_SEARCH}, and its terms forbid commercial AI training"
    filters = frozenset({"date", "licence"})

    def page(self, query: Query, cursor: Any) -> Page:
        if cursor:
            return self._observations(query, *cursor)
        taxa = self.web.get("/v1/taxa/autocomplete", {"q": query.subject}).json()["results"]
        if not taxa:
            return Page([], notes=[f"inaturalist knows no taxon called {query.subject!r}."])
        # It matches loosely, so an exact name wins, and the user is told which was taken.
        exact = [taxon for taxon in taxa if query.subject.casefold() in _names(taxon)]
        taxon = (exact or taxa)[0]
        page = self._observations(query, int(taxon["id"]), 1)
        note = (
            f"inaturalist took {query.subject!r} to mean the {self.quote(taxon['rank'])} {self.quote(taxon['name'])}."
        )
        return Page(page.hits, page.cursor, [note])

    def _observations(self, query: Query, taxon: int, number: int) -> Page:
        allowed = allowed_licences(query.licence) if query.licence else GROUPS["cc"]
        params = {
            "taxon_id": taxon,
            "photos": "true",
            "quality_grade": "research",
            "photo_license": ",".join(sorted({f"cc-{code}" if code.startswith("by") else "cc0" for code in allowed})),
            "d1": query.since and query.since.isoformat(),
            "d2": query.until and query.until.isoformat(),
            "per_page": _PAGE,
            "page": number,
        }
        body = self.web.get("/v1/observations", params).json()
        hits = [hit for observation in body["results"] if (hit := _hit(observation, allowed))]
        more = body["results"] and number * _PAGE < min(int(body["total_results"]), _DEPTH)
        return Page(hits, [taxon, number + 1] if more else None)


def _names(taxon: dict[str, Any]) -> list[str]:
    return [(taxon.get(key) or "").casefold() for key in ("name", "preferred_common_name", "matched_term")]


def _hit(observation: dict[str, Any], allowed: frozenset[str]) -> Hit | None:
    """One photo only, since the others are near copies. Each photo has a licence of its own."""
    for photo in observation.get("photos") or []:
        if photo.get("url") and licence_code(photo.get("license_code")) in allowed:
            user = observation.get("user") or {}
            return Hit(
                photo["url"].replace("/square.", "/medium."),
                thumbnail=photo["url"].replace("/square.", "/small."),
                page=observation.get("uri"),
                licence=licence_name(photo["license_code"]),
                author=user.get("name") or user.get("login"),
                date=observation.get("observed_on"),
            )
    return None
