"""The one configuration. The command line, the API, the app, recipes and scripts all draw on these fields.

To add an option to `learn`, add a field here and read it where it is needed. This module is imported for
`c2c --help`, so it imports the stages only inside functions.
"""

import difflib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any, Self

from c2c_hf.core.classlist import CATCH_ALLS, ClassSpec, class_key
from c2c_hf.core.messages import C2CError
from c2c_hf.core.options import Option, Options, PathLike, Several, flag, one_of, place, several, text, whole

if TYPE_CHECKING:
    from c2c_hf.fit import Tuning

DEFAULT_BACKBONE = "google/siglip2-base-patch16-224"
FIXED_COUNT = 100  # Pictures a class in a recipe or script, which have no automatic count.
QUALITIES = {
    "fast": (DEFAULT_BACKBONE,),
    "normal": (DEFAULT_BACKBONE, "facebook/dinov2-small"),
    "best": ("google/siglip2-large-patch16-256", "facebook/dinov2-base"),
}
MAX_PER_CLASS = 100_000
MAX_AVOIDED = 100

Date = date | int | str


def backbones_for(quality: str, head: str) -> list[str]:
    """Only the head gda weighs backbones against each other, and can also give the stock pipeline a head of one."""
    return list(QUALITIES[quality][: None if head == "gda" else 1])


def is_head_file(head: str) -> bool:
    return head.lower().endswith(".py")


def _head(value: PathLike) -> str:
    return place(text(value)) if is_head_file(text(value)) else text(value).lower()


def _engines(value: Several) -> list[str]:
    from c2c_hf.search import resolve_engines

    return resolve_engines(specs) if (specs := several(value)) else []


def _backbones(value: Several) -> list[str]:
    if not (names := [place(name) for name in several(value)]):
        raise ValueError(f"a Hub id such as {DEFAULT_BACKBONE}, or a folder")
    return names


def _count(value: int | str) -> int | None:
    try:
        return None if value in ("auto", "") else whole(1, MAX_PER_CLASS)(value)
    except ValueError as error:
        raise ValueError(f"{error}, or auto") from None


def _optional_place(value: PathLike) -> str | None:
    return place(value) or None


def _labelled(value: object) -> list[Any]:
    """Paths, in which "" stands for forgetting the earlier ones; or else one collection of pictures in memory."""
    values = list(value) or [""] if isinstance(value, list | tuple) else [value]
    return list(map(place, values)) if all(isinstance(each, str | os.PathLike) for each in values) else [value]


def _added(saved: list[str], given: list[Any]) -> list[str]:
    """For the settings whose values add up from run to run, until an empty one clears them."""
    words = [each for each in given if isinstance(each, str)]
    return list(dict.fromkeys(filter(None, [*([] if "" in words else saved), *words])))


def _words(value: Several) -> list[str]:
    words = several(value)
    if any(
        "\ud800" <= letter <= "\udfff" for each in words for letter in each
    ):  # Python's mark of an undecodable byte.
        raise ValueError("text in UTF-8")
    return words


def _catch_alls(value: Several) -> list[str]:
    """A "" among them stands for forgetting the earlier ones."""
    values = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value) or [""]
    return [*[""] * ("" in values), *_words(values)]


def _avoided(value: Several) -> list[str]:
    if len(words := _words(value)) > MAX_AVOIDED:
        raise ValueError(f"at most {MAX_AVOIDED} descriptions")
    return words


def _date(value: Date) -> str | None:
    from c2c_hf.readers.tables import parse_date

    if value:
        parse_date(value)
    return str(value) or None


def _mapping(value: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError('a mapping such as {"epochs": 20}')
    return dict(value)


@dataclass(kw_only=True)
class PipelineSettings(Options):
    """Where the pictures come from, and how they are embedded. An empty value clears an optional setting."""

    # An empty list means the default engines, which include any whose key is in the environment at the time.
    engine: Option[Several, list[str]] = Option(
        [],
        _engines,
        "Where to search: a name from `c2c engines`, searxng:URL, folder:PATH or table:PATH. Repeatable.",
        "SPEC",
        list[str],
    )
    per_class: Option[int | str, int | None] = Option(
        None, _count, "Usable pictures a class. Default: auto, as many as each class gains from.", "N"
    )
    top_k: Option[int, int | None] = Option(
        None,
        lambda value: whole(0)(value) or None,
        "Use only this many of each engine's first hits for a query.",
        "N",
        int,
    )
    licence: Option[Several, str | None] = Option(
        None,
        lambda value: ",".join(several(value)) or None,
        "Use only pictures with these licences: open, commercial, cc, or a list such as cc0,by.",
        "LIST",
    )
    avoid: Option[Several, list[str]] = Option(
        [], _avoided, 'Drop pictures that these words describe, such as "drawing". Repeatable.', "WORDS", list[str]
    )
    quality: Option[str, str | None] = Option(
        None,
        lambda name: one_of(*QUALITIES)(text(name).lower()),
        "Chooses the backbones: fast (one), normal (two; a new project's default) or best (two large ones).",
        "LEVEL",
    )
    backbone: Option[Several, list[str]] = Option(
        [DEFAULT_BACKBONE],
        _backbones,
        "The pretrained image model, as a Hub id or folder. Repeatable, to combine them. It overrules quality.",
        "ID",
        list[str],
    )
    clean_backbone: Option[PathLike, str | None] = Option(
        None, _optional_place, "Another backbone to clean with. Only the cleaner c2c uses it.", "ID"
    )

    @property
    def wanted(self) -> int | None:
        """Pictures for each class and step, where their number is fixed. None takes every hit within `top_k`."""
        return self.per_class or (None if self.top_k else FIXED_COUNT)


@dataclass(kw_only=True)
class Settings(PipelineSettings):
    """The options that a project remembers from one `learn` to the next."""

    suffix: Option[Several, list[str]] = Option(
        [],
        _words,
        'What kind of thing the classes are, such as "cat". Added to each query. Repeatable.',
        "WORDS",
        list[str],
    )
    head: Option[PathLike, str] = Option(
        "gda",
        _head,
        "The classifier to train: gda (default), linear, mlp, ncm, knn, finetune, zero-shot, or your own FILE.py.",
        "NAME",
    )
    clean: Option[str, str] = Option(
        "auto",
        lambda name: text(name).lower(),
        "How wrong pictures are found: auto (default), c2c, update-drop, none, or another in docs/methods.md.",
        "NAME",
    )
    labelled: Option[Several | Iterable[Any], list[Any]] = Option(
        [],
        _labelled,
        "Your own pictures, in class folders. With no names, every class in it is learned. Folders add up.",
        "FOLDER",
        list[str],
    )
    catch_all: Option[Several, list[str]] = Option(
        list(CATCH_ALLS),
        _catch_alls,
        'A class whose pictures need not look alike, as "other" and "background" are. Repeatable.',
        "NAME",
        list[str],
    )
    tune: Option[Mapping[str, Any], dict[str, Any]] = Option(
        {}, _mapping, "A training setting, such as epochs=20. Repeatable.", "KEY=VALUE", list[str]
    )

    @property
    def automatic(self) -> bool:
        """Whether each class gets as many pictures as it gains from."""
        return not (self.per_class or self.top_k)

    def is_catch_all(self, name: str) -> bool:
        return class_key(name) in map(class_key, self.catch_all)

    @property
    def tuning(self) -> "Tuning":
        from c2c_hf.fit import Tuning

        return Tuning(head=self.head, clean=self.clean, **self.tune)

    def updated(self, given: Options) -> Self:
        """With those of the `given` options that are settings. `tune` is merged, and a None in it resets that key."""
        from c2c_hf.fit import Tuning, check

        new = vars(given).get("tune", {})
        known = sorted(Tuning.options().keys() - {"head", "clean"})
        for name in new.keys() - known:
            close = difflib.get_close_matches(str(name), known, n=1)
            raise C2CError(f"There is no training setting {name!r}; use {close[0] if close else ', '.join(known)}.")
        tune = {name: value for name, value in (self.tune | new).items() if value is not None}
        values: dict[str, Any] = vars(self) | vars(given) | {"tune": tune}
        for name in vars(given).keys() & {"labelled", "catch_all"}:
            values[name] = _added(getattr(self, name), vars(given)[name])
        if "backbone" in vars(given):
            values.pop("quality", None)
        elif "backbone" not in values or ("quality" in values and vars(given).keys() & {"quality", "head"}):
            # The backbones are saved by name, so a project keeps them if a later version chooses others.
            values["backbone"] = backbones_for(values.setdefault("quality", "normal"), values.get("head", self.head))
        updated = self.restored(values)
        if vars(given).keys() & {"head", "clean", "tune"}:  # A saved head may be a file, which only a fit loads.
            check(updated.tuning, given=new.keys() & tune.keys())
        tuning = updated.tuning  # Its values are checked and plain, so that they can be saved as JSON.
        updated.tune = {name: getattr(tuning, name) for name in tune}
        return updated


@dataclass(kw_only=True)
class RunOptions(Options):
    """The options that hold for one run, and are not remembered."""

    since: Option[Date, str | None] = Option(None, _date, "Pictures from this year, month or day on.", "DATE")
    until: Option[Date, str | None] = Option(None, _date, "Pictures up to this year, month or day.", "DATE")
    allow_private_hosts: Option[bool, bool] = Option(
        False, flag, "Let links point at loopback or private addresses.", typed=bool
    )
    ray: Option[bool, bool] = Option(False, flag, "Download and embed on the running Ray cluster.", typed=bool)


@dataclass(kw_only=True)
class LearnOptions(RunOptions, Settings):
    """The arguments of `Project.learn`, and the options of `c2c learn`."""

    names: str | Iterable[str | ClassSpec] = field(default=(), kw_only=False)
    classes: Option[PathLike, str | None] = Option(
        None, _optional_place, "Names from a text, CSV or YAML file.", "FILE"
    )
