"""The default head: Gaussian discriminant analysis with a text prior. It is one affine layer.

GDA's logit is added to the zero-shot logit of each name that the backbone knows. `correction` then changes that
start only as far as the pictures demand. docs/cleaning.md has the reasons and the figures.
"""

import numpy as np

from c2c_hf.core.examples import Examples, FitSettings
from c2c_hf.core.predictors import Layers
from c2c_hf.core.vectors import softmax, squares
from c2c_hf.core.views import VIEWS
from c2c_hf.stats.gaussian import Gaussians, sharpness_for
from c2c_hf.stats.prompts import Reader
from c2c_hf.stats.rows import Rows
from c2c_hf.train.heads.correction import correct

_CREDIT = 40  # GDA's log-likelihoods grow with the width, as if all features were independent. This many are.
_BESIDE_TEXT = 4  # The most logits that GDA may put between two usual classes, where names have a say.
_VIEWED = 16  # Pictures for each view: enough for a mean.
_FOLDS, _HELD_OUT = 3, 150
_NEVER = -1e3


def fit_gda(examples: Examples, weights: np.ndarray, tuning: FitSettings, *, calibrate: bool = True) -> Layers:
    rows = Rows(examples)
    weights = weights[rows.order].astype(np.float32)
    names, known = text_prior(rows, weights > 0)
    ignored = _quality_directions(rows, weights > 0)

    def train(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gaussians = Gaussians.fit(rows, weights, ignored)
        weight, bias = correct(*_start(gaussians, names, known), rows, weights, gaussians)
        return weight, bias - weight @ gaussians.centre

    # Scores are calibrated on pictures held out of a second fit; small projects need every fold for that.
    rank, logits = rows.rank(weights > 0), []
    held: list[np.ndarray] = []
    for fold in range(_FOLDS if calibrate else 0):
        out = rows.sample((weights > 0) & (rank > 0) & (rank % _FOLDS == fold), 3000, least=1)[:3000]
        if len(out) and sum(map(len, held)) < _HELD_OUT:
            weight, bias = train(np.where(np.isin(rows.all, out), 0, weights))
            logits.append(rows.read(out) @ weight.T + bias)
            held.append(out)
    sharpness = _sharpness(np.vstack(logits), rows.labels[np.concatenate(held)]) if held else 1.0

    weight, bias = train(weights)
    weight, bias = sharpness * weight * rows.scale, sharpness * bias
    return Layers([(weight[rows.class_place], bias[rows.class_place])])


def gda_weight(width: int) -> float:
    return min(_CREDIT / width, 1.0)


def text_prior(rows: Rows, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zero-shot weights on `rows.read(...)`, and the classes that they hold for."""
    names = np.zeros((rows.classes, len(rows.scale)), np.float32)
    reader, features = Reader.of(rows), rows.examples.features
    if reader is None or features[reader.backbone].aligned is not None:
        return names, np.zeros(rows.classes, bool)
    start = sum(f.vectors.shape[1] for f in features[: reader.backbone])
    length = np.linalg.norm(features[reader.backbone].vectors[rows.order[0]].astype(np.float32))
    names[:, start : start + reader.named.shape[1]] = reader.named / length
    return names / rows.scale, reader.known(kept)


def _quality_directions(rows: Rows, kept: np.ndarray) -> np.ndarray | None:
    """Where features move when a picture gets worse. The views add at most a tenth to the pictures embedded."""
    count = min(_VIEWED, int(kept.sum()) // (10 * len(VIEWS)))
    if count < 4:
        return None
    # The lowest keys, so that a project that grows finds most of them in its cache.
    chosen = np.flatnonzero(kept)[np.argsort(rows.keys[kept], kind="stable")[:count]]
    return np.array([(rows.view(name, chosen) - rows.read(chosen)).mean(axis=0) for name in VIEWS])


def _start(gaussians: Gaussians, names: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    factor = gda_weight(names.shape[1])
    if known.any():  # Unrelated classes lie so far apart that any fixed factor would overrule the names.
        factor = min(factor, _BESIDE_TEXT / max(float(np.median(squares(gaussians.means))), 1e-9))
    head = factor * np.column_stack(gaussians.affine())  # The bias is the last column.
    if known.any():
        text = np.column_stack([names, names @ gaussians.centre])[known]
        head[known] += text
        # An unknown class borrows the names of the known ones that its pictures are taken for.
        head[~known] += softmax(gaussians.offsets[~known] @ head[known, :-1].T + head[known, -1]) @ text
    head[~known & (gaussians.counts == 0), -1] = _NEVER
    head -= head[known | (gaussians.counts > 0)].sum(axis=0) / len(head)  # Small logits survive half precision.
    return head[:, :-1], head[:, -1]


def _sharpness(logits: np.ndarray, labels: np.ndarray) -> float:
    # Laplace's rule: ten hits out of ten do not make a head certain.
    return sharpness_for(logits, (int((logits.argmax(axis=1) == labels).sum()) + 1) / (len(labels) + 2))
