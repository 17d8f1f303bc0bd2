"""One run: at each step, fit on everything stored so far, then test on every step so far."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from c2c_hf import metrics
from c2c_hf.core.examples import Examples, Features
from c2c_hf.experiments.benchmark import Benchmark
from c2c_hf.experiments.stopwatch import Stopwatch
from c2c_hf.experiments.training_set import TEST_DUPLICATE, Row, TrainingSet
from c2c_hf.fit import Fit, Tuning, fit
from c2c_hf.train.heads.closed_form import fit_zero_shot
from c2c_hf.train.task import Network


@dataclass(frozen=True)
class Embedded:
    """A list holds one item for each backbone."""

    training: Sequence[Features]
    validation: Sequence[Features]
    test: Sequence[Features]
    cleaning: Features | None
    network: Network


def run_steps(
    benchmark: Benchmark, training: TrainingSet, embedded: Embedded, tuning: Tuning, watch: Stopwatch
) -> tuple[dict[str, Any], Fit | None]:
    """The run's figures, and its last fit."""
    test, rows = benchmark.test, training.rows
    everything = list(range(len(benchmark.classes)))
    validation = (
        _examples(benchmark, training.validation, everything, embedded.validation) if training.validation else None
    )
    fitted: Fit | None = None
    matrix, steps = [], []
    for t, step in enumerate(benchmark.steps):
        stored = np.array([index for index, row in enumerate(rows) if row.step <= t], int)
        learned = sorted({rows[index].label for index in stored})
        tested = np.unique(np.concatenate(test.members[: t + 1]))
        features = [backbone.take(tested) for backbone in embedded.test]
        if tuning.head == "zero-shot":
            learned = sorted({label for labels in benchmark.brings[: t + 1] for label in labels})
            # It reads the names, and of the features only their width and length.
            scores = fit_zero_shot(_examples(benchmark, [], learned, features), np.empty(0), tuning).logits(features)
        elif len(learned) < 2:  # With one class there is only one answer.
            scores = np.zeros((len(tested), 1))
        else:
            seen = [backbone.take(stored) for backbone in embedded.training]
            examples = _examples(benchmark, [rows[index] for index in stored], learned, seen)
            examples = replace(examples, cleaning_features=embedded.cleaning and embedded.cleaning.take(stored))
            with watch("clean and train"):
                fitted = fit(
                    examples, tuning, previous=fitted, validation=validation, network=embedded.network, novelty=False
                )
            with watch("test"):
                scores = fitted.logits(features, [test.pictures[index] for index in tested])
        # A class with no pictures has no column in the scores, so it is always wrong.
        column = {label: -1 - label for label in everything} | {label: place for place, label in enumerate(learned)}
        labels = np.array([column[label] for label in test.labels[tested]])
        right = metrics.hits(scores, labels)
        matrix.append([float(right[np.searchsorted(tested, members)].mean()) for members in test.members[: t + 1]])
        steps.append(
            {
                "name": step.name,
                "classes": len(learned),
                "pictures": len(stored),
                "test_pictures": len(test.members[t]),
                "optimiser_steps": fitted.optimiser_steps if fitted else 0,
                "effective_epochs": fitted.effective_epochs if fitted else 0,
                "chosen_epoch": fitted.chosen_epoch if fitted else 0,
                **metrics.accuracy_report(scores, labels),
            }
        )
    sizes = [len(members) for members in test.members]
    per_class = metrics.per_class_accuracy(scores, labels)
    return {
        "optimiser_steps": sum(step["optimiser_steps"] for step in steps),
        "accuracy_matrix": matrix,
        "average_incremental_accuracy": metrics.average_incremental_accuracy(matrix, sizes),
        "forgetting": metrics.forgetting(matrix),
        "backward_transfer": metrics.backward_transfer(matrix),
        **metrics.accuracy_report(scores, labels),
        "per_class": {benchmark.classes[label].name: per_class[at] for label, at in column.items() if at in per_class},
        "timesteps": steps,
        "pictures": _counts(training, fitted.verdicts.reasons if fitted else [""] * len(rows)),
        "warnings": list(fitted.warnings) if fitted else [],
    }, fitted


def _examples(benchmark: Benchmark, rows: Sequence[Row], learned: list[int], features: Sequence[Features]) -> Examples:
    classes = [benchmark.classes[label] for label in learned]
    labelled = np.array([row.labelled for row in rows], bool)
    return Examples(
        names=[spec.name for spec in classes],
        suffixes=[spec.suffixes[0] if spec.suffixes else "" for spec in classes],
        labels=np.searchsorted(learned, [row.label for row in rows]),
        features=features,
        trusted=labelled,
        labelled=labelled,
        pictures=[row.picture for row in rows],
    )


def _counts(training: TrainingSet, reasons: Sequence[str]) -> dict[str, Any]:
    """What became of every picture, with the cleaner's verdicts of the last step."""
    judged = list(zip(training.rows, reasons, strict=True))
    by_engine: dict[str, Counter[str]] = {}
    for (engine, reason), count in (training.lost + Counter((r.engine, why or "kept") for r, why in judged)).items():
        by_engine.setdefault(engine, Counter(found=0, kept=0)).update({"found": count, reason: count})
    by_reason = sum(by_engine.values(), Counter())
    kinds, dropped = Counter(row.kind for row, _ in judged), Counter(row.kind for row, why in judged if why)
    return {
        "found": by_reason.pop("found", 0),
        "kept": by_reason.pop("kept", 0),
        "test_duplicates": by_reason[TEST_DUPLICATE],
        "by_engine": by_engine,
        "by_reason": by_reason,
        "dropped_share": {kind: dropped[kind] / count for kind, count in sorted(kinds.items()) if len(kinds) > 1},
    }
