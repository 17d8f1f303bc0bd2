"""A picture, known by its content, and a folder of small copies."""

import hashlib
import io
import os
import re
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from c2c_hf.core.decoding import DECODE_ERRORS, decode, identify, scaled_down
from c2c_hf.core.files import atomic, when_free
from c2c_hf.core.messages import C2CError

MAX_PIXELS = 120_000_000
MAX_FILE_BYTES = 750_000_000  # Just over an uncompressed 16-bit RGB picture of MAX_PIXELS.
_QUICK_TO_READ = 16_000_000  # Bytes. A larger file must show a picture's header before the rest is read.
_JPEG_END = b"\xff\xd9"
_SUFFIX = re.compile(r"\.(a?png|avifs?|bmp|gif|hei[cf]|ico|jfif|jp2|jpe?g|jpe|mpo|p[bgp]m|tiff?|webp)", re.IGNORECASE)
_METADATA = ("exif", "xmp", "icc_profile", "photoshop", "comment")
_PROJECT_OUTPUTS = ("store", "model", "contact-sheet.jpg")  # A project may lie among the user's pictures.
# Deleted files and thumbnails, which macOS, Windows and network drives keep under names that are not hidden elsewhere.
SYSTEM_FOLDERS = ("__MACOSX", "$RECYCLE.BIN", "$Recycle.Bin", "#recycle", "@Recycle", "@eaDir")
_LARGE = 16_000_000
_one_large_at_a_time = threading.Lock()


class UnreadablePicture(C2CError):
    def __init__(self, reason: str, path: Path | None = None) -> None:
        super().__init__(f"{path}: {reason}" if path else reason)
        self.reason, self.path = reason, path


@dataclass(frozen=True)
class Picture:
    hash: str  # SHA-256 of the original bytes, in hex.
    source: Path | bytes = field(repr=False)
    copy_size: int | None = None  # Set if `source` is a `PictureStore`'s small copy, not the bytes that were hashed.

    @classmethod
    def of(cls, source: str | os.PathLike[str] | bytes) -> "Picture":
        """Hashes without decoding, so a damaged picture is found by `open`."""
        if isinstance(source, bytes):
            return cls(hashlib.sha256(source).hexdigest(), source)
        path = Path(source)
        _check_file(path)
        with _reading(path), path.open("rb") as file:
            return cls(hashlib.file_digest(file, "sha256").hexdigest(), path)

    def open(self, size: int | None = None) -> Image.Image:
        """Upright and in RGB. With `size` it may come smaller, but never with its shorter side cut below `size`."""
        with _reading(self.source):
            source = _whole_copy(self.source) if self.copy_size and isinstance(self.source, Path) else self.source
            with identify(source, MAX_PIXELS) as image:
                return decode(image, size)


def picture_files(folder: Path) -> list[Path]:
    """The pictures under a folder, sorted: files with a picture's suffix, and others that start like a picture."""
    return list(each_picture_file(folder))


def each_picture_file(folder: Path, skipping: Path | None = None) -> Iterator[Path]:
    """As `picture_files`, holding only the names in the folders that it is inside. It does not enter `skipping`."""
    visited = {skipping.resolve()} - {folder.resolve()} if skipping else set()

    def walk(parent: Path) -> Iterator[Path]:
        if (real := parent.resolve()) in visited:  # A link that leads back up.
            return
        visited.add(real)
        _, folders, names = next(os.walk(parent), ("", [], []))
        skipped = (*SYSTEM_FOLDERS, *(_PROJECT_OUTPUTS if "project.json" in names and "store" in folders else ()))
        are_folders = set(folders)
        for name in sorted(name for name in folders + names if not name.startswith(".") and name not in skipped):
            if name in are_folders:
                yield from walk(parent / name)
            elif (path := parent / name).is_file() and _is_picture(path):
                yield path

    return walk(folder)


def shrink(data: bytes, size: int, max_pixels: int = MAX_PIXELS) -> bytes:
    """A JPEG with no metadata whose shorter side is at most `size`. Raises UnreadablePicture."""
    with _reading(data, max_pixels), identify(data, max_pixels) as original:
        width, height = original.size
        plain = original.format == "JPEG" and original.mode == "RGB" and original.info.keys().isdisjoint(_METADATA)
        with _one_large_at_a_time if width * height > _LARGE else nullcontext():
            image = decode(original, size)
            scale = min(size / min(image.size), 8 * size / max(image.size))
            if scale < 1:
                image = scaled_down(image, scale)
        if plain and _JPEG_END in data and image.size == (width, height) and len(data) < 3 * width * height:
            return data  # Compressing a thumbnail again would only blur it.
        output = io.BytesIO()
        image.save(output, "JPEG", quality=95)
        return output.getvalue()


class PictureStore:
    """Small JPEG copies, each named by the hash of its original."""

    def __init__(self, folder: Path, size: int = 256) -> None:
        self.folder = Path(folder)
        self.size = size

    def add(self, source: Path | bytes) -> Picture:
        """Keep a small copy, unless a whole one is here already."""
        if isinstance(source, Path):
            _check_file(source)
        with _reading(source):
            data = source.read_bytes() if isinstance(source, Path) else source
        hash = Picture.of(data).hash
        with suppress(OSError):
            _whole_copy(self.path(hash))
            return self.get(hash)
        return self.put(hash, shrink(data, self.size))

    def put(self, hash: str, jpeg: bytes) -> Picture:
        """Keep what `shrink` made elsewhere."""
        with atomic(self.path(hash), durable=False) as temporary:
            temporary.write_bytes(jpeg)
        return self.get(hash)

    def get(self, hash: str) -> Picture:
        return Picture(hash, self.path(hash), self.size)

    def has(self, hash: str) -> bool:
        try:
            return self.path(hash).stat().st_size > 0  # A power cut can leave a renamed file empty.
        except FileNotFoundError:
            return False

    def remove(self, hashes: Iterable[str]) -> None:
        for hash in hashes:
            when_free(partial(self.path(hash).unlink, missing_ok=True))

    def path(self, hash: str) -> Path:
        return Path(self.file_name(hash))

    def file_name(self, hash: str) -> str:
        """`path` as text, which is ten times as quick to make."""
        if not hash.isalnum():
            raise C2CError(f"{hash!r} is not a picture's hash.")
        return f"{self.folder}/{hash[:2]}/{hash}.jpg"


def _check_file(path: Path) -> None:
    """Refuse what would take long to read and cannot be used."""
    with _reading(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadablePicture("not a regular file", path)
        if status.st_size > MAX_FILE_BYTES:
            raise UnreadablePicture(f"over the limit of {MAX_FILE_BYTES // 1_000_000} MB for a picture", path)
        if status.st_size > _QUICK_TO_READ:
            identify(path, MAX_PIXELS).close()


def _whole_copy(path: Path) -> bytes:
    """A power cut can leave a copy's tail as zeros, which Pillow would decode without complaint."""
    data = path.read_bytes()
    if _JPEG_END not in data:
        raise OSError("the stored copy is cut short")
    return data


def _is_picture(path: Path) -> bool:
    if _SUFFIX.fullmatch(path.suffix):
        return True
    try:
        identify(path, MAX_PIXELS).close()
    except (*DECODE_ERRORS, Warning):
        return False
    return True


@contextmanager
def _reading(source: Path | bytes, max_pixels: int = MAX_PIXELS) -> Iterator[None]:
    path = source if isinstance(source, Path) else None
    try:
        yield
    except UnidentifiedImageError as error:
        raise UnreadablePicture("not a picture in a known format", path) from error
    except Image.DecompressionBombError as error:
        raise UnreadablePicture(f"over the limit of {max_pixels:,} pixels", path) from error
    except (*DECODE_ERRORS, Warning) as error:  # The host program may have made Pillow's warnings errors.
        reason = getattr(error, "strerror", None) or f"damaged picture ({' '.join(str(error).split())})"
        raise UnreadablePicture(reason, path) from error
