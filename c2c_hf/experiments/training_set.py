"""The pictures that a run trains on, step by step, and a count of those that it does not."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from c2c_hf.core.messages import Progress
from c2c_hf.core.pictures import Picture
from c2c_hf.download import Downloader
from c2c_hf.experiments.benchmark import Benchmark, Split
from c2c_hf.experiments.settings import Run, Setup
from c2c_hf.gather import Wanted, gather
from c2c_hf.search import Query, Searcher, queries_for

TEST_DUPLICATE = "duplicate of a test picture"


@dataclass(frozen=True)
class Row:
    picture: Picture
    label: int
    step: int
    engine: str  # Or "curated", "labelled" or "junk".
    kind: str = "clean"  # As far as we know: only noise that the recipe added is marked.

    @property
    def labelled(self) -> bool:
        return self.engine in ("curated", "labelled")


@dataclass
class TrainingSet:
    rows: list[Row] = field(default_factory=list)
    validation: list[Row] = field(default_factory=list)
    lost: Counter[tuple[str, str]] = field(default_factory=Counter)  # (engine, reason) -> pictures
    warnings: list[str] = field(default_factory=list)

    def drop_test_duplicates(self, benchmark: Benchmark) -> None:
        copies = benchmark.copies.contains([row.picture for row in self.rows])
        self.lost.update((row.engine, TEST_DUPLICATE) for row, copy in zip(self.rows, copies, strict=True) if copy)
        self.rows = [row for row, copy in zip(self.rows, copies, strict=True) if not copy]

    def hold_out(self, count: int) -> None:
        """Sets curated pictures aside for early stopping. Ordered by hash, they are a sample that needs no seed."""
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
        arrives = {int(row): step for step, rows in reversed(list(enumerate(split.members))) for row in rows}
        self.rows += [Row(split.pictures[i], int(split.labels[i]), arrives[i], engine) for i in sorted(arrives)]

    def add_web(
        self, setup: Setup, benchmark: Benchmark, searcher: Searcher, downloader: Downloader, progress: Progress
    ) -> None:
        known: list[set[str]] = [set() for _ in benchmark.classes]
        for step, searches in enumerate(step_queries(setup, benchmark)):
            wanted = [Wanted(queries, setup.wanted, known[label]) for label, queries in searches.items()]
            before = len(self.rows)
            for label, found in zip(searches, gather(wanted, searcher, downloader, progress=progress), strict=True):
                for hit, outcome in found:
                    if not outcome.picture or outcome.picture in known[label]:
                        self.lost[hit.engine, "found twice" if outcome.picture else outcome.status] += 1
                        continue
                    known[label].add(outcome.picture)
                    self.rows.append(Row(downloader.store.get(outcome.picture), label, step, hit.engine))
            if len(self.rows) == before:
                self.warnings.append(f"Step {benchmark.steps[step].name} found no new picture.")
        self.warnings += searcher.warnings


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


def engine_specs(run: Run) -> list[str] | None:
    def located(spec: str) -> str:
        name, _, place = spec.partition(":")
        return f"{name}:{run.locate(place.strip())}" if name.lower() in ("folder", "table") and place else spec

    return run.setup.engine and [located(spec) for spec in run.setup.engine]
