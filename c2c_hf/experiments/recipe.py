"""Reads a recipe and expands its sweeps into runs."""

import difflib
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from c2c_hf.core.messages import C2CError
from c2c_hf.experiments.settings import KEYS, LIST_KEYS, Run, Values, checked_run
from c2c_hf.readers.tables import read_yaml

MAX_RUNS = 10_000
_SHIPPED = Path(__file__).with_name("recipes")
_ABOUT = ("description", "extends", "paper", "variants")


@dataclass(frozen=True)
class Recipe:
    name: str
    description: str
    paper: str | None  # The benchmark in papers.yaml whose figures are quoted.
    runs: list[Run]
    warnings: list[str]


def shipped_recipes() -> dict[str, str]:
    """Names and descriptions. A file whose name starts with `_` only holds settings for others to extend."""
    return {path.stem: read_yaml(path)["description"] for path in sorted(_SHIPPED.glob("[!_]*.yaml"))}


def load_recipe(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """`source` is a file or a shipped recipe's name. An override holds for every run."""
    path = _find(str(source), Path())
    fixed = _spelled(overrides or {}, (*KEYS, *_ABOUT), "the overrides")
    document, warnings = _inherited(path, fixed.pop("extends", None)), []
    if path.parent == _SHIPPED and "test" in fixed and (document.get("curated") or document.get("test_share")):
        # The paper's training split is for the paper's test set, and would not match another.
        document |= {"curated": None, "test_share": None}
        if not {"curated", "test_share", "data", "validation"} & fixed.keys():
            fixed |= {"data": "web", "validation": None}
            warnings.append("`test` is overridden but not `curated`, so no curated pictures are used.")
    document |= fixed
    variants = document.get("variants") or [{}]
    if not isinstance(variants, list):
        raise C2CError("`variants` must be a list, each item a few settings that replace the recipe's.")
    runs: dict[str, Run] = {}
    for variant in variants:
        settings = document | _spelled(variant, KEYS, "`variants`") | fixed
        choices = _choices({key: value for key, value in settings.items() if key not in _ABOUT})
        if len(runs) + math.prod(map(len, choices.values())) > MAX_RUNS:
            raise C2CError(f"{path.name} expands into more than {MAX_RUNS:,} runs. Split it into several recipes.")
        for values in itertools.product(*choices.values()):
            run = checked_run(dict(zip(choices, values, strict=True)), path.parent)
            runs.setdefault(repr((run.setup, run.tuning)), run)
    return Recipe(path.stem, str(document.get("description") or ""), document.get("paper"), [*runs.values()], warnings)


def _find(name: str, folder: Path) -> Path:
    for path in (folder / Path(name).expanduser(), _SHIPPED / f"{name}.yaml"):
        if path.is_file():
            return path
    raise C2CError(
        f"{name} is neither a file nor a shipped recipe{_hint(name, shipped_recipes())}. `c2c run` lists them."
    )


def _inherited(path: Path, extends: str | None = None, below: tuple[Path, ...] = ()) -> Values:
    if path.resolve() in below:
        raise C2CError(f"{path.name} extends itself. Remove one `extends`.")
    document = _spelled(read_yaml(path), (*KEYS, *_ABOUT), path.name)
    as_text = _spelled(read_yaml(path, as_text=True), (*KEYS, *_ABOUT), path.name)  # Keeps names like `no` and `007`.
    for key, holds_names in (("classes", object), ("steps", list)):
        if isinstance(document.get(key), list) and all(isinstance(item, holds_names) for item in document[key]):
            document[key] = as_text[key]
    if not (extends := extends or document.get("extends")):
        return document
    return _inherited(_find(str(extends), path.parent), below=(*below, path.resolve())) | document


def _spelled(settings: object, known: tuple[str, ...], where: str) -> Values:
    """Keys may be written as the options are: `per-class` is `per_class`."""
    if not isinstance(settings, Mapping):
        raise C2CError(f"Expected lines of `key: value` in {where}, such as `test: my/test`.")
    spelled = {}
    for typed, value in settings.items():
        key = str(typed).strip().lstrip("-").replace("-", "_").lower()
        if key not in known:
            raise C2CError(f"Unknown key `{typed}` in {where}{_hint(key, known)}. The keys are in docs/experiments.md.")
        if key in spelled:
            raise C2CError(f"`{key}` is given twice in {where}. To sweep over values, write them as one list.")
        spelled[key] = value
    return spelled


def _hint(word: str, known: Iterable[str]) -> str:
    return "".join(f" (did you mean `{match}`?)" for match in difflib.get_close_matches(word, list(known), n=1))


def _choices(settings: Values) -> dict[str, list[Any]]:
    """For each key, the values that it takes in turn."""
    scenario, suffix = settings.get("scenario"), settings.get("suffix")
    if scenario == "domain-incremental" and isinstance(suffix, list) and settings.get("steps") in (None, len(suffix)):
        settings = settings | {"steps": suffix, "suffix": None}
    choices = {}
    for key, value in settings.items():
        if value == []:
            raise C2CError(f"`{key}` is an empty list. Give it a value or remove it.")
        if not isinstance(value, list):
            swept = False
        elif key in LIST_KEYS:
            swept = any(isinstance(item, list) for item in value)
        elif key == "steps":
            swept = scenario == "class-incremental" and not any(isinstance(item, list) for item in value)
        else:
            swept = True
        choices[key] = value if swept else [value]
    return choices
