"""From a project's rows to its saved model. Nothing is fitted while the saved model is still valid."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from c2c_hf.core.classlist import class_key
from c2c_hf.core.database import transaction
from c2c_hf.core.examples import Examples
from c2c_hf.core.files import json_bytes
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import UnreadablePicture
from c2c_hf.embed.storage import key_of
from c2c_hf.fit import Fit, fit
from c2c_hf.model import is_intact, save_model
from c2c_hf.model.folder import loads_in_stock_pipeline
from c2c_hf.pipeline import AVOIDED, NOT_SCREENED, Pipeline, examples_of
from c2c_hf.project.folder import Folder
from c2c_hf.project.local_files import damaged_pictures, recover_pictures
from c2c_hf.project.results import CARD, FIT_ID, FitRecord, card, last_fit, save_fit, saved_fit_id
from c2c_hf.project.rows import Rows, StoredPictures, Summary, is_trusted
from c2c_hf.project.store import RESULTS, Category, Store, Verdict
from c2c_hf.report.confusion import held_out_confusion
from c2c_hf.report.sheet import Section, contact_sheet

_SHEET_CLASSES = 60


class TooFewClasses(C2CError):
    def __init__(self) -> None:
        super().__init__("Fewer than two classes would have pictures; learn another class, or keep some pictures.")


@contextmanager
def refitting(folder: Folder, store: Store, pipeline: Pipeline, removed: Sequence[str] = ()) -> Iterator[list[str]]:
    """Commit the block's changes together with a model that is true to them. Yields a list that gets the warnings."""
    warnings: list[str] = []
    with folder.committing(store, removed):
        yield warnings
        try:
            saved = _refit(folder, store, pipeline, warnings)
        except UnreadablePicture:
            warnings += recover_pictures(folder, store, damaged_pictures(folder, store, decode=True), pipeline.pictures)
            saved = _refit(folder, store, pipeline, warnings)
    if saved:
        pipeline.progress("save", 1, 1)
    folder.sweep(store)


def find_lost_pictures(folder: Folder, store: Store, pipeline: Pipeline) -> list[str]:
    """Make the rows true to the picture store, from which someone may have deleted files. Returns warnings."""
    with transaction(store.connection):
        missing = folder.missing_pictures(store)
        return recover_pictures(folder, store, missing, pipeline.pictures) if missing else []


def model_classes(store: Store, summaries: dict[int, Summary]) -> list[Category]:
    """Those that have pictures, sorted so that the order in which they arrived leaves no trace in the model."""
    filled = (category for category in store.state.classes if summaries[category.id].candidates)
    return sorted(filled, key=lambda category: class_key(category.name))


def training_examples(folder: Folder, store: Store, classes: Sequence[Category]) -> Examples:
    """Every candidate row of these classes, with no features yet."""
    rows, parts = Rows(store), []
    for label, category in enumerate(classes):
        candidates = (row for row in rows.of_class(category.id) if row["candidate"])
        parts.append(np.array(sorted((r["hash"], label, is_trusted(r), r["labelled"]) for r in candidates), _CANDIDATE))
    table = np.concatenate(parts)
    return examples_of(
        [category.name for category in classes],
        [category.suffix for category in classes],
        table["label"].copy(),
        StoredPictures(folder.pictures, table["hash"]),
        trusted=table["trusted"],
        labelled=table["labelled"].copy(),
    )


_CANDIDATE = np.dtype([("hash", "S64"), ("label", np.int64), ("trusted", bool), ("labelled", bool)])


def _refit(folder: Folder, store: Store, pipeline: Pipeline, warnings: list[str]) -> bool:
    """Returns whether a new model was saved."""
    state, last = store.state, last_fit(store)
    screened_by = _screen(folder, store, pipeline, last)
    summaries = Rows(store).summaries(save=True)
    classes = model_classes(store, summaries)
    if len(classes) < 2:
        raise TooFewClasses
    described = [(category.id, category.name, category.suffix) for category in classes]
    key = key_of(pipeline.key(state.settings.tuning), store.unlabelled)
    unchanged = (key, described) == (last.key, last.classes) and not any(each.stale for each in summaries.values())
    if unchanged and saved_fit_id(folder) == last.id and is_intact(folder.model):
        if not folder.sheet.exists():
            _draw_sheet(folder, store, summaries)
        return False

    if damaged := damaged_pictures(folder, store, decode=False):
        warnings += recover_pictures(folder, store, damaged, pipeline.pictures)
        return _refit(folder, store, pipeline, warnings)
    examples, result = _fit_all(folder, store, pipeline, classes)
    confusion = held_out_confusion(examples, result.verdicts.weights, result.tuning)

    summaries = Rows(store).summaries(save=True)
    notes = [*result.warnings, *[NOT_SCREENED] * (not screened_by and any(s.links.web for s in summaries.values()))]
    in_model = set(result.names)
    notes += [
        f"{c.name!r} has no pictures left and is not in the model." for c in state.classes if c.name not in in_model
    ]
    stock = loads_in_stock_pipeline(pipeline.backbones, result.head)
    record = FitRecord(uuid.uuid4().hex, key, described, screened_by, notes, stock)
    save_fit(store, record)
    store.write(RESULTS, "confusion", confusion)
    store.write(RESULTS, "evaluation", None)  # It was of another model, and so was the last step's test accuracy.
    if state.steps:
        right, total = sum(n for true, said, n in confusion if true == said), sum(n for *_, n in confusion)
        state.steps[-1].held_out_accuracy, state.steps[-1].test_accuracy = right / total if total else None, None

    _draw_sheet(folder, store, summaries)
    pipeline.progress("save", 0, 1)
    files = {FIT_ID: json_bytes({"digest": record.id}), CARD: card(store, summaries).encode()}
    save_model(
        folder.model,
        pipeline.backbones,
        result.head,
        result.names,
        novelty=result.novelty,
        tuned=result.tuned,
        extra_files=files,
    )
    return True


def _screen(folder: Folder, store: Store, pipeline: Pipeline, last: FitRecord) -> str | None:
    """The pipeline checks web pictures as they arrive. This checks those that came before this backbone did."""
    backbone = pipeline.text_backbone
    if backbone and backbone.encoder.fingerprint != last.screened_by:
        after = ""
        while links := store.web_links(after, 20_000):
            store.ban(pipeline.explicit([folder.pictures.get(str(link.picture)) for link in links]))
            after = links[-1].url
    return backbone.encoder.fingerprint if backbone else None


def _fit_all(folder: Folder, store: Store, pipeline: Pipeline, classes: Sequence[Category]) -> tuple[Examples, Fit]:
    """Fit on every row, and replace every verdict."""
    examples = training_examples(folder, store, classes)
    avoided = pipeline.avoided(examples)
    store.replace_verdicts([category.id for category in store.state.classes], _avoided(examples, avoided, classes))
    filled = np.unique(examples.labels[~avoided])
    if len(filled) < 2:
        raise TooFewClasses
    examples, classes = pipeline.embed(_take(examples, ~avoided, filled)), [classes[label] for label in filled]
    result = fit(
        examples, store.state.settings.tuning, network=pipeline.backbones[0].classifier, progress=pipeline.progress
    )
    if unlabelled := [folder.pictures.get(hash) for hash in store.unlabelled]:
        from c2c_hf.adapt import adapt_fit

        result = adapt_fit(result, examples, pipeline.features(unlabelled, exact=True))
    verdicts = result.verdicts
    judged = zip(verdicts.weights.tolist(), verdicts.reasons, verdicts.scores.tolist(), strict=True)
    store.replace_verdicts((), (_verdict(examples, row, classes, *each) for row, each in enumerate(judged)))
    return examples, result


def _take(examples: Examples, rows: np.ndarray, labels: np.ndarray) -> Examples:
    """These rows, of these classes."""
    assert isinstance(examples.pictures, StoredPictures)
    return replace(
        examples,
        names=[examples.names[label] for label in labels],
        suffixes=[examples.suffixes[label] for label in labels],
        labels=np.searchsorted(labels, examples.labels[rows]),
        trusted=examples.trusted[rows],
        labelled=examples.labelled[rows],
        pictures=examples.pictures.take(rows),
    )


def _avoided(examples: Examples, avoided: np.ndarray, classes: Sequence[Category]) -> Iterator[Verdict]:
    return (_verdict(examples, row, classes, 0.0, AVOIDED, 0.0) for row in np.flatnonzero(avoided).tolist())


def _verdict(
    examples: Examples, row: int, classes: Sequence[Category], weight: float, why: str, score: float
) -> Verdict:
    assert isinstance(examples.pictures, StoredPictures)
    id, hash = classes[examples.labels[row]].id, examples.pictures.hash(row)
    return Verdict(id, hash, weight, why, score, bool(examples.trusted[row]), bool(examples.labelled[row]))


def _draw_sheet(folder: Folder, store: Store, summaries: dict[int, Summary]) -> None:
    sections: list[Section] = []
    for category in store.state.classes[-_SHEET_CLASSES:]:
        counts, tiles = summaries[category.id].counts, summaries[category.id].tiles
        title = f"{category.name}: {counts['kept']:,} kept, {counts['downloaded'] - counts['kept']:,} dropped"
        sections.append((title, [(folder.pictures.get(hash), reason) for hash, reason in tiles]))
    contact_sheet(sections, folder.sheet)
