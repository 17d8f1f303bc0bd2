"""How much each host is asked at once, and when it is left alone."""

import itertools
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from c2c_hf.download.urls import WIKIMEDIA

HOST_LIMIT = 6  # What a browser opens.
WIKIMEDIA_LIMIT = 2
WIKIMEDIA_BYTES_A_SECOND = 25_000_000 / 8
REST_SECONDS = 60.0
LONG_PAUSE = 30.0  # Longer than a link may take, so the link that is asked for it is given up.
REFUSALS_TO_STOP = 3  # A long pause may be meant for one file. This many in a row are taken as meant for the host.
_FAILING_SECONDS = 25.0
_SUCCESSES_TO_WIDEN = 25
_TICKET_SECONDS = 60.0  # Longer than any request: frees the slots of a Ray worker that died.


def limit_of(host: str) -> int:
    return WIKIMEDIA_LIMIT if host == WIKIMEDIA else HOST_LIMIT


class Turn(NamedTuple):
    """With no ticket, ask again after `pause` seconds."""

    ticket: int | None
    pause: float = 0.0


@dataclass
class _Host:
    held_back: int = 0  # Slots given up after the host complained.
    tickets: dict[int, float] = field(default_factory=dict)  # When each running request began.
    not_before: float = 0.0
    successes: int = 0
    failures: int = 0
    refusals: int = 0  # Long pauses asked for since the last good reply.
    failing_since: float = 0.0
    freed: threading.Condition | None = None


class Hosts:
    """Shared by all threads; on Ray, by all workers."""

    def __init__(self) -> None:
        self._hosts: defaultdict[str, _Host] = defaultdict(_Host)
        self._tickets = itertools.count()
        self._lock = threading.Lock()

    def enter(self, name: str) -> Turn:
        """Waits briefly at most, so that the caller can notice a cancellation."""
        with self._lock:
            host = self._hosts[name]
            if len(host.tickets) >= limit_of(name) - host.held_back:
                host.freed = host.freed or threading.Condition(self._lock)
                host.freed.wait(0.1)
                host = self._hosts[name]
            now = time.monotonic()
            host.tickets = {ticket: began for ticket, began in host.tickets.items() if now - began < _TICKET_SECONDS}
            if now < host.not_before:
                return Turn(None, host.not_before - now)
            if len(host.tickets) >= limit_of(name) - host.held_back:
                return Turn(None)
            ticket = next(self._tickets)
            host.tickets[ticket] = now
            return Turn(ticket)

    def leave(self, name: str, ticket: int, failed: bool, retry_after: float | None, size: int) -> None:
        with self._lock:
            host, now = self._hosts[name], time.monotonic()
            began = host.tickets.pop(ticket, now)
            if name == WIKIMEDIA:
                host.not_before = max(host.not_before, began) + size / WIKIMEDIA_BYTES_A_SECOND
            if retry_after is not None:
                # One slot for each refusal: a burst of six, of which four are refused, leaves the two that it takes.
                host.held_back = min(host.held_back + 1, limit_of(name) - 1)
                host.successes = 0
                host.refusals += retry_after > LONG_PAUSE
                if retry_after <= LONG_PAUSE or host.refusals >= REFUSALS_TO_STOP:
                    host.not_before = max(host.not_before, now + retry_after)
            if failed:
                host.failing_since = host.failing_since if host.failures else began
                host.failures += 1
                # Or each of a broken host's links would wait out its own time limit.
                if host.failures >= HOST_LIMIT and now - host.failing_since >= _FAILING_SECONDS:
                    host.not_before = max(host.not_before, now + REST_SECONDS)
            else:
                host.failures = host.refusals = 0
                host.successes += 1
                if host.held_back and host.successes % _SUCCESSES_TO_WIDEN == 0:
                    host.held_back -= 1
            if host.freed:
                host.freed.notify()
            if not (host.tickets or host.held_back or host.failures or host.not_before > now):
                del self._hosts[name]
