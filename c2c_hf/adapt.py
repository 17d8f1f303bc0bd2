"""Test-time adaptation: the user's unlabelled pictures reweigh the web's and refine the head.

It is self-training, anchored to the old head. That head's logits are kept whole. Added to them is a GDA of the user's
pictures, which the head labels and whose class means are pulled toward the web's. A folder that is small, or shows few
of the classes, is refused: the head would learn the folder's style as the look of those classes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from c2c_hf.core import advice
from c2c_hf.core.examples import Examples, Features
from c2c_hf.core.messages import C2CError, listed
from c2c_hf.core.predictors import Layers, joined
from c2c_hf.core.vectors import softmax, squared_distances, squares, unit
from c2c_hf.fit import Fit
from c2c_hf.stats.gda import Gda, inverse_temperature
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.train.heads.gda import text_prior

# When it refuses. These and the next five were chosen on web pictures held out by cluster and by style.
_PER_CLASS, _AT_LEAST = 5, 20  # Unlabelled pictures needed.
_COVERED = 0.4  # The least share of the classes that the head must see in them.
_COMMONEST = 0.7  # The largest share of the pictures that one class may have.

_ROUNDS = 4  # Of labelling the pictures and estimating the means.
_ANCHOR = 3  # A class's web pictures together count as this many of the user's.
_SPARED_BY_NAMES = 0.8  # The share of the refinement that is left out if all names are known.
_EFFECTIVE_WIDTH = 40  # GDA is overconfident in proportion to the width, so its factor is this over the width.
_CLASS_BIAS = 3.0  # In logits: how far a domain shift as large as a class's spread is expected to bias a class.


def adapt_fit(result: Fit, examples: Examples, unlabelled: Sequence[Features]) -> Fit:
    head = result.head
    if result.tuned is not None or not isinstance(head, Layers) or len(head.layers) > 1 or head.aligned:
        raise C2CError(
            f"adapt refines the heads gda, linear and ncm, and cannot refine {result.tuning.head}; {advice.USUAL_HEAD}."
        )
    logits = head.logits(unlabelled)
    if refusal := _refusal(logits, examples):
        return replace(result, warnings=[*result.warnings, f"The model was not adapted: {refusal}"])

    matrix = FeatureMatrix(examples)
    x = matrix.join([joined(unlabelled)])
    weights = _reweighed(matrix, result.verdicts.weights[matrix.order], x)
    # Zero-shot logits hold up on unusual pictures, so the more names are known, the less a head needs adapting.
    named = text_prior(matrix, weights > 0)[1].mean() if result.tuning.head in ("gda", "zero-shot") else 0.0
    added = _refinement(Gda.fit(matrix, weights), x, logits[:, np.argsort(matrix.class_place)], float(named))
    ((weight, bias),) = head.layers
    weight, bias = weight + (added[0] * matrix.scale)[matrix.class_place], bias + added[1][matrix.class_place]

    # Self-training would make the head surer without making it more right, so its mean top score is restored.
    after = Layers([(weight, bias)]).logits(unlabelled)
    calibration = inverse_temperature(after, float(softmax(logits).max(axis=1).mean()))
    changed = int((after.argmax(axis=1) != logits.argmax(axis=1)).sum())
    stock_head = result.stock_head
    if stock_head:
        first = replace(examples, features=examples.features[:1])
        alone = adapt_fit(replace(result, head=stock_head, stock_head=None), first, unlabelled[:1]).head
        stock_head = cast(Layers, alone)
    return replace(
        result,
        stock_head=stock_head,
        head=Layers([((calibration * weight).astype(np.float32), (calibration * bias).astype(np.float32))]),
        summary=None,  # An update would lose the adaptation.
        verdicts=replace(result.verdicts, weights=matrix.restore(weights)),
        warnings=[*result.warnings, f"Adapted to {len(x)} unlabelled pictures; {changed} now get another label."],
    )


def _refusal(logits: np.ndarray, examples: Examples) -> str:
    if examples.catch_alls:  # GDA gives it one mean, far from its pictures that resemble a named class.
        return f"the catch-all {listed(sorted(examples.catch_alls))} would lose pictures to the named classes."
    count, classes = logits.shape
    if count < (needed := max(_AT_LEAST, _PER_CLASS * classes)):
        return f"{classes} classes need at least {needed} unlabelled pictures, and there are {count}."
    shares = np.bincount(logits.argmax(axis=1)) / count
    shown = 1 / float(shares @ shares)  # The effective number of classes: the inverse Simpson index.
    if shown - 1 < _COVERED * (classes - 1) or shares.max() > _COMMONEST:
        return f"it sees mostly {shown:.0f} of its {classes} classes in these pictures. Add pictures of the others."
    return ""


def _reweighed(matrix: FeatureMatrix, weights: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Within a class, from all its weight for the web picture most like the user's to half for the least like."""
    target = unit(target[:: max(1, len(target) // 2048)])
    likeness = np.concatenate(
        [(unit(matrix.read(block)) @ target.T).max(axis=1) for block in matrix.blocks(matrix.all)]
    )
    weights = weights.astype(np.float32)
    for label in range(matrix.classes):
        members = matrix.of_class(label)
        members = members[(weights[members] > 0) & ~matrix.trusted[members]]
        weights[members[np.argsort(-likeness[members], kind="stable")]] *= np.linspace(1, 0.5, len(members))
    return weights


def _refinement(web: Gda, x: np.ndarray, logits: np.ndarray, named: float) -> tuple[np.ndarray, np.ndarray]:
    """The weight and bias to add to a head that gives `logits` for `x`."""
    z, factor = (x - web.centre) @ web.whitener, min(_EFFECTIVE_WIDTH / x.shape[1], 1.0)
    factor *= 1 - _SPARED_BY_NAMES * named
    shift = (x - web.centre - softmax(logits) @ web.offsets).mean(axis=0)
    strength = _CLASS_BIAS * (1 - named) * min(float(shift @ shift), 1.0)

    added, offset = np.zeros_like(logits), np.zeros(logits.shape[1])
    for _ in range(_ROUNDS):
        # Pictures unlike the web's crowd into a few classes. An offset on each logit spreads them. It solves
        # offset = -strength * log(classes * mean probability), so it stays small where the domain shift is small.
        for _ in range(20):
            crowding = np.log(softmax(logits + added + offset).mean(axis=0) * len(offset))
            offset -= (strength * crowding + offset) / (1 + strength) / 2
        p = softmax(logits + added + offset)
        counts = p.sum(axis=0) + _ANCHOR
        means = (p.T @ z + _ANCHOR * (web.means + (z - p @ web.means).mean(axis=0))) / counts[:, None]
        # Each picture is left out of the means, or it would only confirm its own label.
        added = -factor / 2 * (squared_distances(z, means) * (counts / (counts - p)) ** 2 - web.noise / (counts - p))

    weight = factor * means @ web.whitener.T
    return weight, offset - factor / 2 * (squares(means) - web.noise / counts) - weight @ web.centre
