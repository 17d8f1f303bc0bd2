"""Fills a project from a published dataset of links: download, compare with the published hashes, clean and train."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from c2c_hf.config import RunOptions, Settings, is_head_file
from c2c_hf.core.classlist import MAX_CHARACTERS, ClassSpec, check_classes, class_key
from c2c_hf.core.database import transaction
from c2c_hf.core.messages import C2CError, Progress, counted, listed
from c2c_hf.core.options import Several
from c2c_hf.download import Link, Outcome
from c2c_hf.pipeline import Pipeline
from c2c_hf.project.folder import Folder
from c2c_hf.project.own_head import load_head
from c2c_hf.project.refetching import copies_needed
from c2c_hf.project.refit import find_lost_pictures, refitting
from c2c_hf.project.results import report
from c2c_hf.project.rows import Rows
from c2c_hf.project.store import LABELLED, Category, State, Store, StoredHit, StoredStep
from c2c_hf.publish import SharedLink, SharedLinks, read_links
from c2c_hf.report.records import Rebuilt, SearchRecord
from c2c_hf.search.queries import parse_filters


@dataclass
class _Comparison:
    """How the links differ now from what was published."""

    keep_changed: bool
    dead: dict[str, str] = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)
    passing: int = 0

    def judge(self, outcome: Outcome, published: str | None) -> Outcome:
        """A picture that is not the published one may be anything, so it is left out."""
        if outcome.picture and published not in (None, outcome.picture):
            if not outcome.from_thumbnail:
                self.changed.append(outcome.url)
                return outcome if self.keep_changed else Outcome(outcome.url, "changed", "not the published picture")
            # Its owner took it down, and only the engine's copy is left.
            outcome = Outcome(outcome.url, "dead", "only a thumbnail is left")
        if not outcome.picture:
            self.dead[outcome.url] = outcome.reason or outcome.status
            self.passing += outcome.status == "passing"
        return outcome

    def warnings(self) -> Iterator[str]:
        if self.dead:
            reasons = "; ".join(f"{why} ({count:,})" for why, count in Counter(self.dead.values()).most_common(5))
            yield f"Dead or refused links: {len(self.dead):,}; {reasons}."
        if self.changed:
            fate = "They were used." if self.keep_changed else "They were left out; --keep-changed uses them."
            yield f"Pictures that changed since they were published: {len(self.changed):,}. {fate}"
        if self.passing:
            yield f"{counted(self.passing, 'link')} may answer later; run the same command again to retry."


class _Described:
    """The project that a dataset describes. Names and searches pass the checks that typed ones do."""

    def __init__(self, shared: SharedLinks) -> None:
        settings = Settings(**shared.settings)
        self.head_file = vars(settings).pop("head") if is_head_file(settings.head) else None  # It is never run.
        self.state = State(Settings().updated(settings))
        self._by_label: dict[str, Category] = {}
        by_key: dict[str, Category] = {}
        arrivals: dict[int, list[int]] = defaultdict(list)  # The ids of the classes that each step searched for.
        for label, step in shared.label_steps:
            arrivals[step] += ()
            if label not in self._by_label:
                (spec,) = check_classes([ClassSpec(label)])
                unknown = SearchRecord(
                    step=step, suffixes=self.state.settings.suffix, queries=[], since=None, until=None
                )
                searches = [_checked(spec.name, search) for search in shared.searches.get(label, [unknown])]
                self._by_label[label] = by_key.setdefault(
                    class_key(spec.name), Category(len(by_key), spec.name, searches)
                )
        self.state.classes = list(by_key.values())
        check_classes(ClassSpec(category.name) for category in self.state.classes)

        for category in self.state.classes:
            for step in {search["step"] for search in category.searches}:
                arrivals[step].append(category.id)
        self._steps = {step: number for number, step in enumerate(sorted(arrivals), 1)}  # Renumbered from 1.
        self.state.steps = [StoredStep(number, None, arrivals[step]) for step, number in self._steps.items()]
        for search in (search for category in self.state.classes for search in category.searches):
            search["step"] = self._steps[search["step"]]

    def hit(self, link: SharedLink) -> StoredHit:
        return StoredHit(
            link["url"],
            "table" if link["engine"] in (None, LABELLED) else str(link["engine"]),
            link["rank"] or 0,
            link["query"] or "",
            thumbnail=link["thumbnail"],
            page=link["page"],
            licence=link["licence"],
            author=link["author"],
            date=link["date"],
            class_id=self._by_label[link["label"]].id,
            step=self._steps[link["step"] or 1],
        )


def rebuild(
    folder: Folder, source: str, backbone: Several | None, run: RunOptions, keep_changed: bool, progress: Progress
) -> Rebuilt:
    shared = read_links(source)
    described = _Described(shared)
    with ExitStack() as stack:
        store = stack.enter_context(folder.writing()) if folder.format() else None
        held = store.state if store else State()
        # An earlier rebuild of these links is taken up again, with its settings and decisions.
        settings = (held if held.classes else described.state).settings.updated(Settings(backbone=backbone))
        pipeline = stack.enter_context(Pipeline(settings, folder.store, progress, run))
        load_head(folder, settings.head)
        pipeline.check(settings.tuning)
        store = store or stack.enter_context(folder.writing())  # Only now, so that bad input leaves no folder behind.

        for links in shared.batches():
            with transaction(store.connection):
                store.stage(map(described.hit, links))
        if store.state.classes and not _is_earlier_rebuild(store, described.state):
            raise C2CError(
                f"{folder.root} already holds a project with other classes, links or steps; "
                "give --project a new folder to rebuild into."
            )
        store.state = state = State(settings, described.state.classes, held.steps or described.state.steps)

        warnings, comparison = find_lost_pictures(folder, store, pipeline), _Comparison(keep_changed)
        _prepare_retry(store)
        pipeline.copies = copies_needed(store, store.connection.execute("SELECT count(*) FROM staged").fetchone()[0])
        for links in shared.batches():
            _download(store, pipeline, links, comparison)
        if shared.refused:
            warnings.append(f"Rows left out for having no label or no http(s) link: {shared.refused:,}.")
        warnings += [*_not_rebuilt(shared), *comparison.warnings()]
        if described.head_file and not held.classes:
            warnings.append(
                f"The maker's head was a Python file, {shared.settings['head']!r:.80}. A dataset never runs code, so "
                "the default head was used."
            )
        if not (backbone or held.classes) and "backbone" not in shared.settings:
            warnings.append("The dataset names no backbone on the Hub, so the default was used; see --backbone.")

        with refitting(folder, store, pipeline) as notes:
            store.take_staged()
            rows = Rows(store)
            empty = [category for category in state.classes if not rows.usable(category.id)]
            store.remove_classes({category.id for category in empty})
            if len(state.classes) < 2:
                raise C2CError(f"Fewer than two classes have pictures, so no model was made. {' '.join(warnings)}")
        failures = [f"No pictures for {listed([each.name for each in empty], 20)}, which was not saved."] * bool(empty)
        result = report(folder, store, warnings + notes, failures)
        return Rebuilt(**vars(result), dead=comparison.dead, changed=comparison.changed)


def _not_rebuilt(shared: SharedLinks) -> Iterator[str]:
    """What the published project had, and the links do not bring back."""
    linked = {label for label, _ in shared.label_steps}
    missing = [label[:MAX_CHARACTERS] for label in shared.searches if label not in linked]
    if own := [label for label in missing if label in shared.own]:
        yield (
            f"{listed(own, 20)} cannot be rebuilt: they came from the maker's own pictures, which are never published. "
            "Add pictures of your own for them."
        )
    if others := [label for label in missing if label not in shared.own]:
        yield f"{listed(others, 20)} cannot be rebuilt: the dataset names them, but has no link for them."
    if partly := [label for label in shared.own if label in linked]:
        yield f"The maker also had own pictures of {listed(partly, 20)}, so this model differs from theirs."


def _prepare_retry(store: Store) -> None:
    """Have the links that gave no picture asked again, also those whose picture had changed.

    Their hits leave until the commit brings them back. Otherwise a killed run could leave a picture in its class
    before it was compared with the published one.
    """
    with transaction(store.connection):
        store.connection.execute("UPDATE links SET status = 'passing' WHERE status = 'changed'")
        retried = "SELECT url FROM links WHERE status IN ('passing', 'refused', 'lost')"
        store.connection.execute(f"DELETE FROM hits WHERE url IN ({retried})")


def _download(store: Store, pipeline: Pipeline, links: Sequence[SharedLink], comparison: _Comparison) -> None:
    published = {link["url"]: link["hash"] for link in links}
    outcomes = pipeline.fetch(
        [Link(each["url"], each["thumbnail"], each["hash"], (each["rank"] or 0) <= pipeline.copies) for each in links]
    )
    with transaction(store.connection):
        store.put_outcomes(comparison.judge(outcome, published[outcome.url]) for outcome in outcomes)


def _is_earlier_rebuild(store: Store, described: State) -> bool:
    """Whether the project holds nothing but what the staged dataset describes."""
    held = store.state
    if any(step.date for step in held.steps) or len(held.steps) != len(described.steps):
        return False
    classes = {(category.id, category.name) for category in described.classes}
    others = store.connection.execute("SELECT class_id, url FROM hits EXCEPT SELECT class_id, url FROM staged LIMIT 1")
    return all((category.id, category.name) in classes for category in held.classes) and not others.fetchall()


def _checked(name: str, search: SearchRecord) -> SearchRecord:
    parse_filters(search["since"], search["until"], None)
    check_classes([ClassSpec(name, (search.get("kind", ""),))])
    (spec,) = check_classes([ClassSpec(name, tuple(search["suffixes"]), tuple(search["queries"]))])
    return search | {"suffixes": list(spec.suffixes), "queries": list(spec.queries)}
