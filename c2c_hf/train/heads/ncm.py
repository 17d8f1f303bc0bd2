"""Nearest class mean, by cosine."""

import numpy as np

from c2c_hf.core.examples import Examples, FitSettings
from c2c_hf.core.predictors import Layers, joined
from c2c_hf.core.vectors import unit
from c2c_hf.train.formulas import COSINE_SCALE


def fit_ncm(examples: Examples, weights: np.ndarray, tuning: FitSettings) -> Layers:
    x = joined(examples.features)
    lengths = np.maximum(np.linalg.norm(x, axis=1), 1e-12)
    classes = (examples.labels == label for label in range(len(examples.names)))
    means = np.stack([(weights[rows] / lengths[rows]) @ x[rows] for rows in classes])
    # A picture's own length changes no ranking, so the usual length stands in for it and the head is affine.
    weight = unit(means) * np.float32(COSINE_SCALE / lengths[weights > 0].mean())
    return Layers([(weight, np.zeros(len(weight), np.float32))])
