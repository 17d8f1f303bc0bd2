"""The default head: a mix of the class names and of Gaussian discriminant analyses (GDA), as one affine layer.

    logits = inverse temperature * (a[0] * zero-shot logit + a[1] * first GDA's log-likelihood + a[2] * second's + ...)

Each term is an expert. Every backbone has a GDA for each of a few shrinkages of its covariance. The weights a are those
that best predict each picture when it is left out (stacking; Wolpert, "Stacked Generalization"). Web pictures resemble
each other more than they resemble the user's, so a penalty leans the mix toward the names. A logistic regression on
the mistakes that remain is then added to the mix. See docs/cleaning.md.
"""

import numpy as np

from c2c_hf.core.examples import Examples, FitSettings
from c2c_hf.core.predictors import Layers
from c2c_hf.core.vectors import softmax, squares
from c2c_hf.core.views import VIEWS
from c2c_hf.stats.gda import inverse_temperature
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.zero_shot import ZeroShotScorer
from c2c_hf.train.heads.experts import BackboneGdas, Experts, OwnBoost
from c2c_hf.train.heads.logistic import log_loss, minimise, residual_regression

_VIEWED = 16  # A resource bound: pictures that are embedded again for each view.

# The mix.
_TOWARD_NAMES = 0.01  # Tuned. The penalty for each web picture that the names get right. See `_best_mix`.
_TEXT_BACKBONE = 6  # Tuned. Its GDAs pay this many times the penalty, because they err where the names do.
_BESIDE_NAMES = 1.0  # Tuned. With no evidence, the GDAs together spread the classes' logits by so much.
_LEAD = 4.3  # Tuned. With no evidence and no names, a class's mean leads the others by this plus log(classes) logits.
_PRIOR_PICTURES = 6  # Tuned. The evidence that the weights and scores without evidence are worth.
_CLEARLY_BETTER = 2.0  # In log-likelihood: the usual least difference that counts as evidence.
_MIX_ROWS = 3000  # A resource bound: rows that the mix is chosen on,
_MIX_CELLS = 1 << 20  # and those rows times the classes.

# The correction.
_PENALTY = 0.15  # Tuned. On its squared weights, and divided by the squared accuracy: hard labels are often wrong ones.
_OTHER_DIRECTIONS = 0.5  # Tuned. How freely it may use directions in which the class means do not differ.
_CORRECTION_ROWS = 6000  # A resource bound, raised where there are over 600 classes.

_UPDATE_ROWS = (10, 100)  # Resource bounds: the fewest and most rows of an unchanged class that an update reads.


def fit_gda(examples: Examples, weights: np.ndarray, tuning: FitSettings) -> Layers:
    matrix = FeatureMatrix(examples)
    return gda_head(matrix, weights[matrix.order].astype(np.float32))


def gda_head(matrix: FeatureMatrix, weights: np.ndarray, backbones: int | None = None) -> Layers:
    """With `backbones`, the head reads only so many of the first backbones."""
    experts, mix = _mixed(matrix, weights, backbones)
    statistics = matrix.statistics.under(f"head of {len(experts.backbones)}")
    layer = np.column_stack(experts.affine(mix))
    earlier = statistics.before("correction") if statistics.earlier else np.zeros_like(layer)
    correction, calibration = _correction(experts, mix, earlier)
    layer += statistics.per_class("correction", lambda: correction)
    layer *= statistics.shared("calibration", lambda: calibration)
    weight, bias = layer[:, :-1] * matrix.scale[: layer.shape[1] - 1], layer[:, -1]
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


def _mixed(matrix: FeatureMatrix, weights: np.ndarray, backbones: int | None) -> tuple[Experts, np.ndarray]:
    """The experts and their weights. An update keeps the weights while as many classes, and names, are known."""
    columns, own = matrix.columns[:backbones], OwnBoost.of(matrix, weights)
    ignored = matrix.statistics.shared("ignored directions", lambda: _quality_directions(matrix, weights > 0))
    gdas = [BackboneGdas.fit(matrix, weights, own, ignored, each) for each in columns]
    names, known = text_prior(matrix, weights > 0)
    matrix.statistics.require_same("any name is known", bool(known.any()))
    nameless = Experts(matrix, weights, own, 0 * names[:, : columns[-1].stop], np.zeros_like(known), gdas)
    choices = [nameless]
    if names[:, : columns[-1].stop].any():
        # On poor pictures even a real name can seem unknown, so a head that uses every name is tried too.
        choices = [nameless.with_names(names, used) for used in [known, *[np.ones_like(known)] * (not known.all())]]

    def choose() -> np.ndarray:
        losses, mixes = zip(*(_best_mix(experts) for experts in choices), strict=True)
        choice = int(losses[-1] < losses[0] - _CLEARLY_BETTER)
        return np.array([choice, *mixes[choice]], np.float32)

    chosen = matrix.statistics.shared(
        f"mix of {len(columns)} for {matrix.classes} classes, {known.sum()} known", choose
    )
    return choices[int(chosen[0])], chosen[1:]


def _best_mix(experts: Experts) -> tuple[float, np.ndarray]:
    """The least loss, and each expert's weight there after calibration.

    The loss is the left-out pictures' log loss, plus penalty * (weight - usual weight)^2 / 2 for each expert.
    """
    matrix, labelled = experts.matrix, experts.matrix.examples.labelled[experts.matrix.order]
    # With one picture a class, only the names can be tested.
    testable = experts.has_others if experts.has_others.any() else (experts.weights > 0) & experts.known.any()
    rows, shares = _sample(experts, testable, min(_MIX_ROWS, _MIX_CELLS // matrix.classes))
    units, usual = _units_and_usual_weights(experts)
    if not len(rows):
        return 0.0, usual / units
    logits, labels = experts.left_out(rows) / units[:, None, None], matrix.labels[rows]
    if not experts.has_others.any():
        logits[1:] = 0

    reads_text = np.array([True, *(experts.names[:, columns].any() for columns, _ in experts.gdas)])
    named_rightly = experts.known.any() & (logits[0].argmax(axis=1) == labels)
    leaning = _TOWARD_NAMES * shares[named_rightly & ~labelled[rows]].sum()
    penalty = _PRIOR_PICTURES / np.maximum(usual.sum(), 1) ** 2 + leaning * np.where(reads_text, _TEXT_BACKBONE, 1)

    def objective(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        mix = np.exp(log_weights.clip(-20, 10))  # So that no expert is turned upside down.
        loss, by_logits = log_loss(np.tensordot(mix.astype(np.float32), logits, 1) + experts.never, labels, shares)
        by_mix = np.tensordot(logits, by_logits, 2) + penalty * (mix - usual)
        return loss + float(penalty @ (mix - usual) ** 2 / 2), mix * by_mix

    def calibration(mix: np.ndarray) -> float:
        return _calibration(np.tensordot(mix, logits, 1) + experts.never, labels)

    # From a start that is far too sure, the search overshoots to weights near zero, where it finds no slope.
    mix = np.exp(minimise(objective, np.log(calibration(usual) * usual))) if experts.has_others.any() else usual
    return objective(np.log(mix))[0], calibration(mix) * mix / units


def _correction(experts: Experts, mix: np.ndarray, earlier: np.ndarray) -> tuple[np.ndarray, float]:
    """What to add to this mix's weight and, in the last column, to its bias. Also the factor that calibrates the sum.

    Classes are not Gaussian, and a discriminative fit repairs some of what that costs. It starts from the logits of
    left-out pictures, since the mix makes too few mistakes on the pictures that it was fitted to. To be quick, an
    update fits only its new classes, and the others keep their `earlier` rows.
    """
    matrix, width = experts.matrix, experts.names.shape[1]
    rows, shares = _sample(experts, experts.has_others, max(_CORRECTION_ROWS, 10 * matrix.classes))
    labels = matrix.labels[rows]
    # A class without rows would learn only that it never occurs.
    new = np.intersect1d(labels, np.flatnonzero(matrix.statistics.was < 0))
    if not len(new):
        return earlier, 1.0
    x = np.column_stack([matrix.read(rows)[:, :width], np.ones(len(rows), np.float32)])
    mixed = np.vstack([np.tensordot(mix, experts.left_out(block), 1) for block in matrix.blocks(rows)]) + experts.never
    offsets = (mixed + x @ earlier.T).astype(np.float32)

    # Each backbone may be corrected as far as the mix trusts it, beside the other backbones and the names.
    trust = mix * _units_and_usual_weights(experts)[0] * [experts.known.any(), *[True] * len(experts.gdas)]
    of_backbones = trust[1:].reshape(len(experts.backbones), -1).sum(axis=1) / trust.sum()
    bases = [float(share) * _basis(each) for share, each in zip(of_backbones, experts.backbones, strict=True)]
    for each, basis in zip(experts.backbones, bases, strict=True):
        x[:, each.columns] = (x[:, each.columns] - each.members[0].centre) @ basis

    accuracy = max(float((offsets.argmax(axis=1) == labels).mean()), 0.01)
    weight = residual_regression(x, offsets, labels, shares, new, _PENALTY / accuracy**2)
    offsets[:, new] += x @ weight.T
    for each, basis in zip(experts.backbones, bases, strict=True):
        weight[:, each.columns] = weight[:, each.columns] @ basis.T
        weight[:, -1] -= weight[:, each.columns] @ each.members[0].centre
    correction = earlier.copy()
    correction[new] = weight
    # The regression has seen these labels, so its hits prove nothing. The scores stay as high as the mix's.
    return correction, inverse_temperature(offsets, float(softmax(mixed).max(axis=1).mean()))


def _sample(experts: Experts, allowed: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Some of the allowed rows, the user's own among them, and each one's share of a loss: 1 on average."""
    matrix, labelled = experts.matrix, experts.matrix.examples.labelled[experts.matrix.order]
    rows = np.concatenate([matrix.sample(allowed & part, most, least=1) for part in (labelled, ~labelled)])
    rows = rows[:: max(len(rows) // most, 1)]
    labels, shares = matrix.labels[rows], experts.own.boost[rows] * experts.weights[rows]
    shares /= np.maximum(np.bincount(labels, shares), _PRIOR_PICTURES)[labels]  # Classes count alike, unless tiny.
    return rows, (shares * len(rows) / max(shares.sum(), 1e-9)).astype(np.float32)


def _units_and_usual_weights(experts: Experts) -> tuple[np.ndarray, np.ndarray]:
    """What each expert's logits are divided by, and its weight in the absence of evidence.

    A GDA's unit is the standard deviation of the logits that it gives to a class's mean.
    """
    units, leads = [1.0], []
    for _, gda in experts.gdas:
        present = np.flatnonzero(gda.counts > 0)
        means = (gda.means * gda.mean_shrinkage(gda.counts)[:, None])[present[:: len(present) // 256 + 1]]
        logits = (gda.means[present[:: len(present) // 256 + 1]] @ means.T - squares(means) / 2).astype(float)
        apart = len(means) > 1 and logits.std(axis=1).mean() > 1e-6
        units.append(logits.std(axis=1).mean() if apart else 1.0)
        leads.append((np.trace(logits) - logits.sum() / len(means)) / (len(means) - 1) / units[-1] if apart else 1)
    without_names = (_LEAD + np.log(len(experts.known))) / max(np.mean(leads), 1.0)
    # Zero-shot logits come calibrated, but less so in a field where the backbone knows only some of the names.
    of_names, of_gdas = (1 + experts.known.mean()) / 2, _BESIDE_NAMES if experts.known.any() else without_names
    return np.array(units, np.float32), np.array([of_names, *[of_gdas / len(leads)] * len(leads)])


def _basis(backbone: BackboneGdas) -> np.ndarray:
    """Whitened directions for a correction. Those in which the class means differ are the longest."""
    gda = backbone.members[len(backbone.members) // 2]
    _, lengths, directions = np.linalg.svd(gda.means, full_matrices=False)
    span = directions[lengths > 1e-3 * lengths[0]]
    along = gda.whitener @ span.T @ span
    return (along + _OTHER_DIRECTIONS * (gda.whitener - along)) / len(along) ** 0.5


def _calibration(logits: np.ndarray, labels: np.ndarray) -> float:
    """The factor on `logits` at which the mean top score is the accuracy.

    The scores as they are count as `_PRIOR_PICTURES` more pictures, so that three hits out of three do not make a head
    certain, nor three misses make it clueless.
    """
    if not len(labels):
        return 1.0
    hits, expected = int((logits.argmax(axis=1) == labels).sum()), float(softmax(logits).max(axis=1).mean())
    return inverse_temperature(logits, (hits + _PRIOR_PICTURES * expected) / (len(labels) + _PRIOR_PICTURES))
