"""One optimiser step, or one prediction, shared among the processes.

Every process draws the same mini-batch, computes its own slice, and sees everyone's predictions. So each makes
the same selection, and the gradient is that of one process.
"""

from contextlib import nullcontext

import numpy as np
import torch
from accelerate import Accelerator

from c2c_hf.train.networks import build_peers, smoothed_loss
from c2c_hf.train.selectors import Selection, usable_omega
from c2c_hf.train.task import Inputs, Plan, TrainingTask


class Stepper:
    def __init__(self, plan: Plan, task: TrainingTask, training: np.ndarray, accelerator: Accelerator) -> None:
        self._plan, self._accelerator, self._parts = plan, accelerator, task.tuning.accumulate
        self.batch_size = task.tuning.batch_size or plan.batch_size
        self.inputs = plan.inputs(task.examples)
        self.peers = build_peers(plan, task)
        optimiser = plan.optimiser(self.peers.parameters(), plan.learning_rate)
        self._model, self.optimiser = accelerator.prepare(self.peers, optimiser)

        self._labels = task.examples.labels.astype(np.int64)
        self._weights = (task.weights * training).astype(np.float32)
        if task.tuning.sampling == "balanced":  # Otherwise a class with low weights would still count for less.
            totals, sizes = np.bincount(self._labels, self._weights), np.bincount(self._labels, training)
            self._weights *= (sizes / np.maximum(totals, 1e-12))[self._labels]
        self._omega = np.ones(len(self._labels), np.float32)
        if task.smooth:
            classes = len(task.examples.names)
            self._omega[:] = usable_omega(task.tuning.omega, classes)
            self._omega[task.examples.labelled] = usable_omega(task.tuning.labelled_omega, classes)

    def step(self, rows: np.ndarray, rate: float, seed: int, selection: Selection | None) -> tuple[float, int]:
        """Learn from a mini-batch. Gives the first network's mean loss, and how many labels it predicted."""
        accelerator, whole = self._accelerator, self._weights[rows].sum()
        used, loss, right = np.zeros(len(self.peers)), 0.0, 0
        parts = np.array_split(rows, min(self._parts, len(rows)))
        for part in parts:
            with nullcontext() if part is parts[-1] else accelerator.no_sync(self._model):
                log_p = self._model(self.inputs(self._mine(part), seed).to(accelerator.device))
                shared = self._shared(log_p, len(part))
                weights = np.tile(self._weights[part], (len(self.peers), 1))
                if selection:
                    selection.record(part, shared.numpy(force=True))
                    weights *= selection.keep(part)
                losses = smoothed_loss(shared, self._tensor(self._labels[part]), self._tensor(self._omega[part]))
                totals = (losses * self._tensor(weights)).sum(dim=1)
                # Processes average their gradients, and each has only its slice's.
                accelerator.backward(totals.sum() * (accelerator.num_processes / float(whole)))
            used += weights.sum(axis=1)
            loss += totals[0].item()
            right += int((shared[0].numpy(force=True).argmax(axis=1) == self._labels[part]).sum())

        if selection:  # The mean is over the kept rows, whose number is known only now.
            for network, weight in zip(self.peers, used, strict=True):
                for parameter in network.parameters():
                    if weight and parameter.grad is not None:
                        parameter.grad *= float(whole / weight)
        self._update(rate)
        return float(loss / max(used[0], 1e-12)), right

    @torch.no_grad()
    def predict(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Log-probabilities [network, row, class], with no dropout or augmentation."""
        self.peers.eval()
        size = max(1, self.batch_size // self._parts)
        found = [
            self._shared(self.peers(inputs(self._mine(part), None).to(self._accelerator.device)), len(part)).cpu()
            for part in np.split(rows, range(size, len(rows), size))
        ]
        return torch.cat(found, dim=1).numpy()

    def _update(self, rate: float) -> None:
        if self._plan.max_gradient_norm:
            self._accelerator.unscale_gradients()
            for network in self.peers:
                torch.nn.utils.clip_grad_norm_(network.parameters(), self._plan.max_gradient_norm)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        self.optimiser.zero_grad()

    def _mine(self, rows: np.ndarray) -> np.ndarray:
        """A process with nothing to do still takes a row, because all must join in averaging the gradient."""
        mine = rows[self._accelerator.process_index :: self._accelerator.num_processes]
        return mine if len(mine) else rows[:1]

    def _shared(self, log_p: torch.Tensor, count: int) -> torch.Tensor:
        """All processes' slices in the mini-batch's order. Gradients flow through this process's."""
        index, processes = self._accelerator.process_index, self._accelerator.num_processes
        if processes == 1:
            return log_p
        mine = log_p.new_zeros(len(log_p), count, log_p.shape[-1])
        mine[:, index::processes] = log_p[:, : len(range(index, count, processes))]
        return self._accelerator.reduce(mine.detach(), "sum") + (mine - mine.detach())

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._accelerator.device)
