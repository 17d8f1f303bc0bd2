"""Vectors by name, in shards that are never changed once written, so any number of processes can add to one folder.

A shard is a safetensors file with a row for each vector in `keys` (16 bytes of the name's SHA-256), `vectors` and
`checksums`. Keys are matched as arrays and only the rows asked for are read, so memory does not grow with the cache.
"""

import errno
import hashlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from c2c_hf.core.files import unless_read_only, when_free
from c2c_hf.core.pictures import Picture
from c2c_hf.core.stored import StoredPictures, hashes_of
from c2c_hf.embed.storage import Tensors, save_tensors

# Given positions in a list of names, yields batches of those positions with their vectors. It may leave some out.
Compute = Callable[[np.ndarray], Iterable[tuple[Sequence[int], np.ndarray]]]

_KEY = np.dtype("S16")
_SHARD_ROWS = 16_384
_SHARD_SECONDS = 10  # The most work that a killed run loses.
_BLOCK_ROWS = 2048  # Read and copied at a time.
_LARGE = 1 << 28  # Bytes of vectors, above which they are mapped from a file and not held in memory.
_SMALL_SHARD = 1 << 23  # Bytes.
_MOST_SMALL_SHARDS = 512  # Opening this many takes under a tenth of a second. More are merged.
_LOCK = ".lock"  # Held while shards are replaced, so that merging cannot bring back a row that is being forgotten.
_VARIANT = "\0"  # In a name, it parts a picture's hash from the version of it that was embedded.
_STEM = np.dtype("S12")  # The start of a key, which all variants of a name share.


class VectorCache:
    """The vectors of one cache key. Nothing is kept if there is no folder, or if it cannot be written to."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._pending: list[tuple[np.ndarray, np.ndarray]] = []
        self._pending_rows = 0
        self._flushed = time.monotonic()
        if folder:
            _merge_small_shards(folder)

    def __contains__(self, name: str) -> bool:
        """Whether it was in the folder when this was first asked."""
        return bool(_find(self._stored, _keys([name]))[0] >= 0)

    def add(self, names: Sequence[str], vectors: np.ndarray) -> None:
        self._add(_keys(names), vectors)

    def flush(self) -> None:
        pending, self._pending, self._pending_rows = self._pending, [], 0
        if self._folder and pending:
            with unless_read_only():
                _write(self._folder, pending, durable=False)  # A torn row fails its checksum.
        self._flushed = time.monotonic()

    def read(self, names: Iterable[str], width: int, compute: Compute = lambda positions: ()) -> np.ndarray:
        """A row for each name. Those that are missing or damaged come from `compute`, each once, and are added.

        A row that `compute` leaves out is zeros. `width` matters only if all are.
        """
        keys = _keys(names)
        wanted, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        missing = np.ones(len(wanted), bool)

        def batches() -> Iterator[tuple[Sequence[int] | np.ndarray, np.ndarray]]:
            for places, vectors in self._found(wanted, missing):
                yield first[places], vectors
            for positions, vectors in compute(np.sort(first[missing])):
                self._add(keys[list(positions)], vectors)
                yield positions, vectors

        result = None
        try:
            for positions, vectors in batches():
                if result is None:
                    result = self._allocate(len(keys), vectors.shape[1])
                result[positions] = vectors
        finally:
            self.flush()
        if result is None:
            return np.zeros((len(keys), width), np.float32)
        for repeats in _blocks(np.flatnonzero(first[inverse] != np.arange(len(keys)))):
            result[repeats] = result[first[inverse[repeats]]]
        return result

    def lacks(self, names: Iterable[str]) -> np.ndarray:
        """For each name, whether its row is missing or damaged."""
        wanted, inverse = np.unique(_keys(names), return_inverse=True)
        missing = np.ones(len(wanted), bool)
        deque(self._found(wanted, missing), maxlen=0)
        return missing[inverse]

    def _found(self, wanted: np.ndarray, missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of places in the sorted keys `wanted`, with their vectors. Each place is struck from `missing`."""
        # A table of the keys' first 24 bits spares the search for nearly all the keys that are not wanted.
        likely = np.zeros(1 << 24, bool)
        likely[_first_bits(wanted)] = True
        for shard in _shards(self._folder):
            places, maybe = np.full(len(shard.keys), -1), likely[_first_bits(shard.keys)]
            places[maybe] = _find(wanted, shard.keys[maybe])
            rows = np.flatnonzero(places >= 0)
            for sound, vectors in shard.read(rows[missing[places[rows]]]):
                missing[places[sound]] = False
                yield places[sound], vectors

    @cached_property
    def _stored(self) -> np.ndarray:
        return np.sort(np.concatenate([_keys([]), *(shard.keys for shard in _shards(self._folder))]))

    def _add(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        self._pending.append((keys, vectors))
        self._pending_rows += len(keys)
        if self._pending_rows >= _SHARD_ROWS or time.monotonic() - self._flushed > _SHARD_SECONDS:
            self.flush()

    def _allocate(self, rows: int, width: int) -> np.ndarray:
        if 4 * rows * width <= _LARGE:
            return np.zeros((rows, width), np.float32)
        folder = Path(tempfile.gettempdir())
        if self._folder:  # Preferred, since the temporary folder may itself be held in memory.
            with unless_read_only():
                self._folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=self._folder).close()
                folder = self._folder
        if shutil.disk_usage(folder).free < 4 * rows * width:  # Filling a mapped file on a full disk kills the process.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
        with tempfile.TemporaryFile(dir=folder) as file:
            return np.memmap(file, np.float32, "w+", shape=(rows, width))


def namer(cache: Path | None) -> Callable[[Picture], str]:
    """How pictures are named in this cache. A stored copy has its original's hash but other pixels, so one is marked.

    The bare hash means the copy in a project's cache (`store/features`) and the original anywhere else, because that
    is what caches written by version 0.1 hold.
    """
    if cache and Path(cache).resolve().parts[-2:] == ("store", "features"):
        return lambda picture: picture.hash if picture.copy_size else f"{picture.hash}{_VARIANT}original"
    return lambda picture: f"{picture.hash}{_VARIANT}{picture.copy_size}" if picture.copy_size else picture.hash


def names_of(pictures: Sequence[Picture], cache: Path | None) -> Iterator[str]:
    """As `namer`, without making a `Picture` for each of millions."""
    name = namer(cache)
    if not (isinstance(pictures, StoredPictures) and pictures):
        return map(name, pictures)
    variant = name(pictures[0]).removeprefix(pictures.hash(0))
    return (hash + variant for hash in hashes_of(pictures))


def forget(cache: Path, hashes: Iterable[str]) -> None:
    """Remove every feature of these pictures and of their stored copies, as when their owner withdraws them."""
    from filelock import FileLock

    unwanted = np.unique(_keys(hashes).astype(_STEM))
    for folder in sorted(Path(cache).glob("*/")) if len(unwanted) else ():
        with FileLock(folder / _LOCK):
            replaced = []
            for shard in _shards(folder):
                kept = np.flatnonzero(_find(unwanted, shard.keys.astype(_STEM)) < 0)
                if len(kept) < len(shard.keys) or not len(kept):  # An unreadable shard may hold them too.
                    _write(folder, shard.entries(kept))
                    replaced.append(shard.path)
            for path in replaced:
                when_free(path.unlink)


class _Shard:
    """An open shard. One whose header or length is wrong has no keys."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file = path, file
        self.keys = _keys([])
        size, length = os.fstat(file.fileno()).st_size, int.from_bytes(file.read(8), "little")
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            header = json.loads(file.read(min(length, 4096)))
            header.pop("__metadata__", None)
            spans = {name: [8 + length + at for at in tensor["data_offsets"]] for name, tensor in header.items()}
            self._starts = {name: start for name, (start, _) in spans.items()}
            count, self._width = header["vectors"]["shape"]
            row_bytes = {"keys": _KEY.itemsize, "vectors": 4 * self._width, "checksums": 8}
            fits = all(end - start == count * row_bytes[name] for name, (start, end) in spans.items())
            if fits and max(end for _, end in spans.values()) == size:
                self.keys = self._column("keys", _KEY, count)

    def read(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of the undamaged ones among these ascending rows, with their vectors."""
        for block in _blocks(rows):
            vectors = np.zeros((len(block), self._width), np.float32)
            breaks = (np.flatnonzero(np.diff(block) != 1) + 1).tolist()
            for start, end in pairwise([0, *breaks, len(block)]):  # One read for each run of neighbouring rows.
                self._file.seek(self._starts["vectors"] + 4 * self._width * int(block[start]))
                self._file.readinto(vectors[start:end])  # type: ignore[attr-defined]
            if "checksums" in self._starts:
                stored = self._column("checksums", np.dtype(np.uint64), len(self.keys))
                sound = stored[block] == _checksums(self.keys[block], vectors)
            else:  # Version 0.1 wrote none.
                sound = np.isfinite(vectors).all(axis=1) & vectors.any(axis=1)
            if sound.any():
                yield block[sound], vectors if sound.all() else vectors[sound]

    def entries(self, rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(self.keys[sound], vectors) for sound, vectors in self.read(rows)]

    def _column(self, name: str, dtype: np.dtype, count: int) -> np.ndarray:
        self._file.seek(self._starts[name])
        return np.frombuffer(self._file.read(count * dtype.itemsize), dtype, count)


def _shards(folder: Path | None) -> Iterator[_Shard]:
    """Each shard, open until the next. One that has vanished was replaced, so the folder is then listed again."""
    seen: set[Path] = set()
    while folder and (paths := sorted(set(folder.glob("*.safetensors")) - seen)):
        seen.update(paths)
        vanished = False
        for path in paths:
            try:
                file = path.open("rb", buffering=0)
            except FileNotFoundError:
                vanished = True
                continue
            with file:
                yield _Shard(path, file)
        if not vanished:
            return


def _merge_small_shards(folder: Path) -> None:
    """The merged shard is on disk before its parts go, so a kill can leave a row twice but never loses one."""
    if len(list(folder.glob("*.safetensors"))) <= _MOST_SMALL_SHARDS:
        return

    from filelock import FileLock, Timeout

    with unless_read_only(), suppress(Timeout), FileLock(folder / _LOCK, timeout=0):
        small = [path for path in folder.glob("*.safetensors") if path.stat().st_size < _SMALL_SHARD]
        if len(small) <= _MOST_SMALL_SHARDS:
            return
        while small:
            parts, entries, rows = [], [], 0
            while small and rows < _SHARD_ROWS:
                parts.append(path := small.pop())
                with path.open("rb", buffering=0) as file:
                    shard = _Shard(path, file)
                    entries += shard.entries(np.arange(len(shard.keys)))
                rows += len(shard.keys)
            _write(folder, entries)
            for path in parts:
                when_free(path.unlink)


def _write(folder: Path, entries: Sequence[tuple[np.ndarray, np.ndarray]], *, durable: bool = True) -> None:
    if entries:
        keys = np.concatenate([keys for keys, _ in entries])
        vectors = np.concatenate([vectors for _, vectors in entries], dtype=np.float32)
        tensors: Tensors = {
            "keys": keys.view(np.uint8).reshape(-1, _KEY.itemsize),
            "vectors": vectors,
            "checksums": _checksums(keys, vectors),
        }
        save_tensors(folder / f"{uuid.uuid4().hex}.safetensors", tensors, durable=durable)


def _checksums(keys: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """For each row, the sum of the 32-bit words of its key and its vector."""
    key_words = keys.view(np.uint32).reshape(len(keys), -1)
    return key_words.sum(axis=1, dtype=np.uint64) + vectors.view(np.uint32).sum(axis=1, dtype=np.uint64)


def _keys(names: Iterable[str]) -> np.ndarray:
    def key(name: str) -> bytes:
        stem, marked, variant = name.partition(_VARIANT)
        if marked:
            return key(stem)[: _STEM.itemsize] + key(variant)[_STEM.itemsize :]
        return hashlib.sha256(name.encode(errors="surrogatepass")).digest()[: _KEY.itemsize]

    return np.fromiter(map(key, names), _KEY)


def _first_bits(keys: np.ndarray) -> np.ndarray:
    return keys.view(np.uint32)[:: _KEY.itemsize // 4] >> 8


def _find(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The place of each key in a sorted array, or -1."""
    if not len(ordered):
        return np.full(len(keys), -1)
    places = np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)
    return np.where(ordered[places] == keys, places, -1)


def _blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS))
