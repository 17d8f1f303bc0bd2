"""Warnings about classes whose search went wrong, each with something to try."""

import itertools
from collections import Counter

import numpy as np

from c2c_hf.clean.reasons import Reason
from c2c_hf.stats.rows import Rows

_SHARED = 0.25  # Of the smaller class.
_MOST_WARNINGS = 20


def shared_pictures(rows: Rows, group: np.ndarray, contested: np.ndarray) -> list[str]:
    claims: dict[int, set[int]] = {}
    for row in np.flatnonzero(contested):
        claims.setdefault(group[row], set()).add(int(rows.labels[row]))
    # A placeholder that every class got would make all pairs; a chain says as much.
    pairs = Counter(pair for labels in claims.values() for pair in itertools.pairwise(sorted(labels)))
    sizes = np.bincount(np.unique(group * rows.classes + rows.labels) % rows.classes, minlength=rows.classes)
    return _capped(
        [
            f'"{rows.names[first]}" and "{rows.names[second]}" got {count} of the same pictures. Each counts for '
            "neither class, unless it clearly shows one. Give the two classes queries that differ more, or merge them."
            for (first, second), count in sorted(pairs.items())
            if count >= _SHARED * min(sizes[first], sizes[second])
        ]
    )


def troubled_classes(rows: Rows, reasons: np.ndarray) -> list[str]:
    warnings = []
    for label, name in enumerate(rows.names):
        counts = np.bincount(reasons[rows.of_class(label)], minlength=len(Reason) + 1)
        kept, other = counts[0], counts[Reason.OFF_TOPIC] + counts[Reason.UNLIKE_THE_REST]
        total = counts.sum() - counts[Reason.DUPLICATE]
        if max(other, counts[Reason.OTHER_CLASS]) > total / 2:
            trouble = "show something else" if other > total / 2 else "look like other classes"
            warnings.append(
                f'Most results for "{name}" {trouble}: {kept} of {total} were kept. {_better_query(rows, label)}'
            )
    return _capped(warnings)


def _better_query(rows: Rows, label: int) -> str:
    name, suffix = rows.names[label], rows.suffixes[label]
    if suffix:
        return f'Try --query "{name}=close-up photo of a {name} {suffix}".'
    usual = Counter(filter(None, rows.suffixes)).most_common(1)
    if usual:
        return f'Try --query "{name}={name} {usual[0][0]}".'
    return f'Try --suffix KIND or --query "{name}={name} KIND", where KIND is what it is: "cat", say, or "phone".'


def _capped(warnings: list[str]) -> list[str]:
    more = len(warnings) - _MOST_WARNINGS
    return [*warnings[:_MOST_WARNINGS], f"There are {more} more warnings of that kind."] if more > 1 else warnings
