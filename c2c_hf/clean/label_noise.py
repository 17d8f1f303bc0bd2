"""The label check: what the other pictures, and the class names, take a picture for.

A picture's true class follows `LabelNoiseModel.probabilities`. Its label is that class, unless the search went wrong:
at random, or by habit, as when "lobster" keeps returning crabs. How often, and the say of pictures and of names, are
whatever makes the given labels likeliest. On clean data few come out wrong, and hard pictures keep their weight.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from c2c_hf.core.vectors import softmax
from c2c_hf.stats.gda import Gda
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer

_BY_PICTURES = (0.05, 0.1, 0.025, 0.2, 0.4, 1.0)  # A tie goes to the first.
_BY_NAME = (0.5, 1.0, 0.0)
_AT_RANDOM = (0.02, 0.05, 0.1, 0.2, 0.35)
_HABIT_COST = 1.0  # In log-likelihood, for each class that is found to have one.
_SAMPLE = 2400


@dataclass(frozen=True)
class TopTwo:
    """For each row, the probability of its label, and the likeliest other class with its probability."""

    labels: np.ndarray
    own: np.ndarray
    rival: np.ndarray
    rivals: np.ndarray
    classes: int

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray) -> "TopTwo":
        at = np.arange(len(labels))
        own, probabilities[at, labels] = probabilities[at, labels], 0
        rival = probabilities.argmax(axis=1)
        return cls(labels, own, rival, probabilities[at, rival], probabilities.shape[1])

    def class_conditional_noise(self, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each label, the other class that its pictures most often show, and their share."""
        lost = counted & (self.rivals > self.own)
        pairs, counts = np.unique(self.labels[lost] * self.classes + self.rival[lost], return_counts=True)
        source, share = np.arange(self.classes), np.zeros(self.classes)
        for pair, count in sorted(zip(pairs.tolist(), counts.tolist(), strict=True), key=lambda item: item[1]):
            source[pair // self.classes], share[pair // self.classes] = pair % self.classes, count - 1  # Once is luck.
        return source, np.minimum(share / np.maximum(np.bincount(self.labels, counted, self.classes), 1), 0.45)

    def chances(self, at_random: float, source: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the chance of getting its label rightly, and wrongly."""
        stays = 1 - np.minimum(np.bincount(source, share, self.classes), 0.5)
        by_habit = (self.rival == source[self.labels]) * self.rivals * share[self.labels]
        return (1 - at_random) * stays[self.labels] * self.own, (1 - at_random) * by_habit + at_random / self.classes


@dataclass(frozen=True)
class LabelNoiseModel:
    matrix: FeatureMatrix
    weights: np.ndarray
    gda: Gda
    scorer: ZeroShotScorer | None
    names: np.ndarray | None  # Zero for a name that is not known.
    by_pictures: float = 1.0
    by_name: float = 1.0
    at_random: float = 0.0
    class_conditional: bool = False

    @classmethod
    def fit(
        cls, matrix: FeatureMatrix, weights: np.ndarray, scorer: ZeroShotScorer | None, known: np.ndarray
    ) -> "LabelNoiseModel":
        """Rows of weight 0 are judged, but have no say."""
        names = (scorer.named - scorer.kind) * known[:, None] if scorer and known.any() else None
        model = cls(matrix, weights, Gda.fit(matrix, weights), scorer, names)
        some = matrix.sample(weights > 0, _SAMPLE, least=24)[:_SAMPLE]
        from_pictures, from_names = model._evidence(some)

        trials = []
        for by_pictures, by_name in itertools.product(_BY_PICTURES, (0.0,) if names is None else _BY_NAME):
            top = TopTwo.of(softmax(by_pictures * from_pictures + by_name * from_names), matrix.labels[some])
            source, share = top.class_conditional_noise(np.ones(len(some), bool))
            for class_conditional, at_random in itertools.product((False, True), _AT_RANDOM):
                likelihood = np.log(np.add(*top.chances(at_random, source, class_conditional * share))).sum()
                likelihood -= class_conditional * _HABIT_COST * np.count_nonzero(share)
                trials.append((likelihood, by_pictures, by_name, at_random, class_conditional))
        _, by_pictures, by_name, at_random, class_conditional = max(trials, key=lambda trial: trial[0])
        return replace(
            model, by_pictures=by_pictures, by_name=by_name, at_random=at_random, class_conditional=class_conditional
        )

    def probabilities(self, chosen: np.ndarray) -> np.ndarray:
        from_pictures, from_names = self._evidence(chosen)
        return softmax(self.by_pictures * from_pictures + self.by_name * from_names)

    def judge(self) -> tuple[np.ndarray, np.ndarray]:
        """For every row, the chance that its label is right, and how plainly the picture shows that class."""
        matrix = self.matrix
        parts = [TopTwo.of(self.probabilities(block), matrix.labels[block]) for block in matrix.blocks(matrix.all)]
        own, rival, rivals = map(np.concatenate, zip(*((v.own, v.rival, v.rivals) for v in parts), strict=True))
        top = TopTwo(matrix.labels, own, rival, rivals, matrix.classes)
        source, share = top.class_conditional_noise(self.weights > 0)
        right, wrong = top.chances(self.at_random, source, self.class_conditional * share)
        alone = (self.weights > 0) & (np.bincount(matrix.labels, self.weights > 0)[matrix.labels] == 1)
        # A class's only picture has nothing to be compared with. The floor keeps a doubted row among the counted.
        return np.where(alone, 1, np.maximum(right / (right + wrong), 1e-4)), np.where(alone, 1, own)

    def _evidence(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        matrix = self.matrix
        from_pictures = self.gda.leave_one_out(matrix.read(chosen), matrix.labels[chosen], self.weights[chosen])
        if self.scorer is None or self.names is None:
            return from_pictures, 0.0
        return from_pictures, self.scorer.read(chosen) @ self.names.T
