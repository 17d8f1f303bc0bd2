"""The default head: Gaussian discriminant analysis with a text prior."""

import numpy as np

from c2c_hf.core.examples import Examples
from c2c_hf.core.gaussian import discriminant
from c2c_hf.core.predictors import Layers, joined
from c2c_hf.core.tuning import Tuning
from c2c_hf.train.heads.zero_shot import fit_zero_shot


def fit_gda(examples: Examples, weights: np.ndarray, tuning: Tuning) -> Layers:
    weight, bias = discriminant(joined(examples.features), examples.labels, weights, len(examples.names))
    weight, bias = weight / 10, bias / 10
    if any(f.text for f in examples.features) and all(f.aligned is None for f in examples.features):
        weight = weight + fit_zero_shot(examples, weights, tuning).layers[0][0]
    return Layers([(weight, bias)])
