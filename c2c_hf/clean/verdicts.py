"""Why a row is dropped, and warnings about classes whose search went wrong."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from c2c_hf.clean.outliers import odd_classes
from c2c_hf.core import advice
from c2c_hf.core.examples import Verdicts
from c2c_hf.stats.matrix import FeatureMatrix


class Reason(IntEnum):
    """0 is a kept row."""

    DUPLICATE = 1
    SHARED = 2
    OFF_TOPIC = 3
    OUTLIER = 4
    OTHER_CLASS = 5
    UNLIKE_OWN = 6

    @property
    def phrase(self) -> str:
        return _PHRASES[self]


_PHRASES = (
    "",
    "duplicate",
    "found for another class",
    "off topic",
    "outlier",
    "looks like another class",
    "unlike your pictures",
)
SOMETHING_ELSE = _PHRASES[Reason.OFF_TOPIC], _PHRASES[Reason.OUTLIER], _PHRASES[Reason.UNLIKE_OWN]
_SHARED = 0.25  # Two classes get a warning if they share this much of the smaller one.
_MOST_WARNINGS = 20  # Of one kind.


def to_verdicts(
    matrix: FeatureMatrix, weights: np.ndarray, reasons: np.ndarray, scores: np.ndarray, warnings: Sequence[str]
) -> Verdicts:
    """From the order of `matrix` to the caller's."""
    return Verdicts(
        matrix.restore(np.where(reasons == 0, weights, 0).astype(np.float32)),
        [_PHRASES[reason] for reason in matrix.restore(reasons).tolist()],
        matrix.restore(scores.astype(np.float32)),
        warnings,
    )


def shows_something_else(verdicts: Verdicts) -> np.ndarray:
    """The rows that were dropped for being of no class at all."""
    return np.fromiter((reason in SOMETHING_ELSE for reason in verdicts.reasons), bool)


def shared_pictures(matrix: FeatureMatrix, group: np.ndarray, labels: np.ndarray) -> list[str]:
    """Warnings about pairs of classes that got the same pictures. Rows with the same `group` show one picture."""
    group, labels = np.divmod(np.unique(group * matrix.classes + labels), matrix.classes)
    sizes = matrix.statistics.per_class("distinct pictures", lambda: np.bincount(labels, minlength=matrix.classes))
    # Each class is paired only with the next that has the picture, or one placeholder could pair all with all.
    shared = np.diff(group) == 0
    pairs = Counter(zip(labels[:-1][shared].tolist(), labels[1:][shared].tolist(), strict=True))
    return _capped(
        [
            f'"{matrix.names[first]}" and "{matrix.names[second]}" got {count} of the same pictures. Each counts for '
            "neither class, unless it clearly shows one. Give the two classes queries that differ more, or merge them."
            for (first, second), count in sorted(pairs.items())
            if count >= _SHARED * min(sizes[first], sizes[second])
        ]
    )


def troubled_classes(matrix: FeatureMatrix, reasons: np.ndarray) -> list[str]:
    """Warnings about classes that lost most of their pictures; without text, also about those that may be wrong."""
    reads_text = any(features.text for features in matrix.examples.features)
    vouched = matrix.statistics.per_class("vouched", lambda: np.bincount(matrix.labels, matrix.trusted, matrix.classes))
    odd = np.zeros(matrix.classes, bool) if reads_text else odd_classes(matrix, reasons == 0) & (vouched == 0)
    warnings, kinds = [], len(Reason) + 1
    cells = np.bincount(matrix.labels * kinds + reasons, minlength=matrix.classes * kinds).reshape(-1, kinds)
    for label, counts in enumerate(matrix.statistics.per_class("reasons", lambda: cells)):
        name = matrix.names[label]
        kept, other = counts[0], counts[Reason.OFF_TOPIC] + counts[Reason.OUTLIER]
        total = counts.sum() - counts[Reason.DUPLICATE]
        if counts[Reason.UNLIKE_OWN] > (found := total - min(int(vouched[label]), kept)) / 2:
            warnings.append(
                f'Most results for "{name}" are unlike your own pictures of it, which say what it is: '
                f"{counts[Reason.UNLIKE_OWN]} of {found} stay out."
            )
        elif max(other, counts[Reason.OTHER_CLASS]) > total / 2:
            trouble = "show something else" if other > total / 2 else "look like other classes"
            warnings.append(
                f'Most results for "{name}" {trouble}: {kept} of {total} were kept. {_better_query(matrix, label)}'
            )
        elif odd[label]:
            warnings.append(
                f'The results for "{name}" are unlike those for the other classes, and this backbone cannot read its '
                f"name to check them. Look at {advice.CONTACT_SHEET}. If they are wrong: {_better_query(matrix, label)}"
            )
    return _capped(warnings)


def _better_query(matrix: FeatureMatrix, label: int) -> str:
    name, suffix = matrix.names[label], matrix.suffixes[label]
    if suffix:
        return (
            f"{advice.OTHER_QUERY.about(name, opening=True)}, with words that describe it or with another name for it."
        )
    usual = Counter(filter(None, matrix.suffixes)).most_common(1)
    if usual:
        return advice.THIS_QUERY.about(name, f"{name} {usual[0][0]}", opening=True) + "."
    return f'{advice.WITH_KIND.about(name, opening=True)}, where KIND is what it is: "cat", say, or "phone".'


def _capped(warnings: list[str]) -> list[str]:
    more = len(warnings) - _MOST_WARNINGS
    return [*warnings[:_MOST_WARNINGS], f"There are {more} more warnings of that kind."] if more > 1 else warnings
