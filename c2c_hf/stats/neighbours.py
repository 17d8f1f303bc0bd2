"""Each row's nearest rows by cosine, with no matrix of all pairs."""

from collections.abc import Callable

import numpy as np

from c2c_hf.core.vectors import knn, knn_by_numpy, largest, unit

EXACT_UP_TO = 10_000
_BLOCK = 16_384
_PROBES = 4  # Cells in which a row looks for its neighbours.
_ROWS_FOR_A_CENTRE, _KMEANS_ROUNDS = 20, 4

Read = Callable[[np.ndarray], np.ndarray]  # Row numbers to unit vectors.
Neighbours = tuple[np.ndarray, np.ndarray]  # Cosines, and row numbers.


def nearest(read: Read, count: int, k: int) -> Neighbours:
    """Nearest first. A row is not its own neighbour, and gaps have cosine -inf."""
    cosines, found = (_exact if count <= EXACT_UP_TO else _approximate)(read, count, min(k + 1, count))
    cosines[found == np.arange(count)[:, None]] = -np.inf
    return largest(cosines, found, k)


def nearest_to(queries: np.ndarray, read: Read, count: int, k: int) -> Neighbours:
    """As `nearest`, for unit vectors from outside the set. The search is exact, in one pass over the set."""
    best = _no_neighbours(len(queries), k)
    for rows in _blocks(count):
        cosines, found = knn(queries, read(rows), k)
        best = largest(np.hstack([best[0], cosines]), np.hstack([best[1], rows[found]]), k)
    return best


def _exact(read: Read, count: int, k: int) -> Neighbours:
    x = read(np.arange(count))
    return knn_by_numpy(x, x, k)  # Importing FAISS would take longer than a small search.


def _approximate(read: Read, count: int, k: int) -> Neighbours:
    """An inverted file: rows are filed under the nearest of 2 * sqrt(count) centres, which k-means finds.

    benchmarks/scale.py measures its recall.
    """
    centres = _kmeans(read, count, int(2 * count**0.5))
    x, cells = np.empty((count, centres.shape[1]), np.float32), np.empty((count, _PROBES), np.int32)
    for rows in _blocks(count):
        x[rows] = block = read(rows)
        cells[rows] = knn(block, centres, _PROBES)[1]
    best = _no_neighbours(count, k)
    for members, probes in zip(_by_cell(cells[:, 0], len(centres)), _by_cell(cells.ravel(), len(centres)), strict=True):
        if len(members):
            asking = probes // _PROBES
            cosines, found = knn(x[asking], x[members], k)
            both = np.hstack([best[0][asking], cosines]), np.hstack([best[1][asking], members[found]])
            best[0][asking], best[1][asking] = largest(*both, k)
    return best


def _kmeans(read: Read, count: int, cells: int) -> np.ndarray:
    some = read(np.arange(0, count, max(1, count // (_ROWS_FOR_A_CENTRE * cells))))
    centres = some[:: len(some) // cells][:cells]
    for _ in range(_KMEANS_ROUNDS):
        members = _by_cell(knn(some, centres, 1)[1][:, 0], cells)
        centres = unit(np.array([some[rows].sum(axis=0) for rows in members]))
    return centres


def _by_cell(cell: np.ndarray, cells: int) -> list[np.ndarray]:
    """For each cell, the places at which it stands in `cell`."""
    return np.split(np.argsort(cell, kind="stable"), np.cumsum(np.bincount(cell, minlength=cells))[:-1])


def _no_neighbours(count: int, k: int) -> Neighbours:
    return np.full((count, k), -np.inf, np.float32), np.full((count, k), -1)


def _blocks(count: int) -> list[np.ndarray]:
    return [np.arange(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK)]


def groups(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each row, the lowest row that a chain of pairs links it to."""
    lowest = np.arange(count)
    while (lowest[pairs[:, 0]] != lowest[pairs[:, 1]]).any():
        ends = lowest[pairs]
        np.minimum.at(lowest, ends.max(axis=1), ends.min(axis=1))
        while (lowest[lowest] != lowest).any():
            lowest = lowest[lowest]
    return lowest


def equal_pairs(values: np.ndarray) -> np.ndarray:
    """Each index whose value stands earlier too, paired with the first index that has that value."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    later = np.flatnonzero(first[inverse] != np.arange(len(values)))
    return np.column_stack([later, first[inverse[later]]])
