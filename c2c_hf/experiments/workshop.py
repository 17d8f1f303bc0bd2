"""Makes what the runs of a sweep share, each thing once: test sets, searches, training sets and features."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

from c2c_hf import fit
from c2c_hf.config import DEFAULT_BACKBONE
from c2c_hf.core.examples import Features
from c2c_hf.core.messages import C2CError, Progress
from c2c_hf.core.pictures import Picture, picture_files
from c2c_hf.download import Downloader, Link
from c2c_hf.embed import Backbone
from c2c_hf.experiments.alterations import scaled_down, usual_side, with_noise
from c2c_hf.experiments.benchmark import Benchmark, Reader, Split
from c2c_hf.experiments.continual import Embedded
from c2c_hf.experiments.own_head import head_file, register_head
from c2c_hf.experiments.settings import Run
from c2c_hf.experiments.stopwatch import Stopwatch
from c2c_hf.experiments.training_set import Row, TrainingSet, engine_specs, step_queries
from c2c_hf.gather import receive
from c2c_hf.search import Searcher, resolve_engines

_FEATURES_IN_MEMORY = 8  # Sets of pictures; the others are read from the cache on disk again.


class Workshop(ExitStack):
    def __init__(self, cache: Path, progress: Progress, watch: Stopwatch) -> None:
        super().__init__()
        self._cache, self._progress, self._watch = cache, progress, watch
        self._size = 256  # Of stored pictures; `check` raises it for a backbone that needs more.
        self._benchmarks: dict[str, Benchmark] = {}
        self._labelled_sets: dict[tuple[object, ...], Split | None] = {}
        self._searchers: dict[tuple[object, ...], Searcher] = {}
        self._training_sets: dict[tuple[str, bool], TrainingSet] = {}
        self._backbone = lru_cache(None)(Backbone.open)
        self._features = lru_cache(_FEATURES_IN_MEMORY)(self._embed)

    def check(self, runs: Sequence[Run]) -> None:
        """Whatever is wrong with any run is found before the first starts, the quickest checks first."""
        for name, path in {run.tuning.head: head_file(run) for run in runs}.items():
            if path:
                register_head(name, path)
        for run in runs:
            fit.check(run.tuning)
            if _searches(run):
                self._searcher(run)
            if run.setup.junk and not picture_files(Path(run.locate(run.setup.junk))):
                raise C2CError(f"junk: {run.setup.junk} is not a folder with pictures in it.")
        for run in runs:
            backbones = self.backbones(run)
            if run.tuning.head == "zero-shot" and not any(backbone.reads_text for backbone in backbones):
                raise C2CError(
                    f"The zero-shot head needs a backbone that reads text, which {backbones[0].id} does not."
                )
            if run.tuning.head == "finetune" and len(backbones) > 1:
                raise C2CError("Fine-tuning takes one backbone. To try several, write `backbone: [[a], [b]]`.")
            self.cleaning_backbone(run)
            self._size = max(self._size, *(backbone.size for backbone in backbones))
        for run in runs:
            steps = step_queries(run.setup, self.benchmark(run))
            if _searches(run):
                self._searcher(run).check(query for step in steps for queries in step.values() for query in queries)
            self._labelled(run, "labelled")
            if _uses_curated(run) or _counts_budget(run):
                self._labelled(run, "curated")

    @property
    def failures(self) -> list[str]:
        return [failure for searcher in self._searchers.values() for failure in searcher.failures]

    def backbones(self, run: Run) -> list[Backbone]:
        return [self._backbone(name) for name in _backbone_names(run)]

    def cleaning_backbone(self, run: Run) -> Backbone | None:
        return self._backbone(run.locate(name)) if (name := run.setup.clean_backbone) else None

    def engines(self, run: Run) -> list[str]:
        return resolve_engines(engine_specs(run)) if _searches(run) else []

    def benchmark(self, run: Run) -> Benchmark:
        if run.setup.test_key not in self._benchmarks:
            with self._watch("read"):
                self._benchmarks[run.setup.test_key] = self._reader(run).benchmark()
        return self._benchmarks[run.setup.test_key]

    def training_set(self, run: Run) -> TrainingSet:
        key = (run.setup.pictures_key, _trains(run))
        if key not in self._training_sets:
            self._training_sets[key] = self._collect(run) if _trains(run) else TrainingSet()
        return self._training_sets[key]

    def budget_pictures(self, run: Run) -> int | None:
        """What a named budget is an epoch of: the curated set's first step, so that web runs get no more than it."""
        if not _counts_budget(run):
            return run.tuning.budget_pictures
        if curated := self._labelled(run, "curated"):
            return max(1, len(curated.members[0]))
        return max(1, sum(row.step == 0 and not row.labelled for row in self.training_set(run).rows))

    def embedded(self, run: Run) -> Embedded:
        training, names, cleaning = self.training_set(run), _backbone_names(run), run.setup.clean_backbone

        def features(rows: Sequence[Row], names: Sequence[str]) -> list[Features]:
            return [self._features(name, tuple(row.picture for row in rows), False) for name in names if rows]

        with self._watch("embed"):
            return Embedded(
                training=features(training.rows, names),
                validation=features(training.validation, names),
                test=[self._features(name, tuple(self.benchmark(run).test.pictures), True) for name in names],
                cleaning=features(training.rows, [run.locate(cleaning)])[0] if cleaning and training.rows else None,
                network=self._backbone(names[0]).classifier,
            )

    def _embed(self, name: str, pictures: Sequence[Picture], exact: bool) -> Features:
        backbone = self._backbone(name)
        return backbone.features(pictures, exact=exact, cache=self._cache / "features", progress=self._progress)

    def _collect(self, run: Run) -> TrainingSet:
        setup, benchmark, training = run.setup, self.benchmark(run), TrainingSet()
        if _uses_curated(run) and (curated := self._labelled(run, "curated")):
            training.add_labelled(curated, "curated")
        if labelled := self._labelled(run, "labelled"):
            training.add_labelled(labelled, "labelled")
        if _searches(run):
            with self._watch("search and download"), self._downloader(run) as downloader:
                training.add_web(setup, benchmark, self._searcher(run), downloader, self._progress)
        with self._watch("remove test duplicates"):
            training.drop_test_duplicates(benchmark)
        training.hold_out(setup.validation or 0)
        if setup.data == "web":
            training.rows = [row for row in training.rows if row.engine != "curated"]
        if not training.rows:
            raise C2CError(training.why_empty())
        junk = [Picture.of(file) for file in picture_files(Path(run.locate(setup.junk)))] if setup.junk else []
        training.rows = with_noise(training.rows, benchmark.brings, setup.wrong_labels, junk, setup.junk_share)
        if setup.downscale:
            with self._watch("scale down"):
                side = usual_side(benchmark.test.pictures) if setup.downscale is True else setup.downscale
                training.rows = [scaled_down(row, side, self._cache / "scaled") for row in training.rows]
        return training

    def _labelled(self, run: Run, role: str) -> Split | None:
        key = (role, getattr(run.setup, role), run.setup.curated_split, run.setup.test_key)
        if key not in self._labelled_sets:
            benchmark, reader = self.benchmark(run), self._reader(run)
            with self._watch("read"):
                self._labelled_sets[key] = reader.training(role, benchmark)
            benchmark.warnings.extend(reader.warnings)
        return self._labelled_sets[key]

    def _searcher(self, run: Run) -> Searcher:
        engines, top_k = self.engines(run), run.setup.top_k
        if (key := (*engines, top_k)) not in self._searchers:
            self._searchers[key] = self.enter_context(Searcher(engines, self._cache / "searches", top_k=top_k))
        return self._searchers[key]

    def _downloader(self, run: Run) -> Downloader:
        folder = self._cache / f"downloads-{self._size}px"
        return Downloader(folder, allow_private_hosts=run.setup.allow_private_hosts, size=self._size)

    def _reader(self, run: Run) -> Reader:
        def download(links: Sequence[str]) -> dict[str, Picture]:
            with self._downloader(run) as downloader:
                store = downloader.store
                outcomes = receive(downloader.get(map(Link, links)), store, len(links), progress=self._progress)
            return {url: store.get(outcome.picture) for url, outcome in outcomes.items() if outcome.picture}

        return Reader(run, download)


def _backbone_names(run: Run) -> list[str]:
    return [run.locate(name) for name in run.setup.backbone or [DEFAULT_BACKBONE]]


def _uses_curated(run: Run) -> bool:
    return run.setup.data != "web" or bool(run.setup.validation)


def _counts_budget(run: Run) -> bool:
    return isinstance(run.tuning.budget, str) and not run.tuning.budget_pictures


def _trains(run: Run) -> bool:
    return run.tuning.head != "zero-shot"


def _searches(run: Run) -> bool:
    return _trains(run) and run.setup.data != "curated"
