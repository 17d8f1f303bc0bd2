"""One `learn`: check everything, gather what is new, fit, and say what fell short."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from c2c_hf.core.classlist import ClassSpec
from c2c_hf.core.messages import C2CError, Progress, listed
from c2c_hf.download import Downloader
from c2c_hf.embed import Backbone
from c2c_hf.gather import Found, Wanted, gather
from c2c_hf.project.collect import Arrived, record, still_wanted, take_labelled, while_embedding
from c2c_hf.project.folder import Folder
from c2c_hf.project.plan import Task, close_step, plan
from c2c_hf.project.record import report
from c2c_hf.project.refit import commit
from c2c_hf.project.state import State
from c2c_hf.project.upkeep import erase, reconcile
from c2c_hf.report.summary import Report
from c2c_hf.search import Searcher
from c2c_hf.search.queries import When
from c2c_hf.stats.zero_shot import prompt, prompt_pairs

_STORED_SIDE = 256
_SEARCH_OPTIONS = ("suffix", "engine", "per_class", "top_k", "licence")


@dataclass(frozen=True)
class Request:
    specs: Sequence[ClassSpec]
    options: Mapping[str, Any]  # Fields of `Settings`; None where not given.
    since: When = None
    until: When = None
    allow_private_hosts: bool = False
    ray: bool = False

    def gives(self, *names: str) -> bool:
        return any(self.options.get(name) is not None for name in names)


def learn(folder: Folder, request: Request, progress: Progress) -> Report:
    if not folder.manifest.exists():
        _prepare(folder, State(), request)[1].close()  # Bad input leaves no folder behind.
    with folder.writing() as state:
        reconcile(folder, state)
        before = state.hashes()
        tasks, searcher, backbones = _prepare(folder, state, request)
        with searcher, open_downloader(folder, backbones, request.allow_private_hosts, request.ray) as downloader:
            warnings = take_labelled(state, folder, downloader.store, just_named=request.gives("labelled"))
            wanted = still_wanted(state, tasks, folder)

            def work(arrived: Arrived, progress: Progress) -> list[list[Found]]:
                return gather(wanted, searcher, downloader, arrived=arrived, progress=progress)

            pairs = prompt_pairs([each.name for each in state.classes], [each.suffix for each in state.classes])
            prompts = list(dict.fromkeys(map(prompt, *pairs)))
            found = while_embedding(work, backbones[0], folder, progress, prompts)
        record(
            state,
            (
                (task.category.id, task.search.step, each)
                for task, part in zip(tasks, found, strict=True)
                for each in part
            ),
        )
        warnings += _unreadable(found)
        lacking = still_wanted(state, tasks, folder)
        empty = _drop_empty(state, tasks)
        failures = _failures(empty, tasks, found, searcher)
        warnings += searcher.warnings + _shortfalls(state, tasks, lacking, empty)
        if request.gives("engine") and tasks and not any(want.count for want in wanted):
            warnings.append("These classes have their pictures, so nothing was searched; raise --per-class for more.")
        if len(state.classes) < 2:
            raise C2CError(f"{' '.join(failures)} That leaves fewer than two classes, so no model was made.")
        if empty and len(empty) == len(tasks):
            return report(folder, folder.load(), warnings, failures)
        close_step(state)
        commit(folder, state, progress)
        erase(folder, before - state.hashes())  # Labelled pictures that the user has taken back.
        return report(folder, state, warnings, failures)


def open_downloader(
    folder: Folder, backbones: Sequence[Backbone], allow_private_hosts: bool, ray: bool = False
) -> Downloader:
    size = max(_STORED_SIDE, *(backbone.size for backbone in backbones))
    return Downloader(folder.store, allow_private_hosts=allow_private_hosts, size=size, ray=ray)


def _prepare(folder: Folder, state: State, request: Request) -> tuple[list[Task], Searcher, list[Backbone]]:
    """Everything that can be refused before any work, cheapest first."""
    dated = bool(request.since or request.until)
    if not request.specs and not (state.classes and (dated or request.gives(*request.options))):
        again = " To read your own pictures again, repeat --labelled." if state.settings.labelled else ""
        raise C2CError(f"No class names were given; type them (c2c learn fox wolf), or use --classes FILE.{again}")
    licence_before = state.settings.licence
    settings = state.settings = state.settings.changed(request.options)
    known = [ClassSpec(category.name) for category in state.classes]
    specs = request.specs or (known if dated or request.gives(*_SEARCH_OPTIONS) else [])
    tasks = plan(state, specs, new_suffix=request.gives("suffix"), since=request.since, until=request.until)
    if settings.licence != licence_before:  # Every class may lose pictures to it.
        tasks = [Task(category, search) for category in state.classes for search in category.searches]
    if request.gives("labelled") and settings.labelled and not Path(settings.labelled).exists():
        raise C2CError(f"{settings.labelled} does not exist; give --labelled a folder of class folders.")
    searcher = Searcher(settings.engine, folder.searches, top_k=settings.top_k)
    searcher.check(query for task in tasks for query in task.queries(settings.licence))
    backbones = [Backbone.open(name) for name in settings.backbone]
    if settings.clean_backbone:
        Backbone.open(settings.clean_backbone)
    if settings.head == "zero-shot" and not any(backbone.reads_text for backbone in backbones):
        raise C2CError("--head zero-shot needs a backbone that reads text, such as the default one.")
    return tasks, searcher, backbones


def _drop_empty(state: State, tasks: Sequence[Task]) -> list[Task]:
    """A new class or step that brought no picture is not saved."""
    step = len(state.steps) + 1
    hashes = {row["url"] for row in state.pictures if row["hash"]}
    filled = {(row["class_id"], row["step"]) for row in state.hits if row["url"] in hashes}
    empty = [task for task in tasks if task.search.step == step and (task.category.id, step) not in filled]
    for task in empty:
        task.category.searches.remove(task.search)
    ids = {task.category.id for task in empty}
    state.hits = [row for row in state.hits if not (row["class_id"] in ids and row["step"] == step)]
    state.discard({task.category.id for task in empty if not task.category.searches})
    return empty


def _failures(
    empty: Sequence[Task], tasks: Sequence[Task], found: Sequence[Sequence[Found]], searcher: Searcher
) -> list[str]:
    """One line, which names the likeliest cause."""
    if not empty:
        return []
    ids = {task.category.id for task in empty}
    outcomes = [
        outcome for task, part in zip(tasks, found, strict=True) if task.category.id in ids for _, outcome in part
    ]
    if outcomes:
        reasons = Counter(outcome.reason for outcome in outcomes).most_common(3)
        cause = "The links gave none: " + "; ".join(f"{reason} ({count})" for reason, count in reasons) + "."
    elif searcher.failed:
        cause = " ".join(searcher.failures)
    else:
        cause = "The search found nothing: check the spelling, or try another --suffix or --engine."
    lines = []
    if new := [task.category.name for task in empty if not task.category.searches]:
        lines.append(f"No pictures for {listed(new, 20)}, which {'was' if len(new) == 1 else 'were'} not saved.")
    if known := [task.category.name for task in empty if task.category.searches]:
        lines.append(f"No new pictures for {listed(known, 20)}; the earlier ones stay.")
    return [" ".join([*lines, cause])]


def _shortfalls(state: State, tasks: Sequence[Task], lacking: Sequence[Wanted], empty: Sequence[Task]) -> list[str]:
    wanted, ids = state.settings.per_class, {task.category.id for task in empty}
    short = [
        f"{task.category.name} {wanted - want.count}"
        for task, want in zip(tasks, lacking, strict=True)
        if want.count and task.category.id not in ids
    ]
    if not short or state.settings.top_k:
        return []
    return [f"The results ran short of the {wanted} pictures wanted: {listed(short, 20, str)}."]


def _unreadable(found: Sequence[Sequence[Found]]) -> list[str]:
    """The web's broken files are routine, and only counted. The user's own are named."""
    return [
        f"Skipped {hit.url}: {outcome.reason}"
        for part in found
        for hit, outcome in part
        if hit.local and not outcome.picture
    ]
