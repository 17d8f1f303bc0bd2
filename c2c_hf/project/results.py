"""What the last fit left in the store, and the project as a report, a record and a card."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from c2c_hf import __version__
from c2c_hf.clean.verdicts import SOMETHING_ELSE
from c2c_hf.core import advice
from c2c_hf.core.files import read_json
from c2c_hf.core.messages import counted, listed
from c2c_hf.project.folder import Folder
from c2c_hf.project.rows import BAD_QUERY, LOST, ClassSummary, Rows
from c2c_hf.project.store import RESULTS, Category, State, Store
from c2c_hf.publish import LinkCounts, model_card
from c2c_hf.report.confusion import most_confused
from c2c_hf.report.estimate import HeldOut, NextStep, next_step
from c2c_hf.report.records import ClassCounts, ClassRecord, QueryCounts, Record, Report, Step

CARD = "README.md"
# In the model folder. It holds `FitRecord.id`, so a run killed between saving the model and committing is noticed.
FIT_ID = "inputs.json"
HELD_OUT_ANSWERS = "held-out answers"  # A result too large to be read with the others.
_LEAST_ADVISED = 40  # Pictures a class.
_SCARCE = 10  # A class with fewer kept pictures needs more.
_PLENTY = 25  # With as many, a class needs no better query, however much junk came with them.
_MENDING = 4  # Nor does a class once a query has given it mostly right pictures, and more than this many.


@dataclass(frozen=True)
class FitRecord:
    id: str = ""  # Random, and another for each fit.
    key: str = ""  # From `Pipeline.key`, with the unlabelled pictures.
    classes: list[tuple[int, str, str]] = field(default_factory=list)  # The id, name and suffix of each that had rows.
    screened_by: str | None = None  # The fingerprint of the backbone that checked the web pictures' content.
    warnings: list[str] = field(default_factory=list)
    stock: bool = False


def last_fit(store: Store) -> FitRecord:
    saved = store.read(RESULTS, "fit") or {}
    return FitRecord(**saved | {"classes": list(map(tuple, saved.get("classes", ())))})


def saved_fit_id(folder: Folder) -> str | None:
    """Of the model on disk."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return read_json(folder.model / FIT_ID)["digest"]
    return None


def save_fit(store: Store, fit: FitRecord) -> None:
    store.write(RESULTS, "fit", asdict(fit))


def last_held_out(store: Store) -> HeldOut:
    estimate, confusion = store.read(RESULTS, "estimate"), store.read(RESULTS, "confusion") or []
    why_none = store.read(RESULTS, "why no estimate") or "none was made when the model was last trained"
    return HeldOut(estimate, confusion, "" if estimate else why_none)


def save_held_out(store: Store, held_out: HeldOut) -> None:
    """A step's accuracy is that of the last estimate that was made in it, not of one carried into it."""
    estimate = held_out.estimate
    store.write(RESULTS, "estimate", estimate)
    store.write(RESULTS, "confusion", held_out.confusion)
    store.write(RESULTS, "why no estimate", held_out.why_none)
    if held_out.answers:
        store.write(RESULTS, HELD_OUT_ANSWERS, held_out.answers)
    if store.state.steps and not (estimate and estimate["outdated"]):
        store.state.steps[-1].held_out_accuracy = estimate["accuracy"] if estimate else None


def _next_step(store: Store, held_out: HeldOut, classes: Mapping[str, ClassCounts]) -> NextStep | None:
    def is_swamped(counts: ClassCounts) -> bool:
        wrong = sum(counts["dropped"].get(reason, 0) for reason in (*SOMETHING_ELSE, BAD_QUERY))
        mended = any(gave["kept"] > max(gave["downloaded"] / 2, _MENDING) for gave in counts["by_query"].values())
        return counts["kept"] < min(wrong, _PLENTY) and not (mended or counts["own"])

    swamped = [name for name, counts in classes.items() if is_swamped(counts)]
    step = next_step(held_out, swamped, [name for name, counts in classes.items() if counts["kept"] < _SCARCE])
    return None if step["action"] == "evaluate" and store.read(RESULTS, "evaluation") else step


def more_wanted(counts: ClassCounts) -> int:
    """The number of pictures to ask for when a class needs more."""
    return max(2 * (counts["downloaded"] - counts["dropped"].get(BAD_QUERY, 0)), _LEAST_ADVISED)


def history(state: State) -> list[Step]:
    names = {category.id: category.name for category in state.classes}
    return [
        Step(
            step=step.step,
            date=step.date,
            held_out_accuracy=step.held_out_accuracy,
            test_accuracy=step.test_accuracy,
            classes=[names[id] for id in step.class_ids if id in names],
        )
        for step in state.steps
    ]


def record(store: Store, summaries: dict[int, ClassSummary] | None = None) -> Record:
    state, fit, summaries = store.state, last_fit(store), summaries or Rows(store).summaries()
    held_out = last_held_out(store)
    classes = {each.name: ClassRecord(**summaries[each.id].counts, searches=each.searches) for each in state.classes}
    return Record(
        settings=asdict(state.settings),
        classes=classes,
        steps=history(state),
        evaluation=store.read(RESULTS, "evaluation"),
        stock=fit.stock,
        screened=fit.screened_by is not None,
        warnings=fit.warnings,
        confusion=list(held_out.confusion),
        estimate=held_out.estimate,
        why_no_estimate=held_out.why_none,
        next_step=_next_step(store, held_out, classes),
        version=__version__,
    )


def card(store: Store, summaries: dict[int, ClassSummary]) -> str:
    return model_card(record(store, summaries), LinkCounts.total(summary.links for summary in summaries.values()))


def report(folder: Folder, store: Store, warnings: Sequence[str] = (), failures: Sequence[str] = ()) -> Report:
    summaries = Rows(store).summaries()
    classes = {category.name: _counts(category, summaries[category.id]) for category in store.state.classes}
    lost = {name: counts["dropped"][LOST] for name, counts in classes.items() if LOST in counts["dropped"]}
    remedy = [
        f"The project's copies of {counted(sum(lost.values()), 'picture')} of {listed(list(lost))} were missing from "
        f"{folder.pictures.folder} or damaged, so the model does without them. "
        f"{advice.LEARN.opening} to fetch them again."
    ]
    held_out = last_held_out(store)
    return Report(
        classes=classes,
        warnings=list(dict.fromkeys([*warnings, *remedy * bool(lost), *last_fit(store).warnings, *failures])),
        confused=most_confused(held_out.confusion),
        model=str(folder.model),
        contact_sheet=str(folder.sheet),
        failures=list(failures),
        estimate=held_out.estimate,
        why_no_estimate=held_out.why_none,
        next_step=_next_step(store, held_out, classes),
        kinds={each.name: each.suffix for each in store.state.classes if each.suffix and not each.typed_suffix},
    )


def _counts(category: Category, summary: ClassSummary) -> ClassCounts:
    """With the queries that were tried and left no row."""
    by_query = dict(summary.counts["by_query"])
    for text in (text for search in category.searches for text in search.get("tried", ())):
        by_query[text] = by_query.pop(text, QueryCounts(found=0, downloaded=0, kept=0))
    return summary.counts | {"by_query": by_query}
