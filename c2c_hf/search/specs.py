"""What users type after --engine, and what they are told about each engine."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from c2c_hf.core.messages import C2CError
from c2c_hf.search.engines import DEFAULT_ENGINES, ENGINES
from c2c_hf.search.engines.base import Engine, WebEngine


def resolve_engines(specs: Sequence[str] | str | None) -> list[str]:
    """Specs that are valid, hold no secret and work from any directory. None is the defaults and the environment's."""
    if not specs:
        specs = default_engines()
    resolved = []
    for spec in [specs] if isinstance(specs, str) else specs:
        name, argument = _split(spec)
        argument = ENGINES[name].resolve(argument)
        resolved.append(f"{name}:{argument}" if argument else name)
    return list(dict.fromkeys(resolved))


def default_engines() -> list[str]:
    joined = [name for name, kind in ENGINES.items() if issubclass(kind, WebEngine) and kind.from_environment()]
    return [*DEFAULT_ENGINES, *joined]


def open_engine(spec: str) -> Engine:
    """The engine for a resolved spec."""
    name, argument = _split(spec)
    return ENGINES[name](argument)


def _split(spec: str) -> tuple[str, str]:
    typed, _, argument = spec.strip().partition(":")
    name = typed.lower()
    if name not in ENGINES:
        close = difflib.get_close_matches(name, ENGINES, n=1)
        choices = ", ".join(name + kind.argument for name, kind in ENGINES.items())
        hint = f"Did you mean {close[0]}? " if close else ""
        shown = re.split(r"[=\s]", typed)[0][:40]  # What follows may be a key.
        raise C2CError(f"Unknown engine {shown!r}. {hint}The engines are {choices}.")
    return name, argument.strip()


@dataclass(frozen=True)
class EngineStatus:
    name: str
    ready: bool  # Its bare name works as --engine.
    default: bool  # Used when no --engine is given.
    needs: str
    safe_search: bool
    filters: tuple[str, ...]
    note: str


def engine_status() -> list[EngineStatus]:
    defaults = default_engines()
    return [
        EngineStatus(
            name=name,
            ready=issubclass(kind, WebEngine) and (not kind.variables or bool(kind.from_environment())),
            default=name in defaults,
            needs=kind.needs,
            safe_search=kind.safe_search,
            filters=tuple(sorted(kind.filters)),
            note=" ".join(notices([name])),
        )
        for name, kind in ENGINES.items()
    ]


def notices(specs: Iterable[str]) -> list[str]:
    """What a card must say about these engines."""
    names = {spec.partition(":")[0] for spec in specs}
    used = [(name, kind) for name, kind in ENGINES.items() if name in names]
    return [f"{name} {text}." for name, kind in used for text in (kind.caution, kind.notice) if text]
