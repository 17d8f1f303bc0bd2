"""The automatic count: whether more pictures would help a class, and how many to ask for."""

from itertools import product

import numpy as np

from c2c_hf.core.vectors import softmax
from c2c_hf.stats.gda import Gda
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer

FIRST_COUNT = 40
MOST_COUNT = 200
WORTH_MORE = 0.005  # Tuned. The least `gain_from_more` at which a class gets more pictures.

_HALF_LEARNED = 10  # Tuned. The k of `expected_gain`: with so few pictures, the error is twice its floor.
_FEWEST_GOOD = 20  # Tuned. A class with fewer good pictures gets more, since its gain cannot be measured well.
_BY_PICTURES = (0.0125, 0.025, 0.05, 0.1, 0.2, 0.4)  # The grid of factors on GDA's log-likelihood.
_BY_NAME = (1.0, 0.5, 0.0)  # And on the names' zero-shot gain.
_WRONG_LABELS = 0.1  # The likelihood (1 - this) * p[label] + this / classes bounds a wrong label's say in that choice.
_GRID_SAMPLE = 2000  # A resource bound: rows on which the grid is searched.


def next_count(count: int, good: int, gain: float) -> int:
    """How many pictures a class should have that has `count`, of which `good` show the right thing."""
    return min(2 * count, MOST_COUNT) if good < _FEWEST_GOOD or gain >= WORTH_MORE else count


def expected_gain(labels: np.ndarray, answers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each class, the accuracy (0 to 1) that twice its `sizes` pictures would add, from answers on held-out ones.

    With n pictures a class, the error follows e(n) = e(inf) * (1 + k / n), so doubling n gains e(n) * k / (n + k) / 2.
    The slope itself cannot be measured on a few dozen pictures: its noise is larger than it is. A class's error is the
    mean of two shares: its pictures that other classes get, and theirs that it gets.
    """
    shares = (answers != labels) / np.bincount(labels)[labels]
    errors = np.minimum((np.bincount(labels, shares, len(sizes)) + np.bincount(answers, shares, len(sizes))) / 2, 1)
    return errors * _HALF_LEARNED / (sizes + _HALF_LEARNED) / 2


def gain_from_more(matrix: FeatureMatrix, usable: np.ndarray) -> np.ndarray:
    """The `expected_gain` of each class of `matrix`, before there is a model.

    Each picture is classified with itself left out, by the names and a GDA, in the mix that fits the labels best.
    """
    classes, labels = matrix.classes, matrix.labels
    sizes = np.bincount(labels, usable, classes)
    if (sizes >= 2).sum() < 2:
        return np.zeros(classes)
    usable = usable & (sizes[labels] >= 2)
    weights, scorer = usable.astype(np.float32), ZeroShotScorer.of(matrix)
    gda = Gda.fit(matrix, weights)
    names = (scorer.named - scorer.kind) * scorer.known(usable)[:, None] if scorer else np.zeros(0)

    def evidence(rows: np.ndarray) -> np.ndarray:
        from_pictures = gda.leave_one_out(matrix.read(rows), labels[rows], weights[rows])
        return np.stack([from_pictures, scorer.read(rows) @ names.T if scorer else 0 * from_pictures], axis=-1)

    def likelihood(mix: tuple[float, float]) -> float:
        of_label = softmax(sampled @ mix)[np.arange(len(some)), labels[some]]
        return np.log((1 - _WRONG_LABELS) * of_label + _WRONG_LABELS / classes).sum()

    some = matrix.sample(usable, _GRID_SAMPLE, least=1)[:_GRID_SAMPLE]
    sampled = evidence(some)
    mix = max(product(_BY_PICTURES, _BY_NAME), key=likelihood)
    answers = [(evidence(rows) @ mix).argmax(axis=1) for rows in matrix.blocks(np.flatnonzero(usable))]
    return expected_gain(labels[usable], np.concatenate(answers), sizes)
