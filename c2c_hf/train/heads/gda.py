"""The default head: a mix of the class names and of Gaussian discriminant analyses (GDA), as one affine layer.

    logits = inverse temperature * (a[0] * zero-shot logit + a[1] * first GDA's log-likelihood + a[2] * second's + ...)

Each term is an expert. Every backbone has a GDA for each of a few shrinkages of its covariance. The weights a are those
that best predict each picture when it is left out (stacking; Wolpert, "Stacked Generalization"). Web pictures resemble
each other more than they resemble the user's, so a penalty leans the mix toward the names. See docs/cleaning.md.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from c2c_hf.core.examples import Examples, FitSettings
from c2c_hf.core.predictors import Layers
from c2c_hf.core.vectors import softmax, squares
from c2c_hf.core.views import VIEWS
from c2c_hf.stats.gda import Gda, class_means, inverse_temperature, mean_variance, within_class_covariance
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer

# The experts.
_SHRINKAGES = (0.2, 0.6, 0.95)  # Tuned. Subtle classes with right labels gain from the first, noisy ones from the last.
_IGNORED = 100  # Tuned. A direction d to ignore adds this many times outer(d, d) to the covariance.
_VIEWED = 16  # A resource bound: pictures that are embedded again for each view.
_NEVER = -1e3  # The bias of a class with neither pictures nor a known name.

# The mix.
_WRONG_LABELS = 0.05  # Tuned. The likelihood (1 - this) * p[label] + this / classes bounds a wrong label's pull.
_TOWARD_NAMES = 0.01  # Tuned. The penalty for each web picture that the names get right. See `_Experts.best_mix`.
_TEXT_BACKBONE = 6  # Tuned. Its GDAs pay this many times the penalty, because they err where the names do.
_BESIDE_NAMES = 1.0  # Tuned. With no evidence, the GDAs together spread the classes' logits by so much.
_LEAD = 4.3  # Tuned. With no evidence and no names, a class's mean leads the others by this plus log(classes) logits.
_PRIOR_PICTURES = 6  # Tuned. The evidence that the weights and scores without evidence are worth.
_CLEARLY_BETTER = 2.0  # In log-likelihood: the usual least difference that counts as evidence.
_MIX_ROWS = 3000  # A resource bound: rows that the mix is chosen on,
_MIX_CELLS = 1 << 20  # and those rows times the classes.
_STEPS = 30  # A resource bound: iterations of L-BFGS.

_UPDATE_ROWS = (10, 100)  # Resource bounds: the fewest and most rows of an unchanged class that an update reads.


def fit_gda(examples: Examples, weights: np.ndarray, tuning: FitSettings) -> Layers:
    matrix = FeatureMatrix(examples)
    return gda_head(matrix, weights[matrix.order].astype(np.float32))


def gda_head(matrix: FeatureMatrix, weights: np.ndarray, backbones: int | None = None) -> Layers:
    """With `backbones`, the head reads only so many of the first backbones."""
    experts, mix = _mixed(matrix, weights, backbones)
    weight, bias = experts.affine(mix)
    weight *= matrix.scale[: weight.shape[1]]
    return Layers([(weight[matrix.class_place], bias[matrix.class_place])])


def rows_for_update(sizes: np.ndarray) -> int:
    """How many kept rows of each unchanged class an update needs. `sizes` counts each class's rows."""
    return int(np.clip(_MIX_ROWS // len(sizes), *_UPDATE_ROWS))


def text_prior(matrix: FeatureMatrix, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zero-shot weights on `matrix.read(...)`, and the classes whose names are known."""
    names = np.zeros((matrix.classes, len(matrix.scale)), np.float32)
    scorer, features = ZeroShotScorer.of(matrix), matrix.examples.features
    if scorer is None or features[scorer.backbone].aligned is not None:
        return names, np.zeros(matrix.classes, bool)
    # SigLIP's vectors all have one length, so dividing by the first's makes the cosine affine.
    length = np.linalg.norm(features[scorer.backbone].vectors[matrix.order[0]].astype(np.float32))
    names[:, matrix.columns[scorer.backbone]] = scorer.named / length
    return names / matrix.scale, scorer.known(kept, "kept")


def _quality_directions(matrix: FeatureMatrix, kept: np.ndarray) -> np.ndarray:
    """For each view, how features move when a picture gets worse. It adds at most a tenth to the pictures embedded."""
    count = min(_VIEWED, int(kept.sum()) // (10 * len(VIEWS)))
    # The lowest keys, so that a project that grows finds most of them in its cache.
    chosen = matrix.with_pixels(np.flatnonzero(kept)[np.argsort(matrix.keys[kept], kind="stable")], count)
    if len(chosen) < 4:
        return np.zeros((0, len(matrix.scale)), np.float32)
    return np.array([(matrix.view(name, chosen) - matrix.read(chosen)).mean(axis=0) for name in VIEWS])


@dataclass(frozen=True)
class _Gdas:
    """One backbone's GDA for each shrinkage. They share the covariance's eigenvectors, so all cost about one."""

    columns: slice
    axes: np.ndarray  # The eigenvectors.
    scales: np.ndarray  # For each shrinkage, the factor on each axis that whitens it.
    members: Sequence[Gda]

    @classmethod
    def fit(cls, matrix: FeatureMatrix, weights: np.ndarray, own: "_Own", ignored: np.ndarray, columns: slice) -> Self:
        @cache
        def decomposed() -> tuple[np.ndarray, np.ndarray, float]:
            within, degrees = within_class_covariance(matrix, weights, class_means(matrix, weights, "kept")[0], columns)
            away = ignored[:, columns]
            values, axes = np.linalg.eigh(within + _IGNORED * (away.T @ away))
            return axes, np.array([values.clip(0), ((within @ axes) * axes).sum(axis=0)]), degrees

        statistics = matrix.statistics.under(f"columns from {columns.start}")
        axes = statistics.shared("axes", lambda: decomposed()[0])
        values, variances = statistics.shared("variances", lambda: decomposed()[1])
        degrees = float(statistics.shared("degrees of freedom", lambda: decomposed()[2]))
        scales = np.array([((1 - s) * values + s * mean_variance(variances)) ** -0.5 for s in _SHRINKAGES])
        means, counts = class_means(matrix, weights * own.boost, "own favoured" if own.any else "kept")
        members = [
            Gda.of(means[:, columns], counts, axes * scale, float(variances @ scale**2), degrees, shrinkage)
            for shrinkage, scale in zip(_SHRINKAGES, scales, strict=True)
        ]
        return cls(columns, axes, scales, members)


@dataclass(frozen=True)
class _Own:
    """How far the user's own pictures outweigh the web's in a class's mean.

    The web's mean is off by a gap that more web pictures do not close. If its square is `gap` times a picture's
    variance, n web pictures are worth n / (1 + n * gap) of the user's.
    """

    boost: np.ndarray  # For each row: 1 + n * gap if it is the user's own, else 1.
    any: bool

    @classmethod
    def of(cls, matrix: FeatureMatrix, weights: np.ndarray) -> Self:
        own = matrix.examples.labelled[matrix.order] & (weights > 0)
        totals = matrix.statistics.per_class("own", lambda: np.bincount(matrix.labels, own, matrix.classes))
        matrix.statistics.require_same("there are labelled pictures", bool(totals.any()))
        if not totals.any():
            return cls(np.ones(len(matrix), np.float32), False)

        (own_means, own_counts), (web_means, web_counts) = (
            class_means(matrix, rows, name) for rows, name in ((own * 1.0, "own"), (weights * ~own, "web"))
        )
        both = (own_counts > 0) & (web_counts > 0)

        def variance(rows: np.ndarray, means: np.ndarray) -> float:
            some = matrix.sample(rows, _MIX_ROWS)[:_MIX_ROWS]
            sizes = np.bincount(matrix.labels, rows)[matrix.labels[some]]
            return float(squares(matrix.read(some) - means[matrix.labels[some]]).sum() / max((1 - 1 / sizes).sum(), 1))

        def gap() -> float:
            """What the means differ by beyond chance, a shift and a contraction, less two standard errors.

            Corrections are hard pictures, which lie between the classes. That draws their means together, and says
            nothing against the web's.
            """
            if both.sum() < 2:
                return 0.0
            mine, webs = (means[both] - means[both].mean(axis=0) for means in (own_means, web_means))
            gaps = mine - webs * np.clip(np.vdot(mine, webs) / max(np.vdot(webs, webs), 1e-9), 0, 1)
            of_web = variance((weights > 0) & ~own, web_means)
            of_own = variance(own, own_means) if own_counts.max() > 1 else of_web
            chance = of_own / own_counts[both] + of_web / web_counts[both]
            excess = squares(gaps) * len(gaps) / (len(gaps) - 1) - chance
            return max(float(excess.mean() - 2 * excess.std(ddof=1) / len(gaps) ** 0.5), 0.0) / max(of_own, 0.1)

        boost = 1 + web_counts * float(matrix.statistics.shared("gap", gap))
        return cls(np.where(own, boost[matrix.labels], 1).astype(np.float32), True)


@dataclass(frozen=True)
class _Experts:
    """The names first, then each backbone's GDAs."""

    matrix: FeatureMatrix
    weights: np.ndarray
    own: _Own
    names: np.ndarray  # Zero-shot weights. Zeros if no name is known.
    known: np.ndarray
    backbones: Sequence[_Gdas]

    def with_names(self, names: np.ndarray, known: np.ndarray) -> Self:
        """A class whose name is not `known` borrows the names of the known classes that its mean is taken for."""
        if not known.any():
            return self
        names = names - names[known].mean(axis=0)  # This changes no probability, and keeps the logits small.
        means = class_means(self.matrix, self.weights, "kept")[0]
        names[~known] = softmax(means[~known] @ names[known].T) @ names[known]
        return replace(self, names=names[:, : self.names.shape[1]], known=known)

    @property
    def gdas(self) -> list[tuple[slice, Gda]]:
        return [(backbone.columns, gda) for backbone in self.backbones for gda in backbone.members]

    @property
    def never(self) -> np.ndarray:
        return np.where(self.known | (self.gdas[0][1].counts > 0), 0, _NEVER).astype(np.float32)

    @property
    def has_others(self) -> np.ndarray:
        """The rows that can be left out: those that are kept, and are not alone in their class."""
        kept, labels = self.weights > 0, self.matrix.labels
        return kept & (np.bincount(labels, kept)[labels] > 1)

    def left_out(self, rows: np.ndarray) -> np.ndarray:
        """Each expert's logits for these rows, each row being left out in turn."""
        x, labels, weights = self.matrix.read(rows), self.matrix.labels[rows], self.weights[rows]
        logits = [x[:, : self.names.shape[1]] @ self.names.T]
        for backbone in self.backbones:
            along_axes = (x[:, backbone.columns] - backbone.members[0].centre) @ backbone.axes
            for gda, scale in zip(backbone.members, backbone.scales, strict=True):
                each = gda.whitened_leave_one_out(along_axes * scale, labels, weights * self.own.boost[rows], weights)
                logits.append(each - each.mean(axis=1, keepdims=True))
        return np.array(logits, np.float32)

    def affine(self, mix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight and bias of this mix, on `matrix.read(...)`."""
        weight, bias = mix[0] * self.names, np.zeros(len(self.names), np.float32)
        for share, (columns, gda) in zip(mix[1:], self.gdas, strict=True):
            its_weight, its_bias = gda.affine()
            weight[:, columns] += share * its_weight
            bias += share * (its_bias - its_weight @ gda.centre)
        return weight, bias - bias.mean() + self.never

    def best_mix(self) -> tuple[float, np.ndarray]:
        """The least loss, and each expert's weight there after calibration.

        The loss is the left-out pictures' log loss, plus penalty * (weight - usual weight)^2 / 2 for each expert.
        """
        matrix = self.matrix
        most = min(_MIX_ROWS, _MIX_CELLS // matrix.classes)
        # With one picture a class, only the names can be tested.
        testable = self.has_others if self.has_others.any() else (self.weights > 0) & self.known.any()
        labelled = matrix.examples.labelled[matrix.order]
        rows = np.concatenate([matrix.sample(testable & part, most, least=1) for part in (labelled, ~labelled)])
        rows = rows[:: max(len(rows) // most, 1)]
        units, usual = self._units_and_usual_weights()
        if not len(rows):
            return 0.0, usual / units
        logits, labels = self.left_out(rows) / units[:, None, None], matrix.labels[rows]
        if not self.has_others.any():
            logits[1:] = 0

        shares = self.own.boost[rows] * self.weights[rows]
        shares /= np.maximum(np.bincount(labels, shares), _PRIOR_PICTURES)[labels]  # Classes count alike, unless tiny.
        shares = (shares * len(rows) / shares.sum()).astype(np.float32)
        reads_text = np.array([True, *(self.names[:, columns].any() for columns, _ in self.gdas)])
        named_rightly = self.known.any() & (logits[0].argmax(axis=1) == labels)
        leaning = _TOWARD_NAMES * shares[named_rightly & ~labelled[rows]].sum()
        penalty = _PRIOR_PICTURES / np.maximum(usual.sum(), 1) ** 2 + leaning * np.where(reads_text, _TEXT_BACKBONE, 1)
        at_label = np.arange(len(rows)), labels

        def objective(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
            mix = np.exp(log_weights.clip(-20, 10))  # So that no expert is turned upside down.
            p = softmax(np.tensordot(mix.astype(np.float32), logits, 1) + self.never)
            right = (1 - _WRONG_LABELS) * p[at_label]
            likelihood = right + _WRONG_LABELS / matrix.classes
            loss = penalty @ (mix - usual) ** 2 / 2 - shares @ np.log(likelihood, dtype=np.float64)
            # The gradient by the logits is (p - one-hot label) * right / likelihood.
            p[at_label] -= 1
            p *= (shares * right / likelihood)[:, None]
            return float(loss), mix * (np.tensordot(logits, p, 2) + penalty * (mix - usual))

        mix = np.exp(minimise(objective, np.log(usual))) if self.has_others.any() else usual
        calibration = _calibration(np.tensordot(mix, logits, 1) + self.never, labels)
        return objective(np.log(mix))[0], calibration * mix / units

    def _units_and_usual_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """What each expert's logits are divided by, and its weight in the absence of evidence.

        A GDA's unit is the standard deviation of the logits that it gives to a class's mean.
        """
        units, leads = [1.0], []
        for _, gda in self.gdas:
            present = np.flatnonzero(gda.counts > 0)
            means = (gda.means * gda.mean_shrinkage(gda.counts)[:, None])[present[:: len(present) // 256 + 1]]
            logits = (gda.means[present[:: len(present) // 256 + 1]] @ means.T - squares(means) / 2).astype(float)
            apart = len(means) > 1 and logits.std(axis=1).mean() > 1e-6
            units.append(logits.std(axis=1).mean() if apart else 1.0)
            leads.append((np.trace(logits) - logits.sum() / len(means)) / (len(means) - 1) / units[-1] if apart else 1)
        without_names = (_LEAD + np.log(len(self.known))) / max(np.mean(leads), 1.0)
        # Zero-shot logits come calibrated, but less so in a field where the backbone knows only some of the names.
        of_names, of_gdas = (1 + self.known.mean()) / 2, _BESIDE_NAMES if self.known.any() else without_names
        return np.array(units, np.float32), np.array([of_names, *[of_gdas / len(leads)] * len(leads)])


def _mixed(matrix: FeatureMatrix, weights: np.ndarray, backbones: int | None) -> tuple[_Experts, np.ndarray]:
    """The experts and their weights. An update keeps the weights while as many classes, and names, are known."""
    columns, own = matrix.columns[:backbones], _Own.of(matrix, weights)
    ignored = matrix.statistics.shared("ignored directions", lambda: _quality_directions(matrix, weights > 0))
    gdas = [_Gdas.fit(matrix, weights, own, ignored, each) for each in columns]
    names, known = text_prior(matrix, weights > 0)
    matrix.statistics.require_same("any name is known", bool(known.any()))
    nameless = _Experts(matrix, weights, own, 0 * names[:, : columns[-1].stop], np.zeros_like(known), gdas)
    choices = [nameless]
    if names[:, : columns[-1].stop].any():
        # On poor pictures even a real name can seem unknown, so a head that uses every name is tried too.
        choices = [nameless.with_names(names, used) for used in [known, *[np.ones_like(known)] * (not known.all())]]

    def choose() -> np.ndarray:
        losses, mixes = zip(*(experts.best_mix() for experts in choices), strict=True)
        choice = int(losses[-1] < losses[0] - _CLEARLY_BETTER)
        return np.array([choice, *mixes[choice]], np.float32)

    chosen = matrix.statistics.shared(
        f"mix of {len(columns)} for {matrix.classes} classes, {known.sum()} known", choose
    )
    return choices[int(chosen[0])], chosen[1:]


def _calibration(logits: np.ndarray, labels: np.ndarray) -> float:
    """The factor on `logits` at which the mean top score is the accuracy.

    The scores as they are count as `_PRIOR_PICTURES` more pictures, so that three hits out of three do not make a head
    certain, nor three misses make it clueless.
    """
    if not len(labels):
        return 1.0
    hits, expected = int((logits.argmax(axis=1) == labels).sum()), float(softmax(logits).max(axis=1).mean())
    return inverse_temperature(logits, (hits + _PRIOR_PICTURES * expected) / (len(labels) + _PRIOR_PICTURES))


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
