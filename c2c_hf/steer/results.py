"""Whether a search found the right thing. The default cleaner's checks decide, so that the two agree."""

from dataclasses import dataclass

import numpy as np

from c2c_hf.clean.off_topic import name_check
from c2c_hf.clean.outliers import outliers
from c2c_hf.core.vectors import unit
from c2c_hf.stats.gda import class_means
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer

FEWEST_PICTURES = 3  # Fewer say nothing about their search.

# See `unlike`. All three are tuned.
_BEYOND_OWN = 1.5
_TOWARD_OTHERS = 0.75
_NO_SIBLING = 0.8


@dataclass(frozen=True)
class Inspection:
    """For each example, in the caller's order."""

    wrong: np.ndarray  # It shows something else than its class's name and suffix say.
    # All of its class is wrong, but the cleaner would keep it: it may be a new product that the text side never saw.
    spared: np.ndarray


def inspect(matrix: FeatureMatrix) -> Inspection:
    wrong, spared = np.zeros((2, len(matrix)), bool)
    name_checked = np.zeros(matrix.classes, bool)
    if scorer := ZeroShotScorer.of(matrix):
        wrong, spared = name_check(scorer, ~wrong)
        name_checked = scorer.known(~wrong) | (np.array(matrix.suffixes) != "")
    wrong |= outliers(matrix, ~wrong, np.ones(len(matrix), np.float32), name_checked, "inspection")
    return Inspection(matrix.restore(wrong), matrix.restore(spared))


def mostly(flags: np.ndarray) -> bool:
    return bool(len(flags) >= FEWEST_PICTURES and flags.mean() > 0.5)


def unlike(matrix: FeatureMatrix, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Which of a class's `old` examples show another thing than its `new` ones. It needs no text.

    Such a picture is `_BEYOND_OWN` times as far from the new pictures' mean as they are themselves, and nearly as far
    as the other classes' pictures are. What a synonym finds is nearer. If the old pictures are much nearer to the
    other classes than the new ones are, it is the new ones that went astray, and none is flagged.
    """
    place = np.argsort(matrix.order)
    label = matrix.labels[place[new[0]]]
    others = matrix.sample(matrix.labels != label, 512, least=1)
    if not len(others) or len(new) < FEWEST_PICTURES:
        return np.zeros(len(old), bool)
    x_old, x_new, x_others = (unit(matrix.read(rows)) for rows in (place[old], place[new], others))
    means = unit(np.delete(class_means(matrix, np.ones(len(matrix)))[0], label, axis=0))
    old_to_others, new_to_others = (np.median(1 - (x @ means.T).max(axis=1)) for x in (x_old, x_new))
    if old_to_others < _NO_SIBLING * new_to_others:
        return np.zeros(len(old), bool)
    total = x_new.sum(axis=0)
    own = np.median(1 - (x_new * unit(total - x_new)).sum(axis=1))  # Each is left out of the mean.
    far = np.median(1 - x_others @ unit(total))
    return 1 - x_old @ unit(total) > max(_BEYOND_OWN * own, own + _TOWARD_OTHERS * (far - own))
