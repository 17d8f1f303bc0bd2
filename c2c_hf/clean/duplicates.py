"""Copies of a picture, within and across classes."""

from collections.abc import Iterator

import numpy as np

from c2c_hf.core.stored import have_pixels, take
from c2c_hf.core.vectors import squares
from c2c_hf.stats.copies import copy_groups, whitened
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.neighbours import equal_pairs, groups, nearest

# Where there are no pixels to look at, rows within this squared distance are copies. Two of a class are about 2 apart.
_SAME = 0.08
_LEAST_COSINE = 0.5  # After whitening. It only spares measuring pairs that are far from being copies.


def copies(matrix: FeatureMatrix) -> np.ndarray:
    """For each row, the row that stands for it and its copies."""
    examples = matrix.examples
    if examples.copy_groups is not None:
        _, first, group = np.unique(examples.copy_groups[matrix.order], return_index=True, return_inverse=True)
        return first[group]
    pairs = [equal_pairs(matrix.keys), *(each for part in matrix.parts() for each in _pairs_among(matrix, part))]
    return groups(len(matrix), np.vstack(pairs))


def _pairs_among(matrix: FeatureMatrix, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Pixels decide where both rows have them, and features elsewhere."""
    examples, seen = matrix.examples, np.zeros(len(rows), bool)
    if examples.pictures is not None:
        seen = have_pixels(take(examples.pictures, matrix.order[rows]))
        places, vectors = matrix.order[rows[seen]], examples.features[0].vectors
        group = copy_groups(take(examples.pictures, places), lambda some: vectors[places[some]])
        yield rows[seen][equal_pairs(group)]
    if seen.all():
        return

    cosines, found = nearest(whitened(lambda some: matrix.read(rows[some]), len(rows)), len(rows), 2)
    suspect = (cosines > _LEAST_COSINE) & ~(seen[:, None] & seen[found])
    pairs = rows[np.column_stack([np.nonzero(suspect)[0], found[suspect]])]
    for block in matrix.blocks(pairs):
        yield block[squares(matrix.read(block[:, 0]) - matrix.read(block[:, 1])) < _SAME]


def repeats(matrix: FeatureMatrix, group: np.ndarray) -> np.ndarray:
    """All but one copy in each class. A trusted copy is the one that stays."""
    trusted_first = np.argsort(~matrix.trusted, kind="stable")
    _, first = np.unique((group * matrix.classes + matrix.labels)[trusted_first], return_index=True)
    repeated = ~matrix.trusted
    repeated[trusted_first[first]] = False
    return repeated
