"""Accuracy of the saved model on labelled pictures."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from c2c_hf.config import Settings
from c2c_hf.core import advice
from c2c_hf.core.files import atomic
from c2c_hf.core.messages import C2CError, Progress, counted, listed
from c2c_hf.core.pictures import Picture, UnreadablePicture
from c2c_hf.core.stored import StoredPictures
from c2c_hf.metrics import Cell, accuracy_report, confusion_matrix, per_class_accuracy
from c2c_hf.model import Classifier
from c2c_hf.project.folder import Busy, Folder
from c2c_hf.project.local_files import storable
from c2c_hf.project.results import CARD, card, last_fit
from c2c_hf.project.rows import Rows
from c2c_hf.project.store import RESULTS
from c2c_hf.readers.labelled import LabelledPictures
from c2c_hf.report import mistakes
from c2c_hf.report.records import Evaluation, Mistake
from c2c_hf.stats.copies import CopyIndex, needs_vectors


def evaluate(
    model: Classifier, test: LabelledPictures, name: str, progress: Progress, project: tuple[Folder, str | None] | None
) -> Evaluation:
    """`project` is the folder and the fit's id, if the model is a project's. The figure is then noted in it.

    Test classes that were never learned count only for "none of these", so a project can be tested as it grows.
    """
    place = {label: index for index, label in enumerate(model.labels)}
    learned = np.array([label in place for label in test.names])
    rows, unknown = np.flatnonzero(learned), sorted({*test.names} - {*place})
    if not len(rows):
        raise C2CError(f"{name} has none of the model's classes: it has {listed(unknown)}, not {listed(model.labels)}.")
    pictures, labels = [test.pictures[row] for row in rows], np.array([place[test.names[row]] for row in rows])
    cache = project[0].features if project else None
    features = model.features(test.pictures, cache, progress=progress)
    own_features = [part.take(rows) for part in features]
    scores = model.scores_from(own_features, pictures, cache)
    result = _accuracies(model.labels, scores, labels, name)
    if stock := model.as_in_stock_pipeline():
        stock_scores = stock.scores_from(own_features[:1], pictures, cache)
        result["stock_accuracy"] = accuracy_report(stock_scores, labels)["accuracy"]

    warnings = [f"Skipped {line}" for line in test.unreadable] + test.warnings
    if unknown:
        left_out = counted(len(test.names) - len(rows), "picture")
        warnings.append(f"Left out {left_out} of {listed(unknown)} from the accuracy: never learned.")
    if project and (doubt := _leak_warning(project[0], model, pictures)):
        warnings.append(doubt)
    elif project:
        with suppress(Busy, OSError):  # The figure stands even where it cannot be noted, as in a read-only project.
            _note(*project, result)

    suspect = mistakes.suspect_labels(scores, labels, own_features)
    wrong = {
        row: Mistake(
            image=test.origins[rows[row]],
            label=model.labels[labels[row]],
            predicted=model.labels[scores[row].argmax()],
            score=float(scores[row].max()),
        )
        for row in mistakes.wrong_rows(scores, labels).tolist()
    }
    result["mistakes"], result["suspect_labels"] = [*wrong.values()], [wrong[row] for row in wrong if suspect[row]]
    if model.novelty:
        familiarity = model.novelty.familiarity(features)
        result["none_of_these"] = mistakes.none_of_these(familiarity, np.array(test.names, object), learned)
    return result | {"warnings": warnings, "unreadable": test.unreadable}


def as_yes_or_no(test: LabelledPictures, labels: Sequence[str], settings: Settings) -> LabelledPictures:
    """For a model of one class and a catch-all, every other test class counts as that catch-all."""
    rest, catch_alls = sorted({*test.names} - {*labels}), list(filter(settings.is_catch_all, labels))
    if len(labels) != 2 or len(catch_alls) != 1 or not rest or {*labels}.isdisjoint(test.names):
        return test
    (other,) = catch_alls
    names = [name if name in labels else other for name in test.names]
    return replace(test, names=names, warnings=[*test.warnings, f"The pictures of {listed(rest)} count as {other!r}."])


def write_page(path: Path, result: Evaluation, test: LabelledPictures) -> None:
    from c2c_hf.report.pages import evaluation_page

    with atomic(path) as temporary:
        temporary.write_text(evaluation_page(result, dict(zip(test.origins, test.pictures, strict=True))), "utf-8")


def _accuracies(classes: Sequence[str], scores: np.ndarray, labels: np.ndarray, name: str) -> Evaluation:
    counts, accuracies = confusion_matrix(scores, labels), accuracy_report(scores, labels)
    return Evaluation(
        accuracy=accuracies["accuracy"],
        top5_accuracy=accuracies["top5_accuracy"],
        mean_class_accuracy=accuracies["mean_class_accuracy"],
        per_class={classes[index]: share for index, share in per_class_accuracy(scores, labels).items()},
        pictures=len(labels),
        confusion=[Cell(classes[true], classes[said], int(counts[true, said])) for true, said in np.argwhere(counts)],
        test=storable(name),
    )


def _leak_warning(folder: Folder, model: Classifier, pictures: Sequence[Picture]) -> str | None:
    """None if the model is known never to have seen these pictures."""
    try:
        seen = _seen_in_training(folder, model, pictures)
    except UnreadablePicture as error:
        return (
            f"The test pictures could not be compared with the training pictures ({error}), so the figure is kept "
            f"off the model's card. {advice.LEARN.opening} to restore the project's copies."
        )
    if not seen:
        return None
    return f"The model was trained on {seen:,} of these pictures or on copies, so the figure is kept off its card."


def _seen_in_training(folder: Folder, model: Classifier, pictures: Sequence[Picture]) -> int:
    """How many of the pictures the model was trained or adapted on, or on a copy of."""
    with folder.reading() as store:
        hashes = np.fromiter(chain(store.trained_on(), store.unlabelled), "S64")
    trained, backbone = StoredPictures(folder.pictures, hashes), model.backbones[0]
    if not needs_vectors(trained):
        return int(CopyIndex(trained).contains(pictures).sum())
    index = CopyIndex(trained, backbone.features(trained, exact=False, cache=folder.features).vectors)
    return int(index.contains(pictures, backbone.features(pictures, exact=True, cache=folder.features).vectors).sum())


def _note(folder: Folder, fit_id: str | None, result: Evaluation) -> None:
    """Put the result in the project's record, its history and the model's card."""
    with folder.writing() as store, folder.committing(store):
        if last_fit(store).id == fit_id:  # Otherwise the model has changed meanwhile.
            store.write(RESULTS, "evaluation", result)
            store.state.steps[-1].test_accuracy = result["accuracy"]
            with atomic(folder.model / CARD) as temporary:
                temporary.write_text(card(store, Rows(store).summaries()), encoding="utf-8")
