"""How well a model does without a test set: the whole fit is run again without some pictures, and tested on them.

The fit is a black box here. The care goes into which pictures are a fair test. See docs/estimate.md.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from c2c_hf.clean.auto import clean_auto
from c2c_hf.clean.verdicts import shows_something_else
from c2c_hf.core.examples import Examples, FitSettings, Verdicts
from c2c_hf.core.messages import C2CError, Progress, silent
from c2c_hf.core.pictures import UnreadablePicture
from c2c_hf.core.predictors import Layers
from c2c_hf.core.vectors import softmax
from c2c_hf.fit import Fit
from c2c_hf.metrics import Cell
from c2c_hf.report.estimate import ClassEstimate, Estimate, HeldOut, ZeroShot
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.steer.count import expected_gain
from c2c_hf.train.heads.closed_form import fit_zero_shot

_FOLDS = 5
_ROWS = 12_000  # A resource bound: the rows of all folds together. A larger project runs fewer folds, or on a sample.
_LEAST_SAMPLED = 100  # Rows of each class in that sample, however many classes there are.
_FEWEST = 20  # Held-out pictures for a figure. With fewer, its margin can pass 20 points.
_FEWEST_OF_A_CLASS = 10
_Z = 1.96  # Margins are half the width of a 95% interval.

_NOISE_SAMPLE = 3000  # A resource bound: rows from which the rate of wrong labels is estimated.
_NOISE_RATES = np.linspace(0, 0.5, 101)
_SHARPER = 2 ** np.linspace(0, 5, 21)  # The grid of multiples of the inverse temperature that fits with no noise.

_TOO_FEW = HeldOut(why_none=f"it takes at least {_FEWEST} pictures to test on")


class Folds(NamedTuple):
    rows: np.ndarray  # Of the examples that `sample` was taken from.
    sample: Examples
    fold: np.ndarray  # For each row of the sample, as is `tested`. See `split`.
    tested: np.ndarray


def estimate(examples: Examples, result: Fit, refit: Callable[[Examples], Fit], progress: Progress = silent) -> HeldOut:
    """`result` is the fit of all `examples`, and `refit` fits some of them in the same way."""
    if result.tuned is not None:
        return HeldOut(why_none="it would take a second fine-tuning")
    _, sample, fold, tested = sample_in_folds(examples, result.verdicts if result.tuning.clean == "auto" else None)

    # A head that is trained in a loop is too slow for more than one fold.
    folds = 1 if result.history else int(np.clip(_ROWS // len(fold), 1, _FOLDS))
    if (tested & (fold < folds)).sum() < _FEWEST:
        return _TOO_FEW
    held, logits = [], []
    for number in range(folds):
        progress("estimate", number, folds)
        if len(out := np.flatnonzero(tested & (fold == number))):
            try:
                fitted = refit(sample.take(np.flatnonzero(fold != number)))
            except UnreadablePicture:
                raise
            except C2CError:
                return HeldOut(why_none="no model could be fitted with a fifth of the pictures held out")
            held.append(out)
            logits.append(fitted.logits(sample.take(out).features))
    progress("estimate", folds, folds)

    test = sample.take(np.concatenate(held))
    sizes = np.bincount(examples.labels, result.verdicts.weights > 0, len(examples.names))
    return _scored(test, np.vstack(logits), result, sizes, trained_on=float((fold != 0).sum() / len(examples.labels)))


def sample_in_folds(examples: Examples, verdicts: Verdicts | None = None) -> Folds:
    """All the examples, or a sample if they are many.

    `verdicts` are those of the cleaner auto. Another keeps junk, or drops it together with the model's mistakes.
    """
    matrix = FeatureMatrix(examples)
    rows = matrix.order[matrix.sample(np.ones(len(matrix), bool), _ROWS, least=_LEAST_SAMPLED)]
    sample = examples.take(rows)
    if verdicts:
        copy_groups, junk = _copies_and_junk(verdicts, rows)
    else:
        copy_groups, junk = _copies_and_junk(clean_auto(sample, FitSettings()), np.arange(len(rows)))
        junk &= ~sample.in_catch_all
    return Folds(rows, replace(sample, copy_groups=copy_groups), *split(sample.labels, copy_groups, junk))


def _copies_and_junk(verdicts: Verdicts, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For these rows, a number that each shares with its copies, and whether any of those shows something else."""
    assert verdicts.copy_of is not None
    return verdicts.copy_of[rows], np.isin(verdicts.copy_of[rows], verdicts.copy_of[shows_something_else(verdicts)])


def split(labels: np.ndarray, copy_groups: np.ndarray, junk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's fold, and whether it is tested on. The rows of a class must be together, in a random order.

    A picture's copies share its fold, and one of them is tested. A picture that several classes have has no one right
    answer, and a class's only picture is all that it can be learned from. Those are in no fold, and always trained on.
    """
    _, first, group = np.unique(copy_groups, return_index=True, return_inverse=True)
    shared = np.bincount(group, labels != labels[first][group]) > 0
    fold, tested = np.full(len(labels), _FOLDS), np.zeros(len(labels), bool)
    distinct = np.sort(first[~shared])
    fair, unfair = distinct[~junk[distinct]], distinct[junk[distinct]]
    fair = fair[np.bincount(labels[fair])[labels[fair]] > 1]
    # Dealt out in turn, so that each fold has the same share of every class, and of its junk.
    fold[fair], fold[unfair] = np.arange(len(fair)) % _FOLDS, np.arange(len(unfair)) % _FOLDS
    tested[fair] = True
    return fold[first][group], tested


def wrong_label_chances(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """For each held-out picture, the probability that its label is wrong; and the variance of the number of those.

    With p = softmax(t * logits), label y of M classes has the likelihood (1 - u) * p[y] + u * (1 - p[y]) / (M - 1).
    The inverse temperature t and the rate u of wrong labels are those that make the labels likeliest. A model's own
    mistakes thin out as it grows surer, and wrong labels do not, which is what tells the two apart.
    """
    others, some = logits.shape[1] - 1, slice(None, None, -(-len(labels) // _NOISE_SAMPLE))

    def of_label(factor: float, rows: slice) -> np.ndarray:
        return softmax(factor * logits[rows])[np.arange(len(labels[rows])), labels[rows]].astype(float)

    plain, u = _likeliest_factor(logits[some], labels[some]), _NOISE_RATES[:, None]
    by_factor = (of_label(plain * multiple, some) for multiple in _SHARPER)
    likelihoods = np.array([np.log((1 - u) * p + u * (1 - p) / others).sum(axis=1) for p in by_factor])
    multiple, rate = np.unravel_index(likelihoods.argmax(), likelihoods.shape)
    significant = 2 * (likelihoods.max() - likelihoods[0, 0]) >= _Z**2  # By a likelihood-ratio test.
    # A model that seems right always, and the labels wrong half the time, is more likely just a weak model.
    if not significant or rate == len(_NOISE_RATES) - 1:
        return np.zeros(len(labels)), 0
    p, rate = of_label(plain * _SHARPER[multiple], slice(None)), _NOISE_RATES[rate]
    wrongly = rate * (1 - p) / others
    # Of the variance of u, the part u * (1 - u) / n would be there even if every wrong label were known.
    variance = float(np.cov(_NOISE_RATES, aweights=softmax(likelihoods.max(axis=0)), ddof=0))
    doubt = max(variance - rate * (1 - rate) / len(labels[some]), 0) * len(labels) ** 2
    return wrongly / (wrongly + (1 - rate) * p), doubt


def _likeliest_factor(logits: np.ndarray, labels: np.ndarray) -> float:
    """The t at which the mean logit that softmax(t * logits) expects is that of the labels. By bisection."""
    low, high, of_labels = 2.0**-10, 2.0**10, logits[np.arange(len(labels)), labels].sum()
    for _ in range(16):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if (softmax(middle * logits) * logits).sum() > of_labels else (middle, high)
    return low


def _scored(test: Examples, logits: np.ndarray, result: Fit, sizes: np.ndarray, trained_on: float) -> HeldOut:
    """`sizes` counts each class's kept pictures."""
    labels, said, by_name = test.labels, logits.argmax(axis=1), None
    if any(features.text for features in test.features) and not test.catch_alls:  # No name describes a catch-all.
        by_name = fit_zero_shot(test, np.ones(len(labels)), result.tuning).logits(test.features).argmax(axis=1)
    # The votes of neighbours say too little of how sure an answer is to tell a wrong label from a mistake.
    chances, doubt = wrong_label_chances(logits, labels) if isinstance(result.head, Layers) else (0 * labels, 0)
    # Only a picture that zero-shot misses too is left out, so that the comparison favours neither.
    chances = chances * ((said != labels) & (by_name != labels) & ~test.trusted)
    counted = np.argsort(-chances, kind="stable")[round(chances.sum()) :]
    labels, said = labels[counted], said[counted]
    hits, classes = said == labels, len(test.names)

    pictures, right = np.bincount(labels, minlength=classes), np.bincount(labels, hits, classes)
    gains = expected_gain(labels, said, sizes)

    def of_class(label: int) -> ClassEstimate:
        count, enough = int(pictures[label]), pictures[label] >= _FEWEST_OF_A_CLASS
        return ClassEstimate(
            pictures=count,
            accuracy=float(right[label] / count) if enough else None,
            margin=_margin(right[label], count) if enough else None,
            gain_from_more=float(gains[label]) if enough else None,
        )

    cells = Counter(zip(labels.tolist(), said.tolist(), strict=True))
    whole = Estimate(
        accuracy=float(hits.mean()),
        margin=_margin(hits.sum(), len(hits), doubt),
        pictures=len(hits),
        wrong_labels=len(logits) - len(hits),
        trained_on=trained_on,
        zero_shot=None if by_name is None else _compared(hits, by_name[counted] == labels, doubt),
        gain_from_more=float(gains[pictures > 0].mean()),
        per_class={name: of_class(label) for label, name in enumerate(test.names)},
        outdated=[],
    )
    confusion = sorted(Cell(test.names[a], test.names[b], count) for (a, b), count in cells.items())
    hashes = [test.pictures[row].hash for row in counted] if test.pictures else []
    answers = [(hash, test.names[a], test.names[b]) for hash, a, b in zip(hashes, labels, said, strict=False)]
    return HeldOut(whole, confusion, answers=answers)


def _margin(right: float, pictures: int, doubt: float = 0) -> float:
    """Agresti and Coull's, which is not zero at 100%. `doubt` is the variance of the number of wrong labels."""
    count = pictures + _Z**2
    p = (right + _Z**2 / 2) / count
    return float(_Z * (p * (1 - p) / count + doubt * (p / count) ** 2) ** 0.5)


def paired_margin(hits: np.ndarray, other_hits: np.ndarray) -> float:
    """Of the difference between two accuracies, by Agresti and Min. Only pictures on which the two differ widen it."""
    wins, losses, count = (hits & ~other_hits).sum() + 0.5, (~hits & other_hits).sum() + 0.5, len(hits) + 2
    return float(_Z * (wins + losses - (wins - losses) ** 2 / count) ** 0.5 / count)


def _compared(hits: np.ndarray, by_name: np.ndarray, doubt: float) -> ZeroShot:
    return ZeroShot(
        accuracy=float(by_name.mean()),
        margin=_margin(by_name.sum(), len(hits), doubt),
        lead=float(hits.mean() - by_name.mean()),
        lead_margin=paired_margin(hits, by_name),
    )
