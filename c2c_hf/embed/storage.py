"""Safetensors files, and the cache under HF_HOME that all projects share."""

import hashlib
import json
import os
import re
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

_QUICK_TO_HASH = 1 << 22  # Bytes.


def shared_cache() -> Path:
    from huggingface_hub.constants import HF_HOME

    # Raise the number when a change would make an entry come out differently.
    return Path(HF_HOME) / "c2c-hf" / "1"


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def stamp(file: Path | os.stat_result) -> tuple[int, int, int]:
    """Changes when the file does, and is the same for its hard links."""
    status = file.stat() if isinstance(file, Path) else file
    return status.st_ino, status.st_size, status.st_mtime_ns


def digest(path: Path) -> str:
    """A file's SHA-256. That of a large file is computed once for each `stamp`."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())  # Of the open file, since the path may lead to another by now.
        if status.st_size < _QUICK_TO_HASH:
            return hashlib.file_digest(file, "sha256").hexdigest()
        with suppress(OSError, ValueError):
            return read_json(_memo(status))
        value = hashlib.file_digest(file, "sha256").hexdigest()
    _remember(status, value)
    return value


def copy_with_digest(source: Path, target: Path) -> None:
    """Copy a large file, and spare the copy from being hashed."""
    before, value = stamp(source), digest(source)
    shutil.copyfile(source, target)
    if stamp(source) == before:
        _remember(target.stat(), value)


def _memo(status: os.stat_result) -> Path:
    return shared_cache() / "digests" / f"{key_of(stamp(status))}.json"


def _remember(status: os.stat_result, value: str) -> None:
    with suppress(OSError):  # A read-only or full cache must not stop a prediction.
        write_json(_memo(status), value, durable=False)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise C2CError(f"{path} is missing or damaged ({error}). Download or make it again.") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """safetensors reports the system's errors, such as a full disk, as text that ends in "(os error 28)"."""
    try:
        yield
    except SafetensorError as error:
        if number := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1])), str(path)) from error
        raise C2CError(f"Could not write {path} ({error}).") from error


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


def save_tensors(path: Path, tensors: Mapping[str, np.ndarray], *, durable: bool = True) -> None:
    with atomic(path, durable=durable) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        with writing(path):
            save_file({name: np.asarray(a, order="C") for name, a in tensors.items()}, temporary, {"format": "pt"})
        temporary.chmod(mode)  # safetensors ignores the umask, which would hide a model from other users.


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:  # Another drive, or a file system with no hard links.
        shutil.copyfile(source, target)
