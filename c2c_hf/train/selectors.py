"""Softly Update-Drop, and the methods that its paper compares it with. Each chooses the rows that a step learns from.

The paper is "Exploiting Web Images for Fine-Grained Visual Recognition by Eliminating Noisy Samples and Utilizing Hard
Ones". docs/methods.md has its equations.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from c2c_hf.core import advice
from c2c_hf.core.examples import Examples, Verdicts
from c2c_hf.train.history import Epoch
from c2c_hf.train.settings import SelectorSettings

COSINE_SCALE = 30  # As in the authors' journal release.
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


@dataclass(frozen=True)
class Predictions:
    """What the networks made of some rows."""

    log_p: np.ndarray  # [network, row, class]: of this step within a mini-batch, of the last epoch over the whole set.
    change: np.ndarray  # [network, row]: the probability cross-entropy of the last two epochs.
    labels: np.ndarray

    @property
    def loss(self) -> np.ndarray:
        return -self.log_p[:, np.arange(len(self.labels)), self.labels]


@dataclass(frozen=True)
class Selector:
    score: Callable[[Predictions], np.ndarray]  # [network, row]: each network learns from the rows with its low scores.
    reason: str
    whole_set: bool = True  # Chooses once an epoch, not in each mini-batch.
    networks: int = 1  # The first is the one that is saved.
    soft: bool = True  # By default trains with the cosine classifier and smoothed labels.
    keep: Callable[[np.ndarray, float], np.ndarray] = lowest  # (one network's scores, drop rate) -> mask


def _between_peers(seen: Predictions) -> np.ndarray:
    return np.tile(cross_entropy(seen.log_p[0], seen.log_p[1]), (2, 1))


def _agreement(seen: Predictions) -> np.ndarray:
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


class Selection:
    STATE = ("latest", "change", "kept")  # What must last from one epoch to the next.

    def __init__(self, selector: Selector, examples: Examples, tuning: SelectorSettings, training: np.ndarray) -> None:
        self._selector, self._tuning = selector, tuning
        self._names, self._labels = examples.names, examples.labels
        self._training = training
        self._droppable = training & ~examples.trusted
        shape = (selector.networks, len(self._labels))
        self.latest = np.zeros((*shape, len(self._names)), np.float32)  # Log-probabilities.
        self.change = np.full(shape, np.nan, np.float32)
        self.kept = np.ones(shape, bool)

    def begin(self, epoch: int) -> None:
        self._rate = drop_rate(epoch, self._tuning)
        self._before = self.latest.copy() if epoch > 1 else None
        self._unseen = np.ones(len(self._labels), bool)
        self._noise: list[float] = []
        if self._selector.whole_set and self._rate:
            self.kept = self._choose(np.arange(len(self._labels)))
            belief = -Predictions(self.latest, self.change, self._labels).loss
            for kept, of_label in zip(self.kept, belief, strict=True):
                self._spare_a_row_of_each_class(kept, of_label)

    def record(self, rows: np.ndarray, log_p: np.ndarray) -> None:
        self.latest[:, rows] = log_p
        self._unseen[rows] = False

    def keep(self, rows: np.ndarray) -> np.ndarray:
        """Which rows of a recorded mini-batch each network learns from."""
        kept = self.kept[:, rows] if self._selector.whole_set or not self._rate else self._choose(rows)
        self.kept[:, rows] = kept
        self._noise.append(1 - kept[0].mean())
        return kept

    def unseen(self) -> np.ndarray:
        """Rows that this epoch did not draw. They must be recorded too, before it ends."""
        return np.flatnonzero(self._unseen)

    def end(self, epoch: Epoch) -> Epoch:
        """The epoch's record, with the selector's part added."""
        if self._before is not None:
            self.change = probability_cross_entropy(self.latest, self._before, self._tuning.release)
        losses = Predictions(self.latest, self.change, self._labels).loss[0]
        noise = np.array(self._noise, np.float32)
        return replace(epoch, dropped=~self.kept[0], losses=losses, scores=self.change[0], batch_noise=noise)

    def verdicts(self, epoch: Epoch) -> Verdicts:
        assert epoch.dropped is not None and epoch.losses is not None
        kept = ~epoch.dropped
        self._spare_a_row_of_each_class(kept, -epoch.losses)
        found, left = self._counts(self._training), self._counts(self._training & kept)
        warnings = [
            f"{self._tuning.clean} kept only {left[label]} of the {found[label]} pictures of {self._names[label]!r}:"
            f" look at them, or {advice.AUTO_CLEANING}."
            for label in np.flatnonzero((left < found) & ((left == 1) | (4 * left <= found))).tolist()
        ]
        if self._tuning.drop and self._tuning.drop_rate and not drop_rate(epoch.number, self._tuning):
            warnings.append(
                f"{self._tuning.clean} dropped nothing: the model is that of epoch {epoch.number}, before dropping"
                " starts. Give it more epochs or a larger budget, or turn early stopping off."
            )
        reasons = ["" if stays else self._selector.reason for stays in kept]
        return Verdicts(kept.astype(np.float32), reasons, np.exp(-epoch.losses), warnings)

    def _choose(self, rows: np.ndarray) -> np.ndarray:
        kept = np.ones((self._selector.networks, len(rows)), bool)
        droppable = self._droppable[rows]
        rows = rows[droppable]
        scores = self._selector.score(Predictions(self.latest[:, rows], self.change[:, rows], self._labels[rows]))
        kept[:, droppable] = [self._selector.keep(of_network, self._rate) for of_network in scores]
        return kept

    def _spare_a_row_of_each_class(self, kept: np.ndarray, belief: np.ndarray) -> None:
        emptied = (self._counts(self._training) > 0) & (self._counts(self._training & kept) == 0)
        for label in np.flatnonzero(emptied):
            rows = np.flatnonzero(self._training & (self._labels == label))
            kept[rows[belief[rows].argmax()]] = True

    def _counts(self, mask: np.ndarray) -> np.ndarray:
        return np.bincount(self._labels[mask], minlength=len(self._names))
