"""What an engine is."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from c2c_hf.core import advice
from c2c_hf.core.messages import C2CError
from c2c_hf.search.records import Page, Query
from c2c_hf.search.web import Web, without_secrets

NO_SAFE_SEARCH = "has no safe search, so its pictures may be explicit"


class Engine(Protocol):
    argument: ClassVar[str] = ""  # What follows the name in a spec, such as ":PATH".
    needs: ClassVar[str] = "nothing"
    safe_search: ClassVar[bool] = False
    caution: str = ""  # Follows the name in a warning of every run that uses the engine.
    notice: ClassVar[str] = ""  # Follows the name wherever its terms ask us to say so.
    filters: frozenset[str] = frozenset()  # Of "date" and "licence". The latter needs a licence on each hit.

    def __init__(self, argument: str) -> None: ...

    @classmethod
    def resolve(cls, argument: str) -> str:
        """Check what the user typed, cheaply and offline, and return it in a form that is safe to save."""

    def expect(self, query: Query) -> None:
        """Told each query of a run before any page is asked for, so that one pass over a large file can serve all."""
        return None

    def know(self, names: Sequence[str]) -> None:
        """Told the names of all the classes, also those that this run does not search for."""
        return None

    def page(self, query: Query, cursor: Any) -> Page:
        """The first page when `cursor` is None. Raises an EngineError rather than pass a failure off as no results."""

    def close(self) -> None:
        """Stop any work that is still going on in other threads."""
        return None


class WebEngine(Engine):
    """An engine that queries are sent to. Its pages are cached, and its failures do not stop a run."""

    name: ClassVar[str]
    address: str
    rate: tuple[int, float] = (1, 1.0)  # Requests, seconds.
    variables: ClassVar[tuple[str, ...]] = ()  # One of these must hold its key.
    as_browser: ClassVar[bool] = False
    metered: ClassVar[bool] = True  # Each request costs money or quota, so a doubtful page is repeated sparingly.
    # It searches a collection of its own, by more text than its replies show, and says where the results end.
    is_catalogue: ClassVar[bool] = False
    revision: ClassVar[int] = 1  # Raise it when the pages that are already cached must no longer be used.

    def __init__(self, argument: str) -> None:
        self.key = self.from_environment()
        address = os.environ.get(f"C2C_{self.name.upper()}_URL") or self.address
        self.web = Web(address, self.rate, secrets=[self.key], as_browser=self.as_browser)

    @classmethod
    def from_environment(cls) -> str:
        return next(filter(None, (os.environ.get(name, "").strip() for name in cls.variables)), "")

    @classmethod
    def resolve(cls, argument: str) -> str:
        if argument:  # Not quoted: it may be a key.
            key = f", and reads its key from {cls.variables[0]}" if cls.variables else ""
            raise C2CError(f"The engine {cls.name} takes nothing after its name{key}.")
        if cls.variables and not cls.from_environment():
            raise C2CError(f"The engine {cls.name} needs {cls.needs}; set it, or {advice.OTHER_ENGINE}.")
        return ""

    def close(self) -> None:
        self.web.close()

    def quote(self, text: str) -> str:
        """The engine's own words, fit for a message."""
        return without_secrets(text, self.web.secrets)
