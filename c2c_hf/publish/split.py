"""Splits harvested pictures into train and test, with no near-duplicate across the two or within the test split."""

from collections.abc import Sequence

import numpy as np

from c2c_hf.core.pictures import Picture
from c2c_hf.core.vectors import unit
from c2c_hf.stats.copies import copy_groups
from c2c_hf.stats.neighbours import nearest

TEST_SHARE = 0.24  # The paper's 11,317 of 47,553.
# After centring, this cosine means much the same for DINOv2 and SigLIP; on raw features it does not.
NEAR_DUPLICATE = 0.9
DUPLICATE, OUTLIER = "near-duplicate of a test picture", "removed from the test split by the cleaner"

_MOST_COPIES = 32  # A picture with this many may have more that were not seen, so it is never a test picture.


def split_pictures(
    vectors: np.ndarray,
    labels: np.ndarray,
    unfit: np.ndarray,
    near_duplicate: float = NEAR_DUPLICATE,
    pictures: Sequence[Picture] | None = None,
) -> list[str]:
    """For each row "train", "test" or why it is in neither.

    Test pictures are drawn at random within each class. A drawn one that is `unfit` is dropped, not handed back, so
    the training split stays as noisy as the search was. Near-duplicates are pictures whose features reach the cosine
    `near_duplicate`, such as two shots of one scene, and those of `pictures` whose pixels show them to be copies.
    """
    neighbours = _neighbours(unit(vectors - vectors.mean(axis=0)), near_duplicate)
    if pictures is not None:
        group = copy_groups(pictures, vectors.__getitem__, allow_edits=True)
        for leader in np.flatnonzero(np.bincount(group) > 1):
            members = np.flatnonzero(group == leader)
            for row in members:
                neighbours[row] = np.union1d(neighbours[row], members[members != row][:_MOST_COPIES])
    fates = np.full(len(labels), "train", object)
    random = np.random.default_rng(0)
    for label in np.unique(labels):
        rows = random.permutation(np.flatnonzero(labels == label))
        train, test = len(rows), 0
        for row in rows:
            if test >= max(TEST_SHARE * (train + test) - 0.5, 1):
                break
            if fates[row] != "train" or (labels[neighbours[row]] != label).any():  # Found for two classes: no answer.
                continue
            if len(neighbours[row]) >= _MOST_COPIES:
                continue
            leaving = [row] if unfit[row] else [row, *(each for each in neighbours[row] if fates[each] == "train")]
            if 2 * (train - len(leaving)) < len(rows):
                continue
            train -= len(leaving)
            test += not unfit[row]
            fates[leaving] = DUPLICATE
            fates[row] = OUTLIER if unfit[row] else "test"
    return fates.tolist()


def _neighbours(x: np.ndarray, cosine: float) -> list[np.ndarray]:
    """A pair counts if the search finds it from either end, since a missed one is a leak."""
    cosines, found = nearest(lambda rows: x[rows], len(x), _MOST_COPIES)
    close = cosines >= cosine
    pairs = np.column_stack([np.nonzero(close)[0], found[close]])
    pairs = np.unique(np.vstack([pairs, pairs[:, ::-1]]), axis=0)
    return np.split(pairs[:, 1], np.searchsorted(pairs[:, 0], np.arange(1, len(x))))
