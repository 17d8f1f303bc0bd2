"""Joins search and download: pages on, past dead links and repeats, until each class has its pictures."""

import math
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from c2c_hf.core.messages import Progress, silent
from c2c_hf.core.pictures import Picture, PictureStore, UnreadablePicture, shrink
from c2c_hf.download import Downloader, Link, Outcome
from c2c_hf.search import Hit, Query, Searcher
from c2c_hf.search.engines.table import SavedHit

_SEARCH_THREADS = 4
# Classes whose results come this close together share a round of downloads.
_ROUND_SECONDS = 0.25
# An engine that serves dead links without end is given up on.
_TRIES_FOR_EACH_PICTURE, _EXTRA_TRIES = 10, 100

Found = tuple[Hit, Outcome]


@dataclass(frozen=True)
class Wanted:
    """What one class needs from one search."""

    queries: Sequence[Query]
    count: int | None  # Further usable pictures; None takes every hit.
    known_pictures: Collection[str] = ()  # Hashes that it has already, which do not count again.
    skip: Callable[[Hit], bool] = lambda hit: False


@dataclass
class _Tally:
    hits: Iterator[Hit]
    count: int | None
    pictures: set[str]
    found: list[Found] = field(default_factory=list)
    usable: int = 0
    exhausted: bool = False

    @property
    def full(self) -> bool:
        return self.count is not None and self.usable >= self.count

    def next_hits(self) -> list[Hit]:
        if self.count is None:
            self.exhausted = True
            return list(self.hits)
        missing = self.count - self.usable
        # Top-ups allow for the losses seen so far, since every round waits for its slowest link.
        asked = math.ceil(missing * min(len(self.found) / max(self.usable, 1), 3)) + 2 if self.found else missing
        asked = min(asked, self.count * _TRIES_FOR_EACH_PICTURE + _EXTRA_TRIES - len(self.found))
        hits = list(islice(self.hits, asked))
        self.exhausted = not hits or len(hits) < asked
        return hits

    def accept(self, hits: Sequence[Hit], outcomes: dict[str, Outcome]) -> None:
        """In rank order, so that the result does not depend on which host answered first."""
        for hit in hits:
            if self.full:
                return
            outcome = outcomes[hit.url]
            self.found.append((hit.plain() if isinstance(hit, SavedHit) else hit, outcome))
            if outcome.picture and outcome.picture not in self.pictures:
                self.pictures.add(outcome.picture)
                self.usable += 1


def gather(
    wanted: Sequence[Wanted],
    searcher: Searcher,
    downloader: Downloader,
    *,
    arrived: Callable[[Picture], None] = lambda picture: None,
    progress: Progress = silent,
    copies: float = math.inf,
) -> list[list[Found]]:
    """For each of `wanted`, every hit that was tried and what came of it. `arrived` sees each picture at once.

    Hits up to the rank `copies` need a stored copy. For later ones, features from a Ray worker are enough.
    """
    tallies = [_Tally(_hits(want, searcher), want.count, set(want.known_pictures)) for want in wanted]
    searched = asked = 0
    pool = ThreadPoolExecutor(_SEARCH_THREADS)
    try:
        searching = {pool.submit(tally.next_hits): tally for tally in tallies if not tally.full}
        searches = len(searching)
        while searching:
            progress("search", searched, searches)
            batch = [(searching.pop(future), future.result()) for future in _ready(searching)]
            searched += sum(not tally.found for tally, _ in batch)
            progress("search", searched, searches)
            hits = {hit.url: hit for _, class_hits in batch for hit in class_hits}
            asked += len(hits)
            stream = fetch_hits(list(hits.values()), downloader, copies)
            outcomes = receive(
                stream, downloader.store, asked, done=asked - len(hits), arrived=arrived, progress=progress
            )
            for tally, class_hits in batch:
                tally.accept(class_hits, outcomes)
                if not (tally.full or tally.exhausted):
                    searching[pool.submit(tally.next_hits)] = tally
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [tally.found for tally in tallies]


def receive(
    stream: Generator[Outcome],
    store: PictureStore,
    total: int,
    *,
    done: int = 0,
    arrived: Callable[[Picture], None] = lambda picture: None,
    progress: Progress = silent,
) -> dict[str, Outcome]:
    """Each link's outcome. `done` of `total` came earlier; an error or a cancellation stops the downloads."""
    outcomes = {}
    with closing(stream):
        for outcome in stream:
            outcomes[outcome.url] = outcome
            if outcome.picture:
                arrived(store.get(outcome.picture))
            progress("download", done + len(outcomes), total)
    return outcomes


def fetch_hits(hits: Sequence[Hit], downloader: Downloader, copies: float = math.inf) -> Generator[Outcome]:
    """Local files are copied and links downloaded, into the downloader's store."""
    saved = [hit for hit in hits if isinstance(hit, SavedHit)]
    others = [hit for hit in hits if not isinstance(hit, SavedHit)]
    # Shard by shard, so that each archive is indexed once.
    yield from (_adopt(hit, downloader) for hit in sorted(saved, key=lambda hit: hit.saved.shard))
    yield from (copy_file(hit.url, downloader.store) for hit in others if hit.local)
    if links := [Link(hit.url, hit.thumbnail, copy=hit.rank <= copies) for hit in others if not hit.local]:
        yield from downloader.get(links)


def copy_file(path: str, store: PictureStore) -> Outcome:
    try:
        return Outcome(path, "ok", picture=store.add(Path(path)).hash)
    except UnreadablePicture as error:
        return Outcome(path, "unreadable", error.reason)


def _adopt(hit: SavedHit, downloader: Downloader) -> Outcome:
    """Take a picture that img2dataset saved. With its link and hash, it counts as one that we downloaded ourselves."""
    store = downloader.store
    try:
        if hit.local or hit.saved.hash is None:
            return Outcome(hit.url, "ok", picture=store.add(hit.saved.read()).hash)
        jpeg = None if store.has(hit.saved.hash) else shrink(hit.saved.read(), store.size)
        return downloader.adopt(Outcome(hit.url, "ok", picture=hit.saved.hash), jpeg)
    except UnreadablePicture as error:
        if hit.local:
            return Outcome(hit.url, "unreadable", error.reason)
        return downloader.adopt(Outcome(hit.url, "passing", error.reason), None)  # The link itself may still work.


def _hits(want: Wanted, searcher: Searcher) -> Iterator[Hit]:
    yield from (hit for hit in searcher.hits(want.queries) if not want.skip(hit))


def _ready(futures: Collection[Future[list[Hit]]]) -> list[Future[list[Hit]]]:
    wait(futures, timeout=1, return_when=FIRST_COMPLETED)  # The timeout lets the caller be cancelled.
    done = wait(futures, timeout=_ROUND_SECONDS).done
    return [future for future in futures if future in done]
