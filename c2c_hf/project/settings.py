"""The options that a project remembers from one `learn` to the next."""

import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from c2c_hf.core.messages import C2CError
from c2c_hf.embed import DEFAULT_BACKBONE
from c2c_hf.fit import Tuning, check
from c2c_hf.search import resolve_engines

MAX_PER_CLASS = 100_000

Text = str | os.PathLike[str]
Several = Text | Sequence[Text]


@dataclass(frozen=True)
class Settings:
    suffix: list[str] = field(default_factory=list)
    engine: list[str] = field(default_factory=list)  # Empty for the defaults, so that a key set later joins in.
    per_class: int = 100
    top_k: int | None = None
    licence: str | None = None
    backbone: list[str] = field(default_factory=lambda: [DEFAULT_BACKBONE])
    clean_backbone: str | None = None
    head: str = Tuning().head
    clean: str = Tuning().clean
    labelled: str | None = None
    tune: dict[str, Any] = field(default_factory=dict)  # Other fields of `Tuning`.

    @property
    def tuning(self) -> Tuning:
        return Tuning(head=self.head, clean=self.clean, **self.tune)

    def changed(self, options: Mapping[str, Any]) -> "Settings":
        """With these options, checked. None keeps a setting; "" clears one that is optional."""
        given = {name: value for name, value in options.items() if value is not None}
        for name, read in _READERS.items():
            if name in given:
                given[name] = read(given[name])
        tune = self.tune | dict(given.pop("tune", {}))
        settings = replace(self, tune={name: value for name, value in tune.items() if value is not None}, **given)
        settings._check()
        return settings

    def _check(self) -> None:
        if type(self.per_class) is not int or not 1 <= self.per_class <= MAX_PER_CLASS:
            raise C2CError(f"--per-class must be a whole number from 1 to {MAX_PER_CLASS:,}, not {self.per_class!r}.")
        if not self.backbone:
            raise C2CError(f"--backbone is empty; give a Hub id such as {DEFAULT_BACKBONE}, or a folder.")
        known = sorted({each.name for each in fields(Tuning)} - {"head", "clean"})
        for name in self.tune.keys() - known:
            close = difflib.get_close_matches(name, known, n=1)
            raise C2CError(f"--tune has no setting {name!r}; use {close[0] if close else ', '.join(known)}.")
        check(self.tuning)


def several(value: Several) -> list[str]:
    """One value or a list of them, without blanks or repeats."""
    values = [value] if isinstance(value, str | os.PathLike) else value
    return list(dict.fromkeys(text for each in values if (text := str(each).strip())))


def source(value: Text) -> str:
    """A path is made absolute, so that it works from any directory; a Hub id stays as it is."""
    path = Path(value).expanduser()
    return str(path.resolve()) if str(value) and path.exists() else str(value)


_READERS: dict[str, Any] = {
    "suffix": several,
    "engine": lambda value: resolve_engines(specs) if (specs := several(value)) else [],
    "top_k": lambda value: value or None,
    "licence": lambda value: ",".join(several(value)) or None,
    "backbone": lambda value: [source(each) for each in several(value)],
    "clean_backbone": lambda value: source(value) or None,
    "head": str.lower,
    "clean": str.lower,
    "labelled": lambda value: source(value) or None,
}
