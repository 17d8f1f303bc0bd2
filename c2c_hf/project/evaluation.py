"""Accuracy of the saved model on labelled pictures."""

from contextlib import suppress

import numpy as np

from c2c_hf.core.files import atomic
from c2c_hf.core.messages import C2CError, Progress, counted, listed
from c2c_hf.metrics import accuracy_report, confusion_matrix, per_class_accuracy
from c2c_hf.model import Classifier
from c2c_hf.project.collect import storable
from c2c_hf.project.folder import Busy, Folder
from c2c_hf.project.record import CARD, card
from c2c_hf.project.state import Row, State
from c2c_hf.readers.labelled import LabelledPictures


def evaluate(
    folder: Folder, state: State, model: Classifier, test: LabelledPictures, name: str, progress: Progress
) -> Row:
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
    trained = {row["hash"] for row in state.verdicts if row["weight"]} | {row["hash"] for row in state.unlabelled}
    seen = sum(picture.hash in trained for picture in pictures)
    counts = confusion_matrix(scores, labels)
    result = accuracy_report(scores, labels) | {
        "per_class": {model.labels[index]: share for index, share in per_class_accuracy(scores, labels).items()},
        "pictures": len(pictures),
        "confusion": [
            [model.labels[true], model.labels[said], int(counts[true, said])] for true, said in np.argwhere(counts)
        ],
        "test": storable(name),
    }
    warnings = [f"Skipped {line}" for line in test.unreadable] + test.warnings
    if unknown:
        warnings.append(
            f"Left out {counted(len(test.names) - len(rows), 'picture')} of {listed(unknown)}: never learned."
        )
    if seen:
        warnings.append(f"The model was trained on {seen:,} of these pictures, so the figure is kept off its card.")
    else:
        with suppress(Busy, PermissionError):  # The figure stands even where it cannot be noted.
            _note(folder, state, result)
    return result | {"warnings": warnings, "unreadable": test.unreadable}


def _note(folder: Folder, measured: State, result: Row) -> None:
    with folder.writing() as state:
        if state.fit == measured.fit:
            state.evaluation = result
            state.steps[-1]["test_accuracy"] = result["accuracy"]
            with atomic(folder.model / CARD) as temporary:
                temporary.write_text(card(state), encoding="utf-8")
            folder.save(state)
