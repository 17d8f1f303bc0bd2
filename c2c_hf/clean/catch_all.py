"""Cleaning beside catch-all classes. A catch-all loses only its copies, and what clearly shows a named class."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from c2c_hf.clean.duplicates import copies, repeats
from c2c_hf.clean.verdicts import Reason
from c2c_hf.core.examples import Examples, Verdicts
from c2c_hf.core.vectors import softmax
from c2c_hf.stats.matrix import FeatureMatrix

_ROUNDS = 2  # The second finds the pictures that those of the first round were shielding.
# A picture clearly shows a named class if it has this share of the median log odds of the named classes' pictures.
_CLEAR = 0.7  # Picked by trial on held-out web pictures of cat breeds. No script repeats that choice.
_DOUBTFUL = -2.2  # A named class's picture is dropped at lower log odds, which is a probability of a tenth.

# From each row's weight to its held-out log odds of showing a named class. None if no named class has a picture.
Odds = Callable[[np.ndarray], np.ndarray | None]


def clean_with_catch_alls(matrix: FeatureMatrix, clean: Callable[[Examples], Verdicts], odds_of: Odds) -> Verdicts:
    """`clean` judges the named classes as if there were no others."""
    examples, group = matrix.examples, copies(matrix)
    in_catch_all, trusted = examples.in_catch_all, examples.trusted
    copy_of = matrix.restore(matrix.order[group])
    weights, scores = np.ones((2, len(matrix)), np.float32)
    reasons, warnings = np.full(len(matrix), "", object), []
    if not in_catch_all.all():
        named = clean(replace(examples, copy_groups=copy_of).named())
        weights[~in_catch_all], scores[~in_catch_all] = named.weights, named.scores
        reasons[~in_catch_all], warnings = named.reasons, list(named.warnings)

    def drop(which: np.ndarray, reason: Reason) -> None:
        which = which & (weights > 0) & ~trusted
        weights[which], reasons[which] = 0, reason.phrase

    drop(in_catch_all & matrix.restore(repeats(matrix, group)), Reason.DUPLICATE)
    drop(~in_catch_all & np.isin(copy_of, copy_of[in_catch_all & trusted]), Reason.SHARED)
    drop(in_catch_all & np.isin(copy_of, copy_of[~in_catch_all & (weights > 0)]), Reason.SHARED)
    for _ in range(_ROUNDS):
        if (odds := odds_of(weights)) is None:
            break
        of_named = odds[~in_catch_all & (weights > 0)]
        drop(in_catch_all & (odds > max(_CLEAR * np.median(of_named), 0)), Reason.OTHER_CLASS)
        believed = np.bincount(examples.labels, (odds > 0) * weights) > np.bincount(examples.labels, weights) / 2
        drop(~in_catch_all & (odds < _DOUBTFUL) & believed[examples.labels], Reason.OTHER_CLASS)
        belief = softmax(np.column_stack([0 * odds, odds]))[:, 0]
        scores = np.where(in_catch_all & ~trusted, belief, scores)
    return Verdicts(weights, reasons.tolist(), scores, warnings, copy_of)
