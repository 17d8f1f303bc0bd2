"""The out-of-distribution detector behind "none of these". It is calibrated on the training pictures alone.

A picture is in distribution if its cosine to some class mean is about as high as that of the training pictures; or,
with a backbone that reads text, if a class name or a suffix describes it. The first test works for names that the
backbone does not know, and the second for pictures unlike the web's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from c2c_hf.core.examples import Features
from c2c_hf.core.predictors import joined
from c2c_hf.core.vectors import MAD_TO_SIGMA, unit
from c2c_hf.stats.gda import class_means
from c2c_hf.stats.matrix import FeatureMatrix, aligned_vectors
from c2c_hf.stats.zero_shot import ZeroShotScorer

_ANSWERED = 0.98  # Tuned. The share of the kept pictures that pass the cosine threshold.
_DEVIATIONS = (6, 4)  # Tuned. That threshold stays between so many standard deviations below the median cosine.
_DESCRIBED = 1.0  # Tuned. The gain in logits over the blank prompt at which a name describes a picture.
_SAMPLE = 4000  # A resource bound: rows from which the threshold is estimated.


@dataclass(frozen=True)
class OodDetector:
    scale: np.ndarray
    centres: np.ndarray
    least_cosine: float
    topics: np.ndarray  # Empty without text.
    text_backbone: int  # The backbone that `topics` belong to.

    @classmethod
    def fit(cls, matrix: FeatureMatrix, weights: np.ndarray) -> Self:
        """The same for every head, as it reads features and not scores."""
        means, counts = class_means(matrix, weights, "kept")
        least = matrix.statistics.shared("least cosine", lambda: _least_cosine(matrix, weights, means, counts))
        scorer = ZeroShotScorer.of(matrix)
        topics = scorer.topics(scorer.known(weights > 0, "kept")) if scorer else np.zeros((0, 0), np.float32)
        return cls(
            matrix.scale, unit(means[matrix.class_place]), float(least), topics, scorer.backbone if scorer else 0
        )

    def is_unknown(self, features: Sequence[Features]) -> np.ndarray:
        unknown = (unit(joined(features) * self.scale) @ self.centres.T).max(axis=1) < self.least_cosine
        if len(self.topics):
            unknown &= (unit(aligned_vectors(features[self.text_backbone])) @ self.topics.T).max(axis=1) < _DESCRIBED
        return unknown

    def arrays(self) -> dict[str, np.ndarray]:
        """For safetensors."""
        arrays = {name: np.ascontiguousarray(value) for name, value in vars(self).items()}
        arrays["reader"] = arrays.pop("text_backbone")  # Its name in saved models.
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        least, backbone = arrays["least_cosine"].item(), arrays["reader"].item()
        return cls(arrays["scale"], arrays["centres"], least, arrays["topics"], backbone)


def _least_cosine(matrix: FeatureMatrix, weights: np.ndarray, means: np.ndarray, counts: np.ndarray) -> float:
    some = matrix.sample((weights > 0) & (counts[matrix.labels] - weights > 1e-3), _SAMPLE)
    if not len(some):  # With one picture a class, nothing says how far a class reaches.
        return -1.0
    # Each picture is compared with its class's mean without it, as a new picture would be.
    x, labels = matrix.read(some), matrix.labels[some]
    cosines = (unit(x) * unit(counts[labels, None] * means[labels] - weights[some, None] * x)).sum(axis=1)
    rare, median, high = np.quantile(cosines, [1 - _ANSWERED, 0.5, 0.75])
    # The deviation is estimated from the upper half, which junk that cleaning missed does not reach.
    return float(np.clip(rare, *(median - deviations * MAD_TO_SIGMA * (high - median) for deviations in _DEVIATIONS)))
