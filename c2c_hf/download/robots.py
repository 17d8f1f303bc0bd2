"""An owner's ways of saying no: robots.txt and the X-Robots-Tag header."""

import threading
import time
from collections.abc import Callable, Iterable
from functools import lru_cache

from protego import Protego
from urllib3.util import Url

from c2c_hf.core.network import AGENT
from c2c_hf.download.hosts import REST_SECONDS
from c2c_hf.download.records import Failure

MAX_ROBOTS_BYTES = 512 * 1024
_FRESH_SECONDS = 24 * 3600
_ABOUT_PICTURES = {"noai", "noimageai", "noimageindex"}
_ABOUT_THIS_REPLY = {"noindex", "none"}
_TAKE_A_VALUE = {"max-snippet", "max-image-preview", "max-video-preview", "unavailable_after"}


def opts_out(headers: Iterable[str], is_picture: bool = True) -> bool:
    """Each header is a list of directives; `name:` addresses those after it to one crawler."""
    refusals = _ABOUT_PICTURES | _ABOUT_THIS_REPLY if is_picture else _ABOUT_PICTURES
    for header in headers:
        agent = AGENT
        for part in header.lower().split(","):
            name, colon, directive = (word.strip() for word in part.rpartition(":"))
            if colon and name not in _TAKE_A_VALUE and " " not in name:
                agent = name
            if name not in _TAKE_A_VALUE and agent in (AGENT, "*") and refusals.intersection(directive.split()):
                return True
    return False


class _Site:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.rules: Protego | Failure = Protego.parse("")
        self.expires = float("-inf")


class Robots:
    """Reads each site's robots.txt once. As RFC 9309 says, a missing file allows all, and an outage nothing."""

    def __init__(self) -> None:
        self._site = lru_cache(maxsize=1024)(lambda origin: _Site())
        self._lock = threading.Lock()

    def check(self, url: Url, read: Callable[[Url], bytes]) -> None:
        address = url._replace(path="/robots.txt", query=None)
        with self._lock:
            site = self._site(address)
        with site.lock:
            if time.monotonic() > site.expires:
                site.rules = _rules(address, read)
                site.expires = time.monotonic() + (REST_SECONDS if isinstance(site.rules, Failure) else _FRESH_SECONDS)
            rules = site.rules
        if isinstance(rules, Failure):
            raise Failure("passing", rules.reason, unreachable=rules.unreachable)
        if not rules.can_fetch(url.url, AGENT):
            raise Failure("opted-out", "disallowed by robots.txt")


def _rules(address: Url, read: Callable[[Url], bytes]) -> Protego | Failure:
    try:
        return Protego.parse(read(address).decode("utf-8-sig", errors="replace"))
    except Failure as failure:
        if failure.status != "passing":
            return Protego.parse("")
        reason = failure.reason if failure.unreachable else f"robots.txt: {failure.reason}"
        return Failure("passing", reason, unreachable=failure.unreachable)
