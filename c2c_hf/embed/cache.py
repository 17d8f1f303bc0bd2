"""Vectors by content hash, in shards that are written once, so any number of processes can add to one folder."""

import hashlib
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from c2c_hf.embed.storage import load_tensors, save_tensors

_SHARD_ROWS = 16_384
_SHARD_SECONDS = 10  # The most work that a killed run loses.
_LARGE = 1 << 30  # Bytes of vectors, above which they are mapped from a file and not held in memory.
_KEY = 16


class VectorCache:
    """The vectors of one cache key. With no folder, they last as long as this object."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._pending: dict[bytes, np.ndarray] = {}
        self._flushed = time.monotonic()
        self._shards: dict[Path, list[bytes]] = {}
        for shard in sorted(folder.glob("*.safetensors")) if folder else ():
            if keys := _keys_in(shard):
                self._shards[shard] = keys
        self._stored = {key for keys in self._shards.values() for key in keys}

    def __contains__(self, name: str) -> bool:
        key = _key(name)
        return key in self._stored or key in self._pending

    def add(self, names: Sequence[str], vectors: np.ndarray) -> None:
        self._pending.update(zip(map(_key, names), vectors, strict=True))
        if len(self._pending) >= _SHARD_ROWS or time.monotonic() - self._flushed > _SHARD_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._folder and self._pending:
            keys = list(self._pending)
            self._shards[_write(self._folder, keys, np.stack(list(self._pending.values())))] = keys
            self._stored.update(keys)
            self._pending = {}
        self._flushed = time.monotonic()

    def read(self, names: Sequence[str], width: int) -> np.ndarray:
        """Zeros for a name that is not here. `width` matters only if none is."""
        first: dict[bytes, int] = {}
        sources = np.array([first.setdefault(_key(name), row) for row, name in enumerate(names)], np.intp)
        result = None
        for keys, vectors in self._blocks(first):
            if result is None:
                result = self._allocate(len(names), vectors.shape[1])
            rows = np.array([first.get(key, -1) for key in keys])
            result[rows[rows >= 0]] = vectors[rows >= 0]
        if result is None:
            return np.zeros((len(names), width), np.float32)
        repeats = np.flatnonzero(sources != np.arange(len(names)))
        result[repeats] = result[sources[repeats]]
        return result

    def _blocks(self, wanted: dict[bytes, int]) -> Iterator[tuple[list[bytes], np.ndarray]]:
        for shard, keys in self._shards.items():
            if not wanted.keys().isdisjoint(keys):
                yield keys, load_tensors(shard, "vectors".__eq__)["vectors"]
        if self._pending:
            yield list(self._pending), np.stack(list(self._pending.values()))

    def _allocate(self, rows: int, width: int) -> np.ndarray:
        if self._folder is None or 4 * rows * width <= _LARGE:
            return np.zeros((rows, width), np.float32)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            return np.memmap(file, np.float32, "w+", shape=(rows, width))


def forget(cache: Path, hashes: Iterable[str]) -> None:
    """Remove these pictures' features under every cache key, as when their owner withdraws them."""
    unwanted = set(map(_key, hashes))
    for shard in sorted(Path(cache).glob("*/*.safetensors")) if unwanted else ():
        keys = _keys_in(shard)
        kept = [row for row, key in enumerate(keys) if key not in unwanted]
        if kept and len(kept) < len(keys):
            _write(shard.parent, [keys[row] for row in kept], load_tensors(shard)["vectors"][kept])
        if not kept or len(kept) < len(keys):
            shard.unlink()


def _key(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:_KEY]


def _keys_in(shard: Path) -> list[bytes]:
    """None for a shard that a power cut damaged: its pictures are embedded again."""
    try:
        with safe_open(shard, "numpy") as file:
            data = file.get_tensor("keys").tobytes()
    except (SafetensorError, FileNotFoundError):
        return []
    return [data[start : start + _KEY] for start in range(0, len(data), _KEY)]


def _write(folder: Path, keys: Sequence[bytes], vectors: np.ndarray) -> Path:
    shard = folder / f"{uuid.uuid4().hex}.safetensors"
    save_tensors(shard, {"keys": np.frombuffer(b"".join(keys), np.uint8).reshape(-1, _KEY), "vectors": vectors})
    return shard
