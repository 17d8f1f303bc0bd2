"""Each tuned constant of the default cleaner and head, set lower and higher: the change in held-out accuracy.

    python benchmarks/constants.py DATA --cache FEATURES [--folds 3] [--only _PENALTY _DOUBTFUL]

No test split is read. Each case is fitted on two thirds of its pictures and judged on the rest, for `--folds` of the
thirds. On the scrapes the held-out labels are the search's, so some are wrong and no setting can reach 100. In
flowers102/train they are right, and only the training part gets wrong labels and junk. The last two columns are for
"none of these": the held-out pictures that get an answer, and the unseen junk that gets none, as means over the cases.
none_of_these.py varies the constants of that detector.
"""

import argparse
import importlib
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from c2c_hf.config import QUALITIES
from c2c_hf.core.examples import Examples
from c2c_hf.core.pictures import Picture, picture_files
from c2c_hf.embed import Backbone
from c2c_hf.fit import Tuning, fit
from c2c_hf.readers.labelled import read_labelled

# For each module, a lower and a higher value of each constant that it marks "Tuned".
VARIED = {
    "clean.auto": {
        "_ROUNDS": (1, 3),
        "_DOUBTFUL": (0.15, 0.5),
        "_CLEAR_WINNER": (0.7, 0.99),
    },
    "clean.off_topic": {
        "_OFF_TOPIC": (-2, 1),
        "_BELOW_THE_BEST": (3, 12),
        "_CLEAR_GAIN": (1.5, 6),
        "_SPREAD_RATIO": (1.4, 4),
    },
    "clean.outliers": {
        "_DEVIATIONS": (1, 4),
        "_LEAST_RATIO": (1.2, 1.8),
        "_MANY_CLASSES": (3, 24),
        "_ALIKE": ((0.25, 0.5), (0.75, 0.9)),
        "_UNLIKE": (0.6, 0.95),
    },
    "stats.gda": {"_SHRINKAGE": ((0.3, 0.4), (0.8, 0.9))},
    "stats.zero_shot": {"_KNOWN": (0.75, 3), "_DISTINCTIVE": (1.25, 5)},
    "train.heads.experts": {"_SHRINKAGES": ((0.1, 0.4, 0.8), (0.4, 0.8, 0.98)), "_IGNORED": (10, 1000)},
    "train.heads.gda": {
        "_TOWARD_NAMES": (0.003, 0.03),
        "_TEXT_BACKBONE": (1, 20),
        "_BESIDE_NAMES": (0.3, 2),
        "_LEAD": (2, 8),
        "_PRIOR_PICTURES": (2, 20),
        "_PENALTY": (0.05, 0.5),
        "_OTHER_DIRECTIONS": (0.2, 1),
    },
    "train.heads.logistic": {"_WRONG_LABELS": (0.01, 0.25)},
}
# The folder, the suffix, whether the text encoder is used, and whether noise is added.
CASES = {
    "cats": ("cats/web", "cat", True, False),
    "cats, no text": ("cats/web", "cat", False, False),
    "cattle": ("cattle/web", "breed India", True, False),
    "clouds": ("clouds/web", "clouds", True, False),
    "flowers, noisy": ("flowers102/train", "flower", True, True),
}


def folds(folder, suffix, text, noisy):
    """For each fold: the examples to fit, the held-out ones, and the features of junk that is in neither."""
    read, junk = read_labelled(options.data / folder), [Picture.of(f) for f in picture_files(options.data / "junk")]
    generator, (names, labels) = np.random.default_rng(0), np.unique(read.names, return_inverse=True)
    pictures, count = [*read.pictures, *junk], len(labels)
    labels = np.concatenate([labels, generator.integers(len(names), size=len(junk))])
    features = [
        Backbone.open(name).features(pictures, exact=False, cache=options.cache) for name in QUALITIES["normal"]
    ]
    features, nobody = [each if text else replace(each, text=None) for each in features], np.zeros(len(labels), bool)
    examples = Examples(names.tolist(), [suffix] * len(names), labels, features, nobody, nobody, pictures)
    wrong = noisy & (generator.random(len(labels)) < 0.2)
    spoilt = replace(examples, labels=(labels + wrong * generator.integers(1, len(names), len(labels))) % len(names))
    added, unseen = np.array_split(count + generator.permutation(len(junk)), 2)
    fold_of = generator.permutation(count) % 3
    for fold in range(options.folds):
        rows = np.concatenate([np.flatnonzero(fold_of != fold), added[: noisy * len(added)]])
        held = np.flatnonzero(fold_of == fold)
        yield spoilt.take(rows), examples.take(held), examples.take(unseen).features


def at_32_px(case):
    """The same folds, with the held-out pictures shrunk: pictures unlike those that were fitted on."""
    for training, held, junk in case:
        held = held.take(rows := np.arange(0, len(held.labels), 2))
        yield training, replace(held, features=[each.view("small", rows // 2) for each in held.features]), junk


def measure(cases):
    """In percent: each case's accuracy, then the two figures for "none of these"."""
    figures = []
    for training, held, junk in (fold for case in cases for fold in case):
        result = fit(training, Tuning())
        hits = result.logits(held.features).argmax(axis=1) == held.labels
        unknown = result.novelty.is_unknown
        figures.append([hits.mean(), 1 - unknown(held.features).mean(), unknown(junk).mean()])
    figures = 100 * np.reshape(figures, (len(cases), -1, 3)).mean(axis=1)
    return np.array([*figures[:, 0], *figures[:, 1:].mean(axis=0)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for features")
    parser.add_argument("--folds", type=int, choices=(1, 2, 3), default=3)
    parser.add_argument("--only", nargs="+", help="names of constants")
    options = parser.parse_args()
    cases = [list(folds(*case)) for case in CASES.values()]
    cases.append(list(at_32_px(cases[0])))
    usual = measure(cases)
    print(
        "| Constant | Value |",
        " | ".join(CASES),
        "| cats at 32 px | Answered | Junk refused |\n" + "| --- " * (len(cases) + 4) + "|",
    )
    print("| The defaults | |", " | ".join(f"{figure:.1f}" for figure in usual), "|", flush=True)
    for path, constants in VARIED.items():
        module = importlib.import_module(f"c2c_hf.{path}")
        for name in (name for name in constants if not options.only or name in options.only):
            for value in constants[name]:
                with patch.object(module, name, value):
                    cells = " | ".join(f"{gain:+.1f}" for gain in measure(cases) - usual)
                print(f"| {path}.{name} = {getattr(module, name)} | {value} | {cells} |", flush=True)
