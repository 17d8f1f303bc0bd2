"""A project's pictures as a reviewer meets them: in order of doubt or of likeness, and decided on many at a time."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from c2c_hf.core.messages import C2CError
from c2c_hf.core.vectors import unit
from c2c_hf.pipeline import Pipeline
from c2c_hf.project import decisions
from c2c_hf.project.folder import Folder
from c2c_hf.project.results import last_fit
from c2c_hf.project.rows import Rows, is_trusted, public
from c2c_hf.project.store import DOCUMENTS, VERDICTS, Store
from c2c_hf.report.records import Row

_BEFORE = "before decisions"  # A document of `_Before`, by key.


class Reviewed(Row):
    """The row that stands for all of a class's links to one picture."""

    key: str  # The id of the class that it was found for, and its hash. A move or a rename does not change it.


class _Before(NamedTuple):
    """The cleaner's verdict on a picture before the user overruled it. A retrain forgets that, and an undo needs it."""

    reason: str
    score: float | None
    undone_after: str | None = None  # The fit that was the last when the decision was undone.


class Review:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def arranged(self, label: str) -> dict[str, list[Reviewed]]:
        """A class's "kept" and "dropped" pictures, the closest calls first. What is settled goes last."""

        def doubt(row: Reviewed) -> tuple[bool, float, str]:
            settled = is_trusted(row) or "duplicate" in row["reason"]
            return settled, (row["score"] or 0) * (1 if row["status"] == "kept" else -1), row["key"]

        with self._folder.reading() as store:
            rows = sorted(_pictures(store, [store.state.category(label).id]).values(), key=doubt)
        return {status: [row for row in rows if row["status"] == status] for status in ("kept", "dropped")}

    def by_likeness(self, rows: Sequence[Reviewed], hash: str) -> list[Reviewed]:
        """`rows` in order of their cosine with the picture that has this hash, highest first."""
        with self._folder.reading() as store:
            pipeline = Pipeline(store.state.settings, self._folder.store)
        pictures = [self._folder.pictures.get(each) for each in (hash, *(str(row["hash"]) for row in rows))]
        vectors = unit(pipeline.backbones[0].features(pictures, exact=False, cache=pipeline.cache).vectors)
        return [rows[index] for index in np.argsort(-(vectors[1:] @ vectors[0]), kind="stable")]

    def find(self, keys: Collection[str]) -> list[Reviewed]:
        """These pictures, in whichever class they show now. Those that have left the project are left out."""
        with self._folder.reading() as store:
            return _find(store, keys)

    def decide(self, seen_in: Mapping[str, str], action: str, to: str | None = None) -> list[Reviewed]:
        """`Project.decide` on pictures of any classes, in one transaction.

        `seen_in` gives, by key, the class in which the user saw each. A picture that has since gone to another class
        is left alone, and returned.
        """
        with self._folder.writing() as store, self._folder.committing(store):
            rows = _find(store, seen_in)
            if len(rows) < len(seen_in):
                raise C2CError("Some of these pictures have left the project, so nothing was changed.")
            gone = [row for row in rows if row["label"] != seen_in[row["key"]]]
            chosen = [row for row in rows if row["label"] == seen_in[row["key"]]]
            labels = {row["label"] for row in chosen}
            pictures = _pictures(store, [store.state.category(label).id for label in labels])
            earlier = _decided(store)
            for label in labels:
                decisions.decide(store, label, [str(r["hash"]) for r in chosen if r["label"] == label], action, to)
            _remember(store, pictures, earlier, _decided(store))
            return gone

    def unapplied(self) -> int:
        """How many pictures the model was trained on otherwise than the project now has them."""
        changed: set[str | None] = set()
        with self._folder.reading() as store:
            rows = Rows(store)
            for id in rows.standing()[1]:
                now = {(row["hash"], is_trusted(row)) for row in rows.of_class(id) if row["candidate"]}
                then = {(v.hash, v.trusted) for v in VERDICTS.select(store.connection, "WHERE class_id = ?", id)}
                changed |= {hash for hash, _ in now ^ then}
        return len(changed)

    def samples(self) -> dict[str, list[str]]:
        """For each class, the hashes of a few kept pictures, the surest first."""
        with self._folder.reading() as store:
            summaries = Rows(store).summaries()
            return {c.name: [hash for hash, why in summaries[c.id].tiles if not why] for c in store.state.classes}


def _pictures(store: Store, class_ids: Iterable[int]) -> dict[str, Reviewed]:
    table, fit_id = Rows(store), last_fit(store).id
    rows = [row for id in class_ids for row in table.of_class(id) if row["has_copy"]]
    rows.sort(key=lambda row: (row["status"] == "kept", row["reason"] != "duplicate"))  # The last of a key stays.
    pictures = {(key := f"{row['found_id']}-{row['hash']}"): Reviewed(**public(row), key=key) for row in rows}
    for key, before in _remembered(store).items():
        if before.undone_after == fit_id and (row := pictures.get(key)) and not row["decision"]:
            row["status"] = "dropped" if before.reason else "kept"
            row["reason"], row["score"] = before.reason, before.score
    return pictures


def _find(store: Store, keys: Collection[str]) -> list[Reviewed]:
    shown_in = _decided(store)
    ids = {shown_in.get(key, key.partition("-")[0]) for key in keys}
    pictures = _pictures(store, [each.id for each in store.state.classes if str(each.id) in ids])
    return [pictures[key] for key in keys if key in pictures]


def _decided(store: Store) -> dict[str, str]:
    """For the key of each picture with a decision, the id of the class in which it shows."""
    select = """SELECT class_id || '-' || hash, CAST(coalesce("to", class_id) AS TEXT) FROM decisions"""
    return dict(store.connection.execute(select))


def _remembered(store: Store) -> dict[str, _Before]:
    return {key: _Before(*values) for key, values in (store.read(DOCUMENTS, _BEFORE) or {}).items()}


def _remember(store: Store, pictures: Mapping[str, Row], earlier: Collection[str], now: Collection[str]) -> None:
    """`pictures` are as they were before the decisions went from the keys `earlier` to the keys `now`."""
    fit_id = last_fit(store).id
    kept = {key: each for key, each in _remembered(store).items() if each.undone_after in (None, fit_id)}
    for key, row in pictures.items():
        if key in now and key not in earlier:
            kept[key] = _Before(row["reason"], row["score"])
        elif key in earlier and key not in now and key in kept:
            kept[key] = kept[key]._replace(undone_after=fit_id)
    store.write(DOCUMENTS, _BEFORE, kept)
