"""Writes that a kill, a full disk or a power cut cannot leave half done, and reads that never see one half done."""

import errno
import json
import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from c2c_hf.core.messages import C2CError

T = TypeVar("T")

ON_WINDOWS = sys.platform == "win32"

_PAUSES = [0.01 * 2**n for n in range(10)]  # Ten seconds in all.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
_unfinished_folders: set[Path] = set()  # `atomic_folder` syncs their files at the end, so `atomic` need not.


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block succeeds.

    Without `durable` nothing waits for the disk, so a power cut may tear the file. That suits a file which can be
    made again and whose reader notices the damage.
    """
    changed = _make_parents(path)
    durable = durable and _unfinished_folders.isdisjoint(path.parents)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with _blaming(path, temporary):
            yield temporary
            if durable:
                _sync(temporary)
            when_free(temporary.replace, path)
            if durable:
                _sync(*changed)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which durably replaces `path` if the block succeeds. For one writer at a time.

    Other processes read such a folder through `read_folder`.
    """
    changed = _make_parents(path)
    new, old = _beside(path, "new"), _beside(path, "old")

    def tidy() -> None:
        recover_folder(path)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)

    tidy()
    _unfinished_folders.add(new)
    try:
        with _blaming(path, new):
            new.mkdir()
            yield new
            _sync(*new.rglob("*"), new)
            if path.exists():
                when_free(path.rename, old)
            when_free(new.rename, path)
            _sync(*changed)
    finally:
        _unfinished_folders.discard(new)
        tidy()


def recover_folder(path: Path) -> None:
    """Swapping a folder takes two renames; undo a swap that was killed between them. Only the writer may call this."""
    old = _beside(path, "old")
    if old.exists() and not path.exists():
        when_free(old.rename, path)


def when_free(change: Callable[..., object], *arguments: object) -> None:
    """Move or delete something. Windows refuses that while a reader or a virus scanner has it open, so wait there."""
    for pause in _PAUSES if ON_WINDOWS else ():
        with suppress(PermissionError):
            change(*arguments)
            return
        time.sleep(pause)
    change(*arguments)


def folder_exists(path: Path) -> bool:
    """Also true between the two renames of `atomic_folder`, when `path` itself is missing."""
    return _version(path)[1] is not None


def read_folder(path: Path, read: Callable[[Path], T]) -> T:
    """Call `read` on one version of a folder that `atomic_folder` may be replacing. Changes nothing on disk.

    If the folder was swapped meanwhile, the result or error may come from a mix of two versions, so it reads again.
    """
    while True:
        version = _version(path)
        try:
            result = read(version[0])
        except (C2CError, OSError):
            if _version(path) == version:
                raise
        else:
            if _version(path) == version:
                return result


@contextmanager
def unless_read_only() -> Iterator[None]:
    """For writes to a cache, which are skipped where writing is not allowed. A full disk is still an error."""
    try:
        yield
    except OSError as error:
        if error.errno not in _READ_ONLY:
            raise


def output_file(name: str | os.PathLike[str], suffix: str) -> Path:
    """A file that the user named for a result. Call it before long work.

    Only a file of the same kind may be replaced, since `--csv *.jpg` names the first of the user's pictures.
    """
    path = Path(name).expanduser()
    if path.exists() and not (path.is_file() and path.suffix.lower() == suffix):
        raise C2CError(
            f"{path} exists and is no {suffix} file, so it is not replaced. Give a name such as out{suffix}."
        )
    check_writable(path.parent)
    return path


def check_writable(folder: Path) -> None:
    """Raise unless the folder can be written to, or made."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise C2CError(f"{nearest} is not a folder that can be written to. Name another place.")


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode()


def write_json(path: Path, value: Any, *, durable: bool = True) -> None:
    with atomic(path, durable=durable) as temporary:
        temporary.write_bytes(json_bytes(value))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _beside(path: Path, role: str) -> Path:
    return path.parent / f".{path.name}.{role}"


def _version(path: Path) -> tuple[Path, tuple[int, int] | None]:
    """Where the folder is now, and what tells it from its successor. Inodes are reused, so the time is needed too."""
    for place in (path, _beside(path, "old"), path):  # The swap may end between the first two looks.
        with suppress(OSError):
            status = place.stat()
            return place, (status.st_ino, status.st_ctime_ns)
    return path, None


def _make_parents(path: Path) -> list[Path]:
    """Return the folders that gain an entry: the new ones, and the first above them that was there."""
    folders = [path.parent]
    while not folders[-1].exists() and folders[-1] != folders[-1].parent:
        folders.append(folders[-1].parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    return folders


def _sync(*paths: Path) -> None:
    for path in paths:
        # Windows and some network file systems cannot sync a folder.
        with suppress(*[OSError] * path.is_dir()):
            descriptor = os.open(path, os.O_RDWR if ON_WINDOWS else os.O_RDONLY)
            try:
                os.fsync(descriptor)
                if sys.platform == "darwin":  # There, fsync leaves the data in the drive's own cache.
                    import fcntl

                    with suppress(OSError):  # Network file systems lack it.
                        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            finally:
                os.close(descriptor)


@contextmanager
def _blaming(path: Path, temporary: Path) -> Iterator[None]:
    """Make errors name `path`. On a full disk a failed write names no file, and a failed copy names its source."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM or error.filename == str(temporary):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
