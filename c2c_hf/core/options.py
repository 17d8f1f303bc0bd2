"""How a setting is declared. One `Option` gives its type, default, check and help to every front end."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, overload

from c2c_hf.core.messages import C2CError

Given = TypeVar("Given")
Value = TypeVar("Value")

PathLike = str | os.PathLike[str]
Several = PathLike | Iterable[PathLike]
_FLAG_WORDS = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(["false", "no", "off", "0"], False)


class Option(Generic[Given, Value]):
    """A dataclass field that accepts a `Given` and holds a checked `Value`. Passing None leaves the default.

    `read` converts what was given. To refuse it, `read` raises ValueError with the words that follow "it must be".
    `typed` and `metavar` say how the command line takes the option.
    """

    def __init__(
        self, default: Value, read: Callable[[Any], Value], help: str = "", metavar: str = "", typed: Any = str
    ) -> None:
        self.default, self.read, self.help, self.metavar, self.typed = default, read, help, metavar, typed

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, instance: None, owner: type) -> None: ...
    @overload
    def __get__(self, instance: "Options", owner: type) -> Value: ...
    def __get__(self, instance: object, owner: type) -> Value | None:
        if instance is None:  # `dataclass` asks the class for the argument's default.
            return None
        return copy(vars(instance).get(self.name, self.default))  # A default list is shared by all instances.

    def __set__(self, instance: object, given: Given | None) -> None:
        if given is not None:
            try:
                vars(instance)[self.name] = self.read(given)
            except ValueError as error:
                raise C2CError(f"{self.name} cannot be {given!r:.80}: it must be {error}.") from None


@dataclass(kw_only=True)
class Options:
    """A group of `Option` fields. `vars()` of an instance holds just those that were given."""

    @classmethod
    def options(cls) -> dict[str, Option[Any, Any]]:
        declared = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
        return {name: value for name, value in declared.items() if isinstance(value, Option)}

    @classmethod
    def restored(cls, values: Mapping[str, Any]) -> Self:
        """From values that were checked before. A saved folder that has since gone must not stop them loading."""
        restored = cls.__new__(cls)
        vars(restored).update({name: values[name] for name in cls.options() if name in values})
        return restored


def whole(least: int = 1, most: float = math.inf) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        value = int(value) if isinstance(value, str) and value.strip().isdecimal() else value
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
            return int(value)
        raise ValueError(f"a whole number from {least}" + (f" to {most:,}" if most < math.inf else ""))

    return read


def number(wanted: str, holds: Callable[[float], bool]) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        try:
            # Text too, since YAML takes 1e-3 for text.
            if isinstance(value, Real | str) and not isinstance(value, bool) and holds(float(value)):
                return float(value)
        except ValueError:
            pass
        raise ValueError(wanted)

    return read


def flag(value: Any) -> bool:
    value = _FLAG_WORDS.get(value.strip().lower()) if isinstance(value, str) else value
    if value not in (True, False):
        raise ValueError("true or false")
    return bool(value)


def one_of(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"one of {', '.join(choices)}" if len(choices) > 1 else choices[0])
        return value

    return read


def either(first: Callable[[Any], Given], second: Callable[[Any], Value]) -> Callable[[Any], Given | Value]:
    def read(value: Any) -> Given | Value:
        try:
            return first(value)
        except ValueError as refusal:
            try:
                return second(value)
            except ValueError as error:
                raise ValueError(f"{refusal}, or {error}") from None

    return read


def text(value: Any) -> str:
    if isinstance(value, bool | Iterable) and not isinstance(value, str):
        raise ValueError("text")
    return str(value).strip()


def several(value: Any) -> list[str]:
    """One text or any collection of them, such as a dataset's column, as a list without blanks or repeats."""
    values = value if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else [value]
    return list(dict.fromkeys(filter(None, map(text, values))))


def place(value: Any) -> str:
    """A path is made absolute, so that it works from any directory. A Hub id stays as it is."""
    path = Path(value if isinstance(value, str) else text(value)).expanduser()
    return str(path.resolve()) if str(value) and path.exists() else str(value)
