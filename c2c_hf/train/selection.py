"""A selector at work: it remembers each epoch's predictions, and says which rows a step may learn from."""

from dataclasses import replace

import numpy as np

from c2c_hf.core.examples import Verdicts
from c2c_hf.train.formulas import drop_rate, probability_cross_entropy
from c2c_hf.train.history import Epoch
from c2c_hf.train.job import Job
from c2c_hf.train.selectors import Seen, Selector


class Selection:
    STATE = ("latest", "change", "kept")  # What must last from one epoch to the next.

    def __init__(self, selector: Selector, job: Job, training: np.ndarray) -> None:
        self._selector, self._tuning = selector, job.tuning
        self._names, self._labels = job.examples.names, job.examples.labels
        self._training = training
        self._droppable = training & ~job.examples.trusted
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
            belief = -Seen(self.latest, self.change, self._labels).loss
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
        losses = Seen(self.latest, self.change, self._labels).loss[0]
        noise = np.array(self._noise, np.float32)
        return replace(epoch, dropped=~self.kept[0], losses=losses, scores=self.change[0], batch_noise=noise)

    def verdicts(self, epoch: Epoch) -> Verdicts:
        assert epoch.dropped is not None and epoch.losses is not None
        kept = ~epoch.dropped
        self._spare_a_row_of_each_class(kept, -epoch.losses)
        found, left = self._counts(self._training), self._counts(self._training & kept)
        warnings = [
            f"{self._tuning.clean} kept only {left[label]} of the {found[label]} pictures of {self._names[label]!r}:"
            " look at them, or try --clean auto."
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
        scores = self._selector.score(Seen(self.latest[:, rows], self.change[:, rows], self._labels[rows]))
        kept[:, droppable] = [self._selector.keep(of_network, self._rate) for of_network in scores]
        return kept

    def _spare_a_row_of_each_class(self, kept: np.ndarray, belief: np.ndarray) -> None:
        emptied = (self._counts(self._training) > 0) & (self._counts(self._training & kept) == 0)
        for label in np.flatnonzero(emptied):
            rows = np.flatnonzero(self._training & (self._labels == label))
            kept[rows[belief[rows].argmax()]] = True

    def _counts(self, mask: np.ndarray) -> np.ndarray:
        return np.bincount(self._labels[mask], minlength=len(self._names))
