"""What goes into an engine, what comes out, and what is kept of a hit that came from the web."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, TypeVar
from urllib.parse import urlsplit

from c2c_hf.core.classlist import CONTROL_CHARACTERS
from c2c_hf.core.messages import C2CError
from c2c_hf.readers.tables import parse_date

_MAX_LINK = 8192
_MAX_TEXT = 300
_MAX_TITLE = 2000

Item = TypeVar("Item")


@dataclass(frozen=True)
class Query:
    label: str
    text: str  # As it is sent, suffix included.
    suffix: str = ""
    since: datetime.date | None = None  # Both ends are inclusive.
    until: datetime.date | None = None
    licence: str | None = None

    @property
    def subject(self) -> str:
        """The text without the suffix."""
        return self.text.removesuffix(self.suffix).strip() or self.text

    @property
    def dated(self) -> bool:
        return bool(self.since or self.until)


@dataclass(frozen=True)
class Hit:
    url: str  # An http(s) link, or for a local hit the absolute path of a file.
    engine: str = ""  # The engine's bare name: hits are published, and a path or a server's address is private.
    rank: int = 0  # From 1, within one engine's answer to one query.
    query: str = ""
    thumbnail: str | None = None
    page: str | None = None
    licence: str | None = None
    author: str | None = None
    date: str | None = None  # ISO: a year, month or day.
    local: bool = False


@dataclass(frozen=True)
class Page:
    """Hits in the engine's order. The searcher fills in their engine, rank and query."""

    hits: list[Hit]
    cursor: Any = None  # JSON that the engine needs to give the next page; None on the last.
    notes: Sequence[str] = ()  # Warnings for the user.
    doubtful: bool = False  # It may be incomplete, or a block that looks like the end, so it is not cached.
    titles: Sequence[str] = ()  # What the engine says of each hit, by which a soft block is known. Never stored.


def in_turns(lists: Iterable[Sequence[Item]]) -> list[Item]:
    """The first of each list, then the second of each, and so on."""
    return [item for turn in zip_longest(*lists) for item in turn if item is not None]


class EngineError(C2CError):
    """One query failed. The text follows the engine's name: "answered 500"."""


class EngineBusy(EngineError):
    """Worth another try, after `wait` seconds if the engine said so."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class EngineSilent(EngineError):
    """No answer at all. Another try would cost as long again."""


class EngineDown(EngineError):
    """Every other query would fail too: a bad key, a block, a spent quota."""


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


def title_of(*texts: Any) -> str:
    """A hit's title, description and tags as one text. Any of them may be missing from a reply."""
    return " ".join(text[:_MAX_TITLE] for text in texts if isinstance(text, str)).strip()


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
