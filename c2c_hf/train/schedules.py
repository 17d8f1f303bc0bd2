"""How long training runs, at what rate, and in which order it sees the pictures."""

import math

import numpy as np

from c2c_hf.train.settings import BUDGETS


def budget_steps(budget: str | int, pictures: int, batch_size: int) -> int:
    """A normal budget is one epoch over the first timestep's pictures."""
    if isinstance(budget, str):
        return max(1, int(BUDGETS[budget] * math.ceil(pictures / batch_size)))
    return budget


class Schedule:
    """A constant rate. A schedule's state comes from the epochs' losses alone, so a checkpoint need not hold it."""

    def end_epoch(self, loss: float) -> None:
        pass

    def factor(self, done: float) -> float:
        """What multiplies the learning rate, when this share of the steps has been taken."""
        return 1


class LinearDecay(Schedule):
    def factor(self, done: float) -> float:
        return 1 - done


class OnPlateau(Schedule):
    """A tenth after more than 10 flat epochs, as torch's ReduceLROnPlateau."""

    _factor, _best, _flat = 1.0, math.inf, 0

    def end_epoch(self, loss: float) -> None:
        self._best, self._flat = (loss, 0) if loss < self._best * (1 - 1e-4) else (self._best, self._flat + 1)
        if self._flat > 10:
            self._factor, self._flat = self._factor / 10, 0

    def factor(self, done: float) -> float:
        return self._factor


def epoch_order(rows: np.ndarray, labels: np.ndarray, sampling: str, generator: np.random.Generator) -> np.ndarray:
    """As many draws as there are rows. Balanced, the classes take turns, each cycling through its shuffled rows."""
    rows = generator.permutation(rows)
    if sampling == "uniform":
        return rows
    rows = rows[np.argsort(labels[rows], kind="stable")]
    _, starts, sizes = np.unique(labels[rows], return_index=True, return_counts=True)
    draw = np.arange(len(rows))
    group = generator.permutation(len(sizes))[draw % len(sizes)]
    return generator.permutation(rows[starts[group] + draw // len(sizes) % sizes[group]])
