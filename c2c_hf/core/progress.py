"""How a stage tells its caller how far it is."""

from typing import Protocol


class Progress(Protocol):
    """May be called from any thread. An exception raised in it cancels the stage."""

    def __call__(self, stage: str, done: int, total: int, /) -> None: ...


def silent(stage: str, done: int, total: int, /) -> None:
    """The default: report to nobody."""
