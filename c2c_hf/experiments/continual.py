"""One run: at each step, fit on everything stored so far, then test on every step so far."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from c2c_hf import metrics
from c2c_hf.experiments.benchmark import Benchmark
from c2c_hf.experiments.cache import Embedded, Stopwatch
from c2c_hf.experiments.results import Accuracies, PictureCounts, RunResult, SavedRun, Timestep
from c2c_hf.experiments.settings import Values
from c2c_hf.experiments.training_set import TEST_DUPLICATE, TrainingSet
from c2c_hf.fit import Fit, Tuning, fit
from c2c_hf.pipeline import without_empty_classes
from c2c_hf.train.heads.closed_form import fit_zero_shot
from c2c_hf.train.task import Network


def run_steps(
    benchmark: Benchmark, training: TrainingSet, embedded: Embedded, tuning: Tuning, network: Network, settings: Values
) -> tuple[SavedRun, Fit | None]:
    """The run's figures, and its last fit. `settings` are only recorded."""
    test, rows, watch = benchmark.test, training.rows, Stopwatch()
    everything = range(len(benchmark.classes))
    fitted: Fit | None = None
    matrix, steps = [], []
    for t, step in enumerate(benchmark.steps):
        stored = np.array([index for index, row in enumerate(rows) if row.step <= t], int)
        learned = sorted({rows[index].label for index in stored})
        tested = np.unique(np.concatenate(test.members[: t + 1]))
        features = [backbone.take(tested) for backbone in embedded.test]
        if tuning.head == "zero-shot":
            learned = sorted({label for labels in benchmark.brings[: t + 1] for label in labels})
            # This head reads the classes' names, and of the features only their width and length.
            classes = without_empty_classes(replace(embedded.training, labels=np.array(learned), features=features))
            scores = fit_zero_shot(classes, np.empty(0), tuning).logits(features)
        elif len(learned) < 2:  # With one class there is only one answer.
            scores = np.zeros((len(tested), 1))
        else:
            examples, validation = without_empty_classes(embedded.training.take(stored)), embedded.validation
            with watch("clean and train"):
                fitted = fit(examples, tuning, previous=fitted, validation=validation, network=network, novelty=False)
            with watch("test"):
                scores = fitted.logits(features, [test.pictures[index] for index in tested])
        # A class with no pictures has no column in the scores, so it is always wrong.
        column = {label: -1 - label for label in everything} | {label: place for place, label in enumerate(learned)}
        labels = np.array([column[label] for label in test.labels[tested]])
        right = metrics.hits(scores, labels)
        matrix.append([float(right[np.searchsorted(tested, members)].mean()) for members in test.members[: t + 1]])
        accuracies = cast(Accuracies, metrics.accuracy_report(scores, labels))
        steps.append(
            Timestep(
                name=step.name,
                classes=len(learned),
                pictures=len(stored),
                test_pictures=len(test.members[t]),
                optimiser_steps=fitted.optimiser_steps if fitted else 0,
                effective_epochs=fitted.effective_epochs if fitted else 0,
                chosen_epoch=fitted.chosen_epoch if fitted else 0,
                **accuracies,
            )
        )
    sizes = [len(members) for members in test.members]
    per_class = metrics.per_class_accuracy(scores, labels)
    result = RunResult(
        optimiser_steps=sum(step["optimiser_steps"] for step in steps),
        accuracy_matrix=matrix,
        average_incremental_accuracy=metrics.average_incremental_accuracy(matrix, sizes),
        forgetting=metrics.forgetting(matrix),
        backward_transfer=metrics.backward_transfer(matrix),
        **accuracies,
        per_class={benchmark.classes[label].name: per_class[at] for label, at in column.items() if at in per_class},
        timesteps=steps,
        pictures=_counts(training, fitted.verdicts.reasons if fitted else [""] * len(rows)),
        warnings=list(fitted.warnings) if fitted else [],
        settings=settings,
    )
    return {"result": result, "seconds": watch.seconds}, fitted


def _counts(training: TrainingSet, reasons: Sequence[str]) -> PictureCounts:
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
        "by_engine": {engine: dict(counts) for engine, counts in by_engine.items()},
        "by_reason": by_reason,
        "dropped_share": {kind: dropped[kind] / count for kind, count in sorted(kinds.items()) if len(kinds) > 1},
    }
