"""Logistic regression on labels of which some are wrong, in numpy: the loss, and the optimiser."""

from collections import deque
from collections.abc import Callable

import numpy as np

from c2c_hf.core.vectors import softmax

_WRONG_LABELS = 0.05  # Tuned. The likelihood (1 - this) * p[label] + this / classes bounds a wrong label's pull.
_STEPS = 30  # A resource bound: iterations of L-BFGS.


def log_loss(logits: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The sum over the rows of share * -log(likelihood), and its gradient by the logits."""
    p, at_label = softmax(logits), (np.arange(len(labels)), labels)
    right = (1 - _WRONG_LABELS) * p[at_label]
    likelihood = right + _WRONG_LABELS / logits.shape[1]
    # The gradient is share * (p - one-hot label) * right / likelihood.
    p[at_label] -= 1
    p *= (shares * right / likelihood)[:, None]
    p[np.abs(p) < 1e-12] = 0  # Products of subnormal numbers are many times slower.
    return -float(shares @ np.log(likelihood, dtype=np.float64)), p


def residual_regression(
    x: np.ndarray, offsets: np.ndarray, labels: np.ndarray, shares: np.ndarray, classes: np.ndarray, penalty: float
) -> np.ndarray:
    """The weight W that minimises log_loss(offsets, with x @ W.T added for `classes`) + penalty * |W|^2 / 2.

    A row that the offsets already get right has almost no gradient, so W learns from the mistakes.
    """

    def objective(weight: np.ndarray) -> tuple[float, np.ndarray]:
        logits = offsets.copy()
        logits[:, classes] += x @ weight.T
        loss, by_logits = log_loss(logits, labels, shares)
        return loss + penalty * float(np.vdot(weight, weight)) / 2, by_logits[:, classes].T @ x + penalty * weight

    return minimise(objective, np.zeros((len(classes), x.shape[1]), np.float32))


def minimise(objective: Callable[[np.ndarray], tuple[float, np.ndarray]], at: np.ndarray) -> np.ndarray:
    """L-BFGS, by the two-loop recursion with backtracking. Importing SciPy's would take longer than a small fit."""
    loss, gradient = objective(at)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=8)
    # Each entry of the history is a step, the change of the gradient over it, and their dot product.
    scale = 1 / max(float(np.linalg.norm(gradient)), 1.0)
    for _ in range(_STEPS):
        direction, parts = -gradient, []
        for step, turn, curvature in reversed(history):
            parts.append(float(np.vdot(step, direction)) / curvature)
            direction = direction - parts[-1] * turn
        direction = scale * direction
        for (step, turn, curvature), part in zip(history, reversed(parts), strict=True):
            direction = direction + (part - float(np.vdot(turn, direction)) / curvature) * step

        for _ in range(10):
            new_loss, new_gradient = objective(at + direction)
            if new_loss < loss + 1e-4 * np.vdot(gradient, direction):
                break
            direction = direction / 3
        else:
            return at
        turn = new_gradient - gradient
        if (curvature := float(np.vdot(direction, turn))) > 1e-10:
            history.append((direction, turn, curvature))
            scale = curvature / float(np.vdot(turn, turn))
        at, gain, loss, gradient = at + direction, loss - new_loss, new_loss, new_gradient
        if gain < 1e-5 * loss:
            break
    return at
