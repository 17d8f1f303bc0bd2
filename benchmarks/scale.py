"""Time and memory of the default cleaning and training on made-up, memory-mapped features. Each size is a process.

    python benchmarks/scale.py FOLDER [--sizes 2000x12 100000x100 1000000x1000] [--hard]

A million rows of 768 numbers take 3 GB in FOLDER. There are no picture files, so duplicates are decided by features
alone. Peak memory counts the mapped features. Other benchmarks import `World`.
"""

import argparse
import math
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from c2c_hf.core.examples import Examples, Features, TextEncoder
from c2c_hf.core.vectors import unit
from c2c_hf.fit import Tuning, fit
from c2c_hf.stats.copies import whitened
from c2c_hf.stats.matrix import FeatureMatrix
from c2c_hf.stats.neighbours import nearest

WIDTH, BLOCK = 768, 10_000
CLEAN, WRONG, JUNK, COPY = range(4)
FAMILY, POSES = 5, 3


class World:
    """A made-up scrape, and a text encoder that knows the classes "0", "1" and so on, with the suffix "thing".

    A tenth of the labels are wrong, a twentieth of the rows junk and a fiftieth near-duplicates. In a `hard` world the
    classes come in families of five that look alike, each class has three poses, and half of the wrong labels name a
    class of the same family. `labels`, `truth` and `kinds` have a value for each row.
    """

    def __init__(self, rows, classes, hard=False, seed=0, width=WIDTH):
        self.width, self.contrast = width, (WIDTH / width) ** 0.5  # Classes stay as far apart in fewer dimensions.
        self.generator = generator = np.random.default_rng(seed)
        self.photo, self.kind, self.words = self.directions(3)
        self.looks = self.directions(classes)
        self.meanings = self.looks + 5 * self.directions(classes)  # A name says only roughly how a class looks.
        self.spectrum = unit(np.arange(10, self.width + 10) ** -0.5) * self.width**0.5
        self.kinds = generator.choice(4, rows, p=[0.83, 0.1, 0.05, 0.02])
        self.kinds[::BLOCK] = self.kinds[:-1][self.kinds[1:] == COPY] = CLEAN  # A copy follows its original.
        self.truth = generator.integers(classes, size=rows)[np.arange(rows) - (self.kinds == COPY)]
        self.labels = (self.truth + (self.kinds == WRONG) * generator.integers(1, classes, rows)) % classes
        self.names, self.text = [str(label) for label in range(classes)], TextEncoder(self.encode, 110.0, 0.0)
        self.poses = np.zeros((classes, 1, self.width), np.float32)
        if hard:
            apart = 0.4 + 0.13 * math.log10(classes / 20)  # Keeps the accuracy from falling as the classes multiply.
            self.looks = self.directions(classes)[np.arange(classes) // FAMILY] + apart * self.looks
            self.poses = 0.06 * self.directions(classes * POSES).reshape(classes, POSES, self.width)
            sibling = self.truth // FAMILY * FAMILY + (self.truth + generator.integers(1, FAMILY, rows)) % FAMILY
            mixed_up = (self.kinds == WRONG) & (generator.random(rows) < 0.5) & (sibling < classes)
            self.labels[mixed_up] = sibling[mixed_up]

    def directions(self, count):
        return unit(self.generator.standard_normal((count, self.width), np.float32))

    def pictures(self, truth):
        """Features of a new picture of each of these classes."""
        noise = self.directions(len(truth)) * self.spectrum
        pose = self.poses[truth, self.generator.integers(self.poses.shape[1], size=len(truth))]
        look = self.contrast * (0.15 * self.looks[truth] + pose)
        return self.width**0.5 * unit(0.7 * self.photo + self.kind + look + noise)

    def blocks(self):
        """The features of all rows, 10,000 at a time. Each call draws new pictures."""
        for start in range(0, len(self.kinds), BLOCK):
            block, kinds = self.pictures(self.truth[start : start + BLOCK]), self.kinds[start : start + BLOCK]
            junk, copies = np.flatnonzero(kinds == JUNK), np.flatnonzero(kinds == COPY)
            block[junk] = self.width**0.5 * unit(0.7 * self.photo + self.directions(len(junk)))
            block[copies] = block[copies - 1] + 0.05 * self.width**0.5 * self.directions(len(copies))
            yield block

    def examples(self, path=None):
        """With a `path`, the features are written there and memory-mapped."""
        shape = len(self.kinds), self.width
        x = np.lib.format.open_memmap(path, "w+", np.float32, shape) if path else np.empty(shape, np.float32)
        for number, block in enumerate(self.blocks()):
            x[number * BLOCK : (number + 1) * BLOCK] = block
        nobody, suffixes = np.zeros(len(x), bool), ["thing"] * len(self.names)
        return Examples(self.names, suffixes, self.labels, [Features(x, self.text)], nobody, nobody)

    def test_set(self, rows=5000):
        """Features of new pictures, and their true classes."""
        truth = np.arange(rows) % len(self.names)
        return Features(self.pictures(truth)), truth

    def encode(self, prompts):
        """Any name but a class's number says no more than the suffix."""

        def one(words):
            known = len(words) == 2 and words[0].isdecimal()
            name = self.looks[int(words[0])] + 0.2 * self.meanings[int(words[0])] if known else 0
            return 6 * self.words + (self.photo + self.kind + 1.8 * name if words else 1.7 * self.photo)

        return unit(np.array([one(prompt.split()[4:]) for prompt in prompts]))


def index_recall(examples):
    """For 500 rows, how often the index gives the nearest row that a full search finds."""
    matrix = FeatureMatrix(examples)
    read, asked = whitened(matrix.read, len(matrix)), matrix.all[:: max(1, len(matrix) // 500)]
    found, queries = nearest(read, len(matrix), 1)[1][asked, 0], read(asked)
    best, truth = np.full(len(asked), -np.inf), asked.copy()
    for block in matrix.blocks(matrix.all):
        cosines = np.where(asked[:, None] == block, -np.inf, queries @ read(block).T)
        truth = np.where(cosines.max(axis=1) > best, block[cosines.argmax(axis=1)], truth)
        best = np.maximum(best, cosines.max(axis=1))
    return (found == truth).mean()


def measure(path, rows, classes, hard):
    world = World(rows, classes, hard)
    examples = world.examples(path)
    start = time.perf_counter()
    result = fit(examples, Tuning())
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    features, truth = world.test_set()
    accuracy = (result.logits([features]).argmax(axis=1) == truth).mean()
    dropped, repeated = result.verdicts.weights == 0, np.array(result.verdicts.reasons) == "duplicate"
    copies = np.flatnonzero(world.kinds == COPY)
    shares = accuracy, dropped[world.kinds == WRONG].mean(), dropped[world.kinds == JUNK].mean()
    shares += (repeated[copies] | repeated[copies - 1]).mean(), index_recall(examples)
    print(f"| {rows:,} | {classes:,} | {seconds:.1f} | {peak / 1e9:.2f} |", " | ".join(f"{s:.1%}" for s in shares), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", default=["2000x12", "100000x100", "1000000x1000"], help="ROWSxCLASSES")
    parser.add_argument("--hard", action="store_true", help="classes that look alike")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    file = options.folder / "scale-features.npy"
    if options.one:
        measure(file, *map(int, options.one.split("x")), options.hard)
    else:
        options.folder.mkdir(parents=True, exist_ok=True)
        titles = "Rows | Classes | Seconds | Peak GB | Accuracy | Wrong dropped | Junk dropped | Copies found"
        print(f"| {titles} | Nearest row found |\n{'| --- ' * 9}|", flush=True)
        for size in options.sizes:
            command = [sys.executable, __file__, options.folder, "--one", size, *["--hard"] * options.hard]
            subprocess.run(command, check=True)
            file.unlink()
