"""Metrics as plain numpy functions. `c2c_hf.metrics.modules` offers the same ones as `evaluate` modules.

`scores` is [pictures, classes] and `labels` holds integers. A label with no column in `scores` stands for a class that
was never learned, and is always wrong. In an accuracy matrix, cell [t][i] is the accuracy after step t on the test
pictures of step i <= t.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Cell(NamedTuple):
    """One cell of a confusion matrix. In JSON it is a list of three."""

    true: str
    predicted: str
    pictures: int


def hits(scores: ArrayLike, labels: ArrayLike, k: int = 1) -> np.ndarray:
    """For each picture, whether its label is among the k best. Ties go to the earlier class, as in `argmax`."""
    scores, labels = np.asarray(scores), np.asarray(labels)
    if scores.ndim != 2 or len(scores) != len(labels) or not len(labels):
        raise ValueError(f"need a row of scores for each label, not shapes {scores.shape} and {labels.shape}")
    classes = np.arange(scores.shape[1])
    learned = np.isin(labels, classes)
    own = np.take_along_axis(scores, np.where(learned, labels, 0)[:, None], axis=1)
    ahead = (scores > own) | ((scores == own) & (classes < labels[:, None]))
    # NaN compares false with everything, so a diverged head would otherwise look perfect.
    return learned & (ahead.sum(axis=1) < k) & ~np.isnan(scores).any(axis=1)


def per_class_accuracy(scores: ArrayLike, labels: ArrayLike) -> dict[int, float]:
    """Top-1 accuracy of each label that occurs."""
    present, rows = np.unique(np.asarray(labels), return_inverse=True)
    shares = np.bincount(rows, weights=hits(scores, labels)) / np.bincount(rows)
    return dict(zip(present.tolist(), shares.tolist(), strict=True))


def accuracy_report(scores: ArrayLike, labels: ArrayLike) -> dict[str, float]:
    return {
        "accuracy": float(hits(scores, labels).mean()),
        "top5_accuracy": float(hits(scores, labels, 5).mean()),
        "mean_class_accuracy": float(np.mean(list(per_class_accuracy(scores, labels).values()))),
    }


def confusion_matrix(scores: ArrayLike, labels: ArrayLike) -> np.ndarray:
    """Counts [true, predicted], over the pictures of learned classes."""
    scores, labels = np.asarray(scores), np.asarray(labels)
    classes = scores.shape[1]
    learned = np.isin(labels, np.arange(classes))
    cells = labels[learned] * classes + scores[learned].argmax(axis=1)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


Matrix = Sequence[Sequence[float]]


def incremental_accuracies(matrix: Matrix, sizes: Sequence[int] | None = None) -> list[float]:
    """After each step, the accuracy on all test pictures so far. `sizes` counts each step's; the default is equal."""
    rows = _triangle(matrix)
    if sizes is not None and len(sizes) != len(rows):
        raise ValueError(f"need a size for each of the {len(rows)} steps, not {len(sizes)}")
    return [float(np.average(row, weights=None if sizes is None else sizes[: len(row)])) for row in rows]


def average_incremental_accuracy(matrix: Matrix, sizes: Sequence[int] | None = None) -> float:
    """Rebuffi et al., 2017."""
    return float(np.mean(incremental_accuracies(matrix, sizes)))


def forgetting(matrix: Matrix) -> float:
    """Mean drop from each earlier step's best accuracy to its last (Chaudhry et al., 2018). 0 for one step."""
    *earlier, last = _triangle(matrix)
    drops = [max(row[i] for row in earlier[i:]) - last[i] for i in range(len(earlier))]
    return float(np.mean(drops)) if drops else 0.0


def backward_transfer(matrix: Matrix) -> float:
    """Mean change in each earlier step's accuracy since it was learned; negative is worse. 0 for one step."""
    *earlier, last = _triangle(matrix)
    changes = [last[i] - row[i] for i, row in enumerate(earlier)]
    return float(np.mean(changes)) if changes else 0.0


def _triangle(matrix: Matrix) -> list[Sequence[float]]:
    """Square matrices are taken too: cells above the diagonal are left out."""
    if not len(matrix) or any(len(row) <= t for t, row in enumerate(matrix)):
        raise ValueError("row t of an accuracy matrix needs a cell for each step up to t")
    return [row[: t + 1] for t, row in enumerate(matrix)]
