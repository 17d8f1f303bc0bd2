"""Safetensors files, and the cache under HF_HOME that all projects share."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from c2c_hf.core.files import atomic, read_json, write_json
from c2c_hf.core.messages import C2CError

Tensors = dict[str, np.ndarray]


def shared_cache() -> Path:
    from huggingface_hub.constants import HF_HOME

    # Raise the number when a change would make an entry come out differently.
    return Path(HF_HOME) / "c2c-hf" / "1"


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def stamp(path: Path) -> tuple[int, int, int]:
    """Changes when the file does, and is the same for its hard links."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def digest(path: Path) -> str:
    """The SHA-256 of a large file, computed once for each state of it."""
    memo = shared_cache() / "digests" / f"{key_of(stamp(path))}.json"
    with suppress(OSError, ValueError):
        return read_json(memo)
    with path.open("rb") as file:
        value = hashlib.file_digest(file, "sha256").hexdigest()
    with suppress(OSError):  # A read-only cache must not stop a prediction.
        write_json(memo, value)
    return value


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise C2CError(f"{path} is missing or damaged ({error}). Download or make it again.") from error


def load_settings(path: Path) -> dict[str, Any]:
    with reading(path):
        settings = read_json(path)
        if not isinstance(settings, dict):
            raise ValueError("not a JSON object")
    return settings


def load_tensors(path: Path, wanted: Callable[[str], bool] = lambda name: True) -> Tensors:
    with reading(path), safe_open(path, "numpy") as file:
        names = file.keys()
        if any(file.get_slice(name).get_dtype() == "BF16" for name in names):
            import ml_dtypes  # noqa: F401  # Teaches numpy that type, but takes a third of a second.
        return {name: file.get_tensor(name) for name in filter(wanted, names)}


def tensor_names(path: Path) -> list[str]:
    with reading(path), safe_open(path, "numpy") as file:
        return file.keys()


def save_tensors(path: Path, tensors: Mapping[str, np.ndarray]) -> None:
    with atomic(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file({name: np.asarray(a, order="C") for name, a in tensors.items()}, temporary, {"format": "pt"})
        except SafetensorError as error:
            raise C2CError(f"Could not write {path} ({error}). Is the disk full?") from error
        temporary.chmod(mode)  # safetensors ignores the umask, which would hide a model from other users.


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:  # Another drive, or a file system with no hard links.
        shutil.copyfile(source, target)
