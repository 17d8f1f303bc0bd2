"""How often "none of these" answers real pictures, and turns away siblings and unrelated pictures.

    python benchmarks/none_of_these.py DATA --cache FEATURES [--sets cats cattle] [--choose]

DATA is as for accuracy.py. A model of all classes is asked about the test pictures and the junk. Then each quarter of
the classes is left out in turn, and their test pictures are the siblings.

`--choose` reads no test picture and no junk, and is how the detector's constants were chosen. The model is fitted on
two thirds of the training pictures. It is asked about those of the rest that the cleaner keeps, and about another set's
training pictures as unrelated ones. Each constant is then set lower and higher.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import accuracy
import numpy as np
from accuracy import DOMAINS, header, line

from c2c_hf.clean.auto import clean_matrix
from c2c_hf.config import QUALITIES
from c2c_hf.core.examples import Examples
from c2c_hf.stats import ood
from c2c_hf.stats.matrix import FeatureMatrix

SETS = {
    "cats": accuracy.cats,
    "cattle": accuracy.cattle,
    "sea": accuracy.sea,
    "clouds": accuracy.clouds,
    "flowers102": accuracy.flowers,
    "pacs": lambda: accuracy.pacs(DOMAINS[:1], DOMAINS[:1]),
    "pacs, other styles": lambda: accuracy.pacs(DOMAINS[:1], DOMAINS[1:]),
    "sea at 32 px": lambda: accuracy.sea("cifar100/test.parquet"),
}
BACKBONES = {"Both": [0, 1], "SigLIP 2": [0], "dinov2-small": [1]}
# The sets whose pictures `--choose` takes as unrelated, where that is not cattle.
UNRELATED = {
    "cats": ["sea", "clouds"],
    "cattle": ["sea", "clouds"],
    "clouds": ["cats", "sea"],
    "pacs": ["sea", "clouds"],
}
VARIED = {
    "_POWERS": ((1.8, 2.5, 3.5), (2.8, 3.6, 5.5)),
    "_DESCRIBED": (-1, 2),
    "_UNMATCHED": (0.015, 0.04),
    "_MATCH": (0.3, 0.5),
    "_NAMED": (0.1, 0.3),
}


@dataclass(frozen=True)
class Trial:
    """The rows to fit on, the pictures to ask about with their labels, and unrelated pictures."""

    training: Examples
    asked: list
    labels: np.ndarray
    unrelated: list

    def on(self, backbones):
        def chosen(features):
            return [features[index] for index in backbones]

        training = replace(self.training, features=chosen(self.training.features))
        return Trial(training, chosen(self.asked), self.labels, chosen(self.unrelated))

    def cleaned(self):
        """For all classes, then without each quarter: the examples, their weights, and which rows are siblings."""
        everything, classes = self.training, np.arange(len(self.training.names))
        for left_out in (classes[:0], *(classes[first::4] for first in range(options.quarters))):
            kept, rows = np.setdiff1d(classes, left_out), np.flatnonzero(~np.isin(everything.labels, left_out))
            some = replace(
                everything.take(rows),
                names=[everything.names[label] for label in kept],
                suffixes=[everything.suffixes[label] for label in kept],
                labels=np.searchsorted(kept, everything.labels[rows]),
            )
            matrix = FeatureMatrix(some)
            yield some, clean_matrix(matrix).weights[matrix.order].astype(np.float32), np.isin(self.labels, left_out)

    def familiarities(self, cleaned):
        """Of the real pictures, the siblings and the unrelated pictures."""
        detectors = [(ood.OodDetector.fit(FeatureMatrix(some), weights), rows) for some, weights, rows in cleaned]
        siblings = [detector.familiarity(self.asked)[rows] for detector, rows in detectors[1:]]
        whole = detectors[0][0]
        return whole.familiarity(self.asked), np.concatenate(siblings), whole.familiarity(self.unrelated)


def shares(familiarities, strictness=ood.STRICTNESS):
    real, siblings, unrelated = familiarities
    return np.array([(real >= strictness).mean(), (siblings < strictness).mean(), (unrelated < strictness).mean()])


def case_of(name):
    return replace(SETS[name](), backbones=QUALITIES["normal"])


def on_test_pictures(name):
    case = case_of(name)
    examples = replace(case.examples(), pictures=None)  # Copies are then found by their features alone, which is quick.
    return Trial(examples, case.features(case.test_pictures), case.test_labels, case.features(accuracy.junk()))


def on_training_pictures(name):
    case, others = case_of(name), [case_of(each) for each in UNRELATED.get(name.split(",")[0], ["cattle"])]
    examples = replace(case.examples(), pictures=None)
    unrelated = case.features([picture for other in others for picture in other.pictures[::4]], exact=False)
    if name == "pacs, other styles":
        styles = accuracy.pacs(DOMAINS[1:], DOMAINS[:1])
        return Trial(examples, case.features(styles.pictures[::4]), styles.labels[::4], unrelated)
    held = np.random.default_rng(0).permutation(len(case.labels)) % 3 == 0
    real = examples.take(np.flatnonzero(held & (clean_matrix(FeatureMatrix(examples)).weights > 0)))
    if name == "sea at 32 px":
        rows = np.arange(0, len(real.labels), 2)
        real = replace(real, features=[each.view("small", rows) for each in real.features], labels=real.labels[rows])
    return Trial(examples.take(np.flatnonzero(~held)), real.features, real.labels, unrelated)


def main():
    header("Set", "Backbones", "Real pictures answered", "Siblings turned away", "Unrelated turned away")
    trials = []
    for name in options.sets:
        whole = (on_training_pictures if options.choose else on_test_pictures)(name)
        for title, backbones in BACKBONES.items():
            cleaned = list((trial := whole.on(backbones)).cleaned())
            trials.append((trial, cleaned, trial.familiarities(cleaned), title))
            line(name, title, *shares(trials[-1][2]))

    def summary(rows):
        return np.mean(rows, axis=0)[0], np.min(rows, axis=0)[0], *np.mean(rows, axis=0)[1:]

    header("Strictness", "Answered, mean", "Answered, least", "Siblings, mean", "Unrelated, mean")
    for strictness in range(1, ood.STRICTEST + 1):
        line(strictness, *summary([shares(found, strictness) for _, _, found, title in trials if title == "Both"]))
    if options.choose:
        header("Constant", "Answered, mean", "Answered, least", "Siblings, mean", "Unrelated, mean")
        line("The defaults", *summary([shares(found) for _, _, found, _ in trials]))
        for constant, value in ((constant, value) for constant, values in VARIED.items() for value in values):
            with patch.object(ood, constant, value):
                rows = [shares(trial.familiarities(cleaned)) for trial, cleaned, _, _ in trials]
            line(f"{constant} = {value}", *summary(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for features")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--quarters", type=int, choices=(1, 2, 3, 4), default=4, help="how many are left out in turn")
    parser.add_argument("--choose", action="store_true")
    options = accuracy.options = parser.parse_args()
    main()
