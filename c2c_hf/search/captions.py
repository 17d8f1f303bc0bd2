"""Searches the captions of a long list for many queries in one pass, and keeps each query's best rows.

Memory holds only the score and the place of those rows. The rows themselves wait in a temporary file.
"""

import tempfile
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from c2c_hf.readers.tables import Row
from c2c_hf.search.folding import joined
from c2c_hf.search.records import Query
from c2c_hf.search.scanning import Batch, Scanner, Terms, numbers

COLUMNS = ("caption", "similarity", "nsfw", "punsafe")
MOST_MATCHES = 20_000_000  # Kept for all the queries of a pass together, at 12 bytes each.
_LEAST_KEPT, _MOST_KEPT = 1000, 500_000  # For one query.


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
        self._file.write(joined(lines))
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
    terms = {query: Terms.of(query) for query in (*others, *queries)}
    scanner, kept = Scanner(terms), _RowFile()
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
    searched: _Class, terms: dict[Query, Terms], batch: Batch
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
    return pc.is_in(words, pa.array(["nsfw", "unsure", "true", "yes"])).to_numpy() | (numbers(cells) >= 0.5)
