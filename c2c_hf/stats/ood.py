"""The out-of-distribution detector behind "none of these". It is calibrated on the training pictures alone.

A picture is answered if it passes two tests. In each, a backbone that reads text can vouch for a picture in a style
that the web did not show. `x` is every backbone's features side by side, times `scale`, and `t` the unit embedding
that is aligned with text.

    related = max(unit(x) @ centres.T) >= least_cosine  or  max(t @ topics.T) >= least_topic
    matches = max(x @ weight.T + bias + t @ gains.T / 2) >= least_match  or  max(t @ gains.T) >= least_gain

The first turns away unrelated pictures. The second turns away siblings, such as a breed that was never learned: they
lie near every class, but lack what sets any one class apart from the others.
"""

from collections.abc import Mapping, Sequence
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

# Tuned. `least_cosine` is the usual cosine of a picture to its class's mean, to this power: the first with a backbone
# that reads text, whose features all share a direction, and the second without.
_POWERS = (3.0, 4.5)
_TIGHTEST = 0.92  # A higher usual cosine comes from near-copies, which say nothing of how far a class reaches.
_DESCRIBED = 0.5  # Tuned. The gain in logits over the blank prompt at which a name describes a picture.
_UNMATCHED = 0.015  # Tuned. The most that `least_match` may turn away of the kept pictures.
_MATCH = 0.4  # Tuned. The highest `least_match`, which leaves room for pictures unlike the web's.
_NAMED = 0.3  # Tuned. `least_gain`.
_LEAST_USUAL_GAIN = 2.0  # In logits. Dividing by less would make much of a name that hardly describes its class.
_PRIOR_PICTURES = 5  # A class's usual value is shrunk toward that of all classes, which counts as so many pictures.
_SAMPLE = 4000  # A resource bound: rows from which the thresholds are estimated.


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
    least_gain: float = _NAMED

    @classmethod
    def fit(cls, matrix: FeatureMatrix, weights: np.ndarray) -> Self:
        """The same for every head, as it reads features and not scores."""
        means, counts = class_means(matrix, weights, "kept")
        scorer = ZeroShotScorer.of(matrix)
        known = scorer.known(weights > 0, "kept") if scorer else np.zeros(matrix.classes, bool)
        topics = scorer.topics(known) if scorer else _absent()
        centres = unit(means[matrix.class_place])
        detector = cls(matrix.scale, centres, -1.0, topics, scorer.backbone if scorer else 0, _DESCRIBED)
        rows = matrix.sample((weights > 0) & (counts[matrix.labels] - weights > 1e-3), _SAMPLE, _PRIOR_PICTURES)
        if not len(rows):  # With one picture a class, nothing says how far a class reaches.
            return detector

        # Each picture is compared with the classes as they would be without it, as a new picture would be.
        x, labels, own = matrix.read(rows), matrix.labels[rows], (np.arange(len(rows)), matrix.labels[rows])
        cosines = (unit(x) * unit(counts[labels, None] * means[labels] - weights[rows, None] * x)).sum(axis=1)
        # The lower quartile of the classes, so that tight classes of studio photos do not set the bar for loose ones.
        usual = np.clip(np.quantile(_medians(cosines, labels), 0.25), 0, _TIGHTEST)
        detector = replace(detector, least_cosine=float(usual ** _POWERS[scorer is None]))
        if np.count_nonzero(counts) < 2:  # There is no other class to be set apart from.
            return detector

        gda = Gda.fit(matrix, weights, "kept")
        logits = gda.leave_one_out(x, labels, weights[rows])
        logits -= logits.mean(axis=1, keepdims=True)
        usual_logits = _usual(logits[own], labels, matrix.classes)
        # The floors are for classes that overlap, whose usual logit is about 0.
        usual_logits = np.maximum(usual_logits, max(0.3 * usual_logits.mean(), 0.1 * logits.std(), 1e-6))
        factors = (np.where(known, 0.5, 1) * (counts > 0) / usual_logits).astype(np.float32)
        weight, bias = (part - part.mean(axis=0) for part in gda.affine())
        matches, gains = logits * factors, _absent()
        if scorer and known.any():
            gains, aligned = (scorer.named - scorer.kind) * known[:, None], scorer.read(rows)
            usual_gains = _usual((aligned * gains[labels]).sum(axis=1), labels, matrix.classes)
            gains = (gains / np.maximum(usual_gains, _LEAST_USUAL_GAIN)[:, None]).astype(np.float32)
            matches += aligned @ gains.T / 2
        return replace(
            detector,
            weight=weight * factors[:, None],
            bias=(bias - weight @ gda.centre) * factors,
            gains=gains,
            least_match=min(float(np.quantile(matches.max(axis=1), _UNMATCHED, method="lower")), _MATCH),
        )

    def familiarity(self, features: Sequence[Features]) -> np.ndarray:
        """For each picture, the highest strictness at which it is answered."""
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


def _medians(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of each class that occurs in `labels`, which are sorted."""
    return np.array([np.median(part) for part in np.split(values, np.flatnonzero(np.diff(labels)) + 1)])


def _usual(values: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class's median, shrunk toward the mean of all the medians."""
    (present, sizes), medians = np.unique(labels, return_counts=True), _medians(values, labels)
    usual = np.full(classes, medians.mean())
    usual[present] += sizes / (sizes + _PRIOR_PICTURES) * (medians - medians.mean())
    return usual
