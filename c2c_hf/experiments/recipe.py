"""Reads a recipe and expands its sweeps into runs. Every key of a recipe is a field of `Setup` or of `Tuning`."""

import difflib
import itertools
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from c2c_hf.config import PipelineSettings, RunOptions, backbones_for, is_head_file
from c2c_hf.core.messages import C2CError
from c2c_hf.core.options import Option, PathLike, Several, either, flag, number, one_of, several, text, whole
from c2c_hf.fit import Tuning
from c2c_hf.readers.tables import read_yaml
from c2c_hf.search import resolve_engines

Values = dict[str, Any]  # Recipe keys and their values.

_SCENARIOS = ("single", "class-incremental", "domain-incremental", "time-incremental")
_TEST_KEYS = "scenario steps step_column classes suffix since until test test_split test_share label_column label_names"
_NOT_RECORDED = ("allow_private_hosts", "ray")  # They change how pictures are fetched, and no result.
_share = number("at least 0 and below 1", lambda share: 0 <= share < 1)
MAX_RUNS = 10_000
_SHIPPED = Path(__file__).with_name("recipes")
_ABOUT = ("description", "extends", "paper", "variants")


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError("a list")
    return json.loads(json.dumps(value, default=str))  # YAML reads 2020-01-31 as a date, which JSON cannot hold.


def _classes(value: Any) -> list[str] | str:
    return list(map(text, value)) if isinstance(value, list) else text(value)


@dataclass(kw_only=True)
class Setup(RunOptions, PipelineSettings):
    """Which pictures a run trains and tests on, and how they are embedded. docs/experiments.md explains each key."""

    # These three stay as typed, which is how results show them. `Run.resolved` checks and locates them.
    engine: Option[Several, list[str]] = Option([], several, typed=list[str])
    backbone: Option[Several, list[str]] = Option(PipelineSettings().backbone, several, typed=list[str])
    clean_backbone: Option[PathLike, str | None] = Option(None, text)

    crop: Option[bool, bool] = Option(False, flag)
    per_class: Option[int | str, int | str | None] = Option(None, either(whole(), one_of("all")))  # type: ignore[assignment]

    scenario: Option[str, str] = Option("single", one_of(*_SCENARIOS))
    steps: Option[int | list[Any], int | list[Any] | None] = Option(None, either(whole(), _list))
    step_column: Option[str, str | None] = Option(None, text)
    classes: Option[Several, list[str] | str | None] = Option(None, _classes, typed=list[str])
    suffix: Option[str, str | None] = Option(None, text)

    test: Option[PathLike, str] = Option("", text)
    test_split: Option[str, str | None] = Option(None, text)
    test_share: Option[float, float | None] = Option(None, number("above 0 and below 1", lambda share: 0 < share < 1))
    label_column: Option[str, str | None] = Option(None, text)
    label_names: Option[PathLike, str | None] = Option(None, text)

    data: Option[str, str] = Option("web", one_of("web", "curated", "both"))
    curated: Option[PathLike, str | None] = Option(None, text)
    curated_split: Option[str, str] = Option("train", text)
    validation: Option[int, int | None] = Option(None, whole())
    labelled: Option[PathLike, str | None] = Option(None, text)

    downscale: Option[int | bool, int | bool] = Option(False, either(whole(2), flag))
    wrong_labels: Option[float, float] = Option(0.0, _share)
    junk: Option[PathLike, str | None] = Option(None, text)
    junk_share: Option[float, float] = Option(0.0, _share)

    @property
    def wanted(self) -> int | None:
        if self.per_class is None:
            return PipelineSettings(top_k=self.top_k).wanted
        return self.per_class if isinstance(self.per_class, int) else None

    def key(self, names: Iterable[str]) -> str:
        """Equal for two setups that agree on these settings."""
        return repr([getattr(self, name) for name in names])

    @property
    def test_key(self) -> str:
        """Equal for runs with the same steps and test pictures."""
        return self.key(_TEST_KEYS.split())

    @property
    def pictures_key(self) -> str:
        """Equal for runs that also train on the same pictures."""
        return self.key(
            name for name in self.options() if name not in ("quality", "backbone", "clean_backbone", "crop")
        )


@dataclass(frozen=True, eq=False)
class Run:
    typed: Values  # The recipe's values for this run, as written.
    setup: Setup
    tuning: Tuning
    folder: Path  # The recipe's.

    @property
    def settings(self) -> Values:
        """Every setting, checked and with its default."""
        return asdict(self.tuning) | {key: each for key, each in asdict(self.setup).items() if key not in _NOT_RECORDED}

    @property
    def shown(self) -> Values:
        """The settings that the recipe gives, and those that every result names."""
        settings = self.settings
        keys = [key for key in ("head", "budget", "clean", "seed", *self.typed) if key in settings]
        return {key: typed if isinstance(typed := self.typed.get(key), str) else settings[key] for key in keys}

    @cached_property
    def resolved(self) -> Setup:
        """The setup for a `Pipeline`: its engines are checked, and its engines' and backbones' paths are absolute."""
        setup = self.setup
        located = PipelineSettings(
            engine=resolve_engines([self._locate_engine(spec) for spec in setup.engine]) if self.searches else [],
            backbone=[self.locate(name) for name in setup.backbone],
            clean_backbone=setup.clean_backbone and self.locate(setup.clean_backbone),
        )
        return Setup.restored(vars(setup) | vars(located))

    @property
    def trains(self) -> bool:
        return self.tuning.head != "zero-shot"

    @property
    def searches(self) -> bool:
        return self.trains and self.setup.data != "curated"

    @property
    def uses_curated(self) -> bool:
        return self.setup.data != "web" or bool(self.setup.validation)

    @property
    def counts_budget(self) -> bool:
        """Whether its budget depends on the number of pictures in the first step."""
        return isinstance(self.tuning.budget, str) and not self.tuning.budget_pictures

    @property
    def head_file(self) -> Path | None:
        return Path(self.locate(self.tuning.head)) if is_head_file(self.tuning.head) else None

    def locate(self, value: str) -> str:
        """A relative path starts at the current folder or, if nothing is there, at the recipe's."""
        path = Path(value).expanduser()
        return next((str(p) for p in (path, self.folder / path) if p.exists()), value)

    def _locate_engine(self, spec: str) -> str:
        name, _, place = spec.partition(":")
        return f"{name}:{self.locate(place.strip())}" if name.lower() in ("folder", "table") and place else spec


KEYS = (*Setup.options(), *Tuning.options())
# A list under one of these is one value. Under any other key, it is a sweep.
LIST_KEYS = {name for name, option in Setup.options().items() if option.typed == list[str]}


def checked_run(typed: Mapping[str, Any], folder: Path) -> Run:
    typed = {key: _without_login(value) if key == "engine" else value for key, value in typed.items()}
    setup = Setup(**{key: typed[key] for key in Setup.options() if key in typed})
    tuning = Tuning(**{key: typed[key] for key in Tuning.options() if key in typed})
    if setup.quality and "backbone" not in vars(setup):
        setup.backbone = backbones_for(setup.quality, tuning.head)
    if not setup.test:
        raise C2CError("The recipe has no `test`. Give a folder of class folders, a parquet file or a Hub id.")
    run = Run(typed, setup, tuning, folder)
    if run.uses_curated and not (setup.curated or setup.test_share):
        key = "validation" if setup.data == "web" else f"data: {setup.data}"
        raise C2CError(f"`{key}` needs a curated training set. Give `curated`, or split the test set by `test_share`.")
    if typed.get("clean", "") is None:
        raise C2CError("`clean` has no value. Write `none` for no cleaning, or remove the key for the default.")
    if setup.junk_share and not setup.junk:
        raise C2CError("`junk_share` needs `junk`, a folder of off-topic pictures.")
    return run


def _without_login(spec: Any) -> Any:
    """Results get shared, so they must hold no password. `resolve_engines` takes it out, and keeps it in memory."""
    if isinstance(spec, list):
        return list(map(_without_login, spec))
    return resolve_engines([spec])[0] if isinstance(spec, str) and "://" in spec else spec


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
