"""Arithmetic on rows of vectors."""

import numpy as np

MAD_TO_SIGMA = 1.48  # For a normal distribution, sigma is 1.48 median absolute deviations: 1 / 0.6745.


def unit(x: np.ndarray) -> np.ndarray:
    x = np.asarray(x, np.float32)
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


def softmax(logits: np.ndarray) -> np.ndarray:
    # The floor keeps exp clear of subnormal numbers, which slow every later product down.
    e = np.exp(np.maximum(logits - logits.max(axis=-1, keepdims=True), -50))
    return e / e.sum(axis=-1, keepdims=True)


def squares(x: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", x, x)


def squared_distances(x: np.ndarray, to: np.ndarray) -> np.ndarray:
    return squares(x)[:, None] - 2 * (x @ to.T) + squares(to)
