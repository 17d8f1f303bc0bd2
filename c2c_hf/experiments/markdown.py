"""`results.md`: the results as tables, beside the papers' figures."""

import itertools
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from c2c_hf.experiments.papers import Quoted
from c2c_hf.experiments.summary import row_names, shown
from c2c_hf.publish.cards import as_text

Table = tuple[list[str], list[list[str]]]

_CONTINUAL = {
    "average_incremental_accuracy": "Average incremental accuracy",
    "accuracy": "Last step",
    "forgetting": "Forgetting",
    "backward_transfer": "Backward transfer",
}
_WARNINGS_A_ROW = 3
_SINGLE = {"accuracy": "Accuracy", "top5_accuracy": "Top-5", "mean_class_accuracy": "Mean over classes"}


def markdown(results: dict[str, Any], quoted: Sequence[Quoted], plots: Sequence[str]) -> str:
    parts = [f"# {as_text(results['recipe'])}", as_text(results["description"]), _table(main_table(results))]
    parts.append("In percent; ± is the standard deviation over seeds. Effective epochs are the mean of a step.")
    if any(row["paper"] is not None for row in results["summary"]):
        parts.append('"Paper" is the published figure for that method, on the paper\'s own pictures and backbone.')
    parts += [f"![{name}]({name})" for name in plots]
    if warnings := main_warnings(results):
        parts += ["## Warnings", "\n".join(f"- {as_text(line)}" for line in warnings)]
    parts += ["## Pictures", "For each row's first seed, after the last step.", *map(_table, _picture_tables(results))]
    seconds = [[stage, f"{value:.1f}"] for stage, value in results["seconds"].items()]
    parts += ["## Time", _table((["Stage", "Seconds"], seconds))]
    if quoted:
        parts += ["## Published figures", "Quoted, in percent. None of these was measured here."]
    for source, rows in itertools.groupby(quoted, lambda row: row.source):
        parts.append(_table(([source, "%"], [[row.method, _as_printed(row.figure)] for row in rows])))
    parts += ["## Versions", ", ".join(f"{name} {version}" for name, version in results["versions"].items()) + "."]
    return "\n\n".join(filter(None, parts)) + "\n"


def main_table(results: dict[str, Any]) -> Table:
    rows, runs = results["summary"], results["runs"]
    metrics = _CONTINUAL if any(len(run["timesteps"]) > 1 for run in runs) else _SINGLE
    paper = any(row["paper"] is not None for row in rows)
    keys = [key.replace("_", "-") for key in rows[0]["settings"]]
    header = ["Row", *keys, *metrics.values(), *["Paper"] * paper, "Optimiser steps", "Effective epochs"]
    cells = []
    for number, row in enumerate(rows, 1):
        seeds = [runs[index] for index in row["runs"]]
        epochs = statistics.fmean(step["effective_epochs"] for run in seeds for step in run["timesteps"])
        cells.append(
            [
                str(number),
                *map(shown, row["settings"].values()),
                *(_percent(**row[metric]) for metric in metrics),
                *[_as_printed(row["paper"])] * paper,
                f"{statistics.fmean(run['optimiser_steps'] for run in seeds):.0f}",
                f"{epochs:.2f}",
            ]
        )
    return header, cells


def main_warnings(results: dict[str, Any]) -> list[str]:
    """A cleaner may warn about every class, so only each row's first few are shown."""
    lines = list(results["warnings"])
    for number, row in enumerate(results["summary"], 1):
        own = results["runs"][row["runs"][0]]["warnings"]
        lines += own[:_WARNINGS_A_ROW]
        if len(own) > _WARNINGS_A_ROW:
            lines.append(f"Row {number} has {len(own) - _WARNINGS_A_ROW} more warnings in results.json.")
    return list(dict.fromkeys(lines))


def _picture_tables(results: dict[str, Any]) -> list[Table]:
    rows = results["summary"]
    counts = [results["runs"][row["runs"][0]]["pictures"] for row in rows]
    reasons = sorted({reason for count in counts for reason in count["by_reason"]})
    same: dict[tuple[str, ...], list[str]] = {}
    for number, count in enumerate(counts, 1):
        for engine, fates in count["by_engine"].items():
            line = (engine, *(str(fates.get(fate, 0)) for fate in ("found", "kept", *reasons)))
            same.setdefault(line, []).append(str(number))
    tables = [(["Rows", "Source", "found", "kept", *reasons], [[", ".join(at), *line] for line, at in same.items()])]
    kinds = sorted({kind for count in counts for kind in count["dropped_share"]})
    if kinds:
        shares = [[_percent(count["dropped_share"].get(kind)) for kind in kinds] for count in counts]
        lines = [[name, *line] for name, line in zip(row_names(rows), shares, strict=True)]
        tables.append((["Share dropped (%)", *kinds], lines))
    return tables


def _percent(mean: float | None, std: float | None = None) -> str:
    if mean is None:
        return "-"
    return f"{100 * mean:z.1f}" + ("" if std is None else f" ± {100 * std:.1f}")


def _as_printed(figure: float | None) -> str:
    return "-" if figure is None else str(figure)


def _table(table: Table) -> str:
    header, rows = table

    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(map(as_text, cells)) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
