"""Links as engines and servers write them, made fit to send."""

import re
import string
from urllib.parse import quote, urljoin

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from c2c_hf.download.records import Failure

MAX_URL_LENGTH = 8192
WIKIMEDIA = "wikimedia.org"
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


def parse(url: str) -> Url:
    """Encode what needs it, once. Credentials in a link are dropped."""
    if len(url) > MAX_URL_LENGTH:
        raise Failure("dead", f"link longer than {MAX_URL_LENGTH:,} characters")
    try:
        # One lone percent sign would make urllib3 encode all the others again.
        parts = parse_url(_LONE_PERCENT.sub("%25", url.strip()))
    except (LocationParseError, UnicodeError) as error:
        raise Failure("dead", "malformed link") from error
    if parts.scheme not in ("http", "https") or not parts.host:
        raise Failure("dead", "not an http(s) link")
    port = None if parts.port == default_port(parts) else parts.port
    return parts._replace(auth=None, fragment=None, port=port, path=parts.path or "/")


def follow(base: Url, location: str) -> Url:
    try:
        # Headers arrive decoded as Latin-1; this puts their bytes back.
        return parse(urljoin(base.url, quote(location, safe=string.punctuation, encoding="latin-1")))
    except ValueError as error:
        raise Failure("dead", "malformed redirect") from error


def default_port(url: Url) -> int:
    return 443 if url.scheme == "https" else 80


def host_of(url: Url) -> str:
    """The name under which requests are counted. Wikimedia's limits span all its hosts."""
    if f".{url.host}".rstrip(".").endswith((f".{WIKIMEDIA}", ".wikipedia.org")):
        return WIKIMEDIA
    return url.netloc or ""
