"""Softly Update-Drop and the methods that its paper compares it with. Each is a rule for the one training loop."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from c2c_hf.train.formulas import cross_entropy, lowest


@dataclass(frozen=True)
class Seen:
    """What the networks made of some rows."""

    log_p: np.ndarray  # [network, row, class]: of this step within a mini-batch, of the last epoch over the whole set.
    change: np.ndarray  # [network, row]: the probability cross-entropy of the last two epochs.
    labels: np.ndarray

    @property
    def loss(self) -> np.ndarray:
        return -self.log_p[:, np.arange(len(self.labels)), self.labels]


@dataclass(frozen=True)
class Selector:
    score: Callable[[Seen], np.ndarray]  # [network, row]: each network learns from the rows with its low scores.
    reason: str
    whole_set: bool = True  # Chooses once an epoch, not in each mini-batch.
    networks: int = 1  # The first is the one that is saved.
    soft: bool = True  # By default trains with the cosine classifier and smoothed labels.
    keep: Callable[[np.ndarray, float], np.ndarray] = lowest  # (one network's scores, drop rate) -> mask


def _between_peers(seen: Seen) -> np.ndarray:
    return np.tile(cross_entropy(seen.log_p[0], seen.log_p[1]), (2, 1))


def _agreement(seen: Seen) -> np.ndarray:
    first, second = seen.log_p.argmax(axis=-1)
    return np.tile(first == second, (2, 1))


_UNSTABLE, _HIGH_LOSS = "unstable prediction", "high loss"

SELECTORS = {
    "update-drop": Selector(lambda seen: seen.change, _UNSTABLE),
    "loss-drop": Selector(lambda seen: seen.loss, _HIGH_LOSS),
    "batch-drop": Selector(lambda seen: seen.change, _UNSTABLE, whole_set=False),
    "peer-drop": Selector(_between_peers, "networks differ", networks=2),
    # Reversing the scores makes each network choose for the other.
    "co-teaching": Selector(lambda seen: seen.loss[::-1], _HIGH_LOSS, whole_set=False, networks=2, soft=False),
    "co-teaching-update-drop": Selector(lambda seen: seen.change[::-1], _UNSTABLE, whole_set=False, networks=2),
    "decoupling": Selector(
        _agreement, "networks agree", whole_set=False, networks=2, soft=False, keep=lambda agree, rate: ~agree
    ),
}
