"""`fetch(url)`: the one way in which a link is downloaded, with every rule and limit applied."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from urllib3 import BaseHTTPResponse, Retry, exceptions
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import Url

from c2c_hf.download import urls
from c2c_hf.download.connections import Connections
from c2c_hf.download.hosts import LONG_PAUSE, Hosts
from c2c_hf.download.records import Failure
from c2c_hf.download.robots import MAX_ROBOTS_BYTES, Robots, opts_out
from c2c_hf.download.sizes import is_original

LINK_SECONDS = 30.0
MAX_BYTES = 32 * 1024 * 1024
# Only a few bodies at once may grow past this, which bounds memory whatever the servers send.
_LARGE_BYTES = 4 * 1024 * 1024
_large_bodies = threading.BoundedSemaphore(8)
GRACE_SECONDS = 5.0
_SLOWEST_BYTES_A_SECOND = 500
_ERROR_PAGE_BYTES = 64 * 1024
MAX_REDIRECTS = 8
_RETRY_PAUSES = (0.1, 0.4)
_MAX_THROTTLES = 5


class Throttled(Failure):
    """The host asked us to stay away, from this file or from all."""

    def __init__(self, reason: str) -> None:
        super().__init__("passing", reason)


class Allowance:
    """The clock starts now. Leave the `with` block once the body is no longer needed."""

    def __init__(self) -> None:
        self.deadline = time.monotonic() + LINK_SECONDS
        self._is_large = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_large:
            _large_bodies.release()

    @property
    def seconds(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def hold(self, size: int) -> None:
        if size > _LARGE_BYTES and not self._is_large:
            self._is_large = _large_bodies.acquire(timeout=self.seconds)
            if not self._is_large:
                raise Failure("passing", "timed out")


@dataclass
class Reply:
    status: int
    body: bytes = b""
    location: str | None = None
    retry_after: float | None = None  # Set when the host asks us to slow down.
    opted_out: bool = False

    @property
    def is_passing(self) -> bool:
        return self.status in (202, 408, 425, 429) or self.status >= 500

    def failure(self) -> Failure:
        if self.retry_after is not None:
            return Throttled(f"HTTP {self.status}")
        return Failure("passing" if self.is_passing else "dead", f"HTTP {self.status}", gone=self.status in (404, 410))


def read_reply(response: BaseHTTPResponse, allowance: Allowance, *, obey_tags: bool, first_bytes: int | None) -> Reply:
    """The whole body, or with `first_bytes` only its beginning."""
    reply = Reply(response.status, location=response.get_redirect_location() or None)
    # Error pages and redirects often carry `noindex`, which then says nothing about the picture.
    is_picture = reply.status == 200 and not response.headers.get("Content-Type", "").startswith("text/html")
    reply.opted_out = obey_tags and opts_out(response.headers.getlist("X-Robots-Tag"), is_picture)
    if reply.status == 429 or (reply.status == 503 and "Retry-After" in response.headers):
        reply.retry_after = _seconds(response.headers.get("Retry-After", ""))
    if reply.status != 200:
        with suppress(Failure, HTTPError):
            _read(response, allowance, _ERROR_PAGE_BYTES)  # Only so that the connection can be used again.
    elif first_bytes:
        reply.body = _read(response, allowance, first_bytes)
    elif not reply.opted_out:
        announced = getattr(response, "length_remaining", None) or 0
        if announced > MAX_BYTES or len(body := _read(response, allowance, MAX_BYTES)) > MAX_BYTES:
            raise Failure("unreadable", f"over the limit of {MAX_BYTES >> 20} MB")
        reply.body = body
    return reply


def _read(response: BaseHTTPResponse, allowance: Allowance, limit: int) -> bytes:
    """Stops as soon as more than `limit` bytes have come, counted after decompression."""
    body, began = bytearray(), time.monotonic()
    while len(body) <= limit and (chunk := response.read1(256 * 1024, decode_content=True)):
        body += chunk
        if len(body) < (time.monotonic() - began - GRACE_SECONDS) * _SLOWEST_BYTES_A_SECOND:
            raise Failure("passing", "too slow")
        allowance.hold(len(body))
    return bytes(body)


def _seconds(retry_after: str) -> float:
    try:
        return max(0.1, Retry().parse_retry_after(retry_after))
    except (InvalidHeader, ValueError, OverflowError):
        return 1.0


class Fetcher:
    """For any number of threads, until it is closed."""

    def __init__(self, allow_private_hosts: bool, hosts: Hosts, agent: str) -> None:
        self.closed = threading.Event()
        self._hosts = hosts
        self._connections = Connections(allow_private_hosts)
        self._robots = Robots()
        self._headers = {"User-Agent": agent, "Accept": "image/jpeg,image/*;q=0.9,*/*;q=0.5"}

    def fetch(self, url: str, allowance: Allowance, *, to_keep: bool = True) -> bytes:
        """The bytes, or a Failure. Opt-outs are about collecting, so they bind only what is fetched `to_keep`."""
        return self._follow(urls.parse(url), allowance, to_keep)

    def check_robots(self, url: Url, allowance: Allowance) -> None:
        self._robots.check(url, lambda file: self._follow(file, allowance, False, MAX_ROBOTS_BYTES))

    def close(self) -> None:
        """Also ends the requests that are under way."""
        self.closed.set()
        self._connections.close()

    def _follow(self, url: Url, allowance: Allowance, to_keep: bool, first_bytes: int | None = None) -> bytes:
        for _ in range(MAX_REDIRECTS + 1):
            if to_keep:
                self.check_robots(url, allowance)
            reply = self._insist(url, allowance, to_keep, first_bytes)
            if reply.opted_out:
                raise Failure("opted-out", "disallowed by X-Robots-Tag")
            if reply.status == 200:
                return reply.body
            if not reply.location:
                raise reply.failure()
            url = urls.follow(url, reply.location)
        raise Failure("dead", "too many redirects")

    def _insist(self, url: Url, allowance: Allowance, to_keep: bool, first_bytes: int | None) -> Reply:
        pauses, throttles = list(_RETRY_PAUSES), 0
        while True:
            try:
                reply = self._request(url, allowance, to_keep, first_bytes)
            except Failure as failure:
                if not (failure.retry and pauses):
                    raise
            else:
                if reply.retry_after is not None and reply.retry_after <= LONG_PAUSE and throttles < _MAX_THROTTLES:
                    throttles += 1
                    continue  # The host's next turn comes after its pause.
                if reply.retry_after is not None or not (reply.is_passing and pauses):
                    return reply
            self.closed.wait(pauses.pop(0))

    def _request(self, url: Url, allowance: Allowance, to_keep: bool, first_bytes: int | None) -> Reply:
        host, reply, failed = urls.host_of(url), Reply(0), True
        # An original needs a turn in a queue of its own as well, and only that queue is paused when it is throttled.
        queues = [f"{host} originals", host] if is_original(url.url) else [host]
        tickets: dict[str, int] = {}
        try:
            for queue in queues:
                tickets[queue] = self._wait_for_turn(queue, allowance)
        except Failure:
            for queue, ticket in tickets.items():
                self._hosts.leave(queue, ticket, False, None, 0)
            raise
        try:
            with self._connections.get(url, self._headers, max(allowance.seconds, 0.01)) as response:
                answer = read_reply(response, allowance, obey_tags=to_keep, first_bytes=first_bytes)
            reply, failed = answer, answer.is_passing
            return reply
        except Failure as failure:
            failed = failure.status == "passing"
            raise
        except (exceptions.HTTPError, UnicodeError) as error:
            raise _explain(error) from error
        finally:
            failed, pause = failed and not self.closed.is_set(), reply.retry_after
            for queue, ticket in tickets.items():
                self._hosts.leave(queue, ticket, failed, pause, len(reply.body))
                failed, pause = failed and pause is None, None

    def _wait_for_turn(self, host: str, allowance: Allowance) -> int:
        while not self.closed.is_set() and allowance.seconds > 0:
            asked = time.monotonic()
            turn = self._hosts.enter(host)
            allowance.deadline += time.monotonic() - asked  # Queueing behind our own requests is not the link's fault.
            if turn.ticket is not None:
                return turn.ticket
            if turn.pause > allowance.seconds:
                raise Throttled("host is busy or failing")
            self.closed.wait(turn.pause)
        raise Failure("passing", "timed out")


def _explain(error: Exception) -> Failure:
    match error:
        case exceptions.TimeoutError():
            return Failure("passing", "timed out")
        case exceptions.SSLError():
            return Failure("passing", "TLS failed", unreachable=True)
        case exceptions.ProxyError():
            return Failure("passing", "the proxy failed", retry=True)
        case exceptions.DecodeError():
            return Failure("unreadable", "damaged compression")
        case exceptions.LocationValueError() | UnicodeError():
            return Failure("dead", "malformed link")
        case _:
            return Failure("passing", "connection broken", retry=True)
