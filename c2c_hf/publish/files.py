"""A repository's content before it is written or sent: its files by name, on disk or in memory."""

from pathlib import Path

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


def write_files(files: Files, folder: Path) -> None:
    for name, file in files.items():
        with atomic(folder / name) as temporary:
            temporary.write_bytes(content(file))
