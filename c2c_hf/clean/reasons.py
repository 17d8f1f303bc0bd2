"""Why a row is dropped."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from c2c_hf.core.examples import Verdicts
from c2c_hf.stats.rows import Rows


class Reason(IntEnum):
    """0 is a kept row."""

    DUPLICATE = 1
    SHARED = 2
    OFF_TOPIC = 3
    UNLIKE_THE_REST = 4
    OTHER_CLASS = 5


_PHRASES = ("", "duplicate", "found for another class", "off topic", "outlier", "looks like another class")


def verdicts(
    rows: Rows, weights: np.ndarray, reasons: np.ndarray, scores: np.ndarray, warnings: Sequence[str]
) -> Verdicts:
    """From the order of `rows` to the caller's."""
    return Verdicts(
        rows.restore(np.where(reasons == 0, weights, 0).astype(np.float32)),
        [_PHRASES[reason] for reason in rows.restore(reasons).tolist()],
        rows.restore(scores.astype(np.float32)),
        warnings,
    )
