"""The steps of each scenario, and which step a labelled picture belongs to."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from c2c_hf.core.classlist import class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.experiments.recipe import Setup
from c2c_hf.readers.tables import lies_within, parse_date

# The scenarios in which every step has every class, and the column that says a picture's step.
STEP_COLUMNS = {"domain-incremental": "domain", "time-incremental": "date"}


@dataclass(frozen=True)
class Step:
    name: str
    suffix: str | None = None
    since: date | None = None
    until: date | None = None

    def spans(self, value: Any) -> bool:
        """Whether the whole of a year, month or day lies in this step."""
        return bool(self.since or self.until) and lies_within(value, self.since, self.until)

    def is_called(self, name: str) -> bool:
        return class_key(name) in (class_key(self.name), class_key(self.suffix or self.name))


def class_groups(setup: Setup, names: Sequence[str], first_seen: Sequence[str] | None) -> dict[str, list[int]]:
    """For a scenario that brings new classes: each step's name and classes. `first_seen` is each class's step."""
    count, everything = setup.steps, list(range(len(names)))
    if setup.scenario == "single":
        if count not in (None, 1):
            raise C2CError("`steps` needs a `scenario`: class-incremental, domain-incremental or time-incremental.")
        return {"1": everything}
    if first_seen is not None:
        values = sorted(set(first_seen), key=natural)
        return {value: [index for index in everything if first_seen[index] == value] for value in values}
    if count is None:
        raise C2CError("A class-incremental recipe needs `steps`: a number, or a list of class names for each step.")
    if isinstance(count, list):
        index = {class_key(name): number for number, name in enumerate(names)}
        return {str(t + 1): [index[class_key(str(name))] for name in group] for t, group in enumerate(count)}
    if len(names) % count:
        fitting = ", ".join(str(n) for n in range(1, len(names) + 1) if len(names) % n == 0)
        raise C2CError(
            f"{count} steps do not divide {len(names)} classes. "
            f"Set `steps` to one of {fitting}, or to a list of class names for each step."
        )
    size = len(names) // count
    return {str(t + 1): everything[t * size : (t + 1) * size] for t in range(count)}


def listed_classes(setup: Setup) -> list[str] | None:
    """The classes of a class-incremental recipe that lists them step by step."""
    if setup.scenario != "class-incremental" or not isinstance(setup.steps, list):
        return None
    if not all(isinstance(group, list) and group for group in setup.steps):
        raise C2CError("Class-incremental `steps` must be a number, or a list of class names for each step.")
    names = [str(name) for group in setup.steps for name in group]
    keys = sorted(map(class_key, names))
    if repeated := [a for a, b in itertools.pairwise(keys) if a == b]:
        raise C2CError(f"'{repeated[0]}' is listed twice in `steps`. A class arrives in one step.")
    return names


def shift_steps(setup: Setup, items: Sequence[Any]) -> list[Step]:
    """The steps of a domain- or time-incremental scenario."""
    if setup.scenario == "domain-incremental":
        steps = [_domain(item) for item in items]
    else:
        steps = [_period(item) for item in items]
        for a, b in itertools.pairwise(steps):
            if (a.until or date.max) >= (b.since or date.min):
                raise C2CError(f"Step {b.name} starts before step {a.name} ends. List date ranges in order, apart.")
    if len({class_key(step.name) for step in steps}) < len(steps):
        raise C2CError("Two of the `steps` have the same name. List each once.")
    return steps


def natural(text: str) -> str:
    """A sort key that puts 2 before 10."""
    return text.zfill(20) if text.isdecimal() else class_key(text)


def _domain(item: Any) -> Step:
    parts = _parts(item if isinstance(item, dict) else {"suffix": item}, {"name", "suffix"}, "sketch")
    suffix = parts.get("suffix") or parts["name"]
    return Step(parts.get("name", suffix), suffix)


def _period(item: Any) -> Step:
    if isinstance(item, list) and len(item) == 2:
        item = {"since": item[0], "until": item[1]}
    elif not isinstance(item, dict | list):
        since, dots, until = str(item).partition("..")
        item = {"name": item, "since": since, "until": until if dots else since}
    parts = _parts(item, {"name", "since", "until"}, "2020 or 2020-01..2020-06")
    since, until = parts.get("since", ""), parts.get("until", "")
    name = parts.get("name", f"{since}..{until}")
    step = Step(name, None, parse_date(since) if since else None, parse_date(until, end=True) if until else None)
    if not (since or until) or (step.since or date.min) > (step.until or date.max):
        raise C2CError(f"Step {name} has no dates, or ends before it starts. Give it a `since` and a later `until`.")
    return step


def _parts(item: Any, keys: set[str], example: str) -> dict[str, str]:
    if isinstance(item, dict) and item.keys() <= keys and not any(isinstance(v, list | dict) for v in item.values()):
        parts = {key: str(value).strip() for key, value in item.items() if value not in (None, "")}
        if parts:
            return parts
    raise C2CError(f"{item!r} is not a step. Write one like {example}, or a mapping of {', '.join(sorted(keys))}.")
