"""Gaussian discriminant analysis (GDA): a mean for each class, one shared covariance, and equal priors."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from c2c_hf.core.vectors import softmax, squared_distances, squares
from c2c_hf.stats.matrix import FeatureMatrix

# Tuned. The covariance is (1 - s) * S + s * mean(diag S) * I, with s = width / (width + pictures) within these.
_SHRINKAGE = (0.6, 0.8)
_COVARIANCE_ROWS = 50_000  # A resource bound: the most rows from which the covariance is estimated.


def class_means(matrix: FeatureMatrix, weights: np.ndarray, name: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each class's weighted mean (zeros if it has no weight) and total weight. With a `name`, updates can use them."""
    statistics = matrix.statistics.under(name)
    counts = statistics.per_class(
        "counts", lambda: np.bincount(matrix.labels, weights, matrix.classes).astype(np.float32)
    )

    def means() -> np.ndarray:
        sums = np.zeros((matrix.classes, len(matrix.scale)), np.float32)
        for block in matrix.blocks(np.flatnonzero(weights * statistics.changed[matrix.labels])):
            present = np.unique(matrix.labels[block])
            membership = (matrix.labels[block] == present[:, None]) * weights[block].astype(np.float32)
            sums[present] += membership @ matrix.read(block)
        return sums / np.maximum(counts, 1e-9)[:, None]

    return statistics.per_class("means", means), counts


@dataclass(frozen=True)
class Gda:
    centre: np.ndarray  # The mean of the class means.
    whitener: np.ndarray  # `(x - centre) @ whitener` has the identity as its covariance within a class.
    offsets: np.ndarray  # Of the class means from `centre`.
    means: np.ndarray  # The offsets, whitened.
    counts: np.ndarray
    noise: float  # The mean squared distance of a whitened row from its class's mean.
    prior_strength: float  # In pictures: `noise` over the mean squared length of the true class means.
    degrees_of_freedom: float  # What the scatter matrix was divided by: pictures minus classes.
    shrinkage: float  # Of the covariance.

    @classmethod
    def fit(cls, matrix: FeatureMatrix, weights: np.ndarray, name: str | None = None) -> Self:
        """With a `name`, an update keeps the covariance and the means of unchanged classes."""
        means, counts = class_means(matrix, weights, name)
        covariance = cache(lambda: _covariance(matrix, weights, means))
        statistics = matrix.statistics.under(name)
        whitener = statistics.shared("whitener", lambda: covariance()[0])
        figures = statistics.shared("covariance figures", lambda: covariance()[1]).tolist()
        return cls.of(means, counts, whitener, *figures)

    @classmethod
    def of(
        cls,
        means: np.ndarray,
        counts: np.ndarray,
        whitener: np.ndarray,
        noise: float,
        degrees: float,
        shrinkage: float,
    ) -> Self:
        present = counts > 0
        classes = max(int(present.sum()), 1)
        centre = means.sum(axis=0) / classes
        offsets = (means - centre) * present[:, None]
        means = offsets @ whitener
        # A mean of n pictures has E|measured|^2 = |true|^2 + noise / n. At least a tenth is taken to be true.
        measured = squares(means[present]).sum()
        signal = max(measured - (noise / counts[present]).sum(), measured / 10, 1e-6) / classes
        return cls(centre, whitener, offsets, means, counts, noise, float(noise / signal), degrees, shrinkage)

    def mean_shrinkage(self, counts: np.ndarray) -> np.ndarray:
        """n / (n + prior_strength): the James-Stein factor on a mean of n pictures.

        Without it a mean of few pictures lies too far out, and its class is never chosen.
        """
        return counts / (counts + self.prior_strength + 1e-9)

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood z . m - |m|^2 / 2 of a whitened row z, as a weight and a bias on `x - centre`."""
        means = self.means * self.mean_shrinkage(self.counts)[:, None]
        return means @ self.whitener.T, -squares(means) / 2

    def leave_one_out(self, x: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's log-likelihoods, had it been left out of its class's mean and of the covariance."""
        return self.whitened_leave_one_out((x - self.centre) @ self.whitener, labels, weights, weights)

    def whitened_leave_one_out(
        self, z: np.ndarray, labels: np.ndarray, in_mean: np.ndarray, in_covariance: np.ndarray
    ) -> np.ndarray:
        """The same for whitened rows, given the weight that each had in its class's mean and in the covariance."""
        at = np.arange(len(z))
        means = self.means * self.mean_shrinkage(self.counts)[:, None]
        residual = z - self.means[labels]
        others = np.maximum(self.counts[labels] - in_mean, 1e-3)
        own = z - (self.means[labels] - residual * (in_mean / others)[:, None]) * self.mean_shrinkage(others)[:, None]

        if self.degrees_of_freedom > _COVARIANCE_ROWS:  # One row of so many hardly moves the covariance.
            logits = z @ means.T
            logits -= squares(means) / 2
            logits -= squares(z)[:, None] / 2
            logits[at, labels] = -squares(own) / 2
            return logits

        distances = squared_distances(z, means)
        along = (residual * z).sum(axis=1, keepdims=True) - residual @ means.T
        distances[at, labels], along[at, labels] = squares(own), (residual * own).sum(axis=1)
        # Without the row, the whitened covariance is I - a * outer(r, r) for its residual r. By Sherman-Morrison, the
        # squared distance of a difference d becomes |d|^2 + a * (r . d)^2 / (1 - a * |r|^2).
        a = (1 - self.shrinkage) * in_covariance * self.counts[labels] / others / self.degrees_of_freedom
        return -(distances + (a / np.maximum(1 - a * squares(residual), 1e-3))[:, None] * along**2) / 2


def within_class_covariance(
    matrix: FeatureMatrix, weights: np.ndarray, means: np.ndarray, columns: slice = slice(None)
) -> tuple[np.ndarray, float]:
    """Of these columns, and its degrees of freedom."""
    means = means[:, columns]
    scatter = np.zeros((means.shape[1],) * 2, np.float32)
    rows = np.flatnonzero(weights)
    some = rows[:: len(rows) // _COVARIANCE_ROWS + 1]
    for block in matrix.blocks(some):
        residual = matrix.read(block)[:, columns] - means[matrix.labels[block]]
        residual *= np.sqrt(weights[block, None], dtype=np.float32)
        scatter += residual.T @ residual
    if len(some) < len(rows):
        scatter *= weights.sum() / weights[some].sum()
    degrees = max(float(weights.sum()) - np.count_nonzero(np.bincount(matrix.labels[rows])), 1.0)
    return scatter / degrees, degrees


def mean_variance(variances: np.ndarray) -> float:
    """What a covariance is shrunk toward.

    The variances add up to about 1, as `FeatureMatrix` scales them. The floor is for classes of one picture.
    """
    return max(float(variances.sum()), 0.1) / len(variances)


def _covariance(matrix: FeatureMatrix, weights: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """The whitener of the shrunk covariance; and the noise, degrees of freedom and shrinkage of `Gda`."""
    within, degrees = within_class_covariance(matrix, weights, means)
    shrinkage = float(np.clip(len(within) / (len(within) + degrees), *_SHRINKAGE))
    covariance = (1 - shrinkage) * within.astype(np.float64)
    covariance[np.diag_indices(len(within))] += shrinkage * mean_variance(np.diag(within))
    whitener = _inverse_cholesky(covariance).T.astype(np.float32)
    return whitener, [float(((within @ whitener) * whitener).sum()), degrees, shrinkage]


def _inverse_cholesky(covariance: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor, by 2 x 2 blocks. numpy has no triangular solver, and `inv` is much slower."""
    if len(covariance) <= 64:
        return np.linalg.inv(np.linalg.cholesky(covariance))
    half = len(covariance) // 2
    top = _inverse_cholesky(covariance[:half, :half])
    side = covariance[half:, :half] @ top.T
    bottom = _inverse_cholesky(covariance[half:, half:] - side @ side.T)
    return np.block([[top, np.zeros(side.T.shape)], [-bottom @ side @ top, bottom]])


def left_out_accuracy(matrix: FeatureMatrix) -> float:
    """The share of the rows that a GDA of all the other rows gets right."""
    weights = np.ones(len(matrix), np.float32)
    gda, hits = Gda.fit(matrix, weights), 0
    for block in matrix.blocks(matrix.all):
        labels = matrix.labels[block]
        hits += int((gda.leave_one_out(matrix.read(block), labels, weights[block]).argmax(axis=1) == labels).sum())
    return hits / len(matrix)


def inverse_temperature(logits: np.ndarray, confidence: float) -> float:
    """The factor on `logits` at which the mean top probability is `confidence`. By bisection, from 1/16 to 16."""
    low, high = 1 / 16, 16.0
    for _ in range(12):
        middle = (low * high) ** 0.5
        too_sure = softmax(middle * logits).max(axis=1).mean() > confidence
        low, high = (low, middle) if too_sure else (middle, high)
    return (low * high) ** 0.5
