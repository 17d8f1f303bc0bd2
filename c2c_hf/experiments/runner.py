"""Runs a recipe: checks every run, does those that are not finished, and writes the results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import cast

import numpy as np
from filelock import FileLock, Timeout

from c2c_hf import __version__, metrics
from c2c_hf.core.files import atomic, read_json, write_json
from c2c_hf.core.messages import C2CError, Progress, silent
from c2c_hf.core.pictures import picture_files
from c2c_hf.embed.storage import key_of
from c2c_hf.experiments import report
from c2c_hf.experiments.cache import ExperimentCache, Stopwatch
from c2c_hf.experiments.recipe import Recipe, Run, Values
from c2c_hf.experiments.results import (
    Accuracies,
    PictureCounts,
    Results,
    RunResult,
    SavedRun,
    Timestep,
    is_saved,
    quoted_tables,
    save_run,
    summarise,
)
from c2c_hf.experiments.training_set import TEST_DUPLICATE, TrainingSet, step_queries
from c2c_hf.fit import Fit, Tuning, check, fit
from c2c_hf.pipeline import source_digest, without_empty_classes
from c2c_hf.train.heads.closed_form import fit_zero_shot
from c2c_hf.train.heads.from_file import read_head, register_head

_LIBRARIES = ("numpy", "torch", "transformers", "accelerate", "faiss-cpu", "datasets", "pillow")


def run_recipe(recipe: Recipe, out: Path, *, cache: Path | None = None, progress: Progress = silent) -> Results:
    """Returns what `out/results.json` holds. `cache` (default: `out/.cache`) keeps searches, pictures and features."""
    quoted = quoted_tables(recipe.paper)
    with ExperimentCache(recipe.runs, cache or out / ".cache", progress) as shared:
        _check(recipe, shared)
        _lock(out, shared)
        files, resumed = [], 0
        for number, run in enumerate(recipe.runs):
            progress("runs", number, len(recipe.runs))
            path, was_finished = _finish(run, shared, out / "runs")
            files.append(path)
            resumed += was_finished
        progress("runs", len(files), len(files))

        saved: list[SavedRun] = [read_json(path) for path in files]
        runs = [cast(RunResult, {**run.shown, **each["result"]}) for run, each in zip(recipe.runs, saved, strict=True)]
        benchmarks, training_sets = [*map(shared.benchmark, recipe.runs)], [*map(shared.training_set, recipe.runs)]
        missing = [line for run in recipe.runs for line in _classes_with_no_pictures(run, shared)]
        notes = [
            line
            for test, train in zip(benchmarks, training_sets, strict=True)
            for line in test.warnings + train.warnings
        ]
        failed = any(shared.collector(run).searcher.failed for run in recipe.runs if run.searches)
        seconds = Counter(shared.watch.seconds)
        for each in saved:
            seconds.update(each["seconds"])
        results = Results(
            recipe=recipe.name,
            description=recipe.description,
            runs=runs,
            summary=summarise(recipe, runs, quoted),
            complete=not (missing or failed),
            warnings=list(dict.fromkeys([*recipe.warnings, *missing, *notes])),
            resumed_runs=resumed,
            seconds={stage: round(value, 3) for stage, value in seconds.items()},
            run_seconds=[each["seconds"] for each in saved],
            versions=_versions(),
        )
        write_json(out / "results.json", results)
        drawn = [report.plot_accuracy(results, out), *report.plot_selection(results, files, training_sets, out)]
        with atomic(out / "results.md") as temporary:
            temporary.write_text(report.markdown(results, quoted, [path.name for path in drawn]), encoding="utf-8")
    return results


def _check(recipe: Recipe, shared: ExperimentCache) -> None:
    """Finds whatever is wrong with any run before the first one starts. The quickest checks come first."""
    for name, path in {run.tuning.head: run.head_file for run in recipe.runs}.items():
        if path:
            register_head(name, path, read_head(path))
    for run in recipe.runs:
        check(run.tuning)  # A sweep over heads may hold settings that some of them ignore.
        if (junk := run.resolved.junk) and not picture_files(Path(run.locate(junk))):
            raise C2CError(f"junk: {junk} is not a folder with pictures in it.")
    for run in recipe.runs:
        shared.pipeline(run).check(run.tuning)
    for run in recipe.runs:
        steps = step_queries(run.setup, shared.benchmark(run))
        if run.searches:
            shared.collector(run).searcher.check(query for step in steps for each in step.values() for query in each)
        shared.labelled(run, "labelled")
        if run.uses_curated or run.counts_budget:
            shared.labelled(run, "curated")


def _lock(out: Path, shared: ExperimentCache) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        shared.enter_context(FileLock(out / ".lock", timeout=0))
    except Timeout:
        raise C2CError(f"Another run is writing to {out}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise C2CError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from error


def _finish(run: Run, shared: ExperimentCache, folder: Path) -> tuple[Path, bool]:
    """The file of the finished run, and whether it was there already. Its name is a key of all that decides the run."""
    pipeline, benchmark, training = shared.pipeline(run), shared.benchmark(run), shared.training_set(run)
    tuning = replace(run.tuning, budget_pictures=_budget_pictures(run, shared))
    settings = run.settings | {
        "budget_pictures": tuning.budget_pictures,
        "engine": run.resolved.engine,
        "per_class": run.setup.wanted or "all",
        "backbone": [backbone.id for backbone in pipeline.backbones],
        "features": [
            {"weights": b.encoder.fingerprint, "training": str(b.route(exact=False)), "test": str(b.route(exact=True))}
            for b in filter(None, [*pipeline.backbones, pipeline.cleaning_backbone])
        ],
    }
    key = key_of(
        pipeline.key(tuning),
        settings,
        _versions(),
        run.head_file and run.head_file.read_bytes().hex(),
        repr(benchmark.classes),
        [picture.hash for picture in benchmark.test.pictures],
        [array.tolist() for array in (benchmark.test.labels, *benchmark.test.members)],
        [(row.picture.hash, row.label, row.step, row.engine) for row in (*training.rows, *training.validation)],
        sorted(training.lost.items()),
    )
    if is_saved(path := folder / f"{key}.json"):
        return path, True
    saved, fitted = _run_steps(run, shared, tuning, settings)
    save_run(path, saved, fitted.history if fitted else ())
    return path, False


def _budget_pictures(run: Run, shared: ExperimentCache) -> int | None:
    """The size of an epoch in a named budget. It is the curated set's first step, so web runs get no more steps."""
    if not run.counts_budget:
        return run.tuning.budget_pictures
    if curated := shared.labelled(run, "curated"):
        return max(1, len(curated.members[0]))
    return max(1, sum(row.step == 0 and not row.labelled for row in shared.training_set(run).rows))


def _classes_with_no_pictures(run: Run, shared: ExperimentCache) -> list[str]:
    """A warning, if there are any."""
    learned = {row.label for row in shared.training_set(run).rows}
    names = [spec.name for label, spec in enumerate(shared.benchmark(run).classes) if label not in learned]
    if run.trains and names:
        return [f"No pictures for {', '.join(names)}: never learned, so their test pictures count as wrong."]
    return []


@cache
def _versions() -> dict[str, str]:
    ours = {"c2c-hf": __version__, "c2c-hf source": source_digest(), "python": python_version()}
    return ours | {name: version(name) for name in _LIBRARIES}


def _run_steps(run: Run, shared: ExperimentCache, tuning: Tuning, settings: Values) -> tuple[SavedRun, Fit | None]:
    """At each step, fit on everything stored so far and test on every step so far. Also returns the last fit."""
    benchmark, training, embedded = shared.benchmark(run), shared.training_set(run), shared.embedded(run)
    network = shared.pipeline(run).backbones[0].classifier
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
