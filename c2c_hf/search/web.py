"""One engine's connection: its rate limit, its caps on time and bytes, and what each status means."""

import html
import json
import logging
import re
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus

from c2c_hf.core.network import user_agent
from c2c_hf.search.records import EngineBusy, EngineDown, EngineError, EngineSilent, one_line

if TYPE_CHECKING:
    import httpx

TIMEOUT = 20.0
MAX_REPLY_BYTES = 32_000_000
_QUOTED_BYTES = 200_000
_MESSAGE_FIELDS = ("message", "detail", "info", "error")


@dataclass(frozen=True)
class Reply:
    status: int
    text: str
    retry_after: str = ""
    secrets: Sequence[str] = field(default=(), repr=False)

    def ok(self) -> "Reply":
        if self.status == 200:
            return self
        if self.status in (401, 402):
            raise EngineDown(self.explained("it refused the key or login, or wants one"))
        if self.status in (202, 403, 418):  # DuckDuckGo blocks with 202 and 418.
            raise EngineDown(self.explained("it is blocking these requests"))
        if self.status == 429:
            wait = float(self.retry_after) if self.retry_after.isdecimal() else None
            raise EngineBusy(self.explained("too many requests"), wait)
        if self.status >= 500:
            raise EngineBusy(self.explained("a fault on its side"))
        raise EngineError(self.explained("a redirect; check its address" if self.status < 400 else ""))

    def json(self) -> Any:
        try:
            return json.loads(self.ok().text)
        except (ValueError, RecursionError):
            raise EngineError(self.explained("a page that is not search results, which may be a block")) from None

    def explained(self, meaning: str = "") -> str:
        """A failure in words: the status, what we take it to mean, and what the engine itself said."""
        said = without_secrets(_message(self.text), self.secrets)
        return (
            f"answered {self.status}" + (f": {meaning}" if meaning else "") + (f' (it said "{said}")' if said else "")
        )


def without_secrets(text: str, secrets: Sequence[str]) -> str:
    """An engine's words as one short line, without the keys that error replies can echo."""
    for secret in filter(None, secrets):
        for spelling in (secret, quote_plus(secret), quote(secret), secret.replace("/", r"\/")):
            text = re.sub(re.escape(spelling), "***", text, flags=re.IGNORECASE)
    return one_line(" ".join(text.split())) or ""


def plain_text(markup: str) -> str:
    return html.unescape(re.sub(r"<[^<>]*>", "", markup))


def _message(body: str) -> str:
    """The error's text in a JSON reply, or else a page's visible text."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        visible = re.sub(r"(?is)<(script|style)\b.*?(</\1>|\Z)", "", body[:_QUOTED_BYTES])
        return plain_text(visible.replace("<", " <"))
    while isinstance(value, dict) and (name := next(filter(value.get, _MESSAGE_FIELDS), None)):
        value = value[name]
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Web:
    """May be used from several threads. `rate` is (requests, seconds), or None for no limit."""

    def __init__(
        self, address: str, rate: tuple[int, float] | None, *, secrets: Sequence[str] = (), as_browser: bool = False
    ) -> None:
        self.address = address.rstrip("/")
        self.secrets = secrets
        self.closed = threading.Event()
        self._rate = rate
        self._as_browser = as_browser
        self._starts: deque[float] = deque(maxlen=rate[0] if rate else 0)
        self._lock = threading.Lock()
        self._client: httpx.Client | None = None

    def get(self, path: str, params: Mapping[str, Any], **options: Any) -> Reply:
        """Parameters that are None are left out."""
        given = {name: value for name, value in params.items() if value is not None}
        return self.request("GET", path, params=given, **options)

    def request(self, method: str, path: str, **options: Any) -> Reply:
        import httpx

        self.pause(self._turn())
        deadline, body = time.monotonic() + TIMEOUT, bytearray()
        try:
            with self._connect().stream(method, self.address + path, **options) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES or time.monotonic() > deadline:
                        raise EngineSilent("sent a reply that does not end")
        # The text of these errors can hold the URL, and so a key.
        except httpx.TimeoutException:
            raise EngineSilent(f"did not answer within {TIMEOUT:g} seconds") from None
        except (httpx.ConnectError, httpx.ProxyError, httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
            raise EngineSilent("could not be reached: check the network, any proxy and its address") from None
        except httpx.HTTPError:
            raise EngineBusy("broke off its reply") from None
        retry_after = response.headers.get("retry-after", "")
        return Reply(response.status_code, body.decode(errors="replace"), retry_after, self.secrets)

    def pause(self, seconds: float) -> None:
        if self.closed.wait(seconds):
            raise EngineDown("was interrupted")

    def close(self) -> None:
        self.closed.set()
        if self._client:
            self._client.close()

    def _turn(self) -> float:
        """Book the next free moment within the rate limit; return how long it is until then."""
        if self._rate is None:
            return 0
        with self._lock:
            now = time.monotonic()
            full = len(self._starts) == self._rate[0]
            self._starts.append(max(now, self._starts[0] + self._rate[1]) if full else now)
            return self._starts[-1] - now

    def _connect(self) -> "httpx.Client":
        import httpx

        with self._lock:
            if self._client is None and self._as_browser:
                from c2c_hf.search.browser import BrowserTransport

                self._client = httpx.Client(transport=BrowserTransport(TIMEOUT))
                self._client.headers.clear()
            elif self._client is None:
                logging.getLogger("httpx").addFilter(_hide_query)
                self._client = httpx.Client(timeout=TIMEOUT, headers={"User-Agent": user_agent()})
            return self._client


def _hide_query(record: logging.LogRecord) -> bool:
    """httpx logs every URL at INFO, and some engines take their key in the URL."""
    record.msg, record.args = re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", record.getMessage()), ()
    return True
