"""The equations of Softly Update-Drop ("Exploiting Web Images for Fine-Grained Visual Recognition...")."""

import math
from collections.abc import Sequence

import numpy as np

from c2c_hf.train.settings import SelectorSettings

COSINE_SCALE = 30
WARM_UP = 2  # The score compares two epochs, so nothing is dropped before the third.


def cross_entropy(log_p: np.ndarray, log_q: np.ndarray) -> np.ndarray:
    """-sum_j p_j log q_j along the last axis."""
    return -(np.exp(log_p) * log_q).sum(axis=-1)


def probability_cross_entropy(newer: np.ndarray, older: np.ndarray, release: str) -> np.ndarray:
    """The paper's score, from the log-probabilities of two consecutive epochs. The releases swap them."""
    return cross_entropy(newer, older) if release == "journal" else cross_entropy(older, newer)


def drop_rate(epoch: int, tuning: SelectorSettings) -> float:
    """r(e), with epochs counted from 1."""
    if epoch <= WARM_UP or not tuning.drop:
        return 0.0
    late = int(tuning.release == "conference")
    ramp = tuning.ramp_epochs - late
    return tuning.drop_rate * (min((epoch - WARM_UP - late) / ramp, 1) if ramp else 1)


def lowest(scores: np.ndarray, rate: float) -> np.ndarray:
    """A mask of the floor((1 - r) N) lowest scores. Of equals, the earlier row is kept."""
    count = math.floor(round((1 - rate) * len(scores), 6))  # (1 - 0.8) * 10 is 1.9999999999999996.
    kept = np.zeros(len(scores), bool)
    kept[np.argsort(scores, kind="stable")[:count]] = True
    return kept


def usable_omega(omega: float, classes: int) -> float:
    """An omega of 1/M or less teaches nothing or the opposite: then the label takes a share of the rest too."""
    return omega if omega * classes > 1 else omega + (1 - omega) / classes


def overlap_rate(window: Sequence[np.ndarray]) -> float:
    """N_o / (N r): of the rows dropped in the window's last epoch, the share dropped in all. NaN if none was."""
    dropped = window[-1].sum()
    return float(np.logical_and.reduce(window).sum() / dropped) if dropped else math.nan
