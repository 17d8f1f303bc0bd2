"""The default head where some classes are catch-alls, whose pictures share neither a look nor a name.

The named classes get the usual head, fitted without the catch-alls. A catch-all's logit is then fitted against those
logits by logistic regression. It starts from the zero-shot answer, in which the blank prompt "a photo of a" stands for
anything else, so that things of which the catch-all has no picture are turned away too. It all stays one affine layer.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from c2c_hf.core.predictors import Layers
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer
from c2c_hf.train.heads.gda import gda_head
from c2c_hf.train.heads.logistic import log_loss, minimise

# These three were picked by trial on held-out web pictures of cat breeds. No script repeats that choice, but
# benchmarks/own_pictures.py measures the result on test pictures.
_PENALTY = 0.2  # The ridge penalty on the weights, for features with a spread of 1 within a class.
_BIAS_PENALTY = 1.0  # It keeps the answer strict where the catch-all has nothing that resembles a named class.
_COMMONER = 2.0  # A catch-all stands for many things, so it counts as this many classes.

_TINY = 6  # A class with fewer pictures counts for less than the others.
_FOLDS = 4
_ROWS = 3000  # A resource bound: rows of the named classes that are fitted on, and as many of the catch-alls.


@dataclass(frozen=True)
class CatchAllHead:
    matrix: FeatureMatrix
    weights: np.ndarray  # In the order of `matrix`.
    named: FeatureMatrix  # Of the named classes alone.
    named_weights: np.ndarray
    backbones: int | None = None  # It reads only so many of the first backbones.

    @classmethod
    def of(cls, matrix: FeatureMatrix, weights: np.ndarray) -> Self | None:
        """`weights` are in the caller's order. None unless there is a catch-all, and a named class with a picture."""
        examples = matrix.examples
        if not examples.catch_alls or not (named_weights := weights[~examples.in_catch_all]).any():
            return None
        named, weights = FeatureMatrix(examples.named()), weights.astype(np.float32)
        return cls(matrix, weights[matrix.order], named, named_weights[named.order].astype(np.float32))

    def layers(self, backbones: int | None = None) -> Layers:
        head = replace(self, backbones=backbones) if backbones else self
        (weight, bias), (on_features, offset) = head._named_layer, head._regression(head._sample)
        rows = np.zeros((self.matrix.classes, weight.shape[1] + 1), np.float32)
        is_named = np.array([name not in self.matrix.examples.catch_alls for name in self.matrix.examples.names])
        rows[is_named] = np.column_stack([weight, bias])
        rows[~is_named] = np.column_stack([on_features * head._scale, offset - on_features @ head._centre])
        return Layers([(np.ascontiguousarray(rows[:, :-1]), rows[:, -1].copy())])

    def held_out_odds(self) -> np.ndarray:
        """For each row in the caller's order, the log odds of a named class, from a regression that did not see it."""
        matrix, odds = self.matrix, np.zeros(len(self.matrix), np.float32)
        folds = matrix.rank(self.weights > 0) % _FOLDS
        for fold in range(_FOLDS):
            weight, bias = self._regression(self._sample[folds[self._sample] != fold])
            for block in matrix.blocks(np.flatnonzero(folds == fold)):
                x, named = self._read(block)
                odds[block] = named - np.logaddexp.reduce(x @ weight.T + bias, axis=1)
        return matrix.restore(odds)

    @cached_property
    def _sample(self) -> np.ndarray:
        matrix, kept = self.matrix, self.weights > 0
        named = matrix.sample(kept & (self._targets == 0), _ROWS, least=1)
        others = matrix.sample(kept & (self._targets > 0), 0, least=_ROWS // len(matrix.examples.catch_alls) + 1)
        return np.concatenate([named[:: len(named) // _ROWS + 1], others])

    @cached_property
    def _targets(self) -> np.ndarray:
        """For each row: 0 in a named class, and from 1 the number of its catch-all."""
        examples = self.matrix.examples
        is_catch_all = np.array([name in examples.catch_alls for name in examples.names])
        return (is_catch_all * is_catch_all.cumsum())[examples.labels[self.matrix.order]]

    @property
    def _scale(self) -> np.ndarray:
        return self.named.scale[: self.named.columns[: self.backbones][-1].stop]

    def _raw(self, rows: np.ndarray) -> np.ndarray:
        features = self.matrix.examples.features[: self.backbones]
        return np.hstack([each.vectors[self.matrix.order[rows]] for each in features], dtype=np.float32)

    @cached_property
    def _usual(self) -> np.ndarray:
        """The features of some kept pictures of the named classes."""
        return self._raw(self._sample[self._targets[self._sample] == 0])

    @cached_property
    def _centre(self) -> np.ndarray:
        return self._usual.mean(axis=0) * self._scale

    @cached_property
    def _named_layer(self) -> tuple[np.ndarray, np.ndarray]:
        """The usual head, shifted so that 0 lies halfway between its usual picture and one that no class describes."""
        named, weight, bias = self.named, np.zeros((1, len(self._scale)), np.float32), np.zeros(1, np.float32)
        if named.classes > 1:
            ((weight, bias),) = gda_head(named, self.named_weights, self.backbones).layers
            filled = np.unique(named.examples.labels[named.order[self.named_weights > 0]])
            weight, bias = weight - weight[filled].mean(axis=0), bias - bias[filled].mean()
        weight = weight + _gain_over_blank(named, self.named_weights > 0)[: len(self._scale)]
        return weight, bias - np.median(np.logaddexp.reduce(self._usual @ weight.T + bias, axis=1)) / 2

    def _read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the regression reads of these rows, and the logit of all named classes together."""
        x, (weight, bias) = self._raw(rows), self._named_layer
        return x * self._scale - self._centre, np.logaddexp.reduce(x @ weight.T + bias, axis=1)

    def _regression(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each catch-all's weight and bias."""
        (x, named), labels, targets = self._read(rows), self.matrix.labels[rows], self._targets[rows]
        x = np.column_stack([x, np.ones(len(x), np.float32)])
        shape = len(self.matrix.examples.catch_alls), x.shape[1]
        penalty = np.append(np.full(shape[1] - 1, _PENALTY), _BIAS_PENALTY)
        shares = self.weights[rows] / np.maximum(np.bincount(labels, self.weights[rows]), _TINY)[labels]
        shares *= np.where(targets > 0, _COMMONER, 1)
        shares *= len(rows) / max(shares.sum(), 1e-9)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weight = flat.reshape(shape)
            loss, by_logits = log_loss(np.column_stack([named, x @ weight.T.astype(np.float32)]), targets, shares)
            return loss + float((penalty * weight**2).sum() / 2), (by_logits[:, 1:].T @ x + penalty * weight).ravel()

        fitted = minimise(objective, np.zeros(shape).ravel()).reshape(shape).astype(np.float32)
        return fitted[:, :-1], fitted[:, -1]


def held_out_odds(matrix: FeatureMatrix, weights: np.ndarray) -> np.ndarray | None:
    head = CatchAllHead.of(matrix, weights)
    return head.held_out_odds() if head else None


def _gain_over_blank(named: FeatureMatrix, kept: np.ndarray) -> np.ndarray:
    """Weights that give the mean gain over the blank prompt of the known names, and of the others' suffixes."""
    weight, scorer, features = np.zeros(len(named.scale), np.float32), ZeroShotScorer.of(named), named.examples.features
    if scorer and features[scorer.backbone].aligned is None:  # Only then is a zero-shot logit affine in the features.
        prompts = np.where(scorer.known(kept, "kept")[:, None], scorer.named, scorer.kind)
        length = np.linalg.norm(features[scorer.backbone].vectors[named.order[0]].astype(np.float32))
        weight[named.columns[scorer.backbone]] = (prompts.mean(axis=0) - scorer.blank) / length
    return weight
