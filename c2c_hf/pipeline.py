"""The one way from classes to `Examples`: search, download, embed and check the content.

`learn`, `rebuild`, recipes, the Accelerate scripts and the EvoTrends harvest all go through a `Pipeline`, and hand
its examples to `fit`.
"""

import hashlib
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cache, cached_property
from itertools import compress, takewhile
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TypeVar

import numpy as np

from c2c_hf.clean.content import avoided, content_prompts, explicit
from c2c_hf.config import PipelineSettings, RunOptions
from c2c_hf.core.examples import Examples, Features
from c2c_hf.core.messages import C2CError, Progress, silent
from c2c_hf.core.pictures import Picture, PictureStore
from c2c_hf.core.stored import have_pixels
from c2c_hf.download import Downloader, Link, Outcome, banned
from c2c_hf.embed import Backbone, forget
from c2c_hf.embed.remote import RemoteFeatures
from c2c_hf.embed.storage import key_of
from c2c_hf.fit import Tuning, check
from c2c_hf.gather import Found, Wanted, gather, receive
from c2c_hf.search import Query, Searcher
from c2c_hf.stats.gda import left_out_accuracy
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import prompt, prompt_pairs
from c2c_hf.train.selectors import SELECTORS

NOT_SCREENED = "The web pictures were not checked for explicit content, because the backbone reads no text."
AVOIDED = "avoided"

_STORED_SIDE = 256
_PROMPTS_AT_ONCE = 64
_PICTURES_AT_ONCE = 20_000  # 60 MB of features.
_HARD = 0.8  # Classes are hard if a GDA gets less than this share of left-out pictures right.
_HARD_SAMPLE = 20_000  # A resource bound: rows on which that is measured.

Result = TypeVar("Result")
Arrived = Callable[[Picture], None]


class Pipeline(ExitStack):
    """Opens each stage when it is first needed, and keeps searches, pictures and features under `folder`."""

    def __init__(
        self, settings: PipelineSettings, folder: Path, progress: Progress = silent, run: RunOptions | None = None
    ) -> None:
        super().__init__()
        self.settings, self.folder, self.progress, self.run = settings, folder, progress, run or RunOptions()
        self.cache = folder / "features"
        self.copies: float = math.inf  # Hits up to this rank need a stored copy; see `gather`.

    @cached_property
    def backbones(self) -> list[Backbone]:
        return [Backbone.open(name) for name in self.settings.backbone]

    @cached_property
    def cleaning_backbone(self) -> Backbone | None:
        return Backbone.open(name) if (name := self.settings.clean_backbone) else None

    @property
    def text_backbone(self) -> Backbone | None:
        """The backbone that checks what pictures show."""
        return next((backbone for backbone in self.backbones if backbone.reads_text), None)

    @cached_property
    def searcher(self) -> Searcher:
        return self.enter_context(Searcher(self.settings.engine, self.folder / "searches", top_k=self.settings.top_k))

    @cached_property
    def pictures(self) -> PictureStore:
        return PictureStore(self.folder / "pictures", max(_STORED_SIDE, *(each.size for each in self.backbones)))

    @cached_property
    def downloader(self) -> Downloader:
        downloader = Downloader(
            self.pictures.folder.parent,
            allow_private_hosts=self.run.allow_private_hosts,
            size=self.pictures.size,
            ray=self.run.ray,
            features=self.remote_features,
        )
        return self.enter_context(downloader)

    @cached_property
    def remote_features(self) -> RemoteFeatures:
        return RemoteFeatures([*filter(None, [*self.backbones, self.cleaning_backbone])], self.cache, self.pictures)

    def check(self, tuning: Tuning, queries: Iterable[Query] = ()) -> None:
        """Refuse, before any work, all that would be refused later. The quickest checks come first."""
        check(tuning)
        if tuning.head == "finetune" and len(self.settings.backbone) > 1:
            raise C2CError("Fine-tuning takes exactly one backbone; name one, or choose another head.")
        if queries := list(queries):
            self.searcher.check(queries)
        reads_text = f"a backbone that reads text, which {self.backbones[0].id} does not; the default one does"
        if tuning.head == "zero-shot" and not self.text_backbone:
            raise C2CError(f"The zero-shot head needs {reads_text}.")
        if self.settings.avoid and not self.text_backbone:
            raise C2CError(f"Avoiding pictures by words needs {reads_text}.")
        _ = self.cleaning_backbone

    def key(self, tuning: Tuning) -> str:
        """Names all that decides a fit except its pictures. A saved result is valid while its key is unchanged."""
        backbones = filter(None, [*self.backbones, self.cleaning_backbone])
        features = [(each.encoder.fingerprint, str(each.route(exact=False))) for each in backbones]
        return key_of(source_digest(), asdict(tuning), features, self.settings.avoid)

    def collect(
        self, wanted: Sequence[Wanted], names: Sequence[str], suffixes: Sequence[str], *, embed: bool = True
    ) -> list[list[Found]]:
        """Search and download. For each of `wanted`: every hit that was tried, and what came of it.

        Pictures are embedded as they arrive. Without `embed`, only those that the content check needs are.
        """
        searcher, downloader = self.searcher, self.downloader
        searcher.know(names)
        if embed:
            found, flagged = self._while_embedding(
                lambda arrived, progress: gather(
                    wanted, searcher, downloader, arrived=arrived, progress=progress, copies=self.copies
                ),
                [*map(prompt, *prompt_pairs(names, suffixes)), *content_prompts(self.settings.avoid, names, suffixes)],
            )
        else:
            found = gather(wanted, searcher, downloader, progress=self.progress)
            web = {outcome.picture for part in found for hit, outcome in part if outcome.picture and not hit.local}
            flagged = self._ban_explicit([self.pictures.get(hash) for hash in sorted(web)])
        return [
            [
                (hit, banned(outcome) if outcome.picture in flagged and not hit.local else outcome)
                for hit, outcome in part
            ]
            for part in found
        ]

    def fetch(self, links: Sequence[Link]) -> list[Outcome]:
        """Download links that need no search."""
        downloader = self.downloader
        outcomes, flagged = self._while_embedding(
            lambda arrived, progress: receive(
                downloader.get(links), downloader.store, len(links), arrived=arrived, progress=progress
            )
        )
        return [banned(outcome) if outcome.picture in flagged else outcome for outcome in outcomes.values()]

    def explicit(self, pictures: Sequence[Picture]) -> set[str]:
        """The hashes of those that look explicit. Without a backbone that reads text, none can be found."""
        flags = self._flagged(pictures, lambda features, rows: explicit(features))
        return {pictures[row].hash for row in np.flatnonzero(flags).tolist()}

    def avoided(self, examples: Examples) -> np.ndarray:
        """For each row, whether the words to avoid describe it. Leave those out before `embed`."""
        if not (words := self.settings.avoid):
            return np.zeros(len(examples.labels), bool)
        names, suffixes, labels = examples.names, examples.suffixes, examples.labels
        flags = self._flagged(
            examples.pictures or (), lambda features, rows: avoided(features, words, names, suffixes, labels[rows])
        )
        return flags & ~examples.trusted

    def embed(self, examples: Examples) -> Examples:
        """The examples with the features of their pictures."""
        pictures, cleaning = examples.pictures or (), self.cleaning_backbone
        return replace(
            examples,
            features=self.features(pictures),
            cleaning_features=self._features(cleaning, pictures) if cleaning else None,
        )

    def unmerged_if_hard(self, examples: Examples) -> Examples:
        """Token merging loses the detail that hard classes differ in, so those are embedded again without it."""
        if not any(backbone.route(exact=False).merged for backbone in self.backbones):
            return examples
        matrix = FeatureMatrix(examples)
        sample = examples.take(matrix.order[matrix.sample(np.ones(len(matrix), bool), _HARD_SAMPLE, least=100)])
        is_hard = left_out_accuracy(FeatureMatrix(sample)) < _HARD
        return self.unmerged(examples) if is_hard and have_pixels(examples.pictures or ()).all() else examples

    def unmerged(self, examples: Examples) -> Examples:
        """Embedded examples, with new features from each backbone that merged tokens."""
        features = [
            self._features(replace(backbone, merge=False), examples.pictures or ())
            if backbone.route(exact=False).merged
            else before
            for backbone, before in zip(self.backbones, examples.features, strict=True)
        ]
        return replace(examples, features=features)

    def warm(self, pictures: Sequence[Picture]) -> None:
        """Cache what `embed` will need of these pictures. Several processes may each do a share."""
        for backbone in filter(None, [*self.backbones, self.cleaning_backbone]):
            backbone.warm(pictures, cache=self.cache, progress=self.progress)

    def features(self, pictures: Sequence[Picture], *, exact: bool = False) -> list[Features]:
        """From each backbone. Pictures that the model will be tested on need `exact` ones."""
        return [self._features(backbone, pictures, exact) for backbone in self.backbones]

    def _features(self, backbone: Backbone, pictures: Sequence[Picture], exact: bool = False) -> Features:
        return backbone.features(pictures, exact=exact, cache=self.cache, progress=self.progress)

    def _flagged(self, pictures: Sequence[Picture], test: Callable[[Features, slice], np.ndarray]) -> np.ndarray:
        flags = np.zeros(len(pictures), bool)
        if backbone := self.text_backbone:
            for first in range(0, len(pictures), _PICTURES_AT_ONCE):
                rows = slice(first, first + _PICTURES_AT_ONCE)
                flags[rows] = test(self._features(backbone, pictures[rows]), rows)
        return flags

    def _while_embedding(
        self, work: Callable[[Arrived, Progress], Result], prompts: Sequence[str] = ()
    ) -> tuple[Result, set[str]]:
        """Run `work` on a thread and embed what it brings here, so that the processor need not wait for the network.

        Also returns the hashes of the explicit web pictures among them, which are deleted and never fetched again.
        """
        if self.run.ray and self.remote_features.embedder:
            return self._embedded_by_workers(work)
        arrivals: SimpleQueue[Picture | None] = SimpleQueue()  # None marks the end.
        arrived: dict[str, Picture] = {}
        stop = threading.Event()

        def report(stage: str, done: int, total: int, /) -> None:
            if stop.is_set():
                raise CancelledError
            self.progress(stage, done, total)

        def with_backlog(stage: str, done: int, total: int, /) -> None:
            self.progress(stage, done, total + max(arrivals.qsize() - future.done(), 0))

        def stream() -> Iterator[Picture]:
            while True:
                try:
                    picture = arrivals.get(timeout=0.5)  # On Windows, Ctrl-C does not break an endless wait.
                except Empty:
                    continue
                if future.done():
                    future.result()  # A failure need not wait for the backlog.
                if picture is None:
                    return
                for queue in passed_on:
                    queue.put(picture)
                yield arrived.setdefault(picture.hash, picture)

        def follow(other: Backbone, queue: SimpleQueue[Picture | None]) -> None:
            other.warm(takewhile(lambda _: not stop.is_set(), iter(queue.get, None)), cache=self.cache)

        (backbone, *others), prompts = self.backbones, list(dict.fromkeys(prompts))
        passed_on = [SimpleQueue[Picture | None]() for _ in others]  # Each other backbone has a thread and a queue.
        with ThreadPoolExecutor(len(self.backbones)) as pool, ThreadPoolExecutor(1) as text_pool:
            future = pool.submit(work, arrivals.put, report)
            future.add_done_callback(lambda _: arrivals.put(None))
            try:
                pool.map(follow, others, passed_on)  # What they miss or fail on, `embed` does later.
                # The text side loads meanwhile. Prompts go in parts, so that a cancelled run need not wait for all.
                parts = (prompts[at : at + _PROMPTS_AT_ONCE] for at in range(0, len(prompts), _PROMPTS_AT_ONCE))
                prepared = text_pool.map(backbone.prepare, parts)
                damaged = backbone.warm(stream(), cache=self.cache, progress=with_backlog)
                list(prepared)
            finally:
                stop.set()
                for queue in passed_on:
                    queue.put(None)
                text_pool.shutdown(wait=False, cancel_futures=True)
            result = future.result()

        return result, self._ban_explicit([picture for hash, picture in arrived.items() if hash not in damaged])

    def _embedded_by_workers(self, work: Callable[[Arrived, Progress], Result]) -> tuple[Result, set[str]]:
        """As `_while_embedding`. All that is left to embed here is local files, and what an earlier run downloaded."""
        arrived: dict[str, Picture] = {}
        result = work(lambda picture: arrived.update({picture.hash: picture}), self.progress)
        rest = list(compress(arrived.values(), self.remote_features.lacks(list(arrived))))
        damaged = self.backbones[0].warm(rest, cache=self.cache, progress=self.progress)
        return result, self._ban_explicit([picture for hash, picture in arrived.items() if hash not in damaged])

    def _ban_explicit(self, pictures: Sequence[Picture]) -> set[str]:
        flagged = self.explicit(pictures)
        unused = self.downloader.ban(flagged)
        forget(self.cache, unused)
        self.pictures.remove(unused)
        return flagged


def examples_of(
    names: Sequence[str],
    suffixes: Sequence[str],
    labels: np.ndarray,
    pictures: Sequence[Picture],
    *,
    labelled: np.ndarray | None = None,
    trusted: np.ndarray | None = None,
) -> Examples:
    """Examples for `Pipeline.embed`. `labelled` marks the user's own pictures, and `trusted` those they reviewed."""
    labelled = np.zeros(len(labels), bool) if labelled is None else labelled
    return Examples(
        names, suffixes, labels, [], labelled if trusted is None else labelled | trusted, labelled, pictures
    )


def without_empty_classes(examples: Examples) -> Examples:
    """Only the classes that have a row, in the same order and numbered from 0."""
    filled, labels = np.unique(examples.labels, return_inverse=True)
    names, suffixes = ([each[label] for label in filled] for each in (examples.names, examples.suffixes))
    return replace(examples, names=names, suffixes=suffixes, labels=labels)


def needs_features(tuning: Tuning) -> bool:
    """Fine-tuning and the selectors read the pictures themselves. Every other head and cleaner reads features."""
    return not (tuning.head == "finetune" and tuning.clean in ("none", *SELECTORS))


@cache
def source_digest() -> str:
    """Changes with any change to the package's code, also between two releases."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
