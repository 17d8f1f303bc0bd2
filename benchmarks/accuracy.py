"""Accuracy from dirty and clean pictures, beside zero-shot, the paper's linear probe, and cleanlab with that probe.

    python benchmarks/accuracy.py DATA --cache FEATURES [--only accuracy cleaners none-of-these adapt]

DATA holds cats/{web,test}, sea/{web,test}, junk, flowers102/{train,test}, pacs/{train,test}/DOMAIN and
cifar100/test.parquet. Training features take the fast route and test features the exact one, as in `c2c learn`.
cleanlab comes with the `bench` extra.
"""

import argparse
import random
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from c2c_hf.config import DEFAULT_BACKBONE
from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Examples
from c2c_hf.core.pictures import Picture, picture_files
from c2c_hf.core.vectors import softmax, unit
from c2c_hf.embed import Backbone
from c2c_hf.fit import CLEAN_NAMES, Tuning, fit
from c2c_hf.readers.labelled import read_labelled

SIGLIP, DINO = (DEFAULT_BACKBONE,), ("facebook/dinov2-small",)
DOMAINS = ("photo", "art", "cartoon", "sketch")
PROBE = Tuning(head="linear", clean="none")
opened = cache(Backbone.open)


@dataclass(frozen=True)
class Case:
    names: list
    suffix: str
    pictures: list
    labels: np.ndarray
    test_pictures: list
    test_labels: np.ndarray
    backbones: tuple = SIGLIP

    def features(self, pictures, exact=True):
        return [opened(name).features(pictures, exact=exact, cache=options.cache) for name in self.backbones]

    def examples(self):
        nobody, features = np.zeros(len(self.labels), bool), self.features(self.pictures, exact=False)
        suffixes = [self.suffix] * len(self.names)
        return Examples(self.names, suffixes, self.labels, features, nobody, nobody, self.pictures)

    def hits(self, fitted):
        return fitted.logits(self.features(self.test_pictures)).argmax(axis=1) == self.test_labels

    def accuracy(self, tuning):
        return self.hits(fit(self.examples(), tuning)).mean()


def load(train, test, suffix=""):
    """Test pictures of classes that are not trained on are left out."""
    train, test = (
        [
            (picture, class_key(name))
            for read in (read_labelled(options.data / source) for source in sources)
            for picture, name in zip(read.pictures, read.names, strict=True)
        ]
        for sources in (train, test)
    )
    names = sorted({name for _, name in train})
    parts = [[(picture, names.index(name)) for picture, name in rows if name in names] for rows in (train, test)]
    (pictures, labels), (test_pictures, test_labels) = (zip(*part, strict=True) for part in parts)
    return Case(names, suffix, list(pictures), np.array(labels), list(test_pictures), np.array(test_labels))


def cats():
    return load(["cats/web"], ["cats/test"], "cat")


def flowers():
    return load(["flowers102/train"], ["flowers102/test"], "flower")


def pacs(train, test):
    return load([f"pacs/train/{domain}" for domain in train], [f"pacs/test/{domain}" for domain in test])


def junk():
    return [Picture.of(path) for path in picture_files(options.data / "junk")]


def renamed(case, every):
    choose = random.Random(0).choice
    words = ["".join(choose("bdfgklmnprstvz") + choose("aeiou") for _ in range(3)) for _ in case.names]
    return replace(case, names=[name if label % every else words[label] for label, name in enumerate(case.names)])


def dirtied(case):
    """A fifth of the labels made wrong, and a fifth as many junk pictures again. Also each row's kind: 0, 1 or 2."""
    generator, rows, classes = np.random.default_rng(0), len(case.labels), len(case.names)
    wrong = generator.permutation(rows) < rows // 5
    labels = (case.labels + wrong * generator.integers(1, classes, rows)) % classes
    extra = junk()[: rows // 5]
    labels = np.concatenate([labels, generator.integers(classes, size=len(extra))])
    return replace(case, pictures=case.pictures + extra, labels=labels), np.concatenate([wrong, [2] * len(extra)])


def cleanlab_drops(case):
    """Its label issues, from five-fold probabilities of a logistic regression."""
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    x = np.hstack([unit(features.vectors) for features in case.examples().features])
    model = LogisticRegression(C=100, max_iter=300)
    return find_label_issues(case.labels, cross_val_predict(model, x, case.labels, method="predict_proba"), n_jobs=1)


def without(case, dropped):
    return replace(
        case, pictures=[case.pictures[row] for row in np.flatnonzero(~dropped)], labels=case.labels[~dropped]
    )


def header(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))


def line(*cells):
    print("|", " | ".join(f"{100 * c:.1f}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


def accuracy_table():
    cases = {
        "cats": cats(),
        "cats, dinov2-small": replace(cats(), backbones=DINO),
        "cats, both backbones": replace(cats(), backbones=SIGLIP + DINO),
        "cats, all names made up": renamed(cats(), 1),
        "cats, half the names made up": renamed(cats(), 2),
        "sea": load(["sea/web"], ["sea/test"]),
        "sea, tested on cifar100": load(["sea/web"], ["cifar100/test.parquet"]),
        "pacs photos, tested on other domains": pacs(DOMAINS[:1], DOMAINS[1:]),
        "pacs, clean": pacs(DOMAINS, DOMAINS),
        "flowers102, clean": flowers(),
        "flowers102, wrong labels and junk": dirtied(flowers())[0],
    }
    header(
        "Case", "Test pictures", "Ours", "Mean score", "No cleaning", "Zero-shot", "Linear probe", "cleanlab + probe"
    )
    for title, case in cases.items():
        ours = fit(case.examples(), Tuning())
        score = float(softmax(ours.logits(case.features(case.test_pictures))).max(axis=1).mean())
        zero_shot = case.accuracy(Tuning(head="zero-shot", clean="none")) if case.backbones != DINO else ""
        others = case.accuracy(Tuning(clean="none")), zero_shot, case.accuracy(PROBE)
        cleanlab = without(case, cleanlab_drops(case)).accuracy(PROBE)
        line(title, len(case.test_labels), case.hits(ours).mean(), score, *others, cleanlab)


def cleaners_table():
    case, kinds = dirtied(flowers())
    header("Cleaner", "Clean dropped", "Mislabelled dropped", "Junk dropped", "Accuracy with the default head")
    for name in CLEAN_NAMES:
        fitted = fit(case.examples(), Tuning(clean=name))
        line(
            name, *((fitted.verdicts.weights[kinds == kind] == 0).mean() for kind in range(3)), case.hits(fitted).mean()
        )
    dropped = cleanlab_drops(case)
    accuracy = without(case, dropped).accuracy(Tuning(clean="none"))
    line("cleanlab", *(dropped[kinds == kind].mean() for kind in range(3)), accuracy)


def none_of_these_table():
    header("Model", 'Junk given "none of these"', "Cats answered")
    cases = {"cats": cats(), "cats, dinov2-small": replace(cats(), backbones=DINO), "made-up names": renamed(cats(), 1)}
    for title, case in cases.items():
        unknown = fit(case.examples(), Tuning()).novelty.is_unknown
        line(title, unknown(case.features(junk())).mean(), 1 - unknown(case.features(case.test_pictures)).mean())


def adapt_table():
    """Each half of the test pictures is classified by a model adapted to the other half, or to a part of it."""
    from c2c_hf.adapt import adapt_fit

    cases = {"cats": cats()} | {f"pacs photo to {domain}": pacs(DOMAINS[:1], [domain]) for domain in DOMAINS[1:]}
    header("Case", "Before", "Adapted", "To 10 pictures", "To one class")
    for backbones, title, case in ((b, *item) for b in (SIGLIP, DINO) for item in cases.items()):
        case = replace(case, backbones=backbones)
        examples, test = case.examples(), case.features(case.test_pictures)
        fitted, order = fit(examples, Tuning()), np.random.default_rng(0).permutation(len(case.test_labels))
        hits = np.zeros((3, len(order)))
        for seen, held in ((order[::2], order[1::2]), (order[1::2], order[::2])):
            for column, rows in enumerate((seen, seen[:10], seen[case.test_labels[seen] == 0])):
                adapted = adapt_fit(fitted, examples, [features.take(rows) for features in test])
                hits[column, held] = case.hits(adapted)[held]
        line(title + ", dinov2-small" * (backbones == DINO), case.hits(fitted).mean(), *hits.mean(axis=1))


TABLES = {
    "accuracy": accuracy_table,
    "cleaners": cleaners_table,
    "none-of-these": none_of_these_table,
    "adapt": adapt_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for features")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    for table in options.only:
        TABLES[table]()
