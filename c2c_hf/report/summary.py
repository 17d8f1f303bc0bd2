"""What a run found, kept and dropped."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from c2c_hf.core.pictures import PictureStore
from c2c_hf.report.sheet import COLUMNS, Section

Row = Mapping[str, Any]

_SHEET_CLASSES = 60


@dataclass(frozen=True)
class Report:
    classes: dict[str, dict[str, Any]]  # For every class: found, downloaded, kept, dropped by reason, queries.
    warnings: list[str]
    confused: list[dict[str, Any]]
    model: str
    contact_sheet: str
    failures: list[str] = field(default_factory=list)  # The part of the job that was not done; also in `warnings`.

    @property
    def complete(self) -> bool:
        return not self.failures


def count_rows(names: Sequence[str], rows: Sequence[Row]) -> dict[str, dict[str, Any]]:
    grouped = by_label(rows)
    return {
        name: {
            "found": len(grouped[name]),
            "downloaded": sum(bool(row["hash"]) for row in grouped[name]),
            "kept": sum(row["status"] == "kept" for row in grouped[name]),
            "dropped": dict(Counter(row["reason"] for row in grouped[name] if row["status"] != "kept").most_common()),
            "queries": sorted({row["query"] for row in grouped[name] if row["query"] and row["found_as"] == name}),
        }
        for name in names
    }


def sheet_sections(names: Sequence[str], rows: Sequence[Row], store: PictureStore) -> list[Section]:
    """A line for each of the newest classes: kept pictures from most to least sure, then dropped ones."""
    grouped = by_label(rows)
    sections: list[Section] = []
    for name in names[-_SHEET_CLASSES:]:
        shown = sorted((row for row in grouped[name] if row["hash"]), key=lambda row: -(row["score"] or 0))
        kept = [row for row in shown if row["status"] == "kept"]
        dropped = [row for row in shown if row["status"] != "kept"]
        some_dropped = _spread(dropped, max(COLUMNS * 3 // 7, COLUMNS - len(kept)))
        chosen = _spread(kept, COLUMNS - len(some_dropped)) + some_dropped
        title = f"{name}: {len(kept):,} kept, {len(dropped):,} dropped"
        sections.append((title, [(store.get(row["hash"]), row["reason"]) for row in chosen]))
    return sections


def by_label(rows: Sequence[Row]) -> defaultdict[str, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["label"]].append(row)
    return grouped


def _spread(rows: Sequence[Row], most: int) -> list[Row]:
    count = min(most, len(rows))
    return [rows[index * (len(rows) - 1) // max(count - 1, 1)] for index in range(count)]
