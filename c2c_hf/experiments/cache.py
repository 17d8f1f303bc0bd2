"""What the runs of a sweep share, each thing made once: pipelines, test sets, training sets and features."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar, cast

from c2c_hf.config import PipelineSettings, RunOptions
from c2c_hf.core.examples import Examples, Features
from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.core.options import several
from c2c_hf.core.pictures import Picture, PictureStore, picture_files
from c2c_hf.download import Link
from c2c_hf.embed import Backbone
from c2c_hf.experiments.benchmark import Benchmark, LabelledSets, Split
from c2c_hf.experiments.recipe import Run, Setup
from c2c_hf.experiments.training_set import TrainingPicture, TrainingSet, as_examples
from c2c_hf.gather import receive
from c2c_hf.pipeline import Pipeline, needs_features

_EMBEDDED_IN_MEMORY = 3  # Training sets. The features of others are read from disk again.

Value = TypeVar("Value")


@dataclass
class Stopwatch:
    """The seconds spent in each stage."""

    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.perf_counter() - started, 3)


@dataclass(frozen=True)
class Embedded:
    training: Examples
    validation: Examples | None
    test: Sequence[Features]  # One for each backbone.


class ExperimentCache(ExitStack):
    """Searches, pictures and features are kept in `folder`, and the rest in memory."""

    def __init__(self, runs: Sequence[Run], folder: Path, progress: Progress) -> None:
        super().__init__()
        self.watch = Stopwatch()
        self._runs, self._folder, self._progress = runs, folder, progress
        self._made: dict[tuple[object, ...], object] = {}
        self._backbone = cache(Backbone.open)
        self._embedded = lru_cache(_EMBEDDED_IN_MEMORY)(self._embed)

    def pipeline(self, run: Run) -> Pipeline:
        """The pipeline that embeds the run's pictures."""
        return self._pipeline(run.resolved)

    def collector(self, run: Run) -> Pipeline:
        """The pipeline that collects them.

        It has every backbone of the sweep. So pictures are stored at one size and pass one content check, and runs
        that differ in their backbone train on the same pictures.
        """
        names = self._once(("backbones",), lambda: several([name for r in self._runs for name in r.resolved.backbone]))
        return self._pipeline(Setup.restored(vars(run.resolved) | {"backbone": names, "clean_backbone": None}))

    def benchmark(self, run: Run) -> Benchmark:
        def read() -> Benchmark:
            with self.watch("read"):
                return self._labelled_sets(run).benchmark()

        return self._once(("test", run.setup.test_key), read)

    def labelled(self, run: Run, key: str) -> Split | None:
        """The run's `curated` or `labelled` set."""

        def read() -> Split | None:
            benchmark, sets = self.benchmark(run), self._labelled_sets(run)
            with self.watch("read"):
                split = sets.training(key, benchmark)
            benchmark.warnings.extend(sets.warnings)
            return split

        return self._once((key, run.setup.key([key, "curated_split"]), run.setup.test_key), read)

    def training_set(self, run: Run) -> TrainingSet:
        key = ("training", run.setup.pictures_key, run.trains)
        return self._once(key, lambda: self._collect(run) if run.trains else TrainingSet())

    def embedded(self, run: Run) -> Embedded:
        with self.watch("embed"):
            pipeline = self.pipeline(run) if needs_features(run.tuning) else None
            return self._embedded(pipeline, self.benchmark(run), self.training_set(run))

    def _once(self, key: tuple[object, ...], make: Callable[[], Value]) -> Value:
        if key not in self._made:
            self._made[key] = make()
        return cast(Value, self._made[key])

    def _pipeline(self, setup: Setup) -> Pipeline:
        def make() -> Pipeline:
            pipeline = self.enter_context(Pipeline(setup, self._folder, self._progress, setup))
            pipeline.backbones = [self._backbone(name, crop=setup.crop) for name in setup.backbone]
            if setup.clean_backbone:
                pipeline.cleaning_backbone = self._backbone(setup.clean_backbone, crop=setup.crop)
            # Experiments can share a cache, so each size of picture has a folder of its own.
            size = pipeline.pictures.size
            pipeline.pictures = PictureStore(self._folder / f"downloads-{size}px" / "pictures", size)
            return pipeline

        return self._once(("pipeline", setup.key([*PipelineSettings.options(), *RunOptions.options(), "crop"])), make)

    def _labelled_sets(self, run: Run) -> LabelledSets:
        def download(links: Sequence[str]) -> dict[str, Picture]:
            """With no content check, so that a test set is the same for every backbone."""
            with closing(self.collector(run).downloader) as downloader:
                store = downloader.store
                outcomes = receive(downloader.get(map(Link, links)), store, len(links), progress=self._progress)
            return {url: store.get(outcome.picture) for url, outcome in outcomes.items() if outcome.picture}

        return LabelledSets(run, download)

    def _collect(self, run: Run) -> TrainingSet:
        setup, benchmark, training = run.setup, self.benchmark(run), TrainingSet()
        for key in ("curated", "labelled") if run.uses_curated else ("labelled",):
            if split := self.labelled(run, key):
                training.add_labelled(split, key)
        if run.searches:
            collector = self.collector(run)
            with self.watch("search and download"), closing(collector.downloader):  # Closing ends its workers.
                training.add_web(setup, benchmark, collector)
        with self.watch("remove test duplicates"):
            training.drop_test_duplicates(benchmark)
        training.hold_out(setup.validation or 0)
        if setup.data == "web":
            training.rows = [row for row in training.rows if row.engine != "curated"]
        if not training.rows:
            raise C2CError(training.why_empty())
        junk = [Picture.of(file) for file in picture_files(Path(run.locate(setup.junk)))] if setup.junk else []
        training.add_noise(benchmark, setup.wrong_labels, junk, setup.junk_share)
        if setup.downscale:
            with self.watch("scale down"):
                side = benchmark.usual_side if setup.downscale is True else setup.downscale
                training.scale_down(side, self._folder / "scaled")
        return training

    @staticmethod
    def _embed(pipeline: Pipeline | None, benchmark: Benchmark, training: TrainingSet) -> Embedded:
        def examples(rows: Sequence[TrainingPicture]) -> Examples:
            plain = as_examples(benchmark, rows)
            return pipeline.embed(plain) if pipeline and rows else plain

        return Embedded(
            examples(training.rows),
            examples(training.validation) if training.validation else None,
            pipeline.features(benchmark.test.pictures, exact=True) if pipeline else [],
        )
