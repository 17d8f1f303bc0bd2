"""Fills a project from a stranger's links: download, compare with the published hashes, clean and train."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from c2c_hf.core.classlist import ClassSpec, check_classes, class_key
from c2c_hf.core.messages import C2CError, Progress, counted, listed
from c2c_hf.download import Link, Outcome
from c2c_hf.embed import Backbone
from c2c_hf.gather import receive
from c2c_hf.project.collect import Arrived, record_outcomes, while_embedding
from c2c_hf.project.folder import Folder
from c2c_hf.project.learning import open_downloader
from c2c_hf.project.record import report
from c2c_hf.project.refit import commit
from c2c_hf.project.settings import Settings, Several
from c2c_hf.project.state import LABELLED, Category, Search, State
from c2c_hf.project.upkeep import erase, reconcile
from c2c_hf.publish import SharedLinks, read_links
from c2c_hf.report.summary import Report
from c2c_hf.search.queries import parse_filters

_HIT = ("query", "rank", "url", "thumbnail", "page", "licence", "author", "date")


@dataclass(frozen=True, kw_only=True)
class Rebuilt(Report):
    dead: dict[str, str]  # Links that gave no picture, and why.
    changed: list[str]  # Links whose picture is not the published one.


def rebuild_into(
    folder: Folder,
    source: str,
    backbone: Several | None,
    allow_private_hosts: bool,
    keep_changed: bool,
    progress: Progress,
) -> Rebuilt:
    shared = read_links(source)
    described = _described(shared, Settings().changed(shared.settings))
    state = _resumed(folder, folder.load(), described, backbone)  # Bad input leaves no folder behind.
    backbones = [Backbone.open(name) for name in state.settings.backbone]
    links = list({row["url"]: Link(row["url"], row["thumbnail"], row["hash"]) for row in shared.rows}.values())
    with folder.writing() as held:
        reconcile(folder, held)
        state = _resumed(folder, held, described, backbone)
        with open_downloader(folder, backbones, allow_private_hosts) as downloader:

            def work(arrived: Arrived, progress: Progress) -> list[Outcome]:
                stream = downloader.get(links)
                return list(receive(stream, downloader.store, len(links), arrived=arrived, progress=progress).values())

            outcomes = while_embedding(work, backbones[0], folder, progress)
        dead, changed = _compare(state, shared, outcomes, keep_changed)
        erase(folder, {each.picture for each in outcomes if each.picture} - {row["hash"] for row in state.pictures})
        warnings = _warnings(shared, dead, changed, keep_changed)
        if passing := sum(row["status"] == "passing" for row in state.pictures):
            warnings.append(f"{counted(passing, 'link')} may answer later; run the same command again to retry.")
        if not (backbone or held.classes) and "backbone" not in shared.settings:
            warnings.append("The dataset names no backbone on the Hub, so the default was used; see --backbone.")
        failures = _drop_empty(state)
        if len(state.classes) < 2:
            raise C2CError(f"Fewer than two classes have pictures, so no model was made. {' '.join(warnings)}")
        commit(folder, state, progress)
        return Rebuilt(**vars(report(folder, state, warnings, failures)), dead=dead, changed=changed)


def _resumed(folder: Folder, held: State, described: State, backbone: Several | None) -> State:
    """An earlier rebuild of these links is taken up again, with its settings and decisions. Any other is refused."""
    if not held.classes:
        return replace(described, settings=described.settings.changed({"backbone": backbone}))

    def contents(state: State) -> set[tuple[int, str]]:
        return {(each.id, each.name) for each in state.classes} | {(hit["class_id"], hit["url"]) for hit in state.hits}

    was_learned = any(step["date"] for step in held.steps)
    if was_learned or len(held.steps) != len(described.steps) or not contents(held) <= contents(described):
        raise C2CError(
            f"{folder.root} already holds a project with other classes, links or steps; "
            "give --project a new folder to rebuild into."
        )
    settings = held.settings.changed({"backbone": backbone})
    return replace(held, settings=settings, classes=described.classes, hits=described.hits)


def _described(shared: SharedLinks, settings: Settings) -> State:
    """Classes, steps and hits. Names and searches pass the checks that typed ones do, and steps count from 1."""
    state = State(settings)
    by_label: dict[str, Category] = {}
    by_key: dict[str, Category] = {}
    hits = {}
    for row in shared.rows:
        step = row["step"] or 1
        if row["label"] not in by_label:
            (spec,) = check_classes([ClassSpec(row["label"])])
            searches = [_search(spec.name, Search(**each)) for each in shared.searches.get(row["label"], ())]
            new = Category(len(by_key), spec.name, searches or [Search(step, settings.suffix, [])])
            by_label[row["label"]] = by_key.setdefault(class_key(spec.name), new)
        # An engine of that name would make the picture one that the user vouches for.
        engine = "table" if row["engine"] in (None, LABELLED) else row["engine"]
        facts = {"class_id": by_label[row["label"]].id, "step": step, "engine": engine, "local": False}
        hits[facts["class_id"], row["url"]] = facts | {name: row[name] for name in _HIT}
    state.classes, state.hits = list(by_key.values()), list(hits.values())
    check_classes(ClassSpec(category.name) for category in state.classes)

    arrivals = defaultdict(list, {hit["step"]: [] for hit in state.hits})
    for category in state.classes:
        for step in {search.step for search in category.searches}:
            arrivals[step].append(category.id)
    numbers = {step: number for number, step in enumerate(sorted(arrivals), 1)}
    state.steps = [{"step": number, "date": None, "class_ids": arrivals[step]} for step, number in numbers.items()]
    for hit in state.hits:
        hit["step"] = numbers[hit["step"]]
    for category in state.classes:
        category.searches = [replace(search, step=numbers[search.step]) for search in category.searches]
    return state


def _search(name: str, search: Search) -> Search:
    parse_filters(search.since, search.until, None)
    (spec,) = check_classes([ClassSpec(name, tuple(search.suffixes), tuple(search.queries))])
    return replace(search, suffixes=list(spec.suffixes), queries=list(spec.queries))


def _compare(
    state: State, shared: SharedLinks, outcomes: list[Outcome], keep_changed: bool
) -> tuple[dict[str, str], list[str]]:
    """Record what arrived. A picture that is not the published one may be anything, so it is left out."""
    record_outcomes(state, outcomes)
    published = {row["url"]: row["hash"] for row in shared.rows}
    dead, changed = {}, []
    for row in state.pictures:
        if row["hash"] and published[row["url"]] not in (None, row["hash"]):
            if row["from_thumbnail"]:  # Its owner took it down, and only the engine's copy is left.
                row.update(hash=None, status="dead", detail="only a thumbnail is left")
            else:
                changed.append(row["url"])
                if not keep_changed:
                    row.update(hash=None, status="changed", detail="not the published picture")
                continue
        if not row["hash"]:
            dead[row["url"]] = row["detail"] or row["status"]
    return dead, changed


def _warnings(shared: SharedLinks, dead: dict[str, str], changed: list[str], keep_changed: bool) -> list[str]:
    warnings = []
    if shared.refused:
        warnings.append(f"Rows left out for having no label or no http(s) link: {shared.refused:,}.")
    if dead:
        reasons = "; ".join(f"{reason} ({count:,})" for reason, count in Counter(dead.values()).most_common(5))
        warnings.append(f"Dead or refused links: {len(dead):,}; {reasons}.")
    if changed:
        fate = "They were used." if keep_changed else "They were left out; --keep-changed uses them."
        warnings.append(f"Pictures that changed since they were published: {len(changed):,}. {fate}")
    return warnings


def _drop_empty(state: State) -> list[str]:
    alive = {row["url"] for row in state.pictures if row["hash"]}
    filled = {hit["class_id"] for hit in state.hits if hit["url"] in alive}
    empty = [category for category in state.classes if category.id not in filled]
    state.discard({category.id for category in empty})
    return [f"No pictures for {listed([each.name for each in empty], 20)}, which was not saved."] if empty else []
