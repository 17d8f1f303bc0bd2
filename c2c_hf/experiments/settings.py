"""The checked settings of one run. Every key of a recipe is a field here or in `Tuning`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError

from c2c_hf.core.messages import C2CError
from c2c_hf.fit import Tuning
from c2c_hf.readers.tables import parse_date
from c2c_hf.search import resolve_engines

Several = Annotated[list[str], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Day = Annotated[str, BeforeValidator(str)]  # YAML reads 2020 as a number and 2020-01-31 as a date.
Share = Annotated[float, Field(ge=0, lt=1)]

_TEST_KEYS = "scenario steps step_column classes suffix since until test test_split test_share label_column label_names"


class Setup(BaseModel):
    """Which pictures a run trains and tests on, and how they are embedded."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    scenario: Literal["single", "class-incremental", "domain-incremental", "time-incremental"] = "single"
    steps: PositiveInt | list[Any] | None = None
    step_column: str | None = None
    classes: list[str] | str | None = None

    test: str
    test_split: str | None = None
    test_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    label_column: str | None = None
    label_names: str | None = None

    data: Literal["web", "curated", "both"] = "web"
    curated: str | None = None
    curated_split: str = "train"
    validation: PositiveInt | None = None
    labelled: str | None = None

    engine: Several | None = None
    suffix: str | None = None
    per_class: PositiveInt | Literal["all"] | None = None
    top_k: PositiveInt | None = None
    since: Day | None = None
    until: Day | None = None
    licence: str | None = None
    allow_private_hosts: bool = False
    downscale: Annotated[int, Field(ge=2)] | bool = False
    wrong_labels: Share = 0
    junk: str | None = None
    junk_share: Share = 0

    backbone: Several | None = None
    clean_backbone: str | None = None

    @property
    def wanted(self) -> int | None:
        """Pictures for each class and step; None takes every hit. The usual 100 would silently cap a `top_k`."""
        if self.per_class is None:
            return None if self.top_k else 100
        return None if self.per_class == "all" else self.per_class

    @property
    def test_key(self) -> str:
        """Equal for runs with the same steps and test pictures."""
        return self.model_dump_json(include=set(_TEST_KEYS.split()))

    @property
    def pictures_key(self) -> str:
        """Equal for runs that also train on the same pictures."""
        return self.model_dump_json(exclude={"backbone", "clean_backbone"})


@dataclass(frozen=True)
class Run:
    typed: dict[str, Any]  # The recipe's values for this run, as written.
    setup: Setup
    tuning: Tuning
    folder: Path  # The recipe's.

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, checked and with its default, as JSON holds it."""
        return asdict(self.tuning) | self.setup.model_dump(mode="json", exclude={"allow_private_hosts"})

    @property
    def shown(self) -> dict[str, Any]:
        """The settings that the recipe gives, and those that every result names."""
        settings = self.settings
        keys = [key for key in ("head", "budget", "clean", "seed", *self.typed) if key in settings]
        return {key: typed if isinstance(typed := self.typed.get(key), str) else settings[key] for key in keys}

    def locate(self, value: str) -> str:
        """A relative path starts at the current folder or, if nothing is there, at the recipe's."""
        path = Path(value).expanduser()
        return next((str(p) for p in (path, self.folder / path) if p.exists()), value)


TUNING_KEYS = tuple(field.name for field in fields(Tuning))
KEYS = (*Setup.model_fields, *TUNING_KEYS)


def checked_run(typed: Mapping[str, Any], folder: Path) -> Run:
    typed = {key: _without_login(value) if key == "engine" else value for key, value in typed.items()}
    given = {key: value for key, value in typed.items() if value is not None}
    if "test" not in given:
        raise C2CError("The recipe has no `test`. Give a folder of class folders, a parquet file or a Hub id.")
    try:
        setup = Setup.model_validate({key: value for key, value in given.items() if key not in TUNING_KEYS})
        tuning = Tuning(**{key: value for key, value in given.items() if key in TUNING_KEYS})
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        wanted = dict.fromkeys(e["msg"].removeprefix("Input should be ") for e in error.errors() if e["loc"][0] == key)
        raise C2CError(f"{key} cannot be {given[key]!r}: it must be {' or '.join(wanted)}.") from error
    if (setup.data != "web" or setup.validation) and not (setup.curated or setup.test_share):
        needy = "validation" if setup.data == "web" else f"data: {setup.data}"
        raise C2CError(
            f"`{needy}` needs a curated training set. Give `curated`, or split the test set by `test_share`."
        )
    for day in filter(None, (setup.since, setup.until)):
        parse_date(day)
    if typed.get("clean", "") is None:
        raise C2CError("`clean` has no value. Write `none` for no cleaning, or remove the key for the default.")
    if setup.junk_share and not setup.junk:
        raise C2CError("`junk_share` needs `junk`, a folder of off-topic pictures.")
    return Run(typed, setup, tuning, folder)


def _without_login(spec: Any) -> Any:
    """Results are shared, so a server's password stays with the search stage, which remembers it for this process."""
    if isinstance(spec, list):
        return list(map(_without_login, spec))
    return resolve_engines([spec])[0] if isinstance(spec, str) and "://" in spec else spec
