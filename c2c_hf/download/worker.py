"""From one link to its outcome: pick a size, fetch, shrink, fall back on the thumbnail, notice a withdrawal."""

import os
import threading
from contextlib import suppress
from dataclasses import replace

from c2c_hf.core.pictures import Picture, UnreadablePicture, shrink
from c2c_hf.download import urls
from c2c_hf.download.fetch import Allowance, Fetcher, Throttled
from c2c_hf.download.records import Embed, Failure, Job, Link, Outcome, Result
from c2c_hf.download.sizes import sizes_of

MAX_WEB_PIXELS = 64_000_000
MAX_IN_FLIGHT = 64


class Worker:
    def __init__(self, fetcher: Fetcher, size: int, embed: Embed | None = None) -> None:
        self.fetcher = fetcher
        self._size = size
        self._embed = embed
        self._embedding = threading.Lock()  # A Ray task has one core.
        self._in_flight = threading.BoundedSemaphore(MAX_IN_FLIGHT)
        self._decoding = threading.BoundedSemaphore(min(os.cpu_count() or 1, 16) + 1)

    def __call__(self, job: Job) -> Result:
        with self._in_flight:
            if job.earlier:
                result = self._again(job.earlier)
            else:
                result = self._new(job.link)
                result = self._as_published(job.link, result) if job.link.sha256 else result
            return self._embedded(result, job.link)

    def _embedded(self, result: Result, link: Link) -> Result:
        if not (self._embed and result.jpeg):
            return result
        with self._embedding:
            if self.fetcher.closed.is_set():
                return Result(Outcome(link.url, "passing", "cancelled"))
            result = result._replace(vectors=self._embed(result.jpeg))
        return result if link.copy else result._replace(outcome=replace(result.outcome, status="embedded"), jpeg=None)

    def _new(self, link: Link) -> Result:
        try:
            return self._best_size(link.url)
        except Failure as error:
            failure = error
        outcome = Outcome(link.url, failure.status, failure.reason)
        is_lost = failure.status in ("dead", "unreadable") or failure.unreachable or isinstance(failure, Throttled)
        if not (is_lost and link.thumbnail) or link.thumbnail == link.url:
            return Result(outcome)
        try:
            return self._picture(link.url, link.thumbnail, is_thumbnail=True)
        except Failure as error:
            return Result(replace(outcome, status="passing") if error.status == "passing" else outcome)

    def _as_published(self, link: Link, result: Result) -> Result:
        """A published hash may be that of the link itself, of another size or of the thumbnail: look for it."""
        if result.outcome.picture in (None, link.sha256):
            return result
        sizes, later = sizes_of(link.url, self._size), None
        sources: list[str | None] = [link.url] if sizes.best != link.url or result.outcome.from_thumbnail else []
        sources += [*sizes.smaller, *sizes.larger, *([] if result.outcome.from_thumbnail else [link.thumbnail])]
        for source in filter(None, dict.fromkeys(sources)):
            try:
                other = self._picture(link.url, source, is_thumbnail=source == link.thumbnail)
            except Failure as failure:
                if source == link.url and failure.status == "opted-out":
                    return Result(Outcome(link.url, failure.status, failure.reason))
                if source == link.url and failure.status == "passing" and not failure.unreachable:
                    later = Result(Outcome(link.url, "passing", failure.reason))
                continue
            if other.outcome.picture == link.sha256:
                return other
        return later or result  # While the link itself does not answer, nothing shows that its picture has changed.

    def _again(self, earlier: Outcome) -> Result:
        """Only the host's own word withdraws a picture. A block or a page in its place may be an outage."""
        try:
            if not earlier.thumbnail:
                return self._best_size(earlier.url)
            self._check_for_opt_out(earlier.url)
            return self._picture(earlier.url, earlier.thumbnail, is_thumbnail=True)
        except Failure as failure:
            if failure.gone or failure.status == "opted-out":
                return Result(Outcome(earlier.url, "withdrawn", failure.reason))
            return Result(Outcome(earlier.url, "refused" if failure.status == "refused" else "passing", failure.reason))

    def _check_for_opt_out(self, url: str) -> None:
        try:
            self._best_size(url)
        except Failure as failure:
            if failure.status == "opted-out":
                raise

    def _best_size(self, url: str) -> Result:
        """The size that we need; if the host has none, the link itself; if that is throttled, a smaller size."""
        sizes = sizes_of(url, self._size)
        if sizes.best != url:
            with Allowance() as allowance:
                self.fetcher.check_robots(urls.parse(url), allowance)  # A rule for a picture holds for its sizes.
            try:
                return self._picture(url, sizes.best)
            except Failure as failure:
                if failure.status == "opted-out" or isinstance(failure, Throttled):
                    raise
        try:
            return self._picture(url, url)
        except Throttled:
            for smaller in sizes.smaller:
                with suppress(Failure):
                    return self._picture(url, smaller)
            raise

    def _picture(self, url: str, source: str, *, is_thumbnail: bool = False) -> Result:
        """The outcome for `url`, with the bytes that `source` gives."""
        with Allowance() as allowance:
            data = self.fetcher.fetch(source, allowance)
            outcome = Outcome(url, "ok", "", Picture.of(data).hash, is_thumbnail, source if is_thumbnail else None)
            return Result(outcome, self._shrink(data))

    def _shrink(self, data: bytes) -> bytes:
        with self._decoding:
            if self.fetcher.closed.is_set():
                raise Failure("passing", "cancelled")
            try:
                return shrink(data, self._size, MAX_WEB_PIXELS)
            except UnreadablePicture as error:
                # The decoder's own words, in brackets, would split one reason into many.
                raise Failure("unreadable", error.reason.partition(" (")[0]) from None
