"""The name check: pictures that neither a class name nor a suffix describes."""

import numpy as np

from c2c_hf.core.vectors import squares
from c2c_hf.stats.zero_shot import ZeroShotScorer

# In logits, as gains over the blank prompt.
_OFF_TOPIC = -0.5
_BELOW_THE_BEST = 6  # A vague suffix describes nothing well, so a picture must also fall this far below the best.
_CLEAR = 3


def off_topic(scorer: ZeroShotScorer, usable: np.ndarray) -> np.ndarray:
    matrix = scorer.matrix
    known = scorer.known(usable)
    for label in np.flatnonzero(~known).tolist():
        known[label] = _buried(scorer, label, usable)
    topics = scorer.topics(known)
    off = np.zeros(len(matrix), bool)
    if not len(topics):
        return off

    best, as_kind = np.empty(len(matrix), np.float32), np.empty(len(matrix), np.float32)
    for block in matrix.blocks(matrix.all):
        x = scorer.read(block)
        gains = x @ topics.T
        gains[known[matrix.labels[block]], known.sum() :] = -np.inf  # A bar chart is a drawing, but no fish drawing.
        best[block] = gains.max(axis=1)
        as_kind[block] = (x * (scorer.kind[matrix.labels[block]] - scorer.blank)).sum(axis=1)

    if (by_name := known[matrix.labels]).any():
        off[by_name] = best[by_name] < _bar(best[by_name])
    suffixes, suffix_of = np.unique(matrix.suffixes, return_inverse=True)
    for index in np.flatnonzero(suffixes != ""):  # With neither a known name nor a suffix, nothing can be checked.
        if (alike := suffix_of[matrix.labels] == index).any():
            off[alike & ~by_name] = best[alike & ~by_name] < _bar(as_kind[alike])

    # A class left with nothing is served by its name alone. That takes a name that at least tells it from the rest.
    on_topic = matrix.sample(~off, 512)
    for label in np.flatnonzero(~known).tolist():
        members = matrix.of_class(label)
        if len(members) and off[members].all() and np.median(scorer.gains(label, on_topic)) > -_CLEAR:
            off[members] = False
    return off


def _bar(gains: np.ndarray) -> float:
    return min(_OFF_TOPIC, float(np.quantile(gains, 0.98)) - _BELOW_THE_BEST)


def _buried(scorer: ZeroShotScorer, label: int, usable: np.ndarray) -> bool:
    """Whether a name that describes few of its pictures is known all the same: those few are alike, the rest not.

    Were the rest alike too, they might be a new product that bears an old name.
    """
    members = scorer.matrix.of_class(label)
    members = members[usable[members]][:1024]
    clear = scorer.gains(label, members) > _CLEAR
    if min(clear.sum(), (~clear).sum()) < 3:
        return False
    x = scorer.read(members)
    few, rest = (squares(part - part.mean(axis=0)).sum() / (len(part) - 1) for part in (x[clear], x[~clear]))
    return bool(rest > 2 * few)
