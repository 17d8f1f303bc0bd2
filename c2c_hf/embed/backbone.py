"""A pretrained model that turns pictures, and perhaps text, into vectors."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from c2c_hf.core.examples import Features, TextEncoder
from c2c_hf.core.messages import C2CError, Progress, silent
from c2c_hf.core.pictures import Picture
from c2c_hf.core.views import AUGMENTATIONS, VIEWS
from c2c_hf.embed.backends import Backend, Tag, choose_backend, embed_stream, load_runtime
from c2c_hf.embed.cache import VectorCache, namer, names_of
from c2c_hf.embed.checkpoint import Checkpoint
from c2c_hf.embed.encoder import VisionEncoder, encoder_of
from c2c_hf.embed.text import open_text


@dataclass(frozen=True)
class CacheKey:
    """All that decides a picture's features. Each has its own folder in a cache, so two never mix."""

    fingerprint: str
    backend: Backend
    decode_size: int | None
    view: str | None = None

    def __str__(self) -> str:
        parts = (self.fingerprint, self.backend, f"from{self.decode_size or 'full'}", self.view)
        return re.sub(r"[^\w-]", "_", "-".join(str(part) for part in parts if part))

    def decode(self, picture: Picture) -> Image.Image:
        image = picture.open(self.decode_size)
        return (VIEWS | AUGMENTATIONS)[self.view](image) if self.view else image


@dataclass(frozen=True)
class Backbone:
    id: str  # A Hub id, or an absolute path.
    encoder: VisionEncoder
    text: TextEncoder | None = None
    precision: str | None = None  # The coarsest allowed, from `backends.PRECISIONS`.
    merge: bool = True  # Whether features that need not be exact may lose detail for speed, by merging tokens.

    @classmethod
    def open(cls, name: str | Path, *, precision: str | None = None, crop: bool = False) -> "Backbone":
        """From a folder or a Hub id. Downloads and converts the first time; loads no weights.

        It sees the whole picture. With `crop`, a backbone whose own processor cuts out the centre does so.
        """
        checkpoint = Checkpoint.find(name, crop=crop)
        is_folder = Path(name).expanduser().is_dir()
        return cls(
            str(checkpoint.folder if is_folder else name), encoder_of(checkpoint), open_text(checkpoint), precision
        )

    def __repr__(self) -> str:
        return f"Backbone({self.id!r})"

    @property
    def size(self) -> int:
        """The shorter side at which to store pictures for this backbone."""
        return self.encoder.size

    @property
    def reads_text(self) -> bool:
        return self.text is not None

    def route(self, *, exact: bool) -> Backend:
        """The backend that computes exact features, or those for training, on this machine."""
        return choose_backend(self.encoder, exact=exact, precision=self.precision, merge=self.merge)

    @property
    def training_key(self) -> CacheKey:
        return self._cache_key(exact=False)

    def vector(self, picture: Picture, key: CacheKey) -> np.ndarray:
        """One row as a cache would hold it, by a route that another machine chose."""
        ((_, rows),) = self._embed([(0, picture)], [0], key, silent, None)
        return rows[0]

    def features(
        self,
        pictures: Sequence[Picture],
        *,
        exact: bool,
        cache: Path | None = None,
        progress: Progress = silent,
        failures: dict[str, str] | None = None,
    ) -> Features:
        """A row for each picture. Without `exact` they may come from int8 and merged tokens.

        `pictures` may be lazy: it is read through once, and then only those that the cache lacks are asked for.
        An unreadable picture raises, unless `failures` is given: then its row is zeros and `failures[hash]` says why.
        """
        return self._features(pictures, self._cache_key(exact), cache, progress, failures)

    def warm(
        self,
        pictures: Iterable[Picture],
        *,
        cache: Path,
        progress: Progress = silent,
        exact: bool = False,
    ) -> dict[str, str]:
        """Fill the cache as pictures arrive, and return the unreadable ones. Processes may share a cache."""
        failures: dict[str, str] = {}
        key, name = self._cache_key(exact), namer(cache)
        store = VectorCache(Path(cache, str(key)))
        asked: set[str] = set()

        def new() -> Iterator[tuple[str, Picture]]:
            for picture in pictures:
                if name(picture) not in asked and name(picture) not in store:
                    asked.add(name(picture))
                    yield name(picture), picture

        wanted = list(new()) if isinstance(pictures, Sequence) else new()  # A list gives progress its total at once.
        try:
            for names, vectors in self._embed(wanted, asked, key, progress, failures):
                store.add(names, vectors)
        finally:
            store.flush()
        return failures

    def prepare(self, prompts: Sequence[str]) -> None:
        """Cache these prompts now, as while downloads keep the processor waiting."""
        if self.text:
            self.text.encode(prompts)

    def classifier(self, n_labels: int) -> tuple[Any, Callable[[Sequence[Image.Image]], np.ndarray]]:
        """For fine-tuning: the stock classifier with a new last layer, and its preprocessing."""
        if self.encoder.head is None:
            raise C2CError(f"transformers has no image classifier for {self.id}. Fine-tune another backbone.")

        from c2c_hf.embed.torch_backend import load_network, load_processor

        prepare = self.encoder.read(lambda folder: load_processor(folder, self.encoder.processor))
        return load_network(self.encoder, n_labels), lambda images: np.stack([prepare(image) for image in images])

    def _cache_key(self, exact: bool) -> CacheKey:
        backend = self.route(exact=exact)
        # A JPEG decoded at twice the size needed is resized almost as the whole one would be.
        size = self.size if backend.quantised and self.merge else 2 * self.size
        whole = self.precision in ("fp32", "torch")
        return CacheKey(self.encoder.fingerprint, backend, None if whole else size)

    def _features(
        self,
        pictures: Sequence[Picture],
        key: CacheKey,
        cache: Path | None,
        progress: Progress = silent,
        failures: dict[str, str] | None = None,
    ) -> Features:
        def view(name: str, rows: np.ndarray) -> Features:
            return self._features([pictures[row] for row in rows], replace(key, view=name), cache)

        def compute(rows: np.ndarray) -> Iterator[tuple[list[int], np.ndarray]]:
            return self._embed(((row, pictures[row]) for row in map(int, rows)), rows, key, progress, failures)

        width = self.encoder.width
        rows = VectorCache(Path(cache, str(key)) if cache else None).read(names_of(pictures, cache), width, compute)
        return Features(rows[:, :width], self.text, rows[:, width:] if rows.shape[1] > width else None, view)

    def _embed(
        self,
        pictures: Iterable[tuple[Tag, Picture]],
        asked: Sized,
        key: CacheKey,
        progress: Progress,
        failures: dict[str, str] | None,
    ) -> Iterator[tuple[list[Tag], np.ndarray]]:
        """Batches of tags and vectors. The length of `asked`, which may grow meanwhile, is the progress's total."""
        done = 0
        for tags, vectors in embed_stream(
            pictures, lambda: load_runtime(self.encoder, key.backend), key.decode, failures
        ):
            if not np.isfinite(vectors).all():
                raise C2CError(f"{self.id} gave values that are not numbers. Try again with C2C_PRECISION=fp32.")
            yield tags, vectors
            done += len(tags)
            progress("embed", done, len(asked))
        if done < len(asked):
            progress("embed", len(asked), len(asked))
