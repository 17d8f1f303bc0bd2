"""The label-noise model: how likely each label is to be right, given the other pictures and the class names.

A picture's true class has the probabilities

    p = softmax(by_pictures * leave-one-out GDA log-likelihoods + by_name * zero-shot gains)

Its label is that class, unless the search went wrong. It can go wrong uniformly, with the rate u among M classes. It
can also be class-conditional: a share s of the results for one label show one other class, the label's source, as when
"lobster" keeps returning crabs. So a label y arises

    rightly:  (1 - u) * p[y] * (1 - the shares of the labels whose source is y)
    wrongly:  (1 - u) * p[source of y] * s[y] + u / M

and the belief in it is rightly / (rightly + wrongly). The parameters are those that make the given labels likeliest.
On clean data the noise comes out small, so pictures that are merely hard keep their weight.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from c2c_hf.core.vectors import softmax
from c2c_hf.stats.gda import Gda
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer

# The grid that is searched, in steps of about two. A tie goes to the first value.
_BY_PICTURES = (0.05, 0.1, 0.025, 0.2, 0.4, 1.0)
_BY_NAME = (0.5, 1.0, 0.0)
_UNIFORM_RATES = (0.02, 0.05, 0.1, 0.2, 0.35)
_PARAMETER_COST = 1.0  # Akaike's criterion: each class with a source costs one unit of log-likelihood.
_LARGEST_SHARE = 0.45  # Below a half, or a label and its source could not be told apart.
_SAMPLE = 2400  # A resource bound: rows on which the grid is searched.


@dataclass(frozen=True)
class TopTwo:
    """For each row, the probability of its label, and the likeliest other class with its probability."""

    labels: np.ndarray
    of_label: np.ndarray
    rival: np.ndarray
    of_rival: np.ndarray
    classes: int

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray) -> Self:
        at = np.arange(len(labels))
        of_label, probabilities[at, labels] = probabilities[at, labels], 0
        rival = probabilities.argmax(axis=1)
        return cls(labels, of_label, rival, probabilities[at, rival], probabilities.shape[1])

    def class_conditional_noise(self, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each label, its source (the other class that its pictures most often show) and their share."""
        lost = counted & (self.of_rival > self.of_label)
        pairs, counts = np.unique(self.labels[lost] * self.classes + self.rival[lost], return_counts=True)
        source, share = np.arange(self.classes), np.zeros(self.classes)
        for pair, count in sorted(zip(pairs.tolist(), counts.tolist(), strict=True), key=lambda item: item[1]):
            # One picture is not counted, since uniform noise also makes single pairs.
            source[pair // self.classes], share[pair // self.classes] = pair % self.classes, count - 1
        sizes = np.maximum(np.bincount(self.labels, counted, self.classes), 1)
        return source, np.minimum(share / sizes, _LARGEST_SHARE)

    def chances(self, uniform: float, source: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the chance of getting its label rightly, and wrongly. The source counts if it is the rival."""
        stays = 1 - np.minimum(np.bincount(source, share, self.classes), 0.5)
        rightly = (1 - uniform) * stays[self.labels] * self.of_label
        from_source = (self.rival == source[self.labels]) * self.of_rival * share[self.labels]
        return rightly, (1 - uniform) * from_source + uniform / self.classes


@dataclass(frozen=True)
class LabelNoiseModel:
    matrix: FeatureMatrix
    weights: np.ndarray
    name: str  # Of its statistics.
    gda: Gda
    scorer: ZeroShotScorer | None
    gains: np.ndarray | None  # Rows that give each name's zero-shot gain; zero for a name that is not known.
    by_pictures: float = 1.0
    by_name: float = 1.0
    uniform: float = 0.0
    class_conditional: bool = False

    @classmethod
    def fit(
        cls, matrix: FeatureMatrix, weights: np.ndarray, scorer: ZeroShotScorer | None, known: np.ndarray, name: str
    ) -> Self:
        """Rows of weight 0 are judged, but not fitted on."""
        gains = (scorer.named - scorer.kind) * known[:, None] if scorer and known.any() else None
        model = cls(matrix, weights, name, Gda.fit(matrix, weights, name=name), scorer, gains)
        pictures, names, uniform, conditional = matrix.statistics.under(name).shared("noise", model._likeliest).tolist()
        return replace(model, by_pictures=pictures, by_name=names, uniform=uniform, class_conditional=bool(conditional))

    def probabilities(self, chosen: np.ndarray) -> np.ndarray:
        from_pictures, from_names = self._evidence(chosen)
        from_pictures *= self.by_pictures
        from_pictures += self.by_name * from_names
        return softmax(from_pictures)

    def beliefs(self, judged: np.ndarray) -> np.ndarray:
        """The belief in the label of each row that is `judged`, else 0. It is 1 in a class that an update leaves."""
        matrix, statistics, rows = self.matrix, self.matrix.statistics.under(self.name), self.matrix.changed
        columns = np.zeros(len(matrix)), np.zeros(len(matrix), int), np.zeros(len(matrix))
        for block in matrix.blocks(np.flatnonzero(rows & judged)):
            part = TopTwo.of(self.probabilities(block), matrix.labels[block])
            columns[0][block], columns[1][block], columns[2][block] = part.of_label, part.rival, part.of_rival
        top = TopTwo(matrix.labels, *columns, matrix.classes)

        noise = top.class_conditional_noise(self.weights > 0)
        source = statistics.per_class("source", lambda: noise[0], labels=True)
        share = statistics.per_class("share", lambda: noise[1]) * (source >= 0)  # A removed class is no source.
        rightly, wrongly = top.chances(self.uniform, source.clip(0), self.class_conditional * share)
        # A class's only picture has nothing to be compared with.
        alone = (self.weights > 0) & (np.bincount(matrix.labels, self.weights > 0)[matrix.labels] == 1)
        beliefs = np.maximum(rightly / (rightly + wrongly), 1e-4)  # Above 0, so that the next round counts the row.
        return np.where(alone | ~rows, 1, beliefs) * judged

    def _likeliest(self) -> list[float]:
        """`by_pictures`, `by_name`, `uniform` and `class_conditional`, by maximum likelihood on a sample."""
        some = self.matrix.sample(self.weights > 0, _SAMPLE, least=24)[:_SAMPLE]
        from_pictures, from_names = self._evidence(some)
        trials = []
        for by_pictures, by_name in itertools.product(_BY_PICTURES, (0.0,) if self.gains is None else _BY_NAME):
            top = TopTwo.of(softmax(by_pictures * from_pictures + by_name * from_names), self.matrix.labels[some])
            source, share = top.class_conditional_noise(np.ones(len(some), bool))
            for conditional, uniform in itertools.product((False, True), _UNIFORM_RATES):
                likelihood = np.log(np.add(*top.chances(uniform, source, conditional * share))).sum()
                likelihood -= conditional * _PARAMETER_COST * np.count_nonzero(share)
                trials.append((likelihood, [by_pictures, by_name, uniform, conditional]))
        return max(trials, key=lambda trial: trial[0])[1]

    def _evidence(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        matrix = self.matrix
        from_pictures = self.gda.leave_one_out(matrix.read(chosen), matrix.labels[chosen], self.weights[chosen])
        if self.scorer is None or self.gains is None:
            return from_pictures, 0.0
        return from_pictures, self.scorer.read(chosen) @ self.gains.T
