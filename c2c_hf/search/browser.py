"""The transport for engines that have a web page but no API."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
import primp


class BrowserTransport(httpx.BaseTransport):
    """Sends through primp, the ddgs package's client, which has a browser's headers and TLS handshake.

    ddgs itself is not used: it drops Bing's safe search, reports a block as "no results" and damages URLs.
    """

    def __init__(self, timeout: float) -> None:
        # One identity for the whole run, since DuckDuckGo ties its token to the User-Agent.
        self._client = primp.Client(impersonate="chrome", timeout=timeout)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        with _as_httpx_errors():
            # Native code raises no audit event of its own, and so would slip past a hook that confines the network.
            sys.audit("socket.getaddrinfo", request.url.host, request.url.port, 0, 0, 0)
            reply = self._client.get(str(request.url), headers=headers, stream=True)
        # primp has decompressed the body and keeps the cookies, so httpx must not see those headers.
        kept = {name: value for name, value in reply.headers.items() if name == "retry-after"}
        return httpx.Response(reply.status_code, headers=kept, content=_body(reply))


def _body(reply: primp.Response) -> Iterator[bytes]:
    with _as_httpx_errors(), reply:
        yield from reply.iter_bytes()


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except primp.TimeoutError as error:
        raise httpx.ReadTimeout(str(error)) from error
    except (primp.ConnectError, primp.DNSError, primp.BuilderError, OSError) as error:
        raise httpx.ConnectError(str(error)) from error
    except primp.PrimpError as error:
        raise httpx.ReadError(str(error)) from error
