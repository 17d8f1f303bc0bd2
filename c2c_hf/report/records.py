"""What a project tells of itself. The API returns these, `--json` prints them, and the cards are filled from them."""

from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

from c2c_hf.core.messages import counted, listed
from c2c_hf.report.confusion import Cell, ConfusedPair
from c2c_hf.report.estimate import Estimate, NextStep, class_figure


class Row(TypedDict):
    """One search result or own picture, and what became of it."""

    label: str  # Its class.
    status: Literal["kept", "dropped", "failed"]  # A link that gave no picture has failed.
    reason: str  # Why it was not kept.
    detail: str  # The downloader's account of a failure.
    url: str  # Its link, or where `local` is true its path.
    hash: str | None  # SHA-256 of the original file.
    query: str | None
    engine: str
    thumbnail: str | None
    page: str | None
    licence: str | None
    author: str | None
    date: str | None
    decision: str | None  # The user's "keep", "drop" or "move".
    found_as: str  # The class whose search found it, which differs from `label` after a move.
    step: int
    rank: int | None
    weight: float  # Its weight in training.
    score: float | None  # From 0 to 1. Low if its label is doubtful, or if it is odd for its class.
    local: bool
    labelled: bool  # It is one of the user's labelled pictures.


class QueryCounts(TypedDict):
    """What one query gave. All are 0 if it found nothing, or only what the class had already."""

    found: int
    downloaded: int
    kept: int


class ClassCounts(TypedDict):
    """How many of a class's results came through each stage."""

    found: int  # By its searches.
    downloaded: int
    local: int  # Of those found, the files on this machine.
    own: int  # The user's own pictures, which no search found.
    kept: int  # Of all these.
    dropped: dict[str, int]  # By reason, failed links included.
    queries: list[str]
    by_query: dict[str, QueryCounts]  # In the order in which they were sent.


def origin(counts: ClassCounts) -> str:
    """Where a class's pictures came from, in words."""
    sources = {
        "search": counts["found"] - counts["local"],
        "local files": counts["local"],
        "own pictures": counts["own"],
    }
    return " and ".join(source for source, count in sources.items() if count) or "no pictures"


class SearchRecord(TypedDict):
    """One way in which a class was looked for. Another suffix, query or date range is another search."""

    step: int
    suffixes: list[str]
    queries: list[str]  # Empty if the name itself is searched for.
    since: str | None
    until: str | None
    # The rest is written as `learn` steers itself.
    kind: NotRequired[str]  # What the class was taken for, where no suffix said.
    count: NotRequired[int]  # The pictures that the automatic count settled on.
    tried: NotRequired[list[str]]  # Queries that were tried because its results were, or might be, something else.
    typed: NotRequired[list[str]]  # Its queries before one of those took their place.
    ended: NotRequired[Literal["exhausted", "replaced"]]  # Why it is not topped up.


class ClassRecord(ClassCounts):
    searches: list[SearchRecord]


class Step(TypedDict):
    """One `learn` that brought new classes, or new searches for known ones."""

    step: int
    date: str | None  # None if the project was rebuilt from a dataset.
    held_out_accuracy: float | None  # The accuracy of the last `Estimate` that was made in this step.
    test_accuracy: float | None  # From `evaluate`, on the last model of this step.
    classes: list[str]


class Mistake(TypedDict):
    """A test picture for which the model's answer is not its label."""

    image: str  # Its path, or "row N" of a table, or "image N" of the pictures in memory.
    label: str
    predicted: str
    score: float  # Of `predicted`.


class StrictnessLevel(TypedDict):
    """What "none of these" does to a test set at one strictness."""

    strictness: int
    answered: float  # The share of the pictures of learned classes that get a class.
    turned_away: float | None  # The share of the others that get "none of these". None if there are none.


class NoneOfThese(TypedDict):
    levels: list[StrictnessLevel]
    unlearned_pictures: int
    per_class: dict[str, float]  # Of each class that was never learned, the share turned away by default.


class Evaluation(TypedDict):
    """The model's accuracy on a test set. Accuracies run from 0 to 1."""

    accuracy: float
    top5_accuracy: float
    mean_class_accuracy: float
    per_class: dict[str, float]
    pictures: int
    confusion: list[Cell]
    test: str
    stock_accuracy: NotRequired[float]  # Of the stock pipeline, where that runs only the first of several backbones.
    # The rest may name the user's files and folders, so it is returned and not saved.
    mistakes: NotRequired[list[Mistake]]  # The surest first.
    suspect_labels: NotRequired[list[Mistake]]  # Those of the mistakes in which the label looks wrong.
    none_of_these: NotRequired[NoneOfThese]  # Absent if the model cannot give that answer.
    warnings: NotRequired[list[str]]
    unreadable: NotRequired[list[str]]


class Record(TypedDict):
    """A project's settings, counts, steps and results."""

    settings: dict[str, Any]  # The fields of `Settings`.
    classes: dict[str, ClassRecord]
    steps: list[Step]
    evaluation: Evaluation | None
    stock: bool  # The model loads in the stock transformers pipeline.
    screened: bool  # The web pictures were checked for explicit content.
    warnings: list[str]
    confusion: list[Cell]  # On the held-out pictures of `estimate`.
    estimate: Estimate | None
    why_no_estimate: str
    next_step: NextStep | None
    version: str


class Refreshed(TypedDict):
    """How many links were asked for again, how many were withdrawn, and how many gave no clear answer."""

    checked: int
    withdrawn: int
    unchecked: int
    warnings: list[str]


class Neighbour(Row):
    """A kept picture that is like one that was asked about."""

    similarity: float  # The cosine between its features and those of the picture asked about.


@dataclass(frozen=True)
class Report:
    """What a run found, kept and dropped.

    Attributes:
        classes: The counts of every class in the project.
        warnings: Everything that the user should read, `failures` included.
        confused: The pairs of classes that are most often taken for each other.
        model: The path of the model's folder.
        contact_sheet: The path of a picture that samples what was kept and dropped.
        failures: The part of the job that was not done, such as a name for which no picture was found.
        estimate: The accuracy on held-out pictures, of the whole model and of each class.
        why_no_estimate: The reason if `estimate` is None.
        next_step: What would improve the model most. None once only a test set is wanted, and one has been used.
        kinds: For each class that has no suffix, the kind of thing that it was taken for, if any.
    """

    classes: dict[str, ClassCounts]
    warnings: list[str]
    confused: list[ConfusedPair]
    model: str
    contact_sheet: str
    failures: list[str] = field(default_factory=list)
    estimate: Estimate | None = None
    why_no_estimate: str = ""
    next_step: NextStep | None = None
    kinds: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        kept = sum(counts["kept"] for counts in self.classes.values())
        facts = [counted(len(self.classes), "class"), f"{counted(kept, 'picture')} kept"]
        facts += [f"estimated accuracy {self.estimate['accuracy']:.0%}"] if self.estimate else []
        facts += [counted(len(self.warnings), "warning")] * bool(self.warnings)
        return f"<{type(self).__name__}: {', '.join(facts)}{'' if self.complete else ', incomplete'}>"

    def _repr_html_(self) -> str:
        from c2c_hf.report.pages import report_html

        return report_html(self)

    def table(self) -> tuple[list[str], list[list[object]]]:
        """A header, and a row for each class."""
        estimate, has_own = self.estimate, any(each["own"] for each in self.classes.values())
        rows: list[list[object]] = [
            [
                name,
                each["found"],
                each["downloaded"],
                *[each["own"]] * has_own,
                each["kept"],
                *([class_figure(estimate, name)] if estimate else []),
                ", ".join(f"{n} {why}" for why, n in each["dropped"].items()),
            ]
            for name, each in self.classes.items()
        ]
        counts = ["found", "downloaded", *["own"] * has_own, "kept"]
        return ["class", *counts, *["accuracy"] * bool(estimate), "dropped"], rows

    @property
    def complete(self) -> bool:
        """Whether the whole job was done."""
        return not self.failures

    @property
    def taken_for(self) -> str:
        """A sentence that tells `kinds`, or nothing. It names the classes of a kind unless it is that of them all."""
        groups: dict[str, list[str]] = {}
        for name, kind in self.kinds.items():
            groups.setdefault(kind, []).append(name)
        parts = (
            kind if len(names) == len(self.classes) else f"{kind} ({listed(names, 6, str)})"
            for kind, names in groups.items()
        )
        return f"Taking these for: {'; '.join(parts)}" if groups else ""


@dataclass(frozen=True, kw_only=True, repr=False)
class Rebuilt(Report):
    """The report of a `rebuild`.

    Attributes:
        dead: The links that gave no picture, and why.
        changed: The links whose picture is not the published one.
    """

    dead: dict[str, str]
    changed: list[str]
