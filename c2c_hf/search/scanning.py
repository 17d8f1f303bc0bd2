"""Finds and scores the words of many queries in a batch of captions, with an Aho-Corasick automaton."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from c2c_hf.search.folding import END_OF_CAPTION, fold
from c2c_hf.search.records import Query

_EXCLUDED = re.compile(r'(?<!\S)-("[^"]*"|\S+)')


@dataclass(frozen=True)
class Terms:
    """What a query looks for, each as " folded words ". A term with no word in it is empty."""

    phrase: bytes
    name: bytes  # The class's.
    suffix: bytes
    excluded: tuple[bytes, ...]

    @classmethod
    def of(cls, query: Query) -> "Terms":
        import pyarrow as pa

        subject, excluded = _EXCLUDED.sub(" ", query.subject), _EXCLUDED.findall(query.subject)
        texts = fold(pa.array([subject, query.text, query.label, query.suffix, *excluded]))
        phrase, whole, name, suffix, *words = (
            each if each.strip() else b"" for each in texts.split(bytes([END_OF_CAPTION]))
        )
        if whole == name:  # As in "Persian cat" with the suffix "cat", which must not be cut down to "Persian".
            phrase, suffix = name, b""
        return cls(phrase, name, suffix, tuple(filter(None, words)))

    def with_suffix(self, phrase: bytes) -> bytes:
        return phrase + self.suffix[1:] if phrase and self.suffix else b""


@dataclass(frozen=True)
class Batch:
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

    def scored(self, phrase: bytes, terms: Terms, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows have the suffix, and their scores.

        score = 2 * (0 without the suffix, 1 with it, 2 with it straight after the name)
              + (1 if the caption names no other class)
              + similarity * (the share of the caption that the name and the suffix take up)
        """
        suffixed = self.has(terms.suffix, rows)
        grade = 2.0 * suffixed + 2.0 * self.has(terms.with_suffix(phrase), rows) + self.one_class[rows]
        share = np.minimum((len(phrase) + suffixed * (len(terms.suffix) - 1)) / (self.lengths[rows] + 1), 0.999)
        return suffixed | (not terms.suffix), (grade + share * self.similarity[rows]).astype(np.float32)


class Scanner:
    def __init__(self, terms: dict[Query, Terms]) -> None:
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

    def scan(self, table: Any) -> Batch:
        text = fold(table["caption"].combine_chunks())
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == END_OF_CAPTION)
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
        similarity = numbers(table["similarity"])
        # A row that lacks its similarity goes last. If the list has none at all, they are all equal.
        similarity = np.ones(len(ends)) if np.isnan(similarity).all() else _within_unit(similarity)
        lengths = np.diff(ends, prepend=-1) - 1
        return Batch(self._rows(terms, rows), self._rows(terms[names], named_rows), lengths, one_class, similarity)

    def _rows(self, terms: np.ndarray, rows: np.ndarray) -> dict[bytes, np.ndarray]:
        pairs = np.sort(terms << 32 | rows)
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        distinct, firsts = np.unique(pairs >> 32, return_index=True)
        return dict(zip(map(self._terms.__getitem__, distinct), np.split(pairs & 0xFFFFFFFF, firsts[1:]), strict=False))


def numbers(cells: Any) -> np.ndarray:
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
