"""The default cleaner: duplicates, then pictures of something else, then wrong labels. See docs/cleaning.md."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from c2c_hf.clean.duplicates import copies, repeats
from c2c_hf.clean.label_noise import LabelNoiseModel
from c2c_hf.clean.off_topic import off_topic
from c2c_hf.clean.outliers import outliers
from c2c_hf.clean.typicality import typicality
from c2c_hf.clean.unlike_own import unlike_own
from c2c_hf.clean.verdicts import Reason, shared_pictures, to_verdicts, troubled_classes
from c2c_hf.core.examples import Examples, FitSettings, Verdicts
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.neighbours import equal_pairs, groups
from c2c_hf.stats.summary import NeedsClasses
from c2c_hf.stats.zero_shot import ZeroShotScorer

_ROUNDS = 2  # Tuned. Each round of outlier and label checks starts from truer class means than the last.
_DOUBTFUL = 0.3  # Tuned. A picture is dropped if the belief in its label is lower.
_CLEAR_WINNER = 0.9  # Tuned. The share of the evidence with which one class keeps a picture that several have.
_SIGNIFICANT = 1.92  # The gain in log-likelihood at which one more parameter passes a 5% likelihood-ratio test.
_AFFECTED = 0.1  # An update also redoes a class if the verdicts on this share of its pictures are in doubt.
_AFFECTED_SAMPLE = 100  # A resource bound: rows of each class from which that share is estimated.


def clean_auto(examples: Examples, tuning: FitSettings) -> Verdicts:
    return clean_matrix(FeatureMatrix(examples))


def clean_matrix(matrix: FeatureMatrix, new: np.ndarray | None = None) -> Verdicts:
    """An update says which rows are `new`. Its verdicts hold only for the classes that changed."""
    scorer = ZeroShotScorer.of(matrix)
    reasons = np.zeros(len(matrix), np.int8)

    def drop(which: np.ndarray, reason: Reason) -> None:
        reasons[which & (reasons == 0) & ~matrix.trusted & matrix.changed] = reason

    copied = _Copies.find(matrix) if new is None else _Copies.recall(matrix, new)
    drop(repeats(matrix, copied.group[: len(matrix)]), Reason.DUPLICATE)
    distinct = reasons == 0
    contested = distinct & copied.in_several_classes()

    drop(unlike_own(matrix, scorer, distinct), Reason.UNLIKE_OWN)
    known = np.zeros(matrix.classes, bool)
    if scorer:
        drop(off_topic(scorer, reasons == 0), Reason.OFF_TOPIC)
        known = scorer.known(reasons == 0, "on topic")
    name_checked = known | np.array([bool(scorer and suffix) for suffix in matrix.suffixes])

    sample = matrix.fitting_sample()
    beliefs = sample.astype(np.float32)  # A row outside it has no weight, and is judged in the last round alone.
    for number in range(_ROUNDS):
        judged = sample | (number == _ROUNDS - 1)
        drop(outliers(matrix, judged & (reasons == 0), beliefs, name_checked, f"outliers {number}"), Reason.OUTLIER)
        fitted_on = (reasons == 0) & (~contested | matrix.trusted)  # A contested copy must not be evidence for itself.
        weights = fitted_on * np.where(matrix.trusted, 1, beliefs)
        model = LabelNoiseModel.fit(matrix, weights, scorer, known, f"labels {number}")
        beliefs = model.beliefs(judged)

    reasons[_merely_unusual(model, reasons == Reason.OUTLIER)] = 0
    on_topic = reasons == 0

    if new is not None and len(affected := _affected_classes(model, copied, new)):
        raise NeedsClasses([matrix.names[label] for label in affected])
    drop(contested & ~copied.settle(model, distinct), Reason.SHARED)
    drop((beliefs < _DOUBTFUL) & _has_believed_pictures(matrix, beliefs, fitted_on), Reason.OTHER_CLASS)

    typical = typicality(matrix, (reasons == 0) * beliefs)
    scores = np.where(matrix.trusted, 1, np.where(on_topic | ~distinct, beliefs * typical, 0))
    warnings = [*shared_pictures(matrix, copied.group, copied.labels), *troubled_classes(matrix, reasons)]
    weights = np.where(matrix.trusted, 1, np.maximum(beliefs, _DOUBTFUL))
    copy_of = matrix.restore(matrix.order[copied.group[: len(matrix)]])
    return replace(to_verdicts(matrix, weights, reasons, scores, warnings), copy_of=copy_of)


def _merely_unusual(model: LabelNoiseModel, outlier: np.ndarray) -> np.ndarray:
    """The outliers that show their class after all, such as close-ups among whole animals.

    The model was fitted without them. It predicts the label of such a picture, and that of junk only by chance. So a
    label's likelihood is share * p[label] + (1 - share) / classes, where `share` of the outliers are right.
    """
    matrix = model.matrix
    sizes, outliers = (np.bincount(matrix.labels, rows, matrix.classes) for rows in (None, outlier))
    # A flood of one wrong thing is predicted all alike, so its pictures are not separate evidence.
    rows = np.flatnonzero(outlier & (2 * outliers < sizes)[matrix.labels])
    odds = np.zeros(len(matrix))  # p[label] over chance.
    for block in matrix.blocks(rows):
        odds[block] = matrix.classes * model.probabilities(block)[np.arange(len(block)), matrix.labels[block]]

    def likeliest_share() -> float:
        shares, counted = np.linspace(0, 0.95, 20), 1 / outliers[matrix.labels[rows]]  # Each class counts once.
        likelihoods = np.array([counted @ np.log(share * odds[rows] + 1 - share) for share in shares])
        return shares[likelihoods.argmax()] if likelihoods.max() > _SIGNIFICANT else 0.0

    share = float(matrix.statistics.shared("share of right outliers", likeliest_share))
    return share * odds > 1 - share


def _has_believed_pictures(matrix: FeatureMatrix, beliefs: np.ndarray, fitted_on: np.ndarray) -> np.ndarray:
    """For each row, whether its class has any. The label check never empties a class."""
    return np.bincount(matrix.labels, fitted_on & ((beliefs >= _DOUBTFUL) | matrix.trusted))[matrix.labels] > 0


def _affected_classes(model: LabelNoiseModel, copied: "_Copies", new: np.ndarray) -> np.ndarray:
    """The unchanged classes whose verdicts an update would leave outdated."""
    matrix, statistics, classes = model.matrix, model.matrix.statistics, model.matrix.classes
    # Many of their pictures were taken for a class that has gone.
    earlier = statistics.under(model.name)
    affected = (statistics.renumbered(earlier.before("source")) < 0) & (earlier.before("share") >= _AFFECTED)

    # Many are also in a class that has changed or gone.
    affected |= copied.entangled >= _AFFECTED * statistics.before("sizes")

    # Many are taken for a class that is mostly new, as the crabs among the lobsters are once "crab" is added.
    arrived = 2 * np.bincount(matrix.labels, new, classes) > np.bincount(matrix.labels, minlength=classes)
    if arrived.any():
        some, taken = matrix.sample(~matrix.changed & ~matrix.trusted, 0, least=_AFFECTED_SAMPLE), np.zeros(classes)
        for block in matrix.blocks(some):
            taken += np.bincount(matrix.labels[block], arrived[model.probabilities(block).argmax(axis=1)], classes)
        affected |= taken >= np.maximum(_AFFECTED * np.bincount(matrix.labels[some], minlength=classes), 2)
    return np.flatnonzero(affected & ~statistics.changed)


_KEY, _LABEL, _GROUP, _TRUSTED = range(4)  # The columns of the statistic "copies", which lists rows that have a copy.


@dataclass(frozen=True)
class _Copies:
    """Which rows show the same picture.

    The matrix's rows come first. In an update, they are followed by the rows of unchanged classes that had a copy in
    the earlier fit and were not read this time. Without those, a picture that two classes share would seem unique.
    """

    matrix: FeatureMatrix
    group: np.ndarray
    unread: np.ndarray  # Their lines of "copies".
    unread_claims: np.ndarray  # Their p[label].
    entangled: np.ndarray  # For each class, how many of its rows have a copy in a changed or removed class.

    @classmethod
    def find(cls, matrix: FeatureMatrix) -> Self:
        return cls(matrix, copies(matrix), np.zeros((0, 4), np.int64), np.zeros(0), np.zeros(matrix.classes))

    @classmethod
    def recall(cls, matrix: FeatureMatrix, new: np.ndarray) -> Self:
        """The earlier fit's groups. If web pictures have arrived, the changed classes are searched for more."""
        statistics, count = matrix.statistics, len(matrix)
        table = statistics.earlier["copies"].copy()
        labels = table[:, _LABEL] = statistics.renumbered(table[:, _LABEL])
        pairs = [equal_pairs(np.concatenate([matrix.keys, table[:, _KEY]])), count + equal_pairs(table[:, _GROUP])]
        if (new & ~matrix.trusted).any():
            rows = np.flatnonzero(matrix.changed)
            searched = FeatureMatrix(matrix.examples.take(matrix.order[rows]))
            rows = rows[searched.order]
            pairs.append(np.column_stack([rows, rows[copies(searched)]]))
        group = groups(count + len(table), np.vstack(pairs))

        read = np.isin(table[:, _KEY] ^ labels, matrix.keys ^ matrix.labels)
        unread = (labels >= 0) & ~statistics.changed[labels] & ~read
        touched = np.concatenate([group[:count][matrix.changed], group[count:][labels < 0]])
        group = np.concatenate([group[:count], group[count:][unread]])
        entangled = np.bincount(
            np.concatenate([matrix.labels, labels[unread]]), np.isin(group, touched), matrix.classes
        )
        return cls(matrix, group, table[unread], statistics.earlier["claims"][unread], entangled)

    @property
    def labels(self) -> np.ndarray:
        return np.concatenate([self.matrix.labels, self.unread[:, _LABEL]])

    def in_several_classes(self) -> np.ndarray:
        """For each row of the matrix."""
        classes = self.matrix.classes
        holders = np.bincount(np.unique(self.group * classes + self.labels) // classes)
        return holders[self.group[: len(self.matrix)]] > 1

    def settle(self, model: LabelNoiseModel, distinct: np.ndarray) -> np.ndarray:
        """The rows that win their picture: p[label] is nearly all of its sum over the copies, and none is trusted.

        Also records the copies for the next update.
        """
        matrix, group = self.matrix, self.group
        has_copy = np.bincount(group)[group] > 1
        claims = np.concatenate([np.zeros(len(matrix)), self.unread_claims])
        for block in matrix.blocks(np.flatnonzero(distinct & has_copy[: len(matrix)])):
            claims[block] = model.probabilities(block)[np.arange(len(block)), matrix.labels[block]]
        keys = np.concatenate([matrix.keys, self.unread[:, _KEY]])
        trusted = np.concatenate([matrix.trusted, self.unread[:, _TRUSTED]])
        table = np.column_stack([column[has_copy] for column in (keys, self.labels, group, trusted)])
        matrix.statistics.recorded.update(copies=table, claims=claims[has_copy])

        wins = (claims > _CLEAR_WINNER * np.bincount(group, claims)[group]) & (np.bincount(group, trusted)[group] == 0)
        return wins[: len(matrix)]
