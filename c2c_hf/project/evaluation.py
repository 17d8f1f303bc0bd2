"""Accuracy of the saved model on labelled pictures."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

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
from c2c_hf.report.records import Evaluation
from c2c_hf.stats.copies import DECODED_UP_TO, CopyIndex


def evaluate(
    folder: Folder, model: Classifier, fit_id: str | None, test: LabelledPictures, name: str, progress: Progress
) -> Evaluation:
    """Test classes that were never learned are named and left out, so a project can be tested as it grows."""
    place = {label: index for index, label in enumerate(model.labels)}
    rows = [row for row, label in enumerate(test.names) if label in place]
    unknown = sorted({label for label in test.names if label not in place})
    if not rows:
        raise C2CError(
            f"{name} has none of the project's classes: it has {listed(unknown)}, not {listed(model.labels)}."
        )
    pictures = [test.pictures[row] for row in rows]
    labels = np.array([place[test.names[row]] for row in rows])
    scores = model.scores(pictures, folder.features, progress=progress)
    counts, accuracies = confusion_matrix(scores, labels), accuracy_report(scores, labels)
    result = Evaluation(
        accuracy=accuracies["accuracy"],
        top5_accuracy=accuracies["top5_accuracy"],
        mean_class_accuracy=accuracies["mean_class_accuracy"],
        per_class={model.labels[index]: share for index, share in per_class_accuracy(scores, labels).items()},
        pictures=len(pictures),
        confusion=[
            Cell(model.labels[true], model.labels[said], int(counts[true, said])) for true, said in np.argwhere(counts)
        ],
        test=storable(name),
    )
    if stock := model.as_in_stock_pipeline():
        result["stock_accuracy"] = accuracy_report(stock.scores(pictures, folder.features), labels)["accuracy"]
    warnings = [f"Skipped {line}" for line in test.unreadable] + test.warnings
    if unknown:
        warnings.append(
            f"Left out {counted(len(test.names) - len(rows), 'picture')} of {listed(unknown)}: never learned."
        )
    if doubt := _leak_warning(folder, model, pictures):
        warnings.append(doubt)
    else:
        with suppress(Busy, OSError):  # The figure stands even where it cannot be noted, as in a read-only project.
            _note(folder, fit_id, result)
    return Evaluation(**result, warnings=warnings, unreadable=test.unreadable)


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
    if len(trained) <= DECODED_UP_TO:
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
