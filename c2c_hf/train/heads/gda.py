"""The default head: Gaussian discriminant analysis (GDA) with a text prior, as one affine layer.

    logits = inverse temperature * (factor * GDA log-likelihood + zero-shot logit of a known name + correction)

The first two terms are the prior. The correction is a logistic regression that is regularised toward the prior instead
of toward zero. A picture that the prior already gets right has no gradient, so classes that the names tell apart stay
as they were, also on pictures unlike the web's. See docs/cleaning.md.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from c2c_hf.core.examples import Examples, FitSettings
from c2c_hf.core.predictors import Layers
from c2c_hf.core.vectors import softmax, squares
from c2c_hf.core.views import VIEWS
from c2c_hf.stats.gda import Gda, inverse_temperature
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.summary import Statistics
from c2c_hf.stats.zero_shot import ZeroShotScorer

# The prior.
_EFFECTIVE_WIDTH = 40  # Tuned. GDA is overconfident in proportion to the width, so its factor is this over the width.
_BESIDE_TEXT = 4  # Tuned. With known names, the factor is lowered until two usual classes are so many logits apart.
_VIEWED = 16  # A resource bound: pictures that are embedded again for each view.
_NEVER = -1e3  # The bias of a class with neither pictures nor a known name.

# The correction.
_PENALTY = 0.2  # Tuned. The loss gains _PENALTY * |change|^2 / 2.
_WRONG_LABELS = 0.3  # Tuned. The likelihood (1 - this) * p[label] + this / classes bounds a wrong label's pull.
_OTHER_DIRECTIONS = 0.5  # Tuned. The scale of the change in directions in which no class means differ.
_BIAS = 0.3  # Tuned. The scale of the change in the bias.
_MARGIN = 25  # Tuned. A class of n pictures must win by _MARGIN * (1 / n - 1 / median n) logits.
_ROWS = 30_000  # A resource bound: rows that the correction is fitted on.
_LEAST_ROWS = 10  # Of each class, however many classes there are.
_UPDATE_SHARE = 0.3  # Of an unchanged class, in an update. Chosen on the made-up features of benchmarks/update.py.
_STEPS = 30  # A resource bound: iterations of L-BFGS.

# Held-out pictures.
_FOLDS = 3  # Calibration holds out a third of the pictures at a time, until it has `_CALIBRATED_ON` of them.
_CALIBRATED_ON = (150, 3000)  # Resource bounds. At the fewest, the accuracy has a standard error of 4 points or less.
_LEAD = 4.3  # Tuned. See `_without_names`.
_PRIOR_PICTURES = 6  # Tuned. See `_calibration`.


def fit_gda(examples: Examples, weights: np.ndarray, tuning: FitSettings) -> Layers:
    matrix = FeatureMatrix(examples)
    return gda_head(matrix, weights[matrix.order].astype(np.float32))


def gda_head(matrix: FeatureMatrix, weights: np.ndarray) -> Layers:
    names, known = text_prior(matrix, weights > 0)
    ignored = matrix.statistics.shared("ignored directions", lambda: _quality_directions(matrix, weights > 0))

    def train(weights: np.ndarray, name: str | None) -> tuple[np.ndarray, np.ndarray, float]:
        """The weight and bias, and the inverse temperature that they should have if no picture could be held out."""
        prior = _Prior.of(Gda.fit(matrix, weights, ignored, name), names, known, matrix.statistics.under(name))
        weight, bias = _corrected(prior, matrix, weights, name)
        # Zero-shot logits come calibrated, but less so in a field where the backbone knows only some of the names.
        modest = float(1 + known.mean()) / 2 if known.any() else _without_names(prior.gda, weight)
        return weight, bias - weight @ prior.gda.centre, modest

    def calibrate() -> float:
        """The multiple of the modest temperature at which the mean top score on held-out pictures is their accuracy."""
        kept, logits, (fewest, most) = weights > 0, [], _CALIBRATED_ON
        rank, has_others = matrix.rank(kept), kept & (np.bincount(matrix.labels, kept)[matrix.labels] > 1)
        held: list[np.ndarray] = []
        for fold in range(_FOLDS):
            out = matrix.sample(has_others & (rank % _FOLDS == fold), most, least=1)[:most]
            if len(out) and sum(map(len, held)) < fewest:
                weight, bias, modest = train(np.where(np.isin(matrix.all, out), 0, weights), None)
                logits.append(modest * (matrix.read(out) @ weight.T + bias))
                held.append(out)
        if not held:  # With one picture a class, only the names can be tested.
            held = [np.flatnonzero(kept & known.any())]
            logits = [matrix.read(held[0]) @ names.T]
        return _calibration(np.vstack(logits), matrix.labels[np.concatenate(held)])

    weight, bias, modest = train(weights, "kept")
    factor = float(matrix.statistics.shared("inverse temperature", lambda: modest * calibrate()))
    weight, bias = factor * weight * matrix.scale, factor * bias
    return Layers([(weight[matrix.class_place], bias[matrix.class_place])])


def _without_names(gda: Gda, weight: np.ndarray) -> float:
    """The factor at which a class's mean favours that class over the others by _LEAD + log(classes) logits.

    A new picture gets a larger part of that lead the further the classes are apart, so its score follows the accuracy.
    """
    classes = int((gda.counts > 0).sum())
    lead = float(np.vdot(weight, gda.offsets)) / max(classes - 1, 1)  # The mean over the classes. Biases cancel out.
    return float(_LEAD + np.log(classes)) / lead if lead > 1e-6 else 1.0


def _calibration(logits: np.ndarray, labels: np.ndarray) -> float:
    """The factor on `logits` at which the mean top score is the accuracy.

    The scores as they are count as `_PRIOR_PICTURES` more pictures, so that three hits out of three do not make a head
    certain, nor three misses make it clueless.
    """
    if not len(labels):
        return 1.0
    hits, expected = int((logits.argmax(axis=1) == labels).sum()), float(softmax(logits).max(axis=1).mean())
    return inverse_temperature(logits, (hits + _PRIOR_PICTURES * expected) / (len(labels) + _PRIOR_PICTURES))


def rows_for_update(sizes: np.ndarray) -> int:
    """How many kept rows of each unchanged class the correction needs. `sizes` counts each class's rows."""
    return max(min(int(_UPDATE_SHARE * sizes.mean()), _ROWS // len(sizes)), _LEAST_ROWS)


def gda_factor(width: int) -> float:
    return min(_EFFECTIVE_WIDTH / width, 1.0)


def text_prior(matrix: FeatureMatrix, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zero-shot weights on `matrix.read(...)`, and the classes whose names are known."""
    names = np.zeros((matrix.classes, len(matrix.scale)), np.float32)
    scorer, features = ZeroShotScorer.of(matrix), matrix.examples.features
    if scorer is None or features[scorer.backbone].aligned is not None:
        return names, np.zeros(matrix.classes, bool)
    start = sum(f.vectors.shape[1] for f in features[: scorer.backbone])
    # SigLIP's vectors all have one length, so dividing by the first's makes the cosine affine.
    length = np.linalg.norm(features[scorer.backbone].vectors[matrix.order[0]].astype(np.float32))
    names[:, start : start + scorer.named.shape[1]] = scorer.named / length
    return names / matrix.scale, scorer.known(kept, "kept")


def _quality_directions(matrix: FeatureMatrix, kept: np.ndarray) -> np.ndarray:
    """For each view, how features move when a picture gets worse. It adds at most a tenth to the pictures embedded."""
    count = min(_VIEWED, int(kept.sum()) // (10 * len(VIEWS)))
    if count < 4:
        return np.zeros((0, len(matrix.scale)), np.float32)
    # The lowest keys, so that a project that grows finds most of them in its cache.
    chosen = np.flatnonzero(kept)[np.argsort(matrix.keys[kept], kind="stable")[:count]]
    return np.array([(matrix.view(name, chosen) - matrix.read(chosen)).mean(axis=0) for name in VIEWS])


@dataclass(frozen=True)
class _Prior:
    """GDA plus the zero-shot logits, as an affine function of `matrix.read(...) - gda.centre`."""

    gda: Gda
    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, gda: Gda, names: np.ndarray, known: np.ndarray, statistics: Statistics) -> Self:
        """A class's correction fits its prior. So an update keeps the factor, and what unchanged classes borrowed."""
        factor = gda_factor(names.shape[1])
        if known.any():  # Unrelated classes lie so far apart that any fixed factor would overrule the names.
            factor = min(factor, _BESIDE_TEXT / max(float(np.median(squares(gda.means))), 1e-9))
        factor = float(statistics.shared("factor", lambda: factor))
        head = factor * np.column_stack(gda.affine())  # The bias is the last column.
        statistics.require_same("any name is known", bool(known.any()))
        if known.any():
            text = np.column_stack([names, names @ gda.centre])[known]
            head[known] += text
            # A class with an unknown name borrows the names of the known classes that its mean is taken for.
            borrowed, same = np.zeros_like(head), ~statistics.changed
            borrowed[~known] = softmax(gda.offsets[~known] @ head[known, :-1].T + head[known, -1]) @ text
            earlier = statistics.per_class("borrowed", lambda: borrowed[:, :-1])[same]
            borrowed[same] = np.column_stack([earlier, earlier @ gda.centre])
            head += borrowed
        head[~known & (gda.counts == 0), -1] = _NEVER
        # Taking the same from every logit changes no probability, and small logits survive half precision.
        head -= head[known | (gda.counts > 0)].sum(axis=0) / len(head)
        return cls(gda, head[:, :-1], head[:, -1])


def _corrected(
    prior: _Prior, matrix: FeatureMatrix, weights: np.ndarray, name: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The prior plus the correction. An update fits it for the changed classes, and keeps that of the others."""
    statistics, centre = matrix.statistics.under(name), prior.gda.centre
    chosen = matrix.sample(weights > 0, _ROWS, least=_LEAST_ROWS)
    if not len(chosen):
        return prior.weight, prior.bias
    sampled = np.bincount(matrix.labels[chosen], weights[chosen], matrix.classes)
    totals = statistics.per_class("totals", lambda: sampled)
    balance = totals[totals > 0].mean() / np.maximum(sampled, 1e-9)  # Every class gets the same total weight.
    # A few pictures are easily fitted, and without a margin the other classes would squeeze theirs to just those.
    margins = _MARGIN * np.maximum(1 / np.maximum(totals, 5) - 1 / np.median(totals[totals > 0]), 0)

    # The change has a row for each class, in coordinates that stay those of the last full fit.
    basis, origin = statistics.shared("basis", lambda: _basis(prior.gda)), statistics.shared("origin", lambda: centre)
    bias_at_origin = prior.bias + prior.weight @ (origin - centre)
    free, shape = statistics.changed, (matrix.classes, len(basis) + 1)
    changes = statistics.before("change") if statistics.earlier else np.zeros(shape, np.float32)
    # Two classes that share a move d between them pay 2 * |d / 2|^2. One that must move alone would pay twice that.
    penalty = _PENALTY if free.all() else _PENALTY / 2

    def head(change: np.ndarray, classes: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        return prior.weight[classes] + change[:, :-1] @ basis.T, bias_at_origin[classes] + _BIAS * change[:, -1]

    fixed, blocks = head(changes[~free], ~free), []
    for block in matrix.blocks(chosen):
        x, labels = matrix.read(block) - origin, matrix.labels[block]
        shares = (weights[block] * balance[labels]).astype(np.float32)
        blocks.append((x, labels, shares, _fixed_logits(x @ fixed[0].T + fixed[1], labels, ~free)))
    column = np.where(free, np.cumsum(free) - 1, free.sum())  # Of each label, among the free and the fixed logits.

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        weight, bias = head(change, free)
        loss, by_weight, by_bias = penalty * float(np.vdot(change, change)) / 2, 0 * weight, 0 * bias
        for x, labels, shares, fixed_logits in blocks:
            logits, own = np.hstack([x @ weight.T + bias, fixed_logits]), (np.arange(len(x)), column[labels])
            logits[own] -= margins[labels]
            p = softmax(logits)
            right = (1 - _WRONG_LABELS) * p[own]
            likelihood = right + _WRONG_LABELS / matrix.classes
            loss -= float(shares @ np.log(likelihood, dtype=np.float64))
            # The gradient by the logits is (p - one-hot label) * right / likelihood.
            p[own] -= 1
            p = p[:, : len(change)]
            p *= (shares * right / likelihood)[:, None]
            p[np.abs(p) < 1e-12] = 0  # Subnormal products are many times slower.
            by_weight += p.T @ x
            by_bias += p.sum(axis=0)
        return loss, np.column_stack([by_weight @ basis, _BIAS * by_bias]) + penalty * change

    if free.any():
        changes[free] = minimise(objective, changes[free])
    weight, bias = head(statistics.per_class("change", lambda: changes), slice(None))
    return weight, bias + weight @ (centre - origin)


def _fixed_logits(logits: np.ndarray, labels: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Two columns that stand for all `fixed` classes in a softmax: the label's logit, and the log-sum-exp of the rest.

    With them, a step of an update costs no more for a row among a thousand classes than among ten.
    """
    if not fixed.any():
        return logits
    rows, of_label = np.flatnonzero(fixed[labels]), np.full(len(labels), _NEVER, np.float32)
    own = rows, (np.cumsum(fixed) - 1)[labels[rows]]
    of_label[rows], logits[own] = logits[own], _NEVER
    return np.column_stack([of_label, logits.max(axis=1) - np.log(softmax(logits).max(axis=1))])


def _basis(gda: Gda) -> np.ndarray:
    """The coordinates of the change: whitened, and scaled down outside the span of the class means."""
    _, lengths, directions = np.linalg.svd(gda.means, full_matrices=False)
    span = directions[lengths > 1e-3 * lengths[0]]
    along = gda.whitener @ span.T @ span
    return (along + _OTHER_DIRECTIONS * (gda.whitener - along)) / len(along) ** 0.5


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
