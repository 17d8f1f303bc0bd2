"""The default cleaner: duplicates, then pictures of something else, then wrong labels. See docs/cleaning.md."""

import numpy as np

from c2c_hf.clean.duplicates import copies, repeats
from c2c_hf.clean.label_noise import LabelNoiseModel
from c2c_hf.clean.off_topic import off_topic
from c2c_hf.clean.outliers import outliers
from c2c_hf.clean.verdicts import Reason, shared_pictures, to_verdicts, troubled_classes
from c2c_hf.core.examples import Examples, FitSettings, Verdicts
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer

_ROUNDS = 2
_DOUBTFUL = 0.3
_LEAST_WEIGHT = 0.1
_CLEAR = 0.9


def clean_auto(examples: Examples, tuning: FitSettings) -> Verdicts:
    matrix = FeatureMatrix(examples)
    scorer = ZeroShotScorer.of(matrix)
    reasons = np.zeros(len(matrix), np.int8)

    def drop(which: np.ndarray, reason: Reason) -> None:
        reasons[which & (reasons == 0) & ~matrix.trusted] = reason

    group = copies(matrix)
    drop(repeats(matrix, group), Reason.DUPLICATE)
    distinct = reasons == 0
    contested = distinct & _in_several_classes(matrix, group)

    known = np.zeros(matrix.classes, bool)
    if scorer:
        drop(off_topic(scorer, distinct), Reason.OFF_TOPIC)
        known = scorer.known(reasons == 0)
    vetted = known | np.array([bool(scorer and suffix) for suffix in matrix.suffixes])

    # Each round starts from truer class means than the last.
    beliefs = np.ones(len(matrix), np.float32)
    for _ in range(_ROUNDS):
        drop(outliers(matrix, reasons == 0, beliefs, vetted), Reason.OUTLIER)
        on_topic = reasons == 0
        fitted_on = on_topic & (~contested | matrix.trusted)  # A contested copy cannot vouch for itself.
        model = LabelNoiseModel.fit(matrix, fitted_on * np.where(matrix.trusted, 1, beliefs), scorer, known)
        beliefs, plainness = model.judge()

    drop(contested & ~_clear_winners(model, group, contested), Reason.SHARED)
    drop((beliefs < _DOUBTFUL) & _has_believed_pictures(matrix, beliefs, fitted_on), Reason.OTHER_CLASS)

    scores = np.where(matrix.trusted, 1, np.where(on_topic | ~distinct, beliefs, 0))
    warnings = [*shared_pictures(matrix, group, contested), *troubled_classes(matrix, reasons)]
    # Look-alikes are mislabelled more often than any test can show, so a picture that could be either counts for less.
    weights = np.where(matrix.trusted, 1, np.maximum(beliefs * np.sqrt(plainness), _LEAST_WEIGHT))
    return to_verdicts(matrix, weights, reasons, scores, warnings)


def _in_several_classes(matrix: FeatureMatrix, group: np.ndarray) -> np.ndarray:
    claims = np.unique(group * matrix.classes + matrix.labels)
    return np.bincount(claims // matrix.classes, minlength=len(matrix))[group] > 1


def _clear_winners(model: LabelNoiseModel, group: np.ndarray, contested: np.ndarray) -> np.ndarray:
    """Copies that hold nearly all the evidence for their picture. The user's word for a copy beats any."""
    matrix, claims = model.matrix, np.zeros(len(group))
    for block in matrix.blocks(np.flatnonzero(contested)):
        claims[block] = model.probabilities(block)[np.arange(len(block)), matrix.labels[block]]
    vouched = np.bincount(group, matrix.trusted)[group] > 0
    return (claims > _CLEAR * np.bincount(group, claims)[group]) & ~vouched


def _has_believed_pictures(matrix: FeatureMatrix, beliefs: np.ndarray, fitted_on: np.ndarray) -> np.ndarray:
    """The label check never empties a class."""
    return np.bincount(matrix.labels, fitted_on & ((beliefs >= _DOUBTFUL) | matrix.trusted))[matrix.labels] > 0
