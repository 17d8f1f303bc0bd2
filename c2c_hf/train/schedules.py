"""How long training runs, at what rate, and in which order it sees the pictures."""

import math
from collections.abc import Sequence

import numpy as np

from c2c_hf.core.tuning import BUDGETS


def budget_steps(budget: str | int, pictures: int, batch_size: int) -> int:
    """A normal budget is one epoch over the first timestep's pictures."""
    if isinstance(budget, str):
        return max(1, int(BUDGETS[budget] * math.ceil(pictures / batch_size)))
    return budget


def linear_decay(done: float, losses: Sequence[float]) -> float:
    return 1 - done


def on_plateau(done: float, losses: Sequence[float]) -> float:
    """A tenth after more than 10 flat epochs. Unlike torch's scheduler it holds no state for a checkpoint to save."""
    factor, best, flat = 1.0, math.inf, 0
    for loss in losses:
        best, flat = (loss, 0) if loss < best * (1 - 1e-4) else (best, flat + 1)
        if flat > 10:
            factor, flat = factor / 10, 0
    return factor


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
