"""Where a class has the user's own pictures, they say what it is. This finds the web pictures that are unlike them.

Such a picture is far from their mean, and hardly nearer to it than the pictures of other classes are. The second test
spares right pictures when the user's have another style, which puts all the web's far away. Distances are 1 - cosine.
"""

import numpy as np

from c2c_hf.core.vectors import unit
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer

# The thresholds were picked by trial on the benchmarks' web and training pictures, with junk as wrong results.
# No script repeats that choice. The cases in benchmarks/own_pictures.py are of the same kind, and so are not held out.
_FAR = 1.5  # In multiples of the distance that is expected of one more picture of the class.
_TOWARD_OTHERS = 0.8  # "Hardly nearer" starts this share of the way from that distance to the other classes.
_STRAY = 2.0  # Where most results are right, a wrong one must also be this many times as far as they are.
_DESCRIBED = 1.0  # In logits: the gain over the blank prompt at which a name fits the user's pictures.
_FEWEST = 3  # Fewer own pictures may be odd ones, and are taken for corrections.
_MIXED = 1.6  # Results are mixed if they are this many times as spread out as a class usually is,
_STRANGERS = 0.8  # and unrelated if they are also this many times as far from each other as from other classes.
_NEARLY_ALL = 0.75  # If this share of mixed results is far, the second test is not needed.
_MANY_CLASSES = 5  # With so many, most searches are taken to be right even if every class has own pictures.
_SAMPLE = 1024  # A resource bound: rows from which each mean or spread is estimated.


def unlike_own(matrix: FeatureMatrix, scorer: ZeroShotScorer | None, usable: np.ndarray) -> np.ndarray:
    own, unlike = matrix.examples.labelled[matrix.order], np.zeros(len(matrix), bool)
    web = usable & ~own
    has_own, has_web = (np.bincount(matrix.labels, rows, matrix.classes) > 0 for rows in (own, web))
    if not len(judged := np.flatnonzero(has_own & has_web & matrix.statistics.changed)):
        return unlike

    # Own pictures often share one backdrop, so the web's are the fairer yardstick.
    sample = matrix.sample(web | (own & ~has_web[matrix.labels]), _SAMPLE)
    x, labels = unit(matrix.read(sample)), matrix.labels[sample]
    plain = ~has_own[labels] if not has_own[labels].all() or matrix.classes < _MANY_CLASSES else web[sample]
    usual = _spread(x[plain], labels[plain])
    for label in judged.tolist():
        members = matrix.of_class(label)
        mine, found = members[own[members]][:_SAMPLE], members[web[members]]
        of_web = (labels != label) & web[sample]
        others = of_web if of_web.any() else labels != label
        x_mine, x_found = unit(matrix.read(mine)), unit(matrix.read(found[:_SAMPLE]))
        centre = unit(x_mine.sum(axis=0))
        distances = np.concatenate([1 - unit(matrix.read(block)) @ centre for block in matrix.blocks(found)])
        to_others = 1 - x[others] @ centre
        low, median, high = np.quantile(to_others, [0.25, 0.5, 0.9]) if others.any() else (0, 0, 0)

        expected = max(_spread(x_mine), usual) * (1 + 1 / len(mine))  # The mean of n pictures is itself off.
        limit = min(_FAR * expected, (1 + expected) / 2)  # Unrelated pictures are no further than about 1.
        far = distances > limit
        if scorer and np.median(_gains(scorer, label, mine)) > _DESCRIBED:
            # The name fits the user's pictures, so what it also fits stays, unless that is a second meaning of it.
            far &= (_gains(scorer, label, found) <= 0) | ((distances > high) & of_web.any())
        wrong = far & (distances > min(low, expected + _TOWARD_OTHERS * (median - expected)))
        mixed = _spread(x_found) > _MIXED * usual > 0
        mostly_wrong = wrong.mean() > 0.5 or (mixed and far.mean() > _NEARLY_ALL)

        # A correction is a picture that looks like another class, so it can only expose results that are junk.
        to_classes = np.bincount(labels[others], to_others)[labels[others]] / np.bincount(labels)[labels[others]]
        if len(mine) < _FEWEST:
            counts = mostly_wrong and mixed and _spread(x_found) > _STRANGERS * _as_spread(x_found @ x[others].T)
        else:
            counts = (to_classes > limit).all() or (mostly_wrong and mixed)
        if counts:
            unlike[found] = far if mostly_wrong else wrong & (distances > _STRAY * np.median(distances[~wrong]))
    return unlike


def _gains(scorer: ZeroShotScorer, label: int, rows: np.ndarray) -> np.ndarray:
    """Of the class's name and suffix over the blank prompt."""
    prompt = scorer.named[label] - scorer.blank
    return np.concatenate([scorer.read(block) @ prompt for block in scorer.matrix.blocks(rows)])


def _spread(x: np.ndarray, labels: np.ndarray | None = None) -> float:
    """The usual distance of a row to its class's mean. Without `labels`, all rows are of one class."""
    cosines = (x[1:] * x[:-1]).sum(axis=1)
    return _as_spread(cosines if labels is None else cosines[np.diff(labels) == 0])


def _as_spread(cosines: np.ndarray) -> float:
    """The cosine between two rows of a class is the square of their cosine to its mean."""
    return float(1 - np.sqrt(max(np.median(cosines), 0))) if cosines.size else 0.0
