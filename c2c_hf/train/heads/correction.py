"""The smallest change to an affine head that makes it agree with the pictures.

Logistic regression, regularised toward the given head instead of toward zero. A picture that the head already gets
right has no gradient, so classes that it tells apart stay as they were, on pictures unlike the web's too.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from c2c_hf.core.vectors import softmax
from c2c_hf.stats.gaussian import Gaussians
from c2c_hf.stats.rows import Rows

_PENALTY = 0.2
_WRONG_LABELS = 0.3  # Assumed, so that a label the head finds absurd pulls on nothing.
_OTHER_DIRECTIONS = 0.5  # How freely the head may move where no class means differ.
_BIAS = 0.3
_MARGIN = 25  # In logits, over the number of a class's pictures.
_ROWS = 30_000
_STEPS = 30


def correct(
    weight: np.ndarray, bias: np.ndarray, rows: Rows, weights: np.ndarray, gaussians: Gaussians
) -> tuple[np.ndarray, np.ndarray]:
    """The head reads `rows.read(...) - gaussians.centre`."""
    chosen = rows.sample(weights > 0, _ROWS, least=10)
    if not len(chosen):
        return weight, bias
    totals = np.bincount(rows.labels[chosen], weights[chosen], rows.classes)
    balance = totals[totals > 0].mean() / np.maximum(totals, 1e-9)
    blocks = [
        (rows.read(b) - gaussians.centre, rows.labels[b], (weights[b] * balance[rows.labels[b]]).astype(np.float32))
        for b in rows.blocks(chosen)
    ]
    basis = _basis(gaussians)
    # A few pictures are easily fitted, and the many against them would then squeeze their class to just those.
    margins = _MARGIN * np.maximum(1 / np.maximum(totals, 5) - 1 / np.median(totals[totals > 0]), 0)

    def changed(change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return weight + change[:, :-1] @ basis.T, bias + _BIAS * change[:, -1]

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        new_weight, new_bias = changed(change)
        loss, by_weight, by_bias = _PENALTY * float(np.vdot(change, change)) / 2, 0 * weight, 0 * bias
        for x, labels, shares in blocks:
            logits, at = x @ new_weight.T + new_bias, np.arange(len(x))
            logits[at, labels] -= margins[labels]
            p = softmax(logits)
            right = (1 - _WRONG_LABELS) * p[at, labels]
            likelihood = right + _WRONG_LABELS / rows.classes
            loss -= float(shares @ np.log(likelihood, dtype=np.float64))
            p[at, labels] -= 1
            p *= (shares * right / likelihood)[:, None]
            p[np.abs(p) < 1e-12] = 0  # Subnormal products are many times slower.
            by_weight += p.T @ x
            by_bias += p.sum(axis=0)
        return loss, np.column_stack([by_weight @ basis, _BIAS * by_bias]) + _PENALTY * change

    return changed(minimise(objective, np.zeros((rows.classes, len(basis) + 1), np.float32)))


def _basis(gaussians: Gaussians) -> np.ndarray:
    """Whitened directions, with those that GDA discriminates along at full length."""
    _, lengths, directions = np.linalg.svd(gaussians.means, full_matrices=False)
    span = directions[lengths > 1e-3 * lengths[0]]
    along = gaussians.whitener @ span.T @ span
    return (along + _OTHER_DIRECTIONS * (gaussians.whitener - along)) / len(along) ** 0.5


def minimise(objective: Callable[[np.ndarray], tuple[float, np.ndarray]], at: np.ndarray) -> np.ndarray:
    """L-BFGS with backtracking. Importing SciPy's takes longer than a whole fit."""
    loss, gradient = objective(at)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=8)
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
