"""Scores that mean something."""

import numpy as np

from c2c_hf.core.gaussian import softmax


def sharpness_for(logits: np.ndarray, confidence: float, weights: np.ndarray | None = None) -> float:
    """The factor on `logits` at which the top score is `confidence` on average."""
    low, high = 1 / 16, 16.0
    for _ in range(12):
        middle = (low * high) ** 0.5
        too_sure = np.average(softmax(middle * logits).max(axis=1), weights=weights) > confidence
        low, high = (low, middle) if too_sure else (middle, high)
    return (low * high) ** 0.5
