"""A head that the user wrote: a file with `fit(examples, weights, tuning)` or, for the training loop, `plan(job)`."""

import sys
from pathlib import Path
from types import ModuleType

from c2c_hf.core.messages import C2CError
from c2c_hf.train.heads import HEADS
from c2c_hf.train.task import Looped


def read_head(path: Path) -> bytes:
    if not path.is_file():
        raise C2CError(f"The head file {path} does not exist; check its path, or choose another head.")
    return path.read_bytes()


def register_head(name: str, path: Path, source: bytes) -> None:
    """Runs `source`. The file is not read again, so what the caller has checked is what runs."""
    module = ModuleType(f"c2c_own_head_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module  # Dataclasses look their module up.
    exec(compile(source, path, "exec"), vars(module))
    if hasattr(module, "plan"):
        HEADS[name] = Looped(module.plan)
    elif hasattr(module, "fit"):
        HEADS[name] = module.fit
    else:
        raise C2CError(f"{path} defines no head. Give it a function fit(examples, weights, tuning) or plan(job).")
