"""The "none of these" answer, calibrated on the training pictures alone.

A picture gets an answer if it points the way that some class does, about as well as that class's own pictures do; or,
with a backbone that reads text, if a class name or a suffix describes it. The second holds up on pictures unlike the
web's, and the first on names that the backbone does not know.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from c2c_hf.core.examples import Examples, Features
from c2c_hf.core.predictors import joined
from c2c_hf.core.vectors import unit
from c2c_hf.stats.gda import class_means
from c2c_hf.stats.matrix import FeatureMatrix, aligned_vectors
from c2c_hf.stats.zero_shot import ZeroShotScorer

_DEVIATIONS = (6, 4)
_ANSWERED = 0.98  # Of the kept pictures.
_DESCRIBED = 1.0  # The least gain in logits over the blank prompt.


@dataclass(frozen=True)
class OodDetector:
    scale: np.ndarray
    centres: np.ndarray
    least_cosine: float
    topics: np.ndarray  # Empty without text.
    text_backbone: int  # The backbone that `topics` belong to.

    @classmethod
    def fit(cls, examples: Examples, weights: np.ndarray) -> "OodDetector":
        """The same for every head, as it reads features and not scores."""
        matrix = FeatureMatrix(examples)
        weights = weights[matrix.order].astype(np.float32)
        means, counts = class_means(matrix, weights)

        # Each picture is measured against its class's mean without it, as a new picture would be.
        some = matrix.sample((weights > 0) & (counts[matrix.labels] - weights > 1e-3), 4000)
        x, labels = matrix.read(some), matrix.labels[some]
        cosines = (unit(x) * unit(counts[labels, None] * means[labels] - weights[some, None] * x)).sum(axis=1)
        least = -1.0  # With one picture a class, nothing says how far a class reaches.
        if len(some):
            rare, median, high = np.quantile(cosines, [1 - _ANSWERED, 0.5, 0.75])
            # The bounds come from the upper half, which neither few pictures nor leftover junk distorts.
            least = float(np.clip(rare, *(median - deviations * 1.48 * (high - median) for deviations in _DEVIATIONS)))

        scorer = ZeroShotScorer.of(matrix)
        topics = scorer.topics(scorer.known(weights > 0)) if scorer else np.zeros((0, 0), np.float32)
        return cls(matrix.scale, unit(means[matrix.class_place]), least, topics, scorer.backbone if scorer else 0)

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
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "OodDetector":
        least, backbone = arrays["least_cosine"].item(), arrays["reader"].item()
        return cls(arrays["scale"], arrays["centres"], least, arrays["topics"], backbone)
