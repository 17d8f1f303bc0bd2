"""Training on frozen features, with the settings of "From Categories to Classifiers"."""

from collections.abc import Callable

import numpy as np
import torch

from c2c_hf.core.examples import Examples
from c2c_hf.core.predictors import joined
from c2c_hf.train.networks import as_layers, linears
from c2c_hf.train.settings import LinearDecay, OnPlateau, Schedule
from c2c_hf.train.task import Inputs, Plan, Trained, TrainingTask


def probe_plan(task: TrainingTask, build: Callable[[int, int], torch.nn.Module]) -> Plan:
    """`build(width, classes)` gives a Sequential of Linear layers with ReLU, and perhaps dropout, between them."""
    width = sum(features.vectors.shape[1] for features in task.examples.features)
    schedule: type[Schedule]
    batch_size, epochs, schedule = 512, 300, OnPlateau
    if task.selector and task.tuning.budget is None:
        # Dropping starts in the third epoch, so the probe must have learned by then: an epoch gets about 32 steps.
        # The rate falls linearly, because a plateau in the loss means nothing while the rows change every epoch.
        batch_size, epochs, schedule = int(np.clip(len(task.weights) // 32, 8, 512)), 60, LinearDecay
    return Plan(
        lambda: build(width, len(task.examples.names)),
        _vectors,
        lambda network: Trained(as_layers(linears(network))),
        torch.optim.Adam,
        schedule(),
        learning_rate=1e-3,
        batch_size=batch_size,
        epochs=epochs,
    )


def _vectors(examples: Examples) -> Inputs:
    x = joined(examples.features)
    return lambda rows, seed: torch.from_numpy(np.asarray(x[rows], np.float32))
