"""The name check: pictures that neither a class name nor a suffix describes."""

from functools import partial

import numpy as np

from c2c_hf.core.vectors import squares
from c2c_hf.stats.zero_shot import ZeroShotScorer

# A picture is off topic if its best gain over the blank prompt, in logits, is below
# min(_OFF_TOPIC, 98th percentile of the gains - _BELOW_THE_BEST).
_OFF_TOPIC = -0.5  # Tuned.
_BELOW_THE_BEST = 6  # Tuned. It lowers the threshold for a vague name or suffix, which describes no picture well.
_CLEAR_GAIN = 3  # Tuned. A name's gain over its suffix at which it clearly describes a picture.
_SPREAD_RATIO = 2  # Tuned. See `_known_but_swamped`.


def off_topic(scorer: ZeroShotScorer, usable: np.ndarray) -> np.ndarray:
    off, spared = name_check(scorer, usable)
    return off & ~spared


def name_check(scorer: ZeroShotScorer, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are off topic, and those among them that their class must keep all the same."""
    matrix, statistics = scorer.matrix, scorer.matrix.statistics.under("name check")
    known = scorer.known(usable)
    for label in matrix.changed_classes:
        known[label] = known[label] or _known_but_swamped(scorer, label, usable)
    known = statistics.per_class("known", lambda: known)
    topics = scorer.topics(known)
    off, spared = np.zeros((2, len(matrix)), bool)
    if not len(topics):
        return off, spared

    best, as_kind = np.zeros((2, len(matrix)), np.float32)
    for block in matrix.blocks(np.flatnonzero(matrix.changed)):
        x = scorer.read(block)
        gains = x @ topics.T
        # Where a picture's own name is known, only names count: the suffix "drawing" would let any bar chart pass.
        gains[known[matrix.labels[block]], known.sum() :] = -np.inf
        best[block] = gains.max(axis=1)
        as_kind[block] = (x * (scorer.kind[matrix.labels[block]] - scorer.blank)).sum(axis=1)

    if (by_name := known[matrix.labels] & matrix.changed).any():
        off[by_name] = best[by_name] < float(statistics.shared("threshold", partial(_threshold, best[by_name])))
    suffixes, suffix_of = np.unique(matrix.suffixes, return_inverse=True)
    for index in np.flatnonzero(suffixes != ""):  # With neither a known name nor a suffix, nothing can be checked.
        if (alike := (suffix_of[matrix.labels] == index) & matrix.changed).any():
            threshold = statistics.shared(f"threshold for {suffixes[index]}", partial(_threshold, as_kind[alike]))
            off[alike & ~by_name] = best[alike & ~by_name] < float(threshold)

    # A class with no pictures left is recognised by its name alone. An unknown name can only do that if it clearly
    # does not describe the other classes' pictures. Otherwise the class keeps its pictures.
    on_topic = matrix.sample(~off, 512)
    for label in np.flatnonzero(~known).tolist():
        members = matrix.of_class(label)
        if len(members) and off[members].all() and np.median(scorer.gains(label, on_topic)) > -_CLEAR_GAIN:
            spared[members] = True
    return off, spared


def _threshold(gains: np.ndarray) -> float:
    return min(_OFF_TOPIC, float(np.quantile(gains, 0.98)) - _BELOW_THE_BEST)


def _known_but_swamped(scorer: ZeroShotScorer, label: int, usable: np.ndarray) -> bool:
    """Whether a name that describes few of its pictures is known all the same, and the rest are junk.

    They are taken for junk if their variance is `_SPREAD_RATIO` times that of the few. If they too are alike, they may
    show a new product that bears an old name.
    """
    members = scorer.matrix.of_class(label)
    members = members[usable[members]][:1024]
    clear = scorer.gains(label, members) > _CLEAR_GAIN
    if min(clear.sum(), (~clear).sum()) < 3:
        return False
    x = scorer.read(members)
    few, rest = (squares(part - part.mean(axis=0)).sum() / (len(part) - 1) for part in (x[clear], x[~clear]))
    return bool(rest > _SPREAD_RATIO * few)
