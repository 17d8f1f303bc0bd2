"""What is kept of a hit that came from the web."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from c2c_hf.core.classlist import CONTROL_CHARACTERS
from c2c_hf.core.messages import C2CError
from c2c_hf.readers.tables import parse_date
from c2c_hf.search.records import Hit

_MAX_LINK = 8192
_MAX_TEXT = 300


def web_link(value: Any) -> str | None:
    """An http(s) link exactly as it was given, or None. One with a password is None too: links get published."""
    if not isinstance(value, str) or len(value) > _MAX_LINK:
        return None
    link = "https:" + value if value.startswith("//") else value.strip()
    try:
        link.encode()  # JSON can carry half a character, which parquet cannot store.
        parts = urlsplit(link)
    except ValueError:
        return None
    return link if parts.scheme in ("http", "https") and parts.hostname and "@" not in parts.netloc else None


def tidy(hit: Hit) -> Hit:
    """Parsers pass on whatever the reply held; this makes each optional field what it claims to be, or None."""
    return replace(
        hit,
        thumbnail=web_link(hit.thumbnail),
        page=web_link(hit.page),
        licence=one_line(hit.licence),
        author=one_line(hit.author),
        date=_iso(hit.date),
    )


def one_line(value: Any) -> str | None:
    if not isinstance(value, str):
        return None
    return " ".join(CONTROL_CHARACTERS.sub(" ", value[:_MAX_TEXT]).split()) or None


def _iso(value: str | None) -> str | None:
    if not value:
        return None
    try:
        first, last = parse_date(value), parse_date(value, end=True)
    except C2CError:
        return None
    return first.isoformat()[: 10 if first == last else 7 if first.month == last.month else 4]
