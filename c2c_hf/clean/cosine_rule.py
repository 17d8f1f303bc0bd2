"""The cleaning rule of "From Categories to Classifiers" (arXiv 2311.11293)."""

import numpy as np

from c2c_hf.core.examples import Examples, Verdicts
from c2c_hf.core.gaussian import unit
from c2c_hf.core.tuning import Tuning


def clean_c2c(examples: Examples, tuning: Tuning) -> Verdicts:
    x = unit((examples.cleaning_features or examples.features[0]).vectors)
    reasons, scores = np.full(len(x), "", object), np.ones(len(x), np.float32)
    for label in range(len(examples.names)):
        rows = np.flatnonzero(examples.labels == label)
        cosines = x[rows] @ x[rows].T
        scores[rows] = 1 - (cosines < 0.2).sum(1) / max(len(rows), 1)
        reasons[rows[scores[rows] <= 0.5]] = "outlier"
        reasons[rows[np.tril(cosines > 0.99, -1).any(1)]] = "duplicate"
    reasons[examples.trusted] = ""
    return Verdicts((reasons == "").astype(np.float32), reasons.tolist(), scores)
