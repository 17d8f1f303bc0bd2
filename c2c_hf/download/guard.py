"""Keeps links from the web away from this machine and its network."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from c2c_hf.download.records import Failure

_NAT64 = ip_network("64:ff9b::/96")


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
    return Failure("refused", "private address (--allow-private-hosts permits it)")
