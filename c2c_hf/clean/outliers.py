"""Pictures that are unlike every class, found without text.

Where the classes are siblings, such as breeds, a true picture is near the other classes too, and a stray is not. Where
they are unrelated, every picture is far from the others, nothing stands out, and nothing is dropped.
"""

import numpy as np

from c2c_hf.core.vectors import unit
from c2c_hf.stats.gda import class_means
from c2c_hf.stats.matrix import FeatureMatrix

_DEVIATIONS = 2.0
_LEAST_RATIO = 1.4  # To the median, for data so even that a deviation is next to nothing.
_FEW, _MANY = 3, 6


def outliers(matrix: FeatureMatrix, usable: np.ndarray, beliefs: np.ndarray, vetted: np.ndarray) -> np.ndarray:
    """A class in `vetted` has been through the name check, so its few odd pictures are odd views of the right thing."""
    stray = np.zeros(len(matrix), bool)
    means, counts = class_means(matrix, usable * beliefs)
    if (counts >= _FEW).sum() < 2:
        return stray
    to_nearest, to_family = _distances(matrix, unit(means), counts > 0)

    # The deviation is read from the lower half, which strays do not reach.
    low, median, high = np.quantile(to_family[usable], [0.25, 0.5, 0.75])
    far = max(median + _DEVIATIONS * 1.48 * (median - low), _LEAST_RATIO * median)

    for label in range(matrix.classes):
        members = matrix.of_class(label)
        members = members[usable[members]]
        core, rest = members[to_family[members] <= far], members[to_family[members] > far]
        swamped = len(core) < len(rest)
        if len(core) < _FEW or not len(rest) or (vetted[label] and not swamped):
            continue
        core = core[:1024]
        x = unit(matrix.read(core))
        centre = unit(x.sum(axis=0))
        unlike = np.concatenate([1 - unit(matrix.read(block)) @ centre > far for block in matrix.blocks(rest)])
        if swamped:
            # Either a sibling buried under something else, or no sibling at all, like a dog among cats. A sibling's
            # few pictures are ordinary members of the family, and more like each other than like another class.
            ordinary = np.median(to_family[core]) < (high + far) / 2
            alike = (_to_each_other(x) < to_nearest[core]).mean() > (0.75 if vetted[label] else 0.5)
            if not (ordinary and alike and unlike.mean() > 0.8):
                continue
        stray[rest[unlike]] = True
    return stray


def _distances(matrix: FeatureMatrix, centres: np.ndarray, present: np.ndarray) -> np.ndarray:
    """To the nearest other class, and to the family: among many the second nearest, as two may be swamped alike."""
    places = [0, int(present.sum() >= _MANY)]
    result = np.empty((2, len(matrix)), np.float32)
    for block in matrix.blocks(matrix.all):
        distances = 1 - unit(matrix.read(block)) @ centres.T
        distances[:, ~present] = distances[np.arange(len(block)), matrix.labels[block]] = np.inf
        result[:, block] = np.partition(distances, 1, axis=1)[:, places].T
    return result


def _to_each_other(x: np.ndarray) -> np.ndarray:
    """A mean with the picture in it is too near and one without it too far; the true one lies halfway."""
    return 1 - (x * unit(x.sum(axis=0) - x / 2)).sum(axis=1)
