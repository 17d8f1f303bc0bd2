"""Accuracy of the saved model on labelled pictures."""

from contextlib import suppress

import numpy as np

from c2c_hf.core.errors import C2CError
from c2c_hf.core.files import atomic
from c2c_hf.core.labelled import LabelledPictures
from c2c_hf.core.names import class_key
from c2c_hf.core.progress import Progress
from c2c_hf.metrics import accuracy_report, confusion_matrix, per_class_accuracy
from c2c_hf.model import Classifier
from c2c_hf.project.collect import listed
from c2c_hf.project.folder import Busy, Folder
from c2c_hf.project.record import CARD, card
from c2c_hf.project.state import Row, State


def evaluate(
    folder: Folder, state: State, model: Classifier, test: LabelledPictures, name: str, progress: Progress
) -> Row:
    """Test classes that were never learned are named and left out, so a project can be tested as it grows."""
    place = {class_key(label): index for index, label in enumerate(model.labels)}
    rows = [row for row, label in enumerate(test.names) if class_key(label) in place]
    unknown = sorted({label for label in test.names if class_key(label) not in place})
    if not rows:
        raise C2CError(
            f"{name} has none of the project's classes: it has {listed(unknown)}, not {listed(model.labels)}."
        )
    pictures = [test.pictures[row] for row in rows]
    labels = np.array([place[class_key(test.names[row])] for row in rows])
    scores = model.scores(pictures, folder.features, progress=progress)
    trained = {row["hash"] for row in state.verdicts if row["weight"]}
    seen = sum(picture.hash in trained for picture in pictures)
    counts = confusion_matrix(scores, labels)
    result = accuracy_report(scores, labels) | {
        "per_class": {model.labels[index]: share for index, share in per_class_accuracy(scores, labels).items()},
        "pictures": len(pictures),
        "confusion": [
            [model.labels[true], model.labels[said], int(counts[true, said])] for true, said in np.argwhere(counts)
        ],
        "test": name,
    }
    warnings = [f"Skipped {line}" for line in test.unreadable]
    if unknown:
        warnings.append(f"{len(test.names) - len(rows):,} pictures of {listed(unknown)} were left out: never learned.")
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
