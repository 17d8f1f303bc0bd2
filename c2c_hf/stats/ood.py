"""The out-of-distribution detector behind "none of these". It is calibrated on the training pictures alone.

A picture is answered if it passes two tests. In each, a backbone that reads text can vouch for a picture in a style
that the web did not show. `x` is every backbone's features side by side, times `scale`, and `t` the unit embedding
that is aligned with text.

    related = max(unit(x) @ centres.T) >= least_cosine  or  max(t @ topics.T) >= least_topic
    matches = max(x @ weight.T + bias + t @ gains.T / 2) >= least_match  or  max(t @ gains.T) >= least_gain

The first turns away unrelated pictures. The second turns away siblings, such as a breed that was never learned: they
lie near every class, but lack what sets any one class apart from the others.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from c2c_hf.core.examples import Features
from c2c_hf.core.predictors import joined
from c2c_hf.core.vectors import unit
from c2c_hf.stats.gda import Gda, class_means
from c2c_hf.stats.matrix import FeatureMatrix, aligned_vectors
from c2c_hf.stats.zero_shot import ZeroShotScorer

STRICTNESS = 3  # The default, at which the thresholds are as fitted.
STRICTEST = 5
# What a level of strictness adds to `least_cosine` (as a share of its distance from 1), to `least_topic`, and to
# `least_match` and `least_gain`.
_COSINE_STEP, _TOPIC_STEP, _MATCH_STEP = 0.08, 0.75, 0.125

# Tuned. The least cosine to a class's mean is the usual one to a power. The first is for a class that text describes,
# since text then vouches for its odd pictures, and the second for other classes. The third holds if no backbone reads
# text: the features of such backbones have no common direction that lifts every cosine.
_POWERS = (2.2, 3.0, 4.5)
_TIGHTEST = 0.92  # A higher usual cosine comes from near-copies, which say nothing of how far a class reaches.
_DESCRIBED = 0.5  # Tuned. The gain in logits over the blank prompt at which a name describes a picture.
_UNMATCHED = 0.025  # Tuned. The most that `least_match` may turn away of the kept pictures.
_MATCH = 0.4  # Tuned. The highest `least_match`, which leaves room for pictures unlike the web's.
_NAMED = 0.2  # Tuned. `least_gain`.
_LEAST_USUAL_GAIN = 2.0  # In logits. A name that gains less on its class's usual picture hardly describes it.
_PRIOR_PICTURES = 5  # A class's usual value is shrunk toward that of all classes, which counts as so many pictures.
_SAMPLE = 4000  # A resource bound: rows from which the thresholds are estimated.
_BLOCK_ROWS = 512  # A resource bound: pictures that are scored against every class at once.


def _absent() -> np.ndarray:
    return np.zeros((0, 0), np.float32)


@dataclass(frozen=True)
class OodDetector:
    """A term whose array is empty is left out. Models of version 0.1 have only the first test."""

    scale: np.ndarray
    centres: np.ndarray
    least_cosine: float
    topics: np.ndarray
    text_backbone: int  # The backbone that `t` comes from.
    least_topic: float = 1.0
    # A class's GDA logit less the mean of all classes', and its name's gain over its suffix alone. Each is scaled to be
    # 1 for the class's usual picture. Where the name is known the logit is halved, so that the two are averaged.
    weight: np.ndarray = field(default_factory=_absent)
    bias: np.ndarray = field(default_factory=_absent)
    gains: np.ndarray = field(default_factory=_absent)
    least_match: float = 0.0
    least_gain: float = 0.0

    @classmethod
    def fit(cls, matrix: FeatureMatrix, weights: np.ndarray) -> Self:
        """The same for every head, as it reads features and not scores."""
        means, counts = class_means(matrix, weights, "kept")
        scorer = ZeroShotScorer.of(matrix)
        known = scorer.known(weights > 0, "kept") if scorer else np.zeros(matrix.classes, bool)
        topics = scorer.topics(known) if scorer else _absent()
        centres = unit(means[matrix.class_place])
        detector = cls(matrix.scale, centres, -1.0, topics, scorer.backbone if scorer else 0, _DESCRIBED)
        # Each picture is compared with the classes as they would be without it, as a new picture would be.
        rows = matrix.sample((weights > 0) & (counts[matrix.labels] - weights > 1e-3), _SAMPLE)
        if len(rows):  # With one picture a class, nothing says how far a class reaches.
            detector = detector._with_least_cosine(matrix, weights, rows, scorer)
            if np.count_nonzero(counts) > 1:
                detector = detector._with_matching(matrix, weights, rows, scorer if known.any() else None, known)
        return detector

    def _with_least_cosine(
        self, matrix: FeatureMatrix, weights: np.ndarray, rows: np.ndarray, scorer: ZeroShotScorer | None
    ) -> Self:
        (means, counts), labels = class_means(matrix, weights, "kept"), matrix.labels[rows]

        def cosines(block: np.ndarray) -> np.ndarray:
            x, own = matrix.read(block), matrix.labels[block]
            return (unit(x) * unit(counts[own, None] * means[own] - weights[block, None] * x)).sum(axis=1)

        # The lower quartile of the classes, so that tight classes of studio photos do not set the bar for loose ones.
        usual = np.clip(np.quantile(_medians(_in_blocks(matrix, rows, cosines), labels), 0.25), 0, _TIGHTEST)
        loose, described = _POWERS[1 if scorer else 2], np.zeros(matrix.classes, bool)
        if scorer and self.topics.size:
            gains = _in_blocks(matrix, rows, lambda block: (scorer.read(block) @ self.topics.T).max(axis=1))
            described[np.unique(labels)] = _medians(gains, labels) > _LEAST_USUAL_GAIN
        # There is one threshold, so a class gets a stricter one by a shorter centre.
        lengths = np.where(described, usual ** (loose - _POWERS[0]), 1).astype(np.float32)[matrix.class_place, None]
        return replace(self, centres=self.centres * lengths, least_cosine=float(usual**loose))

    def _with_matching(
        self,
        matrix: FeatureMatrix,
        weights: np.ndarray,
        rows: np.ndarray,
        scorer: ZeroShotScorer | None,
        known: np.ndarray,
    ) -> Self:
        gda, labels = Gda.fit(matrix, weights, "kept"), matrix.labels[rows]

        def logits(block: np.ndarray) -> np.ndarray:
            left_out = gda.leave_one_out(matrix.read(block), matrix.labels[block], weights[block])
            return left_out - left_out.mean(axis=1, keepdims=True)

        def own_logit_and_variance(block: np.ndarray) -> np.ndarray:
            each = logits(block)
            return np.column_stack([each[np.arange(len(block)), matrix.labels[block]], each.var(axis=1)])

        own_logits, variances = _in_blocks(matrix, rows, own_logit_and_variance).T
        usual = _usual(own_logits, labels, matrix.classes)
        # The floors are for classes that overlap, whose usual logit is about 0.
        usual = np.maximum(usual, max(0.3 * usual.mean(), 0.1 * variances.mean() ** 0.5, 1e-6))
        factors, gains = (np.where(known, 0.5, 1) * (gda.counts > 0) / usual).astype(np.float32), _absent()
        if scorer:
            names = (scorer.named - scorer.kind) * known[:, None]
            own = _in_blocks(matrix, rows, lambda block: (scorer.read(block) * names[matrix.labels[block]]).sum(axis=1))
            usual = np.maximum(_usual(own, labels, matrix.classes), _LEAST_USUAL_GAIN)
            gains = (names / usual[:, None]).astype(np.float32)

        def matches(block: np.ndarray) -> np.ndarray:
            return (logits(block) * factors + (scorer.read(block) @ gains.T / 2 if scorer else 0)).max(axis=1)

        rare = np.quantile(_in_blocks(matrix, rows[:: len(rows) // _SAMPLE or 1], matches), _UNMATCHED, method="lower")
        weight, bias = (part - part.mean(axis=0) for part in gda.affine())
        return replace(
            self,
            weight=weight * factors[:, None],
            bias=(bias - weight @ gda.centre) * factors,
            gains=gains,
            least_match=min(float(rare), _MATCH),
            least_gain=_NAMED,
        )

    def familiarity(self, features: Sequence[Features]) -> np.ndarray:
        """For each picture, the highest strictness at which it is answered."""
        rows = np.arange(len(features[0].vectors))
        blocks = np.array_split(rows, len(rows) // _BLOCK_ROWS + 1)
        return np.concatenate([self._familiarity([part.take(block) for part in features]) for block in blocks])

    def _familiarity(self, features: Sequence[Features]) -> np.ndarray:
        x, t = joined(features) * self.scale, unit(aligned_vectors(features[self.text_backbone]))

        def levels(values: np.ndarray, least: float, step: float) -> np.ndarray:
            return (values.max(axis=1) - least) / step

        related = levels(unit(x) @ self.centres.T, self.least_cosine, _COSINE_STEP * max(1 - self.least_cosine, 1e-6))
        if self.topics.size:
            related = np.maximum(related, levels(t @ self.topics.T, self.least_topic, _TOPIC_STEP))
        if not self.weight.size:
            return STRICTNESS + related
        gains = t @ self.gains.T if self.gains.size else np.zeros((len(x), 1), np.float32)
        matches = levels(x @ self.weight.T + self.bias + gains / 2, self.least_match, _MATCH_STEP)
        if self.gains.size:
            matches = np.maximum(matches, levels(gains, self.least_gain, _MATCH_STEP))
        return STRICTNESS + np.minimum(related, matches)

    def is_unknown(self, features: Sequence[Features]) -> np.ndarray:
        """At the default strictness."""
        return self.familiarity(features) < STRICTNESS

    def arrays(self) -> dict[str, np.ndarray]:
        """For safetensors."""
        arrays = {name: np.ascontiguousarray(value) for name, value in vars(self).items()}
        arrays["reader"] = arrays.pop("text_backbone")  # Its name in saved models.
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        later = {name: arrays[name] for name in ("weight", "bias", "gains") if name in arrays}
        later |= {name: arrays[name].item() for name in ("least_topic", "least_match", "least_gain") if name in arrays}
        least, backbone = arrays["least_cosine"].item(), arrays["reader"].item()
        return replace(cls(arrays["scale"], arrays["centres"], least, arrays["topics"], backbone), **later)  # type: ignore[arg-type]


def _in_blocks(matrix: FeatureMatrix, rows: np.ndarray, values: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return np.concatenate([values(block) for block in matrix.blocks(rows)])


def _medians(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of each class that occurs in `labels`, which are sorted."""
    return np.array([np.median(part) for part in np.split(values, np.flatnonzero(np.diff(labels)) + 1)])


def _usual(values: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class's median, shrunk toward the mean of all the medians."""
    (present, sizes), medians = np.unique(labels, return_counts=True), _medians(values, labels)
    usual = np.full(classes, medians.mean())
    usual[present] += sizes / (sizes + _PRIOR_PICTURES) * (medians - medians.mean())
    return usual
