"""Tells results from soft blocks: replies with HTTP 200 that are a stub, or a full page for another query (a decoy).

A page whose titles name the query is taken at once. Any other is asked for again, because true results repeat and
blocks mostly vary. A page that repeats is then taken, unless something else shows it to be a block.
"""

import re
import threading
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from c2c_hf.search.records import Page, Query

# Both thresholds are those of another Bing client, which saw over 70% of true titles name the query.
STUB_HITS = 5  # A page with fewer hits may be a stub.
NAMING_SHARE = 0.25

# The word lists are model-written. These English words are common in titles, and rare in other languages.
_ENGLISH = frozenset(
    re.findall(
        r"\w+",
        "the of and with for from by at about how what why you your this that these its best free picture pictures "
        "facts ideas guide everything know near",
    )
)
# What cameras and upload forms write where there is no title, and words that could stand in any title.
_FILLER = _ENGLISH | frozenset(
    re.findall(
        r"\w+",
        "img imgp dsc dscn dscf cimg pxl mg jpg jpeg png gif webp tif file image images photo photos pic untitled "
        "an in on to or de la le el der die das",
    )
)
# Thai, Lao, Burmese, Khmer, kana, Han and Hangul: scripts that put no space around a word, or before its ending.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W\d_{_UNSPACED}]|[\u0900-\u0963\u0980-\u0dff])+|\d+)")


class BlockDetector:
    """Judges one engine's replies, and remembers them for the run. May be used from several threads."""

    def __init__(self, is_catalogue: bool) -> None:
        self._is_catalogue = is_catalogue
        self._queries: dict[Query, None] = {}
        self._suspects: dict[frozenset[str], set[str]] = {}  # Each doubted page's links, and the classes that got it.
        self._heard: set[str] = set()  # Classes that have had a reply.
        self._lock = threading.Lock()

    def expect(self, query: Query) -> None:
        with self._lock:
            self._queries[query] = None

    def is_clear(self, query: Query, page: Page) -> bool:
        """Whether the page can be taken without asking again. Every reply must pass through here."""
        titles = _telling(page)
        on_topic = _share_naming(titles, _terms(query)) >= NAMING_SHARE
        is_whole = not is_short(page) or (self._is_catalogue and page.cursor is None)
        can_be_judged = any(page.titles) and _terms(query)
        clear = not can_be_judged or (is_whole and (on_topic or not titles))
        with self._lock:
            self._heard.add(query.label)
            if not clear:
                self._suspects.setdefault(_links(page), set()).add(query.label)
        return clear

    def control(self, query: Query) -> Query | None:
        """Another class's query, if none has been asked yet: its reply shows whether every query gets one page."""
        with self._lock:
            return None if self._heard - {query.label} else next(iter(self._rivals(query)), None)

    def objection(self, query: Query, page: Page, named_before: bool) -> str | None:
        """Why a page that repeats is a block all the same. `named_before`: an earlier page did name the query."""
        titles = _telling(page)
        if _share_naming(titles, _terms(query)) >= NAMING_SHARE:
            return None
        with self._lock:
            rivals, links = self._rivals(query), _links(page)
            shared = {label for other, labels in self._suspects.items() if _overlap(links, other) for label in labels}
        if not shared.isdisjoint(rival.label for rival in rivals):
            return "the same page as for another class"
        if any(_share_naming(titles, _terms(rival)) > 0.5 for rival in rivals):
            return "a page for another class"
        if self._is_catalogue:  # Its hits may match on text that the reply does not show.
            return None
        # A word that other classes have too, such as "cat" among cat breeds, is no sign of this one.
        own = set(_terms(query)).difference(*map(_terms, rivals)) or _terms(query)
        if 2 * len(titles) < len(page.hits) or any(_share_naming(titles, [term]) for term in own):
            return None
        if len(page.hits) == 1:
            return "a single hit for something else"
        if named_before or (_fold(query.subject).isascii() and _is_english(page)):
            return "a page for something else"
        return None

    def _rivals(self, query: Query) -> list[Query]:
        return [other for other in self._queries if other.label != query.label and _terms(other) != _terms(query)]


def is_short(page: Page) -> bool:
    return len(page.titles) < STUB_HITS


def is_unnamed(query: Query, page: Page) -> bool:
    """Whether the page has titles that say something, and not one of them names the query."""
    titles = _telling(page)
    return bool(titles) and not _share_naming(titles, _terms(query))


def repeats(page: Page, replies: Iterable[Page]) -> int:
    """How many of the replies are much the same as this page."""
    return sum(_overlap(_links(page), _links(reply)) for reply in replies)


def _links(page: Page) -> frozenset[str]:
    return frozenset(hit.url for hit in page.hits)


def _overlap(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether they share at least half of the larger one: true results shift a little between requests."""
    return 2 * len(one & other) >= max(len(one), len(other))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).casefold()


def _words(text: str) -> list[str]:
    """Without case or accents. In a script with no spaces, each pair of neighbouring characters is a word."""
    words = []
    for run, word in _WORD.findall(_fold(text)):
        words += [word] if word else [run[start : start + 2] for start in range(max(len(run) - 1, 1))]
    return words


@lru_cache(maxsize=100_000)
def _terms(query: Query) -> frozenset[str]:
    """The words that titles should hold.

    The suffix is left out, and so are other words around the class's name: a decoy can share them, and true titles
    often lack them.
    """
    words, name = _words(query.subject), _words(query.label)
    if name and set(name) <= set(words):
        words = name
    return frozenset(map(_stem, [word for word in words if word not in _FILLER] or words))


def _stem(word: str) -> str:
    """Cuts the ending that an English plural changes: "puppy" and "puppies" both give "pupp"."""
    return re.sub(r"(?<=\w{3})(ies|es|e|s|y)$", "", word)


def _telling(page: Page) -> list[str]:
    """The titles that say something, unlike IMG_0123, each as its stems with a space on both sides."""
    return [f" {' '.join(map(_stem, words))} " for words in map(_words, page.titles) if any(map(_tells, words))]


def _tells(word: str) -> bool:
    return not (word.isdigit() or word in _FILLER or (len(word) == 1 and word.isascii()))


def _share_naming(titles: Sequence[str], terms: Collection[str]) -> float:
    """The share of titles that hold more than half of the terms: "red panda" does not name "red fox"."""
    # A long term may lie inside a word, as in the tag "mainecoon". A short one would find "cat" in "catalogue".
    needles = [term if len(term) >= 4 or re.match(f"[{_UNSPACED}]", term) else f" {term} " for term in terms]
    naming = sum(2 * sum(needle in title for needle in needles) > len(needles) for title in titles)
    return naming / max(len(titles), 1)


def _is_english(page: Page) -> bool:
    english = sum(not _ENGLISH.isdisjoint(_words(title)) for title in page.titles)
    return not is_short(page) and english >= NAMING_SHARE * len(page.titles)
