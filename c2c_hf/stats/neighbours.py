"""Each row's nearest rows by cosine, with no matrix of all pairs."""

from collections.abc import Callable

import numpy as np

EXACT_UP_TO = 10_000
_BLOCK = 1024
_PROBES = 4

Read = Callable[[np.ndarray], np.ndarray]  # Row numbers to unit vectors.


def nearest(read: Read, count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and row numbers, nearest first. A row is not its own neighbour, and gaps have cosine -inf."""
    cosines, found = (_exact if count <= EXACT_UP_TO else _approximate)(read, count, min(k + 1, count))
    cosines[(found == np.arange(count)[:, None]) | (found < 0)] = -np.inf
    best = np.argsort(-cosines, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(cosines, best, axis=1), np.take_along_axis(found, best, axis=1)


def nearest_to(queries: np.ndarray, read: Read, count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, for unit vectors from outside the set. The search is exact, in one pass over the set."""
    import faiss

    heap = faiss.ResultHeap(len(queries), k, keep_max=True)
    for start in range(0, count, 16 * _BLOCK):
        block = read(np.arange(start, min(start + 16 * _BLOCK, count)))
        cosines, found = faiss.knn(queries, block, min(k, len(block)), faiss.METRIC_INNER_PRODUCT)
        heap.add_result(cosines, found + start)
    heap.finalize()
    return np.where(heap.I < 0, -np.inf, heap.D), heap.I


def _exact(read: Read, count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    x = read(np.arange(count))
    cosines, found = np.empty((count, k), np.float32), np.empty((count, k), np.int64)
    for start in range(0, count, _BLOCK):
        block = slice(start, start + _BLOCK)
        products = x[block] @ x.T
        found[block] = np.argpartition(products, -k, axis=1)[:, -k:]
        cosines[block] = np.take_along_axis(products, found[block], axis=1)
    return cosines, found


def _approximate(read: Read, count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """An inverted file of 8-bit vectors: a quarter of the features' size. benchmarks/scale.py measures its recall."""
    import faiss

    cells = int(2 * count**0.5)
    some = read(np.arange(0, count, max(1, count // (40 * cells))))
    index = faiss.index_factory(some.shape[1], f"IVF{cells},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid, index.nprobe = 5, 1, _PROBES
    index.train(some)
    blocks = np.array_split(np.arange(count), max(1, count // (16 * _BLOCK)))
    for block in blocks:
        index.add(read(block))
    cosines, found = zip(*(index.search(read(block), k) for block in blocks), strict=True)
    return np.vstack(cosines), np.vstack(found)


def groups(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each row, the lowest row that a chain of pairs links it to."""
    lowest = np.arange(count)
    while (lowest[pairs[:, 0]] != lowest[pairs[:, 1]]).any():
        ends = lowest[pairs]
        np.minimum.at(lowest, ends.max(axis=1), ends.min(axis=1))
        while (lowest[lowest] != lowest).any():
            lowest = lowest[lowest]
    return lowest
