"""Pictures that are unlike every class, found without text.

Where the classes are siblings, such as breeds, a true picture is near the other classes too, and a stray is not. Where
they are unrelated, every picture is far from the others, nothing stands out, and nothing is dropped.
"""

import numpy as np

from c2c_hf.core.gaussian import class_means, squared_distances, squares
from c2c_hf.core.rows import Rows

_DEVIATIONS = 2.5
_LEAST_RATIO = 1.4  # To the median, for data so even that a deviation is next to nothing.
_FEW = 3


def strays(rows: Rows, usable: np.ndarray) -> np.ndarray:
    stray = np.zeros(len(rows), bool)
    means, counts = class_means(rows, usable)
    if (counts >= _FEW).sum() < 2:
        return stray
    to_others = np.empty(len(rows), np.float32)
    for block in rows.blocks(rows.all):
        distances = squared_distances(rows.read(block), means)
        distances[:, counts == 0] = distances[np.arange(len(block)), rows.labels[block]] = np.inf
        to_others[block] = distances.min(axis=1)

    # The deviation is read from the lower half, which strays do not reach.
    low, median, high = np.quantile(to_others[usable], [0.25, 0.5, 0.75])
    far = max(median + _DEVIATIONS * 1.48 * (median - low), _LEAST_RATIO * median)

    for label in range(rows.classes):
        members = rows.of_class(label)
        members = members[usable[members]]
        near = to_others[members] <= far
        core, rest = members[near], members[~near]
        if len(core) < _FEW or not len(rest):
            continue
        x = rows.read(core[:1024])
        unlike = np.concatenate([squares(rows.read(block) - x.mean(axis=0)) > far for block in rows.blocks(rest)])
        if len(core) < len(rest):
            # Either a sibling buried under something else, or no sibling at all, like a car among cats. A buried one's
            # few pictures are ordinary members of the family, and more like each other than like any other class.
            to_each_other = squares(x - x.mean(axis=0)) * len(x) / (len(x) - 1)
            alike = (to_each_other < to_others[core[:1024]]).mean() > 0.5
            if not (alike and np.median(to_others[core]) < high and unlike.mean() > 0.8):
                continue
        stray[rest[unlike]] = True
    return stray
