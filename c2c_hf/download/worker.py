"""From one link to its outcome: fetch, shrink, fall back on the thumbnail, tell a withdrawal from an outage."""

import os
import threading
from dataclasses import replace

from c2c_hf.core.pictures import Picture, UnreadablePicture, shrink
from c2c_hf.download.fetch import Allowance, Fetcher
from c2c_hf.download.records import Failure, Job, Link, Outcome, Result

MAX_WEB_PIXELS = 64_000_000
MAX_IN_FLIGHT = 64


class Worker:
    def __init__(self, fetcher: Fetcher, size: int) -> None:
        self.fetcher = fetcher
        self._size = size
        self._in_flight = threading.BoundedSemaphore(MAX_IN_FLIGHT)
        self._decoding = threading.BoundedSemaphore(min(os.cpu_count() or 1, 16) + 1)

    def __call__(self, job: Job) -> Result:
        with self._in_flight:
            return self._again(job.earlier) if job.earlier else self._new(job.link)

    def _new(self, link: Link) -> Result:
        try:
            return self._picture(link.url)
        except Failure as error:
            failure = error
        outcome = Outcome(link.url, failure.status, failure.reason)
        is_dead = failure.status in ("dead", "unreadable") or failure.unreachable
        if not is_dead or link.thumbnail in (None, "", link.url):
            return Result(outcome)
        try:
            return self._picture(link.url, link.thumbnail)
        except Failure as error:
            return Result(replace(outcome, status="passing") if error.status == "passing" else outcome)

    def _again(self, earlier: Outcome) -> Result:
        """Only the host's own word withdraws a picture. A block or a page in its place may be an outage."""
        try:
            if earlier.thumbnail:
                self._check_for_opt_out(earlier.url)
            return self._picture(earlier.url, earlier.thumbnail)
        except Failure as failure:
            if failure.gone or failure.status == "opted-out":
                return Result(Outcome(earlier.url, "withdrawn", failure.reason))
            return Result(Outcome(earlier.url, "refused" if failure.status == "refused" else "passing", failure.reason))

    def _check_for_opt_out(self, url: str) -> None:
        try:
            with Allowance() as allowance:
                self.fetcher.fetch(url, allowance)
        except Failure as failure:
            if failure.status == "opted-out":
                raise

    def _picture(self, url: str, thumbnail: str | None = None) -> Result:
        with Allowance() as allowance:
            data = self.fetcher.fetch(thumbnail or url, allowance)
            return Result(Outcome(url, "ok", "", Picture.of(data).hash, bool(thumbnail), thumbnail), self._shrink(data))

    def _shrink(self, data: bytes) -> bytes:
        with self._decoding:
            if self.fetcher.closed.is_set():
                raise Failure("passing", "cancelled")
            try:
                return shrink(data, self._size, MAX_WEB_PIXELS)
            except UnreadablePicture as error:
                # The decoder's own words, in brackets, would split one reason into many.
                raise Failure("unreadable", error.reason.partition(" (")[0]) from None
