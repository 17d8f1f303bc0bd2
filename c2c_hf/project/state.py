"""What a project knows. Facts (hits, pictures), the user's decisions and a fit's verdicts stay apart."""

from dataclasses import dataclass, field
from typing import Any

from c2c_hf.core.classlist import class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.project.settings import Settings

Row = dict[str, Any]

# The `engine` of rows that come from `--labelled`.
LABELLED = "labelled"


@dataclass
class Search:
    """One way in which a class was looked for. Another suffix, query or date range is another search."""

    step: int
    suffixes: list[str]
    queries: list[str]
    since: str | None = None
    until: str | None = None

    def asks_the_same(self, other: "Search") -> bool:
        def terms(search: Search) -> tuple[object, ...]:
            words = [set(map(class_key, part)) for part in (search.suffixes, search.queries)]
            return *words, search.since, search.until

        return terms(self) == terms(other)


@dataclass
class Category:
    """A class. Its id never changes, so a rename keeps its pictures and decisions."""

    id: int
    name: str
    searches: list[Search] = field(default_factory=list)

    @property
    def suffix(self) -> str:
        """What kind of thing it is. Later suffixes tend to be domains ("sketch"), so the first one says."""
        return next(iter(self.searches[0].suffixes), "") if self.searches else ""


@dataclass
class State:
    settings: Settings = field(default_factory=Settings)
    classes: list[Category] = field(default_factory=list)
    steps: list[Row] = field(default_factory=list)
    fit: Row = field(default_factory=dict)  # Of the saved model: the digest of its inputs, warnings, confusions.
    evaluation: Row | None = None
    hits: list[Row] = field(default_factory=list)
    pictures: list[Row] = field(default_factory=list)
    decisions: list[Row] = field(default_factory=list)
    verdicts: list[Row] = field(default_factory=list)
    unlabelled: list[Row] = field(default_factory=list)  # What `adapt` was given.

    def by_key(self) -> dict[str, Category]:
        return {class_key(category.name): category for category in self.classes}

    def category(self, name: str) -> Category:
        if category := self.by_key().get(class_key(name)):
            return category
        raise C2CError(f"The project has no class {name!r}; `c2c classes` lists the ones it has.")

    def hashes(self) -> set[str]:
        """Of every picture that it refers to."""
        return {row["hash"] for row in (*self.pictures, *self.unlabelled) if row["hash"]}

    def discard(self, ids: set[int]) -> None:
        """Forget these classes, and all that refers to them."""
        self.classes = [category for category in self.classes if category.id not in ids]
        for step in self.steps:  # A later class may get the same id.
            step["class_ids"] = [id for id in step["class_ids"] if id not in ids]
        moved_out = {(row["class_id"], row["hash"]): row["to"] for row in self.decisions if row["to"] is not None}
        hashes = {row["url"]: row["hash"] for row in self.pictures}
        for hit in self.hits:
            # A picture that the user moved to a class that stays, stays.
            target = moved_out.get((hit["class_id"], hashes.get(hit["url"])))
            if hit["class_id"] in ids and target is not None:
                hit["class_id"] = target
        for row in self.decisions:
            if row["to"] is not None and row["class_id"] in ids:
                row.update(class_id=row["to"], action="keep" if row["action"] == "move" else row["action"], to=None)
            elif row["to"] in ids:
                row.update(action="drop", to=None)
        self.hits = [row for row in self.hits if row["class_id"] not in ids]
        self.decisions = [row for row in self.decisions if row["class_id"] not in ids]
        self.verdicts = [row for row in self.verdicts if row["class_id"] not in ids]
        urls = {row["url"] for row in self.hits}
        self.pictures = [row for row in self.pictures if row["url"] in urls]
