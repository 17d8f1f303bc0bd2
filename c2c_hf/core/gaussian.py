"""Gaussian discriminant analysis."""

import numpy as np


def unit(x: np.ndarray) -> np.ndarray:
    x = np.asarray(x, np.float32)
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


def softmax(logits: np.ndarray) -> np.ndarray:
    e = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def discriminant(x: np.ndarray, labels: np.ndarray, weights: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    member = (labels == np.arange(classes)[:, None]) * weights
    means = member @ x / np.maximum(member.sum(1), 1e-9)[:, None]
    rest = x - means[labels]
    covariance = (rest.T * weights) @ rest / max(weights.sum(), 1e-9)
    covariance = (covariance + np.eye(x.shape[1]) * max(np.trace(covariance) / x.shape[1], 1e-9)) / 2
    weight = np.linalg.solve(covariance, means.T).T
    return weight.astype(np.float32), (-(weight * means).sum(1) / 2).astype(np.float32)
