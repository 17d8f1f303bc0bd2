"""The experts that the default head mixes: the class names, and a few GDAs on each backbone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from c2c_hf.core.vectors import softmax, squares
from c2c_hf.stats.gda import Gda, class_means, mean_variance, within_class_covariance
from c2c_hf.stats.matrix import FeatureMatrix

_SHRINKAGES = (0.2, 0.6, 0.95)  # Tuned. Subtle classes with right labels gain from the first, noisy ones from the last.
_IGNORED = 100  # Tuned. A direction d to ignore adds this many times outer(d, d) to the covariance.
_NEVER = -1e3  # The bias of a class with neither pictures nor a known name.
_VARIANCE_ROWS = 3000  # A resource bound: rows from which a picture's variance is estimated.


@dataclass(frozen=True)
class BackboneGdas:
    """One backbone's GDA for each shrinkage. They share the covariance's eigenvectors, so all cost about one."""

    columns: slice
    axes: np.ndarray  # The eigenvectors.
    scales: np.ndarray  # For each shrinkage, the factor on each axis that whitens it.
    members: Sequence[Gda]

    @classmethod
    def fit(
        cls, matrix: FeatureMatrix, weights: np.ndarray, own: "OwnBoost", ignored: np.ndarray, columns: slice
    ) -> Self:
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
class OwnBoost:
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
            some = matrix.sample(rows, _VARIANCE_ROWS)[:_VARIANCE_ROWS]
            sizes = np.bincount(matrix.labels, rows)[matrix.labels[some]]
            return float(squares(matrix.read(some) - means[matrix.labels[some]]).sum() / max((1 - 1 / sizes).sum(), 1))

        def gap() -> float:
            """What the means differ by beyond chance, a shift and a contraction, less three standard errors.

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
            return max(float(excess.mean() - 3 * excess.std(ddof=1) / len(gaps) ** 0.5), 0.0) / max(of_own, 0.1)

        boost = 1 + web_counts * float(matrix.statistics.shared("gap", gap))
        return cls(np.where(own, boost[matrix.labels], 1).astype(np.float32), True)


@dataclass(frozen=True)
class Experts:
    """The names first, then each backbone's GDAs."""

    matrix: FeatureMatrix
    weights: np.ndarray
    own: OwnBoost
    names: np.ndarray  # Zero-shot weights. Zeros if no name is known.
    known: np.ndarray
    backbones: Sequence[BackboneGdas]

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
