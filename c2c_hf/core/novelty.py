"""The "none of these" answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from c2c_hf.core.examples import Examples, Features
from c2c_hf.core.gaussian import unit
from c2c_hf.core.predictors import joined


@dataclass(frozen=True)
class Novelty:
    centres: np.ndarray
    threshold: float

    @classmethod
    def fit(cls, examples: Examples, weights: np.ndarray, head: object) -> "Novelty":
        x = unit(joined(examples.features))
        centres = unit((examples.labels == np.arange(len(examples.names))[:, None]) * weights @ x)
        return cls(centres, float(np.quantile((x[weights > 0] @ centres.T).max(1), 0.02)))

    def is_unknown(self, features: Sequence[Features]) -> np.ndarray:
        return (unit(joined(features)) @ self.centres.T).max(1) < self.threshold

    def arrays(self) -> dict[str, np.ndarray]:
        """For safetensors."""
        return {"centres": self.centres, "threshold": np.array([self.threshold], np.float32)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Novelty":
        return cls(arrays["centres"], float(arrays["threshold"][0]))
