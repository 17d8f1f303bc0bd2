"""Copies of a picture, within and across classes."""

import numpy as np

from c2c_hf.core.vectors import squares
from c2c_hf.stats.copies import copy_groups, whitened
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.neighbours import groups, nearest

# Where there are no pixels to look at, rows within this squared distance are copies. Two of a class are about 2 apart.
_SAME = 0.08


def copies(matrix: FeatureMatrix) -> np.ndarray:
    """For each row, the row that stands for it and its copies."""
    examples = matrix.examples
    if examples.copy_groups is not None:
        _, first, group = np.unique(examples.copy_groups[matrix.order], return_index=True, return_inverse=True)
        return first[group]
    if examples.pictures is not None:
        return matrix.restore(matrix.all)[copy_groups(examples.pictures, examples.features[0].vectors)[matrix.order]]

    cosines, found = nearest(whitened(matrix.read, len(matrix)), len(matrix), 2)
    real = np.isfinite(cosines)
    pairs = np.column_stack([np.nonzero(real)[0], found[real]])
    same = np.empty(len(pairs), bool)
    for block in matrix.blocks(np.arange(len(pairs))):
        same[block] = squares(matrix.read(pairs[block, 0]) - matrix.read(pairs[block, 1])) < _SAME
    return groups(len(matrix), pairs[same])


def repeats(matrix: FeatureMatrix, group: np.ndarray) -> np.ndarray:
    """All but one copy in each class. A trusted copy is the one that stays."""
    trusted_first = np.argsort(~matrix.trusted, kind="stable")
    _, first = np.unique((group * matrix.classes + matrix.labels)[trusted_first], return_index=True)
    return ~np.isin(matrix.all, trusted_first[first]) & ~matrix.trusted
