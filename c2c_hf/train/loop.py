"""The one training loop, on Accelerate: probes, MLPs and fine-tuning, with or without a selector."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from accelerate import Accelerator

from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Examples
from c2c_hf.core.messages import C2CError
from c2c_hf.train.checkpoint import Checkpoint
from c2c_hf.train.history import Epoch
from c2c_hf.train.networks import fold_cosine
from c2c_hf.train.selectors import Selection, usable_omega
from c2c_hf.train.settings import budget_steps, epoch_order
from c2c_hf.train.steps import Stepper
from c2c_hf.train.task import Plan, Trained, TrainingTask

_FOLDING_SAMPLE = 32  # Rows from which the usual length of a feature vector is estimated.


def train(make_plan: Callable[[TrainingTask], Plan], task: TrainingTask) -> Trained:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(task.tuning.seed)
        return _Loop(make_plan(task), task).run()


class _Loop:
    def __init__(self, plan: Plan, task: TrainingTask) -> None:
        self.plan, self.task = plan, task
        self.accelerator = task.runtime.accelerator or Accelerator()
        training, self.validation_set = _split(task)
        self.validation_inputs = plan.inputs(self.validation_set.examples) if self.validation_set else None
        self.stops_early = self.validation_set is not None and task.tuning.early_stop != "none"
        self.rows = np.flatnonzero(training)
        self.stepper = Stepper(plan, task, training, self.accelerator)
        self.selection = Selection(task.selector, task.examples, task.tuning, training) if task.selector else None
        self.history: list[Epoch] = []
        self.chosen: Epoch  # The best so far; without early stopping, the last.
        self.best: dict[str, torch.Tensor] = {}

        # A budget replaces the head's usual epochs. Epochs that the user sets limit it further.
        tuning, size = task.tuning, self.stepper.batch_size
        self.steps = (tuning.epochs or plan.epochs) * math.ceil(len(self.rows) / size)
        if tuning.budget is not None:
            allowed = budget_steps(tuning.budget, task.budget_pictures, size)
            self.steps = min(allowed, self.steps) if tuning.epochs else allowed

    def run(self) -> Trained:
        path = self.task.runtime.checkpoint
        checkpoint = Checkpoint(path, self.task, self.accelerator, self.stepper, self.selection) if path else None
        if checkpoint:
            history, self.best = checkpoint.load()
            for epoch in history:
                self._note(epoch)
        while not self._finished():
            epoch = self._epoch()
            self._note(epoch)
            if self.stops_early and self.chosen is epoch:
                state = self.stepper.peers[0].state_dict()
                self.best = {name: value.to("cpu", copy=True) for name, value in state.items()}
            self.accelerator.log(epoch.figures(), step=epoch.steps)
            if checkpoint:
                checkpoint.save(self.history, self.best)
        self.task.progress("train", self.steps, self.steps)
        return self._result()

    def _note(self, epoch: Epoch) -> None:
        # A tie goes to the later epoch: a small validation set often ties, and selection improves with time.
        judged = self.stops_early and self.history
        if not judged or (epoch.validation_accuracy or 0) >= (self.chosen.validation_accuracy or 0):
            self.chosen = epoch
        self.history.append(epoch)
        self.plan.schedule.end_epoch(epoch.loss)

    def _finished(self) -> bool:
        if not self.history:
            return False
        last = self.history[-1]
        return last.steps >= self.steps or last.number - self.chosen.number >= self.task.tuning.patience

    def _epoch(self) -> Epoch:
        tuning, stepper, selection = self.task.tuning, self.stepper, self.selection
        number = len(self.history) + 1
        steps, drawn = (self.history[-1].steps, self.history[-1].drawn) if self.history else (0, 0)
        # Each epoch's randomness comes from its number, so a resumed run needs no saved generators.
        generator = np.random.default_rng([tuning.seed, number])
        seed = int(generator.integers(2**62))
        torch.manual_seed(seed + self.accelerator.process_index)
        order = epoch_order(self.rows, self.task.examples.labels, tuning.sampling, generator)
        order = order[: (self.steps - steps) * stepper.batch_size]

        if selection:
            selection.begin(number)
        stepper.peers.train()
        total, right = 0.0, 0
        for rows in np.split(order, range(stepper.batch_size, len(order), stepper.batch_size)):
            self.task.progress("train", steps, self.steps)
            rate = (tuning.learning_rate or self.plan.learning_rate) * self.plan.schedule.factor(steps / self.steps)
            loss, hits = stepper.step(rows, rate, seed, selection)
            if not math.isfinite(loss):
                raise C2CError(f"Training diverged in epoch {number}: set a learning rate below {rate:g}.")
            total, right, steps = total + loss * len(rows), right + hits, steps + 1

        epoch = Epoch(number, steps, drawn + len(order), total / len(order), right / len(order), rate, self._validate())
        if not selection:
            return epoch
        if len(unseen := selection.unseen()):
            selection.record(unseen, stepper.predict(stepper.inputs, unseen))
        return selection.end(epoch)

    def _validate(self) -> float | None:
        if self.validation_set is None or self.validation_inputs is None:
            return None
        return self.validation_set.accuracy(
            self.stepper.predict(self.validation_inputs, self.validation_set.rows)[0].argmax(axis=1)
        )

    def _result(self) -> Trained:
        network = self.stepper.peers[0].eval()
        if self.stops_early:
            network.load_state_dict(self.best)
        if self.task.normalise:
            sample = np.random.default_rng(0).permutation(self.rows)[:_FOLDING_SAMPLE]
            fold_cosine(network, self.stepper.inputs(sample, None).to(self.accelerator.device))

        omega, classes = self.task.tuning.omega, len(self.task.examples.names)
        raised = usable_omega(omega, classes)
        warning = f"With {classes} classes an omega of {omega:g} would teach nothing, so {raised:g} was used."
        return replace(
            self.plan.export(network.cpu()),
            history=self.history,
            chosen_epoch=self.chosen.number,
            effective_epochs=self.history[-1].drawn / len(self.rows),
            verdicts=self.selection.verdicts(self.chosen) if self.selection else None,
            warnings=[warning] if self.task.smooth and raised != omega and classes > 1 else [],
        )


_ONE_IN = 5  # Of the pictures, held out for validation.


@dataclass(frozen=True)
class ValidationSet:
    examples: Examples
    rows: np.ndarray
    labels: np.ndarray  # Of those rows, as the training examples number them.

    def accuracy(self, predicted: np.ndarray) -> float:
        """The mean over classes: the paper's ACA."""
        right, sizes = np.bincount(self.labels, predicted == self.labels), np.bincount(self.labels)
        return float((right[sizes > 0] / sizes[sizes > 0]).mean())


def _split(task: TrainingTask) -> tuple[np.ndarray, ValidationSet | None]:
    """A mask of the rows to train on, and the validation pictures."""
    examples, mode = task.examples, task.tuning.early_stop
    training = task.weights > 0
    if task.validation is not None and mode in ("auto", "none"):
        return training, _curated(task.validation, examples.names)
    if mode == "none" or (mode == "auto" and task.selector is None):
        return training, None

    pool = np.flatnonzero(training & (~examples.trusted if mode == "web" else examples.labelled))
    pool = np.random.default_rng(task.tuning.seed).permutation(pool)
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
    return training, ValidationSet(examples, held, examples.labels[held])


def _curated(validation: Examples, names: Sequence[str]) -> ValidationSet:
    known = {class_key(name): label for label, name in enumerate(names)}
    labels = np.array([known.get(class_key(name), -1) for name in validation.names])[validation.labels]
    rows = np.flatnonzero(labels >= 0)  # A continual run's later classes cannot judge this step.
    if not len(rows):
        raise C2CError("No validation picture is of a class being learned: check the validation set's class names.")
    return ValidationSet(validation, rows, labels[rows])
