"""Splits harvested pictures into train and test, with no near-duplicate across the two or within the test split."""

import numpy as np

from c2c_hf.core.gaussian import unit

TEST_SHARE = 0.24  # The paper's 11,317 of 47,553.
# After centring, this cosine means much the same for DINOv2 and SigLIP; on raw features it does not.
NEAR_DUPLICATE = 0.9
DUPLICATE, OUTLIER = "near-duplicate of a test picture", "removed from the test split by the cleaner"

_BLOCK = 512


def split_pictures(
    vectors: np.ndarray, labels: np.ndarray, unfit: np.ndarray, near_duplicate: float = NEAR_DUPLICATE
) -> list[str]:
    """For each row "train", "test" or why it is in neither.

    Test pictures are drawn at random within each class. A drawn one that is `unfit` is dropped, not handed back, so
    the training split stays as noisy as the search was.
    """
    neighbours = _neighbours(unit(vectors - vectors.mean(axis=0)), near_duplicate)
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
            leaving = [row] if unfit[row] else [row, *(each for each in neighbours[row] if fates[each] == "train")]
            if 2 * (train - len(leaving)) < len(rows):
                continue
            train -= len(leaving)
            test += not unfit[row]
            fates[leaving] = DUPLICATE
            fates[row] = OUTLIER if unfit[row] else "test"
    return fates.tolist()


def _neighbours(x: np.ndarray, cosine: float) -> list[np.ndarray]:
    """Exact, since one missed pair is a leak."""
    found = []
    for start in range(0, len(x), _BLOCK):
        for row, close in enumerate(x[start : start + _BLOCK] @ x.T >= cosine, start):
            close[row] = False
            found.append(np.flatnonzero(close))
    return found
