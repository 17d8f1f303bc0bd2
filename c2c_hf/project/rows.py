"""The one table that users see, and each class's summary of it.

A row is a hit, joined with its link's outcome, the user's decision and the last fit's verdict.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from c2c_hf import __version__
from c2c_hf.core.pictures import PictureStore
from c2c_hf.core.stored import StoredPictures
from c2c_hf.core.tabular import arrow_batches, arrow_schema
from c2c_hf.download import Outcome
from c2c_hf.project.store import SUMMARIES, VERDICTS, CachedSummary, Store, StoredHit, Verdict
from c2c_hf.publish import LinkCounts, count_links
from c2c_hf.report.records import ClassCounts, QueryCounts, Row
from c2c_hf.report.sheet import COLUMNS
from c2c_hf.search.licences import allowed_licences, licence_code

if TYPE_CHECKING:
    import datasets

LOST = "copy lost"
BAD_QUERY = "bad query"
# The reason shown for a link's status, where the status itself would not say enough.
_FAILURES = {
    "dead": "dead link",
    "passing": "no answer",
    "opted-out": "opted out",
    "refused": "refused address",
    "lost": LOST,
}
_HIT_COLUMNS = ("url", "query", "engine", "thumbnail", "page", "licence", "author", "date", "step", "rank")
_ROWS_OF_CLASS = f"""
    SELECT hits.rowid, hits.class_id, local, labelled, set_aside, picture, status, links.reason, action,
           {", ".join(f"hits.{column}" for column in _HIT_COLUMNS)}
    FROM hits JOIN links USING (url)
    LEFT JOIN decisions ON decisions.class_id = hits.class_id AND decisions.hash = picture AND NOT labelled
    WHERE hits.class_id IN (SELECT :id UNION SELECT class_id FROM decisions WHERE "to" = :id)
    AND coalesce("to", hits.class_id) = :id
    ORDER BY hits.rowid
"""
_USABLE_LAST_FIRST = """
    SELECT picture, step, licence FROM hits JOIN links USING (url)
    WHERE class_id = ? AND picture IS NOT NULL AND NOT (labelled OR set_aside) ORDER BY hits.rowid DESC
"""


class FullRow(Row):
    """A row, with what only the project needs."""

    arrival: int  # Counts the hits in the order in which they came.
    found_id: int  # The id of `found_as`.
    set_aside: bool
    has_copy: bool  # Of some pictures, Ray's workers sent only the features.
    candidate: bool  # A fit sees it. Of several rows with one picture in a class, only one is a candidate.


@dataclass(frozen=True)
class ClassSummary:
    """All that reports, cards and `learn` need to know of a class, so that they need not read its rows."""

    counts: ClassCounts
    candidates: int
    stale: bool  # The last fit did not see the class as it is now.
    pictures_by_step: dict[str, int]  # The distinct usable pictures that its searches first found in each step.
    tiles: list[tuple[str, str]]  # For the contact sheet: a hash, and why the picture was dropped.
    links: LinkCounts


class Rows:
    """Reads rows and summaries from a store whose classes do not change meanwhile."""

    def __init__(self, store: Store) -> None:
        self._store, self._connection = store, store.connection
        self._names = {category.id: category.name for category in store.state.classes}
        self._licence = store.state.settings.licence

    def __iter__(self) -> Iterator[FullRow]:
        return (row for id in self._names for row in self.of_class(id))

    def of_class(self, id: int) -> list[FullRow]:
        return self._judged(id)[0]

    def usable(self, id: int) -> list[tuple[StoredHit, str]]:
        """The hits of the class's own searches that count toward the pictures it wants, each with its hash."""
        found = self._store.found("class_id = ? AND NOT (labelled OR set_aside) ORDER BY hits.rowid", id)
        return self.with_pictures(found)

    def with_pictures(self, found: Iterable[tuple[StoredHit, Outcome]]) -> list[tuple[StoredHit, str]]:
        """Those that gave a picture under an allowed licence, each with its hash."""
        return [(hit, outcome.picture) for hit, outcome in found if outcome.picture and self._licensed(hit.licence)]

    def kept(self, store: PictureStore) -> tuple[np.ndarray, "StoredPictures"]:
        """The class id and the picture of every kept row that has a copy to show."""
        rows = ((id, row) for id in self._names for row in self.of_class(id))
        pairs = ((id, row["hash"]) for id, row in rows if row["status"] == "kept" and row["has_copy"])
        table = np.fromiter(pairs, [("id", np.int64), ("hash", "S64")])
        return table["id"], StoredPictures(store, table["hash"])

    def summaries(self, *, save: bool = False) -> dict[int, ClassSummary]:
        """By class id, in the order of the classes. With `save`, those that had to be worked out are cached."""
        summaries = self._cached()
        for id in self._names.keys() - summaries.keys():
            summaries[id] = self._summary(id)
            if save:
                body = json.dumps(asdict(summaries[id]))
                SUMMARIES.put(self._connection, [CachedSummary(id, self._basis(id), body)])
        return {id: summaries[id] for id in self._names}

    def standing(self) -> tuple[set[int], set[int]]:
        """The ids of the classes that have candidates, and of the stale ones. It is quicker than `summaries`."""
        states = {id: (bool(summary.candidates), summary.stale) for id, summary in self._cached().items()}
        for id in self._names.keys() - states.keys():
            rows, stale = self._judged(id)
            states[id] = any(row["candidate"] for row in rows), stale
        return {id for id, state in states.items() if state[0]}, {id for id, state in states.items() if state[1]}

    def any_stale(self) -> bool:
        cached = self._cached()
        return any(cached[id].stale if id in cached else self._judged(id)[1] for id in self._names)

    def _basis(self, id: int) -> str:
        return json.dumps([self._names.get(id), self._licence, __version__])

    def _cached(self) -> dict[int, ClassSummary]:
        valid = (each for each in SUMMARIES.select(self._connection) if each.basis == self._basis(each.class_id))
        saved = {each.class_id: json.loads(each.body) for each in valid}
        return {id: ClassSummary(**body | {"links": LinkCounts(**body["links"])}) for id, body in saved.items()}

    def _licensed(self, licence: str | None) -> bool:
        return not self._licence or licence_code(licence) in allowed_licences(self._licence)

    def _judged(self, id: int) -> tuple[list[FullRow], bool]:
        """The class's rows, and whether they differ from what the last fit saw."""
        rows = [self._row(id, *values) for values in self._connection.execute(_ROWS_OF_CLASS, {"id": id})]
        verdicts = {each.hash: each for each in VERDICTS.select(self._connection, "WHERE class_id = ?", id)}
        seen: set[str] = set()
        stale = False
        # Of several rows with one picture, the one that the user vouches for stands for them all.
        for row in sorted(rows, key=lambda row: (not row["labelled"], row["decision"] is None)):
            if not (hash := row["hash"]):
                continue
            verdict = verdicts.get(hash)
            row["score"] = verdict.score if verdict else None
            if row["decision"] == "drop":
                row["reason"], row["score"] = "dropped by you", 0.0
            elif not (row["labelled"] or self._licensed(row["licence"])):
                row["reason"], row["score"] = "licence", 0.0
            elif row["set_aside"] and not row["decision"]:
                row["reason"], row["score"] = "corrected by you" if row["labelled"] else BAD_QUERY, 0.0
            elif hash in seen:
                row["reason"] = "duplicate"
            else:
                seen.add(hash)
                stale |= not _apply(verdict, row)
        return rows, stale or len(seen) != len(verdicts)

    def _row(
        self,
        id: int,
        arrival: int,
        found_id: int,
        local: int,
        labelled: int,
        set_aside: int,
        hash: str | None,
        status: str,
        detail: str,
        action: str | None,
        *hit: object,
    ) -> FullRow:
        row: dict[str, object] = {
            "label": self._names[id],
            "status": "dropped" if hash or status == "explicit" else "failed",
            "reason": "" if hash else _FAILURES.get(status, status),
            "detail": detail,
            "hash": hash,
            "decision": action,
            "found_as": self._names[found_id],
            "weight": 0.0,
            "score": None,
            "local": bool(local),
            "labelled": bool(labelled),
            "arrival": arrival,
            "found_id": found_id,
            "set_aside": bool(set_aside),
            "has_copy": status == "ok",
            "candidate": False,
        }
        row.update(zip(_HIT_COLUMNS, hit, strict=True))
        return cast(FullRow, row)

    def _summary(self, id: int) -> ClassSummary:
        rows, stale = self._judged(id)
        by_query: dict[str, QueryCounts] = {}
        for row in rows:
            if row["query"] and row["found_id"] == id:
                gave = by_query.setdefault(row["query"], QueryCounts(found=0, downloaded=0, kept=0))
                gave["found"] += 1
                gave["downloaded"] += bool(row["hash"])
                gave["kept"] += row["status"] == "kept"
        found = [row for row in rows if not row["labelled"]]
        counts = ClassCounts(
            found=len(found),
            downloaded=sum(bool(row["hash"]) for row in found),
            local=sum(row["local"] for row in found),
            own=len(rows) - len(found),
            kept=sum(row["status"] == "kept" for row in rows),
            dropped=dict(Counter(row["reason"] for row in rows if row["status"] != "kept").most_common()),
            queries=sorted(by_query),
            by_query=by_query,
        )
        usable = self._connection.execute(_USABLE_LAST_FIRST, (id,))
        first_step = {hash: step for hash, step, licence in usable if self._licensed(licence)}
        by_step = dict(Counter(map(str, first_step.values())))
        return ClassSummary(
            counts, sum(row["candidate"] for row in rows), stale, by_step, _tiles(rows), count_links(rows)
        )


def is_trusted(row: Row) -> bool:
    return row["labelled"] or row["decision"] is not None


def public(row: FullRow) -> Row:
    return cast(Row, {name: row[name] for name in Row.__annotations__})  # type: ignore[literal-required]


def as_dataset(rows: Iterable[FullRow]) -> "datasets.Dataset":
    import datasets
    import pyarrow as pa

    schema = arrow_schema(FullRow)
    table = pa.Table.from_batches(arrow_batches(rows, schema), schema)
    return datasets.Dataset(table.sort_by("arrival").select(list(Row.__annotations__)))


def _apply(verdict: Verdict | None, row: FullRow) -> bool:
    """Make the row a candidate with this verdict. Returns whether the verdict was reached for the row as it is now."""
    weight, reason = (verdict.weight, verdict.reason) if verdict else (0.0, "not trained on yet")
    row["candidate"], row["weight"] = True, max(weight, 1.0) if is_trusted(row) else weight
    row["status"], row["reason"] = ("kept", "") if row["weight"] else ("dropped", reason)
    return verdict is not None and (verdict.trusted, verdict.labelled) == (is_trusted(row), row["labelled"])


def _tiles(rows: Sequence[FullRow]) -> list[tuple[str, str]]:
    """One line of the contact sheet: kept pictures from the most to the least sure, then dropped ones."""
    shown = sorted((row for row in rows if row["has_copy"]), key=lambda row: -(row["score"] or 0))
    kept = [row for row in shown if row["status"] == "kept"]
    dropped = _spread([row for row in shown if row["status"] != "kept"], max(COLUMNS * 3 // 7, COLUMNS - len(kept)))
    return [(str(row["hash"]), row["reason"]) for row in _spread(kept, COLUMNS - len(dropped)) + dropped]


def _spread(rows: Sequence[FullRow], most: int) -> list[FullRow]:
    count = min(most, len(rows))
    return [rows[index * (len(rows) - 1) // max(count - 1, 1)] for index in range(count)]
