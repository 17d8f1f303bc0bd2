"""The settings of the training loop and of its selectors. docs/methods.md explains each."""

import math
from dataclasses import dataclass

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
