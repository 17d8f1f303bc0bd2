"""The baseline that needs no pictures: each class is the embedding of its name."""

import numpy as np

from c2c_hf.core.errors import C2CError
from c2c_hf.core.examples import Examples
from c2c_hf.core.predictors import Layers, joined
from c2c_hf.core.prompts import class_vectors
from c2c_hf.core.tuning import Tuning


def fit_zero_shot(examples: Examples, weights: np.ndarray, tuning: Tuning) -> Layers:
    if not any(features.text for features in examples.features):
        raise C2CError("The zero-shot head needs a backbone that reads text, such as the default one.")
    blocks = []
    for features in examples.features:
        x = joined([features], aligned=True)
        if features.text:
            names = class_vectors(features.text, examples.names, examples.suffixes)
            blocks.append(names * features.text.scale / np.linalg.norm(x[:256], axis=1).mean())
        else:
            blocks.append(np.zeros((len(examples.names), x.shape[1])))
    aligned = any(features.aligned is not None for features in examples.features)
    return Layers([(np.hstack(blocks).astype(np.float32), np.zeros(len(examples.names), np.float32))], aligned)
