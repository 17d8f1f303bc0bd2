"""Whether a link gives away a secret or a private address. Judged by spelling alone: publishing looks nothing up."""

import re
import socket
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from c2c_hf.download.connections import is_public

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

# A parameter of the query, the fragment or the path (`;jsessionid=`, and Akamai's `/exp=1~hmac=`).
_PARAMETER = re.compile(r"(?<=[?&;#/~,])([\w.\[\]-]{1,64})=(?=([^&;#]{0,256}))")
# Matched against a parameter's name in lower case, without its punctuation.
_SECRET_NAME = re.compile(
    r"""
    .*(signature|token|secret|credentials?|password|passwd|hmac|jwt|sessionid|sessid|sessionkey|authorization)
    | .*(api|access|auth|app|private|subscription|resource|share|license)key(id)? | keypairid | googleaccessid
    | sig | sign | auth | tempauth | pwd | pass | session | ticket | bearer
    | hdnts | hdnea | hdntl | gda  # Akamai
    | ncohc | rlkey  # Facebook and Instagram; Dropbox
    """,
    re.VERBOSE,
)
# These names also have harmless uses (`s=200`, `key=cats/1.jpg`), so the value must look random too.
_AMBIGUOUS_NAMES = {"key", "sid", "code", "s", "st", "t", "oh", "hm", "md5", "policy", "tok", "verify", "clientid"}
_EXPIRY = {"exp", "expire", "expires", "expiry", "validto"}  # Beside one of these, any random value is the signature.
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[\w+=~-]{20,}|(?=.*[A-Z])(?=.*[a-z])[\w+=~-]{30,}", re.ASCII)
_SECRET_ANYWHERE = re.compile(
    r"""
    eyJ[\w-]{8,}\.[\w-]{2,}\.  # A JSON Web Token
    | ://[^/?\#&@:]*:[^/?\#&@]*@  # A password in a nested link
    | /s--[\w-]{8,}--/  # Cloudinary's signature
    | /bot\d+:[\w-]{30,}  # A Telegram bot's token
    | /\((?:[A-Z]\(\w{20,}\))+\)/  # An ASP.NET session
    | \bAIza[\w-]{35} | \bA[KS]IA[A-Z0-9]{16}\b  # Keys of Google and AWS
    """,
    re.VERBOSE | re.ASCII,
)
_FLICKR_SECRET = re.compile(r"[0-9a-f]{10}")  # It is part of every public photo's address.

# No credentials, parameters or encoded parts, and not a SearXNG's proxy.
_PLAIN = re.compile(r"https?://[\w.-]{1,255}(?::\d{1,5})?/[\w./-]{0,1000}(?<!image_proxy)", re.ASCII)

_AUTHORITY = re.compile(r"https?://([^/\\?#&]+)", re.IGNORECASE)
# Private networks under public top-level domains, and names that always mean this machine.
_PRIVATE_DOMAINS = (".arpa", ".onion", ".fritz.box", ".ts.net", ".localtest.me", ".lvh.me")
_ADDRESS_IN_NAME = re.compile(r"(?:^|[.-])(\d+)[.-](\d+)[.-](\d+)[.-](\d+)\.(?:nip|sslip|xip)\.io$")
_MOST_NESTING = 4


def is_plain(link: str) -> bool:
    """A quick test, which most links pass, that a link is well formed and holds no secret. Its host may be private."""
    return bool(_PLAIN.fullmatch(link)) and not _SECRET_ANYWHERE.search(link)


def carries_secret(link: str) -> bool:
    """Whether it holds a signature, token, key or session id, itself or in a link nested in it."""
    on_flickr = f".{urlsplit(link).hostname}".endswith((".flickr.com", ".staticflickr.com"))
    for text in _decodings(link):
        if _SECRET_ANYWHERE.search(text):
            return True
        parameters = [(re.sub(r"[\W_]", "", spelt).lower(), value) for spelt, value in _PARAMETER.findall(text)]
        expires = any(name in _EXPIRY for name, _ in parameters)
        for name, value in parameters:
            if not value or name.startswith("utm") or (on_flickr and _FLICKR_SECRET.fullmatch(value)):
                continue
            if _SECRET_NAME.fullmatch(name) or ((expires or name in _AMBIGUOUS_NAMES) and _RANDOM.fullmatch(value)):
                return True
    return False


def names_private_host(link: str) -> bool:
    """Whether it, or a link nested in it, points into a private network."""
    *_, decoded = _decodings(link)
    nested = _AUTHORITY.findall(decoded)[1:]
    # A nested host with no dot is most often a link that was cut short.
    hosts = [urlsplit(link).netloc, *(each for each in nested if re.search(r"[.:]|^localhost$", each))]
    return any(map(_is_private, hosts))


def _decodings(link: str) -> Iterator[str]:
    """The link, then the link with one more layer of percent-encoding taken off each time."""
    for _ in range(_MOST_NESTING):
        yield link
        link, before = unquote(link).replace("&amp;", "&"), link
        if link == before:
            return


def _is_private(authority: str) -> bool:
    # Browsers read full-width digits and the ideographic full stop as their ASCII forms.
    spelt = unicodedata.normalize("NFKC", unquote(authority)).replace("\u3002", ".")
    try:
        host = (urlsplit(f"//{spelt}").hostname or "").rstrip(".")
    except ValueError:
        return True
    if inner := _ADDRESS_IN_NAME.search(host):
        host = ".".join(inner.groups())
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # 127.1, 0x7f000001, 0177.0.0.1 and 2130706433
    with suppress(ValueError):
        return not is_public(host)
    if "." not in host or f".{host}".endswith(_PRIVATE_DOMAINS):
        return True
    return not (host.endswith(".example") or _suffixes().publicsuffix(host))  # Reserved for documents, not networks.


@cache
def _suffixes() -> "PublicSuffixList":
    """The library's own copy of the list. `.local`, `.lan`, `.corp` and every other made-up ending are not on it."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_unknown=False, only_icann=True)
