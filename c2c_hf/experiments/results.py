"""What `results.json` holds, the summary over seeds beside the papers' figures, and the files of finished runs."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict, cast, get_args

from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from c2c_hf.core.files import atomic, read_json, write_json
from c2c_hf.core.messages import C2CError
from c2c_hf.experiments.recipe import Recipe, Values
from c2c_hf.readers.tables import read_yaml
from c2c_hf.train.history import Epoch

Metric = Literal[
    "average_incremental_accuracy",
    "accuracy",
    "top5_accuracy",
    "mean_class_accuracy",
    "forgetting",
    "backward_transfer",
]
Seconds = dict[str, float]  # By stage.

_ARRAYS = ("dropped", "losses", "scores", "batch_noise")  # The fields of `Epoch` that are saved as safetensors.
# The settings behind a quoted figure, unless its row in papers.yaml gives others.
_USUAL = {"data": "web", "clean": "none", "budget": None, "top_k": None, "sampling": "balanced", "release": "journal"}
_UNBUDGETED = ("ncm", "knn", "zero-shot")


class Accuracies(TypedDict):
    """On all test pictures so far, from 0 to 1."""

    accuracy: float
    top5_accuracy: float
    mean_class_accuracy: float


class Timestep(Accuracies):
    name: str
    classes: int  # Learned so far.
    pictures: int  # Stored so far.
    test_pictures: int  # Of this step alone.
    optimiser_steps: int
    effective_epochs: float
    chosen_epoch: int


class PictureCounts(TypedDict):
    """What became of every picture, with the cleaner's verdicts of the last step."""

    found: int
    kept: int
    test_duplicates: int
    by_engine: dict[str, dict[str, int]]  # Each engine's "found", "kept" and reasons for dropping.
    by_reason: dict[str, int]
    dropped_share: dict[str, float]  # For each kind of picture, if the recipe added noise.


class RunResult(Accuracies):
    """docs/experiments.md explains each key. In `Results`, a run also has the keys that the recipe gives it."""

    optimiser_steps: int
    accuracy_matrix: list[list[float]]
    average_incremental_accuracy: float
    forgetting: float
    backward_transfer: float
    per_class: dict[str, float]
    timesteps: list[Timestep]
    pictures: PictureCounts
    warnings: list[str]
    settings: Values


class SavedRun(TypedDict):
    result: RunResult
    seconds: Seconds


class Spread(TypedDict):
    mean: float
    std: float | None  # None for a single seed.


class SummaryRow(TypedDict):
    """Runs that differ only in their seed."""

    settings: Values  # The head, and the swept settings.
    runs: list[int]  # Indices into the results' runs.
    average_incremental_accuracy: Spread
    accuracy: Spread
    top5_accuracy: Spread
    mean_class_accuracy: Spread
    forgetting: Spread
    backward_transfer: Spread
    paper: float | None  # The published figure for the same method, in percent.


class Results(TypedDict):
    recipe: str
    description: str
    runs: list[RunResult]
    summary: list[SummaryRow]
    complete: bool  # False if an engine failed or a class has no pictures.
    warnings: list[str]
    resumed_runs: int
    seconds: Seconds
    run_seconds: list[Seconds]
    versions: dict[str, str]


@dataclass(frozen=True)
class Quoted:
    """A figure from papers.yaml."""

    source: str
    method: str
    figure: float  # In percent.
    settings: Values


def summarise(recipe: Recipe, runs: Sequence[RunResult], quoted: Sequence[Quoted]) -> list[SummaryRow]:
    settings = [run.settings for run in recipe.runs]
    swept = [key for key in settings[0] if key != "seed" and any(s[key] != settings[0][key] for s in settings)]
    groups: dict[str, list[int]] = {}
    for index, values in enumerate(settings):
        groups.setdefault(repr([values[key] for key in swept]), []).append(index)
    main = {key: settings[0][key] for key in swept}
    metrics: tuple[Metric, ...] = get_args(Metric)
    rows = [
        {
            "settings": {key: settings[members[0]][key] for key in ("head", *swept)},
            "runs": members,
            **{metric: _spread([runs[index][metric] for index in members]) for metric in metrics},
            "paper": figure_for(settings[members[0]], main, quoted),
        }
        for members in groups.values()
    ]
    return cast(list[SummaryRow], rows)


def save_run(path: Path, record: SavedRun, history: Sequence[Epoch]) -> None:
    """The JSON file is written last, since its presence marks the run as finished."""
    arrays = {f"{e.number}.{name}": a for e in history for name in _ARRAYS if (a := getattr(e, name)) is not None}
    if arrays:
        with atomic(path.with_suffix(".safetensors")) as temporary:
            save_file({name: array.copy() for name, array in arrays.items()}, temporary)
    epochs = [{name: value for name, value in vars(epoch).items() if name not in _ARRAYS} for epoch in history]
    write_json(path, {**record, "epochs": epochs})


def is_saved(path: Path) -> bool:
    """Whether the run was finished, and its files can still be read."""
    try:
        load_history(path)
        return SavedRun.__annotations__.keys() <= read_json(path).keys()
    except (FileNotFoundError, ValueError, AttributeError, SafetensorError):
        return False


def load_history(path: Path) -> list[Epoch]:
    """The last step's epochs, if a selector recorded each picture's loss and score."""
    if not path.with_suffix(".safetensors").exists():
        return []
    arrays = load_file(path.with_suffix(".safetensors"))
    epochs = read_json(path)["epochs"]
    return [Epoch(**epoch | {name: arrays.get(f"{epoch['number']}.{name}") for name in _ARRAYS}) for epoch in epochs]


def _spread(values: Sequence[float]) -> Spread:
    return {"mean": statistics.fmean(values), "std": statistics.stdev(values) if len(values) > 1 else None}


def quoted_tables(benchmark: str | None) -> list[Quoted]:
    if benchmark is None:
        return []
    tables = read_yaml(Path(__file__).with_name("papers.yaml"))
    known = sorted({name for table in tables for name in table["benchmarks"]})
    if benchmark not in known:
        raise C2CError(f"paper cannot be {benchmark!r}: figures are quoted for {', '.join(known)}.")
    return [
        Quoted(table["source"], method, figure, settings[0] if settings else {})
        for table in tables
        if benchmark in table["benchmarks"]
        for method, figures, *settings in table["rows"]
        if (figure := figures[table["benchmarks"].index(benchmark)]) is not None
    ]


def figure_for(settings: Values, main: Values, quoted: Sequence[Quoted]) -> float | None:
    """The quoted figure for a run with these settings, if there is one.

    `main` holds the first run's value of each swept setting, which a quoted row stands for unless it names another.
    """
    free = {"budget"} if settings["head"] in _UNBUDGETED else set()
    for row in quoted:
        needed = {**main, **_USUAL, **row.settings}
        if row.settings and all(settings[key] in (value, [value]) for key, value in needed.items() if key not in free):
            return row.figure
    return None
