"""A researcher's head, named in a recipe by its file."""

import importlib.util
import sys
from pathlib import Path

from c2c_hf.core.messages import C2CError
from c2c_hf.experiments.settings import Run
from c2c_hf.train.heads import HEADS
from c2c_hf.train.task import Looped


def head_file(run: Run) -> Path | None:
    return Path(run.locate(run.tuning.head)) if run.tuning.head.endswith(".py") else None


def register_head(name: str, path: Path) -> None:
    """Runs the file, which defines `fit(examples, weights, tuning)` or, to use the training loop, `plan(job)`."""
    spec = importlib.util.spec_from_file_location(f"c2c_own_head_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise C2CError(f"The head file {path} does not exist. Give its path from here or from the recipe's folder.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # Dataclasses look their module up.
    spec.loader.exec_module(module)
    if hasattr(module, "plan"):
        HEADS[name] = Looped(module.plan)
    elif hasattr(module, "fit"):
        HEADS[name] = module.fit
    else:
        raise C2CError(f"{path} defines no head. Give it a function fit(examples, weights, tuning) or plan(job).")
