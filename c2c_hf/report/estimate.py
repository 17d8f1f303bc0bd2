"""The estimate of a model's accuracy as records and as sentences, and the step that would improve it most."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

from c2c_hf.core.messages import counted, listed
from c2c_hf.report.confusion import Cell, most_confused

_WORTH_MORE = 0.01  # More pictures are advised if they are expected to add a point.
_CONFUSED = 0.1  # A pair of classes is worth a review if this share of their pictures is taken for the other.
_WRONG_LABELS = 0.1  # And all classes are, if this share of the labels seems wrong.
_SAMPLED = 0.5  # If the folds trained on less than this share of the pictures, the sentences say so.


class ClassEstimate(TypedDict):
    """One class's part of an `Estimate`. Its figures are None if it has fewer than ten held-out pictures."""

    pictures: int
    accuracy: float | None
    margin: float | None
    gain_from_more: float | None


class ZeroShot(TypedDict):
    """The class names alone, on the same pictures."""

    accuracy: float
    margin: float
    lead: float  # The model's accuracy less this one.
    lead_margin: float


class Estimate(TypedDict):
    """The accuracy on held-out pictures. Figures run from 0 to 1, and a margin is half the width of a 95% interval."""

    accuracy: float
    margin: float
    pictures: int
    wrong_labels: int  # Further held-out pictures that were not counted, since their label seems wrong.
    trained_on: float  # The share of the project's pictures that each tested model learned from.
    zero_shot: ZeroShot | None  # None if no backbone reads text.
    gain_from_more: float  # The accuracy that twice as many pictures are expected to add.
    per_class: dict[str, ClassEstimate]  # Without the classes that came after it was made.
    outdated: list[str]  # The classes that came, changed or went after it was made.


class NextStep(TypedDict):
    """What to do next, for which classes. Each front end has its own words for it."""

    action: Literal["query", "measure", "more pictures", "zero-shot", "tell apart", "review", "evaluate"]
    classes: list[str]


@dataclass(frozen=True)
class HeldOut:
    """All that held-out pictures tell of a model."""

    estimate: Estimate | None = None
    confusion: Sequence[Cell] = ()
    why_none: str = ""
    answers: Sequence[tuple[str, str, str]] = ()  # For each picture of `confusion`: its hash, class and answer.

    def carried_past(self, changed: Collection[str], names: Collection[str]) -> "HeldOut":
        """After an update that changed these classes, and left the model with `names`."""
        confusion = [cell for cell in self.confusion if cell[0] in names and cell[1] in names]
        if not (old := self.estimate):
            return replace(self, confusion=confusion)
        per_class = {name: each for name, each in old["per_class"].items() if name in names}
        outdated = sorted({*old["outdated"], *changed, *(old["per_class"].keys() - per_class.keys())})
        return HeldOut(old | {"per_class": per_class, "outdated": outdated}, confusion)


def next_step(held_out: HeldOut, swamped: Sequence[str], scarce: Sequence[str]) -> NextStep:
    """The first that applies. `scarce` classes have few pictures, and `swamped` ones few among many wrong ones."""
    estimate = held_out.estimate
    if swamped:
        return NextStep(action="query", classes=list(swamped))
    if estimate and estimate["outdated"]:
        return NextStep(action="measure", classes=[])
    if scarce:
        return NextStep(action="more pictures", classes=list(scarce))
    if estimate:
        names, pairs = estimate["zero_shot"], most_confused(held_out.confusion, 1)
        if names and names["lead"] < -names["lead_margin"]:
            return NextStep(action="zero-shot", classes=[])
        # Two classes that are mixed up nearly half the time may be one thing, which no more pictures would part.
        if estimate["gain_from_more"] >= _WORTH_MORE and not (pairs and pairs[0]["share"] > 0.4):
            return NextStep(action="more pictures", classes=_gaining(estimate["per_class"]))
        if pairs and pairs[0]["share"] >= _CONFUSED:
            return NextStep(action="tell apart", classes=pairs[0]["classes"])
        if estimate["wrong_labels"] >= _WRONG_LABELS * (estimate["pictures"] + estimate["wrong_labels"]):
            return NextStep(action="review", classes=[])
    return NextStep(action="evaluate", classes=[])


def _gaining(per_class: Mapping[str, ClassEstimate]) -> list[str]:
    """Those that gain most come first."""
    gains = {name: each["gain_from_more"] or 0 for name, each in per_class.items()}
    return sorted((name for name in gains if gains[name] >= _WORTH_MORE), key=lambda name: -gains[name])


def figure(of: Estimate | ZeroShot) -> str:
    return f"{of['accuracy']:.1%} ± {100 * of['margin']:.1f}"


def class_figure(estimate: Estimate, name: str) -> str:
    if not (of := estimate["per_class"].get(name)):
        return "not measured"
    if of["accuracy"] is None or of["margin"] is None:
        return "too few"
    return f"{of['accuracy']:.0%} ± {100 * of['margin']:.0f}{' (changed since)' * (name in estimate['outdated'])}"


def sentences(estimate: Estimate | None, why_none: str) -> list[str]:
    """What every front end says of the whole model."""
    if not estimate:
        return [f"There is no estimate of the accuracy: {why_none}."]
    said = [f"Estimated accuracy: {figure(estimate)}, on {counted(estimate['pictures'], 'held-out picture')}."]
    if wrong := estimate["wrong_labels"]:
        said[0] += f" That leaves out {wrong:,} whose label seems wrong."
    if names := estimate["zero_shot"]:
        lead = f"{100 * abs(names['lead']):.1f} ± {100 * names['lead_margin']:.1f} points"
        verdict = f"The model is {lead} {'better' if names['lead'] >= 0 else 'worse'}"
        unsure = ", which could be chance" * (abs(names["lead"]) <= names["lead_margin"])
        comparison = f"{verdict}{unsure}." if names["lead"] else "The model is no better and no worse."
        said.append(f"The names alone (zero-shot) get {figure(names)}. {comparison}")
    gain = estimate["gain_from_more"]
    points = f"about {counted(round(100 * gain), 'point')}" if gain >= _WORTH_MORE else "less than a point"
    said.append(f"Twice as many pictures would probably add {points}.")
    if estimate["trained_on"] < _SAMPLED:
        said.append(f"The tested model learned from {estimate['trained_on']:.0%} of the pictures, to save time.")
    if outdated := estimate["outdated"]:
        said.append(f"These figures are from before {listed(outdated)} changed.")
    return said
