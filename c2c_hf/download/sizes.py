"""Links to the other sizes in which Wikimedia, Flickr and iNaturalist publish a picture.

They are known by the shape of the path, which holds on each of these sites' many hosts and on their mirrors.
"""

import re
from typing import NamedTuple

_ASPECT = 1.5  # Sizes name the width or the longer side, and we need the shorter side of a 3:2 photograph.

_ORIGIN, _QUERY = r"(?P<origin>(?i:https?)://[^/?#]+)", r"(?P<query>[?#].*)?"
_WIKIMEDIA = re.compile(
    rf"{_ORIGIN}(?P<wiki>/wik[a-z]+/[\w-]+)(?P<thumb>/thumb)?/(?P<folder>[0-9a-f]/[0-9a-f]{{2}})/(?P<name>[^/?#]+)"
    rf"(?(thumb)/(?P<prefix>[^/?#]*?)\d+px-(?P<rest>[^/?#]+)){_QUERY}"
)
_WIKIMEDIA_WIDTHS = (250, 330, 500, 960, 1280, 1920)  # It refuses widths that are not on its list.
# For each format that it scales: what a thumbnail's name has before its width, and after the file's name.
_WIKIMEDIA_FORMATS = {
    **dict.fromkeys(("jpg", "jpeg", "png", "gif"), ("", "")),
    **dict.fromkeys(("svg", "webp"), ("", ".png")),
    **dict.fromkeys(("tif", "tiff"), ("lossy-page1-", ".jpg")),
}
_FLICKR = re.compile(rf"{_ORIGIN}(?P<photo>(/\d+){{1,2}}/\d+_[0-9a-f]+)_(?P<size>[cbhkfo]|[3-6]k)\.\w+{_QUERY}")
_FLICKR_SIDES = {"z": 640, "c": 800, "b": 1024}  # Each larger size has a secret of its own in the link.
_INATURALIST = re.compile(rf"{_ORIGIN}(?P<photo>/photos/\d+)/(?P<size>medium|large|original)(?P<ending>\.\w*){_QUERY}")
_INATURALIST_SIDES = {"medium": 500, "large": 1024, "original": 2048}


class Sizes(NamedTuple):
    """Any of these links may not exist: no site enlarges a small picture."""

    best: str  # The smallest that is large enough. It may be the given link itself.
    smaller: tuple[str, ...] = ()  # Largest first.
    larger: tuple[str, ...] = ()


def sizes_of(url: str, shorter_side: int) -> Sizes:
    links = _wikimedia(url) or _flickr(url) or _inaturalist(url)
    enough = [links[side] for side in sorted(links) if side >= shorter_side * _ASPECT]
    smaller = [links[side] for side in sorted(links, reverse=True) if side < shorter_side * _ASPECT]
    return Sizes(enough[0] if enough else url, tuple(smaller), tuple(enough[1:]))


def is_original(url: str) -> bool:
    """Whether it is a full-size file on one of these sites, which throttle those apart from the rest."""
    if found := _WIKIMEDIA.fullmatch(url):
        return not found["thumb"]
    found = _FLICKR.fullmatch(url) or _INATURALIST.fullmatch(url)
    return found is not None and found["size"] not in (*_FLICKR_SIDES, "medium", "large")


def _wikimedia(url: str) -> dict[int, str]:
    if not (found := _WIKIMEDIA.fullmatch(url)):
        return {}
    if found["thumb"]:
        prefix, rest = found["prefix"], found["rest"]
    elif affixes := _WIKIMEDIA_FORMATS.get(found["name"].rpartition(".")[2].lower()):
        prefix, rest = affixes[0], found["name"] + affixes[1]
    else:
        return {}
    folder, query = found.expand(r"\g<origin>\g<wiki>/thumb/\g<folder>/\g<name>"), found["query"] or ""
    return {width: f"{folder}/{prefix}{width}px-{rest}{query}" for width in _WIKIMEDIA_WIDTHS}


def _flickr(url: str) -> dict[int, str]:
    """None above the given size, which may be the largest that the photo has."""
    if not (found := _FLICKR.fullmatch(url)) or found["size"] not in _FLICKR_SIDES:
        return {}
    return {
        side: found.expand(rf"\g<origin>\g<photo>_{letter}.jpg\g<query>")
        for letter, side in _FLICKR_SIDES.items()
        if side <= _FLICKR_SIDES[found["size"]]
    }


def _inaturalist(url: str) -> dict[int, str]:
    if not (found := _INATURALIST.fullmatch(url)):
        return {}
    return {
        side: found.expand(rf"\g<origin>\g<photo>/{name}\g<ending>\g<query>")
        for name, side in _INATURALIST_SIDES.items()
    }
