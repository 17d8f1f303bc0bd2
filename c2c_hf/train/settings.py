"""The training loop's settings, which docs/methods.md explains, and the budgets and schedules that they name."""

import math
from dataclasses import dataclass

import numpy as np

from c2c_hf.core.examples import FitSettings
from c2c_hf.core.options import Option, either, flag, number, one_of, whole

BUDGETS = {"tight": 0.5, "normal": 1, "relaxed": 4}  # In epochs over the first timestep.


@dataclass(kw_only=True)
class LoopSettings(FitSettings):
    """A setting that stays None is left to the head or the selector, which use their paper's."""

    # A name in `BUDGETS`, or a number of optimiser steps.
    budget: Option[str | int, str | int | None] = Option(None, either(one_of(*BUDGETS), whole()))
    # The size of the first timestep; by default, of the first fit.
    budget_pictures: Option[int, int | None] = Option(None, whole())
    sampling: Option[str, str] = Option("balanced", one_of("balanced", "uniform"))
    epochs: Option[int, int | None] = Option(None, whole())
    # For one optimiser step, over all processes and accumulated parts.
    batch_size: Option[int, int | None] = Option(None, whole())
    learning_rate: Option[float, float | None] = Option(
        None, number("a number above 0, such as 0.001", lambda rate: 0 < rate < math.inf)
    )
    accumulate: Option[int, int] = Option(1, whole())
    early_stop: Option[str, str] = Option("auto", one_of("auto", "labelled", "web", "none"))
    patience: Option[int, int] = Option(20, whole())
    normalise: Option[bool, bool | None] = Option(None, flag)  # Cosine logits.
    smooth: Option[bool, bool | None] = Option(None, flag)  # Label smoothing.


@dataclass(kw_only=True)
class SelectorSettings(LoopSettings):
    """Softly Update-Drop's. The paper calls `drop_rate` tau, and `ramp_epochs` t_k."""

    release: Option[str, str] = Option("journal", one_of("journal", "conference"))
    drop_rate: Option[float, float] = Option(0.25, number("at least 0 and below 1", lambda rate: 0 <= rate < 1))
    ramp_epochs: Option[int, int] = Option(10, whole())
    drop: Option[bool, bool] = Option(True, flag)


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
