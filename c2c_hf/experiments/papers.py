"""The papers' figures, and which of them a run corresponds to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from c2c_hf.core.messages import C2CError
from c2c_hf.readers.tables import read_yaml

# The settings behind a quoted figure, unless its row in papers.yaml gives others.
_USUAL = {"data": "web", "clean": "none", "budget": None, "top_k": None, "sampling": "balanced", "release": "journal"}
_UNBUDGETED = ("ncm", "knn", "zero-shot")


@dataclass(frozen=True)
class Quoted:
    source: str
    method: str
    figure: float  # In percent.
    settings: Mapping[str, Any]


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


def figure_for(settings: Mapping[str, Any], main: Mapping[str, Any], quoted: Sequence[Quoted]) -> float | None:
    """The quoted figure for a run with these settings, if there is one.

    `main` holds the first run's value of each swept setting, which a quoted row stands for unless it names another.
    """
    free = {"budget"} if settings["head"] in _UNBUDGETED else set()
    for row in quoted:
        needed = {**main, **_USUAL, **row.settings}
        if row.settings and all(settings[key] in (value, [value]) for key, value in needed.items() if key not in free):
            return row.figure
    return None
