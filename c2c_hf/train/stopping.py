"""Early stopping: which pictures judge an epoch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Examples
from c2c_hf.core.messages import C2CError
from c2c_hf.train.job import Job

_ONE_IN = 5


@dataclass(frozen=True)
class Judge:
    examples: Examples
    rows: np.ndarray
    labels: np.ndarray  # Of those rows, as the training examples number them.

    def accuracy(self, predicted: np.ndarray) -> float:
        """The mean over classes: the paper's ACA."""
        right, sizes = np.bincount(self.labels, predicted == self.labels), np.bincount(self.labels)
        return float((right[sizes > 0] / sizes[sizes > 0]).mean())


def split(job: Job) -> tuple[np.ndarray, Judge | None]:
    """A mask of the rows to train on, and the validation pictures."""
    examples, mode = job.examples, job.tuning.early_stop
    training = job.weights > 0
    if job.validation is not None and mode in ("auto", "none"):
        return training, _curated(job.validation, examples.names)
    if mode == "none" or (mode == "auto" and job.selector is None):
        return training, None

    pool = np.flatnonzero(training & (~examples.trusted if mode == "web" else examples.labelled))
    pool = np.random.default_rng(job.tuning.seed).permutation(pool)
    classes = [pool[examples.labels[pool] == label] for label in range(len(examples.names))]
    parts = [rows[: len(rows) // _ONE_IN] for rows in classes]
    if mode == "auto" and not all(map(len, parts)):
        return training, None
    held = np.concatenate(parts)
    if not len(held):
        raise C2CError(
            f"early_stop {mode} needs a class with {_ONE_IN} {mode} pictures or more: add some, or use none."
        )
    training[held] = False
    return training, Judge(examples, held, examples.labels[held])


def _curated(validation: Examples, names: Sequence[str]) -> Judge:
    known = {class_key(name): label for label, name in enumerate(names)}
    labels = np.array([known.get(class_key(name), -1) for name in validation.names])[validation.labels]
    rows = np.flatnonzero(labels >= 0)  # A continual run's later classes cannot judge this step.
    if not len(rows):
        raise C2CError("No validation picture is of a class being learned: check the validation set's class names.")
    return Judge(validation, rows, labels[rows])
