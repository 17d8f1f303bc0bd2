"""Finished runs on disk. One is used again only if its settings, pictures, backbones and code are all unchanged."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

from safetensors.numpy import load_file, save_file

import c2c_hf
from c2c_hf.core.files import atomic, read_json, write_json
from c2c_hf.experiments.benchmark import Benchmark
from c2c_hf.experiments.own_head import head_file
from c2c_hf.experiments.settings import Run
from c2c_hf.experiments.training_set import TrainingSet
from c2c_hf.train.history import Epoch

_LIBRARIES = ("numpy", "torch", "transformers", "accelerate", "faiss-cpu", "datasets", "pillow")
_ARRAYS = ("dropped", "losses", "scores", "batch_noise")


@cache
def versions() -> dict[str, str]:
    sources = sorted(Path(c2c_hf.__file__).parent.rglob("*.py"))
    return {
        "c2c-hf": c2c_hf.__version__,
        "c2c-hf source": hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16],
        "python": python_version(),
        **{name: version(name) for name in _LIBRARIES},
    }


def run_id(run: Run, settings: dict[str, Any], benchmark: Benchmark, training: TrainingSet) -> str:
    own_head = head_file(run)
    facts = [
        settings,
        versions(),
        own_head and own_head.read_bytes().hex(),
        repr(benchmark.classes),
        [picture.hash for picture in benchmark.test.pictures],
        [array.tolist() for array in (benchmark.test.labels, *benchmark.test.members)],
        [(row.picture.hash, row.label, row.step, row.engine) for row in (*training.rows, *training.validation)],
        sorted(training.lost.items()),
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def save_run(path: Path, record: dict[str, Any], history: Sequence[Epoch]) -> None:
    """The JSON file comes last, as the mark that the run is finished."""
    arrays = {f"{e.number}.{name}": a for e in history for name in _ARRAYS if (a := getattr(e, name)) is not None}
    if arrays:
        with atomic(path.with_suffix(".safetensors")) as temporary:
            save_file({name: array.copy() for name, array in arrays.items()}, temporary)
    epochs = [{name: value for name, value in vars(epoch).items() if name not in _ARRAYS} for epoch in history]
    write_json(path, record | {"epochs": epochs})


def load_history(path: Path) -> list[Epoch]:
    """The last step's epochs, if a selector recorded what it made of each picture."""
    if not path.with_suffix(".safetensors").exists():
        return []
    arrays = load_file(path.with_suffix(".safetensors"))
    epochs = read_json(path)["epochs"]
    return [Epoch(**epoch | {name: arrays.get(f"{epoch['number']}.{name}") for name in _ARRAYS}) for epoch in epochs]
