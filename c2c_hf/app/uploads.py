"""Files that the page has sent. They lie in a temporary folder until the app stops, or until room is needed.

The page sends each file in a request of its own, under the name of a batch, and then posts a form that names the batch.
So a large folder needs no large request, and a file whose connection broke can be sent again.
"""

import hashlib
import math
import re
import shutil
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path

from c2c_hf.core.classlist import file_name
from c2c_hf.core.messages import C2CError
from c2c_hf.model import Prediction

_LEAST_BYTES = 50_000  # A smaller file counts as this, so that the limits in bytes also bound the number of files.


@dataclass
class Tried:
    """A picture under Try."""

    id: str
    path: Path
    answer: tuple[str | None, Prediction] | None = None  # With the id of the fit that gave it.


@dataclass
class _Sender:
    sizes: dict[Path, int] = field(default_factory=dict)  # The oldest file first.
    tried: list[Tried] = field(default_factory=list)  # The newest first.


class Uploads:
    def __init__(self, most_file_bytes: int, most_bytes_each: float = math.inf, most_bytes: float = math.inf) -> None:
        self.most_file_bytes, self._most_bytes_each, self._most_bytes = most_file_bytes, most_bytes_each, most_bytes
        self._folder = tempfile.TemporaryDirectory(prefix="c2c-uploads-", ignore_cleanup_errors=True)
        self._root = Path(self._folder.name).resolve()
        self._senders: dict[str, _Sender] = {}  # By token, the longest silent first.
        self._lock = threading.Lock()

    def receive(self, token: str, batch: str, name: str, data: bytes) -> None:
        """`name` is the file's path in the folder that was dropped."""
        if any(not part.strip(". ") for part in name.split("/")):
            raise C2CError(f"{name!r} is not a file's name.")
        path = self._batch_folder(token, batch).joinpath(*map(file_name, name.split("/")))
        with self._lock:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            sender = self._senders[token] = self._senders.pop(token, _Sender())
            sender.sizes[path] = max(len(data), _LEAST_BYTES)
            if self._most_bytes < math.inf:
                self._make_room(sender)

    def batch(self, token: str, batch: str, count: str) -> Path:
        """The batch's folder, which must hold as many files as the page says that it sent."""
        folder = self._batch_folder(token, batch)
        if not folder.is_dir() or str(sum(path.is_file() for path in folder.rglob("*"))) != count:
            raise C2CError("Not all of those files could be kept; send fewer at a time, with names that differ.")
        return folder

    def tried(self, token: str) -> list[Tried]:
        sender = self._senders.get(token)
        return [each for each in sender.tried if each.path.exists()] if sender else []

    def set_tried(self, token: str, tried: list[Tried]) -> None:
        if sender := self._senders.get(token):
            sender.tried = tried

    def without_folders(self, message: str) -> str:
        """A message about an uploaded file names it as its user does."""
        return re.sub(
            re.escape(str(self._root)) + r"([/\\]\w+){2}([/\\]?)", lambda path: "" if path[2] else "That", message
        )

    def close(self) -> None:
        self._folder.cleanup()

    def _batch_folder(self, token: str, batch: str) -> Path:
        if not re.fullmatch("[0-9a-z]{1,32}", batch):
            raise C2CError("Choose some pictures first.")
        return self._folder_of(token) / batch

    def _folder_of(self, token: str) -> Path:
        """A project records the paths that its photos came from, so those must not hold the token."""
        return self._root / hashlib.sha256(token.encode()).hexdigest()[:32]

    def _make_room(self, sender: _Sender) -> None:
        while sum(sender.sizes.values()) > self._most_bytes_each:
            del sender.sizes[oldest := next(iter(sender.sizes))]
            oldest.unlink(missing_ok=True)
        while sum(sum(each.sizes.values()) for each in self._senders.values()) > self._most_bytes:
            del self._senders[token := next(iter(self._senders))]
            shutil.rmtree(self._folder_of(token), ignore_errors=True)
