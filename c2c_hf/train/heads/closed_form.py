"""Heads that need no training loop: nearest class mean, k nearest neighbours and zero-shot."""

from dataclasses import dataclass

import numpy as np

from c2c_hf.core.examples import Examples, FitSettings
from c2c_hf.core.messages import C2CError
from c2c_hf.core.options import Option, whole
from c2c_hf.core.predictors import Layers, Neighbours, joined
from c2c_hf.core.vectors import unit
from c2c_hf.stats.matrix import aligned_vectors
from c2c_hf.stats.zero_shot import class_vectors
from c2c_hf.train.selectors import COSINE_SCALE


def fit_ncm(examples: Examples, weights: np.ndarray, tuning: FitSettings) -> Layers:
    x = joined(examples.features)
    lengths = np.maximum(np.linalg.norm(x, axis=1), 1e-12)
    classes = (examples.labels == label for label in range(len(examples.names)))
    means = np.stack([(weights[rows] / lengths[rows]) @ x[rows] for rows in classes])
    # A picture's own length changes no ranking, so the usual length stands in for it and the head is affine.
    weight = unit(means) * np.float32(COSINE_SCALE / lengths[weights > 0].mean())
    return Layers([(weight, np.zeros(len(weight), np.float32))])


@dataclass(kw_only=True)
class KnnSettings(FitSettings):
    k: Option[int, int] = Option(1, whole())  # Neighbours that vote.


def fit_knn(examples: Examples, weights: np.ndarray, tuning: KnnSettings) -> Neighbours:
    kept = weights > 0
    vectors = unit(joined(examples.features)[kept])
    return Neighbours(vectors, examples.labels[kept], weights[kept].astype(np.float32), len(examples.names), tuning.k)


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
