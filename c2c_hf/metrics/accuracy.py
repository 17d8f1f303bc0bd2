"""Accuracy from `scores` [pictures, classes] and integer `labels`.

A label with no column in `scores` stands for a class that was never learned, and is always wrong.
"""

import numpy as np
from numpy.typing import ArrayLike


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
