"""`fit.update` beside a full fit of the same pictures: processor time, and accuracy on held-out pictures.

    python benchmarks/update.py [--sizes 20000x20 20000x200] [--data DATA --cache FEATURES]

The sizes are made-up, hard features (see scale.py) with every fifth name unknown. DATA adds cats/web, cattle/web and
flowers102/train, of which a third is held out.
Each change is made to `--repeats` classes in turn, and the figures are means.
"""

import argparse
import itertools
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scale import World

from c2c_hf.core.examples import Examples
from c2c_hf.fit import Tuning, fit, rows_needed, update
from c2c_hf.stats.summary import NeedsClasses, NeedsFullFit

REAL = {"cats/web": "cat", "cattle/web": "cattle", "flowers102/train": "flower"}


@dataclass(frozen=True)
class Stage:
    """A project at one moment: each row of `pool` has a label, or -1 if it is not in the project."""

    pool: Examples
    names: list
    labels: np.ndarray
    trusted: np.ndarray

    @classmethod
    def of(cls, pool):
        return cls(pool, list(pool.names), pool.labels, pool.trusted)

    def examples(self, rows):
        present, labels = np.unique(self.labels[rows], return_inverse=True)
        names, suffixes = [self.names[label] for label in present], [self.pool.suffixes[label] for label in present]
        return replace(self.pool.take(rows), names=names, suffixes=suffixes, labels=labels, trusted=self.trusted[rows])

    def without(self, rows):
        return replace(self, labels=np.where(rows, -1, self.labels))

    def renamed(self, label, name):
        return replace(self, names=[*self.names[:label], name, *self.names[label + 1 :]])

    def fit(self):
        """The fit, the weight of each row of the pool, and the processor time."""
        rows, weights = np.flatnonzero(self.labels >= 0), np.zeros(len(self.labels))
        examples, start = self.examples(rows), time.process_time()
        result = fit(examples, Tuning())
        weights[rows] = result.verdicts.weights
        return result, weights, time.process_time() - start

    def update(self, before, earlier, weights):
        """As `fit`, from the rows that a project would read. Their order in the pool stands for their hashes'."""
        differs = (self.labels != before.labels) | (self.trusted != before.trusted)
        renamed = {new: old for new, old in zip(self.names, before.names, strict=True) if new != old}
        changed = {self.names[label] for label in {*self.labels[differs], *before.labels[differs]} - {-1}} | {*renamed}
        weights, start = np.where(self.labels == before.labels, weights, np.nan), time.process_time()
        while True:
            read = np.isin(self.labels, [self.names.index(name) for name in changed])
            for label in range(len(self.names)):
                read[np.flatnonzero((self.labels == label) & (weights > 0))[: rows_needed(earlier.summary)]] = True
            rows = np.flatnonzero(read)
            try:
                change = {"weights": weights[rows], "changed": changed, "renamed": renamed}
                result = update(self.examples(rows), Tuning(), earlier.summary, **change)
            except NeedsClasses as more:
                changed |= {*more.names}
            except NeedsFullFit:
                return *self.fit()[:2], time.process_time() - start
            else:
                weights[rows] = result.verdicts.weights
                return result, weights, time.process_time() - start


def reviewed(stage, label):
    """Five pictures of the class dropped, five kept and five moved to the next class."""
    rows, labels, trusted = np.flatnonzero(stage.labels == label), stage.labels.copy(), stage.trusted.copy()
    dropped, kept, moved = np.array_split(rows[: min(15, len(rows) // 2)], 3)
    labels[dropped], labels[moved], trusted[kept], trusted[moved] = -1, (label + 1) % len(stage.names), True, True
    return replace(stage, labels=labels, trusted=trusted)


def changes(whole, label):
    """For each kind of change, the stages that a project goes through. The first is fitted in full."""
    members, classes = whole.labels == label, len(whole.names)
    added = (label + np.arange(max(1, classes // 20))) % classes
    growing = [whole.without(np.isin(whole.labels, added[start:])) for start in range(len(added))]
    return {
        "15 decisions": [whole, reviewed(whole, label)],
        "a rename to a known name": [whole.renamed(label, "zorblat"), whole],
        "a rename to an unknown name": [whole, whole.renamed(label, "zorblat")],
        "twice the pictures in a class": [whole.without(members & (np.cumsum(members) % 2 == 0)), whole],
        "a class added": [whole.without(members), whole],
        "a class removed": [whole, whole.without(members)],
        "a twentieth of the classes added, one at a time": [*growing, whole],
    }


def compare(title, pool, test, truth, repeats):
    whole, fits, table = Stage.of(pool), {}, {}

    def full(stage):
        key = stage.labels.tobytes(), stage.trusted.tobytes(), tuple(stage.names)
        if key not in fits:
            fits[key] = stage.fit()
        return fits[key]

    def accuracy(result, stage):
        predicted = np.array([stage.names.index(name) for name in result.names])[result.logits([test]).argmax(axis=1)]
        return 100 * (predicted == truth)[np.isin(truth, stage.labels)].mean()

    for label in range(1, len(pool.names), max(1, len(pool.names) // repeats))[:repeats]:
        for change, stages in changes(whole, label).items():
            (result, weights, _), times = full(stages[0]), []
            for before, stage in itertools.pairwise(stages):
                result, weights, seconds = stage.update(before, result, weights)
                times.append(seconds)
            refit, refit_weights, refit_seconds = full(stages[-1])
            same = 100 * ((weights > 0) == (refit_weights > 0))[stages[-1].labels >= 0].mean()
            figures = refit_seconds, np.mean(times), accuracy(refit, stages[-1]), accuracy(result, stages[-1]), same
            table.setdefault(change, []).append(figures)
    for change, rows in table.items():
        refit_seconds, seconds, refit, updated, same = np.mean(rows, axis=0)
        cells = (
            f"{refit_seconds:.1f} | {seconds / refit_seconds:.1%} | {refit:.1f} | {updated - refit:+.2f} | {same:.1f}"
        )
        print(f"| {title} | {change} | {cells} |", flush=True)


def real(folder, suffix, cache):
    """Two thirds of a folder of classes; and the features and labels of the rest."""
    from c2c_hf.config import DEFAULT_BACKBONE
    from c2c_hf.embed import Backbone
    from c2c_hf.readers.labelled import read_labelled

    read = read_labelled(folder)
    names, labels = np.unique(read.names, return_inverse=True)
    features = Backbone.open(DEFAULT_BACKBONE).features(read.pictures, exact=False, cache=cache)
    nobody, order = np.zeros(len(labels), bool), np.random.default_rng(0).permutation(len(labels))
    examples = Examples(names.tolist(), [suffix] * len(names), labels, [features], nobody, nobody, read.pictures)
    held, rest = np.split(order, [len(order) // 3])
    return examples.take(rest), features.take(held), labels[held]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="*", default=["20000x20", "20000x200"], help="ROWSxCLASSES")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder for features")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Features | Change | Full fit, s | Update's share | Accuracy | Update's gain | Same verdict, % |")
    print("| --- " * 7 + "|")
    for size in options.sizes:
        world = World(*map(int, size.split("x")), hard=True)
        names = [f"x{name}" if int(name) % 5 == 4 else name for name in world.names]
        compare(size, replace(world.examples(), names=names), *world.test_set(40_000), options.repeats)
    for name, suffix in REAL.items() if options.data else ():
        compare(name, *real(options.data / name, suffix, options.cache), options.repeats)
