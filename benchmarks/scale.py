"""Time and memory of the default cleaning and training on made-up, memory-mapped features. Each size is a process.

    python benchmarks/scale.py FOLDER [--sizes 2000x12 100000x100 1000000x1000]

A million rows of 768 numbers take 3 GB in FOLDER. Classes are siblings whose names the made-up text side knows; a
tenth of the labels are wrong, a twentieth of the rows junk and a fiftieth near-duplicates. There are no picture files,
so duplicates are decided by features alone. Peak memory counts the mapped features.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from c2c_hf.clean.duplicates import whitened
from c2c_hf.clean.neighbours import nearest
from c2c_hf.core.examples import Examples, Features, TextEncoder
from c2c_hf.core.vectors import unit
from c2c_hf.fit import Tuning, fit
from c2c_hf.stats.matrix import FeatureMatrix

WIDTH, BLOCK = 768, 10_000
CLEAN, WRONG, JUNK, COPY = range(4)


def directions(generator, count):
    return unit(generator.standard_normal((count, WIDTH), np.float32))


class World:
    def __init__(self, rows, classes):
        self.generator = generator = np.random.default_rng(0)
        self.photo, self.kind, self.words = directions(generator, 3)
        self.classes = directions(generator, classes)
        self.names = self.classes + 5 * directions(generator, classes)  # A name says only roughly how a class looks.
        self.spectrum = unit(np.arange(10, WIDTH + 10) ** -0.5) * WIDTH**0.5
        self.kinds = generator.choice(4, rows, p=[0.83, 0.1, 0.05, 0.02])
        self.kinds[::BLOCK] = self.kinds[:-1][self.kinds[1:] == COPY] = CLEAN  # A copy follows its original.
        self.truth = generator.integers(classes, size=rows)[np.arange(rows) - (self.kinds == COPY)]
        self.labels = (self.truth + (self.kinds == WRONG) * generator.integers(1, classes, rows)) % classes

    def pictures(self, truth):
        noise = directions(self.generator, len(truth)) * self.spectrum
        return WIDTH**0.5 * unit(0.7 * self.photo + self.kind + 0.15 * self.classes[truth] + noise)

    def write(self, path):
        x = np.lib.format.open_memmap(path, "w+", np.float32, (len(self.kinds), WIDTH))
        for start in range(0, len(x), BLOCK):
            block, kinds = self.pictures(self.truth[start : start + BLOCK]), self.kinds[start : start + BLOCK]
            junk, copies = np.flatnonzero(kinds == JUNK), np.flatnonzero(kinds == COPY)
            block[junk] = WIDTH**0.5 * unit(0.7 * self.photo + directions(self.generator, len(junk)))
            block[copies] = block[copies - 1] + 0.05 * WIDTH**0.5 * directions(self.generator, len(copies))
            x[start : start + BLOCK] = block
        x.flush()

    def encode(self, prompts):
        def one(words):
            name = self.classes[int(words[0])] + 0.2 * self.names[int(words[0])] if len(words) == 2 else 0
            return 6 * self.words + (self.photo + self.kind + 1.8 * name if words else 1.7 * self.photo)

        return unit(np.array([one(prompt.split()[4:]) for prompt in prompts]))


def index_recall(examples):
    """For 500 rows, how often the index gives the nearest row that a full search finds."""
    rows = FeatureMatrix(examples)
    read, asked = whitened(rows), rows.all[:: max(1, len(rows) // 500)]
    found, queries = nearest(read, len(rows), 1)[1][asked, 0], read(asked)
    best, truth = np.full(len(asked), -np.inf), asked.copy()
    for block in rows.blocks(rows.all):
        cosines = np.where(asked[:, None] == block, -np.inf, queries @ read(block).T)
        truth = np.where(cosines.max(axis=1) > best, block[cosines.argmax(axis=1)], truth)
        best = np.maximum(best, cosines.max(axis=1))
    return (found == truth).mean()


def measure(path, rows, classes):
    world, nobody = World(rows, classes), np.zeros(rows, bool)
    world.write(path)
    features = Features(np.load(path, mmap_mode="r"), TextEncoder(world.encode, 110.0, 0.0))
    examples = Examples([str(c) for c in range(classes)], ["thing"] * classes, world.labels, [features], nobody, nobody)
    start = time.perf_counter()
    result = fit(examples, Tuning())
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    truth = np.arange(5000) % classes
    accuracy = (result.logits([Features(world.pictures(truth))]).argmax(axis=1) == truth).mean()
    dropped, repeated = result.verdicts.weights == 0, np.array(result.verdicts.reasons) == "duplicate"
    copies = np.flatnonzero(world.kinds == COPY)
    shares = accuracy, dropped[world.kinds == WRONG].mean(), dropped[world.kinds == JUNK].mean()
    shares += (repeated[copies] | repeated[copies - 1]).mean(), index_recall(examples)
    print(f"| {rows:,} | {classes:,} | {seconds:.1f} | {peak / 1e9:.2f} |", " | ".join(f"{s:.1%}" for s in shares), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", default=["2000x12", "100000x100", "1000000x1000"], help="ROWSxCLASSES")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    file = options.folder / "scale-features.npy"
    if options.one:
        measure(file, *map(int, options.one.split("x")))
    else:
        options.folder.mkdir(parents=True, exist_ok=True)
        titles = "Rows | Classes | Seconds | Peak GB | Accuracy | Wrong dropped | Junk dropped | Copies found"
        print(f"| {titles} | Nearest row found |\n{'| --- ' * 9}|", flush=True)
        for size in options.sizes:
            subprocess.run([sys.executable, __file__, options.folder, "--one", size], check=True)
            file.unlink()
