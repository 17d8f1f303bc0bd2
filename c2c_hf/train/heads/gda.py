"""The default head: Gaussian discriminant analysis with a text prior, as one affine layer. See docs/cleaning.md."""

from collections import deque
from collections.abc import Callable

import numpy as np

from c2c_hf.core.examples import Examples, FitSettings
from c2c_hf.core.predictors import Layers
from c2c_hf.core.vectors import softmax, squares
from c2c_hf.core.views import VIEWS
from c2c_hf.stats.gda import Gda, inverse_temperature
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer

_CREDIT = 40  # GDA's log-likelihoods grow with the width, as if all features were independent. This many are.
_BESIDE_TEXT = 4  # The most logits that GDA may put between two usual classes, where names have a say.
_VIEWED = 16  # Pictures for each view: enough for a mean.
_FOLDS, _HELD_OUT = 3, 150
_NEVER = -1e3


def fit_gda(examples: Examples, weights: np.ndarray, tuning: FitSettings, *, calibrate: bool = True) -> Layers:
    matrix = FeatureMatrix(examples)
    weights = weights[matrix.order].astype(np.float32)
    names, known = text_prior(matrix, weights > 0)
    ignored = _quality_directions(matrix, weights > 0)

    def train(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gda = Gda.fit(matrix, weights, ignored)
        weight, bias = correct(*_start(gda, names, known), matrix, weights, gda)
        return weight, bias - weight @ gda.centre

    # Scores are calibrated on pictures held out of a second fit; small projects need every fold for that.
    rank, logits = matrix.rank(weights > 0), []
    held: list[np.ndarray] = []
    for fold in range(_FOLDS if calibrate else 0):
        out = matrix.sample((weights > 0) & (rank > 0) & (rank % _FOLDS == fold), 3000, least=1)[:3000]
        if len(out) and sum(map(len, held)) < _HELD_OUT:
            weight, bias = train(np.where(np.isin(matrix.all, out), 0, weights))
            logits.append(matrix.read(out) @ weight.T + bias)
            held.append(out)
    calibration = _calibration(np.vstack(logits), matrix.labels[np.concatenate(held)]) if held else 1.0

    weight, bias = train(weights)
    weight, bias = calibration * weight * matrix.scale, calibration * bias
    return Layers([(weight[matrix.class_place], bias[matrix.class_place])])


def gda_weight(width: int) -> float:
    return min(_CREDIT / width, 1.0)


def text_prior(matrix: FeatureMatrix, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zero-shot weights on `matrix.read(...)`, and the classes that they hold for."""
    names = np.zeros((matrix.classes, len(matrix.scale)), np.float32)
    scorer, features = ZeroShotScorer.of(matrix), matrix.examples.features
    if scorer is None or features[scorer.backbone].aligned is not None:
        return names, np.zeros(matrix.classes, bool)
    start = sum(f.vectors.shape[1] for f in features[: scorer.backbone])
    length = np.linalg.norm(features[scorer.backbone].vectors[matrix.order[0]].astype(np.float32))
    names[:, start : start + scorer.named.shape[1]] = scorer.named / length
    return names / matrix.scale, scorer.known(kept)


def _quality_directions(matrix: FeatureMatrix, kept: np.ndarray) -> np.ndarray | None:
    """Where features move when a picture gets worse. The views add at most a tenth to the pictures embedded."""
    count = min(_VIEWED, int(kept.sum()) // (10 * len(VIEWS)))
    if count < 4:
        return None
    # The lowest keys, so that a project that grows finds most of them in its cache.
    chosen = np.flatnonzero(kept)[np.argsort(matrix.keys[kept], kind="stable")[:count]]
    return np.array([(matrix.view(name, chosen) - matrix.read(chosen)).mean(axis=0) for name in VIEWS])


def _start(gda: Gda, names: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    factor = gda_weight(names.shape[1])
    if known.any():  # Unrelated classes lie so far apart that any fixed factor would overrule the names.
        factor = min(factor, _BESIDE_TEXT / max(float(np.median(squares(gda.means))), 1e-9))
    head = factor * np.column_stack(gda.affine())  # The bias is the last column.
    if known.any():
        text = np.column_stack([names, names @ gda.centre])[known]
        head[known] += text
        # An unknown class borrows the names of the known ones that its pictures are taken for.
        head[~known] += softmax(gda.offsets[~known] @ head[known, :-1].T + head[known, -1]) @ text
    head[~known & (gda.counts == 0), -1] = _NEVER
    head -= head[known | (gda.counts > 0)].sum(axis=0) / len(head)  # Small logits survive half precision.
    return head[:, :-1], head[:, -1]


def _calibration(logits: np.ndarray, labels: np.ndarray) -> float:
    # Laplace's rule: ten hits out of ten do not make a head certain.
    return inverse_temperature(logits, (int((logits.argmax(axis=1) == labels).sum()) + 1) / (len(labels) + 2))


_PENALTY = 0.2
_WRONG_LABELS = 0.3  # Assumed, so that a label the head finds absurd pulls on nothing.
_OTHER_DIRECTIONS = 0.5  # How freely the head may move where no class means differ.
_BIAS = 0.3
_MARGIN = 25  # In logits, over the number of a class's pictures.
_ROWS = 30_000
_STEPS = 30


def correct(
    weight: np.ndarray, bias: np.ndarray, matrix: FeatureMatrix, weights: np.ndarray, gda: Gda
) -> tuple[np.ndarray, np.ndarray]:
    """The head reads `matrix.read(...) - gaussians.centre`."""
    chosen = matrix.sample(weights > 0, _ROWS, least=10)
    if not len(chosen):
        return weight, bias
    totals = np.bincount(matrix.labels[chosen], weights[chosen], matrix.classes)
    balance = totals[totals > 0].mean() / np.maximum(totals, 1e-9)
    blocks = [
        (matrix.read(b) - gda.centre, matrix.labels[b], (weights[b] * balance[matrix.labels[b]]).astype(np.float32))
        for b in matrix.blocks(chosen)
    ]
    basis = _basis(gda)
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
            likelihood = right + _WRONG_LABELS / matrix.classes
            loss -= float(shares @ np.log(likelihood, dtype=np.float64))
            p[at, labels] -= 1
            p *= (shares * right / likelihood)[:, None]
            p[np.abs(p) < 1e-12] = 0  # Subnormal products are many times slower.
            by_weight += p.T @ x
            by_bias += p.sum(axis=0)
        return loss, np.column_stack([by_weight @ basis, _BIAS * by_bias]) + _PENALTY * change

    return changed(minimise(objective, np.zeros((matrix.classes, len(basis) + 1), np.float32)))


def _basis(gda: Gda) -> np.ndarray:
    """Whitened directions, with those that GDA discriminates along at full length."""
    _, lengths, directions = np.linalg.svd(gda.means, full_matrices=False)
    span = directions[lengths > 1e-3 * lengths[0]]
    along = gda.whitener @ span.T @ span
    return (along + _OTHER_DIRECTIONS * (gda.whitener - along)) / len(along) ** 0.5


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
