"""How typical of its class a picture is, which puts the odd ones first in a review.

The belief in a label only compares classes. Where they are far apart, a tiger among Bengal cats is as surely no
Persian as the cats are, so every kept picture has the same belief.
"""

import numpy as np

from c2c_hf.core.vectors import MAD_TO_SIGMA, unit
from c2c_hf.stats.gda import class_means
from c2c_hf.stats.matrix import FeatureMatrix

_ODD = 3  # The usual limit for an outlier, in standard deviations. There the typicality is halfway down.
_LEAST_SIGMA = 0.05  # Distances that differ by a few percent make no picture odd.


def typicality(matrix: FeatureMatrix, weights: np.ndarray) -> np.ndarray:
    """For each row, 1 - sigmoid(2 * (z - _ODD)) / 2: near 1 for a usual picture, and near a half for an odd one.

    z is the log of its cosine distance to the mean of the rest of its class, in standard deviations above the class's
    median. A row of weight 0, a class's only picture and a class that an update leaves alone get 1.
    """
    weights = weights * matrix.changed
    means, counts = class_means(matrix, weights)
    compared = (weights > 0) & (np.bincount(matrix.labels, weights > 0)[matrix.labels] > 1)
    if not compared.any():
        return np.ones(len(matrix))

    excess = np.zeros(len(matrix))
    for block in matrix.blocks(np.flatnonzero(compared)):
        x, labels = matrix.read(block), matrix.labels[block]
        rest = counts[labels, None] * means[labels] - weights[block, None].astype(np.float32) * x
        excess[block] = np.log(np.maximum(1 - (unit(x) * unit(rest)).sum(axis=1), 1e-6))
    for label in np.unique(matrix.labels[compared]).tolist():
        members = matrix.of_class(label)
        excess[members] -= np.median(excess[members[compared[members]]])

    deviation = matrix.statistics.shared("distance deviation", lambda: np.median(np.abs(excess[compared])))
    z = excess / max(MAD_TO_SIGMA * float(deviation), _LEAST_SIGMA)
    return np.where(compared, 0.75 - np.tanh(z - _ODD) / 4, 1)  # The same function, in a form that cannot overflow.
