"""The download stage: owns a folder of pictures and the ledger of their links."""

import importlib.util
import queue
import threading
from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Protocol, Self

from c2c_hf.core.messages import C2CError
from c2c_hf.core.network import user_agent
from c2c_hf.core.pictures import Picture, PictureStore, UnreadablePicture
from c2c_hf.download.ledger import Ledger
from c2c_hf.download.records import Failure, FeatureSink, Job, Link, Outcome, Result
from c2c_hf.stats.copies import are_copies

_BARRED = ("withdrawn", "opted-out", "explicit")


class _Runner(Protocol):
    def run(self, jobs: list[Job], deliver: Callable[[Result], None]) -> None: ...
    def close(self) -> None: ...


class Downloader:
    """Use it as a context manager, for one `get` or `recheck` at a time, from any thread.

    Without `deletes`, the copy of a withdrawn picture is left for the caller to delete, with all else made from it.
    With `ray` and `features`, the workers embed what they download.
    """

    def __init__(
        self,
        folder: Path | str,
        *,
        allow_private_hosts: bool = False,
        size: int = 256,
        ray: bool = False,
        deletes: bool = True,
        features: FeatureSink | None = None,
    ) -> None:
        if ray and importlib.util.find_spec("ray") is None:
            raise C2CError("Ray is not installed: pip install 'c2c-hf[ray]', or download without it.")
        self.folder = Path(folder)
        self.store = PictureStore(self.folder / "pictures", size)
        self._allow_private_hosts = allow_private_hosts
        self._ray = ray
        self._deletes = deletes
        self._features = features
        self._ledger = Ledger(self.folder)
        self._tried: dict[str, Outcome] = {}  # Failures of this run, which only the next one retries.
        self._runner: _Runner | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops what is under way. Nothing is written after it returns."""
        with self._lock:
            runner, self._runner = self._runner, None
            self._ledger.close()
        if runner:
            runner.close()
            self._flush()

    def get(self, links: Iterable[Link]) -> Generator[Outcome, None, None]:
        """One outcome for each distinct URL: known ones first, the others as they arrive."""
        unique: dict[str, Link] = {}
        for link in links:
            if link.url not in unique or not unique[link.url].thumbnail:
                unique[link.url] = link
        settled, jobs = [], []
        outcomes = {url: self._known(url) for url in unique}
        embedded = self._with_features(each for each in outcomes.values() if each and not unique[each.url].copy)
        for url, link in unique.items():
            known = outcomes[url]
            if url in self._tried:
                settled.append(self._tried[url])
            elif known and (url in embedded or self._is_settled(known)):
                settled.append(known)
            else:
                jobs.append(Job(link, known if known and known.picture else None))
        return self._stream(settled, jobs, self._record)

    def recheck(self, urls: Iterable[str]) -> Generator[Outcome, None, None]:
        """Ask again for the links that gave a picture; the others answer as before.

        A `withdrawn` outcome names the picture it lost, which leaves the store unless another link still gives it.
        After an outage the outcome is `passing`, and the picture and the ledger stay as they were.
        """
        known = {url: outcome for url in urls if (outcome := self._known(url))}

        def record(result: Result) -> Outcome:
            earlier = known[result.outcome.url]
            if earlier.status == "embedded" and earlier.picture == result.outcome.picture:
                return earlier
            return replace(self._record(result), picture=earlier.picture)

        jobs = [Job(Link(outcome.url), outcome) for outcome in known.values() if outcome.picture]
        return self._stream([outcome for outcome in known.values() if not outcome.picture], jobs, record)

    def adopt(self, outcome: Outcome, jpeg: bytes | None) -> Outcome:
        """Record a picture that another program downloaded, unless its link is known to be withdrawn or explicit."""
        with self._lock:
            known = self._ledger.get(outcome.url)
            if known and (known.status in _BARRED or (known.picture and self.store.has(known.picture))):
                return known
            return self._record(Result(outcome, jpeg))

    def ban(self, pictures: Collection[str]) -> list[str]:
        """Mark the links that gave these pictures as explicit, so that they are never fetched again.

        Returns the pictures that came from the web alone, whose copies are the caller's to delete.
        """
        with self._lock:
            giving = {picture: self._ledger.giving(picture) for picture in pictures}
            for outcome in (each for outcomes in giving.values() for each in outcomes if each.is_web):
                self._ledger.put(banned(outcome))
        return [picture for picture, outcomes in giving.items() if outcomes and all(each.is_web for each in outcomes)]

    def _known(self, url: str) -> Outcome | None:
        with self._lock:
            return self._ledger.get(url)

    def _with_features(self, outcomes: Iterable[Outcome]) -> set[str]:
        """The links whose pictures were only embedded, and whose features are there. A kill can lose the last few."""
        embedded = {each.url: str(each.picture) for each in outcomes if each.status == "embedded"}
        if not (self._features and embedded):
            return set()
        return set(compress(embedded, ~self._features.lacks(list(embedded.values()))))

    def _flush(self) -> None:
        if self._features:
            with self._lock:
                self._features.flush()

    def _is_settled(self, outcome: Outcome) -> bool:
        if outcome.picture:
            return self.store.has(outcome.picture)
        return outcome.status not in ("passing", "lost") and not (
            outcome.status == "refused" and self._allow_private_hosts
        )

    def _stream(
        self, settled: list[Outcome], jobs: list[Job], record: Callable[[Result], Outcome]
    ) -> Generator[Outcome, None, None]:
        if not jobs:
            yield from settled
            return
        runner = self._runner = self._runner or self._new_runner()
        arrived: queue.SimpleQueue[Outcome | BaseException | None] = queue.SimpleQueue()

        def deliver(result: Result) -> None:
            # Recorded here and not by the consumer, who may be slow: a kill must not lose finished work.
            with self._lock:
                if self._runner is runner:
                    try:
                        arrived.put(record(result))
                    except OSError as error:
                        raise C2CError(
                            f"Cannot write to {self.folder}: {error.strerror}. Put that right and run again."
                        ) from error

        def run() -> None:
            try:
                runner.run(jobs, deliver)
                self._flush()
                arrived.put(None)
            except BaseException as error:  # Raised again below, on the consumer's thread.
                arrived.put(error)

        thread, finished = threading.Thread(target=run, daemon=True), False
        thread.start()
        try:
            yield from settled
            while (item := arrived.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item
            finished = True
        finally:
            if not finished and self._runner is runner:
                self.close()
            thread.join(timeout=1)

    def _new_runner(self) -> _Runner:
        if self._ray:
            from c2c_hf.download.cluster import Cluster

            embed = self._features.embedder if self._features else None
            return Cluster(self._allow_private_hosts, self.store.size, embed)
        from c2c_hf.download.shards import Local

        return Local(self._allow_private_hosts, self.store.size)

    def _record(self, result: Result) -> Outcome:
        outcome, earlier = result.outcome, self._ledger.get(result.outcome.url)
        held = earlier.picture if earlier else None
        if earlier and held and outcome.picture not in (None, held):
            has_copy = self.store.has(held)
            if has_copy and result.jpeg and _look_alike(self.store.get(held), Picture.of(result.jpeg)):
                return earlier
            if has_copy or earlier.status == "embedded":  # Without a copy, nothing shows that it is still the same.
                outcome = Outcome(outcome.url, "withdrawn", "replaced by another picture")
        if outcome.status in ("passing", "refused"):
            if not (held and self.store.has(held)):
                self._tried[outcome.url] = outcome
            if held:
                return outcome
        # Files change before the ledger does: after a kill between the two, the link is simply asked again.
        if outcome.picture and result.jpeg and not self.store.has(outcome.picture):
            self.store.put(outcome.picture, result.jpeg)
        if outcome.picture and result.vectors and self._features:
            self._features.add(outcome.picture, result.vectors)
        if self._deletes and held and held != outcome.picture and len(self._ledger.giving(held)) == 1:
            self.store.remove([held])
        if outcome != earlier:
            self._ledger.put(outcome)
        return outcome


def banned(outcome: Outcome) -> Outcome:
    return Outcome(outcome.url, "explicit", "failed the content check")


def fetch_bytes(url: str, allow_private_hosts: bool = False) -> bytes:
    """One file that the user asked for by its address, within the same guard and caps. Nothing is kept."""
    from c2c_hf.download.fetch import Allowance, Fetcher
    from c2c_hf.download.hosts import Hosts

    with closing(Fetcher(allow_private_hosts, Hosts(), user_agent())) as fetcher, Allowance() as allowance:
        try:
            return fetcher.fetch(url, allowance, to_keep=False)
        except Failure as failure:
            raise C2CError(f"Cannot download {url[:200]}: {failure.reason}.") from failure


def _look_alike(one: Picture, other: Picture) -> bool:
    """Tells a picture that its host has only compressed again from a placeholder for a deleted one."""
    try:
        return are_copies(one, other, allow_edits=True)
    except UnreadablePicture:
        return True  # Our copy is damaged, which is no evidence against the link.
