"""Gaussian discriminant analysis (GDA): a mean for each class, one shared covariance, equal priors."""

from dataclasses import dataclass

import numpy as np

from c2c_hf.core.vectors import softmax, squared_distances, squares
from c2c_hf.stats.matrix import FeatureMatrix

_SHRINKAGE = (0.6, 0.8)  # Of the covariance toward a scaled identity: least with many pictures, most with few.
_IGNORED = 100  # How much a direction to ignore is inflated in the covariance.


def class_means(matrix: FeatureMatrix, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's weighted mean (zeros if it has no weight) and total weight."""
    sums = np.zeros((matrix.classes, len(matrix.scale)), np.float32)
    for block in matrix.blocks(np.flatnonzero(weights)):
        present = np.unique(matrix.labels[block])
        sums[present] += ((matrix.labels[block] == present[:, None]) * weights[block].astype(np.float32)) @ matrix.read(
            block
        )
    counts = np.bincount(matrix.labels, weights, matrix.classes).astype(np.float32)
    return sums / np.maximum(counts, 1e-9)[:, None], counts


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor. numpy has no triangular solver, and by halves is several times faster."""
    if len(covariance) <= 64:
        return np.linalg.inv(np.linalg.cholesky(covariance))
    half = len(covariance) // 2
    top = _inverse_root(covariance[:half, :half])
    side = covariance[half:, :half] @ top.T
    bottom = _inverse_root(covariance[half:, half:] - side @ side.T)
    return np.block([[top, np.zeros(side.T.shape)], [-bottom @ side @ top, bottom]])


@dataclass(frozen=True)
class Gda:
    centre: np.ndarray
    whitener: np.ndarray  # `(x - centre) @ whitener` has the identity as its covariance within a class.
    offsets: np.ndarray  # Of the class means from `centre`.
    means: np.ndarray  # The offsets, whitened.
    counts: np.ndarray
    noise: float  # The mean squared distance of a whitened row from its class's mean.
    prior_strength: float  # A mean of this many pictures is half noise.
    degrees_of_freedom: float  # What the scatter was divided by.
    shrinkage: float

    @classmethod
    def fit(cls, matrix: FeatureMatrix, weights: np.ndarray, ignored: np.ndarray | None = None) -> "Gda":
        """`ignored` holds directions, a row each, in which pictures move without changing class."""
        means, counts = class_means(matrix, weights)
        width, present = means.shape[1], counts > 0
        scatter = np.zeros((width, width), np.float32)
        for block in matrix.blocks(np.flatnonzero(weights)):
            rest = (matrix.read(block) - means[matrix.labels[block]]) * np.sqrt(weights[block, None], dtype=np.float32)
            scatter += rest.T @ rest
        degrees_of_freedom = max(float(counts.sum() - present.sum()), 1.0)
        within, shrinkage = (
            scatter / degrees_of_freedom,
            float(np.clip(width / (width + degrees_of_freedom), *_SHRINKAGE)),
        )

        # `FeatureMatrix` scales the spread to about 1; the floor is for classes of one picture, which show none.
        covariance = (1 - shrinkage) * within.astype(np.float64)
        covariance[np.diag_indices(width)] += shrinkage * max(np.trace(within), 0.1) / width
        if ignored is not None:
            covariance += _IGNORED * (ignored.T @ ignored)
        whitener = _inverse_root(covariance).T.astype(np.float32)

        centre = means.sum(axis=0) / max(int(present.sum()), 1)
        offsets = (means - centre) * present[:, None]
        means = offsets @ whitener
        noise = float(((within @ whitener) * whitener).sum())
        seen = squares(means[present]).sum()
        signal = max(seen - (noise / counts[present]).sum(), seen / 10, 1e-6) / max(int(present.sum()), 1)
        return cls(
            centre, whitener, offsets, means, counts, noise, float(noise / signal), degrees_of_freedom, shrinkage
        )

    def mean_shrinkage(self, counts: np.ndarray) -> np.ndarray:
        """James-Stein shrinkage. A mean of few pictures lies too far out, and its class would never be chosen."""
        return counts / (counts + self.prior_strength + 1e-9)

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """Log-likelihoods up to a constant, as a weight and a bias on `x - centre`."""
        means = self.means * self.mean_shrinkage(self.counts)[:, None]
        return means @ self.whitener.T, -squares(means) / 2

    def leave_one_out(self, x: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's log-likelihoods, had it been left out of its class's mean and of the scatter."""
        z, at = (x - self.centre) @ self.whitener, np.arange(len(x))
        means = self.means * self.mean_shrinkage(self.counts)[:, None]
        rest = z - self.means[labels]
        others = np.maximum(self.counts[labels] - weights, 1e-3)
        own = z - (self.means[labels] - rest * (weights / others)[:, None]) * self.mean_shrinkage(others)[:, None]

        distances, along = squared_distances(z, means), (rest * z).sum(axis=1, keepdims=True) - rest @ means.T
        distances[at, labels], along[at, labels] = squares(own), (rest * own).sum(axis=1)
        # Sherman-Morrison: without the row, the whitened covariance is I - share * outer(rest, rest).
        share = (1 - self.shrinkage) * weights * self.counts[labels] / others / self.degrees_of_freedom
        return -(distances + (share / np.maximum(1 - share * squares(rest), 1e-3))[:, None] * along**2) / 2


def inverse_temperature(logits: np.ndarray, confidence: float, weights: np.ndarray | None = None) -> float:
    """The factor on `logits` at which the top score is `confidence` on average."""
    low, high = 1 / 16, 16.0
    for _ in range(12):
        middle = (low * high) ** 0.5
        too_sure = np.average(softmax(middle * logits).max(axis=1), weights=weights) > confidence
        low, high = (low, middle) if too_sure else (middle, high)
    return (low * high) ** 0.5
