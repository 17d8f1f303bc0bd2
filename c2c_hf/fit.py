"""Fitting: clean, train, calibrate. `learn`, the recipes and the Accelerate scripts all call this one function."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from c2c_hf.clean import CLEANERS
from c2c_hf.clean.cosine_rule import CosineRuleSettings
from c2c_hf.core.examples import Examples, Features, FitSettings, Verdicts
from c2c_hf.core.messages import C2CError, Progress, silent
from c2c_hf.core.pictures import Picture
from c2c_hf.core.predictors import Layers, Predictor
from c2c_hf.stats.ood import OodDetector
from c2c_hf.train.heads import HEADS
from c2c_hf.train.heads.closed_form import KnnSettings
from c2c_hf.train.heads.trained import plan_linear
from c2c_hf.train.history import Epoch
from c2c_hf.train.selectors import SELECTORS
from c2c_hf.train.settings import LoopSettings, SelectorSettings
from c2c_hf.train.task import Looped, Network, Runtime, Trained, TrainingTask, WarmStart

HEAD_NAMES = tuple(HEADS)
CLEAN_NAMES = (*CLEANERS, *SELECTORS)
_READ_NAMES = ("gda", "zero-shot")  # Heads that can do with no picture, given a backbone that reads text.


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
    """`examples` holds everything stored so far. A trained head carries on from `previous`, the last timestep's fit."""
    check(tuning)
    if not len(examples.labels):
        raise C2CError("There are no pictures to learn from.")
    pictures = tuning.budget_pictures or (previous and previous.tuning.budget_pictures) or len(examples.labels)
    tuning = replace(tuning, budget_pictures=pictures)
    head, selector = HEADS[tuning.head], SELECTORS.get(tuning.clean)

    progress("clean", 0, 1)
    verdicts = _spare_trusted(CLEANERS["none" if selector else tuning.clean](examples, tuning), examples)
    by_name = tuning.head in _READ_NAMES and any(features.text for features in examples.features)
    if not (verdicts.weights.any() or by_name):
        raise C2CError(
            " ".join(["Cleaning dropped every picture: try other queries or --clean none.", *verdicts.warnings])
        )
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
    predictor = trained.head if isinstance(head, Looped) else head(examples, weights, tuning)
    return Fit(
        examples.names,
        tuning,
        predictor,
        verdicts,
        novelty=OodDetector.fit(examples, weights) if novelty and trained.tuned is None else None,
        warnings=[*verdicts.warnings, *trained.warnings],
        tuned=trained.tuned,
        picture_logits=trained.picture_logits,
        history=trained.history,
        chosen_epoch=trained.chosen_epoch,
        effective_epochs=trained.effective_epochs,
    )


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
