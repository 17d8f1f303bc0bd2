"""`fetch(url)`: the one way in which a link is downloaded, with every rule applied."""

import threading
import time

from urllib3 import exceptions
from urllib3.util import Url

from c2c_hf.download import urls
from c2c_hf.download.allowance import Allowance
from c2c_hf.download.connections import Connections
from c2c_hf.download.hosts import Hosts
from c2c_hf.download.records import Failure
from c2c_hf.download.replies import Reply, read_reply
from c2c_hf.download.robots import MAX_ROBOTS_BYTES, Robots

MAX_REDIRECTS = 8
_RETRY_PAUSES = (0.1, 0.4)
_MAX_THROTTLES = 5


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

    def close(self) -> None:
        """Also ends the requests that are under way."""
        self.closed.set()
        self._connections.close()

    def _follow(self, url: Url, allowance: Allowance, to_keep: bool, first_bytes: int | None = None) -> bytes:
        for _ in range(MAX_REDIRECTS + 1):
            if to_keep:
                self._robots.check(url, lambda file: self._follow(file, allowance, False, MAX_ROBOTS_BYTES))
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
                if reply.retry_after is not None and throttles < _MAX_THROTTLES:
                    throttles += 1
                    continue  # The host's next turn comes after its pause.
                if reply.retry_after is not None or not (reply.is_passing and pauses):
                    return reply
            self.closed.wait(pauses.pop(0))

    def _request(self, url: Url, allowance: Allowance, to_keep: bool, first_bytes: int | None) -> Reply:
        host, reply, failed = urls.host_of(url), Reply(0), True
        ticket = self._wait_for_turn(host, allowance)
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
            self._hosts.leave(host, ticket, failed and not self.closed.is_set(), reply.retry_after, len(reply.body))

    def _wait_for_turn(self, host: str, allowance: Allowance) -> int:
        while not self.closed.is_set() and allowance.seconds > 0:
            asked = time.monotonic()
            turn = self._hosts.enter(host)
            allowance.deadline += time.monotonic() - asked  # Queueing behind our own requests is not the link's fault.
            if turn.ticket is not None:
                return turn.ticket
            if turn.pause > allowance.seconds:
                raise Failure("passing", "host is busy or failing")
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
