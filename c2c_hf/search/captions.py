"""Searches the captions of a long list for many queries in one pass, with an Aho-Corasick automaton.

Captions and names are folded to lower-case words with one space between them, so " cat " is a whole word. Memory
holds only the score and the place of each query's best rows. The rows themselves wait in a temporary file.
"""

import re
import tempfile
import threading
import unicodedata
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from c2c_hf.readers.tables import Row
from c2c_hf.search.records import Query

COLUMNS = ("caption", "similarity", "nsfw", "punsafe")
MOST_MATCHES = 20_000_000  # Kept for all the queries of a pass together, at 12 bytes each.
_LEAST_KEPT, _MOST_KEPT = 1000, 500_000  # For one query.

_EXCLUDED = re.compile(r'(?<!\S)-("[^"]*"|\S+)')
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "THAI", "LAO", "KHMER", "MYANMAR")
_KATAKANA_WORD = re.compile("[\u30a1-\u30ff]+")
# The accents of Latin, Greek and Cyrillic, the vowel points of Hebrew and Arabic, and characters that show nothing.
_OPTIONAL = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u00ad\u200c-\u200f\u2060\ufe00-\ufe0f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_ASCII_FOLDING = bytes(b if b > 127 else ord(chr(b).lower() if chr(b).isalnum() else " ") for b in range(256))
_SPACE, _END_OF_CAPTION = 0x20, 0xFF  # UTF-8 never uses the latter.


class _Folding(dict[int, str]):
    """A table for `str.translate`, filled as characters are met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if unicodedata.category(character)[0] in "LNM" or (_OPTIONAL.match(character) and character != "\u05be"):
            parts = _OPTIONAL.sub("", unicodedata.normalize("NFKD", character).casefold())
            folded = unicodedata.normalize("NFC", parts.translate(_PLAIN_LETTERS))
        else:
            folded = " "
        # Where words are written without spaces, each character counts as one.
        self[code] = f" {folded} " if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS) else folded
        return self[code]


_FOLDING = _Folding()


def fold(texts: Any) -> bytes:
    """A pyarrow array of strings as UTF-8. Each text becomes " its words " and the byte `_END_OF_CAPTION`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    foreign = pc.invert(pc.string_is_ascii(texts))
    folded = [
        _KATAKANA_WORD.sub(
            r" \g<0> ", unicodedata.normalize("NFC", unicodedata.normalize("NFC", text).translate(_FOLDING))
        )
        for text in texts.filter(foreign).to_pylist()
    ]
    texts = pc.replace_with_mask(texts, foreign, pa.array(folded, texts.type)).cast(pa.binary())
    framed = pc.binary_join_element_wise(b" ", texts, bytes([_SPACE, _END_OF_CAPTION]), b"")
    data = np.frombuffer(_joined(framed).translate(_ASCII_FOLDING), np.uint8)
    spaces = data == _SPACE
    return data[np.r_[True, ~(spaces[1:] & spaces[:-1])]].tobytes()


@dataclass(frozen=True)
class _Terms:
    """What a query looks for, each as " folded words ". A term with no word in it is empty."""

    phrase: bytes
    name: bytes  # The class's.
    suffix: bytes
    excluded: tuple[bytes, ...]

    @classmethod
    def of(cls, query: Query) -> "_Terms":
        import pyarrow as pa

        subject, excluded = _EXCLUDED.sub(" ", query.subject), _EXCLUDED.findall(query.subject)
        texts = fold(pa.array([subject, query.text, query.label, query.suffix, *excluded]))
        phrase, whole, name, suffix, *words = (
            each if each.strip() else b"" for each in texts.split(bytes([_END_OF_CAPTION]))
        )
        if whole == name:  # As in "Persian cat" with the suffix "cat", which must not be cut down to "Persian".
            phrase, suffix = name, b""
        return cls(phrase, name, suffix, tuple(filter(None, words)))

    def with_suffix(self, phrase: bytes) -> bytes:
        return phrase + self.suffix[1:] if phrase and self.suffix else b""


class _Best:
    """The `most` highest scores so far, with the places of their rows. Of equal scores, the earlier row wins."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.floor = -np.inf  # What a row must beat, once some have been given up.
        self.scores, self.places = [np.empty(0, np.float32)], [np.empty(0, np.int64)]
        self._count = 0

    def add(self, scores: np.ndarray, places: np.ndarray) -> None:
        self.scores.append(scores)
        self.places.append(places)
        self._count += len(scores)
        if self._count > 1.5 * self.most:
            self.ranked()

    def ranked(self) -> np.ndarray:
        scores, places = np.concatenate(self.scores), np.concatenate(self.places)
        order = np.argsort(-scores, kind="stable")[: self.most]
        if len(order) < len(scores):
            self.floor = scores[order[-1]]
        self.scores, self.places, self._count = [scores[order]], [places[order]], len(order)
        return self.places[0]


@dataclass(frozen=True)
class Matches:
    """The places of a query's rows, best first."""

    exact: np.ndarray  # The caption has the query's words, and its suffix.
    loose: np.ndarray  # It lacks the suffix, or has only the class's name.
    cut_short: bool  # More rows matched than were kept.
    read: Callable[[np.ndarray], list[Row]]


@dataclass
class _Class:
    """The queries that share a class and filters. They share their loose matches too."""

    loose: _Best
    exact: dict[Query, _Best] = field(default_factory=dict)


@dataclass(frozen=True)
class _Batch:
    """Where the terms occur in a batch of captions."""

    rows: dict[bytes, np.ndarray]  # For each term that occurs.
    rows_as_name: dict[bytes, np.ndarray]  # Likewise, without the places where it is part of a longer name.
    lengths: np.ndarray
    one_class: np.ndarray
    similarity: np.ndarray

    def has(self, term: bytes, rows: np.ndarray) -> np.ndarray:
        found = self.rows.get(term)
        if found is None:
            return np.zeros(len(rows), bool)
        return found[np.minimum(found.searchsorted(rows), len(found) - 1)] == rows

    def scored(self, phrase: bytes, terms: _Terms, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows have the suffix, and their scores.

        score = 2 * (0 without the suffix, 1 with it, 2 with it straight after the name)
              + (1 if the caption names no other class)
              + similarity * (the share of the caption that the name and the suffix take up)
        """
        suffixed = self.has(terms.suffix, rows)
        grade = 2.0 * suffixed + 2.0 * self.has(terms.with_suffix(phrase), rows) + self.one_class[rows]
        share = np.minimum((len(phrase) + suffixed * (len(terms.suffix) - 1)) / (self.lengths[rows] + 1), 0.999)
        return suffixed | (not terms.suffix), (grade + share * self.similarity[rows]).astype(np.float32)


class _Scanner:
    def __init__(self, terms: dict[Query, _Terms]) -> None:
        from ahocorasick_rs import BytesAhoCorasick

        owners: dict[bytes, int] = {}
        classes: dict[str, int] = {}
        for query, each in terms.items():
            owners |= dict.fromkeys((each.phrase, each.name), classes.setdefault(query.label, len(classes)))
        others = (
            term
            for each in terms.values()
            for term in (each.suffix, each.with_suffix(each.phrase), each.with_suffix(each.name), *each.excluded)
        )
        self._terms = list(filter(None, dict.fromkeys([*owners, *others])))
        self._owners = np.array([owners.get(term, -1) for term in self._terms], int)  # -1 for a term that is no name.
        self._automaton = BytesAhoCorasick(self._terms)

    def scan(self, table: Any) -> _Batch:
        text = fold(table["caption"].combine_chunks())
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == _END_OF_CAPTION)
        found = self._automaton.find_matches_as_indexes(text, overlapping=True)
        terms, starts, stops = np.fromiter(found, np.dtype((np.int64, 3)), len(found)).T
        rows = ends.searchsorted(starts)

        # In this order, a name lies within a longer one ("dog" in "hot dog") if an earlier one reaches as far.
        names = np.flatnonzero(self._owners[terms] >= 0)
        names = names[np.lexsort((-stops[names], starts[names]))]
        names = names[stops[names] > np.maximum.accumulate(np.r_[0, stops[names]])[:-1]]

        owners, named_rows = self._owners[terms[names]], rows[names]
        one_class = np.ones(len(ends), bool)
        one_class[named_rows[1:][(named_rows[1:] == named_rows[:-1]) & (owners[1:] != owners[:-1])]] = False
        similarity = _numbers(table["similarity"])
        # A row that lacks its similarity goes last. If the list has none at all, they are all equal.
        similarity = np.ones(len(ends)) if np.isnan(similarity).all() else _within_unit(similarity)
        lengths = np.diff(ends, prepend=-1) - 1
        return _Batch(self._rows(terms, rows), self._rows(terms[names], named_rows), lengths, one_class, similarity)

    def _rows(self, terms: np.ndarray, rows: np.ndarray) -> dict[bytes, np.ndarray]:
        pairs = np.sort(terms << 32 | rows)
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        distinct, firsts = np.unique(pairs >> 32, return_index=True)
        return dict(zip(map(self._terms.__getitem__, distinct), np.split(pairs & 0xFFFFFFFF, firsts[1:]), strict=False))


class _RowFile:
    """Rows in a temporary file, one a line, each known by its place."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=1024)  # noqa: SIM115
        self._columns: list[str] = []
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, table: Any) -> np.ndarray:
        import pyarrow.compute as pc

        self._columns = table.column_names
        cells = (pc.replace_substring(pc.replace_substring(each, "\n", " "), "\t", " ") for each in table.columns)
        lines = pc.binary_join_element_wise(*cells, "\n", "\t").combine_chunks()
        sizes = pc.binary_length(lines).to_numpy().astype(np.int64)
        places = self._file.tell() + sizes.cumsum() - sizes
        self._file.write(_joined(lines))
        return places

    def read(self, places: np.ndarray) -> list[Row]:
        lines = []
        with self._lock:
            for place in places.tolist():
                self._file.seek(place)
                lines.append(self._file.readline())
        return [dict(zip(self._columns, map(str.strip, line.decode().split("\t")), strict=False)) for line in lines]


def search(
    batches: Iterable[Any],
    queries: Sequence[Query],
    others: Iterable[Query],
    passes: Callable[[Query, str, str], bool],
    counts: Counter[str],
) -> dict[Query, Matches]:
    """`batches` are pyarrow tables of text that have `COLUMNS`, `date` and `licence`.

    The names of the `others` are only kept from being taken for shorter ones. `passes(query, column, cell)`
    applies a query's filters. `counts` gains the number of "rows", and of matching rows that are "flagged" as unsafe.
    """
    terms = {query: _Terms.of(query) for query in (*others, *queries)}
    scanner, kept = _Scanner(terms), _RowFile()
    most = int(np.clip(MOST_MATCHES // (2 * len(queries)), _LEAST_KEPT, _MOST_KEPT))
    classes: dict[Query, _Class] = defaultdict(lambda: _Class(_Best(most)))
    for query in queries:
        classes[replace(query, text="", suffix="")].exact[query] = _Best(most)

    for table in batches:
        counts["rows"] += table.num_rows
        if not table.num_rows:
            continue
        batch, flagged = scanner.scan(table), _flagged(table["nsfw"]) | _flagged(table["punsafe"])
        named = np.zeros(table.num_rows, bool)
        allowed: dict[Query, np.ndarray] = {}
        offers = []
        for key, each in classes.items():
            if (filters := replace(key, label="")) not in allowed:
                allowed[filters] = _filtered(table, filters, passes) & ~flagged
            for best, rows, scores in _candidates(each, terms, batch):
                named[rows] = True
                good = allowed[filters][rows] & (scores > best.floor)
                offers.append((best, rows[good], scores[good]))
        counts["flagged"] += int((named & flagged).sum())

        chosen = np.zeros(table.num_rows, bool)
        for _, rows, _ in offers:
            chosen[rows] = True
        if chosen.any():
            places = np.zeros(table.num_rows, np.int64)
            places[chosen] = kept.append(table.drop_columns(list(COLUMNS)).filter(chosen))
            for best, rows, scores in offers:
                if len(rows):
                    best.add(scores, places[rows])
    return {query: found for each in classes.values() for query, found in _matches(each, kept)}


def _candidates(
    searched: _Class, terms: dict[Query, _Terms], batch: _Batch
) -> Iterator[tuple[_Best, np.ndarray, np.ndarray]]:
    for query, exact in searched.exact.items():
        own = terms[query]
        for phrase in dict.fromkeys((own.phrase, own.name)):
            if (rows := batch.rows_as_name.get(phrase)) is None:
                continue
            # The bare name obeys the exclusions of all its queries, or "jaguar -car" would get its cars back.
            for source in [query] if phrase == own.phrase else searched.exact:
                for word in terms[source].excluded:
                    rows = rows[~batch.has(word, rows)]
            complete, scores = batch.scored(phrase, own, rows)
            complete &= phrase == own.phrase
            yield exact, rows[complete], scores[complete]
            yield searched.loose, rows[~complete], scores[~complete]


def _matches(searched: _Class, kept: _RowFile) -> Iterator[tuple[Query, Matches]]:
    """A class's queries are read in turns, so the loose matches follow the query that is the last to run out."""
    exact = {query: best.ranked() for query, best in searched.exact.items()}
    last = max(exact, key=lambda query: len(exact[query]))
    for query, places in exact.items():
        cut_short = searched.exact[query].floor > -np.inf
        if query == last and not cut_short:
            yield query, Matches(places, searched.loose.ranked(), searched.loose.floor > -np.inf, kept.read)
        else:
            yield query, Matches(places, places[:0], cut_short, kept.read)


def _filtered(table: Any, query: Query, passes: Callable[[Query, str, str], bool]) -> np.ndarray:
    allowed = np.ones(table.num_rows, bool)
    for column, is_filtered in (("date", query.dated), ("licence", query.licence)):
        if is_filtered:
            cells = table[column].combine_chunks().dictionary_encode()
            verdicts = np.array([passes(query, column, cell.strip()) for cell in cells.dictionary.to_pylist()])
            allowed &= verdicts[cells.indices.to_numpy()]
    return allowed


def _flagged(cells: Any) -> np.ndarray:
    """LAION writes NSFW, UNSURE or UNLIKELY. Other lists have a yes or no, or a probability."""
    import pyarrow as pa
    import pyarrow.compute as pc

    words = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
    return pc.is_in(words, pa.array(["nsfw", "unsure", "true", "yes"])).to_numpy() | (_numbers(cells) >= 0.5)


def _numbers(cells: Any) -> np.ndarray:
    """NaN for a cell that is no number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not pc.max(pc.binary_length(cells)).as_py():
        return np.full(len(cells), np.nan)
    cells = pc.replace_substring(pc.ascii_trim_whitespace(cells), ",", ".")
    is_number = pc.match_substring_regex(cells, r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
    return pc.if_else(is_number, cells, "nan").cast(pa.float64()).to_numpy()


def _within_unit(similarity: np.ndarray) -> np.ndarray:
    """Cosines stay as they are. Some lists give them times 100."""
    return np.nan_to_num(np.where(similarity > 1, similarity / 100, similarity)).clip(0, 1)


def _joined(array: Any) -> bytes:
    """The values of a freshly computed pyarrow array, end to end."""
    _, offsets, data = array.buffers()
    return data[: int(np.frombuffer(offsets, np.int32)[len(array)])].to_pybytes()
