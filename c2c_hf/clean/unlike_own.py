"""Where a class has the user's own pictures, they say what it is. This finds the web pictures that are unlike them.

Such a picture is far from their mean, and hardly nearer to it than the pictures of other classes are. The second test
spares right pictures when the user's have another style, which puts all the web's far away. Results that show no one
thing are not spared so.
"""

import numpy as np

from c2c_hf.core.vectors import unit
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer

_FAR = 1.5  # Tuned. In multiples of the distance that is expected of one more picture of the class.
_STRAY = 2.0  # Tuned. Where most results are right, a wrong one must also be this many times as far as they are.
_DESCRIBED = 1.0  # In logits: the gain over the blank prompt at which a name fits the user's pictures.
_FEWEST = 3  # Fewer own pictures may be odd ones, and are taken for corrections.
# Both tuned. Results show no one thing if they are _MIXED times as spread out as a class usually is, and _STRANGERS
# times as far from each other as from the pictures of other classes.
_MIXED, _STRANGERS = 1.6, 0.8
_NEARLY_ALL = 0.75  # If this share of such results is far, the second test is not needed.
_MANY_CLASSES = 5  # With so many, most searches are taken to be right even if every class has own pictures.
_SAMPLE = 1024  # A resource bound: rows of the other classes, and own pictures of one class.


def unlike_own(matrix: FeatureMatrix, scorer: ZeroShotScorer | None, usable: np.ndarray) -> np.ndarray:
    own, unlike = matrix.examples.labelled[matrix.order], np.zeros(len(matrix), bool)
    web = usable & ~own
    owns, founds = (np.bincount(matrix.labels, rows & matrix.changed, matrix.classes) for rows in (own, web))
    if not len(judged := np.flatnonzero(owns * founds)):
        return unlike

    # Own pictures often share one backdrop, so the web's are the fairer yardstick.
    sample = matrix.sample(web | (own & (np.bincount(matrix.labels, web, matrix.classes) == 0)[matrix.labels]), _SAMPLE)
    x, labels = unit(matrix.read(sample)), matrix.labels[sample]
    plain = np.bincount(matrix.labels, own, matrix.classes)[labels] == 0
    if not plain.any() and matrix.classes >= _MANY_CLASSES:
        plain = web[sample]
    usual = _spread(x[plain], labels[plain])
    for label in judged.tolist():
        members = matrix.of_class(label)
        mine, found = members[own[members]][:_SAMPLE], members[web[members]]
        of_web = (labels != label) & web[sample]
        others = of_web if of_web.any() else labels != label
        x_mine = unit(matrix.read(mine))
        centre = unit(x_mine.sum(axis=0))
        distances = np.concatenate([1 - unit(matrix.read(block)) @ centre for block in matrix.blocks(found)])
        to_others = 1 - x[others] @ centre
        nearer, further = np.quantile(to_others, [0.25, 0.9]) if others.any() else (0, 2)
        # The mean of n pictures is itself off, which adds 1 / n.
        limit = _FAR * max(_spread(x_mine, 0 * mine), usual) * (1 + 1 / len(mine))
        far = distances > limit
        if scorer and np.median(_gains(scorer, label, mine)) > _DESCRIBED:
            # The name fits the user's pictures, so what it also fits stays, unless that is a second meaning of it.
            far &= (_gains(scorer, label, found) <= 0) | ((distances > further) & of_web.any())
        mixed = _show_no_one_thing(unit(matrix.read(found[:_SAMPLE])), x[others], usual)
        wrong = far & ((distances > nearer) | (mixed and far.mean() > _NEARLY_ALL))
        # A correction is a picture that the model took for another class. It is no measure of its own class.
        to_classes = np.bincount(labels[others], to_others)[labels[others]] / np.bincount(labels)[labels[others]]
        if len(mine) < _FEWEST or (to_classes < limit).any():
            wrong &= mixed and wrong.mean() > 0.5
        mostly_wrong = wrong.mean() > 0.5
        unlike[found] = far if mostly_wrong else wrong & (distances > _STRAY * np.median(distances[~wrong]))
    return unlike


def _gains(scorer: ZeroShotScorer, label: int, rows: np.ndarray) -> np.ndarray:
    """Of the class's name and suffix over the blank prompt."""
    prompt = scorer.named[label] - scorer.blank
    return np.concatenate([scorer.read(block) @ prompt for block in scorer.matrix.blocks(rows)])


def _show_no_one_thing(x: np.ndarray, others: np.ndarray, usual: float) -> bool:
    return usual > 0 and _spread(x, np.zeros(len(x))) > max(_MIXED * usual, _STRANGERS * _as_spread(x @ others.T))


def _spread(x: np.ndarray, labels: np.ndarray) -> float:
    """The usual cosine distance of a row to its class's mean."""
    return _as_spread((x[1:] * x[:-1]).sum(axis=1)[np.diff(labels) == 0])


def _as_spread(cosines: np.ndarray) -> float:
    """The cosine between two rows of a class is the square of their cosine to its mean."""
    return float(1 - np.sqrt(max(np.median(cosines), 0))) if cosines.size else 0.0
