"""Kept-alive connections that reach public addresses only, and that can be cut from another thread."""

import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import certifi
import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import LocationValueError
from urllib3.util import Url, parse_url
from urllib3.util.connection import create_connection

from c2c_hf.core import advice
from c2c_hf.core.messages import C2CError
from c2c_hf.download.hosts import HOST_LIMIT
from c2c_hf.download.records import Failure

CONNECT_SECONDS = 10
SILENCE_SECONDS = 15
_WATCH_SECONDS = 0.05
_NAT64 = ip_network("64:ff9b::/96")


class _Exchange:
    """One request. A socket's timeout restarts with every byte, so the deadline has to come from outside."""

    def __init__(self, seconds: float, guarded: bool) -> None:
        self.deadline = time.monotonic() + seconds
        self.guarded = guarded
        self.socket: socket.socket | None = None
        self.was_cut = False

    def cut(self) -> None:
        self.was_cut = True
        if connected := self.socket:
            with suppress(OSError):
                socket.socket.shutdown(connected, socket.SHUT_RDWR)

    def check(self) -> None:
        if self.was_cut:
            raise Failure("passing", "timed out")


_exchange: ContextVar[_Exchange] = ContextVar("exchange")


class _Http(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        """Connect to the very address that was checked: a second look-up could answer differently."""
        exchange = _exchange.get()
        try:
            addresses = resolve(self.host)
        except (OSError, UnicodeError) as error:
            raise Failure("passing", "host not found", unreachable=True) from error
        for address in public_only(addresses) if exchange.guarded else addresses:
            exchange.check()
            timeout = min(CONNECT_SECONDS, max(0.01, exchange.deadline - time.monotonic()))
            with suppress(OSError):
                exchange.socket = create_connection((address, self.port), timeout, None, self.socket_options)
                return exchange.socket
        raise Failure("passing", "no connection to the proxy" if self.proxy else "no connection", unreachable=True)

    def getresponse(self) -> Any:
        exchange = _exchange.get()
        exchange.socket = self.sock
        exchange.check()
        return super().getresponse()


class _Https(_Http, HTTPSConnection):
    pass


class _HttpPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Http


class _HttpsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _Https


class Connections:
    def __init__(self, allow_private_hosts: bool) -> None:
        self._guarded = not allow_private_hosts
        self._proxies = getproxies()
        self._managers: dict[tuple[str | None, bool], urllib3.PoolManager] = {}
        self._open: set[_Exchange] = set()
        self._watching = False
        self._lock = threading.Lock()

    @contextmanager
    def get(self, url: Url, headers: dict[str, str], seconds: float) -> Iterator[urllib3.BaseHTTPResponse]:
        """One request, with no redirect or retry, whose connection is cut after `seconds`."""
        proxy = self._proxies.get(str(url.scheme)) or self._proxies.get("all")
        if proxy and proxy_bypass(str(url.netloc)):
            proxy = None
        if proxy and self._guarded:
            check_proxied(str(url.host))
        manager = self._manager(proxy, url.scheme == "https")
        timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=SILENCE_SECONDS)
        with self._watched(seconds, guarded=self._guarded and not proxy):
            response = manager.request(
                "GET", url.url, headers=headers, timeout=timeout, retries=False, redirect=False, preload_content=False
            )
            try:
                yield response
            finally:
                response.close()  # A body that was read to its end has already handed its connection back.
                response.release_conn()

    def close(self) -> None:
        with self._lock:
            for exchange in self._open:
                exchange.cut()
            for manager in self._managers.values():
                manager.clear()

    @contextmanager
    def _watched(self, seconds: float, guarded: bool) -> Iterator[None]:
        exchange = _Exchange(seconds, guarded)
        token = _exchange.set(exchange)
        with self._lock:
            self._open.add(exchange)
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._cut_overdue, daemon=True).start()
        try:
            yield
        finally:
            _exchange.reset(token)
            with self._lock:
                self._open.remove(exchange)
            exchange.check()  # A cut looks like a reset, or like the end of the body.

    def _cut_overdue(self) -> None:
        """One thread watches all requests, and ends when none is open."""
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._lock:
                for exchange in self._open:
                    if exchange.deadline <= time.monotonic():
                        exchange.cut()
                if not self._open:
                    self._watching = False
                    return

    def _manager(self, proxy: str | None, tls: bool) -> urllib3.PoolManager:
        with self._lock:
            if (proxy, tls) not in self._managers:
                options = {"num_pools": 128, "maxsize": HOST_LIMIT, "ssl_context": _tls() if tls else None}
                manager = _through(proxy, options) if proxy else urllib3.PoolManager(**options)  # type: ignore[arg-type]
                manager.pool_classes_by_scheme = {"http": _HttpPool, "https": _HttpsPool}
                self._managers[proxy, tls] = manager
            return self._managers[proxy, tls]


def _through(proxy: str, options: dict[str, Any]) -> urllib3.ProxyManager:
    try:
        url = parse_url(proxy if "://" in proxy else f"http://{proxy}")
        headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth) if url.auth else None)
        return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=headers, **options)
    except LocationValueError:
        # The variable may hold a password, so neither it nor the library's error is shown.
        raise C2CError("Downloads need an http(s) proxy: check HTTP_PROXY, HTTPS_PROXY and ALL_PROXY.") from None


@cache
def _tls() -> ssl.SSLContext:
    """The system's authorities and certifi's, since some Pythons come with none."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        inner = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner is not None:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


def resolve(host: str) -> list[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)]


def public_only(addresses: list[str]) -> list[str]:
    public = [address for address in addresses if is_public(address)]
    if not public:
        raise _refusal()
    return public


def check_proxied(host: str) -> None:
    """A proxy picks the address, so every address of the link's host must be public."""
    if f".{host}".rstrip(".").endswith(".localhost"):
        raise _refusal()
    try:
        addresses = resolve(host.rstrip("."))
    except (OSError, UnicodeError):
        return  # Behind many proxies, only the proxy can look up outside names.
    if not all(map(is_public, addresses)):
        raise _refusal()


def _refusal() -> Failure:
    return Failure("refused", f"private address ({advice.ALLOW_PRIVATE})")
