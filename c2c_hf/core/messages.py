"""How the package speaks to its user: the error that they read, progress, and counts and lists in words."""

from collections.abc import Callable, Sequence
from typing import Protocol


class C2CError(Exception):
    """One line that names the cause and the way out. The command line prints it with no traceback."""


class Progress(Protocol):
    """May be called from any thread. An exception raised in it cancels the stage."""

    def __call__(self, stage: str, done: int, total: int, /) -> None: ...


def silent(stage: str, done: int, total: int, /) -> None:
    """The default: report to nobody."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(names: Sequence[str], most: int = 5, spell: Callable[[str], str] = repr) -> str:
    return ", ".join(map(spell, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
