"""Runs a recipe and writes its results."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from c2c_hf.core.files import atomic, read_json, write_json
from c2c_hf.core.messages import C2CError, Progress, silent
from c2c_hf.experiments import plots
from c2c_hf.experiments.continual import run_steps
from c2c_hf.experiments.finished import run_id, save_run, versions
from c2c_hf.experiments.markdown import markdown
from c2c_hf.experiments.papers import quoted_tables
from c2c_hf.experiments.recipe import Recipe
from c2c_hf.experiments.settings import Run
from c2c_hf.experiments.stopwatch import Stopwatch
from c2c_hf.experiments.summary import summarise
from c2c_hf.experiments.workshop import Workshop


def run_recipe(recipe: Recipe, out: Path, *, cache: Path | None = None, progress: Progress = silent) -> dict[str, Any]:
    """Returns what `out/results.json` holds. `cache` (default: `out/.cache`) keeps searches, pictures and features."""
    quoted, watch = quoted_tables(recipe.paper), Stopwatch()
    with Workshop(cache or out / ".cache", progress, watch) as workshop:
        workshop.check(recipe.runs)
        _claim(out, workshop)
        files, resumed = [], 0
        for number, run in enumerate(recipe.runs):
            progress("runs", number, len(recipe.runs))
            path, found = _finish(run, workshop, out / "runs")
            files.append(path)
            resumed += found
        progress("runs", len(files), len(files))

        records = [read_json(path) for path in files]
        runs = [run.shown | record["result"] for run, record in zip(recipe.runs, records, strict=True)]
        missing = _classes_with_no_pictures(recipe, workshop)
        notes = [
            w for run in recipe.runs for w in (*workshop.benchmark(run).warnings, *workshop.training_set(run).warnings)
        ]
        seconds = Counter(watch.seconds)
        for record in records:
            seconds.update(record["seconds"])
        results = {
            "recipe": recipe.name,
            "description": recipe.description,
            "runs": runs,
            "summary": summarise(recipe, runs, quoted),
            "complete": not (missing or workshop.failures),
            "warnings": list(dict.fromkeys([*recipe.warnings, *missing, *notes])),
            "resumed_runs": resumed,
            "seconds": {stage: round(value, 3) for stage, value in seconds.items()},
            "run_seconds": [record["seconds"] for record in records],
            "versions": versions(),
        }
        write_json(out / "results.json", results)
        drawn = [plots.plot_accuracy(results, out), *plots.plot_selection(recipe, results, files, workshop, out)]
        with atomic(out / "results.md") as temporary:
            temporary.write_text(markdown(results, quoted, [path.name for path in drawn]), encoding="utf-8")
    return results


def _claim(out: Path, workshop: Workshop) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        workshop.enter_context(FileLock(out / ".lock", timeout=0))
    except Timeout:
        raise C2CError(f"Another run is writing to {out}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise C2CError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from error


def _finish(run: Run, workshop: Workshop, folder: Path) -> tuple[Path, bool]:
    """The file of the finished run, and whether it was there already."""
    benchmark, training, cleaning = workshop.benchmark(run), workshop.training_set(run), workshop.cleaning_backbone(run)
    tuning = replace(run.tuning, budget_pictures=workshop.budget_pictures(run))
    settings = run.settings | {
        "budget_pictures": tuning.budget_pictures,
        "engine": workshop.engines(run),
        "per_class": run.setup.wanted or "all",
        "backbone": [backbone.id for backbone in workshop.backbones(run)],
        "features": [
            {"weights": b.encoder.fingerprint, "training": str(b.route(exact=False)), "test": str(b.route(exact=True))}
            for b in (*workshop.backbones(run), cleaning)
            if b
        ],
    }
    path = folder / f"{run_id(run, settings, benchmark, training)}.json"
    if path.exists():
        return path, True
    watch = Stopwatch()
    figures, fitted = run_steps(benchmark, training, workshop.embedded(run), tuning, watch)
    record = {"result": figures | {"settings": settings}, "seconds": watch.seconds}
    save_run(path, record, fitted.history if fitted else ())
    return path, False


def _classes_with_no_pictures(recipe: Recipe, workshop: Workshop) -> list[str]:
    lines = []
    for run in recipe.runs:
        if learned := {row.label for row in workshop.training_set(run).rows}:
            classes = enumerate(workshop.benchmark(run).classes)
            if names := [spec.name for label, spec in classes if label not in learned]:
                lines.append(
                    f"No pictures for {', '.join(names)}: never learned, so their test pictures count as wrong."
                )
    return lines
