"""The cleaning rule of "From Categories to Classifiers" (Prabhu et al., arXiv 2311.11293).

Within a class, a picture is a duplicate above one cosine to another, and an outlier below another cosine to at least
half of the rest. The paper's thresholds are for DINOv2 ViT-g.
"""

from dataclasses import dataclass, replace

import numpy as np

from c2c_hf.clean.duplicates import repeats
from c2c_hf.clean.verdicts import Reason, to_verdicts, troubled_classes
from c2c_hf.core.examples import Examples, FitSettings, Verdicts
from c2c_hf.core.options import Option, number
from c2c_hf.core.vectors import knn, unit
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.neighbours import groups

_COMPARED = 2048  # In a larger class, "half of the rest" is estimated from this many.
_NEIGHBOURS = 4
_cosine = number("between -1 and 1", lambda cosine: -1 <= cosine <= 1)


@dataclass(kw_only=True)
class CosineRuleSettings(FitSettings):
    duplicate_cosine: Option[float, float] = Option(0.99, _cosine)
    outlier_cosine: Option[float, float] = Option(0.2, _cosine)


def clean_c2c(examples: Examples, tuning: CosineRuleSettings) -> Verdicts:
    """A row's score is the share of its class that it is similar to."""
    matrix = FeatureMatrix(replace(examples, features=[examples.cleaning_features or examples.features[0]]))
    group, scores = matrix.all.copy(), np.ones(len(matrix), np.float32)
    for label in range(matrix.classes):
        if len(members := matrix.of_class(label)) < 2:
            continue
        x = unit(matrix.read(members))
        cosines, found = knn(x, x, _NEIGHBOURS)
        close = cosines > tuning.duplicate_cosine
        group[members] = members[groups(len(x), np.column_stack([np.nonzero(close)[0], found[close]]))]

        for block in matrix.blocks(np.arange(len(x))):
            similar = x[block] @ x[:_COMPARED].T >= tuning.outlier_cosine
            itself = block < _COMPARED
            scores[members[block]] = (similar.sum(axis=1) - itself) / (similar.shape[1] - itself)

    scores = np.where(matrix.trusted, 1, scores.clip(0))
    reasons = np.where(repeats(matrix, group), Reason.DUPLICATE, np.where(scores <= 0.5, Reason.OUTLIER, 0))
    return to_verdicts(matrix, np.ones(len(matrix)), reasons, scores, troubled_classes(matrix, reasons))
