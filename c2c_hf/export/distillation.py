"""Trains a small model, the student, to answer as the full one does.

The student is a small frozen backbone and one affine layer, fitted by ridge regression to the teacher's logits (Ba and
Caruana's logit matching). Logits say how much a picture resembles every class, so each picture teaches more than its
label does, and a dropped or altered picture teaches too.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from c2c_hf.core.examples import Examples, Features
from c2c_hf.core.messages import Progress
from c2c_hf.core.pictures import Picture
from c2c_hf.core.predictors import Layers, Predictor
from c2c_hf.core.stored import have_pixels
from c2c_hf.core.vectors import softmax
from c2c_hf.core.views import AUGMENTATIONS
from c2c_hf.embed import Backbone
from c2c_hf.model import Classifier
from c2c_hf.stats.gda import inverse_temperature
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.ood import OodDetector

SMALL_BACKBONE = "facebook/dinov2-small"

# These three were picked by trial on held-out web pictures. No script repeats that choice.
_RIDGE = 0.1  # The penalty, in mean squared lengths of a centred feature vector.
_LABEL = 0.25  # What the logit of a kept picture's label gains, in standard deviations of the logits.
_BALANCE = 0.5  # A kept picture weighs (mean class size / its class's size) to this power.
_MOST_ALTERED = 1000  # A resource bound: pictures that are embedded again for each altered view.
_BLOCK = 4096  # A resource bound: rows whose logits are held at once.
_STEP = 100  # Altered pictures between two reports of progress.
_UNLABELLED = -1

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]  # The student's features, the teacher's logits, and labels.


@dataclass(frozen=True)
class Pairs:
    """Pictures as the teacher's backbones and the student's see them."""

    teacher: Sequence[Features]
    student: np.ndarray
    rows: np.ndarray  # The example that each one shows, or `_UNLABELLED`.


@dataclass(frozen=True)
class Distiller:
    """Holds the features, so that several students can be trained at little cost."""

    backbone: Backbone
    examples: Examples  # With the student's features.
    pairs: Sequence[Pairs]

    @classmethod
    def of(
        cls,
        examples: Examples,
        teachers: Sequence[Backbone],
        unlabelled: Sequence[Picture],
        cache: Path,
        progress: Progress,
    ) -> Self:
        """`examples` come with the features of `teachers`, which are the full model's backbones."""
        backbone, pictures = Backbone.open(SMALL_BACKBONE), examples.pictures or ()

        def embed(by: Backbone, pictures: Sequence[Picture]) -> Features:
            return by.features(pictures, exact=False, cache=cache, progress=progress)

        own = embed(backbone, pictures)
        pairs = [Pairs(examples.features, own.vectors, np.arange(len(pictures)))]
        if unlabelled:
            *teacher, student = (embed(each, unlabelled) for each in (*teachers, backbone))
            pairs.append(Pairs(teacher, student.vectors, np.full(len(unlabelled), _UNLABELLED)))
        matrix = FeatureMatrix(examples)
        stored = have_pixels(pictures)[matrix.order]
        # The classes take turns, so that a small one is not left out.
        rows = matrix.order[stored][np.argsort(matrix.rank(stored)[stored], kind="stable")[:_MOST_ALTERED]]
        for number, name in enumerate(AUGMENTATIONS):
            for first in range(0, len(rows), _STEP):
                some = rows[first : first + _STEP]
                *teacher, student = (each.view(name, some) for each in (*examples.features, own) if each.view)
                pairs.append(Pairs(teacher, student.vectors, some))
                progress("distil", number * len(rows) + first + len(some), len(AUGMENTATIONS) * len(rows))
        return cls(backbone, replace(examples, features=[own]), pairs)

    def student(self, teacher: Predictor, rows: np.ndarray, weights: np.ndarray) -> Classifier:
        """Learns from the examples in `rows`, whose `weights` are 0 if dropped, and from the unlabelled pictures."""
        examples = self.examples.take(rows)
        labels = np.full(len(self.examples.labels), _UNLABELLED)
        labels[rows] = np.where(weights > 0, examples.labels, _UNLABELLED)

        def batches() -> Iterator[Batch]:
            for pairs in self.pairs:
                chosen = np.flatnonzero(np.isin(pairs.rows, rows) | (pairs.rows == _UNLABELLED))
                for first in range(0, len(chosen), _BLOCK):
                    some = chosen[first : first + _BLOCK]
                    logits = teacher.logits([features.take(some) for features in pairs.teacher])
                    shown = pairs.rows[some]
                    yield pairs.student[some], logits, np.where(shown == _UNLABELLED, _UNLABELLED, labels[shown])

        # A regression would shrink the logit of a class with few pictures, until it was never chosen.
        sizes = np.bincount(examples.labels, weights > 0, len(examples.names)).clip(1)
        head = match_logits(batches(), (sizes.mean() / sizes) ** _BALANCE)
        # A regression's answers are less extreme than its targets, so the teacher's mean top score is restored.
        some = rows[:: -(-len(rows) // _BLOCK)]
        sure = softmax(teacher.logits([features.take(some) for features in self.pairs[0].teacher])).max(axis=1).mean()
        factor = inverse_temperature(head.logits(self.examples.take(some).features), float(sure))
        head = Layers([(factor * weight, factor * bias) for weight, bias in head.layers])
        matrix = FeatureMatrix(examples)
        detector = OodDetector.fit(matrix, weights[matrix.order].astype(np.float32))
        return Classifier(list(examples.names), [self.backbone], head, detector)


def match_logits(batches: Iterable[Batch], class_weights: np.ndarray) -> Layers:
    """Ridge regression, a batch at a time. A row weighs as its label's class does, and 1 if it has no label."""
    gram, of_logits, of_labels, variance = np.zeros(()), np.zeros(()), np.zeros(()), 0.0
    for features, logits, labels in batches:
        x = np.column_stack([features, np.ones(len(features))])  # In doubles. The last column is for the bias.
        logits = logits - logits.mean(axis=1, keepdims=True)
        weights = np.where(labels == _UNLABELLED, 1, class_weights[labels])
        weighted = x.T * weights
        gram, of_logits = gram + weighted @ x, of_logits + weighted @ logits
        of_labels = of_labels + weighted @ (labels[:, None] == np.arange(logits.shape[1]))
        variance += float(weights @ np.square(logits, dtype=float).mean(axis=1))
    count, means = gram[-1, -1], gram[-1, :-1] / gram[-1, -1]
    variance -= np.square(of_logits[-1]).mean() / count  # About each class's mean logit, so that biases do not count.
    penalty = _RIDGE * max(np.trace(gram[:-1, :-1]) / count - means @ means, 1e-6)
    targets = of_logits + _LABEL * np.sqrt(max(variance, 0) / count) * of_labels
    solution = np.linalg.solve(gram + np.diag([penalty] * len(means) + [0]), targets).astype(np.float32)
    return Layers([(solution[:-1].T, solution[-1])])
