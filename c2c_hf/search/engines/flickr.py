"""Flickr's API. Dates are upload dates, in UTC."""

from datetime import UTC, date, datetime, time
from typing import Any

from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.licences import allowed_licences, licence_code
from c2c_hf.search.records import EngineBusy, EngineDown, EngineError, Hit, Page, Query, title_of

_PAGE = 250
_PAGES = 16  # Past 4,000 results it repeats itself.
_INVALID_KEY = 100
_UNAVAILABLE = (0, 105, 201)

LICENCES = {
    "0": "All Rights Reserved",
    "1": "CC BY-NC-SA 2.0",
    "2": "CC BY-NC 2.0",
    "3": "CC BY-NC-ND 2.0",
    "4": "CC BY 2.0",
    "5": "CC BY-SA 2.0",
    "6": "CC BY-ND 2.0",
    "7": "No known copyright restrictions",
    "8": "United States Government Work",
    "9": "Public Domain Dedication (CC0)",
    "10": "Public Domain Mark",
    "11": "CC BY 4.0",
    "12": "CC BY-SA 4.0",
    "13": "CC BY-ND 4.0",
    "14": "CC BY-NC 4.0",
    "15": "CC BY-NC-SA 4.0",
    "16": "CC BY-NC-ND 4.0",
}


class Flickr(WebEngine):
    name = "flickr"
    address = "https://api.flickr.com"
    needs = "a key in FLICKR_API_KEY"
    variables = ("FLICKR_API_KEY",)
    safe_search = True
    is_catalogue = True
    filters = frozenset({"date", "licence"})

    def page(self, query: Query, cursor: Any) -> Page:
        number = cursor or 1
        allowed = allowed_licences(query.licence) if query.licence else frozenset()
        params = {
            "method": "flickr.photos.search",
            "api_key": self.key,
            "format": "json",
            "nojsoncallback": 1,
            "text": query.text,
            "sort": "relevance",
            "safe_search": 1,
            "media": "photos",
            "content_type": 1,
            "extras": "license,owner_name,date_upload,tags,description,url_s,url_m,url_z",
            "page": number,
            "per_page": _PAGE,
            "license": ",".join(key for key, name in LICENCES.items() if licence_code(name) in allowed) or None,
            "min_upload_date": _seconds(query.since, time.min),
            "max_upload_date": _seconds(query.until, time.max),
        }
        photos = self._call(params)["photos"]
        hits = [_hit(photo) for photo in photos["photo"]]
        more = hits and number < min(int(photos["pages"]), _PAGES)
        return Page(hits, number + 1 if more else None, titles=list(map(_title, photos["photo"])))

    def _call(self, params: dict[str, Any]) -> Any:
        reply = self.web.get("/services/rest/", params).ok()
        try:
            body = reply.json()
        except EngineError as error:  # During an outage it answers in XML or HTML.
            raise EngineBusy(str(error)) from None
        if body["stat"] == "ok":
            return body
        code = int(body["code"])
        if code == _INVALID_KEY:
            raise EngineDown(reply.explained("it refused the key in FLICKR_API_KEY"))
        raise (EngineBusy if code in _UNAVAILABLE else EngineError)(reply.explained(f"its error {code}"))


def _hit(photo: dict[str, Any]) -> Hit:
    uploaded = photo.get("dateupload")
    return Hit(
        photo.get("url_z") or photo.get("url_m") or photo.get("url_s", ""),
        thumbnail=photo.get("url_s"),
        page=f"https://www.flickr.com/photos/{photo['owner']}/{photo['id']}",
        licence=LICENCES.get(str(photo.get("license"))),
        author=photo.get("ownername"),
        date=datetime.fromtimestamp(int(uploaded), UTC).date().isoformat() if uploaded else None,
    )


def _title(photo: dict[str, Any]) -> str:
    description = photo.get("description")
    text = description.get("_content") if isinstance(description, dict) else description
    return title_of(photo.get("title"), photo.get("tags"), text)


def _seconds(day: date | None, moment: time) -> int | None:
    return int(datetime.combine(day, moment, UTC).timestamp()) if day else None
