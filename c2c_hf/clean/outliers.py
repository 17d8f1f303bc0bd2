"""Outliers: pictures that are unlike every class, found without text.

The measure is a picture's cosine distance to the means of the *other* classes. Where the classes are siblings, such as
breeds, a true picture is near those too, and an outlier is not. Where the classes are unrelated, every picture is far
from the others, so nothing stands out and nothing is dropped.
"""

import numpy as np

from c2c_hf.core.vectors import MAD_TO_SIGMA, unit
from c2c_hf.stats.gda import class_means
from c2c_hf.stats.matrix import FeatureMatrix

# A distance is far beyond max(median + _DEVIATIONS * sigma, _LEAST_RATIO * median).
_DEVIATIONS = 2.0  # Tuned.
_LEAST_RATIO = 1.4  # Tuned. It matters where distances are so even that sigma is next to nothing.
_FEWEST_PICTURES = 3  # The smallest number in which a majority can outvote one odd picture.
_MANY_CLASSES = 6  # Tuned. From here on the second nearest class is used, as two classes may hold the same junk.
# To drop most of a class, its few near pictures must be closer to each other than to another class, and its many far
# pictures far from those few. These are the shares of each for which that must hold.
_ALIKE = (0.5, 0.75)  # Tuned. The second is for a class that passed the name check.
_UNLIKE = 0.8  # Tuned.
_MIXED = 1.6  # Tuned. A class is mixed if its pictures are this many times as spread out as the usual class's.


def outliers(
    matrix: FeatureMatrix, usable: np.ndarray, beliefs: np.ndarray, name_checked: np.ndarray, name: str
) -> np.ndarray:
    """A class that is `name_checked` keeps a minority of far pictures: they are unusual views of the right thing."""
    outlier, usable = np.zeros(len(matrix), bool), usable & matrix.changed
    means, counts = class_means(matrix, usable * beliefs, name)
    if (counts >= _FEWEST_PICTURES).sum() < 2 or not usable.any():
        return outlier
    to_nearest, to_others = _distances(matrix, usable, unit(means), counts > 0)

    statistics = matrix.statistics.under(name)
    low, median, high = statistics.shared("quartiles", lambda: np.quantile(to_others[usable], [0.25, 0.5, 0.75]))
    far = _far(low, median)

    for label in matrix.changed_classes:
        members = matrix.of_class(label)
        members = members[usable[members]]
        near, rest = members[to_others[members] <= far], members[to_others[members] > far]
        swamped = len(near) < len(rest)
        if len(near) < _FEWEST_PICTURES or not len(rest) or (name_checked[label] and not swamped):
            continue
        near = near[:1024]
        x = unit(matrix.read(near))
        centre = unit(x.sum(axis=0))
        unlike = np.concatenate([1 - unit(matrix.read(block)) @ centre > far for block in matrix.blocks(rest)])
        if swamped:
            # Either a sibling whose search mostly returned something else, or no sibling at all, like a dog among
            # cats. Only in the first case are the near pictures at an ordinary distance, and like each other.
            ordinary = np.median(to_others[near]) < (high + far) / 2
            alike = (_to_each_other(x) < to_nearest[near]).mean() > _ALIKE[int(name_checked[label])]
            if not (ordinary and alike and unlike.mean() > _UNLIKE):
                continue
        outlier[rest[unlike]] = True
    return outlier


def odd_classes(matrix: FeatureMatrix, kept: np.ndarray) -> np.ndarray:
    """The classes whose kept pictures are mostly far from all other classes, or much more mixed than the others'.

    Without text, a search that found the wrong thing cannot be told from a dog among cats, so these only get a warning.
    """
    statistics = matrix.statistics.under("odd classes")
    means, counts = class_means(matrix, kept.astype(np.float32), "odd classes")
    if (present := counts >= _FEWEST_PICTURES).sum() < 2:
        return np.zeros(matrix.classes, bool)
    centres, rows = unit(means), kept & matrix.changed & matrix.fitting_sample()
    to_others = _distances(matrix, rows, centres, counts > 0)[1]

    def medians() -> np.ndarray:
        """For each class, its pictures' usual distance to the other classes and to its own mean."""
        result = np.zeros((matrix.classes, 2))
        for label in matrix.changed_classes:
            members = matrix.of_class(label)
            if len(members := members[rows[members]][:1024]) >= _FEWEST_PICTURES:
                result[label] = np.median(to_others[members]), np.median(_to_each_other(unit(matrix.read(members))))
        return result

    distance, spread = statistics.per_class("medians", medians).T
    far = statistics.shared("far", lambda: _far(*np.quantile(to_others[rows], [0.25, 0.5])))
    return present & ((distance > far) | (spread > _MIXED * np.quantile(spread[present], 0.5, method="lower")))


def _far(lower_quartile: float, median: float) -> float:
    # Sigma is estimated from the lower half, which outliers do not reach.
    return max(median + _DEVIATIONS * MAD_TO_SIGMA * (median - lower_quartile), _LEAST_RATIO * median)


def _distances(matrix: FeatureMatrix, rows: np.ndarray, centres: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each row's distance to the nearest other class; and the same, or to the second nearest among many classes."""
    result = np.zeros((2, len(matrix)), np.float32)
    for block in matrix.blocks(np.flatnonzero(rows)):
        cosines, at = unit(matrix.read(block)) @ centres.T, np.arange(len(block))
        cosines[:, ~present] = cosines[at, matrix.labels[block]] = -np.inf
        nearest = cosines.argmax(axis=1)
        result[:, block] = 1 - cosines[at, nearest]
        if present.sum() >= _MANY_CLASSES:
            cosines[at, nearest] = -np.inf
            result[1, block] = 1 - cosines.max(axis=1)
    return result


def _to_each_other(x: np.ndarray) -> np.ndarray:
    """Each row's distance to the mean, in which it counts half. Counted whole it is too near, and left out too far."""
    return 1 - (x * unit(x.sum(axis=0) - x / 2)).sum(axis=1)
