"""The results for a reader: `results.md` with the papers' figures, and the plots."""

import itertools
import re
import statistics
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

import numpy as np

from c2c_hf.core.files import atomic
from c2c_hf.experiments.results import Metric, Quoted, Results, SummaryRow, load_history
from c2c_hf.experiments.training_set import TrainingSet
from c2c_hf.publish.cards import as_text
from c2c_hf.train.history import plot_evidence

Table = tuple[list[str], list[list[str]]]

_CONTINUAL: dict[Metric, str] = {
    "average_incremental_accuracy": "Average incremental accuracy",
    "accuracy": "Last step",
    "forgetting": "Forgetting",
    "backward_transfer": "Backward transfer",
}
_SINGLE: dict[Metric, str] = {
    "accuracy": "Accuracy",
    "top5_accuracy": "Top-5",
    "mean_class_accuracy": "Mean over classes",
}
_WARNINGS_A_ROW = 3
_MOST_CURVES = 10  # In one plot: as many as Matplotlib has colours.


def markdown(results: Results, quoted: Sequence[Quoted], plots: Sequence[str]) -> str:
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


def main_table(results: Results) -> Table:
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


def main_warnings(results: Results) -> list[str]:
    """A cleaner may warn about every class, so only each row's first few are shown."""
    lines = list(results["warnings"])
    for number, row in enumerate(results["summary"], 1):
        own = results["runs"][row["runs"][0]]["warnings"]
        lines += own[:_WARNINGS_A_ROW]
        if len(own) > _WARNINGS_A_ROW:
            lines.append(f"Row {number} has {len(own) - _WARNINGS_A_ROW} more warnings in results.json.")
    return list(dict.fromkeys(lines))


def plot_accuracy(results: Results, out: Path) -> Path:
    """A curve for each row, with a band of one standard deviation over seeds; a bar if there is only one step."""
    from matplotlib.figure import Figure

    rows = results["summary"]
    names = [_plain(name) for name in _row_names(rows)]
    steps = [[results["runs"][index]["timesteps"] for index in row["runs"]] for row in rows]
    curves = [100 * np.array([[step["accuracy"] for step in run] for run in seeds]) for seeds in steps]
    spreads = [curve.std(axis=0, ddof=len(curve) > 1) for curve in curves]
    figure = Figure((10, min(max(4, 1 + 0.25 * len(rows)), 100)), layout="constrained")
    axes = figure.add_subplot(title=_plain(results["recipe"]))
    longest = max((seeds[0] for seeds in steps), key=len)
    if len(longest) == 1:
        axes.barh(names, [curve.mean() for curve in curves], xerr=[spread[0] for spread in spreads])
        axes.set(xlabel="accuracy (%)", xlim=(0, 100))
        axes.invert_yaxis()
    else:
        for number, (name, curve, spread) in enumerate(zip(names, curves, spreads, strict=True)):
            mean, places = curve.mean(axis=0), np.arange(curve.shape[1])
            (line,) = axes.plot(places, mean, marker=".", linestyle=("-", "--", ":")[number // 10 % 3], label=name)
            axes.fill_between(places, mean - spread, mean + spread, color=line.get_color(), alpha=0.15, linewidth=0)
        labels = [_plain(step["name"]) for step in longest]
        axes.set_xticks(range(len(labels)), labels, rotation=45 if len("".join(labels)) > 60 else 0)
        axes.set(xlabel="step", ylabel="accuracy on all test pictures so far (%)")
        figure.legend(loc="outside right upper", fontsize="small", frameon=False)
    with atomic(out / "accuracy.png") as temporary:
        figure.savefig(temporary, format="png", dpi=100)
    return out / "accuracy.png"


def plot_selection(
    results: Results, files: Sequence[Path], training_sets: Sequence[TrainingSet], out: Path
) -> list[Path]:
    """What the selectors did in each row's first run. Runs on the same pictures share their plots.

    `files` and `training_sets` hold an item for each run.
    """
    for stale in out.glob("selection-[0-9]*-*.png"):
        stale.unlink()
    groups: dict[TrainingSet, list[tuple[str, int]]] = {}
    for name, row in zip(_row_names(results["summary"]), results["summary"], strict=True):
        if files[index := row["runs"][0]].with_suffix(".safetensors").exists():
            groups.setdefault(training_sets[index], []).append((name, index))
    parts = [group[i : i + _MOST_CURVES] for group in groups.values() for i in range(0, len(group), _MOST_CURVES)]
    drawn = []
    for number, part in enumerate(parts, 1):
        kinds = [row.kind for row in training_sets[part[0][1]].rows]
        histories = {name: load_history(files[index]) for name, index in part}
        with tempfile.TemporaryDirectory(dir=out, prefix=".") as folder:
            for path in plot_evidence(histories, Path(folder), kinds if len(set(kinds)) > 1 else None):
                drawn.append(path.replace(out / f"selection-{number}-{path.name}"))
    return drawn


def shown(value: object) -> str:
    """A setting, short enough for a table or a legend.

    An absolute path is cut to its last two parts.
    """
    if isinstance(value, list):
        return " + ".join(map(shown, value)) or "-"
    if value is None or isinstance(value, bool):
        return {None: "-", True: "yes", False: "no"}[value]
    engine, path = re.split(r"(?<=^folder:)|(?<=^table:)|^(?!folder:|table:)", str(value), maxsplit=1)
    return engine + ("/".join(PurePath(path).parts[1:][-2:]) if PurePath(path).is_absolute() else path)


def _row_names(rows: Sequence[SummaryRow]) -> list[str]:
    """Each row's number in the table, its head, and the settings in which it departs from the first row."""
    first = rows[0]["settings"]
    return [
        ", ".join(
            [f"{number}. {shown(row['settings']['head'])}"]
            + [
                f"{key} {shown(value)}"
                for key, value in row["settings"].items()
                if key != "head" and (value != first[key] or (number == 1 and isinstance(value, str)))
            ]
        )
        for number, row in enumerate(rows, 1)
    ]


def _picture_tables(results: Results) -> list[Table]:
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
        lines = [[name, *line] for name, line in zip(_row_names(rows), shares, strict=True)]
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


def _plain(text: str) -> str:
    """Matplotlib reads text between dollars as a formula."""
    return text.replace("$", r"\$")
