"""What goes into an engine and what comes out."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from c2c_hf.core.messages import C2CError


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
