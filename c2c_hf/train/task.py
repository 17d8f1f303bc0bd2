"""The input and the result of the training loop. Torch appears in annotations only."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from c2c_hf.core.examples import Examples, Verdicts
from c2c_hf.core.messages import Progress, silent
from c2c_hf.core.pictures import Picture
from c2c_hf.core.predictors import Layers
from c2c_hf.train.history import Epoch
from c2c_hf.train.selectors import Selector
from c2c_hf.train.settings import Schedule, SelectorSettings

if TYPE_CHECKING:
    import torch
    from accelerate import Accelerator

Preprocess = Callable[[Sequence[Any]], Any]  # PIL images -> float32 [picture, 3, height, width]
Network = Callable[[int], tuple[Any, Preprocess]]  # Number of classes -> a fresh image classifier, its preprocessing


@dataclass(frozen=True)
class Runtime:
    """Where training runs. By default, in this process on its best device, with no checkpoints."""

    accelerator: Accelerator | None = None
    checkpoint: Path | None = None  # Written after each epoch; training resumes from it.
    backbones: Sequence[str] = ()  # Their fingerprints, so that a checkpoint of others is refused.


@dataclass(frozen=True)
class WarmStart:
    """The last timestep's result, to carry on from."""

    names: Sequence[str]
    head: Layers
    tuned: torch.nn.Module | None


@dataclass(frozen=True)
class TrainingTask:
    examples: Examples
    weights: np.ndarray
    tuning: SelectorSettings
    selector: Selector | None = None
    budget_pictures: int = 1
    start: WarmStart | None = None
    validation: Examples | None = None
    network: Network | None = None
    runtime: Runtime = field(default_factory=Runtime)
    progress: Progress = silent

    @property
    def networks(self) -> int:
        return self.selector.networks if self.selector else 1

    @property
    def normalise(self) -> bool:
        return self._switch(self.tuning.normalise)

    @property
    def smooth(self) -> bool:
        return self._switch(self.tuning.smooth)

    def _switch(self, chosen: bool | None) -> bool:
        usual = self.selector is not None and self.selector.soft and self.tuning.release == "journal"
        return usual if chosen is None else chosen


@dataclass(frozen=True)
class Trained:
    head: Layers
    tuned: torch.nn.Module | None = None
    picture_logits: Callable[[Sequence[Picture]], np.ndarray] | None = None  # The logits of `tuned`.
    history: Sequence[Epoch] = ()
    chosen_epoch: int = 0
    effective_epochs: float = 0
    verdicts: Verdicts | None = None  # The selector's.
    warnings: Sequence[str] = ()


# (rows, a seed for augmentation or None) -> one batch
Inputs = Callable[[np.ndarray, int | None], "torch.Tensor"]


@dataclass(frozen=True)
class Plan:
    """How one head is trained. Its rate, batch size and epochs give way to those in `SelectorSettings`."""

    build: Callable[[], torch.nn.Module]  # A fresh network that ends in a Linear.
    inputs: Callable[[Examples], Inputs]
    export: Callable[[torch.nn.Module], Trained]
    optimiser: Callable[[Iterable[torch.nn.Parameter], float], torch.optim.Optimizer]
    schedule: Schedule
    learning_rate: float
    batch_size: int
    epochs: int
    max_gradient_norm: float | None = None


@dataclass(frozen=True)
class Looped:
    """A head that the training loop fits."""

    plan: Callable[[TrainingTask], Plan]
