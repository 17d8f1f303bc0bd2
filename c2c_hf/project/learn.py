"""The whole of `learn`: plan the searches, collect what they lack, commit it with a new model, and report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, fields, replace
from datetime import date
from itertools import count
from pathlib import Path

from c2c_hf.config import LearnOptions, Settings
from c2c_hf.core.classlist import ClassSpec, check_classes, class_key
from c2c_hf.core.database import transaction
from c2c_hf.core.messages import C2CError, Progress, counted, listed
from c2c_hf.download import Link
from c2c_hf.gather import Wanted
from c2c_hf.pipeline import Pipeline
from c2c_hf.project.folder import Folder
from c2c_hf.project.local_files import OwnPictures, follow_files, stamp_of, storable
from c2c_hf.project.refit import find_lost_pictures, refitting
from c2c_hf.project.results import report
from c2c_hf.project.rows import Rows
from c2c_hf.project.store import Category, State, Store, StoredHit, StoredStep
from c2c_hf.readers.class_lists import read_classes
from c2c_hf.report.records import Report, SearchRecord
from c2c_hf.search import Hit, Query, queries_for
from c2c_hf.search.engines.table import SavedHit
from c2c_hf.search.queries import parse_filters

# With no names, one of these options sends every class's searches out again. Any other option only refits.
_SEARCH_OPTIONS = {"suffix", "engine", "per_class", "top_k", "licence", "since", "until"}
_PICTURES_AT_ONCE = 50_000  # The hits of one batch of searches are held in memory.


@dataclass(eq=False)
class Task:
    """One search of one class, and how it went."""

    category: Category
    search: SearchRecord
    had: int = 0  # Distinct usable pictures from this search, before the run.
    gained: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # Why links gave no picture.

    def queries(self, licence: str | None) -> list[Query]:
        spec = ClassSpec(self.category.name, tuple(self.search["suffixes"]), tuple(self.search["queries"]))
        return queries_for(spec, self.search["since"], self.search["until"], licence)


def learn(folder: Folder, options: LearnOptions, progress: Progress) -> Report:
    specs = _class_specs(options)
    with ExitStack() as stack:
        # 1. Plan, and refuse bad input. A new project is created only after that, so a refusal leaves no folder.
        store = stack.enter_context(folder.writing()) if folder.format() else None
        state = store.state if store else State()
        tasks = _plan(state, specs, options)
        settings = state.settings
        pipeline = stack.enter_context(Pipeline(settings, folder.store, progress, options))
        pipeline.check(settings.tuning, (query for task in tasks for query in task.queries(settings.licence)))
        store = store or _create(stack, folder, state)

        # 2. Catch up with the files on this machine.
        own = OwnPictures.read(folder, store, just_named="labelled" in vars(options))
        warnings = [*own.warnings, *find_lost_pictures(folder, store, pipeline)]
        if lost := [Link(hit.url, hit.thumbnail, end.lost_picture) for hit, end in store.lost_links()]:
            fetched = sum(bool(outcome.picture) for outcome in pipeline.fetch(lost))
            warnings.append(
                f"The project's copies of {counted(len(lost), 'picture')} were lost; {fetched:,} came again."
            )
        if follow_files(folder, store, pipeline.pictures, warnings):
            tasks = _every_search(state)  # A file may have moved to another class.

        # 3. Search, download and embed what each search lacks. The hits are staged, so a kill changes no class.
        warnings += _collect(folder, store, pipeline, tasks)
        if "engine" in vars(options) and tasks and not any(_lacking(task, settings) != 0 for task in tasks):
            warnings.append("These classes have their pictures, so nothing was searched; raise --per-class for more.")

        # 4. A new class or step that brought no picture is not saved.
        step = len(state.steps) + 1
        with_own = {hit.class_id for hit, _ in own.hits or () if hit.step == step}
        new = [task for task in tasks if task.search["step"] == step]
        empty = [task for task in new if not task.gained and task.category.id not in with_own]
        for task in empty:
            task.category.searches.remove(task.search)
        failures = _failures(empty, pipeline)
        warnings += _search_warnings([task for task in tasks if task not in empty], pipeline, options)
        if sum(bool(category.searches) for category in state.classes) < 2:
            raise C2CError(f"{' '.join(failures)} That leaves fewer than two classes, so no model was made.")
        if empty and len(empty) == len(tasks):
            store.discard_changes()
            return report(folder, store, warnings, failures)

        # 5. Commit the hits, the classes and the settings in one transaction, together with the new model.
        with refitting(folder, store, pipeline) as notes:
            store.take_staged(except_for={(task.category.id, step) for task in empty})
            own.copy_into(store, pipeline.pictures)
            store.remove_classes({category.id for category in state.classes if not category.searches})
            if ids := [each.id for each in state.classes if any(search["step"] == step for search in each.searches)]:
                state.steps.append(StoredStep(step, date.today().isoformat(), ids))
        return report(folder, store, warnings + notes, failures)


def _class_specs(options: LearnOptions) -> list[ClassSpec]:
    names = [options.names] if isinstance(options.names, str) else options.names
    typed = [name if isinstance(name, ClassSpec) else ClassSpec(str(name)) for name in names]
    return check_classes([*(read_classes(options.classes) if options.classes else ()), *typed])


def _plan(state: State, specs: Sequence[ClassSpec], options: LearnOptions) -> list[Task]:
    """Apply the options to `state`, and add the new classes and searches to it as its next step."""
    if not (specs or state.classes):
        raise C2CError("No class names were given; type them (c2c learn fox wolf), or use --classes FILE.")
    given, licence_before = vars(options).keys(), state.settings.licence
    settings = state.settings = state.settings.updated(options)
    if "labelled" in given and settings.labelled and not Path(settings.labelled).exists():
        raise C2CError(f"{settings.labelled} does not exist; give --labelled a folder of class folders.")
    known_specs = [ClassSpec(category.name) for category in state.classes]
    check_classes([*known_specs, *specs])
    if not specs and (given & _SEARCH_OPTIONS or not given & Settings.options().keys()):
        specs = known_specs

    since, until = (day.isoformat() if day else None for day in parse_filters(options.since, options.until, None)[:2])
    known, ids = state.by_key(), count(max((category.id for category in state.classes), default=-1) + 1)
    tasks = []
    for spec in specs:
        category = known.get(class_key(spec.name))
        if category is None:
            state.classes.append(category := Category(next(ids), spec.name))
        if category.searches and not ("suffix" in given or spec.suffixes or spec.queries or since or until):
            # Its own searches are topped up: the project's suffix may since have changed, for classes of another kind.
            tasks += [Task(category, search) for search in category.searches]
            continue
        last = category.searches[-1] if category.searches else None
        search = SearchRecord(
            step=len(state.steps) + 1,
            suffixes=list(spec.suffixes or (last["suffixes"] if last and "suffix" not in given else settings.suffix)),
            queries=list(spec.queries or (last["queries"] if last else ())),
            since=since,
            until=until,
        )
        search = next((each for each in category.searches if _terms(each) == _terms(search)), search)
        if search not in category.searches:
            category.searches.append(search)
        tasks.append(Task(category, search))
    if len(state.classes) < 2:
        raise C2CError(
            f"A classifier needs two classes or more, and {state.classes[0].name!r} is the only one; "
            "also name something that it should be told apart from."
        )
    return tasks if settings.licence == licence_before else _every_search(state)  # Any class may lose pictures to it.


def _terms(search: SearchRecord) -> tuple[object, ...]:
    """Equal for two searches that ask the same."""
    suffixes, queries = (set(map(class_key, words)) for words in (search["suffixes"], search["queries"]))
    return suffixes, queries, search["since"], search["until"]


def _every_search(state: State) -> list[Task]:
    return [Task(category, search) for category in state.classes for search in category.searches]


def _create(stack: ExitStack, folder: Folder, state: State) -> Store:
    store = stack.enter_context(folder.writing())
    if store.state.classes:
        raise C2CError(f"Another run has just made a project in {folder.root}; run the same command again.")
    store.state = state
    return store


def _lacking(task: Task, settings: Settings) -> int | None:
    """How many more pictures the search should bring. None is every hit."""
    return None if settings.wanted is None else max(settings.wanted - task.had, 0)


def _collect(folder: Folder, store: Store, pipeline: Pipeline, tasks: Sequence[Task]) -> list[str]:
    """Stage the hits of each task, and note on it how it went. Returns warnings."""
    state, rows = store.state, Rows(store)
    summaries = rows.summaries()
    for task in tasks:
        task.had = summaries[task.category.id].pictures_by_step.get(str(task.search["step"]), 0)

    def wanted(task: Task) -> Wanted:
        usable = rows.usable(task.category.id)
        urls = {hit.url for hit, _ in usable}  # A link that gave a picture is never asked for again.
        return Wanted(
            task.queries(state.settings.licence),
            _lacking(task, state.settings),
            {hash for _, hash in usable},
            lambda hit: storable(hit.url) in urls or (hit.local and folder.owns(Path(hit.url))),
        )

    warnings = []
    names, suffixes = [each.name for each in state.classes], [each.suffix for each in state.classes]
    for batch in _batches([task for task in tasks if _lacking(task, state.settings) != 0], state.settings):
        wants = list(map(wanted, batch))
        for task, want, found in zip(batch, wants, pipeline.collect(wants, names, suffixes), strict=True):
            task.gained = len({outcome.picture for _, outcome in found} - {None, *want.known_pictures})
            task.failures.update(outcome.reason for _, outcome in found if not outcome.picture)
            # The web's broken files are routine, and only counted. The user's own are named.
            warnings += [f"Skipped {hit.url}: {end.reason}" for hit, end in found if hit.local and not end.picture]
            with transaction(store.connection):
                store.stage(_stored(task, hit) for hit, _ in found)
                # The downloader has recorded what it fetched, but knows nothing of files that were read from disk.
                store.put_outcomes(replace(end, url=storable(end.url)) for hit, end in found if _is_on_disk(hit))
    return warnings


def _batches(tasks: Sequence[Task], settings: Settings) -> Iterator[Sequence[Task]]:
    size = max(1, _PICTURES_AT_ONCE // (settings.wanted or settings.top_k or 1))
    return (tasks[first : first + size] for first in range(0, len(tasks), size))


def _is_on_disk(hit: Hit) -> bool:
    return hit.local or isinstance(hit, SavedHit)


def _stored(task: Task, hit: Hit) -> StoredHit:
    facts = {each.name: getattr(hit, each.name) for each in fields(Hit)}
    stored = StoredHit(**facts, class_id=task.category.id, step=task.search["step"])
    return replace(stored, url=storable(hit.url), stamp=stamp_of(hit.url)) if hit.local else stored


def _failures(empty: Sequence[Task], pipeline: Pipeline) -> list[str]:
    """One line, which names the likeliest cause."""
    if not empty:
        return []
    if reasons := sum((task.failures for task in empty), Counter[str]()).most_common(3):
        cause = "The links gave none: " + "; ".join(f"{reason} ({count})" for reason, count in reasons) + "."
    elif pipeline.searcher.failed:
        cause = " ".join(pipeline.searcher.failures)
    else:
        cause = "The search found nothing: check the spelling, or try another --suffix or --engine."
    lines = []
    if new := [task.category.name for task in empty if not task.category.searches]:
        lines.append(f"No pictures for {listed(new, 20)}, which {'was' if len(new) == 1 else 'were'} not saved.")
    if known := [task.category.name for task in empty if task.category.searches]:
        lines.append(f"No new pictures for {listed(known, 20)}; the earlier ones stay.")
    return [" ".join([*lines, cause])]


def _search_warnings(tasks: Sequence[Task], pipeline: Pipeline, options: LearnOptions) -> list[str]:
    wanted, top_k = pipeline.settings.wanted, pipeline.settings.top_k
    warnings = pipeline.searcher.warnings if "searcher" in vars(pipeline) else []
    if wanted and top_k and top_k > wanted and "top_k" in vars(options) and "per_class" not in vars(options):
        warnings.append(f"The project's --per-class {wanted} caps --top-k {top_k}; raise it to take more hits.")
    short = [f"{each.category.name} {have}" for each in tasks if (have := each.had + each.gained) < (wanted or 0)]
    if short and not top_k:
        warnings.append(f"The results ran short of the {wanted} pictures wanted: {listed(short, 20, str)}.")
    return warnings
