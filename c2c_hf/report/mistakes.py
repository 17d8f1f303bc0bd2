"""What a test set shows beyond its accuracy: the wrong answers, doubtful labels, and how "none of these" fares."""

from collections.abc import Sequence

import numpy as np

from c2c_hf.core.examples import Examples, Features
from c2c_hf.report.confusion import Cell
from c2c_hf.report.records import Evaluation, NoneOfThese, StrictnessLevel
from c2c_hf.stats.gda import Gda
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.ood import STRICTEST, STRICTNESS

_SURE = 0.9  # A label is questioned only by an answer with this score.
_LEAST_PICTURES = 3  # With fewer, a test class has no say in which pictures are its own.


def wrong_rows(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The surest first."""
    wrong = np.flatnonzero(scores.argmax(axis=1) != labels)
    return wrong[np.argsort(-scores[wrong].max(axis=1), kind="stable")]


def suspect_labels(scores: np.ndarray, labels: np.ndarray, features: Sequence[Features]) -> np.ndarray:
    """For each test picture, whether the model is sure of another class, and a GDA of the other test pictures agrees.

    The second opinion tells a wrong label from a model that has learned a whole class wrongly.
    """
    answers = scores.argmax(axis=1)
    enough = np.bincount(labels, minlength=scores.shape[1]) >= _LEAST_PICTURES
    suspect = (answers != labels) & (scores.max(axis=1) >= _SURE) & enough[labels] & enough[answers]
    if not suspect.any():
        return suspect
    classes, places = np.unique(labels, return_inverse=True)
    nobody = np.zeros(len(labels), bool)
    matrix = FeatureMatrix(Examples(list(map(str, classes)), [""] * len(classes), places, features, nobody, nobody))
    weights = np.ones(len(labels), np.float32)
    gda, class_at = Gda.fit(matrix, weights), classes[np.argsort(matrix.class_place)]
    for block in matrix.blocks(np.flatnonzero(suspect[matrix.order])):
        opinions = gda.leave_one_out(matrix.read(block), matrix.labels[block], weights[block]).argmax(axis=1)
        suspect[matrix.order[block]] = class_at[opinions] == answers[matrix.order[block]]
    return suspect


def none_of_these(familiarity: np.ndarray, names: np.ndarray, learned: np.ndarray) -> NoneOfThese:
    """From each test picture's `OodDetector.familiarity`, its class, and whether the model has that class."""
    others, their_names = familiarity[~learned], names[~learned]
    return NoneOfThese(
        levels=[
            StrictnessLevel(
                strictness=level,
                answered=float((familiarity[learned] >= level).mean()),
                turned_away=float((others < level).mean()) if len(others) else None,
            )
            for level in range(1, STRICTEST + 1)
        ],
        unlearned_pictures=len(others),
        per_class={name: float((others[their_names == name] < STRICTNESS).mean()) for name in sorted({*their_names})},
    )


def worst_classes(evaluation: Evaluation) -> list[tuple[str, float]]:
    """Every class with its accuracy, the worst first."""
    return sorted(evaluation["per_class"].items(), key=lambda item: item[1])


def worst_confusions(evaluation: Evaluation) -> list[Cell]:
    """The cells off the diagonal, the fullest first."""
    cells = (Cell(*cell) for cell in evaluation["confusion"])
    return sorted((cell for cell in cells if cell.true != cell.predicted), key=lambda cell: -cell.pictures)
