"""Writes that a kill or a full disk cannot leave half done."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `path` if the block succeeds. For one writer at a time."""
    new, old = _beside(path, "new"), _beside(path, "old")
    recover_folder(path)
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    new.mkdir(parents=True)
    try:
        yield new
        if path.exists():
            path.rename(old)
        new.rename(path)
    finally:
        recover_folder(path)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)


def recover_folder(path: Path) -> None:
    """Swapping a folder takes two renames; undo a swap that was killed between them."""
    old = _beside(path, "old")
    if old.exists() and not path.exists():
        old.rename(path)


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode()


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(json_bytes(value))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _beside(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name}.{role}")
