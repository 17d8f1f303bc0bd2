"""Which classes are hardest to tell apart, from the cells of a confusion matrix."""

from collections import Counter
from collections.abc import Iterable
from typing import TypedDict

from c2c_hf.metrics import Cell

__all__ = ["Cell", "ConfusedPair", "most_confused"]


class ConfusedPair(TypedDict):
    classes: list[str]
    share: float  # Of the two classes' pictures, those taken for the other class.


def most_confused(cells: Iterable[Cell], most: int = 5) -> list[ConfusedPair]:
    sizes: Counter[str] = Counter()
    mixed: Counter[tuple[str, ...]] = Counter()
    for true, predicted, count in cells:
        sizes[true] += count
        if true != predicted:
            mixed[tuple(sorted((true, predicted)))] += count
    shares = {pair: count / sum(sizes[name] for name in pair) for pair, count in mixed.items()}
    return [{"classes": list(pair), "share": shares[pair]} for pair in sorted(shares, key=lambda p: -shares[p])[:most]]
