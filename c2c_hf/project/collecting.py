"""The moves that `learn` makes between planning and committing: stage more hits, sample them, and set some aside.

Hits are staged, so a run that is killed changes no class.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from c2c_hf.config import Settings
from c2c_hf.core.classlist import ClassSpec
from c2c_hf.core.database import transaction
from c2c_hf.core.examples import Examples
from c2c_hf.core.pictures import UnreadablePicture
from c2c_hf.gather import Wanted
from c2c_hf.pipeline import Pipeline, examples_of
from c2c_hf.project.folder import Folder
from c2c_hf.project.local_files import damaged_pictures, recover_pictures, stamp_of, storable
from c2c_hf.project.refetching import copies_needed, require_features
from c2c_hf.project.rows import Rows
from c2c_hf.project.store import Category, Store, StoredHit
from c2c_hf.report.records import SearchRecord
from c2c_hf.search import Hit, Query, queries_for
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.steer.count import FIRST_COUNT, MOST_COUNT
from c2c_hf.steer.kinds import KindReader
from c2c_hf.steer.results import Inspection, inspect

_PICTURES_AT_ONCE = 50_000  # The hits of one batch of searches are held in memory.
_FIRST_HITS = 20  # If `_SAME` of a query's first hits are known already, it is not worth downloading.
_SAME = 0.8
# Resource bounds on a sample: rows of the classes that it is about, and rows and number of the other classes.
_ROWS, _OTHER_ROWS, _OTHER_CLASSES = 20_000, 4000, 500


@dataclass(eq=False)
class Task:
    """One search of one class, and how it went."""

    category: Category
    search: SearchRecord
    trial: bool = False  # It tries other words for the search, on a few pictures.
    have: int = 0  # Distinct pictures from this search that count.
    gained: int = 0  # Pictures that came in this run, also those that were then set aside.
    steered: bool = False  # It was given better words in this run.
    local: bool = False  # Some are files on this machine.
    worth_retrying: bool = False  # A link failed for a passing reason.
    failures: Counter[str] = field(default_factory=Counter)  # Why links gave no picture.

    def queries(self, licence: str | None = None) -> list[Query]:
        spec = ClassSpec(self.category.name, tuple(self.search["suffixes"]), tuple(self.search["queries"]))
        return queries_for(spec, self.search["since"], self.search["until"], licence)

    def lacking(self, settings: Settings) -> int | None:
        """How many more pictures the search should bring. None is every hit."""
        wanted = self.search.get("count", FIRST_COUNT) if settings.automatic else settings.wanted
        wanted = min(wanted or FIRST_COUNT, FIRST_COUNT) if self.trial else wanted
        return 0 if "ended" in self.search else None if wanted is None else max(wanted - self.have, 0)


@dataclass(frozen=True)
class Sample:
    """The first pictures of each search of some classes, beside a few of each other class."""

    classes: list[Category]
    examples: Examples
    hits: list[StoredHit]  # For each example.

    @cached_property
    def matrix(self) -> FeatureMatrix:
        return FeatureMatrix(self.examples)

    @cached_property
    def inspection(self) -> Inspection:
        return inspect(self.matrix)

    @cached_property
    def reader(self) -> KindReader | None:
        return KindReader.of(self.examples)

    @cached_property
    def labels(self) -> dict[int, int]:
        """By class id. A class with no picture has none."""
        return {category.id: label for label, category in enumerate(self.classes)}

    @cached_property
    def _rows(self) -> dict[tuple[int, int], list[int]]:
        rows = defaultdict(list)
        for row, hit in enumerate(self.hits):
            rows[hit.class_id, hit.step].append(row)
        return rows

    def rows(self, task: Task, *, by_query: bool = False) -> np.ndarray:
        """Of the task's search; `by_query`, just of the words that it now has."""
        rows, texts = self._rows[task.category.id, task.search["step"]], {query.text for query in task.queries()}
        return np.array([row for row in rows if not by_query or self.hits[row].query in texts], int)

    def urls(self, rows: np.ndarray) -> set[str]:
        return {self.hits[row].url for row in rows.tolist()}


class Collector:
    def __init__(self, folder: Folder, store: Store, pipeline: Pipeline, own_urls: Collection[str]) -> None:
        self.own_urls = own_urls  # A `folder:` engine passes over these files.
        self.folder, self.store, self.pipeline = folder, store, pipeline
        self.state, self.settings = store.state, store.state.settings
        self.warnings: list[str] = []
        self.failures: list[str] = []
        self._rows = Rows(store)
        each = MOST_COUNT if self.settings.automatic else self.settings.wanted or self.settings.top_k or 0
        pipeline.copies = copies_needed(store, each * len(self.state.classes))

    def start(self, tasks: Sequence[Task]) -> None:
        """Note on each task what it had before this run."""
        summaries = self._rows.summaries()
        for task in tasks:
            task.have = summaries[task.category.id].pictures_by_step.get(str(task.search["step"]), 0)

    def collect(self, tasks: Sequence[Task]) -> list[Task]:
        """Search, download and embed what each task lacks. Returns those that gained pictures."""
        classes, gainers = self.state.classes, []
        names, suffixes = [each.name for each in classes], [each.suffix for each in classes]
        for batch in self._batches([task for task in tasks if task.lacking(self.settings) != 0]):
            wants = list(map(self._wanted, batch))
            for task, want, found in zip(batch, wants, self.pipeline.collect(wants, names, suffixes), strict=True):
                gained = len({outcome.picture for _, outcome in found} - {None, *want.known_pictures})
                task.have, task.gained = task.have + gained, task.gained + gained
                task.local |= any(hit.local for hit, _ in found)
                task.worth_retrying |= any(outcome.status == "passing" for _, outcome in found)
                task.failures.update(outcome.reason for _, outcome in found if not outcome.picture)
                gainers += [task] * bool(gained)
                # The web's broken files are routine, and only counted. The user's own are named.
                broken = ((hit, end) for hit, end in found if hit.local and not end.picture)
                self.warnings += [f"Skipped {hit.url}: {end.reason}" for hit, end in broken]
                with transaction(self.store.connection):
                    self.store.stage(_stored(task, hit) for hit, _ in found)
                    # The downloader has recorded the outcomes of links, but knows nothing of local files.
                    on_disk = (end for hit, end in found if hit.local)
                    self.store.put_outcomes(replace(end, url=storable(end.url)) for end in on_disk)
        return gainers

    def with_other_results(self, tasks: Sequence[Task]) -> list[Task]:
        """Those whose queries bring something new. A folder or a labelled table answers any words alike."""
        searcher, licence, different = self.pipeline.searcher, self.settings.licence, []
        searcher.check(query for task in tasks for query in task.queries(licence))
        for done, task in enumerate(tasks):
            self.pipeline.progress("search", done, len(tasks))
            known = {hit.url for hit, _ in self.store.so_far(task.category.id)}
            first = [storable(hit.url) in known for hit in islice(searcher.hits(task.queries(licence)), _FIRST_HITS)]
            if first and np.mean(first[: len(known)]) < _SAME:
                different.append(task)
        self.pipeline.progress("search", 1, 1)
        return different

    def set_aside(self, task: Task, *, keep: Collection[str] = (), by_query: bool = False) -> None:
        """Stop counting the pictures of the task's search, but for the links in `keep`. Their rows stay."""
        id, step, texts = task.category.id, task.search["step"], {query.text for query in task.queries()}
        hits = [hit for hit, _ in self._pictures(id) if hit.step == step and (not by_query or hit.query in texts)]
        with transaction(self.store.connection):
            self.store.stage(replace(hit, set_aside=True) for hit in hits if hit.url not in keep)
        self.recount(task)

    def recount(self, task: Task) -> None:
        task.have = sum(hit.step == task.search["step"] for hit in self._distinct(task.category.id).values())

    def sample(self, tasks: Sequence[Task]) -> Sample:
        try:
            return self._sample(tasks)
        except UnreadablePicture:
            require_features(self.store, self.pipeline)
            damaged = damaged_pictures(self.folder, self.store, decode=True)
            with transaction(self.store.connection):
                self.warnings += recover_pictures(self.folder, self.store, damaged, self.pipeline.pictures)
            return self._sample(tasks)

    def _sample(self, tasks: Sequence[Task]) -> Sample:
        ids = {task.category.id for task in tasks}
        others = [each for each in self.state.classes if not (each.id in ids or self.settings.is_catch_all(each.name))]
        others = others[-_OTHER_CLASSES:]
        most = MOST_COUNT if self.settings.automatic else int(np.clip(_ROWS // len(ids), FIRST_COUNT, MOST_COUNT))
        few = min(FIRST_COUNT, _OTHER_ROWS // max(len(others), 1))
        chosen = {each.id: list(self._distinct(each.id, first=2 * few).items())[:few] for each in others}
        for id in ids:
            taken, chosen[id] = Counter[tuple[int, str]](), []
            for hash, hit in self._distinct(id).items():
                taken[hit.step, hit.query] += 1
                chosen[id] += [(hash, hit)] * (taken[hit.step, hit.query] <= most)

        classes = [category for category in self.state.classes if chosen.get(category.id)]
        pairs = [pair for category in classes for pair in chosen[category.id]]
        pictures = [self.pipeline.pictures.get(hash) for hash, _ in pairs]
        labels = np.repeat(np.arange(len(classes)), [len(chosen[category.id]) for category in classes])
        examples = examples_of([each.name for each in classes], [each.suffix for each in classes], labels, pictures)
        return Sample(classes, replace(examples, features=self.pipeline.features(pictures)), [hit for _, hit in pairs])

    def _pictures(self, id: int, first: int = -1) -> list[tuple[StoredHit, str]]:
        return self._rows.with_pictures(self.store.so_far(id, first))

    def _distinct(self, id: int, first: int = -1) -> dict[str, StoredHit]:
        """The class's pictures that count, by hash and in the order of their arrival."""
        distinct: dict[str, StoredHit] = {}
        for hit, hash in self._pictures(id, first):
            if not hit.set_aside:
                distinct.setdefault(hash, hit)
        return distinct

    def _wanted(self, task: Task) -> Wanted:
        def is_open(hit: StoredHit) -> bool:
            """What a trial or an earlier search set aside may be right for these words."""
            return hit.set_aside and (hit.step != task.search["step"] or hit.query in task.search.get("tried", ()))

        settled = [(hit, hash) for hit, hash in self._pictures(task.category.id) if not is_open(hit)]
        urls = {hit.url for hit, _ in settled}  # A link that gave a picture is never asked for again.

        def skip(hit: Hit) -> bool:
            url = storable(hit.url)
            return url in urls or (hit.local and (url in self.own_urls or self.folder.owns(Path(hit.url))))

        return Wanted(
            task.queries(self.settings.licence),
            task.lacking(self.settings),
            {hash for _, hash in settled},
            skip,
        )

    def _batches(self, tasks: Sequence[Task]) -> Iterator[Sequence[Task]]:
        size = max(1, _PICTURES_AT_ONCE // (self.settings.wanted or self.settings.top_k or 1))
        return (tasks[first : first + size] for first in range(0, len(tasks), size))


def _stored(task: Task, hit: Hit) -> StoredHit:
    stored = StoredHit(**vars(hit), class_id=task.category.id, step=task.search["step"])
    return replace(stored, url=storable(hit.url), stamp=stamp_of(hit.url)) if hit.local else stored
