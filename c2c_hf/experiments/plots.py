"""Plots of a sweep: accuracy over steps, and the evidence of the selectors."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from c2c_hf.core.files import atomic
from c2c_hf.experiments.finished import load_history
from c2c_hf.experiments.recipe import Recipe
from c2c_hf.experiments.summary import row_names
from c2c_hf.experiments.workshop import Workshop
from c2c_hf.train.history import plot_evidence

_MOST_CURVES = 10  # As many as there are colours.


def plot_accuracy(results: dict[str, Any], out: Path) -> Path:
    """A curve for each row, with a band of one standard deviation over seeds; a bar if there is only one step."""
    from matplotlib.figure import Figure

    rows = results["summary"]
    names = [_plain(name) for name in row_names(rows)]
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
    recipe: Recipe, results: dict[str, Any], files: Sequence[Path], workshop: Workshop, out: Path
) -> list[Path]:
    """Of each row's first seed. Runs on the same pictures share their plots."""
    for stale in out.glob("selection-[0-9]*-*.png"):
        stale.unlink()
    groups: dict[str, list[tuple[str, int]]] = {}
    for name, row in zip(row_names(results["summary"]), results["summary"], strict=True):
        if files[index := row["runs"][0]].with_suffix(".safetensors").exists():
            groups.setdefault(recipe.runs[index].setup.pictures_key, []).append((name, index))
    parts = [group[i : i + _MOST_CURVES] for group in groups.values() for i in range(0, len(group), _MOST_CURVES)]
    drawn = []
    for number, part in enumerate(parts, 1):
        kinds = [row.kind for row in workshop.training_set(recipe.runs[part[0][1]]).rows]
        histories = {name: load_history(files[index]) for name, index in part}
        with tempfile.TemporaryDirectory(dir=out, prefix=".") as folder:
            for path in plot_evidence(histories, Path(folder), kinds if len(set(kinds)) > 1 else None):
                drawn.append(path.replace(out / f"selection-{number}-{path.name}"))
    return drawn


def _plain(text: str) -> str:
    """Matplotlib reads text between dollars as a formula."""
    return text.replace("$", r"\$")
