"""The one training loop, on Accelerate: probes, MLPs and fine-tuning, with or without a selector."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from accelerate import Accelerator

from c2c_hf.core.messages import C2CError
from c2c_hf.train import stopping
from c2c_hf.train.checkpoint import Checkpoint
from c2c_hf.train.formulas import usable_omega
from c2c_hf.train.history import Epoch
from c2c_hf.train.job import Job, Plan, Trained
from c2c_hf.train.networks import fold_cosine
from c2c_hf.train.schedules import budget_steps, epoch_order
from c2c_hf.train.selection import Selection
from c2c_hf.train.steps import Stepper

_FOLDING_SAMPLE = 32


def train(make_plan: Callable[[Job], Plan], job: Job) -> Trained:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(job.tuning.seed)
        return _Loop(make_plan(job), job).run()


class _Loop:
    def __init__(self, plan: Plan, job: Job) -> None:
        self.plan, self.job = plan, job
        self.accelerator = job.runtime.accelerator or Accelerator()
        training, self.judge = stopping.split(job)
        self.judge_inputs = plan.inputs(self.judge.examples) if self.judge else None
        self.stops_early = self.judge is not None and job.tuning.early_stop != "none"
        self.rows = np.flatnonzero(training)
        self.stepper = Stepper(plan, job, training, self.accelerator)
        self.selection = Selection(job.selector, job, training) if job.selector else None
        self.history: list[Epoch] = []
        self.chosen: Epoch  # The best so far; without early stopping, the last.
        self.best: dict[str, torch.Tensor] = {}

        # A budget replaces the head's usual epochs. Epochs that the user sets limit it further.
        tuning, size = job.tuning, self.stepper.batch_size
        self.steps = (tuning.epochs or plan.epochs) * math.ceil(len(self.rows) / size)
        if tuning.budget is not None:
            allowed = budget_steps(tuning.budget, job.budget_pictures, size)
            self.steps = min(allowed, self.steps) if tuning.epochs else allowed

    def run(self) -> Trained:
        path = self.job.runtime.checkpoint
        checkpoint = Checkpoint(path, self.job, self.accelerator, self.stepper, self.selection) if path else None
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
        self.job.progress("train", self.steps, self.steps)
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
        return last.steps >= self.steps or last.number - self.chosen.number >= self.job.tuning.patience

    def _epoch(self) -> Epoch:
        tuning, stepper, selection = self.job.tuning, self.stepper, self.selection
        number = len(self.history) + 1
        steps, drawn = (self.history[-1].steps, self.history[-1].drawn) if self.history else (0, 0)
        # Each epoch's randomness comes from its number, so a resumed run needs no saved generators.
        generator = np.random.default_rng([tuning.seed, number])
        seed = int(generator.integers(2**62))
        torch.manual_seed(seed + self.accelerator.process_index)
        order = epoch_order(self.rows, self.job.examples.labels, tuning.sampling, generator)
        order = order[: (self.steps - steps) * stepper.batch_size]

        if selection:
            selection.begin(number)
        stepper.peers.train()
        total, right = 0.0, 0
        for rows in np.split(order, range(stepper.batch_size, len(order), stepper.batch_size)):
            self.job.progress("train", steps, self.steps)
            rate = (tuning.learning_rate or self.plan.learning_rate) * self.plan.schedule.factor(steps / self.steps)
            loss, hits = stepper.step(rows, rate, seed, selection)
            if not math.isfinite(loss):
                raise C2CError(f"Training diverged in epoch {number}: set a learning rate below {rate:g}.")
            total, right, steps = total + loss * len(rows), right + hits, steps + 1

        epoch = Epoch(number, steps, drawn + len(order), total / len(order), right / len(order), rate, self._validate())
        if not selection:
            return epoch
        if len(unseen := selection.unseen()):
            selection.record(unseen, stepper.look(stepper.inputs, unseen))
        return selection.end(epoch)

    def _validate(self) -> float | None:
        if self.judge is None or self.judge_inputs is None:
            return None
        return self.judge.accuracy(self.stepper.look(self.judge_inputs, self.judge.rows)[0].argmax(axis=1))

    def _result(self) -> Trained:
        network = self.stepper.peers[0].eval()
        if self.stops_early:
            network.load_state_dict(self.best)
        if self.job.normalise:
            sample = np.random.default_rng(0).permutation(self.rows)[:_FOLDING_SAMPLE]
            fold_cosine(network, self.stepper.inputs(sample, None).to(self.accelerator.device))

        omega, classes = self.job.tuning.omega, len(self.job.examples.names)
        raised = usable_omega(omega, classes)
        warning = f"With {classes} classes an omega of {omega:g} would teach nothing, so {raised:g} was used."
        return replace(
            self.plan.export(network.cpu()),
            history=self.history,
            chosen_epoch=self.chosen.number,
            effective_epochs=self.history[-1].drawn / len(self.rows),
            verdicts=self.selection.verdicts(self.chosen) if self.selection else None,
            warnings=[warning] if self.job.smooth and raised != omega and classes > 1 else [],
        )
