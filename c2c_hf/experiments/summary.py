"""Runs that differ only in their seed, as one row with a mean and a spread."""

import re
import statistics
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from c2c_hf.experiments.papers import Quoted, figure_for
from c2c_hf.experiments.recipe import Recipe

_METRICS = (
    "average_incremental_accuracy",
    "accuracy",
    "top5_accuracy",
    "mean_class_accuracy",
    "forgetting",
    "backward_transfer",
)


def summarise(recipe: Recipe, runs: Sequence[dict[str, Any]], quoted: Sequence[Quoted]) -> list[dict[str, Any]]:
    settings = [run.settings for run in recipe.runs]
    swept = [key for key in settings[0] if key != "seed" and any(s[key] != settings[0][key] for s in settings)]
    groups: dict[str, list[int]] = {}
    for index, values in enumerate(settings):
        groups.setdefault(repr([values[key] for key in swept]), []).append(index)
    main = {key: settings[0][key] for key in swept}
    return [
        {
            "settings": {key: settings[members[0]][key] for key in ("head", *swept)},
            "runs": members,
            **{metric: _mean_and_spread([runs[index][metric] for index in members]) for metric in _METRICS},
            "paper": figure_for(settings[members[0]], main, quoted),
        }
        for members in groups.values()
    ]


def shown(value: Any) -> str:
    """A setting, short enough for a table or a legend, and with no place on this machine."""
    if isinstance(value, list):
        return " + ".join(map(shown, value))
    if value is None or isinstance(value, bool):
        return {None: "-", True: "yes", False: "no"}[value]
    engine, path = re.split(r"(?<=^folder:)|(?<=^table:)|^(?!folder:|table:)", str(value), maxsplit=1)
    return engine + ("/".join(PurePath(path).parts[1:][-2:]) if PurePath(path).is_absolute() else path)


def row_names(rows: Sequence[dict[str, Any]]) -> list[str]:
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


def _mean_and_spread(values: Sequence[float]) -> dict[str, float | None]:
    return {"mean": statistics.fmean(values), "std": statistics.stdev(values) if len(values) > 1 else None}
