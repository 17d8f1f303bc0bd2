"""What the training loop records."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Epoch:
    """One pass, or the part of one that the budget allowed. Figures are the first network's."""

    number: int
    steps: int  # Optimiser steps so far.
    drawn: int  # Pictures drawn so far.
    loss: float
    accuracy: float  # On the training labels, wrong ones included.
    learning_rate: float
    validation_accuracy: float | None = None  # The mean over classes.

    # With a selector, for each row of the examples:
    dropped: np.ndarray | None = None
    losses: np.ndarray | None = None
    scores: np.ndarray | None = None  # Probability cross-entropy with the epoch before; NaN in the first.
    batch_noise: np.ndarray | None = None  # The share dropped of each mini-batch.

    def figures(self) -> dict[str, float]:
        """The single numbers, for a tracker or JSON."""
        figures = {name: value for name, value in vars(self).items() if isinstance(value, int | float)}
        return figures if self.dropped is None else figures | {"dropped_share": float(self.dropped.mean())}
