"""Turns what the user asked for into searches: new classes, new steps of known ones, or a top-up."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import count

from c2c_hf.core.classlist import ClassSpec, check_classes, class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.project.state import Category, Search, State
from c2c_hf.search import Query, queries_for
from c2c_hf.search.queries import When, parse_filters


@dataclass(frozen=True)
class Task:
    category: Category
    search: Search

    def queries(self, licence: str | None) -> list[Query]:
        spec = ClassSpec(self.category.name, tuple(self.search.suffixes), tuple(self.search.queries))
        return queries_for(spec, self.search.since, self.search.until, licence)


def plan(state: State, specs: Sequence[ClassSpec], *, new_suffix: bool, since: When, until: When) -> list[Task]:
    """Adds the new classes and searches to `state`, as its next step."""
    check_classes([*(ClassSpec(category.name) for category in state.classes), *specs])
    dates = [day.isoformat() if day else None for day in parse_filters(since, until, None)[:2]]
    known = state.by_key()
    ids = count(max((category.id for category in state.classes), default=-1) + 1)
    tasks = []
    for spec in specs:
        category = known.get(class_key(spec.name))
        if category is None:
            category = Category(next(ids), spec.name)
            state.classes.append(category)
        if category.searches and not (new_suffix or spec.suffixes or spec.queries or any(dates)):
            # The project's suffix may since have changed, for classes of another kind.
            tasks += [Task(category, search) for search in category.searches]
            continue
        last = category.searches[-1] if category.searches else Search(0, state.settings.suffix, [])
        suffixes = spec.suffixes or (state.settings.suffix if new_suffix else last.suffixes)
        search = Search(len(state.steps) + 1, list(suffixes), list(spec.queries or last.queries), *dates)
        search = next(filter(search.asks_the_same, category.searches), search)
        if search not in category.searches:
            category.searches.append(search)
        tasks.append(Task(category, search))
    if len(state.classes) < 2:
        raise C2CError(
            f"A classifier needs two classes or more, and {state.classes[0].name!r} is the only one; "
            "also name something that it should be told apart from."
        )
    return tasks


def close_step(state: State) -> None:
    """Record the step that `plan` opened, unless nothing came of it."""
    step = len(state.steps) + 1
    if ids := [category.id for category in state.classes if any(each.step == step for each in category.searches)]:
        state.steps.append({"step": step, "date": date.today().isoformat(), "class_ids": ids})
