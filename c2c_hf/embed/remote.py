"""Features that other machines compute for this one's cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture, PictureStore
from c2c_hf.core.stored import StoredPictures
from c2c_hf.embed.backbone import Backbone, CacheKey
from c2c_hf.embed.cache import VectorCache, namer, names_of

_opened = cache(Backbone.open)


@dataclass(frozen=True)
class Embedder:
    """What is sent to a worker. It names the driver's routes, since features from different routes must never mix."""

    routes: Sequence[tuple[str, CacheKey]]  # Each backbone's id, and how it is run.

    def __call__(self, jpeg: bytes) -> list[np.ndarray]:
        """A vector from each backbone."""
        vectors = []
        for id, key in self.routes:
            if (backbone := _opened(id)).encoder.fingerprint != key.fingerprint:
                raise C2CError(f"A worker has other weights for {id} than this machine has.")
            vectors.append(backbone.vector(Picture.of(jpeg), key))
        return vectors


class RemoteFeatures:
    """The driver's side: it files what workers send as the features of the pictures' copies in `store`."""

    def __init__(self, backbones: Sequence[Backbone], cache: Path, store: PictureStore) -> None:
        routes = [(backbone.id, backbone.training_key) for backbone in backbones]
        # Workers have no GPU. One that is here embeds faster than they would, so it is sent every picture.
        self.embedder = Embedder(routes) if all(key.backend.device == "cpu" for _, key in routes) else None
        self._caches = [VectorCache(cache / str(key)) for _, key in routes]
        self._folder, self._store, self._name = cache, store, namer(cache)

    def add(self, picture: str, vectors: Sequence[np.ndarray]) -> None:
        for each, vector in zip(self._caches, vectors, strict=True):
            each.add([self._name(self._store.get(picture))], vector[None])

    def flush(self) -> None:
        for each in self._caches:
            each.flush()

    def lacks(self, pictures: Sequence[str]) -> np.ndarray:
        """For each hash, whether any backbone's features are missing or damaged."""
        stored = StoredPictures(self._store, np.array(pictures, "S64"))
        return np.any([each.lacks(names_of(stored, self._folder)) for each in self._caches], axis=0)
