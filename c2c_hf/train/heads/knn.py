"""K nearest neighbours by cosine. The paper uses one."""

from dataclasses import dataclass

import numpy as np

from c2c_hf.core.examples import Examples, FitSettings
from c2c_hf.core.options import Option, whole
from c2c_hf.core.predictors import Neighbours, joined
from c2c_hf.core.vectors import unit


@dataclass(kw_only=True)
class KnnSettings(FitSettings):
    k: Option[int, int] = Option(1, whole())  # Neighbours that vote.


def fit_knn(examples: Examples, weights: np.ndarray, tuning: KnnSettings) -> Neighbours:
    kept = weights > 0
    vectors = unit(joined(examples.features)[kept])
    return Neighbours(vectors, examples.labels[kept], weights[kept].astype(np.float32), len(examples.names), tuning.k)
