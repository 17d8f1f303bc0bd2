"""The baseline that needs no pictures: each class is the embedding of its name."""

import numpy as np

from c2c_hf.core.examples import Examples, FitSettings
from c2c_hf.core.messages import C2CError
from c2c_hf.core.predictors import Layers
from c2c_hf.stats.prompts import class_vectors
from c2c_hf.stats.rows import aligned_vectors


def fit_zero_shot(examples: Examples, weights: np.ndarray, tuning: FitSettings) -> Layers:
    """Several backbones that read text are averaged; the others are ignored."""
    readers = sum(features.text is not None for features in examples.features)
    if not readers:
        raise C2CError("The zero-shot head needs a backbone that reads text, such as the default one.")
    blocks = []
    for features in examples.features:
        x = aligned_vectors(features)
        if features.text:
            # An affine head cannot normalise. SigLIP's vectors have one length; CLIP's differ, which moves no label.
            length = np.linalg.norm(x[:: max(1, len(x) // 4096)].astype(np.float32), axis=1).mean()
            blocks.append(class_vectors(features.text, examples.names, examples.suffixes) / (length * readers))
        else:
            blocks.append(np.zeros((len(examples.names), x.shape[1]), np.float32))
    aligned = any(features.aligned is not None for features in examples.features)
    return Layers([(np.hstack(blocks), np.zeros(len(examples.names), np.float32))], aligned)
