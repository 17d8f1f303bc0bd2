"""Arithmetic on rows of vectors."""

import sys

import numpy as np

MAD_TO_SIGMA = 1.48  # For a normal distribution, sigma is 1.48 median absolute deviations: 1 / 0.6745.
# FAISS and torch each bring an OpenMP runtime, and on macOS and Windows two of those in one process abort it.
USES_FAISS = sys.platform == "linux"
_PRODUCTS_AT_ONCE = 1 << 22


def unit(x: np.ndarray) -> np.ndarray:
    x = np.asarray(x, np.float32)
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


def softmax(logits: np.ndarray) -> np.ndarray:
    # The floor keeps exp clear of subnormal numbers, which slow every later product down.
    e = logits - logits.max(axis=-1, keepdims=True)
    np.exp(np.maximum(e, -50, out=e), out=e)
    e /= e.sum(axis=-1, keepdims=True)
    return e


def squares(x: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", x, x)


def knn(queries: np.ndarray, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the `k` largest inner products with `rows` and their row numbers, largest first."""
    k = min(k, len(rows))
    if USES_FAISS:
        import faiss

        return faiss.knn(queries, rows, k, faiss.METRIC_INNER_PRODUCT)
    return knn_by_numpy(queries, rows, k)


def knn_by_numpy(queries: np.ndarray, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    products, found = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), np.int64)
    size = max(64, _PRODUCTS_AT_ONCE // len(rows))
    for start in range(0, len(queries), size):
        block = slice(start, start + size)
        every = queries[block] @ rows.T
        found[block] = np.argpartition(every, -k, axis=1)[:, -k:]
        products[block] = np.take_along_axis(every, found[block], axis=1)
    return largest(products, found, k)


def largest(values: np.ndarray, found: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `k` largest `values` of each row, largest first, and what `found` holds in their places."""
    best = np.argsort(-values, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(values, best, axis=1), np.take_along_axis(found, best, axis=1)


def squared_distances(x: np.ndarray, to: np.ndarray) -> np.ndarray:
    return squares(x)[:, None] - 2 * (x @ to.T) + squares(to)
