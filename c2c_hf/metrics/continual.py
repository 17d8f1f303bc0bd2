"""Metrics of an accuracy matrix, whose cell [t][i] is the accuracy after step t on step i's test pictures (i <= t)."""

from collections.abc import Sequence

import numpy as np

Matrix = Sequence[Sequence[float]]


def incremental_accuracies(matrix: Matrix, sizes: Sequence[int] | None = None) -> list[float]:
    """After each step, the accuracy on all test pictures so far. `sizes` counts each step's; the default is equal."""
    rows = _triangle(matrix)
    if sizes is not None and len(sizes) != len(rows):
        raise ValueError(f"need a size for each of the {len(rows)} steps, not {len(sizes)}")
    return [float(np.average(row, weights=None if sizes is None else sizes[: len(row)])) for row in rows]


def average_incremental_accuracy(matrix: Matrix, sizes: Sequence[int] | None = None) -> float:
    """Rebuffi et al., 2017."""
    return float(np.mean(incremental_accuracies(matrix, sizes)))


def forgetting(matrix: Matrix) -> float:
    """Mean drop from each earlier step's best accuracy to its last (Chaudhry et al., 2018). 0 for one step."""
    *earlier, last = _triangle(matrix)
    drops = [max(row[i] for row in earlier[i:]) - last[i] for i in range(len(earlier))]
    return float(np.mean(drops)) if drops else 0.0


def backward_transfer(matrix: Matrix) -> float:
    """Mean change in each earlier step's accuracy since it was learned; negative is worse. 0 for one step."""
    *earlier, last = _triangle(matrix)
    changes = [last[i] - row[i] for i, row in enumerate(earlier)]
    return float(np.mean(changes)) if changes else 0.0


def _triangle(matrix: Matrix) -> list[Sequence[float]]:
    """Square matrices are taken too: cells above the diagonal are left out."""
    if not len(matrix) or any(len(row) <= t for t, row in enumerate(matrix)):
        raise ValueError("row t of an accuracy matrix needs a cell for each step up to t")
    return [row[: t + 1] for t, row in enumerate(matrix)]
