"""Fitting: clean, train, calibrate. `learn`, the recipes and the Accelerate scripts all call this one function."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from c2c_hf.clean import CLEANERS
from c2c_hf.clean.auto import clean_auto, clean_matrix
from c2c_hf.clean.catch_all import clean_with_catch_alls
from c2c_hf.clean.cosine_rule import CosineRuleSettings
from c2c_hf.core import advice
from c2c_hf.core.examples import Examples, Features, FitSettings, Verdicts
from c2c_hf.core.messages import C2CError, Progress, silent
from c2c_hf.core.pictures import Picture
from c2c_hf.core.predictors import Layers, Predictor
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.ood import OodDetector
from c2c_hf.stats.summary import VERSION, NeedsFullFit, Statistics, Summary
from c2c_hf.train.heads import HEADS
from c2c_hf.train.heads.catch_all import CatchAllHead, held_out_odds
from c2c_hf.train.heads.closed_form import KnnSettings
from c2c_hf.train.heads.gda import fit_gda, gda_head, rows_for_update
from c2c_hf.train.heads.trained import plan_linear
from c2c_hf.train.history import Epoch
from c2c_hf.train.selectors import SELECTORS
from c2c_hf.train.settings import LoopSettings, SelectorSettings
from c2c_hf.train.task import Looped, Network, Runtime, Trained, TrainingTask, WarmStart

HEAD_NAMES = tuple(HEADS)
CLEAN_NAMES = (*CLEANERS, *SELECTORS)
_READ_NAMES = ("gda", "zero-shot")  # Heads that can do with no picture, given a backbone that reads text.
# Of the rows in the last full fit. A chain of updates loses accuracy as it grows, which benchmarks/update.py measures.
# This is just enough to add one class to twenty.
_MOST_DRIFT = 0.06


@dataclass(kw_only=True)
class Tuning(SelectorSettings, KnnSettings, CosineRuleSettings):
    """Every setting of a fit, named as the recipe keys and `--tune` name them."""


@dataclass(frozen=True)
class Fit:
    names: Sequence[str]
    tuning: Tuning  # With `budget_pictures` filled in.
    head: Predictor
    verdicts: Verdicts
    novelty: OodDetector | None  # None after fine-tuning, which leaves the frozen features behind.
    warnings: Sequence[str]  # The cleaner's included.
    tuned: Any = None  # The fine-tuned transformers classifier.
    picture_logits: Callable[[Sequence[Picture]], np.ndarray] | None = None
    history: Sequence[Epoch] = ()
    chosen_epoch: int = 0  # Whose weights and selection these are.
    effective_epochs: float = 0
    stock_head: Layers | None = None  # Where `head` reads several backbones: the best that the first alone gives.
    summary: Summary | None = None  # For `update`. Only the head gda with the cleaner auto or none has one.

    @property
    def optimiser_steps(self) -> int:
        """Of this fit alone."""
        return self.history[-1].steps if self.history else 0

    def logits(self, features: Sequence[Features], pictures: Sequence[Picture] = ()) -> np.ndarray:
        """A fine-tuned network reads the pictures, any other head their features."""
        return self.picture_logits(pictures) if self.picture_logits else self.head.logits(features)


def check(tuning: Tuning, given: Iterable[str] = ()) -> None:
    """Before any long work, refuse an unknown head or cleaner, and any of the settings `given` that neither reads."""
    # The dicts, not HEAD_NAMES: a recipe may have added a head since import.
    for kind, name, known in (("head", tuning.head, [*HEADS]), ("cleaner", tuning.clean, [*CLEANERS, *SELECTORS])):
        if name not in known:
            raise C2CError(f"There is no {kind} {name!r}: choose from {', '.join(known)}.")
    selects = tuning.clean in SELECTORS
    readers: list[tuple[type[FitSettings], bool, str]] = [
        (FitSettings, True, ""),
        (LoopSettings, selects or isinstance(HEADS[tuning.head], Looped), "trained heads, such as linear"),
        (SelectorSettings, selects, "selectors, such as the cleaner update-drop"),
        (KnnSettings, tuning.head == "knn", "the head knn"),
        (CosineRuleSettings, tuning.clean == "c2c", "the cleaner c2c"),
    ]
    for name in given:
        is_read, reader = next((is_read, reader) for group, is_read, reader in readers if name in group.options())
        if not is_read:
            raise C2CError(
                f"{name} is a setting of {reader}. The head {tuning.head} and the cleaner {tuning.clean} "
                "would ignore it; leave it out, or choose one that reads it."
            )


def fit(
    examples: Examples,
    tuning: Tuning,
    *,
    previous: Fit | None = None,
    validation: Examples | None = None,
    network: Network | None = None,
    runtime: Runtime | None = None,
    novelty: bool = True,
    progress: Progress = silent,
) -> Fit:
    """`examples` holds everything stored so far. A trained head carries on from `previous`, the last timestep's fit.

    `novelty=False` leaves out all that only a saved model needs: `novelty`, `stock_head` and `summary`.
    """
    check(tuning)
    if not len(examples.labels):
        raise C2CError("There are no pictures to learn from.")
    pictures = tuning.budget_pictures or (previous and previous.tuning.budget_pictures) or len(examples.labels)
    tuning = replace(tuning, budget_pictures=pictures)
    head, selector = HEADS[tuning.head], SELECTORS.get(tuning.clean)

    progress("clean", 0, 1)
    matrix = FeatureMatrix(examples)  # The default cleaner and head leave their statistics in it.
    cleaner = CLEANERS["none" if selector else tuning.clean]
    if examples.catch_alls and examples.features and cleaner is not CLEANERS["none"]:
        verdicts = clean_with_catch_alls(
            matrix, lambda named: _spare_trusted(cleaner(named, tuning), named), partial(held_out_odds, matrix)
        )
    else:
        verdicts = clean_matrix(matrix) if cleaner is clean_auto else cleaner(examples, tuning)
    verdicts = _spare_trusted(verdicts, examples)
    by_name = tuning.head in _READ_NAMES and any(features.text for features in examples.features)
    if not (verdicts.weights.any() or by_name):
        raise C2CError(" ".join([f"Cleaning dropped every picture: {advice.NO_CLEANING}.", *verdicts.warnings]))
    progress("clean", 1, 1)

    trained = Trained(Layers([]))
    if isinstance(head, Looped) or selector:
        from c2c_hf.train.loop import train

        start = _start(previous, examples, tuning) if isinstance(head, Looped) else None
        task = TrainingTask(
            examples, verdicts.weights, tuning, selector, pictures, start, validation, network, progress=progress
        )
        # With smoothed labels, the higher omega is already the labelled pictures' higher weight.
        weights = verdicts.weights if task.smooth else _favour_labelled(verdicts, examples, tuning)
        task = replace(task, weights=weights, runtime=runtime or Runtime())
        trained = train(head.plan if isinstance(head, Looped) else plan_linear, task)
        verdicts = trained.verdicts or verdicts

    weights = _favour_labelled(verdicts, examples, tuning)
    ordered = weights[matrix.order].astype(np.float32)
    predictor: Predictor = trained.head
    catch_all = CatchAllHead.of(matrix, weights) if head is fit_gda else None
    gda = catch_all.layers if catch_all else partial(gda_head, matrix, ordered)
    if not isinstance(head, Looped):
        predictor = gda() if head is fit_gda else head(examples, weights, tuning)
    result = Fit(
        examples.names,
        tuning,
        predictor,
        verdicts,
        novelty=OodDetector.fit(matrix, ordered) if novelty and trained.tuned is None else None,
        warnings=[*verdicts.warnings, *trained.warnings],
        tuned=trained.tuned,
        picture_logits=trained.picture_logits,
        history=trained.history,
        chosen_epoch=trained.chosen_epoch,
        effective_epochs=trained.effective_epochs,
        stock_head=gda(backbones=1) if novelty and head is fit_gda and len(matrix.columns) > 1 else None,
    )
    can_update = novelty and tuning.head == "gda" and tuning.clean in ("auto", "none") and weights.any()
    if can_update and not examples.catch_alls:
        return replace(result, summary=_summary(matrix, tuning, drift=0))
    return result


def rows_needed(earlier: Summary) -> int:
    """How many kept rows of each unchanged class `update` must be given."""
    return rows_for_update(earlier.statistics["sizes"])


def update(
    examples: Examples,
    tuning: Tuning,
    earlier: Summary,
    *,
    weights: np.ndarray,
    changed: Collection[str],
    renamed: Mapping[str, str] | None = None,
) -> Fit:
    """Clean and train the classes that changed, and keep what the earlier fit found about the others.

    Args:
        examples: Names every class that there is now. Holds all the rows of each changed class, and of each other
            class `rows_needed(earlier)` kept rows (all, if it has fewer), picked by hash.
        tuning: As for the earlier fit. The backbones must be the same too, which only the caller can check.
        earlier: The `summary` of the last fit or update.
        weights: Each row's weight in the last verdicts, or NaN for a row that is new to its class.
        changed: The classes that are new, have another name or suffix, or in which a row came, went or became trusted.
        renamed: The earlier name of each class that has a new one.

    Returns:
        A fit whose head, detector, warnings and summary cover all classes. Its verdicts are new for the
        changed classes; the other rows have their given weight and a score of NaN.

    Raises:
        NeedsClasses: Call again with its `names` among the changed classes. It is a kind of `NeedsFullFit`.
        NeedsFullFit: The settings differ, or too much has changed since the last full fit.
    """
    if earlier.settings != _settings(examples, tuning) or examples.catch_alls:
        raise NeedsFullFit("the settings have changed")
    matrix = FeatureMatrix(examples, _statistics(examples, earlier, set(changed), renamed or {}))
    new = np.isnan(weights[matrix.order])
    if (new & ~matrix.changed).any():
        raise ValueError("a class with a new row must be among the changed ones")
    drift = earlier.drift + _drift(matrix, earlier, new)
    if drift > _MOST_DRIFT:
        raise NeedsFullFit(f"{drift:.0%} of the pictures have changed")

    verdicts = clean_matrix(matrix, new) if tuning.clean == "auto" else CLEANERS["none"](examples, tuning)
    judged = matrix.restore(matrix.changed)
    verdicts = replace(
        verdicts,
        weights=np.where(judged, verdicts.weights, weights).astype(np.float32),
        scores=np.where(judged, verdicts.scores, np.nan),
    )
    ordered = _favour_labelled(verdicts, examples, tuning)[matrix.order].astype(np.float32)
    if not ordered.any():
        raise NeedsFullFit("no picture is left")
    return Fit(
        examples.names,
        tuning,
        gda_head(matrix, ordered),
        verdicts,
        OodDetector.fit(matrix, ordered),
        verdicts.warnings,
        stock_head=gda_head(matrix, ordered, backbones=1) if len(matrix.columns) > 1 else None,
        summary=_summary(matrix, tuning, drift),
    )


def _statistics(examples: Examples, earlier: Summary, changed: set[str], renamed: Mapping[str, str]) -> Statistics:
    classes = sorted(zip(examples.names, examples.suffixes, strict=True))
    before = set(zip(earlier.names, earlier.suffixes, strict=True))
    differing = {name for name, suffix in classes if (name, suffix) not in before} | set(renamed)
    if missed := differing - changed:
        raise ValueError(f"new and renamed classes must be among the changed ones: {sorted(missed)}")
    # A name that a renamed class gave up, and that another now bears, belongs to a new class.
    places = {name: place for place, name in enumerate(earlier.names)}
    moved = {name: places.pop(old) for name, old in renamed.items()}
    was = np.array([moved.get(name, places.get(name, -1)) for name, _ in classes])
    return Statistics(np.array([name in changed for name, _ in classes]) | (was < 0), was, earlier.statistics)


def _counts(matrix: FeatureMatrix, rows: np.ndarray) -> np.ndarray:
    return np.bincount(matrix.labels[rows], minlength=matrix.classes)


def _drift(matrix: FeatureMatrix, earlier: Summary, new: np.ndarray) -> float:
    """The rows that came, went or became trusted, as a share of the rows in the last full fit."""
    statistics, changed = matrix.statistics, matrix.statistics.changed
    stayed = np.where(changed, _counts(matrix, ~new), statistics.before("sizes"))
    decided = np.abs(_counts(matrix, matrix.trusted & ~new) - statistics.before("trusted"))[changed]
    rows = new.sum() + abs(earlier.statistics["sizes"].sum() - stayed.sum()) + decided.sum()
    return float(rows / earlier.statistics["rows of the full fit"])


def _settings(examples: Examples, tuning: Tuning) -> str:
    backbones = [(f.vectors.shape[1], f.text is not None, f.aligned is not None) for f in examples.features]
    return repr((VERSION, tuning.head, tuning.clean, tuning.labelled_omega / tuning.omega, backbones))


def _summary(matrix: FeatureMatrix, tuning: Tuning, drift: float) -> Summary:
    statistics = matrix.statistics
    statistics.per_class("sizes", lambda: _counts(matrix, matrix.all))
    statistics.per_class("trusted", lambda: _counts(matrix, matrix.trusted))
    statistics.shared("rows of the full fit", lambda: len(matrix))
    settings = _settings(matrix.examples, tuning)
    return Summary(matrix.names, matrix.suffixes, settings, drift, {**statistics.earlier, **statistics.recorded})


def _spare_trusted(verdicts: Verdicts, examples: Examples) -> Verdicts:
    weights = np.where(examples.trusted, np.maximum(verdicts.weights, 1), verdicts.weights)
    reasons = ["" if trusted else reason for trusted, reason in zip(examples.trusted, verdicts.reasons, strict=True)]
    return replace(verdicts, weights=weights, reasons=reasons)


def _favour_labelled(verdicts: Verdicts, examples: Examples, tuning: Tuning) -> np.ndarray:
    return np.where(examples.labelled, verdicts.weights * (tuning.labelled_omega / tuning.omega), verdicts.weights)


def _start(previous: Fit | None, examples: Examples, tuning: Tuning) -> WarmStart | None:
    if previous is None or previous.tuning.head != tuning.head or not isinstance(previous.head, Layers):
        return None
    width = sum(features.vectors.shape[1] for features in examples.features)
    if previous.tuned is None and previous.head.layers[0][0].shape[1] != width:
        raise C2CError("The previous fit was on another backbone, so this one cannot carry on from it.")
    return WarmStart(previous.names, previous.head, previous.tuned)
