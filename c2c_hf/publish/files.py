"""A repository's content before it is written or sent: its files by name, on disk or in memory."""

import json
from pathlib import Path
from typing import Any

from c2c_hf.core.files import atomic

Files = dict[str, Path | bytes]


def files_in(folder: Path, pattern: str = "*", prefix: str = "") -> Files:
    """Hidden files and bytecode are this machine's, not the folder's content."""
    found: Files = {}
    for path in sorted(folder.rglob(pattern)):
        name = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in name.parts):
            found[prefix + name.as_posix()] = path
    return found


def content(file: Path | bytes) -> bytes:
    return file.read_bytes() if isinstance(file, Path) else file


def size(file: Path | bytes) -> int:
    return file.stat().st_size if isinstance(file, Path) else len(file)


def json_file(value: Any) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode()


def write_files(files: Files, folder: Path) -> None:
    for name, file in files.items():
        with atomic(folder / name) as temporary:
            temporary.write_bytes(content(file))
