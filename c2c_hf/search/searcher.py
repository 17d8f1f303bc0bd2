"""Asks every engine at once, and merges their answers by rank."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Self

from c2c_hf.core import advice
from c2c_hf.core.messages import C2CError
from c2c_hf.search.engines import ENGINES
from c2c_hf.search.engines.base import WebEngine
from c2c_hf.search.queries import refuse_explicit
from c2c_hf.search.records import Hit, Query
from c2c_hf.search.source import Source
from c2c_hf.search.specs import open_engine, resolve_engines

_THREADS = 8  # For each engine, so that a slow one holds up no other.
_TRIAL_HITS = 20


@dataclass
class _Stream:
    """One engine's answer to one query."""

    pool: ThreadPoolExecutor
    batches: Iterator[list[Hit]]
    waiting: deque[Hit] = field(default_factory=deque)

    def refill(self) -> None:
        self.waiting.extend(next(self.batches, []))


class Searcher:
    """The engines of one run. Several threads may call `hits` at once."""

    def __init__(self, engine_specs: Sequence[str] | None, cache: Path | None, *, top_k: int | None = None) -> None:
        if top_k is not None and top_k < 1:
            raise C2CError(f"top_k must be at least 1, not {top_k}.")
        self._top_k = top_k
        self._notes: dict[str, None] = {}
        self._sources = [Source(spec, open_engine(spec), cache, self._warn) for spec in resolve_engines(engine_specs)]
        self._pools = {source: ThreadPoolExecutor(_THREADS, f"search-{source.name}") for source in self._sources}

    @property
    def warnings(self) -> list[str]:
        """Engines left out, cautions, and one line for each engine that failed."""
        empty = [f"{source.spec} found nothing for any query." for source in self._sources if source.empty_handed]
        doubts = [doubt for source in self._sources for doubt in source.doubts]
        return [*self._notes, *empty, *doubts, *self.failures]

    @property
    def failures(self) -> list[str]:
        return [source.failure for source in self._sources if source.failure]

    @property
    def failed(self) -> bool:
        return bool(self.failures)

    def may_have_more(self, queries: Sequence[Query]) -> bool:
        """Whether results that ran out in this run may not have ended: an engine failed, or may have been blocking."""
        return self.failed or any(source.was_doubted(query) for source in self._sources for query in queries)

    def check(self, queries: Iterable[Query]) -> None:
        """Refuse what `hits` would refuse. Call it with every class's queries before any work."""
        for query in queries:
            self._plan(query)

    def know(self, names: Sequence[str]) -> None:
        """Name all the classes, searched for or not. In a list of captions, "dog" then leaves "hot dog" its own."""
        for source in self._sources:
            source.engine.know(names)

    def hits(self, queries: Iterable[Query]) -> Iterator[Hit]:
        """Every engine's first hit for every query, then the second, and so on, with no URL twice."""
        streams = [
            _Stream(self._pools[source], source.batches(query, self._top_k))
            for query in queries
            for source in self._plan(query)
        ]
        return _merge(streams)

    def close(self) -> None:
        for source, pool in self._pools.items():
            pool.shutdown(wait=False, cancel_futures=True)
            source.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _plan(self, query: Query) -> list[Source]:
        sources = self._able(query)
        if any(isinstance(source.engine, WebEngine) for source in sources):
            refuse_explicit(query)
        for source in sources:
            source.expect(query)
            if source.engine.caution:
                self._warn(f"{source.name} {source.engine.caution}.")
        return sources

    def _able(self, query: Query) -> list[Source]:
        """The engines that can honour the query's filters. No other is ever used unfiltered."""
        needed = {name for name, value in (("date", query.dated), ("licence", query.licence)) if value}
        able = [source for source in self._sources if needed <= source.engine.filters]
        if len(able) < len(self._sources):
            left_out = ", ".join(source.spec for source in self._sources if source not in able)
            cause = f"{left_out} cannot filter by {' and '.join(sorted(needed))}"
            if not able:
                can = [name for name, kind in ENGINES.items() if issubclass(kind, WebEngine) and needed <= kind.filters]
                folder = ", or folder: with a sub-folder for each date" if needed == {"date"} else ""
                raise C2CError(
                    f"{cause}; {advice.THESE_ENGINES} {', '.join(can)} or table: with such a column{folder}."
                )
            self._warn(f"Left out: {cause}.")
        return able

    def _warn(self, text: str) -> None:
        self._notes[text] = None


def _merge(streams: list[_Stream]) -> Iterator[Hit]:
    seen: set[str] = set()
    while streams:
        for refill in [stream.pool.submit(stream.refill) for stream in streams if not stream.waiting]:
            refill.result()
        streams = [stream for stream in streams if stream.waiting]
        # Where engines share a link, the one that knows its licence should be the one on record.
        for hit in sorted((stream.waiting.popleft() for stream in streams), key=lambda hit: not hit.licence):
            if hit.url not in seen:
                seen.add(hit.url)
                yield hit


@dataclass(frozen=True)
class Trial:
    name: str
    ok: bool
    message: str
    hits: Sequence[Hit] = ()


def try_engine(spec: str, text: str = "red fox") -> Trial:
    """Send one query, past the cache. A failure is a result, not an error."""
    name = spec.partition(":")[0]
    try:
        with Searcher([spec], cache=None) as searcher:
            hits = list(islice(searcher.hits([Query(text, text)]), _TRIAL_HITS))
    except C2CError as error:
        return Trial(name, False, str(error))
    if hits:
        return Trial(name, True, " ".join([f"found links for {text!r}.", *searcher.warnings]), hits)
    return Trial(name, False, " ".join(searcher.failures) or f"found nothing for {text!r}.")
