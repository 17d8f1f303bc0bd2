"""The estimate beside the accuracy that it stands for.

    python benchmarks/estimate.py DATA --cache FEATURES [--only scrapes noise time] [--backbone ID ...]

`scrapes` trains on cats/web, cattle/web, sea/web and clouds/web, and compares with the `test` folder beside each.
`noise` uses no test folder. It adds known noise to two thirds of flowers102/train, pacs/train and the look-alike
classes of cifar100/train.parquet, and compares with the accuracy on the clean third.
`time` takes 50 pictures a class of cats/web, and then made-up features of each of `--sizes`, such as 1000000x1000.
"""

import argparse
import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import accuracy
import numpy as np
from accuracy import header, line, load
from scale import World

from c2c_hf.estimate import estimate
from c2c_hf.fit import Tuning, fit
from c2c_hf.report.estimate import figure

SCRAPES = {"cats": "cat", "cattle": "breed India", "sea": "", "clouds": "clouds"}
LOOK_ALIKE = "maple|oak|willow|pine|boy|girl|man|woman|baby|otter|seal|beaver|shrew|mouse"


def measured(examples):
    """The fit, its estimate, and the seconds of processor time that each took."""
    start = time.process_time()
    fitted = fit(examples, Tuning())
    middle = time.process_time()
    held_out = estimate(examples, fitted, lambda some: fit(some, Tuning(), novelty=False))
    return fitted, held_out.estimate, f"{middle - start:.1f}", f"{time.process_time() - middle:.1f}"


def scrapes_table():
    header("Scrape", "Estimate", "Test", "Zero-shot: estimate", "Test", "Labels left out", "Fit, s", "Estimate, s")
    for name, suffix in SCRAPES.items():
        case = replace(load([f"{name}/web"], [f"{name}/test"], suffix), backbones=options.backbone)
        fitted, guess, *seconds = measured(case.examples())
        names = guess["zero_shot"]
        zero_shot = (figure(names), case.accuracy(Tuning(head="zero-shot", clean="none"))) if names else ("", "")
        line(name, figure(guess), case.hits(fitted).mean(), *zero_shot, guess["wrong_labels"], *seconds)


def curated():
    domains = [f"pacs/train/{domain}" for domain in accuracy.DOMAINS]
    cifar = load(["cifar100/train.parquet"], ["cifar100/train.parquet"])
    chosen = [label for label, name in enumerate(cifar.names) if re.match(LOOK_ALIKE, name)]
    cifar = accuracy.without(cifar, ~np.isin(cifar.labels, chosen))
    return {
        "flowers102": load(["flowers102/train"], ["flowers102/train"], "flower"),
        "pacs": load(domains, domains),
        "cifar100, 14 look-alike classes": replace(
            cifar, names=[cifar.names[label] for label in chosen], labels=np.searchsorted(chosen, cifar.labels)
        ),
    }


def noise_table():
    header("Set", "Noise", "Estimate", "With every label counted", "On the clean third")
    for title, case in curated().items():
        case = replace(case, backbones=options.backbone)
        aside = np.random.default_rng(0).permutation(len(case.labels)) % 3 == 0
        clean, test = accuracy.without(case, aside), accuracy.without(case, ~aside).examples()
        shifted = np.random.default_rng(1).random(len(clean.labels)) < 0.15
        for noise, noisy in {
            "none": clean,
            "20% wrong labels, 20% junk": accuracy.dirtied(clean)[0],
            "15% labelled as the next class": replace(clean, labels=(clean.labels + shifted) % len(case.names)),
        }.items():
            examples = noisy.examples()
            fitted, guess, *_ = measured(examples)
            counted = guess["accuracy"] * guess["pictures"] / (guess["pictures"] + guess["wrong_labels"])
            line(title, noise, figure(guess), counted, (fitted.logits(test.features).argmax(1) == test.labels).mean())


def time_table():
    header("Pictures", "Fit, s", "Estimate, s")
    case = replace(load(["cats/web"], ["cats/web"], "cat"), backbones=options.backbone)
    rank = np.array([(case.labels[:row] == label).sum() for row, label in enumerate(case.labels)])
    line("600 of cats", *measured(accuracy.without(case, rank >= 50).examples())[2:])
    for size in options.sizes:
        with tempfile.TemporaryDirectory(dir=options.cache) as folder:
            line(size, *measured(World(*map(int, size.split("x"))).examples(Path(folder, "features.npy")))[2:])


TABLES = {"scrapes": scrapes_table, "noise": noise_table, "time": time_table}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="a folder for features")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--backbone", nargs="+", default=accuracy.SIGLIP)
    parser.add_argument("--sizes", nargs="*", default=["100000x100"], help="rows x classes")
    options = accuracy.options = parser.parse_args()
    for table in options.only:
        TABLES[table]()
