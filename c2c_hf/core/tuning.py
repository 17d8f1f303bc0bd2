"""Every setting of a fit. The fields are named as the options and the recipe keys are."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from c2c_hf.core.messages import C2CError

BUDGETS = {"tight": 0.5, "normal": 1, "relaxed": 4}  # In epochs over the first timestep.


@dataclass(frozen=True)
class Tuning:
    """`None` leaves a setting to the head or the selector, which use their paper's."""

    head: str = "gda"
    clean: str = "auto"
    seed: int = 0

    budget: str | int | None = None  # A name in `BUDGETS`, or a number of optimiser steps.
    budget_pictures: int | None = None  # The size of the first timestep; by default, of the first fit.
    sampling: str = "balanced"
    epochs: int | None = None
    batch_size: int | None = None  # For one optimiser step, over all processes and accumulated parts.
    learning_rate: float | None = None
    accumulate: int = 1
    k: int = 1  # Neighbours that vote in the KNN head.

    duplicate_cosine: float = 0.99
    outlier_cosine: float = 0.2

    release: str = "journal"  # Which of the two published versions of Softly Update-Drop.
    drop_rate: float = 0.25  # tau
    ramp_epochs: int = 10  # t_k
    omega: float = 0.5
    labelled_omega: float = 0.8
    normalise: bool | None = None
    smooth: bool | None = None
    drop: bool = True
    early_stop: str = "auto"
    patience: int = 20

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            self._require(name, getattr(self, name) in choices, f"one of {', '.join(choices)}")
        for name in ("budget_pictures", "epochs", "batch_size"):
            self._require(name, getattr(self, name) is None or _whole(getattr(self, name)), "a whole number from 1")
        for name in ("accumulate", "k", "ramp_epochs", "patience"):
            self._require(name, _whole(getattr(self, name)), "a whole number from 1")
        for name in ("omega", "labelled_omega"):
            self._require(name, 0 < _number(getattr(self, name)) <= 1, "above 0 and at most 1")
        for name in ("duplicate_cosine", "outlier_cosine"):
            self._require(name, -1 <= _number(getattr(self, name)) <= 1, "between -1 and 1")
        for name in ("normalise", "smooth", "drop"):
            self._require(name, getattr(self, name) in (None, True, False), "true or false")
        self._require("seed", _whole(self.seed, 0) and self.seed < 2**63, "a whole number from 0")
        self._require("drop_rate", 0 <= _number(self.drop_rate) < 1, "at least 0 and below 1")
        rate = self.learning_rate
        self._require("learning_rate", rate is None or 0 < _number(rate) < math.inf, "a number above 0, such as 0.001")

        if isinstance(self.budget, str) and self.budget.isdecimal():  # As a command line gives it.
            object.__setattr__(self, "budget", int(self.budget))
        named = self.budget in (None, *BUDGETS)
        self._require("budget", named or _whole(self.budget), f"{', '.join(BUDGETS)} or a number of optimiser steps")

    def _require(self, name: str, met: bool, wanted: str) -> None:
        if not met:
            raise C2CError(f"{name} cannot be {getattr(self, name)!r}: it must be {wanted}.")


_CHOICES = {
    "sampling": ("balanced", "uniform"),
    "release": ("journal", "conference"),
    "early_stop": ("auto", "labelled", "web", "none"),
}


def _whole(value: object, least: int = 1) -> bool:
    return isinstance(value, Integral) and _number(value) >= least


def _number(value: object) -> float:
    """NaN, which fails every comparison, for what is not a number."""
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
