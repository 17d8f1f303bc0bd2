"""The pictures that a run trains on, step by step, and a count of those that it does not."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from c2c_hf.core.examples import Examples
from c2c_hf.core.files import atomic
from c2c_hf.core.messages import C2CError
from c2c_hf.core.pictures import Picture
from c2c_hf.core.views import shrink
from c2c_hf.experiments.benchmark import Benchmark, Split
from c2c_hf.experiments.recipe import Setup
from c2c_hf.gather import Wanted
from c2c_hf.pipeline import AVOIDED, NOT_SCREENED, Pipeline, examples_of
from c2c_hf.search import Query, queries_for

TEST_DUPLICATE = "duplicate of a test picture"


@dataclass(frozen=True)
class TrainingPicture:
    picture: Picture
    label: int
    step: int
    engine: str  # Or "curated", "labelled" or "junk".
    kind: str = "clean"  # Or "mislabelled" or "off-topic", for noise that the recipe added.

    @property
    def labelled(self) -> bool:
        return self.engine in ("curated", "labelled")


@dataclass(eq=False)
class TrainingSet:
    rows: list[TrainingPicture] = field(default_factory=list)
    validation: list[TrainingPicture] = field(default_factory=list)
    lost: Counter[tuple[str, str]] = field(default_factory=Counter)  # (engine, reason) -> pictures
    warnings: list[str] = field(default_factory=list)

    def drop_test_duplicates(self, benchmark: Benchmark) -> None:
        self.rows = self._without(
            self.rows, benchmark.copies.contains([row.picture for row in self.rows]), TEST_DUPLICATE
        )

    def hold_out(self, count: int) -> None:
        """Sets curated pictures aside for early stopping: the first by hash, a random sample that needs no seed."""
        held = {*sorted(row.picture.hash for row in self.rows if row.engine == "curated")[:count]}
        self.validation = [row for row in self.rows if row.picture.hash in held and row.engine == "curated"]
        self.rows = [row for row in self.rows if row.picture.hash not in held]

    def why_empty(self) -> str:
        if self.validation:
            return "`validation` leaves no picture to train on. Lower it."
        lost = [f"{count} from {engine}: {reason}." for (engine, reason), count in self.lost.items()]
        return " ".join(
            ["No picture is left to train on.", *lost, *self.warnings[-1:], "Check `engine` and `classes`."]
        )

    def add_labelled(self, split: Split, engine: str) -> None:
        # A picture that belongs to several steps arrives in the first.
        arrives = {int(row): step for step, rows in reversed(list(enumerate(split.members))) for row in rows}
        self.rows += [
            TrainingPicture(split.pictures[i], int(split.labels[i]), arrives[i], engine) for i in sorted(arrives)
        ]

    def add_web(self, setup: Setup, benchmark: Benchmark, pipeline: Pipeline) -> None:
        classes = as_examples(benchmark, [])
        known: list[set[str]] = [set() for _ in classes.names]
        downloaded = False
        for step, searches in enumerate(step_queries(setup, benchmark)):
            wanted = [Wanted(queries, setup.wanted, known[label]) for label, queries in searches.items()]
            # Not embedded yet: runs may use other backbones, or only scaled-down copies.
            results = pipeline.collect(wanted, classes.names, classes.suffixes, embed=False)
            new = []
            for label, found in zip(searches, results, strict=True):
                for hit, outcome in found:
                    if not outcome.picture or outcome.picture in known[label]:
                        self.lost[hit.engine, "found twice" if outcome.picture else outcome.status] += 1
                        continue
                    known[label].add(outcome.picture)
                    downloaded |= not hit.local
                    new.append(TrainingPicture(pipeline.pictures.get(outcome.picture), label, step, hit.engine))
            if new:
                self.rows += self._without(new, pipeline.avoided(as_examples(benchmark, new)), AVOIDED)
            else:
                self.warnings.append(f"Step {benchmark.steps[step].name} found no new picture.")
        if downloaded and not pipeline.text_backbone:
            self.warnings.append(NOT_SCREENED)
        self.warnings += pipeline.searcher.warnings

    def add_noise(self, benchmark: Benchmark, wrong: float, junk: Sequence[Picture], junk_share: float) -> None:
        """Both shares are of the web pictures. The seed is fixed, so that every run meets the same noise."""
        generator, rows = np.random.default_rng(0), list(self.rows)
        web = [index for index, row in enumerate(rows) if not row.labelled]
        for index in generator.permutation(web)[: round(wrong * len(web))]:
            if others := [label for label in benchmark.brings[rows[index].step] if label != rows[index].label]:
                self.rows[index] = replace(rows[index], label=int(generator.choice(others)), kind="mislabelled")
        needed = round(junk_share * len(web))
        if needed > len(junk):
            raise C2CError(f"`junk_share` asks for {needed} pictures, but `junk` has {len(junk)}. Lower the share.")
        for index, chosen in zip(generator.permutation(web)[:needed], generator.permutation(len(junk)), strict=False):
            self.rows.append(replace(rows[index], picture=junk[chosen], engine="junk", kind="off-topic"))

    def scale_down(self, side: int, folder: Path) -> None:
        """Replaces each web picture by a copy in `folder` with this shorter side."""
        self.rows = [
            row if row.labelled else replace(row, picture=_small(row.picture, side, folder)) for row in self.rows
        ]

    def _without(
        self, rows: Sequence[TrainingPicture], dropped: Sequence[bool] | np.ndarray, reason: str
    ) -> list[TrainingPicture]:
        """The rows that are not dropped. The others are counted as lost."""
        self.lost.update((row.engine, reason) for row, drop in zip(rows, dropped, strict=True) if drop)
        return [row for row, drop in zip(rows, dropped, strict=True) if not drop]


def as_examples(benchmark: Benchmark, rows: Sequence[TrainingPicture]) -> Examples:
    """With all the benchmark's classes, and no features yet."""
    return examples_of(
        [spec.name for spec in benchmark.classes],
        [spec.suffixes[0] if spec.suffixes else "" for spec in benchmark.classes],
        np.array([row.label for row in rows], int),
        [row.picture for row in rows],
        labelled=np.array([row.labelled for row in rows], bool),
    )


def step_queries(setup: Setup, benchmark: Benchmark) -> list[dict[int, Sequence[Query]]]:
    """For each step, each of its classes' queries."""
    return [
        {
            label: queries_for(
                replace(benchmark.classes[label], suffixes=(step.suffix,)) if step.suffix else benchmark.classes[label],
                since=step.since or setup.since,
                until=step.until or setup.until,
                licence=setup.licence,
            )
            for label in labels
        }
        for step, labels in zip(benchmark.steps, benchmark.brings, strict=True)
    ]


def _small(picture: Picture, side: int, folder: Path) -> Picture:
    """The copy gets a hash of its own, under which its features are cached."""
    hash = hashlib.sha256(f"{picture.hash}@{side}".encode()).hexdigest()
    path = folder / hash[:2] / f"{hash}.png"
    if not path.exists():
        with atomic(path) as temporary:
            shrink(picture.open(), side).save(temporary, "PNG")
    return Picture(hash, path)
