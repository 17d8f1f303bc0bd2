"""Fitted heads, as plain arrays: what training makes and a saved model holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from c2c_hf.core.examples import Features
from c2c_hf.core.vectors import knn, softmax, unit

_RANKING_DEPTH = 64  # A resource bound: neighbours that are fetched to rank the classes.
_INVERSE_TEMPERATURE = 20  # From cosines to logits. It moves the scores, and not the ranking.


def joined(features: Sequence[Features], *, aligned: bool = False) -> np.ndarray:
    """What a head reads: every backbone's vectors, side by side."""
    parts = [f.aligned if aligned and f.aligned is not None else f.vectors for f in features]
    return parts[0] if len(parts) == 1 else np.hstack(parts)


@dataclass(frozen=True)
class Layers:
    """Linear layers (weight [out, in], bias) with ReLU between them. One layer is an affine head."""

    layers: Sequence[tuple[np.ndarray, np.ndarray]]
    aligned: bool = False  # Reads `Features.aligned` (zero-shot on CLIP).

    def logits(self, features: Sequence[Features]) -> np.ndarray:
        x = joined(features, aligned=self.aligned)
        for index, (weight, bias) in enumerate(self.layers):
            x = (np.maximum(x, 0) if index else x) @ weight.T + bias
        return x


@dataclass(frozen=True)
class Neighbours:
    """The `k` stored pictures nearest by cosine vote, each with its weight."""

    vectors: np.ndarray  # Unit rows.
    labels: np.ndarray
    weights: np.ndarray
    classes: int
    k: int = 1

    def logits(self, features: Sequence[Features]) -> np.ndarray:
        # Classes that win no vote are still ranked, by their nearest picture, so that top-5 means something.
        cosines, found = knn(unit(joined(features)), self.vectors, max(self.k, _RANKING_DEPTH))
        queries = np.arange(len(found))[:, None]
        nearest = np.repeat(cosines[:, -1:] - 0.01, self.classes, axis=1)
        np.maximum.at(nearest, (queries, self.labels[found]), cosines)
        if self.k == 1:
            return _INVERSE_TEMPERATURE * nearest
        voters = found[:, : self.k]
        votes = 1e-3 * softmax(_INVERSE_TEMPERATURE * nearest)
        np.add.at(votes, (queries, self.labels[voters]), self.weights[voters])
        return np.log(votes)


Predictor = Layers | Neighbours


def to_arrays(head: Predictor) -> dict[str, np.ndarray]:
    """For safetensors, which stores an array's memory as it lies and so needs it contiguous."""
    if isinstance(head, Neighbours):
        arrays = {name: np.atleast_1d(value) for name, value in vars(head).items()}
    else:
        arrays = {"aligned": np.array([head.aligned])}
        for index, (weight, bias) in enumerate(head.layers):
            arrays |= {f"weight.{index}": weight, f"bias.{index}": bias}
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Predictor:
    if "vectors" in arrays:
        classes, k = int(arrays["classes"][0]), int(arrays["k"][0])
        return Neighbours(arrays["vectors"], arrays["labels"], arrays["weights"], classes, k)
    depth = sum(name.startswith("weight.") for name in arrays)
    layers = [(arrays[f"weight.{index}"], arrays[f"bias.{index}"]) for index in range(depth)]
    return Layers(layers, bool(arrays["aligned"][0]))
