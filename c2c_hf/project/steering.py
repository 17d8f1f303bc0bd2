"""The four ways in which `learn` steers by the pictures that came. `steer/` judges them; this file acts on that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from c2c_hf.core import advice
from c2c_hf.core.classlist import class_key
from c2c_hf.core.messages import listed
from c2c_hf.project.collecting import Collector, Sample, Task
from c2c_hf.search.queries import better_queries, names_a_style
from c2c_hf.steer.count import FIRST_COUNT, gain_from_more, next_count
from c2c_hf.steer.kinds import Belonging, KindReader
from c2c_hf.steer.results import FEWEST_PICTURES, mostly, unlike

_MOST_TRIALS = 3


def replace_earlier_searches(collector: Collector, new: Sequence[Task]) -> None:
    """Where the user's new words for a class found the right thing, end its earlier searches that did not."""
    new = [task for task in _of_named_classes(collector, new) if len(task.category.searches) > 1]
    if collector.settings.clean == "none" or not new:
        return
    sample = collector.sample(new)
    for task in new:
        category, fresh = task.category, sample.rows(task)
        if len(fresh) < FEWEST_PICTURES or mostly(sample.inspection.wrong[fresh]):
            continue
        for earlier in (Task(category, search) for search in category.live_searches if search is not task.search):
            if (texts := _texts(earlier)) == _texts(task) or not len(rows := sample.rows(earlier)):
                continue
            wrong = sample.inspection.wrong[rows]
            # Where text cannot say what the class is, the user's query does.
            queries = set(task.search["queries"]) - set(earlier.search["queries"])
            if queries and not (sample.reader and category.suffix) and not any(map(names_a_style, queries)):
                wrong = wrong | unlike(sample.matrix, rows, fresh)
            # Words that were chosen for a guessed kind go when the user types another kind.
            guess = earlier.search.get("kind") if "typed" in earlier.search else None
            if guess and guess not in class_key(category.suffix):
                wrong = np.ones(len(rows), bool)
            if mostly(wrong):
                collector.set_aside(earlier, keep=sample.urls(rows[~wrong]))
                earlier.search["ended"] = "replaced"
                collector.warnings.append(
                    f"The results of {listed(texts)} mostly show something else than those of {listed(_texts(task))}, "
                    f"so they no longer count for {category.name!r}."
                )


def name_kinds(collector: Collector, tasks: Sequence[Task]) -> dict[int, str]:
    """Give classes with no suffix the kind that they share. Returns, by id, the kind that a class is a stranger to."""
    if not collector.pipeline.text_backbone or all(task.category.suffix for task in tasks):
        return {}
    sample, ids = collector.sample(tasks), {task.category.id for task in tasks}
    if not (reader := sample.reader):
        return {}
    unnamed = [
        label
        for label, each in enumerate(sample.classes)
        if each.searches and not (each.suffix or collector.settings.is_catch_all(each.name))
    ]
    usual = Counter(each.suffix for each in collector.state.classes if each.suffix and not names_a_style(each.suffix))
    # A few dog breeds that join many cat breeds have a kind of their own, and a single class gets the project's.
    kind = (
        reader.shared_kind(unnamed)
        or reader.shared_kind([label for label in unnamed if sample.classes[label].id in ids])
        or next((suffix for suffix, _ in usual.most_common(1)), None)
    )
    strangers = {}
    for label in unnamed if kind else ():
        category, belonging = sample.classes[label], reader.belonging(label, str(kind))
        by_name = not any(search["queries"] for search in category.live_searches)  # Else the user chose the meaning.
        if belonging is Belonging.MEMBER or (belonging is Belonging.MISLED and by_name):
            category.searches[0]["kind"] = str(kind)
        elif belonging is Belonging.STRANGER and by_name:
            strangers[category.id] = str(kind)
    return strangers


@dataclass(eq=False)
class _Suspect:
    """A search that found something else than its class's kind, or than its name."""

    task: Task
    kind: str
    # A stranger may be right as it is. It keeps its pictures unless one trial finds a sort of the kind by its name.
    stranger: bool
    right: set[str]  # The links of its pictures that are right whatever the trials show.
    spared: bool  # The cleaner would keep its wrong pictures.

    def next_trial(self) -> Task | None:
        task, tried = self.task, self.task.search.setdefault("tried", [])
        if len(tried) < (1 if self.stranger else _MOST_TRIALS):
            for words in better_queries(next(iter(task.search["queries"]), task.category.name), self.kind):
                trial = Task(task.category, task.search | {"queries": [words]}, trial=True)
                if not {*_texts(trial)} & {*tried, *_texts(task)}:
                    tried += _texts(trial)
                    return trial
        return None


def search_again(collector: Collector, tasks: Sequence[Task], strangers: Mapping[int, str]) -> None:
    """Try better queries for searches that mostly found something else. One that works becomes the search's query."""
    if collector.settings.clean == "none" or not (tasks := _of_named_classes(collector, tasks)):
        return
    first = collector.sample(tasks)
    suspects = [suspect for task in tasks if (suspect := _suspect(first, task, strangers))]
    while trials := {trial: suspect for suspect in suspects if (trial := suspect.next_trial())}:
        if not (answered := collector.collect(collector.with_other_results(list(trials)))):
            continue
        sample = collector.sample(answered)
        for trial in answered:
            suspect, rows = trials[trial], sample.rows(trial, by_query=True)
            task, right = suspect.task, _right(sample, suspect, rows)
            task.gained += trial.gained
            if mostly(right):
                _adopt(collector, suspect, trial, sample.urls(rows))
                suspects.remove(suspect)
            else:
                found = set() if suspect.stranger else sample.urls(rows[right])
                collector.set_aside(trial, keep=found, by_query=True)
                suspect.right |= found
                collector.recount(task)
    for suspect in suspects:
        _give_up(collector, suspect)


def _suspect(sample: Sample, task: Task, strangers: Mapping[int, str]) -> _Suspect | None:
    category, rows = task.category, sample.rows(task)
    if len(rows) < FEWEST_PICTURES:
        return None
    if category.id in strangers:
        return _Suspect(task, strangers[category.id], stranger=True, right=set(), spared=True)
    if not mostly(wrong := sample.inspection.wrong[rows]):
        return None
    spared = bool(sample.inspection.spared[rows].any())
    # With a typed suffix, pictures that neither it nor the name describes may show a product that is new to the text.
    stranger = spared and not _reader(sample).means(sample.labels[category.id], category.suffix)
    return _Suspect(task, category.suffix, stranger, sample.urls(rows[~wrong]), spared)


def _right(sample: Sample, suspect: _Suspect, rows: np.ndarray) -> np.ndarray:
    """Which of a trial's pictures show the class."""
    if suspect.stranger:
        return _reader(sample).true_to_name(sample.labels[suspect.task.category.id], suspect.kind, rows)
    wrong = sample.inspection.wrong
    # If the first pictures no longer stand out, the trial has only brought more of their sort.
    return ~wrong[rows] & mostly(wrong[sample.rows(suspect.task, by_query=True)])


def _adopt(collector: Collector, suspect: _Suspect, trial: Task, links: set[str]) -> None:
    task, category = suspect.task, suspect.task.category
    collector.set_aside(task, keep=suspect.right | links)
    task.search.setdefault("typed", task.search["queries"])
    task.search["queries"], task.steered = trial.search["queries"], True
    if suspect.stranger and not category.suffix:  # It is a guess at what the user meant, so it is pointed out.
        category.searches[0]["kind"] = suspect.kind
        collector.warnings.append(
            f"{category.name!r} first found something unlike the other classes, so it was learned from "
            f"{listed(_texts(trial))}. If you meant the first, learn it again with {advice.A_SUFFIX} that "
            "says what it is."
        )


def _give_up(collector: Collector, suspect: _Suspect) -> None:
    task, name = suspect.task, suspect.task.category.name
    tried = listed(task.search["tried"])
    if suspect.stranger:
        like = f" as {suspect.kind!r}" if suspect.kind else ""
        collector.warnings.append(
            f"The pictures of {name!r} were not recognised{like}, and searching for {tried} found nothing better, so "
            f"it was learned as it came. If {advice.CONTACT_SHEET} shows the wrong thing, "
            f"{advice.OTHER_QUERY.about(name)}."
        )
        return
    if suspect.spared or collector.settings.clean != "auto":
        collector.set_aside(task, keep=suspect.right)
        task.search["ended"] = "exhausted"
    (collector.warnings if task.have else collector.failures).append(
        f"The results for {name!r} mostly show something else, and searching again for {tried} found nothing better. "
        f"The wrong pictures are not learned. {advice.OTHER_QUERY.about(name, opening=True)}, or give it pictures of "
        "your own."
    )


def grow(collector: Collector, tasks: Sequence[Task]) -> list[Task]:
    """Raise the automatic count of those searches whose class would gain from more pictures, and return them."""
    if not (tasks := [task for task in _of_named_classes(collector, tasks) if "ended" not in task.search]):
        return []
    sample, grown = collector.sample(tasks), []
    good = ~sample.inspection.wrong | sample.inspection.spared
    gains = gain_from_more(sample.matrix, good[sample.matrix.order])[sample.matrix.class_place]
    for task in tasks:
        if len(rows := sample.rows(task)):
            wanted = next_count(task.have, int(good[rows].sum()), gains[sample.labels[task.category.id]])
            if wanted > max(task.have, task.search.get("count", FIRST_COUNT)):
                task.search["count"] = wanted
                grown.append(task)
    return grown


def _of_named_classes(collector: Collector, tasks: Sequence[Task]) -> list[Task]:
    """No result is wrong for a catch-all, and no number of pictures covers it."""
    return [task for task in tasks if not collector.settings.is_catch_all(task.category.name)]


def _reader(sample: Sample) -> KindReader:
    assert sample.reader  # Only text makes a class a stranger, or spares it.
    return sample.reader


def _texts(task: Task) -> list[str]:
    return [query.text for query in task.queries()]
