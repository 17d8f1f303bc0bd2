"""Everything that resuming needs, in one safetensors file. Accelerate's own `save_state` would pickle."""

import hashlib
import json
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from c2c_hf.core.files import atomic
from c2c_hf.core.messages import C2CError
from c2c_hf.train.history import Epoch
from c2c_hf.train.selectors import Selection
from c2c_hf.train.steps import Stepper
from c2c_hf.train.task import TrainingTask

Tensors = dict[str, torch.Tensor]


class Checkpoint:
    def __init__(
        self, path: Path, task: TrainingTask, accelerator: Accelerator, stepper: Stepper, selection: Selection | None
    ) -> None:
        self._path, self._accelerator, self._stepper, self._selection = path, accelerator, stepper, selection
        self._run = _fingerprint(task, stepper.peers)

    def save(self, history: list[Epoch], best: Tensors) -> None:
        if not self._accelerator.is_main_process:
            return
        groups: dict[str, dict[str, Any]] = {"model": self._stepper.peers.state_dict(), "best": best}
        for index, state in self._stepper.optimiser.state_dict()["state"].items():
            groups[f"optimiser {index}"] = state
        if self._selection:
            groups["selection"] = {name: getattr(self._selection, name) for name in Selection.STATE}
        numbers = []
        for epoch in history:
            arrays = {name: value for name, value in vars(epoch).items() if isinstance(value, np.ndarray)}
            groups[f"epoch {epoch.number}"] = arrays
            numbers.append({name: value for name, value in vars(epoch).items() if name not in arrays})
        tensors = {
            f"{group}/{name}": torch.as_tensor(value).clone(memory_format=torch.contiguous_format)
            for group, values in groups.items()
            for name, value in values.items()
        }
        scaler = self._accelerator.scaler
        notes = {"run": self._run, "history": numbers, "scaler": scaler.state_dict() if scaler else None}
        with atomic(self._path) as temporary:
            save_file(tensors, temporary, {"notes": json.dumps(notes)})

    def load(self) -> tuple[list[Epoch], Tensors]:
        """Restore training, if there is a checkpoint. Gives its history and its best weights."""
        if not self._path.exists():
            return [], {}
        groups: dict[str, Tensors] = defaultdict(dict)
        try:
            with safe_open(self._path, "pt") as file:
                notes = json.loads(file.metadata()["notes"])
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/")
                    groups[group][name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise C2CError(f"The checkpoint {self._path} is damaged: delete it to start afresh.") from error
        if notes["run"] != self._run:
            raise C2CError(f"{self._path} is of a run with other data or settings: delete it, or use another folder.")

        self._stepper.peers.load_state_dict(groups["model"])
        state = {int(name.split()[1]): group for name, group in groups.items() if name.startswith("optimiser")}
        self._stepper.optimiser.load_state_dict(self._stepper.optimiser.state_dict() | {"state": state})
        if self._accelerator.scaler and notes["scaler"]:
            self._accelerator.scaler.load_state_dict(notes["scaler"])
        for name, value in groups["selection"].items():
            setattr(self._selection, name, value.numpy())
        history = [
            Epoch(**numbers, **{name: value.numpy() for name, value in groups[f"epoch {numbers['number']}"].items()})
            for numbers in notes["history"]
        ]
        return history, groups["best"]


def _fingerprint(task: TrainingTask, network: torch.nn.Module) -> str:
    """Of the settings, the rows and the network's shape. Not of features, which differ a little between devices."""
    examples = task.examples
    run = [
        asdict(task.tuning) | {"accumulate": None},  # May change, as after running out of memory.
        list(task.runtime.backbones),
        list(examples.names),
        task.validation and task.validation.labels.tolist(),
        examples.labels.tolist(),
        examples.trusted.tolist(),
        [picture.hash for picture in examples.pictures or ()],
        [(name, list(value.shape)) for name, value in network.state_dict().items()],
    ]
    return hashlib.sha256(json.dumps(run).encode()).hexdigest()
