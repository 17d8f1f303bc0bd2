"""Writes an export into a folder that may also hold the user's own files, which are never changed."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from c2c_hf.core.files import read_json, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.publish.files import Files, write_files


@dataclass(frozen=True)
class Destination:
    """A hidden list in the folder holds the SHA-256 of each file that the last export of this format wrote.

    A file may be replaced or deleted only while it still has that content.
    """

    folder: Path
    format: str

    def check(self, names: Iterable[str]) -> None:
        """Raise if these files cannot be written. Call it before long work."""
        written = self._written()
        for name in names:
            path = self.folder / name
            if blocking := next((parent for parent in path.parents if parent.is_file()), None):
                raise C2CError(f"{blocking} is a file, where the export needs a folder. Name another folder.")
            if (path.exists() or path.is_symlink()) and not self._is_ours(name, written):
                why = "was changed after it was exported" if name in written else "is not from this kind of export"
                raise C2CError(f"{path} {why}, and would be overwritten. Move it, or name another folder.")

    def write(self, files: Files) -> None:
        """Replace the last export with these files, whose names are relative and use "/"."""
        self.check(files)
        old, new = self._written(), {name: [_sha256(file)] for name, file in files.items()}
        # While files are being replaced, both versions are listed, so that a killed export can be run again.
        write_json(self._list, {name: old.get(name, []) + new.get(name, []) for name in old | new})
        write_files(files, self.folder)
        for name in old.keys() - new.keys():
            if self._is_ours(name, old):
                (self.folder / name).unlink()
                for parent in Path(name).parents[:-1]:
                    with suppress(OSError):  # It is not empty.
                        (self.folder / parent).rmdir()
        write_json(self._list, new)

    @property
    def _list(self) -> Path:
        return self.folder / f".c2c-{self.format}.json"

    def _written(self) -> dict[str, list[str]]:
        """A damaged list vouches for nothing."""
        with suppress(OSError, ValueError, AttributeError, TypeError):
            return {name: list(hashes) for name, hashes in read_json(self._list).items()}
        return {}

    def _is_ours(self, name: str, written: Mapping[str, list[str]]) -> bool:
        path = self.folder / name
        inside = path.resolve().is_relative_to(self.folder.resolve()) and not path.is_symlink()
        return name in written and inside and path.is_file() and _sha256(path) in written[name]


def _sha256(file: Path | bytes) -> str:
    if isinstance(file, bytes):
        return hashlib.sha256(file).hexdigest()
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
