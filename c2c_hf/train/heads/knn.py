"""K nearest neighbours by cosine. The paper uses one."""

import numpy as np

from c2c_hf.core.examples import Examples
from c2c_hf.core.predictors import Neighbours, joined
from c2c_hf.core.tuning import Tuning
from c2c_hf.core.vectors import unit


def fit_knn(examples: Examples, weights: np.ndarray, tuning: Tuning) -> Neighbours:
    kept = weights > 0
    vectors = unit(joined(examples.features)[kept])
    return Neighbours(vectors, examples.labels[kept], weights[kept].astype(np.float32), len(examples.names), tuning.k)
