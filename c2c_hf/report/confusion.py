"""Which classes are hard to tell apart, estimated with no test set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from c2c_hf.core.examples import Examples, FitSettings
from c2c_hf.train.heads.gda import fit_gda

Cell = Sequence[Any]  # True class, predicted class, pictures.

_BLOCK = 8192


def held_out_confusion(examples: Examples, weights: np.ndarray, tuning: FitSettings) -> list[Cell]:
    """Each half of the kept pictures is classified by a GDA head fitted on the other.

    The doubtful pictures are gone by now, so this ranks the confusions; it flatters the accuracy.
    """
    kept = np.flatnonzero(weights > 0)
    kept = kept[np.bincount(examples.labels[kept])[examples.labels[kept]] > 1]
    kept = kept[np.argsort(examples.labels[kept], kind="stable")]
    examples = replace(examples, features=[replace(features, view=None) for features in examples.features])
    cells: Counter[tuple[int, int]] = Counter()
    for held_out in (kept[::2], kept[1::2]) if len(kept) else ():
        others = weights.copy()
        others[held_out] = 0
        head = fit_gda(examples, others, tuning, calibrate=False)
        for rows in np.split(held_out, range(_BLOCK, len(held_out), _BLOCK)):
            predicted = head.logits([features.take(rows) for features in examples.features]).argmax(axis=1)
            cells.update(zip(examples.labels[rows].tolist(), predicted.tolist(), strict=True))
    return [[examples.names[true], examples.names[said], count] for (true, said), count in sorted(cells.items())]


def most_confused(cells: Sequence[Cell], most: int = 5) -> list[dict[str, Any]]:
    """Pairs of classes, by the share of their pictures taken for the other one."""
    sizes: Counter[str] = Counter()
    mixed: Counter[tuple[str, ...]] = Counter()
    for true, said, count in cells:
        sizes[true] += count
        if true != said:
            mixed[tuple(sorted((true, said)))] += count
    shares = {pair: count / sum(sizes[name] for name in pair) for pair, count in mixed.items()}
    return [{"classes": list(pair), "share": shares[pair]} for pair in sorted(shares, key=lambda p: -shares[p])[:most]]
