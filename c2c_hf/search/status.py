"""What `c2c engines` shows."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from c2c_hf.core.messages import C2CError
from c2c_hf.search.engines import ENGINES
from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.records import Query
from c2c_hf.search.searcher import Searcher
from c2c_hf.search.specs import default_engines

_TRIAL_HITS = 5


@dataclass(frozen=True)
class EngineStatus:
    name: str
    ready: bool  # Its bare name works as --engine.
    default: bool  # Used when no --engine is given.
    needs: str
    safe_search: bool
    filters: tuple[str, ...]
    note: str


@dataclass(frozen=True)
class Trial:
    name: str
    ok: bool
    message: str


def engine_status() -> list[EngineStatus]:
    defaults = default_engines()
    return [
        EngineStatus(
            name=name,
            ready=issubclass(kind, WebEngine) and (not kind.variables or bool(kind.from_environment())),
            default=name in defaults,
            needs=kind.needs,
            safe_search=kind.safe_search,
            filters=tuple(sorted(kind.filters)),
            note=" ".join(notices([name])),
        )
        for name, kind in ENGINES.items()
    ]


def notices(specs: Iterable[str]) -> list[str]:
    """What a card must say about these engines."""
    names = {spec.partition(":")[0] for spec in specs}
    used = [(name, kind) for name, kind in ENGINES.items() if name in names]
    return [f"{name} {text}." for name, kind in used for text in (kind.caution, kind.notice) if text]


def try_engine(spec: str, text: str = "red fox") -> Trial:
    """Send one query, past the cache. A failure is a result, not an error."""
    name = spec.partition(":")[0]
    try:
        with Searcher([spec], cache=None) as searcher:
            found = len(list(islice(searcher.hits([Query(text, text)]), _TRIAL_HITS)))
    except C2CError as error:
        return Trial(name, False, str(error))
    if found:
        return Trial(name, True, f"found pictures of {text!r}")
    return Trial(name, False, " ".join(searcher.failures) or f"found nothing for {text!r}")
