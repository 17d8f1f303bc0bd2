"""Fits on a project's rows and writes the verdicts back: on all rows, or in a large project on those that changed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import safetensors.numpy

from c2c_hf.adapt import adapt_fit
from c2c_hf.config import Settings
from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Examples
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import PictureStore
from c2c_hf.core.predictors import Predictor
from c2c_hf.core.stored import StoredPictures, have_pixels
from c2c_hf.estimate import estimate
from c2c_hf.fit import Fit, fit, rows_needed, update
from c2c_hf.pipeline import AVOIDED, Pipeline, examples_of
from c2c_hf.project.results import last_held_out, save_held_out
from c2c_hf.project.rows import Rows, is_trusted
from c2c_hf.project.store import RESULTS, VERDICTS, Category, Store, Verdict
from c2c_hf.stats.summary import NeedsClasses, NeedsFullFit, Summary

# A smaller project is refitted in about a second, and so always gets the model of learning all its classes at once.
UPDATE_FROM = 5000
# `weight` is from the last fit, and NaN for a picture that it did not see in this class.
_ROW = np.dtype(
    [("hash", "S64"), ("class_id", np.int64), ("trusted", bool), ("labelled", bool), ("weight", np.float32)]
)


class TooFewClasses(C2CError):
    def __init__(self, message: str = "") -> None:
        usual = "Fewer than two classes would have pictures; learn another class, or keep some pictures."
        super().__init__(message or usual)


@dataclass(frozen=True)
class TrainingRows:
    classes: Sequence[Category]
    table: np.ndarray  # Of `_ROW`. A million rows take 80 MB.
    unmerged: bool = False  # The classes are hard, so their features were made without token merging.

    def examples(self, pictures: PictureStore, settings: Settings | None = None) -> Examples:
        """With no features yet."""
        ids = np.array([category.id for category in self.classes])
        by_id = np.argsort(ids)
        examples = examples_of(
            [category.name for category in self.classes],
            [category.suffix for category in self.classes],
            by_id[np.searchsorted(ids[by_id], self.table["class_id"])],
            StoredPictures(pictures, self.table["hash"]),
            trusted=self.table["trusted"],
            labelled=self.table["labelled"].copy(),
        )
        return replace(
            examples, catch_alls=frozenset(filter(settings.is_catch_all, examples.names) if settings else ())
        )


def model_classes(store: Store, filled: set[int]) -> list[Category]:
    """Those that have pictures, sorted so that the order in which they arrived leaves no trace in the model."""
    classes = (category for category in store.state.classes if category.id in filled)
    return sorted(classes, key=lambda category: class_key(category.name))


def candidate_rows(store: Store, classes: Sequence[Category]) -> TrainingRows:
    """Every row of these classes that a fit may see."""
    rows, parts = Rows(store), [np.empty(0, _ROW)]
    for category in classes:
        candidates = (
            (
                row["hash"],
                category.id,
                is_trusted(row),
                row["labelled"],
                np.nan if row["score"] is None else row["weight"],
            )
            for row in rows.of_class(category.id)
            if row["candidate"]
        )
        parts.append(np.array(sorted(candidates), _ROW))
    return TrainingRows(classes, np.concatenate(parts))


def training_examples(
    store: Store, pipeline: Pipeline, classes: Sequence[Category]
) -> tuple[Examples, TrainingRows, np.ndarray]:
    """What a full fit sees, the rows that those are, and the table of the avoided rows."""
    rows, avoided = _without_avoided(candidate_rows(store, classes), pipeline)
    if len(rows.classes) < 2:
        raise TooFewClasses
    quick = pipeline.embed(rows.examples(pipeline.pictures, store.state.settings))
    examples = pipeline.unmerged_if_hard(quick)
    return examples, replace(rows, unmerged=examples is not quick), avoided


def fit_as_project(store: Store, pipeline: Pipeline, examples: Examples, **options: Any) -> Fit:
    """With the project's settings, and adapted to its unlabelled pictures. `options` are those of `fit`."""
    result = fit(examples, store.state.settings.tuning, **options)
    if not isinstance(result.head, Predictor):
        raise C2CError(
            f"{result.tuning.head} returned a {type(result.head).__name__}. A saved model holds arrays and no code, "
            "so it must return a Layers or a Neighbours from c2c_hf.core.predictors."
        )
    unlabelled = [pipeline.pictures.get(hash) for hash in store.unlabelled]
    return adapt_fit(result, examples, pipeline.features(unlabelled, exact=True)) if unlabelled else result


def fit_all(store: Store, pipeline: Pipeline, classes: Sequence[Category]) -> Fit:
    """Also estimates its accuracy."""
    examples, rows, avoided = training_examples(store, pipeline, classes)
    refit = partial(fit_as_project, store, pipeline, novelty=False)
    network = pipeline.backbones[0].classifier
    result = fit_as_project(store, pipeline, examples, network=network, progress=pipeline.progress)
    save_held_out(store, estimate(examples, result, refit, pipeline.progress))
    _write(store, [category.id for category in store.state.classes], rows.table, avoided, result)
    store.write(RESULTS, "unmerged", rows.unmerged)
    _save_summary(store, result if len(rows.table) >= UPDATE_FROM and not store.unlabelled else None)
    return result


def fit_changes(
    store: Store, pipeline: Pipeline, classes: Sequence[Category], changed: set[int], was: Mapping[int, str]
) -> Fit | None:
    """Update the last fit for the classes with these ids. None if a full fit is needed.

    `was` holds the name that each id had in the last fit.
    """
    if not (saved := store.read_bytes(RESULTS, "summary")):
        return None
    earlier = Summary.from_arrays(safetensors.numpy.load(saved))
    while True:
        try:
            return _update(store, pipeline, classes, changed, was, earlier)
        except NeedsClasses as also:
            if not (more := {each.id for each in classes if each.name in also.names} - changed):
                return None
            changed = changed | more
        except NeedsFullFit:
            return None


def require_full_fit(store: Store) -> None:
    """For when a picture must leave no trace. An update would keep the covariance, to which it has contributed."""
    _save_summary(store, None)


def _update(
    store: Store,
    pipeline: Pipeline,
    classes: Sequence[Category],
    changed: set[int],
    was: Mapping[int, str],
    earlier: Summary,
) -> Fit:
    in_model = set(earlier.names)
    rows, avoided = _without_avoided(candidate_rows(store, [each for each in classes if each.id in changed]), pipeline)
    # A picture that two classes claim is judged for both, so a new claim or a decision concerns the other class too.
    disputed = rows.table["hash"][np.isnan(rows.table["weight"]) | rows.table["trusted"]]
    holders = {id for hash in disputed.tolist() for id in store.classes_holding(hash.decode())} - changed
    if names := [each.name for each in classes if each.id in holders]:
        raise NeedsClasses(names)
    others = [each for each in classes if each.id not in changed and each.name in in_model]
    if len(rows.classes) + len(others) < 2:
        raise NeedsFullFit("fewer than two classes are left")
    samples = np.fromiter(_kept_rows(store, others, rows_needed(earlier)), _ROW)
    both = TrainingRows(
        sorted([*rows.classes, *others], key=lambda each: class_key(each.name)), np.concatenate([rows.table, samples])
    )
    examples = pipeline.embed(both.examples(pipeline.pictures, store.state.settings))
    if store.read(RESULTS, "unmerged"):  # The earlier statistics are of such features, and the two must not mix.
        if not have_pixels(examples.pictures or ()).all():
            raise NeedsFullFit("some pictures cannot be embedded again")
        examples = pipeline.unmerged(examples)
    pipeline.progress("clean", 0, 1)
    result = update(
        examples,
        store.state.settings.tuning,
        earlier,
        weights=both.table["weight"],
        changed=[each.name for each in rows.classes],
        renamed={each.name: old for each in rows.classes if (old := was.get(each.id)) in in_model and old != each.name},
    )
    pipeline.progress("clean", 1, 1)
    save_held_out(store, last_held_out(store).carried_past([each.name for each in rows.classes], set(result.names)))
    _write(store, changed, both.table, avoided, result)
    _save_summary(store, result)
    return result


def _kept_rows(store: Store, classes: Sequence[Category], most: int) -> Iterator[tuple[object, ...]]:
    """The first by hash, which makes them a fair sample that needs no seed."""
    for category in classes:
        clauses = "WHERE class_id = ? AND weight > 0 ORDER BY hash LIMIT ?"
        for each in VERDICTS.select(store.connection, clauses, category.id, most):
            yield each.hash, each.class_id, each.trusted, each.labelled, each.weight


def _without_avoided(rows: TrainingRows, pipeline: Pipeline) -> tuple[TrainingRows, np.ndarray]:
    """The rows and classes that are left, and the table of the avoided rows."""
    avoided = pipeline.avoided(rows.examples(pipeline.pictures)) if len(rows.table) else np.zeros(0, bool)
    table = rows.table[~avoided] if avoided.any() else rows.table
    filled = set(np.unique(table["class_id"]).tolist())
    return TrainingRows([each for each in rows.classes if each.id in filled], table), rows.table[avoided]


def _write(store: Store, ids: Collection[int], table: np.ndarray, avoided: np.ndarray, result: Fit) -> None:
    """Replace the verdicts of these classes. `table` holds the rows of the fit's examples."""

    def verdict(row: Any, weight: float, reason: str, score: float, original: Any = None) -> Verdict:
        hash, class_id, trusted, labelled, _ = row.item()
        copy_of = original.decode() if original else None
        return Verdict(class_id, hash.decode(), float(weight), reason, float(score), trusted, labelled, copy_of)

    verdicts, wanted = result.verdicts, set(ids)
    originals = repeat(None) if verdicts.copy_of is None else map(table["hash"].__getitem__, verdicts.copy_of)
    judged = map(verdict, table, verdicts.weights, verdicts.reasons, verdicts.scores, originals)
    store.replace_verdicts(ids, (each for each in judged if each.class_id in wanted))
    VERDICTS.put(store.connection, (verdict(row, 0, AVOIDED, 0) for row in avoided))


def _save_summary(store: Store, result: Fit | None) -> None:
    summary = result.summary if result else None
    store.write(RESULTS, "summary", safetensors.numpy.save(summary.arrays()) if summary else b"")
