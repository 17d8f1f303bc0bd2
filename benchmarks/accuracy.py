"""Accuracy from dirty and clean pictures, beside zero-shot, a logistic probe, and cleanlab with that probe.

    python benchmarks/accuracy.py DATA --cache FEATURES [--only accuracy backbones own ...] [--quality best]

DATA holds {cats,cattle,clouds,sea}/{web,test}, junk, flowers102/{train,test}, pacs/{train,test}/DOMAIN and
cifar100/test.parquet. Training and test features take the routes that they take in `c2c learn`.
cleanlab comes with the `bench` extra.
"""

import argparse
import io
import random
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from c2c_hf.config import QUALITIES, PipelineSettings
from c2c_hf.core.classlist import class_key
from c2c_hf.core.examples import Examples
from c2c_hf.core.pictures import Picture, picture_files
from c2c_hf.core.vectors import softmax, unit
from c2c_hf.core.views import blocky
from c2c_hf.embed import Backbone
from c2c_hf.fit import CLEAN_NAMES, Tuning, fit
from c2c_hf.pipeline import Pipeline
from c2c_hf.readers.labelled import read_labelled

SIGLIP, DINO = QUALITIES["fast"], QUALITIES["normal"][1:]
DOMAINS = ("photo", "art", "cartoon", "sketch")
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
        pipeline = Pipeline(PipelineSettings(), options.cache)
        pipeline.backbones, pipeline.cache = list(map(opened, self.backbones)), options.cache
        return pipeline.unmerged_if_hard(
            Examples(self.names, suffixes, self.labels, features, nobody, nobody, self.pictures)
        )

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


def cattle():
    return load(["cattle/web"], ["cattle/test"], "breed India")


def clouds():
    return load(["clouds/web"], ["clouds/test"], "clouds")


def sea(test="sea/test"):
    return load(["sea/web"], [test])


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


def spoilt(case):
    """Every third training picture, at 56 px and hard compressed."""

    def spoil(picture):
        blocky(picture.open()).save(file := io.BytesIO(), "PNG")
        return Picture.of(file.getvalue())

    return replace(case, pictures=list(map(spoil, case.pictures[::3])), labels=case.labels[::3])


def dirtied(case):
    """A fifth of the labels made wrong, and a fifth as many junk pictures again. Also each row's kind: 0, 1 or 2."""
    generator, rows, classes = np.random.default_rng(0), len(case.labels), len(case.names)
    wrong = generator.permutation(rows) < rows // 5
    labels = (case.labels + wrong * generator.integers(1, classes, rows)) % classes
    extra = junk()[: rows // 5]
    labels = np.concatenate([labels, generator.integers(classes, size=len(extra))])
    return replace(case, pictures=case.pictures + extra, labels=labels), np.concatenate([wrong, [2] * len(extra)])


def probe_inputs(features):
    return np.hstack([unit(each.vectors) for each in features])


def best_probe(x, labels):
    """A logistic regression whose penalty is chosen by cross-validation, and its held-out probabilities."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    models = [LogisticRegression(C=c, max_iter=300) for c in (0.3, 3, 30, 300)]
    trials = [(model, cross_val_predict(model, x, labels, cv=3, method="predict_proba")) for model in models]
    return max(trials, key=lambda trial: (trial[1].argmax(axis=1) == labels).mean())


def cleanlab_drops(labels, probabilities):
    from cleanlab.filter import find_label_issues

    return find_label_issues(labels, probabilities, n_jobs=1)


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


CASES = {
    "cattle": cattle,
    "cats": cats,
    "cats, all names made up": lambda: renamed(cats(), 1),
    "cats, half the names made up": lambda: renamed(cats(), 2),
    "sea": sea,
    "sea, tested at 32 px": lambda: sea("cifar100/test.parquet"),
    "pacs photos, tested on other domains": lambda: pacs(DOMAINS[:1], DOMAINS[1:]),
    "cats, trained at 56 px": lambda: spoilt(cats()),
    "clouds": clouds,
    "flowers102": flowers,
    "flowers102, wrong labels and junk": lambda: dirtied(flowers())[0],
}


def chosen_cases():
    for title in options.cases:
        case = CASES[title]()
        place_in_class = np.tril(case.labels[:, None] == case.labels, -1).sum(axis=1)
        yield title, replace(without(case, place_in_class >= options.per_class), backbones=QUALITIES[options.quality])


def accuracy_table():
    header(
        "Case", "Test pictures", "Ours", "Mean score", "Stock pipeline", "No cleaning", "Zero-shot", "Probe", "cleanlab"
    )
    for title, case in chosen_cases():
        examples, test, labels = case.examples(), case.features(case.test_pictures), case.labels
        ours, uncleaned, by_name = (
            fit(examples, tuning) for tuning in (Tuning(), Tuning(clean="none"), Tuning(head="zero-shot", clean="none"))
        )
        score = float(softmax(ours.logits(test)).max(axis=1).mean())
        stock = ((ours.stock_head or ours.head).logits(test[:1]).argmax(axis=1) == case.test_labels).mean()
        x = probe_inputs(examples.features)
        probe, held_out = best_probe(x, labels)
        probes = (
            probe.fit(x[rows], labels[rows]).score(probe_inputs(test), case.test_labels)
            for rows in (slice(None), ~cleanlab_drops(labels, held_out))
        )
        others = case.hits(uncleaned).mean(), case.hits(by_name).mean()
        line(title, len(case.test_labels), case.hits(ours).mean(), score, stock, *others, *probes)


def backbones_table():
    header("Case", "SigLIP 2 base", "No cleaning", "dinov2-small", "No cleaning")
    for title, case in chosen_cases():
        alone = (replace(case, backbones=backbones) for backbones in (SIGLIP, DINO))
        line(title, *(each.accuracy(Tuning(clean=clean)) for each in alone for clean in ("auto", "none")))


def own_table():
    """Half of the test cats supply the user's own pictures, and the other half are tested on."""
    web = replace(cats(), backbones=QUALITIES[options.quality])
    order = np.random.default_rng(0).permutation(len(web.test_labels))
    of_class = [order[web.test_labels[order] == label] for label in range(len(web.names))]
    tested, from_web = np.concatenate([rows[50:] for rows in of_class]), fit(web.examples(), Tuning())
    header("Own pictures a class", "Web alone", "Own alone", "Together")
    for count in (1, 5, 50):
        own = np.concatenate([rows[:count] for rows in of_class])
        pictures = web.pictures + [web.test_pictures[row] for row in own]
        both = replace(web, pictures=pictures, labels=np.concatenate([web.labels, web.test_labels[own]])).examples()
        labelled = np.arange(len(pictures)) >= len(web.pictures)
        both = replace(both, trusted=labelled, labelled=labelled)
        fits = from_web, fit(both.take(np.flatnonzero(labelled)), Tuning()), fit(both, Tuning())
        line(count, *(web.hits(each)[tested].mean() for each in fits))


def cleaners_table():
    case, kinds = dirtied(flowers())
    header("Cleaner", "Clean dropped", "Mislabelled dropped", "Junk dropped", "Accuracy with the default head")
    for name in CLEAN_NAMES:
        fitted = fit(case.examples(), Tuning(clean=name))
        line(
            name, *((fitted.verdicts.weights[kinds == kind] == 0).mean() for kind in range(3)), case.hits(fitted).mean()
        )
    dropped = cleanlab_drops(case.labels, best_probe(probe_inputs(case.examples().features), case.labels)[1])
    accuracy = without(case, dropped).accuracy(Tuning(clean="none"))
    line("cleanlab", *(dropped[kinds == kind].mean() for kind in range(3)), accuracy)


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
    "own": own_table,
    "backbones": backbones_table,
    "cleaners": cleaners_table,
    "adapt": adapt_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for features")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), help="rows of the first tables")
    parser.add_argument("--quality", choices=QUALITIES, default="normal")
    parser.add_argument("--per-class", type=int, default=10_000, help="the first tables train on no more than this")
    options = parser.parse_args()
    for table in options.only:
        TABLES[table]()
