"""Near-duplicates, within and across classes.

Features suggest pairs and pixels decide. No cosine does it alone: to SigLIP a photo and its thumbnail are further
apart than two cats of one breed.
"""

from collections.abc import Sequence

import numpy as np

from c2c_hf.clean.neighbours import EXACT_UP_TO, Read, groups, nearest
from c2c_hf.core.pictures import Picture
from c2c_hf.core.vectors import squares, unit
from c2c_hf.stats.gda import Gda
from c2c_hf.stats.likeness import LIKENESS, edges, same_colours, thumbnails
from c2c_hf.stats.matrix import FeatureMatrix

# Squared distances, where two pictures of a class are usually 2 apart.
_SAME = 0.08  # Decides where there are no pixels to look at.
_SUSPECT = 0.5
_NEIGHBOURS = 2
_ALSO_CHECKED = 600  # The likeliest pairs, or one for every 20 rows if that is more. Each costs two decodings.
_INDEX_WIDTH = 256


def copies(rows: FeatureMatrix) -> np.ndarray:
    """A group number for each row, shared by the copies of a picture."""
    cosines, found = nearest(whitened(rows), len(rows), _NEIGHBOURS)
    real = np.isfinite(cosines)
    # A copy is near, and also stands out from the next nearest.
    suspicion = (2 * cosines - np.maximum(cosines[:, -1:], 0))[real]
    pairs = np.column_stack([np.nonzero(real)[0], found[real]])[np.argsort(-suspicion, kind="stable")]
    _, first = np.unique(pairs.min(axis=1) * len(rows) + pairs.max(axis=1), return_index=True)
    pairs = pairs[np.sort(first)]

    distances = np.empty(len(pairs), np.float32)
    for block in rows.blocks(np.arange(len(pairs))):
        distances[block] = squares(rows.read(pairs[block, 0]) - rows.read(pairs[block, 1]))
    if (pictures := rows.examples.pictures) is None:
        return groups(len(rows), pairs[distances < _SAME])

    pairs = pairs[(distances < _SUSPECT) | (np.arange(len(pairs)) < max(_ALSO_CHECKED, len(rows) / 20))]
    alike = np.empty(len(pairs), bool)
    for block in rows.blocks(np.arange(len(pairs))):
        alike[block] = _look_alike(pictures, rows.order[pairs[block]])
    return groups(len(rows), pairs[alike])


def whitened(rows: FeatureMatrix) -> Read:
    """Whitening plays down what many pictures share, such as quality, and up what is one picture's own."""
    some = np.isin(rows.all, rows.sample(np.ones(len(rows), bool), 20_000))
    gaussians = Gda.fit(rows, some.astype(np.float32))
    projection = gaussians.whitener
    if len(rows) > EXACT_UP_TO and len(projection) > _INDEX_WIDTH:
        projection = projection @ np.random.default_rng(0).standard_normal((len(projection), _INDEX_WIDTH), np.float32)
    return lambda chosen: unit((rows.read(chosen) - gaussians.centre) @ projection)


def _look_alike(pictures: Sequence[Picture], pairs: np.ndarray) -> np.ndarray:
    involved, places = np.unique(pairs, return_inverse=True)
    first, second = thumbnails([pictures[row] for row in involved])[places.reshape(-1, 2).T]
    alike = np.array([pictures[a].hash == pictures[b].hash for a, b in pairs])
    for other in (second, second[:, :, ::-1]):
        alike |= ((edges(first) * edges(other)).sum(axis=1) >= LIKENESS) & same_colours(first, other)
    return alike


def repeats(rows: FeatureMatrix, group: np.ndarray) -> np.ndarray:
    """All but one copy in each class. A trusted copy is the one that stays."""
    trusted_first = np.argsort(~rows.trusted, kind="stable")
    _, first = np.unique((group * rows.classes + rows.labels)[trusted_first], return_index=True)
    return ~np.isin(rows.all, trusted_first[first]) & ~rows.trusted
