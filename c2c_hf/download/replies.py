"""Reading one response within the caps, and what its status means."""

import time
from contextlib import suppress
from dataclasses import dataclass

from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import HTTPError, InvalidHeader

from c2c_hf.download.allowance import MAX_BYTES, Allowance
from c2c_hf.download.records import Failure
from c2c_hf.download.robots import opts_out

GRACE_SECONDS = 5.0
_SLOWEST_BYTES_A_SECOND = 500
_ERROR_PAGE_BYTES = 64 * 1024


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
