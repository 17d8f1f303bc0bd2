"""One engine during one run: its cache, its retries, and when to give up on it."""

import hashlib
import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from c2c_hf.core import advice
from c2c_hf.core.files import read_json, write_json
from c2c_hf.core.messages import listed
from c2c_hf.search.blocks import BlockDetector, is_short, is_unnamed, repeats
from c2c_hf.search.engines.base import Engine, WebEngine
from c2c_hf.search.licences import allowed_licences, licence_code
from c2c_hf.search.queries import in_range
from c2c_hf.search.records import EngineBusy, EngineDown, EngineError, EngineSilent, Hit, Page, Query, tidy, web_link

RETRY_WAITS = (0.5, 2.0)
MAX_WAIT = 65.0  # A limit for each minute is worth waiting out; one for each day is not.
MAX_FAILURES_IN_A_ROW = 5
MAX_PAGES = 500
# How often a page is asked for while its replies look like soft blocks. A metered engine's requests cost quota.
TRIES, METERED_TRIES = 6, 3

_UNNAMED = (
    "gave pages for {} on which no title names the query. They were used, because they came again when asked for, as "
    "true results in another language do. A block can do that too, so check those pictures on the contact sheet."
)
_FEW = "gave only a few hits for {} each time it was asked, as it does for a rare name or when it is blocking."


class Source:
    def __init__(self, spec: str, engine: Engine, cache: Path | None, warn: Callable[[str], None]) -> None:
        self.spec = spec
        self.name = spec.partition(":")[0]
        self.engine = engine
        self.failure: str | None = None
        self._cache = cache
        self._warn = warn
        self._failures = 0
        self._down = False
        self._answering = False
        self._found = False
        self._alone = threading.RLock()
        self._blocks = BlockDetector(isinstance(engine, WebEngine) and engine.is_catalogue)
        self._incomplete: dict[str, None] = {}
        self._doubts: defaultdict[str, dict[str, None]] = defaultdict(dict)

    @property
    def empty_handed(self) -> bool:
        """It answers, but never with a picture: that can be a block too."""
        return self._answering and not self._found and not self.failure

    @property
    def doubts(self) -> list[str]:
        """Warnings about the pages that were believed only because they repeated."""
        return [f"{self.spec} {doubt.format(listed(list(texts)))}" for doubt, texts in self._doubts.items()]

    def was_doubted(self, query: Query) -> bool:
        return any(query.text in texts for texts in self._doubts.values())

    def expect(self, query: Query) -> None:
        self.engine.expect(query)
        self._blocks.expect(query)

    def batches(self, query: Query, top_k: int | None) -> Iterator[list[Hit]]:
        """The new hits of each page that pass the query's filters, ranked. A page is asked for when it is needed."""
        seen: set[str] = set()
        rank, cursor, trusted = 0, None, False
        for _ in range(MAX_PAGES):
            page = self._page(query, cursor, trusted)
            trusted |= bool(page.hits) and not page.doubtful
            for note in page.notes:
                self._warn(note)
            self._found |= bool(page.hits)
            known, batch = len(seen), []
            for hit in page.hits:
                if hit.url not in seen and _passes(hit, query) and rank != top_k:
                    rank += 1
                    batch.append(replace(hit, engine=self.name, rank=rank, query=query.text))
                seen.add(hit.url)
            if batch:
                yield batch
            # Past their real depth, engines repeat themselves and still promise more.
            if page.cursor is None or rank == top_k or (page.hits and len(seen) == known):
                return
            cursor = page.cursor

    def _page(self, query: Query, cursor: Any, trusted: bool) -> Page:
        """`trusted` says that an earlier page for this query raised no doubt."""
        if not isinstance(self.engine, WebEngine):
            return self.engine.page(query, cursor)
        path = self._cache and page_path(self._cache, self.engine.web.address, self.engine.revision, query, cursor)
        if path and (page := load_page(path)):
            return page
        page = self._past_blocks(self.engine, query, cursor, trusted)
        if page is None:
            return Page([], doubtful=True)
        self._failures = 0
        # A block can look like "no results", so an empty first page is asked for again next time.
        if path and not page.doubtful and (page.hits or cursor is not None):
            save_page(path, page)
        return page

    def _past_blocks(self, engine: WebEngine, query: Query, cursor: Any, trusted: bool) -> Page | None:
        """Asks until a reply is clearly results, or has repeated often enough. None after a failure."""
        # Where requests are free, a first page gets every try: one clear reply outweighs any number of repeats.
        tries, enough = (METERED_TRIES, 2) if engine.metered else (TRIES, TRIES if cursor is None else 3)
        suspects: list[Page] = []
        cause = "a stub or a page for another query, and a different one each time"
        for number in range(1, tries + 1):
            page = self._ask_in_turn(engine, query, cursor, pause=RETRY_WAITS[0] if suspects else 0)
            if page is None or self._blocks.is_clear(query, page):
                return page
            suspects.append(page)
            needed = enough if number < tries else 2
            # A block may repeat too, so a page that names the query comes first, and then the one that came most often.
            for page in sorted(suspects, key=lambda page: (is_unnamed(query, page), -repeats(page, suspects))):
                if repeats(page, suspects) >= needed:
                    if not (objection := self._objection(engine, query, page, trusted)):
                        return self._believe(query, page, first=cursor is None)
                    cause = objection
        self._record(EngineError(f"answered 200 with {cause}, which looks like a block ({tries} tries)"), query)
        return None

    def _objection(self, engine: WebEngine, query: Query, page: Page, trusted: bool) -> str | None:
        control = self._blocks.control(query) if is_unnamed(query, page) else None
        if control and (reply := self._ask_in_turn(engine, control, None)):
            self._blocks.is_clear(control, reply)
        return self._blocks.objection(query, page, named_before=trusted)

    def _believe(self, query: Query, page: Page, first: bool) -> Page:
        """A page that may still be a stub or a decoy is used, but not cached: the next run asks again."""
        unnamed = is_unnamed(query, page)
        if unnamed or (first and is_short(page)):
            self._doubts[_UNNAMED if unnamed else _FEW][query.text] = None
        return replace(page, doubtful=page.doubtful or unnamed or is_short(page))

    def _ask_in_turn(self, engine: WebEngine, query: Query, cursor: Any, pause: float = 0) -> Page | None:
        """One request at a time until the engine has answered, so a bad key costs one request, not one a class."""
        engine.web.closed.wait(pause)
        with self._alone:
            if not self._answering:
                return self._ask(engine, query, cursor)
        return self._ask(engine, query, cursor)

    def _ask(self, engine: WebEngine, query: Query, cursor: Any) -> Page | None:
        try:
            page = self._with_retries(engine, query, cursor)
        except EngineError as error:
            self._record(error, query)
            return None
        self._answering = True
        return replace(page, hits=[tidy(replace(hit, url=url)) for hit in page.hits if (url := web_link(hit.url))])

    def _with_retries(self, engine: WebEngine, query: Query, cursor: Any) -> Page:
        waits = iter(RETRY_WAITS)
        with ExitStack() as held:
            while not self._down:
                try:
                    return engine.page(query, cursor)
                except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
                    # Parsers index into the reply as it is documented; this is the one place for one that is not.
                    raise EngineError("sent a reply in a form that is not known") from None
                except EngineBusy as error:
                    if error.wait and error.wait > MAX_WAIT:
                        raise EngineDown(f"{error}, and asks for a pause of {error.wait / 60:.0f} minutes") from None
                    if (wait := next(waits, None)) is None:
                        raise (EngineDown(str(error)) if error.wait else error) from None
                    resume = time.monotonic() + max(wait, error.wait or 0)
                    held.enter_context(self._alone)  # The pause is for the engine, not only for this query.
                    engine.web.pause(resume - time.monotonic())
        raise EngineDown("was given up")

    def _record(self, error: EngineError, query: Query) -> None:
        if self._down:
            return
        self._failures += 1
        never_there = isinstance(error, EngineSilent) and not self._answering
        self._down = isinstance(error, EngineDown) or never_there or self._failures >= MAX_FAILURES_IN_A_ROW
        self._incomplete[query.text] = None
        incomplete = f"The search for {listed(list(self._incomplete))} is incomplete"
        after = "It was not asked again in this run" if self._down else incomplete
        self.failure = f"{self.spec} {error}. {after}; try later, or {advice.OTHER_ENGINE}."


def _passes(hit: Hit, query: Query) -> bool:
    if query.licence and licence_code(hit.licence) not in allowed_licences(query.licence):
        return False
    return not (query.dated and hit.date) or in_range(hit.date, query)


def page_path(folder: Path, address: str, revision: int, query: Query, cursor: Any) -> Path:
    # Without the label, so that a renamed class keeps its searches.
    key = json.dumps([address, asdict(replace(query, label="")), cursor], sort_keys=True, default=str)
    ending = f"-r{revision}.json" if revision > 1 else ".json"
    return folder / (hashlib.sha256(key.encode()).hexdigest()[:32] + ending)


def load_page(path: Path) -> Page | None:
    """None if it is missing or damaged. Whatever the file says, a cached hit never names a local file."""
    try:
        saved = read_json(path)
        return Page([replace(Hit(**hit), local=False) for hit in saved["hits"]], saved["cursor"], saved["notes"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def save_page(path: Path, page: Page) -> None:
    write_json(
        path, {"hits": [asdict(hit) for hit in page.hits], "cursor": page.cursor, "notes": page.notes}, durable=False
    )
